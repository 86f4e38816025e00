//! Takes each change through its steps: staging, the commit, the exit of the app's hosts, cleanup and the reply.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use abilitykit::model::bundle::{InstallOptions, InstallReport, Right, Setting};
use abilitykit::model::command::check_range;
use abilitykit::model::permission::INTERNET;
use abilitykit::model::want::MAX_CLONE_INDEX;
use abilitykit::model::{Code, OrInternal, Result};

use super::grants::{apply_setting, grant_to_app};
use super::link_monitor::{EditedProject, LinkMonitor, Scan};
use super::record::{inherit_options_for_clone, prepare_install, prepare_reload};
use super::staging::{StagedProject, stage_project};
use crate::ids::{HostId, ReplyAddress};
use crate::reactor::{Poller, WorkerPool};
use crate::registry::{App, CommitOutcome, CommitOwner, Mutation, Registry};
use crate::state_directory::{StateDirectory, remove_directory};
use crate::transport::{Response, Transport};

const MAX_STAGING_THREADS: usize = 4;
const MAX_INLINE_DROP_SKILLS: usize = 256;

pub struct Installer {
    state_directory: Arc<StateDirectory>,
    link_monitor: LinkMonitor,
    staging_workers: WorkerPool<ReplyAddress, Box<StagedProject>>,
    /// A job's tag is the request to reply to when the files are deleted.
    cleanup_worker: WorkerPool<Option<ReplyAddress>, ()>,
    awaiting_store: VecDeque<QueuedCommit>,
    /// The registry runs one commit at a time.
    active_commit: Option<ActiveCommit>,
    /// With the hosts that have yet to exit.
    awaiting_hosts: Vec<(Vec<HostId>, Completion)>,
}

enum QueuedCommit {
    Install(ReplyAddress, Box<StagedProject>),
    Reload(Scan, Box<EditedProject>),
    RemoveData(ReplyAddress),
}

enum ActiveCommit {
    Install {
        reply_address: ReplyAddress,
        report: Box<InstallReport>,
        new_code: Option<PathBuf>,
        old_code: Option<PathBuf>,
    },
    Reload(Scan),
    Update {
        reply_address: ReplyAddress,
        bundle: String,
        restarts_hosts: bool,
    },
    Uninstall {
        reply_address: ReplyAddress,
        app: Arc<App>,
        clone: Option<u32>,
    },
    RemoveData(ReplyAddress),
}

/// A committed change that running hosts cannot adopt. They are shut down, and then [`Installer::await_hosts`]
/// completes it.
pub struct AppChange {
    pub bundle: String,
    /// Present if only this clone's hosts are affected.
    pub clone: Option<u32>,
    /// False if only grants or settings have changed.
    pub affects_listings: bool,
    completion: Completion,
}

enum Completion {
    None,
    Reply(ReplyAddress),
    Install {
        reply_address: ReplyAddress,
        report: Box<InstallReport>,
        old_code: Option<PathBuf>,
    },
    /// `app` is absent if only a clone is removed.
    Uninstall {
        reply_address: ReplyAddress,
        app: Option<Arc<App>>,
    },
}

impl Installer {
    pub fn new(state_directory: &Arc<StateDirectory>, poller: &Poller) -> Installer {
        Installer {
            state_directory: state_directory.clone(),
            link_monitor: LinkMonitor::new(state_directory, poller),
            staging_workers: WorkerPool::new(poller, MAX_STAGING_THREADS),
            cleanup_worker: WorkerPool::new(poller, 1),
            awaiting_store: VecDeque::new(),
            active_commit: None,
            awaiting_hosts: Vec::new(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.link_monitor.is_busy()
            || self.staging_workers.is_busy()
            || self.cleanup_worker.is_busy()
            || !self.awaiting_store.is_empty()
    }

    /// Whether the record of `app` reflects every edit before `arrival_time`. If not, a scan is in progress.
    pub fn poll_link_current(&mut self, app: &Arc<App>, arrival_time: Instant) -> bool {
        // A reload would end a test run whenever a file changes, such as the one that its output is redirected to.
        app.linked.is_none()
            || app.manifest.has_test_runner()
            || self.link_monitor.poll_current(app, arrival_time)
    }

    pub fn install_app(
        &mut self,
        reply_address: ReplyAddress,
        mut options: InstallOptions,
        registry: &Registry,
    ) -> Result<Response> {
        if let Some(index) = options.clone {
            check_range("the clone's index", index.into(), 1, MAX_CLONE_INDEX.into())?;
            inherit_options_for_clone(&mut options, registry.catalog(), &self.state_directory);
        }
        let state_directory = self.state_directory.clone();
        self.staging_workers
            .submit(reply_address, move || stage_project(options, &state_directory).map(Box::new));
        Ok(Response::Deferred)
    }

    /// The store must be available, as for the next two methods.
    pub fn uninstall_app(
        &mut self,
        reply_address: ReplyAddress,
        bundle: String,
        clone: Option<u32>,
        registry: &mut Registry,
    ) -> Result<Response> {
        let app = registry.catalog().require_app(&bundle)?.clone();
        let mutation = match clone {
            None => Mutation::RemoveApp { bundle },
            Some(clone) => {
                let mut app = App::clone(&app);
                if !app.clones.remove(&clone) {
                    return Err(Code::InvalidClone.with_detail(format!("{bundle} has no clone {clone}")));
                }
                Mutation::RemoveClone { app: Arc::new(app), clone }
            }
        };
        self.start_commit(mutation, ActiveCommit::Uninstall { reply_address, app, clone }, registry)
    }

    pub fn set_grant(
        &mut self,
        reply_address: ReplyAddress,
        bundle: String,
        right: Right,
        is_held: bool,
        registry: &mut Registry,
    ) -> Result<Response> {
        let mut app = App::clone(registry.catalog().require_app(&bundle)?);
        // Paths and INTERNET are part of the sandbox; other permissions are checked at each request.
        let restarts_hosts = !matches!(&right, Right::Permission(name) if name != INTERNET);
        grant_to_app(&mut app, right, is_held, &self.state_directory)?;
        let commit = ActiveCommit::Update { reply_address, bundle, restarts_hosts };
        self.start_commit(Mutation::UpdateApp(Arc::new(app)), commit, registry)
    }

    pub fn change_setting(
        &mut self,
        reply_address: ReplyAddress,
        bundle: String,
        setting: Setting,
        registry: &mut Registry,
    ) -> Result<Response> {
        let mut app = App::clone(registry.catalog().require_app(&bundle)?);
        let restarts_hosts = matches!(setting, Setting::Env { .. } | Setting::Block(Some(_)));
        apply_setting(&mut app, setting)?;
        let commit = ActiveCommit::Update { reply_address, bundle, restarts_hosts };
        self.start_commit(Mutation::UpdateApp(Arc::new(app)), commit, registry)
    }

    fn start_commit(
        &mut self,
        mutation: Mutation,
        commit: ActiveCommit,
        registry: &mut Registry,
    ) -> Result<Response> {
        registry.commit_mutation(mutation, CommitOwner::Installer)?;
        self.active_commit = Some(commit);
        Ok(Response::Deferred)
    }

    pub fn handle_worker_results(&mut self, registry: &mut Registry, transport: &mut Transport) {
        while let Some((reply_address, result)) = self.staging_workers.pop_result() {
            match result {
                Ok(staged) => self.awaiting_store.push_back(QueuedCommit::Install(reply_address, staged)),
                Err(error) => transport.send_reply(reply_address, Err(error)),
            }
        }
        while let Some((scan, result)) = self.link_monitor.pop_result() {
            match result {
                Ok(Some(edited)) => self.awaiting_store.push_back(QueuedCommit::Reload(scan, edited)),
                result => self.finish_scan(&scan, result.map(drop), registry),
            }
        }
        while let Some((reply_address, result)) = self.cleanup_worker.pop_result() {
            if let Some(reply_address) = reply_address {
                transport.send_reply(reply_address, result.and_then(Response::from_value));
            }
        }
    }

    fn finish_scan(&mut self, scan: &Scan, status: Result<()>, registry: &mut Registry) {
        self.link_monitor.finish_scan(scan);
        registry.set_link_status(scan.app.name(), status);
    }

    /// Starts the next queued commit, unless the store is in use.
    pub fn start_queued_commit(&mut self, registry: &mut Registry, transport: &mut Transport) {
        while !registry.is_busy()
            && let Some(queued) = self.awaiting_store.pop_front()
        {
            let Some((mutation, commit)) = self.prepare_commit(queued, registry) else { continue };
            self.active_commit = Some(commit);
            if let Err(error) = registry.commit_mutation(mutation, CommitOwner::Installer) {
                self.handle_commit_result(Err(error), CommitOutcome::default(), registry, transport);
            }
        }
    }

    fn prepare_commit(
        &mut self,
        queued: QueuedCommit,
        registry: &Registry,
    ) -> Option<(Mutation, ActiveCommit)> {
        let catalog = registry.catalog();
        Some(match queued {
            QueuedCommit::Install(reply_address, staged) => {
                let new_code = self.get_code_path(&staged.bundle_directory);
                let (mutation, report) = prepare_install(*staged, catalog);
                let old_code = catalog
                    .find_app(&report.bundle_name)
                    .and_then(|app| self.get_code_path(&app.bundle_directory));
                (
                    mutation,
                    ActiveCommit::Install { reply_address, report: Box::new(report), new_code, old_code },
                )
            }
            QueuedCommit::Reload(scan, edited) => {
                // The app may have been installed again, or uninstalled, during the scan.
                let Some(app) = catalog
                    .find_app(scan.app.name())
                    .filter(|app| Arc::ptr_eq(&app.manifest, &scan.app.manifest))
                else {
                    self.link_monitor.discard_scan(&scan);
                    return None;
                };
                (prepare_reload(app, edited.project, edited.fingerprint), ActiveCommit::Reload(scan))
            }
            QueuedCommit::RemoveData(reply_address) => {
                (Mutation::ProcessPendingRemovals, ActiveCommit::RemoveData(reply_address))
            }
        })
    }

    fn get_code_path(&self, bundle_directory: &Option<String>) -> Option<PathBuf> {
        bundle_directory.as_ref().map(|name| self.state_directory.bundles_path().join(name))
    }

    pub fn handle_commit_result(
        &mut self,
        result: Result<()>,
        outcome: CommitOutcome,
        registry: &mut Registry,
        transport: &mut Transport,
    ) -> Option<AppChange> {
        let commit = self.active_commit.take()?;
        // An uninstall replies after the deletion, so that the disk space is free by then.
        let awaiting_reply = match (&commit, &result) {
            (ActiveCommit::RemoveData(reply_address), Ok(())) => Some(*reply_address),
            _ => None,
        };
        self.delete_directories(outcome.orphaned_directories, awaiting_reply);
        match (commit, result) {
            (ActiveCommit::Install { reply_address, mut report, old_code, .. }, Ok(())) => {
                tracing::info!(bundle = report.bundle_name, "installed an app");
                report.kept_cards = outcome.skipped_cards;
                let bundle = report.bundle_name.clone();
                let completion = Completion::Install { reply_address, report, old_code };
                return Some(AppChange { bundle, clone: None, affects_listings: true, completion });
            }
            (ActiveCommit::Reload(scan), result) => {
                self.finish_scan(&scan, result.clone(), registry);
                let bundle = scan.app.name().into();
                return result.ok().map(|()| AppChange {
                    bundle,
                    clone: None,
                    affects_listings: true,
                    completion: Completion::None,
                });
            }
            (ActiveCommit::Update { reply_address, bundle, restarts_hosts: true }, Ok(())) => {
                return Some(AppChange {
                    bundle,
                    clone: None,
                    affects_listings: false,
                    completion: Completion::Reply(reply_address),
                });
            }
            (ActiveCommit::Uninstall { reply_address, app, clone }, Ok(())) => {
                tracing::info!(bundle = app.name(), clone, "uninstalled an app");
                let bundle = app.name().into();
                let completion = Completion::Uninstall { reply_address, app: clone.is_none().then_some(app) };
                return Some(AppChange { bundle, clone, affects_listings: true, completion });
            }
            (ActiveCommit::RemoveData(_), Ok(())) => {}
            (ActiveCommit::Install { reply_address, new_code, .. }, Err(error)) => {
                self.delete_directories(Vec::from_iter(new_code), None);
                transport.send_reply(reply_address, Err(error));
            }
            (
                ActiveCommit::Update { reply_address, .. }
                | ActiveCommit::Uninstall { reply_address, .. }
                | ActiveCommit::RemoveData(reply_address),
                result,
            ) => transport.send_reply(reply_address, result.and_then(Response::from_value)),
        }
        None
    }

    pub fn await_hosts(&mut self, change: AppChange, hosts: Vec<HostId>, transport: &mut Transport) {
        self.awaiting_hosts.push((hosts, change.completion));
        self.complete_unblocked_changes(transport);
    }

    pub fn handle_host_exited(&mut self, id: HostId, transport: &mut Transport) {
        self.awaiting_hosts.iter_mut().for_each(|(hosts, _)| hosts.retain(|host| *host != id));
        self.complete_unblocked_changes(transport);
    }

    fn complete_unblocked_changes(&mut self, transport: &mut Transport) {
        for (_, completion) in
            Vec::from_iter(self.awaiting_hosts.extract_if(.., |(hosts, _)| hosts.is_empty()))
        {
            match completion {
                Completion::None => {}
                Completion::Reply(reply_address) => {
                    transport.send_reply(reply_address, Response::from_value(()))
                }
                Completion::Install { reply_address, report, old_code } => {
                    self.delete_directories(Vec::from_iter(old_code), None);
                    transport.send_reply(reply_address, Response::from_value(report));
                }
                Completion::Uninstall { reply_address, app } => {
                    if let Some(app) = app {
                        self.delete_code_and_logs(app);
                    }
                    self.awaiting_store.push_back(QueuedCommit::RemoveData(reply_address));
                }
            }
        }
    }

    fn delete_code_and_logs(&mut self, app: Arc<App>) {
        let log_path = self.state_directory.log_path(app.name());
        for path in [log_path.with_added_extension("1"), log_path] {
            let _ = std::fs::remove_file(path);
        }
        self.delete_directories(Vec::from_iter(self.get_code_path(&app.bundle_directory)), None);
        self.discard_record(app);
    }

    /// The next broker deletes a directory for which this fails.
    pub fn delete_directories(&mut self, directories: Vec<PathBuf>, reply_address: Option<ReplyAddress>) {
        if directories.is_empty() && reply_address.is_none() {
            return;
        }
        self.cleanup_worker.submit(reply_address, move || {
            let delete = |path: &PathBuf| {
                remove_directory(path).or_internal(format_args!("remove {}", path.display()))
            };
            directories.iter().map(delete).fold(Ok(()), Result::and)
        });
    }

    /// Frees a replaced record on a worker thread, because a manifest can hold thousands of skills.
    pub fn discard_record(&mut self, app: Arc<App>) {
        if app.manifest.skills.len() > MAX_INLINE_DROP_SKILLS {
            self.cleanup_worker.submit(None, move || {
                drop(app);
                Ok(())
            });
        }
    }
}
