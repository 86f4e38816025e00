//! Detects an edit of a linked project.

use std::ffi::OsStr;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use abilitykit_bundle::{AbilityKind, MODULE_MANIFEST, Manifest, Project, Runtime, is_ignored};
use walkdir::{DirEntry, WalkDir};

use crate::registry::Fingerprint;

/// In a module's directory these hold what DevEco has built, which is often most of a project's files.
const BUILD_OUTPUT: [&str; 4] = ["build", ".cxx", ".preview", ".test"];
const PACKAGES: [&str; 2] = ["node_modules", "oh_modules"];

/// The result changes whenever a file that the app may use does.
pub fn compute_fingerprint(
    root: &Path,
    state_path: &Path,
    covers_build_output: bool,
    manifest: &Manifest,
) -> Fingerprint {
    // An entry file may be in a cache directory, such as Cargo's `target`, and a missing one may appear there.
    let entries: Option<Vec<_>> = list_hosted_entries(manifest).collect();
    let is_included = |entry: &DirEntry| {
        let is_excluded = is_ignored(entry.file_name())
            || if entry.file_type().is_dir() {
                (!covers_build_output && is_build_output(entry.path()))
                    || (entries.is_some() && is_cache(entry.path()))
            } else {
                is_temporary_file(entry.file_name())
            };
        entry.depth() == 0 || (!is_excluded && entry.path() != state_path)
    };
    let mut hasher = std::hash::DefaultHasher::new();
    hash_directory(root, is_included, &mut hasher);
    // An instruction-only skill's other files are never run.
    if !manifest.plain {
        list_external_skill_directories(root, manifest)
            .for_each(|skill| hash_directory(&skill, is_included, &mut hasher));
    }
    entries.iter().flatten().for_each(|entry| hash_file(&root.join(entry), &mut hasher));
    Fingerprint { hash: hasher.finish(), covers_build_output }
}

/// Cargo's `target`, a Python environment and similar large directories.
pub fn is_cache(directory: &Path) -> bool {
    ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|marker| directory.join(marker).exists())
}

pub fn is_in_packages(path: &Path) -> bool {
    path.parent().is_some_and(|parent| PACKAGES.iter().any(|name| parent.ends_with(name)))
}

/// A Node or executable entry may be a build output, and so may an entry that is missing.
pub fn may_run_build_output(Project { root, manifest, .. }: &Project) -> bool {
    let is_source = |entry: &PathBuf| {
        Runtime::of(entry) == Runtime::Engine && !root.join(entry).ancestors().any(is_build_output)
    };
    let skill_entries = manifest.skills.iter().flat_map(|skill| &skill.entries).map(Some);
    !list_hosted_entries(manifest).chain(skill_entries).all(|entry| entry.is_some_and(is_source))
}

fn hash_directory(root: &Path, is_included: impl Fn(&DirEntry) -> bool, hasher: &mut impl Hasher) {
    let mut walk = WalkDir::new(root).into_iter().filter_entry(is_included);
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        entry.path().hash(hasher);
        if entry.file_type().is_dir() {
            // A package is hashed by its directory, which a reinstall replaces; any other directory by its files.
            if !is_in_packages(entry.path()) {
                continue;
            }
            walk.skip_current_dir();
        }
        hash_file(entry.path(), hasher);
        if entry.path_is_symlink() {
            hash_file(&entry.path().join("SKILL.md"), hasher);
        }
    }
}

fn hash_file(path: &Path, hasher: &mut impl Hasher) {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())).hash(hasher);
}

fn list_hosted_entries(manifest: &Manifest) -> impl Iterator<Item = Option<&PathBuf>> {
    let hosted = manifest
        .abilities()
        .filter(|(_, ability)| matches!(ability.kind, AbilityKind::Agent | AbilityKind::Service));
    hosted.map(|(_, ability)| ability.entry.as_ref())
}

fn is_build_output(directory: &Path) -> bool {
    BUILD_OUTPUT.iter().any(|name| directory.ends_with(name))
        && directory.with_file_name(MODULE_MANIFEST).exists()
}

/// Editors' swap and backup files, and logs.
fn is_temporary_file(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".#")
        || ["~", "#", ".swp", ".swo", ".log"].iter().any(|end| name.ends_with(end.as_bytes()))
}

/// The targets of the skill directories that are symbolic links out of `root`.
pub fn list_external_skill_directories(root: &Path, manifest: &Manifest) -> impl Iterator<Item = PathBuf> {
    let directories = manifest.skills.iter().flat_map(|skill| root.join(&skill.directory).canonicalize());
    directories.filter(move |directory| !directory.starts_with(root))
}
