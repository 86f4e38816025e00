//! Runs one directory of tests: connects to the engine's runner, and follows its events.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use abilitykit::client::{self, Client, ConnectionEvent, ConnectionListener};
use abilitykit::model::bundle::{InstallOptions, InstallReport};
use abilitykit::model::want::Want;
use abilitykit::model::{OrInternal, Result};
use abilitykit::wire::channel::MessageKind;
use abilitykit::wire::protocol::AdminRequest;
use abilitykit_bundle::{Project, TEST_RUNNER_NAME, TestSuite};
use crossbeam_channel::{Receiver, select};
use serde::Deserialize;
use serde_json::json;

use super::TestArguments;
use super::report::{Report, Status, TestResult};
use super::scratch_broker::ScratchBroker;

/// For compiling and importing the test files, unless `--timeout` is longer.
const LOAD_TIMEOUT: Duration = Duration::from_secs(60);
/// How long after a timeout the engine may stay silent. It cannot interrupt a blocked system call.
const BLOCKED_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LOG_LINES: usize = 20;

/// Mirrors `RunnerEvent` in the engine's `kits/lazy/testRunner.ts`.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum RunnerEvent {
    /// A test or a hook has started.
    Start {
        suite: String,
        name: String,
        location: Option<String>,
        timeout_ms: u64,
        remaining_count: usize,
    },
    Result(TestResult),
    End,
}

pub struct SuiteRun<'a> {
    pub project: &'a Project,
    pub suite: &'a TestSuite,
    pub arguments: &'a TestArguments,
    pub signals: &'a Receiver<i32>,
}

impl SuiteRun<'_> {
    /// Returns the signal that interrupted the run, if any.
    pub fn execute(&self, options: InstallOptions, report: &mut Report) -> Result<Option<i32>> {
        let broker = ScratchBroker::new()?;
        broker.client.admin::<InstallReport>(AdminRequest::Install(Box::new(options)))?;
        let timeout = Duration::from_secs_f64(self.arguments.timeout);
        let load_timeout = timeout.max(LOAD_TIMEOUT);
        let messages = self.start_runner(&broker.client, timeout, load_timeout)?;
        report.start_suite(self.suite);

        let mut running = TestResult { name: "(loading)".into(), ..TestResult::default() };
        let (mut start_time, mut step_timeout, mut unrun_count) = (Instant::now(), load_timeout, 0);
        let cause = loop {
            let message = select! {
                recv(self.signals) -> signal => return Ok(signal.ok()),
                recv(messages) -> message => message.ok().flatten(),
                default(step_timeout + BLOCKED_TIMEOUT) => {
                    break Some(format!("timed out after {} s, with its process blocked", step_timeout.as_secs_f64()));
                }
            };
            let Some(message) = message else { break Some("the test process exited".into()) };
            match serde_json::from_str(&message).or_internal("decode the test runner's event")? {
                RunnerEvent::Start { suite, name, location, timeout_ms, remaining_count } => {
                    running = TestResult { suite, name, location, ..TestResult::default() };
                    (start_time, unrun_count) = (Instant::now(), remaining_count);
                    step_timeout = Duration::from_millis(timeout_ms);
                }
                RunnerEvent::Result(mut result) => {
                    if result.needs_device && self.arguments.strict {
                        result.status = Status::Failed;
                    }
                    report.add_result(self.suite, result);
                }
                RunnerEvent::End => break None,
            }
        };
        if let Some(cause) = cause {
            running.message = Some(format!("{cause}; later tests that did not run: {unrun_count}"));
            running.duration_ms = start_time.elapsed().as_secs_f64() * 1e3;
            running.output = self.read_log(&broker.client)?;
            running.output.drain(..running.output.len().saturating_sub(MAX_LOG_LINES));
            report.add_result(self.suite, running);
        } else if self.arguments.verbose {
            report.print_log(&self.read_log(&broker.client)?);
        }
        Ok(None)
    }

    /// The receiver gets `None` when the connection closes.
    fn start_runner(
        &self,
        client: &Client,
        timeout: Duration,
        load_timeout: Duration,
    ) -> Result<Receiver<Option<String>>> {
        let (sender, messages) = crossbeam_channel::unbounded();
        let listener: ConnectionListener = Box::new(move |_, event| match event {
            ConnectionEvent::Data(text) => _ = sender.send(Some(text.as_str().to_owned())),
            _ => _ = sender.send(None),
        });
        let want = Want {
            bundle_name: Some(self.project.manifest.bundle_name.clone()),
            ability_name: Some(TEST_RUNNER_NAME.into()),
            ..Want::default()
        };
        let connected =
            client.wait(|reply| client.connect_agent(want, TEST_RUNNER_NAME.into(), 0, listener, reply))?;
        let request = json!({
            "entries": Vec::from_iter(self.suite.entries.iter().map(|entry| entry.to_string_lossy())),
            "abilityEntry": self.suite.ability_entry.as_ref().map(|entry| entry.to_string_lossy()),
            "filters": self.arguments.filter,
            "timeoutMs": timeout.as_millis(),
            "loadTimeoutMs": load_timeout.as_millis(),
        });
        client::send(connected.proxy, MessageKind::Data, &request.to_string())?;
        Ok(messages)
    }

    fn read_log(&self, client: &Client) -> Result<Vec<String>> {
        let path: PathBuf = client.admin(AdminRequest::Log(self.project.manifest.bundle_name.clone()))?;
        let log = std::fs::read(path).unwrap_or_default();
        Ok(String::from_utf8_lossy(&log).lines().map(String::from).collect())
    }
}
