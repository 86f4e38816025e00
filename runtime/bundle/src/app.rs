//! Finds an app's modules and reads their manifests.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit::model::permission;

use crate::cards::read_cards;
use crate::document::Node;
use crate::layout::{APP_MANIFEST, MAX_NAME_BYTES, MODULE_MANIFEST, is_valid_name, list_modules};
use crate::manifest::{Ability, AbilityKind, Module};
use crate::project::Project;
use crate::skills::read_skills;

const MODULE_LIST_KEYS: [&str; 4] =
    ["abilities", "extensionAbilities", "requestPermissions", "skillProfiles"];
const STRING_RESOURCES_FILE: &str = "resources/base/element/string.json";
/// Enough for `products/<device>/<module>/src/main/module.json5` and one level more.
const MAX_MODULE_DEPTH: usize = 7;

type StringResources = HashMap<String, String>;

pub fn read_app(project: &mut Project) -> Result<(), Diagnostic> {
    let document = project.read_document(APP_MANIFEST.as_ref())?;
    let app = document.root().get("app");
    let strings = read_strings(project, "AppScope".as_ref(), &StringResources::new());
    project.manifest.bundle_name = read_name(&app.get("bundleName"))?;
    project.manifest.label = resolve_string_resource(project, &app.get("label"), &strings);
    project.manifest.version_name =
        project.record_error(app.get("versionName").get_optional_text()).flatten().unwrap_or_default().into();
    let code = app.get("versionCode");
    let number =
        code.value.as_u64().and_then(|code| code.try_into().ok()).or(code.value.is_null().then_some(0));
    project.manifest.version_code =
        project.record_error(number.ok_or_else(|| code.must("be a whole number"))).unwrap_or(0);

    let manifests = find_module_manifests(project);
    if manifests.is_empty() {
        return Err(app
            .error(format!("the app has no module; add entry/{MODULE_MANIFEST}, and not behind a symlink")));
    }
    let mut are_all_modules_valid = true;
    for file in manifests {
        let module = read_module(project, &file, &strings);
        are_all_modules_valid &= project.record_error(module).is_some();
    }
    // Libraries alone must not replace an app whose own module has a typo.
    if !are_all_modules_valid
        && project.manifest.abilities().next().is_none()
        && project.manifest.skills.is_empty()
    {
        project.manifest.modules.clear();
    }
    Ok(())
}

/// The first of two modules with the same name is used, so listed modules come first, then the outermost.
fn find_module_manifests(project: &Project) -> Vec<PathBuf> {
    let listed = list_modules(&project.root);
    let is_source = |entry: &walkdir::DirEntry| {
        let (name, path) = (entry.file_name().to_string_lossy(), entry.path());
        let is_excluded = name.starts_with('.')
            || ["node_modules", "oh_modules", "build"].contains(&&*name)
            || (entry.file_type().is_dir() && path.join(APP_MANIFEST).exists());
        entry.depth() == 0 || !is_excluded || listed.iter().any(|module| module.starts_with(path))
    };
    let walk = walkdir::WalkDir::new(&project.root).max_depth(MAX_MODULE_DEPTH).sort_by_file_name();
    let found = walk.into_iter().filter_entry(is_source).flatten();
    let mut found: Vec<_> = found.filter(|entry| entry.path().ends_with(MODULE_MANIFEST)).collect();
    found.sort_by_key(|entry| {
        (!listed.iter().any(|module| module.join(MODULE_MANIFEST) == entry.path()), entry.depth())
    });
    found
        .iter()
        .map(|entry| entry.path().strip_prefix(&project.root).unwrap_or(entry.path()).to_owned())
        .collect()
}

fn read_module(project: &mut Project, file: &Path, app_strings: &StringResources) -> Result<(), Diagnostic> {
    let document = project.read_document(file)?;
    let node = document.root().get("module");
    let directory = file.ancestors().nth(3).unwrap_or(file).to_owned();
    let mut module = Module { name: read_name(&node.get("name"))?, directory, ..Module::default() };
    if let Some(other) = project.manifest.modules.iter().find(|other| other.name == module.name) {
        let other = other.directory.display();
        return Err(node
            .get("name")
            .must(&format!("differ from that of the module in {other}; this one is left out")));
    }
    module.device_types = project.record_error(node.get("deviceTypes").texts()).unwrap_or_default();
    // Skills run without an AbilityStage, so a missing file is not an error.
    module.stage = project.resolve_source_file(&module, &node.get("srcEntry")).ok();
    for permission in project.record_error(node.get("requestPermissions").items()).unwrap_or_default() {
        let Some(name) = project.record_error(permission.get("name").text()) else { continue };
        project.check_spelling(&permission.get("name"), name, &permission::KNOWN);
        module.request_permissions.push(name.into());
    }
    for key in node.value.as_object().into_iter().flat_map(|keys| keys.keys()) {
        project.check_spelling(&node.get(key), key, &MODULE_LIST_KEYS);
    }

    let strings = read_strings(project, &module.get_main_directory(), app_strings);
    for (key, is_extension) in [("abilities", false), ("extensionAbilities", true)] {
        for declaration in project.record_error(node.get(key).items()).unwrap_or_default() {
            let ability = read_ability(project, &module, &declaration, is_extension, &strings);
            let Some(ability) = project.record_error(ability) else { continue };
            if ability.kind == AbilityKind::Agent {
                read_cards(project, &module, &ability, &declaration);
            }
            module.abilities.push(ability);
        }
    }
    read_skills(project, &module, &node);
    project.manifest.modules.push(module);
    Ok(())
}

fn read_ability(
    project: &mut Project,
    module: &Module,
    node: &Node,
    is_extension: bool,
    strings: &StringResources,
) -> Result<Ability, Diagnostic> {
    let name = node.get("name").text()?.to_owned();
    if module.abilities.iter().any(|other| other.name == name) {
        return Err(node.get("name").must("differ from the module's other abilities'; this one is left out"));
    }
    let kind = match is_extension.then(|| node.get("type").text()).transpose()? {
        None => AbilityKind::Ui,
        Some("agent") => AbilityKind::Agent,
        Some("service") => AbilityKind::Service,
        Some(_) => AbilityKind::OtherExtension,
    };
    let entry = project.resolve_source_file(module, &node.get("srcEntry"));
    // Other kinds of ability never start, or start without their script.
    let is_daemon = is_served_by_daemon(node)?;
    let entry = if is_daemon {
        None
    } else if matches!(kind, AbilityKind::Agent | AbilityKind::Service) {
        project.record_error(entry)
    } else {
        entry.ok()
    };
    let (exported, permissions) = match (node.get("exported").flag(), node.get("permissions").texts()) {
        (Err(first), Err(second)) => {
            project.add_diagnostic(|| first);
            return Err(second);
        }
        (exported, permissions) => (exported?, permissions?),
    };
    Ok(Ability {
        exported,
        permissions,
        entry,
        is_daemon,
        label: resolve_string_resource(project, &node.get("label"), strings),
        description: resolve_string_resource(project, &node.get("description"), strings),
        name,
        kind,
    })
}

/// Whether the ability's metadata has `{ name: "abilitykit.host", value: "daemon" }`.
fn is_served_by_daemon(ability: &Node) -> Result<bool, Diagnostic> {
    let metadata = ability.get("metadata").items().unwrap_or_default();
    match metadata.iter().find(|item| item.value["name"] == "abilitykit.host") {
        Some(item) if item.value["value"] != "daemon" => Err(item.get("value").must(r#"be "daemon""#)),
        item => Ok(item.is_some()),
    }
}

fn read_strings(project: &mut Project, directory: &Path, inherited: &StringResources) -> StringResources {
    let (file, mut strings) = (directory.join(STRING_RESOURCES_FILE), inherited.clone());
    let document = project.root.join(&file).exists().then(|| project.read_document(&file));
    let document = document.and_then(|document| project.record_error(document));
    for item in document.iter().filter_map(|document| document.value["string"].as_array()).flatten() {
        strings.extend(
            item["name"]
                .as_str()
                .zip(item["value"].as_str())
                .map(|(name, value)| (name.into(), value.into())),
        );
    }
    strings
}

fn resolve_string_resource(project: &mut Project, node: &Node, strings: &StringResources) -> String {
    let text = node.value.as_str().unwrap_or_default();
    let Some(key) = text.strip_prefix("$string:") else { return text.into() };
    strings.get(key).cloned().unwrap_or_else(|| {
        project.add_diagnostic(|| {
            node.create_diagnostic(
                "",
                Severity::Warning,
                format!("{text} is not defined; add it to {STRING_RESOURCES_FILE}"),
            )
        });
        text.into()
    })
}

fn read_name(node: &Node) -> Result<String, Diagnostic> {
    let rule =
        format!("start with a letter, and have at most {MAX_NAME_BYTES} letters, digits, '.', '_' and '-'");
    Some(node.text()?).filter(|text| is_valid_name(text)).map(str::to_owned).ok_or_else(|| node.must(&rule))
}
