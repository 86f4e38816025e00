//! Encodes a terminal's input, so that a command receives long lines intact, and EOF on every read.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};
use rustix::termios::{LocalModes, tcgetattr};

use crate::wire::poll_readiness;

/// VEOF: it flushes a partial line, and at the start of a line it reads as EOF.
const CONTROL_D: u8 = 4;
/// In canonical mode a terminal drops the bytes of a line beyond 4,095.
const MAX_LINE_BYTES: usize = 4000;
const MIN_EOF_REPEAT_DELAY: Duration = Duration::from_millis(10);
const MAX_EOF_REPEAT_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct PtyInputEncoder {
    line_bytes: usize,
    repeat_delay: Duration,
}

impl PtyInputEncoder {
    pub fn encode_message(&mut self, message: &[u8], master: impl AsFd) -> Vec<u8> {
        let is_canonical =
            tcgetattr(master).is_ok_and(|termios| termios.local_modes.contains(LocalModes::ICANON));
        let mut encoded = Vec::with_capacity(message.len());
        for &byte in message {
            if matches!(byte, b'\n' | b'\r' | CONTROL_D) {
                self.line_bytes = 0;
            } else if is_canonical && self.line_bytes >= MAX_LINE_BYTES {
                encoded.push(CONTROL_D);
                self.line_bytes = 1;
            } else {
                self.line_bytes += 1;
            }
            encoded.push(byte);
        }
        encoded
    }

    pub fn encode_eof(&mut self) -> Vec<u8> {
        self.repeat_delay = (2 * self.repeat_delay).clamp(MIN_EOF_REPEAT_DELAY, MAX_EOF_REPEAT_DELAY);
        vec![CONTROL_D; if std::mem::take(&mut self.line_bytes) > 0 { 2 } else { 1 }]
    }

    pub fn repeat_delay(&self) -> Duration {
        self.repeat_delay
    }

    /// One read consumes an EOF, and a change of the terminal's mode discards it.
    pub fn encode_eof_if_consumed(&mut self, master: impl AsFd) -> Option<Vec<u8>> {
        let eof = self.encode_eof();
        poll_readiness(open_slave(master)?, PollFlags::IN).ok()?.is_empty().then_some(eof)
    }
}

pub fn open_slave(master: impl AsFd) -> Option<OwnedFd> {
    ioctl_tiocgptpeer(master, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).ok()
}
