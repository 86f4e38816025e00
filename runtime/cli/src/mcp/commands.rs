//! The tools that run commands and control their sessions.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use abilitykit::client::{Abort, Attachments, Client, Subscription, lock};
use abilitykit::model::command::{
    ExecOptions, MAX_SIGNAL, MAX_WAIT_MS, Program, SessionInfo, SessionStatus, TerminalSize, check_range,
};
use abilitykit::model::{OrInternal, Result};
use rmcp::model::{CallToolResult, ProgressNotificationParam, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::approvals::Approver;
use super::command_result::{CommandResult, OutputPage, SessionList, SessionSummary};
use super::data_file::DataFile;
use super::elicitation::get_progress_token;
use super::input_wait::is_any_process_reading;
use super::session::{Session, SessionTable, SharedSession, StreamName};
use super::shell::Shell;
use super::terminal_text::{TERMINAL_COLUMNS, TERMINAL_ROWS, TERMINAL_TYPE};
use super::tool::{
    CallContext, add_output_schema, await_reply, define_local_tool, define_read_only_tool, define_tool,
};
use crate::arguments::Mcp;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// `send_message` accepts 10,240 UTF-16 units, and a character has at most two.
const INPUT_CHUNK_CHARACTERS: usize = 5000;
const DEFAULT_READ_WAIT_MS: i64 = 1000;
const DEFAULT_WRITE_WAIT_MS: i64 = 500;

/// Runs a shell command in a sandbox, and returns its exit code and output. cd and export carry over to the next
/// command. Files outside the project and the system look absent, and $HOME and /tmp are private; see the server
/// instructions. A long command returns a sessionId for the session tools, and continues. For a server or an
/// interactive program set yieldMs.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RunCommand {
    /// A shell command line
    command: String,
    /// For this command only; inside one of the allowed directories
    work_dir: Option<PathBuf>,
    /// In seconds, up to the default of 1800; 0 disables it
    timeout: Option<i64>,
    /// Return after this many milliseconds. It also keeps stdin open
    yield_ms: Option<i64>,
    /// Run it in a pseudoterminal
    pty: Option<bool>,
}

/// Returns a session's output since the previous read, and its exit code once it has ended.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadSession {
    /// From run_command
    session_id: String,
    /// Wait this long for it to end; the default is 1000
    wait_ms: Option<i64>,
}

/// Sends input or a signal to a session, and returns the output that follows.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WriteSession {
    /// From run_command
    session_id: String,
    /// Sent verbatim, so end a line with \n
    input: Option<String>,
    /// Close stdin after the input
    close_stdin: Option<bool>,
    /// A signal number, such as 2 to interrupt
    signal: Option<i64>,
    /// Wait this long, or until it ends, and return the output so far; the default is 500
    wait_ms: Option<i64>,
}

/// Terminates all processes of a session.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StopSession {
    /// From run_command
    session_id: String,
}

/// Returns a page of a command's output, such as the part that was dropped from a long result.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadOutput {
    /// From the result that was cut
    session_id: String,
    /// The default is stdout
    stream: Option<StreamName>,
    /// In bytes; the default is 0
    offset: Option<usize>,
}

/// Lists the sessions whose final result has not been read.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct ListSessions {}

pub fn define_tools() -> Vec<Tool> {
    vec![
        add_output_schema::<CommandResult>(define_tool::<RunCommand>("run_command")),
        add_output_schema::<CommandResult>(define_read_only_tool::<ReadSession>("read_session")),
        add_output_schema::<CommandResult>(define_tool::<WriteSession>("write_session")),
        add_output_schema::<CommandResult>(define_local_tool::<StopSession>("stop_session")),
        add_output_schema::<SessionList>(define_read_only_tool::<ListSessions>("list_sessions")),
        add_output_schema::<OutputPage>(define_read_only_tool::<ReadOutput>("read_output")),
    ]
}

pub struct CommandTools {
    client: Arc<Client>,
    approver: Approver,
    shell: Arc<Shell>,
    max_output_bytes: usize,
    max_wait_ms: i64,
    sessions: Mutex<SessionTable>,
}

/// Terminates the command if the call is dropped before it has a result.
struct AbortOnDrop {
    abort: Arc<Abort>,
    is_armed: bool,
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if self.is_armed {
            self.abort.fire();
        }
        self.abort.release();
    }
}

impl CommandTools {
    pub fn new(client: Arc<Client>, approver: Approver, shell: Arc<Shell>, flags: &Mcp) -> CommandTools {
        CommandTools {
            client,
            approver,
            shell,
            max_output_bytes: flags.max_output as usize,
            max_wait_ms: i64::from(flags.max_wait) * 1000,
            sessions: Mutex::default(),
        }
    }

    pub async fn run_command(&self, arguments: RunCommand, context: &CallContext) -> Result<CallToolResult> {
        let wait_ms = self.limit_wait("yieldMs", arguments.yield_ms.unwrap_or(self.max_wait_ms))?;
        let mut guard = AbortOnDrop { abort: Abort::new(&self.client), is_armed: true };
        let (session_id, session) = self.start_session(arguments, guard.abort.clone(), context).await?;
        let result = self.wait_for_result(&session_id, &session, wait_ms, context).await;
        guard.is_armed = false;
        lock(&session).has_yielded = true;
        Ok(result.into())
    }

    pub async fn read_session(
        &self,
        arguments: ReadSession,
        context: &CallContext,
    ) -> Result<CallToolResult> {
        let session = lock(&self.sessions).get_unread(&arguments.session_id)?;
        let wait_ms = self.limit_wait("waitMs", arguments.wait_ms.unwrap_or(DEFAULT_READ_WAIT_MS))?;
        Ok(self.wait_for_result(&arguments.session_id, &session, wait_ms, context).await.into())
    }

    pub async fn write_session(
        &self,
        arguments: WriteSession,
        context: &CallContext,
    ) -> Result<CallToolResult> {
        let session = lock(&self.sessions).get_unread(&arguments.session_id)?;
        // Validated before any input is sent, which a retry would send again.
        check_range("signal", arguments.signal.unwrap_or(0), 0, MAX_SIGNAL)?;
        let wait_ms = self.limit_wait("waitMs", arguments.wait_ms.unwrap_or(DEFAULT_WRITE_WAIT_MS))?;
        let send_result = self.send_input(&arguments).await;
        // The command's exit is the most likely cause of a failed send, so the error includes it.
        let mut result = self.wait_for_result(&arguments.session_id, &session, wait_ms, context).await;
        result.input_error = send_result.err().map(|error| error.detail);
        Ok(result.into())
    }

    pub async fn stop_session(&self, StopSession { session_id }: StopSession) -> Result<CallToolResult> {
        let session = lock(&self.sessions).get_unread(&session_id)?;
        lock(&session).stop();
        let info = self.wait_for_session(&session_id, None).await;
        Ok(self.take_result(&session_id, &session, info).into_stopped().into())
    }

    pub async fn list_sessions(&self) -> Result<CallToolResult> {
        let summarize_session = |info: SessionInfo| {
            let session = lock(&self.sessions).get_unread(&info.session_id).ok()?;
            let command = lock(&session).command_summary.clone();
            let is_running = info.status == SessionStatus::Running;
            Some(SessionSummary { session_id: info.session_id, is_running, command })
        };
        let infos = await_reply(|reply| self.client.list_sessions(reply)).await?;
        let summaries = infos.into_iter().filter_map(summarize_session).collect();
        Ok(SessionList::new(summaries, self.max_output_bytes).into())
    }

    pub fn read_output(
        &self,
        ReadOutput { session_id, stream, offset }: ReadOutput,
    ) -> Result<CallToolResult> {
        let session = lock(&self.sessions).get_retained(&session_id)?;
        let (stream, offset) = (stream.unwrap_or(StreamName::Stdout), offset.unwrap_or(0));
        let page = lock(&session).get_log(stream).read_page(offset, self.max_output_bytes)?;
        Ok(OutputPage::new(page, offset).into())
    }

    /// A wait beyond the client's timeout would cancel the call.
    fn limit_wait(&self, name: &str, wait_ms: i64) -> Result<i64> {
        check_range(name, wait_ms, 0, MAX_WAIT_MS).map(|()| wait_ms.min(self.max_wait_ms))
    }

    async fn start_session(
        &self,
        RunCommand { command, work_dir, timeout, yield_ms, pty }: RunCommand,
        abort: Arc<Abort>,
        context: &CallContext,
    ) -> Result<(String, SharedSession)> {
        let (has_terminal, has_input) = (pty == Some(true), yield_ms.is_some());
        let location = self.shell.locate_command(work_dir)?;
        let (options, approval_listener) =
            self.approver.prepare_command(&command, Some(&location.work_dir), context).await?;
        let mut options = ExecOptions {
            timeout,
            background: true,
            pty: has_terminal
                .then_some(TerminalSize { cols: TERMINAL_COLUMNS as i64, rows: TERMINAL_ROWS as i64 }),
            max_output_bytes: Some(0),
            ..options
        };
        if has_terminal {
            options.env.entry("TERM".into()).or_insert(TERMINAL_TYPE.into());
        }
        let (invocation, state_file) =
            (self.shell.prepare_invocation(location, &mut options), DataFile::new(&[])?);
        let null_device = (!has_input && !has_terminal)
            .then(|| File::open("/dev/null"))
            .transpose()
            .or_internal("open /dev/null")?;
        let mut attachments = Attachments {
            abort: Some(abort.clone()),
            approval_listener,
            pipes: [None, None, null_device.map(Into::into)],
            data_file: Some(state_file.duplicate()?),
            ..Attachments::default()
        };
        let session =
            Session::new(&command, abort, invocation, state_file, has_terminal, self.max_output_bytes);
        let session = Arc::new(Mutex::new(session));
        attachments.subscriber = Some(Subscription::new(&self.client, {
            let session = session.clone();
            Box::new(move |kind, text| lock(&session).handle_event(kind, text.as_str()))
        }));
        let program = Program::Shell(command);
        let session_id =
            await_reply(|reply| self.client.exec(program, options, attachments, reply)).await?.session_id;
        // From here on, a cancelled call leaves its output for `read_session`.
        lock(&self.sessions).insert(session_id.clone(), session.clone());
        if has_terminal && !has_input {
            // It fails only if the command has already ended.
            let _ = await_reply(|reply| self.client.close_stdin(session_id.clone(), reply)).await;
        }
        Ok((session_id, session))
    }

    async fn wait_for_result(
        &self,
        session_id: &str,
        session: &SharedSession,
        wait_ms: i64,
        context: &CallContext,
    ) -> CommandResult {
        let info =
            report_progress_until(self.wait_for_session(session_id, Some(wait_ms)), session, context).await;
        self.take_result(session_id, session, info)
    }

    async fn wait_for_session(&self, session_id: &str, wait_ms: Option<i64>) -> Result<SessionInfo> {
        let info = await_reply(|reply| self.client.wait_session(session_id.into(), wait_ms, reply)).await?;
        // A session that had already ended may still have queued events.
        await_reply(|reply| self.client.after_callbacks(reply)).await.and(Ok(info))
    }

    async fn send_input(&self, arguments: &WriteSession) -> Result<()> {
        let session_id = &arguments.session_id;
        let characters: Vec<_> = arguments.input.iter().flat_map(|text| text.chars()).collect();
        for chunk in characters.chunks(INPUT_CHUNK_CHARACTERS) {
            await_reply(|reply| self.client.send_message(session_id.clone(), chunk.iter().collect(), reply))
                .await?;
        }
        if arguments.close_stdin == Some(true) {
            await_reply(|reply| self.client.close_stdin(session_id.clone(), reply)).await?;
        }
        // Some clients send 0 for every number that the model has omitted.
        let Some(signal @ 1..) = arguments.signal else { return Ok(()) };
        await_reply(|reply| self.client.signal_session(session_id.clone(), signal, reply)).await
    }

    fn take_result(
        &self,
        session_id: &str,
        session: &SharedSession,
        info: Result<SessionInfo>,
    ) -> CommandResult {
        let mut result = match &info {
            Ok(info) => CommandResult::from_info(info, self.max_output_bytes),
            Err(error) => CommandResult::from_lost_session(error),
        };
        [result.stdout, result.stderr] = lock(session).take_output(session_id);
        if result.is_running() {
            if self.client.stat_session_stdin(session_id).is_some_and(|stdin| is_any_process_reading(&stdin))
            {
                result.mark_waiting_for_input();
            }
        } else {
            result.notes.extend(lock(session).apply_shell_state(&self.shell));
            lock(&self.sessions).finish(session_id);
        }
        result
    }
}

/// Sends the session's last line as a progress notification until `future` completes.
async fn report_progress_until<T>(
    future: impl Future<Output = T>,
    session: &Mutex<Session>,
    context: &CallContext,
) -> T {
    let mut future = std::pin::pin!(future);
    let mut tick_count = 0.0;
    loop {
        if let Ok(result) = tokio::time::timeout(PROGRESS_INTERVAL, &mut future).await {
            return result;
        }
        let Some(token) = get_progress_token(context) else { continue };
        tick_count += 1.0;
        let message = lock(session).get_last_line();
        let progress = ProgressNotificationParam::new(token, tick_count).with_message(message);
        let _ = context.peer.notify_progress(progress).await;
    }
}
