//! Connects that cannot proceed yet. Each is handled again from the start when its obstacle is gone.

use std::collections::VecDeque;

use abilitykit::wire::protocol::ConnectionRequest;
use rustc_hash::FxHashMap;

use crate::ids::{ConnectionId, PeerId, ReplyAddress};
use crate::quota::Charge;

#[derive(Default)]
pub struct DeferredConnects {
    /// Connects that wait for a host to exit or to answer a ping.
    awaiting_host: Vec<DeferredRequest>,
    /// Reconnections, by the connection that was still closing when they arrived.
    awaiting_close: FxHashMap<ConnectionId, Vec<DeferredRequest>>,
    events: VecDeque<ConnectionEvent>,
}

pub struct DeferredRequest {
    pub reply_address: ReplyAddress,
    pub request: ConnectionRequest,
    /// It counts as a connection, which bounds the number of deferred requests.
    pub _charge: Charge,
}

pub enum ConnectionEvent {
    /// A deferred request is to be handled again.
    Retry { reply_address: ReplyAddress, request: ConnectionRequest },
    /// The request is to be handled again once `bundle` is installed.
    InstallRequired { bundle: String, reply_address: ReplyAddress, request: ConnectionRequest },
}

impl DeferredConnects {
    pub fn pop_event(&mut self) -> Option<ConnectionEvent> {
        self.events.pop_front()
    }

    pub(super) fn await_close(&mut self, id: ConnectionId, request: DeferredRequest) {
        self.awaiting_close.entry(id).or_default().push(request);
    }

    pub(super) fn await_host(&mut self, request: DeferredRequest) {
        self.awaiting_host.push(request);
    }

    pub(super) fn await_install(
        &mut self,
        bundle: String,
        reply_address: ReplyAddress,
        request: ConnectionRequest,
    ) {
        self.events.push_back(ConnectionEvent::InstallRequired { bundle, reply_address, request });
    }

    /// A host has exited, or has answered a ping.
    pub fn handle_host_changed(&mut self) {
        self.events.extend(self.awaiting_host.drain(..).map(DeferredRequest::into_retry));
    }

    pub(super) fn handle_connection_removed(&mut self, id: ConnectionId) {
        self.events
            .extend(self.awaiting_close.remove(&id).into_iter().flatten().map(DeferredRequest::into_retry));
    }

    pub(super) fn handle_peer_closed(&mut self, peer: PeerId) {
        self.awaiting_host.retain(|request| request.reply_address.peer != peer);
    }
}

impl DeferredRequest {
    fn into_retry(self) -> ConnectionEvent {
        ConnectionEvent::Retry { reply_address: self.reply_address, request: self.request }
    }
}
