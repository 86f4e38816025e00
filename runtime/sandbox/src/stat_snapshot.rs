//! Detects whether the file system has changed at the paths that a decision was based on.
//!
//! Paths are grouped by parent directory. While a directory's change time stays the same, none of its entries
//! has been replaced, so validation usually costs one `statx` for each directory.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};

use crate::change_monitor::{Interest, WatchState};
use crate::resolve::{Resolved, resolve_with};

/// Twice the period of the clock that stamps files, at the lowest `HZ`.
const MAX_CLOCK_TICK: Duration = Duration::from_millis(20);
/// Some file systems store whole seconds, and FAT only even ones.
const MAX_TIMESTAMP_STEP: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum StatMode {
    /// The identity of the entry itself, even if it is a symbolic link.
    NoFollow,
    /// The content of a file, or the identity of a directory.
    Follow,
    /// The entries of a directory.
    Entries,
}

#[derive(Clone, Copy, PartialEq)]
struct FileStamp {
    file_type: FileType,
    device: (u32, u32),
    inode: u64,
    /// A write sets the time before its bytes arrive, so only the size shows their arrival.
    size: u64,
    /// The change time if content matters. Otherwise the birth time, since inode numbers are reused.
    time: Duration,
}

#[derive(Default)]
struct Directory {
    entries: FxHashMap<PathBuf, Option<FileStamp>>,
    /// The directory's own stamp when `entries` were last found unchanged.
    validated_stamp: Mutex<Option<FileStamp>>,
}

#[derive(Default)]
pub struct StatSnapshot {
    contents: FxHashMap<(PathBuf, StatMode), Option<FileStamp>>,
    directories: FxHashMap<PathBuf, Directory>,
    pub(crate) watch_state: Mutex<WatchState>,
}

impl StatSnapshot {
    /// Records a file's content. Call it before reading the file, so that a change in between counts.
    pub fn add(&mut self, path: &Path) {
        self.add_content(path, StatMode::Follow);
    }

    pub fn add_directory_entries(&mut self, directory: &Path) {
        self.add_content(directory, StatMode::Entries);
    }

    fn add_content(&mut self, path: &Path, mode: StatMode) {
        self.contents.entry((path.to_owned(), mode)).or_insert_with(|| read_stamp(path, mode));
    }

    /// Resolves the absolute `path`, and records every component that it traverses.
    pub fn resolve(&mut self, path: &Path) -> io::Result<Resolved> {
        resolve_with(path, &mut |component| Some(self.add_entry(component)?.file_type))
    }

    fn add_entry(&mut self, path: &Path) -> Option<FileStamp> {
        let parent = path.parent().unwrap_or(path);
        if let Some(stamp) = self.directories.get(parent).and_then(|directory| directory.entries.get(path)) {
            return *stamp;
        }
        let stamp = read_stamp(path, StatMode::NoFollow);
        self.directories.entry(parent.to_owned()).or_default().entries.insert(path.to_owned(), stamp);
        stamp
    }

    pub(crate) fn list_interests(&self) -> impl Iterator<Item = (&Path, Interest<'_>)> {
        let directories = self.directories.iter().map(|(path, directory)| {
            (
                path.as_path(),
                Interest::Entries(directory.entries.keys().flat_map(|entry| entry.file_name()).collect()),
            )
        });
        directories.chain(self.contents.keys().map(|(path, _)| (path.as_path(), Interest::Content)))
    }

    pub fn is_current(&self) -> bool {
        self.contents.iter().all(|((path, mode), stamp)| read_stamp(path, *mode) == *stamp)
            && self.directories.iter().all(|(path, directory)| directory.is_current(path))
    }
}

impl Directory {
    fn is_current(&self, path: &Path) -> bool {
        let are_entries_current =
            || self.entries.iter().all(|(path, stamp)| read_stamp(path, StatMode::NoFollow) == *stamp);
        let (Ok(mut validated_stamp), 2..) = (self.validated_stamp.lock(), self.entries.len()) else {
            return are_entries_current();
        };
        let (now, stamp) = (SystemTime::now(), read_stamp(path, StatMode::Entries));
        if stamp.is_some() && stamp == *validated_stamp {
            return true;
        }
        let is_current = are_entries_current();
        *validated_stamp = stamp.filter(|stamp| is_current && is_timestamp_stable(stamp.time, now));
        is_current
    }
}

/// Whether the next change is certain to get another timestamp. Within one clock tick it may not.
fn is_timestamp_stable(time: Duration, now: SystemTime) -> bool {
    let step = if time.subsec_nanos() == 0 { MAX_TIMESTAMP_STEP } else { Duration::ZERO };
    UNIX_EPOCH + time + step + MAX_CLOCK_TICK < now
}

fn read_stamp(path: &Path, mode: StatMode) -> Option<FileStamp> {
    let fields =
        StatxFlags::TYPE | StatxFlags::INO | StatxFlags::SIZE | StatxFlags::CTIME | StatxFlags::BTIME;
    let flags = if mode == StatMode::NoFollow { AtFlags::SYMLINK_NOFOLLOW } else { AtFlags::empty() };
    let status = statx(CWD, path, flags, fields).ok()?;
    let file_type = FileType::from_raw_mode(status.stx_mode.into());
    let covers_content = mode == StatMode::Entries || (mode == StatMode::Follow && !file_type.is_dir());
    // A symbolic link never changes, and not every file system has a birth time.
    let time = if covers_content || file_type.is_symlink() { status.stx_ctime } else { status.stx_btime };
    Some(FileStamp {
        file_type,
        device: (status.stx_dev_major, status.stx_dev_minor),
        inode: status.stx_ino,
        size: if covers_content { status.stx_size } else { 0 },
        time: Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec),
    })
}
