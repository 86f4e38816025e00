//! IP socket addresses, as a job passes them.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketType, sockopt};

/// Returns the canonical address, or `None` for another family or a short buffer.
pub fn parse_ip_address(bytes: &[u8]) -> Option<SocketAddr> {
    let ([family_0, family_1, port_0, port_1], rest) = bytes.split_first_chunk::<4>()?;
    let address = match i32::from(u16::from_ne_bytes([*family_0, *family_1])) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        // The flow label precedes the address.
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(address.to_canonical(), u16::from_be_bytes([*port_0, *port_1])))
}

pub fn is_tcp_socket(socket: &OwnedFd) -> bool {
    matches!(sockopt::socket_domain(socket), Ok(AddressFamily::INET | AddressFamily::INET6))
        && sockopt::socket_type(socket) == Ok(SocketType::STREAM)
}

/// Maps an IPv4 `address` for an IPv6 `socket`.
pub fn adapt_address(socket: &OwnedFd, address: SocketAddr) -> SocketAddr {
    match (sockopt::socket_domain(socket), address.ip()) {
        (Ok(AddressFamily::INET6), IpAddr::V4(ip)) => {
            SocketAddr::new(ip.to_ipv6_mapped().into(), address.port())
        }
        _ => address,
    }
}

pub fn get_local_address(socket: &OwnedFd) -> rustix::io::Result<SocketAddr> {
    let address = SocketAddr::try_from(rustix::net::getsockname(socket)?)?;
    Ok(SocketAddr::new(address.ip().to_canonical(), address.port()))
}
