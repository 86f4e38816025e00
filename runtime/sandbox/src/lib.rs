//! Policy in, confined process out.
//!
//! Confinement is built once for each *sandbox*: a small supervisor, the `abilitykit-sandbox` executable, in its
//! own namespaces with the mounts, the Landlock rules and the seccomp filter applied. It runs one process tree
//! (a *job*) at a time and leaves none of it behind, so the broker can pool it. A command in a pooled sandbox
//! costs little more than its `vfork`.

mod bounded_read;
mod change_monitor;
mod connection_listener;
pub mod git_config;
pub mod journal;
pub mod network;
mod resolve;
mod rules;
mod sandbox;
mod shared_namespace;
mod spec;
mod stat_snapshot;
mod supervisor;

pub use bounded_read::read_bounded_file;
pub use change_monitor::ChangeMonitor;
pub use connection_listener::ConnectionListener;
pub use resolve::{Resolved, resolve};
pub use rules::{Access, GuardRules, compile_patterns};
pub use sandbox::{Launcher, Sandbox, SpawnRequest, SupervisorEvent, SupervisorRequest};
pub use shared_namespace::SharedNamespace;
pub use spec::{BootstrapConfig, SandboxSpec, User};
pub use stat_snapshot::StatSnapshot;
pub use supervisor::{
    can_copy_descriptors, get_landlock_abi, is_git_file, open_signal_fd, reset_signals, supervise,
};
