//! The bounded list and the summary of a change set.

use std::borrow::Cow;
use std::collections::BTreeMap;

use abilitykit::model::changes::{Change, ChangeKind, ChangeReport, UnsavedPath};

use super::change_set::ChangeSet;

/// A directory with more changes than this is one line of a summary.
const MAX_UNGROUPED_CHANGES: usize = 5;
/// For each of a summary's three parts.
const MAX_SUMMARY_LINES: usize = 12;

/// Files and directories that build tools, package managers and CI services execute.
const EXECUTED_NAMES: &[&str] = &[
    ".buildkite",
    ".cargo",
    ".ci",
    ".circleci",
    ".devcontainer",
    ".envrc",
    ".githooks",
    ".github",
    ".gitlab-ci.yml",
    ".husky",
    ".npmrc",
    ".pnpmfile.cjs",
    ".pre-commit-config.yaml",
    ".travis.yml",
    ".yarnrc.yml",
    "BUILD",
    "BUILD.bazel",
    "CMakeLists.txt",
    "Cargo.toml",
    "Dockerfile",
    "GNUmakefile",
    "Gemfile",
    "Jenkinsfile",
    "Justfile",
    "Makefile",
    "Rakefile",
    "azure-pipelines.yml",
    "build.rs",
    "compose.yaml",
    "composer.json",
    "configure",
    "conftest.py",
    "docker-compose.yml",
    "flake.nix",
    "gradlew",
    "hvigorfile.ts",
    "justfile",
    "makefile",
    "meson.build",
    "mvnw",
    "noxfile.py",
    "oh-package.json5",
    "package.json",
    "pom.xml",
    "pyproject.toml",
    "setup.py",
    "tox.ini",
];
const EXECUTED_SUFFIXES: &[&str] = &[
    ".sh",
    ".mk",
    ".cmake",
    ".gradle",
    ".gradle.kts",
    ".config.js",
    ".config.cjs",
    ".config.mjs",
    ".config.ts",
];
/// Directories that tools fill, where thousands of files may have the names above.
const GENERATED_DIRECTORIES: &[&str] =
    &[".git", ".venv", "CMakeFiles", "__pycache__", "node_modules", "oh_modules", "site-packages", "target"];

/// What a reviewer should see first is least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    RunsLater,
    Ordinary,
    Generated,
}

pub fn get_rank(path: &str) -> Rank {
    if path.split('/').any(|name| GENERATED_DIRECTORIES.contains(&name)) {
        Rank::Generated
    } else if path.split('/').any(|name| EXECUTED_NAMES.contains(&name))
        || EXECUTED_SUFFIXES.iter().any(|suffix| path.ends_with(suffix))
    {
        Rank::RunsLater
    } else {
        Rank::Ordinary
    }
}

/// Quotes a path as git does, if it could otherwise pass for more than one line.
pub fn quote_path(path: &str) -> Cow<'_, str> {
    if !path.contains(|c: char| c.is_control() || c == '"' || c == '\\') {
        return path.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect(),
        _ => c.into(),
    };
    format!("\"{}\"", path.chars().map(escape).collect::<String>()).into()
}

pub fn list_unsaved_paths(set: &ChangeSet) -> Vec<UnsavedPath> {
    let gaps = set.gaps.iter().filter_map(|gap| Some((&*gap.path, gap.content.err()?)));
    let files = set.entries.iter().filter_map(|entry| Some((entry.path(), entry.get_unsaved_reason()?)));
    gaps.chain(files).map(|(path, reason)| UnsavedPath { path: set.format_path(path), reason }).collect()
}

/// Each list in the report has at most `max_length` items.
pub fn create_report(set: &ChangeSet, mut unsaved: Vec<UnsavedPath>, max_length: usize) -> ChangeReport {
    let mut changes: Vec<_> = (set.entries.iter())
        .filter_map(|entry| Some(Change { path: set.format_path(entry.path()), kind: entry.get_kind()? }))
        .collect();
    let summary = format_summary(&changes, &unsaved);
    let count_omitted = |length: usize| length.checked_sub(max_length).filter(|count| *count > 0);
    let (changes_omitted, unsaved_omitted) = (count_omitted(changes.len()), count_omitted(unsaved.len()));
    if changes_omitted.is_some() {
        changes.sort_by_cached_key(|change| (get_rank(&change.path), change.path.matches('/').count()));
        changes.truncate(max_length);
    }
    changes.sort_by(|left, right| left.path.cmp(&right.path));
    unsaved.truncate(max_length);
    ChangeReport {
        change_set_id: (!set.entries.is_empty() || !set.gaps.is_empty()).then(|| set.header.id.clone()),
        changes: Some(changes),
        changes_omitted,
        unsaved: (!unsaved.is_empty()).then_some(unsaved),
        unsaved_omitted,
        change_summary: (!summary.is_empty()).then_some(summary),
    }
}

fn format_summary(changes: &[Change], unsaved: &[UnsavedPath]) -> String {
    let (mut executed, others): (Vec<_>, Vec<_>) = changes
        .iter()
        .partition(|change| change.kind != ChangeKind::Deleted && get_rank(&change.path) == Rank::RunsLater);
    executed.sort_by_key(|change| change.path.matches('/').count());
    let describe_unsaved = |unsaved: &UnsavedPath| {
        format!("not saved {}: {}", quote_path(&unsaved.path), unsaved.reason.describe())
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for change in others {
        // `..` is not a directory of its own.
        let start = change.path.len() - change.path.trim_start_matches("../").len();
        let end = change.path[start..].find('/').map_or(change.path.len(), |index| start + index);
        groups.entry(&change.path[..end]).or_default().push(change);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    // Large groups must not be the lines that are omitted.
    groups.sort_by_key(|group| group.len() <= MAX_UNGROUPED_CHANGES);
    let parts = [
        executed.into_iter().map(|change| format_change(change) + " (runs later)").collect(),
        groups.iter().flat_map(|group| format_group(group)).collect(),
        unsaved.iter().map(describe_unsaved).collect(),
    ];
    parts.into_iter().flat_map(truncate_lines).collect::<Vec<_>>().join("\n")
}

fn format_change(change: &Change) -> String {
    format!("{} {}", change.kind, quote_path(&change.path))
}

/// `group` has the changes at and below one top-level path.
fn format_group(group: &[&Change]) -> Vec<String> {
    if group.len() <= MAX_UNGROUPED_CHANGES {
        return group.iter().copied().map(format_change).collect();
    }
    let mut counts = BTreeMap::<_, usize>::new();
    group.iter().for_each(|change| *counts.entry(change.kind).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let mut ancestors = std::path::Path::new(&group[0].path).ancestors();
    let common =
        ancestors.find(|top| group.iter().all(|change| std::path::Path::new(&change.path).starts_with(top)));
    vec![format!("{}/: {}", quote_path(&common.unwrap_or(".".as_ref()).to_string_lossy()), counts.join(", "))]
}

fn truncate_lines(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_SUMMARY_LINES {
        let omitted_count = lines.drain(MAX_SUMMARY_LINES - 1..).count();
        lines.push(format!("and {omitted_count} more"));
    }
    lines
}
