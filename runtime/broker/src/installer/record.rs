//! Computes an app's new record from its project and its previous record.

use std::collections::BTreeSet;
use std::sync::Arc;

use abilitykit::model::bundle::{Diagnostic, InstallOptions, InstallReport, Severity};
use abilitykit::model::card::CardType;
use abilitykit::model::permission::{self, EXEC_CLI_TOOL};
use abilitykit_bundle::Project;

use super::staging::StagedProject;
use crate::registry::{App, Catalog, Fingerprint, Mutation};
use crate::state_directory::StateDirectory;

#[derive(Clone, Copy, PartialEq)]
enum GrantPolicy {
    Requested,
    /// An app that can write to its linked project must not gain a permission by editing it.
    NothingNew,
}

/// Adding a clone does not change how the app was installed.
pub fn inherit_options_for_clone(
    options: &mut InstallOptions,
    catalog: &Catalog,
    state_directory: &StateDirectory,
) {
    let Ok(root) = options.project.canonicalize() else { return };
    for app in catalog.apps().filter(|app| app.source == root) {
        options.link |= app.linked.is_some();
        options.network_env = app.network_env.clone();
        for (module, file) in &app.mocks {
            options.mocks.entry(module.clone()).or_insert_with(|| app.root(state_directory).join(file));
        }
    }
}

pub fn prepare_install(staged: StagedProject, catalog: &Catalog) -> (Mutation, InstallReport) {
    let StagedProject { mut project, options, bundle_directory, fingerprint, linked_skills } = staged;
    project.manifest.bundle_name = allocate_bundle_name(&project, catalog);
    let previous = catalog.find_app(&project.manifest.bundle_name);
    let replaced = previous.map(|app| app.source.clone()).filter(|source| *source != project.root);
    let mut app = previous.map(|app| App::clone(app)).unwrap_or_default();
    let was_system = app.rights.system;
    app.source = project.root.clone();
    app.linked = options.link.then(|| project.root.clone());
    (app.bundle_directory, app.fingerprint, app.linked_skills) =
        (bundle_directory, fingerprint, linked_skills);
    (app.mocks, app.network_env) = (options.mocks, options.network_env);
    app.node = options.node.or(app.node);
    app.expires = options.expires.or(options.clone.and(app.expires));
    app.clones.extend(options.clone);
    app.rights.system = options.system || (options.clone.is_some() && was_system);
    if was_system && !app.rights.system {
        app.rights.permissions.retain(|name| permission::is_ordinary(name));
    }
    let (mutation, report) = apply_project(app, project, GrantPolicy::Requested);
    (mutation, InstallReport { replaced, ..report })
}

pub fn prepare_reload(app: &App, project: Project, fingerprint: Fingerprint) -> Mutation {
    apply_project(App { fingerprint, ..app.clone() }, project, GrantPolicy::NothingNew).0
}

/// A directory of instruction-only skills has no bundle name of its own, and must not replace another's.
fn allocate_bundle_name(project: &Project, catalog: &Catalog) -> String {
    let name = &project.manifest.bundle_name;
    if !project.manifest.plain {
        return name.clone();
    }
    if let Some(app) = catalog.apps().find(|app| app.manifest.plain && app.source == project.root) {
        return app.name().into();
    }
    let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    candidates.find(|name| catalog.find_app(name).is_none()).unwrap_or_default()
}

fn apply_project(mut app: App, project: Project, policy: GrantPolicy) -> (Mutation, InstallReport) {
    let Project { manifest, mut cards, mut diagnostics, .. } = project;
    let mut add_error = |message| {
        let file = "AppScope/app.json5".into();
        diagnostics.push(Diagnostic { severity: Severity::Error, file, line: 1, column: 1, message });
    };
    for card in cards.extract_if(.., |card| card.card_type() == CardType::LowCode && !app.rights.system) {
        add_error(format!("card {:?} is skipped: LOW_CODE cards need --system", card.agent_id()));
    }
    if manifest.requires_node() && app.node.is_none() {
        add_error("its JavaScript abilities cannot start, as node is not on PATH; install Node.js, and the app again".into());
    }
    let requested: BTreeSet<_> = manifest.requested_permissions().cloned().collect();
    reconcile_permissions(&mut app, &requested, policy);
    app.first_error =
        diagnostics.iter().find(|diagnostic| diagnostic.severity == Severity::Error).map(ToString::to_string);
    app.manifest = Arc::new(manifest);
    let report = InstallReport {
        bundle_name: app.name().into(),
        replaced: None,
        cards: cards.iter().map(|card| card.agent_id().into()).collect(),
        kept_cards: Vec::new(),
        skills: app.manifest.skills.iter().map(|skill| skill.name.clone()).collect(),
        granted: app.rights.permissions.iter().cloned().collect(),
        not_granted: requested.difference(&app.rights.permissions).cloned().collect(),
        diagnostics,
    };
    (Mutation::PutApp { app: Arc::new(app), package_cards: cards }, report)
}

/// `app` still has its previous manifest.
fn reconcile_permissions(app: &mut App, requested: &BTreeSet<String>, policy: GrantPolicy) {
    let App { manifest, rights, suspended, revoked, .. } = app;
    let dropped = manifest.requested_permissions().filter(|name| !requested.contains(*name));
    suspended.extend(dropped.filter_map(|name| rights.permissions.take(name)));
    let is_grantable = |name: &&String| match policy {
        GrantPolicy::Requested => rights.system || permission::is_ordinary(name),
        GrantPolicy::NothingNew => suspended.contains(*name),
    };
    let granted: Vec<_> = requested.difference(revoked).filter(is_grantable).cloned().collect();
    rights.permissions.extend(granted);
    rights.permissions.retain(|name| rights.system || name != EXEC_CLI_TOOL);
    suspended.retain(|name| policy == GrantPolicy::NothingNew && !requested.contains(name));
}
