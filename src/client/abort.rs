//! A signal that ends the calls, commands and A2A tasks registered with it: the C equivalent of an `AbortSignal`.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::deadline::Deadline;
use super::session::Session;
use super::{Client, Handle, a2a, lock, process};
use crate::model::Error;

pub struct Abort {
    pub handle: Handle,
    /// `None` once it has fired.
    sessions: Mutex<Option<Vec<Weak<Session>>>>,
    /// Each with the delay of its expiry.
    deadlines: Mutex<Vec<(Weak<Deadline>, Duration)>>,
    /// A2A requests, by id.
    requests: Mutex<Vec<(Weak<a2a::Session>, String)>>,
}

impl Abort {
    pub fn new(client: &Client) -> Arc<Abort> {
        let abort = Arc::new(Abort {
            handle: process::allocate_handle(),
            sessions: Mutex::new(Some(Vec::new())),
            deadlines: Mutex::default(),
            requests: Mutex::default(),
        });
        process::register(abort.handle, client.handle, abort.clone());
        abort
    }

    pub fn fire(&self) {
        let sessions = lock(&self.sessions).take();
        sessions.iter().flatten().filter_map(Weak::upgrade).for_each(|session| stop_session(&session));
        self.cancel_requests();
        self.expire_deadlines();
    }

    pub(super) fn register_deadline(&self, deadline: &Arc<Deadline>, delay: Duration) {
        let mut deadlines = lock(&self.deadlines);
        if deadlines.len() == deadlines.capacity() {
            deadlines.retain(|(deadline, _)| deadline.strong_count() > 0);
        }
        deadlines.push((Arc::downgrade(deadline), delay));
        drop(deadlines);
        if self.has_fired() {
            self.expire_deadlines();
        }
    }

    fn expire_deadlines(&self) {
        let deadlines = std::mem::take(&mut *lock(&self.deadlines));
        for (deadline, delay) in deadlines {
            deadline.upgrade().inspect(|deadline| deadline.abort_after(delay));
        }
    }

    pub(super) fn register_request(&self, session: &Arc<a2a::Session>, id: String) {
        let mut requests = lock(&self.requests);
        requests.retain(|(session, _)| session.strong_count() > 0);
        requests.push((Arc::downgrade(session), id));
        drop(requests);
        if self.has_fired() {
            self.cancel_requests();
        }
    }

    fn cancel_requests(&self) {
        let requests = std::mem::take(&mut *lock(&self.requests));
        for (session, id) in requests {
            if let Some(session) = session.upgrade() {
                session.cancel_request(&id, Error::internal(a2a::ABORTED));
            }
        }
    }

    pub fn has_fired(&self) -> bool {
        lock(&self.sessions).is_none()
    }

    pub fn release(&self) {
        process::unregister(self.handle);
    }

    pub(super) fn register_session(&self, session: &Arc<Session>) {
        match &mut *lock(&self.sessions) {
            Some(sessions) => {
                sessions.retain(|session| session.upgrade().is_some_and(|session| session.is_running()));
                sessions.push(Arc::downgrade(session));
            }
            None => stop_session(session),
        }
    }
}

fn stop_session(session: &Session) {
    use crate::wire::protocol::{CommandRequest, Request, SessionAction};
    session.abandon_descriptors();
    let request = CommandRequest::Session { id: session.id.clone(), action: SessionAction::Stop };
    session.client.call_or_fail::<()>(Request::Command(request), super::Reply::ignored());
}
