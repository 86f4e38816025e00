//! Guards a listener, so that none of its calls starts or is still running once it has been closed.

use std::sync::{Condvar, Mutex, PoisonError};

use super::event_loop::get_thread_id;
use super::lock;

pub struct ListenerGuard<T> {
    state: Mutex<State<T>>,
    call_returned: Condvar,
}

struct State<T> {
    /// Moved out during a call, so that no lock is held across it.
    listener: Option<T>,
    calling_thread: Option<usize>,
    closed: bool,
}

impl<T> ListenerGuard<T> {
    pub fn new(listener: T) -> Self {
        let state = State { listener: Some(listener), calling_thread: None, closed: false };
        ListenerGuard { state: Mutex::new(state), call_returned: Condvar::new() }
    }

    pub fn call(&self, call: impl FnOnce(&mut T)) {
        let mut state = lock(&self.state);
        let Some(mut listener) = state.listener.take() else { return };
        state.calling_thread = Some(get_thread_id());
        drop(state);

        call(&mut listener);

        let mut state = lock(&self.state);
        if state.closed {
            drop(state);
            drop(listener);
            lock(&self.state).calling_thread = None;
            self.call_returned.notify_all();
        } else {
            state.listener = Some(listener);
            state.calling_thread = None;
        }
    }

    /// Drops the listener, after waiting for a call in progress on another thread.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        let listener = state.listener.take();
        let is_busy =
            |state: &mut State<T>| state.calling_thread.is_some_and(|thread| thread != get_thread_id());
        drop(self.call_returned.wait_while(state, is_busy).unwrap_or_else(PoisonError::into_inner));
        drop(listener);
    }
}
