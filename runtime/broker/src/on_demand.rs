//! Installs a missing atomic service by running the `install.on_demand` command of `config.toml`.

use std::sync::Arc;
use std::time::Instant;

use abilitykit::model::policy::Level;
use abilitykit::model::{Code, Error, OrInternal, Result};
use abilitykit::wire::discovery::HOME_VARIABLE;
use abilitykit::wire::protocol::ConnectionRequest;
use abilitykit_sandbox::{SandboxSpec, SpawnRequest};
use rustc_hash::FxHashMap;

use crate::config::Config;
use crate::identity::{Caller, Role};
use crate::ids::{JobOwner, ReplyAddress, SandboxId};
use crate::planner::SYSTEM_PATH;
use crate::pool::{Job, SandboxPool};
use crate::process;
use crate::reactor::TimerQueue;
use crate::registry::Catalog;
use crate::state_directory::{StateDirectory, open_private_file};
use crate::transport::Transport;

const LOG_NAME: &str = "installer.log";

pub struct OnDemandInstalls {
    state_directory: Arc<StateDirectory>,
    /// By bundle, as are `deadlines`.
    running: FxHashMap<String, RunningInstall>,
    deadlines: TimerQueue<String>,
}

struct RunningInstall {
    sandbox: SandboxId,
    was_stopped: bool,
    waiting_requests: Vec<(ReplyAddress, ConnectionRequest)>,
}

impl OnDemandInstalls {
    pub fn new(state_directory: &Arc<StateDirectory>) -> OnDemandInstalls {
        let (running, deadlines) = Default::default();
        OnDemandInstalls { state_directory: state_directory.clone(), running, deadlines }
    }

    /// Starts the command for `bundle` unless it is running, and holds `request` until it exits.
    pub fn await_install(
        &mut self,
        bundle: String,
        request: (ReplyAddress, ConnectionRequest),
        config: &Config,
        pool: &mut SandboxPool,
    ) -> Result<()> {
        if let Some(install) = self.running.get_mut(&bundle) {
            install.waiting_requests.push(request);
            return Ok(());
        }
        let sandbox =
            pool.start_unpooled_job(&SandboxSpec::new(Level::Unconfined), self.create_job(&bundle, config)?)?;
        self.deadlines.start(bundle.clone(), config.install.timeout_ms.to_duration());
        self.running
            .insert(bundle, RunningInstall { sandbox, was_stopped: false, waiting_requests: vec![request] });
        Ok(())
    }

    /// The command runs unconfined, as the owner who configured it.
    fn create_job(&self, bundle: &str, config: &Config) -> Result<Job> {
        let mut argv = config.install.on_demand.clone();
        // `bundle` comes from a card, and must not be taken for an option or a path.
        if argv.is_empty() || !abilitykit_bundle::is_valid_name(bundle) {
            let detail = format!("{bundle} is not installed; see install.on_demand in config.toml");
            return Err(Code::AbilityNotFound.with_detail(detail));
        }
        let StateDirectory { path: state_path, runtime_dir, .. } = &*self.state_directory;
        let search_path = format!("{}:{SYSTEM_PATH}", runtime_dir.display());
        argv[0] = process::find_program(&argv[0], &search_path)
            .ok_or_else(|| Error::internal(format!("the installer {} is not on PATH", argv[0])))?;
        argv.push(bundle.into());
        let home = std::env::home_dir().map(|home| ("HOME".into(), home.display().to_string()));
        let env = [("PATH".into(), search_path), (HOME_VARIABLE.into(), state_path.display().to_string())];
        let open_log = || {
            let log = open_private_file(&state_path.join(LOG_NAME))?;
            log.set_len(0)?;
            std::io::Result::Ok(vec![log.try_clone()?.into(), log.into()])
        };
        Ok(Job {
            owner: JobOwner::OnDemandInstall(bundle.into()),
            identity: Caller::new(Role::Owner, 0),
            request: SpawnRequest {
                argv,
                env: env.into_iter().chain(home).collect(),
                directory: "/".into(),
                umask: 0o022,
                terminal: None,
                has_data_file: false,
                stdin: false,
                reports_start: false,
                tracking: None,
            },
            fds: open_log().or_internal(format_args!("open {LOG_NAME}"))?,
        })
    }

    /// Returns the requests to handle again if `bundle` is now installed, and otherwise fails them.
    pub fn handle_job_exited(
        &mut self,
        bundle: String,
        catalog: &Catalog,
        transport: &mut Transport,
    ) -> Vec<(ReplyAddress, ConnectionRequest)> {
        self.deadlines.cancel(&bundle);
        let Some(install) = self.running.remove(&bundle) else { return Vec::new() };
        if catalog.find_app(&bundle).is_some() {
            return install.waiting_requests;
        }
        let code = if install.was_stopped { Code::InstallTimeout } else { Code::AbilityNotFound };
        let log_path = self.state_directory.path.join(LOG_NAME);
        let error = code.with_detail(format!("{bundle} was not installed; see {}", log_path.display()));
        for (reply_address, _) in install.waiting_requests {
            transport.send_reply(reply_address, Err(error.clone()));
        }
        Vec::new()
    }

    pub fn stop_all_installs(&mut self, pool: &mut SandboxPool) {
        self.running.values_mut().for_each(|install| install.stop(pool));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.next_deadline()
    }

    pub fn handle_timeouts(&mut self, now: Instant, pool: &mut SandboxPool) {
        while let Some(bundle) = self.deadlines.pop_expired(now) {
            self.running.entry(bundle).and_modify(|install| install.stop(pool));
        }
    }
}

impl RunningInstall {
    fn stop(&mut self, pool: &mut SandboxPool) {
        self.was_stopped = true;
        pool.stop_job(self.sandbox);
    }
}
