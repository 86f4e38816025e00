//! The user, PID, IPC and network namespaces of level `full`.

use std::io;

use abilitykit::model::policy::Network;
use abilitykit::model::{Code, Error};
use rustix::process::{self, DumpableBehavior};

use super::sys;
use crate::SharedNamespace;

/// The kernel allocates lower pids only until its counter first wraps.
const MIN_PID: u64 = 300;
/// The kernel's default `pid_max`, which may be only raised in practice.
const PID_RANGE: u64 = 32_768 - MIN_PID - 1;
/// `PID_RANGE` divided by the golden ratio, which spreads consecutive multiples most evenly.
const PID_STRIDE: u64 = 20_065;

/// Returns in a new process, the first of its PID namespace.
pub fn enter_process_namespaces(user_namespace: &SharedNamespace) -> io::Result<()> {
    let (uid, gid, host_pid) = (process::geteuid().as_raw(), process::getegid().as_raw(), std::process::id());
    // A change of user revokes access to our own entries in `/proc`.
    process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    user_namespace.enter("user", || {
        sys::unshare(libc::CLONE_NEWUSER)?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
    })?;
    sys::fork_into_namespaces(libc::CLONE_NEWPID | libc::CLONE_NEWIPC)?;
    // Sandboxes share temporary directories, where programs name files after their pid.
    let first_pid = MIN_PID + u64::from(host_pid) * PID_STRIDE % PID_RANGE;
    let _ = std::fs::write("/proc/sys/kernel/ns_last_pid", first_pid.to_string());
    Ok(())
}

pub fn enter_network_namespace(network: Network, group: &SharedNamespace) -> io::Result<()> {
    if !matches!(network, Network::Loopback | Network::Filtered) {
        return Ok(());
    }
    group.enter("net", || sys::unshare(libc::CLONE_NEWNET).and_then(|()| sys::enable_loopback()))
}

/// Distinguishes a machine that disables `feature` from one that is temporarily short of resources.
pub fn classify_error(feature: &str) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let is_transient =
            matches!(cause.raw_os_error(), Some(libc::ENOMEM | libc::EAGAIN | libc::EMFILE | libc::ENFILE));
        if is_transient { Code::Internal } else { Code::NotSupported }
            .with_detail(format!("cannot use {feature}: {cause}"))
    }
}
