//! A report as JUnit XML, with a `testsuite` for each directory of tests.

use super::report::{Report, Status, TestResult};
use crate::output::sanitize_for_terminal;

pub fn format_report(report: &Report) -> String {
    let suites: String =
        report.tests.chunk_by(|left, right| left.directory == right.directory).map(format_suite).collect();
    let totals = format_totals(&report.tests);
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n{suites}</testsuites>\n")
}

fn format_suite(tests: &[TestResult]) -> String {
    let (name, totals) = (escape_xml(&tests[0].directory), format_totals(tests));
    let cases: String = tests.iter().map(format_case).collect();
    format!("  <testsuite name=\"{name}\" {totals}>\n{cases}  </testsuite>\n")
}

fn format_totals(tests: &[TestResult]) -> String {
    let count_tests = |status| tests.iter().filter(|test| test.status == status).count();
    let (failed_count, skipped_count) = (count_tests(Status::Failed), count_tests(Status::Skipped));
    let seconds = tests.iter().fold(0.0, |sum, test| sum + test.duration_ms) / 1e3;
    let test_count = tests.len();
    format!(r#"tests="{test_count}" failures="{failed_count}" skipped="{skipped_count}" time="{seconds:.3}""#)
}

fn format_case(test: &TestResult) -> String {
    let message = escape_xml(test.message.as_deref().unwrap_or_default());
    let mut children = match test.status {
        Status::Passed => String::new(),
        Status::Skipped => format!(r#"<skipped message="{message}"/>"#),
        Status::Failed => {
            let stack = escape_xml(&test.format_stack().unwrap_or_default());
            format!(r#"<failure message="{message}">{stack}</failure>"#)
        }
    };
    if !test.output.is_empty() {
        children += &format!("<system-out>{}</system-out>", escape_xml(&test.output.join("\n")));
    }
    let class_name = escape_xml(format!("{}.{}", test.module, test.suite).trim_end_matches('.'));
    let (name, seconds) = (escape_xml(&test.name), test.duration_ms / 1e3);
    format!(
        "    <testcase classname=\"{class_name}\" name=\"{name}\" time=\"{seconds:.3}\">{children}</testcase>\n"
    )
}

/// XML 1.0 cannot represent most control characters, U+FFFE or U+FFFF.
fn escape_xml(text: &str) -> String {
    let text = sanitize_for_terminal(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\n', "&#10;")]
        .into_iter()
        .fold(text, |text, (character, entity)| text.replace(character, entity))
}
