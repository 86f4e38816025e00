//! The table of peers, with their write queues and quotas.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use abilitykit::model::{Error, Result};
use abilitykit::wire::protocol::{MAX_REPLY_BYTES, MAX_REQUEST_BYTES, Notification};
use abilitykit::wire::{Frame, FrameKind, Stream};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::event::epoll::EventFlags;

use super::response::Response;
use super::scheduler::{RoundRobinScheduler, SchedulingGroup};
use crate::config::Config;
use crate::identity::{Caller, QuotaKey};
use crate::ids::{PeerId, ReplyAddress};
use crate::quota::{Charge, UsageCounter};
use crate::reactor::{Poller, Source};

/// No request is read from a peer whose write queue holds this much.
const MAX_WRITE_QUEUE_BYTES: usize = 1 << 20;
const REQUESTS_PER_SLOT: usize = 16;
/// For each app, and for all the commands of one process.
const MAX_CONFINED_CLIENTS: usize = 256;
/// The id of a client's handshake, which a rejection answers.
const HANDSHAKE_REQUEST_ID: u32 = 1;

pub struct Transport {
    poller: Poller,
    peers: FxHashMap<PeerId, Peer>,
    unflushed_peers: FxHashSet<PeerId>,
    scheduler: RoundRobinScheduler,
    client_usage: UsageCounter,
    queued_byte_usage: UsageCounter,
    /// Sockets, descriptors in unread replies, and those charged by [`Transport::charge_descriptor`].
    descriptor_usage: UsageCounter,
    events: VecDeque<TransportEvent>,
}

pub enum TransportEvent {
    PeerClosed(PeerId),
    /// The last peer of this caller has closed.
    CallerClosed(QuotaKey),
    /// A peer's write queue is no longer full.
    PeerWritable,
}

/// The permission to read a bounded number of one peer's requests.
pub struct ReadSlot {
    pub peer: PeerId,
    remaining_requests: usize,
}

struct Peer {
    stream: Stream,
    caller: Arc<Caller>,
    is_handshake_complete: bool,
    is_suspended: bool,
    /// Set when the write queue fills, and cleared by the flush that makes space in it.
    is_write_queue_full: bool,
    /// Reading stopped with requests possibly left in the buffer, which epoll does not report.
    is_paused: bool,
    interest: EventFlags,
    charges: PeerCharges,
}

struct PeerCharges {
    _client: Charge,
    queued_bytes: Charge,
    descriptors: Charge,
}

impl Peer {
    fn exceeds_write_queue_limit(&self) -> bool {
        // The gateway blocks on each of its writes, so pausing it would deadlock.
        self.stream.queued_bytes() >= MAX_WRITE_QUEUE_BYTES && !self.caller.is_gateway()
    }

    fn can_read(&self) -> bool {
        !self.is_suspended && !self.is_write_queue_full
    }
}

impl Transport {
    pub fn new(poller: &Poller) -> Transport {
        Transport {
            poller: poller.clone(),
            peers: FxHashMap::default(),
            unflushed_peers: FxHashSet::default(),
            scheduler: RoundRobinScheduler::default(),
            client_usage: UsageCounter::default(),
            queued_byte_usage: UsageCounter::default(),
            descriptor_usage: UsageCounter::default(),
            events: VecDeque::new(),
        }
    }

    pub fn pop_event(&mut self) -> Option<TransportEvent> {
        self.events.pop_front()
    }

    pub fn peer_count(&self) -> usize {
        self.peers.len()
    }

    pub fn get_caller(&self, id: PeerId) -> Option<&Arc<Caller>> {
        self.peers.get(&id).map(|peer| &peer.caller)
    }

    /// Adds a client. If `caller` is an error or over its quota, sends the error and closes the socket.
    pub fn add_client(&mut self, socket: OwnedFd, caller: Result<Caller>, config: &Config) {
        let Ok(mut stream) = Stream::new(socket, MAX_REQUEST_BYTES) else { return };
        let id = PeerId::generate();
        let caller = caller.and_then(|caller| {
            self.check_client_quota(&caller, config)?;
            self.poller.register(stream.socket(), Source::Peer(id), EventFlags::IN).map(|()| caller)
        });
        match caller {
            Ok(caller) => self.insert_peer(id, stream, caller, false),
            Err(error) => {
                stream.queue(Frame::new(FrameKind::Failure, HANDSHAKE_REQUEST_ID, &error));
                let _ = stream.flush();
            }
        }
    }

    /// Adds a process of this release, which needs no handshake and may forward replies of any size.
    pub fn add_internal_peer(&mut self, socket: OwnedFd, caller: Caller) -> Option<PeerId> {
        let (id, stream) = (PeerId::generate(), Stream::new(socket, MAX_REPLY_BYTES).ok()?);
        self.poller.register(stream.socket(), Source::Peer(id), EventFlags::IN).ok()?;
        self.insert_peer(id, stream, caller, true);
        Some(id)
    }

    fn insert_peer(&mut self, id: PeerId, stream: Stream, caller: Caller, is_handshake_complete: bool) {
        let peer = Peer {
            stream,
            charges: self.create_charges(&caller),
            caller: Arc::new(caller),
            is_handshake_complete,
            is_suspended: false,
            is_write_queue_full: false,
            is_paused: false,
            interest: EventFlags::IN,
        };
        self.peers.insert(id, peer);
    }

    fn create_charges(&self, caller: &Caller) -> PeerCharges {
        PeerCharges {
            _client: self.client_usage.charge(caller, 1),
            queued_bytes: self.queued_byte_usage.charge(caller, 0),
            descriptors: self.descriptor_usage.charge(caller, 1),
        }
    }

    pub fn is_handshake_complete(&self, id: PeerId) -> bool {
        self.peers.get(&id).is_some_and(|peer| peer.is_handshake_complete)
    }

    pub fn complete_handshake(&mut self, id: PeerId, caller: Caller) {
        let charges = self.create_charges(&caller);
        if let Some(peer) = self.peers.get_mut(&id) {
            (peer.caller, peer.charges, peer.is_handshake_complete) = (Arc::new(caller), charges, true);
        }
    }

    pub fn close_peer(&mut self, id: PeerId) {
        let Some(caller) = self.peers.remove(&id).map(|peer| peer.caller) else { return };
        self.events.push_back(TransportEvent::PeerClosed(id));
        if self.client_usage.get_caller_usage(&caller) == 0 {
            self.events.push_back(TransportEvent::CallerClosed(caller.quota_key()));
        }
    }

    fn check_client_quota(&self, caller: &Caller, config: &Config) -> Result<()> {
        let (count, max_count) = match caller.account {
            _ if caller.is_owner() => return Ok(()),
            0 => (self.client_usage.get_caller_usage(caller), MAX_CONFINED_CLIENTS),
            account => (self.client_usage.get_account_usage(account), config.system.max_clients),
        };
        if count >= max_count {
            return Err(Error::internal(format!("this caller has {max_count} clients open; close some")));
        }
        Ok(())
    }

    /// Counts a descriptor that the broker keeps open for `caller` against `system.max_descriptors`.
    pub fn charge_descriptor(&self, caller: &Caller, config: &Config) -> Result<Charge> {
        let max_count = config.system.max_descriptors;
        if caller.account != 0 && self.descriptor_usage.get_account_usage(caller.account) >= max_count {
            return Err(Error::internal(format!("the broker holds {max_count} descriptors for this user")));
        }
        Ok(self.descriptor_usage.charge(caller, 1))
    }

    /// Reads from the socket. Returns a slot if the peer's requests are to be handled now.
    pub fn handle_readiness(&mut self, id: PeerId, flags: EventFlags) -> Option<ReadSlot> {
        let peer = self.peers.get_mut(&id)?;
        self.unflushed_peers.insert(id);
        let has_hung_up = flags.intersects(EventFlags::HUP | EventFlags::ERR);
        let is_readable = has_hung_up || (flags.contains(EventFlags::IN) && peer.can_read());
        if !is_readable || self.scheduler.is_queued(id) {
            return None;
        }
        if !peer.can_read() || peer.stream.fill().is_err() {
            self.close_peer(id);
            return None;
        }
        let has_slot = self.scheduler.acquire_slot(SchedulingGroup::new(&peer.caller, id), id);
        has_slot.then_some(ReadSlot { peer: id, remaining_requests: REQUESTS_PER_SLOT })
    }

    /// Whether some peer has buffered requests and is waiting for a slot.
    pub fn has_backlog(&self) -> bool {
        self.scheduler.has_queued_peers()
    }

    pub fn start_round(&mut self) -> Vec<ReadSlot> {
        let peers = self.scheduler.start_round();
        peers.into_iter().map(|peer| ReadSlot { peer, remaining_requests: REQUESTS_PER_SLOT }).collect()
    }

    /// Closes a peer that sends anything but request frames.
    pub fn read_request(&mut self, slot: &mut ReadSlot) -> Option<Frame> {
        let peer = self.peers.get_mut(&slot.peer)?;
        if !peer.can_read() {
            peer.is_paused = true;
            return None;
        }
        let Some(remaining_requests) = slot.remaining_requests.checked_sub(1) else {
            self.scheduler.enqueue_peer(SchedulingGroup::new(&peer.caller, slot.peer), slot.peer);
            return None;
        };
        slot.remaining_requests = remaining_requests;
        match peer.stream.next_frame() {
            Ok(None) => None,
            Ok(Some(frame)) if frame.kind == FrameKind::Request => Some(frame),
            _ => {
                tracing::warn!(pid = peer.caller.pid, "closing a client that sent a malformed frame");
                self.close_peer(slot.peer);
                None
            }
        }
    }

    /// No request is read from a suspended peer.
    pub fn set_suspended(&mut self, id: PeerId, is_suspended: bool) {
        if let Some(peer) = self.peers.get_mut(&id).filter(|peer| peer.is_suspended != is_suspended) {
            peer.is_suspended = is_suspended;
            self.unflushed_peers.insert(id);
        }
    }

    pub fn is_write_queue_full(&self, id: PeerId) -> bool {
        self.peers.get(&id).is_some_and(|peer| peer.is_write_queue_full)
    }

    /// Queues `frame` until the next [`Transport::flush`].
    pub fn send_frame(&mut self, id: PeerId, frame: Frame) {
        if let Some(peer) = self.peers.get_mut(&id) {
            peer.stream.queue(frame);
            peer.is_write_queue_full |= peer.exceeds_write_queue_limit();
            self.unflushed_peers.insert(id);
        }
    }

    pub fn send_notification(&mut self, id: PeerId, notification: &Notification) {
        self.send_frame(id, Frame::notification(notification));
    }

    pub fn send_reply(&mut self, address: ReplyAddress, response: Result<Response>) {
        let encode_error = |error: Error| Frame::new(FrameKind::Failure, 0, &error);
        let frame = match response {
            Ok(Response::Deferred) => return,
            Ok(Response::Ready(frame)) if frame.body.len() <= MAX_REPLY_BYTES => frame,
            Ok(Response::Ready(frame)) => encode_error(Error::internal(format!(
                "the reply has {} bytes, over the limit of {MAX_REPLY_BYTES}; request fewer items",
                frame.body.len()
            ))),
            Err(error) => encode_error(error),
        };
        if address.request_id != 0 {
            self.send_frame(address.peer, Frame { id: address.request_id, ..frame });
        }
    }

    /// Writes what each socket accepts. Closes a peer whose write fails or whose user is over a quota.
    /// Returns whether there are events to route.
    pub fn flush(&mut self, config: &Config) -> bool {
        let mut ids = std::mem::take(&mut self.unflushed_peers);
        for id in ids.drain() {
            if !self.flush_peer(id, config) {
                self.close_peer(id);
            }
        }
        self.unflushed_peers = ids;
        !self.events.is_empty()
    }

    /// False if the peer must be closed.
    fn flush_peer(&mut self, id: PeerId, config: &Config) -> bool {
        let Some(peer) = self.peers.get_mut(&id) else { return true };
        let Ok(is_flushed) = peer.stream.flush() else { return false };
        if peer.is_write_queue_full && !peer.exceeds_write_queue_limit() {
            peer.is_write_queue_full = false;
            self.events.push_back(TransportEvent::PeerWritable);
        }
        let can_read = peer.can_read();
        if std::mem::replace(&mut peer.is_paused, !can_read) && can_read {
            self.scheduler.enqueue_peer(SchedulingGroup::new(&peer.caller, id), id);
        }
        let mut interest = EventFlags::empty();
        interest.set(EventFlags::IN, can_read);
        interest.set(EventFlags::OUT, !is_flushed);
        if std::mem::replace(&mut peer.interest, interest) != interest {
            self.poller.set_interest(peer.stream.socket(), Source::Peer(id), interest);
        }

        let (account, fd_count) = (peer.caller.account, peer.stream.queued_fds());
        peer.charges.queued_bytes.set_amount(peer.stream.queued_bytes());
        peer.charges.descriptors.set_amount(1 + fd_count);
        is_flushed || !self.exceeds_queue_quota(account, fd_count > 0, config)
    }

    fn exceeds_queue_quota(&self, account: u32, has_queued_fds: bool, config: &Config) -> bool {
        let limits = &config.system;
        account != 0
            && (self.queued_byte_usage.get_account_usage(account) > limits.max_queued_mb << 20
                || (has_queued_fds
                    && self.descriptor_usage.get_account_usage(account) > limits.max_descriptors))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::identity::Role;

    fn connect_client(transport: &mut Transport, caller: Caller, config: &Config) -> Stream {
        let (broker_end, client_end) = UnixStream::pair().unwrap();
        transport.add_client(broker_end.into(), Ok(caller), config);
        Stream::new(client_end.into(), MAX_REPLY_BYTES).unwrap()
    }

    #[test]
    fn limits_the_clients_of_a_user_but_not_of_the_owner() {
        let (mut transport, mut config) = (Transport::new(&Poller::new().unwrap()), Config::default());
        config.system.max_clients = 2;
        let mut clients =
            [1, 2, 3].map(|pid| connect_client(&mut transport, Caller::for_other_user(7, pid), &config));
        let error = clients[2].receive(Some(60)).unwrap().into_result().unwrap_err();
        assert_eq!(error.detail, "this caller has 2 clients open; close some");

        let id = *transport.peers.keys().next().unwrap();
        transport.close_peer(id);
        connect_client(&mut transport, Caller::for_other_user(7, 4), &config);
        for _ in 0..3 {
            connect_client(&mut transport, Caller::new(Role::Owner, 1), &config);
        }
        assert_eq!(transport.peer_count(), 5);
    }

    #[test]
    fn closes_a_peer_whose_user_has_too_many_unread_bytes() {
        let (mut transport, mut config) = (Transport::new(&Poller::new().unwrap()), Config::default());
        config.system.max_queued_mb = 0;
        let _client = connect_client(&mut transport, Caller::for_other_user(7, 1), &config);
        let peer = *transport.peers.keys().next().unwrap();
        transport.send_reply(ReplyAddress { peer, request_id: 2 }, Response::from_json("1".repeat(16 << 20)));
        assert!(transport.is_write_queue_full(peer));
        transport.flush(&config);
        assert!(matches!(transport.pop_event(), Some(TransportEvent::PeerClosed(id)) if id == peer));
        assert_eq!(transport.queued_byte_usage.get_account_usage(7), 0);
    }
}
