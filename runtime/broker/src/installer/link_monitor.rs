//! Scans linked projects for edits, on worker threads.
//!
//! A request must see every edit that preceded it, so it waits for a scan that started after its arrival. One
//! scan of a project runs at a time, and serves all the requests that were waiting when it started.

use std::sync::Arc;
use std::time::Instant;

use abilitykit::model::{Error, Result};
use abilitykit_bundle::Project;
use rustc_hash::FxHashMap;

use super::fingerprint::compute_fingerprint;
use super::staging::read_linked_project;
use crate::log_file::LogFile;
use crate::reactor::{Poller, WorkerPool};
use crate::registry::{App, Fingerprint};
use crate::state_directory::StateDirectory;

const MAX_THREADS: usize = 2;

pub struct LinkMonitor {
    state_directory: Arc<StateDirectory>,
    workers: WorkerPool<Scan, Option<Box<EditedProject>>>,
    states: FxHashMap<String, ScanState>,
}

#[derive(Default)]
struct ScanState {
    is_in_progress: bool,
    /// The start time of the last finished scan.
    verified_time: Option<Instant>,
}

pub struct Scan {
    /// The record that the project is compared with.
    pub app: Arc<App>,
    start_time: Instant,
}

pub struct EditedProject {
    pub project: Project,
    pub fingerprint: Fingerprint,
}

impl LinkMonitor {
    pub fn new(state_directory: &Arc<StateDirectory>, poller: &Poller) -> LinkMonitor {
        let workers = WorkerPool::new(poller, MAX_THREADS);
        LinkMonitor { state_directory: state_directory.clone(), workers, states: FxHashMap::default() }
    }

    pub fn is_busy(&self) -> bool {
        self.workers.is_busy()
    }

    /// Whether the record reflects every edit before `arrival_time`. If not, a scan is in progress.
    pub fn poll_current(&mut self, app: &Arc<App>, arrival_time: Instant) -> bool {
        let state = self.states.entry(app.name().into()).or_default();
        let is_current = state.verified_time >= Some(arrival_time);
        if !is_current && !std::mem::replace(&mut state.is_in_progress, true) {
            let scan = Scan { app: app.clone(), start_time: Instant::now() };
            let (app, state_directory) = (app.clone(), self.state_directory.clone());
            self.workers.submit(scan, move || scan_project(&app, &state_directory));
        }
        is_current
    }

    /// `None` means that the project is unchanged. The scan stays in progress until it is finished or discarded.
    pub fn pop_result(&mut self) -> Option<(Scan, Result<Option<Box<EditedProject>>>)> {
        self.workers.pop_result()
    }

    pub fn finish_scan(&mut self, scan: &Scan) {
        let state = ScanState { is_in_progress: false, verified_time: Some(scan.start_time) };
        self.states.insert(scan.app.name().into(), state);
    }

    pub fn discard_scan(&mut self, scan: &Scan) {
        self.states.remove(scan.app.name());
    }
}

fn scan_project(app: &App, state_directory: &StateDirectory) -> Result<Option<Box<EditedProject>>> {
    let (bundle, root, state_path) = (app.name(), &app.source, &state_directory.path);
    if compute_fingerprint(root, state_path, app.fingerprint.covers_build_output, &app.manifest)
        == app.fingerprint
    {
        return Ok(None);
    }
    let create_error =
        |cause: &str| Error::internal(format!("the linked project of {bundle} cannot be read: {cause}"));
    let (mut project, fingerprint) =
        read_linked_project(root, state_path).map_err(|error| create_error(&error.detail))?;
    if !project.manifest.plain && project.manifest.bundle_name != bundle {
        return Err(create_error("its bundleName has changed; install it again"));
    }
    project.manifest.bundle_name = bundle.into();
    let diagnostics: String =
        project.diagnostics.iter().map(|diagnostic| format!("{diagnostic}\n")).collect();
    let _ = LogFile::new(state_directory.log_path(bundle)).append(diagnostics.as_bytes());
    Ok(Some(Box::new(EditedProject { project, fingerprint })))
}
