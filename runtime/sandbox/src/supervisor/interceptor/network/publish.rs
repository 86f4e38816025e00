//! A job's listeners, which the host reaches on its loopback if `network.publish` has their port.

use std::collections::hash_map::Entry;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use abilitykit::client::lock;
use rustc_hash::FxHashMap;
use rustix::io::{Errno, Result};
use rustix::net::{Shutdown, sockopt};
use serde_json::json;

use super::address::{adapt_address, get_local_address, is_tcp_socket, parse_ip_address};
use super::relay_client::RelayClient;
use super::{NetworkFilter, record_network_denial};

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// The listeners on the host's loopback, by port.
#[derive(Default)]
pub struct PublishedPorts(Mutex<FxHashMap<u16, Arc<TcpListener>>>);

impl PublishedPorts {
    fn publish_port(&self, relay: &Arc<RelayClient>, bound: SocketAddr) -> Result<()> {
        let mut listeners = lock(&self.0);
        if let Entry::Vacant(entry) = listeners.entry(bound.port()) {
            let (listener, relay) = (Arc::new(relay.listen(bound.port())?), relay.clone());
            entry.insert(listener.clone());
            thread::Builder::new()
                .spawn(move || forward_connections(&listener, &relay, bound))
                .map_err(|_| Errno::AGAIN)?;
        }
        Ok(())
    }

    pub fn close_all(&self) {
        lock(&self.0).drain().for_each(|(_, listener)| _ = rustix::net::shutdown(&listener, Shutdown::Read));
    }
}

/// Returns once `listener` has been shut down.
fn forward_connections(listener: &TcpListener, relay: &RelayClient, bound: SocketAddr) {
    let candidates = [bound.ip(), Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        .map(|ip| SocketAddr::new(ip, bound.port()));
    for outside in listener.incoming() {
        match outside {
            Ok(outside) => _ = TcpStream::connect(&candidates[..]).map(|inside| relay.join(outside, inside)),
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => return,
            Err(_) => thread::sleep(ACCEPT_RETRY_DELAY),
        }
    }
}

impl NetworkFilter {
    /// Returns the address to bind, if it differs from the job's.
    pub fn filter_bind(&self, socket: &OwnedFd, address: &[u8]) -> Result<Option<SocketAddr>> {
        let Some(relay) = self.relay.as_ref().filter(|_| is_tcp_socket(socket)) else { return Ok(None) };
        let address = parse_ip_address(address).ok_or(Errno::AFNOSUPPORT)?;
        let is_published = self.is_published(address.port());
        if self.has_private_loopback() {
            if is_published {
                self.get_job().published_ports.publish_port(relay, address)?;
            }
            return Ok(None);
        }
        // This is the host's network. Port 0 may precede a `connect`, and `listen` has a check of its own.
        match address.ip() {
            _ if address.port() == 0 => Ok(None),
            ip if is_published && ip.is_loopback() => Ok(None),
            ip if is_published && ip.is_unspecified() => {
                let loopback: IpAddr = match sockopt::ipv6_v6only(socket) {
                    Ok(true) => Ipv6Addr::LOCALHOST.into(),
                    _ => Ipv4Addr::LOCALHOST.into(),
                };
                Ok(Some(adapt_address(socket, SocketAddr::new(loopback, address.port()))))
            }
            _ => {
                record_network_denial(
                    address.to_string(),
                    (!is_published).then(|| json!({ "publish": [address.port()] })),
                );
                Err(Errno::ACCESS)
            }
        }
    }

    /// At level `basic`, where `listen` on an unbound socket would accept connections from every interface.
    pub fn check_listen(&self, socket: &OwnedFd) -> Result<()> {
        if is_tcp_socket(socket) {
            let address = get_local_address(socket)?;
            if !address.ip().is_loopback() || !self.is_published(address.port()) {
                record_network_denial(address.to_string(), None);
                return Err(Errno::ACCESS);
            }
        }
        Ok(())
    }

    fn is_published(&self, port: u16) -> bool {
        self.spec.network_rules.policy.publish.contains(&port)
    }
}
