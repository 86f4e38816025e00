//! A response body of server-sent events, whose queue is bounded.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use hyper::body::{Body, Bytes, Frame};
use serde_json::Value;
use tokio::sync::mpsc;

use super::listener::ConnectionControl;

/// A client that is further behind than this is disconnected. Its task continues.
const MAX_QUEUED_BYTES: usize = 8 << 20;

pub struct EventSender {
    /// The JSON-RPC id. HTTP+JSON has none.
    request_id: Option<Value>,
    frames: mpsc::UnboundedSender<Bytes>,
    queued_bytes: Arc<AtomicUsize>,
    connection: Arc<ConnectionControl>,
}

pub struct EventBody {
    frames: mpsc::UnboundedReceiver<Bytes>,
    queued_bytes: Arc<AtomicUsize>,
}

pub fn create_stream(
    request_id: Option<Value>,
    connection: Arc<ConnectionControl>,
) -> (EventSender, EventBody) {
    let ((sender, frames), queued_bytes) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
    (
        EventSender { request_id, frames: sender, queued_bytes: queued_bytes.clone(), connection },
        EventBody { frames, queued_bytes },
    )
}

impl EventSender {
    /// `event` is JSON. Returns false if the client has gone.
    pub fn send_event(&self, event: &str) -> bool {
        let frame = match &self.request_id {
            Some(id) => format!("data: {{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{event}}}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        if self.queued_bytes.fetch_add(frame.len(), Relaxed) > MAX_QUEUED_BYTES && self.is_open() {
            self.connection.close.notify_one();
            return false;
        }
        self.frames.send(frame.into()).is_ok()
    }

    pub fn is_open(&self) -> bool {
        !self.frames.is_closed()
    }
}

impl Body for EventBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let frame = std::task::ready!(self.frames.poll_recv(context));
        self.queued_bytes.fetch_sub(frame.as_ref().map_or(0, Bytes::len), Relaxed);
        Poll::Ready(frame.map(|bytes| Ok(Frame::data(bytes))))
    }
}
