//! Inspects files without following symbolic links.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::PathBuf;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

/// Equal for the names of one file, until it is written. Inode numbers alone are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileIdentity {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileStatus {
    pub identity: FileIdentity,
    /// The type and the permissions.
    pub raw_mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub link_count: u64,
    pub changed_ns: u64,
}

impl FileStatus {
    pub fn get_type(&self) -> FileType {
        FileType::from_raw_mode(self.raw_mode)
    }

    pub fn get_inode(&self) -> (u64, u64) {
        (self.identity.device, self.identity.inode)
    }

    pub fn has_hard_links(&self) -> bool {
        self.link_count > 1 && !self.get_type().is_dir()
    }
}

/// `None` if the name does not exist, or is a socket, which cannot be restored.
#[allow(clippy::unnecessary_cast, reason = "the field types differ between architectures")]
pub fn read_status(parent: BorrowedFd, name: &OsStr) -> Result<Option<FileStatus>> {
    let stat = match fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => return Ok(None),
        stat => stat?,
    };
    let to_ns = |seconds: u64, ns: u64| seconds.wrapping_mul(1_000_000_000).wrapping_add(ns);
    let status = FileStatus {
        identity: FileIdentity {
            device: stat.st_dev as u64,
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            modified_ns: to_ns(stat.st_mtime as u64, stat.st_mtime_nsec as u64),
        },
        raw_mode: stat.st_mode,
        uid: stat.st_uid,
        gid: stat.st_gid,
        link_count: stat.st_nlink as u64,
        changed_ns: to_ns(stat.st_ctime as u64, stat.st_ctime_nsec as u64),
    };
    Ok((status.get_type() != FileType::Socket).then_some(status))
}

/// Works on an `O_PATH` descriptor, unlike `fchmod`.
pub fn set_mode(file: impl AsFd, raw_mode: u32) -> Result<()> {
    fs::chmod(format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()), Mode::from_raw_mode(raw_mode))
}

/// Opens a regular file. If its mode denies that to its owner, the mode is changed for the duration of the call.
pub fn open_for_reading(parent: BorrowedFd, name: &OsStr) -> Result<File> {
    let open = |flags| fs::openat(parent, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    let file = match open(OFlags::NONBLOCK | OFlags::NOATIME) {
        // Only the owner may leave the access time unchanged.
        Err(Errno::PERM) => open(OFlags::NONBLOCK),
        Err(Errno::ACCESS) => {
            let location = open(OFlags::PATH)?;
            let raw_mode = fs::fstat(&location)?.st_mode;
            set_mode(&location, raw_mode | Mode::RUSR.bits())?;
            let file = open(OFlags::NONBLOCK);
            set_mode(&location, raw_mode).and(file)
        }
        file => file,
    };
    file.map(File::from)
}

/// Walks all of `roots`, which only hard links make necessary: a file does not list its names.
pub fn find_files(roots: &[PathBuf], predicate: impl Fn(&FileStatus) -> bool) -> Vec<(PathBuf, FileStatus)> {
    let entries =
        roots.iter().flat_map(|root| walkdir::WalkDir::new(root).follow_root_links(false)).flatten();
    let inspect = |entry: walkdir::DirEntry| {
        let status = read_status(CWD, entry.path().as_os_str()).ok()?.filter(&predicate)?;
        Some((entry.into_path(), status))
    };
    entries.filter(|entry| !entry.file_type().is_dir()).filter_map(inspect).collect()
}
