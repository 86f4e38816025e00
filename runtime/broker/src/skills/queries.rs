//! Looks up and lists the skills that a caller can see.

use std::sync::Arc;

use abilitykit::model::permission::{MANAGE_SKILL, MANAGE_SKILL_PRIVILEGE};
use abilitykit::model::skill::{SkillInfo, SkillInfoFlag, SkillName, SkillQuery, SkillScope};
use abilitykit::model::{Code, Error, Result};
use abilitykit_bundle::Skill;

use crate::authorization::{Authorizer, create_skill_not_found_error};
use crate::identity::Caller;
use crate::registry::{App, Catalog, Registry};
use crate::state_directory::StateDirectory;

/// The first user of an OpenHarmony device, which ported code often passes as a literal.
const DEFAULT_OPENHARMONY_USER: u32 = 100;
const MAX_REPORTED_DIAGNOSTICS: usize = 3;

/// The one visible skill with this name, as its app and its index in the manifest.
pub fn find_skill<'a>(
    registry: &'a Registry,
    caller: &Caller,
    name: &SkillName,
) -> Result<(&'a Arc<App>, usize)> {
    let (catalog, authorizer) = (registry.catalog(), Authorizer::new(registry.catalog(), caller));
    let bundle = name.bundle_name.as_deref().filter(|bundle| !bundle.is_empty());
    bundle.map(|bundle| registry.check_link(bundle)).transpose()?;
    let mut matches = Vec::new();
    for app in select_apps(catalog, bundle)? {
        for (index, skill) in app.manifest.skills.iter().enumerate() {
            if skill.name == name.skill_name
                && name.module_name.as_ref().is_none_or(|module| *module == skill.module)
                && authorizer.can_see_skill(app, skill)
            {
                matches.push((app, index));
            }
        }
    }
    match matches[..] {
        [] => {
            let mut error = create_skill_not_found_error(&name.skill_name);
            // An invalid skill is skipped when its linked project is reloaded, and its author needs the reason.
            let diagnostics = catalog.list_linked_diagnostics().filter(|_| caller.principal().is_owner());
            error.detail.extend(
                diagnostics.take(MAX_REPORTED_DIAGNOSTICS).map(|diagnostic| format!("\n{diagnostic}")),
            );
            Err(error)
        }
        [(app, index)] => registry.check_link(app.name()).map(|()| (app, index)),
        _ => {
            let format_location = |(app, index): &(&Arc<App>, usize)| {
                format!("{} ({})", app.name(), app.manifest.skills[*index].module)
            };
            let locations = Vec::from_iter(matches.iter().map(format_location)).join(" and ");
            Err(Error::invalid(format!(
                "{} is in {locations}; choose with bundleName and moduleName",
                name.skill_name
            )))
        }
    }
}

/// The bundle that `query` is limited to, if any.
pub fn get_queried_bundle<'a>(query: &'a SkillQuery, caller: &'a Caller) -> Option<&'a str> {
    match &query.scope {
        SkillScope::Own => caller.principal().bundle(),
        SkillScope::Bundle(bundle) => Some(bundle),
        SkillScope::All | SkillScope::Usable => None,
    }
}

pub fn authorize_query(catalog: &Catalog, caller: &Caller, query: &SkillQuery) -> Result<()> {
    let caller = caller.principal();
    let authorizer = Authorizer::new(catalog, caller);
    if matches!(query.scope, SkillScope::Bundle(_) | SkillScope::All)
        && !authorizer.has_permission(MANAGE_SKILL_PRIVILEGE)
    {
        authorizer.require_permission(MANAGE_SKILL)?;
    }
    let accepted_users = [caller.uid, caller.account, DEFAULT_OPENHARMONY_USER].map(i64::from);
    match query.user_id.filter(|user| !accepted_users.contains(user)) {
        Some(user) => {
            Err(Code::UserNotFound.with_detail(format!("the caller is user {}, not {user}", caller.uid)))
        }
        None => Ok(()),
    }
}

pub fn list_skills(
    catalog: &Catalog,
    state_directory: &StateDirectory,
    caller: &Caller,
    query: &SkillQuery,
) -> Result<Vec<SkillInfo>> {
    let apps = match get_queried_bundle(query, caller) {
        None if matches!(query.scope, SkillScope::Own) => Vec::new(),
        bundle => select_apps(catalog, bundle)?,
    };
    let authorizer = Authorizer::new(catalog, caller);
    let skills = apps.iter().flat_map(|app| app.manifest.skills.iter().map(move |skill| (app, skill)));
    let mut visible_skills = skills.filter(|(app, skill)| match query.scope {
        SkillScope::Usable => authorizer.require_skill_access(app, skill).is_ok(),
        _ => authorizer.can_see_skill(app, skill),
    });
    let describe = |(app, skill): (&&Arc<App>, _)| describe_skill(app, skill, query.flags, state_directory);
    let Some((module_name, skill_name)) = &query.only else {
        return Ok(visible_skills.map(describe).collect());
    };
    let has_module = |app: &&Arc<App>| {
        app.manifest.modules.iter().any(|module| module.name == *module_name)
            || (app.manifest.plain && module_name.is_empty())
    };
    if !apps.iter().any(has_module) {
        return Err(Code::SkillModuleNotFound.with_detail(format!("there is no module {module_name:?}")));
    }
    let found = visible_skills.find(|(_, skill)| (&skill.module, &skill.name) == (module_name, skill_name));
    Ok(vec![describe(found.ok_or_else(|| create_skill_not_found_error(skill_name))?)])
}

/// The app named `bundle`, or every app.
fn select_apps<'a>(catalog: &'a Catalog, bundle: Option<&str>) -> Result<Vec<&'a Arc<App>>> {
    let Some(bundle) = bundle else { return Ok(catalog.apps().collect()) };
    match catalog.find_app(bundle) {
        Some(app) => Ok(vec![app]),
        None => Err(Code::SkillBundleNotFound.with_detail(format!("{bundle:?} is not installed"))),
    }
}

fn describe_skill(app: &App, skill: &Skill, flags: u32, state_directory: &StateDirectory) -> SkillInfo {
    let has_flag = |flag: SkillInfoFlag| flags & flag as u32 != 0;
    let module = app.manifest.modules.iter().find(|module| module.name == skill.module);
    SkillInfo {
        bundle_name: app.name().into(),
        module_name: skill.module.clone(),
        skill_name: skill.name.clone(),
        skill_type: app.manifest.plain.into(),
        skill_path: app.root(state_directory).join(&skill.directory).display().to_string(),
        ability_name: skill.ability.clone(),
        version_code: app.manifest.version_code,
        version: skill.version.clone(),
        visibility: skill.visibility,
        description: has_flag(SkillInfoFlag::WithDescription).then(|| skill.doc.description.clone()),
        src_entries: has_flag(SkillInfoFlag::WithSrcEntries).then(|| skill.src_entries.clone()),
        permissions: has_flag(SkillInfoFlag::WithPermissions).then(|| skill.permissions.clone()),
        request_permissions: has_flag(SkillInfoFlag::WithRequestPermissions)
            .then(|| module.map(|module| module.request_permissions.clone()).unwrap_or_default()),
        disable_model_invocation: skill.doc.disable_model_invocation,
    }
}
