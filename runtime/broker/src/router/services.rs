//! The services, and the collaborators that each borrows.

use std::sync::Arc;
use std::time::Instant;

use abilitykit::model::Result;
use abilitykit_sandbox::Launcher;

use crate::changes::Changes;
use crate::commands::Cleaner;
use crate::commands::Commands;
use crate::config::ConfigFile;
use crate::connections::{ConnectContext, ConnectionContext, Connections};
use crate::gateway::{Gateway, GatewayContext};
use crate::hosts::Hosts;
use crate::installer::Installer;
use crate::listener::Listener;
use crate::mode::Mode;
use crate::on_demand::OnDemandInstalls;
use crate::planner::PlanInputs;
use crate::pool::{LevelProbe, SandboxPool};
use crate::reactor::Poller;
use crate::registry::Registry;
use crate::skills::Skills;
use crate::state_directory::StateDirectory;
use crate::transport::Transport;
use crate::watchers::Watchers;

pub struct Services {
    pub mode: Mode,
    pub state_directory: Arc<StateDirectory>,
    /// No new work is accepted, and the loop ends when the running work has.
    pub is_stopping: bool,
    pub config_file: ConfigFile,
    pub transport: Transport,
    // Fields are dropped in order, and the next broker must find the store closed when it gets the listener's lock.
    pub registry: Registry,
    pub listener: Listener,
    pub level_probe: LevelProbe,
    pub pool: SandboxPool,
    pub commands: Commands,
    pub cleaner: Cleaner,
    pub changes: Changes,
    pub hosts: Hosts,
    pub gateway: Gateway,
    pub connections: Connections,
    pub skills: Skills,
    pub installer: Installer,
    pub on_demand: OnDemandInstalls,
    pub watchers: Watchers,
}

impl Services {
    pub fn new(
        state_directory: StateDirectory,
        listener: Listener,
        mode: Mode,
        poller: &Poller,
    ) -> Result<Services> {
        let state_directory = Arc::new(state_directory);
        let launcher = Arc::new(Launcher::new(&state_directory.runtime_dir)?);
        Ok(Services {
            mode,
            is_stopping: false,
            config_file: ConfigFile::new(state_directory.config_path()),
            transport: Transport::new(poller),
            registry: Registry::new(&state_directory, poller),
            listener,
            level_probe: LevelProbe::new(&launcher, &state_directory, mode, poller),
            pool: SandboxPool::new(&launcher, poller),
            commands: Commands::new(&state_directory, mode),
            cleaner: Cleaner::new(&state_directory, poller),
            changes: Changes::new(&state_directory, poller),
            hosts: Hosts::new(&state_directory, poller),
            gateway: Gateway::default(),
            connections: Connections::new(&state_directory),
            skills: Skills::new(&state_directory, poller),
            installer: Installer::new(&state_directory, poller),
            watchers: Watchers::default(),
            on_demand: OnDemandInstalls::new(&state_directory),
            state_directory,
        })
    }

    /// Whether a process or a worker thread has work in progress. An idle sandbox does not count.
    pub fn is_busy(&self) -> bool {
        self.pool.has_running_jobs()
            || self.registry.is_busy()
            || self.installer.is_busy()
            || self.skills.is_busy()
            || self.cleaner.is_busy()
            || self.changes.is_busy()
            || self.level_probe.is_busy()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.config_file.next_deadline(),
            self.pool.next_deadline(),
            self.commands.next_deadline(),
            self.hosts.next_deadline(),
            self.connections.next_deadline(),
            self.on_demand.next_deadline(),
            // The gateway's start waits for a probe in progress, whose end wakes the loop.
            self.gateway.start_time().filter(|_| !self.level_probe.is_busy()),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn split_connections(&mut self) -> (&mut Connections, ConnectionContext<'_>) {
        let Services { connections, config_file, transport, hosts, .. } = self;
        (connections, ConnectionContext { config: config_file.config(), transport, hosts })
    }

    pub fn split_connections_for_connect(&mut self) -> (&mut Connections, ConnectContext<'_>) {
        let Services {
            mode,
            state_directory,
            config_file,
            level_probe,
            connections,
            transport,
            hosts,
            registry,
            pool,
            gateway,
            ..
        } = self;
        let plan_inputs = create_plan_inputs(*mode, state_directory, config_file, level_probe);
        let base = ConnectionContext { config: config_file.config(), transport, hosts };
        (connections, ConnectContext { mode: *mode, registry, plan_inputs, pool, gateway, base })
    }

    pub fn split_gateway(&mut self) -> (&mut Gateway, GatewayContext<'_>) {
        let Services {
            mode, state_directory, config_file, level_probe, gateway, hosts, transport, pool, ..
        } = self;
        let plan_inputs = create_plan_inputs(*mode, state_directory, config_file, level_probe);
        (gateway, GatewayContext { plan_inputs, hosts, transport, pool })
    }
}

fn create_plan_inputs<'a>(
    mode: Mode,
    state: &'a StateDirectory,
    config_file: &'a ConfigFile,
    level_probe: &LevelProbe,
) -> PlanInputs<'a> {
    let config = config_file.config();
    PlanInputs {
        level: level_probe.get_level(config),
        config,
        state,
        app_user: config.get_app_user(mode),
        app: None,
        catalog: None,
    }
}
