//! The structs of `cliManager`.

mod details;

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use serde_json::Value;

use self::details::SessionDetails;
use super::args::{Flag, In, Out, Text, UserData, Versioned, ak_release, create_null_error};
use super::cli_approvals::ak_approval_callbacks;
use super::results::{Arena, View, into_json_text};
use super::{ak_abort, ak_status, ak_subscription};
use crate::client::{Client, Json, SessionEvent, Subscription, call_foreign};
use crate::model::Result;
use crate::model::command::{ExecOptions, Outcome, PartialResult, SessionInfo, TerminalSize};

/// As any timeout: disables it.
pub const AK_TIMEOUT_NEVER: i64 = -1;

/// One environment variable.
#[repr(C)]
pub struct ak_env_var {
    name: Text,
    value: Text,
}

/// Receives a session's events.
#[repr(C)]
pub struct ak_session_callbacks {
    struct_size: usize,
    user_data: *mut c_void,
    /// `event` is an AK_EVENT_*. The last is AK_EVENT_EXIT, with the exit code (128+n for a signal) as text.
    on_event: Option<extern "C" fn(user_data: *mut c_void, event: u32, data: *const c_char, len: usize)>,
    release: ak_release,
    /// Optional. Runs directly before each `on_event` in whose text bytes that are not UTF-8 became U+FFFD.
    on_replaced_bytes: Option<extern "C" fn(user_data: *mut c_void, event: u32)>,
}

// SAFETY: its fields are integers, raw pointers and optional functions.
unsafe impl Versioned for ak_session_callbacks {}

impl ak_session_callbacks {
    pub fn create_subscription(&self, client: &Client) -> Result<(Arc<Subscription>, Arc<UserData>)> {
        let on_event = self.on_event.ok_or_else(|| create_null_error("on_event"))?;
        let user_data = UserData::new(self.user_data, self.release);
        let (listener_data, on_replaced_bytes) = (user_data.clone(), self.on_replaced_bytes);
        let subscription = Subscription::for_events(
            client,
            Box::new(move |SessionEvent { kind, data, has_replaced_bytes, .. }| {
                let user_data = listener_data.take();
                if let Some(on_replaced_bytes) = on_replaced_bytes.filter(|_| has_replaced_bytes) {
                    call_foreign(|| on_replaced_bytes(user_data, kind as u32));
                }
                call_foreign(|| on_event(user_data, kind as u32, data.as_ptr().cast(), data.len()))
            }),
        );
        Ok((subscription, user_data))
    }
}

/// Options of ak_cli_exec_cmd(), ak_cli_exec_argv() and ak_cli_exec_tool().
#[repr(C)]
pub struct ak_exec_options {
    struct_size: usize,
    /// The working directory, which is writable. The default is "/", which is not.
    work_dir: Text,
    env: In<ak_env_var>,
    env_count: usize,
    /// JSON text that adds to the default confinement.
    policy: Text,
    /// Return after this long, if the command is still running. At most the timeout.
    yield_ms: i64,
    /// In seconds, up to the default of 1800; or AK_TIMEOUT_NEVER.
    timeout: i64,
    /// Subscribes before the command starts.
    pub(super) callbacks: In<ak_session_callbacks>,
    /// Receives the handle of `callbacks`.
    pub(super) subscription: Out<ak_subscription>,
    /// Runs `shell -c cmd`. The default is "/bin/sh".
    shell: Text,
    /// How many bytes of each stream the result keeps. The default is 16 MiB, and the maximum 64 MiB.
    max_output_bytes: i64,
    pub(super) abort: ak_abort,
    /// The terminal's size. The default is 80 by 24.
    pty_cols: u16,
    pty_rows: u16,
    /// Gives the command a terminal, whose output is all AK_EVENT_STDOUT.
    pty: Flag,
    /// Return as soon as the command has started.
    background: Flag,
    /// Ignored: programs that were built before the next field existed leave these bytes unset.
    padding: u16,
    /// Records what the command changes, for ak_session_get_changes() and ak_cli_undo_changes().
    track_changes: Flag,
    /// Events, `output_text` and `error_text` hold the command's bytes, which are not decoded as UTF-8.
    raw_output: Flag,
    /// Asked before the command reaches a host that `policy` does not list.
    pub(super) approvals: In<ak_approval_callbacks>,
    /// The command's whole stdin: up to 64 MiB of any bytes.
    pub(super) input: In<u8>,
    pub(super) input_len: usize,
    /// NULL, or three descriptors, for stdin, stdout and stderr; -1 leaves a stream as it is. They are duplicated.
    /// The command gets pipes, which the library copies from and to them, so it can only read or write the bytes.
    pub(super) stdio: In<i32>,
}

// SAFETY: its fields are integers and pointers that may be null.
unsafe impl Versioned for ak_exec_options {}

impl ak_exec_options {
    pub fn read(&self) -> Result<ExecOptions> {
        let variable = |entry: &ak_env_var| {
            Ok((entry.name.read_required("an env name")?, entry.value.read_required("an env value")?))
        };
        let or_default = |size: u16, default| if size == 0 { default } else { size.into() };
        Ok(ExecOptions {
            work_dir: self.work_dir.read_optional("work_dir")?.unwrap_or_default(),
            env: self.env.as_slice(self.env_count, "env")?.iter().map(variable).collect::<Result<_>>()?,
            background: self.background.get(),
            yield_ms: self.yield_ms,
            timeout: match self.timeout {
                0 => None,
                AK_TIMEOUT_NEVER => Some(0),
                seconds => Some(seconds),
            },
            policy: self.policy.read_optional("policy")?.unwrap_or_default(),
            ceiling: None,
            wrapper: None,
            asks_approval: false,
            has_input: false,
            raw_output: self.raw_output.get(),
            change_scope: None,
            track_changes: self.track_changes.get(),
            shell: self.shell.read_optional("shell")?,
            pty: self.pty.get().then(|| TerminalSize {
                cols: or_default(self.pty_cols, 80),
                rows: or_default(self.pty_rows, 24),
            }),
            max_output_bytes: Some(self.max_output_bytes).filter(|bytes| *bytes != 0),
        })
    }
}

/// A session, with its result once it has ended. While it runs, the texts are its output so far.
#[repr(C)]
pub struct ak_session_info {
    session_id: *const c_char,
    tool_name: *const c_char,
    /// An AK_SESSION_STATUS_*.
    status: u32,
    /// An AK_SANDBOX_*.
    sandbox: u32,
    /// -1 while it runs, and after a signal.
    exit_code: i32,
    /// 0 unless a signal ended it.
    signal_number: i32,
    /// Never NULL. It may hold NUL characters, and with `raw_output` any bytes.
    output_text: *const c_char,
    output_len: usize,
    error_text: *const c_char,
    error_len: usize,
    /// How many bytes are missing from the middle of each text.
    output_dropped: u64,
    error_dropped: u64,
    execution_time_ms: u64,
    /// NULL, or why the sandbox ended the session: a key of the policy's `limits`; "protectedPath" if a
    /// protected path appeared or was replaced; "descendantTimeout" if a descendant was killed while it was
    /// still working.
    limit_exceeded: *const c_char,
    time_out: bool,
    /// Descendants outlived the shell and were killed.
    descendants_killed: bool,
}

impl View for SessionInfo {
    type C = ak_session_info;

    fn into_view(self, arena: &mut Arena) -> ak_session_info {
        let (outcome, output) = match self.result {
            Some(result) => (result.outcome, result.output),
            None => {
                let PartialResult { output, denials } = self.partial.unwrap_or_default();
                (Outcome { denials, ..Outcome::default() }, output)
            }
        };
        let details =
            SessionDetails::new(arena, &output, outcome.denials, outcome.warnings, *outcome.change_report);
        let [stdout, stderr] = [(output.output, output.output_text), (output.error, output.error_text)]
            .map(|(bytes, text)| bytes.map_or(text.into_bytes(), |bytes| bytes.0));
        ak_session_info {
            session_id: arena.add_string_with_header(&self.session_id, details),
            tool_name: arena.add_string(self.tool_name),
            status: self.status as u32,
            sandbox: self.sandbox.map_or(0, |level| level as u32),
            exit_code: outcome.exit_code.unwrap_or(-1),
            signal_number: outcome.signal_number.unwrap_or(0),
            output_len: stdout.len(),
            output_text: arena.add_bytes(stdout),
            error_len: stderr.len(),
            error_text: arena.add_bytes(stderr),
            output_dropped: output.output_dropped,
            error_dropped: output.error_dropped,
            execution_time_ms: outcome.execution_time,
            limit_exceeded: arena.add_optional_string(outcome.limit_exceeded),
            time_out: outcome.time_out,
            descendants_killed: outcome.descendants_killed,
        }
    }
}

/// A tool, from its config.
#[repr(C)]
pub struct ak_tool {
    name: *const c_char,
    version: *const c_char,
    description: *const c_char,
    /// The whole ToolInfo, or ToolSummary.
    json: *const c_char,
}

pub struct Tool(pub Json);

impl View for Tool {
    type C = ak_tool;

    fn into_view(self, arena: &mut Arena) -> ak_tool {
        let info: Value = serde_json::from_str(self.0.get()).unwrap_or_default();
        let [name, version, description] =
            ["name", "version", "description"].map(|key| arena.add_optional_string(info[key].as_str()));
        ak_tool { name, version, description, json: arena.add_string(into_json_text(self.0)) }
    }
}

/// Sessions, oldest first.
#[repr(C)]
pub struct ak_session_list {
    count: usize,
    items: *const ak_session_info,
}

impl View for Vec<SessionInfo> {
    type C = ak_session_list;

    fn into_view(self, arena: &mut Arena) -> ak_session_list {
        ak_session_list { count: self.len(), items: arena.add_views(self) }
    }
}

/// Tools, by name.
#[repr(C)]
pub struct ak_tool_list {
    count: usize,
    items: *const ak_tool,
}

impl View for Vec<Tool> {
    type C = ak_tool_list;

    fn into_view(self, arena: &mut Arena) -> ak_tool_list {
        ak_tool_list { count: self.len(), items: arena.add_views(self) }
    }
}

/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_session_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_session_info,
    ),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_session_list_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_session_list,
    ),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_tool_done = Option<
    extern "C" fn(user_data: *mut c_void, status: ak_status, detail: *const c_char, result: *const ak_tool),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_tool_list_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_tool_list,
    ),
>;
