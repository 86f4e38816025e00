//! The results of the command tools, each as structured content and as text. The doc comments of the fields are
//! descriptions in the output schemas.

use abilitykit::model::Error;
use abilitykit::model::command::denial::Denial;
use abilitykit::model::command::{Outcome, SessionInfo, SessionStatus};
use rmcp::model::CallToolResult;
use schemars::JsonSchema;
use serde::Serialize;

use super::output_log::Page;
use super::tool::{ToolOutput, truncate_output};
use crate::changes::describe_changes;
use crate::outcome::{describe_denial, describe_exceeded_limit};

#[derive(Clone, Copy, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CommandStatus {
    Running,
    Completed,
    #[default]
    Failed,
    Stopped,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandResult {
    status: CommandStatus,
    /// The status in words
    summary: String,
    /// Present while it runs
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    waiting_for_input: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    /// Why the input was not sent
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_error: Option<String>,
    /// Warnings, what the sandbox denied, and a new working directory
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stdout: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stderr: String,
    /// For list_changes and undo_changes
    #[serde(skip_serializing_if = "Option::is_none")]
    change_set_id: Option<String>,
    /// A summary of the files that it changed
    #[serde(skip_serializing_if = "String::is_empty")]
    changes: String,
}

impl CommandResult {
    pub fn from_info(info: &SessionInfo, max_bytes: usize) -> CommandResult {
        let Some(outcome) = info.result.as_ref().map(|result| &result.outcome) else {
            return CommandResult {
                status: CommandStatus::Running,
                summary: format!("Still running; sessionId {}", info.session_id),
                session_id: Some(info.session_id.clone()),
                notes: format_denials(
                    info.partial.as_ref().map_or(&[], |partial| &partial.denials),
                    max_bytes,
                ),
                ..CommandResult::default()
            };
        };
        let warnings = outcome.warnings.iter().map(|warning| format!("Warning: {warning}"));
        let is_completed = outcome.status() == SessionStatus::Completed;
        CommandResult {
            status: if is_completed { CommandStatus::Completed } else { CommandStatus::Failed },
            summary: describe_outcome(outcome),
            exit_code: outcome.exit_code,
            notes: warnings.chain(format_denials(&outcome.denials, max_bytes)).collect(),
            change_set_id: outcome.change_report.change_set_id.clone(),
            changes: truncate_output(
                &describe_changes(&outcome.change_report).unwrap_or_default(),
                max_bytes,
            ),
            ..CommandResult::default()
        }
    }

    pub fn from_lost_session(error: &Error) -> CommandResult {
        CommandResult { summary: format!("Lost: {}", error.detail), ..CommandResult::default() }
    }

    pub fn into_stopped(self) -> CommandResult {
        CommandResult { status: CommandStatus::Stopped, summary: "Stopped.".into(), ..self }
    }

    pub fn is_running(&self) -> bool {
        self.status == CommandStatus::Running
    }

    pub fn mark_waiting_for_input(&mut self) {
        self.waiting_for_input = true;
        self.notes.push("It is waiting for input; use write_session".into());
    }
}

impl From<CommandResult> for CallToolResult {
    fn from(result: CommandResult) -> CallToolResult {
        let mut lines = Vec::from_iter(result.input_error.iter().map(|cause| format!("Not sent: {cause}")));
        lines.push(result.summary.clone());
        lines.extend(result.notes.iter().cloned());
        let sections = [("stdout", &result.stdout), ("stderr", &result.stderr), ("changes", &result.changes)];
        let non_empty = sections.iter().filter(|(_, text)| !text.is_empty());
        lines.extend(non_empty.map(|(name, text)| format!("--- {name} ---\n{text}")));
        let is_error = result.status == CommandStatus::Failed || result.input_error.is_some();
        ToolOutput { text: lines.join("\n"), is_error }.with_structured_content(&result)
    }
}

pub fn format_denials(denials: &[Denial], max_bytes: usize) -> Vec<String> {
    let lines: String =
        denials.iter().map(|denial| format!("Denied: {}\n", describe_denial(denial))).collect();
    truncate_output(&lines, max_bytes).lines().map(Into::into).collect()
}

pub fn describe_outcome(outcome: &Outcome) -> String {
    let status = match outcome.exit_code {
        _ if outcome.time_out => "Timed out".into(),
        Some(code) => format!("Exit code {code}"),
        None => format!("Killed by signal {}", outcome.signal_number.unwrap_or(0)),
    };
    match describe_exceeded_limit(outcome) {
        Some(description) => format!("{status}; failed: {description}"),
        None if outcome.descendants_killed => {
            format!("{status}; what it left running was ended (use yieldMs for a server)")
        }
        None => status,
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutputPage {
    text: String,
    /// Where the next page starts; absent for the last one
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
    total_bytes: usize,
    /// The bytes between the requested offset and this page, which are no longer kept
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped_bytes: Option<usize>,
}

impl OutputPage {
    pub fn new(Page { text, offset, total_bytes }: Page, requested_offset: usize) -> OutputPage {
        OutputPage {
            next_offset: Some(offset + text.len()).filter(|end_offset| *end_offset < total_bytes),
            skipped_bytes: offset.checked_sub(requested_offset).filter(|byte_count| *byte_count > 0),
            text,
            total_bytes,
        }
    }
}

impl From<OutputPage> for CallToolResult {
    fn from(page: OutputPage) -> CallToolResult {
        let header = page.skipped_bytes.map(|count| format!("[... {count} bytes are no longer kept ...]\n"));
        let footer = page.next_offset.map(|offset| {
            format!("\n[... {} more bytes; continue with offset {offset} ...]", page.total_bytes - offset)
        });
        let text = header.unwrap_or_default() + &page.text + &footer.unwrap_or_default();
        ToolOutput::success(text).with_structured_content(&page)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionSummary {
    pub session_id: String,
    pub is_running: bool,
    pub command: String,
}

impl SessionSummary {
    fn format_line(&self) -> String {
        let state = if self.is_running { "running" } else { "ended" };
        format!("{} ({state}): {}\n", self.session_id, self.command)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionList {
    /// Oldest first
    sessions: Vec<SessionSummary>,
    /// The number of older sessions that did not fit
    omitted_count: usize,
}

impl SessionList {
    pub fn new(mut sessions: Vec<SessionSummary>, max_bytes: usize) -> SessionList {
        let mut byte_count = 0;
        let last_omitted_index = sessions.iter().rposition(|session| {
            byte_count += session.format_line().len();
            byte_count > max_bytes
        });
        let omitted_count = last_omitted_index.map_or(0, |index| index + 1);
        SessionList { sessions: sessions.split_off(omitted_count), omitted_count }
    }
}

impl From<SessionList> for CallToolResult {
    fn from(list: SessionList) -> CallToolResult {
        let lines: String = list.sessions.iter().map(SessionSummary::format_line).collect();
        let text = match list.omitted_count {
            0 if lines.is_empty() => "There are no sessions.".into(),
            0 => lines,
            count => format!("[... {count} older sessions ...]\n{lines}"),
        };
        ToolOutput::success(text).with_structured_content(&list)
    }
}
