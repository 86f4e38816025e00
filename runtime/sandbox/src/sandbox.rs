//! The broker's end of a sandbox, and the messages between the two ends.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use abilitykit::model::command::denial::JobNotice;
use abilitykit::model::command::{Outcome, TerminalSize};
use abilitykit::model::policy::Level;
use abilitykit::model::{Code, Error, OrInternal, Result};
use abilitykit::wire::protocol::MAX_REQUEST_BYTES;
use abilitykit::wire::{Frame, Stream};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::journal::TrackingOptions;
use crate::{Access, BootstrapConfig, SandboxSpec, SharedNamespace, User, get_landlock_abi};

const EXECUTABLE: &str = "abilitykit-sandbox";
const PROBE_TIMEOUT_SECONDS: i64 = 10;
/// Without read-only mounts, only Landlock can stop truncation.
const MIN_BASIC_LANDLOCK_ABI: u32 = 3;
const PTRACE_SCOPE_PATH: &str = "/proc/sys/kernel/yama/ptrace_scope";

/// Follows the [`BootstrapConfig`] and the [`SandboxSpec`], which are sent first and once, and the frame with the
/// socket of the relay, if there is one.
#[derive(Debug, Serialize, Deserialize)]
pub enum SupervisorRequest {
    /// Carries stdout, stderr and optionally stdin, unless the job has a terminal.
    Spawn(Box<SpawnRequest>),
    /// Signals the job's process group.
    Signal(i32),
    ResolveApproval {
        target: String,
        is_allowed: bool,
    },
    /// Sends TERM to the whole tree, then KILL.
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SpawnRequest {
    /// `argv[0]` is an absolute path.
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub directory: PathBuf,
    pub umask: u32,
    pub terminal: Option<TerminalSize>,
    pub stdin: bool,
    /// One more descriptor follows the standard streams, and becomes the job's descriptor 3.
    pub has_data_file: bool,
    /// A client is waiting for `Started`. Otherwise it is sent with `Exited`, which saves two wake-ups.
    pub reports_start: bool,
    /// If present, the last descriptor of the request is the job's journal.
    pub tracking: Option<TrackingOptions>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum SupervisorEvent {
    /// Carries the [`crate::ConnectionListener`], if the sandbox is confined.
    Ready,
    /// Carries the terminal's master, if the job has a terminal.
    Started,
    Notice(JobNotice),
    /// Every process of the tree has exited. A sandbox with residual state must not be reused.
    Exited {
        outcome: Outcome,
        has_residual_state: bool,
    },
    /// The sandbox could not be built, or the program could not be started.
    Failed(Error),
}

/// Dropping it terminates the supervisor and its job.
pub type Sandbox = Stream;

pub struct Launcher {
    /// Held open, so that an upgrade of the files does not pair this broker with another version.
    executable: File,
    /// One for each user, so that their sandboxes can join each other's network namespaces.
    user_namespaces: Mutex<FxHashMap<Option<User>, SharedNamespace>>,
}

impl Launcher {
    pub fn new(runtime_directory: &Path) -> Result<Launcher> {
        let path = runtime_directory.join(EXECUTABLE);
        let executable = File::open(&path).or_internal(format_args!("open {}", path.display()))?;
        Ok(Launcher { executable, user_namespaces: Mutex::default() })
    }

    /// Returns immediately; the supervisor waits for a specification with this `config`. The caller must ignore
    /// SIGCHLD, because nothing reaps the supervisor.
    pub fn launch(&self, config: &BootstrapConfig) -> Result<Sandbox> {
        let launch = || {
            let (parent_end, child_end) = UnixStream::pair()?;
            let frame = Frame::notification(config).with_fds(self.share_user_namespace(config)?);
            Command::new(format!("/proc/self/fd/{}", self.executable.as_raw_fd()))
                .arg0(EXECUTABLE)
                .arg(abilitykit::VERSION)
                .env_clear()
                .stdin(OwnedFd::from(child_end))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            let mut sandbox = Stream::new(parent_end.into(), MAX_REQUEST_BYTES)?;
            sandbox.queue(frame);
            // A supervisor that has already exited has left its error to be read.
            let _ = sandbox.flush();
            io::Result::Ok(sandbox)
        };
        launch().or_internal("start a sandbox")
    }

    fn share_user_namespace(&self, config: &BootstrapConfig) -> io::Result<Vec<OwnedFd>> {
        if config.level != Level::Full {
            return Ok(Vec::new());
        }
        let mut namespaces = self.user_namespaces.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        match namespaces.entry(config.user.clone()) {
            Entry::Occupied(entry) => entry.get().duplicate_fds(),
            Entry::Vacant(entry) => entry.insert(SharedNamespace::new()?).duplicate_fds(),
        }
    }

    /// Builds an empty sandbox. [`Code::NotSupported`] means that this machine can never build one.
    pub fn probe(&self, level: Level, user: Option<User>) -> Result<()> {
        check_kernel(level)?;
        let mut spec = SandboxSpec { user, ..SandboxSpec::new(level) };
        spec.rules.insert("/".into(), Access::Read);
        let mut sandbox = self.launch(&spec.bootstrap_config())?;
        sandbox.queue(Frame::notification(&spec));
        let _ = sandbox.send_all();
        match sandbox.receive(Some(PROBE_TIMEOUT_SECONDS)).or_internal("probe the sandbox")?.decode()? {
            SupervisorEvent::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }
}

fn check_kernel(level: Level) -> Result<()> {
    let (required_abi, abi) =
        (if level == Level::Basic { MIN_BASIC_LANDLOCK_ABI } else { 1 }, get_landlock_abi());
    if abi < required_abi {
        return Err(Code::NotSupported
            .with_detail(format!("Landlock ABI {required_abi} is needed; the kernel has {abi}")));
    }
    // The supervisor reads the arguments of intercepted calls. Scope 2 allows that with a capability only.
    let max_scope = if level == Level::Full { 2 } else { 1 };
    match std::fs::read_to_string(PTRACE_SCOPE_PATH).ok().and_then(|text| text.trim().parse::<u8>().ok()) {
        Some(scope) if scope > max_scope => Err(Code::NotSupported
            .with_detail(format!("kernel.yama.ptrace_scope is {scope}; at most {max_scope} is needed"))),
        _ => Ok(()),
    }
}
