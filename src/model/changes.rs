//! What a command changed in the file system.

use serde::{Deserialize, Serialize};

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(u32)]
pub enum ChangeKind {
    Created = 0,
    /// Its content, mode or type changed.
    Modified = 1,
    Deleted = 2,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Change {
    /// Relative to `workDir`.
    pub path: String,
    pub kind: ChangeKind,
}

/// Why the previous content of a path is not in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::FromRepr)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[repr(u32)]
pub enum UnsavedReason {
    /// The file exceeds `changes.max_file_mb`.
    FileTooLarge = 1,
    /// The change set exceeds `changes.max_store_mb`.
    StoreFull = 2,
    /// The state directory's file system is full.
    DiskFull = 3,
    /// Reading the path or writing the copy failed.
    IoError = 4,
    /// The command changed too many paths. This one and all later ones were not tracked.
    TooManyPaths = 5,
    /// The machine or its disk failed before the journal was synced, so any part of it may be missing.
    NotSynced = 6,
}

impl UnsavedReason {
    pub fn describe(self) -> &'static str {
        match self {
            UnsavedReason::FileTooLarge => "it exceeds changes.max_file_mb in config.toml",
            UnsavedReason::StoreFull => "the change set exceeds changes.max_store_mb in config.toml",
            UnsavedReason::DiskFull => "the disk of the state directory is full",
            UnsavedReason::IoError => "it could not be copied",
            UnsavedReason::TooManyPaths => "tracking stopped here, at the limit on paths",
            UnsavedReason::NotSynced => "the machine or its disk failed before the copies were synced",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct UnsavedPath {
    pub path: String,
    pub reason: UnsavedReason,
}

/// The changes of a command or of an undo. Every field is absent if they were not tracked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct ChangeReport {
    /// Absent if nothing changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_set_id: Option<String>,
    /// Sorted by path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
    /// How many changes are missing from `changes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes_omitted: Option<usize>,
    /// The paths that an undo cannot restore or, in its result, has not restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsaved: Option<Vec<UnsavedPath>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsaved_omitted: Option<usize>,
    /// A few lines that cover all changes, for a person or a model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_summary: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct ChangeSetInfo {
    pub id: String,
    /// The start of the command line, or `undo ID`.
    pub command: String,
    pub work_dir: String,
    /// The git work tree that contains `workDir`, or else `workDir`.
    pub project_root: String,
    /// In milliseconds since the Unix epoch.
    pub start_time: u64,
    pub end_time: u64,
    pub change_count: usize,
    pub unsaved_count: usize,
    /// The change set that this one undid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo_of: Option<String>,
}
