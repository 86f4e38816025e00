//! The host's side of connections: a process that the broker has started to run agents, services or skills, or
//! a daemon that has attached itself.

use std::any::Any;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use super::channel::{Channel, Endpoint};
use super::listener_guard::ListenerGuard;
use super::{Client, Handle, Reply, lock, lookup, process};
use crate::model::want::Want;
use crate::model::{Code, Error, OrInternal, Result};
use crate::wire::Frame;
use crate::wire::channel::{MessageKind, NulTerminatedStr, Side, numbered};
use crate::wire::discovery::{HOST_VARIABLE, SERVE_VARIABLE};
use crate::wire::protocol::{
    Attachment, ConnectionId, DaemonRequest, HostRequest, HostStatus, IncomingConnection, Instance,
    InstanceId, InstanceKind, Request, SkillScripts,
};

const MAX_REASON_BYTES: usize = 4096;

pub enum HostEvent<'a> {
    /// Answer with [`Context::created`].
    Create(&'a Arc<Context>),
    Connect(&'a HostConnection),
    Invoked(&'a Context, &'a str),
    Data(&'a HostConnection, NulTerminatedStr<'a>),
    Auth(&'a HostConnection, NulTerminatedStr<'a>),
    /// Answer with [`HostConnection::respond`].
    Request {
        connection: &'a HostConnection,
        id: u64,
        body: &'a str,
    },
    Disconnect(&'a HostConnection),
    /// Answer with [`Context::destroyed`].
    Destroy(&'a Arc<Context>),
    /// Why a daemon no longer serves, unless it asked for that. `Exit` follows.
    Detached(&'a Error),
    /// The process has nothing more to do. This is the last event.
    Exit,
}

pub type HostListener = Box<dyn FnMut(HostEvent) + Send>;

pub(super) struct Host {
    client: Arc<Client>,
    listener: ListenerGuard<HostListener>,
    contexts: Mutex<FxHashMap<InstanceId, Arc<Context>>>,
    connections: Mutex<FxHashMap<ConnectionId, Arc<HostConnection>>>,
    /// Closed connections whose callers have not read the last messages yet.
    flushing: Mutex<FxHashSet<ConnectionId>>,
    is_daemon: bool,
    /// Until the broker has accepted this host, a failure must not call the listener.
    is_accepted: AtomicBool,
}

/// One live ability.
pub struct Context {
    pub handle: Handle,
    pub instance: Instance,
    client: Arc<Client>,
}

pub struct HostConnection {
    pub handle: Handle,
    pub context: Arc<Context>,
    pub want: Want,
    /// Whether the ability's `onConnect` is called for it.
    pub announce: bool,
    pub skill: Option<SkillScripts>,
    pub(super) channel: Arc<Channel>,
    id: ConnectionId,
    host: Arc<Host>,
    /// Set when the ability closes the connection.
    close_reason: OnceLock<String>,
    data: Mutex<DataSlot>,
}

/// What the ability keeps with a connection. It is dropped after the `Disconnect` event.
pub type ConnectionData = Arc<dyn Any + Send + Sync>;

enum DataSlot {
    Open(Option<ConnectionData>),
    Closed,
}

impl Client {
    /// Serves the broker that started this process.
    pub fn serve(&self, listener: HostListener, reply: Reply<()>) -> Result<()> {
        let token = std::env::var(HOST_VARIABLE).map_err(|_| {
            Error::invalid(format!(
                "the broker did not start this process; to serve as a daemon, set bundle_name or {SERVE_VARIABLE}"
            ))
        })?;
        self.start_host(Request::Host(HostStatus::Serve(token)), listener, reply)
    }

    /// Serves an installed app's abilities as a daemon.
    pub fn attach(&self, attachment: Attachment, listener: HostListener, reply: Reply<()>) -> Result<()> {
        self.start_host(Request::Daemon(DaemonRequest::Attach(attachment)), listener, reply)
    }

    fn start_host(&self, request: Request, listener: HostListener, reply: Reply<()>) -> Result<()> {
        let is_daemon = matches!(request, Request::Daemon(_));
        let mut slot = lock(&self.host);
        if slot.is_some() {
            return Err(Error::invalid("this client is already serving"));
        }
        *slot = Some(Arc::new(Host {
            client: self.to_arc(),
            listener: ListenerGuard::new(listener),
            contexts: Mutex::default(),
            connections: Mutex::default(),
            flushing: Mutex::default(),
            is_daemon,
            is_accepted: AtomicBool::new(false),
        }));
        drop(slot);
        let client = self.to_arc();
        let serve_reply = reply.after(move |result: Result<()>, reply| {
            if is_daemon && result.is_err() {
                // After a timeout, the broker may still accept the request.
                client.send_notification(Request::Daemon(DaemonRequest::Detach));
            }
            client.resolve_pending_host(result.is_ok());
            reply.send(result);
        });
        self.call(request, serve_reply).inspect_err(|_| self.resolve_pending_host(false))
    }

    fn resolve_pending_host(&self, is_accepted: bool) {
        let _rejected_host = lock(&self.host).take_if(|host| {
            host.is_accepted.store(is_accepted, Relaxed);
            !is_accepted
        });
    }

    fn get_accepted_host(&self) -> Option<Arc<Host>> {
        lock(&self.host).clone().filter(|host| host.is_accepted.load(Relaxed))
    }

    /// Replies after the host's last callback, unless the caller may be blocking the thread that runs it.
    pub fn detach(&self, reply: Reply<()>) -> Result<()> {
        if !self.get_accepted_host().is_some_and(|host| host.is_daemon) {
            return Err(Error::invalid("this client is not serving as a daemon"));
        }
        let (events, is_polled) = (self.events.clone(), self.options.poll);
        let detached = reply.then(move |(), reply| {
            if is_polled || reply.blocks_event_loop(&events) {
                reply.send(Ok(()))
            } else {
                events.post(|| reply.send(Ok(())))
            }
        });
        self.call_or_fail(Request::Daemon(DaemonRequest::Detach), detached);
        Ok(())
    }

    /// The client to use for a context. A client's own handle is the context of a program outside any ability.
    pub fn of_context(context: Handle) -> Result<Arc<Client>> {
        Context::get(context)
            .map(|context| context.client.clone())
            .or_else(|error| Client::get(context).or(Err(error)))
    }

    pub(super) fn pass_to_host(&self, request: HostRequest, frame: Frame) {
        if let Some(host) = self.get_accepted_host() {
            self.events.post(move || host.handle_request(request, frame));
        }
    }

    pub(super) fn abandon_host(&self, cause: Option<Error>) {
        let Some(host) = lock(&self.host).take_if(|host| host.is_accepted.load(Relaxed)) else { return };
        self.events.post(move || {
            let connections: Vec<_> = lock(&host.connections).values().cloned().collect();
            for connection in connections {
                connection.channel.shut_down_input();
                connection.channel.abandon();
            }
            let contexts = std::mem::take(&mut *lock(&host.contexts));
            contexts.values().for_each(|context| host.emit_event(HostEvent::Destroy(context)));
            if let Some(cause) = cause.filter(|_| host.is_daemon) {
                host.emit_event(HostEvent::Detached(&cause));
            }
            host.exit();
        });
    }

    pub fn report_status(&self, status: HostStatus) {
        self.send_notification(Request::Host(status));
    }
}

impl Host {
    fn emit_event(&self, event: HostEvent) {
        self.listener.call(|listener| listener(event));
    }

    fn exit(&self) {
        self.emit_event(HostEvent::Exit);
        self.listener.close();
    }

    fn find_context(&self, id: InstanceId) -> Option<Arc<Context>> {
        lock(&self.contexts).get(&id).cloned()
    }

    /// Keeps the broker from stopping this host as idle while a closed connection has output left.
    fn update_flushing(&self, closed: ConnectionId) {
        let mut flushing = lock(&self.flushing);
        let was_flushing = !flushing.is_empty();
        if lock(&self.connections).contains_key(&closed) {
            flushing.insert(closed);
        } else {
            flushing.remove(&closed);
        }
        if flushing.is_empty() == was_flushing {
            self.client.report_status(HostStatus::Flushing(!was_flushing));
        }
    }

    fn handle_request(self: &Arc<Self>, request: HostRequest, frame: Frame) {
        match request {
            HostRequest::Create(instance) => {
                let client = self.client.clone();
                let context =
                    Arc::new(Context { handle: process::allocate_handle(), instance: *instance, client });
                process::register(context.handle, self.client.handle, context.clone());
                lock(&self.contexts).insert(context.instance.id, context.clone());
                self.emit_event(HostEvent::Create(&context));
            }
            HostRequest::Connect(incoming) => {
                let connection = incoming.connection;
                if let Err(error) = self.accept_connection(*incoming, frame) {
                    self.client.report_status(HostStatus::Closed(connection, Some(error)));
                }
            }
            HostRequest::Invoked { instance, agent_id } => {
                self.find_context(instance)
                    .into_iter()
                    .for_each(|context| self.emit_event(HostEvent::Invoked(&context, &agent_id)));
            }
            HostRequest::Close(id) => {
                let connection = lock(&self.connections).get(&id).cloned();
                if let Some(connection) = connection {
                    connection.channel.shut_down_input();
                }
            }
            HostRequest::Destroy(id) => {
                let context = lock(&self.contexts).remove(&id);
                if let Some(context) = context {
                    self.emit_event(HostEvent::Destroy(&context));
                }
            }
            HostRequest::Ping => self.client.report_status(HostStatus::Alive),
            HostRequest::Exit => self.exit(),
            HostRequest::Ask { .. } => {}
        }
    }

    fn accept_connection(self: &Arc<Self>, incoming: IncomingConnection, mut frame: Frame) -> Result<()> {
        let IncomingConnection { instance, connection: id, want, announce, skill } = incoming;
        let context =
            self.find_context(instance).ok_or_else(|| Error::internal("the ability has been destroyed"))?;
        let channel = Channel::open(&self.client, frame.take_fds()?, Side::Host, &self.client.events)?;
        let handle = process::allocate_handle();
        let connection = Arc::new(HostConnection {
            handle,
            context,
            want,
            announce,
            skill,
            channel,
            id,
            host: self.clone(),
            close_reason: OnceLock::new(),
            data: Mutex::new(DataSlot::Open(None)),
        });
        connection.channel.attach(Arc::downgrade(&connection) as _);
        // The client does not own the handle, because the callbacks that its close runs still use it.
        process::register(handle, handle, connection.clone());
        lock(&self.connections).insert(id, connection.clone());
        self.emit_event(HostEvent::Connect(&connection));
        if !connection.discards_input() {
            self.client.report_status(HostStatus::Accepted(id));
        }
        connection.channel.start_reading();
        Ok(())
    }
}

impl Context {
    pub fn get(handle: Handle) -> Result<Arc<Context>> {
        lookup(handle, "context")
            .map_err(|_| Code::ContextNotFound.with_detail("its ability has been destroyed"))
    }

    /// With a service's descriptor, or why the ability could not be created.
    pub fn created(&self, result: Result<String>) {
        self.client.report_status(HostStatus::Created(self.instance.id, result));
    }

    pub fn destroyed(&self) {
        process::unregister(self.handle);
        self.client.report_status(HostStatus::Destroyed(self.instance.id));
    }
}

impl HostConnection {
    /// A closed connection gives 35600002, not 401.
    pub fn get(handle: Handle) -> Result<Arc<HostConnection>> {
        let is_closed = || process::was_allocated(handle) && process::find_object(handle).is_none();
        lookup(handle, "connection of a host")
            .map_err(|error| if is_closed() { Error::closed_connection() } else { error })
    }

    /// Delivers what was sent, and then `reason`. None of the caller's messages is delivered after this.
    pub fn close(&self, reason: &str) {
        let _ = self.close_reason.set(reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into());
        self.channel.reject_sends();
        self.channel.schedule_input_shutdown();
    }

    pub fn get_data(&self) -> Option<ConnectionData> {
        match &*lock(&self.data) {
            DataSlot::Open(data) => data.clone(),
            DataSlot::Closed => None,
        }
    }

    /// Returns the previous data.
    pub fn replace_data(&self, data: ConnectionData) -> Result<Option<ConnectionData>> {
        match &mut *lock(&self.data) {
            DataSlot::Open(slot) => Ok(slot.replace(data)),
            DataSlot::Closed => Err(Error::closed_connection()),
        }
    }

    /// A reply that cannot be sent is replaced by that error, so that the caller does not wait indefinitely.
    pub fn respond(&self, id: u64, result: Result<&str>) -> Result<()> {
        if id == 0 {
            return Ok(());
        }
        let send_error = |error: &Error| {
            self.channel.send(MessageKind::Failure, &numbered(id, &serde_json::json!(error).to_string()))
        };
        match result {
            Ok(body) => self
                .channel
                .send(MessageKind::Reply, &numbered(id, body))
                .inspect_err(|error| drop(send_error(error))),
            Err(error) => send_error(&error),
        }
    }

    /// Lets the caller open a file. The host opens it, so its sandbox decides what can be shared.
    pub fn share_file(
        &self,
        uri: String,
        path: &str,
        read: bool,
        write: bool,
        reply: Reply<()>,
    ) -> Result<()> {
        use std::os::unix::fs::OpenOptionsExt;
        // Without NONBLOCK, opening a FIFO would block the host.
        let file = File::options().read(read).write(write).custom_flags(libc::O_NONBLOCK).open(path);
        let file = file.or_internal(format_args!("open {path}"))?;
        let request = Request::Host(HostStatus::ShareUri(self.id, uri));
        self.host.client.request(&request, vec![file.into()], reply.into_frame_reply())
    }
}

impl Endpoint for HostConnection {
    fn handle_message(self: Arc<Self>, kind: MessageKind, text: NulTerminatedStr) {
        match kind {
            MessageKind::Data => self.host.emit_event(HostEvent::Data(&self, text)),
            MessageKind::Auth => self.host.emit_event(HostEvent::Auth(&self, text)),
            MessageKind::Request => {
                if let Some((id, body)) = text.as_numbered() {
                    self.host.emit_event(HostEvent::Request { connection: &self, id, body });
                }
            }
            MessageKind::Reply | MessageKind::Failure => {}
        }
    }

    fn sends_only_replies(&self) -> bool {
        self.context.instance.kind != InstanceKind::Agent
    }

    fn discards_input(&self) -> bool {
        self.close_reason.get().is_some()
    }

    fn handle_input_ended(self: Arc<Self>, _is_complete: bool) {
        self.channel.reject_sends();
        self.host.emit_event(HostEvent::Disconnect(&self));
        process::unregister(self.handle);
        let data = std::mem::replace(&mut *lock(&self.data), DataSlot::Closed);
        drop(data);
        self.channel.finish();
        self.host.update_flushing(self.id);
        self.host.client.report_status(match self.close_reason.get() {
            Some(reason) => HostStatus::ClosedByAbility(self.id, reason.clone()),
            None => HostStatus::Closed(self.id, None),
        });
    }

    /// The caller learns from the channel itself if bytes were dropped.
    fn handle_output_ended(self: Arc<Self>, _dropped: usize) {
        lock(&self.host.connections).remove(&self.id);
        self.host.update_flushing(self.id);
    }
}
