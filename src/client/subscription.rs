//! One listener's subscription to a session: a bounded queue of events, in which consecutive output is merged.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::capture::decode_lossily;
use super::event_loop::EventLoop;
use super::listener_guard::ListenerGuard;
use super::session::Session;
use super::{Client, Handle, Reply, lock, process};
use crate::model::command::ToolEventType;
use crate::wire::channel::NulTerminatedStr;

/// At this size the session stops reading, which blocks the command's writes.
const MAX_PENDING_BYTES: usize = 512 << 10;

pub type SessionListener = Box<dyn FnMut(ToolEventType, NulTerminatedStr) + Send>;
pub type SessionEventListener = Box<dyn FnMut(SessionEvent<&[u8]>) + Send>;

/// As a listener receives it, `data` is followed in memory by a NUL.
#[derive(Clone, Copy)]
pub struct SessionEvent<Data> {
    pub kind: ToolEventType,
    pub data: Data,
    /// `data` is output that was not decoded, and need not be UTF-8.
    pub is_raw: bool,
    /// Bytes that are not UTF-8 became U+FFFD in `data`.
    pub has_replaced_bytes: bool,
}

impl<Data> SessionEvent<Data> {
    pub fn with_data<Other>(&self, data: Other) -> SessionEvent<Other> {
        SessionEvent {
            kind: self.kind,
            data,
            is_raw: self.is_raw,
            has_replaced_bytes: self.has_replaced_bytes,
        }
    }
}

pub struct Subscription {
    pub handle: Handle,
    events: Arc<EventLoop>,
    listener: ListenerGuard<SessionEventListener>,
    session: OnceLock<Weak<Session>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    pending_events: Vec<SessionEvent<Vec<u8>>>,
    pending_bytes: usize,
    /// Buffers of delivered events: one is filled while the other is read.
    spare_buffers: Vec<Vec<u8>>,
    cancelled: bool,
    /// Dropped once the exit event is delivered, or never will be.
    held_replies: Vec<Arc<dyn Send + Sync>>,
}

impl Subscription {
    /// For a listener that needs only text.
    pub fn new(client: &Client, mut listener: SessionListener) -> Arc<Subscription> {
        Subscription::for_events(
            client,
            Box::new(move |event| {
                listener(event.kind, NulTerminatedStr::new(&mut decode_lossily(event.data).into_owned()))
            }),
        )
    }

    pub fn for_events(client: &Client, listener: SessionEventListener) -> Arc<Subscription> {
        let subscription = Arc::new(Subscription {
            handle: process::allocate_handle(),
            events: client.events.clone(),
            listener: ListenerGuard::new(listener),
            session: OnceLock::new(),
            state: Mutex::default(),
        });
        process::register(subscription.handle, client.handle, subscription.clone());
        subscription
    }

    /// Once this returns no callback is running on another thread, and none will start.
    pub fn cancel(&self) {
        process::unregister(self.handle);
        let _state =
            std::mem::replace(&mut *lock(&self.state), State { cancelled: true, ..State::default() });
        self.listener.close();
        self.resume_session();
    }

    pub(super) fn bind(&self, session: &Arc<Session>) {
        let _ = self.session.set(Arc::downgrade(session));
    }

    pub(super) fn is_cancelled(&self) -> bool {
        lock(&self.state).cancelled
    }

    pub(super) fn is_full(&self) -> bool {
        lock(&self.state).pending_bytes >= MAX_PENDING_BYTES
    }

    pub(super) fn is_blocked_by<T: Send + 'static>(&self, reply: &Reply<T>) -> bool {
        reply.blocks_event_loop(&self.events)
    }

    pub(super) fn hold_until_done(&self, reply: Arc<dyn Send + Sync>) {
        let mut state = lock(&self.state);
        if !state.cancelled {
            state.held_replies.push(reply);
        }
    }

    /// Call [`Subscription::schedule`] if this returns true, after unlocking the session.
    pub(super) fn push(&self, event: SessionEvent<&[u8]>) -> bool {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let was_empty = state.pending_events.is_empty();
        if state.cancelled {
            return false;
        }
        if state.pending_events.last().is_none_or(|last| last.kind != event.kind) {
            state.pending_events.push(event.with_data(state.spare_buffers.pop().unwrap_or_default()));
        }
        if let Some(merged) = state.pending_events.last_mut() {
            merged.data.reserve(event.data.len() + 1);
            merged.data.extend_from_slice(event.data);
            merged.has_replaced_bytes |= event.has_replaced_bytes;
        }
        state.pending_bytes += event.data.len();
        was_empty
    }

    pub(super) fn schedule(self: Arc<Self>) {
        self.events.clone().post(move || self.deliver_events());
    }

    fn deliver_events(&self) {
        let mut state = lock(&self.state);
        let batch = std::mem::take(&mut state.pending_events);
        let was_full = std::mem::take(&mut state.pending_bytes) >= MAX_PENDING_BYTES;
        drop(state);
        if was_full {
            self.resume_session();
        }
        for mut event in batch {
            let length = event.data.len();
            event.data.push(0);
            self.listener.call(|listener| listener(event.with_data(&event.data[..length])));
            if event.kind == ToolEventType::Exit {
                return self.cancel();
            }
            let spare_buffers = &mut lock(&self.state).spare_buffers;
            if event.data.capacity() <= 4 * MAX_PENDING_BYTES && spare_buffers.len() < 2 {
                event.data.clear();
                spare_buffers.push(event.data);
            }
        }
    }

    fn resume_session(&self) {
        if let Some(session) = self.session.get().and_then(Weak::upgrade) {
            session.resume();
        }
    }
}
