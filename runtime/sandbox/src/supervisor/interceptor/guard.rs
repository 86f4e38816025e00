//! Decides, by path, whether an intercepted file call may proceed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use abilitykit::model::command::denial::DenialKind;
use globset::GlobSet;
use rustix::io::{Errno, Result};

use super::git;
use super::git_attributes::is_filter_applied;
use crate::SandboxSpec;
use crate::rules::{Access, GuardRules, compile_patterns, find_nearest_rule};
use crate::supervisor::denials::record_path_denial;

/// A larger directory cannot be renamed while patterns apply. EXDEV makes `mv` copy it instead.
const MAX_MOVED_ENTRIES: usize = 200_000;
/// As a read-only mount gives.
const PROTECTED_ERROR: Errno = Errno::ROFS;

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Read,
    /// Creates or changes a regular file.
    Write,
    ChangeMode,
    CreateDirectory,
    /// Gives the name to a link, a special file or a renamed file.
    Replace,
    Remove,
}

pub struct Guard {
    rules: GuardRules,
    hidden_patterns: GlobSet,
    hides_paths: bool,
}

impl Guard {
    pub fn new(rules: GuardRules) -> std::result::Result<Guard, globset::Error> {
        let hidden_patterns = compile_patterns(&rules.hidden_patterns)?;
        Ok(Guard { hidden_patterns, hides_paths: rules.hides_paths(), rules })
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        self.hides_paths && self.get_access(path) == Access::Hidden
    }

    pub fn check(&self, path: &Path, intent: Intent) -> Result<()> {
        match self.get_access(path) {
            Access::Hidden => Err(Errno::ACCESS),
            _ if intent == Intent::Read => Ok(()),
            Access::Read => {
                // Only naming the protected path itself in `write` lifts its protection.
                Err(deny_protected_path(
                    find_nearest_rule(&self.rules.paths, path).map_or(path, |(rule, _)| rule),
                ))
            }
            Access::Write => self.check_git_file(path, intent),
        }
    }

    fn get_access(&self, path: &Path) -> Access {
        if self.matches_pattern(path) {
            return Access::Hidden;
        }
        let nearest = find_nearest_rule(&self.rules.paths, path).map(|(_, access)| access);
        nearest.or_else(|| self.find_rule_ignoring_case(path)).unwrap_or(Access::Write)
    }

    /// On a case-insensitive file system, the host finds `.ENVRC` under the name `.envrc`.
    fn find_rule_ignoring_case(&self, path: &Path) -> Option<Access> {
        let has_uppercase = |name: &OsStr| name.as_encoded_bytes().iter().any(u8::is_ascii_uppercase);
        path.ancestors().find_map(|ancestor| {
            let name = ancestor.file_name().filter(|name| is_dot_name(name) && has_uppercase(name))?;
            self.rules.paths.get(&ancestor.with_file_name(name.to_ascii_lowercase())).copied()
        })
    }

    fn matches_pattern(&self, path: &Path) -> bool {
        !self.hidden_patterns.is_empty()
            && path.ancestors().any(|ancestor| self.hidden_patterns.is_match(ancestor))
    }

    fn check_git_file(&self, path: &Path, intent: Intent) -> Result<()> {
        let Some(file) = self.find_protected_git_file(path) else { return Ok(()) };
        let is_allowed = match intent {
            Intent::Remove if !self.is_project_git_directory(file.git_directory) => true,
            _ => file.kind.allows(intent, path),
        };
        if is_allowed { Ok(()) } else { Err(deny_protected_path(path)) }
    }

    /// Excludes a file whose protection the policy lifts by naming it in `write`.
    pub fn find_protected_git_file<'a>(&self, path: &'a Path) -> Option<git::GitFile<'a>> {
        let file = git::classify(path, |directory| {
            self.is_project_git_directory(directory) || git::is_git_directory(directory)
        })?;
        let is_lifted =
            find_nearest_rule(&self.rules.paths, path).is_some_and(|(rule, _)| rule.starts_with(file.top));
        (!is_lifted).then_some(file)
    }

    pub fn is_project_git_directory(&self, directory: &Path) -> bool {
        self.rules.git_directories.iter().any(|own| own == directory)
    }

    pub fn is_filtered_by_git(&self, path: &Path) -> bool {
        let repository = self.rules.project_root.as_ref().zip(self.rules.git_directories.last());
        repository.is_some_and(|(root, git_directory)| is_filter_applied(path, root, git_directory))
    }

    /// Whether `path` is in a private directory, where it looks like a neighbour of the project. Tools create
    /// their own files in `~` and `/tmp`, so directly in those only a path that `is_relative_to_project` counts.
    pub fn is_beside_project(&self, path: &Path, spec: &SandboxSpec, is_relative_to_project: bool) -> bool {
        let Some((root, parent)) = self.rules.project_root.as_ref().zip(path.parent()) else { return false };
        // The name of a pipe or a socket is not absolute.
        path.is_absolute()
            && root.starts_with(parent)
            && spec.is_private(path)
            && (is_relative_to_project || !spec.private_directories.contains_key(parent))
            // Tools create their caches in directories such as `~/.local`.
            && !parent.file_name().is_some_and(is_dot_name)
    }

    /// Whether a move would leave the only copy of a project's file where the user does not look, and where
    /// `abilitykit clean` deletes it. A tool's own directory, such as `~/.cache`, is exempt.
    pub fn is_move_to_private_directory(
        &self,
        source: &Path,
        destination: &Path,
        spec: &SandboxSpec,
    ) -> bool {
        let is_in_private_home = |home: &PathBuf| {
            let directory = destination.parent().and_then(|parent| parent.strip_prefix(home).ok());
            directory.is_some_and(|directory| !directory.iter().next().is_some_and(is_dot_name))
                && spec.find_rule(destination).is_some_and(|(rule_path, _)| rule_path == home)
        };
        self.rules.project_root.as_ref().is_some_and(|root| source.starts_with(root))
            && (self.rules.private_home.iter().any(is_in_private_home)
                || self.is_beside_project(destination, spec, true))
    }

    pub fn is_in_work_tree(&self, path: &Path) -> bool {
        let relative = self.rules.project_root.as_ref().and_then(|root| path.strip_prefix(root).ok());
        relative.is_some_and(|relative| !relative.ancestors().any(git::is_named_git))
    }

    /// A symbolic link at an ancestor of a restricted path would lead that path elsewhere.
    pub fn check_symlink(&self, path: &Path, link_target: &[u8]) -> Result<()> {
        // `git init` would keep the hooks of the directory that `.git` leads to.
        let is_unprotected_git_directory = git::is_named_git(path)
            && !git::is_git_directory(&path.with_file_name("").join(OsStr::from_bytes(link_target)));
        if is_unprotected_git_directory || self.list_restrictions_below(path).next().is_some() {
            Err(PROTECTED_ERROR)
        } else {
            Ok(())
        }
    }

    /// Renaming a directory must not move anything out of a rule, or into one.
    pub fn check_directory_move(&self, source: &Path, destination: &Path) -> Result<()> {
        let mut relative_paths =
            self.list_restrictions_below(source).chain(self.list_restrictions_below(destination));
        if relative_paths.any(|relative| leads_anywhere(source, relative)) {
            return Err(PROTECTED_ERROR);
        }
        if self.hidden_patterns.is_empty() {
            return Ok(());
        }
        for (index, entry) in walkdir::WalkDir::new(source).min_depth(1).into_iter().enumerate() {
            let entry = entry.ok().filter(|_| index < MAX_MOVED_ENTRIES).ok_or(Errno::XDEV)?;
            let moved = destination.join(entry.path().strip_prefix(source).map_err(|_| Errno::XDEV)?);
            if self.hidden_patterns.is_match(entry.path()) != self.hidden_patterns.is_match(moved) {
                return Err(Errno::ACCESS);
            }
        }
        Ok(())
    }

    /// Relative to `directory`.
    fn list_restrictions_below<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a Path> {
        let restricted =
            self.rules.paths.iter().filter(|(_, access)| **access != Access::Write).map(|(path, _)| path);
        restricted
            .chain(&self.rules.git_directories)
            .filter_map(move |path| path.strip_prefix(directory).ok())
    }
}

fn is_dot_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn deny_protected_path(path: &Path) -> Errno {
    record_path_denial(DenialKind::ProtectedPath, path);
    PROTECTED_ERROR
}

/// Whether `relative` exists below `directory`, or a symbolic link on the way could make it exist.
fn leads_anywhere(directory: &Path, relative: &Path) -> bool {
    let path: PathBuf = directory.join(relative);
    path.symlink_metadata().is_ok()
        || path.ancestors().take_while(|step| *step != directory).any(Path::is_symlink)
}
