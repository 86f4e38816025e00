//! Starts and completes recordings, and serves requests about change sets on worker threads.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abilitykit::model::changes::{ChangeReport, ChangeSetInfo, UnsavedPath, UnsavedReason};
use abilitykit::model::command::Outcome;
use abilitykit::model::permission::EXEC_CLI_TOOL;
use abilitykit::model::policy::Level;
use abilitykit::model::{Code, OrInternal, Result};
use abilitykit::wire::protocol::{ChangeRequest, Notification};
use abilitykit_sandbox::Access;
use abilitykit_sandbox::journal::{JournalLimits, JournalWriter, TrackingOptions, get_time_ns};

use super::change_set::{ChangeSet, Header, Owner};
use super::durability::get_boot_id;
use super::report::{create_report, list_unsaved_paths};
use super::store::{Recording, Retention, Store};
use super::{conflicts, diff, undo};
use crate::authorization::Authorizer;
use crate::config::Config;
use crate::identity::{Caller, Role};
use crate::ids::{PeerId, ReplyAddress};
use crate::planner::CachedSandboxSpec;
use crate::process;
use crate::reactor::{Poller, WorkerPool};
use crate::registry::Catalog;
use crate::state_directory::StateDirectory;
use crate::transport::{Response, Transport};

/// The length of the lists in a command's result, and in the report that is requested by id.
const MAX_RESULT_CHANGES: usize = 1000;
const MAX_REPORT_CHANGES: usize = 100_000;

pub struct Changes {
    state_directory: Arc<StateDirectory>,
    store: Arc<Store>,
    /// Separate from `requests`, so that no command's result waits for an undo.
    sealers: WorkerPool<FinishedSession, ChangeReport>,
    /// One thread, so that two undos never interleave. Each job returns JSON.
    requests: WorkerPool<Option<ReplyAddress>, String>,
}

/// A session whose client is notified once its changes are known.
struct FinishedSession {
    peer: PeerId,
    id: String,
    outcome: Outcome,
}

impl Changes {
    pub fn new(state_directory: &Arc<StateDirectory>, poller: &Poller) -> Changes {
        Changes {
            state_directory: state_directory.clone(),
            store: Arc::new(Store::new(state_directory.path.join("changes"))),
            sealers: WorkerPool::new(poller, 2),
            requests: WorkerPool::new(poller, 1),
        }
    }

    /// Returns the recording, and what its supervisor needs.
    pub fn start_recording(
        &self,
        caller: &Caller,
        command: &str,
        scope: Option<String>,
        spec: &CachedSandboxSpec,
        config: &Config,
    ) -> Result<(Recording, TrackingOptions, OwnedFd)> {
        if spec.spec.level == Level::Unconfined {
            return Err(Code::NotSupported
                .with_detail("trackChanges needs the sandbox, and the command is unconfined"));
        }
        let header = Header {
            id: generate_id()?,
            owner: get_owner(caller),
            user: caller.user.clone(),
            command: command.into(),
            work_dir: spec.directory.clone(),
            project_root: find_project_root(&spec.directory).into(),
            start_ns: get_time_ns(),
            undo_of: None,
            scope,
            boot_id: get_boot_id().into(),
            tracking: TrackingOptions { roots: list_tracked_roots(spec), limits: get_limits(config) },
        };
        let recording = self.store.start_recording(&header)?;
        let journal = recording.journal.try_clone().or_internal("pass the journal to the sandbox")?;
        Ok((recording, header.tracking, journal.into()))
    }

    /// Notifies `peer` that session `id` has ended, with the changes added to `outcome`.
    pub fn finish_recording(
        &mut self,
        recording: Recording,
        (peer, id, outcome): (PeerId, String, Outcome),
        transport: &mut Transport,
    ) {
        let session = FinishedSession { peer, id, outcome };
        if recording.discard_if_empty() {
            return session
                .notify(ChangeReport { changes: Some(Vec::new()), ..Default::default() }, transport);
        }
        self.sealers.submit(session, move || {
            recording.seal().map(|set| create_report(&set, list_unsaved_paths(&set), MAX_RESULT_CHANGES))
        });
    }

    pub fn handle_request(
        &mut self,
        reply_address: ReplyAddress,
        caller: &Arc<Caller>,
        request: ChangeRequest,
        catalog: &Catalog,
        config: &Config,
    ) -> Result<Response> {
        let authorizer = Authorizer::new(catalog, caller);
        authorizer.require_command_permission()?;
        let app = caller.bundle().filter(|_| !authorizer.has_permission(EXEC_CLI_TOOL));
        let writable_paths = app.and_then(|bundle| catalog.find_app(bundle)).map(|app| {
            let granted =
                app.paths.iter().filter(|(_, is_writable)| **is_writable).map(|(path, _)| path.into());
            granted.chain([self.state_directory.data_path(app.name())]).collect()
        });
        let (store, retention) = (self.store.clone(), get_retention(config));
        let job = RequestJob { store, caller: caller.clone(), writable_paths, limits: get_limits(config) };
        self.requests.submit(Some(reply_address), move || {
            job.store.remove_expired(job.caller.account, retention);
            job.run_request(request)
        });
        Ok(Response::Deferred)
    }

    pub fn is_busy(&self) -> bool {
        self.sealers.is_busy() || self.requests.is_busy()
    }

    pub fn handle_worker_results(&mut self, transport: &mut Transport, config: &Config) {
        while let Some((reply_address, json)) = self.requests.pop_result() {
            if let Some(reply_address) = reply_address {
                transport.send_reply(reply_address, json.and_then(Response::from_json));
            }
        }
        while let Some((session, report)) = self.sealers.pop_result() {
            let report = report.unwrap_or_else(|error| ChangeReport {
                unsaved: Some(vec![UnsavedPath { path: ".".into(), reason: UnsavedReason::IoError }]),
                change_summary: Some(error.detail),
                ..ChangeReport::default()
            });
            session.notify(report, transport);
        }
        // After the result has been sent, so that no command waits for the disk.
        if !self.requests.is_busy() && self.store.unsynced.has_paths() {
            let (store, retention) = (self.store.clone(), get_retention(config));
            self.requests.submit(None, move || {
                store.unsynced.sync_all();
                store
                    .list_accounts()
                    .into_iter()
                    .for_each(|account| store.remove_expired(account, retention));
                Ok(String::new())
            });
        }
    }
}

impl FinishedSession {
    fn notify(self, change_report: ChangeReport, transport: &mut Transport) {
        let outcome = Outcome { change_report: change_report.into(), ..self.outcome };
        transport.send_notification(self.peer, &Notification::Exited { session: self.id, outcome });
    }
}

struct RequestJob {
    store: Arc<Store>,
    caller: Arc<Caller>,
    /// What the calling app may write now, if its grants bound its commands.
    writable_paths: Option<Vec<PathBuf>>,
    limits: JournalLimits,
}

impl RequestJob {
    fn run_request(&self, request: ChangeRequest) -> Result<String> {
        match request {
            ChangeRequest::List { work_dir, scope } => {
                serde_json::to_string(&self.list_change_sets(work_dir, scope)?)
            }
            ChangeRequest::Report(id) => {
                let set = self.load_change_set(&id)?;
                serde_json::to_string(&create_report(&set, list_unsaved_paths(&set), MAX_REPORT_CHANGES))
            }
            ChangeRequest::Diff(id) => {
                let set = self.load_change_set(&id)?;
                serde_json::to_string(&run_as_owner(&set, || {
                    diff::format_diff(&set).or_internal("create the diff")
                })?)
            }
            ChangeRequest::Undo(id) => {
                serde_json::to_string(&self.undo_change_set(&self.load_change_set(&id)?)?)
            }
        }
        .or_internal("encode the reply")
    }

    fn can_access(&self, owner: &Owner) -> bool {
        self.caller.is_owner() || *owner == get_owner(&self.caller)
    }

    fn list_change_sets(
        &self,
        work_dir: Option<String>,
        scope: Option<String>,
    ) -> Result<Vec<ChangeSetInfo>> {
        let resolve = |path: String| {
            let find_root =
                || Path::new(&path).canonicalize().map(|path| find_project_root(&path).to_owned());
            let root = process::run_as_user(self.caller.user.as_ref(), find_root).flatten();
            root.map_err(|cause| abilitykit::model::Error::invalid(format!("workDir {path}: {cause}")))
        };
        let root = work_dir.map(resolve).transpose()?;
        let listings = self.store.list_change_sets(self.caller.account).into_iter();
        // A command may have created or removed the `.git` that determines the root.
        let is_in_project = |info: &ChangeSetInfo| {
            root.as_ref().is_none_or(|root| {
                *root == *info.project_root || root == find_project_root(info.work_dir.as_ref())
            })
        };
        Ok(listings
            .filter(|set| self.can_access(&set.owner) && (scope.is_none() || set.scope == scope))
            .map(|set| set.info)
            .filter(is_in_project)
            .collect())
    }

    fn load_change_set(&self, id: &str) -> Result<ChangeSet> {
        let set = self.store.load_change_set(id)?;
        if !self.can_access(&set.header.owner) {
            return Err(
                Code::PermissionDenied.with_detail(format!("change set {id} belongs to another caller"))
            );
        }
        let is_revoked = |path: &&Path| {
            self.writable_paths.as_ref().is_some_and(|paths| !paths.iter().any(|top| path.starts_with(top)))
        };
        if let Some(path) = set.entries.iter().map(|entry| entry.path()).find(is_revoked) {
            return Err(
                Code::PermissionDenied.with_detail(format!("the app can no longer write {}", path.display()))
            );
        }
        Ok(set)
    }

    fn undo_change_set(&self, set: &ChangeSet) -> Result<ChangeReport> {
        let header = &set.header;
        let concurrent_sets: Vec<_> = (self.store.list_change_sets(header.owner.account).iter())
            .filter(|other| other.info.id != header.id)
            .filter(|other| other.end_ns > header.start_ns && other.info.start_time * 1_000_000 < set.end_ns)
            .flat_map(|other| self.store.load_change_set(&other.info.id))
            .collect();
        let mut steps = run_as_owner(set, || conflicts::plan_undo(set, &concurrent_sets))?;
        let recording = self.store.start_recording(&Header {
            id: generate_id()?,
            command: format!("undo {}", header.id),
            start_ns: get_time_ns(),
            undo_of: Some(header.id.clone()),
            boot_id: get_boot_id().into(),
            tracking: TrackingOptions { limits: self.limits, ..header.tracking.clone() },
            ..header.clone()
        })?;
        let journal = recording.journal.try_clone().or_internal("open a journal")?;
        let mut writer = JournalWriter::new(journal, recording.header_length, self.limits);
        let skipped = run_as_owner(set, || {
            let skipped = undo::save_current_states(set, &mut steps, &mut writer)?;
            recording.journal.sync_data().or_internal("sync the journal, so nothing was undone")?;
            undo::apply_steps(set, &steps).map(|()| skipped)
        });
        let (sealed, skipped) = (recording.seal(), skipped?);
        let gaps = set.gaps.iter().filter_map(|gap| Some((gap.path.clone(), gap.content.err()?)));
        let unsaved =
            gaps.chain(skipped).map(|(path, reason)| UnsavedPath { path: set.format_path(&path), reason });
        Ok(create_report(&sealed?, unsaved.collect(), MAX_RESULT_CHANGES))
    }
}

fn run_as_owner<T>(set: &ChangeSet, work: impl FnOnce() -> Result<T>) -> Result<T> {
    process::run_as_user(set.header.user.as_ref(), work).or_internal("take the caller's file permissions")?
}

fn get_owner(caller: &Caller) -> Owner {
    let app = match &caller.role {
        Role::App { bundle, clone } => Some((bundle.clone(), *clone)),
        _ => None,
    };
    Owner { account: caller.account, app }
}

fn generate_id() -> Result<String> {
    process::generate_token().map(|token| token[..12].into()).or_internal("generate a change set id")
}

fn find_project_root(directory: &Path) -> &Path {
    directory.ancestors().find(|root| root.join(".git").symlink_metadata().is_ok()).unwrap_or(directory)
}

/// What the command can write, apart from its private directories and from devices.
fn list_tracked_roots(spec: &CachedSandboxSpec) -> Vec<PathBuf> {
    let is_tracked = |path: &&PathBuf| {
        spec.spec.get_access(path) == Access::Write
            && !spec.private_path.as_ref().is_some_and(|private| path.starts_with(private))
            && (!path.starts_with("/dev")
                || path.parent().is_some_and(|parent| parent.starts_with("/dev/shm")))
    };
    let mut roots: Vec<_> =
        spec.spec.rules.keys().chain([&spec.directory]).filter(is_tracked).cloned().collect();
    roots.sort();
    roots.dedup_by(|path, previous| path.starts_with(previous));
    roots
}

fn get_limits(config: &Config) -> JournalLimits {
    let [max_file_bytes, max_journal_bytes] =
        [config.changes.max_file_mb, config.changes.max_store_mb].map(|megabytes| u64::from(megabytes) << 20);
    JournalLimits { max_file_bytes, max_journal_bytes }
}

fn get_retention(config: &Config) -> Retention {
    let max_age = Duration::from_hours(24 * u64::from(config.changes.max_age_days));
    Retention { max_bytes: get_limits(config).max_journal_bytes, max_age }
}
