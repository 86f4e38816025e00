//! The files and names of a project's layout.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::document::Document;

pub const APP_MANIFEST: &str = "AppScope/app.json5";
pub const MODULE_MANIFEST: &str = "src/main/module.json5";
pub const MAX_NAME_BYTES: usize = 128;
/// Of an instruction-only skill's directory, below the one that is installed.
pub const MAX_SKILL_DEPTH: usize = 4;
const MAX_SKILL_NAME_CHARACTERS: usize = 64;
pub const SKILL_NAME_RULE: &str =
    "be lowercase letters and digits joined by single hyphens, at most 64 characters";

/// Directories of version control and the IDE, which are not part of an app.
pub fn is_ignored(name: &OsStr) -> bool {
    [".git", ".hg", ".svn", ".hvigor", ".idea"].iter().any(|ignored| name == *ignored)
}

/// Directories that are not searched for instruction-only skills.
pub fn is_outside_skill_search(name: &OsStr) -> bool {
    is_ignored(name) || name == "node_modules"
}

/// The directories that a project's `build-profile.json5` names as modules.
pub fn list_modules(project: &Path) -> Vec<PathBuf> {
    let Ok(profile) = Document::read(project, "build-profile.json5".as_ref()) else { return Vec::new() };
    let modules = profile.value["modules"].as_array().into_iter().flatten();
    modules.filter_map(|module| Some(project.join(module["srcPath"].as_str()?))).collect()
}

/// Bundle and module names are used as directory names.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

pub fn is_skill_name(name: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase());
    name.chars().count() <= MAX_SKILL_NAME_CHARACTERS && name.split('-').all(is_word)
}
