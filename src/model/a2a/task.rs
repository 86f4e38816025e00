//! A task, and the events that change it.

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

/// The state of an A2A task. The numbers are those of `@kit.AgentFrameworkKit`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    strum::EnumString,
    strum::FromRepr,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", ascii_case_insensitive)]
#[serde(into = "String")]
#[repr(u32)]
pub enum TaskState {
    /// The agent has accepted the task.
    #[default]
    Submitted = 0,
    /// The agent is working on it.
    Working = 1,
    /// It continues with a message that has its id.
    InputRequired = 2,
    /// It has succeeded.
    Completed = 3,
    /// It was cancelled.
    #[strum(to_string = "CANCELED", serialize = "CANCELLED")]
    Canceled = 4,
    /// It has failed.
    Failed = 5,
    /// The agent has refused it.
    Rejected = 6,
    /// It continues once the caller has authenticated.
    AuthRequired = 7,
    /// The agent reported no known state.
    Unspecified = 8,
}

impl TaskState {
    /// Whether the agent is still executing the current message.
    pub fn is_active(self) -> bool {
        matches!(self, TaskState::Submitted | TaskState::Working)
    }

    /// Whether the task waits for another message.
    pub fn is_interrupted(self) -> bool {
        matches!(self, TaskState::InputRequired | TaskState::AuthRequired)
    }

    pub fn is_terminal(self) -> bool {
        !self.is_active() && !self.is_interrupted()
    }
}

impl From<TaskState> for String {
    fn from(state: TaskState) -> String {
        format!("TASK_STATE_{}", <&str>::from(state))
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    pub state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<String>,
}

impl Status {
    pub fn get_text(&self) -> String {
        self.message.as_ref().map(format_parts).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    Task(Box<Task>),
    Status(Status),
    Artifact {
        artifact: Value,
        append: bool,
        last_chunk: bool,
    },
    /// The whole answer of an agent that creates no task.
    Message(Value),
}

impl Event {
    /// Whether no other event follows in answer to the same message.
    pub fn ends_execution(&self) -> bool {
        match self {
            Event::Task(task) => !task.status.state.is_active(),
            Event::Status(status) => !status.state.is_active(),
            Event::Artifact { .. } => false,
            Event::Message(_) => true,
        }
    }

    /// The `StreamResponse` for this event of `task`.
    pub fn to_json(&self, task: &Task) -> Value {
        let (task_id, context_id) = (&task.id, &task.context_id);
        match self {
            Event::Task(_) => json!({ "task": task }),
            Event::Message(message) => json!({ "message": message }),
            Event::Status(status) => {
                json!({ "statusUpdate": { "taskId": task_id, "contextId": context_id, "status": status } })
            }
            Event::Artifact { artifact, append, last_chunk } => json!({ "artifactUpdate": {
                "taskId": task_id, "contextId": context_id, "artifact": artifact, "append": append, "lastChunk": last_chunk,
            } }),
        }
    }
}

/// An event that has been applied to `task`.
pub struct Update<'a> {
    pub task: &'a Task,
    pub event: &'a Event,
    /// What the event adds to the text of the answer.
    pub text: &'a str,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: String,
    pub context_id: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Value>,
    #[serde(skip)]
    answer: Answer,
}

#[derive(Clone, Debug, Default)]
struct Answer {
    /// For each `artifactId`: its index in `Task::artifacts`, and its text.
    artifacts: FxHashMap<String, (usize, String)>,
    /// The artifact that text was last reported from.
    last_index: Option<usize>,
    /// The artifacts before this index belong to the answers to earlier messages.
    first_index: usize,
    /// The latest status message. It is the answer of an agent that sends no artifact.
    status_text: String,
}

impl Task {
    pub fn new(id: String, context_id: String) -> Task {
        Task { id, context_id, ..Task::default() }
    }

    /// Prepares an interrupted task for its next message.
    pub fn resume(&mut self) {
        self.history.extend(std::mem::take(&mut self.status).message);
        (self.answer.first_index, self.answer.last_index) = (self.artifacts.len(), None);
        self.answer.status_text.clear();
    }

    /// The answer to the latest message: the text of each artifact, and then that of the status, one to a line.
    pub fn get_text(&self) -> String {
        let artifacts = self.artifacts[self.answer.first_index..].iter().map(format_parts);
        let texts: Vec<_> =
            artifacts.chain([self.get_closing_text()]).filter(|text| !text.is_empty()).collect();
        texts.join("\n")
    }

    /// Applies `event`, and returns the text that it adds to the answer.
    pub fn apply_event(&mut self, event: &Event) -> String {
        let mut text = String::new();
        let status = match event {
            Event::Artifact { artifact, append, .. } => return self.add_artifact(artifact, *append),
            Event::Status(status) => status.clone(),
            Event::Message(message) => {
                Status { state: TaskState::Completed, message: Some(message.clone()), timestamp: None }
            }
            Event::Task(task) => {
                text.extend(task.artifacts.iter().map(|artifact| self.add_artifact(artifact, false)));
                if !task.history.is_empty() {
                    self.history.clone_from(&task.history);
                }
                self.metadata = task.metadata.clone().or(self.metadata.take());
                task.status.clone()
            }
        };
        if status.message.is_some() {
            self.answer.status_text = status.get_text();
        }
        self.history.extend(std::mem::replace(&mut self.status, status).message);
        let closing_text = self.get_closing_text();
        if self.answer.last_index.is_some() && !closing_text.is_empty() {
            text.push('\n');
        }
        text + &closing_text
    }

    /// The final status message, unless it repeats the last artifact.
    fn get_closing_text(&self) -> String {
        let last_artifact = self.answer.last_index.map(|index| &self.artifacts[index]);
        match last_artifact {
            _ if self.status.state.is_active() => String::new(),
            None => self.answer.status_text.clone(),
            Some(artifact) => Some(self.status.get_text())
                .filter(|text| *text != format_parts(artifact))
                .unwrap_or_default(),
        }
    }

    fn add_artifact(&mut self, artifact: &Value, append: bool) -> String {
        let (id, new_text) = (artifact["artifactId"].as_str().unwrap_or_default(), format_parts(artifact));
        let (index, text) =
            self.answer.artifacts.entry(id.into()).or_insert((self.artifacts.len(), String::new()));
        let mut is_continuation = self.answer.last_index == Some(*index);
        let added_text = match self.artifacts.get_mut(*index) {
            None => {
                self.artifacts.push(artifact.clone());
                text.clone_from(&new_text);
                new_text
            }
            Some(stored) if append => {
                if let (Some(parts), Some(new_parts)) =
                    (stored["parts"].as_array_mut(), artifact["parts"].as_array())
                {
                    parts.extend_from_slice(new_parts);
                }
                text.push_str(&new_text);
                new_text
            }
            // Some agents stream by replacing an artifact with a longer one.
            Some(stored) => {
                stored.clone_from(artifact);
                let suffix = new_text.strip_prefix(text.as_str());
                is_continuation &= suffix.is_some();
                let added_text = suffix.unwrap_or(&new_text).to_owned();
                *text = new_text;
                added_text
            }
        };
        if added_text.is_empty() {
            return added_text;
        }
        self.answer.first_index = self.answer.first_index.min(*index);
        match self.answer.last_index.replace(*index) {
            Some(_) if !is_continuation => format!("\n{added_text}"),
            _ => added_text,
        }
    }
}

/// The parts of a message or an artifact as text. Data is written as JSON, and a file as its URL or name.
fn format_parts(owner: &Value) -> String {
    let mut text = String::new();
    let mut needs_line_break = false;
    for part in owner["parts"].as_array().into_iter().flatten() {
        let is_text = part["text"].is_string();
        if (needs_line_break || !is_text) && !text.is_empty() {
            text.push('\n');
        }
        needs_line_break = !is_text;
        match (part["text"].as_str().or(part["url"].as_str()), &part["data"]) {
            (Some(content), _) => text.push_str(content),
            (None, Value::Null) => {
                text.push_str(&format!("[file {}]", part["filename"].as_str().unwrap_or("without a name")))
            }
            (None, data) => text.push_str(&data.to_string()),
        }
    }
    text
}
