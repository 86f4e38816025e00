//! Inter-process communication: frames and descriptors to the broker, and shared-memory rings between peers.

pub mod channel;
mod close_on_fork;
pub mod discovery;
mod peer;
pub mod protocol;
mod readiness;
mod ring;
mod spin;
mod stream;

pub use close_on_fork::{CloseOnForkFd, close_inherited_fds, register_fork_handlers};
pub use peer::get_peer_credentials;
pub use readiness::poll_readiness;
pub use spin::Spinner;
pub use stream::{Frame, FrameKind, Stream};
