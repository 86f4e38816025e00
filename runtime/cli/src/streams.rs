//! Blocking I/O on the standard streams, which another process may have made non-blocking.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

/// Unlike `io::Stdin`, it waits for input instead of failing with `WouldBlock`.
pub struct BlockingStdin;

impl io::Read for BlockingStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        retry_on_would_block(rustix::stdio::stdin(), PollFlags::IN, |fd| rustix::io::read(fd, &mut *buffer))
    }
}

/// Unlike `io::copy`, it forwards each read immediately, and holds no lock on a pipe while it waits.
pub fn copy_stream(source: impl AsFd, destination: impl AsFd) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match retry_on_would_block(source.as_fd(), PollFlags::IN, |source| {
            rustix::io::read(source, &mut buffer)
        })? {
            0 => return Ok(()),
            count => write_all(&destination, &buffer[..count])?,
        }
    }
}

pub fn write_all(destination: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[retry_on_would_block(destination.as_fd(), PollFlags::OUT, |destination| {
            rustix::io::write(destination, bytes)
        })?..];
    }
    Ok(())
}

/// `O_NONBLOCK` belongs to the open file description, which other processes share, so it is never changed here.
fn retry_on_would_block(
    fd: BorrowedFd,
    ready: PollFlags,
    mut transfer: impl FnMut(BorrowedFd) -> rustix::io::Result<usize>,
) -> io::Result<usize> {
    loop {
        match transfer(fd) {
            Err(Errno::AGAIN) => drop(poll(&mut [PollFd::from_borrowed_fd(fd, ready)], None)),
            Err(Errno::INTR) => {}
            result => return Ok(result?),
        }
    }
}

pub fn is_same_file(left: impl AsFd, right: impl AsFd) -> bool {
    let get_identity =
        |fd: BorrowedFd| rustix::fs::fstat(fd).ok().map(|status| (status.st_dev, status.st_ino));
    get_identity(left.as_fd()).is_some_and(|left| Some(left) == get_identity(right.as_fd()))
}
