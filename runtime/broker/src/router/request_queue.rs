//! Requests that are waiting for their prerequisites.
//!
//! A peer's requests to one service are handled in order. Those to different services do not wait for each
//! other, so a command is not delayed by the same client's `match`.

use std::os::fd::OwnedFd;
use std::time::Instant;

use abilitykit::wire::protocol::{ConnectionRequest, Hello, Request};
use rustc_hash::FxHashMap;

use crate::ids::{PeerId, ReplyAddress};

/// A peer with this many waiting requests, or bytes of them, is suspended.
const MAX_REQUESTS_PER_PEER: usize = 256;
const MAX_BYTES_PER_PEER: usize = 4 << 20;

pub struct PendingRequest {
    pub reply_address: ReplyAddress,
    pub body: RequestBody,
    pub fds: Vec<OwnedFd>,
    pub arrival_time: Instant,
    pub byte_count: usize,
}

pub enum RequestBody {
    Handshake(Hello),
    Request(Request),
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Handshake,
    Commands,
    Cards,
    Connections,
    Skills,
    Admin,
}

impl PendingRequest {
    pub fn new(reply_address: ReplyAddress, body: RequestBody) -> PendingRequest {
        PendingRequest { reply_address, body, fds: Vec::new(), arrival_time: Instant::now(), byte_count: 0 }
    }

    /// Whether it only reports on work that is already running, or ends it. Such a request never waits, and is
    /// handled even while the broker is stopping.
    pub fn is_immediate(&self) -> bool {
        self.lane().is_none()
    }

    fn lane(&self) -> Option<Lane> {
        use ConnectionRequest::{Disconnect, Release, Unresponsive};
        let RequestBody::Request(request) = &self.body else { return Some(Lane::Handshake) };
        match request {
            Request::Host(_) | Request::Connection(Disconnect(_) | Release(_) | Unresponsive(_)) => None,
            Request::Command(_) | Request::Change(_) => Some(Lane::Commands),
            Request::Card(_) => Some(Lane::Cards),
            Request::Connection(_) | Request::Daemon(_) => Some(Lane::Connections),
            Request::Skill(_) => Some(Lane::Skills),
            Request::Admin(_) => Some(Lane::Admin),
        }
    }
}

#[derive(Default)]
pub struct RequestQueue {
    requests: Vec<PendingRequest>,
    by_peer: FxHashMap<PeerId, PeerBacklog>,
    /// Something has happened that a waiting request may depend on.
    is_retry_due: bool,
}

#[derive(Default)]
struct PeerBacklog {
    lanes: Vec<Lane>,
    request_count: usize,
    byte_count: usize,
}

impl RequestQueue {
    /// Whether an earlier request of the same peer must be handled before `request`.
    pub fn has_predecessor(&self, request: &PendingRequest) -> bool {
        let backlog = self.by_peer.get(&request.reply_address.peer);
        backlog.zip(request.lane()).is_some_and(|(backlog, lane)| backlog.lanes.contains(&lane))
    }

    /// Whether no further request of `peer` may be read. A handshake decides how the next frames are read.
    pub fn should_suspend(&self, peer: PeerId) -> bool {
        self.by_peer.get(&peer).is_some_and(|backlog| {
            backlog.request_count >= MAX_REQUESTS_PER_PEER
                || backlog.byte_count >= MAX_BYTES_PER_PEER
                || backlog.lanes.contains(&Lane::Handshake)
        })
    }

    pub fn push(&mut self, request: PendingRequest) {
        let backlog = self.by_peer.entry(request.reply_address.peer).or_default();
        backlog.lanes.extend(request.lane().filter(|lane| !backlog.lanes.contains(lane)));
        backlog.request_count += 1;
        backlog.byte_count += request.byte_count;
        self.requests.push(request);
    }

    pub fn schedule_retry(&mut self) {
        self.is_retry_due = true;
    }

    /// Empties the queue if a retry is due. The caller pushes back, in order, the requests that must still wait.
    pub fn take_for_retry(&mut self) -> Option<Vec<PendingRequest>> {
        std::mem::take(&mut self.is_retry_due).then(|| std::mem::take(self).requests)
    }
}

#[cfg(test)]
mod tests {
    use abilitykit::wire::protocol::{CommandRequest, SkillRequest};

    use super::*;

    fn create_request(peer: u64, request: Request) -> PendingRequest {
        PendingRequest::new(ReplyAddress { peer: PeerId(peer), request_id: 1 }, RequestBody::Request(request))
    }

    fn create_skill_request(peer: u64) -> PendingRequest {
        create_request(peer, Request::Skill(SkillRequest::OpenUri(String::new())))
    }

    #[test]
    fn orders_only_the_requests_of_one_peer_to_one_service() {
        let mut queue = RequestQueue::default();
        queue.push(create_skill_request(1));
        queue.push(create_request(1, Request::Connection(ConnectionRequest::Service(Box::default()))));
        assert!(queue.has_predecessor(&create_skill_request(1)));
        assert!(!queue.has_predecessor(&create_skill_request(2)));
        assert!(!queue.has_predecessor(&create_request(1, Request::Command(CommandRequest::Tools))));
        assert!(
            !queue.has_predecessor(&create_request(1, Request::Connection(ConnectionRequest::Release(1))))
        );
    }

    #[test]
    fn suspends_a_peer_at_its_limit_until_the_retry() {
        let mut queue = RequestQueue::default();
        for _ in 0..MAX_REQUESTS_PER_PEER {
            assert!(!queue.should_suspend(PeerId(1)));
            queue.push(create_skill_request(1));
        }
        queue.push(PendingRequest { byte_count: MAX_BYTES_PER_PEER, ..create_skill_request(2) });
        assert_eq!([1, 2, 3].map(|peer| queue.should_suspend(PeerId(peer))), [true, true, false]);
        assert!(queue.take_for_retry().is_none());
        queue.schedule_retry();
        assert_eq!(queue.take_for_retry().map(|requests| requests.len()), Some(MAX_REQUESTS_PER_PEER + 1));
        assert!(!queue.should_suspend(PeerId(1)));
    }
}
