//! The supervisor's requests to its relay.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use abilitykit::client::lock;
use abilitykit::wire::protocol::MAX_REQUEST_BYTES;
use abilitykit::wire::{Frame, Stream, poll_readiness};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::RecvFlags;
use serde::de::DeserializeOwned;

use super::record_network_denial;
use crate::connection_listener::send_fds;
use crate::network::{ConnectRequest, Host, RelayRequest, RelayResult, ResolvedAddress};

/// Above the relay's own timeouts for a lookup or a dial.
const REPLY_TIMEOUT_SECONDS: i64 = 60;
const MAX_TARGET_BYTES: usize = 512;
/// What a job sees if the relay has died.
const RELAY_ERROR: Errno = Errno::NETDOWN;

pub struct RelayClient {
    socket: OwnedFd,
    /// Locked until the refusal in it is recorded.
    refusal_buffer: Mutex<[u8; MAX_TARGET_BYTES]>,
}

impl RelayClient {
    pub fn new(socket: OwnedFd) -> RelayClient {
        RelayClient { socket, refusal_buffer: Mutex::new([0; _]) }
    }

    pub fn resolve_host(&self, host: &Host) -> Result<Vec<ResolvedAddress>> {
        let mut stream = self.send_request(Frame::notification(&RelayRequest::Resolve(host.clone())))?;
        receive_reply(&mut stream).map(|(addresses, _)| addresses)
    }

    /// `accept` provides the command's connection: after the dial has succeeded, if `awaits_dial` is true.
    pub fn connect(
        &self,
        request: ConnectRequest,
        awaits_dial: bool,
        accept: impl FnOnce() -> Result<TcpStream>,
    ) -> Result<()> {
        let mut stream = self.send_request(Frame::notification(&RelayRequest::Connect(request)))?;
        if awaits_dial {
            receive_reply::<()>(&mut stream)?;
        }
        stream.queue(Frame::notification(&()).with_fds([accept()?.into()]));
        stream.send_all().map_err(|_| RELAY_ERROR)
    }

    pub fn listen(&self, port: u16) -> Result<TcpListener> {
        let mut stream = self.send_request(Frame::notification(&RelayRequest::Listen(port)))?;
        let ((), mut fds) = receive_reply(&mut stream)?;
        fds.pop().map(TcpListener::from).ok_or(Errno::MFILE)
    }

    pub fn join(&self, first: TcpStream, second: TcpStream) -> Result<()> {
        self.send_request(Frame::notification(&RelayRequest::Join).with_fds([first.into(), second.into()]))
            .map(drop)
    }

    /// Records the relay's refusals as they arrive, until it exits.
    pub fn watch_refusals(&self) {
        while !self.has_exited()
            && retry_on_intr(|| poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], None)).is_ok()
        {
            self.record_refusals();
        }
    }

    /// When it returns, every refusal that the relay has sent so far is a denial.
    pub fn record_refusals(&self) {
        let mut target = lock(&self.refusal_buffer);
        while let Ok((length @ 1.., _)) =
            rustix::net::recv(&self.socket, &mut target[..], RecvFlags::DONTWAIT)
        {
            record_network_denial(String::from_utf8_lossy(&target[..length]).into(), None);
        }
    }

    pub fn has_exited(&self) -> bool {
        poll_readiness(&self.socket, PollFlags::IN).is_ok_and(|events| events.contains(PollFlags::HUP))
    }

    fn send_request(&self, frame: Frame) -> Result<Stream> {
        let (own_end, relay_end) = UnixStream::pair().map_err(to_errno)?;
        let mut stream = Stream::new(own_end.into(), MAX_REQUEST_BYTES).map_err(to_errno)?;
        while let Err(cause) = send_fds(&self.socket, &[relay_end.as_fd()]) {
            let timeout = Timespec { tv_sec: REPLY_TIMEOUT_SECONDS, tv_nsec: 0 };
            let wait = || poll(&mut [PollFd::new(&self.socket, PollFlags::OUT)], Some(&timeout));
            if cause.kind() != io::ErrorKind::WouldBlock || retry_on_intr(wait)? == 0 {
                return Err(RELAY_ERROR);
            }
        }
        drop(relay_end);
        stream.queue(frame);
        stream.send_all().map_err(|_| RELAY_ERROR)?;
        Ok(stream)
    }
}

fn receive_reply<T: DeserializeOwned>(stream: &mut Stream) -> Result<(T, Vec<OwnedFd>)> {
    let frame = stream.receive(Some(REPLY_TIMEOUT_SECONDS)).map_err(|_| RELAY_ERROR)?;
    match frame.decode::<RelayResult<T>>() {
        Ok(Ok(value)) => Ok((value, frame.fds)),
        Ok(Err(errno @ 1..=libc::EHWPOISON)) if errno != libc::EINTR => Err(Errno::from_raw_os_error(errno)),
        _ => Err(RELAY_ERROR),
    }
}

pub fn to_errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
