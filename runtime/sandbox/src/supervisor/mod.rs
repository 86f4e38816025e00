//! What runs in the `abilitykit-sandbox` process: it builds the sandbox, then supervises its jobs.

mod denials;
mod interceptor;
mod ipc_objects;
mod jobs;
mod landlock;
mod mounts;
mod namespaces;
mod seccomp;
mod setup;
mod spawn;
mod sys;
mod terminal;
mod termination;
mod tree;

pub use self::interceptor::is_git_file;
pub use self::seccomp::can_copy_descriptors;
pub use self::setup::supervise;
pub use self::sys::{get_landlock_abi, open_signal_fd, reset_signals};
