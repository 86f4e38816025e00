//! Reads a small file that a command can replace by a link, a FIFO or a huge file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

pub const MAX_FILE_BYTES: u64 = 4 << 20;

/// Fails with EFBIG for a file of more than [`MAX_FILE_BYTES`].
pub fn read_bounded_file(path: &Path) -> Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut content = Vec::new();
    File::from(rustix::fs::open(path, flags, Mode::empty())?)
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut content)
        .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
    if content.len() as u64 > MAX_FILE_BYTES { Err(Errno::FBIG) } else { Ok(content) }
}
