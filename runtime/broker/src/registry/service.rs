//! Owns the store and the catalog.
//!
//! The store moves to its worker thread for each slow operation, and back afterwards. That also serializes
//! changes: whoever finds the store available can validate a change against the catalog, and commit it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use abilitykit::model::{Error, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::app::App;
use super::catalog::Catalog;
use super::mutation::{CommitOutcome, Mutation, RegistryChange, process_pending_removals};
use super::store::Store;
use crate::ids::ReplyAddress;
use crate::reactor::{Poller, WorkerPool};
use crate::state_directory::StateDirectory;

pub struct Registry {
    state_directory: Arc<StateDirectory>,
    /// Empty until the store is first opened, which the owner's commands never need.
    catalog: Arc<Catalog>,
    store: StoreState,
    worker: WorkerPool<Operation, OperationOutput>,
    /// The last failure to open the store, and to add each account.
    failures: FxHashMap<Setup, (Instant, Error)>,
    /// By bundle: why its linked project could not be read when it was last scanned.
    link_errors: FxHashMap<String, Error>,
    events: VecDeque<RegistryEvent>,
}

enum StoreState {
    Closed,
    Available(Box<Store>),
    OnWorker,
}

/// Who receives a commit's result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommitOwner {
    /// A request whose reply is that result.
    Request(ReplyAddress),
    Installer,
}

pub enum RegistryEvent {
    /// With the directories that an earlier broker left behind.
    Opened {
        orphaned_directories: Vec<PathBuf>,
    },
    /// The first event of a commit that has succeeded.
    Changed(RegistryChange),
    /// It precedes the commit's `Committed`. `previous_app` is the record that was replaced or removed.
    CatalogChanged {
        previous_app: Option<Arc<App>>,
    },
    Committed {
        owner: CommitOwner,
        result: Result<()>,
        outcome: CommitOutcome,
    },
    QueryCompleted {
        reply_address: ReplyAddress,
        json: Result<String>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Setup {
    Open,
    AddAccount(u32),
}

enum Operation {
    Setup(Setup, Instant),
    Commit(CommitOwner, Option<RegistryChange>),
    Query(ReplyAddress),
}

struct OperationOutput {
    store: Box<Store>,
    /// A query's JSON; otherwise empty.
    result: Result<String>,
    catalog: Option<(Catalog, Option<Arc<App>>)>,
    outcome: CommitOutcome,
}

impl Registry {
    pub fn new(state_directory: &Arc<StateDirectory>, poller: &Poller) -> Registry {
        Registry {
            state_directory: state_directory.clone(),
            catalog: Arc::default(),
            store: StoreState::Closed,
            worker: WorkerPool::new(poller, 1),
            failures: FxHashMap::default(),
            link_errors: FxHashMap::default(),
            events: VecDeque::new(),
        }
    }

    pub fn pop_event(&mut self) -> Option<RegistryEvent> {
        self.events.pop_front()
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn is_busy(&self) -> bool {
        self.worker.is_busy()
    }

    pub fn get_store(&self) -> Result<&Store> {
        match &self.store {
            StoreState::Available(store) => Ok(store),
            _ => Err(create_unavailable_error()),
        }
    }

    /// Opens the store and adds `account`, if needed, for a request that arrived at `arrival_time`. While it is
    /// pending, call it again after [`Registry::handle_worker_results`].
    pub fn poll_ready(&mut self, account: Option<u32>, arrival_time: Instant) -> Poll<Result<()>> {
        let setup = match account {
            _ if !self.is_open() => Setup::Open,
            Some(account) if !self.catalog.accounts.contains(&account) => Setup::AddAccount(account),
            _ => return Poll::Ready(Ok(())),
        };
        if let Some((_, error)) = self.failures.get(&setup).filter(|(time, _)| *time >= arrival_time) {
            return Poll::Ready(Err(error.clone()));
        }
        if self.is_busy() {
            return Poll::Pending;
        }
        let operation = Operation::Setup(setup, Instant::now());
        match setup {
            Setup::Open => {
                let state_directory = self.state_directory.clone();
                self.worker.submit(operation, move || open_store(&state_directory));
            }
            Setup::AddAccount(account) => self.submit_mutation(operation, Mutation::AddAccount(account))?,
        }
        Poll::Pending
    }

    fn is_open(&self) -> bool {
        !matches!(self.store, StoreState::Closed)
    }

    /// Starts a commit, which ends with [`RegistryEvent::Committed`]. The store must be available.
    pub fn commit_mutation(&mut self, mutation: Mutation, owner: CommitOwner) -> Result<()> {
        self.submit_mutation(Operation::Commit(owner, mutation.describe_change(&self.catalog)), mutation)
    }

    /// Starts a slow read, which ends with [`RegistryEvent::QueryCompleted`]. The store must be available.
    pub fn start_query(
        &mut self,
        reply_address: ReplyAddress,
        query: impl FnOnce(&Store) -> Result<String> + Send + 'static,
    ) -> Result<()> {
        let store = self.take_store()?;
        self.worker.submit(Operation::Query(reply_address), move || {
            Ok(OperationOutput {
                result: query(&store),
                store,
                catalog: None,
                outcome: CommitOutcome::default(),
            })
        });
        Ok(())
    }

    fn submit_mutation(&mut self, operation: Operation, mutation: Mutation) -> Result<()> {
        let mut store = self.take_store()?;
        let (catalog, state_directory) = (self.catalog.clone(), self.state_directory.clone());
        self.worker.submit(operation, move || {
            let mut outcome = CommitOutcome::default();
            let result = mutation.write_to_store(&mut store, &catalog, &state_directory, &mut outcome);
            let catalog = result.as_ref().ok().and_then(|()| mutation.apply_to_catalog(&catalog));
            Ok(OperationOutput { store, result: result.map(|()| String::new()), catalog, outcome })
        });
        Ok(())
    }

    fn take_store(&mut self) -> Result<Box<Store>> {
        match std::mem::replace(&mut self.store, StoreState::OnWorker) {
            StoreState::Available(store) => Ok(store),
            state => {
                self.store = state;
                Err(create_unavailable_error())
            }
        }
    }

    pub fn handle_worker_results(&mut self) {
        let Some((mut operation, output)) = self.worker.pop_result() else { return };
        let (result, outcome) = match output {
            Ok(OperationOutput { store, result, catalog, outcome }) => {
                self.store = StoreState::Available(store);
                if let (Operation::Commit(_, change), Ok(_)) = (&mut operation, &result) {
                    self.events.extend(change.take().map(RegistryEvent::Changed));
                }
                if let Some((catalog, previous_app)) = catalog {
                    self.catalog = Arc::new(catalog);
                    self.link_errors.retain(|bundle, _| {
                        self.catalog.find_app(bundle).is_some_and(|app| app.linked.is_some())
                    });
                    self.events.push_back(RegistryEvent::CatalogChanged { previous_app });
                }
                (result, outcome)
            }
            Err(error) => {
                self.store = StoreState::Closed;
                (Err(error), CommitOutcome::default())
            }
        };
        if let Err(error) = &result {
            tracing::error!(code = error.code as i32, "a store operation failed");
        }
        let event = match (operation, result) {
            (Operation::Setup(setup, start_time), Err(error)) => {
                self.failures.insert(setup, (start_time, error));
                return;
            }
            (Operation::Setup(Setup::AddAccount(_), _), Ok(_)) => return,
            (Operation::Setup(Setup::Open, _), Ok(_)) => {
                RegistryEvent::Opened { orphaned_directories: outcome.orphaned_directories }
            }
            (Operation::Commit(owner, _), result) => {
                RegistryEvent::Committed { owner, result: result.map(drop), outcome }
            }
            (Operation::Query(reply_address), json) => RegistryEvent::QueryCompleted { reply_address, json },
        };
        self.events.push_back(event);
    }

    pub fn set_link_status(&mut self, bundle: &str, status: Result<()>) {
        match status {
            Ok(()) => self.link_errors.remove(bundle),
            Err(error) => self.link_errors.insert(bundle.into(), error),
        };
    }

    /// Fails if `bundle` is linked and its project is unreadable. Listings skip this check, so that one project
    /// in the middle of an edit does not break them.
    pub fn check_link(&self, bundle: &str) -> Result<()> {
        self.link_errors.get(bundle).cloned().map_or(Ok(()), Err)
    }
}

fn create_unavailable_error() -> Error {
    Error::internal("the store is not available")
}

fn open_store(state_directory: &StateDirectory) -> Result<OperationOutput> {
    let (path, bundles_path) = (state_directory.store_path(), state_directory.bundles_path());
    // A new store would refer to no app, so every app's code would be deleted as orphaned.
    if !path.metadata().is_ok_and(|metadata| metadata.len() > 0)
        && state_directory.list_bundle_directories().next().is_some()
    {
        return Err(Error::internal(format!(
            "the store {} is missing or empty, though apps were installed; restore it, or move {} away to start with no apps",
            path.display(),
            bundles_path.display()
        )));
    }
    let mut store = Box::new(Store::open(&path)?);
    let catalog = store.read_catalog()?;
    // After a failure the removals stay pending, and the next commit of an app reports the error.
    let _ = process_pending_removals(&mut store, state_directory, &mut Vec::new());
    let in_use: FxHashSet<_> = catalog.apps().filter_map(|app| app.bundle_directory.as_ref()).collect();
    let orphans = state_directory.list_bundle_directories().filter(|name| !in_use.contains(name));
    let orphaned_directories = orphans.map(|name| bundles_path.join(name)).collect();
    let outcome = CommitOutcome { orphaned_directories, ..CommitOutcome::default() };
    Ok(OperationOutput { store, result: Ok(String::new()), catalog: Some((catalog, None)), outcome })
}

#[cfg(test)]
mod tests {
    use abilitykit::model::card::Card;
    use serde_json::json;

    use super::*;
    use crate::mode::Mode;

    const BUNDLE: &str = "com.test.a";

    struct Fixture {
        registry: Registry,
        poller: Poller,
    }

    impl Fixture {
        fn new(directory: &tempfile::TempDir) -> Fixture {
            let state_directory = Arc::new(StateDirectory::open(directory.path(), Mode::Foreground).unwrap());
            let poller = Poller::new().unwrap();
            Fixture { registry: Registry::new(&state_directory, &poller), poller }
        }

        fn wait_for_worker(&mut self) {
            while self.registry.is_busy() {
                self.poller.wait(None, &mut Vec::new()).unwrap();
                self.registry.handle_worker_results();
            }
        }

        fn open_account(&mut self, account: u32) -> Result<()> {
            let arrival_time = Instant::now();
            loop {
                if let Poll::Ready(result) = self.registry.poll_ready(Some(account), arrival_time) {
                    return result;
                }
                self.wait_for_worker();
            }
        }

        fn commit(&mut self, mutation: Mutation) -> CommitOutcome {
            self.registry.commit_mutation(mutation, CommitOwner::Installer).unwrap();
            self.wait_for_worker();
            match self.registry.events.pop_back() {
                Some(RegistryEvent::Committed { result: Ok(()), outcome, .. }) => outcome,
                _ => panic!("the commit failed"),
            }
        }

        fn list_cards(&self, account: u32) -> Vec<String> {
            let cards = self.registry.get_store().unwrap().get_bundle_cards(account, BUNDLE).unwrap();
            cards.iter().map(|(agent_id, stored)| format!("{agent_id} {}", stored.card.version())).collect()
        }
    }

    fn create_card(agent_id: &str, version: &str) -> Card {
        let app_info = json!({ "bundleName": BUNDLE, "abilityName": "Agent" });
        serde_json::from_value(json!({ "agentId": agent_id, "version": version, "appInfo": app_info }))
            .unwrap()
    }

    fn create_install(cards: &[(&str, &str)]) -> Mutation {
        let package_cards = cards.iter().map(|(agent_id, version)| create_card(agent_id, version)).collect();
        Mutation::PutApp { app: Arc::new(App::for_test(BUNDLE, false, &[])), package_cards }
    }

    #[test]
    fn changes_the_catalog_only_when_the_commit_ends_and_admits_one_commit() {
        let directory = tempfile::tempdir().unwrap();
        let mut fixture = Fixture::new(&directory);
        fixture.open_account(0).unwrap();
        fixture.registry.commit_mutation(create_install(&[]), CommitOwner::Installer).unwrap();
        assert!(fixture.registry.catalog().find_app(BUNDLE).is_none());
        let second_commit = fixture.registry.commit_mutation(create_install(&[]), CommitOwner::Installer);
        assert_eq!(second_commit, Err(create_unavailable_error()));
        fixture.wait_for_worker();
        assert!(fixture.registry.catalog().find_app(BUNDLE).is_some());
    }

    #[test]
    fn merges_an_update_by_version_and_origin_for_each_account() {
        let directory = tempfile::tempdir().unwrap();
        let mut fixture = Fixture::new(&directory);
        fixture.open_account(0).unwrap();
        fixture.commit(create_install(&[("dropped", "1.0.0"), ("edited", "1.0.0"), ("raised", "1.0.0")]));
        fixture.open_account(7).unwrap();
        fixture.commit(Mutation::PutCard { account: 0, card: create_card("edited", "2.0.0") });
        fixture.commit(Mutation::PutCard { account: 0, card: create_card("registered", "1.0.0") });
        let outcome = fixture.commit(create_install(&[("edited", "1.5.0"), ("raised", "1.1.0")]));
        assert_eq!(fixture.list_cards(0), ["edited 2.0.0", "raised 1.1.0", "registered 1.0.0"]);
        assert_eq!(fixture.list_cards(7), ["edited 1.5.0", "raised 1.1.0"]);
        assert!(
            matches!(&outcome.skipped_cards[..], [reason] if reason.starts_with("edited: the stored version 2.0.0"))
        );
    }

    #[test]
    fn completes_an_interrupted_uninstall_when_it_reopens() {
        let directory = tempfile::tempdir().unwrap();
        let mut fixture = Fixture::new(&directory);
        fixture.open_account(0).unwrap();
        fixture.commit(create_install(&[("a", "1.0.0")]));
        let data_path = fixture.registry.state_directory.data_path(BUNDLE);
        std::fs::create_dir_all(data_path.join("files")).unwrap();
        fixture.commit(Mutation::RemoveApp { bundle: BUNDLE.into() });
        drop(fixture);

        let mut fixture = Fixture::new(&directory);
        fixture.open_account(0).unwrap();
        let Some(RegistryEvent::Opened { orphaned_directories }) = fixture.registry.events.pop_back() else {
            panic!("the last event is not Opened");
        };
        assert!(matches!(&orphaned_directories[..], [orphan] if orphan.join("files").exists()));
        assert!(!data_path.exists());
        assert!(fixture.list_cards(0).is_empty());
    }

    #[test]
    fn tries_to_open_the_store_again_for_a_later_request() {
        let directory = tempfile::tempdir().unwrap();
        let mut fixture = Fixture::new(&directory);
        let store_path = fixture.registry.state_directory.store_path();
        std::fs::write(&store_path, [0x55; 4096]).unwrap();
        assert!(fixture.open_account(0).unwrap_err().detail.contains("cannot be read"));
        std::fs::remove_file(store_path).unwrap();
        assert_eq!(fixture.open_account(0), Ok(()));
    }
}
