//! Handles skill requests. Ranking and large listings run on worker threads, on a snapshot of the catalog.

use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};

use abilitykit::model::Result;
use abilitykit::model::command::check_range;
use abilitykit::wire::protocol::SkillRequest;
use abilitykit_bundle::Skill;
use rustc_hash::FxHashSet;

use super::queries::{authorize_query, find_skill, get_queried_bundle, list_skills};
use super::ranking::SkillIndex;
use super::shared_files::SharedFiles;
use crate::authorization::Authorizer;
use crate::identity::{Caller, QuotaKey};
use crate::ids::{PeerId, ReplyAddress};
use crate::quota::Charge;
use crate::reactor::{Poller, WorkerPool};
use crate::registry::{App, Registry};
use crate::state_directory::StateDirectory;
use crate::transport::{Response, Transport};

const MAX_MATCHES: i64 = 1000;
const MAX_MATCH_TEXT_BYTES: i64 = 64 << 10;
/// Listing this many skills takes less time than passing the job to a thread and back.
const MAX_INLINE_SKILLS: usize = 64;
const MAX_THREADS: usize = 2;

pub struct Skills {
    state_directory: Arc<StateDirectory>,
    /// The first `match` after a change builds it.
    index: Arc<OnceLock<SkillIndex>>,
    /// A job without a reply address only frees an outdated index.
    workers: WorkerPool<Option<ReplyAddress>, Response>,
    peers_with_jobs: FxHashSet<PeerId>,
    shared_files: SharedFiles,
}

impl Skills {
    pub fn new(state_directory: &Arc<StateDirectory>, poller: &Poller) -> Skills {
        Skills {
            state_directory: state_directory.clone(),
            index: Arc::default(),
            workers: WorkerPool::new(poller, MAX_THREADS),
            peers_with_jobs: FxHashSet::default(),
            shared_files: SharedFiles::default(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.workers.is_busy()
    }

    /// A peer's next request must wait for its job, which bounds the job queue by the number of peers.
    pub fn has_job_for(&self, peer: PeerId) -> bool {
        self.peers_with_jobs.contains(&peer)
    }

    /// The bundle that `request` is limited to, if any.
    pub fn get_requested_bundle<'a>(request: &'a SkillRequest, caller: &'a Caller) -> Option<&'a str> {
        match request {
            SkillRequest::Query(query) => get_queried_bundle(query, caller),
            SkillRequest::Describe(name) => name.bundle_name.as_deref().filter(|bundle| !bundle.is_empty()),
            SkillRequest::Match { .. } | SkillRequest::OpenUri(_) => None,
        }
    }

    pub fn handle_request(
        &mut self,
        registry: &Registry,
        reply_address: ReplyAddress,
        caller: &Arc<Caller>,
        request: SkillRequest,
    ) -> Result<Response> {
        let (catalog, caller) = (registry.catalog().clone(), caller.clone());
        match request {
            SkillRequest::Query(query) => {
                authorize_query(&catalog, &caller, &query)?;
                get_queried_bundle(&query, &caller).map(|bundle| registry.check_link(bundle)).transpose()?;
                let skill_count: usize = catalog.apps().map(|app| app.manifest.skills.len()).sum();
                let state_directory = self.state_directory.clone();
                let job =
                    move || Response::from_value(list_skills(&catalog, &state_directory, &caller, &query)?);
                if skill_count <= MAX_INLINE_SKILLS { job() } else { self.submit_job(reply_address, job) }
            }
            SkillRequest::Describe(name) => {
                let (app, index) = find_skill(registry, &caller, &name)?;
                Response::from_value(&app.manifest.skills[index].doc)
            }
            SkillRequest::Match { text, limit } => {
                check_range("limit", limit, 1, MAX_MATCHES)?;
                check_range("the size of the text", text.len() as i64, 0, MAX_MATCH_TEXT_BYTES)?;
                let (index, model_path) = (self.index.clone(), self.state_directory.model_path());
                self.submit_job(reply_address, move || {
                    // The index may hold an earlier record of the app, with the same manifest.
                    let is_usable = |app: &App, skill: &Skill| {
                        catalog.find_app(app.name()).is_some_and(|app| app.block.is_none())
                            && Authorizer::new(&catalog, &caller).require_skill_access(app, skill).is_ok()
                    };
                    let index = index.get_or_init(|| SkillIndex::new(catalog.apps()));
                    Response::from_value(index.rank_skills(&text, limit as usize, &model_path, is_usable)?)
                })
            }
            SkillRequest::OpenUri(uri) => {
                Response::with_fds((), [self.shared_files.open_file(&caller.quota_key(), &uri)?])
            }
        }
    }

    fn submit_job(
        &mut self,
        reply_address: ReplyAddress,
        job: impl FnOnce() -> Result<Response> + Send + 'static,
    ) -> Result<Response> {
        self.peers_with_jobs.insert(reply_address.peer);
        self.workers.submit(Some(reply_address), job);
        Ok(Response::Deferred)
    }

    pub fn handle_worker_results(&mut self, transport: &mut Transport) {
        while let Some((reply_address, response)) = self.workers.pop_result() {
            if let Some(reply_address) = reply_address {
                self.peers_with_jobs.remove(&reply_address.peer);
                transport.send_reply(reply_address, response);
            }
        }
    }

    pub fn invalidate_index(&mut self) {
        let index = std::mem::take(&mut self.index);
        if index.get().is_some() {
            // Freeing a large index takes long enough to delay other requests.
            self.workers.submit(None, move || {
                drop(index);
                Ok(Response::Deferred)
            });
        }
    }

    pub fn share_file(
        &mut self,
        recipient: &Caller,
        uri: String,
        fd: Option<OwnedFd>,
        charge: Charge,
    ) -> Result<()> {
        self.shared_files.add_file(recipient.quota_key(), uri, fd, charge)
    }

    pub fn handle_caller_closed(&mut self, caller: &QuotaKey) {
        self.shared_files.remove_caller(caller);
    }
}
