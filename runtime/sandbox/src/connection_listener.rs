//! A confined process's only route to the broker. The supervisor intercepts its `socket` call for our protocol,
//! and requests a connection here.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};

/// The broker's end. It is readable when a confined process is waiting for a connection.
pub struct ConnectionListener(pub OwnedFd);

impl ConnectionListener {
    /// Returns the broker's end of a new connection, and the pid of the process that has the other end.
    pub fn accept_connection(&self) -> io::Result<(OwnedFd, u32)> {
        let pidfd = receive_fds(&self.0, RecvFlags::DONTWAIT)?.pop();
        // The pair is created here, so that the client's peer credentials are the broker's.
        let pair = UnixStream::pair();
        send_fds(&self.0, &Vec::from_iter(pair.iter().map(|(_, client_end)| client_end.as_fd())))?;
        Ok((pair?.0.into(), pidfd.and_then(read_pid).unwrap_or(0)))
    }
}

impl AsFd for ConnectionListener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The supervisor's side. It waits for the broker, so that a connection is never attributed to the next job.
pub fn request_connection(listener: &UnixStream, pidfd: BorrowedFd) -> io::Result<OwnedFd> {
    send_fds(listener, &[pidfd])?;
    receive_fds(listener, RecvFlags::empty())?.pop().ok_or_else(|| io::Error::from_raw_os_error(libc::ENFILE))
}

/// The pid in this process's namespace.
fn read_pid(pidfd: OwnedFd) -> Option<u32> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd())).ok()?;
    info.lines().find_map(|line| line.strip_prefix("Pid:"))?.trim().parse().ok()
}

/// Sends a one-byte message with at most one descriptor.
pub fn send_fds(socket: impl AsFd, fds: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, flags)?;
    Ok(())
}

pub fn receive_fds(socket: impl AsFd, flags: RecvFlags) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        flags | RecvFlags::CMSG_CLOEXEC,
    )?;
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    Ok(fds)
}
