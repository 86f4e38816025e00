//! The table of daemons: hosts that the broker did not start, and so never confines, stops or kills.

use std::collections::BTreeSet;
use std::sync::Arc;

use abilitykit::wire::protocol::RunningHost;
use rustc_hash::FxHashMap;

use crate::identity::Caller;
use crate::ids::{HostId, PeerId};

#[derive(Default)]
pub struct DaemonTable {
    daemons: FxHashMap<HostId, Daemon>,
    by_peer: FxHashMap<PeerId, HostId>,
}

/// It serves its abilities for every account and every clone.
pub struct Daemon {
    pub peer: PeerId,
    pub caller: Arc<Caller>,
    pub bundle: String,
    pub abilities: BTreeSet<String>,
}

impl Daemon {
    pub fn serves(&self, bundle: &str, ability: &str) -> bool {
        self.bundle == bundle && self.abilities.contains(ability)
    }

    pub(super) fn to_running_host(&self, connections: usize) -> RunningHost {
        RunningHost {
            bundle_name: self.bundle.clone(),
            clone_index: 0,
            runtime: "daemon".into(),
            pid: Some(self.caller.pid),
            connections,
        }
    }
}

impl DaemonTable {
    pub fn get(&self, id: HostId) -> Option<&Daemon> {
        self.daemons.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (HostId, &Daemon)> {
        self.daemons.iter().map(|(id, daemon)| (*id, daemon))
    }

    pub fn find_by_peer(&self, peer: PeerId) -> Option<HostId> {
        self.by_peer.get(&peer).copied()
    }

    pub fn find_by_ability(&self, bundle: &str, ability: &str) -> Option<(HostId, &Daemon)> {
        self.iter().find(|(_, daemon)| daemon.serves(bundle, ability))
    }

    pub fn insert(&mut self, daemon: Daemon) {
        let id = HostId::generate();
        self.by_peer.insert(daemon.peer, id);
        self.daemons.insert(id, daemon);
    }

    pub fn remove(&mut self, id: HostId) -> Option<Daemon> {
        self.daemons.remove(&id).inspect(|daemon| _ = self.by_peer.remove(&daemon.peer))
    }
}
