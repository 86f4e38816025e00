//! Answers a job's DNS queries without looking anything up, so that a query carries nothing out.
//!
//! Each allowed name gets a virtual address, by which a later `connect` identifies it.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpStream, UdpSocket};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use abilitykit::client::lock;
use rustc_hash::FxHashMap;
use serde_json::json;
use simple_dns::rdata::{A, RData};
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

use super::{JobNetwork, NetworkFilter, STACK_BYTES, record_network_denial};
use crate::SandboxSpec;
use crate::network::{Host, ResolvedAddress, Verdict, normalize_name};
use crate::supervisor::sys;

pub const DNS_PORT: u16 = 53;
/// In 198.18.0.0/15, which is reserved for benchmarks.
const FIRST_VIRTUAL_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
const MAX_NAMES: usize = 65_536;
const MAX_QUERY_BYTES: usize = 1232;
const ADDRESS_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct NameTable {
    /// By the offset of their virtual address.
    names: Vec<String>,
    offsets: FxHashMap<String, u32>,
    addresses: FxHashMap<String, (Instant, Vec<ResolvedAddress>)>,
}

impl NameTable {
    fn assign_address(&mut self, name: &str) -> Option<u32> {
        if !self.offsets.contains_key(name) && self.names.len() < MAX_NAMES {
            self.offsets.insert(name.into(), self.names.len() as u32);
            self.names.push(name.into());
        }
        self.offsets.get(name).map(|offset| FIRST_VIRTUAL_ADDRESS + offset)
    }

    pub fn find_name(&self, address: IpAddr) -> Option<String> {
        let IpAddr::V4(address) = address else { return None };
        self.names.get(address.to_bits().checked_sub(FIRST_VIRTUAL_ADDRESS)? as usize).cloned()
    }

    pub fn find_addresses(&self, host: &Host) -> Option<Vec<ResolvedAddress>> {
        let Host::Name(name) = host else { return None };
        let (resolved_at, addresses) = self.addresses.get(name)?;
        (resolved_at.elapsed() < ADDRESS_LIFETIME).then(|| addresses.clone())
    }

    pub fn store_addresses(&mut self, host: &Host, addresses: &[ResolvedAddress]) {
        if let Host::Name(name) = host
            && self.addresses.len() < MAX_NAMES
        {
            self.addresses.insert(name.clone(), (Instant::now(), addresses.into()));
        }
    }
}

/// Binds the stub in a private network namespace, and adds the `resolv.conf` that names it to `spec`.
pub fn bind_dns_stub(spec: &mut SandboxSpec) -> io::Result<Option<UdpSocket>> {
    let Some(path) = spec.resolver_config_path.clone() else { return Ok(None) };
    loop {
        // The sandboxes of a group share the namespace, so each needs an address of its own.
        let [high, low, ..] = sys::generate_random_number().to_ne_bytes();
        let address = Ipv4Addr::new(127, 53, high, low);
        match UdpSocket::bind((address, DNS_PORT)) {
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => {}
            socket => {
                spec.replaced_files.insert(path, format!("nameserver {address}\n"));
                return socket.map(Some);
            }
        }
    }
}

impl NetworkFilter {
    pub(super) fn start_dns_stub(self: &Arc<Self>) -> io::Result<()> {
        let filter = self.clone();
        let serve = move || {
            let mut query = [0; MAX_QUERY_BYTES];
            while let Some(socket) = &filter.dns_socket {
                if let Ok((length, peer)) = socket.recv_from(&mut query)
                    && let Some(reply) = filter.answer_query(&filter.get_job(), &query[..length])
                {
                    let _ = socket.send_to(&reply, peer);
                }
            }
        };
        if self.dns_socket.is_some() {
            thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)?;
        }
        Ok(())
    }

    /// At level `basic` a job has no UDP, and its resolver is told to use TCP.
    pub(super) fn serve_dns_connection(&self, mut stream: TcpStream, job: &JobNetwork) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        loop {
            let (mut length, mut buffer) = ([0; 2], [0; MAX_QUERY_BYTES]);
            stream.read_exact(&mut length).ok()?;
            let query = buffer.get_mut(..usize::from(u16::from_be_bytes(length)))?;
            stream.read_exact(query).ok()?;
            let reply = self.answer_query(job, query)?;
            stream.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).ok()?;
        }
    }

    fn answer_query(&self, job: &JobNetwork, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok().filter(|query| !query.has_flags(PacketFlag::RESPONSE))?;
        let [question] = &query.questions[..] else { return None };
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());

        let labels: Vec<_> = question.qname.as_bytes().map(String::from_utf8_lossy).collect();
        let name = normalize_name(&labels.join("."));
        let verdict = name.as_ref().map_or(Verdict::Denied, |name| self.spec.network_rules.check_name(name));
        let is_address_query = question.qtype == QTYPE::TYPE(TYPE::A);
        match (name, verdict) {
            (Some(name), Verdict::Allowed | Verdict::NeedsApproval) if is_address_query => {
                let address = lock(&job.names).assign_address(&name)?;
                reply.answers.push(ResourceRecord::new(
                    question.qname.clone(),
                    CLASS::IN,
                    0,
                    RData::A(A { address }),
                ));
            }
            (_, Verdict::Allowed | Verdict::NeedsApproval) => {}
            (name, _) => {
                // Unlike a timeout, NXDOMAIN is not retried.
                *reply.rcode_mut() = RCODE::NameError;
                // In C, a NUL would end the target and make it look like another name.
                let target = name.unwrap_or_else(|| labels.join(".").escape_debug().collect());
                // Many programs look up the machine's own name, and do without it.
                if is_address_query
                    && !rustix::system::uname().nodename().to_bytes().eq_ignore_ascii_case(target.as_bytes())
                {
                    let lists = (verdict == Verdict::NotListed).then(|| json!({ "allow": [target] }));
                    record_network_denial(target, lists);
                }
            }
        }
        reply.build_bytes_vec().ok()
    }
}
