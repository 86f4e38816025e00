//! The upstream proxy that the caller's environment names. The relay tunnels through it with CONNECT.

use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream};

use abilitykit_sandbox::network::{AddressScope, Host, HostPattern, Target};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Url;

const HTTP_PORT: u16 = 80;
const MAX_RESPONSE_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 128;

#[derive(Debug, PartialEq)]
pub struct Proxy {
    /// A name or an address, and a port.
    pub authority: String,
    /// A complete header line, or empty.
    authorization: String,
}

impl Proxy {
    /// Returns `None` if `target` is dialled directly. `addresses` are those that it resolves to on this machine.
    pub fn select(
        target: &Target,
        addresses: &[IpAddr],
        get_variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Proxy>, String> {
        let find_variable = |name: &'static str| {
            let values = [name.to_lowercase(), name.into()].map(|name| get_variable(&name));
            Some((name, values.into_iter().flatten().find(|value| !value.is_empty())?))
        };
        // Database clients and ssh ignore the variables, and a proxy seldom tunnels to their ports.
        let is_nearby = |address: &IpAddr| match AddressScope::from_address(*address) {
            AddressScope::Local => true,
            AddressScope::Private => !HostPattern::is_default_port(target.port),
            AddressScope::Public => false,
        };
        let is_direct = addresses.iter().any(is_nearby)
            || find_variable("NO_PROXY").is_some_and(|(_, entries)| is_excluded(&entries, target));
        let name = if target.port == HTTP_PORT { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        let variable = find_variable(name).or_else(|| find_variable("ALL_PROXY")).filter(|_| !is_direct);
        // The value may hold a password, so the error omits it.
        let parse =
            |(name, url): (_, String)| Proxy::parse(&url).ok_or(format!("{name} is not an http:// URL"));
        variable.map(parse).transpose()
    }

    fn parse(text: &str) -> Option<Proxy> {
        let url =
            Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") }).ok()?;
        let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let authorization = (credentials != ":").then(|| {
            let token = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&credentials)));
            format!("Proxy-Authorization: Basic {token}\r\n")
        });
        let authority = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
        (url.scheme() == "http")
            .then(|| Proxy { authority, authorization: authorization.unwrap_or_default() })
    }

    /// Asks for a tunnel on `stream`, a connection to the proxy. Returns the status code of the response.
    pub fn request_tunnel(&self, mut stream: &TcpStream, target: &Target) -> io::Result<u16> {
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", self.authorization);
        stream.write_all(request.as_bytes())?;
        read_status_code(stream)
    }
}

/// An entry with a name covers its subdomains too.
fn is_excluded(entries: &str, Target { host, port }: &Target) -> bool {
    entries.split([',', ' ']).any(|entry| {
        let name = entry.trim_start_matches("*.").trim_start_matches('.');
        let subdomains = matches!(host, Host::Name(_)).then(|| format!("*.{name}"));
        let mut patterns =
            subdomains.into_iter().chain([name.into()]).flat_map(|text| HostPattern::parse(&text));
        entry == "*" || patterns.any(|pattern| pattern.denies(host, Some(*port)))
    })
}

/// Reads single bytes, because what follows the response belongs to the tunnel.
pub fn read_status_code(mut stream: impl Read) -> io::Result<u16> {
    let (mut bytes, mut byte) = (Vec::new(), [0]);
    while !bytes.ends_with(b"\n\r\n") && !bytes.ends_with(b"\n\n") && bytes.len() < MAX_RESPONSE_BYTES {
        stream.read_exact(&mut byte)?;
        bytes.extend(byte);
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let is_complete = response.parse(&bytes).is_ok_and(|status| status.is_complete());
    response.code.filter(|_| is_complete).ok_or_else(|| io::Error::other("its response is not HTTP"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_the_proxy_by_port_scope_and_exclusions() {
        let get_variable = |name: &str| match name {
            "https_proxy" => Some("secure:3128".into()),
            "ALL_PROXY" => Some("http://[::1]/".into()),
            "NO_PROXY" => Some("own.test, .suffix.test,port.test:443,203.0.113.128/25".into()),
            _ => None,
        };
        for (host, port, address, expected) in [
            ("a.test", 443, None, Some("secure:3128")),
            ("a.test", 80, Some("203.0.113.1"), Some("[::1]:80")),
            ("a.test", 443, Some("10.0.0.1"), Some("secure:3128")),
            ("a.test", 5432, Some("10.0.0.1"), None),
            ("a.test", 443, Some("127.0.0.1"), None),
            ("own.test", 443, None, None),
            ("a.own.test", 443, None, None),
            ("town.test", 443, None, Some("secure:3128")),
            ("suffix.test", 443, None, None),
            ("port.test", 443, None, None),
            ("port.test", 8443, None, Some("secure:3128")),
            ("203.0.113.200", 443, Some("203.0.113.200"), None),
        ] {
            let target = Target { host: host.parse().map_or(Host::Name(host.into()), Host::Address), port };
            let addresses = Vec::from_iter(address.map(|address| address.parse().unwrap()));
            let proxy = Proxy::select(&target, &addresses, get_variable).unwrap();
            assert_eq!(proxy.map(|proxy| proxy.authority).as_deref(), expected, "{target}");
        }
    }
}
