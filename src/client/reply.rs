//! The one-shot callback that receives an operation's result.

use std::any::Any;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::Receiver;
use crossbeam_utils::sync::WaitGroup;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::deadline::{Deadline, PEER_MARGIN, Timeout, create_aborted_error};
use super::event_loop::{EventLoop, get_thread_id};
use super::{Abort, lock};
use crate::model::{Error, OrInternal, Result};
use crate::wire::Frame;

/// JSON that is forwarded without being parsed.
pub type Json = Box<RawValue>;

/// An operation either returns an error and drops its reply, or sends exactly one result to it.
pub struct Reply<T> {
    deliver: Box<dyn FnOnce(Result<T>) + Send>,
    blocked_thread: Option<usize>,
    deadline: Option<Arc<Deadline>>,
}

impl<T: Send + 'static> Reply<T> {
    /// `deliver` runs on whichever thread has the result, and must not block.
    pub fn new(deliver: impl FnOnce(Result<T>) + Send + 'static) -> Self {
        Reply { deliver: Box::new(deliver), blocked_thread: None, deadline: None }
    }

    pub fn ignored() -> Self {
        Reply::new(drop)
    }

    /// Whether the thread that blocks on this reply also runs `events`, so that no event can be dispatched
    /// first.
    pub(super) fn blocks_event_loop(&self, events: &EventLoop) -> bool {
        self.blocked_thread.is_some_and(|thread| events.is_run_by(thread))
    }

    #[inline(never)]
    pub fn send(self, result: Result<T>) {
        (self.deliver)(result);
    }

    /// Creates the reply of a preceding step, whose result goes to `next`.
    pub(super) fn after<U: Send + 'static>(
        self,
        next: impl FnOnce(Result<U>, Reply<T>) + Send + 'static,
    ) -> Reply<U> {
        let (blocked_thread, deadline) = (self.blocked_thread, self.deadline.clone());
        Reply { blocked_thread, deadline, deliver: Box::new(move |result| next(result, self)) }
    }

    /// Creates the reply of a preceding step. An error goes to this reply, and a value to `next`.
    pub fn then<U: Send + 'static>(self, next: impl FnOnce(U, Reply<T>) + Send + 'static) -> Reply<U> {
        self.after(move |result, reply| match result {
            Ok(value) => next(value, reply),
            Err(error) => reply.send(Err(error)),
        })
    }

    pub fn map<U: Send + 'static>(self, convert: impl FnOnce(U) -> Result<T> + Send + 'static) -> Reply<U> {
        self.then(|value, reply| reply.send(convert(value)))
    }

    pub(super) fn into_frame_reply(self) -> Reply<Frame>
    where
        T: DeserializeOwned,
    {
        self.map(|frame: Frame| frame.decode())
    }
}

/// A `Result<T>`. A channel of each type would add a copy of the channel's code to the library.
type AnyResult = Box<dyn Any + Send>;

/// Creates a reply on which the current thread blocks. It drops `pending` once the result is in the channel.
#[inline(never)]
pub(super) fn create_blocking_reply<T: Send + 'static>(
    pending: Option<WaitGroup>,
) -> (Reply<T>, Receiver<AnyResult>) {
    let (send, receiver) = create_result_channel(pending);
    let reply = Reply::new(move |result: Result<T>| send(Box::new(result)));
    (Reply { blocked_thread: Some(get_thread_id()), ..reply }, receiver)
}

#[inline(never)]
fn create_result_channel(
    pending: Option<WaitGroup>,
) -> (Box<dyn FnOnce(AnyResult) + Send>, Receiver<AnyResult>) {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    (Box::new(move |result| drop((sender.send(result), pending))), receiver)
}

#[inline(never)]
pub(super) fn receive_result<T: 'static>(receiver: Receiver<AnyResult>) -> Result<T> {
    let result = receiver.recv().or_internal("wait for a reply")?;
    *result.downcast::<Result<T>>().expect("the channel was created for this type")
}

/// Without a deadline, these have no effect.
impl<T: Send + 'static> Reply<T> {
    /// Creates a reply that races with `deadline` to complete this one.
    #[inline(never)]
    pub(super) fn attach_deadline(self, deadline: Arc<Deadline>) -> Reply<T> {
        let (blocked_thread, unsent) = (self.blocked_thread, Arc::new(Mutex::new(Some(self))));
        let send_once = move |result| {
            let reply = lock(&unsent).take();
            if let Some(reply) = reply {
                reply.send(result);
            }
        };
        let (send_error, completed_deadline) = (send_once.clone(), deadline.clone());
        deadline.add_handler(Box::new(move |error| send_error(Err(error))));
        let deliver = Box::new(move |result| {
            send_once(result);
            completed_deadline.disarm();
        });
        Reply { deliver, blocked_thread, deadline: Some(deadline) }
    }

    /// Makes `abort` fail the call. Call it before the operation starts.
    pub fn abort_with(&self, abort: Arc<Abort>) -> Result<()> {
        if abort.has_fired() {
            return Err(create_aborted_error());
        }
        self.deadline.iter().for_each(|deadline| deadline.add_abort(abort.clone(), Duration::ZERO));
        Ok(())
    }

    /// For an abort that the peer carries out: fails the call if the peer does not complete it soon after.
    pub(super) fn abort_after_peer(&self, abort: &Arc<Abort>) {
        self.deadline.iter().for_each(|deadline| deadline.add_abort(abort.clone(), PEER_MARGIN));
    }

    /// Limits the rest of the call, unless the caller has set a timeout.
    pub(super) fn set_default_timeout(&self, timeout: Timeout) {
        self.deadline.iter().for_each(|deadline| deadline.set_operation_timeout(timeout));
    }

    /// Limits the wait for the broker, unless the call has another timeout.
    pub(super) fn set_request_timeout(&self, timeout: Timeout) {
        self.deadline.iter().for_each(|deadline| deadline.set_request_timeout(timeout));
    }

    /// `handler` runs on the I/O loop if the call times out or is aborted, even after this step has ended.
    pub(super) fn on_expiry(&self, handler: impl FnOnce(Error) + Send + 'static) {
        if let Some(deadline) = &self.deadline {
            deadline.add_handler(Box::new(handler));
        }
    }

    /// The call has succeeded, and must not expire before this reply is sent.
    pub(super) fn disarm_deadline(&self) {
        self.deadline.iter().for_each(|deadline| deadline.disarm());
    }

    pub(super) fn has_expired(&self) -> bool {
        self.deadline.as_ref().is_some_and(|deadline| deadline.is_disarmed())
    }
}
