//! The names and paths through which clients find a broker.

use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;

use crate::model::{Error, OrInternal, Result};

pub const HOME_VARIABLE: &str = "ABILITYKIT_HOME";
pub const ACT_AS_VARIABLE: &str = "ABILITYKIT_AS";
/// Tells a process that the broker started which host it is.
pub const HOST_VARIABLE: &str = "ABILITYKIT_HOST";
/// Names the bundle that a host serves if the broker did not start it.
pub const SERVE_VARIABLE: &str = "ABILITYKIT_SERVE";

/// The state directory of `broker --system`, which clients try when none is named.
pub const SYSTEM_HOME: &str = "/var/lib/abilitykit";
pub const SOCKET_NAME: &str = "broker.sock";
pub const BROKER_EXECUTABLE: &str = "abilitykit-broker";

/// A confined process cannot create a Unix socket. For this protocol number, its seccomp filter makes the
/// broker inject a connection that has the sandbox's permissions. Elsewhere the kernel rejects the number.
pub const CONFINED_PROTOCOL: u32 = 0x616b_6974;

/// The line that a broker writes to its stdout once it accepts connections. Any other output is an error
/// message.
pub const READY: &str = "ready\n";

pub fn get_path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The per-user state directory, absolute.
pub fn get_user_state_directory() -> Result<PathBuf> {
    resolve_user_state_directory(get_path_variable)
}

/// Like [`get_user_state_directory`], reading environment variables through `get_variable`.
pub fn resolve_user_state_directory(get_variable: impl Fn(&str) -> Option<PathBuf>) -> Result<PathBuf> {
    let get_xdg_state = || get_variable("XDG_STATE_HOME").filter(|path| path.is_absolute());
    let get_default_state = || Some(get_variable("HOME").or_else(std::env::home_dir)?.join(".local/state"));
    let home = get_variable(HOME_VARIABLE)
        .or_else(|| Some(get_xdg_state().or_else(get_default_state)?.join("abilitykit")));
    let home =
        home.ok_or_else(|| Error::internal(format!("there is no home directory; set {HOME_VARIABLE}")))?;
    std::path::absolute(home).or_internal("find the state directory")
}

/// `sun_path` holds 108 bytes. A path through the open directory avoids that limit.
pub fn get_socket_path(home: impl AsFd) -> String {
    format!("/proc/thread-self/fd/{}/{SOCKET_NAME}", home.as_fd().as_raw_fd())
}
