//! Sandbox processes. Building one costs more than starting a shell, so they are reused.

mod groups;
mod idle_list;
mod level_probe;
mod sandboxes;
mod spec_cache;

pub use self::level_probe::LevelProbe;
pub use self::sandboxes::{Job, PoolEvent, SandboxPool};
