//! Reloads `config.toml` when it changes, without ever applying a save that is still in progress.
//!
//! During a save the file may be empty, truncated or missing, and each of those states is a valid configuration
//! with fewer restrictions. So a version is applied only when no process has the file open for writing, and a
//! version that is invalid or lacks a key of the previous one only after [`STABILITY_DELAY`] without a change.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use abilitykit::model::{Error, Result};
use abilitykit_bundle::Source;
use abilitykit_sandbox::StatSnapshot;
use toml::{Table, Value};

use super::settings::Config;
use crate::process;
use crate::state_directory::open_private_file;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Longer than the interval between two steps of a save, such as a rename and the following create.
const STABILITY_DELAY: Duration = Duration::from_millis(500);
/// After this long, requests fail and no longer wait for the save.
const SAVE_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct ConfigFile {
    path: PathBuf,
    snapshot: Option<StatSnapshot>,
    /// The last valid version.
    config: Arc<Config>,
    text: Option<String>,
    /// The keys of `config`. They are also stored in a file, for a broker that starts during a save.
    keys: BTreeSet<String>,
    /// Why `config` is not the file's content.
    error: Option<Error>,
    pending: Option<PendingVersion>,
}

pub enum ConfigUpdate {
    Unchanged,
    Changed {
        previous: Arc<Config>,
    },
    /// A save may be in progress. Refresh again at [`ConfigFile::next_deadline`].
    Pending,
}

/// A version that has been read and not applied.
struct PendingVersion {
    content: Result<Content>,
    read_time: Instant,
    /// When the first of an unbroken series of pending versions was read.
    save_start_time: Instant,
    next_poll_time: Option<Instant>,
}

#[derive(Default)]
struct Content {
    config: Config,
    text: String,
    keys: BTreeSet<String>,
}

impl ConfigFile {
    pub fn new(path: PathBuf) -> ConfigFile {
        let keys = std::fs::read_to_string(get_keys_path(&path)).unwrap_or_default();
        let keys = keys.lines().map(String::from).collect();
        ConfigFile {
            path,
            snapshot: None,
            config: Arc::default(),
            text: None,
            keys,
            error: None,
            pending: None,
        }
    }

    /// The last valid version, for work that is already running.
    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    /// Nothing starts while this fails.
    pub fn check_valid(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.pending.as_ref()?.next_poll_time
    }

    pub fn refresh(&mut self, now: Instant) -> ConfigUpdate {
        if !self.is_snapshot_current() {
            self.read_version(now);
        }
        let Some(mut pending) = self.pending.take() else { return ConfigUpdate::Unchanged };
        let has_all_keys = pending.content.as_ref().is_ok_and(|content| content.keys.is_superset(&self.keys));
        let has_timed_out = now >= pending.save_start_time + SAVE_TIMEOUT;
        // The snapshot is compared last, because a writer may have finished since the file was read.
        let is_complete = (has_all_keys || now >= pending.read_time + STABILITY_DELAY)
            && (!process::is_open_for_writing(&self.path) || (has_all_keys && has_timed_out))
            && self.is_snapshot_current();
        if is_complete {
            return self.apply_version(pending.content);
        }
        pending.next_poll_time = (!has_timed_out).then_some(now + POLL_INTERVAL);
        self.pending = Some(pending);
        if !has_timed_out {
            return ConfigUpdate::Pending;
        }
        self.error = Some(Error::internal(format!("{} is still being written", self.path.display())));
        ConfigUpdate::Unchanged
    }

    fn is_snapshot_current(&self) -> bool {
        self.snapshot.as_ref().is_some_and(StatSnapshot::is_current)
    }

    fn read_version(&mut self, now: Instant) {
        self.snapshot.insert(StatSnapshot::default()).add(&self.path);
        // A change after a save has timed out begins a new save.
        let current_save = self.pending.take().filter(|pending| pending.next_poll_time.is_some());
        self.pending = Some(PendingVersion {
            content: read_content(&self.path),
            read_time: now,
            save_start_time: current_save.map_or(now, |pending| pending.save_start_time),
            next_poll_time: None,
        });
    }

    fn apply_version(&mut self, content: Result<Content>) -> ConfigUpdate {
        self.error = content.as_ref().err().cloned();
        let Ok(Content { config, text, keys }) = content else {
            tracing::warn!("config.toml is invalid; see `abilitykit doctor`");
            return ConfigUpdate::Unchanged;
        };
        if self.text.as_ref() == Some(&text) {
            return ConfigUpdate::Unchanged;
        }
        if keys != self.keys {
            let _ = write_keys(&get_keys_path(&self.path), &keys);
        }
        (self.text, self.keys) = (Some(text), keys);
        ConfigUpdate::Changed { previous: std::mem::replace(&mut self.config, Arc::new(config)) }
    }
}

fn get_keys_path(config_path: &Path) -> PathBuf {
    config_path.with_extension("keys")
}

fn write_keys(path: &Path, keys: &BTreeSet<String>) -> std::io::Result<()> {
    let mut file = open_private_file(path)?;
    file.set_len(0)?;
    file.write_all(Vec::from_iter(keys.iter().map(String::as_str)).join("\n").as_bytes())
}

fn read_content(path: &Path) -> Result<Content> {
    if path.symlink_metadata().is_err() {
        return Ok(Content::default());
    }
    let content = Source::read("/".as_ref(), path, MAX_FILE_BYTES).and_then(|source| {
        let locate_error = |error: toml::de::Error| {
            source.syntax_error(error.span().map_or(0, |span| span.start), error.message())
        };
        let config = toml::from_str(&source.text).map_err(locate_error)?;
        let table: Table = toml::from_str(&source.text).map_err(locate_error)?;
        let mut keys = BTreeSet::new();
        collect_keys("", &Value::Table(table), &mut keys);
        Ok(Content { config, text: source.text.to_string(), keys })
    });
    content.map_err(|diagnostic| Error::internal(diagnostic.to_string()))
}

/// Adds the path of every key under `value`. A table in an array is named by its index.
fn collect_keys(prefix: &str, value: &Value, keys: &mut BTreeSet<String>) {
    match value {
        Value::Table(table) => {
            for (key, value) in table {
                let path = format!("{prefix}.{}", key.escape_debug());
                collect_keys(&path, value, keys);
                keys.insert(path);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_keys(&format!("{prefix}[{index}]"), item, keys);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const TEXT: &str = "device_type = \"tv\"\n[commands]\nmax_running = 12\n";

    fn load_config() -> (tempfile::TempDir, PathBuf, ConfigFile, Instant) {
        let (directory, now) = (tempfile::tempdir().unwrap(), Instant::now());
        let path = directory.path().join("config.toml");
        fs::write(&path, TEXT).unwrap();
        let mut file = ConfigFile::new(path.clone());
        assert!(matches!(file.refresh(now), ConfigUpdate::Changed { .. }));
        (directory, path, file, now)
    }

    #[test]
    fn applies_no_prefix_of_a_save() {
        let (_directory, path, mut file, now) = load_config();
        let mut writer = fs::File::create(&path).unwrap();
        for byte in TEXT.bytes() {
            assert!(matches!(file.refresh(now), ConfigUpdate::Pending));
            assert!(matches!(file.refresh(now + STABILITY_DELAY), ConfigUpdate::Pending));
            writer.write_all(&[byte]).unwrap();
        }
        drop(writer);
        assert!(matches!(file.refresh(now), ConfigUpdate::Unchanged));
        assert_eq!(file.check_valid(), Ok(()));
        assert_eq!(file.config().commands.max_running, 12);
    }

    #[test]
    fn applies_a_removal_only_after_the_delay_even_across_a_restart() {
        let (_directory, path, file, now) = load_config();
        fs::remove_file(&path).unwrap();
        for mut file in [ConfigFile::new(path), file] {
            assert!(matches!(file.refresh(now), ConfigUpdate::Pending));
            assert!(matches!(file.refresh(now + STABILITY_DELAY), ConfigUpdate::Changed { .. }));
            assert!(file.config().has_commands());
        }
    }

    #[test]
    fn applies_an_added_key_at_once() {
        let (_directory, path, mut file, now) = load_config();
        fs::write(&path, format!("{TEXT}[agents]\nmax_connections = 1")).unwrap();
        assert!(matches!(file.refresh(now), ConfigUpdate::Changed { .. }));
        assert_eq!(file.config().agents.max_connections, 1);
    }

    #[test]
    fn fails_requests_while_a_writer_stalls() {
        let (_directory, path, mut file, now) = load_config();
        let _writer = fs::File::create(&path).unwrap();
        assert!(matches!(file.refresh(now), ConfigUpdate::Pending));
        assert!(matches!(file.refresh(now + SAVE_TIMEOUT), ConfigUpdate::Unchanged));
        assert!(file.check_valid().unwrap_err().detail.ends_with("is still being written"));
        assert_eq!(file.next_deadline(), None);
    }
}
