//! The system calls that have no safe wrapper.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, ptr};

use rustix::io::Errno;
use rustix::process::Pid;

/// Interrupts a blocked call of the interceptor.
const INTERRUPT_SIGNAL: c_int = libc::SIGUSR1;

fn check_result<T: Into<i64> + Copy>(result: T) -> io::Result<T> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn create_signal_set(signals: &[c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        set.assume_init()
    }
}

/// Undoes whatever our parent ignored or blocked.
pub fn reset_signals() {
    let default_action = [0u64; 4];
    // SAFETY: zeroes are the kernel's `sigaction` for the default. KILL and STOP are refused, harmlessly.
    unsafe {
        // The raw call, as libc refuses to touch the two signals that its own `posix_spawn` leaves ignored.
        for signal in 1..=libc::SIGRTMAX() {
            libc::syscall(libc::SYS_rt_sigaction, signal, &default_action, 0usize, size_of::<u64>());
        }
    }
    set_signal_mask(libc::SIG_SETMASK, &[]);
}

/// Blocks `signals`, and returns a descriptor that is readable while one is pending.
pub fn open_signal_fd(signals: &[c_int]) -> io::Result<OwnedFd> {
    let set = create_signal_set(signals);
    set_signal_mask(libc::SIG_BLOCK, signals);
    // SAFETY: the set is initialised, and the new descriptor has no other owner.
    unsafe {
        Ok(OwnedFd::from_raw_fd(check_result(libc::signalfd(
            -1,
            &set,
            libc::SFD_CLOEXEC | libc::SFD_NONBLOCK,
        ))?))
    }
}

/// A negative `pid` is a process group, and -1 every process that may be signalled.
pub fn send_signal(pid: i32, signal: i32) {
    // SAFETY: it takes two integers.
    unsafe { libc::kill(pid, signal) };
}

/// 0 if the kernel has no Landlock.
pub fn get_landlock_abi() -> u32 {
    const GET_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, GET_VERSION) }
        .try_into()
        .unwrap_or(0)
}

/// Continues in a copy of this process, in new namespaces and as a child of our parent. The original exits.
pub fn fork_into_namespaces(namespaces: c_int) -> io::Result<()> {
    let flags = (namespaces | libc::CLONE_PARENT | libc::SIGCHLD) as usize;
    // SAFETY: this is a fork, in a process with one thread.
    if check_result(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })? != 0 {
        std::process::exit(0);
    }
    Ok(())
}

pub fn unshare(namespaces: c_int) -> io::Result<()> {
    // SAFETY: it takes an integer, and no other thread shares what a new namespace replaces.
    check_result(unsafe { libc::unshare(namespaces) }).map(drop)
}

pub fn enable_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::DGRAM, None)?;
    // SAFETY: zeroes are a valid `ifreq`, which is what the request takes.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as i16;
        check_result(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

/// Sets `MOUNT_ATTR_*` bits on a mount and all below it.
pub fn restrict_mounts(mount: impl AsFd, attributes: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (fd, flags) = (mount.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the path is a string, and the size is the struct's.
    check_result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &change, size_of_val(&change))
    })
    .map(drop)
}

/// Returns the descriptor on which the filter's notifications arrive.
pub fn install_seccomp_filter(program: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: the kernel only reads the program, and the new descriptor has no other owner.
        unsafe {
            let fd = check_result(libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &program,
            ))?;
            Ok(OwnedFd::from_raw_fd(fd as c_int))
        }
    };
    // From Linux 5.19, a signal does not restart a call that the interceptor has already performed.
    install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_: io::Error| install(0))
}

/// Puts this thread, and all that it starts, under a Landlock ruleset.
pub fn apply_landlock_ruleset(rules: BorrowedFd) -> io::Result<()> {
    // SAFETY: it takes two integers.
    check_result(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) }).map(drop)
}

fn check_errno<T: Into<i64> + Copy>(result: T) -> rustix::io::Result<T> {
    check_result(result).map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
}

/// Changes the calling thread's mask; `how` is a `SIG_*` operation.
pub fn set_signal_mask(how: c_int, signals: &[c_int]) {
    // SAFETY: the set is initialised.
    unsafe { libc::sigprocmask(how, &create_signal_set(signals), ptr::null_mut()) };
}

pub fn block_interruption() {
    set_signal_mask(libc::SIG_BLOCK, &[INTERRUPT_SIGNAL]);
}

/// Lets [`interrupt_thread`] make the calling thread's system calls fail with EINTR.
pub fn allow_interruption() {
    extern "C" fn ignore_signal(_: c_int) {}
    // SAFETY: zeroes are a valid `sigaction`, and the handler does nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = ignore_signal as extern "C" fn(c_int) as usize;
        libc::sigaction(INTERRUPT_SIGNAL, &action, ptr::null_mut());
    }
    set_signal_mask(libc::SIG_UNBLOCK, &[INTERRUPT_SIGNAL]);
}

pub fn interrupt_thread(thread: &std::thread::JoinHandle<()>) {
    // SAFETY: the handle keeps the thread's id valid, as it has not been joined.
    unsafe {
        libc::pthread_kill(std::os::unix::thread::JoinHandleExt::as_pthread_t(thread), INTERRUPT_SIGNAL)
    };
}

/// Returns the child's pid in the parent.
pub fn fork_process() -> io::Result<Option<Pid>> {
    // SAFETY: this process has one thread.
    check_result(unsafe { libc::fork() }).map(Pid::from_raw)
}

/// Returns the number of bytes that were read.
pub fn read_process_memory(thread_id: u32, address: u64, buffer: &mut [u8]) -> rustix::io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote =
        libc::iovec { iov_base: ptr::without_provenance_mut(address as usize), iov_len: buffer.len() };
    // SAFETY: the kernel writes only to `buffer`, and validates the remote range.
    let length = unsafe { libc::process_vm_readv(thread_id as i32, &local, 1, &remote, 1, 0) };
    check_errno(length as i64).map(|length| length as usize)
}

/// `address` is a `sockaddr` of any family, as the job wrote it.
pub fn bind_socket(socket: BorrowedFd, address: &[u8]) -> rustix::io::Result<()> {
    // SAFETY: the kernel copies `address.len()` bytes.
    check_errno(unsafe { libc::bind(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) })
        .map(drop)
}

pub fn connect_socket(socket: BorrowedFd, address: &[u8]) -> rustix::io::Result<()> {
    // SAFETY: the kernel copies `address.len()` bytes.
    check_errno(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) })
        .map(drop)
}

/// Takes or releases this process's shared lock on one byte.
pub fn set_byte_lock(file: BorrowedFd, offset: i64, is_locked: bool) -> rustix::io::Result<()> {
    request_byte_lock(file, libc::F_SETLK, if is_locked { libc::F_RDLCK } else { libc::F_UNLCK }, offset)
        .map(drop)
}

/// Whether another process has locked the byte.
pub fn is_byte_locked(file: BorrowedFd, offset: i64) -> rustix::io::Result<bool> {
    request_byte_lock(file, libc::F_GETLK, libc::F_WRLCK, offset).map(|lock_type| lock_type != libc::F_UNLCK)
}

fn request_byte_lock(
    file: BorrowedFd,
    command: c_int,
    lock_type: c_int,
    offset: i64,
) -> rustix::io::Result<c_int> {
    let mut lock = libc::flock {
        l_type: lock_type as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: offset,
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: both commands take a `flock`.
    check_errno(unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) }).map(|_| lock.l_type.into())
}

pub fn generate_random_number() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

/// With `TCP_FASTOPEN_CONNECT`, `connect` returns before it has sent anything.
pub fn disable_deferred_connect(socket: impl AsFd) -> rustix::io::Result<()> {
    let (fd, value): (_, c_int) = (socket.as_fd().as_raw_fd(), 0);
    // SAFETY: the kernel reads one `int`.
    check_errno(unsafe {
        libc::setsockopt(
            fd,
            libc::IPPROTO_TCP,
            libc::TCP_FASTOPEN_CONNECT,
            (&raw const value).cast(),
            size_of::<c_int>() as u32,
        )
    })
    .map(drop)
}
