//! The tools that read, write and edit files.
//!
//! The server opens no file for the model. A command copies each to or from a data file, so the sandbox, change
//! tracking and the audit log apply exactly as they do to `run_command`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use abilitykit::client::{Attachments, Client};
use abilitykit::model::command::{ExecOptions, Outcome, Program, SessionStatus, quote_shell_argument};
use abilitykit::model::{Error, Result};
use rmcp::model::{CallToolResult, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approvals::Approver;
use super::changes::format_change_summary;
use super::command_result::{describe_outcome, format_denials};
use super::data_file::DataFile;
use super::file_text::{MAX_FILE_BYTES, format_page, replace_text};
use super::shell::Shell;
use super::tool::{
    CallContext, ToolOutput, add_output_schema, await_reply, define_local_tool, define_read_only_tool,
};
use crate::changes::describe_changes;

const TIMEOUT_SECONDS: i64 = 50;
/// Opening a FIFO would block.
const CHECK_FILE_TYPE: &str =
    r#"if [ -e "$1" ] && [ ! -f "$1" ]; then echo 'it is not a regular file' >&2; return 1; fi"#;
/// Writing in place keeps the file's mode, owner and links.
const WRITE_SCRIPT: &str = r#"case $1 in ?*/*) mkdir -p -- "${1%/*}" || return; esac; cat <&3 >"$1""#;

/// Returns the text of a file that commands can read. A long file is returned in pages.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    /// Absolute, or relative to the working directory
    path: PathBuf,
    /// The number of the first line; the default is 1
    offset: Option<usize>,
    /// The maximum number of lines
    limit: Option<usize>,
}

/// Creates a file and its directories, or replaces its whole content.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    /// Absolute, or relative to the working directory
    path: PathBuf,
    content: String,
}

/// Replaces exact text in a file. If oldText is absent or ambiguous, it changes nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EditFile {
    /// Absolute, or relative to the working directory
    path: PathBuf,
    /// With its indentation, and enough context to occur only once
    old_text: String,
    new_text: String,
    /// Replace every occurrence
    replace_all: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WriteResult {
    summary: String,
    /// For list_changes and undo_changes
    #[serde(skip_serializing_if = "Option::is_none")]
    change_set_id: Option<String>,
    /// A summary of the files that it changed
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<String>,
}

pub fn define_tools() -> Vec<Tool> {
    vec![
        define_read_only_tool::<ReadFile>("read_file"),
        add_output_schema::<WriteResult>(define_local_tool::<WriteFile>("write_file")),
        add_output_schema::<WriteResult>(define_local_tool::<EditFile>("edit_file")),
    ]
}

pub struct FileTools {
    client: Arc<Client>,
    approver: Approver,
    shell: Arc<Shell>,
    max_output_bytes: usize,
    /// Models send several edits of one file at once, and each must see the result of the previous one.
    access_lock: tokio::sync::RwLock<()>,
}

struct Target {
    /// With the paths that the user has approved. Both commands of an edit need an approval that lasts once.
    options: ExecOptions,
    /// As the model wrote it.
    path: PathBuf,
    /// The path as a shell word, for a command with `options`.
    shell_word: String,
}

impl FileTools {
    pub fn new(
        client: Arc<Client>,
        approver: Approver,
        shell: Arc<Shell>,
        max_output_bytes: usize,
    ) -> FileTools {
        FileTools { client, approver, shell, max_output_bytes, access_lock: Default::default() }
    }

    pub async fn read_file(
        &self,
        ReadFile { path, offset, limit }: ReadFile,
        context: &CallContext,
    ) -> Result<CallToolResult> {
        let target = self.resolve_target(path, context).await?;
        let _guard = self.access_lock.read().await;
        let content = self.read_content(&target).await?;
        let max_line_count = limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let page = format_page(&content, offset.unwrap_or(1).max(1), max_line_count, self.max_output_bytes)?;
        Ok(ToolOutput::success(page).into())
    }

    pub async fn write_file(
        &self,
        WriteFile { path, content }: WriteFile,
        context: &CallContext,
    ) -> Result<CallToolResult> {
        let target = self.resolve_target(path, context).await?;
        let _guard = self.access_lock.write().await;
        let summary = format!("Wrote {} bytes to {}", content.len(), target.path.display());
        self.write_content("write_file", &target, content.as_bytes(), summary).await
    }

    pub async fn edit_file(&self, arguments: EditFile, context: &CallContext) -> Result<CallToolResult> {
        let EditFile { path, old_text, new_text, replace_all } = arguments;
        let target = self.resolve_target(path, context).await?;
        let _guard = self.access_lock.write().await;
        let content = self.read_content(&target).await?;
        let edit = replace_text(&content, &old_text, &new_text, replace_all == Some(true))?;
        let summary = format!("Replaced {} of {}", edit.description, target.path.display());
        self.write_content("edit_file", &target, &edit.content, summary).await
    }

    async fn resolve_target(&self, path: PathBuf, context: &CallContext) -> Result<Target> {
        if path.file_name().is_none() || path.to_string_lossy().ends_with('/') {
            return Err(Error::invalid(format!("path {path:?} does not name a file")));
        }
        let location = self.shell.get_location();
        let quote_path = |path: &Path| quote_shell_argument(&path.to_string_lossy());
        let shell_word = match path.strip_prefix("~") {
            Ok(rest) => format!("~/{}", quote_path(rest)),
            Err(_) => quote_path(&location.subdirectory.join(&path)),
        };
        let (options, _) =
            self.approver.prepare_command(&shell_word, Some(&location.work_dir), context).await?;
        Ok(Target { options, path, shell_word })
    }

    async fn read_content(&self, target: &Target) -> Result<Vec<u8>> {
        let (data_file, script) =
            (DataFile::new(&[])?, format!(r#"head -c {} <"$1" >&3"#, MAX_FILE_BYTES + 1));
        self.run_script("read_file", &script, target, &data_file).await?;
        data_file.read_content(MAX_FILE_BYTES)?.ok_or_else(|| {
            Error::invalid(format!("{:?} exceeds {MAX_FILE_BYTES} bytes; use run_command", target.path))
        })
    }

    async fn write_content(
        &self,
        tool_name: &str,
        target: &Target,
        content: &[u8],
        summary: String,
    ) -> Result<CallToolResult> {
        let report =
            self.run_script(tool_name, WRITE_SCRIPT, target, &DataFile::new(content)?).await?.change_report;
        let text = summary.clone() + &format_change_summary(&report, self.max_output_bytes);
        let result =
            WriteResult { summary, changes: describe_changes(&report), change_set_id: report.change_set_id };
        Ok(ToolOutput::success(text).with_structured_content(&result))
    }

    /// Runs `script` as the shell function `name`, so that change sets and the audit log show `name PATH`.
    async fn run_script(
        &self,
        name: &str,
        script: &str,
        target: &Target,
        data_file: &DataFile,
    ) -> Result<Outcome> {
        let options = ExecOptions {
            wrapper: Some(format!(r#"{name}() {{ {CHECK_FILE_TYPE}; {script}; }}; eval "$1""#)),
            timeout: Some(TIMEOUT_SECONDS),
            track_changes: target.options.track_changes && script == WRITE_SCRIPT,
            ..target.options.clone()
        };
        let program = Program::Shell(format!("{name} {}", target.shell_word));
        let attachments = Attachments { data_file: Some(data_file.duplicate()?), ..Attachments::default() };
        let info = await_reply(|reply| self.client.exec(program, options, attachments, reply)).await?;
        let result = info.result.ok_or_else(|| Error::internal("the session has no result"))?;
        if result.outcome.status() == SessionStatus::Completed {
            return Ok(result.outcome);
        }
        let cause = match result.output.error_text.trim_end() {
            "" => describe_outcome(&result.outcome),
            message => message.into(),
        };
        let mut lines = vec![format!("{:?}: {cause}", target.path)];
        lines.extend(format_denials(&result.outcome.denials, self.max_output_bytes));
        let changes = format_change_summary(&result.outcome.change_report, self.max_output_bytes);
        Err(Error::invalid(lines.join("\n") + &changes))
    }
}
