//! `cliManager`: running commands and tools, and driving their sessions.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::deadline::Timeout;
use super::session::{ApprovalListener, Descriptors, Session};
use super::{Abort, Client, Json, Reply, Subscription, session_table};
use crate::model::command::{self, ExecOptions, Program, SessionInfo, TerminalSize, check_range};
use crate::model::{Code, Error, OrInternal, Result};
use crate::wire::Frame;
use crate::wire::protocol::{CommandRequest, Exec, Request, SessionAction};

/// The inputs of a command besides its options.
#[derive(Default)]
pub struct Attachments {
    /// If the command does not start, it is cancelled without an event.
    pub subscriber: Option<Arc<Subscription>>,
    pub abort: Option<Arc<Abort>>,
    /// Asked about the hosts that the policy does not list.
    pub approval_listener: Option<ApprovalListener>,
    /// Stdout, stderr and stdin. The command gets these themselves, so each must have been created for it.
    pub pipes: [Option<OwnedFd>; 3],
    /// Any other descriptors, which the command reaches only through a copy.
    pub descriptors: Descriptors,
    /// The caller's environment variables, if they are not the process's.
    pub environment: Option<BTreeMap<String, String>>,
    /// Required with [`ExecOptions::wrapper`].
    pub data_file: Option<OwnedFd>,
}

impl Client {
    pub fn exec(
        &self,
        program: Program,
        mut options: ExecOptions,
        Attachments { subscriber, abort, approval_listener, pipes, descriptors, environment, data_file }: Attachments,
        reply: Reply<SessionInfo>,
    ) -> Result<()> {
        let session = Session::new(
            self,
            generate_session_id(program.tool_name())?,
            program.tool_name(),
            &options,
            session_table::retain,
        );
        let roll_back = {
            let (id, subscriber) = (session.id.clone(), subscriber.clone());
            move || {
                session_table::remove(&id);
                if let Some(subscriber) = &subscriber {
                    subscriber.cancel();
                }
            }
        };
        let start = || {
            check_program(&program, &options)?;
            options.has_input = pipes[2].is_some() || descriptors.has_stdin();
            if pipes[2].is_some() && descriptors.has_stdin() {
                return Err(Error::invalid("input and a descriptor for stdin cannot be combined"));
            }
            if options.pty.is_some() && (options.has_input || !descriptors.is_empty()) {
                return Err(Error::invalid("pty cannot be combined with input or stdio"));
            }
            options.work_dir = resolve_work_dir(options.work_dir)?;
            let inherited = select_forwarded_variables(environment.unwrap_or_else(read_process_environment))?;
            if subscriber.as_ref().is_some_and(|subscriber| subscriber.is_blocked_by(&reply))
                && options.waits_for_exit()
            {
                return Err(Error::invalid(
                    "this thread runs the callbacks, so it cannot block on a command that has one; use the async form",
                ));
            }
            if abort.as_ref().is_some_and(|abort| abort.has_fired()) {
                return Err(Error::invalid("the abort signal has already fired"));
            }
            let mut fds = if options.pty.is_some() {
                Vec::new()
            } else {
                session.open_pipes(pipes, descriptors, options.has_input || !options.waits_for_exit())?
            };
            fds.extend(data_file);
            if let Some(subscriber) = subscriber {
                session.subscribe(subscriber);
            }
            options.asks_approval = approval_listener.is_some();
            if let Some(listener) = approval_listener {
                session.set_approval_listener(listener);
            }
            session_table::insert(session.clone());

            abort.iter().for_each(|abort| reply.abort_after_peer(abort));
            let started = create_start_reply(session.clone(), &options, reply, roll_back.clone());
            let exec = Exec { id: session.id.clone(), program, options, inherited, umask: read_umask() };
            self.request(&Request::Command(CommandRequest::Exec(Box::new(exec))), fds, started)
        };
        start().inspect_err(|_| roll_back())?;
        // After the request, so that this overlaps the spawn.
        session.resume();
        if let Some(abort) = abort {
            abort.register_session(&session);
        }
        Ok(())
    }

    /// Asks the broker to authorize the caller and apply `action`, then passes the session to `callback`.
    fn with_session<T: Send + 'static>(
        &self,
        id: String,
        action: SessionAction,
        reply: Reply<T>,
        callback: impl FnOnce(Arc<Session>, Reply<T>) + Send + 'static,
    ) -> Result<()> {
        if id.is_empty() {
            return Err(Error::invalid("sessionId is required"));
        }
        let session = session_table::get(&id);
        let not_found_error =
            Code::SessionNotFound.with_detail(format!("{id:?} is unknown, cleared or evicted"));
        let checked = reply.then(move |(), reply| match session {
            Some(session) => callback(session, reply),
            None => reply.send(Err(not_found_error)),
        });
        self.call(Request::Command(CommandRequest::Session { id, action }), checked)
    }

    /// Like [`Client::with_session`], but fails for a session that is being cleared.
    fn with_uncleared_session<T: Send + 'static>(
        &self,
        id: String,
        action: SessionAction,
        reply: Reply<T>,
        callback: impl FnOnce(Arc<Session>, Reply<T>) + Send + 'static,
    ) -> Result<()> {
        self.with_session(id, action, reply, |session, reply| {
            if session.is_cleared() {
                reply.send(Err(create_cleared_error()))
            } else {
                callback(session, reply)
            }
        })
    }

    /// If this fails, `subscriber` is cancelled without an event.
    pub fn subscribe_session(
        &self,
        id: String,
        subscriber: Arc<Subscription>,
        reply: Reply<()>,
    ) -> Result<()> {
        let subscriber_on_error = subscriber.clone();
        let found = reply.after(move |session: Result<Arc<Session>>, reply| {
            match &session {
                Ok(session) => session.subscribe(subscriber),
                Err(_) => subscriber.cancel(),
            }
            reply.send(session.map(drop));
        });
        self.with_uncleared_session(id, SessionAction::None, found, |session, found| found.send(Ok(session)))
            .inspect_err(|_| subscriber_on_error.cancel())
    }

    pub fn query_session(&self, id: String, reply: Reply<SessionInfo>) -> Result<()> {
        self.with_uncleared_session(id, SessionAction::None, reply, |session, reply| {
            reply.send(session.get_info())
        })
    }

    pub fn wait_session(&self, id: String, timeout_ms: Option<i64>, reply: Reply<SessionInfo>) -> Result<()> {
        check_range("timeoutMs", timeout_ms.unwrap_or(0), 0, command::MAX_WAIT_MS)?;
        if timeout_ms.is_none()
            && session_table::get(&id).is_some_and(|session| session.is_blocked_by(&reply))
        {
            return Err(Error::invalid(
                "this thread runs the session's callbacks, so it cannot block until the end; use the async form",
            ));
        }
        let timeout = timeout_ms.map(|ms| Duration::from_millis(ms as u64));
        if timeout.is_some() {
            reply.set_default_timeout(Timeout::after_peer_timeout(timeout));
        }
        self.with_uncleared_session(id, SessionAction::None, reply, move |session, reply| {
            if timeout.is_none() {
                reply.set_default_timeout(session.get_end_timeout());
            }
            session.wait(timeout, reply)
        })
    }

    /// Replies once every process of the session has exited.
    pub fn clear_session(&self, id: String, reply: Reply<()>) -> Result<()> {
        self.with_session(id, SessionAction::Clear, reply, |session, reply| {
            if !session.mark_cleared() {
                return reply.send(Err(create_cleared_error()));
            }
            reply.set_default_timeout(session.client.get_control_timeout());
            let id = session.id.clone();
            let on_exit = reply.after(move |_, reply| {
                session_table::remove(&id);
                reply.send(Ok(()));
            });
            session.wait(None, on_exit);
        })
    }

    pub fn signal_session(&self, id: String, signal: i64, reply: Reply<()>) -> Result<()> {
        check_range("the signal number", signal, 1, command::MAX_SIGNAL)?;
        self.with_uncleared_session(id, SessionAction::Signal(signal as i32), reply, |session, reply| {
            reply.send(if session.is_running() {
                Ok(())
            } else {
                Err(Code::SessionNotFound.with_detail("the session has ended"))
            });
        })
    }

    pub fn resolve_approval(
        &self,
        id: String,
        target: String,
        is_allowed: bool,
        reply: Reply<()>,
    ) -> Result<()> {
        command::check_argument("target", &target)?;
        let action = SessionAction::ResolveApproval { target, is_allowed };
        self.with_uncleared_session(id, action, reply, |_, reply| reply.send(Ok(())))
    }

    pub fn send_message(&self, id: String, message: String, reply: Reply<()>) -> Result<()> {
        command::check_message(&message)?;
        self.write_stdin(id, message.into_bytes(), reply)
    }

    pub fn write_stdin(&self, id: String, data: Vec<u8>, reply: Reply<()>) -> Result<()> {
        check_range("the length of the data", data.len() as i64, 0, command::MAX_STDIN_WRITE_BYTES as i64)?;
        self.with_session(id, SessionAction::None, reply, |session, reply| {
            session.with_stdin(|stdin| stdin.write(data, reply));
        })
    }

    pub fn close_stdin(&self, id: String, reply: Reply<()>) -> Result<()> {
        self.with_uncleared_session(id, SessionAction::None, reply, |session, reply| {
            session.with_stdin(|stdin| stdin.close(reply))
        })
    }

    /// The status of the pipe or terminal that the session reads, unless that is closed.
    pub fn stat_session_stdin(&self, id: &str) -> Option<rustix::fs::Stat> {
        session_table::get(id)?.stat_stdin()
    }

    pub fn resize_session(&self, id: String, size: TerminalSize, reply: Reply<()>) -> Result<()> {
        self.with_uncleared_session(id, SessionAction::None, reply, move |session, reply| {
            reply.send(session.resize(size))
        })
    }

    /// This process's sessions, oldest first, without their output.
    pub fn list_sessions(&self, reply: Reply<Vec<SessionInfo>>) -> Result<()> {
        let list = |()| {
            let mut sessions = session_table::list_all();
            sessions.retain(|session| !session.is_cleared());
            sessions.sort_by_key(|session| session.created);
            Ok(sessions.iter().map(|session| session.get_summary()).collect())
        };
        self.call(Request::Command(CommandRequest::MayUseSessions), reply.map(list))
    }

    pub fn query_tool_summaries(&self, reply: Reply<Vec<Json>>) -> Result<()> {
        self.call(Request::Command(CommandRequest::ToolSummaries), reply)
    }

    pub fn query_tools(&self, reply: Reply<Vec<Json>>) -> Result<()> {
        self.call(Request::Command(CommandRequest::Tools), reply)
    }

    pub fn get_tool_info(&self, name: String, reply: Reply<Json>) -> Result<()> {
        if name.is_empty() {
            return Err(Error::invalid("toolName is required"));
        }
        self.call(Request::Command(CommandRequest::Tool(name)), reply)
    }
}

fn create_cleared_error() -> Error {
    Code::SessionNotFound.with_detail("the session has been cleared")
}

fn check_program(program: &Program, options: &ExecOptions) -> Result<()> {
    match program {
        Program::Argv(argv) if argv.first().is_none_or(String::is_empty) => {
            Err(Error::invalid("the program's name is required"))
        }
        Program::Argv(_) if options.shell.is_some() => {
            Err(Error::invalid("the option shell does not apply to an argument vector"))
        }
        Program::Shell(cmd) if cmd.is_empty() => Err(Error::invalid("cmd is required")),
        Program::Tool(call) if call.tool_name.is_empty() => Err(Error::invalid("toolName is required")),
        Program::Tool(call) if call.challenge.is_empty() && !call.has_text_args => {
            Err(Error::invalid("challenge is required"))
        }
        _ => Ok(()),
    }
}

/// Creates the reply that handles the broker's response to `Exec`.
fn create_start_reply(
    session: Arc<Session>,
    options: &ExecOptions,
    reply: Reply<SessionInfo>,
    roll_back: impl FnOnce() + Send + 'static,
) -> Reply<Frame> {
    let (background, has_terminal, request_time) =
        (options.background, options.pty.is_some(), Instant::now());
    let has_no_input = options.waits_for_exit();
    let timeout = (options.yield_ms > 0).then(|| Duration::from_millis(options.yield_ms as u64));
    if options.waits_for_exit() {
        reply.set_default_timeout(session.get_end_timeout());
    }
    let expired_session = session.clone();
    reply.on_expiry(move |error| {
        clear_in_broker(&expired_session);
        expired_session.mark_cleared();
        expired_session.finish(Err(error));
    });
    reply.after(move |response: Result<Frame>, reply| {
        let started = response.and_then(|mut frame| {
            let terminal = has_terminal.then(|| frame.take_fds().map(|[master]| master)).transpose();
            terminal
                .and_then(|terminal| session.handle_start(frame.decode()?, terminal))
                .inspect_err(|_| clear_in_broker(&session))
        });
        if started.is_ok() && has_terminal && has_no_input {
            session.with_stdin(|stdin| stdin.close(Reply::ignored()));
        }
        match started {
            Ok(()) if background => reply.send(session.get_info()),
            Ok(()) => {
                session.wait(timeout.map(|timeout| timeout.saturating_sub(request_time.elapsed())), reply)
            }
            // Output can arrive before the broker's response, so a callback may be running and even waiting for
            // this call.
            Err(error) if session.has_output() && !session.is_blocked_by(&reply) => {
                session.mark_cleared();
                session.wait(None, reply);
                session.finish(Err(error));
            }
            Err(error) => {
                roll_back();
                session.mark_cleared();
                session.finish(Err(error.clone()));
                reply.send(Err(error));
            }
        }
    })
}

fn clear_in_broker(session: &Session) {
    let clear = CommandRequest::Session { id: session.id.clone(), action: SessionAction::Clear };
    session.client.send_notification(Request::Command(clear));
}

/// The client generates the id, which saves a round trip to the broker.
fn generate_session_id(tool_name: &str) -> Result<String> {
    let mut random = [0; 4];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())
        .or_internal("generate a session id")?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    Ok(format!("{tool_name}_{now}_{}", u32::from_ne_bytes(random) >> 1))
}

/// Makes `work_dir` absolute, unless it is empty or relative to the home directory, which the broker expands.
pub(super) fn resolve_work_dir(work_dir: String) -> Result<String> {
    if work_dir.is_empty() || work_dir.starts_with('/') || Path::new(&work_dir).starts_with("~") {
        return Ok(work_dir);
    }
    let path = std::env::current_dir().or_internal("find the current directory")?.join(work_dir);
    path.into_os_string()
        .into_string()
        .map_err(|path| Error::invalid(format!("workDir {path:?} is not UTF-8")))
}

/// Decodes lossily, as JavaScript does.
fn read_process_environment() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter(|(name, _)| name.to_str().is_some_and(crate::model::variables::is_forwarded))
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
        .collect()
}

/// Drops a value that was not UTF-8, except for `PATH`, whose other entries are still usable.
fn select_forwarded_variables(mut environment: BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    environment.retain(|name, value| {
        crate::model::variables::is_forwarded(name)
            && (name == "PATH" || !value.contains(char::REPLACEMENT_CHARACTER))
    });
    environment.iter().try_for_each(|(name, value)| command::check_argument(name, value))?;
    Ok(environment)
}

/// Read from `/proc`: `read_umask(2)` cannot read the mask without changing it under the host's other threads.
fn read_umask() -> u32 {
    let read = || {
        let mut start = [0; 128];
        let status = std::fs::File::open("/proc/thread-self/status").ok()?;
        let length = rustix::io::read(status, &mut start).ok()?;
        let digits =
            String::from_utf8_lossy(&start[..length]).split_once("\nUmask:\t")?.1.get(..4)?.to_owned();
        u32::from_str_radix(&digits, 8).ok()
    };
    read().unwrap_or(0o077)
}
