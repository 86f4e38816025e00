//! `grant`, `revoke`, `env` and `control`: validates each, and applies it to a copy of the record.

use std::path::PathBuf;
use std::sync::Arc;

use abilitykit::model::bundle::{Right, Setting};
use abilitykit::model::command::check_env;
use abilitykit::model::permission::{EXEC_CLI_TOOL, INTERNET, KNOWN};
use abilitykit::model::{Code, Error, Result};
use abilitykit_sandbox::network::HostPattern;

use crate::registry::{App, Catalog, Mutation};
use crate::state_directory::StateDirectory;

const MAX_HOSTS: usize = 1024;

pub fn grant_to_app(
    app: &mut App,
    right: Right,
    is_held: bool,
    state_directory: &StateDirectory,
) -> Result<()> {
    match right {
        Right::Path { path, writable } if is_held => grant_path(app, path, writable, state_directory),
        Right::Path { path, .. } => match app.paths.remove(&path.canonicalize().unwrap_or(path.clone())) {
            Some(_) => Ok(()),
            None => Err(Error::invalid(format!("{} was not granted", path.display()))),
        },
        Right::Host(host) => change_host(app, host, is_held),
        Right::Serve(_) => Err(Error::invalid("serving an app is granted to a user or a group")),
        Right::System => Err(Error::invalid("an app becomes a system app by `abilitykit install --system`")),
        Right::Permission(name) if is_held => {
            if name == EXEC_CLI_TOOL && !app.rights.system {
                let detail = format!("{name} is for apps installed with --system; try EXEC_PUBLIC_CLI_TOOL");
                return Err(Code::NotSystemApp.with_detail(detail));
            }
            app.revoked.remove(&name);
            app.rights.permissions.insert(name);
            Ok(())
        }
        Right::Permission(name) => {
            check_revoked(&name, app.rights.permissions.remove(&name) || app.revoked.contains(&name))?;
            app.hosts.take_if(|_| name == INTERNET);
            app.revoked.insert(name);
            Ok(())
        }
    }
}

/// Revoking the last host leaves an empty list, so that a revocation never widens the app's network.
fn change_host(app: &mut App, host: String, is_held: bool) -> Result<()> {
    let pattern = HostPattern::parse(&host)
        .map_err(|requirement| Error::invalid(format!("--host {host:?} must {requirement}")))?;
    let mut hosts = app.hosts.take().unwrap_or_default();
    let was_granted =
        hosts.extract_if(.., |entry| HostPattern::parse(entry).as_ref() == Ok(&pattern)).count() > 0;
    match is_held {
        false if !was_granted => return Err(Error::invalid(format!("{host} was not granted"))),
        false => {}
        true if hosts.len() >= MAX_HOSTS => {
            return Err(Error::invalid(format!("an app can have at most {MAX_HOSTS} hosts")));
        }
        true => {
            hosts.insert(host);
            app.revoked.remove(INTERNET);
            app.rights.permissions.insert(INTERNET.into());
        }
    }
    app.hosts = Some(hosts);
    Ok(())
}

fn grant_path(
    app: &mut App,
    path: PathBuf,
    is_writable: bool,
    state_directory: &StateDirectory,
) -> Result<()> {
    let path = path.canonicalize().map_err(|cause| Error::invalid(format!("{}: {cause}", path.display())))?;
    let StateDirectory { path: state_path, given_path, .. } = state_directory;
    if path.starts_with(state_path)
        || (is_writable && (state_path.starts_with(&path) || given_path.starts_with(&path)))
    {
        let detail = format!("{} overlaps the broker's state in {}", path.display(), state_path.display());
        return Err(Code::NotSupported.with_detail(detail));
    }
    app.paths.insert(path, is_writable);
    Ok(())
}

/// `name` is `uid:N` or `gid:N`.
pub fn grant_to_user(catalog: &Catalog, name: String, right: Right, is_held: bool) -> Result<Mutation> {
    let mut rights = catalog.user_rights.get(&name).cloned().unwrap_or_default();
    match right {
        Right::System => rights.system = is_held,
        Right::Permission(permission) if is_held => _ = rights.permissions.insert(permission),
        Right::Permission(permission) => check_revoked(&permission, rights.permissions.remove(&permission))?,
        Right::Path { .. } => return Err(Error::invalid("paths are granted to apps")),
        Right::Host(_) => return Err(Error::invalid("hosts are granted to apps")),
        Right::Serve(bundle) => return grant_serving(catalog.require_app(&bundle)?, name, is_held),
    }
    Ok(Mutation::PutUserRights { name, rights })
}

/// The grant is in the app's record, so it does not pass to a later app with the same name.
fn grant_serving(app: &App, name: String, is_held: bool) -> Result<Mutation> {
    let mut app = app.clone();
    if is_held {
        app.servers.insert(name);
    } else if !app.servers.remove(&name) {
        return Err(Error::invalid(format!("{name} was not granted serving {}", app.name())));
    }
    Ok(Mutation::UpdateApp(Arc::new(app)))
}

/// Rejects a `name` that is neither granted nor in `KNOWN`, so a typo does not report a successful revocation.
fn check_revoked(name: &str, was_granted: bool) -> Result<()> {
    if was_granted || KNOWN.contains(&name) {
        Ok(())
    } else {
        Err(Error::invalid(format!("{name} was not granted")))
    }
}

pub fn apply_setting(app: &mut App, setting: Setting) -> Result<()> {
    match setting {
        Setting::Env { name, value: Some(value) } => _ = app.env.insert(name, value),
        Setting::Env { name, value: None } => {
            // The error omits `name`, which may be a secret that was passed by mistake.
            if app.env.remove(&name).is_none() {
                let detail =
                    format!("that name is not set; `abilitykit env {}` lists those that are", app.name());
                return Err(Error::invalid(detail));
            }
        }
        Setting::Block(block) => app.block = block,
        Setting::Background(background) => app.background = background,
    }
    check_env(&app.env)
}
