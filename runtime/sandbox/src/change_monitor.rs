//! Skips the validation of a [`StatSnapshot`] while inotify has reported nothing that it depends on.
//!
//! The kernel queues an event before the call that causes it returns, so one `read` shows every earlier change.
//! That holds for local file systems only. Whatever cannot be watched is validated with `statx` each time.

use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use abilitykit::client::lock;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::{Errno, Result};

use crate::StatSnapshot;

/// The user's editors share the kernel's limit, which is 8,192 at least.
const MAX_WATCHES: usize = 1024;
const MAX_NAMES_PER_WATCH: usize = 4096;
/// The `f_type` of ext4, XFS, Btrfs, F2FS, ZFS, bcachefs, tmpfs, overlayfs and SquashFS.
const LOCAL_FILE_SYSTEMS: [u32; 9] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0xf2f5_2010,
    0x2fc1_2fc1,
    0xca45_1a4e,
    0x0102_1994,
    0x794c_7630,
    0x7371_7368,
];

/// What a snapshot needs to know about one file.
pub enum Interest<'a> {
    /// A file's content, or the list of a directory's entries.
    Content,
    /// Which files these entries of a directory are.
    Entries(Vec<&'a OsStr>),
}

#[derive(Default)]
struct Watch {
    has_content_interest: bool,
    names: FxHashSet<OsString>,
}

/// What the monitor knows about one snapshot.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum WatchState {
    #[default]
    Unwatched,
    /// It was current in this generation of the monitor.
    Current(u64),
    Unwatchable,
}

#[derive(Default)]
pub struct ChangeMonitor {
    inotify: Option<OwnedFd>,
    watches: FxHashMap<i32, Watch>,
    /// Incremented by each event of interest.
    generation: u64,
}

impl ChangeMonitor {
    /// As [`StatSnapshot::is_current`]. The snapshot must have resolved each path that it has added, and the
    /// caller must watch the mount table.
    pub fn is_current(&mut self, snapshot: &StatSnapshot) -> bool {
        self.read_events();
        let mut state = lock(&snapshot.watch_state);
        if *state == WatchState::Current(self.generation) {
            return true;
        }
        // The watches come first, so that no change falls between them and the validation.
        let is_watched = *state != WatchState::Unwatchable && self.watch_snapshot(snapshot).is_ok();
        let is_current = snapshot.is_current();
        *state = match (is_watched, is_current) {
            (false, _) => WatchState::Unwatchable,
            (true, false) => WatchState::Unwatched,
            (true, true) => WatchState::Current(self.generation),
        };
        is_current
    }

    fn read_events(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            // The overflow of the queue has no watch.
            let is_unrelated =
                self.watches.get(&event.wd()).zip(event.file_name()).is_some_and(|(watch, name)| {
                    !watch.has_content_interest && !watch.names.contains(OsStr::from_bytes(name.to_bytes()))
                });
            self.generation += u64::from(!is_unrelated);
        }
    }

    fn watch_snapshot(&mut self, snapshot: &StatSnapshot) -> Result<()> {
        if self.watches.len() > MAX_WATCHES / 2 {
            self.remove_watches();
        }
        snapshot.list_interests().try_for_each(|(path, interest)| match self.add_watch(path, interest) {
            // The watch of an ancestor reports when it appears, or becomes accessible.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) if !path.join(".").exists() => Ok(()),
            result => result,
        })
    }

    fn add_watch(&mut self, path: &Path, interest: Interest) -> Result<()> {
        let file_system = rustix::fs::statfs(path)?.f_type as u32;
        if !LOCAL_FILE_SYSTEMS.contains(&file_system) || self.watches.len() >= MAX_WATCHES {
            return Err(Errno::NOTSUP);
        }
        let inotify = match &mut self.inotify {
            Some(inotify) => inotify,
            None => self.inotify.insert(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?),
        };
        let mut flags = WatchFlags::MASK_ADD | WatchFlags::ATTRIB;
        flags |= if path.is_dir() {
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE
        } else {
            WatchFlags::MODIFY
        };
        let watch = self.watches.entry(inotify::add_watch(inotify, path, flags)?).or_default();
        match interest {
            Interest::Entries(names) if watch.names.len() < MAX_NAMES_PER_WATCH => {
                watch.names.extend(names.into_iter().map(Into::into))
            }
            _ => watch.has_content_interest = true,
        }
        Ok(())
    }

    /// Closing the descriptor instead would block for several milliseconds.
    fn remove_watches(&mut self) {
        for (descriptor, _) in self.watches.drain() {
            self.inotify.as_ref().map(|inotify| inotify::remove_watch(inotify, descriptor));
        }
        self.generation += 1;
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn reports_each_change_that_a_snapshot_depends_on() {
        let changes: [fn(&Path) -> std::io::Result<()>; 6] = [
            |root| fs::write(root.join("real/settings"), "changed"),
            |root| fs::write(root.join("hard-link"), "changed"),
            |root| fs::rename(root.join("real"), root.join("moved")),
            |root| fs::remove_file(root.join("link")),
            |root| fs::create_dir_all(root.join("absent/secret")),
            |root| fs::write(root.join("listed/new"), ""),
        ];
        for (index, change) in changes.into_iter().enumerate() {
            let directory = tempfile::tempdir_in("/dev/shm").unwrap();
            let root = directory.path();
            ["real", "listed"].iter().for_each(|name| fs::create_dir(root.join(name)).unwrap());
            fs::write(root.join("real/settings"), "").unwrap();
            fs::hard_link(root.join("real/settings"), root.join("hard-link")).unwrap();
            std::os::unix::fs::symlink("real", root.join("link")).unwrap();
            let mut snapshot = StatSnapshot::default();
            let [settings, listed, _] = ["link/settings", "listed", "absent/secret"]
                .map(|name| snapshot.resolve(&root.join(name)).unwrap().path);
            snapshot.add(&settings);
            snapshot.add_directory_entries(&listed);

            let mut monitor = ChangeMonitor::default();
            assert!(monitor.is_current(&snapshot));
            fs::write(root.join("unrelated"), "").unwrap();
            assert!(monitor.is_current(&snapshot));
            assert!(matches!(*lock(&snapshot.watch_state), WatchState::Current(_)));
            change(root).unwrap();
            assert!(!monitor.is_current(&snapshot), "change {index}");
        }
    }
}
