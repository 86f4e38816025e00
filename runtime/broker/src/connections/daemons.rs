//! Attaches and detaches daemons. While one is attached, it gets every connection to its abilities.

use std::collections::BTreeSet;
use std::sync::Arc;

use abilitykit::model::{Code, Error, Result};
use abilitykit::wire::protocol::{Attachment, DaemonRequest, Notification};
use abilitykit_bundle::AbilityKind;

use super::lifecycle::{ConnectionContext, Connections};
use super::target::LocalTarget;
use crate::authorization::Authorizer;
use crate::hosts::Daemon;
use crate::identity::Caller;
use crate::ids::{HostId, PeerId};
use crate::registry::{App, Catalog, Registry};
use crate::transport::Response;

pub fn handle_request(
    connections: &mut Connections,
    context: &mut ConnectionContext,
    registry: &Registry,
    peer: PeerId,
    caller: &Arc<Caller>,
    request: DaemonRequest,
) -> Result<Response> {
    // A client attaches twice only if its first call timed out.
    if let Some(id) = context.hosts.daemons.find_by_peer(peer) {
        detach_daemon(connections, context, id, None);
    }
    let DaemonRequest::Attach(Attachment { bundle, abilities }) = request else {
        return Response::from_value(());
    };
    let app = Authorizer::new(registry.catalog(), caller).require_serving(&bundle)?;
    registry.check_link(&bundle)?;
    let abilities = select_abilities(app, abilities)?;
    for ability in &abilities {
        if let Some((_, other)) = context.hosts.daemons.find_by_ability(&bundle, ability) {
            return Err(Error::invalid(format!("process {} serves {ability} already", other.caller.pid)));
        }
    }
    tracing::info!(bundle, pid = caller.pid, uid = caller.uid, "a daemon attached");
    let daemon = Daemon { peer, caller: caller.clone(), bundle, abilities };
    // An ability has one instance, so those in the app's own process end.
    connections.abort_matching_connections(
        &Error::internal("a daemon now serves the ability"),
        context,
        |connection| {
            let is_served = |target: &LocalTarget| {
                target.skill().is_none() && daemon.serves(target.app.name(), target.ability_name())
            };
            connection.target.as_local().is_some_and(is_served)
        },
    );
    context.hosts.daemons.insert(daemon);
    Response::from_value(())
}

/// Checks `requested`, or selects every agent and service if it is empty.
fn select_abilities(app: &App, requested: Vec<String>) -> Result<BTreeSet<String>> {
    let abilities = app.manifest.abilities().map(|(_, ability)| ability);
    let available: BTreeSet<_> = abilities
        .filter(|ability| matches!(ability.kind, AbilityKind::Agent | AbilityKind::Service))
        .map(|ability| ability.name.clone())
        .collect();
    let create_error = |suffix: &str| {
        Code::AbilityNotFound.with_detail(format!("{} has no agent or service{suffix}", app.name()))
    };
    match requested.iter().find(|name| !available.contains(*name)) {
        Some(name) => Err(create_error(&format!(" {name:?}"))),
        None if available.is_empty() => Err(create_error("")),
        None if requested.is_empty() => Ok(available),
        None => Ok(requested.into_iter().collect()),
    }
}

/// The daemon that serves `target`, if any.
pub(super) fn find_daemon(context: &ConnectionContext, target: &LocalTarget) -> Result<Option<HostId>> {
    let Some(ability) = target.ability().filter(|_| target.skill().is_none()) else { return Ok(None) };
    let (bundle, name) = (target.app.name(), &ability.name);
    match context.hosts.daemons.find_by_ability(bundle, name) {
        // The broker cannot kill a stopped daemon, so only this bounds its write queue.
        Some((_, daemon)) if context.transport.is_write_queue_full(daemon.peer) => Err(Error::internal(
            format!("the daemon of {name}, process {}, is not reading", daemon.caller.pid),
        )),
        None if ability.is_daemon => {
            Err(Error::internal(format!("no daemon serves {name} of {bundle}; start it")))
        }
        found => Ok(found.map(|(id, _)| id)),
    }
}

/// `cause` is absent if the daemon asked for it.
fn detach_daemon(
    connections: &mut Connections,
    context: &mut ConnectionContext,
    id: HostId,
    cause: Option<Error>,
) {
    let detail =
        cause.as_ref().map_or("the daemon has stopped serving", |_| "the broker has detached the daemon");
    connections.abort_host_connections(id, &Error::internal(detail), context);
    if let Some(daemon) = context.hosts.daemons.remove(id) {
        tracing::info!(bundle = daemon.bundle, pid = daemon.caller.pid, "a daemon detached");
        context.transport.send_notification(daemon.peer, &Notification::Detached(cause));
    }
}

pub fn detach_all(connections: &mut Connections, context: &mut ConnectionContext, cause: &Error) {
    for id in Vec::from_iter(context.hosts.daemons.iter().map(|(id, _)| id)) {
        detach_daemon(connections, context, id, Some(cause.clone()));
    }
}

/// Detaches the daemons that have lost their grant or their app.
pub fn enforce_revocations(
    connections: &mut Connections,
    context: &mut ConnectionContext,
    catalog: &Catalog,
) {
    let find_rejection = |(id, daemon): (HostId, &Daemon)| {
        Some((id, Authorizer::new(catalog, &daemon.caller).require_serving(&daemon.bundle).err()?))
    };
    for (id, error) in Vec::from_iter(context.hosts.daemons.iter().filter_map(find_rejection)) {
        detach_daemon(connections, context, id, Some(error));
    }
}

/// Ends the instances of a changed app, or of one `clone` of it. Its daemons stay attached.
pub fn abort_app_connections(
    connections: &mut Connections,
    context: &mut ConnectionContext,
    bundle: &str,
    clone: Option<u32>,
    cause: &Error,
) {
    let daemons = context.hosts.daemons.iter().filter(|(_, daemon)| daemon.bundle == bundle);
    for id in Vec::from_iter(daemons.map(|(id, _)| id)) {
        connections.abort_matching_connections(cause, context, |connection| {
            let is_affected = |target: &LocalTarget| clone.is_none_or(|clone| clone == target.clone);
            connection.host == id && connection.target.as_local().is_some_and(is_affected)
        });
    }
}
