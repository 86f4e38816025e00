//! `abilitykit test`: runs a project's hypium tests, each directory of them in a broker of its own.

mod junit;
mod report;
mod scratch_broker;
mod suite_run;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use abilitykit::model::bundle::{InstallOptions, Severity, TestInstall};
use abilitykit::model::{Error, OrInternal, Result, permission};
use abilitykit_bundle::{MODULE_MANIFEST, Project, TestSuite};
use clap::Args;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::report::Report;
use self::suite_run::SuiteRun;
use crate::apps;
use crate::output::{Output, sanitize_for_terminal};

const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

#[derive(Args)]
pub struct TestArguments {
    /// The project
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Run only the tests whose "Suite.NestedSuite#test" contains this text
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Run only this module's tests
    #[arg(long, value_name = "NAME")]
    module: Vec<String>,
    /// Run only the tests in this directory of each module's src
    #[arg(long, value_parser = ["test", "ohosTest"])]
    kind: Option<String>,
    /// A mock of a kit or package that scripts import
    #[arg(long, value_name = "MODULE=FILE")]
    mock: Vec<String>,
    /// For each test and hook that sets no timeout of its own
    #[arg(long, value_name = "SECONDS", default_value_t = 5.0)]
    timeout: f64,
    /// Allow network access
    #[arg(long)]
    network: bool,
    /// Grant this permission to the app
    #[arg(long, value_name = "PERMISSION")]
    grant: Vec<String>,
    /// Count a test that needs a device as failed, instead of skipped
    #[arg(long)]
    strict: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print every test with its output, and then the log of the app's processes
    #[arg(short, long)]
    verbose: bool,
}

pub fn run_tests(arguments: &TestArguments, output: Output) -> Result<ExitCode> {
    if !(0.001..=MAX_TIMEOUT_SECONDS).contains(&arguments.timeout) {
        let timeout = arguments.timeout;
        return Err(Error::invalid(format!(
            "--timeout is {timeout}, but must be 0.001 to {MAX_TIMEOUT_SECONDS}"
        )));
    }
    let project = Project::read(&arguments.dir)?;
    let suites = select_suites(&project, arguments)?;
    let options = create_install_options(&project, arguments)?;
    let permissions = list_permissions(arguments)?;
    let mut report = Report::new(output, arguments.verbose);
    for error in project.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error) {
        eprintln!("{}", sanitize_for_terminal(&error.to_string()));
    }

    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP]).or_internal("handle signals")?;
    let (signal_sender, signal_receiver) = crossbeam_channel::unbounded();
    std::thread::spawn(move || signals.forever().try_for_each(|signal| signal_sender.send(signal)));
    for suite in &suites {
        let test = Some(TestInstall { module: suite.module.clone(), permissions: permissions.clone() });
        let run = SuiteRun { project: &project, suite, arguments, signals: &signal_receiver };
        if let Some(signal) = run.execute(InstallOptions { test, ..options.clone() }, &mut report)? {
            signal_hook::low_level::emulate_default_handler(signal).or_internal("raise the signal")?;
        }
    }

    report.error = match (report.passed + report.failed, report.skipped) {
        (1.., _) => find_invalid_module(&project)
            .filter(|_| arguments.module.is_empty())
            .map(|manifest| format!("{} is invalid, so no test of its module ran", manifest.display())),
        (0, 1..) => Some("no test ran: every one was skipped".into()),
        _ if suites.is_empty() => Some(format!(
            "no tests found: no selected module of {} has a *.test.ets file under src/test or src/ohosTest",
            project.root.display()
        )),
        _ if arguments.filter.is_empty() => Some("no tests found: the test files declare none".into()),
        _ => Some(format!("no tests found: none matches --filter {}", arguments.filter.join(" or "))),
    };
    report.print_summary()?;
    if let Some(file) = &arguments.junit {
        let written = file.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = written.and_then(|()| std::fs::write(file, junit::format_report(&report)));
        written.or_internal(format_args!("write {}", file.display()))?;
    }
    Ok(if report.failed == 0 && report.error.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The manifest of a module that is left out of the app, and whose tests would be missed without notice.
fn find_invalid_module(project: &Project) -> Option<&Path> {
    let is_loaded = |file: &Path| {
        project.manifest.modules.iter().any(|module| module.directory.join(MODULE_MANIFEST) == file)
    };
    let mut files = project.diagnostics.iter().map(|diagnostic| diagnostic.file.as_path());
    files.find(|file| file.ends_with(MODULE_MANIFEST) && !is_loaded(file))
}

fn select_suites(project: &Project, arguments: &TestArguments) -> Result<Vec<TestSuite>> {
    let names = Vec::from_iter(project.manifest.modules.iter().map(|module| module.name.as_str()));
    if let Some(unknown) = arguments.module.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(Error::invalid(format!("--module {unknown} is none of {}", names.join(", "))));
    }
    let mut suites = project.list_test_suites();
    suites.retain(|suite| {
        (arguments.module.is_empty() || arguments.module.contains(&suite.module))
            && arguments.kind.as_ref().is_none_or(|kind| suite.directory.ends_with(kind))
    });
    Ok(suites)
}

fn create_install_options(project: &Project, arguments: &TestArguments) -> Result<InstallOptions> {
    Ok(InstallOptions {
        project: project.root.clone(),
        // Only a system app can connect to an agent, even to its own. The broker has no other app.
        system: true,
        link: true,
        node: project.manifest.requires_node().then(crate::interpreter::find_node).flatten(),
        mocks: apps::parse_mocks(&arguments.mock)?,
        network_env: apps::collect_network_variables(),
        ..InstallOptions::default()
    })
}

fn list_permissions(arguments: &TestArguments) -> Result<Vec<String>> {
    let implied =
        [permission::CONNECT_AGENT].into_iter().chain(arguments.network.then_some(permission::INTERNET));
    implied
        .chain(arguments.grant.iter().map(String::as_str))
        .map(abilitykit_bundle::parse_permission)
        .collect()
}
