//! Identifiers. Each kind of object has its own type, so that one cannot be passed for another.

use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

/// Starts at the current time in microseconds, so that a later broker does not reuse a value.
static NEXT_ID: LazyLock<AtomicU64> =
    LazyLock::new(|| AtomicU64::new(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64));

macro_rules! define_ids {
    ($($(#[$attribute:meta])* $name:ident,)*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl $name {
            pub fn generate() -> Self {
                $name(NEXT_ID.fetch_add(1, Ordering::Relaxed))
            }
        }
    )*};
}

define_ids! {
    /// A client's socket.
    PeerId,
    /// A sandbox process, which runs one job at a time.
    SandboxId,
    /// A process that runs an app's abilities or skills, or the gateway.
    HostId,
    /// A live ability in a host.
    InstanceId,
    /// A channel between a caller and an instance.
    ConnectionId,
    /// A query that the gateway has not answered yet.
    QueryId,
}

/// Names a command. The client generates it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(pub Rc<str>);

impl std::borrow::Borrow<str> for SessionId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// The request that a reply belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplyAddress {
    pub peer: PeerId,
    /// 0 if the peer expects no reply.
    pub request_id: u32,
}

/// Tags a sandbox's job. The pool only stores it; the router delivers the job's events by it.
#[derive(Clone, Debug, PartialEq)]
pub enum JobOwner {
    Session(SessionId),
    Host(HostId),
    /// The `install.on_demand` command for this bundle.
    OnDemandInstall(String),
}
