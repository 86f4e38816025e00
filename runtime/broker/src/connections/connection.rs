//! One connection. It exists from its admission until both sides have released it.

use std::sync::Arc;

use abilitykit::model::want::Want;
use abilitykit::wire::channel::{End, WriteShutdownHandle};
use abilitykit::wire::protocol::Opened;

use super::target::ConnectionTarget;
use crate::identity::Caller;
use crate::ids::{ConnectionId, HostId, InstanceId, PeerId, ReplyAddress};

pub struct Connection {
    pub caller: Arc<Caller>,
    pub peer: PeerId,
    pub target: ConnectionTarget,
    pub host: HostId,
    pub instance: InstanceId,
    /// For an agent, identifies the caller's callback object.
    pub callback: Option<u64>,
    pub caller_side: CallerSide,
    pub host_side: HostSide,
    pub acceptance: Acceptance,
    pub write_shutdown: WriteShutdownHandle,
}

pub enum CallerSide {
    Open,
    /// With the request that awaits the host's release, if any.
    Released(Option<ReplyAddress>),
}

pub enum HostSide {
    /// The instance is not ready for the want and its end of the channel.
    Pending(Box<Want>, End),
    Open,
    /// `is_clean` is false if the host failed or the connection was aborted.
    Released {
        is_clean: bool,
    },
}

pub enum Acceptance {
    /// An agent's caller gets its end of the channel, and its replies, only when the agent has accepted.
    AwaitingAgent(End, Vec<ReplyAddress>),
    /// The caller of a service or a skill has both already.
    Awaiting,
    /// The connection was accepted, or its caller has been sent the failure.
    Resolved,
}

impl Connection {
    pub fn to_opened(&self, id: ConnectionId) -> Opened {
        let app = self.target.as_local().map(|target| &target.app);
        Opened {
            connection: id.0,
            element: self.target.to_element_name(),
            is_low_code: self.target.is_low_code(),
            reusable: app.is_none_or(|app| app.linked.is_none() && app.expires.is_none()),
        }
    }
}
