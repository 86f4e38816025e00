//! Looks up the addresses of an allowed name.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::Duration;

use abilitykit_sandbox::network::{Host, ResolvedAddress};
use rustix::rand::{GetRandomFlags, getrandom};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, TYPE};

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 4096;
const MAX_ADDRESSES: usize = 64;

/// A failed lookup gives no addresses.
pub fn resolve_host(host: &Host, dns_server: Option<SocketAddr>) -> Vec<ResolvedAddress> {
    let addresses: Vec<_> = match (host, dns_server) {
        (Host::Address(address), _) => vec![*address],
        (Host::Name(name), Some(server)) => [TYPE::A, TYPE::AAAA]
            .into_iter()
            .flat_map(|record_type| query_server(server, name, record_type))
            .flatten()
            .collect(),
        (Host::Name(name), None) => {
            (name.as_str(), 0).to_socket_addrs().into_iter().flatten().map(|address| address.ip()).collect()
        }
    };
    let describe = |address: IpAddr| ResolvedAddress { address, is_own: is_own_address(address) };
    addresses.iter().take(MAX_ADDRESSES).map(IpAddr::to_canonical).map(describe).collect()
}

/// Binding sends nothing. An unexpected error counts as own, which is the stricter answer.
fn is_own_address(address: IpAddr) -> bool {
    !UdpSocket::bind((address, 0)).is_err_and(|error| error.kind() == io::ErrorKind::AddrNotAvailable)
}

fn query_server(server: SocketAddr, name: &str, record_type: TYPE) -> io::Result<Vec<IpAddr>> {
    let mut id = [0; 2];
    getrandom(&mut id, GetRandomFlags::empty())?;
    let mut query = Packet::new_query(u16::from_ne_bytes(id));
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(
        Name::new_unchecked(name),
        record_type.into(),
        CLASS::IN.into(),
        false,
    ));

    let unspecified: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((unspecified, 0))?;
    socket.connect(server)?;
    socket.set_read_timeout(Some(QUERY_TIMEOUT))?;
    socket.send(&query.build_bytes_vec().map_err(io::Error::other)?)?;
    let mut buffer = [0; MAX_ANSWER_BYTES];
    let length = socket.recv(&mut buffer)?;
    let reply = Packet::parse(&buffer[..length]).map_err(io::Error::other)?;
    let records = reply.answers.iter().filter(|_| reply.id() == query.id());
    Ok(records
        .filter_map(|record| match &record.rdata {
            RData::A(record) => Some(Ipv4Addr::from(record.address).into()),
            RData::AAAA(record) => Some(Ipv6Addr::from(record.address).into()),
            _ => None,
        })
        .collect())
}
