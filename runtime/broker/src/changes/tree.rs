//! Access to paths that a command chose. No symbolic link is followed, in any component.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use abilitykit_sandbox::journal::{FileStatus, read_status, set_mode};
use rustix::fs::{self, CWD, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

/// The owner's permissions that a directory needs.
#[derive(Clone, Copy)]
pub enum DirectoryAccess {
    Read = 0o500,
    Write = 0o700,
}

/// A command can leave directories that deny access to their owner. Below `roots`, those get the permissions
/// that are needed until [`Tree::apply_modes`].
pub struct Tree<'a> {
    roots: &'a [PathBuf],
    access: DirectoryAccess,
    /// The directory that was opened last and its ancestors, so that sorted paths need few calls.
    open_directories: Vec<(PathBuf, OwnedFd)>,
    final_modes: BTreeMap<PathBuf, u32>,
}

impl<'a> Tree<'a> {
    pub fn new(roots: &'a [PathBuf], access: DirectoryAccess) -> Tree<'a> {
        Tree { roots, access, open_directories: Vec::new(), final_modes: BTreeMap::new() }
    }

    /// Fails with ENOTDIR if a component is a symbolic link.
    pub fn open_directory(&mut self, path: &Path) -> rustix::io::Result<BorrowedFd<'_>> {
        while self.open_directories.pop_if(|(open, _)| !path.starts_with(open)).is_some() {}
        for name in path.iter().skip(self.open_directories.len()) {
            let (parent_path, parent) =
                self.open_directories.last().map_or((Path::new(""), CWD), |(path, fd)| (path, fd.as_fd()));
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let (path, directory) = (parent_path.join(name), fs::openat(parent, name, flags, Mode::empty())?);
            let (mode, required) = (fs::fstat(&directory)?.st_mode, self.access as u32);
            if mode & required != required
                && self.roots.iter().any(|root| path.starts_with(root))
                && set_mode(&directory, mode | required).is_ok()
            {
                self.final_modes.entry(path.clone()).or_insert(mode);
            }
            self.open_directories.push((path, directory));
        }
        self.open_directories.last().map(|(_, directory)| directory.as_fd()).ok_or(Errno::NOENT)
    }

    /// Returns the directory of `path`, and its name there.
    pub fn open_parent<'p>(&mut self, path: &'p Path) -> rustix::io::Result<(BorrowedFd<'_>, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.open_directory(parent)?, name))
    }

    /// `None` if `path` does not exist, or only through a symbolic link.
    pub fn read_status(&mut self, path: &Path) -> io::Result<Option<FileStatus>> {
        let status = match self.open_parent(path) {
            Ok((parent, name)) => read_status(parent, name)?,
            Err(Errno::NOENT | Errno::NOTDIR) => None,
            Err(cause) => return Err(cause.into()),
        };
        let final_mode = self.final_modes.get(path).copied();
        Ok(status.map(|status| FileStatus { raw_mode: final_mode.unwrap_or(status.raw_mode), ..status }))
    }

    pub fn list_directory(&mut self, path: &Path) -> io::Result<Vec<(OsString, FileType)>> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut entries = Vec::new();
        for entry in Dir::new(fs::openat(self.open_directory(path)?, ".", flags, Mode::empty())?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            entries.extend((name != "." && name != "..").then(|| (name.to_owned(), entry.file_type())));
        }
        Ok(entries)
    }

    /// Removes a directory that is empty apart from sockets, which are not tracked.
    pub fn remove_directory(&mut self, path: &Path) -> io::Result<()> {
        for (name, _) in self.list_directory(path)?.iter().filter(|(_, kind)| *kind == FileType::Socket) {
            fs::unlinkat(self.open_directory(path)?, name, fs::AtFlags::empty())?;
        }
        let (parent, name) = self.open_parent(path)?;
        fs::unlinkat(parent, name, fs::AtFlags::REMOVEDIR)?;
        self.final_modes.remove(path);
        Ok(())
    }

    pub fn defer_directory_mode(&mut self, path: &Path, raw_mode: u32) {
        self.final_modes.insert(path.into(), raw_mode);
    }

    /// Gives each directory its final mode, descendants first.
    pub fn apply_modes(&mut self) -> io::Result<()> {
        let mut result = Ok(());
        while let Some((path, mode)) = self.final_modes.pop_last() {
            let applied = self.open_directory(&path).and_then(|directory| set_mode(directory, mode));
            self.final_modes.remove(&path);
            result = result.and(applied);
        }
        self.open_directories.clear();
        Ok(result?)
    }
}

impl Drop for Tree<'_> {
    fn drop(&mut self) {
        let _ = self.apply_modes();
    }
}
