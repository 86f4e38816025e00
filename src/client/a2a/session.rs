//! The A2A requests in progress on one connection.
//!
//! A [`Session`] does not read the connection. Its owner passes each message to [`Session::handle_data`], so the
//! same connection can start as plain text. No lock is held while a listener or a reply runs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::create_uuid;
use crate::client::event_loop::Timer;
use crate::client::{self, Client, ConnectionEvent, ConnectionListener, Handle, Reply, lock};
use crate::model::a2a::{DIALECTS, Event, Response, RpcError, Task, Update};
use crate::model::{Code, Error, Result};
use crate::wire::channel::MessageKind;

/// The total size of the responses to one message.
pub const MAX_RESPONSE_BYTES: usize = 64 << 20;
const MAX_PENDING_REQUESTS: usize = 4096;

/// Runs on the thread that calls [`Session::handle_data`].
pub type UpdateListener = Box<dyn FnMut(Update) + Send>;

#[derive(Default)]
pub struct MessageRequest {
    /// A string, or an A2A message.
    pub message: Value,
    pub metadata: Option<Value>,
    pub timeout: Option<Duration>,
    /// The agent's previous task. The message continues it if it is interrupted, and else shares its context.
    pub previous_task: Option<Task>,
    pub listener: Option<UpdateListener>,
}

pub struct Session {
    client: Arc<Client>,
    agent_id: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    requests: FxHashMap<String, Arc<PendingRequest>>,
    /// The index in `DIALECTS` that the agent last accepted.
    dialect_index: usize,
    /// The request of [`Session::adopt_task`], whose id the agent does not know.
    adopted_id: Option<String>,
    has_received_text: bool,
    is_closed: bool,
}

struct PendingRequest {
    proxy: Handle,
    params: Value,
    /// Locked only by the thread that handles messages.
    stream: Mutex<(Task, Option<UpdateListener>)>,
    progress: Mutex<Progress>,
}

struct Progress {
    dialect_index: usize,
    rejection: Option<RpcError>,
    task_id: String,
    received_bytes: usize,
    has_started: bool,
    /// `None` once the request was cancelled. It then stays pending only to learn the id of the task to cancel.
    reply: Option<Reply<Task>>,
    timer: Option<Timer>,
}

impl Session {
    pub fn new(client: &Client, agent_id: String) -> Arc<Session> {
        Arc::new(Session { client: client.to_arc(), agent_id, state: Mutex::default() })
    }

    /// The listener for a connection that carries nothing but A2A.
    pub fn create_listener(self: &Arc<Self>) -> ConnectionListener {
        let session = self.clone();
        Box::new(move |_, event| match event {
            ConnectionEvent::Data(text) => _ = session.handle_data(text.as_str()),
            ConnectionEvent::Auth(_) => {}
            _ => session.handle_disconnect(),
        })
    }

    /// Replies with the task at its first state that is not active. Returns the request's id.
    pub fn send_message(
        self: &Arc<Self>,
        proxy: Handle,
        request: MessageRequest,
        reply: Reply<Task>,
    ) -> Result<String> {
        let mut state = lock(&self.state);
        let (id, request) = self.create_request(proxy, request, reply)?;
        if state.is_closed {
            return Err(Error::closed_connection());
        }
        if state.requests.len() >= MAX_PENDING_REQUESTS {
            return Err(
                Code::SendFailed.with_detail(format!("{MAX_PENDING_REQUESTS} A2A requests are pending"))
            );
        }
        // Sending never blocks, and the lock keeps the response and the timer from overtaking the insertion.
        let text = DIALECTS[state.dialect_index].encode_request(&id, &request.params);
        client::send(proxy, MessageKind::Data, &text)?;
        lock(&request.progress).dialect_index = state.dialect_index;
        state.requests.insert(id.clone(), request);
        Ok(id)
    }

    /// Like [`Session::send_message`], for a message that the agent was sent as plain text and is executing. It sends
    /// nothing, and first handles `responses`, those that have arrived.
    pub fn adopt_task(
        self: &Arc<Self>,
        proxy: Handle,
        request: MessageRequest,
        responses: &[String],
        reply: Reply<Task>,
    ) -> Result<String> {
        let (id, request) = self.create_request(proxy, request, reply)?;
        lock(&request.progress).has_started = true;
        let mut state = lock(&self.state);
        state.requests.insert(id.clone(), request);
        state.adopted_id = Some(id.clone());
        drop(state);
        responses.iter().for_each(|text| _ = self.handle_data(text));
        if self.is_closed() {
            self.handle_disconnect();
        }
        Ok(id)
    }

    fn create_request(
        self: &Arc<Self>,
        proxy: Handle,
        request: MessageRequest,
        reply: Reply<Task>,
    ) -> Result<(String, Arc<PendingRequest>)> {
        let id = create_uuid();
        let mut message = validate_message(request.message)?;
        let task = prepare_task(&mut message, request.previous_task);
        let mut metadata = request.metadata.filter(Value::is_object).unwrap_or_else(|| json!({}));
        metadata["agentId"] = self.agent_id.as_str().into();
        if metadata.get("traceId").is_none() {
            metadata["traceId"] = id.as_str().into();
        }
        let params = Value::from_iter([("metadata", metadata), ("message", message)]);
        let progress = Progress {
            dialect_index: 0,
            rejection: None,
            task_id: task.id.clone(),
            received_bytes: 0,
            has_started: false,
            reply: Some(reply),
            timer: request.timeout.map(|timeout| self.start_timer(id.clone(), timeout)),
        };
        let (stream, progress) = (Mutex::new((task, request.listener)), Mutex::new(progress));
        Ok((id, Arc::new(PendingRequest { proxy, params, stream, progress })))
    }

    fn start_timer(self: &Arc<Self>, id: String, timeout: Duration) -> Timer {
        let session = Arc::downgrade(self);
        self.client.io.start_timer(timeout, move || {
            let Some(session) = session.upgrade() else { return };
            let hint =
                if lock(&session.state).has_received_text { "; it sent text that is not A2A" } else { "" };
            let (agent_id, seconds) = (&session.agent_id, timeout.as_secs_f32());
            let detail =
                format!("timed out: agent {agent_id:?} did not finish the task within {seconds} s{hint}");
            session.cancel_request(&id, Error::internal(detail));
            lock(&session.state).requests.remove(&id);
        })
    }

    /// Fails the request with `error`, and asks the agent to cancel its task.
    pub fn cancel_request(&self, id: &str, error: Error) {
        let Some(request) = lock(&self.state).requests.get(id).cloned() else { return };
        let mut progress = lock(&request.progress);
        let (reply, task_id, dialect_index) =
            (progress.reply.take(), progress.task_id.clone(), progress.dialect_index);
        drop(progress);
        if !task_id.is_empty() && lock(&self.state).requests.remove(id).is_some() {
            let text = DIALECTS[dialect_index].encode_cancellation(
                &create_uuid(),
                &task_id,
                &request.params["metadata"],
            );
            // A closed connection leaves nothing to cancel.
            let _ = client::send(request.proxy, MessageKind::Data, &text);
        }
        if let Some(reply) = reply {
            reply.send(Err(error));
        }
    }

    /// Asks the agent to cancel an interrupted task.
    pub fn cancel_task(&self, proxy: Handle, task_id: &str) -> Result<()> {
        let (id, dialect) = (create_uuid(), &DIALECTS[lock(&self.state).dialect_index]);
        let metadata = json!({ "agentId": self.agent_id, "traceId": id });
        client::send(proxy, MessageKind::Data, &dialect.encode_cancellation(&id, task_id, &metadata))
    }

    /// Returns false if `text` is not a JSON-RPC response.
    pub fn handle_data(&self, text: &str) -> bool {
        let Some(response) = Response::parse(text) else {
            lock(&self.state).has_received_text = true;
            return false;
        };
        let Some((id, request)) = self.find_request(&response) else { return true };
        let events = match response.events {
            Ok(events) => events,
            Err(error) => {
                self.handle_error(&id, &request, error);
                return true;
            }
        };
        let mut progress = lock(&request.progress);
        progress.received_bytes += text.len();
        if let Some(task_id) = &response.task_id {
            progress.task_id.clone_from(task_id);
        }
        let is_first = !std::mem::replace(&mut progress.has_started, true);
        let (dialect_index, should_cancel) = (
            progress.dialect_index,
            progress.reply.is_none() || progress.received_bytes > MAX_RESPONSE_BYTES,
        );
        drop(progress);
        if is_first {
            lock(&self.state).dialect_index = dialect_index;
        }
        if should_cancel {
            let detail =
                format!("the responses of agent {:?} exceed {MAX_RESPONSE_BYTES} bytes", self.agent_id);
            self.cancel_request(&id, Error::internal(detail));
        } else if let Some(task) = request.apply_events(response.task_id, response.context_id, &events) {
            self.finish_request(&id, Ok(task));
        }
        true
    }

    /// A response without an id is matched by its task. An agent that cannot read a request does not know its id,
    /// so such an error belongs to the only request, if there is just one.
    fn find_request(&self, response: &Response) -> Option<(String, Arc<PendingRequest>)> {
        let State { requests, adopted_id, .. } = &*lock(&self.state);
        let found = match (&response.request_id, &response.task_id) {
            (Some(id), _) => requests.get_key_value(id),
            (None, Some(task_id)) => {
                requests.iter().find(|(_, request)| lock(&request.progress).task_id == *task_id)
            }
            (None, None) => {
                requests.iter().next().filter(|_| requests.len() == 1 && response.events.is_err())
            }
        };
        let found = found.or_else(|| requests.get_key_value(adopted_id.as_ref()?));
        found.map(|(id, request)| (id.clone(), request.clone()))
    }

    fn handle_error(&self, id: &str, request: &PendingRequest, mut error: RpcError) {
        let mut progress = lock(&request.progress);
        if error.is_rejection() && !progress.has_started && progress.reply.is_some() {
            // The first error about the message itself explains more than an unknown method does.
            error = progress.rejection.take().filter(|first| !first.is_unknown_method()).unwrap_or(error);
            progress.dialect_index += 1;
            if let Some(dialect) = DIALECTS.get(progress.dialect_index) {
                progress.rejection = Some(error);
                drop(progress);
                let text = dialect.encode_request(id, &request.params);
                if let Err(error) = client::send(request.proxy, MessageKind::Data, &text) {
                    self.finish_request(id, Err(error));
                }
                return;
            }
            progress.dialect_index -= 1;
        }
        drop(progress);
        let detail =
            format!("agent {:?} answered with A2A error {}: {}", self.agent_id, error.code, error.message);
        self.finish_request(id, Err(Error::internal(detail)));
    }

    fn finish_request(&self, id: &str, result: Result<Task>) {
        let Some(request) = lock(&self.state).requests.remove(id) else { return };
        let mut progress = lock(&request.progress);
        let (reply, _timer) = (progress.reply.take(), progress.timer.take());
        drop(progress);
        if let Some(reply) = reply {
            reply.send(result);
        }
    }

    /// Fails every pending request.
    pub fn handle_disconnect(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        let ids: Vec<_> = state.requests.keys().cloned().collect();
        drop(state);
        let detail = format!(
            "agent {:?} disconnected before it finished the task; `abilitykit logs` may show the cause",
            self.agent_id
        );
        ids.iter().for_each(|id| self.finish_request(id, Err(Code::SendFailed.with_detail(&detail))));
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).is_closed
    }
}

impl PendingRequest {
    /// Returns the task if it is no longer active.
    fn apply_events(
        &self,
        task_id: Option<String>,
        context_id: Option<String>,
        events: &[Event],
    ) -> Option<Task> {
        let (task, listener) = &mut *lock(&self.stream);
        task.id = task_id.unwrap_or_else(|| std::mem::take(&mut task.id));
        task.context_id = context_id.unwrap_or_else(|| std::mem::take(&mut task.context_id));
        for event in events {
            let text = task.apply_event(event);
            if let Some(listener) = listener {
                listener(Update { task, event, text: &text });
            }
            if !task.status.state.is_active() {
                return Some(std::mem::take(task));
            }
        }
        None
    }
}

/// Converts a string to a message, and gives a message an id if it has none.
pub(super) fn validate_message(message: Value) -> Result<Value> {
    let mut message = match message {
        Value::String(text) => json!({ "parts": [{ "text": text, "mediaType": "text/plain" }] }),
        message => message,
    };
    if !message["parts"]
        .as_array()
        .is_some_and(|parts| !parts.is_empty() && parts.iter().all(Value::is_object))
    {
        return Err(Error::invalid(
            "message must be a string, or an object whose parts are one or more objects",
        ));
    }
    for key in ["messageId", "taskId", "contextId"] {
        if !matches!(message.get(key), None | Some(Value::Null | Value::String(_))) {
            return Err(Error::invalid(format!("message.{key} must be a string")));
        }
    }
    if let Some(fields) = message.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
        fields.entry("messageId").or_insert_with(|| create_uuid().into());
        fields.insert("role".into(), "ROLE_USER".into());
    }
    Ok(message)
}

/// Returns the task that `message` starts or continues, and completes the ids in `message`.
fn prepare_task(message: &mut Value, previous_task: Option<Task>) -> Task {
    if let Some(previous) = &previous_task {
        let task_id = if previous.status.state.is_interrupted() { &previous.id } else { "" };
        for (key, id) in [("taskId", task_id), ("contextId", &previous.context_id)] {
            if !id.is_empty() && message.get(key).is_none() {
                message[key] = id.into();
            }
        }
    }
    let get_id = |key| message.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
    let mut task = previous_task
        .filter(|previous| previous.status.state.is_interrupted())
        .unwrap_or_else(|| Task::new(get_id("taskId"), get_id("contextId")));
    task.resume();
    task.history.push(message.clone());
    task
}
