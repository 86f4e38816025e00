//! A namespace that several supervisors share, although the broker can neither create nor enter it.
//!
//! The first supervisor to arrive creates the namespace and queues its descriptor in a socket pair. The others
//! peek at that message, which duplicates the descriptor and leaves it queued.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use rustix::fs::{FlockOperation, MemfdFlags, fcntl_lock, memfd_create};
use rustix::net::RecvFlags;

use crate::connection_listener::{receive_fds, send_fds};

pub struct SharedNamespace {
    sender: OwnedFd,
    receiver: OwnedFd,
    /// Locked by the supervisor that is creating the namespace.
    creation_lock: OwnedFd,
    /// The sharing supervisors publish their jobs' Unix sockets as locks on this file.
    pub(crate) socket_table: OwnedFd,
}

impl SharedNamespace {
    pub fn new() -> io::Result<SharedNamespace> {
        let (sender, receiver) = UnixDatagram::pair()?;
        Ok(SharedNamespace {
            sender: sender.into(),
            receiver: receiver.into(),
            creation_lock: memfd_create("creation-lock", MemfdFlags::CLOEXEC)?,
            socket_table: memfd_create("socket-table", MemfdFlags::CLOEXEC)?,
        })
    }

    /// The descriptors to send with a frame.
    pub fn duplicate_fds(&self) -> io::Result<Vec<OwnedFd>> {
        [&self.sender, &self.receiver, &self.creation_lock, &self.socket_table]
            .map(OwnedFd::try_clone)
            .into_iter()
            .collect()
    }

    /// A frame without descriptors gives a namespace that nothing else shares.
    pub(crate) fn from_fds(fds: Vec<OwnedFd>) -> io::Result<SharedNamespace> {
        match <[OwnedFd; 4]>::try_from(fds) {
            Ok([sender, receiver, creation_lock, socket_table]) => {
                Ok(SharedNamespace { sender, receiver, creation_lock, socket_table })
            }
            Err(fds) if fds.is_empty() => SharedNamespace::new(),
            Err(_) => Err(io::Error::from_raw_os_error(libc::EMFILE)),
        }
    }

    /// Joins the namespace, or has `create` move this process into a new one. `kind` is its name in `/proc/self/ns`.
    pub(crate) fn enter(&self, kind: &str, create: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        fcntl_lock(&self.creation_lock, FlockOperation::LockExclusive)?;
        match receive_fds(&self.receiver, RecvFlags::PEEK | RecvFlags::DONTWAIT) {
            Ok(fds) => {
                let namespace = fds.first().ok_or_else(|| io::Error::from_raw_os_error(libc::EMFILE))?;
                rustix::thread::move_into_link_name_space(namespace.as_fd(), None)?;
            }
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                create()?;
                send_fds(&self.sender, &[File::open(format!("/proc/self/ns/{kind}"))?.as_fd()])?;
            }
            Err(cause) => return Err(cause),
        }
        Ok(fcntl_lock(&self.creation_lock, FlockOperation::Unlock)?)
    }
}
