//! Network allow-lists.
//!
//! The supervisor decides: it answers the job's DNS queries with virtual addresses, and checks each `connect`.
//! The relay, a confined process in the host's network, resolves names, dials, and carries the bytes.

mod pattern;
mod proxy_request;
mod relay;
mod rules;

pub use self::pattern::{AddressScope, Host, HostPattern, normalize_name};
pub use self::proxy_request::{PROXY_STUB_ADDRESS, ProxyRequest};
pub use self::relay::{ConnectRequest, NameCheck, RelayPlan, RelayRequest, RelayResult, ResolvedAddress};
pub use self::rules::{HostRules, NetworkRules, Target, Verdict};
pub use crate::connection_listener::receive_fds;
