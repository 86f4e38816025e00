//! Every change to an app: installing, reloading a linked project, granting, configuring and uninstalling.
//!
//! A project is copied into a directory with a new name, and one transaction then switches the app to it. After
//! a crash there is the old version or the new, and at worst a directory that nothing refers to.

mod copy;
mod fingerprint;
mod grants;
mod link_monitor;
mod node_search;
mod record;
mod service;
mod staging;

pub use self::grants::grant_to_user;
pub use self::service::{AppChange, Installer};
