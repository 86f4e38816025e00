//! `abilitykit connect` for an agent that speaks A2A: each line is a message, and its answer ends with its task.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use abilitykit::client::Reply;
use abilitykit::client::a2a::{MessageRequest, UpdateListener};
use abilitykit::client::{Client, Handle};
use abilitykit::model::a2a::{Event, Task, TaskState, Update};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit_cli::protocol_detector::ProtocolDetector;
use crossbeam_channel::bounded;

use crate::output::{self, Output};

pub struct TaskRunner<'a> {
    pub client: &'a Client,
    pub detector: &'a ProtocolDetector,
    pub agent_id: &'a str,
    pub proxy: Handle,
    pub output: Output,
    /// `--wait`: the timeout for a task's first response. Zero disables it.
    pub response_timeout: Duration,
    pub is_interactive: bool,
}

impl TaskRunner<'_> {
    /// The lines share a context, and one that follows a request for input continues that task. A script stops at
    /// the first task that does not succeed, as its later lines may depend on it.
    pub fn send_lines(&self, lines: impl Iterator<Item = Result<String>>) -> Result<()> {
        let (mut previous_task, mut outcome) = (None, Ok(()));
        for line in lines {
            let task = self.send_line(line?, previous_task.take())?;
            outcome = self.check_task(&task);
            match &outcome {
                Err(_) if task.status.state.is_interrupted() => {}
                Err(error) if self.is_interactive => {
                    eprintln!("{}", output::sanitize_for_terminal(&error.detail))
                }
                Err(_) => break,
                Ok(()) => {}
            }
            previous_task = Some(task);
        }
        outcome
    }

    fn send_line(&self, line: String, previous_task: Option<Task>) -> Result<Task> {
        let (has_responded, (sender, results)) = (Arc::new(AtomicBool::new(false)), bounded(1));
        let listener = Some(create_printer(self.output, has_responded.clone()));
        let request =
            MessageRequest { message: line.into(), previous_task, listener, ..MessageRequest::default() };
        let id = self.detector.send_message(
            self.proxy,
            request,
            Reply::new(move |result| _ = sender.send(result)),
        )?;
        if !self.response_timeout.is_zero() {
            if let Ok(result) = results.recv_timeout(self.response_timeout) {
                return result;
            }
            self.client.wait(|reply| self.client.after_callbacks(reply))?;
            if !has_responded.load(Relaxed) {
                let seconds = self.response_timeout.as_secs_f32();
                let detail = format!("agent {:?} did not respond within {seconds} s (--wait)", self.agent_id);
                self.detector.session.cancel_request(&id, Error::internal(detail));
            }
        }
        results.recv().or_internal("wait for the task")?
    }

    fn check_task(&self, task: &Task) -> Result<()> {
        if task.status.state == TaskState::Completed {
            return Ok(());
        }
        let (state, cause) = (<&str>::from(task.status.state), task.status.get_text());
        let separator = if cause.is_empty() { "" } else { ": " };
        Err(Error::internal(format!(
            "the task of agent {:?} is in state {state}{separator}{cause}",
            self.agent_id
        )))
    }
}

/// Prints the answer to stdout as it arrives, and progress messages to stderr.
fn create_printer(output: Output, has_responded: Arc<AtomicBool>) -> UpdateListener {
    let (is_terminal, mut is_line_open) = (std::io::stdout().is_terminal(), false);
    Box::new(move |Update { task, event, text }| {
        has_responded.store(true, Relaxed);
        if output.json {
            let line = serde_json::json!({ "type": "update", "data": text, "event": event.to_json(task) });
            return output::print_line(&line.to_string());
        }
        let state = task.status.state;
        if let Event::Status(status) = event
            && state.is_active()
            && status.message.is_some()
        {
            eprintln!("[working] {}", output::sanitize_for_terminal(&status.get_text()));
        }
        // The cause of a failure is reported as the error.
        let is_cause =
            matches!(event, Event::Status(_)) && state.is_terminal() && state != TaskState::Completed;
        if !text.is_empty() && !is_cause {
            output::print_chunk(&if is_terminal { output::sanitize_for_terminal(text) } else { text.into() });
            is_line_open = !text.ends_with('\n');
        }
        if is_line_open && !state.is_active() {
            output::print_chunk("\n");
        }
    })
}
