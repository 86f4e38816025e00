//! The credentials of a Unix socket's peer.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

/// The pid is 0 for a process in a PID namespace that we cannot see, which rustix's type cannot hold.
pub fn get_peer_credentials(socket: impl AsFd) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (fd, mut size) = (socket.as_fd().as_raw_fd(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes, and any bytes are a valid `ucred`.
    match unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}
