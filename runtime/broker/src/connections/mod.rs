//! Connections to agents, services and skills.
//!
//! A *host* is a process. It holds *instances* of abilities, and each instance has *connections*. An instance
//! exists from its first connection to its last, and a host for a little longer than its last instance.

mod admission;
mod connection;
pub mod daemons;
mod deferred;
mod instance_info;
mod instances;
mod lifecycle;
mod requests;
mod table;
mod target;

pub use self::deferred::ConnectionEvent;
pub use self::lifecycle::{ConnectionContext, Connections};
pub use self::requests::{ConnectContext, handle_request};
