//! Other devices, as far as the broker is concerned: keeps the gateway process running, forwards queries to it,
//! and decides what a device may reach.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abilitykit::model::card::Card;
use abilitykit::model::permission::GET_AGENT_CARD;
use abilitykit::model::remote::{Settings, check_device_id};
use abilitykit::model::want::{CALLER_DEVICE, Want};
use abilitykit::model::{Code, Error, OrInternal, Result};
use abilitykit::wire::protocol::HostRequest;
use rustc_hash::FxHashMap;

use crate::authorization::Authorizer;
use crate::config::Config;
use crate::hosts::{GATEWAY_LOG_NAME, HostKind, HostLaunch, Hosts};
use crate::identity::{Caller, Role};
use crate::ids::{HostId, QueryId, ReplyAddress};
use crate::log_file::LogFile;
use crate::planner::PlanInputs;
use crate::pool::SandboxPool;
use crate::registry::Registry;
use crate::transport::{Response, Transport};

const RESTART_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Gateway {
    /// The most recently started gateway process, until it exits.
    host: Option<HostId>,
    /// With the gateway process that each was sent to.
    pending_queries: FxHashMap<QueryId, (HostId, ReplyAddress)>,
    /// When [`Gateway::start_serving`] is due.
    start_time: Option<Instant>,
}

pub struct GatewayContext<'a> {
    pub plan_inputs: PlanInputs<'a>,
    pub hosts: &'a mut Hosts,
    pub transport: &'a mut Transport,
    pub pool: &'a mut SandboxPool,
}

impl Gateway {
    /// Returns the gateway's host, which it starts if necessary.
    pub fn ensure_running(&mut self, context: &mut GatewayContext) -> Result<HostId> {
        let GatewayContext { plan_inputs: inputs, hosts, transport, pool } = context;
        if let Some(id) = hosts.find_available_host(&HostKind::Gateway) {
            return Ok(id);
        }
        let settings = require_settings(inputs.config)?;
        let (parent_end, child_end) = UnixStream::pair().or_internal("create a socket pair")?;
        let id = hosts.launch_host(HostLaunch::for_gateway(inputs, settings, child_end.into())?, pool)?;
        let caller = Caller { uid: u32::MAX, ..Caller::new(Role::Gateway, 0) };
        if let Some(peer) = transport.add_internal_peer(parent_end.into(), caller) {
            hosts.attach_peer(id, peer, transport);
        }
        if is_serving(inputs.config) {
            hosts.set_persistent(id, inputs.config);
        }
        self.host = Some(id);
        Ok(id)
    }

    pub fn schedule_start(&mut self, delay: Duration) {
        self.start_time = Some(Instant::now() + delay);
    }

    pub fn start_time(&self) -> Option<Instant> {
        self.start_time
    }

    pub fn cancel_start(&mut self) {
        self.start_time = None;
    }

    /// Starts the gateway for incoming connections. A failure goes to the gateway's log.
    pub fn start_serving(&mut self, context: &mut GatewayContext) {
        self.cancel_start();
        if let Err(error) = self.ensure_running(context) {
            let mut log = LogFile::new(context.plan_inputs.state.log_path(GATEWAY_LOG_NAME));
            let _ = log.append(format!("{}\n", error.detail).as_bytes());
        }
    }

    /// Asks for the cards of `device` or, without one, for the list of devices.
    pub fn start_query(
        &mut self,
        reply_address: ReplyAddress,
        authorizer: Authorizer,
        device: Option<String>,
        context: &mut GatewayContext,
    ) -> Result<Response> {
        authorizer.require_system_permission(GET_AGENT_CARD)?;
        authorizer.require_remote_access()?;
        device.as_deref().map(check_device_id).transpose()?;
        let (host, id) = (self.ensure_running(context)?, QueryId::generate());
        self.pending_queries.insert(id, (host, reply_address));
        context.hosts.begin_operation(host);
        context.hosts.send_request(
            host,
            HostRequest::Ask { question: id.0, device },
            None,
            context.transport,
        );
        Ok(Response::Deferred)
    }

    pub fn handle_query_result(
        &mut self,
        sender: HostId,
        id: QueryId,
        json: Result<String>,
        context: &mut GatewayContext,
    ) {
        if let Some(&(host, reply_address)) = self.pending_queries.get(&id)
            && host == sender
        {
            self.pending_queries.remove(&id);
            context.transport.send_reply(reply_address, json.and_then(Response::from_json));
            context.hosts.finish_operation(host, context.plan_inputs.config);
        }
    }

    pub fn handle_host_exited(&mut self, id: HostId, error: &Error, transport: &mut Transport) {
        for (_, (_, reply_address)) in self.pending_queries.extract_if(|_, (host, _)| *host == id) {
            transport.send_reply(reply_address, Err(error.clone()));
        }
        if self.host.take_if(|host| *host == id).is_some() {
            self.schedule_start(RESTART_DELAY);
        }
    }
}

/// Whether other devices may connect at any time, which keeps the gateway and the broker running.
pub fn is_serving(config: &Config) -> bool {
    config.remote.as_ref().is_some_and(|settings| !settings.serve.is_empty())
}

fn require_settings(config: &Config) -> Result<&Settings> {
    config.remote.as_ref().ok_or_else(|| Code::NotSupported.with_detail("config.toml has no [remote] table"))
}

/// For a request that the gateway forwards, returns the device that made it, if `[remote.serve]` lets that device
/// reach the want's bundle. Any other caller is returned unchanged.
pub fn resolve_effective_caller(config: &Config, caller: &Arc<Caller>, want: &Want) -> Result<Arc<Caller>> {
    if !caller.is_gateway() {
        return Ok(caller.clone());
    }
    let device = want.parameter(CALLER_DEVICE).and_then(|id| id.as_str()).unwrap_or_default();
    let settings = require_settings(config)?;
    if !settings.serves(device, want.bundle()) {
        let detail = format!("{} does not serve {:?} to {device}", settings.device, want.bundle());
        return Err(Code::PermissionDenied.with_detail(detail));
    }
    Ok(Arc::new(Caller { role: Role::Device(device.into()), ..(**caller).clone() }))
}

/// The cards of the agents that `device` can connect to.
pub fn list_served_cards(config: &Config, registry: &Registry, device: &str) -> Result<Vec<Card>> {
    let mut cards = Vec::new();
    for bundle in require_settings(config)?.serve.get(device).into_iter().flatten() {
        registry.check_link(bundle)?;
        let Some(app) = registry.catalog().find_app(bundle) else { continue };
        let is_accessible = |card: &Card| {
            app.manifest.abilities().any(|(_, ability)| {
                ability.name == card.ability_name() && ability.exported && ability.permissions.is_empty()
            })
        };
        let stored_cards = registry.get_store()?.get_bundle_cards(0, bundle)?;
        cards.extend(stored_cards.into_values().map(|stored| stored.card).filter(is_accessible));
    }
    Ok(cards)
}
