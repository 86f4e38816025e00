//! The queue of messages for a command's stdin. Used only on the I/O loop, where SIGPIPE is blocked.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{Stat, fstat};
use rustix::io::Errno;

use super::pty_input::{PtyInputEncoder, open_slave};
use crate::client::Reply;
use crate::model::{Code, Result};
use crate::wire::CloseOnForkFd;

const MAX_QUEUED_BYTES: usize = crate::model::command::MAX_STDIN_WRITE_BYTES;
const MAX_QUEUED_MESSAGES: usize = 4096;

/// Replies to send once the session is unlocked.
pub type PendingReplies = Vec<(Reply<()>, Result<()>)>;

#[derive(Default)]
pub struct Stdin {
    pipe: Option<Arc<CloseOnForkFd>>,
    /// Present for a terminal.
    pty_encoder: Option<PtyInputEncoder>,
    closing: bool,
    queue: VecDeque<(Vec<u8>, Reply<()>)>,
    queued_bytes: usize,
    /// How much of the first queued message is in the pipe.
    written_bytes: usize,
}

impl Stdin {
    pub fn new(pipe: Arc<CloseOnForkFd>, is_terminal: bool) -> Self {
        Stdin {
            pipe: Some(pipe),
            pty_encoder: is_terminal.then(PtyInputEncoder::default),
            ..Stdin::default()
        }
    }

    /// The descriptor to wait on, if messages are waiting.
    pub fn get_blocked_pipe(&self) -> Option<&Arc<CloseOnForkFd>> {
        self.pipe.as_ref().filter(|_| !self.queue.is_empty())
    }

    pub fn get_queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub fn stat_reading_end(&self) -> Option<Stat> {
        let pipe = self.pipe.as_ref().filter(|_| !self.closing)?;
        match self.pty_encoder {
            Some(_) => fstat(open_slave(pipe)?).ok(),
            None => fstat(pipe).ok(),
        }
    }

    pub fn write(&mut self, message: Vec<u8>, reply: Reply<()>) -> PendingReplies {
        let cause = if self.pipe.is_none() || self.closing {
            "its stdin is closed"
        } else if self.queue.len() >= MAX_QUEUED_MESSAGES
            || self.queued_bytes + message.len() > MAX_QUEUED_BYTES
        {
            "the queue is full, as the command is not reading"
        } else {
            let encoded = self
                .pty_encoder
                .as_mut()
                .zip(self.pipe.as_ref())
                .map(|(encoder, master)| encoder.encode_message(&message, master));
            return self.enqueue(encoded.unwrap_or(message), reply);
        };
        vec![(reply, Err(Code::WriteFailed.with_detail(cause)))]
    }

    fn enqueue(&mut self, bytes: Vec<u8>, reply: Reply<()>) -> PendingReplies {
        self.queued_bytes += bytes.len();
        self.queue.push_back((bytes, reply));
        self.flush()
    }

    /// Sends EOF after the queued messages.
    pub fn close(&mut self, reply: Reply<()>) -> PendingReplies {
        let was_open = !std::mem::replace(&mut self.closing, true) && self.pipe.is_some();
        if let Some(end) = self.pty_encoder.as_mut().filter(|_| was_open).map(PtyInputEncoder::encode_eof) {
            return self.enqueue(end, reply);
        }
        let mut replies = self.flush();
        replies.push((reply, Ok(())));
        replies
    }

    /// The delay until the next [`Stdin::repeat_eof`], if one is needed.
    pub fn get_eof_repeat_delay(&self) -> Option<Duration> {
        let is_closed = self.closing && self.pipe.is_some() && self.queue.is_empty();
        self.pty_encoder.as_ref().filter(|_| is_closed).map(PtyInputEncoder::repeat_delay)
    }

    pub fn repeat_eof(&mut self) -> PendingReplies {
        let end = self
            .pty_encoder
            .as_mut()
            .zip(self.pipe.as_ref())
            .and_then(|(encoder, master)| encoder.encode_eof_if_consumed(master));
        end.map(|end| self.enqueue(end, Reply::ignored())).unwrap_or_default()
    }

    pub fn flush(&mut self) -> PendingReplies {
        let mut replies = PendingReplies::new();
        while let (Some(pipe), Some((message, _))) = (&self.pipe, self.queue.front()) {
            match rustix::io::write(pipe, &message[self.written_bytes..]) {
                Ok(written) => {
                    self.queued_bytes -= written;
                    self.written_bytes += written;
                    if self.written_bytes == message.len() {
                        self.written_bytes = 0;
                        replies.extend(self.queue.pop_front().map(|(_, reply)| (reply, Ok(()))));
                    }
                }
                Err(Errno::AGAIN) => return replies,
                Err(_) => replies.extend(self.shut_down("the command has closed its stdin")),
            }
        }
        self.close_if_requested();
        replies
    }

    fn close_if_requested(&mut self) {
        self.pipe.take_if(|_| self.closing && self.pty_encoder.is_none());
    }

    pub fn handle_write_timeout(&mut self) -> PendingReplies {
        self.fail_queued("the command is not reading")
    }

    pub fn fail_queued(&mut self, cause: &str) -> PendingReplies {
        self.close_if_requested();
        (self.queued_bytes, self.written_bytes) = (0, 0);
        self.queue.drain(..).map(|(_, reply)| (reply, Err(Code::WriteFailed.with_detail(cause)))).collect()
    }

    pub fn shut_down(&mut self, cause: &str) -> PendingReplies {
        self.pipe = None;
        self.fail_queued(cause)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn eof_is_sent_after_a_write_timeout() {
        let (mut read, write) = std::io::pipe().unwrap();
        let mut stdin = Stdin::new(Arc::new(CloseOnForkFd::nonblocking(write.into()).unwrap()), false);
        assert!(stdin.write(vec![0; MAX_QUEUED_BYTES], Reply::ignored()).is_empty());
        stdin.close(Reply::ignored());
        assert!(matches!(stdin.handle_write_timeout()[..], [(_, Err(_))]));
        rustix::io::ioctl_fionbio(&read, true).unwrap();
        read.read_to_end(&mut Vec::new()).unwrap();
    }
}
