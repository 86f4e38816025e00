//! Builds the sandbox from the broker's two messages.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::Arc;

use abilitykit::model::policy::{Level, Network};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::protocol::MAX_REQUEST_BYTES;
use abilitykit::wire::{Frame, Stream};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit};
use rustix::thread;

use super::interceptor::{Interceptor, NetworkFilter, ProcDirectory, bind_dns_stub};
use super::ipc_objects::IpcObjectMonitor;
use super::jobs::{Confinement, Supervisor};
use super::namespaces::{self, classify_error};
use super::terminal::Terminal;
use super::{landlock, mounts, seccomp, sys, tree};
use crate::{BootstrapConfig, SandboxSpec, SharedNamespace, SupervisorEvent, User};

/// Enough for an agent with thousands of connections, whatever limit the broker was started with.
const OPEN_FILE_LIMIT: u64 = 16_384;

pub fn supervise() -> ExitCode {
    let connect = || Stream::new(rustix::io::fcntl_dupfd_cloexec(io::stdin(), 3)?, MAX_REQUEST_BYTES);
    let Ok(mut broker) = connect() else { return ExitCode::FAILURE };
    let Err(error) = serve_broker(&mut broker) else { return ExitCode::SUCCESS };
    broker.queue(Frame::notification(&SupervisorEvent::Failed(error)));
    let _ = broker.send_all();
    ExitCode::FAILURE
}

fn serve_broker(broker: &mut Stream) -> Result<()> {
    check_version()?;
    let frame = broker.receive(None).or_internal("read the bootstrap configuration")?;
    apply_bootstrap_config(&frame.decode()?, frame.fds)?;

    let frame = broker.receive(None).or_internal("read the sandbox specification")?;
    let mut spec: Arc<SandboxSpec> = Arc::new(frame.decode()?);
    let mut relay = None;
    if spec.network == Network::Filtered {
        let [socket] = broker.receive(None).or_internal("receive the relay's socket")?.take_fds()?;
        relay = Some(socket);
    }
    let mut confinement = Confinement::default();
    let child_signals = sys::open_signal_fd(&[libc::SIGCHLD]).or_internal("watch for children")?;
    let connection_listener = match spec.level {
        Level::Unconfined => None,
        _ => Some(apply_spec(&mut spec, frame.fds, relay, &mut confinement)?),
    };
    let supervisor = Supervisor::new(&spec, confinement, child_signals)?;
    broker.queue(Frame::notification(&SupervisorEvent::Ready).with_fds(connection_listener));
    supervisor.run(broker);
    Ok(())
}

fn check_version() -> Result<()> {
    let (version, broker_version) = (abilitykit::VERSION, std::env::args().nth(1).unwrap_or_default());
    if version == broker_version {
        return Ok(());
    }
    Err(Error::internal(format!(
        "abilitykit-sandbox is version {version} and the broker {broker_version}; install abilitykit again, and run `abilitykit stop`"
    )))
}

/// Returns in a new process: at level `full` the first of its PID namespace, and otherwise the child of a monitor.
fn apply_bootstrap_config(config: &BootstrapConfig, user_namespace: Vec<OwnedFd>) -> Result<()> {
    sys::reset_signals();
    let _ = thread::set_name(c"abilitykit-sand");
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.map_or(OPEN_FILE_LIMIT, |maximum| maximum.min(OPEN_FILE_LIMIT)));
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current, maximum });
    // When memory runs out, a job should be killed before the program that started it.
    let _ = std::fs::write("/proc/self/oom_score_adj", "500");
    if let Some(limit) = config.max_user_processes.map(u64::from) {
        let limit =
            Some(process::getrlimit(Resource::Nproc).maximum.map_or(limit, |maximum| maximum.min(limit)));
        process::setrlimit(Resource::Nproc, Rlimit { current: limit, maximum: limit })
            .or_internal("limit processes")?;
    }
    config.user.as_ref().map(switch_user).transpose().or_internal("switch to the caller's user")?;
    // Without a controlling terminal, no job can reach the user's.
    process::setsid().or_internal("start a session")?;

    if config.level == Level::Full {
        let user_namespace =
            SharedNamespace::from_fds(user_namespace).or_internal("receive the user namespace")?;
        namespaces::enter_process_namespaces(&user_namespace).map_err(classify_error("namespaces"))?;
        process::setsid().or_internal("start a session")?;
    } else {
        tree::fork_under_monitor().or_internal("start the supervisor's monitor")?;
    }
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).or_internal("disable tracing")?;
    process::set_child_subreaper(Some(process::getpid())).or_internal("become a subreaper")
}

/// Changes the calling thread permanently.
fn switch_user(user: &User) -> io::Result<()> {
    let (uid, gid) = (thread::Uid::from_raw(user.uid), thread::Gid::from_raw(user.gid));
    thread::set_thread_groups(&user.groups.iter().copied().map(thread::Gid::from_raw).collect::<Vec<_>>())?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    Ok(thread::set_thread_res_uid(uid, uid, uid)?)
}

/// Confines this thread, and so every job. Returns the broker's end of the connection listener.
fn apply_spec(
    spec: &mut Arc<SandboxSpec>,
    group_fds: Vec<OwnedFd>,
    relay: Option<OwnedFd>,
    confinement: &mut Confinement,
) -> Result<OwnedFd> {
    let group = SharedNamespace::from_fds(group_fds).or_internal("receive the network namespace")?;
    let mut dns_socket = None;
    if spec.level == Level::Full {
        namespaces::enter_network_namespace(spec.network, &group)
            .map_err(classify_error("a private network"))?;
        dns_socket = bind_dns_stub(Arc::make_mut(spec)).or_internal("bind the DNS stub")?;
        // Only now, so that the copy of the mount table is as recent as the specification.
        sys::unshare(libc::CLONE_NEWNS).map_err(classify_error("namespaces"))?;
        confinement.ipc_objects = IpcObjectMonitor::new();
        mounts::apply_mounts(spec)?;
    }
    confinement.terminal = spec.has_terminal.then(Terminal::open).transpose()?;
    let proc = ProcDirectory::open().or_internal("open /proc")?;

    thread::set_no_new_privs(true).or_internal("give up new privileges")?;
    let unnamed = confinement.terminal.as_ref().map(|terminal| terminal.slave.as_fd());
    let ruleset = landlock::build_ruleset(spec, unnamed.or(confinement.ipc_objects.queue_directory()));
    let ruleset = ruleset.or_internal("build the Landlock rules")?;
    sys::apply_landlock_ruleset(ruleset.as_fd()).or_internal("apply the Landlock rules")?;
    // A second layer keeps a job from signalling or tracing the supervisor. At level `full` the kernel does, as
    // the supervisor is the first process of the PID namespace, and jobs skip the cost of copying the rules.
    confinement.job_ruleset = (spec.level == Level::Basic).then_some(ruleset);

    let (broker_end, supervisor_end) = UnixStream::pair().or_internal("create a socket pair")?;
    let install_filter = || sys::install_seccomp_filter(&seccomp::build_filter(spec));
    let network = NetworkFilter::new(spec, dns_socket, relay);
    let interceptor =
        Interceptor::start(spec.clone(), proc, group.socket_table, supervisor_end, network, install_filter);
    confinement.interceptor = Some(interceptor.map_err(classify_error("seccomp user notification"))?);
    Ok(broker_end.into())
}
