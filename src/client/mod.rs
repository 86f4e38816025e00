//! The safe Rust API.
//!
//! A [`Client`] runs two loops. The *I/O loop* has its own thread: it reads the broker's replies and the
//! commands' output, and never runs the user's code. The *event loop* runs every callback, in order, on a
//! second thread or, in poll mode, inside [`Client::dispatch`].
//!
//! Each operation is written once, taking a [`Reply`]. [`Client::wait`] makes it a blocking call, and
//! [`Client::start_with_deadline`] an asynchronous one. Both end it at its timeout or abort.

pub mod a2a;
mod abort;
mod agents;
mod apps;
pub mod bridge;
mod broker_connection;
mod capture;
mod changes;
mod channel;
mod commands;
mod connection;
mod deadline;
mod drop_on_event_loop;
mod event_loop;
mod fork_local;
pub mod host;
mod launch;
mod listener_guard;
mod process;
mod proxy;
mod reply;
mod session;
mod session_table;
mod skills;
mod spawn;
mod subscription;
mod thread_exit;
mod watch;

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::JoinHandle;

pub use abort::Abort;
pub use agents::Connected;
pub use apps::InstallArguments;
pub use capture::{Capture, Decoder};
pub use commands::Attachments;
pub use connection::{Connection, ConnectionEvent, ConnectionListener};
use crossbeam_utils::sync::WaitGroup;
pub use deadline::{CallOptions, Timeout};
use event_loop::EventLoop;
use fork_local::ForkLocal;
pub use launch::{BrokerAddress, find_runtime_directory};
pub use process::{Handle, lookup};
pub use proxy::{drain, send};
pub use reply::{Json, Reply};
use reply::{create_blocking_reply, receive_result};
use serde::de::DeserializeOwned;
pub use session::{ApprovalListener, Descriptors, create_input_file};
pub use subscription::{SessionEvent, SessionListener, Subscription};
pub use thread_exit::{call_foreign, defer_thread_exit};
pub use watch::{WatchListener, unwatch};

use crate::model::{Error, OrInternal, Result};
use crate::wire::protocol::{AdminRequest, Request};

#[derive(Clone, Debug, Default)]
pub struct ClientOptions {
    /// Run callbacks inside [`Client::dispatch`] instead of on a library thread.
    pub poll: bool,
    /// The caller makes no blocking call on a service or skill, so replies are read on the event loop.
    pub never_blocks: bool,
    /// Overrides `ABILITYKIT_AS`.
    pub act_as: Option<String>,
    /// Overrides `ABILITYKIT_HOME`.
    pub home: Option<PathBuf>,
    /// The default timeout of a call that only needs the broker.
    pub control_timeout: Timeout,
}

pub struct Client {
    handle: Handle,
    this: Weak<Client>,
    options: ClientOptions,
    address: Mutex<Arc<BrokerAddress>>,
    io: Arc<EventLoop>,
    events: Arc<EventLoop>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    broker_connection: Mutex<broker_connection::BrokerConnection>,
    connections: Mutex<connection::Table>,
    interrupted_tasks: a2a::InterruptedTasks,
    skills: Mutex<skills::Routes>,
    host: Mutex<Option<Arc<host::Host>>>,
    watches: Mutex<Vec<Arc<watch::RegistryWatch>>>,
}

impl Client {
    /// Does not connect: the first call does, starting a broker if none runs.
    pub fn open(options: ClientOptions) -> Result<Arc<Client>> {
        let handle = process::allocate_handle();
        let address = Mutex::new(Arc::new(BrokerAddress::new(&options)));
        let io = EventLoop::new().or_internal("create an event loop")?;
        let events = EventLoop::new().or_internal("create an event loop")?;
        let client = Arc::new_cyclic(|this| Client {
            handle,
            this: this.clone(),
            options,
            address,
            io,
            events,
            threads: Mutex::default(),
            broker_connection: Mutex::default(),
            connections: Mutex::default(),
            interrupted_tasks: Mutex::default(),
            skills: Mutex::default(),
            host: Mutex::default(),
            watches: Mutex::default(),
        });
        client.start_threads().inspect_err(|_| client.close())?;
        process::register(handle, handle, client.clone());
        Ok(client)
    }

    fn start_threads(&self) -> Result<()> {
        let mut threads = lock(&self.threads);
        threads.push(self.io.run_on_thread("abilitykit-io")?);
        if !self.options.poll {
            threads.push(self.events.run_on_thread("abilitykit-cb")?);
        }
        Ok(())
    }

    /// The client for `handle`; 0 is the process's default client.
    pub fn get(handle: Handle) -> Result<Arc<Client>> {
        if handle == 0 { Client::get_default() } else { lookup(handle, "client") }
    }

    /// Opens the default client on first use, and again after it has been closed.
    fn get_default() -> Result<Arc<Client>> {
        static DEFAULT_CLIENT: ForkLocal<Mutex<Option<Arc<Client>>>> = ForkLocal::new();
        let mut slot = lock(DEFAULT_CLIENT.get());
        match &*slot {
            Some(client) if process::find_object(client.handle).is_some() => Ok(client.clone()),
            _ => Ok(slot.insert(Client::open(ClientOptions::default())?).clone()),
        }
    }

    /// Makes `environment` override the process's variables when the client next connects to a broker.
    fn select_broker(&self, environment: &BTreeMap<String, String>) {
        *lock(&self.address) = Arc::new(BrokerAddress::with_environment(&self.options, environment));
    }

    pub fn handle(&self) -> Handle {
        self.handle
    }

    fn to_arc(&self) -> Arc<Client> {
        self.this.upgrade().expect("a client is only reachable through its Arc")
    }

    /// Ends the client's sessions and connections, and completes each pending call.
    pub fn close(&self) {
        let owned_objects = process::unregister_all(self.handle);
        let client = self.to_arc();
        self.io.post(move || {
            client.close_broker_connection();
            session_table::forget_client(&client);
            lock(&client.interrupted_tasks).clear();
            client.io.stop();
        });
        let mut threads = std::mem::take(&mut *lock(&self.threads)).into_iter();
        threads.next().map(JoinHandle::join);
        // Runs after the tasks that the I/O loop has just queued: the last events and the failed calls.
        self.events.post(move || {
            owned_objects
                .iter()
                .filter_map(|object| object.downcast_ref::<Subscription>())
                .for_each(Subscription::cancel);
        });
        self.events.stop();
        match threads.next() {
            _ if self.events.is_running_on_current_thread() => {}
            Some(thread) => drop(thread.join()),
            None => self.events.finish_on_current_thread(),
        }
    }

    /// Readable whenever [`Client::dispatch`] has work. It does not change during the client's lifetime.
    pub fn poll_fd(&self) -> Result<BorrowedFd<'_>> {
        self.require_poll_mode()?;
        Ok(self.events.as_fd())
    }

    /// Runs the pending callbacks, first waiting up to `timeout` for one. `None` waits indefinitely.
    pub fn dispatch(&self, timeout: Option<std::time::Duration>) -> Result<()> {
        self.require_poll_mode()?;
        self.events.dispatch(timeout)
    }

    fn require_poll_mode(&self) -> Result<()> {
        if self.options.poll { Ok(()) } else { Err(Error::invalid("the client is not in poll mode")) }
    }

    /// Starts an operation and blocks for its result. Runs no callbacks, so it is safe inside one.
    pub fn wait<T: Send + 'static>(&self, start: impl FnOnce(Reply<T>) -> Result<()>) -> Result<T> {
        self.wait_with_options(CallOptions::default(), start)
    }

    pub fn wait_with_options<T: Send + 'static>(
        &self,
        options: CallOptions,
        start: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<T> {
        let (reply, receiver) = create_blocking_reply(None);
        self.start_with_deadline(options, reply, start)?;
        receive_result(receiver)
    }

    /// Like [`Client::wait`], for operations that spawn a process. Spinning would make this CPU look busy, so
    /// the scheduler would wake each following step on a CPU with cold caches.
    pub fn wait_without_spinning<T: Send + 'static>(
        &self,
        options: CallOptions,
        start: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<T> {
        // Unlike a channel, a `WaitGroup` never spins. The wait also ends if the reply is dropped.
        let pending = WaitGroup::new();
        let (reply, receiver) = create_blocking_reply(Some(pending.clone()));
        self.start_with_deadline(options, reply, start)?;
        pending.wait();
        receive_result(receiver)
    }

    /// Starts an operation and passes its result to `done` on the event loop, unless `start` fails.
    pub fn start_async<T: Send + 'static>(
        &self,
        done: impl FnOnce(Result<T>) + Send + 'static,
        start: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<()> {
        start(self.create_queued_reply(done))
    }

    /// A reply that passes its result to `done` on the event loop.
    pub fn create_queued_reply<T: Send + 'static>(
        &self,
        done: impl FnOnce(Result<T>) + Send + 'static,
    ) -> Reply<T> {
        let events = self.events.clone();
        Reply::new(move |result| events.post(move || done(result)))
    }

    /// Replies once the callbacks that are already queued have run.
    pub fn after_callbacks(&self, reply: Reply<()>) -> Result<()> {
        self.events.post(|| reply.send(Ok(())));
        Ok(())
    }

    /// Sends an administrative request, such as an install or a grant.
    pub fn administer<T: DeserializeOwned + Send + 'static>(
        &self,
        request: AdminRequest,
        reply: Reply<T>,
    ) -> Result<()> {
        self.call(Request::Admin(request), reply)
    }

    /// [`Client::administer`], blocking.
    pub fn admin<T: DeserializeOwned + Send + 'static>(&self, request: AdminRequest) -> Result<T> {
        self.wait(|reply| self.administer(request, reply))
    }
}

/// Ignores poisoning: a panic is caught and reported, and later calls continue with the current state.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
