//! Decides what an undo must do, and finds the later edits that it would overwrite.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use abilitykit::model::{Error, OrInternal, Result};
use abilitykit_sandbox::journal::Record;
use rustix::fs::FileType;

use super::change_set::{ChangeSet, Entry, UNKNOWN_DIGEST, add_digest, has_type, is_relinked, is_same_state};
use super::report::quote_path;
use super::tree::{DirectoryAccess, Tree};

const MAX_NAMED_CONFLICTS: usize = 50;

/// A path that is not in its previous state.
pub struct Step {
    pub current: Record,
    pub target: Record,
}

/// `concurrent_sets` were recorded at the same time as `set`. Fails if there is a conflict.
pub fn plan_undo(set: &ChangeSet, concurrent_sets: &[ChangeSet]) -> Result<Vec<Step>> {
    let tree = Tree::new(&set.header.tracking.roots, DirectoryAccess::Read);
    let mut planner = UndoPlanner { set, concurrent_sets, tree, conflicts: BTreeMap::new() };
    let mut steps = Vec::new();
    for entry in &set.entries {
        steps.extend(planner.plan_step(entry).or_internal(format_args!("read {}", entry.path().display()))?);
    }
    let conflicts = &planner.conflicts;
    if conflicts.is_empty() {
        return Ok(steps);
    }
    let describe =
        |(path, cause): (&PathBuf, _)| format!("\n  {}: {cause}", quote_path(&set.format_path(path)));
    let mut lines: String = conflicts.iter().take(MAX_NAMED_CONFLICTS).map(describe).collect();
    if conflicts.len() > MAX_NAMED_CONFLICTS {
        lines += &format!("\n  and {} more", conflicts.len() - MAX_NAMED_CONFLICTS);
    }
    Err(Error::invalid(format!(
        "change set {} conflicts with later edits, so nothing was undone:{lines}",
        set.header.id
    )))
}

struct UndoPlanner<'a> {
    set: &'a ChangeSet,
    concurrent_sets: &'a [ChangeSet],
    tree: Tree<'a>,
    conflicts: BTreeMap<PathBuf, &'static str>,
}

impl UndoPlanner<'_> {
    fn plan_step(&mut self, entry: &Entry) -> io::Result<Option<Step>> {
        let (current, _) = self.set.inspect_path(&mut self.tree, entry.path())?;
        let mut target = entry.before.clone();
        add_digest(&self.set.journal, &mut target, &current)?;
        if is_same_state(&current, &target) {
            return Ok(is_relinked(&current, &target).then_some(Step { current, target }));
        }
        if !self.is_expected(entry, &current)? && !is_intermediate_state(entry, &current) {
            let cause = match (current.status, entry.after.status) {
                (None, _) => "deleted later",
                (_, None) => "created later",
                _ => "modified later",
            };
            self.conflicts.insert(current.path, cause);
            return Ok(None);
        }
        if target.status.is_some() {
            self.check_destination(&target)?;
        }
        if has_type(&current, FileType::Directory) && !has_type(&target, FileType::Directory) {
            for (name, file_type) in self.tree.list_directory(entry.path())? {
                let path = entry.path().join(name);
                if file_type != FileType::Socket && self.set.find_entry(&path).is_none() {
                    self.conflicts.insert(path, "created later");
                }
            }
        }
        Ok(Some(Step { current, target }))
    }

    /// Whether `current` is what the command left. If a concurrent command changed the path after it, the sealed
    /// state is that command's, and what this one left is in that command's journal.
    fn is_expected(&self, entry: &Entry, current: &Record) -> io::Result<bool> {
        let successors =
            self.concurrent_sets.iter().filter_map(|set| Some((set, set.find_entry(entry.path())?)));
        let successor = successors
            .filter(|(_, other)| (entry.before.time_ns..self.set.end_ns).contains(&other.before.time_ns))
            .filter(|(_, other)| {
                other.after.time_ns > self.set.end_ns || is_same_state(&other.after, &entry.after)
            })
            .min_by_key(|(_, other)| other.before.time_ns);
        let Some((set, other)) = successor else { return Ok(is_same_state(current, &entry.after)) };
        let mut expected = other.before.clone();
        add_digest(&set.journal, &mut expected, current)?;
        Ok(is_same_state(current, &expected))
    }

    fn check_destination(&mut self, target: &Record) -> io::Result<()> {
        // The sandbox never checked what a command wrote there before the directory became a git directory.
        if !target.marks.is_git_file && abilitykit_sandbox::is_git_file(&target.path) {
            self.conflicts.insert(target.path.clone(), "now a protected path");
        }
        if let Some(parent) = target.path.parent().filter(|parent| self.set.find_entry(parent).is_none())
            && self.tree.open_directory(parent).is_err()
        {
            self.conflicts.insert(parent.into(), "no longer a directory");
        }
        Ok(())
    }
}

/// Whether an interrupted undo can have left `current`, or its user has moved an unknown state out of the way.
fn is_intermediate_state(entry: &Entry, current: &Record) -> bool {
    let [was_directory, is_directory] =
        [&entry.before, &entry.after].map(|record| has_type(record, FileType::Directory));
    match current.status {
        None => was_directory != is_directory || entry.after.digest == Some(UNKNOWN_DIGEST),
        Some(status) => {
            let mut states = entry.before.status.into_iter().chain(entry.after.status);
            status.get_type().is_dir()
                && states.any(|state| status.raw_mode == state.raw_mode | DirectoryAccess::Write as u32)
        }
    }
}
