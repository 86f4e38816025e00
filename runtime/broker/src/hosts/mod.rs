//! Host processes: those that run an app's abilities or skills, daemons, and the gateway.

mod daemons;
mod host;
mod launch;
mod output;
mod supervision;

pub use self::daemons::Daemon;
pub use self::host::{AppHostKey, GATEWAY_LOG_NAME, HostKind};
pub use self::launch::HostLaunch;
pub use self::supervision::{HostEvent, Hosts};
