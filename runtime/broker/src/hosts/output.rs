//! A host's stdout and stderr. They go to its app's log, and their end into the error if the host fails.

use std::os::fd::OwnedFd;

use abilitykit::model::{OrInternal, Result};
use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};

use crate::ids::HostId;
use crate::log_file::LogFile;
use crate::reactor::{Poller, Source};

const TAIL_BYTES: usize = 2000;
const READ_BYTES: usize = 64 << 10;
/// The most that an unprivileged process can make a pipe hold.
const MAX_PIPE_BYTES: usize = 1 << 20;

pub struct HostOutput {
    pipe: Option<OwnedFd>,
    log: LogFile,
    tail: Vec<u8>,
}

impl HostOutput {
    /// Also returns the host's stdout and stderr.
    pub fn new(id: HostId, log: LogFile, poller: &Poller) -> Result<(HostOutput, [OwnedFd; 2])> {
        let create_pipe = || {
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
            rustix::io::ioctl_fionbio(&reader, true)?;
            std::io::Result::Ok((reader, [writer.try_clone()?, writer]))
        };
        let (reader, writers) = create_pipe().or_internal("create a pipe")?;
        poller.register(&reader, Source::HostOutput(id), EventFlags::IN)?;
        Ok((HostOutput { pipe: Some(reader), log, tail: Vec::new() }, writers))
    }

    /// True if there may be more to read.
    pub fn read_chunk(&mut self) -> bool {
        let mut bytes = Vec::with_capacity(READ_BYTES);
        match self
            .pipe
            .as_ref()
            .map(|pipe| rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut bytes)))
        {
            Some(Ok(1..)) => {}
            Some(Err(Errno::AGAIN)) => return false,
            _ => {
                self.pipe = None;
                return false;
            }
        }
        self.tail.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.append_to_log(&bytes);
        true
    }

    pub fn drain_pipe(&mut self) {
        (0..MAX_PIPE_BYTES / READ_BYTES).all(|_| self.read_chunk());
    }

    /// A full disk must not stop an agent, so output that cannot be written is dropped.
    pub fn append_to_log(&mut self, bytes: &[u8]) {
        let _ = self.log.append(bytes);
    }

    /// A suffix for an error's detail; empty if the host has printed nothing.
    pub fn format_tail(&self) -> String {
        match String::from_utf8_lossy(&self.tail).trim() {
            "" => String::new(),
            tail => format!("; its last output:\n{tail}"),
        }
    }
}
