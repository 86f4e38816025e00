//! How a relay is started, and what its supervisor asks of it.
//!
//! The relay's stdin is a packet socket. Each packet from the supervisor carries a stream for one request. Each
//! packet from the relay is the target of a connection that failed its [`NameCheck`], or that the proxy refused.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use abilitykit::model::{OrInternal, Result};
use abilitykit::wire::Frame;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use serde::{Deserialize, Serialize};

use super::{Host, HostPattern, Target};
use crate::{Launcher, Sandbox, SandboxSpec, SpawnRequest, SupervisorRequest};

/// The error is an `errno`.
pub type RelayResult<T> = std::result::Result<T, i32>;

#[derive(Debug, Serialize, Deserialize)]
pub enum RelayRequest {
    /// → `[ResolvedAddress]`
    Resolve(Host),
    /// → `()`, once it has dialled. The next frame carries the command's connection.
    Connect(ConnectRequest),
    /// → `()`, with a listener on this port of the host's loopback.
    Listen(u16),
    /// Carries two connections, and has no reply.
    Join,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ConnectRequest {
    pub target: Target,
    /// Tried in order. Without any, only an upstream proxy can reach the target.
    pub addresses: Vec<IpAddr>,
    pub name_check: Option<NameCheck>,
}

/// Which names a TLS or HTTP request may ask for.
#[derive(Debug, Serialize, Deserialize)]
pub enum NameCheck {
    Only(String),
    Except(Vec<HostPattern>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ResolvedAddress {
    pub address: IpAddr,
    /// One of the host's interfaces has it.
    pub is_own: bool,
}

#[derive(Clone, Debug)]
pub struct RelayPlan {
    pub spec: SandboxSpec,
    pub executable: String,
    /// Replaces the system's resolver.
    pub dns_server: Option<SocketAddr>,
    /// `HTTPS_PROXY` and the like.
    pub proxy_variables: BTreeMap<String, String>,
}

impl RelayPlan {
    /// Returns the relay's sandbox, and the supervisor's end of its stdin. It does not wait for the start.
    pub fn launch_relay(&self, launcher: &Launcher) -> Result<(Sandbox, OwnedFd)> {
        let (supervisor_end, relay_end) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
                .or_internal("create a socket pair")?;
        let null_device = File::options().write(true).open("/dev/null").or_internal("open /dev/null")?;
        let mut env = self.proxy_variables.clone();
        // Each connection has two threads, and glibc would give every few of them an arena.
        env.insert("MALLOC_ARENA_MAX".into(), "2".into());
        let request = SpawnRequest {
            argv: [self.executable.clone()]
                .into_iter()
                .chain(self.dns_server.map(|server| server.to_string()))
                .collect(),
            env,
            directory: "/".into(),
            umask: 0o077,
            terminal: None,
            has_data_file: false,
            stdin: true,
            reports_start: false,
            tracking: None,
        };
        let mut sandbox = launcher.launch(&self.spec.bootstrap_config())?;
        sandbox.queue(Frame::notification(&self.spec).into_result()?);
        let spawn = Frame::notification(&SupervisorRequest::Spawn(Box::new(request)));
        // As its stdout, this keeps the relay's sandbox open until it has delivered a finished job's last bytes.
        let sandbox_handle =
            sandbox.socket().as_fd().try_clone_to_owned().or_internal("start the network relay")?;
        sandbox.queue(spawn.with_fds([sandbox_handle, null_device.into(), relay_end]));
        sandbox.send_all().or_internal("start the network relay")?;
        Ok((sandbox, supervisor_end))
    }
}
