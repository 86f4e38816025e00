//! A non-blocking readiness check.

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Returns those of `events` that are ready, with any hang-up or error.
pub fn poll_readiness(fd: impl AsFd, events: PollFlags) -> rustix::io::Result<PollFlags> {
    let mut poll_fds = [PollFd::new(&fd, events)];
    poll(&mut poll_fds, Some(&Timespec::default())).map(|_| poll_fds[0].revents())
}
