//! The protocol between clients and the broker. Each request's comment names its reply after `→`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::bundle::{Grantee, InstallOptions, Right, Setting};
use crate::model::command::denial::{Approval, JobNotice};
use crate::model::command::{ExecOptions, Outcome, Program};
use crate::model::policy::Level;
use crate::model::skill::{SkillName, SkillQuery};
use crate::model::want::{ElementName, Want};
use crate::model::watch::WatchEvent;
use crate::model::{Error, Result};

pub const MAX_REQUEST_BYTES: usize = 4 << 20;
pub const MAX_REPLY_BYTES: usize = 256 << 20;

pub type ConnectionId = u64;
pub type InstanceId = u64;

/// The first request of a connection. Its format never changes, so that any two versions can report a mismatch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub act_as: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Command(CommandRequest),
    Change(ChangeRequest),
    Card(CardRequest),
    Connection(ConnectionRequest),
    Host(HostStatus),
    Daemon(DaemonRequest),
    Skill(SkillRequest),
    Admin(AdminRequest),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum CommandRequest {
    /// With stdout, stderr and, if it stays open, stdin; with none for a PTY.
    /// → [`Level`], and the PTY's master.
    Exec(Box<Exec>),
    /// Authorizes the caller for the session, if the broker knows it, and applies `action`.
    Session { id: String, action: SessionAction },
    /// Checks only that the caller may use sessions.
    MayUseSessions,
    /// The client has evicted these finished sessions.
    Forget(Vec<String>),
    /// → `[ToolSummary]`
    ToolSummaries,
    /// → `[ToolInfo]`
    Tools,
    /// → `ToolInfo`
    Tool(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Exec {
    pub id: String,
    pub program: Program,
    pub options: ExecOptions,
    /// Those of the caller's variables that a command may inherit.
    pub inherited: BTreeMap<String, String>,
    pub umask: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SessionAction {
    None,
    Signal(i32),
    ResolveApproval {
        target: String,
        is_allowed: bool,
    },
    /// TERM, then KILL.
    Stop,
    /// Like `Stop`, and also removes the session.
    Clear,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ChangeRequest {
    /// → `[ChangeSetInfo]`, of the project that contains `work_dir`, or of all. With `scope`, only those that
    /// were recorded with that [`ExecOptions::change_scope`].
    List { work_dir: Option<String>, scope: Option<String> },
    /// → `ChangeReport`
    Report(String),
    /// → the text of a unified diff.
    Diff(String),
    /// → the `ChangeReport` of the undo.
    Undo(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum CardRequest {
    /// → `[AgentCard]`, of this device or another. From the gateway, `device` is the one that asks.
    All {
        device: Option<String>,
    },
    /// → `[AgentCard]`
    OfBundle(String),
    /// → `AgentCard`
    One {
        bundle: String,
        agent_id: String,
    },
    Register(Value),
    Update(Value),
    Delete {
        bundle: String,
        agent_id: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ConnectionRequest {
    /// `callback` identifies the caller's callback object. → [`Opened`], once the agent has accepted.
    Agent {
        want: Box<Want>,
        agent_id: String,
        callback: u64,
    },
    /// → [`Opened`], immediately; then a `Ready` or `Close` notification.
    Service(Box<Want>),
    /// → [`Opened`], once no earlier skill host of the app is draining; a `Close` notification if the host fails.
    Skill(SkillName),
    /// Marks the connection as closing, which excludes it from `agents.max_connections`.
    Disconnect(ConnectionId),
    /// The caller has sent its last message. → whether the host closed its side cleanly, once it has.
    Release(ConnectionId),
    CompleteLowCode(String),
    /// A skill call timed out, and its host did not report that. The broker pings the host.
    Unresponsive(ConnectionId),
}

/// Comes with the channel's descriptors, unless the caller has this connection already.
#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    pub connection: ConnectionId,
    pub element: ElementName,
    /// False for a linked project, which the broker must check for changes before each call.
    pub reusable: bool,
    pub is_low_code: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum DaemonRequest {
    /// Makes the client a host, although the broker did not start its process.
    Attach(Attachment),
    /// The `Detached` notification precedes the reply.
    Detach,
}

/// What a daemon serves.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Attachment {
    pub bundle: String,
    /// Empty for all of the bundle's agents and services.
    pub abilities: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum HostStatus {
    /// With the token from the environment.
    Serve(String),
    /// With a service's descriptor.
    Created(InstanceId, Result<String>),
    Accepted(ConnectionId),
    /// With the reason, if it could not be accepted.
    Closed(ConnectionId, Option<Error>),
    /// With the ability's reason. What it sent before is still delivered.
    ClosedByAbility(ConnectionId, String),
    Destroyed(InstanceId),
    /// Whether it has messages left for callers that have disconnected and still read. It is not idle meanwhile.
    Flushing(bool),
    /// It accepts no new calls, and its open calls end within `timeout_ms`; 0 means that they have ended.
    Draining {
        timeout_ms: u64,
    },
    /// Answers [`HostRequest::Ping`]. A host that is busy with a call may also send it unasked.
    Alive,
    /// With JSON.
    Answered(u64, Result<String>),
    /// With the open file, which the connection's caller may then open.
    ShareUri(ConnectionId, String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SkillRequest {
    /// → `[SkillInfo]`
    Query(SkillQuery),
    /// → `SkillDoc`
    Describe(SkillName),
    /// → `[SkillMatch]`
    Match { text: String, limit: i64 },
    /// → a descriptor.
    OpenUri(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum AdminRequest {
    /// → `InstallReport`
    Install(Box<InstallOptions>),
    Uninstall {
        bundle: String,
        clone: Option<u32>,
    },
    Grant {
        grantee: Grantee,
        right: Right,
        held: bool,
    },
    Set {
        bundle: String,
        setting: Setting,
    },
    /// → `[Approval]`, the caller's stored ones.
    Approvals,
    SetApproval {
        approval: Approval,
        is_held: bool,
    },
    /// → `[BundleSummary]`
    Bundles,
    /// Removes the private directories of the project at this path, or of all. → how many there were.
    Clean(Option<PathBuf>),
    /// → [`Activity`]
    Activity,
    /// → [`Health`]
    Health,
    /// → the path of the bundle's log.
    Log(String),
    /// → the ids of the devices that answer.
    Devices,
    /// Checks that the caller may watch these topics, and subscribes it to every `Changed` that it may see.
    Watch(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notification {
    Notice {
        session: String,
        notice: JobNotice,
    },
    Exited {
        session: String,
        outcome: Outcome,
    },
    /// A service has answered its first `onConnect`.
    Ready {
        connection: ConnectionId,
        descriptor: String,
    },
    Close {
        connection: ConnectionId,
        cause: Option<Error>,
    },
    Host(HostRequest),
    /// The client is no longer a daemon. The cause is absent if it asked for that.
    Detached(Option<Error>),
    Changed(WatchEvent),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum HostRequest {
    Create(Box<Instance>),
    /// With the channel's descriptors.
    Connect(Box<IncomingConnection>),
    Invoked {
        instance: InstanceId,
        agent_id: String,
    },
    Close(ConnectionId),
    Destroy(InstanceId),
    /// For the gateway: a device's cards or, without one, the devices.
    Ask {
        question: u64,
        device: Option<String>,
    },
    /// A host that does not answer with [`HostStatus::Alive`] is killed.
    Ping,
    Exit,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct IncomingConnection {
    pub instance: InstanceId,
    pub connection: ConnectionId,
    pub want: Want,
    /// Whether `onConnect` is due: for an agent, unless it is a later LOW_CODE one.
    pub announce: bool,
    pub skill: Option<SkillScripts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum InstanceKind {
    Agent,
    Service,
    /// The ability that a module's skills run beside.
    Skill,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub id: InstanceId,
    pub kind: InstanceKind,
    /// Absent for a skill whose host ability has no script.
    pub entry: Option<PathBuf>,
    pub want: Want,
    pub element: ElementName,
    pub files_dir: PathBuf,
    /// The fields of the ability's `context`, as JavaScript sees them.
    #[cfg_attr(feature = "typescript", ts(type = "object"))]
    pub context: Value,
}

/// The scripts that a skill's connection may run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct SkillScripts {
    pub name: String,
    pub directory: PathBuf,
    pub entries: Vec<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub broker_pid: u32,
    pub sessions: Vec<RunningSession>,
    pub hosts: Vec<RunningHost>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningSession {
    pub session_id: String,
    pub owner_pid: u32,
    pub seconds: u64,
    pub command: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningHost {
    pub bundle_name: String,
    pub clone_index: u32,
    pub runtime: String,
    pub pid: Option<u32>,
    pub connections: usize,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub version: String,
    pub broker_pid: u32,
    pub home: PathBuf,
    pub sandbox: Option<Level>,
    pub landlock_abi: u32,
    /// Missing features of this machine that do not prevent any operation.
    pub notes: Vec<String>,
    pub problems: Vec<String>,
}
