//! The broker's part of a session: its id, owner, deadline and outcome. Output does not pass through here.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use abilitykit::model::command::denial::JobNotice;
use abilitykit::model::command::{self, Outcome, Program};
use abilitykit::model::permission::{EXEC_CLI_TOOL, EXEC_PUBLIC_CLI_TOOL, INTERNET, QUERY_CLI_TOOL};
use abilitykit::model::policy::Policy;
use abilitykit::model::{Code, Error, Result};
use abilitykit::wire::protocol::{CommandRequest, Exec, Notification, RunningSession, SessionAction};
use rustc_hash::{FxHashMap, FxHashSet};

use super::audit::AuditLog;
use super::invocation::build_spawn_request;
use super::tools::ToolDefinitions;
use crate::authorization::Authorizer;
use crate::changes::{Changes, Recording};
use crate::config::{Config, ConfigFile};
use crate::identity::{Caller, Role};
use crate::ids::{JobOwner, PeerId, ReplyAddress, SandboxId, SessionId};
use crate::mode::Mode;
use crate::planner::{self, CachedSandboxSpec, PlanInputs, SandboxKey};
use crate::pool::{Job, LevelProbe, SandboxPool};
use crate::quota::{Charge, UsageCounter};
use crate::reactor::TimerQueue;
use crate::registry::{App, Catalog};
use crate::state_directory::StateDirectory;
use crate::transport::{Response, Transport};

const STANDARD_STREAM_COUNT: usize = 3;
const MAX_SESSION_ID_BYTES: usize = 128;
const MAX_SUMMARY_CHARACTERS: usize = 200;
/// Twice the number that the library keeps. It bounds a peer that never sends `Forget`.
const MAX_FINISHED_PER_PEER: usize = 2048;

pub struct Commands {
    state_directory: Arc<StateDirectory>,
    mode: Mode,
    audit_log: AuditLog,
    tools: ToolDefinitions,
    running: FxHashMap<SessionId, Session>,
    finished: FxHashMap<PeerId, FinishedSessions>,
    session_usage: UsageCounter,
    deadlines: TimerQueue<SessionId>,
}

pub struct CommandContext<'a> {
    pub config_file: &'a ConfigFile,
    pub catalog: &'a Catalog,
    pub changes: &'a Changes,
    pub level_probe: &'a LevelProbe,
    pub pool: &'a mut SandboxPool,
}

struct Session {
    peer: PeerId,
    owner: Arc<Caller>,
    sandbox: SandboxId,
    spec: Rc<CachedSandboxSpec>,
    summary: String,
    recording: Option<Recording>,
    start_time: Instant,
    /// Present until the command has started.
    reply_address: Option<ReplyAddress>,
    has_timed_out: bool,
    is_cleared: bool,
    _charge: Charge,
}

/// Kept only so that another process gets 201 for these ids, and not "unknown session".
struct FinishedSessions {
    owner_pid: u32,
    ids: FxHashSet<SessionId>,
}

impl Commands {
    pub fn new(state_directory: &Arc<StateDirectory>, mode: Mode) -> Commands {
        Commands {
            state_directory: state_directory.clone(),
            mode,
            audit_log: AuditLog::new(state_directory.path.join("audit.jsonl")),
            tools: ToolDefinitions::default(),
            running: FxHashMap::default(),
            finished: FxHashMap::default(),
            session_usage: UsageCounter::default(),
            deadlines: TimerQueue::default(),
        }
    }

    pub fn handle_request(
        &mut self,
        context: CommandContext,
        reply_address: ReplyAddress,
        caller: &Arc<Caller>,
        request: CommandRequest,
        fds: Vec<OwnedFd>,
    ) -> Result<Response> {
        let authorizer = Authorizer::new(context.catalog, caller);
        match request {
            CommandRequest::Exec(exec) => {
                let result = self.start_session(context, reply_address, caller, &exec, fds);
                self.audit_log.record_start(caller, &exec, &result);
                result.map(|_| Response::Deferred)
            }
            CommandRequest::Session { id, action } => {
                authorizer.require_command_permission()?;
                self.check_session_owner(&id, reply_address.peer, caller)?;
                self.apply_session_action(&id, action, context.pool);
                Response::from_value(())
            }
            CommandRequest::MayUseSessions => Response::from_value(authorizer.require_command_permission()?),
            CommandRequest::Forget(ids) => {
                if let Some(finished) = self.finished.get_mut(&reply_address.peer) {
                    ids.iter().for_each(|id| _ = finished.ids.remove(id.as_str()));
                }
                Response::from_value(())
            }
            CommandRequest::ToolSummaries => {
                Response::from_value(self.query_tools(authorizer)?.list_summaries())
            }
            CommandRequest::Tools => Response::from_value(self.query_tools(authorizer)?.list_infos()),
            CommandRequest::Tool(name) => {
                Response::from_value(&self.query_tools(authorizer)?.require_tool(&name)?.info)
            }
        }
    }

    fn query_tools(&mut self, authorizer: Authorizer) -> Result<&ToolDefinitions> {
        authorizer.require_system_permission(QUERY_CLI_TOOL)?;
        Ok(self.tools.refresh(&self.state_directory))
    }

    fn start_session(
        &mut self,
        CommandContext { config_file, catalog, changes, level_probe, pool }: CommandContext,
        reply_address: ReplyAddress,
        caller: &Arc<Caller>,
        exec: &Exec,
        mut fds: Vec<OwnedFd>,
    ) -> Result<Rc<CachedSandboxSpec>> {
        let (authorizer, config) = (Authorizer::new(catalog, caller), config_file.config());
        match exec.program {
            Program::Shell(_) | Program::Argv(_) => authorizer.require_command_permission()?,
            Program::Tool(_) => authorizer.require_system_permission(EXEC_CLI_TOOL)?,
        }
        config_file.check_valid()?;
        if !config.has_commands() {
            return Err(Code::NotSupported.with_detail("the device_type in config.toml has no commands"));
        }
        self.check_session_quota(caller, config)?;
        let (argv, policy) = self.validate_invocation(authorizer, exec)?;
        if exec.id.len() > MAX_SESSION_ID_BYTES || self.find_owner_pid(&exec.id).is_some() {
            return Err(Error::internal("the session id is in use; try again"));
        }

        let state_directory = &*self.state_directory;
        let key = SandboxKey::new(caller, authorizer.has_permission(EXEC_CLI_TOOL), exec, policy);
        let spec = pool.get_or_build_spec(key, |key| {
            let (level, app_user) = (level_probe.get_level(config), config.get_app_user(self.mode));
            let app = caller.bundle().and_then(|bundle| catalog.find_app(bundle)).map(Arc::as_ref);
            planner::plan_command(
                &PlanInputs { level, config, state: state_directory, app_user, app, catalog: Some(catalog) },
                key,
            )
        })?;
        let mut request = build_spawn_request(state_directory, caller, exec, argv, &spec)?;
        let summary = summarize_command(&exec.program, &request.argv);
        let mut recording = None;
        if exec.options.track_changes {
            let (started, options, journal) = changes.start_recording(
                caller,
                &summary,
                exec.options.change_scope.clone(),
                &spec,
                config,
            )?;
            (recording, request.tracking) = (Some(started), Some(options));
            fds.truncate(STANDARD_STREAM_COUNT + usize::from(request.has_data_file));
            fds.push(journal);
        }
        let id = SessionId(exec.id.as_str().into());
        let identity = Caller { role: Role::Command(caller.clone()), ..(**caller).clone() };
        let sandbox = pool.start_job(
            &spec,
            reply_address.peer,
            Job { owner: JobOwner::Session(id.clone()), identity, request, fds },
        )?;

        if let Some(timeout) = exec.options.deadline() {
            self.deadlines.start(id.clone(), timeout);
        }
        let session = Session {
            peer: reply_address.peer,
            owner: caller.clone(),
            sandbox,
            spec: spec.clone(),
            summary,
            recording,
            start_time: Instant::now(),
            reply_address: Some(reply_address),
            has_timed_out: false,
            is_cleared: false,
            _charge: self.session_usage.charge(caller, 1),
        };
        self.running.insert(id, session);
        Ok(spec)
    }

    /// The options are checked after a tool's name and before its arguments, as on OpenHarmony.
    fn validate_invocation(&mut self, authorizer: Authorizer, exec: &Exec) -> Result<(Vec<String>, Policy)> {
        let (argv, policy) = match &exec.program {
            Program::Shell(script) => {
                let shell = exec.options.shell.clone().unwrap_or("/bin/sh".into());
                let argv = match exec.options.wrapper.clone() {
                    Some(wrapper) => vec![shell.clone(), "-c".into(), wrapper, shell, script.clone()],
                    None => vec![shell, "-c".into(), script.clone()],
                };
                (argv, exec.options.check()?)
            }
            Program::Argv(argv) if argv.is_empty() => return Err(Error::invalid("argv is empty")),
            Program::Argv(argv) => (argv.clone(), exec.options.check()?),
            Program::Tool(call) => {
                let tool = self.tools.refresh(&self.state_directory).require_tool(&call.tool_name)?;
                let (command, policy) = (tool.require_command(&call.sub_command)?, exec.options.check()?);
                command.permissions.iter().try_for_each(|name| authorizer.require_permission(name))?;
                (command.build_argv(&call.get_typed_args(command.schema()))?, policy)
            }
        };
        argv.iter().try_for_each(|argument| command::check_argument("the command", argument))?;
        Ok((argv, policy))
    }

    fn check_session_quota(&self, caller: &Caller, config: &Config) -> Result<()> {
        let (max_for_caller, max_for_user) = (config.commands.max_running, config.system.max_commands);
        let detail = if self.session_usage.get_caller_usage(caller) >= max_for_caller {
            format!("{max_for_caller} commands are running; see commands.max_running in config.toml")
        } else if caller.account != 0 && self.session_usage.get_account_usage(caller.account) >= max_for_user
        {
            format!("this user has {max_for_user} commands running; see system.max_commands in config.toml")
        } else {
            return Ok(());
        };
        Err(Code::TooManySessions.with_detail(detail))
    }

    fn find_owner_pid(&self, id: &str) -> Option<u32> {
        match self.running.get(id) {
            Some(session) => Some(session.owner.pid),
            None => self
                .finished
                .values()
                .find(|finished| finished.ids.contains(id))
                .map(|finished| finished.owner_pid),
        }
    }

    fn check_session_owner(&self, id: &str, peer: PeerId, caller: &Caller) -> Result<()> {
        // A process in a PID namespace that is not visible here has pid 0, so only its socket identifies it.
        let is_foreign =
            |session: &Session| session.owner.uid != caller.uid || (caller.pid == 0 && session.peer != peer);
        if self.find_owner_pid(id).is_some_and(|pid| pid != caller.pid)
            || self.running.get(id).is_some_and(is_foreign)
        {
            return Err(Code::PermissionDenied.with_detail("the session belongs to another process"));
        }
        Ok(())
    }

    fn apply_session_action(&mut self, id: &str, action: SessionAction, pool: &mut SandboxPool) {
        let is_clear = matches!(action, SessionAction::Clear);
        if is_clear {
            self.finished.values_mut().for_each(|finished| _ = finished.ids.remove(id));
        }
        let Some(session) = self.running.get_mut(id) else { return };
        session.is_cleared |= is_clear;
        match action {
            SessionAction::None => {}
            SessionAction::Signal(signal) => pool.signal_job(session.sandbox, signal),
            SessionAction::ResolveApproval { target, is_allowed } => {
                self.audit_log.record_approval(id, &target, is_allowed);
                pool.resolve_approval(session.sandbox, target, is_allowed)
            }
            SessionAction::Stop | SessionAction::Clear => pool.stop_job(session.sandbox),
        }
    }

    pub fn handle_job_started(
        &mut self,
        id: &SessionId,
        terminal_fds: Vec<OwnedFd>,
        transport: &mut Transport,
    ) {
        if let Some(session) = self.running.get_mut(id)
            && let Some(reply_address) = session.reply_address.take()
        {
            transport.send_reply(reply_address, Response::with_fds(session.spec.spec.level, terminal_fds));
        }
    }

    pub fn handle_job_notice(&self, id: &SessionId, notice: JobNotice, transport: &mut Transport) {
        if let Some(session) = self.running.get(id) {
            transport
                .send_notification(session.peer, &Notification::Notice { session: id.0.to_string(), notice });
        }
    }

    pub fn handle_job_exited(
        &mut self,
        id: SessionId,
        result: Result<Outcome>,
        changes: &mut Changes,
        transport: &mut Transport,
    ) {
        let Some(session) = self.running.remove(&id) else { return };
        self.deadlines.cancel(&id);
        let result = result.map(|outcome| Outcome {
            time_out: outcome.time_out && session.has_timed_out,
            warnings: session.spec.warnings.clone(),
            ..outcome
        });
        self.audit_log.record_end(&id.0, &result);
        let outcome = match (result, session.reply_address) {
            (Ok(outcome), _) => outcome,
            (Err(error), Some(reply_address)) => return transport.send_reply(reply_address, Err(error)),
            // The supervisor was killed, and the command with it.
            (Err(_), None) => Outcome {
                signal_number: Some(libc::SIGKILL),
                execution_time: session.start_time.elapsed().as_millis() as u64,
                ..Outcome::default()
            },
        };
        match session.recording {
            Some(recording) => {
                changes.finish_recording(recording, (session.peer, id.0.to_string(), outcome), transport)
            }
            None => transport.send_notification(
                session.peer,
                &Notification::Exited { session: id.0.to_string(), outcome },
            ),
        }
        if !session.is_cleared && transport.get_caller(session.peer).is_some() {
            let empty = FinishedSessions { owner_pid: session.owner.pid, ids: FxHashSet::default() };
            let finished = self.finished.entry(session.peer).or_insert(empty);
            if finished.ids.len() < MAX_FINISHED_PER_PEER {
                finished.ids.insert(id);
            }
        }
    }

    pub fn handle_peer_closed(&mut self, peer: PeerId, pool: &mut SandboxPool) {
        self.finished.remove(&peer);
        self.stop_sessions(pool, |session| session.peer == peer);
    }

    /// Stops the commands that their owners could no longer start. `previous_app` is a changed app's old record.
    pub fn enforce_revocations(&self, catalog: &Catalog, previous_app: Option<&App>, pool: &mut SandboxPool) {
        let restricted_app = previous_app.filter(|previous| has_lost_command_access(previous, catalog));
        self.stop_sessions(pool, |session| {
            restricted_app.is_some_and(|app| session.owner.bundle() == Some(app.name()))
                || Authorizer::new(catalog, &session.owner).require_command_permission().is_err()
        });
    }

    pub fn stop_all_sessions(&self, pool: &mut SandboxPool) {
        self.stop_sessions(pool, |_| true);
    }

    fn stop_sessions(&self, pool: &mut SandboxPool, predicate: impl Fn(&Session) -> bool) {
        self.running
            .values()
            .filter(|session| predicate(session))
            .for_each(|session| pool.stop_job(session.sandbox));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.next_deadline()
    }

    pub fn handle_timeouts(&mut self, now: Instant, pool: &mut SandboxPool) {
        while let Some(id) = self.deadlines.pop_expired(now) {
            if let Some(session) = self.running.get_mut(&id) {
                session.has_timed_out = true;
                pool.stop_job(session.sandbox);
            }
        }
    }

    pub fn flush_audit_log(&mut self) {
        self.audit_log.flush();
    }

    /// The invalid tool configs, and why the audit log could not be written.
    pub fn list_problems(&mut self) -> Vec<String> {
        let diagnostics = &self.tools.refresh(&self.state_directory).diagnostics;
        diagnostics.iter().map(ToString::to_string).chain(self.audit_log.write_error.clone()).collect()
    }

    pub fn is_private_path_in_use(&self, path: &Path) -> bool {
        self.running.values().any(|session| session.spec.private_path.as_deref() == Some(path))
    }

    /// Those of `account`, or of every account.
    pub fn list_running_sessions(&self, account: Option<u32>) -> Vec<RunningSession> {
        self.running
            .iter()
            .filter(|(_, session)| account.is_none_or(|account| session.owner.account == account))
            .map(|(id, session)| RunningSession {
                session_id: id.0.to_string(),
                owner_pid: session.owner.pid,
                seconds: session.start_time.elapsed().as_secs(),
                command: session.summary.clone(),
            })
            .collect()
    }
}

fn summarize_command(program: &Program, argv: &[String]) -> String {
    let start_index = if matches!(program, Program::Shell(_)) { argv.len() - 1 } else { 0 };
    argv[start_index..].join(" ").chars().take(MAX_SUMMARY_CHARACTERS).collect()
}

fn has_lost_command_access(previous: &App, catalog: &Catalog) -> bool {
    let Some(current) = catalog.find_app(previous.name()) else { return true };
    previous.paths.iter().any(|(path, is_writable)| current.paths.get(path) < Some(is_writable))
        || (current.hosts.as_ref())
            .is_some_and(|hosts| previous.hosts.as_ref().is_none_or(|old| !old.is_subset(hosts)))
        || [EXEC_CLI_TOOL, EXEC_PUBLIC_CLI_TOOL, INTERNET]
            .into_iter()
            .any(|permission| previous.has_permission(permission) && !current.has_permission(permission))
}
