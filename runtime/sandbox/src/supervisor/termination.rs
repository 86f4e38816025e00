//! How the rest of a process tree is terminated, once its leader has exited or the broker requests it.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use abilitykit::wire::poll_readiness;
use rustix::event::PollFlags;
use rustix::process::WaitStatus;

use super::tree;

/// Between TERM and KILL.
const GRACE_PERIOD: Duration = Duration::from_millis(500);
/// For descendants that are still working when the leader exits, such as the `sort` in `tee >(sort > out)`.
pub const DESCENDANT_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// One poll can miss work that passes from process to process.
const REQUIRED_IDLE_POLLS: u32 = 3;

#[derive(Clone, Copy)]
pub enum TerminationPhase {
    WaitingForIdle {
        started: Instant,
        timeout: Duration,
        next_poll: Instant,
        idle_poll_count: u32,
        interceptor_activity: u64,
    },
    /// The tree has received TERM, and may clean up.
    GracePeriod { deadline: Instant },
}

pub enum TerminationStep {
    Wait,
    Terminate { is_working: bool },
    Kill,
}

impl TerminationPhase {
    pub fn start_grace_period() -> TerminationPhase {
        TerminationPhase::GracePeriod { deadline: Instant::now() + GRACE_PERIOD }
    }

    pub fn start_idle_wait(leader: WaitStatus) -> TerminationPhase {
        let (delay, timeout) = match leader.terminating_signal() {
            None => (Duration::ZERO, DESCENDANT_TIMEOUT),
            Some(libc::SIGKILL) => (Duration::ZERO, Duration::ZERO),
            // The others probably received it too, and a second signal would interrupt their handlers.
            Some(_) => (GRACE_PERIOD, GRACE_PERIOD),
        };
        let started = Instant::now();
        TerminationPhase::WaitingForIdle {
            started,
            timeout,
            next_poll: started + delay,
            idle_poll_count: 0,
            interceptor_activity: 0,
        }
    }

    pub fn get_deadline(&self) -> Instant {
        match *self {
            TerminationPhase::WaitingForIdle { next_poll, .. } => next_poll,
            TerminationPhase::GracePeriod { deadline } => deadline,
        }
    }

    /// `activity` is the interceptor's counter: a process sleeps while that thread works for it.
    pub fn advance(&mut self, outputs: &[OwnedFd], activity: u64) -> TerminationStep {
        if Instant::now() < self.get_deadline() {
            return TerminationStep::Wait;
        }
        let TerminationPhase::WaitingForIdle {
            started,
            timeout,
            next_poll,
            idle_poll_count,
            interceptor_activity,
        } = self
        else {
            return TerminationStep::Kill;
        };
        let is_intercepting =
            std::mem::replace(interceptor_activity, activity) != activity || activity % 2 == 1;
        let is_working = is_intercepting
            || outputs.iter().any(is_full)
            || tree::list_descendants().iter().any(tree::is_working);
        *idle_poll_count = if is_working { 0 } else { *idle_poll_count + 1 };
        *next_poll = Instant::now() + (started.elapsed() / 16).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        match *idle_poll_count < REQUIRED_IDLE_POLLS {
            true if started.elapsed() < *timeout => TerminationStep::Wait,
            is_working => TerminationStep::Terminate { is_working },
        }
    }
}

/// A writer may be waiting for a slow reader. A terminal's buffer is so small that it always looks full.
fn is_full(output: &OwnedFd) -> bool {
    poll_readiness(output, PollFlags::OUT).is_ok_and(|events| events.is_empty())
        && !rustix::termios::isatty(output)
}
