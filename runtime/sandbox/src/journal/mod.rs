//! The undo journal: one append-only file that holds the state of each path before a job first changes it.
//!
//! The broker creates the file and passes its descriptor to the supervisor, so a job cannot reach it. A record is
//! complete before the call that it precedes is performed, so killing any process loses nothing.

mod files;
mod record;
mod writer;

pub use self::files::{FileIdentity, FileStatus, find_files, open_for_reading, read_status, set_mode};
pub use self::record::{Digest, Extent, Marks, Record, RecordKind, get_time_ns, read_records};
pub use self::writer::{JournalLimits, JournalWriter, TrackingOptions};
