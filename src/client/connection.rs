//! The caller's side of a connection to an agent, a service or a skill.
//!
//! Every connection closes in the same steps: the output ends, the caller sends `Release`, and the broker replies
//! when the host has released its side. The connection is finished when that reply and the end of the input have
//! both arrived. So by `onDisconnect` every message is delivered, and the connection counts towards no limit.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::channel::{Channel, Endpoint};
use super::deadline::{APP_TIMEOUT, Timeout};
use super::event_loop::{EventLoop, Timer};
use super::listener_guard::ListenerGuard;
use super::{Client, Handle, Reply, lock, process};
use crate::model::want::ElementName;
use crate::model::{Code, Error, Result};
use crate::wire::Frame;
use crate::wire::channel::{MessageKind, NulTerminatedStr, Side, numbered};
use crate::wire::protocol::{ConnectionId, ConnectionRequest, InstanceKind, Opened, Request};

const MAX_PENDING_REQUESTS: usize = 1 << 16;

pub enum ConnectionEvent<'a> {
    Data(NulTerminatedStr<'a>),
    Auth(NulTerminatedStr<'a>),
    /// A service is ready, with this descriptor.
    Connected(&'a str),
    /// A service did not start. This is the last event.
    Failed(&'a Error),
    /// This is the last event.
    Disconnected,
}

pub type ConnectionListener = Box<dyn FnMut(&Connection, ConnectionEvent) + Send>;
pub(super) type Table = FxHashMap<ConnectionId, Arc<Connection>>;

pub struct Connection {
    pub handle: Handle,
    pub element: ElementName,
    pub kind: InstanceKind,
    pub(super) channel: Arc<Channel>,
    id: ConnectionId,
    listener: ListenerGuard<ConnectionListener>,
    /// The loop that runs `listener`.
    listener_loop: Arc<EventLoop>,
    state: Mutex<State>,
}

/// Replaces a connection that was aborted because its caller lost a permission.
pub(super) struct Revoked(pub Error);

#[derive(Default)]
struct State {
    ready: bool,
    input_ended: bool,
    is_input_lost: bool,
    is_released: bool,
    is_finished: bool,
    closes_when_idle: bool,
    is_unresponsive: bool,
    /// Bytes that were sent and that the host never received.
    undelivered_bytes: usize,
    cause: Option<Error>,
    last_request_id: u64,
    requests: FxHashMap<u64, (Reply<String>, Option<Timer>)>,
    disconnects: Vec<Reply<()>>,
}

impl State {
    /// A disconnect succeeds only if every message was delivered, in both directions.
    fn check_delivery(&self) -> Result<()> {
        let problem = match (self.undelivered_bytes, &self.cause) {
            (count @ 1.., _) => format!("the ability had not read the last {count} bytes"),
            (_, Some(cause)) if cause.code == Code::SendFailed => cause.detail.clone(),
            _ if self.is_input_lost => "the ability's last messages did not arrive".into(),
            _ => return Ok(()),
        };
        Err(Code::SendFailed.with_detail(format!("disconnected, but {problem}")))
    }

    fn get_revocation_error(&self) -> Option<Error> {
        self.cause.clone().filter(|cause| matches!(cause.code, Code::PermissionDenied | Code::NotSystemApp))
    }
}

impl Client {
    pub(super) fn connection(&self, id: ConnectionId) -> Option<Arc<Connection>> {
        lock(&self.connections).get(&id).cloned()
    }

    /// Creates the connection that `opened` describes. The caller then starts reading from it.
    pub(super) fn adopt_connection(
        &self,
        kind: InstanceKind,
        opened: Opened,
        mut frame: Frame,
        listener: ConnectionListener,
        listener_loop: &Arc<EventLoop>,
    ) -> Result<Arc<Connection>> {
        // A blocking request must get its reply even while callbacks cannot run.
        let read_loop =
            if kind == InstanceKind::Agent || self.options.never_blocks { listener_loop } else { &self.io };
        let channel = frame
            .take_fds()
            .and_then(|end| Channel::open(self, end, Side::Caller, read_loop))
            .inspect_err(|_| {
                self.send_notification(Request::Connection(ConnectionRequest::Release(opened.connection)))
            })?;
        let connection = Arc::new(Connection {
            handle: process::allocate_handle(),
            element: opened.element,
            kind,
            channel,
            id: opened.connection,
            listener: ListenerGuard::new(listener),
            listener_loop: listener_loop.clone(),
            state: Mutex::default(),
        });
        connection.channel.attach(Arc::downgrade(&connection) as _);
        process::register(connection.handle, self.handle, connection.clone());
        lock(&self.connections).insert(connection.id, connection.clone());
        Ok(connection)
    }

    pub(super) fn abandon_connections(&self, cause: &Error) {
        let connections: Vec<_> = lock(&self.connections).values().cloned().collect();
        for connection in connections {
            let mut state = lock(&connection.state);
            state.cause.get_or_insert_with(|| cause.clone());
            drop(state);
            connection.handle_released(false);
        }
    }
}

impl Connection {
    pub fn client(&self) -> &Arc<Client> {
        &self.channel.client
    }

    pub fn is_open(&self) -> bool {
        self.channel.is_open() && !lock(&self.state).is_unresponsive
    }

    /// Why it closed, unless it was closed in order: by the caller, or when its last LOW_CODE agent completed.
    pub fn get_close_cause(&self) -> Option<Error> {
        lock(&self.state).cause.clone()
    }

    pub(super) fn is_idle(&self) -> bool {
        lock(&self.state).requests.is_empty()
    }

    pub(super) fn ready(self: &Arc<Self>, descriptor: String) {
        lock(&self.state).ready = true;
        let this = self.clone();
        self.listener_loop.post(move || this.emit_event(ConnectionEvent::Connected(&descriptor)));
    }

    fn emit_event(&self, event: ConnectionEvent) {
        self.listener.call(|listener| listener(self, event));
    }

    /// Starts closing, without a `Disconnect` request to the broker.
    pub(super) fn close(&self, cause: Option<Error>) {
        let mut state = lock(&self.state);
        state.cause = state.cause.take().or(cause);
        drop(state);
        self.channel.finish();
    }

    /// Closes it once every request has its reply.
    pub(super) fn close_when_idle(&self) {
        lock(&self.state).closes_when_idle = true;
        if self.is_idle() {
            self.close(None);
        }
    }

    pub fn disconnect(self: &Arc<Self>, reply: Reply<()>) -> Result<()> {
        let (this, expired) = (self.clone(), self.clone());
        reply.on_expiry(move |_| expired.close(None));
        let proceed = reply.then(move |(), reply| {
            reply.set_default_timeout(Timeout::After(APP_TIMEOUT));
            let mut state = lock(&this.state);
            if let Some(revocation) = state.get_revocation_error() {
                drop(state);
                return reply.send(Err(revocation));
            }
            state.disconnects.push(reply);
            drop(state);
            this.close(None);
            this.complete_disconnects();
        });
        self.client().call(Request::Connection(ConnectionRequest::Disconnect(self.id)), proceed)
    }

    /// Sends a request that expects no reply.
    pub(super) fn post(&self, body: &str) -> Result<()> {
        self.channel.send(MessageKind::Request, &numbered(0, body))
    }

    /// Takes `reply` unless it fails.
    pub(super) fn request(
        self: &Arc<Self>,
        body: &str,
        timeout: Option<Duration>,
        reply: &mut Option<Reply<String>>,
    ) -> Result<()> {
        let mut state = lock(&self.state);
        if state.is_unresponsive {
            return Err(Error::closed_connection());
        }
        if state.requests.len() >= MAX_PENDING_REQUESTS {
            return Err(Code::SendFailed.with_detail(format!("{MAX_PENDING_REQUESTS} requests are pending")));
        }
        state.last_request_id += 1;
        let id = state.last_request_id;
        let timer = timeout.map(|timeout| {
            let this = self.clone();
            // The reply may have arrived already, and be waiting for a busy event loop.
            let expire =
                move || this.channel.clone().run_after_input(move || this.handle_timeout(id, timeout));
            self.client().io.start_timer(timeout, expire)
        });
        if let Some(reply) = reply {
            let this = self.clone();
            reply.on_expiry(move |error| this.cancel_request(id, error));
        }
        state.requests.extend(reply.take().map(|reply| (id, (reply, timer))));
        drop(state);
        self.channel
            .send(MessageKind::Request, &numbered(id, body))
            .inspect_err(|_| {
                *reply = lock(&self.state).requests.remove(&id).map(|(reply, _)| reply);
            })
            // If the connection finished first, `reply` has already received that error.
            .or_else(|error| if reply.is_some() { Err(error) } else { Ok(()) })
    }

    /// A host enforces a call's timeout itself, so one that has not may be blocked. The broker finds out, and
    /// later calls use a new connection.
    fn handle_timeout(&self, id: u64, timeout: Duration) {
        if !lock(&self.state).requests.contains_key(&id) {
            return;
        }
        // Sent first, so that it precedes the request for the new connection.
        self.client().send_notification(Request::Connection(ConnectionRequest::Unresponsive(self.id)));
        let mut state = lock(&self.state);
        (state.is_unresponsive, state.closes_when_idle) = (true, true);
        drop(state);
        self.complete_request(id, Err(Error::internal(format!("timed out after {} s", timeout.as_secs()))));
    }

    /// A skill's host takes a one-way request as the id of a call to cancel. A service has no such message.
    fn cancel_request(&self, id: u64, error: Error) {
        if self.kind == InstanceKind::Skill && lock(&self.state).requests.contains_key(&id) {
            let _ = self.post(&id.to_string());
        }
        self.complete_request(id, Err(error));
    }

    fn complete_request(&self, id: u64, result: Result<String>) {
        let mut state = lock(&self.state);
        let request = state.requests.remove(&id);
        let is_done = state.closes_when_idle && state.requests.is_empty();
        drop(state);
        if is_done {
            self.close(None);
        }
        if let Some((reply, _timer)) = request {
            reply.send(result);
        }
    }

    /// `is_clean` is false if the host has exited, or did not release its side in time.
    fn handle_released(self: &Arc<Self>, is_clean: bool) {
        let unread_bytes = self.channel.count_unread_bytes();
        let mut state = lock(&self.state);
        if !std::mem::replace(&mut state.is_released, true) {
            state.undelivered_bytes += unread_bytes;
        }
        drop(state);
        if !is_clean {
            self.channel.abandon();
        }
        self.complete_disconnects();
    }

    fn complete_disconnects(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        if !state.is_released {
            return;
        }
        // A disconnect that blocks the callback thread cannot wait for the callbacks.
        let (has_input_ended, events) = (state.input_ended, &self.listener_loop);
        let disconnects: Vec<_> = state
            .disconnects
            .extract_if(.., |reply| has_input_ended || reply.blocks_event_loop(events))
            .collect();
        let result = state.check_delivery();
        let should_finish = has_input_ended && !std::mem::replace(&mut state.is_finished, true);
        drop(state);

        if should_finish {
            self.finish_connection();
        } else if !disconnects.is_empty() {
            process::unregister(self.handle);
        }
        for reply in disconnects {
            let result = result.clone();
            if reply.blocks_event_loop(events) {
                reply.send(result)
            } else {
                events.post(|| reply.send(result))
            }
        }
    }

    fn finish_connection(self: &Arc<Self>) {
        lock(&self.client().connections).remove(&self.id);
        let mut state = lock(&self.state);
        let (requests, cause, revocation) =
            (std::mem::take(&mut state.requests), state.cause.clone(), state.get_revocation_error());
        let failed = self.kind == InstanceKind::Service && !state.ready;
        drop(state);
        // Another device rejects a service only at this point, and a retrying caller must not accumulate handles.
        let was_admitted = !failed || self.element.device_id.is_empty();
        match revocation.filter(|_| self.kind != InstanceKind::Skill && was_admitted) {
            Some(revocation) => {
                process::register(self.handle, self.client().handle, Arc::new(Revoked(revocation)))
            }
            None => process::unregister(self.handle),
        }

        let mut request_error =
            cause.clone().unwrap_or_else(|| Error::internal("the connection closed before the answer"));
        if self.kind == InstanceKind::Service {
            request_error = Code::RemoteObjectInvalid.with_detail(request_error.detail);
        }
        requests.into_values().for_each(|(reply, _)| reply.send(Err(request_error.clone())));
        let this = self.clone();
        self.listener_loop.post(move || {
            this.emit_event(
                cause
                    .as_ref()
                    .filter(|_| failed)
                    .map_or(ConnectionEvent::Disconnected, ConnectionEvent::Failed),
            );
            this.listener.close();
        });
    }
}

impl Endpoint for Connection {
    fn handle_message(self: Arc<Self>, kind: MessageKind, text: NulTerminatedStr) {
        match (self.kind, kind) {
            (InstanceKind::Agent, MessageKind::Data) => self.emit_event(ConnectionEvent::Data(text)),
            (InstanceKind::Agent, MessageKind::Auth) => self.emit_event(ConnectionEvent::Auth(text)),
            (_, MessageKind::Reply | MessageKind::Failure) => {
                let Some((id, body)) = text.as_numbered() else {
                    return;
                };
                let failure = || serde_json::from_str(body).unwrap_or_else(|_| Error::internal(body));
                self.complete_request(
                    id,
                    if kind == MessageKind::Reply { Ok(body.into()) } else { Err(failure()) },
                );
            }
            _ => {}
        }
    }

    fn handle_input_ended(self: Arc<Self>, is_complete: bool) {
        let mut state = lock(&self.state);
        (state.input_ended, state.is_input_lost) = (true, !is_complete);
        drop(state);
        self.close(None);
        self.complete_disconnects();
    }

    fn handle_output_ended(self: Arc<Self>, dropped: usize) {
        let mut state = lock(&self.state);
        state.undelivered_bytes += dropped;
        if state.is_released {
            return;
        }
        drop(state);
        let this = self.clone();
        let is_released = Reply::new(move |is_clean| this.handle_released(is_clean == Ok(true)));
        self.client().call_or_fail(Request::Connection(ConnectionRequest::Release(self.id)), is_released);
    }
}
