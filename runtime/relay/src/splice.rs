//! Moves bytes between two sockets without copying them.

use std::io;
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rustix::io::retry_on_intr;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};

use crate::pump::Transfer;

const PIPE_BYTES: usize = 1 << 20;
/// All of a user's pipes share 64 MiB by default, and beyond that the user's other programs get tiny ones.
const MAX_PIPES: usize = 4;

static PIPE_COUNT: AtomicUsize = AtomicUsize::new(0);

pub struct SplicePipe {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl SplicePipe {
    /// Returns `None` if no large pipe is available.
    pub fn acquire() -> Option<SplicePipe> {
        if PIPE_COUNT.load(Relaxed) >= MAX_PIPES {
            return None;
        }
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC).ok()?;
        let (pipe, previous_count) = (SplicePipe { reader, writer }, PIPE_COUNT.fetch_add(1, Relaxed));
        (previous_count < MAX_PIPES && fcntl_setpipe_size(&pipe.writer, PIPE_BYTES).is_ok()).then_some(pipe)
    }

    /// Moves what `source` has received. The error is that of `source`.
    pub fn move_bytes(&self, source: &TcpStream, destination: &TcpStream) -> io::Result<Transfer> {
        let flags = SpliceFlags::empty();
        let mut remaining_bytes =
            retry_on_intr(|| splice(source, None, &self.writer, None, PIPE_BYTES, flags))?;
        while remaining_bytes > 0
            && let Ok(length @ 1..) =
                retry_on_intr(|| splice(&self.reader, None, destination, None, remaining_bytes, flags))
        {
            remaining_bytes -= length;
            if remaining_bytes == 0 {
                return Ok(Transfer::Continued);
            }
        }
        Ok(Transfer::Ended)
    }
}

impl Drop for SplicePipe {
    fn drop(&mut self) {
        PIPE_COUNT.fetch_sub(1, Relaxed);
    }
}
