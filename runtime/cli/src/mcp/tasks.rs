//! `message_agent` for an agent that speaks A2A: an answer ends with its task, not with silence.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use abilitykit::client::a2a::{MessageRequest, Session};
use abilitykit::client::{Capture, Handle, Reply, lock};
use abilitykit::model::a2a::{Task, TaskState, Update};
use abilitykit::model::{Error, Result};
use abilitykit_cli::protocol_detector::ProtocolDetector;
use tokio::sync::Notify;

use super::tool::{ToolOutput, format_error};

const PLAIN_TEXT_NOTE: &str =
    "(The agent has run this message as plain text. If it did not understand it, send it again.)\n";

/// The latest task of a conversation.
pub struct TaskTracker {
    max_output_bytes: usize,
    state: Mutex<State>,
    finished: Notify,
}

struct State {
    unread_text: Capture,
    /// From the send until the model has read the result.
    request_id: Option<String>,
    result: Option<Result<Task>>,
    previous_task: Option<Task>,
}

impl TaskTracker {
    pub fn new(max_output_bytes: usize) -> Arc<TaskTracker> {
        let state = State {
            unread_text: Capture::new(max_output_bytes),
            request_id: None,
            result: None,
            previous_task: None,
        };
        Arc::new(TaskTracker { max_output_bytes, state: Mutex::new(state), finished: Notify::new() })
    }

    /// Whether a task is running, or its result is unread.
    pub fn is_pending(&self) -> bool {
        lock(&self.state).request_id.is_some()
    }

    /// Tasks do not outlive their connection.
    pub fn forget_previous_task(&self) {
        lock(&self.state).previous_task = None;
    }

    pub fn send_message(
        self: &Arc<Self>,
        detector: &ProtocolDetector,
        proxy: Handle,
        text: String,
    ) -> Result<()> {
        let (reader, finisher) = (self.clone(), self.clone());
        let request = MessageRequest {
            message: text.into(),
            previous_task: lock(&self.state).previous_task.clone(),
            listener: Some(Box::new(move |update: Update| lock(&reader.state).unread_text.push(update.text))),
            ..MessageRequest::default()
        };
        let reply = Reply::new(move |result| {
            lock(&finisher.state).result = Some(result);
            finisher.finished.notify_waiters();
        });
        if detector.is_executing_text() {
            lock(&self.state).unread_text.push(PLAIN_TEXT_NOTE);
        }
        let id = detector.send_message(proxy, request, reply)?;
        lock(&self.state).request_id = Some(id);
        Ok(())
    }

    pub async fn wait_for_result(&self, timeout: Duration) {
        let finished = self.finished.notified();
        if lock(&self.state).result.is_none() {
            let _ = tokio::time::timeout(timeout, finished).await;
        }
    }

    pub fn cancel_task(&self, session: &Session) {
        let request_id = lock(&self.state).request_id.clone();
        if let Some(id) = request_id {
            session.cancel_request(
                &id,
                Error::internal("the conversation was closed before the task had ended"),
            );
        }
    }

    /// Formats everything that the model has not read, and marks it as read.
    pub fn take_output(&self) -> ToolOutput {
        let mut state = lock(&self.state);
        let text = std::mem::replace(&mut state.unread_text, Capture::new(self.max_output_bytes)).text().0;
        let result = state.result.take();
        state.request_id.take_if(|_| result.is_some());
        let (note, is_error) = match result {
            None => ("(The task is still running. Call again without a message to wait longer, or with close to cancel it.)".into(), false),
            Some(Err(error)) => (format_error(&error), true),
            Some(Ok(task)) => match state.previous_task.insert(task).status.state {
                TaskState::Completed if text.is_empty() => ("(The task has completed.)".into(), false),
                TaskState::Completed => (String::new(), false),
                TaskState::InputRequired => ("(The agent needs input. The next message continues this task.)".into(), false),
                other => (format!("(The task is in state {}.)", <&str>::from(other)), true),
            },
        };
        ToolOutput { text: format!("{text}\n{note}").trim_matches('\n').into(), is_error }
    }
}
