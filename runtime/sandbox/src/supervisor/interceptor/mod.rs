//! Handles the system calls that the seccomp filter intercepts.
//!
//! Landlock cannot subtract a path from a writable directory, and before Linux 7.1 it cannot restrict Unix
//! sockets. For those calls a thread of the supervisor checks a private copy of the arguments and then performs
//! the call itself, so the job cannot change them after the check. The thread shares the job's Landlock domain
//! and has no capability over files, so it can do nothing that the job could not.

mod blocking;
mod caller;
mod decode;
mod files;
mod git;
mod git_attributes;
mod guard;
mod listener;
mod lookup;
mod network;
mod socket_table;
mod sockets;
mod tracker;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use abilitykit::model::command::denial::DenialKind;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use rustix::thread::{CapabilitySet, CapabilitySets};

use self::blocking::{BlockedCalls, Response};
use self::caller::Caller;
pub use self::caller::ProcDirectory;
use self::decode::{Operation, decode_call};
use self::files::FileCall;
use self::git::PendingConfig;
pub use self::git::is_git_file;
use self::guard::Guard;
use self::listener::{Call, Listener, Reply};
pub use self::network::{NetworkFilter, bind_dns_stub};
use self::socket_table::SocketTable;
use self::sockets::SocketCall;
pub use self::tracker::JobJournal;
use self::tracker::Tracker;
use super::denials::record_path_denial;
use super::{sys, tree};
use crate::SandboxSpec;
use crate::connection_listener::request_connection;

const CANCELLATION_INTERVAL: Duration = Duration::from_millis(20);

/// What the intercepted calls of one job have left behind.
struct JobState {
    sockets: SocketTable,
    pending_configs: Vec<PendingConfig>,
    journal: Option<JobJournal>,
    stale_work_tree_path: Option<PathBuf>,
}

struct Shared {
    job: Mutex<JobState>,
    network: Option<Arc<NetworkFilter>>,
    /// Incremented before and after each call, so it is odd during one.
    activity: AtomicU64,
}

/// The supervisor's handle on the intercepting thread.
pub struct Interceptor(Arc<Shared>);

struct Handler {
    spec: Arc<SandboxSpec>,
    guard: Option<Guard>,
    proc: ProcDirectory,
    broker: UnixStream,
    shared: Arc<Shared>,
}

impl Interceptor {
    /// Starts the thread, and then has `install_filter` filter the calling thread alone. `broker` is the
    /// supervisor's end of the connection listener.
    pub fn start(
        spec: Arc<SandboxSpec>,
        proc: ProcDirectory,
        socket_table: OwnedFd,
        broker: UnixStream,
        network: Option<Arc<NetworkFilter>>,
        install_filter: impl FnOnce() -> io::Result<OwnedFd>,
    ) -> io::Result<Interceptor> {
        let job = JobState {
            sockets: SocketTable::new(socket_table)?,
            pending_configs: Vec::new(),
            journal: None,
            stale_work_tree_path: None,
        };
        let shared = Arc::new(Shared { job: Mutex::new(job), network, activity: AtomicU64::new(0) });
        let guard = spec.guard.clone().map(Guard::new).transpose().map_err(io::Error::other)?;
        let handler = Handler { spec, guard, proc, broker, shared: shared.clone() };
        let (sender, receiver) = mpsc::channel();
        sys::block_interruption();
        std::thread::Builder::new().spawn(move || {
            let serve = || {
                drop_thread_privileges()?;
                handler.shared.network.iter().try_for_each(NetworkFilter::start_threads)?;
                receiver.recv().map_or(Ok(()), |fd| handler.serve(&Arc::new(Listener::new(fd))))
            };
            // Without this thread the job would hang. If the supervisor exits, the job is killed and reported.
            if !matches!(catch_unwind(AssertUnwindSafe(serve)), Ok(Ok(()))) {
                std::process::exit(1);
            }
        })?;
        sender.send(install_filter()?).map_err(io::Error::other)?;
        Ok(Interceptor(shared))
    }

    /// Changes with every call, and is odd during one.
    pub fn get_activity(&self) -> u64 {
        self.0.activity.load(Relaxed)
    }

    /// Records the changes of the next job in `journal`.
    pub fn start_tracking(&self, journal: JobJournal) {
        self.0.lock_job().journal = Some(journal);
    }

    pub fn resolve_approval(&self, target: &str, is_allowed: bool) {
        self.0.network.iter().for_each(|network| network.resolve_approval(target, is_allowed));
    }

    pub fn has_lost_relay(&self) -> bool {
        self.0.network.as_ref().is_some_and(|network| network.has_lost_relay())
    }

    /// Forgets the job that has ended. Returns a message for each refusal that its exit code may not show.
    pub fn finish_job(&self) -> Vec<String> {
        let mut job = self.0.lock_job();
        job.sockets.clear();
        self.0.network.iter().for_each(|network| network.finish_job());
        let mut messages = Vec::new();
        for mut config in job.pending_configs.drain(..) {
            if config.flush().is_err() {
                record_path_denial(DenialKind::ProtectedPath, &config.path);
                messages.push(format!(
                    "entries of {:?} were commented out: git configuration that names a program is protected",
                    config.path
                ));
            }
        }
        messages.extend(job.stale_work_tree_path.take().map(|path| {
            format!("git was not allowed to change {path:?}, so the work tree may not match the commit; see `git status`")
        }));
        if let Some(journal) = job.journal.take() {
            journal.finish();
        }
        messages
    }
}

impl Shared {
    fn lock_job(&self) -> MutexGuard<'_, JobState> {
        self.job.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Also gives the thread its own working directory and umask, which it sets to each caller's.
fn drop_thread_privileges() -> io::Result<()> {
    sys::unshare(libc::CLONE_FS)?;
    let kept = rustix::thread::capabilities(None)?.permitted & CapabilitySet::SYS_PTRACE;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

impl Handler {
    fn serve(&self, listener: &Arc<Listener>) -> io::Result<()> {
        let (mut blocked_calls, mut checked_at) = (BlockedCalls::default(), Instant::now());
        let timeout = Timespec::try_from(CANCELLATION_INTERVAL).map_err(io::Error::other)?;
        loop {
            if !blocked_calls.is_empty() {
                if checked_at.elapsed() >= CANCELLATION_INTERVAL {
                    blocked_calls.cancel_abandoned_calls(listener, &self.proc);
                    checked_at = Instant::now();
                }
                if !matches!(poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&timeout)), Ok(1)) {
                    continue;
                }
            }
            let call = match listener.receive_call() {
                // The thread was killed or interrupted first.
                Err(Errno::NOENT | Errno::INTR) => continue,
                call => call?,
            };
            if call.thread_id == std::process::id() {
                listener.send_reply(&call, Ok(Reply::Continue));
                continue;
            }
            self.shared.activity.fetch_add(1, Relaxed);
            match self.handle_call(&call) {
                Ok(Response::Ready(reply)) => listener.send_reply(&call, Ok(reply)),
                Ok(Response::Blocking(work)) => {
                    if let Err(error) = blocked_calls.start_call(listener, call, work) {
                        listener.send_reply(&call, Err(error));
                    }
                }
                Err(error) => listener.send_reply(&call, Err(error)),
            }
            self.shared.activity.fetch_add(1, Relaxed);
        }
    }

    fn handle_call(&self, call: &Call) -> Result<Response> {
        let (caller, spec, guard) =
            (Caller { proc: &self.proc, thread_id: call.thread_id }, &*self.spec, self.guard.as_ref());
        let JobState { sockets, pending_configs, journal, stale_work_tree_path } =
            &mut *self.shared.lock_job();
        // Content that is refused now may be incomplete. It is reported if it still is at the end of the job.
        pending_configs.iter_mut().for_each(|config| _ = config.flush());
        let network = self.shared.network.as_ref();
        match decode_call(call).ok_or(Errno::NOSYS)? {
            Operation::File(operation) => {
                let tracker = journal.as_mut().map(|journal| Tracker::new(journal, spec, guard));
                FileCall {
                    caller,
                    spec,
                    guard,
                    sockets,
                    pending_configs,
                    tracker,
                    stale_work_tree_path,
                    has_parent_reference: false.into(),
                }
                .perform(operation)
            }
            Operation::Bind(arguments) => {
                SocketCall { caller, spec, guard, sockets, network }.bind_socket(arguments)
            }
            Operation::Connect(arguments) => {
                SocketCall { caller, spec, guard, sockets, network }.connect_socket(arguments)
            }
            Operation::Listen { fd, backlog } => {
                SocketCall { caller, spec, guard, sockets, network }.listen_socket(fd, backlog)
            }
            Operation::ConnectToBroker => {
                let fd = request_connection(&self.broker, caller.open_pidfd()?.as_fd());
                let fd = fd.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::CONNREFUSED))?;
                Ok(Reply::Descriptor { fd, is_close_on_exec: true, must_close_first: false }.into())
            }
            // The target is in a register, which no other thread can change.
            Operation::Schedule { thread_id } if tree::is_descendant(thread_id) => Ok(Reply::Continue.into()),
            Operation::Schedule { .. } => Err(Errno::PERM),
            Operation::Signal { target } => {
                tree::check_signal_target(target, call.thread_id as i32).map(|()| Reply::Continue.into())
            }
        }
    }
}
