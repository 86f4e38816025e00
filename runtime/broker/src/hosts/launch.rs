//! The command line, environment and sandbox of each kind of host.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use abilitykit::model::policy::Level;
use abilitykit::model::remote::{SETTINGS_VARIABLE, Settings};
use abilitykit::model::{Error, Result};
use abilitykit::wire::discovery::{ACT_AS_VARIABLE, HOME_VARIABLE};
use abilitykit_bundle::Runtime;
use abilitykit_sandbox::SandboxSpec;

use super::host::{AppHostKey, HostKind};
use crate::planner::{self, PlanInputs};
use crate::registry::App;

pub const GATEWAY_EXECUTABLE: &str = "abilitykit-remote";

pub struct HostLaunch {
    pub(super) kind: HostKind,
    pub(super) spec: SandboxSpec,
    pub(super) argv: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) directory: PathBuf,
    pub(super) stdin: Option<OwnedFd>,
}

impl HostLaunch {
    pub fn for_app(
        inputs: &PlanInputs,
        key: AppHostKey,
        app: &App,
        data_directory: &Path,
    ) -> Result<HostLaunch> {
        let (spec, mut env) = planner::plan_host(inputs, app, data_directory)?;
        let state_directory = inputs.state;
        let root = app.root(state_directory);
        let get_runtime_path = |name: &str| state_directory.runtime_dir.join(name).display().to_string();
        let argv = match (&key.runtime, &app.node) {
            (Runtime::Executable(file), _) => vec![root.join(file).display().to_string()],
            (Runtime::Node, Some(node)) => {
                let preload = format!("--require={}", get_runtime_path("node/preload.js"));
                vec![node.executable.display().to_string(), preload, get_runtime_path("node/host.js")]
            }
            (Runtime::Node, None) => {
                return Err(Error::internal("node was not on PATH at install; install the app again"));
            }
            (Runtime::Engine, _) => {
                // The engine is linked with the library, and its loader would search that directory for libc.
                env.remove("LD_LIBRARY_PATH");
                let mocks =
                    app.mocks.iter().map(|(module, file)| format!("{module}={}", root.join(file).display()));
                let memory_mb = inputs.config.skills.memory_mb.to_string();
                [get_runtime_path("abilitykit-script"), "host".into(), root.display().to_string(), memory_mb]
                    .into_iter()
                    .chain(mocks)
                    .collect()
            }
        };
        if spec.level == Level::Unconfined {
            env.insert(HOME_VARIABLE.into(), state_directory.path.display().to_string());
            env.insert(ACT_AS_VARIABLE.into(), key.bundle.clone());
        }
        Ok(HostLaunch { kind: HostKind::App(key), spec, argv, env, directory: root, stdin: None })
    }

    /// `socket` becomes the gateway's stdin, and its connection to the broker.
    pub fn for_gateway(inputs: &PlanInputs, settings: &Settings, socket: OwnedFd) -> Result<HostLaunch> {
        Ok(HostLaunch {
            kind: HostKind::Gateway,
            spec: planner::plan_gateway(inputs, settings)?,
            argv: vec![inputs.state.runtime_dir.join(GATEWAY_EXECUTABLE).display().to_string()],
            env: [(SETTINGS_VARIABLE.into(), serde_json::json!(settings).to_string())].into(),
            directory: "/".into(),
            stdin: Some(socket),
        })
    }
}
