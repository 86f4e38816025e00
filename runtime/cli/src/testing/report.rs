//! The results of a test run, printed as they arrive or as one JSON object at the end.

use abilitykit::model::Result;
use abilitykit_bundle::TestSuite;
use serde::{Deserialize, Serialize};

use crate::output::{Output, print_line, sanitize_for_terminal};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    #[default]
    Failed,
    Skipped,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TestResult {
    pub module: String,
    /// Relative to the project, such as `entry/src/test`.
    pub directory: String,
    /// The names of the enclosing `describe` calls, joined by dots.
    pub suite: String,
    pub name: String,
    pub status: Status,
    pub duration_ms: f64,
    /// It used something that throws 801 here.
    pub needs_device: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// `file:line:column` of the failure, or else of the test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<String>,
}

#[derive(Serialize)]
pub struct Report {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// Why the run fails although no test did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub tests: Vec<TestResult>,
    #[serde(skip)]
    output: Output,
    #[serde(skip)]
    is_verbose: bool,
}

impl TestResult {
    /// The stack, or else the location.
    pub fn format_stack(&self) -> Option<String> {
        self.stack.clone().or_else(|| Some(format!("at {}", self.location.as_ref()?)))
    }

    fn format_text(&self, is_verbose: bool) -> String {
        let label = match self.status {
            Status::Passed => "ok  ",
            Status::Failed => "FAIL",
            Status::Skipped => "skip",
        };
        let separator = if self.suite.is_empty() { "" } else { "#" };
        let stack = self.format_stack().filter(|_| self.status == Status::Failed);
        let details = self.message.iter().chain(&stack).flat_map(|text| text.lines());
        let output = self.output.iter().filter(|_| is_verbose || self.status == Status::Failed);
        let details = details.map(|line| format!("\n       {line}"));
        let output = output.flat_map(|text| text.lines()).map(|line| format!("\n       | {line}"));
        format!(
            "  {label} {}{separator}{}{}",
            self.suite,
            self.name,
            String::from_iter(details.chain(output))
        )
    }
}

impl Report {
    pub fn new(output: Output, is_verbose: bool) -> Report {
        Report { passed: 0, failed: 0, skipped: 0, error: None, tests: Vec::new(), output, is_verbose }
    }

    pub fn start_suite(&self, suite: &TestSuite) {
        self.print_progress(&suite.directory.to_string_lossy());
    }

    pub fn add_result(&mut self, suite: &TestSuite, mut result: TestResult) {
        (result.module, result.directory) = (suite.module.clone(), suite.directory.to_string_lossy().into());
        match result.status {
            Status::Passed => self.passed += 1,
            Status::Failed => self.failed += 1,
            Status::Skipped => self.skipped += 1,
        }
        if result.status != Status::Passed || self.is_verbose {
            self.print_progress(&result.format_text(self.is_verbose));
        } else {
            result.output.clear();
        }
        self.tests.push(result);
    }

    pub fn print_log(&self, lines: &[String]) {
        lines.iter().for_each(|line| eprintln!("  log | {}", sanitize_for_terminal(line)));
    }

    pub fn print_summary(&self) -> Result<()> {
        self.output.print_result(self, |Report { passed, failed, skipped, .. }| {
            let summary = format!("{passed} passed, {failed} failed, {skipped} skipped");
            match self.tests.iter().filter(|test| test.needs_device).count() {
                0 => summary,
                1 => format!("{summary}; 1 needs a device"),
                count => format!("{summary}; {count} need a device"),
            }
        })?;
        if let Some(error) = self.error.as_ref().filter(|_| !self.output.json) {
            eprintln!("abilitykit: {}", sanitize_for_terminal(error));
        }
        Ok(())
    }

    fn print_progress(&self, text: &str) {
        if !self.output.json {
            print_line(&sanitize_for_terminal(text));
        }
    }
}
