//! Every change to the registry, as data: written to the store on its thread, then applied to the catalog.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::sync::Arc;

use abilitykit::model::card::{Card, MAX_CARDS_PER_BUNDLE};
use abilitykit::model::command::denial::Approval;
use abilitykit::model::{OrInternal, Result};

use super::app::{App, Rights};
use super::catalog::Catalog;
use super::store::{Store, StoredCard};
use crate::state_directory::{StateDirectory, remove_directory};

pub enum Mutation {
    /// Installs or replaces an app, and merges its package's cards into every account.
    PutApp {
        app: Arc<App>,
        package_cards: Vec<Card>,
    },
    /// Changes an app's grants or settings.
    UpdateApp(Arc<App>),
    /// Removes an app, and records that its data is to be removed.
    RemoveApp {
        bundle: String,
    },
    /// Stores `app`, which no longer has `clone`, and records that the clone's data is to be removed.
    RemoveClone {
        app: Arc<App>,
        clone: u32,
    },
    /// Detaches the data that has been recorded for removal.
    ProcessPendingRemovals,
    PutUserRights {
        name: String,
        rights: Rights,
    },
    /// Gives a user of the system broker a copy of every package's cards.
    AddAccount(u32),
    PutCard {
        account: u32,
        card: Card,
    },
    RemoveCard {
        account: u32,
        bundle: String,
        agent_id: String,
    },
    SetApproval {
        account: u32,
        approval: Approval,
        is_held: bool,
    },
}

/// What a mutation means to watchers.
pub enum RegistryChange {
    App { previous: Option<Arc<App>>, current: Option<Arc<App>> },
    Card { account: u32, bundle: String },
}

/// It is filled in whether or not the commit succeeds.
#[derive(Default)]
pub struct CommitOutcome {
    /// For each card of the package that was not stored, the reason.
    pub skipped_cards: Vec<String>,
    /// Directories that nothing refers to any more, for the owner to delete.
    pub orphaned_directories: Vec<PathBuf>,
}

impl Mutation {
    /// `catalog` is the one that the mutation has yet to be applied to.
    pub(super) fn describe_change(&self, catalog: &Catalog) -> Option<RegistryChange> {
        Some(match self {
            Mutation::PutApp { app, .. } | Mutation::UpdateApp(app) | Mutation::RemoveClone { app, .. } => {
                RegistryChange::App {
                    previous: catalog.find_app(app.name()).cloned(),
                    current: Some(app.clone()),
                }
            }
            Mutation::RemoveApp { bundle } => {
                RegistryChange::App { previous: catalog.find_app(bundle).cloned(), current: None }
            }
            Mutation::PutCard { account, card } => {
                RegistryChange::Card { account: *account, bundle: card.bundle_name().into() }
            }
            Mutation::RemoveCard { account, bundle, .. } => {
                RegistryChange::Card { account: *account, bundle: bundle.clone() }
            }
            Mutation::ProcessPendingRemovals
            | Mutation::PutUserRights { .. }
            | Mutation::SetApproval { .. }
            | Mutation::AddAccount(_) => {
                return None;
            }
        })
    }

    pub(super) fn write_to_store(
        &self,
        store: &mut Store,
        catalog: &Catalog,
        state_directory: &StateDirectory,
        outcome: &mut CommitOutcome,
    ) -> Result<()> {
        let schedule_removal = |store: &Store, path: PathBuf| {
            store.add_pending_removal(path.strip_prefix(&state_directory.path).unwrap_or(&path))
        };
        match self {
            Mutation::PutApp { app, package_cards } => {
                // A removal that ran later would take the new installation's data.
                process_pending_removals(store, state_directory, &mut outcome.orphaned_directories)?;
                let skipped_by_account = store.run_transaction(|store| {
                    store.put_app(app, package_cards)?;
                    let merge = |account: &u32| merge_package_cards(store, *account, app, package_cards);
                    catalog.accounts.iter().map(merge).collect::<Result<Vec<_>>>()
                })?;
                outcome.skipped_cards = skipped_by_account.into_iter().next().unwrap_or_default();
                Ok(())
            }
            Mutation::UpdateApp(app) => overwrite_record(store, |store| store.update_app(app)),
            Mutation::RemoveApp { bundle } => overwrite_record(store, |store| {
                schedule_removal(store, state_directory.data_path(bundle))?;
                store.remove_app(bundle)
            }),
            Mutation::RemoveClone { app, clone } => overwrite_record(store, |store| {
                schedule_removal(store, state_directory.clone_data_path(app.name(), *clone))?;
                store.update_app(app)
            }),
            Mutation::ProcessPendingRemovals => {
                process_pending_removals(store, state_directory, &mut outcome.orphaned_directories)
            }
            Mutation::PutUserRights { name, rights } => {
                store.run_transaction_with_reserve(|store| store.put_user_rights(name, rights))
            }
            Mutation::AddAccount(account) => store.run_transaction(|store| {
                store.add_account(*account)?;
                catalog.apps().try_for_each(|app| {
                    merge_package_cards(store, *account, app, &store.get_package_cards(app.name())?).map(drop)
                })
            }),
            Mutation::PutCard { account, card } => {
                store.run_transaction(|store| store.put_card(*account, card, true))
            }
            Mutation::RemoveCard { account, bundle, agent_id } => {
                store.run_transaction_with_reserve(|store| store.remove_card(*account, bundle, agent_id))
            }
            Mutation::SetApproval { account, approval, is_held } => {
                store.run_transaction_with_reserve(|store| store.set_approval(*account, approval, *is_held))
            }
        }
    }

    /// Returns the new catalog, if it differs, with the app record that was replaced or removed.
    pub(super) fn apply_to_catalog(self, catalog: &Catalog) -> Option<(Catalog, Option<Arc<App>>)> {
        if matches!(
            self,
            Mutation::PutCard { .. }
                | Mutation::RemoveCard { .. }
                | Mutation::SetApproval { .. }
                | Mutation::ProcessPendingRemovals
        ) {
            return None;
        }
        let (mut catalog, mut previous_app) = (catalog.clone(), None);
        match self {
            Mutation::PutApp { app, .. } | Mutation::UpdateApp(app) | Mutation::RemoveClone { app, .. } => {
                previous_app = catalog.insert_app(app);
            }
            Mutation::RemoveApp { bundle } => previous_app = catalog.remove_app(&bundle),
            Mutation::PutUserRights { name, rights } => _ = catalog.user_rights.insert(name, rights),
            Mutation::AddAccount(account) => _ = catalog.accounts.insert(account),
            Mutation::PutCard { .. }
            | Mutation::RemoveCard { .. }
            | Mutation::SetApproval { .. }
            | Mutation::ProcessPendingRemovals => {}
        }
        Some((catalog, previous_app))
    }
}

/// Commits even on a full disk, and leaves no earlier version of the record in the write-ahead log.
fn overwrite_record(store: &mut Store, write: impl Fn(&Store) -> Result<()>) -> Result<()> {
    store.run_transaction_with_reserve(write).inspect(|()| store.truncate_wal())
}

/// Moves each directory under `bundles/`, which is quick. If the broker is then killed, the next one deletes it.
pub(super) fn process_pending_removals(
    store: &mut Store,
    state_directory: &StateDirectory,
    orphaned_directories: &mut Vec<PathBuf>,
) -> Result<()> {
    let removals = store.list_pending_removals()?;
    if removals.is_empty() {
        return Ok(());
    }
    for relative_path in removals {
        let (source, parent) = (state_directory.path.join(&relative_path), state_directory.bundles_path());
        let destination = parent.join(StateDirectory::generate_bundle_directory_name("data")?);
        match std::fs::create_dir_all(parent).and_then(|()| std::fs::rename(&source, &destination)) {
            Ok(()) => orphaned_directories.push(destination),
            // `source` is missing, or the disk has no space for the new directory entry.
            Err(_) => remove_directory(&source).or_internal(format_args!("remove {relative_path}"))?,
        }
    }
    store.run_transaction_with_reserve(Store::clear_pending_removals)
}

/// Returns, for each of `package_cards` that was not stored, the reason.
fn merge_package_cards(
    store: &Store,
    account: u32,
    app: &App,
    package_cards: &[Card],
) -> Result<Vec<String>> {
    let mut stored_cards = store.get_bundle_cards(account, app.name())?;
    let pairs: Vec<_> =
        package_cards.iter().map(|card| (card, stored_cards.remove(card.agent_id()))).collect();
    for (agent_id, _) in stored_cards.iter().filter(|(_, stored)| !stored.from_api) {
        store.remove_card(account, app.name(), agent_id)?;
    }
    let (mut card_count, mut skipped) = (store.count_cards(account, app.name())?, Vec::new());
    for (card, stored) in pairs {
        let reason = match &stored {
            Some(stored) if should_replace_card(stored, card, app.linked.is_some()) => None,
            Some(stored) => Some(format!(
                "the stored version {} stays, as the package's {} is not higher",
                stored.card.version(),
                card.version()
            )),
            None => (card_count >= MAX_CARDS_PER_BUNDLE)
                .then(|| format!("the app has {MAX_CARDS_PER_BUNDLE} cards already")),
        };
        match reason {
            Some(reason) => skipped.push(format!("{}: {reason}", card.agent_id())),
            None => {
                card_count += usize::from(stored.is_none());
                store.put_card(account, card, false)?;
            }
        }
    }
    Ok(skipped)
}

fn should_replace_card(stored: &StoredCard, card: &Card, is_linked: bool) -> bool {
    match card.compare_version(&stored.card) {
        Some(Ordering::Greater) => true,
        _ if stored.from_api => false,
        Some(Ordering::Equal) => true,
        // An edit of a linked project takes effect whatever its version.
        _ => is_linked || *card == stored.card,
    }
}
