//! Lets tokio wait on the library's descriptors.

use std::os::fd::{AsFd, OwnedFd};

use abilitykit::model::{OrInternal, Result};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub type Readable = AsyncFd<OwnedFd>;

pub fn watch_readable(fd: impl AsFd) -> Result<Readable> {
    let copy = fd.as_fd().try_clone_to_owned().or_internal("watch a descriptor")?;
    // SAFETY: the `AsyncFd` owns the copy, so it stays open and is never replaced.
    unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) }.or_internal("watch a descriptor")
}
