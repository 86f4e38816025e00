//! Decides whose requests are read next. More sockets give a caller no larger share of the broker's time.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::identity::{Caller, Role};
use crate::ids::PeerId;

/// The peers that share one scheduling slot per round.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchedulingGroup {
    User(u32),
    /// The commands that one process has started.
    Commands(u32),
    /// Waits for no other peer, because a host's last status must be read before its exit is.
    Single(PeerId),
}

impl SchedulingGroup {
    pub fn new(caller: &Caller, peer: PeerId) -> SchedulingGroup {
        match (&caller.role, &caller.principal().role) {
            (_, Role::OtherUser) => SchedulingGroup::User(caller.account),
            (Role::Command(_), _) => SchedulingGroup::Commands(caller.principal().pid),
            _ => SchedulingGroup::Single(peer),
        }
    }
}

#[derive(Default)]
pub struct RoundRobinScheduler {
    queues: FxHashMap<SchedulingGroup, VecDeque<PeerId>>,
    queued_peers: FxHashSet<PeerId>,
    served_groups: FxHashSet<SchedulingGroup>,
}

impl RoundRobinScheduler {
    pub fn has_queued_peers(&self) -> bool {
        !self.queued_peers.is_empty()
    }

    pub fn is_queued(&self, peer: PeerId) -> bool {
        self.queued_peers.contains(&peer)
    }

    /// Takes the group's slot in this round, or else queues the peer and returns false.
    pub fn acquire_slot(&mut self, group: SchedulingGroup, peer: PeerId) -> bool {
        let is_free = !self.queues.contains_key(&group) && self.served_groups.insert(group);
        if !is_free {
            self.enqueue_peer(group, peer);
        }
        is_free
    }

    pub fn enqueue_peer(&mut self, group: SchedulingGroup, peer: PeerId) {
        if self.queued_peers.insert(peer) {
            self.queues.entry(group).or_default().push_back(peer);
        }
    }

    /// Returns the first peer of each group's queue.
    pub fn start_round(&mut self) -> Vec<PeerId> {
        self.served_groups.clear();
        let peers: Vec<_> = self.queues.values_mut().filter_map(VecDeque::pop_front).collect();
        self.queues.retain(|_, queue| !queue.is_empty());
        peers.iter().for_each(|peer| _ = self.queued_peers.remove(peer));
        peers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peers_of_one_user_share_one_slot() {
        let (mut scheduler, user) = (RoundRobinScheduler::default(), SchedulingGroup::User(7));
        assert_eq!([1, 2, 3].map(|id| scheduler.acquire_slot(user, PeerId(id))), [true, false, false]);
        assert!(scheduler.acquire_slot(SchedulingGroup::User(8), PeerId(4)));
        assert_eq!(scheduler.start_round(), [PeerId(2)]);
        assert!(!scheduler.acquire_slot(user, PeerId(1)), "peer 1 overtook the queued peer 3");
        assert_eq!([scheduler.start_round(), scheduler.start_round()], [[PeerId(3)], [PeerId(1)]]);
        assert!(!scheduler.has_queued_peers());
    }
}
