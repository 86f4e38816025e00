//! The options and results of commands.

pub mod denial;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use self::denial::Denial;
use super::changes::ChangeReport;
use super::policy::{Level, Policy};
use super::tool_line::{ToolLine, apply_schema_type, parse_tool_line};
use super::{Error, Result};

const MAX_TIMEOUT_SECONDS: i64 = 1800;
/// The kernel's limit on one argument or variable (`MAX_ARG_STRLEN`), less its NUL.
pub const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;
const MAX_ENV_BYTES: usize = 512 << 10;
const MAX_MESSAGE_UTF16_UNITS: usize = 10_240;
pub const MAX_STDIN_WRITE_BYTES: usize = 4 << 20;
const DEFAULT_OUTPUT_BYTES: usize = 16 << 20;
const MAX_OUTPUT_BYTES: i64 = 64 << 20;

/// Unvalidated options. [`ExecOptions::check`] validates them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase", default)]
pub struct ExecOptions {
    pub work_dir: String,
    pub env: BTreeMap<String, String>,
    pub background: bool,
    pub yield_ms: i64,
    /// In seconds; 0 disables the timeout.
    pub timeout: Option<i64>,
    pub policy: String,
    /// An upper bound on `policy`, for a caller that forwards a model's requests.
    #[cfg_attr(feature = "typescript", ts(skip))]
    pub ceiling: Option<Policy>,
    /// The client sets it if the caller has a listener for approvals.
    #[cfg_attr(feature = "typescript", ts(skip))]
    pub asks_approval: bool,
    pub shell: Option<String>,
    /// A script that the shell runs instead, with the command as `$1` and the caller's data file as descriptor 3.
    #[cfg_attr(feature = "typescript", ts(skip))]
    pub wrapper: Option<String>,
    pub pty: Option<TerminalSize>,
    pub max_output_bytes: Option<i64>,
    pub track_changes: bool,
    /// Output is not decoded as UTF-8.
    pub raw_output: bool,
    /// The client sets it if it sends a stdin although the call waits for the exit.
    #[cfg_attr(feature = "typescript", ts(skip))]
    pub has_input: bool,
    /// Labels the change set, so that a caller that forwards a model's requests can offer only its own.
    #[cfg_attr(feature = "typescript", ts(skip))]
    pub change_scope: Option<String>,
}

impl ExecOptions {
    pub fn check(&self) -> Result<Policy> {
        let timeout = self.timeout.unwrap_or(MAX_TIMEOUT_SECONDS);
        check_range("timeout", timeout, 0, MAX_TIMEOUT_SECONDS)?;
        // A background call ignores `yieldMs`, so a `timeout` of 0 does not restrict it.
        let seconds = if timeout == 0 && self.background { MAX_TIMEOUT_SECONDS } else { timeout };
        check_range("yieldMs, which the timeout bounds,", self.yield_ms, 0, seconds * 1000)?;
        check_range("maxOutputBytes", self.max_output_bytes.unwrap_or(0), 0, MAX_OUTPUT_BYTES)?;
        self.pty.map(TerminalSize::check).transpose()?;
        check_argument("workDir", &self.work_dir)?;
        check_argument("shell", self.shell.as_deref().unwrap_or_default())?;
        check_env(&self.env)?;
        Policy::parse(&self.policy)
    }

    pub fn deadline(&self) -> Option<Duration> {
        let seconds = self.timeout.unwrap_or(MAX_TIMEOUT_SECONDS);
        (seconds > 0).then(|| Duration::from_secs(seconds.min(MAX_TIMEOUT_SECONDS) as u64))
    }

    pub fn output_cap(&self) -> usize {
        self.max_output_bytes.map_or(DEFAULT_OUTPUT_BYTES, |bytes| bytes.max(0) as usize)
    }

    /// If true, the caller gets the session id only after the exit, so stdin is closed from the start.
    pub fn waits_for_exit(&self) -> bool {
        !self.background && self.yield_ms == 0
    }
}

pub const MAX_SIGNAL: i64 = 64;
pub const MAX_WAIT_MS: i64 = i32::MAX as i64;

pub fn check_range(name: &str, value: i64, min: i64, max: i64) -> Result<()> {
    if (min..=max).contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(format!("{name} is {value}; it must be from {min} to {max}")))
}

pub fn check_argument(name: &str, text: &str) -> Result<()> {
    if text.len() > MAX_ARGUMENT_BYTES {
        return Err(Error::invalid(format!(
            "{name} is {} bytes; the limit is {MAX_ARGUMENT_BYTES}",
            text.len()
        )));
    }
    if text.contains('\0') {
        return Err(Error::invalid(format!("{name} contains a NUL character, which execve cannot pass")));
    }
    Ok(())
}

pub fn check_env(env: &BTreeMap<String, String>) -> Result<()> {
    let mut total = 0;
    for (name, value) in env {
        if name.is_empty() || name.contains(|c: char| c == '=' || c.is_whitespace() || c.is_control()) {
            return Err(Error::invalid(format!("env name {name:?} is empty, or contains '=' or whitespace")));
        }
        check_argument(&format!("env {name}"), &format!("{name}={value}"))?;
        total += name.len() + value.len();
    }
    check_range("the size of env", total as i64, 0, MAX_ENV_BYTES as i64)
}

pub fn check_message(message: &str) -> Result<()> {
    if message.encode_utf16().nth(MAX_MESSAGE_UTF16_UNITS).is_some() {
        return Err(Error::invalid(format!("message is longer than {MAX_MESSAGE_UTF16_UNITS} UTF-16 units")));
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct TerminalSize {
    pub cols: i64,
    pub rows: i64,
}

impl TerminalSize {
    pub fn check(self) -> Result<rustix::termios::Winsize> {
        check_range("cols", self.cols, 1, u16::MAX.into())?;
        check_range("rows", self.rows, 1, u16::MAX.into())?;
        Ok(rustix::termios::Winsize {
            ws_col: self.cols as u16,
            ws_row: self.rows as u16,
            ws_xpixel: 0,
            ws_ypixel: 0,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Program {
    Shell(String),
    /// A program and its arguments, with no shell.
    Argv(Vec<String>),
    Tool(ToolCall),
}

impl Program {
    pub fn tool_name(&self) -> &str {
        match self {
            Program::Shell(_) => "shell",
            Program::Argv(_) => "argv",
            Program::Tool(call) => &call.tool_name,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub tool_name: String,
    pub sub_command: String,
    pub args: Map<String, Value>,
    pub challenge: String,
    /// `args` were parsed from a command line, so the tool's schema determines their types.
    #[serde(default)]
    #[cfg_attr(feature = "typescript", ts(skip))]
    pub has_text_args: bool,
}

impl ToolCall {
    /// For `execCmd` with `isShellCommand: false`.
    pub fn from_line(cmd: &str, challenge: String) -> Result<ToolCall> {
        let ToolLine { tool_name, sub_command, args } = parse_tool_line(cmd)?;
        Ok(ToolCall { tool_name, sub_command, args, challenge, has_text_args: true })
    }

    /// The arguments to validate against `input_schema`.
    pub fn get_typed_args(&self, input_schema: Option<&Value>) -> Cow<'_, Map<String, Value>> {
        let Some(schema) = input_schema.filter(|_| self.has_text_args) else {
            return Cow::Borrowed(&self.args);
        };
        let apply_type =
            |(key, value): (&String, _)| (key.clone(), apply_schema_type(value, &schema["properties"][key]));
        Cow::Owned(self.args.iter().map(apply_type).collect())
    }
}

/// How a process tree ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal_number: Option<i32>,
    pub time_out: bool,
    /// In milliseconds.
    pub execution_time: u64,
    /// Descendants outlived the shell and were killed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "typescript", ts(optional = nullable))]
    pub descendants_killed: bool,
    /// The key of the policy's `limits` that ended the session, `protectedPath` or `descendantTimeout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_exceeded: Option<String>,
    /// What the policy names but could not be applied, such as a `write` path that does not exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub change_report: Box<ChangeReport>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
}

impl Outcome {
    pub fn status(&self) -> SessionStatus {
        let succeeded = self.exit_code == Some(0) && !self.time_out && self.limit_exceeded.is_none();
        if succeeded { SessionStatus::Completed } else { SessionStatus::Failed }
    }

    /// The value that a shell would show in `$?`.
    pub fn shell_code(&self) -> i32 {
        self.exit_code.unwrap_or(128 + self.signal_number.unwrap_or(0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[repr(u32)]
pub enum SessionStatus {
    Running = 0,
    Completed = 1,
    Failed = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum ToolEventType {
    Stdout = 0,
    Stderr = 1,
    Exit = 2,
    Error = 3,
}

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Output {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output_text: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub error_text: String,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub output_dropped: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub error_dropped: u64,
    /// Bytes that are not UTF-8 became U+FFFD in the text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output_has_replaced_bytes: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub error_has_replaced_bytes: bool,
    /// With `raw_output`, in place of the texts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(type = "string", optional))]
    pub output: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(type = "string", optional))]
    pub error: Option<Bytes>,
}

/// In JSON, a Base64 string.
#[derive(Clone, Debug)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        BASE64.decode(String::deserialize(deserializer)?).map(Bytes).map_err(serde::de::Error::custom)
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct ExecResult {
    #[serde(flatten)]
    pub outcome: Outcome,
    #[serde(flatten)]
    pub output: Output,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    pub session_id: String,
    pub tool_name: String,
    pub status: SessionStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<ExecResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial: Option<PartialResult>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct PartialResult {
    #[serde(flatten)]
    pub output: Output,
    /// Their counts are lower bounds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
}

/// Quotes `text` as a single POSIX shell word.
pub fn quote_shell_argument(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:,+@".contains(c));
    if is_plain { text.into() } else { single_quote_shell_argument(text) }
}

/// Like [`quote_shell_argument`], but also quotes text that does not need it.
pub fn single_quote_shell_argument(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
