//! Watches of apps, cards and skills. They outlive the connection to the broker, but do not start a broker.

use std::sync::{Arc, Mutex};

use super::listener_guard::ListenerGuard;
use super::{Client, Handle, Reply, lock, lookup, process};
use crate::model::watch::{ALL_TOPICS, WatchEvent};
use crate::model::{Error, Result};
use crate::wire::protocol::{AdminRequest, Request};
use crate::wire::{Frame, FrameKind, Stream};

/// Beyond this many undelivered events, a reset replaces them.
const MAX_PENDING_EVENTS: usize = 4096;

pub type WatchListener = Box<dyn FnMut(WatchEvent) + Send>;

pub(super) struct RegistryWatch {
    handle: Handle,
    client: Arc<Client>,
    topics: u32,
    listener: ListenerGuard<WatchListener>,
    pending_events: Mutex<Vec<WatchEvent>>,
}

impl Client {
    /// `topics` has a bit for each `WatchTopic`. Every change after the reply is reported.
    pub fn watch(&self, topics: u32, listener: WatchListener, reply: Reply<Handle>) -> Result<()> {
        if !(1..=ALL_TOPICS).contains(&topics) {
            return Err(Error::invalid(format!("topics is {topics}; it must select apps, cards or skills")));
        }
        let client = self.to_arc();
        let register_watch = move |()| {
            let watch = Arc::new(RegistryWatch {
                handle: process::allocate_handle(),
                client: client.clone(),
                topics,
                listener: ListenerGuard::new(listener),
                pending_events: Mutex::default(),
            });
            process::register(watch.handle, watch.handle, watch.clone());
            lock(&client.watches).push(watch.clone());
            Ok(watch.handle)
        };
        self.administer(AdminRequest::Watch(topics), reply.map(register_watch))
    }

    /// Subscribes on a new connection, before any other request. The broker checks permissions at each event.
    pub(super) fn renew_watches(&self, stream: &mut Stream) {
        if !lock(&self.watches).is_empty() {
            stream.queue(Frame::new(FrameKind::Request, 0, &Request::Admin(AdminRequest::Watch(0))));
        }
    }

    pub(super) fn pass_to_watches(&self, event: &WatchEvent) {
        let watches = lock(&self.watches).clone();
        for watch in watches.into_iter().filter(|watch| event.belongs_to(watch.topics)) {
            if watch.push_event(event) {
                self.events.post(move || watch.deliver_events());
            }
        }
    }

    pub(super) fn close_watches(&self) {
        for watch in std::mem::take(&mut *lock(&self.watches)) {
            self.events.post(move || watch.close());
        }
    }
}

/// Once this returns no callback is running on another thread, and none will start.
pub fn unwatch(handle: Handle) -> Result<()> {
    let watch = lookup::<RegistryWatch>(handle, "watch")?;
    lock(&watch.client.watches).retain(|other| other.handle != handle);
    watch.close();
    Ok(())
}

impl RegistryWatch {
    /// True if a delivery must be scheduled.
    fn push_event(&self, event: &WatchEvent) -> bool {
        let mut events = lock(&self.pending_events);
        let was_empty = events.is_empty();
        if events.len() < MAX_PENDING_EVENTS {
            events.push(event.clone());
        } else {
            *events = vec![WatchEvent::RESET];
        }
        was_empty
    }

    fn deliver_events(&self) {
        let events = std::mem::take(&mut *lock(&self.pending_events));
        events.into_iter().for_each(|event| self.listener.call(|listener| listener(event)));
    }

    fn close(&self) {
        process::unregister(self.handle);
        self.listener.close();
    }
}
