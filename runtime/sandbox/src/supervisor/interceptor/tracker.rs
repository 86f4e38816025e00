//! Records each path in the journal before the job first changes it.
//!
//! A call fails if its record cannot be written, so that no change goes unreported.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use abilitykit::model::changes::UnsavedReason;
use abilitykit::model::command::denial::DenialKind;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{CWD, FileType};
use rustix::io::{Errno, Result};
use serde_json::json;

use super::git;
use super::guard::{Guard, Intent};
use super::lookup::{Entry, Target};
use crate::journal::{JournalWriter, Marks, Record, RecordKind, TrackingOptions, find_files, read_status};
use crate::supervisor::denials::record_denial;
use crate::{Access, SandboxSpec};

const MAX_PATHS: usize = 1_000_000;

/// A device and an inode number.
type Inode = (u64, u64);

/// The journal of one job.
pub struct JobJournal {
    writer: JournalWriter,
    roots: Vec<PathBuf>,
    recorded_paths: FxHashSet<OsString>,
    /// Recorded files whose other names may not be recorded yet.
    linked_inodes: FxHashSet<Inode>,
    /// The names of all hard-linked files. They are listed when the first of those files is changed in place.
    names_by_inode: Option<FxHashMap<Inode, Vec<PathBuf>>>,
}

impl JobJournal {
    pub fn new(file: File, options: &TrackingOptions) -> io::Result<JobJournal> {
        let length = file.metadata()?.len();
        Ok(JobJournal {
            writer: JournalWriter::new(file, length, options.limits),
            roots: options.roots.clone(),
            recorded_paths: FxHashSet::default(),
            linked_inodes: FxHashSet::default(),
            names_by_inode: None,
        })
    }

    /// The time of the end separates the job's changes from later ones, if the broker is no longer running.
    pub fn finish(mut self) {
        if !self.recorded_paths.is_empty() {
            let _ = self.writer.append(&mut Record::new(RecordKind::End, PathBuf::new()), &[]);
        }
    }
}

/// Tracks one call.
pub struct Tracker<'a> {
    journal: &'a mut JobJournal,
    spec: &'a SandboxSpec,
    guard: Option<&'a Guard>,
    /// What the call tries to change. It is examined only if the call fails.
    attempted_writes: RefCell<Vec<(PathBuf, Intent)>>,
}

impl<'a> Tracker<'a> {
    pub fn new(journal: &'a mut JobJournal, spec: &'a SandboxSpec, guard: Option<&'a Guard>) -> Self {
        Tracker { journal, spec, guard, attempted_writes: RefCell::default() }
    }

    /// Before the checks. The kernel enforces most rules, so only the call's result shows a denial.
    pub fn note_access(&self, path: &Path, intent: Intent) {
        self.attempted_writes.borrow_mut().extend((intent != Intent::Read).then(|| (path.into(), intent)));
    }

    /// After the call has failed with EROFS or EACCES.
    pub fn report_kernel_denial(&self) {
        let is_forbidden = |(path, _): &(PathBuf, Intent)| {
            let is_kernel_file = path.starts_with("/proc") || path.starts_with("/dev") || path.is_relative();
            !is_kernel_file && self.spec.get_access(path) != Access::Write && !self.spec.is_private(path)
        };
        if let Some((path, intent)) = self.attempted_writes.take().into_iter().rfind(is_forbidden) {
            self.report_denial(&path, intent);
        }
    }

    pub fn report_denial(&self, path: &Path, intent: Intent) {
        // A rule cannot name a path that does not exist, and removing a name writes to its directory.
        let is_file_write = matches!(intent, Intent::Write | Intent::ChangeMode) && path.exists();
        let grant = if is_file_write { Some(path) } else { path.parent() };
        let is_allowed_by_guard = self.guard.is_none_or(|guard| guard.check(path, intent).is_ok());
        if is_allowed_by_guard {
            let allow_with = grant.and_then(Path::to_str).map(|grant| json!({ "write": [grant] }));
            record_denial(DenialKind::Write, path.to_string_lossy().into(), allow_with);
        }
    }

    /// A name that does not exist is not recorded, as another process may create it while the job runs.
    pub fn record_removal(&mut self, entry: &Entry) -> Result<()> {
        let (parent, name) = (entry.parent.as_fd(), OsStr::from_bytes(entry.bare_name()));
        let Some(record) = self.create_record(&entry.path)? else { return Ok(()) };
        match read_status(parent, name)? {
            None => Ok(()),
            status => self.save_record(Record { status, ..record }, parent, name),
        }
    }

    /// Before `entry` is created or replaced.
    pub fn record_entry(&mut self, entry: &Entry) -> Result<()> {
        self.record_at(entry.parent.as_fd(), OsStr::from_bytes(entry.bare_name()), &entry.path)
    }

    /// Before `target` gets another name, through which it could be changed.
    pub fn record_target(&mut self, target: &Target) -> Result<()> {
        match target {
            Target::Entry(entry) => self.record_entry(entry),
            Target::Descriptor(..) if target.stat()?.st_nlink == 0 => Ok(()),
            Target::Descriptor(_, path) => self.record_path(path),
        }
    }

    /// Before the content or mode of `target` changes, which it does under all of its names.
    pub fn record_write(&mut self, target: &Target) -> Result<()> {
        self.record_target(target)?;
        if self.journal.linked_inodes.is_empty() {
            return Ok(());
        }
        let inode =
            target.stat().ok().filter(|stat| stat.st_nlink > 1).map(|stat| (stat.st_dev, stat.st_ino));
        let Some(inode) = inode.filter(|inode| self.journal.linked_inodes.contains(inode)) else {
            return Ok(());
        };
        let JobJournal { names_by_inode, roots, .. } = self.journal;
        let names_by_inode = names_by_inode.get_or_insert_with(|| {
            let mut names = FxHashMap::<_, Vec<_>>::default();
            for (path, status) in find_files(roots, |status| status.has_hard_links()) {
                names.entry(status.get_inode()).or_default().push(path);
            }
            names
        });
        for path in names_by_inode.get(&inode).cloned().unwrap_or_default() {
            if self.guard.is_none_or(|guard| guard.check(&path, Intent::Write).is_ok()) {
                self.record_path(&path)?;
            }
        }
        self.journal.linked_inodes.remove(&inode);
        Ok(())
    }

    /// Renaming a directory deletes every path below it, and creates one below the destination.
    pub fn record_rename(&mut self, source: &Entry, destination: &Entry, is_exchange: bool) -> Result<()> {
        if !self.is_tracked(&source.path) && !self.is_tracked(&destination.path) {
            return Ok(());
        }
        let has_entries = |path: &Path| path.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        if !is_exchange && is_directory(destination) && has_entries(&destination.path) {
            // The call will fail.
            return Ok(());
        }
        let moves = [(self.record_tree(source)?, destination), (self.record_tree(destination)?, source)];
        for (relative_paths, new_top) in moves {
            // Both trees are recorded, so any other path below them is absent.
            for path in relative_paths.iter().map(|relative| new_top.path.join(relative)) {
                if let Some(mut record) = self.create_record(&path)? {
                    self.journal.writer.append(&mut record, &[]).map_err(to_errno)?;
                    self.journal.recorded_paths.insert(record.path.into());
                }
            }
        }
        Ok(())
    }

    /// Returns the paths below `top`, relative to it.
    fn record_tree(&mut self, top: &Entry) -> Result<Vec<PathBuf>> {
        self.record_entry(top)?;
        let mut relative_paths = Vec::new();
        if !is_directory(top) {
            return Ok(relative_paths);
        }
        for entry in walkdir::WalkDir::new(&top.path).follow_root_links(false).min_depth(1) {
            match entry {
                Ok(entry) => {
                    self.record_path(entry.path())?;
                    relative_paths.extend(entry.path().strip_prefix(&top.path).map(Path::to_owned));
                }
                Err(cause) => self.record_gap(cause.path().unwrap_or(&top.path), UnsavedReason::IoError)?,
            }
        }
        Ok(relative_paths)
    }

    fn record_path(&mut self, path: &Path) -> Result<()> {
        self.record_at(CWD, path.as_os_str(), path)
    }

    fn record_at(&mut self, parent: BorrowedFd, name: &OsStr, path: &Path) -> Result<()> {
        let Some(record) = self.create_record(path)? else { return Ok(()) };
        self.save_record(Record { status: read_status(parent, name)?, ..record }, parent, name)
    }

    fn save_record(&mut self, mut record: Record, parent: BorrowedFd, name: &OsStr) -> Result<()> {
        self.journal.writer.save_file(&mut record, parent, name).map_err(to_errno)?;
        let linked = record.status.filter(|status| status.has_hard_links());
        self.journal.linked_inodes.extend(linked.map(|status| status.get_inode()));
        self.journal.recorded_paths.insert(record.path.into());
        Ok(())
    }

    /// `None` if `path` needs no record.
    fn create_record(&mut self, path: &Path) -> Result<Option<Record>> {
        let recorded = &self.journal.recorded_paths;
        if recorded.len() > MAX_PATHS || recorded.contains(path.as_os_str()) || !self.is_tracked(path) {
            return Ok(None);
        }
        if recorded.len() == MAX_PATHS {
            self.record_gap(path, UnsavedReason::TooManyPaths)?;
        }
        let marks = Marks {
            is_hidden: self.guard.is_some_and(|guard| guard.is_hidden(path)),
            is_git_file: git::is_git_file(path),
        };
        Ok(Some(Record { marks, ..Record::new(RecordKind::Before, path.into()) }))
    }

    fn record_gap(&mut self, path: &Path, reason: UnsavedReason) -> Result<()> {
        let mut record = Record { content: Err(reason), ..Record::new(RecordKind::Gap, path.into()) };
        self.journal.writer.append(&mut record, &[]).map_err(to_errno)
    }

    fn is_tracked(&self, path: &Path) -> bool {
        self.journal.roots.iter().any(|root| path.starts_with(root))
            && self.spec.get_access(path) == Access::Write
    }
}

fn is_directory(entry: &Entry) -> bool {
    entry.stat().is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
}

fn to_errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
