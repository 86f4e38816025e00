//! The store's content apart from cards, in memory. A worker thread gets an immutable snapshot of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use abilitykit::model::{Code, Result};

use super::app::{App, Rights};

#[derive(Clone, Default)]
pub struct Catalog {
    apps: BTreeMap<String, Arc<App>>,
    linked_bundles: BTreeSet<String>,
    /// The grants to other users of a system broker, by `uid:N` and `gid:N`.
    pub user_rights: BTreeMap<String, Rights>,
    /// The accounts that have their own copy of the cards.
    pub accounts: BTreeSet<u32>,
}

impl Catalog {
    pub fn find_app(&self, bundle: &str) -> Option<&Arc<App>> {
        self.apps.get(bundle)
    }

    pub fn require_app(&self, bundle: &str) -> Result<&Arc<App>> {
        self.find_app(bundle).ok_or_else(|| {
            let similar = self.apps.keys().find(|name| name.rsplit('.').next() == Some(bundle));
            let hint = similar.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
            Code::BundleNotFound.with_detail(format!("{bundle:?} is not installed{hint}"))
        })
    }

    pub fn apps(&self) -> impl Iterator<Item = &Arc<App>> {
        self.apps.values()
    }

    pub fn linked_apps(&self) -> impl Iterator<Item = &Arc<App>> {
        self.linked_bundles.iter().filter_map(|bundle| self.find_app(bundle))
    }

    /// The first diagnostic of each linked app that has an invalid part.
    pub fn list_linked_diagnostics(&self) -> impl Iterator<Item = String> {
        self.linked_apps()
            .filter_map(|app| Some(format!("{} has a fault: {}", app.name(), app.first_error.as_ref()?)))
    }

    /// Returns the record that it replaces.
    pub fn insert_app(&mut self, app: Arc<App>) -> Option<Arc<App>> {
        let previous = self.remove_app(app.name());
        if app.linked.is_some() {
            self.linked_bundles.insert(app.name().into());
        }
        self.apps.insert(app.name().into(), app);
        previous
    }

    pub fn remove_app(&mut self, bundle: &str) -> Option<Arc<App>> {
        self.linked_bundles.remove(bundle);
        self.apps.remove(bundle)
    }
}
