//! The C exports. They only convert and delegate.
//!
//! Pointers from C arrive in the wrappers of `args`, which Rust code cannot construct. That keeps the
//! reasoning about them in one file, and the exports free of `unsafe` blocks.

#![allow(non_camel_case_types)]
#![deny(missing_docs)]

mod a2a;
mod agent;
mod app;
mod app_watch;
mod args;
mod binding;
mod call;
mod card;
mod cli;
mod cli_approvals;
mod cli_changes;
mod cli_sessions;
mod cli_tools;
mod cli_types;
mod client;
mod deadlines;
mod guard;
mod host;
mod host_connection;
mod results;
mod sequence;
mod sequence_arrays;
mod service;
mod skill;
mod skill_types;
mod want;

/// 0, or one of the AK_ERR_* numbers.
pub type ak_status = i32;
/// A connection to the broker, with its own callbacks. 0 is the process's default client.
pub type ak_client = u64;
/// One side of a connection with an agent. Like every handle, it is never 0 and never reused.
pub type ak_proxy = u64;
/// A connection with a service.
pub type ak_connection = u64;
/// A live ability. Outside an ability, pass a client handle as the context.
pub type ak_context = u64;
/// One watch of apps, cards and skills.
pub type ak_app_watcher = u64;
/// One listener of a session.
pub type ak_subscription = u64;
/// A signal that ends the calls and commands that were started with it.
pub type ak_abort = u64;

/// Success.
pub const AK_OK: ak_status = 0;
