//! The process's sessions, by id. Finished ones stay until cleared, within bounds.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use rustc_hash::FxHashMap;

use super::fork_local::ForkLocal;
use super::session::Session;
use super::{Client, lock};
use crate::model::Error;
use crate::model::command::Outcome;
use crate::wire::protocol::{CommandRequest, Request};

const MAX_FINISHED: usize = 1024;
const MAX_FINISHED_BYTES: usize = 256 << 20;
/// Sessions are evicted in batches, to send the broker fewer notifications.
const EVICTION_BATCH: usize = 64;

#[derive(Default)]
struct SessionTable {
    by_id: FxHashMap<String, Arc<Session>>,
    /// Oldest first, each with the size of its output.
    finished: VecDeque<(Arc<Session>, usize)>,
    finished_bytes: usize,
}

fn lock_table() -> MutexGuard<'static, SessionTable> {
    static SESSIONS: ForkLocal<Mutex<SessionTable>> = ForkLocal::new();
    lock(SESSIONS.get())
}

pub fn insert(session: Arc<Session>) {
    lock_table().by_id.insert(session.id.clone(), session);
}

pub fn get(id: &str) -> Option<Arc<Session>> {
    lock_table().by_id.get(id).cloned()
}

pub fn list_all() -> Vec<Arc<Session>> {
    lock_table().by_id.values().cloned().collect()
}

pub fn remove(id: &str) {
    lock_table().remove_where(|session| session.id == id);
}

pub fn forget_client(client: &Client) {
    lock_table().remove_where(|session| session.client.handle == client.handle);
}

pub fn finish(id: &str, outcome: Outcome) {
    if let Some(session) = get(id) {
        session.finish(Ok(outcome));
    }
}

/// Sessions that have not started yet fail through their pending request.
pub fn fail_running(client: &Client, error: &Error) {
    let is_affected =
        |session: &Arc<Session>| session.client.handle == client.handle && session.has_started();
    list_all().into_iter().filter(is_affected).for_each(|session| session.finish(Err(error.clone())));
}

/// Retains a session that has just finished, evicting older ones beyond the count or size limit.
pub fn retain(session: &Arc<Session>, bytes: usize) {
    if session.is_cleared() {
        return remove(&session.id);
    }
    let mut table = lock_table();
    let mut evicted: FxHashMap<_, Vec<_>> = FxHashMap::default();
    let max_count =
        if table.finished.len() < MAX_FINISHED { MAX_FINISHED } else { MAX_FINISHED - EVICTION_BATCH };
    while table.finished.len() > max_count || table.finished_bytes + bytes > MAX_FINISHED_BYTES {
        let delivered = table.finished.iter().position(|(session, _)| session.was_delivered());
        let Some((evicted_session, session_bytes)) = table.finished.remove(delivered.unwrap_or(0)) else {
            break;
        };
        table.finished_bytes -= session_bytes;
        table.by_id.remove(&evicted_session.id);
        evicted.entry(evicted_session.client.handle).or_default().push(evicted_session);
    }
    table.finished.push_back((session.clone(), bytes));
    table.finished_bytes += bytes;
    drop(table);

    for sessions in evicted.into_values() {
        let ids = sessions.iter().map(|session| session.id.clone()).collect();
        sessions[0].client.send_notification(Request::Command(CommandRequest::Forget(ids)));
    }
}

impl SessionTable {
    fn remove_where(&mut self, should_remove: impl Fn(&Session) -> bool) {
        self.by_id.retain(|_, session| !should_remove(session));
        self.finished.retain(|(session, _)| !should_remove(session));
        self.finished_bytes = self.finished.iter().map(|(_, bytes)| bytes).sum();
    }
}
