//! The client's connection to the broker. It is opened on first use, and again after a disconnect.
//!
//! The calling thread writes requests. Replies, notifications and state changes are handled on the I/O loop,
//! which keeps them in order.

use std::os::fd::OwnedFd;
use std::time::Instant;

use rustc_hash::FxHashMap;
use rustix::event::epoll::EventFlags;
use serde::de::DeserializeOwned;

use super::deadline::{APP_TIMEOUT, BULK_TIMEOUT, CONTROL_TIMEOUT, Timeout};
use super::event_loop::Watch;
use super::{Client, Reply, lock, process, session_table};
use crate::model::watch::WatchEvent;
use crate::model::{Error, Result};
use crate::wire::protocol::{
    AdminRequest, ChangeRequest, ConnectionRequest, MAX_REQUEST_BYTES, Notification, Opened, Request,
};
use crate::wire::{Frame, FrameKind, Stream};

const MAX_PENDING_CALLS: usize = 1 << 16;

#[derive(Default)]
pub struct BrokerConnection {
    state: State,
    last_id: u32,
    pending: FxHashMap<u32, Reply<Frame>>,
}

#[derive(Default)]
enum State {
    #[default]
    Disconnected,
    Connecting(Vec<Frame>),
    Connected(Socket),
    Closed,
}

struct Socket {
    stream: Stream,
    watch: Watch,
    awaits_writable: bool,
}

#[derive(PartialEq)]
enum IfDisconnected {
    Connect,
    Fail,
}

fn create_broker_stopped_error() -> Error {
    Error::internal("the broker has stopped; the next call starts another")
}

impl Socket {
    fn flush(&mut self) {
        // A write error is ignored here, because the next read reports the disconnect.
        let awaits_writable = matches!(self.stream.flush(), Ok(false));
        if std::mem::replace(&mut self.awaits_writable, awaits_writable) != awaits_writable {
            self.watch.set(if awaits_writable { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN });
        }
    }
}

impl Client {
    pub(super) fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        request: Request,
        reply: Reply<T>,
    ) -> Result<()> {
        self.request(&request, Vec::new(), reply.into_frame_reply())
    }

    /// For follow-up requests: errors go to `reply`, and no broker is started, because a new one would not know
    /// the request's context.
    pub(super) fn call_or_fail<T: DeserializeOwned + Send + 'static>(
        &self,
        request: Request,
        reply: Reply<T>,
    ) {
        self.request_or_fail(&request, reply.into_frame_reply());
    }

    fn request_or_fail(&self, request: &Request, reply: Reply<Frame>) {
        let mut reply = Some(reply);
        if let (Err(error), Some(reply)) =
            (self.submit_request(request, Vec::new(), &mut reply, IfDisconnected::Fail), reply)
        {
            reply.send(Err(error));
        }
    }

    pub(super) fn request(&self, request: &Request, fds: Vec<OwnedFd>, reply: Reply<Frame>) -> Result<()> {
        self.submit_request(request, fds, &mut Some(reply), IfDisconnected::Connect)
    }

    /// Requests a connection. The broker may answer with one that an expired call has just released, because both
    /// have the same callback; then the request is repeated.
    pub(super) fn request_connection(&self, request: ConnectionRequest, reply: Reply<Frame>) -> Result<()> {
        let (client, request) = (self.to_arc(), std::sync::Arc::new(Request::Connection(request)));
        let repeated_request = request.clone();
        let repeat_if_released = reply.then(move |frame: Frame, reply| {
            if frame.fds.is_empty() && client.find_unknown_connection(&frame).is_some() {
                client.request_or_fail(&repeated_request, reply)
            } else {
                reply.send(Ok(frame))
            }
        });
        self.request(&request, Vec::new(), repeat_if_released)
    }

    fn find_unknown_connection(&self, frame: &Frame) -> Option<u64> {
        frame
            .decode()
            .ok()
            .map(|opened: Opened| opened.connection)
            .filter(|id| self.connection(*id).is_none())
    }

    /// Sends a request that has no reply. It is dropped if the client is not connected.
    pub(super) fn send_notification(&self, request: Request) {
        if let State::Connected(socket) = &mut lock(&self.broker_connection).state {
            socket.stream.queue(Frame::new(FrameKind::Request, 0, &request));
            socket.flush();
        }
    }

    /// Takes `reply` only on success.
    fn submit_request(
        &self,
        request: &Request,
        fds: Vec<OwnedFd>,
        reply: &mut Option<Reply<Frame>>,
        if_disconnected: IfDisconnected,
    ) -> Result<()> {
        let mut frame = Frame::new(FrameKind::Request, 0, request).into_result()?.with_fds(fds);
        if frame.body.len() > MAX_REQUEST_BYTES {
            return Err(Error::invalid(format!("the call's arguments are over {MAX_REQUEST_BYTES} bytes")));
        }
        let mut guard = lock(&self.broker_connection);
        let connection = &mut *guard;
        if connection.pending.len() >= MAX_PENDING_CALLS {
            return Err(Error::internal(format!(
                "{MAX_PENDING_CALLS} calls are pending, which is the limit"
            )));
        }
        connection.last_id = connection.last_id.checked_add(1).unwrap_or(1);
        frame.id = connection.last_id;
        let must_connect = matches!(connection.state, State::Disconnected);
        match &mut connection.state {
            State::Closed => return Err(create_client_closed_error()),
            State::Disconnected if if_disconnected == IfDisconnected::Fail => {
                return Err(create_broker_stopped_error());
            }
            State::Disconnected => connection.state = State::Connecting(vec![frame]),
            State::Connecting(queued_frames) => queued_frames.push(frame),
            State::Connected(socket) => {
                socket.stream.queue(frame);
                socket.flush();
            }
        }
        if let Some(reply) = reply.take() {
            let (client, id) = (self.to_arc(), connection.last_id);
            let may_open_connection = matches!(request, Request::Connection(_));
            reply.set_request_timeout(self.get_request_timeout(request));
            reply.on_expiry(move |error| client.abandon_request(id, may_open_connection, error));
            connection.pending.insert(id, reply);
        }
        drop(guard);
        if must_connect {
            let client = self.to_arc();
            self.io.post(move || client.connect_to_broker());
        }
        Ok(())
    }

    pub(super) fn get_control_timeout(&self) -> Timeout {
        self.options.control_timeout.or(Timeout::After(CONTROL_TIMEOUT))
    }

    fn get_request_timeout(&self, request: &Request) -> Timeout {
        use AdminRequest::{Clean, Install, Uninstall};
        match request {
            Request::Admin(Install(_) | Uninstall { .. } | Clean(_))
            | Request::Change(ChangeRequest::Undo(_) | ChangeRequest::Diff(_)) => {
                Timeout::After(BULK_TIMEOUT)
            }
            // The broker may install and start the app first.
            Request::Connection(ConnectionRequest::Agent { .. }) => Timeout::After(APP_TIMEOUT),
            _ => self.get_control_timeout(),
        }
    }

    /// Fails a pending request. If it has been sent, its id stays reserved for the late reply.
    fn abandon_request(&self, id: u32, may_open_connection: bool, mut error: Error) {
        let mut connection = lock(&self.broker_connection);
        let Some(reply) = connection.pending.remove(&id) else { return };
        if let State::Connecting(queued_frames) = &mut connection.state {
            queued_frames.retain(|frame| frame.id != id);
        } else {
            let client = self.to_arc();
            let release_connection = move |response: Result<Frame>| {
                let frame = response.ok().filter(|_| may_open_connection);
                if let Some(id) = frame.and_then(|frame| client.find_unknown_connection(&frame)) {
                    client.send_notification(Request::Connection(ConnectionRequest::Release(id)));
                }
            };
            connection.pending.insert(id, Reply::new(release_connection));
        }
        drop(connection);
        error.detail += "; the broker had not answered";
        reply.send(Err(error));
    }

    fn connect_to_broker(&self) {
        // This occupies the I/O loop, but deadlines and `Client::close` must not wait for it.
        let on_idle = || {
            self.io.run_due_timers(Instant::now());
            process::find_object(self.handle).map(drop).ok_or_else(create_client_closed_error)
        };
        let address = lock(&self.address).clone();
        let socket = address.connect(&on_idle).and_then(|stream| {
            let client = self.to_arc();
            let watch =
                self.io.watch(stream.socket(), EventFlags::IN, move || client.handle_socket_event())?;
            Ok(Socket { stream, watch, awaits_writable: false })
        });
        let mut socket = match socket {
            Ok(socket) => socket,
            Err(error) => return self.handle_disconnect(State::Disconnected, &error),
        };
        self.renew_watches(&mut socket.stream);
        let mut connection = lock(&self.broker_connection);
        if let State::Connecting(queued_frames) = &mut connection.state {
            queued_frames.drain(..).for_each(|frame| socket.stream.queue(frame));
            socket.flush();
            connection.state = State::Connected(socket);
        }
    }

    fn handle_socket_event(&self) {
        let mut received = Vec::new();
        let mut guard = lock(&self.broker_connection);
        let BrokerConnection { state: State::Connected(socket), pending, .. } = &mut *guard else { return };
        socket.flush();
        let read_result = socket.stream.fill().and_then(|_| {
            while let Some(frame) = socket.stream.next_frame()? {
                received.push((pending.remove(&frame.id), frame));
            }
            Ok(())
        });
        drop(guard);

        for (reply, frame) in received {
            match reply {
                Some(reply) => {
                    reply.set_request_timeout(Timeout::Default);
                    reply.send(frame.into_result())
                }
                None => self.handle_notification(frame),
            }
        }
        if read_result.is_err() {
            self.handle_disconnect(State::Disconnected, &create_broker_stopped_error());
        }
    }

    fn handle_notification(&self, frame: Frame) {
        match frame.decode() {
            Ok(Notification::Exited { session, outcome }) => session_table::finish(&session, outcome),
            Ok(Notification::Notice { session, notice }) => {
                if let Some(session) = session_table::get(&session) {
                    session.handle_notice(notice);
                }
            }
            Ok(Notification::Ready { connection, descriptor }) => {
                if let Some(connection) = self.connection(connection) {
                    connection.ready(descriptor);
                }
            }
            Ok(Notification::Close { connection, cause }) => {
                if let Some(connection) = self.connection(connection) {
                    connection.close(cause);
                }
            }
            Ok(Notification::Host(request)) => self.pass_to_host(request, frame),
            Ok(Notification::Detached(cause)) => self.abandon_host(cause),
            Ok(Notification::Changed(event)) => self.pass_to_watches(&event),
            Err(error) => self.handle_disconnect(State::Disconnected, &error),
        }
    }

    pub(super) fn close_broker_connection(&self) {
        self.close_watches();
        self.handle_disconnect(State::Closed, &create_client_closed_error());
    }

    fn handle_disconnect(&self, next: State, error: &Error) {
        let mut connection = lock(&self.broker_connection);
        if matches!(connection.state, State::Closed) {
            return;
        }
        let was_connected = matches!(std::mem::replace(&mut connection.state, next), State::Connected(_));
        let mut pending: Vec<_> = connection.pending.drain().collect();
        drop(connection);

        session_table::fail_running(self, error);
        self.abandon_connections(error);
        self.forget_routes();
        self.abandon_host(Some(error.clone()));
        pending.sort_by_key(|(id, _)| *id);
        pending.into_iter().for_each(|(_, reply)| reply.send(Err(error.clone())));
        if was_connected {
            self.pass_to_watches(&WatchEvent::RESET);
        }
    }
}

fn create_client_closed_error() -> Error {
    Error::internal("the client was closed")
}
