//! One host process and its life cycle.

use std::time::Instant;

use abilitykit::wire::Frame;
use abilitykit_bundle::Runtime;
use abilitykit_sandbox::SandboxSpec;

use super::output::HostOutput;
use crate::ids::{PeerId, SandboxId};
use crate::pool::Job;

/// Used like a bundle name in `abilitykit logs` and `abilitykit ps`. It is not a valid bundle name.
pub const GATEWAY_LOG_NAME: &str = "_remote";

#[derive(Clone, Debug, PartialEq)]
pub enum HostKind {
    App(AppHostKey),
    Gateway,
}

/// At most one host with a given key runs at a time.
#[derive(Clone, Debug, PartialEq)]
pub struct AppHostKey {
    pub bundle: String,
    pub account: u32,
    pub clone: u32,
    pub runtime: Runtime,
    /// Skills have their own process, so that a script in an endless loop cannot stall the app's agents.
    pub runs_skills: bool,
}

impl HostKind {
    pub fn app_key(&self) -> Option<&AppHostKey> {
        match self {
            HostKind::App(key) => Some(key),
            HostKind::Gateway => None,
        }
    }

    pub fn log_name(&self) -> &str {
        self.app_key().map_or(GATEWAY_LOG_NAME, |key| &key.bundle)
    }

    pub fn account(&self) -> u32 {
        self.app_key().map_or(0, |key| key.account)
    }

    pub fn runs_skills(&self) -> bool {
        self.app_key().is_some_and(|key| key.runs_skills)
    }

    pub fn shares_data_with(&self, other: &HostKind) -> bool {
        let get_clone = |kind: &HostKind| kind.app_key().map(|key| key.clone);
        (self.log_name(), self.account(), get_clone(self))
            == (other.log_name(), other.account(), get_clone(other))
    }
}

/// ```text
/// Queued → Running ⇄ Probing
///             ↓         ↓
///          Draining → Stopping
/// ```
/// Any state can also go directly to `Stopping`.
pub enum HostState {
    /// Not started yet, because a stopping host of the same app may still be saving its data.
    Queued(Box<(SandboxSpec, Job)>),
    Running,
    /// A call or a connect timed out, and the host did not report it. It is killed unless it answers a ping.
    Probing,
    /// It completes its open skill calls, and accepts no others.
    Draining,
    /// It has been told to exit, or has been killed.
    Stopping,
}

/// The socket over which a host receives requests.
pub enum ControlChannel {
    /// The host has yet to connect and present `token`.
    Pending {
        token: String,
        unsent_frames: Vec<Frame>,
    },
    Connected(PeerId),
}

pub struct Host {
    pub kind: HostKind,
    pub state: HostState,
    /// Absent while it is queued.
    pub sandbox: Option<SandboxId>,
    pub pid: Option<u32>,
    pub control: ControlChannel,
    pub output: HostOutput,
    /// When it last sent `Alive`.
    pub last_heartbeat_time: Option<Instant>,
    pub instance_count: usize,
    /// Instances whose destruction it has not confirmed, and queries that it has not answered.
    pub pending_operation_count: usize,
    /// It is still delivering messages to a caller that has disconnected.
    pub is_flushing: bool,
    /// It is not stopped when idle.
    pub is_persistent: bool,
}

impl Host {
    pub fn accepts_instances(&self) -> bool {
        matches!(self.state, HostState::Queued(_) | HostState::Running)
    }

    /// Whether a connect must wait for this host to exit or to recover, rather than start another.
    pub fn blocks_connects(&self) -> bool {
        match self.state {
            HostState::Queued(_) | HostState::Running => false,
            HostState::Probing | HostState::Draining => true,
            // An agent's next host is queued instead, under the load timeout.
            HostState::Stopping => self.kind.runs_skills(),
        }
    }

    pub fn is_stopping(&self) -> bool {
        matches!(self.state, HostState::Stopping)
    }

    pub fn peer(&self) -> Option<PeerId> {
        match self.control {
            ControlChannel::Pending { .. } => None,
            ControlChannel::Connected(peer) => Some(peer),
        }
    }
}
