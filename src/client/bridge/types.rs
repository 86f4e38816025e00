//! The messages between the library and a binding. `make bridge-types` derives `bindings/kit/operations.ts` from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::client::{Connected, Handle, InstallArguments, Json};
use crate::model::bundle::{BundleSummary, Grantee, InstallReport, Right};
use crate::model::changes::{ChangeReport, ChangeSetInfo};
use crate::model::command::{Bytes, ExecOptions, SessionInfo, TerminalSize, ToolCall};
use crate::model::parcel::{RpcReply, RpcRequest};
use crate::model::skill::{ExecuteResult, SkillCall, SkillDoc, SkillInfo, SkillMatch, SkillName, SkillQuery};
use crate::model::want::{ElementName, Want};
use crate::model::watch::WatchTopic;
use crate::wire::protocol::{Attachment, Instance, SkillScripts};

/// Identifies a pending call or a listener of the binding.
pub type Token = u32;

/// The events that a binding receives for a call's token or a listener's token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(repr(enum)))]
#[repr(u32)]
pub enum BindingEvent {
    /// A call succeeded. `text` is JSON.
    Resolve = 0,
    /// A call failed. `number` is the error code, and `text` the cause.
    Reject = 1,
    /// The last event of a listener.
    Release = 2,
    /// Any other notification. `text` is JSON with a `type`.
    Notice = 3,
    /// For this event and the next two, `number` is the connection's handle.
    Data = 4,
    Auth = 5,
    /// `text` is the request's id, a space and its JSON.
    Request = 6,
    /// For this event and the next, `number` is 1 if bytes were replaced, and 2 if `text` is raw output in Base64.
    Stdout = 7,
    Stderr = 8,
    Exit = 9,
    Error = 10,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum ExecTarget {
    Shell(String),
    Argv(Vec<String>),
    Tool(ToolCall),
    ToolLine { cmd: String, challenge: String },
}

#[derive(Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum ExecInput {
    Text(String),
    Bytes(#[cfg_attr(feature = "typescript", ts(type = "string"))] Bytes),
}

#[derive(Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Operation {
    /// Runs `operation` with a timeout and an abort signal.
    WithDeadline {
        timeout_ms: Option<i64>,
        abort: Option<Handle>,
        operation: Box<Operation>,
    },
    SelectBroker(BTreeMap<String, String>),
    IsVariableForwarded(String),
    Exec {
        target: ExecTarget,
        #[cfg_attr(feature = "typescript", ts(type = "Partial<ExecOptions>"))]
        options: Box<ExecOptions>,
        environment: Option<BTreeMap<String, String>>,
        listener: Option<Token>,
        abort: Option<Handle>,
        /// Gets each request for approval as a `Notice`.
        approver: Option<Token>,
        input: Option<ExecInput>,
        /// Descriptors for stdin, stdout and stderr, or -1.
        stdio: Option<[i32; 3]>,
    },
    ResolveApproval {
        id: String,
        target: String,
        allow: bool,
    },
    SubscribeSession {
        id: String,
        listener: Token,
    },
    Unsubscribe(Handle),
    QuerySession(String),
    WaitSession {
        id: String,
        timeout_ms: Option<i64>,
    },
    ClearSession(String),
    SignalSession {
        id: String,
        signal: i64,
    },
    SendMessage {
        id: String,
        message: String,
    },
    WriteStdin {
        id: String,
        #[cfg_attr(feature = "typescript", ts(type = "string"))]
        data: Bytes,
    },
    CloseStdin(String),
    ResizeSession {
        id: String,
        size: TerminalSize,
    },
    ListSessions,
    ListChangeSets {
        work_dir: Option<String>,
    },
    GetChanges(String),
    GetChangeDiff(String),
    UndoChanges(String),
    NewAbort,
    FireAbort(Handle),
    ReleaseAbort(Handle),
    QueryToolSummaries,
    QueryTools,
    GetToolInfo(String),

    GetAllCards,
    GetBundleCards(String),
    GetCard {
        bundle: String,
        agent_id: String,
    },
    RegisterCard(Value),
    UpdateCard(Value),
    DeleteCard {
        bundle: String,
        agent_id: String,
    },
    ConnectAgent {
        want: Want,
        agent_id: String,
        callback: u64,
        listener: Token,
    },
    DisconnectAgent(Handle),
    SendAgentMessage {
        want: Want,
        agent_id: String,
        message: Value,
        timeout: Option<i64>,
        listener: Option<Token>,
        abort: Option<Handle>,
    },
    CompleteLowCode(String),
    Drain {
        proxy: Handle,
        timeout_ms: Option<i64>,
    },
    CheckContext(Handle),
    ConnectService {
        want: Want,
        listener: Token,
    },
    DisconnectService(Handle),
    SendRequest {
        connection: Handle,
        request: RpcRequest,
        one_way: bool,
    },
    IsOpen(Handle),

    QuerySkills(SkillQuery),
    DescribeSkill(SkillName),
    MatchSkills {
        text: String,
        limit: Option<i64>,
    },
    ExecuteSkill(SkillCall),
    OpenUri(String),

    InstallApp(InstallArguments),
    UninstallApp {
        bundle: String,
        clone: Option<u32>,
    },
    ListApps,
    SetGrant {
        grantee: Grantee,
        right: Right,
        held: bool,
    },
    /// The listener gets each `WatchEvent` as a `Notice`.
    Watch {
        topics: Vec<WatchTopic>,
        listener: Token,
    },
    Unwatch(Handle),

    Serve {
        listener: Token,
        /// Present for a daemon.
        attachment: Option<Attachment>,
    },
    Detach,
    CloseConnection {
        connection: Handle,
        reason: String,
    },
    Created {
        context: Handle,
        descriptor: String,
        error: Option<String>,
    },
    Destroyed(Handle),
    Respond {
        connection: Handle,
        id: u64,
        #[cfg_attr(feature = "typescript", ts(type = "unknown"))]
        body: Json,
    },
    Fail {
        connection: Handle,
        id: u64,
        code: i32,
        detail: String,
    },
    ShareFile {
        connection: Handle,
        uri: String,
        path: String,
        read: bool,
        write: bool,
    },
    ErrorMessage(i32),
}

/// The return value of the `Operation` of the same name. The other operations return `null`.
#[derive(Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum ImmediateResult {
    IsVariableForwarded(bool),
    /// The subscription's handle, if there is a listener.
    Exec(Option<Handle>),
    SubscribeSession(Handle),
    NewAbort(Handle),
    ConnectService(Handle),
    IsOpen(bool),
    ErrorMessage(Option<&'static str>),
}

/// The value that the `Operation` of the same name resolves to. The other operations resolve to `null`.
#[derive(Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum DeferredResult {
    Exec(SessionInfo),
    QuerySession(SessionInfo),
    WaitSession(SessionInfo),
    ListSessions(Vec<SessionInfo>),
    ListChangeSets(Vec<ChangeSetInfo>),
    GetChanges(ChangeReport),
    GetChangeDiff(String),
    UndoChanges(ChangeReport),
    QueryToolSummaries(#[cfg_attr(feature = "typescript", ts(type = "unknown[]"))] Vec<Json>),
    QueryTools(#[cfg_attr(feature = "typescript", ts(type = "unknown[]"))] Vec<Json>),
    GetToolInfo(#[cfg_attr(feature = "typescript", ts(type = "unknown"))] Json),
    GetAllCards(#[cfg_attr(feature = "typescript", ts(type = "unknown[]"))] Vec<Json>),
    GetBundleCards(#[cfg_attr(feature = "typescript", ts(type = "unknown[]"))] Vec<Json>),
    GetCard(#[cfg_attr(feature = "typescript", ts(type = "unknown"))] Json),
    ConnectAgent(Connected),
    SendAgentMessage(Value),
    SendRequest(RpcReply),
    QuerySkills(Vec<SkillInfo>),
    DescribeSkill(SkillDoc),
    MatchSkills(Vec<SkillMatch>),
    ExecuteSkill(ExecuteResult),
    OpenUri(i32),
    InstallApp(InstallReport),
    ListApps(Vec<BundleSummary>),
    Watch(Handle),
}

/// The `Notice` events of a caller's connection. A binding keeps a handle with `isRevoked`, so that a later
/// disconnect reports the permission error.
#[derive(Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ServiceNotification<'a> {
    Connected {
        element: &'a ElementName,
        descriptor: &'a str,
    },
    /// `code` is 0 after an orderly close.
    Disconnected {
        element: &'a ElementName,
        code: i32,
        detail: &'a str,
        is_revoked: bool,
    },
    Failed {
        code: i32,
        detail: &'a str,
        is_revoked: bool,
    },
}

/// The `Notice` events of a host.
#[derive(Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum HostNotification<'a> {
    Create { instance: &'a Instance, last_want: &'a Want },
    Connect { context: Handle, want: &'a Want, announce: bool, skill: Option<&'a SkillScripts> },
    Invoked { agent_id: &'a str },
    Disconnect { want: &'a Want },
    Destroy,
    Detached { code: i32, detail: &'a str },
    Exit,
}
