//! What a host is told about a new instance, including the ability's `context`.

use std::path::{Path, PathBuf};

use abilitykit::model::want::Want;
use abilitykit::wire::protocol::{Instance, SkillScripts};
use serde_json::{Value, json};

use super::target::{ConnectionTarget, LocalTarget, TargetRole};
use crate::ids::InstanceId;
use crate::state_directory::StateDirectory;

/// `data_directory` is unused for a remote target.
pub fn describe_instance(
    id: InstanceId,
    target: &ConnectionTarget,
    want: &Want,
    state_directory: &StateDirectory,
    data_directory: &Path,
) -> Instance {
    let mut instance = Instance {
        id: id.0,
        kind: target.kind(),
        entry: None,
        want: want.clone(),
        element: target.to_element_name(),
        files_dir: PathBuf::new(),
        context: Value::Null,
    };
    if let Some(target) = target.as_local() {
        let root = target.app.root(state_directory);
        instance.entry =
            target.ability().and_then(|ability| ability.entry.as_ref()).map(|entry| root.join(entry));
        instance.files_dir = data_directory.join("files");
        instance.context = build_context(target, &root, data_directory);
    }
    instance
}

pub fn list_skill_scripts(
    target: &ConnectionTarget,
    state_directory: &StateDirectory,
) -> Option<SkillScripts> {
    let target = target.as_local()?;
    let (skill, root) = (target.skill()?, target.app.root(state_directory));
    Some(SkillScripts {
        name: skill.name.clone(),
        directory: root.join(&skill.directory),
        entries: skill.entries.iter().map(|entry| root.join(entry)).collect(),
    })
}

fn build_context(target: &LocalTarget, root: &Path, data_directory: &Path) -> Value {
    let (manifest, module, ability) = (&target.app.manifest, target.module(), target.ability());
    let get_data_path = |name: &str| data_directory.join(name).display().to_string();
    let application = json!({
        "name": manifest.bundle_name,
        "label": manifest.label,
        "versionCode": manifest.version_code,
        "versionName": manifest.version_name,
        "systemApp": target.app.rights.system,
        "appIndex": target.clone,
        "codePath": root.display().to_string(),
    });
    let mut context = json!({
        "applicationInfo": application,
        "currentHapModuleInfo": {
            "name": module.name,
            "deviceTypes": module.device_types,
            "srcEntry": module.stage,
        },
        "config": { "language": "en-US" },
        "bundleCodeDir": root.display().to_string(),
        "resourceDir": root.join(&module.directory).join("src/main/resources/resfile").display().to_string(),
        "filesDir": get_data_path("files"),
        "cacheDir": get_data_path("cache"),
        "tempDir": get_data_path("temp"),
        "databaseDir": get_data_path("database"),
        "preferencesDir": get_data_path("preferences"),
    });
    context[if target.skill().is_some() { "abilityInfo" } else { "extensionAbilityInfo" }] = json!({
        "bundleName": manifest.bundle_name,
        "moduleName": module.name,
        "name": target.ability_name(),
        "label": ability.map_or("", |ability| &ability.label),
        "description": ability.map_or("", |ability| &ability.description),
        "exported": ability.is_some_and(|ability| ability.exported),
        "permissions": ability.map_or(&[][..], |ability| &ability.permissions),
        "applicationInfo": application,
    });
    if let TargetRole::Agent(card) = &target.role {
        context["agentCard"] = card.as_value().clone();
    }
    context
}
