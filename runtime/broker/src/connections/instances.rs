//! The table of live abilities.

use std::collections::BTreeSet;

use abilitykit::wire::protocol::InstanceKind;
use rustc_hash::FxHashMap;

use super::target::ConnectionTarget;
use crate::ids::{ConnectionId, HostId, InstanceId};

#[derive(Default)]
pub struct InstanceTable {
    instances: FxHashMap<InstanceId, Instance>,
    by_key: FxHashMap<InstanceKey, InstanceId>,
}

pub struct Instance {
    pub host: HostId,
    /// Absent on another device, where each connection has its own instance.
    pub key: Option<InstanceKey>,
    /// In the order of their creation.
    pub connections: BTreeSet<ConnectionId>,
    /// Present once the host has created the ability.
    pub descriptor: Option<String>,
}

/// Connections with equal keys share an instance.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct InstanceKey {
    host: HostId,
    /// Only a daemon has instances for several accounts and clones.
    account: u32,
    clone: u32,
    kind: InstanceKind,
    module_index: usize,
    ability_index: Option<usize>,
    agent_id: Option<String>,
}

impl InstanceKey {
    pub fn new(host: HostId, account: u32, target: &ConnectionTarget) -> Option<InstanceKey> {
        target.as_local().map(|local| InstanceKey {
            host,
            account,
            clone: local.clone,
            kind: target.kind(),
            module_index: local.module_index,
            ability_index: local.ability_index,
            agent_id: target.agent_id().filter(|_| !target.is_low_code()).map(Into::into),
        })
    }
}

impl InstanceTable {
    pub fn get(&self, id: InstanceId) -> Option<&Instance> {
        self.instances.get(&id)
    }

    pub fn get_mut(&mut self, id: InstanceId) -> Option<&mut Instance> {
        self.instances.get_mut(&id)
    }

    pub fn find_by_key(&self, key: &InstanceKey) -> Option<InstanceId> {
        self.by_key.get(key).copied()
    }

    pub fn insert(&mut self, id: InstanceId, host: HostId, key: Option<InstanceKey>) {
        self.by_key.extend(key.clone().map(|key| (key, id)));
        self.instances.insert(id, Instance { host, key, connections: BTreeSet::new(), descriptor: None });
    }

    pub fn remove(&mut self, id: InstanceId) {
        if let Some(key) = self.instances.remove(&id).and_then(|instance| instance.key) {
            self.by_key.remove(&key);
        }
    }

    pub fn list_host_connections(&self, host: HostId) -> Vec<ConnectionId> {
        let instances = self.instances.values().filter(|instance| instance.host == host);
        instances.flat_map(|instance| &instance.connections).copied().collect()
    }
}
