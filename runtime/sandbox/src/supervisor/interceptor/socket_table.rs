//! The Unix sockets that the job has bound, and those of the sandboxes that it shares a network namespace with.
//!
//! Each supervisor publishes a socket as a lock on one byte of a shared file, so the kernel withdraws the entries
//! of a supervisor that dies.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::{AsFd, OwnedFd};

use rustc_hash::FxHashMap;
use rustix::fs::{FlockOperation, fcntl_lock, fstat};
use rustix::io::{Errno, Result};

use crate::supervisor::sys;

/// Bound sockets whose files still exist.
const MAX_SOCKETS: usize = 4096;

pub struct SocketTable {
    shared_file: OwnedFd,
    /// By lock offset. Holding the file keeps its inode number from being reused.
    own_sockets: FxHashMap<i64, OwnedFd>,
    /// Starts every abstract name, which separates them from those of the host.
    pub abstract_prefix: String,
}

impl SocketTable {
    pub fn new(shared_file: OwnedFd) -> Result<SocketTable> {
        let status = fstat(&shared_file)?;
        let abstract_prefix =
            format!("\0{:016x}/", compute_hash((status.st_ino, status.st_ctime, status.st_ctime_nsec)));
        Ok(SocketTable { shared_file, own_sockets: FxHashMap::default(), abstract_prefix })
    }

    pub fn reserve_entry(&mut self) -> Result<()> {
        if self.own_sockets.len() >= MAX_SOCKETS {
            let is_unlinked =
                |_: &i64, file: &mut OwnedFd| fstat(&*file).is_ok_and(|status| status.st_nlink == 0);
            for (offset, _file) in self.own_sockets.extract_if(is_unlinked) {
                sys::set_byte_lock(self.shared_file.as_fd(), offset, false)?;
            }
        }
        if self.own_sockets.len() < MAX_SOCKETS { Ok(()) } else { Err(Errno::NOBUFS) }
    }

    /// `file` is an `O_PATH` descriptor of the socket's file.
    pub fn insert(&mut self, file: OwnedFd) -> Result<()> {
        let offset = get_lock_offset(&file)?;
        sys::set_byte_lock(self.shared_file.as_fd(), offset, true)?;
        self.own_sockets.insert(offset, file);
        Ok(())
    }

    pub fn contains(&self, file: &OwnedFd) -> Result<bool> {
        let offset = get_lock_offset(file)?;
        Ok(self.own_sockets.contains_key(&offset) || sys::is_byte_locked(self.shared_file.as_fd(), offset)?)
    }

    pub fn clear(&mut self) {
        if !self.own_sockets.is_empty() {
            let _ = fcntl_lock(&self.shared_file, FlockOperation::Unlock);
            self.own_sockets.clear();
        }
    }
}

fn get_lock_offset(file: &OwnedFd) -> Result<i64> {
    let status = fstat(file)?;
    Ok((compute_hash((status.st_dev, status.st_ino)) >> 2) as i64)
}

pub fn compute_hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
