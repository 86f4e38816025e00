//! What a sandbox enforces, with every path resolved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use abilitykit::model::policy::{Level, Limits, Network};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::network::{NetworkRules, RelayPlan};
use crate::rules::{Access, GuardRules, find_nearest_rule};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// The part of a specification that a supervisor can apply before it has the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BootstrapConfig {
    pub level: Level,
    pub user: Option<User>,
    pub max_user_processes: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub level: Level,
    /// Access to the host's files, enforced by Landlock and mounts. The nearest rule at or above a path applies;
    /// a path without one is hidden. No path contains a symbolic link.
    pub rules: FxHashMap<PathBuf, Access>,
    /// The restrictions that Landlock cannot express. They lower what `rules` allows.
    pub guard: Option<GuardRules>,
    /// At level `full`: hidden directories, each with the writable directory that is mounted in its place.
    pub private_directories: BTreeMap<PathBuf, PathBuf>,
    /// At level `full`: symbolic links in hidden directories that lead to exposed paths, each with its target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// At level `full`: files that appear with this content, owned by the job's user.
    pub replaced_files: BTreeMap<PathBuf, String>,
    /// The Unix sockets that are served from outside, and may be connected to.
    pub sockets: BTreeSet<PathBuf>,
    pub network: Network,
    /// Empty unless `network` is [`Network::Filtered`].
    pub network_rules: NetworkRules,
    /// With [`Network::Filtered`]: what the broker starts beside the sandbox.
    #[serde(skip)]
    pub relay: Option<Box<RelayPlan>>,
    /// At level `full`: the `resolv.conf` to replace with one that names the supervisor's DNS stub.
    pub resolver_config_path: Option<PathBuf>,
    pub limits: Limits,
    /// At level `basic`: the job needs a terminal, which must be opened before Landlock applies.
    pub has_terminal: bool,
    /// Newer Landlock features than this stay unused.
    pub max_landlock_abi: Option<u32>,
    /// The user to run as, if not the broker's.
    pub user: Option<User>,
    /// The limit on that user's processes and threads.
    pub max_user_processes: Option<u32>,
}

impl SandboxSpec {
    pub fn new(level: Level) -> SandboxSpec {
        SandboxSpec {
            level,
            // Root could open a disk, and any user their other terminals. The default devices are added back.
            rules: FxHashMap::from_iter([("/dev".into(), Access::Hidden)]),
            guard: None,
            private_directories: BTreeMap::new(),
            links: BTreeMap::new(),
            replaced_files: BTreeMap::new(),
            sockets: BTreeSet::new(),
            network: Network::None,
            network_rules: NetworkRules::default(),
            relay: None,
            resolver_config_path: None,
            limits: Limits::default(),
            has_terminal: false,
            max_landlock_abi: None,
            user: None,
            max_user_processes: None,
        }
    }

    pub fn bootstrap_config(&self) -> BootstrapConfig {
        BootstrapConfig {
            level: self.level,
            user: self.user.clone(),
            max_user_processes: self.max_user_processes,
        }
    }

    pub fn find_rule(&self, path: &Path) -> Option<(&Path, Access)> {
        find_nearest_rule(&self.rules, path)
    }

    pub fn get_access(&self, path: &Path) -> Access {
        self.find_rule(path).map_or(Access::Hidden, |(_, access)| access)
    }

    /// Whether `path` is in a private directory that is mounted in place of one of the host's.
    pub fn is_private(&self, path: &Path) -> bool {
        self.find_rule(path).is_some_and(|(rule_path, _)| self.private_directories.contains_key(rule_path))
    }

    /// The access that `path` would have without its own rule.
    pub fn get_inherited_access(&self, path: &Path) -> Access {
        path.parent().map_or(Access::Hidden, |parent| self.get_access(parent))
    }

    pub fn remove_redundant_rules(&mut self) {
        let is_needed = |(path, access): &(&PathBuf, &Access)| {
            self.get_inherited_access(path) != **access || self.private_directories.contains_key(*path)
        };
        self.rules =
            self.rules.iter().filter(is_needed).map(|(path, access)| (path.clone(), *access)).collect();
    }

    /// Readable directories with a hidden descendant. Landlock can only allow, so their other entries are allowed
    /// one by one, which also excludes a secret that appears while a job runs. The guard needs no such list.
    pub fn find_partially_hidden_directories(&self) -> FxHashSet<&Path> {
        let is_guarded =
            |path: &Path| self.guard.as_ref().is_some_and(|guard| guard.paths.contains_key(path));
        let mut directories = FxHashSet::default();
        for (path, _) in
            self.rules.iter().filter(|(path, access)| **access == Access::Hidden && !is_guarded(path))
        {
            if let Some((top, Access::Read)) = path.parent().and_then(|parent| self.find_rule(parent)) {
                directories
                    .extend(path.ancestors().skip(1).take_while(|directory| directory.starts_with(top)));
            }
        }
        directories
    }

    /// Consumed CPU time and a terminal belong to one job.
    pub fn is_reusable(&self) -> bool {
        self.limits == Limits::default() && !self.has_terminal
    }
}
