//! The thread that made an intercepted call: its memory, descriptors and attributes.
//!
//! If the thread dies and its id is reused, these reach another process of the same job at worst: Landlock keeps
//! the supervisor from inspecting any other.

use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::supervisor::sys;

/// Most paths are shorter, and each further page costs a page table walk.
const FIRST_READ_BYTES: usize = 256;

/// `/proc`, opened before a policy can hide it.
pub struct ProcDirectory {
    root: OwnedFd,
    pub own_fds: OwnedFd,
}

impl ProcDirectory {
    pub fn open() -> Result<ProcDirectory> {
        let open = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        Ok(ProcDirectory { root: open("/proc")?, own_fds: open("/proc/self/fd")? })
    }

    /// The current path of an open file, without symbolic links.
    pub fn get_path(&self, file: impl AsFd) -> Result<PathBuf> {
        let name = file.as_fd().as_raw_fd().to_string();
        let mut path = rustix::fs::readlinkat(&self.own_fds, name, Vec::new())?.into_bytes();
        // A file that the host has just replaced is still subject to the rule for its name.
        if path.ends_with(b" (deleted)") && rustix::fs::fstat(file)?.st_nlink == 0 {
            path.truncate(path.len() - " (deleted)".len());
        }
        Ok(OsString::from_vec(path).into())
    }

    /// The kernel lets a process open its own entries in `/proc`, which a job must not do through the supervisor.
    pub fn check_outside_supervisor(&self, path: &std::path::Path) -> Result<()> {
        let thread_id = path
            .strip_prefix("/proc")
            .ok()
            .and_then(|rest| rest.iter().next()?.to_str()?.parse::<u32>().ok());
        let is_own = |id| {
            rustix::fs::statat(&self.root, format!("self/task/{id}"), rustix::fs::AtFlags::empty()).is_ok()
        };
        if thread_id.is_some_and(is_own) { Err(Errno::ACCESS) } else { Ok(()) }
    }
}

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub proc: &'a ProcDirectory,
    pub thread_id: u32,
}

impl Caller<'_> {
    pub fn read_bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        if sys::read_process_memory(self.thread_id, address, &mut bytes)? < length {
            Err(Errno::FAULT)
        } else {
            Ok(bytes)
        }
    }

    pub fn read_path(&self, address: u64) -> Result<Vec<u8>> {
        let page_size = rustix::param::page_size();
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            let next = address.wrapping_add(path.len() as u64);
            // A read that crosses into an unmapped page fails as a whole.
            let length = (page_size - next as usize % page_size).min(FIRST_READ_BYTES.max(path.len()));
            let chunk = self.read_bytes(next, length)?;
            let end = chunk.iter().position(|byte| *byte == 0);
            path.extend(&chunk[..end.unwrap_or(length)]);
            if end.is_some() {
                return Ok(path);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// An `O_PATH` descriptor for the caller's `fd`, which may be `AT_FDCWD`.
    pub fn locate_fd(&self, fd: i32) -> Result<OwnedFd> {
        let name = if fd == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{fd}") };
        self.open_entry(&name, OFlags::PATH)
            .map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })
    }

    /// A duplicate of the caller's `fd`.
    pub fn copy_fd(&self, fd: i32) -> Result<OwnedFd> {
        pidfd_getfd(self.open_pidfd()?, fd, PidfdGetfdFlags::empty())
    }

    pub fn open_pidfd(&self) -> Result<OwnedFd> {
        pidfd_open(Pid::from_raw(self.get_process_id()? as i32).ok_or(Errno::SRCH)?, PidfdFlags::empty())
    }

    pub fn get_process_id(&self) -> Result<u32> {
        self.read_status_field("Tgid")?.parse().map_err(|_| Errno::SRCH)
    }

    pub fn get_umask(&self) -> Result<Mode> {
        u32::from_str_radix(&self.read_status_field("Umask")?, 8)
            .map(Mode::from_raw_mode)
            .map_err(|_| Errno::SRCH)
    }

    pub fn is_git(&self) -> bool {
        self.read_status_field("Name").is_ok_and(|name| name == "git")
    }

    /// A waiting thread changes from an interruptible to a killable sleep when a handled signal arrives.
    pub fn has_pending_signal(&self) -> bool {
        self.read_status_field("State").is_ok_and(|state| state.starts_with('D'))
    }

    /// The device number of the controlling terminal.
    pub fn get_terminal(&self) -> Result<(u32, u32)> {
        use procfs::FromRead;
        let status =
            procfs::process::Stat::from_read(std::fs::File::from(self.open_entry("stat", OFlags::RDONLY)?));
        let (major, minor) = status.map_err(|_| Errno::SRCH)?.tty_nr();
        if major == 0 { Err(Errno::NXIO) } else { Ok((major as u32, minor as u32)) }
    }

    /// Every file creation needs one of the first lines; parsing all of them would double its cost.
    fn read_status_field(&self, name: &str) -> Result<String> {
        let mut start = [0; 256];
        let length = rustix::io::read(self.open_entry("status", OFlags::RDONLY)?, &mut start)?;
        let text = String::from_utf8_lossy(&start[..length]);
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t"))
            .map(Into::into)
            .ok_or(Errno::SRCH)
    }

    fn open_entry(&self, name: &str, flags: OFlags) -> Result<OwnedFd> {
        rustix::fs::openat(
            &self.proc.root,
            format!("{}/{name}", self.thread_id),
            flags | OFlags::CLOEXEC,
            Mode::empty(),
        )
    }
}
