//! An app's record. The store keeps it as JSON, so renaming a field needs `#[serde(rename)]` or a migration.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use abilitykit::model::bundle::{Block, BundleSummary, Interpreter};
use abilitykit::model::{Code, Result};
use abilitykit_bundle::{AbilityKind, Manifest};
use serde::{Deserialize, Serialize};

use crate::state_directory::StateDirectory;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rights {
    pub system: bool,
    pub permissions: BTreeSet<String>,
}

/// Changes whenever a file of a linked project does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub hash: u64,
    pub covers_build_output: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct App {
    pub manifest: Arc<Manifest>,
    /// The directory that it was installed from.
    pub source: PathBuf,
    /// The name of its directory under `bundles/`, unless it is linked.
    #[serde(rename = "code")]
    pub bundle_directory: Option<String>,
    /// The project directory, if it is used without a copy.
    pub linked: Option<PathBuf>,
    /// The targets of the skill directories that were symbolic links at install. They are recorded so that an
    /// edit cannot redirect them.
    pub linked_skills: Vec<PathBuf>,
    /// Of the linked project, when it was last read.
    pub fingerprint: Fingerprint,
    /// The first diagnostic for which a part of the app was skipped.
    #[serde(rename = "fault")]
    pub first_error: Option<String>,
    pub node: Option<Interpreter>,
    /// Relative to the root, or absolute.
    pub mocks: BTreeMap<String, PathBuf>,
    pub network_env: BTreeMap<String, String>,
    pub expires: Option<i64>,
    pub clones: BTreeSet<u32>,
    pub rights: Rights,
    /// An update does not grant these permissions again.
    pub revoked: BTreeSet<String>,
    /// Permissions that it held until an edit removed them from its linked manifest. Reverting the edit
    /// restores them.
    pub suspended: BTreeSet<String>,
    /// The granted paths, and whether each is writable.
    pub paths: BTreeMap<PathBuf, bool>,
    /// The entries that narrow `INTERNET`. An empty set allows no host.
    pub hosts: Option<BTreeSet<String>>,
    pub env: BTreeMap<String, String>,
    pub block: Option<Block>,
    pub background: bool,
    /// The users and groups that may serve its abilities, as `uid:N` and `gid:N`.
    #[serde(default)]
    pub servers: BTreeSet<String>,
}

impl App {
    pub fn name(&self) -> &str {
        &self.manifest.bundle_name
    }

    /// The directory of its code.
    pub fn root(&self, state_directory: &StateDirectory) -> PathBuf {
        let name = self.bundle_directory.as_deref().unwrap_or_default();
        self.linked.clone().unwrap_or_else(|| state_directory.bundles_path().join(name))
    }

    pub fn has_permission(&self, permission: &str) -> bool {
        self.rights.permissions.contains(permission)
    }

    pub fn to_summary(&self, state_directory: &StateDirectory) -> BundleSummary {
        BundleSummary {
            bundle_name: self.name().into(),
            version_code: self.manifest.version_code,
            system: self.rights.system,
            linked: self.linked.is_some(),
            root: self.root(state_directory),
            permissions: self.rights.permissions.iter().cloned().collect(),
            paths: self.paths.clone(),
            hosts: self.hosts.clone(),
            env: self.env.keys().cloned().collect(),
            blocked: self.block,
            background: self.background,
            servers: self.servers.iter().cloned().collect(),
            clones: self.clones.iter().copied().collect(),
        }
    }

    /// Returns the index of the module, and of the extension ability in that module.
    pub fn find_extension(
        &self,
        module: Option<&str>,
        name: &str,
        kind: AbilityKind,
    ) -> Result<(usize, usize)> {
        let mut candidates = self.manifest.extensions(module, name).peekable();
        if candidates.peek().is_none() {
            let detail = format!("{} has no extension ability {name:?}", self.name());
            return Err(Code::AbilityNotFound.with_detail(detail));
        }
        let expected = if kind == AbilityKind::Agent { "agent" } else { "service" };
        candidates
            .find(|(module, ability)| self.manifest.modules[*module].abilities[*ability].kind == kind)
            .ok_or_else(|| {
                Code::WrongAbilityType.with_detail(format!("the type of {name} is not {expected:?}"))
            })
    }
}

#[cfg(test)]
impl App {
    pub fn for_test(name: &str, is_system: bool, permissions: &[&str]) -> App {
        App {
            manifest: Arc::new(Manifest { bundle_name: name.into(), ..Manifest::default() }),
            rights: Rights {
                system: is_system,
                permissions: permissions.iter().map(ToString::to_string).collect(),
            },
            ..App::default()
        }
    }
}
