//! Collects the rules of a specification, and assigns each to the mechanism that can enforce it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use abilitykit::model::policy::{Level, Network};
use abilitykit::model::{Code, Error, Result, well_known_paths};
use abilitykit_sandbox::{Access, GuardRules, Resolved, SandboxSpec, StatSnapshot, User};
use rustc_hash::FxHashSet;

use crate::config::Config;
use crate::process;
use crate::state_directory::StateDirectory;

pub struct SandboxSpecBuilder {
    pub spec: SandboxSpec,
    pub snapshot: StatSnapshot,
    /// Every home directory that the user may have, resolved. The caller's comes first.
    pub homes: Vec<PathBuf>,
    pub state: Resolved,
    /// The credential stores and the state directory. A ceiling must name one to expose it.
    pub secrets: Vec<PathBuf>,
    /// Restrictions below it are left to the guard, because git would take a masked file for a changed one.
    pub project_root: Option<PathBuf>,
    /// The symbolic links through which exposed paths were named.
    pub links: BTreeSet<PathBuf>,
    restrictions: Vec<Restriction>,
    /// The directories that have a rule somewhere below them.
    branches: FxHashSet<PathBuf>,
}

/// A path that has been hidden or made read-only.
struct Restriction {
    target: Resolved,
    /// It is no file of a project, so a mask may cover it.
    is_maskable: bool,
}

impl SandboxSpecBuilder {
    pub fn new(
        level: Level,
        user: Option<User>,
        state: &StateDirectory,
        caller_home: Option<&Path>,
    ) -> Result<Self> {
        let uid = user.as_ref().map_or(rustix::process::geteuid().as_raw(), |user| user.uid);
        let broker_home = std::env::home_dir().filter(|_| user.is_none());
        let mut snapshot = StatSnapshot::default();
        let mut builder = SandboxSpecBuilder {
            spec: SandboxSpec { user, ..SandboxSpec::new(level) },
            state: resolve_path(&mut snapshot, &state.given_path)?,
            snapshot,
            homes: Vec::new(),
            secrets: Vec::new(),
            project_root: None,
            links: BTreeSet::new(),
            restrictions: Vec::new(),
            branches: FxHashSet::from_iter(["/".into()]),
        };
        let homes = caller_home
            .map(Path::to_owned)
            .into_iter()
            .chain(broker_home)
            .chain(process::find_user(uid).map(|user| user.home));
        for home in homes.filter(|home| home.is_absolute()) {
            if let Some(home) = builder.resolve(&home).ok().filter(|home| !builder.homes.contains(&home.path))
            {
                builder.links.extend(home.links);
                builder.homes.push(home.path);
            }
        }
        Ok(builder)
    }

    /// Resolves a path that the specification will depend on.
    pub fn resolve(&mut self, path: &Path) -> Result<Resolved> {
        resolve_path(&mut self.snapshot, path)
    }

    pub fn find_existing(&mut self, path: &Path) -> Option<Resolved> {
        self.resolve(path).ok().filter(Resolved::exists)
    }

    pub fn set_access(&mut self, path: &Path, access: Access) {
        self.spec.rules.insert(path.to_owned(), access);
        for directory in path.ancestors().skip(1) {
            if !self.branches.insert(directory.to_owned()) {
                break;
            }
        }
    }

    /// Raises `target` to at least `access`. Rules below it stay.
    pub fn raise_access(&mut self, target: Resolved, access: Access) {
        if self.spec.get_access(&target.path) < access {
            self.set_access(&target.path, access);
        }
        self.links.extend(target.links);
    }

    pub fn allow_if_present(&mut self, path: &Path, access: Access) {
        if let Some(target) = self.find_existing(path) {
            self.raise_access(target, access);
        }
    }

    /// Gives `target` exactly `access`, as a policy's `write` or mount does. Rules below it stay.
    pub fn grant_access(&mut self, target: Resolved, access: Access) {
        self.set_access(&target.path, access);
        self.links.extend(target.links.iter().cloned());
        if access != Access::Write {
            self.restrictions.push(Restriction { target, is_maskable: true });
        }
    }

    /// Lowers `target`, and every rule below it, to at most `access`.
    pub fn restrict_access(&mut self, target: Resolved, access: Access) {
        self.lower_access(&target.path, access);
        self.restrictions.push(Restriction { target, is_maskable: false });
    }

    /// Makes `target` read-only. Rules below it stay.
    pub fn protect_path(&mut self, target: Resolved) {
        self.set_access(&target.path, Access::Read.min(self.spec.get_access(&target.path)));
        self.restrictions.push(Restriction { target, is_maskable: false });
    }

    /// Hides a directory such as `/home`. Rules below it stay.
    pub fn hide_directory(&mut self, path: &Path) {
        if let Some(target) =
            self.resolve(path).ok().filter(|target| self.spec.get_access(&target.path) != Access::Hidden)
        {
            self.set_access(&target.path, Access::Hidden);
            self.restrictions.push(Restriction { target, is_maskable: true });
        }
    }

    fn lower_access(&mut self, top: &Path, access: Access) {
        self.set_access(top, access.min(self.spec.get_access(top)));
        if self.branches.contains(top) {
            for (_, granted) in self.spec.rules.iter_mut().filter(|(path, _)| path.starts_with(top)) {
                *granted = access.min(*granted);
            }
        }
    }

    /// Hides the broker's state, its credentials for other devices, and the well-known credential stores.
    pub fn hide_secrets(&mut self, config: &Config) {
        let is_root = self.spec.user.is_none() && rustix::process::geteuid().is_root();
        let system = well_known_paths::RUNTIME_SECRETS.iter().chain(if is_root {
            well_known_paths::ROOT_SECRETS
        } else {
            &[]
        });
        let in_homes = self
            .homes
            .iter()
            .flat_map(|home| well_known_paths::CREDENTIALS.iter().map(|name| home.join(name)));
        let remote =
            config.remote.iter().flat_map(|remote| [&remote.credentials, &remote.key]).flatten().cloned();
        let paths: Vec<_> = in_homes.chain(system.map(PathBuf::from)).chain(remote).collect();
        let mut secrets: Vec<_> = paths.iter().flat_map(|path| self.resolve(path)).collect();
        // A history file that links to /dev/null holds nothing.
        secrets.retain(|secret| !secret.path.starts_with("/dev") || secret.path.starts_with("/dev/shm"));
        for target in secrets.into_iter().chain([self.state.clone()]) {
            self.lower_access(&target.path, Access::Hidden);
            self.secrets.push(target.path.clone());
            self.restrictions.push(Restriction { target, is_maskable: true });
        }
    }

    /// Renaming an ancestor of the state directory would replace it, so no writable directory may contain it.
    pub fn check_state_directory_overlap(&self, path: &Path, access: Access) -> Result<()> {
        if path.starts_with(&self.state.path) || (access == Access::Write && self.state.depends_on(path)) {
            let (path, state) = (path.display(), self.state.path.display());
            return Err(Code::NotSupported
                .with_detail(format!("{path} overlaps the broker's state in {state}; move one of them")));
        }
        Ok(())
    }

    /// Moves the restrictions that Landlock and mounts cannot enforce to the guard. Call it after the last rule.
    pub fn assign_restrictions(&mut self) -> Result<()> {
        if self.spec.level == Level::Basic && self.spec.network == Network::Loopback {
            return Err(create_level_error("create a private loopback network"));
        }
        let (mut guarded, mut unmounted) = (GuardRules::default().paths, Vec::new());
        for Restriction { target, is_maskable } in &self.restrictions {
            let access = self.spec.get_access(&target.path);
            if access == Access::Write {
                continue;
            }
            let replaceable_links =
                target.links.iter().filter(|link| self.spec.get_access(link) == Access::Write);
            guarded.extend(replaceable_links.map(|link| (link.clone(), Access::Read)));
            if access < self.spec.get_inherited_access(&target.path)
                && !self.can_landlock_subtract(&target.path)
            {
                guarded.insert(target.path.clone(), access);
                // A mount adds protection against attribute changes, but the host can detach it.
                if !target.exists() || (access == Access::Hidden && !is_maskable) {
                    unmounted.push(&target.path);
                }
            }
        }
        let is_below_guarded =
            |path: &Path| path.ancestors().skip(1).any(|ancestor| guarded.contains_key(ancestor));
        let nested: Vec<_> = self.spec.rules.iter().filter(|(path, _)| is_below_guarded(path)).collect();
        guarded.extend(nested.into_iter().map(|(path, access)| (path.clone(), *access)));
        self.spec.remove_redundant_rules();
        for path in unmounted {
            self.spec.rules.remove(path);
        }
        if !guarded.is_empty() {
            self.spec.guard.get_or_insert_default().paths.extend(guarded);
        }
        if self.spec.level == Level::Basic && self.spec.get_access("/proc/self".as_ref()) == Access::Hidden {
            return Err(create_level_error("hide /proc"));
        }
        Ok(())
    }

    /// It can by listing the siblings, which is cheap and stable among the system's read-only directories only.
    fn can_landlock_subtract(&self, path: &Path) -> bool {
        let is_readable =
            |ancestor: &Path| self.spec.rules.get(ancestor).is_none_or(|access| *access == Access::Read);
        path.ancestors().skip(1).all(is_readable)
            && !self.project_root.as_ref().is_some_and(|root| path.starts_with(root))
    }

    pub fn finish(mut self) -> (SandboxSpec, StatSnapshot) {
        for directory in self.spec.find_partially_hidden_directories() {
            self.snapshot.add_directory_entries(directory);
        }
        (self.spec, self.snapshot)
    }
}

fn resolve_path(snapshot: &mut StatSnapshot, path: &Path) -> Result<Resolved> {
    snapshot.resolve(path).map_err(|cause| Error::invalid(format!("{}: {cause}", path.display())))
}

fn create_level_error(action: &str) -> Error {
    Code::NotSupported.with_detail(format!("sandbox level basic cannot {action}; that needs user namespaces"))
}
