//! The client side of a command: its pipes, its output, and the calls that wait for it.
//!
//! The broker reports when the whole process tree has exited, and the pipes then hold all remaining output.
//! Nothing waits for EOF, which a leaked copy of a descriptor could delay indefinitely.

mod descriptors;
mod large_pipe;
mod notices;
mod output;
mod pty_input;
mod stdin;

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rustix::event::epoll::EventFlags;

use self::descriptors::Copiers;
pub use self::descriptors::{Descriptors, create_input_file};
pub use self::notices::ApprovalListener;
use self::notices::Notices;
use self::output::OutputPipe;
use self::stdin::{PendingReplies, Stdin};
use super::deadline::{BULK_TIMEOUT, Timeout};
use super::event_loop::{Timer, Watch};
use super::{Client, Reply, Subscription, lock};
use crate::model::command::{
    ExecOptions, ExecResult, Outcome, Output, PartialResult, SessionInfo, SessionStatus, TerminalSize,
};
use crate::model::policy::Level;
use crate::model::{Code, Error, OrInternal, Result};
use crate::wire::CloseOnForkFd;

const STDIN_WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// Receives a session that has finished and the size of its retained output, before any waiter is notified.
pub type FinishHandler = fn(&Arc<Session>, usize);

pub struct Session {
    pub id: String,
    pub client: Arc<Client>,
    pub created: Instant,
    /// How long after `created` the broker reports the end at the latest.
    max_duration: Option<Duration>,
    tool_name: String,
    on_finish: FinishHandler,
    state: Mutex<State>,
}

struct State {
    /// Known once the command has started.
    level: Option<Level>,
    end: Option<Result<Outcome>>,
    delivered: bool,
    cleared: bool,
    streams: [OutputPipe; 2],
    /// The stream index and byte count of each run of output, in order.
    runs: Vec<(usize, usize)>,
    terminal: Option<Arc<CloseOnForkFd>>,
    /// Present until the copies to and from the caller's descriptors have ended.
    copiers: Option<Copiers>,
    stdin: Stdin,
    stdin_wait: Option<(Watch, Timer)>,
    eof_timer: Option<Timer>,
    subscribers: Vec<Arc<Subscription>>,
    /// Subscribers whose exit event is queued but may not be delivered yet.
    finishing_subscribers: Vec<Weak<Subscription>>,
    waiters: Vec<Waiter>,
    notices: Notices,
    /// Tasks to run once the lock is released.
    deferred_tasks: Vec<Box<dyn FnOnce() + Send>>,
}

struct Waiter {
    reply: Reply<SessionInfo>,
    deadline: Option<(Instant, Timer)>,
}

impl Session {
    pub fn new(
        client: &Client,
        id: String,
        tool_name: &str,
        options: &ExecOptions,
        on_finish: FinishHandler,
    ) -> Arc<Session> {
        let state = State {
            level: None,
            end: None,
            delivered: false,
            cleared: false,
            streams: [(); 2].map(|()| OutputPipe::new(options.output_cap(), options.raw_output)),
            runs: Vec::new(),
            terminal: None,
            copiers: None,
            stdin: Stdin::default(),
            stdin_wait: None,
            eof_timer: None,
            subscribers: Vec::new(),
            finishing_subscribers: Vec::new(),
            waiters: Vec::new(),
            notices: Notices::default(),
            deferred_tasks: Vec::new(),
        };
        let recording_time = if options.track_changes { BULK_TIMEOUT } else { Duration::ZERO };
        Arc::new(Session {
            max_duration: options.deadline().map(|timeout| timeout.saturating_add(recording_time)),
            id,
            client: client.to_arc(),
            created: Instant::now(),
            tool_name: tool_name.into(),
            on_finish,
            state: Mutex::new(state),
        })
    }

    /// Applies `change` under the lock, then runs the tasks that it has deferred.
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        let deferred_tasks = std::mem::take(&mut state.deferred_tasks);
        drop(state);
        deferred_tasks.into_iter().for_each(|task| task());
        result
    }

    /// Returns the command's ends: stdout, stderr and, if asked for, stdin.
    pub fn open_pipes(
        &self,
        mut provided: [Option<OwnedFd>; 3],
        descriptors: Descriptors,
        with_stdin: bool,
    ) -> Result<Vec<OwnedFd>> {
        let open = |state: &mut State| -> std::io::Result<_> {
            if !descriptors.is_empty() {
                state.copiers = Some(Copiers::start(descriptors, &mut provided)?);
            }
            let mut child_ends = Vec::new();
            for (index, provided) in provided.into_iter().take(2 + usize::from(with_stdin)).enumerate() {
                if let Some(provided) = provided {
                    child_ends.push(provided);
                    continue;
                }
                let (read, write) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
                if let Some(stream) = state.streams.get_mut(index) {
                    stream.pipe = Some(Arc::new(CloseOnForkFd::nonblocking(read)?));
                    child_ends.push(write);
                } else {
                    state.stdin = Stdin::new(Arc::new(CloseOnForkFd::nonblocking(write)?), false);
                    child_ends.push(read);
                }
            }
            Ok(child_ends)
        };
        self.update(open).or_internal("create the command's pipes")
    }

    pub fn handle_start(self: &Arc<Self>, level: Level, terminal: Option<OwnedFd>) -> Result<()> {
        self.update(|state| {
            state.level = Some(level);
            state.copiers.iter_mut().try_for_each(Copiers::start_input).or_internal("start copying stdin")?;
            let Some(master) = terminal else { return Ok(()) };
            let master = Arc::new(CloseOnForkFd::nonblocking(master).or_internal("use the terminal")?);
            state.streams[0].pipe = Some(master.clone());
            state.stdin = Stdin::new(Arc::new(master.duplicate().or_internal("use the terminal")?), true);
            state.terminal = Some(master);
            self.watch_output(state)
        })
    }

    /// The default timeout of a call that waits for the end.
    pub fn get_end_timeout(&self) -> Timeout {
        Timeout::after_peer_timeout(
            self.max_duration.map(|duration| duration.saturating_sub(self.created.elapsed())),
        )
    }

    pub fn has_started(&self) -> bool {
        lock(&self.state).level.is_some()
    }

    pub fn has_output(&self) -> bool {
        !lock(&self.state).runs.is_empty()
    }

    pub fn is_running(&self) -> bool {
        lock(&self.state).end.is_none()
    }

    pub fn was_delivered(&self) -> bool {
        lock(&self.state).delivered
    }

    pub fn is_cleared(&self) -> bool {
        lock(&self.state).cleared
    }

    /// False if it was cleared already.
    pub fn mark_cleared(&self) -> bool {
        self.update(|state| {
            state.copiers.iter().for_each(Copiers::abandon);
            let replies = state.stdin.shut_down("the session was cleared");
            state.defer_replies(replies);
            !std::mem::replace(&mut state.cleared, true)
        })
    }

    /// Lets the session end although the reader of one of the caller's descriptors has stopped reading.
    pub fn abandon_descriptors(&self) {
        lock(&self.state).copiers.iter().for_each(Copiers::abandon);
    }

    pub fn finish(self: &Arc<Self>, mut end: Result<Outcome>) {
        self.update(|state| {
            if state.end.is_some() {
                return;
            }
            if let (Some(copiers), Ok(outcome)) = (&state.copiers, &end) {
                if outcome.time_out {
                    copiers.abandon();
                }
                let (this, later_outcome) = (self.clone(), outcome.clone());
                let finish_later = move |copied: Result<()>| {
                    lock(&this.state).copiers = None;
                    this.client
                        .io
                        .clone()
                        .post(move || this.finish(merge_copy_result(later_outcome, copied)));
                };
                let Some(copied) = copiers.finish(Box::new(finish_later)) else { return };
                end = merge_copy_result(outcome.clone(), copied);
            }
            state.copiers = None;
            state.drain_output();
            if let Some(listener) = state.notices.approval_listener.take() {
                let events = self.client.events.clone();
                state.deferred_tasks.push(Box::new(move || events.post(move || drop(listener))));
            }
            let replies = state.stdin.shut_down("the command has ended");
            state.defer_replies(replies);
            (state.stdin_wait, state.eof_timer) = (None, None);
            (state.terminal, state.end) = (None, Some(end));

            let subscribers = std::mem::take(&mut state.subscribers);
            for waiter in std::mem::take(&mut state.waiters) {
                self.deliver_result(state, waiter.reply, &subscribers);
            }
            subscribers.iter().for_each(|subscriber| state.enqueue_final_events(subscriber));
            let (this, bytes) =
                (self.clone(), state.streams.iter().map(|stream| stream.capture.kept_bytes()).sum());
            state.deferred_tasks.insert(0, Box::new(move || (this.on_finish)(&this, bytes)));
        });
    }

    /// Sends the final result, after the subscribers' last events unless waiting for those would deadlock.
    fn deliver_result(
        &self,
        state: &mut State,
        reply: Reply<SessionInfo>,
        subscribers: &[Arc<Subscription>],
    ) {
        let result = self.take_info(state);
        let awaited: Vec<_> =
            subscribers.iter().filter(|subscriber| !subscriber.is_blocked_by(&reply)).collect();
        reply.set_default_timeout(Timeout::Never);
        let pending = Arc::new(SendOnDrop(Mutex::new(Some((reply, result)))));
        awaited.iter().for_each(|subscriber| subscriber.hold_until_done(pending.clone()));
        state.deferred_tasks.push(Box::new(move || drop(pending)));
    }

    fn take_info(&self, state: &mut State) -> Result<SessionInfo> {
        state.delivered |= state.end.is_some();
        state.end.clone().transpose().map(|_| self.create_info(state, true))
    }

    pub fn get_info(&self) -> Result<SessionInfo> {
        self.update(|state| self.take_info(state))
    }

    /// Omits the output, for `listSessions`.
    pub fn get_summary(&self) -> SessionInfo {
        self.update(|state| self.create_info(state, false))
    }

    fn create_info(&self, state: &State, with_output: bool) -> SessionInfo {
        let output = if with_output { state.get_output() } else { Output::default() };
        let (status, result, partial) = match &state.end {
            None => {
                let partial =
                    with_output.then(|| PartialResult { output, denials: state.notices.denials.clone() });
                (SessionStatus::Running, None, partial)
            }
            Some(Ok(outcome)) => {
                (outcome.status(), Some(ExecResult { outcome: outcome.clone(), output }), None)
            }
            Some(Err(_)) => (SessionStatus::Failed, None, None),
        };
        let (session_id, tool_name) = (self.id.clone(), self.tool_name.clone());
        SessionInfo { session_id, tool_name, status, sandbox: state.level, result, partial }
    }

    /// Replies at the end, or with a running session's info after `timeout`.
    pub fn wait(self: &Arc<Self>, timeout: Option<Duration>, reply: Reply<SessionInfo>) {
        self.update(|state| {
            if state.end.is_some() {
                let finishing_subscribers: Vec<_> =
                    state.finishing_subscribers.iter().filter_map(Weak::upgrade).collect();
                return self.deliver_result(state, reply, &finishing_subscribers);
            }
            let this = self.clone();
            let deadline = timeout.map(|delay| {
                (
                    Instant::now() + delay,
                    self.client.io.start_timer(delay, move || this.handle_wait_timeout()),
                )
            });
            if state.waiters.len() == state.waiters.capacity() {
                state.waiters.retain(|waiter| !waiter.reply.has_expired());
            }
            state.waiters.push(Waiter { reply, deadline });
        });
    }

    fn handle_wait_timeout(&self) {
        let now = Instant::now();
        let is_due = |waiter: &mut Waiter| waiter.deadline.as_ref().is_some_and(|(due, _)| *due <= now);
        let due: Vec<_> = self.update(|state| state.waiters.extract_if(.., is_due).collect());
        due.into_iter().for_each(|waiter| waiter.reply.send(self.get_info()));
    }

    /// Whether blocking on `reply` would block a subscriber, and through backpressure the command.
    pub fn is_blocked_by(&self, reply: &Reply<SessionInfo>) -> bool {
        lock(&self.state)
            .subscribers
            .iter()
            .any(|subscriber| !subscriber.is_cancelled() && subscriber.is_blocked_by(reply))
    }

    /// Applies `change` to stdin, then waits for writability if messages remain queued.
    pub fn with_stdin(self: &Arc<Self>, change: impl FnOnce(&mut Stdin) -> PendingReplies) {
        self.update(|state| {
            let previously_queued_bytes = state.stdin.get_queued_bytes();
            let mut replies = change(&mut state.stdin);
            let progressed = state.stdin.get_queued_bytes() < previously_queued_bytes
                || replies.iter().any(|(_, result)| result.is_ok());
            if progressed || state.stdin.get_blocked_pipe().is_none() {
                state.stdin_wait = None;
            }
            if let Some(pipe) = state.stdin.get_blocked_pipe().filter(|_| state.stdin_wait.is_none()) {
                let (io, on_writable, on_timeout) = (&self.client.io, self.clone(), self.clone());
                let handle_timeout = move || on_timeout.with_stdin(Stdin::handle_write_timeout);
                match io.watch(pipe, EventFlags::OUT, move || on_writable.with_stdin(Stdin::flush)) {
                    Ok(watch) => {
                        state.stdin_wait = Some((watch, io.start_timer(STDIN_WRITE_TIMEOUT, handle_timeout)))
                    }
                    Err(error) => replies.extend(state.stdin.fail_queued(&error.detail)),
                }
            }
            let this = self.clone();
            let repeat = move || this.with_stdin(Stdin::repeat_eof);
            state.eof_timer =
                state.stdin.get_eof_repeat_delay().map(|delay| self.client.io.start_timer(delay, repeat));
            state.defer_replies(replies);
        });
    }

    pub fn stat_stdin(&self) -> Option<rustix::fs::Stat> {
        lock(&self.state).stdin.stat_reading_end()
    }

    pub fn resize(&self, size: TerminalSize) -> Result<()> {
        let state = lock(&self.state);
        match &state.terminal {
            Some(master) => {
                rustix::termios::tcsetwinsize(master, size.check()?).or_internal("resize the terminal")
            }
            None if state.end.is_some() => Err(Code::SessionNotFound.with_detail("the session has ended")),
            None => Err(Error::invalid("the session has no terminal; start it with pty")),
        }
    }
}

impl State {
    fn defer_replies(&mut self, replies: PendingReplies) {
        if !replies.is_empty() {
            self.deferred_tasks
                .push(Box::new(|| replies.into_iter().for_each(|(reply, result)| reply.send(result))));
        }
    }
}

/// Output that was abandoned is an error only if the command would otherwise count as completed.
fn merge_copy_result(outcome: Outcome, copied: Result<()>) -> Result<Outcome> {
    match copied {
        Err(error) if error.code != Code::Aborted || outcome.status() == SessionStatus::Completed => {
            Err(error)
        }
        _ => Ok(outcome),
    }
}

struct SendOnDrop(Mutex<Option<(Reply<SessionInfo>, Result<SessionInfo>)>>);

impl Drop for SendOnDrop {
    fn drop(&mut self) {
        if let Some((reply, result)) = lock(&self.0).take() {
            reply.send(result);
        }
    }
}
