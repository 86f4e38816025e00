//! Which connections a policy and its ceilings allow.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use abilitykit::model::policy::NetworkLists;
use abilitykit::model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{AddressScope, Host, HostPattern, ResolvedAddress, normalize_name};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostRules {
    pub allow: Vec<HostPattern>,
    pub deny: Vec<HostPattern>,
    pub host_ports: Vec<u16>,
    pub publish: Vec<u16>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkRules {
    /// Its `deny` includes those of the ceilings.
    pub policy: HostRules,
    /// Each bounds every connection, approved ones too.
    pub ceilings: Vec<HostRules>,
    pub asks_approval: bool,
    /// An upstream proxy may reach an allowed name that does not resolve on this machine.
    pub has_proxy: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Allowed,
    NeedsApproval,
    NotListed,
    Denied,
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.host {
            Host::Name(name) => write!(formatter, "{name}:{}", self.port),
            Host::Address(address) => SocketAddr::new(*address, self.port).fmt(formatter),
        }
    }
}

impl Target {
    /// Parses the `host:port` of a CONNECT request or of a URL.
    pub fn parse(authority: &str, default_port: u16) -> Option<Target> {
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()?),
            _ => (authority, default_port),
        };
        let host = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => Host::Address(address.to_canonical()),
            Err(_) => Host::Name(normalize_name(host)?),
        };
        Some(Target { host, port })
    }
}

impl HostRules {
    pub fn add_lists(&mut self, lists: &NetworkLists) -> Result<()> {
        for (key, texts, patterns) in
            [("allow", &lists.allow, &mut self.allow), ("deny", &lists.deny, &mut self.deny)]
        {
            for text in texts {
                patterns.push(HostPattern::parse(text).map_err(|requirement| {
                    Error::invalid(format!("policy.network.{key} has {text:?}, which must {requirement}"))
                })?);
            }
        }
        self.host_ports.extend(&lists.host_ports);
        self.publish.extend(&lists.publish);
        Ok(())
    }

    /// Whether these rules, as a ceiling, contain `pattern`.
    pub fn contains_pattern(&self, pattern: &HostPattern) -> bool {
        let contains_port = |port: &u16| self.list_patterns(*port).any(|own| own.contains_hosts(pattern));
        pattern.list_allowed_ports().iter().all(contains_port)
    }

    fn list_patterns(&self, port: u16) -> impl Iterator<Item = &HostPattern> {
        self.allow.iter().filter(move |pattern| pattern.list_allowed_ports().contains(&port))
    }

    fn lists_target(&self, Target { host, port }: &Target) -> bool {
        matches!(host, Host::Address(address) if self.has_host_port(*address, *port))
            || self.list_patterns(*port).any(|pattern| pattern.matches_host(host))
    }

    fn has_host_port(&self, address: IpAddr, port: u16) -> bool {
        let is_localhost =
            address == IpAddr::from([127, 0, 0, 1]) || (address.is_ipv6() && address.is_loopback());
        is_localhost && self.host_ports.contains(&port)
    }

    /// `approved` is an additional entry of `allow`.
    fn allows_address(
        &self,
        target: &Target,
        resolved: ResolvedAddress,
        approved: Option<&HostPattern>,
    ) -> bool {
        let address = Host::Address(resolved.address);
        let mut patterns = self.list_patterns(target.port).chain(approved);
        match if resolved.is_own { AddressScope::Local } else { AddressScope::from_address(resolved.address) }
        {
            AddressScope::Public => true,
            AddressScope::Private => patterns.any(|pattern| {
                pattern.matches_host(&address)
                    || (pattern.is_exact_name() && pattern.matches_host(&target.host))
            }),
            AddressScope::Local => {
                self.has_host_port(resolved.address, target.port)
                    || patterns.any(|pattern| pattern.is_explicitly_local() && pattern.matches_host(&address))
            }
        }
    }
}

impl NetworkRules {
    /// Decides whether a query for `name` gets an answer. The port is not known yet.
    pub fn check_name(&self, name: &str) -> Verdict {
        let host = Host::Name(name.into());
        self.decide(&host, None, |rules| rules.allow.iter().any(|pattern| pattern.matches_host(&host)))
    }

    /// Decides whether `target` may be looked up. Its addresses must then pass [`Self::allows_address`].
    pub fn check_target(&self, target: &Target) -> Verdict {
        self.decide(&target.host, Some(target.port), |rules| rules.lists_target(target))
    }

    fn decide(&self, host: &Host, port: Option<u16>, is_listed: impl Fn(&HostRules) -> bool) -> Verdict {
        let is_local = matches!(host, Host::Address(address) if AddressScope::from_address(*address) == AddressScope::Local);
        if self.is_denied(host, port) {
            Verdict::Denied
        } else if !self.ceilings.iter().all(&is_listed) {
            Verdict::NotListed
        } else if is_listed(&self.policy) {
            Verdict::Allowed
        } else if self.asks_approval && !is_local {
            Verdict::NeedsApproval
        } else {
            Verdict::NotListed
        }
    }

    pub fn is_denied(&self, host: &Host, port: Option<u16>) -> bool {
        self.policy.deny.iter().any(|pattern| pattern.denies(host, port))
    }

    pub fn allows_address(&self, target: &Target, resolved: ResolvedAddress, is_approved: bool) -> bool {
        let approved = is_approved.then(|| HostPattern::from_host(&target.host, target.port));
        !self.is_denied(&Host::Address(resolved.address), Some(target.port))
            && self.policy.allows_address(target, resolved, approved.as_ref())
            && self.ceilings.iter().all(|ceiling| ceiling.allows_address(target, resolved, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_rules(allow: &[&str], deny: &[&str]) -> HostRules {
        let parse_all = |texts: &[&str]| texts.iter().map(|text| HostPattern::parse(text).unwrap()).collect();
        HostRules { allow: parse_all(allow), deny: parse_all(deny), ..HostRules::default() }
    }

    fn is_reachable(rules: &NetworkRules, host: &str, port: u16, address: &str) -> bool {
        let host = host.parse().map_or_else(|_| Host::Name(normalize_name(host).unwrap()), Host::Address);
        let (target, resolved) =
            (Target { host, port }, ResolvedAddress { address: address.parse().unwrap(), is_own: false });
        rules.check_target(&target) == Verdict::Allowed && rules.allows_address(&target, resolved, false)
    }

    #[test]
    fn names_ports_and_address_scopes_are_checked() {
        let allow = [
            "Bücher.example",
            "*.example.org:8443",
            "10.1.0.0/16:22",
            "0.0.0.0/0:25",
            "[2001:db8::/32]:81",
            "*:82",
        ];
        let rules = NetworkRules {
            policy: parse_rules(&allow, &["a.example.org", "203.0.113.9"]),
            ..Default::default()
        };
        for (host, port, address, expected) in [
            ("XN--BCHER-KVA.example.", 443, "203.0.113.1", true),
            ("bücher.example", 22, "203.0.113.1", false),
            ("bücher.example", 80, "192.168.1.1", true),
            ("bücher.example", 80, "169.254.169.254", false),
            ("bücher.example", 80, "64:ff9b::7f00:1", false),
            ("bücher.example", 80, "203.0.113.9", false),
            ("b.example.org", 8443, "203.0.113.1", true),
            ("b.example.org", 8443, "10.0.0.1", false),
            ("b.example.org", 8443, "fd00::1", false),
            ("a.example.org", 8443, "203.0.113.1", false),
            ("example.org", 8443, "203.0.113.1", false),
            ("badexample.org", 8443, "203.0.113.1", false),
            ("10.1.2.3", 22, "10.1.2.3", true),
            ("10.2.2.3", 22, "10.2.2.3", false),
            ("169.254.169.254", 25, "169.254.169.254", false),
            ("2001:db8::1", 81, "2001:db8::1", true),
            ("203.0.113.1", 82, "203.0.113.1", true),
            ("any.example", 82, "100.64.0.1", false),
        ] {
            assert_eq!(is_reachable(&rules, host, port, address), expected, "{host}:{port} at {address}");
        }
    }

    #[test]
    fn an_exact_name_below_a_wildcard_ceiling_cannot_resolve_to_a_private_address() {
        let (policy, ceilings) = (parse_rules(&["wiki.example"], &[]), vec![parse_rules(&["*"], &[])]);
        let rules = NetworkRules { policy, ceilings, ..Default::default() };
        assert!(is_reachable(&rules, "wiki.example", 80, "203.0.113.1"));
        assert!(!is_reachable(&rules, "wiki.example", 80, "10.0.0.1"));
    }

    #[test]
    fn a_ceiling_contains_narrower_patterns_only() {
        let ceiling = parse_rules(&["*.example.org", "10.0.0.0/8:22"], &[]);
        for (text, expected) in [
            ("a.example.org:443", true),
            ("*.a.example.org", true),
            ("10.1.0.0/16:22", true),
            ("a.example.org:22", false),
            ("*.org", false),
            ("*", false),
            ("10.0.0.0/7:22", false),
        ] {
            assert_eq!(ceiling.contains_pattern(&HostPattern::parse(text).unwrap()), expected, "{text}");
        }
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for text in [
            "",
            "a..b",
            "a.b..",
            "a\0.b",
            "a.*.b",
            "*b.c",
            "a:0",
            "a:65536",
            "127.1",
            "0x7f000001",
            "1.2.3.4/33",
            "a/b",
        ] {
            assert!(HostPattern::parse(text).is_err(), "{text:?}");
        }
    }
}
