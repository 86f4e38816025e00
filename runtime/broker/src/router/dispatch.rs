//! Passes a request whose prerequisites are met to its service.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use abilitykit::model::{Code, Error, Result};
use abilitykit::wire::protocol::{CardRequest, Hello, HostStatus, Request};

use super::admin;
use super::events::begin_shutdown;
use super::request_queue::{PendingRequest, RequestBody};
use super::services::Services;
use crate::commands::CommandContext;
use crate::connections::ConnectionContext;
use crate::identity::{Caller, Role};
use crate::ids::{ConnectionId, InstanceId, PeerId, QueryId, ReplyAddress};
use crate::mode::Mode;
use crate::transport::Response;
use crate::{cards, connections, gateway};

/// `store_status` is an error if the request needs the store and it could not be opened.
pub fn dispatch_request(
    services: &mut Services,
    request: PendingRequest,
    caller: &Arc<Caller>,
    store_status: Result<()>,
) -> Result<Response> {
    let is_immediate = request.is_immediate();
    let PendingRequest { reply_address, body, fds, .. } = request;
    let request = match body {
        RequestBody::Handshake(hello) => {
            return handle_handshake(services, reply_address.peer, caller, hello, store_status);
        }
        RequestBody::Request(_) if services.is_stopping && !is_immediate => {
            return Err(Error::internal("the broker is stopping"));
        }
        RequestBody::Request(request) => request,
    };
    if !is_immediate && matches!(request, Request::Card(_) | Request::Connection(_) | Request::Skill(_)) {
        services.config_file.check_valid().and(store_status.clone())?;
    }
    match request {
        Request::Command(request) => {
            let Services { commands, changes, config_file, registry, level_probe, pool, .. } = services;
            let context =
                CommandContext { config_file, catalog: registry.catalog(), changes, level_probe, pool };
            commands.handle_request(context, reply_address, caller, request, fds)
        }
        Request::Change(request) => {
            let Services { changes, config_file, registry, .. } = services;
            config_file.check_valid()?;
            changes.handle_request(reply_address, caller, request, registry.catalog(), config_file.config())
        }
        // From the gateway, `device` is the one that is asking.
        Request::Card(CardRequest::All { device: Some(device) }) if caller.is_gateway() => {
            Response::from_value(gateway::list_served_cards(
                services.config_file.config(),
                &services.registry,
                &device,
            )?)
        }
        Request::Card(CardRequest::All { device: device @ Some(_) }) => {
            admin::query_devices(services, reply_address, caller, device)
        }
        Request::Card(request) => {
            cards::handle_request(&mut services.registry, reply_address, caller, request)
        }
        Request::Connection(request) => {
            let (service, mut context) = services.split_connections_for_connect();
            connections::handle_request(service, &mut context, reply_address, caller, request)
        }
        Request::Daemon(request) => {
            store_status?;
            let Services { connections, registry, config_file, transport, hosts, .. } = services;
            let mut context = ConnectionContext { config: config_file.config(), transport, hosts };
            connections::daemons::handle_request(
                connections,
                &mut context,
                registry,
                reply_address.peer,
                caller,
                request,
            )
        }
        Request::Host(HostStatus::Serve(token)) => {
            services.hosts.handle_serve_request(reply_address, caller, &token, &mut services.transport)
        }
        Request::Host(status) => {
            Response::from_value(handle_host_status(services, reply_address, caller, status, fds)?)
        }
        Request::Skill(request) => {
            services.skills.handle_request(&services.registry, reply_address, caller, request)
        }
        Request::Admin(request) => {
            admin::handle_request(services, reply_address, caller, request, store_status)
        }
    }
}

fn handle_handshake(
    services: &mut Services,
    peer: PeerId,
    caller: &Caller,
    hello: Hello,
    store_status: Result<()>,
) -> Result<Response> {
    if hello.version != abilitykit::VERSION {
        let is_unused =
            services.mode == Mode::OnDemand && services.transport.peer_count() == 1 && !services.is_busy();
        if !is_unused || !caller.is_owner() {
            let (local_version, peer_version) = (abilitykit::VERSION, hello.version);
            let detail = format!(
                "the broker is version {local_version} and the library {peer_version}; run `abilitykit stop`"
            );
            return Err(Error::internal(detail));
        }
        begin_shutdown(services, "a client has another version");
    }
    if services.is_stopping {
        // A client whose handshake ends without a reply starts another broker.
        services.transport.close_peer(peer);
        return Ok(Response::Deferred);
    }
    store_status?;
    let caller = apply_impersonation(services, caller, hello.act_as)?;
    services.transport.complete_handshake(peer, caller);
    Response::from_value(())
}

/// Only the owner may act as an app, because only for the owner is that always a loss of permissions.
fn apply_impersonation(services: &Services, caller: &Caller, bundle: Option<String>) -> Result<Caller> {
    let Some(bundle) = bundle.filter(|bundle| caller.bundle() != Some(bundle)) else {
        return Ok(caller.clone());
    };
    let reason = match services.registry.catalog().find_app(&bundle) {
        _ if !caller.is_owner() => "only the broker's own user, unconfined, may",
        None => "it is not installed",
        Some(_) => {
            let user = services.config_file.config().get_app_user(services.mode);
            return Ok(Caller { role: Role::App { bundle, clone: 0 }, user, ..caller.clone() });
        }
    };
    Err(Code::PermissionDenied.with_detail(format!("cannot act as {bundle}: {reason}")))
}

/// A status about an object that no longer exists is ignored, because it may have crossed a request to close it.
fn handle_host_status(
    services: &mut Services,
    reply_address: ReplyAddress,
    caller: &Caller,
    status: HostStatus,
    mut fds: Vec<OwnedFd>,
) -> Result<()> {
    let host = services.hosts.find_host_by_peer(reply_address.peer);
    if let HostStatus::ShareUri(id, uri) = status {
        let recipient = host.and_then(|host| services.connections.find_caller(host, ConnectionId(id)));
        let recipient = recipient.ok_or_else(|| Error::invalid("the caller has disconnected"))?;
        let charge = services.transport.charge_descriptor(caller, services.config_file.config())?;
        return services.skills.share_file(recipient, uri, fds.pop(), charge);
    }
    let Some(host) = host else { return Ok(()) };
    let (connections, mut context) = services.split_connections();
    match status {
        HostStatus::Created(id, result) => {
            connections.handle_instance_created(host, InstanceId(id), result, &mut context)
        }
        HostStatus::Accepted(id) => connections.handle_accepted(host, ConnectionId(id), context.transport),
        HostStatus::Closed(id, cause) => {
            connections.handle_closed(host, ConnectionId(id), cause.is_none(), cause, &mut context)
        }
        HostStatus::ClosedByAbility(id, reason) => {
            let cause = Code::ClosedByAbility.with_detail(reason);
            connections.handle_closed(host, ConnectionId(id), true, Some(cause), &mut context)
        }
        HostStatus::Destroyed(_) => context.hosts.finish_operation(host, context.config),
        HostStatus::Flushing(is_flushing) => context.hosts.set_flushing(host, is_flushing, context.config),
        HostStatus::Draining { timeout_ms } => {
            context.hosts.handle_draining(host, Duration::from_millis(timeout_ms), context.config);
        }
        HostStatus::Alive => context.hosts.handle_alive(host),
        HostStatus::Answered(id, json) => {
            let (gateway, mut context) = services.split_gateway();
            gateway.handle_query_result(host, QueryId(id), json, &mut context);
        }
        HostStatus::Serve(_) | HostStatus::ShareUri(..) => {}
    }
    Ok(())
}
