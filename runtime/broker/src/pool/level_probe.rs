//! Finds the strongest sandbox level that this machine supports, by building an empty sandbox on a worker thread.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use abilitykit::model::policy::Level;
use abilitykit::model::{Code, Error, Result};
use abilitykit_sandbox::{Launcher, User};

use crate::config::Config;
use crate::mode::Mode;
use crate::reactor::{Poller, WorkerPool};
use crate::state_directory::StateDirectory;

pub struct LevelProbe {
    launcher: Arc<Launcher>,
    state_directory: Arc<StateDirectory>,
    mode: Mode,
    /// Each probe is tagged with its start time.
    worker: WorkerPool<Instant, Support>,
    last_result: Option<(Instant, Result<Support>)>,
    /// A probe that started before this used an outdated configuration.
    reset_time: Instant,
}

struct Support {
    level: Level,
    /// Why level `full` is not available.
    downgrade_reason: Option<Error>,
}

impl LevelProbe {
    pub fn new(
        launcher: &Arc<Launcher>,
        state_directory: &Arc<StateDirectory>,
        mode: Mode,
        poller: &Poller,
    ) -> Self {
        LevelProbe {
            launcher: launcher.clone(),
            state_directory: state_directory.clone(),
            mode,
            worker: WorkerPool::new(poller, 1),
            last_result: None,
            reset_time: Instant::now(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.worker.is_busy()
    }

    pub fn reset(&mut self) {
        (self.last_result, self.reset_time) = (None, Instant::now());
    }

    /// Whether [`LevelProbe::get_level`] can answer a request that arrived at `arrival_time`. If not, a probe
    /// is in progress.
    pub fn poll_ready(&mut self, config: &Config, arrival_time: Instant) -> bool {
        let is_ready = match &self.last_result {
            _ if config.sandbox == Some(Level::Unconfined) => true,
            // A transient failure, such as the descriptor limit, applies only to requests that preceded it.
            Some((start_time, Err(error))) if error.code != Code::NotSupported => *start_time >= arrival_time,
            result => result.is_some(),
        };
        if !is_ready && !self.is_busy() {
            let (launcher, config_path) = (self.launcher.clone(), self.state_directory.config_path());
            let (configured_level, user) = (config.sandbox, config.get_app_user(self.mode));
            self.worker.submit(Instant::now(), move || {
                probe_levels(&launcher, configured_level, user, &config_path)
            });
        }
        is_ready
    }

    pub fn handle_worker_results(&mut self) {
        let Some((start_time, result)) = self.worker.pop_result() else { return };
        match &result {
            Ok(support) => tracing::info!(level = ?support.level, "probed the sandbox level"),
            Err(error) => tracing::error!(code = error.code as i32, "the sandbox probe failed"),
        }
        if start_time >= self.reset_time {
            self.last_result = Some((start_time, result));
        }
    }

    pub fn get_level(&self, config: &Config) -> Result<Level> {
        match &self.last_result {
            _ if config.sandbox == Some(Level::Unconfined) => Ok(Level::Unconfined),
            Some((_, result)) => result.as_ref().map(|support| support.level).map_err(Error::clone),
            None => Err(Error::internal("the sandbox level has not been probed")),
        }
    }

    pub fn downgrade_reason(&self) -> Option<&Error> {
        self.last_result.as_ref()?.1.as_ref().ok()?.downgrade_reason.as_ref()
    }
}

fn probe_levels(
    launcher: &Launcher,
    configured_level: Option<Level>,
    user: Option<User>,
    config_path: &Path,
) -> Result<Support> {
    let probe_level = |level, downgrade_reason| {
        launcher.probe(level, user.clone()).map(|()| Support { level, downgrade_reason })
    };
    let result = match probe_level(configured_level.unwrap_or(Level::Full), None) {
        Err(error) if error.code == Code::NotSupported && configured_level.is_none() => {
            probe_level(Level::Basic, Some(error))
        }
        result => result,
    };
    result.map_err(|error| match error.code {
        Code::NotSupported => Code::NotSupported.with_detail(format!(
            "this machine cannot confine processes: {}. To run them without any protection, put sandbox = \"unconfined\" in {}",
            error.detail,
            config_path.display()
        )),
        _ => error,
    })
}
