//! Ordered text messages between two processes, bypassing the broker.
//!
//! The bytes go through a shared ring. A socket pair carries wakeups, which are sent only to a sleeping peer,
//! so a single message is sent immediately and a burst costs one system call. Its hang-up reports the peer's
//! exit.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socketpair};

pub use super::ring::WriteShutdownHandle;
use super::{CloseOnForkFd, Spinner, ring};
use crate::model::{Code, Result};

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The maximum size of the queue behind a full ring.
pub const MAX_BACKLOG_BYTES: usize = 64 << 20;
/// Buffers up to this size are kept for the next message.
const MAX_RETAINED_BYTES: usize = 2 << 20;
/// A long message is published in parts of this size, so that the two sides copy at the same time.
const PART_BYTES: usize = 16 << 10;
/// How long a long message waits for space in the ring. It covers the wake-up of the reader.
const SPACE_TIMEOUT: Duration = Duration::from_micros(200);
/// A header is the message's length, with its kind in the top bits.
const HEADER_BYTES: usize = 4;
const KIND_SHIFT: u32 = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u32)]
pub enum MessageKind {
    Data,
    Auth,
    /// `<id> <JSON>`, where id 0 expects no answer.
    Request,
    /// `<id> <JSON>`.
    Reply,
    /// `<id> <an error as JSON>`.
    Failure,
}

/// The text of a request, a reply or a failure.
pub fn numbered(id: u64, json: &str) -> String {
    format!("{id} {json}")
}

/// Text with a trailing NUL, which C can use without a copy.
#[derive(Clone, Copy, Debug)]
pub struct NulTerminatedStr<'a>(&'a str);

impl<'a> NulTerminatedStr<'a> {
    pub fn new(text: &'a mut String) -> Self {
        text.push('\0');
        NulTerminatedStr(text)
    }

    pub fn as_str(self) -> &'a str {
        &self.0[..self.0.len() - 1]
    }

    /// Undoes [`numbered`].
    pub fn as_numbered(self) -> Option<(u64, &'a str)> {
        let (id, json) = self.as_str().split_once(' ')?;
        Some((id.parse().ok()?, json))
    }

    pub fn as_ptr(self) -> *const std::ffi::c_char {
        self.0.as_ptr().cast()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Caller,
    Host,
}

/// One side's wakeup socket and shared memory.
pub type End = [OwnedFd; 2];

pub fn pair() -> io::Result<(End, End)> {
    let (caller_socket, host_socket) =
        socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let memory = ring::create()?;
    Ok(([caller_socket, memory.try_clone()?], [host_socket, memory]))
}

pub fn open([socket, memory]: End, side: Side) -> io::Result<(WakeupSocket, Sender, Receiver)> {
    let wakeup = WakeupSocket(Arc::new(CloseOnForkFd::new(socket)?));
    let (writer, reader) = ring::open(memory, side == Side::Caller)?;
    Ok((
        wakeup.clone(),
        Sender {
            ring: writer,
            wakeup: wakeup.clone(),
            backlog: VecDeque::new(),
            space_spinner: Spinner::new(SPACE_TIMEOUT),
        },
        Receiver { ring: reader, wakeup, expected: None, message: Vec::new() },
    ))
}

#[derive(Clone)]
pub struct WakeupSocket(pub Arc<CloseOnForkFd>);

impl WakeupSocket {
    fn notify_peer(&self) {
        // If the socket is full a wakeup is already pending, and the next read detects a closed one.
        let _ = send(&self.0, &[0], SendFlags::NOSIGNAL | SendFlags::DONTWAIT);
    }

    /// Consumes pending wakeups. Returns false once the peer has disconnected.
    pub fn answer(&self) -> bool {
        matches!(recv(&self.0, &mut [0; 256], RecvFlags::DONTWAIT), Ok((1.., _)) | Err(Errno::AGAIN))
    }
}

pub struct Sender {
    ring: ring::Writer,
    wakeup: WakeupSocket,
    backlog: VecDeque<u8>,
    space_spinner: Spinner,
}

impl Sender {
    /// What does not fit the ring waits for [`Sender::flush`], which is due whenever the wakeup socket is readable.
    pub fn send(&mut self, kind: MessageKind, text: &str) -> Result<()> {
        if text.len() > MAX_MESSAGE_BYTES {
            let detail = format!("the message is {} bytes; the limit is {MAX_MESSAGE_BYTES}", text.len());
            return Err(Code::SendFailed.with_detail(detail));
        }
        // A `Failure` is exempt, because it may be what reports the full queue to the caller.
        if self.backlog.len() + text.len() > MAX_BACKLOG_BYTES && kind != MessageKind::Failure {
            return Err(Code::SendFailed
                .with_detail("the queue is full, as the peer is not reading; wait with drain"));
        }
        let header = (text.len() as u32 | (kind as u32) << KIND_SHIFT).to_le_bytes();
        for bytes in [&header, text.as_bytes()] {
            let remainder = if self.backlog.is_empty() { self.write_parts(bytes) } else { bytes };
            if !remainder.is_empty() {
                self.backlog.extend(remainder);
            }
        }
        self.flush();
        Ok(())
    }

    /// Returns what did not fit. Waiting briefly for an active reader saves a copy and the I/O thread's wake-ups.
    fn write_parts<'a>(&mut self, mut bytes: &'a [u8]) -> &'a [u8] {
        loop {
            let written = self.ring.write(&bytes[..bytes.len().min(PART_BYTES)]);
            bytes = &bytes[written..];
            if bytes.is_empty() {
                return bytes;
            }
            self.publish();
            let Sender { ring, space_spinner, .. } = self;
            if written == 0
                && (bytes.len() < PART_BYTES || !space_spinner.wait(|| ring.has_free_space(), || false))
            {
                return bytes;
            }
        }
    }

    pub fn flush(&mut self) {
        while !self.backlog.is_empty() {
            let written = self.ring.write(self.backlog.as_slices().0);
            self.backlog.drain(..written);
            if written == 0 && self.ring.request_wakeup_on_space() {
                break;
            }
            if self.backlog.is_empty() {
                self.backlog.clear();
                self.backlog.shrink_to(MAX_RETAINED_BYTES);
            }
        }
        self.publish();
        self.ring.set_has_backlog(!self.backlog.is_empty());
    }

    fn publish(&self) {
        if self.ring.publish() {
            self.wakeup.notify_peer();
        }
    }

    pub fn is_reader_closed(&self) -> bool {
        self.ring.is_reader_closed()
    }

    pub fn backlog(&self) -> usize {
        self.backlog.len()
    }

    /// The bytes in the ring that the peer has not received. The backlog is not included.
    pub fn count_unread_bytes(&self) -> usize {
        self.ring.count_unread_bytes()
    }

    /// Tells the peer that nothing follows what is in the ring. Any backlog is dropped.
    pub fn finish(&mut self) {
        self.backlog = VecDeque::new();
        self.ring.finish();
        self.wakeup.notify_peer();
    }
}

pub struct Receiver {
    ring: ring::Reader,
    wakeup: WakeupSocket,
    /// The kind and length of the message that is partly here.
    expected: Option<(MessageKind, usize)>,
    message: Vec<u8>,
}

impl Receiver {
    /// Returns the next complete message, if there is one. An error means that the peer wrote invalid data.
    pub fn receive(&mut self) -> io::Result<Option<(MessageKind, NulTerminatedStr<'_>)>> {
        if self.expected.is_none() && self.has_input() {
            self.expected = Some(self.read_header()?);
        }
        let Some((kind, length)) = self.expected else { return Ok(None) };
        let missing = length - self.message.len();
        self.ring.read_into(&mut self.message, missing);
        if self.ring.report_progress() {
            self.wakeup.notify_peer();
        }
        self.expected = (self.message.len() < length).then_some((kind, length));
        if self.expected.is_some() {
            return Ok(None);
        }
        self.message.push(0);
        // The check runs on our own copy, which the peer cannot change afterwards.
        let text = simdutf8::basic::from_utf8(&self.message).map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(Some((kind, NulTerminatedStr(text))))
    }

    fn read_header(&mut self) -> io::Result<(MessageKind, usize)> {
        self.message.clear();
        self.ring.read_into(&mut self.message, HEADER_BYTES);
        let header = u32::from_le_bytes(self.message[..].try_into().map_err(io::Error::other)?);
        self.message.clear();
        match (MessageKind::from_repr(header >> KIND_SHIFT), header as usize & ((1 << KIND_SHIFT) - 1)) {
            (Some(kind), length @ ..=MAX_MESSAGE_BYTES) => {
                self.message.reserve(length + 1);
                Ok((kind, length))
            }
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// Ends the input at what has arrived, and fails the peer's later sends even if it is too busy to notice.
    pub fn refuse_more(&mut self) {
        self.ring.refuse_more();
    }

    pub fn has_partial_message(&self) -> bool {
        self.expected.is_some()
    }

    fn bytes_needed(&self) -> usize {
        if self.has_partial_message() { 1 } else { HEADER_BYTES }
    }

    /// Whether [`Receiver::receive`] can make progress.
    pub fn has_input(&mut self) -> bool {
        let needed = self.bytes_needed();
        self.ring.available(needed) >= needed
    }

    /// Suppresses the peer's wakeups until the next [`Receiver::sleep`].
    pub fn wake(&self) {
        self.ring.wake();
    }

    /// Requests a wakeup for the next input. Returns false if input has arrived meanwhile.
    pub fn sleep(&mut self) -> bool {
        if self.expected.is_none() && self.message.capacity() > MAX_RETAINED_BYTES {
            self.message = Vec::new();
        }
        self.ring.sleep(self.bytes_needed())
    }

    /// Whether the peer has sent anything that [`Receiver::receive`] has not returned.
    pub fn has_undelivered_input(&self) -> bool {
        self.expected.is_some() || self.ring.is_behind()
    }

    /// Call it before [`Receiver::has_input`], or the last message may be missed.
    pub fn peer_finished(&self) -> bool {
        self.ring.writer_finished()
    }
}
