//! Makes git treat a project's denied files as unchanged, where it would abort or stage their deletion.
//!
//! The supervisor gives git zeros in place of such a file, and a clean filter replaces those by the staged content.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use abilitykit_sandbox::git_config::{ConfigEntry, format_entries};
use abilitykit_sandbox::{Access, GuardRules};
use sha2::Digest;

use super::project::Project;
use super::settings::{GIT_ATTRIBUTES, GIT_IGNORE};

const FILTER_NAME: &str = "abilitykit-denied";

/// Adds the filter's files to `files`, which go into the private home that appears at `home`. Returns the entry
/// for `GIT_CONFIG_PARAMETERS` that applies them to this repository.
pub fn add_filter_files(
    project: &Project,
    guard: &GuardRules,
    home: &Path,
    files: &mut BTreeMap<PathBuf, String>,
) -> Option<(String, String)> {
    let git_directory = project.git_directories.first()?;
    let patterns = list_patterns(&project.root, guard);
    if patterns.is_empty() {
        return None;
    }
    let read_own =
        |name: &str| files.get(Path::new(name)).map(|text| format!("{text}\n")).unwrap_or_default();
    let (mut attributes, mut ignore) = (read_own(GIT_ATTRIBUTES), read_own(GIT_IGNORE));
    for pattern in &patterns {
        let quoted = pattern.replace('\\', r"\\").replace('"', "\\\"");
        let _ =
            writeln!(attributes, "\"{quoted}\" filter={FILTER_NAME}\n\"{quoted}/**\" filter={FILTER_NAME}");
        let _ = writeln!(ignore, "{pattern}");
    }
    // Commands with other policies share the private home.
    let directory = Path::new(".config/git")
        .join(super::private_directories::format_digest(sha2::Sha256::digest(patterns.join("\n"))));
    let get_visible_path = |name: &str| home.join(&directory).join(name).display().to_string();
    let create_entry = |section: &str, key: &str, value: String| ConfigEntry {
        section: section.into(),
        subsection: (section == "filter").then(|| FILTER_NAME.into()),
        key: key.into(),
        value: Some(value),
    };
    let config = format_entries(&[
        create_entry("core", "attributesfile", get_visible_path("attributes")),
        create_entry("core", "excludesfile", get_visible_path("ignore")),
        create_entry("filter", "clean", "git cat-file blob :0:%f".into()),
        create_entry("filter", "smudge", "cat".into()),
        create_entry("filter", "required", "true".into()),
    ]);
    files.extend(
        [("attributes", attributes), ("ignore", ignore), ("config", config)]
            .map(|(name, text)| (directory.join(name), text)),
    );
    Some((format!("includeIf.gitdir:{}.path", escape_wildcards(git_directory)), get_visible_path("config")))
}

/// In the syntax of `.gitignore`, and sorted.
fn list_patterns(root: &Path, guard: &GuardRules) -> Vec<String> {
    let hidden = guard.paths.iter().filter(|(_, access)| **access == Access::Hidden);
    let paths =
        hidden.filter_map(|(path, _)| Some(format!("/{}", escape_wildcards(path.strip_prefix(root).ok()?))));
    let prefix = globset::escape(&root.to_string_lossy());
    let globs = guard.hidden_patterns.iter().filter_map(|pattern| match pattern.split_once("/**/") {
        // The pattern starts above the project, and matches at any depth.
        Some((base, rest)) if Path::new(&prefix).starts_with(Path::new("/").join(base)) => {
            Some(format!("/**/{rest}"))
        }
        _ => pattern.strip_prefix(&prefix).filter(|rest| rest.starts_with('/')).map(Into::into),
    });
    let mut patterns: Vec<_> = paths.chain(globs).filter(|pattern| !pattern.contains('\n')).collect();
    patterns.sort();
    patterns
}

fn escape_wildcards(path: &Path) -> String {
    path.to_string_lossy()
        .chars()
        .flat_map(|character| r"\*?[ ".contains(character).then_some('\\').into_iter().chain([character]))
        .collect()
}
