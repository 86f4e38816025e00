//! One entry of `network.allow` or `network.deny`.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

const DEFAULT_PORTS: [u16; 2] = [80, 443];
const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;
/// IPv4 ranges are stored as IPv4-mapped IPv6 ranges.
const MAPPED_PREFIX_LENGTH: u32 = 96;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Host {
    /// Normalized.
    Name(String),
    /// Canonical: never IPv4-mapped.
    Address(IpAddr),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Matcher {
    AnyPublic,
    /// Includes the leading dot.
    Suffix(String),
    Name(String),
    Range {
        base: IpAddr,
        prefix_length: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostPattern {
    matcher: Matcher,
    port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AddressScope {
    /// This machine and its link, where cloud metadata services are.
    Local,
    Private,
    Public,
}

impl AddressScope {
    pub fn from_address(address: IpAddr) -> AddressScope {
        match address.to_canonical() {
            IpAddr::V4(address) => match address.octets() {
                [0 | 127 | 224..=255, ..] | [169, 254, ..] => AddressScope::Local,
                [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] => AddressScope::Private,
                _ if address.is_private() => AddressScope::Private,
                _ => AddressScope::Public,
            },
            IpAddr::V6(address) => match address.segments() {
                // NAT64 and 6to4 lead to an embedded IPv4 address.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    Self::from_address(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
                }
                [0 | 0xfe80..=0xfebf | 0xff00..=0xffff, ..] => AddressScope::Local,
                [0x2000..=0x3fff, ..] => AddressScope::Public,
                _ => AddressScope::Private,
            },
        }
    }
}

/// Applies IDNA and case folding, and removes one trailing dot. Returns `None` if `name` is no host name.
pub fn normalize_name(name: &str) -> Option<String> {
    let ascii = idna::domain_to_ascii_cow(name.as_bytes(), idna::AsciiDenyList::URL).ok()?;
    let name = ascii.strip_suffix('.').unwrap_or(&ascii);
    let is_label = |label: &str| {
        (1..=MAX_LABEL_BYTES).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    };
    // The C library reads `127.1` and `0x7f000001` as addresses.
    let last_label = name.rsplit('.').next()?;
    let is_numeric = last_label.starts_with("0x") || last_label.bytes().all(|byte| byte.is_ascii_digit());
    (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label) && !is_numeric).then(|| name.into())
}

impl HostPattern {
    /// The error completes the sentence "it must ...".
    pub fn parse(text: &str) -> Result<HostPattern, &'static str> {
        if text.contains("://") {
            return Err("be a host, without a scheme or a path");
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (
                host,
                Some(port.parse().ok().filter(|port| *port != 0).ok_or("have a port from 1 to 65535")?),
            ),
            _ => (text, None),
        };
        let matcher = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(range) => parse_range(range),
            None if host == "*" => Some(Matcher::AnyPublic),
            None => match host.strip_prefix("*.") {
                Some(parent) => normalize_name(parent).map(|parent| Matcher::Suffix(format!(".{parent}"))),
                None => parse_range(host).or_else(|| normalize_name(host).map(Matcher::Name)),
            },
        };
        let matcher =
            matcher.ok_or("be a name, *.name, *, an address or a CIDR range, with an optional :port")?;
        Ok(HostPattern { matcher, port })
    }

    pub fn from_host(host: &Host, port: u16) -> HostPattern {
        let matcher = match host {
            Host::Name(name) => Matcher::Name(name.clone()),
            Host::Address(address) => Matcher::Range { base: *address, prefix_length: u128::BITS },
        };
        HostPattern { matcher, port: Some(port) }
    }

    pub fn is_default_port(port: u16) -> bool {
        DEFAULT_PORTS.contains(&port)
    }

    /// In `allow`, an entry without a port has the default ports.
    pub fn list_allowed_ports(&self) -> &[u16] {
        if self.port.is_some() { self.port.as_slice() } else { &DEFAULT_PORTS }
    }

    /// In `deny`, an entry without a port has every port. A `port` of `None` asks about all of them.
    pub fn denies(&self, host: &Host, port: Option<u16>) -> bool {
        (self.port.is_none() || self.port == port) && self.matches_host(host)
    }

    pub fn matches_host(&self, host: &Host) -> bool {
        match (&self.matcher, host) {
            (Matcher::AnyPublic, Host::Name(_)) => true,
            (Matcher::AnyPublic, Host::Address(address)) => {
                AddressScope::from_address(*address) == AddressScope::Public
            }
            (Matcher::Suffix(suffix), Host::Name(name)) => name.ends_with(suffix),
            (Matcher::Name(own), Host::Name(name)) => own == name,
            (Matcher::Range { base, prefix_length }, Host::Address(address)) => {
                base.is_ipv4() == address.is_ipv4()
                    && (to_bits(*base) ^ to_bits(*address)).leading_zeros() >= *prefix_length
            }
            _ => false,
        }
    }

    pub fn is_exact_name(&self) -> bool {
        matches!(self.matcher, Matcher::Name(_))
    }

    /// Whether it names one address, or a range of local ones. A wider range such as `0.0.0.0/0` does not.
    pub fn is_explicitly_local(&self) -> bool {
        let Matcher::Range { base, prefix_length } = self.matcher else { return false };
        prefix_length == u128::BITS
            || (prefix_length >= MAPPED_PREFIX_LENGTH + 8
                && AddressScope::from_address(base) == AddressScope::Local)
    }

    /// Whether it matches every host that `other` matches, whatever the ports.
    pub fn contains_hosts(&self, other: &HostPattern) -> bool {
        match (&self.matcher, &other.matcher) {
            (Matcher::AnyPublic, Matcher::AnyPublic | Matcher::Suffix(_)) => true,
            (Matcher::Suffix(own), Matcher::Suffix(suffix)) => suffix.ends_with(own),
            (_, Matcher::Name(name)) => self.matches_host(&Host::Name(name.clone())),
            (Matcher::AnyPublic, Matcher::Range { base, prefix_length: u128::BITS }) => {
                self.matches_host(&Host::Address(*base))
            }
            (Matcher::Range { prefix_length: own, .. }, Matcher::Range { base, prefix_length }) => {
                own <= prefix_length && self.matches_host(&Host::Address(*base))
            }
            _ => false,
        }
    }
}

fn parse_range(text: &str) -> Option<Matcher> {
    let (address, length) =
        text.split_once('/').map_or((text, None), |(address, length)| (address, Some(length)));
    let address: IpAddr = address.parse().ok()?;
    let offset = if address.is_ipv4() { MAPPED_PREFIX_LENGTH } else { 0 };
    let prefix_length = match length {
        Some(length) => u32::from(length.parse::<u8>().ok()?) + offset,
        None => u128::BITS,
    };
    (prefix_length <= u128::BITS).then(|| Matcher::Range { base: address.to_canonical(), prefix_length })
}

fn to_bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}
