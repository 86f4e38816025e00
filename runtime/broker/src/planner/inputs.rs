//! What the planner is given, and what it returns.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abilitykit::model::command::Program;
use abilitykit::model::policy::{Level, Policy};
use abilitykit::model::{Result, variables};
use abilitykit::wire::protocol::Exec;
use abilitykit_sandbox::{SandboxSpec, StatSnapshot, User};
use serde_json::value::RawValue;

use crate::config::Config;
use crate::identity::{Caller, Role};
use crate::registry::{App, Catalog};
use crate::state_directory::StateDirectory;

/// The broker's state, as far as a specification depends on it.
#[derive(Clone)]
pub struct PlanInputs<'a> {
    /// An error if this machine cannot confine processes, which does not matter to an unconfined command.
    pub level: Result<Level>,
    pub config: &'a Config,
    pub state: &'a StateDirectory,
    /// The user that apps run as, under a system broker.
    pub app_user: Option<User>,
    /// The app that is calling, if one is.
    pub app: Option<&'a App>,
    /// Only a command's specification depends on the installed skills.
    pub catalog: Option<&'a Catalog>,
}

/// Everything about a call that its specification depends on. Calls with equal keys share sandboxes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SandboxKey {
    pub account: u32,
    pub user: Option<User>,
    /// The calling app and its clone index.
    pub app: Option<(String, u32)>,
    /// The caller holds `EXEC_CLI_TOOL`.
    pub is_trusted: bool,
    pub is_tool: bool,
    pub has_terminal: bool,
    /// An app's command tracks changes. Other commands' file calls are intercepted anyway.
    pub needs_guard: bool,
    pub asks_approval: bool,
    pub policy: Policy,
    pub ceiling: Option<Policy>,
    pub work_dir: String,
    /// The caller's variables that name directories: `HOME`, `PATH` and those of toolchains.
    pub variables: BTreeMap<String, String>,
    /// The same among the call's `env` option.
    pub explicit_variables: BTreeMap<String, String>,
    /// The caller's `HTTPS_PROXY` and the like, which the relay of an allow-list uses.
    pub proxy_variables: BTreeMap<String, String>,
}

impl SandboxKey {
    pub fn new(caller: &Caller, is_trusted: bool, exec: &Exec, policy: Policy) -> SandboxKey {
        let select = |env: &BTreeMap<String, String>| {
            let selected = env.iter().filter(|(name, _)| variables::is_path_variable(name));
            selected.map(|(name, value)| (name.clone(), value.clone())).collect()
        };
        SandboxKey {
            account: caller.account,
            user: caller.user.clone(),
            app: match &caller.role {
                Role::App { bundle, clone } => Some((bundle.clone(), *clone)),
                _ => None,
            },
            is_trusted,
            is_tool: matches!(exec.program, Program::Tool(_)),
            has_terminal: exec.options.pty.is_some(),
            needs_guard: exec.options.track_changes && !is_trusted && caller.bundle().is_some(),
            asks_approval: exec.options.asks_approval,
            policy,
            ceiling: exec.options.ceiling.clone(),
            work_dir: exec.options.work_dir.clone(),
            variables: select(&exec.inherited),
            explicit_variables: select(&exec.options.env),
            proxy_variables: super::network::select_proxy_variables(&exec.inherited),
        }
    }

    /// The value of one of the caller's variables, if it is an absolute path.
    pub(super) fn get_path_variable(&self, name: &str) -> Option<&Path> {
        self.variables.get(name).map(Path::new).filter(|path| path.is_absolute())
    }
}

pub struct CachedSandboxSpec {
    pub spec: SandboxSpec,
    pub snapshot: StatSnapshot,
    /// The command's working directory.
    pub directory: PathBuf,
    /// The variables that name the directories that the specification provides.
    pub(super) env: BTreeMap<String, String>,
    /// One client's commands share a loopback network and Unix sockets if this is equal.
    pub sharing_key: u64,
    /// The project's private directories, if the command has them.
    pub private_path: Option<PathBuf>,
    pub warnings: Vec<String>,
    /// The effective confinement, for the audit log.
    pub summary: Box<RawValue>,
}
