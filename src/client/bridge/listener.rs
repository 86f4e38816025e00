//! Forwards the events of subscriptions, connections and hosts to a binding.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;

use super::types::{BindingEvent, HostNotification, ServiceNotification, Token};
use crate::client::a2a::UpdateCallback;
use crate::client::capture::decode_lossily;
use crate::client::connection::Revoked;
use crate::client::event_loop::EventLoop;
use crate::client::host::{HostConnection, HostEvent, HostListener};
use crate::client::{
    ApprovalListener, Client, Connection, ConnectionEvent, ConnectionListener, Handle, SessionEvent,
    Subscription, WatchListener, lookup,
};
use crate::model::command::ToolEventType;

/// V8 maps fresh pages for each string over 128 KiB, which makes a stream four times slower.
const MAX_OUTPUT_EVENT_BYTES: usize = 60 << 10;
/// The `number` of an output event whose text is Base64.
const RAW_OUTPUT: u64 = 2;

/// Receives a token, an event, a number and a text, on the event loop.
pub type Sink = Arc<dyn Fn(Token, BindingEvent, u64, &str) + Send + Sync>;

/// A listener of the binding. Dropping it sends [`BindingEvent::Release`].
pub(super) struct Listener {
    sink: Sink,
    token: Token,
    events: Arc<EventLoop>,
}

impl Listener {
    pub fn new(client: &Client, sink: &Sink, token: Token) -> Listener {
        Listener { sink: sink.clone(), token, events: client.events.clone() }
    }

    pub fn into_subscription(self, client: &Client) -> Arc<Subscription> {
        Subscription::for_events(
            client,
            Box::new(move |SessionEvent { kind, data, is_raw, has_replaced_bytes }| {
                let event = match kind {
                    ToolEventType::Stdout => BindingEvent::Stdout,
                    ToolEventType::Stderr => BindingEvent::Stderr,
                    ToolEventType::Exit => BindingEvent::Exit,
                    ToolEventType::Error => BindingEvent::Error,
                };
                if is_raw {
                    let chunks = data.chunks(MAX_OUTPUT_EVENT_BYTES);
                    return chunks
                        .for_each(|chunk| self.emit_event(event, RAW_OUTPUT, &BASE64.encode(chunk)));
                }
                let mut remaining = &*decode_lossily(data);
                while !remaining.is_empty() {
                    let (chunk, tail) =
                        remaining.split_at(remaining.floor_char_boundary(MAX_OUTPUT_EVENT_BYTES));
                    let is_affected = has_replaced_bytes && chunk.contains(char::REPLACEMENT_CHARACTER);
                    self.emit_event(event, is_affected.into(), chunk);
                    remaining = tail;
                }
            }),
        )
    }

    pub fn into_approval_listener(self) -> ApprovalListener {
        Box::new(move |request| self.emit_notification(0, &request))
    }

    pub fn into_connection_listener(self) -> ConnectionListener {
        use ServiceNotification::{Connected, Disconnected, Failed};
        Box::new(move |connection @ Connection { handle, element, .. }, event| {
            let cause;
            let is_revoked = || lookup::<Revoked>(*handle, "connection").is_ok();
            let notification = match event {
                ConnectionEvent::Data(text) => {
                    return self.emit_event(BindingEvent::Data, *handle, text.as_str());
                }
                ConnectionEvent::Auth(text) => {
                    return self.emit_event(BindingEvent::Auth, *handle, text.as_str());
                }
                ConnectionEvent::Connected(descriptor) => Connected { element, descriptor },
                ConnectionEvent::Failed(error) => {
                    Failed { code: error.code as i32, detail: &error.detail, is_revoked: is_revoked() }
                }
                ConnectionEvent::Disconnected => {
                    cause = connection.get_close_cause();
                    let (code, detail) =
                        cause.as_ref().map_or((0, ""), |error| (error.code as i32, &error.detail));
                    Disconnected { element, code, detail, is_revoked: is_revoked() }
                }
            };
            self.emit_notification(*handle, &notification);
        })
    }

    pub fn into_update_callback(self) -> UpdateCallback {
        Box::new(move |update| self.emit_notification(0, &update))
    }

    pub fn into_watch_listener(self) -> WatchListener {
        Box::new(move |event| self.emit_notification(0, &event))
    }

    pub fn into_host_listener(self) -> HostListener {
        use HostNotification::{Connect, Create, Destroy, Detached, Disconnect, Exit, Invoked};
        Box::new(move |event| match event {
            HostEvent::Create(context) => {
                let instance = &context.instance;
                self.emit_notification(
                    context.handle,
                    &Create { instance, last_want: &instance.want.strip_caller_data() },
                );
            }
            HostEvent::Connect(HostConnection { handle, context, want, announce, skill, .. }) => {
                let (context, announce, skill) = (context.handle, *announce, skill.as_ref());
                self.emit_notification(*handle, &Connect { context, want, announce, skill });
            }
            HostEvent::Invoked(context, agent_id) => {
                self.emit_notification(context.handle, &Invoked { agent_id })
            }
            HostEvent::Data(connection, text) => {
                self.emit_event(BindingEvent::Data, connection.handle, text.as_str())
            }
            HostEvent::Auth(connection, text) => {
                self.emit_event(BindingEvent::Auth, connection.handle, text.as_str())
            }
            HostEvent::Request { connection, id, body } => {
                self.emit_event(BindingEvent::Request, connection.handle, &format!("{id} {body}"));
            }
            HostEvent::Disconnect(connection) => {
                self.emit_notification(
                    connection.handle,
                    &Disconnect { want: &connection.want.strip_caller_data() },
                );
            }
            HostEvent::Destroy(context) => self.emit_notification(context.handle, &Destroy),
            HostEvent::Detached(error) => {
                self.emit_notification(0, &Detached { code: error.code as i32, detail: &error.detail })
            }
            HostEvent::Exit => self.emit_notification(0, &Exit),
        })
    }

    fn emit_event(&self, event: BindingEvent, number: u64, text: &str) {
        (self.sink)(self.token, event, number, text);
    }

    fn emit_notification(&self, handle: Handle, notification: &impl Serialize) {
        let json = serde_json::to_string(notification).expect("the fields were decoded from JSON");
        self.emit_event(BindingEvent::Notice, handle, &json);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let (sink, token) = (self.sink.clone(), self.token);
        self.events.post(move || sink(token, BindingEvent::Release, 0, ""));
    }
}
