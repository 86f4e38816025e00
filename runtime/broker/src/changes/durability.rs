//! Syncs sealed journals, and recognizes those that a crash of the machine may have damaged.
//!
//! Syncing each record would make every write of a command wait for the disk. Instead `ID.sync` records the result
//! of one sync after the end. Without a success there, a journal is complete only while the page cache lasts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use abilitykit::client::lock;

pub const MARKER_EXTENSION: &str = "sync";
const SUCCEEDED: &str = "succeeded";
const FAILED: &str = "failed";

pub fn get_boot_id() -> &'static str {
    static BOOT_ID: LazyLock<String> =
        LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    BOOT_ID.trim()
}

#[derive(Default)]
pub struct UnsyncedJournals(Mutex<Vec<PathBuf>>);

impl UnsyncedJournals {
    pub fn has_paths(&self) -> bool {
        !lock(&self.0).is_empty()
    }

    /// Returns whether the journal at `path`, which was written during `boot_id`, has all that was written to it.
    /// It schedules a sync if there has been none.
    pub fn check_journal(&self, path: &Path, boot_id: &str) -> bool {
        match fs::read_to_string(path.with_extension(MARKER_EXTENSION)).as_deref() {
            Ok(SUCCEEDED) => true,
            Ok(FAILED) => false,
            _ if boot_id != get_boot_id() => false,
            _ => {
                let mut paths = lock(&self.0);
                if !paths.iter().any(|known| known == path) {
                    paths.push(path.into());
                }
                true
            }
        }
    }

    pub fn sync_all(&self) {
        let paths = std::mem::take(&mut *lock(&self.0));
        for path in paths {
            // It may have expired.
            let Ok(journal) = File::open(&path) else { continue };
            let result =
                journal.sync_data().inspect_err(|cause| tracing::warn!(?path, %cause, "cannot sync"));
            let _ = fs::write(path.with_extension(MARKER_EXTENSION), result.map_or(FAILED, |()| SUCCEEDED));
        }
    }
}
