//! A job's TCP `connect`: to its own loopback, to a stub of the supervisor, or through the relay.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use abilitykit::client::lock;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use serde_json::{Value, json};

use super::super::blocking::Response;
use super::super::listener::Reply;
use super::address::{adapt_address, get_local_address, is_tcp_socket, parse_ip_address};
use super::dns_stub::DNS_PORT;
use super::relay_client::{RelayClient, to_errno};
use super::{JobNetwork, NetworkFilter, STACK_BYTES, record_network_denial};
use crate::network::{ConnectRequest, Host, HostPattern, NameCheck, PROXY_STUB_ADDRESS, Target, Verdict};

/// Not 127.0.0.1, where the listener could take a port that a program is about to bind.
const REDIRECT_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 53, 0, 1);
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds the threads that serve connections to the stubs.
const MAX_JOB_REFERENCES: usize = 4096;

impl NetworkFilter {
    /// Returns `None` if the call can be performed as it is.
    pub fn filter_connect(self: &Arc<Self>, socket: &OwnedFd, address: &[u8]) -> Result<Option<Response>> {
        // Other IP sockets exist only in a private network namespace. AF_UNSPEC disconnects.
        if !is_tcp_socket(socket) || address.starts_with(&[0, 0]) {
            return Ok(None);
        }
        let (address, job) = (parse_ip_address(address).ok_or(Errno::AFNOSUPPORT)?, self.get_job());
        let ip = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
        let target = job.identify_target(Target { host: Host::Address(ip), port: address.port() });
        let verdict = self.spec.network_rules.check_target(&target);
        if verdict != Verdict::Allowed && self.has_private_loopback() && ip.is_loopback() {
            return Ok(None);
        }
        if matches!(rustix::net::getpeername(socket), Ok(Some(_))) {
            return Err(Errno::ISCONN);
        }
        let (filter, socket) = (self.clone(), socket.try_clone().map_err(to_errno)?);
        let is_dns_query = verdict != Verdict::Allowed && target.port == DNS_PORT;
        if !self.has_private_loopback() && (is_dns_query || address == PROXY_STUB_ADDRESS) {
            let serve = if is_dns_query { Self::serve_dns_connection } else { Self::serve_proxy_connection };
            return Ok(Some(Response::Blocking(Box::new(move || {
                filter.start_stub_thread(filter.redirect_socket(&socket)?, job.clone(), serve)?;
                Ok(Reply::Success)
            }))));
        }
        let relay = self.require_relay(&target, verdict)?;
        Ok(Some(Response::Blocking(Box::new(move || {
            let request = filter.authorize_target(&relay, &job, &target, verdict)?;
            // An event loop must not stall for a round trip. Its connection is reset if the dial fails.
            let awaits_dial = !rustix::fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK)
                || request.addresses.iter().any(IpAddr::is_loopback);
            relay.connect(request, awaits_dial, || filter.redirect_socket(&socket)).map(|()| Reply::Success)
        }))))
    }

    fn start_stub_thread(
        self: &Arc<Self>,
        stream: TcpStream,
        job: Arc<JobNetwork>,
        serve: fn(&Self, TcpStream, &JobNetwork) -> Option<()>,
    ) -> Result<()> {
        if Arc::strong_count(&job) > MAX_JOB_REFERENCES {
            return Err(Errno::AGAIN);
        }
        let filter = self.clone();
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        builder.spawn(move || _ = serve(&filter, stream, &job)).map(drop).map_err(|_| Errno::AGAIN)
    }

    /// Records a denial, and fails, if `verdict` refuses `target`.
    pub(super) fn require_relay(&self, target: &Target, verdict: Verdict) -> Result<Arc<RelayClient>> {
        self.relay
            .clone()
            .filter(|_| matches!(verdict, Verdict::Allowed | Verdict::NeedsApproval))
            .ok_or_else(|| {
                record_network_denial(
                    target.to_string(),
                    (verdict != Verdict::Denied).then(|| suggest_lists(target)),
                );
                if self.relay.is_some() { Errno::ACCESS } else { Errno::NETUNREACH }
            })
    }

    /// Fails with EINTR while an approval is pending, so that the caller can cancel the wait or repeat it.
    pub(super) fn authorize_target(
        &self,
        relay: &RelayClient,
        job: &JobNetwork,
        target: &Target,
        verdict: Verdict,
    ) -> Result<ConnectRequest> {
        let needs_approval = verdict == Verdict::NeedsApproval;
        if needs_approval && !job.approvals.poll_approval(&target.to_string()).ok_or(Errno::INTR)? {
            record_network_denial(target.to_string(), Some(suggest_lists(target)));
            return Err(Errno::ACCESS);
        }
        let addresses = self.select_addresses(relay, job, target, needs_approval)?;
        let deny = &self.spec.network_rules.policy.deny;
        let name_check = match &target.host {
            Host::Name(name) => Some(NameCheck::Only(name.clone())),
            Host::Address(_) => (!deny.is_empty()).then(|| NameCheck::Except(deny.clone())),
        };
        Ok(ConnectRequest { target: target.clone(), addresses, name_check })
    }

    fn select_addresses(
        &self,
        relay: &RelayClient,
        job: &JobNetwork,
        target: &Target,
        is_approved: bool,
    ) -> Result<Vec<IpAddr>> {
        let rules = &self.spec.network_rules;
        let cached = lock(&job.names).find_addresses(&target.host);
        let resolved = match cached {
            Some(resolved) => resolved,
            None => {
                let resolved = relay.resolve_host(&target.host)?;
                if !resolved.is_empty() || rules.has_proxy {
                    lock(&job.names).store_addresses(&target.host, &resolved);
                }
                resolved
            }
        };
        let allowed =
            resolved.iter().filter(|resolved| rules.allows_address(target, **resolved, is_approved));
        let addresses: Vec<_> = allowed.map(|resolved| resolved.address).collect();
        if addresses.is_empty() && !(resolved.is_empty() && rules.has_proxy) {
            let host = Host::Address(resolved.first().ok_or(Errno::HOSTUNREACH)?.address);
            let is_denied = rules.is_denied(&host, Some(target.port));
            let entries = [target.to_string(), Target { host, port: target.port }.to_string()];
            record_network_denial(target.to_string(), (!is_denied).then(|| json!({ "allow": entries })));
            return Err(Errno::ACCESS);
        }
        Ok(addresses)
    }

    /// Connects the job's `socket` to this process, and returns the other end.
    fn redirect_socket(&self, socket: &OwnedFd) -> Result<TcpStream> {
        let mut slot = lock(&self.redirect_listener);
        let listener = match &mut *slot {
            Some(listener) => listener,
            absent => absent.insert(bind_redirect_listener().map_err(to_errno)?),
        };
        // Both fail harmlessly on a socket that they do not concern.
        let _ = sockopt::set_ipv6_v6only(socket, false);
        let _ = crate::supervisor::sys::disable_deferred_connect(socket);
        match rustix::net::connect(socket, &adapt_address(socket, listener.local_addr().map_err(to_errno)?)) {
            Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) => {}
            Err(error) => return Err(error),
        }
        let expected_peer: SocketAddr = get_local_address(socket)?;
        loop {
            // Any process in this network namespace can connect to the listener.
            let (stream, peer) = listener.accept().map_err(|_| Errno::TIMEDOUT)?;
            if peer == expected_peer {
                stream.set_read_timeout(None).map_err(to_errno)?;
                return Ok(stream);
            }
        }
    }
}

fn bind_redirect_listener() -> io::Result<TcpListener> {
    let listener = TcpListener::bind((REDIRECT_ADDRESS, 0))?;
    sockopt::set_socket_timeout(&listener, Timeout::Recv, Some(ACCEPT_TIMEOUT))?;
    Ok(listener)
}

fn suggest_lists(target: &Target) -> Value {
    match &target.host {
        Host::Address(address) if address.is_loopback() => json!({ "hostPorts": [target.port] }),
        Host::Name(name) if HostPattern::is_default_port(target.port) => json!({ "allow": [name] }),
        _ => json!({ "allow": [target.to_string()] }),
    }
}
