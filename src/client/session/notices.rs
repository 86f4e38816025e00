//! What a running command's sandbox reports: denials, and requests for approval.

use std::sync::Arc;

use super::Session;
use crate::client::listener_guard::ListenerGuard;
use crate::client::lock;
use crate::model::command::denial::{ApprovalRequest, Denial, JobNotice};

/// Runs as a callback. It answers with `Client::resolve_approval`, at any later time.
pub type ApprovalListener = Box<dyn FnMut(ApprovalRequest) + Send>;

#[derive(Default)]
pub(super) struct Notices {
    pub denials: Vec<Denial>,
    /// Dropped when the session ends.
    pub approval_listener: Option<Arc<ListenerGuard<ApprovalListener>>>,
}

impl Session {
    pub fn set_approval_listener(&self, listener: ApprovalListener) {
        lock(&self.state).notices.approval_listener = Some(Arc::new(ListenerGuard::new(listener)));
    }

    pub fn handle_notice(&self, notice: JobNotice) {
        let mut state = lock(&self.state);
        match notice {
            JobNotice::Denied(denial) => {
                let denials = &mut state.notices.denials;
                match denials
                    .iter_mut()
                    .find(|known| known.kind == denial.kind && known.target == denial.target)
                {
                    Some(known) => *known = denial,
                    None => denials.push(denial),
                }
            }
            JobNotice::ApprovalRequested { kind, target } => {
                // A request that is still queued when the session ends is obsolete.
                let Some(listener) = state.notices.approval_listener.as_ref().map(Arc::downgrade) else {
                    return;
                };
                drop(state);
                let request = ApprovalRequest { session_id: self.id.clone(), kind, target };
                self.client.events.post(move || {
                    if let Some(listener) = listener.upgrade() {
                        listener.call(|listener| listener(request));
                    }
                });
            }
        }
    }
}
