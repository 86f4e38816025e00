//! Frames over a Unix stream socket, each with its descriptors. Never blocks, never raises SIGPIPE.
//!
//! A frame is a header of `length: u32, id: u32, kind: u8, has_fds: u8`, then that many bytes of JSON.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, recvmsg, sendmsg, shutdown,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::CloseOnForkFd;
use crate::model::{Error, OrInternal, Result};

const HEADER_BYTES: usize = 10;
/// A job's standard streams, its data file and its journal.
const MAX_FDS: usize = 5;
const READ_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum FrameKind {
    /// Expects a `Reply` or `Failure` with the same id, unless that is 0.
    Request,
    Reply,
    Failure,
    Notification,
}

#[derive(Debug)]
pub struct Frame {
    pub kind: FrameKind,
    pub id: u32,
    pub body: Vec<u8>,
    pub fds: Vec<OwnedFd>,
}

impl Frame {
    pub fn new(kind: FrameKind, id: u32, body: &impl Serialize) -> Frame {
        let (kind, body) = match serde_json::to_vec(body) {
            Ok(body) => (kind, body),
            // Serialization fails only for a path that is not UTF-8.
            Err(cause) => {
                (FrameKind::Failure, serde_json::json!(Error::invalid(cause.to_string())).to_string().into())
            }
        };
        Frame { kind, id, body, fds: Vec::new() }
    }

    pub fn notification(body: &impl Serialize) -> Frame {
        Frame::new(FrameKind::Notification, 0, body)
    }

    pub fn with_fds(self, fds: impl IntoIterator<Item = OwnedFd>) -> Frame {
        Frame { fds: fds.into_iter().collect(), ..self }
    }

    /// The body, or the error that a `Failure` carries.
    pub fn into_result(self) -> Result<Frame> {
        match self.kind {
            FrameKind::Failure => Err(self.decode()?),
            _ => Ok(self),
        }
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).or_internal("read a message")
    }

    /// The kernel drops descriptors that exceed the receiver's `RLIMIT_NOFILE`.
    pub fn take_fds<const N: usize>(&mut self) -> Result<[OwnedFd; N]> {
        std::mem::take(&mut self.fds)
            .try_into()
            .map_err(|_| Error::internal("a descriptor was not received; the limit on open files is reached"))
    }
}

struct Outgoing {
    bytes: Vec<u8>,
    sent: usize,
    fds: Vec<OwnedFd>,
}

pub struct Stream {
    socket: Arc<CloseOnForkFd>,
    max_frame_bytes: usize,
    inbox: Vec<u8>,
    unread: std::ops::Range<usize>,
    /// One entry for each frame that came with descriptors.
    received_fds: VecDeque<Vec<OwnedFd>>,
    outbox: VecDeque<Outgoing>,
    queued_bytes: usize,
}

impl Stream {
    pub fn new(socket: OwnedFd, max_frame_bytes: usize) -> io::Result<Stream> {
        Ok(Stream {
            socket: Arc::new(CloseOnForkFd::new(socket)?),
            max_frame_bytes,
            inbox: Vec::new(),
            unread: 0..0,
            received_fds: VecDeque::new(),
            outbox: VecDeque::new(),
            queued_bytes: 0,
        })
    }

    pub fn socket(&self) -> &Arc<CloseOnForkFd> {
        &self.socket
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    pub fn queued_fds(&self) -> usize {
        self.outbox.iter().map(|outgoing| outgoing.fds.len()).sum()
    }

    pub fn queue(&mut self, frame: Frame) {
        let has_fds = !frame.fds.is_empty();
        // Descriptors are attached to the first byte of a write, so a frame that has some starts a new write.
        if has_fds || self.outbox.back().is_none_or(|last| last.bytes.len() > READ_BYTES) {
            self.outbox.push_back(Outgoing { bytes: Vec::new(), sent: 0, fds: frame.fds });
        }
        let Some(Outgoing { bytes, .. }) = self.outbox.back_mut() else { return };
        bytes.reserve(HEADER_BYTES + frame.body.len());
        bytes.extend((frame.body.len() as u32).to_le_bytes());
        bytes.extend(frame.id.to_le_bytes());
        bytes.extend([frame.kind as u8, has_fds.into()]);
        bytes.extend(&frame.body);
        self.queued_bytes += HEADER_BYTES + frame.body.len();
    }

    /// Writes until the socket would block. Returns true if the queue is empty. After an error, reads report
    /// EOF.
    pub fn flush(&mut self) -> io::Result<bool> {
        while let Some(next) = self.outbox.front_mut() {
            let fds: Vec<_> = next.fds.iter().map(AsFd::as_fd).collect();
            let mut control_buffer = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
            let mut control = SendAncillaryBuffer::new(&mut control_buffer);
            if !fds.is_empty() {
                control.push(SendAncillaryMessage::ScmRights(&fds));
            }
            let data = [IoSlice::new(&next.bytes[next.sent..])];
            let sent =
                match sendmsg(&self.socket, &data, &mut control, SendFlags::NOSIGNAL | SendFlags::DONTWAIT) {
                    Err(Errno::AGAIN) => return Ok(false),
                    // This user has too many descriptors in flight. Sent without them, only this frame is
                    // rejected.
                    Err(Errno::TOOMANYREFS) if !fds.is_empty() => {
                        (next.fds, next.bytes[HEADER_BYTES - 1]) = (Vec::new(), false.into());
                        continue;
                    }
                    sent => sent.inspect_err(|_| _ = shutdown(&self.socket, Shutdown::Both))?,
                };
            next.fds.clear();
            next.sent += sent;
            self.queued_bytes -= sent;
            if next.sent == next.bytes.len() {
                self.outbox.pop_front();
            }
        }
        Ok(true)
    }

    /// Reads once. Returns false if no data was available. EOF is an error.
    pub fn fill(&mut self) -> io::Result<bool> {
        self.reserve_inbox_space();
        let mut control_buffer = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut control = RecvAncillaryBuffer::new(&mut control_buffer);
        let data = &mut [IoSliceMut::new(&mut self.inbox[self.unread.end..])];
        let received =
            match recvmsg(&self.socket, data, &mut control, RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => return Ok(false),
                received => received?,
            };
        if received.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.unread.end += received.bytes;

        let mut fds = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                fds.extend(rights);
            }
        }
        if !fds.is_empty() || received.flags.contains(ReturnFlags::CTRUNC) {
            self.received_fds.push_back(fds);
        }
        // A read stops at the first descriptors, so a conforming peer is at most one batch ahead.
        if self.received_fds.len() > 2 {
            return Err(create_protocol_error("descriptors without a frame"));
        }
        Ok(true)
    }

    fn reserve_inbox_space(&mut self) {
        if self.unread.start > 0 {
            self.inbox.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.unread.is_empty() && self.inbox.len() > READ_BYTES {
            self.inbox = Vec::new();
        }
        // Grows with what has arrived, not with what a header claims.
        if self.unread.end == self.inbox.len() {
            self.inbox.resize((2 * self.inbox.len()).max(READ_BYTES), 0);
        }
    }

    pub fn next_frame(&mut self) -> io::Result<Option<Frame>> {
        let Some((header, rest)) = self.inbox[self.unread.clone()].split_first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let [l0, l1, l2, l3, i0, i1, i2, i3, kind, has_fds] = *header;
        let length = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
        let kind =
            FrameKind::from_repr(kind).ok_or_else(|| create_protocol_error("an unknown kind of frame"))?;
        if length > self.max_frame_bytes {
            return Err(create_protocol_error("a frame over the size limit"));
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let fds = match has_fds {
            0 => Vec::new(),
            _ => self
                .received_fds
                .pop_front()
                .ok_or_else(|| create_protocol_error("a frame without its descriptors"))?,
        };
        self.unread.start += HEADER_BYTES + length;
        Ok(Some(Frame { kind, id: u32::from_le_bytes([i0, i1, i2, i3]), body: body.to_vec(), fds }))
    }

    /// Flushes the queue, blocking until the socket is writable.
    pub fn send_all(&mut self) -> io::Result<()> {
        while !self.flush()? {
            self.wait(PollFlags::OUT, None)?;
        }
        Ok(())
    }

    /// Waits for a frame. Times out after `seconds` without data.
    pub fn receive(&mut self, seconds: Option<i64>) -> io::Result<Frame> {
        loop {
            if let Some(frame) = self.next_frame()? {
                return Ok(frame);
            }
            self.wait(PollFlags::IN, seconds)?;
            self.fill()?;
        }
    }

    fn wait(&self, flags: PollFlags, seconds: Option<i64>) -> io::Result<()> {
        let timeout = seconds.map(|tv_sec| Timespec { tv_sec, tv_nsec: 0 });
        match rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.socket, flags)], timeout.as_ref()))? {
            0 => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(()),
        }
    }
}

fn create_protocol_error(description: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, description)
}
