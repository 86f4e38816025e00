//! The state machine of connections and instances, from admission until both sides have released a connection.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use abilitykit::model::remote::LOW_CODE_DESCRIPTOR;
use abilitykit::model::want::Want;
use abilitykit::model::{Code, Error, OrInternal, Result};
use abilitykit::wire::channel::{self, End, WriteShutdownHandle};
use abilitykit::wire::protocol::{HostRequest, IncomingConnection, InstanceKind, Notification};

use super::connection::{Acceptance, CallerSide, Connection, HostSide};
use super::deferred::DeferredConnects;
use super::instance_info::{describe_instance, list_skill_scripts};
use super::instances::{InstanceKey, InstanceTable};
use super::table::ConnectionTable;
use super::target::ConnectionTarget;
use crate::authorization::Authorizer;
use crate::config::Config;
use crate::hosts::Hosts;
use crate::identity::Caller;
use crate::ids::{ConnectionId, HostId, InstanceId, PeerId, ReplyAddress};
use crate::reactor::TimerQueue;
use crate::registry::Catalog;
use crate::state_directory::StateDirectory;
use crate::transport::{Response, Transport};

/// Added to the disconnect timeout for another device. It exceeds the gateway's timeout for a silent peer.
const REMOTE_TIMEOUT: Duration = Duration::from_secs(6);

pub struct Connections {
    state_directory: Arc<StateDirectory>,
    table: ConnectionTable,
    instances: InstanceTable,
    pub deferred: DeferredConnects,
    timers: TimerQueue<Timeout>,
}

pub struct ConnectionContext<'a> {
    pub config: &'a Config,
    pub transport: &'a mut Transport,
    pub hosts: &'a mut Hosts,
}

/// An admitted connection whose host is running or starting.
pub struct NewConnection {
    pub reply_address: ReplyAddress,
    pub caller: Arc<Caller>,
    pub target: ConnectionTarget,
    pub want: Want,
    pub callback: Option<u64>,
    pub host: HostId,
    pub data_directory: PathBuf,
    /// The caller's end, the host's end, and the broker's handle.
    pub channel: (End, End, WriteShutdownHandle),
}

impl NewConnection {
    pub fn create_channel() -> Result<(End, End, WriteShutdownHandle)> {
        let (caller_end, host_end) = channel::pair().or_internal("create a channel")?;
        let write_shutdown = WriteShutdownHandle::new(&host_end[1]).or_internal("map a channel")?;
        Ok((caller_end, host_end, write_shutdown))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Timeout {
    Load(InstanceId),
    Connect(ConnectionId),
    Disconnect(ConnectionId),
}

impl Connections {
    pub fn new(state_directory: &Arc<StateDirectory>) -> Connections {
        Connections {
            state_directory: state_directory.clone(),
            table: ConnectionTable::default(),
            instances: InstanceTable::default(),
            deferred: DeferredConnects::default(),
            timers: TimerQueue::default(),
        }
    }

    pub(super) fn table(&self) -> &ConnectionTable {
        &self.table
    }

    /// The caller of a connection, if `host` serves that connection.
    pub fn find_caller(&self, host: HostId, id: ConnectionId) -> Option<&Arc<Caller>> {
        let connection = self.table.get(id).filter(|connection| connection.host == host)?;
        (!matches!(connection.host_side, HostSide::Released { .. })).then_some(&connection.caller)
    }

    pub fn count_host_connections(&self, host: HostId) -> usize {
        self.instances.list_host_connections(host).len()
    }

    pub(super) fn find_instance(
        &self,
        host: HostId,
        account: u32,
        target: &ConnectionTarget,
    ) -> Option<InstanceId> {
        self.instances.find_by_key(&InstanceKey::new(host, account, target)?)
    }

    pub(super) fn open_connection(
        &mut self,
        new: NewConnection,
        context: &mut ConnectionContext,
    ) -> Result<Response> {
        let NewConnection { reply_address, caller, target, want, callback, host, data_directory, channel } =
            new;
        let (id, (caller_end, host_end, write_shutdown)) = (ConnectionId::generate(), channel);
        let instance_id = match self.find_instance(host, caller.account, &target) {
            Some(instance_id) => instance_id,
            None => self.create_instance(host, caller.account, &target, &want, &data_directory, context),
        };
        if let Some(agent_id) = target.agent_id().filter(|_| target.is_low_code()) {
            self.table.add_low_code_agent(id, agent_id);
        }
        let mut connection = Connection {
            caller,
            peer: reply_address.peer,
            target,
            host,
            instance: instance_id,
            callback,
            caller_side: CallerSide::Open,
            host_side: HostSide::Pending(Box::new(want), host_end),
            acceptance: Acceptance::Awaiting,
            write_shutdown,
        };
        let response = if connection.target.kind() == InstanceKind::Agent {
            connection.acceptance = Acceptance::AwaitingAgent(caller_end, vec![reply_address]);
            Ok(Response::Deferred)
        } else {
            Response::with_fds(connection.to_opened(id), caller_end)
        };
        self.table.insert(id, connection);
        if let Some(instance) = self.instances.get_mut(instance_id) {
            instance.connections.insert(id);
            if instance.descriptor.is_some() {
                let is_first = instance.connections.len() == 1;
                self.send_to_instance(id, is_first, context);
            }
        }
        response
    }

    fn create_instance(
        &mut self,
        host: HostId,
        account: u32,
        target: &ConnectionTarget,
        want: &Want,
        data_directory: &Path,
        context: &mut ConnectionContext,
    ) -> InstanceId {
        let id = InstanceId::generate();
        // A skill call has its own timeout, and another device's broker enforces the load timeout there.
        if target.kind() != InstanceKind::Skill && !target.is_remote() {
            self.timers.start(Timeout::Load(id), context.config.agents.load_timeout_ms.to_duration());
        }
        self.instances.insert(id, host, InstanceKey::new(host, account, target));
        let instance = describe_instance(id, target, want, &self.state_directory, data_directory);
        context.hosts.add_instance(host);
        context.hosts.send_request(host, HostRequest::Create(Box::new(instance)), None, context.transport);
        id
    }

    /// Answers a second connect of the same callback object with the first one's connection.
    pub(super) fn share_connection(
        &mut self,
        id: ConnectionId,
        reply_address: ReplyAddress,
        agent_id: &str,
        context: &mut ConnectionContext,
    ) -> Result<Response> {
        let connection = self.table.get_mut(id).ok_or_else(Error::closed_connection)?;
        let response = match &mut connection.acceptance {
            Acceptance::AwaitingAgent(_, reply_addresses) => {
                reply_addresses.push(reply_address);
                Ok(Response::Deferred)
            }
            _ => Response::from_value(connection.to_opened(id)),
        };
        if connection.target.is_low_code() {
            if let HostSide::Open = connection.host_side {
                let request =
                    HostRequest::Invoked { instance: connection.instance.0, agent_id: agent_id.into() };
                context.hosts.send_request(connection.host, request, None, context.transport);
            }
            self.table.add_low_code_agent(id, agent_id);
        }
        response
    }

    /// `result` holds a service's descriptor.
    pub fn handle_instance_created(
        &mut self,
        host: HostId,
        id: InstanceId,
        result: Result<String>,
        context: &mut ConnectionContext,
    ) {
        let Some(instance) = self.instances.get_mut(id).filter(|instance| instance.host == host) else {
            return;
        };
        self.timers.cancel(&Timeout::Load(id));
        match result {
            Ok(descriptor) => {
                instance.descriptor = Some(descriptor);
                for (index, connection) in instance.connections.clone().into_iter().enumerate() {
                    self.send_to_instance(connection, index == 0, context);
                }
            }
            // Another device's error reaches the caller unchanged.
            Err(error) if instance.key.is_none() => self.abort_instance(id, &error, context),
            Err(error) => self.handle_load_failure(id, &Error::internal(error.detail), context),
        }
    }

    fn handle_load_failure(&mut self, id: InstanceId, error: &Error, context: &mut ConnectionContext) {
        let Some(host) = self.instances.get(id).map(|instance| instance.host) else { return };
        self.abort_instance(id, error, context);
        // A module that failed to load stays failed in that process.
        context.hosts.shut_down_if_unused(host, context.transport);
    }

    /// Passes a connection to its instance, which has been created.
    fn send_to_instance(&mut self, id: ConnectionId, is_first: bool, context: &mut ConnectionContext) {
        let low_code_agents = self.table.get_low_code_agents(id).to_vec();
        let Some(connection) = self.table.get_mut(id) else { return };
        let (want, host_end) = match std::mem::replace(&mut connection.host_side, HostSide::Open) {
            HostSide::Pending(want, host_end) => (*want, host_end),
            state => return connection.host_side = state,
        };
        let (host, instance, target) = (connection.host, connection.instance.0, &connection.target);
        if target.kind() != InstanceKind::Skill {
            self.timers.start(Timeout::Connect(id), context.config.agents.connect_timeout_ms.to_duration());
        }
        let announce = target.kind() == InstanceKind::Agent && (is_first || !target.is_low_code());
        let skill = list_skill_scripts(target, &self.state_directory);
        let incoming = IncomingConnection { instance, connection: id.0, want, announce, skill };
        context.hosts.send_request(
            host,
            HostRequest::Connect(Box::new(incoming)),
            Some(host_end),
            context.transport,
        );
        for agent_id in low_code_agents {
            context.hosts.send_request(
                host,
                HostRequest::Invoked { instance, agent_id },
                None,
                context.transport,
            );
        }
    }

    pub fn handle_accepted(&mut self, host: HostId, id: ConnectionId, transport: &mut Transport) {
        if self.table.is_closing(id) {
            return;
        }
        let Some(connection) = self.table.get_mut(id).filter(|connection| connection.host == host) else {
            return;
        };
        self.timers.cancel(&Timeout::Connect(id));
        let descriptor =
            self.instances.get(connection.instance).and_then(|instance| instance.descriptor.clone());
        let descriptor = descriptor.unwrap_or_default();
        match std::mem::replace(&mut connection.acceptance, Acceptance::Resolved) {
            Acceptance::AwaitingAgent(caller_end, reply_addresses) => {
                let is_remote_low_code = connection.target.is_remote() && descriptor == LOW_CODE_DESCRIPTOR;
                let mut caller_end = Some(caller_end);
                for reply_address in reply_addresses {
                    let response = match caller_end.take() {
                        None if is_remote_low_code => {
                            Err(Code::LowCodeActive.with_detail("complete it first"))
                        }
                        fds => Response::with_fds(connection.to_opened(id), fds.into_iter().flatten()),
                    };
                    transport.send_reply(reply_address, response);
                }
                if let Some(agent_id) =
                    connection.target.agent_id().filter(|_| is_remote_low_code).map(String::from)
                {
                    self.table.add_low_code_agent(id, &agent_id);
                }
            }
            Acceptance::Awaiting if connection.target.kind() == InstanceKind::Service => {
                transport.send_notification(
                    connection.peer,
                    &Notification::Ready { connection: id.0, descriptor },
                );
            }
            Acceptance::Awaiting | Acceptance::Resolved => {}
        }
    }

    /// It checks no permission: a caller that loses one has its connection aborted, and is sent the cause.
    pub(super) fn begin_disconnect(&mut self, id: ConnectionId, peer: PeerId) -> Result<Response> {
        if self.table.get(id).is_some_and(|connection| connection.peer == peer) {
            self.table.mark_closing(id);
        }
        Response::from_value(())
    }

    pub(super) fn probe_skill_host(
        &self,
        id: ConnectionId,
        peer: PeerId,
        context: &mut ConnectionContext,
    ) -> Result<Response> {
        if let Some(connection) = self.table.get(id)
            && connection.peer == peer
            && connection.target.kind() == InstanceKind::Skill
        {
            context.hosts.probe_host(connection.host, context.config, context.transport);
        }
        Response::from_value(())
    }

    pub(super) fn complete_low_code_agent(
        &mut self,
        caller: &Caller,
        agent_id: &str,
        transport: &mut Transport,
    ) -> Result<Response> {
        if agent_id.is_empty() {
            return Err(Error::invalid("agentId is empty"));
        }
        let quota_key = caller.quota_key();
        let found = self.table.list_low_code_connections(agent_id).find(|(_, connection)| {
            matches!(connection.acceptance, Acceptance::Resolved)
                && connection.caller.quota_key() == quota_key
        });
        let Some((id, peer)) = found.map(|(id, connection)| (id, connection.peer)) else {
            return Err(Code::AgentNotFound
                .with_detail(format!("this caller has no active LOW_CODE agent {agent_id:?}")));
        };
        self.table.remove_low_code_agent(id, agent_id);
        if self.table.get_low_code_agents(id).is_empty() {
            self.table.mark_closing(id);
            transport.send_notification(peer, &Notification::Close { connection: id.0, cause: None });
        }
        Response::from_value(())
    }

    /// The reply, sent when the host has released its side too, says whether the host did so cleanly.
    pub(super) fn handle_release(
        &mut self,
        id: ConnectionId,
        reply_address: ReplyAddress,
        context: &mut ConnectionContext,
    ) -> Result<Response> {
        match self.table.get(id) {
            Some(Connection { peer, caller_side: CallerSide::Open, .. }) if *peer == reply_address.peer => {
                self.release_caller_side(id, Some(reply_address), context);
                Ok(Response::Deferred)
            }
            _ => Response::from_value(false),
        }
    }

    fn release_caller_side(
        &mut self,
        id: ConnectionId,
        reply_address: Option<ReplyAddress>,
        context: &mut ConnectionContext,
    ) {
        self.table.mark_closing(id);
        let Some(connection) = self.table.get_mut(id) else { return };
        connection.caller_side = CallerSide::Released(reply_address);
        if !matches!(connection.host_side, HostSide::Open) {
            return self.release_host_side(id, false, None, context);
        }
        let round_trip_timeout = if connection.target.is_remote() { REMOTE_TIMEOUT } else { Duration::ZERO };
        let timeout = context.config.agents.disconnect_timeout_ms.to_duration() + round_trip_timeout;
        self.timers.cancel(&Timeout::Connect(id));
        self.timers.start(Timeout::Disconnect(id), timeout);
    }

    /// `is_clean` is false if the host could not accept the connection or deliver its messages.
    pub fn handle_closed(
        &mut self,
        host: HostId,
        id: ConnectionId,
        is_clean: bool,
        cause: Option<Error>,
        context: &mut ConnectionContext,
    ) {
        if self.find_caller(host, id).is_some() {
            self.release_host_side(id, is_clean, cause.as_ref(), context);
        }
    }

    fn release_host_side(
        &mut self,
        id: ConnectionId,
        is_clean: bool,
        cause: Option<&Error>,
        context: &mut ConnectionContext,
    ) {
        self.table.mark_closing(id);
        self.timers.cancel(&Timeout::Connect(id));
        self.timers.cancel(&Timeout::Disconnect(id));
        let Some(connection) = self.table.get_mut(id) else { return };
        if !matches!(connection.host_side, HostSide::Released { .. }) {
            connection.host_side = HostSide::Released { is_clean };
            notify_caller_of_close(id, connection, cause, context.transport);
            let instance = connection.instance;
            self.detach_from_instance(id, instance, context);
        }
        if let Some(&Connection {
            caller_side: CallerSide::Released(reply_address),
            host_side: HostSide::Released { is_clean },
            ..
        }) = self.table.get(id)
        {
            self.table.remove(id);
            if let Some(reply_address) = reply_address {
                context.transport.send_reply(reply_address, Response::from_value(is_clean));
            }
            self.deferred.handle_connection_removed(id);
        }
    }

    fn detach_from_instance(
        &mut self,
        connection: ConnectionId,
        id: InstanceId,
        context: &mut ConnectionContext,
    ) {
        let Some(instance) = self.instances.get_mut(id) else { return };
        instance.connections.remove(&connection);
        if instance.connections.is_empty() {
            context.hosts.send_request(instance.host, HostRequest::Destroy(id.0), None, context.transport);
            context.hosts.remove_instance(instance.host, context.config);
            self.timers.cancel(&Timeout::Load(id));
            self.instances.remove(id);
        }
    }

    /// Ends a connection without waiting for the host, which still delivers what it has received.
    fn abort_connection(&mut self, id: ConnectionId, cause: Option<&Error>, context: &mut ConnectionContext) {
        let Some(connection) = self.table.get(id) else { return };
        // This precedes the notifications, because either side may be slow to read its own.
        connection.write_shutdown.shut();
        if let HostSide::Open = connection.host_side {
            context.hosts.send_request(connection.host, HostRequest::Close(id.0), None, context.transport);
        }
        self.release_host_side(id, false, cause, context);
    }

    fn abort_instance(&mut self, id: InstanceId, cause: &Error, context: &mut ConnectionContext) {
        for connection in
            self.instances.get(id).map(|instance| instance.connections.clone()).unwrap_or_default()
        {
            self.abort_connection(connection, Some(cause), context);
        }
    }

    pub fn abort_host_connections(&mut self, host: HostId, cause: &Error, context: &mut ConnectionContext) {
        for id in self.instances.list_host_connections(host) {
            self.abort_connection(id, Some(cause), context);
        }
    }

    pub(super) fn abort_matching_connections(
        &mut self,
        cause: &Error,
        context: &mut ConnectionContext,
        predicate: impl Fn(&Connection) -> bool,
    ) {
        for id in Vec::from_iter(
            self.table.iter().filter(|(_, connection)| predicate(connection)).map(|(id, _)| id),
        ) {
            self.abort_connection(id, Some(cause), context);
        }
    }

    /// Has a drained host close its connections itself, so that it still answers the calls that it has not read.
    pub fn close_host_connections(&self, host: HostId, context: &mut ConnectionContext) {
        for id in self.instances.list_host_connections(host) {
            context.hosts.send_request(host, HostRequest::Close(id.0), None, context.transport);
        }
    }

    pub fn handle_peer_closed(&mut self, peer: PeerId, context: &mut ConnectionContext) {
        self.deferred.handle_peer_closed(peer);
        for id in self.table.list_peer_connections(peer) {
            self.release_caller_side(id, None, context);
            self.abort_connection(id, None, context);
        }
    }

    /// Aborts the connections that their callers could no longer open.
    pub fn enforce_revocations(&mut self, catalog: &Catalog, context: &mut ConnectionContext) {
        let find_rejection = |(id, connection): (ConnectionId, &Connection)| {
            let result = connection.target.authorize_connection(Authorizer::new(catalog, &connection.caller));
            Some((id, result.err()?))
        };
        for (id, error) in Vec::from_iter(self.table.iter().filter_map(find_rejection)) {
            self.abort_connection(id, Some(&error), context);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next_deadline()
    }

    pub fn handle_timeouts(&mut self, now: Instant, context: &mut ConnectionContext) {
        while let Some(timeout) = self.timers.pop_expired(now) {
            match timeout {
                Timeout::Load(id) => {
                    let Some(instance) = self.instances.get(id) else { continue };
                    let host = instance.host;
                    let output = context.hosts.format_output_tail(host);
                    let error = Error::internal(format!("the ability did not load in time{output}"));
                    self.handle_load_failure(id, &error, context);
                    context.hosts.probe_host(host, context.config, context.transport);
                }
                Timeout::Connect(id) => {
                    let Some(connection) = self.table.get(id) else { continue };
                    let error = Error::internal("the ability's onConnect took too long");
                    let (host, is_remote) = (connection.host, connection.target.is_remote());
                    self.abort_instance(connection.instance, &error, context);
                    if !is_remote {
                        context.hosts.probe_host(host, context.config, context.transport);
                    }
                }
                Timeout::Disconnect(id) => self.abort_connection(id, None, context),
            }
        }
    }
}

fn notify_caller_of_close(
    id: ConnectionId,
    connection: &mut Connection,
    cause: Option<&Error>,
    transport: &mut Transport,
) {
    let create_rejection =
        || cause.cloned().unwrap_or_else(|| Error::internal("the ability closed the connection"));
    let is_caller_open = matches!(connection.caller_side, CallerSide::Open);
    let cause = match std::mem::replace(&mut connection.acceptance, Acceptance::Resolved) {
        Acceptance::AwaitingAgent(_, reply_addresses) => {
            reply_addresses
                .into_iter()
                .for_each(|address| transport.send_reply(address, Err(create_rejection())));
            // The caller never received this connection, so it will not release it.
            if is_caller_open {
                connection.caller_side = CallerSide::Released(None);
            }
            return;
        }
        _ if cause.is_none() && !is_caller_open => return,
        Acceptance::Awaiting => Some(create_rejection()),
        Acceptance::Resolved => cause.cloned(),
    };
    transport.send_notification(connection.peer, &Notification::Close { connection: id.0, cause });
}
