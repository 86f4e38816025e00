//! Applies the network rules to a job's IP sockets.
//!
//! An allowed `connect` is redirected to a loopback listener, and the accepted end is given to the relay. The job
//! never holds a socket that leads outside, so its network closes if the relay dies.

mod address;
mod approvals;
mod connect;
mod dns_stub;
mod proxy_stub;
mod publish;
mod relay_client;

use std::io;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use abilitykit::client::lock;
use abilitykit::model::command::denial::DenialKind;
use abilitykit::model::policy::{Level, Network};
use serde_json::{Value, json};

use self::approvals::Approvals;
use self::dns_stub::NameTable;
pub use self::dns_stub::bind_dns_stub;
use self::publish::PublishedPorts;
use self::relay_client::RelayClient;
use crate::SandboxSpec;
use crate::network::{Host, Target};
use crate::supervisor::denials::record_denial;

const STACK_BYTES: usize = 256 << 10;

pub struct NetworkFilter {
    spec: Arc<SandboxSpec>,
    /// At level `full`.
    dns_socket: Option<UdpSocket>,
    /// Present with [`Network::Filtered`].
    relay: Option<Arc<RelayClient>>,
    /// Created on first use, and locked from each `connect` to its `accept`.
    redirect_listener: Mutex<Option<TcpListener>>,
    job: Mutex<Arc<JobNetwork>>,
}

/// Replaced after each job, so that a pooled sandbox keeps no approval.
#[derive(Default)]
struct JobNetwork {
    names: Mutex<NameTable>,
    approvals: Approvals,
    published_ports: PublishedPorts,
}

impl JobNetwork {
    /// Replaces a virtual address with its name.
    fn identify_target(&self, target: Target) -> Target {
        let Host::Address(address) = target.host else { return target };
        Target { host: lock(&self.names).find_name(address).map_or(target.host, Host::Name), ..target }
    }
}

impl NetworkFilter {
    /// Returns `None` if the sandbox has the whole network, or no IP sockets.
    pub fn new(
        spec: &Arc<SandboxSpec>,
        dns_socket: Option<UdpSocket>,
        relay: Option<OwnedFd>,
    ) -> Option<Arc<Self>> {
        matches!(spec.network, Network::Loopback | Network::Filtered).then(|| {
            Arc::new(NetworkFilter {
                spec: spec.clone(),
                dns_socket,
                relay: relay.map(|socket| Arc::new(RelayClient::new(socket))),
                redirect_listener: Mutex::default(),
                job: Mutex::default(),
            })
        })
    }

    pub fn start_threads(self: &Arc<Self>) -> io::Result<()> {
        if let Some(relay) = self.relay.clone() {
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || relay.watch_refusals())?;
        }
        self.start_dns_stub()
    }

    pub fn resolve_approval(&self, target: &str, is_allowed: bool) {
        self.get_job().approvals.resolve_request(target, is_allowed);
    }

    pub fn finish_job(&self) {
        let job = std::mem::take(&mut *lock(&self.job));
        job.approvals.deny_all();
        job.published_ports.close_all();
        self.relay.iter().for_each(|relay| relay.record_refusals());
    }

    pub fn has_lost_relay(&self) -> bool {
        self.relay.as_ref().is_some_and(|relay| relay.has_exited())
    }

    fn get_job(&self) -> Arc<JobNetwork> {
        lock(&self.job).clone()
    }

    fn has_private_loopback(&self) -> bool {
        self.spec.level == Level::Full
    }
}

/// `lists` is the value of `network` that would allow `target`.
fn record_network_denial(target: String, lists: Option<Value>) {
    record_denial(DenialKind::Network, target, lists.map(|lists| json!({ "network": lists })));
}
