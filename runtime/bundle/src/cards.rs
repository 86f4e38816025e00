//! The agent cards in an ability's profiles.

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit::model::card::{Card, MAX_CARDS_PER_BUNDLE};
use serde_json::{Value, json};

use crate::document::Node;
use crate::manifest::{Ability, Module};
use crate::project::Project;
use crate::spelling::suggest_name;

const METADATA_NAME: &str = "ohos.extension.agent";

pub fn read_cards(project: &mut Project, module: &Module, ability: &Ability, declaration: &Node) {
    let metadata = project.record_error(declaration.get("metadata").items()).unwrap_or_default();
    for name in metadata.iter().map(|item| item.get("name")) {
        project.check_spelling(&name, name.value.as_str().unwrap_or_default(), &[METADATA_NAME]);
    }
    if metadata.iter().all(|item| item.value["name"] != METADATA_NAME) {
        warn_of_unread_profiles(project, &metadata);
    }
    for item in metadata.iter().filter(|item| item.value["name"] == METADATA_NAME) {
        let result = read_profile(project, module, ability, &item.get("resource"));
        project.record_error(result);
    }
}

/// An agent without cards installs, but nothing can connect to it.
fn warn_of_unread_profiles(project: &mut Project, metadata: &[Node]) {
    for item in metadata {
        let [name, resource] = ["name", "resource"].map(|key| item.value[key].as_str().unwrap_or_default());
        // A misspelt name has a warning already.
        if resource.starts_with("$profile:") && suggest_name(name, &[METADATA_NAME]).is_none() {
            let message = format!(
                "the agent has no card, because {resource} is under '{name}'; rename that to '{METADATA_NAME}'"
            );
            project.add_diagnostic(|| item.create_diagnostic("/name", Severity::Warning, message));
        }
    }
}

fn read_profile(
    project: &mut Project,
    module: &Module,
    ability: &Ability,
    resource: &Node,
) -> Result<(), Diagnostic> {
    let name = resource.text()?.strip_prefix("$profile:").filter(|name| !name.contains('/'));
    let name =
        name.ok_or_else(|| resource.must("be \"$profile:NAME\", for resources/base/profile/NAME.json"))?;
    let file = module.get_main_directory().join(format!("resources/base/profile/{name}.json"));
    if !project.root.join(&file).exists() {
        return Err(resource.must(&format!("name a profile, but {} does not exist", file.display())));
    }
    let profile = project.read_document(&file)?;
    let list = profile.root().get("agentCards");
    if !list.value.is_array() {
        return Err(list.must("be an array of cards"));
    }
    list.items()?.iter().try_for_each(|node| read_card(project, module, ability, node))
}

fn read_card(
    project: &mut Project,
    module: &Module,
    ability: &Ability,
    node: &Node,
) -> Result<(), Diagnostic> {
    let mut value = node.value.clone();
    if let Some(card) = value.as_object_mut() {
        fill_app_info(project, card.entry("appInfo").or_insert(Value::Null), module, ability);
    }
    let mut field_errors = Vec::new();
    let card = Card::from_package(value, &mut field_errors);
    let card = match card {
        Ok(card) => card,
        Err(first) => {
            for error in [first].into_iter().chain(field_errors) {
                project.add_diagnostic(|| {
                    node.create_diagnostic(
                        &error.field,
                        Severity::Error,
                        format!("{error}; the card is skipped"),
                    )
                });
            }
            return Ok(());
        }
    };
    for error in field_errors {
        project.add_diagnostic(|| {
            node.create_diagnostic(&error.field, Severity::Warning, format!("{error}; it is left out"))
        });
    }
    if let Err(error) = card.require_semver() {
        project.add_diagnostic(|| {
            node.create_diagnostic(
                "/version",
                Severity::Warning,
                format!("{}, so it cannot be compared with an update's", error.detail),
            )
        });
    }
    if let Some(duplicate) =
        project.cards.iter().position(|duplicate| duplicate.agent_id() == card.agent_id())
    {
        project.cards.remove(duplicate);
        project.add_diagnostic(|| {
            node.create_diagnostic(
                "/agentId",
                Severity::Warning,
                "an earlier card has this agentId and is replaced",
            )
        });
    }
    if project.cards.len() >= MAX_CARDS_PER_BUNDLE {
        return Err(
            node.error(format!("an app has at most {MAX_CARDS_PER_BUNDLE} cards; the rest are skipped"))
        );
    }
    project.cards.push(card);
    Ok(())
}

/// The manifest determines the card's owner, overriding the card's own `appInfo`.
fn fill_app_info(project: &Project, info: &mut Value, module: &Module, ability: &Ability) {
    if !info.is_object() {
        *info = json!({});
    }
    info["bundleName"] = json!(project.manifest.bundle_name);
    info["moduleName"] = json!(module.name);
    info["abilityName"] = json!(ability.name);
    let listed = info["deviceTypes"].as_array().into_iter().flatten();
    let shared: Vec<_> =
        listed.filter(|kind| module.device_types.iter().any(|module_type| *kind == module_type)).collect();
    info["deviceTypes"] = if shared.is_empty() { json!(module.device_types) } else { json!(shared) };
}
