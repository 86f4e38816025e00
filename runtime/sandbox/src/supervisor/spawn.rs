//! Starts a job's leader with `vfork`, whose cost does not grow with the parent's memory.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{io, ptr};

use rustix::process::{self, Pid, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::sys;

pub struct Spawn<'a> {
    pub argv: &'a [CString],
    pub env: &'a [CString],
    pub directory: &'a CStr,
    pub umask: u32,
    /// None of them is 0, 1 or 2.
    pub stdio: [BorrowedFd<'a>; 3],
    /// It becomes descriptor 3.
    pub data_file: Option<BorrowedFd<'a>>,
    pub is_terminal: bool,
    pub keeps_privileges: bool,
    /// A Landlock ruleset.
    pub ruleset: Option<BorrowedFd<'a>>,
}

#[derive(Clone, Copy)]
pub enum SpawnStep {
    Prepare,
    EnterDirectory,
    Execute,
}

impl Spawn<'_> {
    /// A `vfork`. When it returns, the program has replaced the child or the child has recorded its error.
    pub fn start(&self) -> Result<Pid, (SpawnStep, io::Error)> {
        struct Shared<'a> {
            spawn: &'a Spawn<'a>,
            argv: Vec<*const c_char>,
            env: Vec<*const c_char>,
            failure: Option<(SpawnStep, io::Error)>,
        }
        extern "C" fn run_child(shared: *mut c_void) -> c_int {
            // SAFETY: the parent is suspended until we exec or exit, so we have its memory to ourselves.
            let Shared { spawn, argv, env, failure } = unsafe { &mut *shared.cast::<Shared>() };
            *failure = spawn.prepare_child().err().or_else(|| {
                // SAFETY: both lists hold live strings and end in a null.
                unsafe { libc::execve(argv[0], argv.as_ptr(), env.as_ptr()) };
                Some((SpawnStep::Execute, io::Error::last_os_error()))
            });
            127
        }

        let pointers =
            |strings: &[CString]| strings.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
        let mut shared =
            Shared { spawn: self, argv: pointers(self.argv), env: pointers(self.env), failure: None };
        let mut stack = [MaybeUninit::<u128>::uninit(); 1 << 10];
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the stack is aligned, and it and `shared` outlive the child's use of them.
        let pid = unsafe {
            libc::clone(run_child, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut shared).cast())
        };
        let pid =
            Pid::from_raw(pid.max(0)).ok_or_else(|| (SpawnStep::Prepare, io::Error::last_os_error()))?;
        shared.failure.map_or(Ok(pid), |failure| {
            let _ = process::waitpid(Some(pid), process::WaitOptions::empty());
            Err(failure)
        })
    }

    /// Runs in the child, on borrowed memory: system calls only.
    fn prepare_child(&self) -> Result<(), (SpawnStep, io::Error)> {
        let isolate = || -> io::Result<()> {
            rustix::stdio::dup2_stdin(self.stdio[0])?;
            rustix::stdio::dup2_stdout(self.stdio[1])?;
            rustix::stdio::dup2_stderr(self.stdio[2])?;
            if self.is_terminal {
                process::setsid()?;
                process::ioctl_tiocsctty(self.stdio[0])?;
            } else {
                process::setpgid(None, None)?;
            }
            process::umask(rustix::fs::Mode::from_raw_mode(self.umask));
            sys::set_signal_mask(libc::SIG_SETMASK, &[]);
            if !self.keeps_privileges {
                // With no_new_privs, not even root gets these back from an exec.
                let none = CapabilitySet::empty();
                rustix::thread::set_capabilities(
                    None,
                    CapabilitySets { effective: none, permitted: none, inheritable: none },
                )?;
            }
            self.ruleset.map(sys::apply_landlock_ruleset).transpose()?;
            // Last, as descriptor 3 may be the ruleset.
            self.data_file.map(inherit_data_file).transpose()?;
            Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        isolate().map_err(|cause| (SpawnStep::Prepare, cause))?;
        process::chdir(self.directory).map_err(|cause| (SpawnStep::EnterDirectory, cause.into()))
    }
}

fn inherit_data_file(file: BorrowedFd) -> io::Result<()> {
    // SAFETY: the child has its own descriptor table, and uses none of its descriptors before the exec.
    let has_failed = unsafe { libc::dup2(file.as_raw_fd(), 3) < 0 || libc::fcntl(3, libc::F_SETFD, 0) < 0 };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}
