//! The first request of a connection to the proxy stub.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use httparse::Status;

use super::Target;

/// What `HTTPS_PROXY` names at level `basic`. It is virtual, and above the addresses that names get.
pub const PROXY_STUB_ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(198, 19, 255, 254)), 3128);
const MAX_HEADERS: usize = 128;

#[derive(Debug)]
pub enum ProxyRequest {
    Incomplete,
    /// CONNECT, with the length of the request.
    Tunnel(Target, usize),
    /// A request with an absolute URI, which its server accepts unchanged. npm sends these to `HTTPS_PROXY` too.
    Forward(Target),
    Malformed,
}

impl ProxyRequest {
    pub fn parse(bytes: &[u8]) -> ProxyRequest {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let parsed = match (request.parse(bytes), request.method, request.path) {
            (Ok(Status::Partial), ..) => Some(ProxyRequest::Incomplete),
            (Ok(Status::Complete(length)), Some("CONNECT"), Some(authority)) => {
                Target::parse(authority, 443).map(|target| ProxyRequest::Tunnel(target, length))
            }
            (Ok(Status::Complete(_)), _, Some(uri)) => (uri.strip_prefix("http://"))
                .and_then(|rest| Target::parse(rest.split(['/', '?']).next()?, 80))
                .map(ProxyRequest::Forward),
            _ => None,
        };
        parsed.unwrap_or(ProxyRequest::Malformed)
    }
}
