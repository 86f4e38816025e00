//! The broker's own process: its signals, limits, descriptors and file-system identity.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use abilitykit::wire::discovery::CONFINED_PROTOCOL;
use abilitykit_sandbox::User;
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType, socket_with};
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::mode::Mode;

/// The descriptor of the first socket that systemd passes.
const ACTIVATED_FD: i32 = 3;
/// The kernel's limit on a process's supplementary groups.
const MAX_GROUPS: usize = 65_536;
const DEFAULT_STACK_BYTES: u64 = 8 << 20;
const CHILD_EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// From `asm-generic/fcntl.h`; the `libc` crate omits it for glibc.
const F_SETSIG: libc::c_int = 10;

/// Limits of the client that started the broker, which must not apply to every other client. Each is listed
/// with its `ulimit` option.
const INHERITED_LIMITS: &[(Resource, &str)] =
    &[(Resource::Fsize, "-f"), (Resource::Cpu, "-t"), (Resource::As, "-v"), (Resource::Data, "-d")];

/// Resets what the process inherited. Returns the listening socket, if systemd passed one.
pub fn detach_from_parent(mode: Mode) -> Option<OwnedFd> {
    let get_variable = |name| std::env::var(name).ok();
    let is_activated = mode != Mode::OnDemand
        && get_variable("LISTEN_PID") == Some(std::process::id().to_string())
        && get_variable("LISTEN_FDS").as_deref() == Some("1");
    abilitykit::wire::close_inherited_fds(ACTIVATED_FD as u32 + u32::from(is_activated));
    abilitykit_sandbox::reset_signals();
    for signal in [libc::SIGPIPE, libc::SIGXFSZ, libc::SIGCHLD] {
        // SAFETY: this installs no handler. With SIGCHLD ignored, the kernel reaps the sandboxes.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    if mode == Mode::OnDemand {
        let _ = process::setsid();
        redirect_to_dev_null(0);
        redirect_to_dev_null(2);
        INHERITED_LIMITS.iter().for_each(|(resource, _)| raise_soft_limit(*resource));
        raise_soft_limit(Resource::Nproc);
        reset_scheduling();
        // Not raised to the hard limit, because programs size their threads' stacks by it.
        let Rlimit { current, maximum } = process::getrlimit(Resource::Stack);
        let current = current.map(|bytes| bytes.max(DEFAULT_STACK_BYTES).min(maximum.unwrap_or(u64::MAX)));
        let _ = process::setrlimit(Resource::Stack, Rlimit { current, maximum });
    }
    process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    raise_soft_limit(Resource::Nofile);
    // SAFETY: LISTEN_PID and LISTEN_FDS state that this descriptor is open and belongs to this process.
    let socket = is_activated.then(|| unsafe { OwnedFd::from_raw_fd(ACTIVATED_FD) });
    socket.filter(|socket| rustix::io::fcntl_setfd(socket, rustix::io::FdFlags::CLOEXEC).is_ok())
}

/// Whether this process is inside one of the broker's sandboxes, whose seccomp filter alone accepts this protocol.
pub fn is_confined() -> bool {
    let protocol = NonZeroU32::new(CONFINED_PROTOCOL).map(Protocol::from_raw);
    socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, protocol).is_ok()
}

/// Waits for the idle sandboxes to exit. Otherwise they would be reparented to a PID 1 that may never reap them.
pub fn wait_for_children() {
    let start_time = Instant::now();
    while process::wait(process::WaitOptions::NOHANG).is_ok() && start_time.elapsed() < CHILD_EXIT_TIMEOUT {
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn raise_soft_limit(resource: Resource) {
    let maximum = process::getrlimit(resource).maximum;
    let _ = process::setrlimit(resource, Rlimit { current: maximum, maximum });
}

fn reset_scheduling() {
    let mut all_cpus = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| all_cpus.set(cpu));
    let _ = sched_setaffinity(None, &all_cpus);
    // SAFETY: the kernel only reads the parameters, for which all zeroes are valid.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_OTHER, &std::mem::zeroed()) };
}

pub fn get_descriptor_limit() -> usize {
    process::getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// Describes the limits that the broker inherited and cannot raise, which every command inherits too.
pub fn list_inherited_limits() -> Vec<String> {
    let niceness = process::getpriority_process(None).ok().filter(|niceness| *niceness > 0);
    // SAFETY: it takes an integer.
    let is_idle_policy = unsafe { libc::sched_getscheduler(0) } == libc::SCHED_IDLE;
    INHERITED_LIMITS
        .iter()
        .filter(|(resource, _)| process::getrlimit(*resource).current.is_some())
        .map(|(_, option)| format!("ulimit {option}"))
        .chain(niceness.map(|niceness| format!("nice {niceness}")))
        .chain(is_idle_policy.then(|| "idle scheduling".into()))
        .map(|limit| {
            format!("every command inherits the broker's {limit}; stop the broker, and start it without")
        })
        .collect()
}

pub fn redirect_to_dev_null(standard_fd: i32) {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        // SAFETY: no Rust value owns a standard descriptor.
        unsafe { libc::dup2(null.as_raw_fd(), standard_fd) };
        if null.as_raw_fd() == standard_fd {
            let _ = null.into_raw_fd();
        }
    }
}

/// Whether a process has `path` open for writing. False where that cannot be determined: for another user's
/// file, or on a file system without leases.
pub fn is_open_for_writing(path: &Path) -> bool {
    let Ok(file) = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path) else { return false };
    // The kernel refuses a read lease with EAGAIN while there is a writer, and closing `file` releases it.
    // A writer that opens the file in between raises a signal: SIGURG is ignored, whereas SIGIO would be fatal.
    // SAFETY: both commands take an integer.
    let is_refused = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    is_refused && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}

/// The pid and user of the socket's peer, as the kernel recorded them at `connect`.
pub fn get_peer_identity(socket: impl AsFd) -> io::Result<(u32, User)> {
    let peer = abilitykit::wire::get_peer_credentials(&socket)?;
    // The groups are needed only to act as another user.
    let groups = if peer.uid == process::geteuid().as_raw() { Vec::new() } else { get_peer_groups(socket)? };
    Ok((peer.pid as u32, User { uid: peer.uid, gid: peer.gid, groups }))
}

fn get_peer_groups(socket: impl AsFd) -> io::Result<Vec<u32>> {
    let mut groups = vec![0u32; MAX_GROUPS];
    let (fd, mut size) = (socket.as_fd().as_raw_fd(), size_of_val(&groups[..]) as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes, of plain integers.
    match unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERGROUPS, groups.as_mut_ptr().cast(), &mut size)
    } {
        0 => Ok(groups[..size as usize / size_of::<u32>()].to_vec()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub struct UserEntry {
    pub name: String,
    pub home: PathBuf,
}

/// Asks the name service.
pub fn find_user(uid: u32) -> Option<UserEntry> {
    let (mut entry, mut buffer, mut found) = (MaybeUninit::uninit(), vec![0; 16 << 10], std::ptr::null_mut());
    // SAFETY: the buffers have the stated sizes, and `found` is null or points into them.
    let (name, home) = unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), buffer.as_mut_ptr(), buffer.len(), &mut found);
        (CStr::from_ptr(found.as_ref()?.pw_name), CStr::from_ptr(found.as_ref()?.pw_dir))
    };
    Some(UserEntry { name: name.to_string_lossy().into(), home: OsStr::from_bytes(home.to_bytes()).into() })
}

/// Runs `work` with the file permissions of `user`, so that root accesses no path that the caller could not.
pub fn run_as_user<T>(user: Option<&User>, work: impl FnOnce() -> T) -> io::Result<T> {
    struct RestoreRootOnDrop;

    impl Drop for RestoreRootOnDrop {
        fn drop(&mut self) {
            set_file_system_identity(0, 0, &[]).expect("root can restore its own identity");
        }
    }

    let Some(user) = user else { return Ok(work()) };
    set_file_system_identity(user.uid, user.gid, &user.groups)?;
    let _guard = RestoreRootOnDrop;
    Ok(work())
}

fn set_file_system_identity(uid: u32, gid: u32, groups: &[u32]) -> io::Result<()> {
    rustix::thread::set_thread_groups(&Vec::from_iter(groups.iter().copied().map(process::Gid::from_raw)))?;
    // SAFETY: both take integers, and change only this thread.
    unsafe {
        libc::setfsgid(gid);
        libc::setfsuid(uid);
    }
    Ok(())
}

/// Looks up `name` in `search_path` as `execvp` does. A name that contains a slash is returned unchanged.
pub fn find_program(name: &str, search_path: &str) -> Option<String> {
    if name.contains('/') {
        return Some(name.into());
    }
    which::which_in(name, Some(search_path), "/").ok()?.into_os_string().into_string().ok()
}

pub fn generate_token() -> io::Result<String> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(format!("{:016x}", u64::from_ne_bytes(bytes)))
}
