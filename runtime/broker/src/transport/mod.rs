//! Connected clients: reads their requests fairly, and writes to them without blocking.

mod peers;
mod response;
mod scheduler;

pub use self::peers::{ReadSlot, Transport, TransportEvent};
pub use self::response::Response;
