//! The targets that one job's caller has been asked about.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use abilitykit::client::lock;
use abilitykit::model::command::denial::{DenialKind, JobNotice};
use rustc_hash::FxHashMap;

use crate::supervisor::denials::post_notice;

const APPROVAL_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Further targets are denied without a request.
const MAX_REQUESTS: usize = 64;

enum Approval {
    Pending { deadline: Instant },
    Resolved { is_allowed: bool },
}

#[derive(Default)]
struct State {
    by_target: FxHashMap<String, Approval>,
    has_job_ended: bool,
}

#[derive(Default)]
pub struct Approvals {
    state: Mutex<State>,
    changed: Condvar,
}

impl Approvals {
    /// Asks once for each `target`. Returns `None` after a short wait, so that the call can be cancelled.
    pub fn poll_approval(&self, target: &str) -> Option<bool> {
        let mut state = lock(&self.state);
        match state.by_target.get(target) {
            _ if state.has_job_ended => return Some(false),
            Some(Approval::Resolved { is_allowed }) => return Some(*is_allowed),
            Some(Approval::Pending { deadline }) if *deadline <= Instant::now() => return Some(false),
            Some(Approval::Pending { .. }) => {}
            None if state.by_target.len() >= MAX_REQUESTS => return Some(false),
            None => {
                state
                    .by_target
                    .insert(target.into(), Approval::Pending { deadline: Instant::now() + APPROVAL_TIMEOUT });
                post_notice(JobNotice::ApprovalRequested {
                    kind: DenialKind::Network,
                    target: target.into(),
                });
            }
        }
        drop(self.changed.wait_timeout(state, POLL_INTERVAL).unwrap_or_else(PoisonError::into_inner));
        None
    }

    /// Ignores an answer that is late, repeated or unsolicited.
    pub fn resolve_request(&self, target: &str, is_allowed: bool) {
        if let Some(approval) = lock(&self.state).by_target.get_mut(target)
            && matches!(approval, Approval::Pending { deadline } if Instant::now() < *deadline)
        {
            *approval = Approval::Resolved { is_allowed };
            self.changed.notify_all();
        }
    }

    pub fn deny_all(&self) {
        let mut state = lock(&self.state);
        state.has_job_ended = true;
        if !state.by_target.is_empty() {
            self.changed.notify_all();
        }
    }
}
