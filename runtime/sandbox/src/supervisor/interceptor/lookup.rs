//! Resolves a caller's path to descriptors, so that what is checked is what is then used.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

use super::caller::Caller;
use crate::resolve::MAX_LINKS;

const DIRECTORY_FLAGS: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// A name in an open directory. It need not exist.
pub struct Entry {
    pub parent: OwnedFd,
    /// As the caller wrote it: trailing slashes change how the kernel treats it.
    pub name: Vec<u8>,
    /// Absolute, and without symbolic links before the last component.
    pub path: PathBuf,
}

/// What a path leads to when a symbolic link at its end is followed.
pub enum Target {
    Entry(Entry),
    /// An open file, named through `/proc/PID/fd` or by its descriptor. It may have no path.
    Descriptor(OwnedFd, PathBuf),
}

impl Entry {
    /// The name without trailing slashes, which would make the kernel follow a symbolic link.
    pub fn bare_name(&self) -> &[u8] {
        trim_trailing_slashes(&self.name)
    }

    pub fn has_trailing_slash(&self) -> bool {
        self.bare_name().len() < self.name.len()
    }

    pub fn stat(&self) -> Result<Stat> {
        fs::statat(&self.parent, self.bare_name(), AtFlags::SYMLINK_NOFOLLOW)
    }

    pub fn open(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        fs::openat(&self.parent, self.bare_name(), flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, mode)
    }
}

impl Target {
    pub fn path(&self) -> &Path {
        match self {
            Target::Entry(Entry { path, .. }) | Target::Descriptor(_, path) => path,
        }
    }

    pub fn stat(&self) -> Result<Stat> {
        match self {
            Target::Entry(entry) => entry.stat(),
            Target::Descriptor(fd, _) => fs::fstat(fd),
        }
    }

    /// An `O_PATH` descriptor.
    pub fn locate(&self) -> Result<OwnedFd> {
        match self {
            Target::Entry(entry) => entry.open(OFlags::PATH, Mode::empty()),
            Target::Descriptor(fd, _) => rustix::io::fcntl_dupfd_cloexec(fd, 0),
        }
    }
}

pub struct Lookup<'a> {
    caller: Caller<'a>,
    link_count: usize,
}

impl<'a> Lookup<'a> {
    pub fn new(caller: Caller<'a>) -> Self {
        Lookup { caller, link_count: 0 }
    }

    /// `path` is relative to the caller's `directory_fd`. Its last component is not followed.
    pub fn find_entry(&mut self, directory_fd: i32, path: &[u8]) -> Result<Entry> {
        let base = (!path.starts_with(b"/")).then(|| self.caller.locate_fd(directory_fd)).transpose()?;
        self.find_entry_in(base.as_ref().map_or(CWD, AsFd::as_fd), path)
    }

    /// Takes `AT_EMPTY_PATH` and `AT_SYMLINK_NOFOLLOW` from `flags`.
    pub fn find_target(&mut self, directory_fd: i32, path: &[u8], flags: AtFlags) -> Result<Target> {
        if path.is_empty() && flags.contains(AtFlags::EMPTY_PATH) {
            return self.describe_descriptor(self.caller.locate_fd(directory_fd)?);
        }
        let entry = self.find_entry(directory_fd, path)?;
        let requires_directory = entry.has_trailing_slash();
        if flags.contains(AtFlags::SYMLINK_NOFOLLOW) && !requires_directory {
            return Ok(Target::Entry(entry));
        }
        let target = self.follow_links(entry)?;
        if requires_directory && !FileType::from_raw_mode(target.stat()?.st_mode).is_dir() {
            return Err(Errno::NOTDIR);
        }
        Ok(target)
    }

    fn find_entry_in(&mut self, base: BorrowedFd, path: &[u8]) -> Result<Entry> {
        if path.is_empty() {
            return Err(Errno::NOENT);
        }
        let (directory, name) = match trim_trailing_slashes(path) {
            [] => (path, &b"."[..]),
            trimmed => {
                path.split_at(trimmed.iter().rposition(|byte| *byte == b'/').map_or(0, |index| index + 1))
            }
        };
        let parent = self.open_directory(base, directory)?;
        self.create_entry(parent, name)
    }

    fn create_entry(&self, parent: OwnedFd, name: &[u8]) -> Result<Entry> {
        let mut path = self.caller.proc.get_path(&parent)?;
        match trim_trailing_slashes(name) {
            b"." => {}
            b".." => _ = path.pop(),
            name => path.push(OsStr::from_bytes(name)),
        }
        self.caller.proc.check_outside_supervisor(&path)?;
        Ok(Entry { parent, name: name.to_vec(), path })
    }

    fn describe_descriptor(&self, fd: OwnedFd) -> Result<Target> {
        let path = self.caller.proc.get_path(&fd)?;
        self.caller.proc.check_outside_supervisor(&path)?;
        Ok(Target::Descriptor(fd, path))
    }

    fn open_directory(&mut self, base: BorrowedFd, path: &[u8]) -> Result<OwnedFd> {
        let open =
            |path: &[u8]| fs::openat2(base, path, DIRECTORY_FLAGS, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        match open(if path.is_empty() { b"." } else { path }) {
            // The kernel would follow `/proc/self`, and so `/dev/fd`, to this process.
            Err(Errno::LOOP) => {}
            result => return result,
        }
        let mut directory = open(if path.starts_with(b"/") { b"/" } else { b"." })?;
        for name in path.split(|byte| *byte == b'/').filter(|name| !name.is_empty()) {
            let entry = self.create_entry(directory, name)?;
            directory = match self.follow_links(entry)? {
                Target::Entry(entry) => entry.open(DIRECTORY_FLAGS, Mode::empty())?,
                Target::Descriptor(fd, _) => fd,
            };
        }
        Ok(directory)
    }

    fn follow_links(&mut self, mut entry: Entry) -> Result<Target> {
        while let Ok(link) = fs::readlinkat(&entry.parent, entry.bare_name(), Vec::new()) {
            self.link_count += 1;
            if self.link_count > MAX_LINKS {
                return Err(Errno::LOOP);
            }
            let link = if entry.path == Path::new("/proc/self") {
                self.caller.get_process_id()?.to_string().into_bytes()
            } else if entry.path == Path::new("/proc/thread-self") {
                format!("{}/task/{}", self.caller.get_process_id()?, self.caller.thread_id).into_bytes()
            } else if entry.path.parent() != Some(Path::new("/proc")) && is_procfs(&entry.parent)? {
                // Another mount of procfs could name the supervisor by a pid that the check does not know.
                if !entry.path.starts_with("/proc") {
                    return Err(Errno::ACCESS);
                }
                let flags = OFlags::PATH | OFlags::CLOEXEC;
                return self.describe_descriptor(fs::openat(
                    &entry.parent,
                    entry.bare_name(),
                    flags,
                    Mode::empty(),
                )?);
            } else {
                link.into_bytes()
            };
            entry = self.find_entry_in(entry.parent.as_fd(), &link)?;
        }
        Ok(Target::Entry(entry))
    }
}

fn is_procfs(directory: &OwnedFd) -> Result<bool> {
    Ok(fs::fstatfs(directory)?.f_type == fs::PROC_SUPER_MAGIC)
}

fn trim_trailing_slashes(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|byte| *byte != b'/').map_or(0, |index| index + 1)]
}
