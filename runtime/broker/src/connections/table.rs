//! The table of connections, with the indexes and counters that keep admission independent of its size.

use std::collections::BTreeSet;

use abilitykit::model::{Code, Result};
use rustc_hash::FxHashMap;

use super::connection::Connection;
use super::target::AgentKey;
use crate::config::Config;
use crate::identity::{Caller, QuotaKey};
use crate::ids::{ConnectionId, PeerId};
use crate::quota::{Charge, UsageCounter};

const MAX_LOW_CODE_AGENTS: usize = 100;
/// For each app, and for each process together with its commands.
const MAX_CALLER_CONNECTIONS: usize = 4096;
/// Each connection takes one of the 65,530 memory mappings that the kernel allows a process by default.
const MAX_TOTAL_CONNECTIONS: usize = 32_768;

#[derive(Default)]
pub struct ConnectionTable {
    entries: FxHashMap<ConnectionId, Entry>,
    /// Ordered by peer, and then by callback object.
    by_peer: BTreeSet<(PeerId, Option<u64>, ConnectionId)>,
    usage: UsageCounter,
    /// For each caller, the number of its connections to each agent. Closing connections are excluded.
    agent_usage: FxHashMap<QuotaKey, FxHashMap<AgentKey, usize>>,
    /// The active LOW_CODE agent ids of each connection that has any. Closing connections are excluded.
    low_code_agents: FxHashMap<ConnectionId, Vec<String>>,
}

struct Entry {
    connection: Connection,
    agent_key: Option<AgentKey>,
    is_closing: bool,
    _charge: Charge,
}

impl ConnectionTable {
    pub fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.entries.get(&id).map(|entry| &entry.connection)
    }

    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.entries.get_mut(&id).map(|entry| &mut entry.connection)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ConnectionId, &Connection)> {
        self.entries.iter().map(|(id, entry)| (*id, &entry.connection))
    }

    pub fn insert(&mut self, id: ConnectionId, connection: Connection) {
        let agent_key = connection.target.to_agent_key();
        if let Some(key) = &agent_key {
            *self
                .agent_usage
                .entry(connection.caller.quota_key())
                .or_default()
                .entry(key.clone())
                .or_default() += 1;
        }
        self.by_peer.insert((connection.peer, connection.callback, id));
        let charge = self.charge_connection(&connection.caller);
        self.entries.insert(id, Entry { connection, agent_key, is_closing: false, _charge: charge });
    }

    pub fn remove(&mut self, id: ConnectionId) {
        self.mark_closing(id);
        if let Some(Entry { connection, .. }) = self.entries.remove(&id) {
            self.by_peer.remove(&(connection.peer, connection.callback, id));
        }
    }

    pub fn is_closing(&self, id: ConnectionId) -> bool {
        self.entries.get(&id).is_none_or(|entry| entry.is_closing)
    }

    /// Excludes the connection from the limits on agents.
    pub fn mark_closing(&mut self, id: ConnectionId) {
        let Some(entry) = self.entries.get_mut(&id).filter(|entry| !entry.is_closing) else { return };
        entry.is_closing = true;
        self.low_code_agents.remove(&id);
        let quota_key = entry.connection.caller.quota_key();
        if let Some(key) = &entry.agent_key
            && let Some(counts) = self.agent_usage.get_mut(&quota_key)
        {
            if let Some(count @ 2..) = counts.remove(key) {
                counts.insert(key.clone(), count - 1);
            }
            if counts.is_empty() {
                self.agent_usage.remove(&quota_key);
            }
        }
    }

    pub fn list_peer_connections(&self, peer: PeerId) -> Vec<ConnectionId> {
        let entries = self.by_peer.range((peer, None, ConnectionId(0))..);
        entries.take_while(|(owner, ..)| *owner == peer).map(|(.., id)| *id).collect()
    }

    /// The connection that `peer` already has to this agent with the same callback object.
    pub fn find_shared(&self, peer: PeerId, callback: u64, key: &AgentKey) -> Option<ConnectionId> {
        let range = (peer, Some(callback), ConnectionId(0))..=(peer, Some(callback), ConnectionId(u64::MAX));
        self.by_peer
            .range(range)
            .map(|(.., id)| *id)
            .find(|id| self.entries[id].agent_key.as_ref() == Some(key))
    }

    pub fn get_low_code_agents(&self, id: ConnectionId) -> &[String] {
        self.low_code_agents.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn add_low_code_agent(&mut self, id: ConnectionId, agent_id: &str) {
        self.low_code_agents.entry(id).or_default().push(agent_id.into());
    }

    pub fn remove_low_code_agent(&mut self, id: ConnectionId, agent_id: &str) {
        self.low_code_agents.entry(id).and_modify(|agent_ids| agent_ids.retain(|active| active != agent_id));
    }

    /// The connections on which `agent_id` is an active LOW_CODE agent.
    pub fn list_low_code_connections(
        &self,
        agent_id: &str,
    ) -> impl Iterator<Item = (ConnectionId, &Connection)> {
        let active = self.low_code_agents.iter().filter(move |(_, ids)| ids.iter().any(|id| id == agent_id));
        active.map(|(id, _)| (*id, &self.entries[id].connection))
    }

    pub fn check_low_code_limits(&self, caller: &Caller, key: &AgentKey, agent_id: &str) -> Result<()> {
        let is_same_ability = |entry: &Entry| {
            entry.agent_key.as_ref() == Some(key) && entry.connection.caller.account == caller.account
        };
        let connections = self.low_code_agents.iter().filter(|(id, _)| is_same_ability(&self.entries[id]));
        let active: Vec<_> = connections.flat_map(|(_, agent_ids)| agent_ids).collect();
        if active.iter().any(|active_id| *active_id == agent_id) {
            return Err(Code::LowCodeActive.with_detail(format!("complete {agent_id:?} first")));
        }
        if active.len() >= MAX_LOW_CODE_AGENTS {
            let detail = format!("the ability has {MAX_LOW_CODE_AGENTS} active LOW_CODE agents");
            return Err(Code::TooManyConnections.with_detail(detail));
        }
        Ok(())
    }

    pub fn check_agent_quota(&self, caller: &Caller, key: &AgentKey, config: &Config) -> Result<()> {
        let (counts, max_count) = (self.agent_usage.get(&caller.quota_key()), config.agents.max_connections);
        if counts.is_some_and(|counts| counts.contains_key(key))
            || counts.map_or(0, FxHashMap::len) < max_count
        {
            return Ok(());
        }
        let detail = format!("the limit is {max_count} agents; see agents.max_connections in config.toml");
        Err(Code::TooManyConnections.with_detail(detail))
    }

    pub fn check_connection_quota(&self, caller: &Caller, config: &Config) -> Result<()> {
        let (count, max_count) = match caller.account {
            _ if self.entries.len() >= MAX_TOTAL_CONNECTIONS => (self.entries.len(), MAX_TOTAL_CONNECTIONS),
            0 => (self.usage.get_caller_usage(caller), MAX_CALLER_CONNECTIONS),
            account => (self.usage.get_account_usage(account), config.system.max_connections),
        };
        if count >= max_count {
            return Err(Code::TooManyConnections.with_detail(format!("{max_count} connections are open")));
        }
        Ok(())
    }

    pub fn charge_connection(&self, caller: &Caller) -> Charge {
        self.usage.charge(caller, 1)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use abilitykit::model::want::ElementName;
    use abilitykit::wire::channel::{self, WriteShutdownHandle};

    use super::super::connection::{Acceptance, CallerSide, HostSide};
    use super::super::target::{ConnectionTarget, RemoteTarget};
    use super::*;
    use crate::ids::{HostId, InstanceId};

    fn create_target(agent_id: &str) -> ConnectionTarget {
        let element = ElementName { device_id: "phone".into(), ..ElementName::default() };
        ConnectionTarget::Remote(RemoteTarget { element, clone: 0, agent_id: Some(agent_id.into()) })
    }

    fn add_connection(
        table: &mut ConnectionTable,
        caller: &Caller,
        agent_id: &str,
        callback: u64,
    ) -> ConnectionId {
        let (id, ([_, memory], _)) = (ConnectionId::generate(), channel::pair().unwrap());
        let connection = Connection {
            caller: Arc::new(caller.clone()),
            peer: PeerId(caller.pid.into()),
            target: create_target(agent_id),
            host: HostId(1),
            instance: InstanceId(1),
            callback: Some(callback),
            caller_side: CallerSide::Open,
            host_side: HostSide::Open,
            acceptance: Acceptance::Resolved,
            write_shutdown: WriteShutdownHandle::new(memory).unwrap(),
        };
        table.insert(id, connection);
        id
    }

    #[test]
    fn counts_an_agent_once_until_its_last_connection_is_closing() {
        let (mut table, mut config, caller) =
            (ConnectionTable::default(), Config::default(), Caller::for_app("a"));
        config.agents.max_connections = 1;
        let can_connect = |table: &ConnectionTable, caller: &Caller, agent_id| {
            table.check_agent_quota(caller, &create_target(agent_id).to_agent_key().unwrap(), &config).is_ok()
        };
        let [first, second] = [1, 2].map(|callback| add_connection(&mut table, &caller, "one", callback));
        assert!(can_connect(&table, &caller, "one"));
        assert!(can_connect(&table, &Caller::for_app("b"), "two"));
        table.mark_closing(first);
        table.remove(first);
        assert!(!can_connect(&table, &caller, "two"));
        table.mark_closing(second);
        assert!(can_connect(&table, &caller, "two"));
        assert!(table.agent_usage.is_empty());
    }

    #[test]
    fn counts_the_connections_of_a_user_until_they_are_removed() {
        let (mut table, mut config) = (ConnectionTable::default(), Config::default());
        config.system.max_connections = 2;
        let [id, _] = [1, 2].map(|pid| add_connection(&mut table, &Caller::for_other_user(7, pid), "one", 1));
        table.mark_closing(id);
        let error = table.check_connection_quota(&Caller::for_other_user(7, 3), &config).unwrap_err();
        assert_eq!(error.code, Code::TooManyConnections);
        assert_eq!(table.check_connection_quota(&Caller::for_other_user(8, 4), &config), Ok(()));
        table.remove(id);
        assert_eq!(table.check_connection_quota(&Caller::for_other_user(7, 3), &config), Ok(()));
    }

    #[test]
    fn shares_a_connection_only_for_the_same_peer_callback_and_agent() {
        let (mut table, key) = (ConnectionTable::default(), create_target("one").to_agent_key().unwrap());
        let other_agent = add_connection(&mut table, &Caller::for_other_user(7, 1), "two", 5);
        let id = add_connection(&mut table, &Caller::for_other_user(7, 1), "one", 5);
        add_connection(&mut table, &Caller::for_other_user(7, 2), "one", 6);
        let found =
            [(1, 5), (1, 6), (2, 5)].map(|(peer, callback)| table.find_shared(PeerId(peer), callback, &key));
        assert_eq!(found, [Some(id), None, None]);
        assert_eq!(table.list_peer_connections(PeerId(1)), [other_agent, id]);
    }
}
