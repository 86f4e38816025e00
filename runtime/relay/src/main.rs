//! The network relay of one sandbox. It runs confined, in the host's network, and parses what the supervisor must
//! not: DNS answers, and what passes through a connection. Its argument, if any, is the DNS server to use.

mod inspect;
mod proxy;
mod pump;
mod resolver;
mod splice;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abilitykit::wire::protocol::MAX_REQUEST_BYTES;
use abilitykit::wire::{Frame, Stream, poll_readiness};
use abilitykit_sandbox::network::{ConnectRequest, RelayRequest, RelayResult, Target, receive_fds};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use self::inspect::Inspector;
use self::proxy::Proxy;

/// Further requests fail at once.
const MAX_CONNECTIONS: usize = 2048;
const MAX_DIALLED_ADDRESSES: usize = 4;
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT_SECONDS: i64 = 60;
/// How long connections may take to deliver what the job wrote before its sandbox ended.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// `getaddrinfo` needs most of it.
const STACK_BYTES: usize = 256 << 10;

fn main() -> io::Result<()> {
    let dns_server =
        std::env::args().nth(1).map(|server| server.parse()).transpose().map_err(io::Error::other)?;
    let connection_counter = Arc::new(());
    loop {
        let socket = match receive_fds(io::stdin(), RecvFlags::empty()) {
            // The supervisor has exited without reading a refusal. Its requests are still queued.
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionReset => continue,
            fds => fds?.pop(),
        };
        match socket {
            Some(socket) if Arc::strong_count(&connection_counter) <= MAX_CONNECTIONS => {
                let counted = connection_counter.clone();
                let serve = move || drop((serve_request(socket, dns_server), counted));
                let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve);
            }
            None if poll_readiness(io::stdin(), PollFlags::IN)?.contains(PollFlags::HUP) => break,
            _ => {}
        }
    }
    let deadline = Instant::now() + DRAIN_TIMEOUT;
    while Arc::strong_count(&connection_counter) > 1 && Instant::now() < deadline {
        std::thread::sleep(DRAIN_POLL_INTERVAL);
    }
    Ok(())
}

fn serve_request(socket: OwnedFd, dns_server: Option<SocketAddr>) -> io::Result<()> {
    let mut stream = Stream::new(socket, MAX_REQUEST_BYTES)?;
    let mut frame = stream.receive(Some(REQUEST_TIMEOUT_SECONDS))?;
    match frame.decode().map_err(io::Error::other)? {
        RelayRequest::Resolve(host) => {
            stream.queue(Frame::notification(&RelayResult::Ok(resolver::resolve_host(&host, dns_server))));
            stream.send_all()
        }
        RelayRequest::Connect(request) => serve_connection(stream, request),
        RelayRequest::Listen(port) => {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
            stream.queue(create_reply(&listener).with_fds(listener.map(OwnedFd::from)));
            stream.send_all()
        }
        RelayRequest::Join => {
            drop(stream);
            let [first, second] = frame.take_fds().map_err(io::Error::other)?.map(TcpStream::from);
            pump::join_streams(&first, &second, None)
        }
    }
}

fn serve_connection(
    mut stream: Stream,
    ConnectRequest { target, addresses, name_check }: ConnectRequest,
) -> io::Result<()> {
    let server = dial_target(&target, &addresses);
    stream.queue(create_reply(&server));
    // The supervisor may not be waiting for the reply, and what it has sent stays readable.
    let _ = stream.send_all();
    let [client] = stream
        .receive(Some(REQUEST_TIMEOUT_SECONDS))?
        .take_fds()
        .map_err(io::Error::other)?
        .map(TcpStream::from);
    drop(stream);
    let server = server.inspect_err(|_| pump::reset_on_close(&client))?;
    pump::join_streams(&client, &server, name_check.map(|check| Inspector::new(check, target.port)))
}

fn dial_target(target: &Target, addresses: &[IpAddr]) -> io::Result<TcpStream> {
    let proxy = Proxy::select(target, addresses, |name| std::env::var(name).ok());
    let tunnel = match proxy {
        Ok(None) => {
            return dial_first(addresses.iter().map(|address| SocketAddr::new(*address, target.port)));
        }
        Ok(Some(proxy)) => {
            open_tunnel(&proxy, target).map_err(|cause| format!("proxy {}: {cause}", proxy.authority))
        }
        Err(cause) => Err(cause),
    };
    // The command does not know about the proxy, so an `errno` alone would not explain the failure.
    tunnel.map_err(|cause| {
        report_refusal(&format!("{target} ({cause})"));
        Errno::CONNREFUSED.into()
    })
}

fn open_tunnel(proxy: &Proxy, target: &Target) -> io::Result<TcpStream> {
    let stream = dial_first(proxy.authority.to_socket_addrs()?)?;
    stream.set_read_timeout(Some(DIAL_TIMEOUT))?;
    match proxy.request_tunnel(&stream, target)? {
        200..300 => stream.set_read_timeout(None).map(|()| stream),
        status_code => Err(io::Error::other(format!("status {status_code}"))),
    }
}

fn dial_first(addresses: impl Iterator<Item = SocketAddr>) -> io::Result<TcpStream> {
    let mut server = Err(Errno::HOSTUNREACH.into());
    for address in addresses.take(MAX_DIALLED_ADDRESSES) {
        server = server.or_else(|_: io::Error| TcpStream::connect_timeout(&address, DIAL_TIMEOUT));
    }
    server
}

/// The supervisor records it as a denial.
fn report_refusal(target: &str) {
    let _ = rustix::net::send(io::stdin(), target.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
}

fn create_reply<T>(result: &io::Result<T>) -> Frame {
    let get_errno = |error: &io::Error| Errno::from_io_error(error).unwrap_or(Errno::TIMEDOUT).raw_os_error();
    Frame::notification(&result.as_ref().map(drop).map_err(get_errno))
}
