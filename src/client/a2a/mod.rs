//! `agentManager.sendAgentMessage`: one A2A message, on a connection of its own.
//!
//! An agent's instance, and its tasks with it, ends with its last connection. So the connection of a task that
//! needs input stays open until the task is continued or expires.

mod session;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
pub use session::{MAX_RESPONSE_BYTES, MessageRequest, Session, UpdateListener};

use super::drop_on_event_loop::DropOnEventLoop;
use super::event_loop::Timer;
use super::{Abort, Client, Connection, ConnectionListener, Reply, lock, process};
use crate::model::a2a::{Task, TaskState, Update};
use crate::model::want::Want;
use crate::model::{Error, Result};
use crate::wire::Frame;
use crate::wire::protocol::{ConnectionRequest, InstanceKind};

pub(super) const ABORTED: &str = "the call was aborted";
const DEFAULT_TIMEOUT_SECONDS: i64 = 300;
const INTERRUPTED_TASK_LIFETIME: Duration = Duration::from_hours(1);
const MAX_INTERRUPTED_TASKS: usize = 256;

/// An [`Update`], for a callback on the event loop.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateNotification {
    pub task_id: String,
    pub state: TaskState,
    pub text: String,
    /// The A2A `StreamResponse`.
    pub event: Value,
}

pub type UpdateCallback = Box<dyn Fn(UpdateNotification) + Send + Sync>;

#[derive(Default)]
pub struct MessageOptions {
    /// In seconds. 0 disables it.
    pub timeout: Option<i64>,
    pub abort: Option<Arc<Abort>>,
    pub on_update: Option<UpdateCallback>,
}

/// A connection with its session.
#[derive(Clone)]
struct Link {
    /// The want and the agent id, as JSON.
    target: String,
    connection: Arc<Connection>,
    session: Arc<Session>,
}

pub(super) struct InterruptedTask {
    link: Link,
    task: Task,
    _expiry: Timer,
}

/// Oldest first.
pub(super) type InterruptedTasks = Mutex<Vec<InterruptedTask>>;

/// A random (version 4) UUID.
pub fn create_uuid() -> String {
    let mut bytes = [0u8; 16];
    // Up to 256 bytes are never returned in part.
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))
        .expect("Linux has had getrandom since 3.17");
    format_uuid(u128::from_ne_bytes(bytes))
}

/// Sets the version and variant of `bits`, and formats them.
pub fn format_uuid(bits: u128) -> String {
    let hex = format!("{:032x}", bits & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

impl Client {
    /// Opens a connection of its own to an agent. `listener` runs on the I/O loop, so it must not block; in return,
    /// it runs even while the event loop is blocked.
    fn connect_agent_on_io_loop(
        &self,
        want: Want,
        agent_id: String,
        listener: ConnectionListener,
        reply: Reply<Arc<Connection>>,
    ) -> Result<()> {
        if agent_id.is_empty() {
            return Err(Error::invalid("agentId is empty"));
        }
        want.check_size()?;
        // Bindings number their callbacks from 1, so the high bit keeps this connection from being shared.
        let callback = process::allocate_handle() | 1 << 63;
        let client = self.to_arc();
        let on_opened = reply.then(move |frame: Frame, reply| {
            let connection = frame.decode().and_then(|opened| {
                client.adopt_connection(InstanceKind::Agent, opened, frame, listener, &client.io)
            });
            reply.send(connection.clone());
            if let Ok(connection) = connection {
                connection.channel.start_reading();
            }
        });
        let request = ConnectionRequest::Agent { want: Box::new(want), agent_id, callback };
        self.request_connection(request, on_opened)
    }

    /// Sends `message`, which is a string or an A2A message. Replies with the task once it has ended or needs input.
    pub fn send_agent_message(
        &self,
        want: Want,
        agent_id: String,
        message: Value,
        options: MessageOptions,
        reply: Reply<Task>,
    ) -> Result<()> {
        let seconds = options.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        crate::model::command::check_range("timeout", seconds, 0, u32::MAX.into())?;
        let timeout = (seconds > 0).then(|| Duration::from_secs(seconds as u64));
        reply.set_default_timeout(super::Timeout::after_peer_timeout(timeout));
        options.abort.iter().for_each(|abort| reply.abort_after_peer(abort));
        let message = session::validate_message(message)?;
        let target =
            serde_json::json!([want.device(), want.bundle(), want.clone_index()?, agent_id]).to_string();
        let is_continued =
            |entry: &mut InterruptedTask| entry.link.target == target && message["taskId"] == entry.task.id;
        let interrupted = lock(&self.interrupted_tasks).extract_if(.., is_continued).next();
        // A blocking call returns after its updates, unless it blocks the thread that runs them.
        let should_queue =
            options.on_update.is_some() && !self.options.poll && !reply.blocks_event_loop(&self.events);
        let events = self.events.clone();
        let reply =
            reply.after(
                move |result, reply| {
                    if should_queue { events.post(|| reply.send(result)) } else { reply.send(result) }
                },
            );
        let mut request = MessageRequest {
            message,
            timeout,
            listener: options.on_update.map(|on_update| self.create_update_listener(on_update)),
            ..MessageRequest::default()
        };
        if let Some(InterruptedTask { link, task, .. }) =
            interrupted.filter(|entry| !entry.link.session.is_closed())
        {
            request.previous_task = Some(task);
            link.send_message(request, options.abort, reply);
            return Ok(());
        }

        let session = Session::new(self, agent_id.clone());
        let listener = session.create_listener();
        let on_connected = reply.then(move |connection, reply| {
            Link { target, connection, session }.send_message(request, options.abort, reply)
        });
        self.connect_agent_on_io_loop(want, agent_id, listener, on_connected)
    }

    fn create_update_listener(&self, on_update: UpdateCallback) -> UpdateListener {
        let on_update = DropOnEventLoop::new(self, Arc::new(on_update));
        Box::new(move |Update { task, event, text }| {
            let (task_id, state, event) = (task.id.clone(), task.status.state, event.to_json(task));
            let notification = UpdateNotification { task_id, state, text: text.into(), event };
            on_update.post(|on_update| on_update(notification));
        })
    }
}

impl Link {
    fn send_message(self, request: MessageRequest, abort: Option<Arc<Abort>>, reply: Reply<Task>) {
        // `Session::send_message` drops its reply when it fails, and the connection must be closed then too.
        let (link, session) = (self.clone(), self.session.clone());
        let request_id = Arc::new(std::sync::OnceLock::<String>::new());
        let expired_id = request_id.clone();
        reply.on_expiry(move |error| {
            expired_id.get().into_iter().for_each(|id| session.cancel_request(id, error.clone()))
        });
        let finish = Arc::new(Mutex::new(Some(reply.after(move |result, reply| link.finish(result, reply)))));
        let complete = move |result: Result<Task>| {
            let reply: Option<Reply<Task>> = lock(&finish).take();
            if let Some(reply) = reply {
                reply.send(result);
            }
        };
        if abort.as_ref().is_some_and(|abort| abort.has_fired()) {
            return complete(Err(Error::internal(ABORTED)));
        }
        match self.session.send_message(self.connection.handle, request, Reply::new(complete.clone())) {
            Ok(id) => {
                let _ = request_id.set(id.clone());
                if let Some(abort) = abort {
                    abort.register_request(&self.session, id);
                }
            }
            Err(error) => complete(Err(error)),
        }
    }

    fn finish(self, result: Result<Task>, reply: Reply<Task>) {
        match result {
            Ok(task) if task.status.state.is_interrupted() => {
                self.retain_task(task.clone());
                reply.send(Ok(task));
            }
            // Replying afterwards means that the connection no longer counts towards the caller's limit.
            result => self.disconnect(move || reply.send(result)),
        }
    }

    fn retain_task(self, task: Task) {
        let (client, handle) = (self.connection.client().clone(), self.connection.handle);
        let expired_client = client.clone();
        let expiry = client.io.start_timer(INTERRUPTED_TASK_LIFETIME, move || {
            let is_expired = |entry: &mut InterruptedTask| entry.link.connection.handle == handle;
            let expired = lock(&expired_client.interrupted_tasks).extract_if(.., is_expired).next();
            expired.into_iter().for_each(|entry| entry.link.disconnect(|| {}));
        });
        let mut tasks = lock(&client.interrupted_tasks);
        tasks.push(InterruptedTask { link: self, task, _expiry: expiry });
        let oldest = (tasks.len() > MAX_INTERRUPTED_TASKS).then(|| tasks.remove(0));
        drop(tasks);
        oldest.into_iter().for_each(|entry| entry.link.disconnect(|| {}));
    }

    /// Calls `done` whether or not the disconnect succeeds.
    fn disconnect(self, done: impl FnOnce() + Send + 'static) {
        struct CallOnDrop<F: FnOnce()>(Option<F>);
        impl<F: FnOnce()> Drop for CallOnDrop<F> {
            fn drop(&mut self) {
                self.0.take().into_iter().for_each(|done| done());
            }
        }
        let done = CallOnDrop(Some(done));
        if !self.session.is_closed() {
            let _ = self.connection.disconnect(Reply::new(move |_| drop(done)));
        }
    }
}
