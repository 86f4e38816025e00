//! Removes projects' private directories: on `abilitykit clean`, and when they have expired.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use abilitykit::model::{Error, OrInternal, Result};

use crate::ids::ReplyAddress;
use crate::planner::{CleanScope, get_short_link, list_project_directories};
use crate::reactor::{Poller, WorkerPool};
use crate::state_directory::{StateDirectory, remove_directory};
use crate::transport::{Response, Transport};

pub struct Cleaner {
    state_directory: Arc<StateDirectory>,
    /// Each job returns the number of directories that it removed.
    worker: WorkerPool<Option<ReplyAddress>, usize>,
}

impl Cleaner {
    /// Starts removing the directories that have expired.
    pub fn new(state_directory: &Arc<StateDirectory>, poller: &Poller) -> Cleaner {
        let mut cleaner =
            Cleaner { state_directory: state_directory.clone(), worker: WorkerPool::new(poller, 1) };
        let expired = list_project_directories(&state_directory.path, None, &CleanScope::Expired);
        let has_trash = cleaner.get_trash_path().exists();
        if !expired.is_empty() || has_trash {
            let _ = cleaner.start_removal(expired, None);
        }
        cleaner
    }

    /// `directory` selects a project; without it, all are removed. `is_in_use` tells whether a command is running there.
    pub fn clean_projects(
        &mut self,
        reply_address: ReplyAddress,
        account: u32,
        directory: Option<&Path>,
        is_in_use: impl Fn(&Path) -> bool,
    ) -> Result<Response> {
        let scope = directory.map_or(CleanScope::All, CleanScope::Project);
        let projects = list_project_directories(&self.state_directory.path, Some(account), &scope);
        if projects.iter().any(|project| is_in_use(project)) {
            return Err(Error::invalid(
                "a command is running in the project; `abilitykit ps` lists it. Nothing was removed",
            ));
        }
        self.start_removal(projects, Some(reply_address)).map(|()| Response::Deferred)
    }

    fn get_trash_path(&self) -> PathBuf {
        self.state_directory.path.join("projects").join("removed")
    }

    /// The directories are renamed here, so that the next command gets new ones.
    fn start_removal(&mut self, projects: Vec<PathBuf>, reply_address: Option<ReplyAddress>) -> Result<()> {
        let trash = self.get_trash_path();
        let batch = trash.join(crate::process::generate_token().or_internal("name a directory")?);
        self.state_directory.create_private_directory(&batch, None)?;
        for (index, project) in projects.iter().enumerate() {
            std::fs::rename(project, batch.join(index.to_string()))
                .or_internal(format_args!("remove {}", project.display()))?;
            let _ = std::fs::remove_file(get_short_link(project));
        }
        self.worker.submit(reply_address, move || {
            // Earlier batches too, which a broker that was killed has left.
            let remove_batches = || trash.read_dir()?.try_for_each(|entry| remove_directory(&entry?.path()));
            remove_batches().map(|()| projects.len()).or_internal("remove a private home")
        });
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        self.worker.is_busy()
    }

    pub fn handle_worker_results(&mut self, transport: &mut Transport) {
        while let Some((reply_address, result)) = self.worker.pop_result() {
            if let Some(reply_address) = reply_address {
                transport.send_reply(reply_address, result.and_then(Response::from_value));
            }
        }
        if !self.is_busy() {
            let _ = std::fs::remove_dir(self.get_trash_path());
        }
    }
}
