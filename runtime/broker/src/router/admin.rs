//! Administration. Only the owner may make the requests that affect other users.

use abilitykit::model::bundle::{Grantee, Right};
use abilitykit::model::command::quote_shell_argument;
use abilitykit::model::policy::Level;
use abilitykit::model::{Code, Error, Result};
use abilitykit::wire::protocol::{Activity, AdminRequest, Health};
use abilitykit_bundle::parse_permission;

use super::services::Services;
use crate::approvals;
use crate::authorization::Authorizer;
use crate::hosts::GATEWAY_LOG_NAME;
use crate::identity::{Caller, Role};
use crate::ids::ReplyAddress;
use crate::installer::grant_to_user;
use crate::logging::BROKER_LOG_NAME;
use crate::mode::Mode;
use crate::process;
use crate::registry::CommitOwner;
use crate::transport::Response;

pub fn handle_request(
    services: &mut Services,
    reply_address: ReplyAddress,
    caller: &Caller,
    request: AdminRequest,
    store_status: Result<()>,
) -> Result<Response> {
    match (&request, &caller.role) {
        (AdminRequest::Watch(_), _)
        | (_, Role::Owner)
        | (AdminRequest::Approvals | AdminRequest::SetApproval { .. }, Role::OtherUser)
        | (
            AdminRequest::Activity | AdminRequest::Health | AdminRequest::Devices | AdminRequest::Clean(_),
            Role::OtherUser,
        ) => {}
        _ => {
            return Err(
                Code::PermissionDenied.with_detail("only the broker's own user, unconfined, may do this")
            );
        }
    }
    match &request {
        // These diagnose a broker whose configuration or store is unusable.
        AdminRequest::Health | AdminRequest::Activity | AdminRequest::Watch(_) | AdminRequest::Clean(_) => {}
        AdminRequest::Log(name) if name == BROKER_LOG_NAME => {}
        _ => services.config_file.check_valid().and(store_status.clone())?,
    }
    let Services { installer, registry, state_directory, .. } = services;
    match request {
        AdminRequest::Install(options) => installer.install_app(reply_address, *options, registry),
        AdminRequest::Uninstall { bundle, clone } => {
            installer.uninstall_app(reply_address, bundle, clone, registry)
        }
        AdminRequest::Grant { grantee, right, held } => {
            let right = match right {
                Right::Permission(name) => Right::Permission(parse_permission(&name)?),
                right => right,
            };
            let name = match grantee {
                Grantee::Bundle(bundle) => {
                    return installer.set_grant(reply_address, bundle, right, held, registry);
                }
                _ if services.mode != Mode::System => {
                    return Err(Error::invalid("only `abilitykit broker --system` serves other users"));
                }
                Grantee::User(uid) => format!("uid:{uid}"),
                Grantee::Group(gid) => format!("gid:{gid}"),
            };
            let mutation = grant_to_user(registry.catalog(), name, right, held)?;
            registry
                .commit_mutation(mutation, CommitOwner::Request(reply_address))
                .map(|()| Response::Deferred)
        }
        AdminRequest::Set { bundle, setting } => {
            installer.change_setting(reply_address, bundle, setting, registry)
        }
        AdminRequest::Approvals => Response::from_value(approvals::list_approvals(registry, caller)?),
        AdminRequest::SetApproval { approval, is_held } => {
            approvals::set_approval(registry, reply_address, caller, approval, is_held)
        }
        AdminRequest::Bundles => Response::from_value(Vec::from_iter(
            registry.catalog().apps().map(|app| app.to_summary(state_directory)),
        )),
        AdminRequest::Log(name) => {
            if ![BROKER_LOG_NAME, GATEWAY_LOG_NAME].contains(&name.as_str()) {
                registry.catalog().require_app(&name)?;
            }
            Response::from_value(state_directory.log_path(&name))
        }
        AdminRequest::Clean(directory) => {
            let is_in_use = |path: &_| services.commands.is_private_path_in_use(path);
            services.cleaner.clean_projects(reply_address, caller.account, directory.as_deref(), is_in_use)
        }
        AdminRequest::Activity => Response::from_value(get_activity(services, caller)),
        AdminRequest::Health => Response::from_value(check_health(services, caller, store_status)),
        AdminRequest::Devices => query_devices(services, reply_address, caller, None),
        AdminRequest::Watch(topics) => Response::from_value(services.watchers.add_watcher(
            reply_address.peer,
            caller,
            topics,
            registry.catalog(),
        )?),
    }
}

/// Asks for the cards of `device` or, without one, for the list of devices.
pub fn query_devices(
    services: &mut Services,
    reply_address: ReplyAddress,
    caller: &Caller,
    device: Option<String>,
) -> Result<Response> {
    let catalog = services.registry.catalog().clone();
    let (gateway, mut context) = services.split_gateway();
    gateway.start_query(reply_address, Authorizer::new(&catalog, caller), device, &mut context)
}

fn get_activity(services: &Services, caller: &Caller) -> Activity {
    let account = (!caller.is_owner()).then_some(caller.account);
    Activity {
        broker_pid: std::process::id(),
        sessions: services.commands.list_running_sessions(account),
        hosts: services
            .hosts
            .list_running_hosts(account, |host| services.connections.count_host_connections(host)),
    }
}

fn check_health(services: &mut Services, caller: &Caller, store_status: Result<()>) -> Health {
    let (level, registry) =
        (services.level_probe.get_level(services.config_file.config()), &services.registry);
    let checks = [services.config_file.check_valid(), store_status, level.clone().map(drop)];
    let mut problems: Vec<_> = checks.into_iter().filter_map(|check| Some(check.err()?.detail)).collect();
    problems.extend(services.commands.list_problems());
    if caller.is_owner() {
        let catalog = registry.catalog();
        problems.extend(
            catalog.linked_apps().filter_map(|app| Some(registry.check_link(app.name()).err()?.detail)),
        );
        problems.extend(catalog.list_linked_diagnostics());
    }

    let (sandbox, landlock_abi) = (level.ok(), abilitykit_sandbox::get_landlock_abi());
    let notes = [
        services
            .level_probe
            .downgrade_reason()
            .map(|reason| format!("level full is not available: {}", reason.detail)),
        (sandbox == Some(Level::Basic) && landlock_abi < 6)
            .then(|| "commands can signal your other processes; Linux 6.12 stops that".into()),
        (sandbox == Some(Level::Basic) && is_restricted_by_apparmor()).then(|| {
            let profile = services.state_directory.runtime_dir.join("abilitykit.apparmor");
            format!("AppArmor restricts user namespaces; for level full run `sudo install -m 644 {} /etc/apparmor.d/abilitykit && sudo apparmor_parser -r /etc/apparmor.d/abilitykit && abilitykit stop`", quote_shell_argument(&profile.to_string_lossy()))
        }),
        (!abilitykit_sandbox::can_copy_descriptors())
            .then(|| "commands cannot use Unix sockets, as pidfd_getfd is forbidden; in Docker add --cap-add SYS_PTRACE".into()),
        (landlock_abi == 1)
            .then(|| "commands cannot move files between directories; Linux 5.19 allows that".into()),
        (sandbox == Some(Level::Unconfined)).then(|| "config.toml turns the sandbox off".into()),
    ];
    Health {
        version: abilitykit::VERSION.into(),
        broker_pid: std::process::id(),
        home: services.state_directory.path.clone(),
        sandbox,
        landlock_abi,
        notes: notes.into_iter().flatten().chain(process::list_inherited_limits()).collect(),
        problems,
    }
}

/// Ubuntu's default since 24.04.
fn is_restricted_by_apparmor() -> bool {
    std::fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|value| value.starts_with(b"1"))
}
