//! A journal in memory, and the comparison of recorded states with the file system.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use abilitykit::model::changes::{ChangeKind, UnsavedReason};
use abilitykit_sandbox::User;
use abilitykit_sandbox::journal::{
    Digest, Extent, FileStatus, JournalWriter, Record, RecordKind, TrackingOptions, get_time_ns,
    open_for_reading, read_records,
};
use rustc_hash::FxHashMap;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::tree::{DirectoryAccess, Tree};

/// A diff only names a larger file.
pub const MAX_TEXT_BYTES: u64 = 2 << 20;
/// How much new text is kept, so that a diff survives later edits. Beyond it a diff reads the current files.
const MAX_KEPT_TEXT_BYTES: u64 = 4 << 20;
/// If the supervisor was killed with the broker, writes up to this long after its last record count as the job's.
const UNRECORDED_END_MARGIN_NS: u64 = 1_000_000_000;

/// Who may use a change set.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub account: u32,
    /// The app and its clone index.
    pub app: Option<(String, u32)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub id: String,
    pub owner: Owner,
    /// The user whose file permissions apply, if not the broker's.
    pub user: Option<User>,
    pub command: String,
    pub work_dir: PathBuf,
    pub project_root: PathBuf,
    pub start_ns: u64,
    pub undo_of: Option<String>,
    pub scope: Option<String>,
    /// Identifies the page cache that holds the journal until it is synced.
    #[serde(default)]
    pub boot_id: String,
    pub tracking: TrackingOptions,
}

pub struct Entry {
    pub before: Record,
    pub after: Record,
}

pub struct ChangeSet {
    pub header: Header,
    pub journal: File,
    /// The paths that changed, sorted, so a directory precedes its descendants.
    pub entries: Vec<Entry>,
    pub gaps: Vec<Record>,
    pub end_ns: u64,
    /// Recorded paths that have no `After` record.
    unsealed: Vec<Record>,
    length: u64,
}

impl Entry {
    pub fn path(&self) -> &Path {
        &self.before.path
    }

    /// `None` if only the hard links between paths changed.
    pub fn get_kind(&self) -> Option<ChangeKind> {
        match (&self.before.status, &self.after.status) {
            (None, _) => Some(ChangeKind::Created),
            (_, None) => Some(ChangeKind::Deleted),
            _ => (!is_same_state(&self.before, &self.after)).then_some(ChangeKind::Modified),
        }
    }

    /// Why the previous state cannot be restored.
    pub fn get_unsaved_reason(&self) -> Option<UnsavedReason> {
        self.before.content.err().filter(|_| !has_same_content(&self.before, &self.after))
    }
}

pub fn has_type(record: &Record, file_type: FileType) -> bool {
    record.status.is_some_and(|status| status.get_type() == file_type)
}

/// Files are compared by their digests, or by their identities if one is too large to have a digest.
pub fn has_same_content(left: &Record, right: &Record) -> bool {
    match (left.status, right.status) {
        (Some(own), Some(other)) if own.get_type() == other.get_type() => match (left.digest, right.digest) {
            _ if !matches!(own.get_type(), FileType::RegularFile | FileType::Symlink) => true,
            (Some(own), Some(other)) => own == other,
            _ => own.identity == other.identity,
        },
        (own, other) => own.is_none() && other.is_none(),
    }
}

pub fn is_same_state(left: &Record, right: &Record) -> bool {
    let get_mode = |record: &Record| record.status.map(|status| status.raw_mode);
    get_mode(left) == get_mode(right) && has_same_content(left, right)
}

/// Whether a path now names another file, and either file has other names.
pub fn is_relinked(left: &Record, right: &Record) -> bool {
    left.status.zip(right.status).is_some_and(|(own, other)| {
        own.identity != other.identity && (own.has_hard_links() || other.has_hard_links())
    })
}

impl ChangeSet {
    pub fn load(journal: File) -> io::Result<ChangeSet> {
        let (mut records, length) = read_records(&journal)?;
        restore_link_counts(&mut records);
        let extent =
            records.first().and_then(|header| header.content.ok()).ok_or(io::ErrorKind::InvalidData)?;
        let header = serde_json::from_slice(&read_extent(&journal, extent)?)?;
        let modified = journal.metadata()?;
        let modified_ns = modified.mtime() as u64 * 1_000_000_000 + modified.mtime_nsec() as u64;
        let (mut previous_states, mut entries, mut gaps, mut end_ns) =
            (FxHashMap::default(), Vec::new(), Vec::new(), None);
        for record in records {
            match record.kind {
                RecordKind::Header => {}
                RecordKind::Before => {
                    _ = previous_states.insert(record.path.clone().into_os_string(), record)
                }
                RecordKind::Gap => gaps.push(record),
                RecordKind::End => end_ns = end_ns.or(Some(record.time_ns)),
                RecordKind::After => {
                    let before = previous_states.remove(record.path.as_os_str());
                    entries.extend(before.map(|before| Entry { before, after: record }));
                }
            }
        }
        for entry in &mut entries {
            add_digest(&journal, &mut entry.before, &entry.after)?;
        }
        let end_ns = end_ns.unwrap_or(modified_ns + UNRECORDED_END_MARGIN_NS);
        let unsealed = previous_states.into_values().collect();
        Ok(ChangeSet { header, journal, entries, gaps, end_ns, unsealed, length })
    }

    /// Compares each recorded path with the file system, and keeps those that differ. `is_late` means that the job
    /// did not just end. Returns whether the journal could store the result.
    pub fn seal(&mut self, is_late: bool) -> io::Result<bool> {
        let (tracking, mut kept_bytes) = (self.header.tracking.clone(), 0);
        self.journal.set_len(self.length)?;
        let mut writer = JournalWriter::new(self.journal.try_clone()?, self.length, tracking.limits);
        if !is_late {
            self.end_ns = get_time_ns().min(self.end_ns);
        }
        let mut end = Record { time_ns: self.end_ns, ..Record::new(RecordKind::End, PathBuf::new()) };
        let mut is_stored = writer.append(&mut end, &[]).is_ok();

        let mut unsealed = std::mem::take(&mut self.unsealed);
        unsealed.sort_by_cached_key(|record| create_sort_key(&record.path));
        let mut tree = Tree::new(&tracking.roots, DirectoryAccess::Read);
        let mut absent_path: Option<PathBuf> = None;
        for mut before in unsealed {
            let inspection = match &absent_path {
                Some(top) if before.path.starts_with(top) => {
                    Ok((Record::new(RecordKind::After, before.path.clone()), None))
                }
                _ => self.inspect_path(&mut tree, &before.path).inspect(|(after, _)| {
                    absent_path = after.status.is_none().then(|| after.path.clone());
                }),
            };
            let Ok((mut after, content)) = inspection else {
                let content = Err(UnsavedReason::IoError);
                let mut gap = Record { content, ..Record::new(RecordKind::Gap, before.path) };
                is_stored &= writer.append(&mut gap, &[]).is_ok();
                self.gaps.push(gap);
                continue;
            };
            add_digest(&self.journal, &mut before, &after)?;
            if is_same_state(&before, &after) && !is_relinked(&before, &after) {
                continue;
            }
            let is_later_edit =
                |status: FileStatus| status.changed_ns > self.end_ns && !status.get_type().is_dir();
            if is_late && after.status.is_some_and(is_later_edit) {
                after.digest = Some(UNKNOWN_DIGEST);
            }
            let length = content.as_ref().map_or(0, Vec::len) as u64;
            let is_kept = |content: &Vec<u8>| {
                kept_bytes + length <= MAX_KEPT_TEXT_BYTES
                    && after.digest != Some(UNKNOWN_DIGEST)
                    && decode_text(content).is_some()
                    && writer.check_capacity(length).is_ok()
            };
            if let Some(content) = content.filter(is_kept) {
                kept_bytes += length;
                is_stored &= writer.append(&mut after, &content).is_ok();
            } else {
                after.content = Err(UnsavedReason::StoreFull);
                writer.append_deferred(&after);
            }
            self.entries.push(Entry { before, after });
        }
        self.entries.sort_by(|left, right| left.path().cmp(right.path()));
        Ok(writer.flush().is_ok() && is_stored)
    }

    /// The current state of `path`, with its content if that is at most [`MAX_TEXT_BYTES`].
    pub fn inspect_path(&self, tree: &mut Tree, path: &Path) -> io::Result<(Record, Option<Vec<u8>>)> {
        let mut record =
            Record { status: tree.read_status(path)?, ..Record::new(RecordKind::After, path.into()) };
        let Some(status) = record.status else { return Ok((record, None)) };
        let ((parent, name), size) = (tree.open_parent(path)?, status.identity.size);
        let content = match status.get_type() {
            FileType::Symlink => rustix::fs::readlinkat(parent, name, Vec::new())?.into_bytes(),
            FileType::RegularFile if size <= MAX_TEXT_BYTES => {
                let mut content = Vec::with_capacity(size as usize);
                open_for_reading(parent, name)?.take(size).read_to_end(&mut content)?;
                content
            }
            FileType::RegularFile if size <= self.header.tracking.limits.max_file_bytes => {
                record.digest = Some(compute_digest(open_for_reading(parent, name)?.take(size))?);
                return Ok((record, None));
            }
            _ => return Ok((record, None)),
        };
        record.digest = Some(Sha256::digest(&content).into());
        Ok((record, Some(content)))
    }

    pub fn find_entry(&self, path: &Path) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| entry.path().cmp(path)).ok().map(|index| &self.entries[index])
    }

    /// `path` relative to the working directory.
    pub fn format_path(&self, path: &Path) -> String {
        let mut ancestors = self.header.work_dir.ancestors().enumerate();
        let (level_count, rest) = ancestors
            .find_map(|(index, base)| Some((index, path.strip_prefix(base).ok()?)))
            .unwrap_or((0, path));
        let relative: PathBuf = std::iter::repeat_n("..".as_ref(), level_count).chain(rest).collect();
        if relative.as_os_str().is_empty() { ".".into() } else { relative.to_string_lossy().into() }
    }
}

/// Orders normalised paths as `Path` does, several times faster.
fn create_sort_key(path: &Path) -> Vec<u8> {
    path.as_os_str().as_encoded_bytes().iter().map(|byte| if *byte == b'/' { 0 } else { *byte }).collect()
}

/// A name that was recorded after the job had removed the file's other names has too low a link count.
fn restore_link_counts(records: &mut [Record]) {
    let is_previous = |record: &&mut Record| record.kind == RecordKind::Before;
    let mut link_counts = FxHashMap::default();
    for status in records.iter_mut().filter(is_previous).filter_map(|record| record.status.as_mut()) {
        if status.has_hard_links() {
            link_counts.entry(status.identity).or_insert(status.link_count);
        }
        status.link_count = link_counts.get(&status.identity).copied().unwrap_or(status.link_count);
    }
}

/// Stands for what a job left in a file that was edited again before its journal was sealed.
pub const UNKNOWN_DIGEST: Digest = [0xff; 32];

/// Computes the digest of the saved content of `record`, if comparing it with `other` needs that.
pub fn add_digest(journal: &File, record: &mut Record, other: &Record) -> io::Result<()> {
    let has_same_size =
        |extent: &Extent| other.status.is_some_and(|status| status.identity.size == extent.length);
    if let Some(extent) = record.content.ok().filter(has_same_size)
        && record.digest.is_none()
        && other.digest.is_some()
    {
        record.digest = Some(compute_digest(open_extent(journal, extent)?)?);
    }
    Ok(())
}

pub fn open_extent(mut journal: &File, extent: Extent) -> io::Result<io::Take<&File>> {
    journal.seek(SeekFrom::Start(extent.offset))?;
    Ok(journal.take(extent.length))
}

pub fn read_extent(journal: &File, extent: Extent) -> io::Result<Vec<u8>> {
    let mut content = vec![0; extent.length as usize];
    journal.read_exact_at(&mut content, extent.offset).map(|()| content)
}

/// `None` for binary content.
pub fn decode_text(content: &[u8]) -> Option<&str> {
    str::from_utf8(content).ok().filter(|_| !content.contains(&0))
}

fn compute_digest(mut source: impl Read) -> io::Result<Digest> {
    struct Hasher(Sha256);

    impl Write for Hasher {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.update(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut hasher = Hasher(Sha256::new());
    io::copy(&mut source, &mut hasher)?;
    Ok(hasher.0.finalize().into())
}
