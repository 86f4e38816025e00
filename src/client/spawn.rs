//! Starts threads and the broker without affecting the host's signals or child processes.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::{io, ptr};

use rustix::process::{self, Pid, WaitOptions};

/// Spawns a thread that blocks all signals, so that they are delivered to the host's threads.
pub fn spawn_with_signals_blocked(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (mut all_signals, mut previous_mask) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all_signals`, and `pthread_sigmask` initialises `previous_mask`.
    unsafe {
        libc::sigfillset(all_signals.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all_signals.as_ptr(), previous_mask.as_mut_ptr());
    }
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    // SAFETY: `previous_mask` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous_mask.as_ptr(), ptr::null_mut()) };
    thread
}

struct SpawnRequest {
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    actions: MaybeUninit<libc::posix_spawn_file_actions_t>,
    /// Not the exit status, which Valgrind may replace with its own.
    errno: c_int,
    pid: libc::pid_t,
}

/// Runs `argv` as a process that is not a child of this one, with `stdout` as its standard output. All signals
/// must be blocked.
///
/// The intermediate process uses `CLONE_VM`, so a large host is not copied. It has no exit signal, so neither
/// SIGCHLD nor `waitpid(-1)` reports it.
pub fn spawn_detached(argv: &[CString], env: &[CString], stdout: BorrowedFd) -> io::Result<()> {
    extern "C" fn run_intermediate_process(request: *mut c_void) -> c_int {
        // SAFETY: `spawn_detached` is suspended until we exit, which keeps the job and its strings alive.
        unsafe {
            let SpawnRequest { argv, envp, actions, errno, pid } = &mut *request.cast::<SpawnRequest>();
            *errno = libc::posix_spawn(
                pid,
                argv[0],
                actions.as_ptr(),
                ptr::null(),
                argv.as_ptr().cast(),
                envp.as_ptr().cast(),
            );
        }
        0
    }

    let to_pointers =
        |strings: &[CString]| strings.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
    let mut request = SpawnRequest {
        argv: to_pointers(argv),
        envp: to_pointers(env),
        actions: MaybeUninit::uninit(),
        errno: 0,
        pid: 0,
    };
    let mut stack = vec![0u128; 8 << 10];

    // SAFETY: the actions are initialised before use and destroyed after. The stack is aligned and outlives
    // the intermediate process, which has exited by the time that CLONE_VFORK lets `clone` return.
    let outcome = unsafe {
        libc::posix_spawn_file_actions_init(request.actions.as_mut_ptr());
        libc::posix_spawn_file_actions_adddup2(request.actions.as_mut_ptr(), stdout.as_raw_fd(), 1);
        let top = stack.as_mut_ptr_range().end.cast();
        let pid = libc::clone(
            run_intermediate_process,
            top,
            libc::CLONE_VM | libc::CLONE_VFORK,
            (&raw mut request).cast(),
        );
        let outcome = if pid < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(libc::waitpid(pid, ptr::null_mut(), libc::__WALL))
        };
        libc::posix_spawn_file_actions_destroy(request.actions.as_mut_ptr());
        outcome
    };
    match outcome.map(|_| request.errno)? {
        0 => reap_if_adopted(request.pid),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// An orphan is reparented to a host that is PID 1 or a subreaper, which may not expect a child.
fn reap_if_adopted(orphan: libc::pid_t) -> io::Result<()> {
    let is_adopted =
        process::getpid().is_init() || process::child_subreaper().is_ok_and(|subreaper| subreaper.is_some());
    if let Some(orphan) = Pid::from_raw(orphan).filter(|_| is_adopted) {
        spawn_with_signals_blocked("abilitykit-reap", move || {
            _ = process::waitpid(Some(orphan), WaitOptions::empty())
        })?;
    }
    Ok(())
}

/// The file that this code was loaded from: the shared library, or an executable that links it statically.
pub fn find_own_file() -> io::Result<PathBuf> {
    // The path in `maps` is absolute and canonical, whatever the loader's path and the current directory are.
    let address = find_own_file as *const () as usize;
    let maps = std::fs::read("/proc/thread-self/maps")?;
    let parse_matching_path = |line: &[u8]| {
        let range = std::str::from_utf8(line.split(|byte| *byte == b' ').next()?).ok()?.split_once('-')?;
        let [start, end] = [range.0, range.1].map(|hex| usize::from_str_radix(hex, 16).unwrap_or(0));
        let path = &line[line.iter().position(|byte| *byte == b'/')?..];
        (start..end).contains(&address).then(|| OsStr::from_bytes(path).into())
    };
    maps.split(|byte| *byte == b'\n').find_map(parse_matching_path).ok_or(io::ErrorKind::NotFound.into())
}
