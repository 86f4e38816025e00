//! Plain data and its rules. Nothing here does I/O.

pub mod a2a;
pub mod bundle;
pub mod card;
pub mod changes;
pub mod command;
mod error;
mod nesting;
pub mod parcel;
pub mod permission;
pub mod policy;
pub mod remote;
pub mod skill;
pub mod skill_args;
mod tool_line;
mod unique_keys;
pub mod variables;
pub mod want;
pub mod watch;
pub mod well_known_paths;

pub use error::{ApiFamily, Code, Error, OrInternal, Result};
