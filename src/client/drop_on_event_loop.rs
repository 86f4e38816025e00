//! A shared value whose destructor may call user code, and so must not run on the I/O loop.

use std::sync::Arc;

use super::event_loop::EventLoop;
use super::{Client, Reply};

pub(super) struct DropOnEventLoop<S: Send + Sync + 'static> {
    value: Option<Arc<S>>,
    events: Arc<EventLoop>,
}

impl<S: Send + Sync + 'static> DropOnEventLoop<S> {
    pub fn new(client: &Client, value: Arc<S>) -> Self {
        DropOnEventLoop { value: Some(value), events: client.events.clone() }
    }

    /// Calls `task` with the value, on the event loop.
    pub fn post(&self, task: impl FnOnce(&S) + Send + 'static) {
        if let Some(value) = self.value.clone() {
            self.events.post(move || task(&value));
        }
    }

    /// Releases the reference. Returns the value if this was the last reference and the event loop must drop
    /// it.
    fn take_if_last(&mut self) -> Option<S> {
        self.value.take().and_then(Arc::into_inner).filter(|_| !self.events.is_running_on_current_thread())
    }
}

impl<S: Send + Sync + 'static> Drop for DropOnEventLoop<S> {
    fn drop(&mut self) {
        if let Some(last_reference) = self.take_if_last() {
            self.events.post(|| drop(last_reference));
        }
    }
}

impl Client {
    /// Calls `inspect` with `shared` and the result, then forwards the result to `reply`. If this is the last
    /// reference to `shared`, it is dropped first.
    pub fn inspect_reply<S: Send + Sync + 'static, T: Send + 'static>(
        &self,
        shared: Arc<S>,
        reply: Reply<T>,
        inspect: impl FnOnce(&S, &T) + Send + 'static,
    ) -> Reply<T> {
        let mut reference = DropOnEventLoop::new(self, shared);
        reply.then(move |value, reply| {
            reply.disarm_deadline();
            if let Some(shared) = &reference.value {
                inspect(shared, &value);
            }
            if !reply.blocks_event_loop(&reference.events)
                && let Some(last_reference) = reference.take_if_last()
            {
                return reference.events.post(move || {
                    drop(last_reference);
                    reply.send(Ok(value));
                });
            }
            drop(reference);
            reply.send(Ok(value));
        })
    }
}
