//! The gateway's connection to its own broker.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::os::fd::AsFd;
use std::rc::Rc;

use abilitykit::model::{OrInternal, Result};
use abilitykit::wire::protocol::{
    ConnectionId, HostRequest, HostStatus, MAX_REPLY_BYTES, Notification, Request,
};
use abilitykit::wire::{Frame, FrameKind, Stream};
use tokio::sync::{mpsc, oneshot};

use crate::readable::{self, Readable};

pub type HostRequests = mpsc::UnboundedReceiver<(HostRequest, Frame)>;
/// A service's descriptor when it is ready, and an error when the connection is closed.
pub type ConnectionEvents = mpsc::UnboundedReceiver<Result<String>>;

pub struct Broker {
    stream: RefCell<Stream>,
    last_id: Cell<u32>,
    pending: RefCell<HashMap<u32, oneshot::Sender<Frame>>>,
    subscribers: RefCell<HashMap<ConnectionId, mpsc::UnboundedSender<Result<String>>>>,
}

impl Broker {
    pub fn connect() -> Result<(Rc<Broker>, HostRequests)> {
        let socket = std::io::stdin().as_fd().try_clone_to_owned();
        let stream = socket
            .and_then(|socket| Stream::new(socket, MAX_REPLY_BYTES))
            .or_internal("open the broker's socket")?;
        let readable = readable::watch_readable(stream.socket())?;
        let broker = Rc::new(Broker {
            stream: RefCell::new(stream),
            last_id: Cell::new(0),
            pending: RefCell::default(),
            subscribers: RefCell::default(),
        });
        let (sender, host_requests) = mpsc::unbounded_channel();
        tokio::task::spawn_local(broker.clone().receive_frames(readable, sender));
        Ok((broker, host_requests))
    }

    /// `host_requests` closes when the broker has exited.
    async fn receive_frames(
        self: Rc<Self>,
        readable: Readable,
        host_requests: mpsc::UnboundedSender<(HostRequest, Frame)>,
    ) -> Option<()> {
        loop {
            let mut ready = readable.readable().await.ok()?;
            if !self.stream.borrow_mut().fill().ok()? {
                ready.clear_ready();
            }
            while let Some(frame) = { self.stream.borrow_mut().next_frame().ok()? } {
                let response_sender = self.pending.borrow_mut().remove(&frame.id);
                if let Some(response_sender) = response_sender {
                    let _ = response_sender.send(frame);
                    // Lets the task subscribe to its new connection before a notification about it is read.
                    tokio::task::yield_now().await;
                    continue;
                }
                match frame.decode().ok()? {
                    Notification::Host(request) => host_requests.send((request, frame)).ok()?,
                    Notification::Ready { connection, descriptor } => {
                        self.publish_event(connection, Ok(descriptor))
                    }
                    Notification::Close { connection, cause: Some(cause) } => {
                        self.publish_event(connection, Err(cause))
                    }
                    // A host that closes cleanly ends the channel itself, after its last message.
                    Notification::Close { cause: None, .. } => {}
                    Notification::Exited { .. }
                    | Notification::Notice { .. }
                    | Notification::Detached(_)
                    | Notification::Changed(_) => {}
                }
            }
        }
    }

    fn publish_event(&self, connection: ConnectionId, event: Result<String>) {
        self.subscribers.borrow().get(&connection).map(|subscriber| subscriber.send(event));
    }

    pub fn subscribe_to_connection(&self, connection: ConnectionId) -> ConnectionEvents {
        let (sender, events) = mpsc::unbounded_channel();
        let mut subscribers = self.subscribers.borrow_mut();
        subscribers.retain(|_, subscriber| !subscriber.is_closed());
        subscribers.insert(connection, sender);
        events
    }

    fn send_frame(&self, id: u32, request: &Request) {
        let mut stream = self.stream.borrow_mut();
        stream.queue(Frame::new(FrameKind::Request, id, request));
        // The broker always reads this socket, and `receive_frames` detects its exit.
        let _ = stream.send_all();
    }

    pub fn report_status(&self, status: HostStatus) {
        self.send_frame(0, &Request::Host(status));
    }

    pub async fn send_request(&self, request: Request) -> Result<Frame> {
        let (id, (sender, response)) = (self.last_id.get() % u32::MAX + 1, oneshot::channel());
        self.last_id.set(id);
        self.pending.borrow_mut().insert(id, sender);
        self.send_frame(id, &request);
        response.await.or_internal("receive the broker's response")?.into_result()
    }
}
