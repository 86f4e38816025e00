//! Installed apps, their permissions and their cards: in memory for reading, and in SQLite for durability.

mod app;
mod catalog;
mod disk_reserve;
mod mutation;
mod schema;
mod service;
mod store;

pub use self::app::{App, Fingerprint, Rights};
pub use self::catalog::Catalog;
pub use self::mutation::{CommitOutcome, Mutation, RegistryChange};
pub use self::service::{CommitOwner, Registry, RegistryEvent};
