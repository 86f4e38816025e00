//! Handles callers' requests: has each connect admitted, and finds or starts the host for it.

use std::path::PathBuf;
use std::sync::Arc;

use abilitykit::model::Result;
use abilitykit::model::permission::CONNECT_AGENT;
use abilitykit::model::want::{self, Want};
use abilitykit::wire::protocol::ConnectionRequest;

use super::admission::{Admission, AgentDecision};
use super::daemons::find_daemon;
use super::deferred::DeferredRequest;
use super::lifecycle::{ConnectionContext, Connections, NewConnection};
use super::target::ConnectionTarget;
use crate::authorization::Authorizer;
use crate::gateway::{self, Gateway, GatewayContext};
use crate::hosts::{HostKind, HostLaunch};
use crate::identity::{Caller, Role};
use crate::ids::{ConnectionId, HostId, ReplyAddress};
use crate::mode::Mode;
use crate::planner::{self, PlanInputs};
use crate::pool::SandboxPool;
use crate::registry::Registry;
use crate::transport::Response;

/// What opening a connection needs in addition to a [`ConnectionContext`].
pub struct ConnectContext<'a> {
    pub mode: Mode,
    pub registry: &'a Registry,
    pub plan_inputs: PlanInputs<'a>,
    pub pool: &'a mut SandboxPool,
    pub gateway: &'a mut Gateway,
    pub base: ConnectionContext<'a>,
}

pub fn handle_request(
    connections: &mut Connections,
    context: &mut ConnectContext,
    reply_address: ReplyAddress,
    caller: &Arc<Caller>,
    request: ConnectionRequest,
) -> Result<Response> {
    let (config, peer) = (context.base.config, reply_address.peer);
    let caller = &match &request {
        ConnectionRequest::Agent { want, .. } | ConnectionRequest::Service(want) => {
            gateway::resolve_effective_caller(config, caller, want)?
        }
        _ => caller.clone(),
    };
    let admission = Admission {
        mode: context.mode,
        config,
        registry: context.registry,
        table: connections.table(),
        caller,
    };
    let (target, want, callback) = match &request {
        ConnectionRequest::Agent { want, agent_id, callback } => {
            match admission.admit_agent(want, agent_id, peer, *callback)? {
                AgentDecision::Open(target) => (target, (**want).clone(), Some(*callback)),
                AgentDecision::Share(id) if connections.table().is_closing(id) => {
                    let _charge = connections.table().charge_connection(caller);
                    connections.deferred.await_close(id, DeferredRequest { reply_address, request, _charge });
                    return Ok(Response::Deferred);
                }
                AgentDecision::Share(id) => {
                    return connections.share_connection(id, reply_address, agent_id, &mut context.base);
                }
                AgentDecision::Install => {
                    connections.deferred.await_install(want.bundle().into(), reply_address, request);
                    return Ok(Response::Deferred);
                }
            }
        }
        ConnectionRequest::Service(want) => (admission.admit_service(want)?, (**want).clone(), None),
        ConnectionRequest::Skill(name) => {
            let (target, want) = admission.admit_skill(name)?;

            (target, want, None)
        }
        ConnectionRequest::Disconnect(id) => return connections.begin_disconnect(ConnectionId(*id), peer),
        ConnectionRequest::Release(id) => {
            return connections.handle_release(ConnectionId(*id), reply_address, &mut context.base);
        }
        ConnectionRequest::Unresponsive(id) => {
            return connections.probe_skill_host(ConnectionId(*id), peer, &mut context.base);
        }
        ConnectionRequest::CompleteLowCode(agent_id) => {
            Authorizer::new(context.registry.catalog(), caller).require_system_permission(CONNECT_AGENT)?;
            return connections.complete_low_code_agent(caller, agent_id, context.base.transport);
        }
    };
    let daemon = target.as_local().map_or(Ok(None), |local| find_daemon(&context.base, local))?;
    if let Some(local) = target.as_local().filter(|_| daemon.is_none()) {
        let kind = HostKind::App(local.get_host_key(caller.account)?);
        if context.base.hosts.has_blocking_host(&kind) {
            let _charge = connections.table().charge_connection(caller);
            connections.deferred.await_host(DeferredRequest { reply_address, request, _charge });
            return Ok(Response::Deferred);
        }
    }
    let want = add_caller_parameters(want, caller, &target);
    let channel = NewConnection::create_channel()?;
    let (host, data_directory) = find_or_launch_host(context, connections, caller.account, &target, daemon)?;
    let connection = NewConnection {
        reply_address,
        caller: caller.clone(),
        target,
        want,
        callback,
        host,
        data_directory,
        channel,
    };
    connections.open_connection(connection, &mut context.base)
}

/// Replaces the parameters that only the broker may set.
fn add_caller_parameters(mut want: Want, caller: &Caller, target: &ConnectionTarget) -> Want {
    if let Some(parameters) = &mut want.parameters {
        parameters.retain(|key, _| ![want::AGENT_ID, want::CALLER_DEVICE].contains(&key.as_str()));
    }
    want.set_parameter(want::CALLER_UID, caller.uid);
    want.set_parameter(want::CALLER_PID, caller.pid);
    want.set_parameter(want::CALLER_BUNDLE, caller.principal().bundle().unwrap_or_default());
    if let Role::Device(id) = &caller.role {
        want.set_parameter(want::CALLER_DEVICE, id.as_str());
    }
    if let Some(agent_id) = target.agent_id() {
        want.set_parameter(want::AGENT_ID, agent_id);
    }
    want.module_name = Some(target.to_element_name().module_name);
    want
}

/// Also returns the app's data directory, if a new instance needs one.
fn find_or_launch_host(
    context: &mut ConnectContext,
    connections: &Connections,
    account: u32,
    target: &ConnectionTarget,
    daemon: Option<HostId>,
) -> Result<(HostId, PathBuf)> {
    let ConnectContext {
        plan_inputs, pool, gateway, base: ConnectionContext { transport, hosts, .. }, ..
    } = context;
    let Some(local) = target.as_local() else {
        let mut context = GatewayContext { plan_inputs: plan_inputs.clone(), hosts, transport, pool };
        return Ok((gateway.ensure_running(&mut context)?, PathBuf::new()));
    };
    let running_host = match daemon {
        Some(daemon) => Some(daemon),
        None => hosts.find_available_host(&HostKind::App(local.get_host_key(account)?)),
    };
    if let Some(host) =
        running_host.filter(|host| connections.find_instance(*host, account, target).is_some())
    {
        return Ok((host, PathBuf::new()));
    }
    let data_directory = planner::create_data_directory(plan_inputs, local.app.name(), local.clone, account)?;
    let host = match running_host {
        Some(host) => host,
        None => {
            let key = local.get_host_key(account)?;
            hosts.launch_host(HostLaunch::for_app(plan_inputs, key, &local.app, &data_directory)?, pool)?
        }
    };
    Ok((host, data_directory))
}
