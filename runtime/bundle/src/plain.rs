//! A directory of instruction-only Agent Skills, which has no manifest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit::model::skill::Visibility;
use abilitykit::model::{Error, Result};

use crate::layout::{
    APP_MANIFEST, MAX_SKILL_DEPTH, MODULE_MANIFEST, SKILL_NAME_RULE, is_outside_skill_search, is_skill_name,
};
use crate::manifest::Skill;
use crate::project::Project;
use crate::skill_md::{self, SkillMd};
use crate::skipped_skills::report_skipped_skills;

pub fn read_plain_skills(project: &mut Project) -> Result<()> {
    let directories = find_skill_directories(project);
    report_skipped_skills(project, &directories);
    if directories.is_empty() {
        let root = project.root.display();
        let warnings: String = project.diagnostics.iter().map(|warning| format!("\n{warning}")).collect();
        return Err(Error::invalid(format!(
            "{root} is no app project, having no AppScope/app.json5, and holds no SKILL.md{warnings}"
        )));
    }
    project.manifest.plain = true;
    project.manifest.bundle_name = derive_bundle_name(project);
    let mut names = HashSet::new();
    let get_name =
        |directory| project.root.join(directory).file_name().unwrap_or_default().display().to_string();
    let directory_names: Vec<_> = directories.iter().map(get_name).collect();
    for (directory, directory_name) in directories.into_iter().zip(&directory_names) {
        let file = directory.join(skill_md::FILE_NAME);
        let create_diagnostic =
            |severity, message| Diagnostic { severity, file: file.clone(), line: 1, column: 1, message };
        if let Some(app) = find_enclosing_app(&project.root.join(&directory)) {
            project.add_diagnostic(|| {
                create_diagnostic(
                    Severity::Error,
                    format!("it is part of an app; give that project's directory, {}", app.display()),
                )
            });
            continue;
        }
        let read = project.read_skill_md(&directory, directory_name);
        let Some(SkillMd { name, name_error, doc, examples }) = project.record_error(read) else { continue };
        // A copied SKILL.md that was not edited must not take the name of its original.
        let is_available =
            |name: &String| is_skill_name(name) && !names.contains(name) && !directory_names.contains(name);
        let name = name.filter(|name| name == directory_name || is_available(name));
        let name = name.unwrap_or_else(|| directory_name.clone());
        if !names.insert(name.clone()) {
            project.add_diagnostic(|| {
                create_diagnostic(Severity::Error, format!("another skill here is named {name}; rename one"))
            });
            continue;
        }
        if let Some(error) = name_error {
            let message = format!("{}; the skill is installed as {name:?}", error.message);
            project.add_diagnostic(|| Diagnostic { severity: Severity::Warning, message, ..error });
        }
        if !is_skill_name(&name) {
            project.add_diagnostic(|| {
                create_diagnostic(Severity::Warning, format!("a skill's name should {SKILL_NAME_RULE}"))
            });
        }
        project.add_skill(
            Skill { name, directory, doc, visibility: Visibility::Public, ..Skill::default() },
            examples,
        );
    }
    Ok(())
}

/// Follows symlinks, visits each directory once, and does not descend into a skill.
fn find_skill_directories(project: &Project) -> Vec<PathBuf> {
    let (mut visited, mut directories, mut aliases) = (HashSet::new(), Vec::new(), Vec::new());
    let mut walk = walkdir::WalkDir::new(&project.root)
        .follow_links(true)
        .max_depth(MAX_SKILL_DEPTH)
        .sort_by_file_name()
        .into_iter();
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
        let Ok(canonical_path) = entry.path().canonicalize() else { continue };
        let is_skill = canonical_path.join(skill_md::FILE_NAME).exists();
        // A link under another name counts only if the skill is not found under its own.
        let is_alias = is_skill && canonical_path.starts_with(&project.root) && entry.path_is_symlink();
        let is_excluded = entry.depth() > 0 && is_outside_skill_search(entry.file_name());
        aliases.extend(is_alias.then(|| (canonical_path.clone(), entry.path().to_owned())));
        let is_new = !is_alias && !is_excluded && visited.insert(canonical_path);
        if is_new && is_skill {
            directories.push(entry.into_path());
        }
        if is_skill || !is_new {
            walk.skip_current_dir();
        }
    }
    directories.extend(
        aliases
            .into_iter()
            .filter(|(canonical_path, _)| visited.insert(canonical_path.clone()))
            .map(|(_, link)| link),
    );
    directories.iter().flat_map(|path| path.strip_prefix(&project.root)).map(PathBuf::from).collect()
}

/// `skills.<directory>`, where a directory named `skills` takes its parent's name.
fn derive_bundle_name(project: &Project) -> String {
    let directory_name =
        project.root.iter().rev().find(|name| *name != "skills").unwrap_or_default().to_string_lossy();
    let words: Vec<_> = directory_name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(8)
        .collect();
    let name = words.join("-");
    format!("skills.{}", if name.is_empty() { "local" } else { &name[..name.len().min(64)] })
}

/// An app's skill that was read as an instruction-only one would be installed without its script.
fn find_enclosing_app(skill: &Path) -> Option<&Path> {
    let module = skill.ancestors().find(|directory| directory.join(MODULE_MANIFEST).exists())?;
    module.ancestors().find(|directory| directory.join(APP_MANIFEST).exists())
}
