//! Ends a call at its timeout or abort, whatever the peer does.
//!
//! A [`Deadline`] travels with the call's [`Reply`]. Each step that stores the reply adds a handler, which withdraws
//! it and sends the error through the usual failure path. If no handler completes the call, the deadline does. Expiry
//! runs on the I/O loop, so it never interleaves with the handling of a broker's reply.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::event_loop::{EventLoop, Timer};
use super::{Abort, Client, Reply, lock};
use crate::model::{Code, Error, Result};

/// The default for a call that only needs the broker.
pub(super) const CONTROL_TIMEOUT: Duration = Duration::from_secs(30);
/// The default for a call that waits for an app's code.
pub(super) const APP_TIMEOUT: Duration = Duration::from_mins(5);
/// The default for a call whose work grows with the size of a project.
pub(super) const BULK_TIMEOUT: Duration = Duration::from_hours(1);
/// How long a peer has to report a timeout or an abort that it enforces itself.
pub(super) const PEER_MARGIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Timeout {
    #[default]
    Default,
    After(Duration),
    Never,
}

impl Timeout {
    /// For a peer that enforces `timeout` itself.
    pub(super) fn after_peer_timeout(timeout: Option<Duration>) -> Timeout {
        timeout.map_or(Timeout::Never, |timeout| Timeout::After(timeout.saturating_add(PEER_MARGIN)))
    }

    pub(super) fn or(self, default: Timeout) -> Timeout {
        if self == Timeout::Default { default } else { self }
    }
}

#[derive(Clone, Default)]
pub struct CallOptions {
    pub timeout: Timeout,
    pub abort: Option<Arc<Abort>>,
}

type ExpiryHandler = Box<dyn FnOnce(Error) + Send>;

pub(super) struct Deadline {
    io: Arc<EventLoop>,
    /// `None` once the call has completed or expired.
    state: Mutex<Option<State>>,
}

#[derive(Default)]
struct State {
    /// The first of these three that is not `Default` applies.
    caller_timeout: Timeout,
    operation_timeout: Timeout,
    request_timeout: Timeout,
    /// Until the operation has started it may still return an error, and then the call must not complete.
    is_armed: bool,
    /// Each with the delay from its firing to the expiry.
    aborts: Vec<(Arc<Abort>, Duration)>,
    timer: Option<Timer>,
    abort_timers: Vec<Timer>,
    /// They run last to first. The first completes the call.
    handlers: Vec<ExpiryHandler>,
}

pub(super) fn create_aborted_error() -> Error {
    Code::Aborted.with_detail("its abort signal has fired")
}

impl Client {
    /// Starts an operation whose `reply` gets an error if `options` or the operation's default timeout end it first.
    pub fn start_with_deadline<T: Send + 'static>(
        &self,
        options: CallOptions,
        reply: Reply<T>,
        start: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<()> {
        let deadline = Deadline::new(&self.io, options)?;
        let started = start(reply.attach_deadline(deadline.clone()));
        deadline.arm_if_started(started)
    }
}

impl Deadline {
    #[inline(never)]
    fn new(io: &Arc<EventLoop>, CallOptions { timeout, abort }: CallOptions) -> Result<Arc<Deadline>> {
        if abort.as_ref().is_some_and(|abort| abort.has_fired()) {
            return Err(create_aborted_error());
        }
        let aborts = abort.into_iter().map(|abort| (abort, Duration::ZERO)).collect();
        let state = State { caller_timeout: timeout, aborts, ..State::default() };
        Ok(Arc::new(Deadline { io: io.clone(), state: Mutex::new(Some(state)) }))
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        if let Some(state) = &mut *lock(&self.state) {
            change(state);
        }
    }

    #[inline(never)]
    fn arm_if_started(self: Arc<Self>, started: Result<()>) -> Result<()> {
        started.inspect_err(|_| self.disarm())?;
        let mut aborts = Vec::new();
        self.update(|state| {
            state.is_armed = true;
            aborts = std::mem::take(&mut state.aborts);
            self.restart_timer(state);
        });
        aborts.into_iter().for_each(|(abort, delay)| abort.register_deadline(&self, delay));
        Ok(())
    }

    pub fn disarm(&self) {
        let _state = lock(&self.state).take();
    }

    pub fn is_disarmed(&self) -> bool {
        lock(&self.state).is_none()
    }

    pub fn add_handler(&self, handler: ExpiryHandler) {
        self.update(|state| state.handlers.push(handler));
    }

    /// Call it while the operation starts.
    pub fn add_abort(&self, abort: Arc<Abort>, delay: Duration) {
        self.update(|state| state.aborts.push((abort, delay)));
    }

    pub fn set_operation_timeout(self: &Arc<Self>, timeout: Timeout) {
        self.update(|state| {
            state.operation_timeout = timeout;
            if state.caller_timeout == Timeout::Default {
                self.restart_timer(state);
            }
        });
    }

    pub fn set_request_timeout(self: &Arc<Self>, timeout: Timeout) {
        self.update(|state| {
            state.request_timeout = timeout;
            if state.caller_timeout.or(state.operation_timeout) == Timeout::Default {
                self.restart_timer(state);
            }
        });
    }

    fn restart_timer(self: &Arc<Self>, state: &mut State) {
        state.timer = match state.caller_timeout.or(state.operation_timeout).or(state.request_timeout) {
            Timeout::After(timeout) if state.is_armed => Some(self.start_timer(timeout, move || {
                Code::TimedOut.with_detail(format!("it did not complete within {} ms", timeout.as_millis()))
            })),
            _ => None,
        };
    }

    pub fn abort_after(self: &Arc<Self>, delay: Duration) {
        self.update(|state| state.abort_timers.push(self.start_timer(delay, create_aborted_error)));
    }

    fn start_timer(
        self: &Arc<Self>,
        delay: Duration,
        create_error: impl FnOnce() -> Error + Send + 'static,
    ) -> Timer {
        let this = Arc::downgrade(self);
        self.io.start_timer(delay, move || {
            let Some(state) = this.upgrade().and_then(|this| lock(&this.state).take()) else { return };
            let error = create_error();
            state.handlers.into_iter().rev().for_each(|handler| handler(error.clone()));
        })
    }
}
