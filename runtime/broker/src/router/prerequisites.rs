//! The slow work that must be done before a request is handled. Services do it on worker threads, so every
//! handler can then run to completion without waiting.

use std::task::{Poll, ready};
use std::time::Instant;

use abilitykit::model::Result;
use abilitykit::wire::protocol::{
    AdminRequest, CardRequest, CommandRequest, ConnectionRequest, DaemonRequest, Request, SkillRequest,
};

use super::request_queue::{PendingRequest, RequestBody};
use super::services::Services;
use crate::authorization::Authorizer;
use crate::identity::{Caller, Role};
use crate::skills::Skills;

#[derive(Default)]
pub struct Prerequisites<'a> {
    /// No save of `config.toml` is in progress.
    pub config: bool,
    /// The store has been opened.
    catalog: bool,
    /// The records of these linked projects reflect every earlier edit.
    links: LinkScope<'a>,
    /// The sandbox level has been probed.
    level: bool,
    /// The store is not on its worker thread.
    store: bool,
}

#[derive(Default)]
enum LinkScope<'a> {
    #[default]
    None,
    Bundle(&'a str),
    All,
}

impl<'a> Prerequisites<'a> {
    pub fn new(request: &'a RequestBody, caller: &'a Caller) -> Prerequisites<'a> {
        let none = Prerequisites::default();
        let catalog = Prerequisites { config: true, catalog: true, ..Prerequisites::default() };
        let select_links = |bundle: Option<&'a str>| bundle.map_or(LinkScope::All, LinkScope::Bundle);
        let request = match request {
            // The owner's commands work even if the store is damaged.
            RequestBody::Handshake(hello) => {
                let is_owner =
                    matches!(caller.role, Role::Owner | Role::Command(_)) && hello.act_as.is_none();
                return if is_owner { none } else { catalog };
            }
            RequestBody::Request(request) => request,
        };
        match request {
            Request::Command(CommandRequest::Exec(_)) => Prerequisites { config: true, level: true, ..none },
            Request::Command(_) | Request::Host(_) => none,
            Request::Daemon(DaemonRequest::Attach(attachment)) => {
                Prerequisites { links: LinkScope::Bundle(&attachment.bundle), ..catalog }
            }
            Request::Daemon(DaemonRequest::Detach) => none,
            Request::Change(_) => Prerequisites { config: true, ..none },
            Request::Card(request) => {
                let (links, level) = match request {
                    CardRequest::All { device: Some(_) } if !caller.is_gateway() => (LinkScope::None, true),
                    CardRequest::All { .. } => (LinkScope::All, false),
                    CardRequest::OfBundle(bundle)
                    | CardRequest::One { bundle, .. }
                    | CardRequest::Delete { bundle, .. } => (LinkScope::Bundle(bundle), false),
                    CardRequest::Register(card) | CardRequest::Update(card) => {
                        (select_links(card["appInfo"]["bundleName"].as_str()), false)
                    }
                };
                Prerequisites { links, level, store: true, ..catalog }
            }
            Request::Connection(request) => match request {
                ConnectionRequest::Agent { want, .. } => Prerequisites {
                    links: LinkScope::Bundle(want.bundle()),
                    level: true,
                    store: true,
                    ..catalog
                },
                ConnectionRequest::Service(want) => {
                    Prerequisites { links: LinkScope::Bundle(want.bundle()), level: true, ..catalog }
                }
                ConnectionRequest::Skill(name) => {
                    let links = select_links(name.bundle_name.as_deref().filter(|bundle| !bundle.is_empty()));
                    Prerequisites { links, level: true, ..catalog }
                }
                ConnectionRequest::Disconnect(_)
                | ConnectionRequest::Release(_)
                | ConnectionRequest::Unresponsive(_)
                | ConnectionRequest::CompleteLowCode(_) => none,
            },
            Request::Skill(SkillRequest::OpenUri(_)) => catalog,
            Request::Skill(request) => Prerequisites {
                links: select_links(Skills::get_requested_bundle(request, caller)),
                ..catalog
            },
            Request::Admin(request) => match request {
                AdminRequest::Activity | AdminRequest::Watch(_) | AdminRequest::Clean(_) => none,
                AdminRequest::Log(name) if name == crate::logging::BROKER_LOG_NAME => none,
                AdminRequest::Install(_) | AdminRequest::Log(_) => catalog,
                AdminRequest::Uninstall { .. } | AdminRequest::Grant { .. } | AdminRequest::Set { .. } => {
                    Prerequisites { store: true, ..catalog }
                }
                AdminRequest::Approvals | AdminRequest::SetApproval { .. } => {
                    Prerequisites { store: true, ..catalog }
                }
                AdminRequest::Bundles => Prerequisites { links: LinkScope::All, ..catalog },
                AdminRequest::Health => Prerequisites { links: LinkScope::All, level: true, ..catalog },
                AdminRequest::Devices => Prerequisites { level: true, ..catalog },
            },
        }
    }

    /// Starts whatever is missing. When ready, gives the error of opening the store, if that failed.
    pub fn poll_ready(
        &self,
        services: &mut Services,
        request: &PendingRequest,
        caller: &Caller,
    ) -> Poll<Result<()>> {
        let PendingRequest { arrival_time, reply_address, body, .. } = request;
        let has_level =
            !self.level || services.level_probe.poll_ready(services.config_file.config(), *arrival_time);
        let store_status =
            if self.catalog { ready!(poll_catalog(services, caller, *arrival_time)) } else { Ok(()) };
        let (catalog, installer) = (services.registry.catalog(), &mut services.installer);
        let mut poll_link = |app| installer.poll_link_current(app, *arrival_time);
        let has_links = match self.links {
            LinkScope::None => true,
            LinkScope::Bundle(bundle) => catalog.find_app(bundle).is_none_or(poll_link),
            // Every scan is started, so that they run in parallel.
            LinkScope::All => catalog.linked_apps().filter(|app| !poll_link(app)).count() == 0,
        };
        let awaits_store = self.store && store_status.is_ok() && services.registry.is_busy();
        let awaits_skill_job = matches!(body, RequestBody::Request(Request::Skill(_)))
            && services.skills.has_job_for(reply_address.peer);
        if has_level && has_links && !awaits_store && !awaits_skill_job {
            Poll::Ready(store_status)
        } else {
            Poll::Pending
        }
    }
}

fn poll_catalog(services: &mut Services, caller: &Caller, arrival_time: Instant) -> Poll<Result<()>> {
    ready!(services.registry.poll_ready(None, arrival_time))?;
    // Only a system caller can use cards, so only its account needs a copy of them.
    let is_system = Authorizer::new(services.registry.catalog(), caller.principal()).is_system();
    services.registry.poll_ready(is_system.then_some(caller.account), arrival_time)
}
