//! Finds out whether an agent speaks A2A, without sending a probe and without running a message twice.
//!
//! An agent whose source is an A2A server (see `a2a_source`) is sent A2A from the start. Any other gets the first
//! message as plain text. If it refuses that in JSON-RPC, the message is sent again as A2A. If it has started a task
//! for it, that task is the answer.

use std::sync::{Arc, Mutex};

use abilitykit::client::a2a::{MAX_RESPONSE_BYTES, MessageRequest, Session};
use abilitykit::client::{Client, Handle, Reply, lock};
use abilitykit::model::Result;
use abilitykit::model::a2a::{Task, TextOutcome, classify_response_to_text, is_json_rpc};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Protocol {
    Text,
    A2a,
}

enum Detection {
    NothingSent {
        is_a2a_server: bool,
    },
    FirstMessageSent,
    /// The agent is executing the first message. Its responses wait here for [`ProtocolDetector::send_message`].
    Executing {
        responses: Vec<String>,
        byte_count: usize,
    },
    Known(Protocol),
}

/// Belongs to one connection.
pub struct ProtocolDetector {
    pub session: Arc<Session>,
    detection: Mutex<Detection>,
    first_message: Mutex<Option<String>>,
}

impl ProtocolDetector {
    /// `is_a2a_server` matters only if `protocol` is `None`.
    pub fn new(
        client: &Client,
        agent_id: &str,
        protocol: Option<Protocol>,
        is_a2a_server: bool,
    ) -> Arc<Self> {
        Arc::new(ProtocolDetector {
            session: Session::new(client, agent_id.into()),
            detection: Mutex::new(
                protocol.map_or(Detection::NothingSent { is_a2a_server }, Detection::Known),
            ),
            first_message: Mutex::default(),
        })
    }

    pub fn is_a2a(&self) -> bool {
        matches!(*lock(&self.detection), Detection::Known(Protocol::A2a) | Detection::Executing { .. })
    }

    /// Whether the agent took the plain text for a task, which it may not have understood.
    pub fn is_executing_text(&self) -> bool {
        matches!(*lock(&self.detection), Detection::Executing { .. })
    }

    /// The message that an A2A agent was sent as plain text. Pass it to [`Self::send_message`] before any other.
    pub fn take_first_message(&self) -> Option<String> {
        self.is_a2a().then(|| lock(&self.first_message).take()).flatten()
    }

    /// Call it before sending `text` as plain text. Returns false if the agent speaks A2A, so it must not be sent.
    pub fn record_text(&self, text: &str) -> bool {
        let is_json_object = || serde_json::from_str::<serde_json::Map<_, _>>(text).is_ok();
        let mut detection = lock(&self.detection);
        *detection = match *detection {
            Detection::Known(Protocol::A2a) | Detection::Executing { .. } => return false,
            // An object is probably a request in the agent's own format.
            Detection::NothingSent { is_a2a_server: true } if !is_json_object() => {
                Detection::Known(Protocol::A2a)
            }
            // A user who writes JSON-RPC expects to read it.
            Detection::NothingSent { .. } if !is_json_rpc(text) => {
                *lock(&self.first_message) = Some(text.into());
                Detection::FirstMessageSent
            }
            _ => Detection::Known(Protocol::Text),
        };
        !matches!(*detection, Detection::Known(Protocol::A2a))
    }

    /// Returns true if `text` was A2A, and so is not for the user to read.
    pub fn handle_data(&self, text: &str) -> bool {
        let mut detection = lock(&self.detection);
        match &mut *detection {
            Detection::FirstMessageSent => {
                *detection = match classify_response_to_text(text) {
                    None => return false,
                    Some(TextOutcome::Refused) => Detection::Known(Protocol::A2a),
                    Some(TextOutcome::Executed) => {
                        Detection::Executing { responses: vec![text.into()], byte_count: text.len() }
                    }
                };
                true
            }
            Detection::Executing { responses, byte_count } => {
                // The response that crosses the limit is kept, so that the session fails the task.
                if *byte_count <= MAX_RESPONSE_BYTES {
                    *byte_count += text.len();
                    responses.push(text.into());
                }
                true
            }
            Detection::Known(Protocol::A2a) => {
                drop(detection);
                self.session.handle_data(text)
            }
            _ => false,
        }
    }

    /// [`Session::send_message`], except that a message which the agent is already executing is not sent again.
    pub fn send_message(&self, proxy: Handle, request: MessageRequest, reply: Reply<Task>) -> Result<String> {
        // Held until the responses are replayed, so that a later one cannot overtake them.
        let mut detection = lock(&self.detection);
        match std::mem::replace(&mut *detection, Detection::Known(Protocol::A2a)) {
            Detection::Executing { responses, .. } => {
                self.session.adopt_task(proxy, request, &responses, reply)
            }
            _ => self.session.send_message(proxy, request, reply),
        }
    }
}
