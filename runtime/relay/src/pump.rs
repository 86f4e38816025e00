//! Copies bytes between two connections, with a thread for each direction.
//!
//! A connection is reset unless its direction has ended in order, even if this process is killed. So a peer never
//! mistakes an interrupted transfer for a complete one.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt;

use crate::inspect::Inspector;
use crate::splice::SplicePipe;

const MIN_BUFFER_BYTES: usize = 2 << 10;
/// A buffer grows to this size only if reads keep filling it. The direction then counts as a bulk transfer.
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// After this a direction returns its pipe.
const BULK_IDLE_TIMEOUT: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// Probes tell a client that has exited from one that has only closed its sending side.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(30);
const STACK_BYTES: usize = 64 << 10;

pub enum Transfer {
    Continued,
    /// The source has ended, or the destination has closed.
    Ended,
}

struct Direction<'a> {
    source: &'a TcpStream,
    destination: &'a TcpStream,
    inspector: Option<Inspector>,
    is_aborted: &'a AtomicBool,
}

/// Returns when both directions have ended. `inspector` sees what `client` sends before it is forwarded.
pub fn join_streams(client: &TcpStream, server: &TcpStream, inspector: Option<Inspector>) -> io::Result<()> {
    for stream in [client, server] {
        stream.set_nodelay(true)?;
        reset_on_close(stream);
    }
    sockopt::set_socket_keepalive(client, true)?;
    sockopt::set_tcp_keepidle(client, KEEPALIVE_INTERVAL)?;
    let is_aborted = &AtomicBool::new(false);
    let download = Direction { source: server, destination: client, inspector: None, is_aborted };
    thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || download.copy_stream())?;
        Direction { source: client, destination: server, inspector, is_aborted }.copy_stream();
        Ok(())
    })
}

pub fn reset_on_close(stream: &TcpStream) {
    let _ = sockopt::set_socket_linger(stream, Some(Duration::ZERO));
}

impl Direction<'_> {
    fn copy_stream(mut self) {
        if self.copy_until_end().is_err() {
            self.is_aborted.store(true, SeqCst);
            // This wakes the other direction.
            let _ = self.destination.shutdown(Shutdown::Read);
        } else if !self.is_aborted.load(SeqCst) {
            let _ = sockopt::set_socket_linger(self.destination, None);
            let _ = self.destination.shutdown(Shutdown::Write);
        }
    }

    /// Fails for an error of the source, or a refusal. What a closed destination has sent is still to be delivered.
    fn copy_until_end(&mut self) -> io::Result<()> {
        let (mut buffer, mut pipe) = (vec![0; MIN_BUFFER_BYTES], None);
        while !self.is_aborted.load(SeqCst) {
            let mut sockets =
                [PollFd::new(self.source, PollFlags::IN), PollFd::new(self.destination, PollFlags::empty())];
            let timeout = pipe.is_some().then_some(&BULK_IDLE_TIMEOUT);
            if rustix::io::retry_on_intr(|| poll(&mut sockets, timeout))? == 0 {
                pipe = None;
                continue;
            }
            let transfer = match &pipe {
                _ if sockets[0].revents().is_empty() => Transfer::Ended,
                Some(pipe) => SplicePipe::move_bytes(pipe, self.source, self.destination)?,
                None => self.copy_chunk(&mut buffer, &mut pipe)?,
            };
            if let Transfer::Ended = transfer {
                break;
            }
        }
        Ok(())
    }

    /// Sets `pipe` once a bulk transfer needs no more inspection.
    fn copy_chunk(&mut self, buffer: &mut Vec<u8>, pipe: &mut Option<SplicePipe>) -> io::Result<Transfer> {
        let length = self.source.read(buffer)?;
        if let Some(inspector) = &mut self.inspector {
            let verdict = if length == 0 {
                inspector.inspect_end()
            } else {
                inspector.inspect_bytes(&buffer[..length])
            };
            if let Err(target) = verdict {
                crate::report_refusal(&target);
                return Err(io::ErrorKind::PermissionDenied.into());
            }
        }
        self.inspector.take_if(|inspector| inspector.is_finished());
        if length == 0 || self.destination.write_all(&buffer[..length]).is_err() {
            return Ok(Transfer::Ended);
        }
        if length == MAX_BUFFER_BYTES && self.inspector.is_none() {
            *pipe = SplicePipe::acquire();
        } else if length == buffer.len() && length < MAX_BUFFER_BYTES {
            *buffer = vec![0; 2 * length];
        }
        Ok(Transfer::Continued)
    }
}
