//! Restores paths to their recorded states. Each file is replaced atomically, so an interrupted undo can be resumed.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use abilitykit::model::changes::UnsavedReason;
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit_sandbox::journal::{
    FileIdentity, FileStatus, JournalWriter, Marks, Record, RecordKind, find_files, set_mode,
};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};

use super::change_set::{ChangeSet, has_same_content, has_type, is_relinked, open_extent, read_extent};
use super::conflicts::Step;
use super::tree::{DirectoryAccess, Tree};

/// Saves what `steps` will overwrite. Returns the paths that must stay as they are, and removes their steps: an undo
/// destroys nothing that it could not restore.
pub fn save_current_states(
    set: &ChangeSet,
    steps: &mut Vec<Step>,
    writer: &mut JournalWriter,
) -> Result<Vec<(PathBuf, UnsavedReason)>> {
    let mut tree = Tree::new(&set.header.tracking.roots, DirectoryAccess::Read);
    let mut skipped = Vec::new();
    for step @ Step { current, target } in steps.iter() {
        let marks = Marks { is_git_file: abilitykit_sandbox::is_git_file(&target.path), ..target.marks };
        let marks = if current.status.is_some() { marks } else { target.marks };
        let mut record = Record { kind: RecordKind::Before, marks, ..current.clone() };
        let saved = match current.status.map(|_| tree.open_parent(&current.path)) {
            Some(Ok((parent, name))) => writer.save_file(&mut record, parent, name),
            Some(Err(cause)) => Err(cause.into()),
            None => writer.append(&mut record, &[]),
        };
        saved.or_internal(format_args!("save {}, so nothing was undone", current.path.display()))?;
        if record.content.is_err_and(|reason| reason == UnsavedReason::DiskFull) {
            return Err(Error::internal(format!(
                "nothing was undone: {}",
                UnsavedReason::DiskFull.describe()
            )));
        }
        let reason = target.content.and(record.content).err().filter(|_| !keeps_file(step));
        skipped.extend(reason.map(|reason| (current.path.clone(), reason)));
    }
    let kept_paths: FxHashSet<_> = skipped.iter().map(|(path, _)| path.as_path()).collect();
    let kept_directories: FxHashSet<_> = kept_paths.iter().flat_map(|path| path.ancestors()).collect();
    let mut blocked = Vec::new();
    steps.retain(|Step { current, target }| {
        // A path that stays keeps its directories, and nothing can be restored below it.
        let is_kept = kept_directories.contains(&*target.path) && !has_type(target, FileType::Directory);
        let ancestor = target.status.and(target.path.ancestors().find(|path| kept_paths.contains(path)));
        let is_skipped = is_kept || ancestor.is_some();
        if is_skipped && target.status.is_some() && !kept_paths.contains(&*current.path) {
            blocked.push((current.path.clone(), skipped[0].1));
        }
        !is_skipped
    });
    Ok([skipped, blocked].concat())
}

/// `steps` are sorted by path.
pub fn apply_steps(set: &ChangeSet, steps: &[Step]) -> Result<()> {
    let mut restorer = Restorer {
        set,
        tree: Tree::new(&set.header.tracking.roots, DirectoryAccess::Write),
        temporary_name: format!(".abilitykit-undo-{}", set.header.id),
        link_sources: find_link_sources(set, steps),
    };
    let describe = |step: &Step, result: io::Result<()>| {
        result.map_err(|cause| {
            let (path, id) = (step.target.path.display(), &set.header.id);
            Error::internal(format!("cannot restore {path}: {cause}; undo {id} again to restore the rest"))
        })
    };
    steps.iter().rev().try_for_each(|step| describe(step, restorer.remove_obstacle(step)))?;
    steps.iter().try_for_each(|step| describe(step, restorer.restore_path(step)))?;
    restorer.tree.apply_modes().or_internal("restore the mode of a directory")
}

/// Whether only the attributes of the current file must change.
fn keeps_file(Step { current, target }: &Step) -> bool {
    has_same_content(current, target) && !is_relinked(current, target)
}

/// For each file to restore that had several names: a name that still has it, if there is one.
fn find_link_sources(set: &ChangeSet, steps: &[Step]) -> FxHashMap<FileIdentity, Option<PathBuf>> {
    let linked = steps.iter().filter_map(|step| step.target.status).filter(FileStatus::has_hard_links);
    let mut sources: FxHashMap<_, _> = linked.map(|status| (status.identity, None)).collect();
    for Step { current, target } in steps.iter().filter(|step| keeps_file(step)) {
        if let Some(source) = target.status.and_then(|status| sources.get_mut(&status.identity)) {
            *source = Some(current.path.clone());
        }
    }
    if sources.values().any(Option::is_none) {
        let survivors =
            find_files(&set.header.tracking.roots, |status| sources.contains_key(&status.identity));
        for (path, status) in survivors {
            if steps.binary_search_by(|step| step.target.path.cmp(&path)).is_err() {
                sources.insert(status.identity, Some(path));
            }
        }
    }
    sources
}

struct Restorer<'a> {
    set: &'a ChangeSet,
    tree: Tree<'a>,
    temporary_name: String,
    link_sources: FxHashMap<FileIdentity, Option<PathBuf>>,
}

impl Restorer<'_> {
    /// Removes what a rename cannot replace.
    fn remove_obstacle(&mut self, Step { current, target }: &Step) -> io::Result<()> {
        match [current, target].map(|record| record.status.map(|status| status.get_type().is_dir())) {
            [Some(true), None | Some(false)] => self.tree.remove_directory(&current.path),
            [Some(false), None | Some(true)] => {
                let (parent, name) = self.tree.open_parent(&current.path)?;
                Ok(fs::unlinkat(parent, name, AtFlags::empty())?)
            }
            _ => Ok(()),
        }
    }

    fn restore_path(&mut self, step @ Step { current, target }: &Step) -> io::Result<()> {
        let Some(status) = target.status else { return Ok(()) };
        if status.get_type().is_dir() {
            if !has_type(current, FileType::Directory) {
                let (parent, name) = self.tree.open_parent(&target.path)?;
                let raw_mode = status.raw_mode | DirectoryAccess::Write as u32;
                fs::mkdirat(parent, name, Mode::from_raw_mode(raw_mode))?;
                restore_attributes(parent, name, &FileStatus { raw_mode, ..status })?;
            }
            self.tree.defer_directory_mode(&target.path, status.raw_mode);
            return Ok(());
        }
        if keeps_file(step) {
            let (parent, name) = self.tree.open_parent(&target.path)?;
            restore_attributes(parent, name, &status)?;
        } else {
            self.replace_file(target, &status)?;
        }
        if let Some(source) = self.link_sources.get_mut(&status.identity) {
            source.get_or_insert_with(|| target.path.clone());
        }
        Ok(())
    }

    fn replace_file(&mut self, target: &Record, status: &FileStatus) -> io::Result<()> {
        let source = match self.link_sources.get(&status.identity) {
            Some(Some(path)) => Some(open_location(&mut self.tree, path)?),
            _ => None,
        };
        let (parent, name) = self.tree.open_parent(&target.path)?;
        let (journal, temporary) = (&self.set.journal, OsStr::new(&self.temporary_name));
        let create = || {
            if let Some((source_parent, source_name)) = source {
                return Ok(fs::linkat(source_parent, source_name, parent, temporary, AtFlags::empty())?);
            }
            let extent = target.content.map_err(|reason| io::Error::other(reason.describe()))?;
            match status.get_type() {
                FileType::RegularFile => {
                    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                    let mut file = File::from(fs::openat(parent, temporary, flags, Mode::RUSR | Mode::WUSR)?);
                    io::copy(&mut open_extent(journal, extent)?, &mut file)?;
                }
                FileType::Symlink => fs::symlinkat(read_extent(journal, extent)?, parent, temporary)?,
                file_type => fs::mknodat(parent, temporary, file_type, Mode::empty(), 0)?,
            }
            restore_attributes(parent, temporary, status)
        };
        let remove_temporary = || _ = fs::unlinkat(parent, temporary, AtFlags::empty());
        // An interrupted undo may have left it.
        remove_temporary();
        let result = create().and_then(|()| Ok(fs::renameat(parent, temporary, parent, name)?));
        // A rename between two names of one file succeeds and leaves both.
        remove_temporary();
        result
    }
}

fn open_location<'a>(tree: &mut Tree, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
    let (parent, name) = tree.open_parent(path)?;
    Ok((parent.try_clone_to_owned()?, name))
}

fn restore_attributes(parent: BorrowedFd, name: &OsStr, status: &FileStatus) -> io::Result<()> {
    let file = fs::openat(parent, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let (stat, mut raw_mode) = (fs::fstat(&file)?, status.raw_mode);
    let (uid, gid) = (Some(Uid::from_raw(status.uid)), Some(Gid::from_raw(status.gid)));
    // Only root can give a file away. A program must not become set-id for another owner.
    if (stat.st_uid, stat.st_gid) != (status.uid, status.gid)
        && fs::chownat(&file, "", uid, gid, AtFlags::EMPTY_PATH).is_err()
        && status.get_type().is_file()
    {
        raw_mode &= !(Mode::SUID | Mode::SGID).bits();
    }
    if !FileType::from_raw_mode(stat.st_mode).is_symlink() {
        set_mode(&file, raw_mode)?;
    }
    Ok(())
}
