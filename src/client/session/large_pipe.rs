//! Enlarges the pipe of a command with much output.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const DEFAULT_BYTES: usize = 64 << 10;
const LARGE_BYTES: usize = 1 << 20;
/// Pipe memory has a per-user quota (`pipe-user-pages-soft`), beyond which all of that user's new pipes are
/// minimal.
const MAX_LARGE_PIPES: usize = 8;

static LARGE_PIPES: AtomicUsize = AtomicUsize::new(0);

/// One of the `MAX_LARGE_PIPES` large pipes of the process.
pub struct LargePipePermit(());

impl LargePipePermit {
    pub fn try_acquire(pipe: impl AsFd, count: usize) -> Option<LargePipePermit> {
        let take = |taken| (count >= DEFAULT_BYTES / 2 && taken < MAX_LARGE_PIPES).then_some(taken + 1);
        LARGE_PIPES.try_update(Relaxed, Relaxed, take).ok()?;
        // On failure the pipe keeps its default size.
        let _ = rustix::pipe::fcntl_setpipe_size(pipe, LARGE_BYTES);
        Some(LargePipePermit(()))
    }
}

impl Drop for LargePipePermit {
    fn drop(&mut self) {
        LARGE_PIPES.fetch_sub(1, Relaxed);
    }
}
