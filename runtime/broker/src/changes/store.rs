//! The change sets on disk, in `changes/ACCOUNT`: `ID.journal` and, once that is sealed, `ID.json` for listings.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use abilitykit::model::changes::{ChangeSetInfo, UnsavedReason};
use abilitykit::model::{Code, Error, OrInternal, Result};
use abilitykit_sandbox::journal::{JournalWriter, Record, RecordKind};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::change_set::{ChangeSet, Header, Owner};
use super::durability::{MARKER_EXTENSION, UnsyncedJournals};
use super::report::list_unsaved_paths;
use crate::process;

const MAX_CHANGE_SETS: usize = 1000;
/// How long the supervisor of a broker that was killed may take to end its job.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub owner: Owner,
    pub scope: Option<String>,
    pub end_ns: u64,
    pub info: ChangeSetInfo,
}

#[derive(Clone, Copy)]
pub struct Retention {
    pub max_bytes: u64,
    pub max_age: Duration,
}

pub struct Store {
    directory: PathBuf,
    /// The change sets that this broker is recording or sealing.
    active_ids: Mutex<FxHashSet<String>>,
    pub unsynced: UnsyncedJournals,
}

/// A journal that is being written.
pub struct Recording {
    store: Arc<Store>,
    path: PathBuf,
    id: String,
    /// Locked until this broker and the supervisor have both closed it.
    pub(super) journal: File,
    pub(super) header_length: u64,
}

impl Recording {
    /// Whether nothing has been recorded. The journal is then removed.
    pub(super) fn discard_if_empty(&self) -> bool {
        let is_empty = self.journal.metadata().is_ok_and(|status| status.len() == self.header_length);
        is_empty && fs::remove_file(&self.path).is_ok()
    }

    pub(super) fn seal(self) -> Result<ChangeSet> {
        let journal = self.journal.try_clone().or_internal("open a journal")?;
        let set = seal_journal(&self.path, journal, false);
        set.map(|set| self.store.check_durability(&self.path, set))
            .or_internal(format_args!("complete change set {}", self.id))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.discard_if_empty();
        self.store.lock_active_ids().remove(&self.id);
    }
}

impl Store {
    pub fn new(directory: PathBuf) -> Store {
        Store { directory, active_ids: Mutex::default(), unsynced: UnsyncedJournals::default() }
    }

    fn lock_active_ids(&self) -> MutexGuard<'_, FxHashSet<String>> {
        self.active_ids.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get_account_directory(&self, account: u32) -> PathBuf {
        self.directory.join(account.to_string())
    }

    pub fn start_recording(self: &Arc<Self>, header: &Header) -> Result<Recording> {
        let directory = self.get_account_directory(header.owner.account);
        let path = directory.join(&header.id).with_extension("journal");
        self.lock_active_ids().insert(header.id.clone());
        let create = || {
            std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700)
                .recursive(true)
                .create(&directory)?;
            let journal = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
            journal.lock()?;
            let mut writer = JournalWriter::new(journal.try_clone()?, 0, header.tracking.limits);
            let mut record = Record::new(RecordKind::Header, PathBuf::new());
            writer
                .append(&mut record, &serde_json::to_vec(header)?)
                .inspect_err(|_| _ = fs::remove_file(&path))?;
            io::Result::Ok((journal.metadata()?.len(), journal))
        };
        let (header_length, journal) = create()
            .inspect_err(|_| _ = self.lock_active_ids().remove(&header.id))
            .or_internal(format_args!("track changes in {}", directory.display()))?;
        Ok(Recording { store: self.clone(), path, id: header.id.clone(), journal, header_length })
    }

    /// Looks in every account, so that another user's change set is refused and not unknown.
    pub fn load_change_set(&self, id: &str) -> Result<ChangeSet> {
        let not_found =
            || Code::RequestNotFound.with_detail(format!("change set {id:?} is unknown or has expired"));
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(not_found());
        }
        if self.lock_active_ids().contains(id) {
            return Err(Error::invalid(format!("the command of change set {id} is still running")));
        }
        let mut paths = list_paths(&self.directory).map(|account| account.join(format!("{id}.journal")));
        let path = paths.find(|path| path.exists()).ok_or_else(not_found)?;
        let set = open_change_set(&path).or_internal(format_args!("read {}", path.display()))?;
        Ok(self.check_durability(&path, set))
    }

    /// Marks the whole of a change set as unsaved if a part of its journal may have been lost.
    fn check_durability(&self, path: &Path, mut set: ChangeSet) -> ChangeSet {
        if !is_empty(&set) && !self.unsynced.check_journal(path, &set.header.boot_id) {
            let content = Err(UnsavedReason::NotSynced);
            set.gaps.push(Record { content, ..Record::new(RecordKind::Gap, set.header.work_dir.clone()) });
        }
        set
    }

    /// Newest first. A journal that cannot be read is logged and left out.
    pub fn list_change_sets(&self, account: u32) -> Vec<Listing> {
        let read_listing = |path: PathBuf| {
            let stored = fs::read(path.with_extension("json"))
                .ok()
                .and_then(|json| serde_json::from_slice(&json).ok());
            stored.or_else(|| {
                let set = open_change_set(&path);
                let set = set
                    .inspect_err(|cause| tracing::warn!(?path, %cause, "cannot read a change set"))
                    .ok()?;
                (!is_empty(&set)).then(|| create_listing(&self.check_durability(&path, set)))
            })
        };
        let mut listings: Vec<Listing> =
            self.list_inactive_journals(account).filter_map(read_listing).collect();
        listings.sort_by_key(|listing| std::cmp::Reverse(listing.end_ns));
        listings
    }

    fn list_inactive_journals(&self, account: u32) -> impl Iterator<Item = PathBuf> {
        list_paths(&self.get_account_directory(account)).filter(|path| {
            let id = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".journal"));
            id.is_some_and(|id| !self.lock_active_ids().contains(id))
        })
    }

    /// Removes the oldest change sets of `account`. Size alone never removes the newest.
    pub fn remove_expired(&self, account: u32, retention: Retention) {
        let inspect = |path: PathBuf| {
            let status = path.metadata().ok()?;
            Some((std::cmp::Reverse(status.modified().ok()?), status.len(), path))
        };
        let mut journals: Vec<_> = self.list_inactive_journals(account).filter_map(inspect).collect();
        journals.sort();
        let mut total_bytes = 0;
        for (index, (time, length, path)) in journals.into_iter().enumerate() {
            total_bytes += length;
            if index >= MAX_CHANGE_SETS
                || (index > 0 && total_bytes > retention.max_bytes)
                || time.0.elapsed().is_ok_and(|age| age > retention.max_age)
            {
                for extension in ["json", MARKER_EXTENSION, "journal"] {
                    let _ = fs::remove_file(path.with_extension(extension));
                }
            }
        }
    }

    pub fn list_accounts(&self) -> Vec<u32> {
        list_paths(&self.directory).filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect()
    }
}

fn list_paths(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Seals the journal if an earlier broker could not.
fn open_change_set(path: &Path) -> io::Result<ChangeSet> {
    let journal = File::options().read(true).write(true).open(path)?;
    if path.with_extension("json").exists() {
        let mut set = ChangeSet::load(journal)?;
        set.entries.sort_by(|left, right| left.path().cmp(right.path()));
        return Ok(set);
    }
    let start_time = Instant::now();
    while let Err(cause) = journal.try_lock() {
        if start_time.elapsed() > LOCK_TIMEOUT {
            return Err(cause.into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    seal_journal(path, journal, true)
}

fn seal_journal(path: &Path, journal: File, is_late: bool) -> io::Result<ChangeSet> {
    let mut set = ChangeSet::load(journal)?;
    let is_stored = process::run_as_user(set.header.user.clone().as_ref(), || set.seal(is_late))??;
    if is_empty(&set) {
        fs::remove_file(path)?;
    } else if is_stored {
        // On a full disk, the journal is sealed again when it is next read.
        let _ = fs::write(path.with_extension("json"), serde_json::to_vec(&create_listing(&set))?);
    }
    Ok(set)
}

fn is_empty(set: &ChangeSet) -> bool {
    set.entries.is_empty() && set.gaps.is_empty()
}

fn create_listing(set: &ChangeSet) -> Listing {
    let header = &set.header;
    let info = ChangeSetInfo {
        id: header.id.clone(),
        command: header.command.clone(),
        work_dir: header.work_dir.to_string_lossy().into(),
        project_root: header.project_root.to_string_lossy().into(),
        start_time: header.start_ns / 1_000_000,
        end_time: set.end_ns / 1_000_000,
        change_count: set.entries.iter().filter(|entry| entry.get_kind().is_some()).count(),
        unsaved_count: list_unsaved_paths(set).len(),
        undo_of: header.undo_of.clone(),
    };
    Listing { owner: header.owner.clone(), scope: header.scope.clone(), end_ns: set.end_ns, info }
}
