//! A module's `skillProfiles`.

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit::model::skill::Visibility;

use crate::document::Node;
use crate::layout::{SKILL_NAME_RULE, is_skill_name};
use crate::manifest::{AbilityKind, Module, Skill};
use crate::project::Project;
use crate::skill_md::{self, SkillMd};

pub fn read_skills(project: &mut Project, module: &Module, manifest: &Node) {
    let main_element = manifest.value["mainElement"].as_str().unwrap_or_default();
    let profiles = project.record_error(manifest.get("skillProfiles").items()).unwrap_or_default();
    for profile in &profiles {
        let skill = read_skill(project, module, main_element, profile);
        project.record_error(skill);
    }

    let skills = module.directory.join("skills");
    let directories = project.root.join(&skills).read_dir().into_iter().flatten().flatten();
    for entry in directories.filter(|entry| entry.path().join(skill_md::FILE_NAME).exists()) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !profiles.iter().any(|profile| profile.value["name"] == name) {
            let message = format!(
                "{} is not listed in skillProfiles, so it is not installed",
                skills.join(name).display()
            );
            project
                .add_diagnostic(|| manifest.create_diagnostic("/skillProfiles", Severity::Warning, message));
        }
    }
}

fn read_skill(
    project: &mut Project,
    module: &Module,
    main_element: &str,
    profile: &Node,
) -> Result<(), Diagnostic> {
    let name_node = profile.get("name");
    let name = name_node.text()?;
    if !name.is_ascii() || !is_skill_name(name) {
        return Err(name_node.must(SKILL_NAME_RULE));
    }
    if project.manifest.skills.iter().any(|other| other.module == module.name && other.name == name) {
        return Err(name_node.must("differ from the module's other skills'"));
    }
    let directory = module.directory.join("skills").join(name);
    let file = directory.join(skill_md::FILE_NAME);
    if !project.root.join(&file).exists() {
        return Err(name_node
            .must(&format!("equal the skill's directory name, but {} does not exist", file.display())));
    }
    let SkillMd { name_error, doc, examples, .. } = project.read_skill_md(&directory, name)?;
    // A device does not register such a skill.
    name_error.map_or(Ok(()), Err)?;

    let src_entries = profile.get("srcEntries");
    let entries: Vec<_> = src_entries
        .items()?
        .iter()
        .map(|entry| project.resolve_source_file(module, entry))
        .collect::<Result<_, _>>()
        .map_err(|error| Diagnostic {
            message: format!("{}; such paths begin ../../skills/{name}/", error.message),
            ..error
        })?;
    let ability = profile.get("abilityName").get_optional_text()?.unwrap_or(main_element);
    let can_host = |kind| matches!(kind, AbilityKind::Ui | AbilityKind::Service);
    if !ability.is_empty()
        && !module.abilities.iter().any(|candidate| candidate.name == ability && can_host(candidate.kind))
    {
        let message =
            format!("the module has no UIAbility or service named {ability}; the skill runs without one");
        project.add_diagnostic(|| profile.create_diagnostic("/abilityName", Severity::Warning, message));
    }
    if entries.is_empty() {
        project.add_diagnostic(|| {
            src_entries.create_diagnostic(
                "",
                Severity::Warning,
                "srcEntries lists no script, so there is nothing to call",
            )
        });
    }
    let visibility = profile.get("visibility");
    let skill = Skill {
        name: name.into(),
        module: module.name.clone(),
        ability: ability.into(),
        src_entries: src_entries.texts()?,
        version: profile.get("version").get_optional_text()?.unwrap_or_default().into(),
        permissions: profile.get("permissions").texts()?,
        visibility: serde_json::from_value::<Option<Visibility>>(visibility.value.clone())
            .map_err(|_| visibility.must("be \"private\", \"system\" or \"public\""))?
            .unwrap_or_default(),
        directory,
        entries,
        doc,
    };
    project.add_skill(skill, examples);
    Ok(())
}
