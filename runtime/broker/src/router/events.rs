//! Passes each service's events to the services that they concern, in a fixed order.

use std::sync::Arc;
use std::time::Duration;

use abilitykit::model::Error;
use abilitykit::model::command::denial::JobNotice;
use abilitykit::wire::protocol::{ConnectionRequest, Request};

use super::request_queue::{PendingRequest, RequestBody, RequestQueue};
use super::services::Services;
use crate::config::Config;
use crate::connections::{ConnectionEvent, daemons};
use crate::hosts::{HostEvent, HostKind};
use crate::ids::{HostId, JobOwner, ReplyAddress};
use crate::installer::AppChange;
use crate::pool::PoolEvent;
use crate::registry::{App, CommitOwner, RegistryEvent};
use crate::transport::{Response, TransportEvent};

/// Routes events until no service has any left.
pub fn drain_events(services: &mut Services, queue: &mut RequestQueue) {
    loop {
        if let Some(event) = services.transport.pop_event() {
            route_transport_event(services, queue, event);
        } else if let Some(event) = services.pool.pop_event() {
            route_pool_event(services, queue, event);
        } else if let Some(event) = services.hosts.pop_event() {
            route_host_event(services, event);
        } else if let Some(event) = services.connections.deferred.pop_event() {
            route_connection_event(services, queue, event);
        } else if let Some(event) = services.registry.pop_event() {
            route_registry_event(services, event);
        } else {
            return services.installer.start_queued_commit(&mut services.registry, &mut services.transport);
        }
    }
}

fn route_transport_event(services: &mut Services, queue: &mut RequestQueue, event: TransportEvent) {
    match event {
        TransportEvent::PeerClosed(peer) => {
            services.commands.handle_peer_closed(peer, &mut services.pool);
            let (connections, mut context) = services.split_connections();
            connections.handle_peer_closed(peer, &mut context);
            services.hosts.handle_peer_closed(peer, &mut services.transport);
            services.watchers.handle_peer_closed(peer);
            // This drops the peer's waiting requests.
            queue.schedule_retry();
        }
        TransportEvent::CallerClosed(caller) => services.skills.handle_caller_closed(&caller),
        TransportEvent::PeerWritable => queue.schedule_retry(),
    }
}

fn route_pool_event(services: &mut Services, queue: &mut RequestQueue, event: PoolEvent) {
    let Services { transport, pool, commands, .. } = services;
    match event {
        PoolEvent::JobStarted { owner: JobOwner::Session(id), fds } => {
            commands.handle_job_started(&id, fds, transport)
        }
        PoolEvent::JobNotice { owner: JobOwner::Session(id), notice } => {
            commands.handle_job_notice(&id, notice, transport)
        }
        PoolEvent::JobNotice { owner: JobOwner::Host(id), notice: JobNotice::Denied(denial) } => {
            services.hosts.log_denial(id, &denial)
        }
        PoolEvent::JobStarted { .. } | PoolEvent::JobNotice { .. } => {}
        PoolEvent::JobExited { owner: JobOwner::Session(id), outcome } => {
            commands.handle_job_exited(id, outcome, &mut services.changes, transport)
        }
        PoolEvent::JobExited { owner: JobOwner::Host(id), outcome } => {
            services.hosts.handle_job_exited(id, outcome, pool)
        }
        PoolEvent::JobExited { owner: JobOwner::OnDemandInstall(bundle), .. } => {
            for (reply_address, request) in
                services.on_demand.handle_job_exited(bundle, services.registry.catalog(), transport)
            {
                requeue_connect(queue, reply_address, request);
            }
        }
        PoolEvent::ClientConnected { socket, caller } => {
            transport.add_client(socket, caller, services.config_file.config())
        }
    }
}

fn route_host_event(services: &mut Services, event: HostEvent) {
    let (connections, mut context) = services.split_connections();
    match event {
        HostEvent::Drained(id) => connections.close_host_connections(id, &mut context),
        HostEvent::Responsive => connections.deferred.handle_host_changed(),
        HostEvent::Exited { id, error } => {
            connections.abort_host_connections(id, &error, &mut context);
            connections.deferred.handle_host_changed();
            services.gateway.handle_host_exited(id, &error, &mut services.transport);
            services.installer.handle_host_exited(id, &mut services.transport);
        }
    }
}

fn route_connection_event(services: &mut Services, queue: &mut RequestQueue, event: ConnectionEvent) {
    match event {
        ConnectionEvent::Retry { reply_address, request } => requeue_connect(queue, reply_address, request),
        ConnectionEvent::InstallRequired { bundle, reply_address, request } => {
            let Services { on_demand, config_file, pool, transport, .. } = services;
            let result =
                on_demand.await_install(bundle, (reply_address, request), config_file.config(), pool);
            transport.send_reply(reply_address, result.map(|()| Response::Deferred));
        }
    }
}

fn requeue_connect(queue: &mut RequestQueue, reply_address: ReplyAddress, request: ConnectionRequest) {
    queue.push(PendingRequest::new(reply_address, RequestBody::Request(Request::Connection(request))));
    queue.schedule_retry();
}

fn route_registry_event(services: &mut Services, event: RegistryEvent) {
    let Services { transport, registry, installer, .. } = services;
    match event {
        RegistryEvent::Opened { orphaned_directories } => {
            installer.delete_directories(orphaned_directories, None)
        }
        RegistryEvent::Changed(change) => {
            services.watchers.publish_change(&change, registry.catalog(), transport)
        }
        RegistryEvent::CatalogChanged { previous_app } => handle_catalog_changed(services, previous_app),
        RegistryEvent::Committed { owner: CommitOwner::Request(reply_address), result, .. } => {
            transport.send_reply(reply_address, result.and_then(Response::from_value));
        }
        RegistryEvent::Committed { owner: CommitOwner::Installer, result, outcome } => {
            if let Some(change) = installer.handle_commit_result(result, outcome, registry, transport) {
                handle_app_changed(services, change);
            }
        }
        RegistryEvent::QueryCompleted { reply_address, json } => {
            transport.send_reply(reply_address, json.and_then(Response::from_json));
        }
    }
}

fn handle_catalog_changed(services: &mut Services, previous_app: Option<Arc<App>>) {
    let catalog = services.registry.catalog().clone();
    services.commands.enforce_revocations(&catalog, previous_app.as_deref(), &mut services.pool);
    let (connections, mut context) = services.split_connections();
    connections.enforce_revocations(&catalog, &mut context);
    daemons::enforce_revocations(connections, &mut context, &catalog);
    // The callers that lose a connection are notified before the revocation is acknowledged.
    context.transport.flush(context.config);
    if let Some(app) = previous_app {
        services.pool.invalidate_specs();
        services.installer.discard_record(app);
    }
}

fn handle_app_changed(services: &mut Services, change: AppChange) {
    if change.affects_listings {
        services.skills.invalidate_index();
        // Commands can read the directories of skills.
        services.pool.invalidate_specs();
    }
    let reason = "the app was stopped, as it was changed, blocked or removed";
    let (connections, mut context) = services.split_connections();
    daemons::abort_app_connections(
        connections,
        &mut context,
        &change.bundle,
        change.clone,
        &Error::internal(reason),
    );
    let hosts = shut_down_hosts(services, reason, |kind| {
        kind.app_key().is_some_and(|key| {
            key.bundle == change.bundle && change.clone.is_none_or(|clone| clone == key.clone)
        })
    });
    services.installer.await_hosts(change, hosts, &mut services.transport);
}

pub fn handle_config_changed(services: &mut Services, previous: &Config) {
    tracing::info!("loaded the configuration");
    services.level_probe.reset();
    services.pool.invalidate_specs();
    if previous.remote != services.config_file.config().remote {
        shut_down_hosts(services, "the gateway was stopped, as [remote] in config.toml changed", |kind| {
            *kind == HostKind::Gateway
        });
        services.gateway.schedule_start(Duration::ZERO);
    }
}

/// Stops all work. The loop continues until the last process has exited.
pub fn begin_shutdown(services: &mut Services, reason: &str) {
    tracing::info!(reason, "stopping");
    services.is_stopping = true;
    services.listener.remove_socket_file();
    services.commands.stop_all_sessions(&mut services.pool);
    services.on_demand.stop_all_installs(&mut services.pool);
    let (connections, mut context) = services.split_connections();
    daemons::detach_all(connections, &mut context, &Error::internal("the broker is stopping"));
    shut_down_hosts(services, "the app was stopped, as the broker is stopping", |_| true);
}

/// The connections are aborted first, so that each host runs `onDisconnect` and `onDestroy` before it exits.
fn shut_down_hosts(
    services: &mut Services,
    reason: &str,
    predicate: impl Fn(&HostKind) -> bool,
) -> Vec<HostId> {
    let (connections, mut context) = services.split_connections();
    let (hosts, cause) = (context.hosts.list_host_ids(predicate), Error::internal(reason));
    for &host in &hosts {
        connections.abort_host_connections(host, &cause, &mut context);
        context.hosts.shut_down_host(host, context.transport);
    }
    hosts
}
