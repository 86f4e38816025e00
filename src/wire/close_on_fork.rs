//! File descriptors that are safe to hold in a host process.
//!
//! They never use the numbers 0 to 2, to which the host may write. A forked child closes them immediately, so
//! that it cannot keep a dead parent's sessions alive or a command's stdin open.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// One bit for each descriptor, up to the default `fs.nr_open`. Untouched pages use no memory.
static TRACKED_FDS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
static WORDS_USED: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub struct CloseOnForkFd(OwnedFd);

impl CloseOnForkFd {
    pub fn new(fd: OwnedFd) -> io::Result<CloseOnForkFd> {
        let fd = if fd.as_raw_fd() > 2 { fd } else { rustix::io::fcntl_dupfd_cloexec(&fd, 3)? };
        let number = fd.as_raw_fd() as usize;
        if let Some(word) = TRACKED_FDS.get(number / 64) {
            word.fetch_or(1 << (number % 64), Relaxed);
            WORDS_USED.fetch_max(number / 64 + 1, Relaxed);
        }
        Ok(CloseOnForkFd(fd))
    }

    /// For a second watch on one loop, as epoll takes each descriptor only once.
    pub fn duplicate(&self) -> io::Result<CloseOnForkFd> {
        CloseOnForkFd::new(rustix::io::fcntl_dupfd_cloexec(self, 3)?)
    }

    pub fn nonblocking(fd: OwnedFd) -> io::Result<CloseOnForkFd> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        CloseOnForkFd::new(fd)
    }
}

impl Drop for CloseOnForkFd {
    fn drop(&mut self) {
        let number = self.0.as_raw_fd() as usize;
        if let Some(word) = TRACKED_FDS.get(number / 64) {
            word.fetch_and(!(1 << (number % 64)), Relaxed);
        }
    }
}

impl AsFd for CloseOnForkFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Has each forked child close every [`CloseOnForkFd`] and call `reset_state`, which must make their owners unreachable.
pub fn register_fork_handlers(reset_state: extern "C" fn()) {
    extern "C" fn close_all() {
        for (index, word) in TRACKED_FDS[..WORDS_USED.load(Relaxed)].iter().enumerate() {
            let bits = word.swap(0, Relaxed);
            for bit in (0..64).filter(|bit| bits >> bit & 1 == 1) {
                // SAFETY: the descriptor's owner is leaked by `reset_state`, so it is never used or closed again.
                unsafe { libc::close((index * 64 + bit) as i32) };
            }
        }
    }
    for handler in [close_all, reset_state] {
        // SAFETY: both handlers are async-signal-safe, and the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(handler)) };
    }
}

/// Closes every descriptor from `first` up. For the start of `main`, before anything owns one.
pub fn close_inherited_fds(first: u32) {
    // SAFETY: by the rule above, no Rust value owns these descriptors.
    unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) };
}
