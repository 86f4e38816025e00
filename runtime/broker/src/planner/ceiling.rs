//! A policy with its paths resolved, and what it allows when it is a ceiling.

use std::path::{Path, PathBuf};

use abilitykit::model::policy::{Effect, Network, Policy};
use abilitykit::model::{Code, Error, Result};
use abilitykit_sandbox::{Access, Resolved};

use super::builder::SandboxSpecBuilder;

pub struct ResolvedPolicy<'a> {
    pub policy: &'a Policy,
    /// A directory precedes its descendants, and for one path the stricter rule comes last.
    pub rules: Vec<(Resolved, Effect)>,
    /// The patterns of `deny`, each as the directory that it starts in and a glob below that.
    pub patterns: Vec<(PathBuf, String)>,
    pub sockets: Vec<Resolved>,
    /// It came with the call, and not from `config.toml`.
    pub is_from_call: bool,
}

impl<'a> ResolvedPolicy<'a> {
    pub fn new(
        builder: &mut SandboxSpecBuilder,
        policy: &'a Policy,
        work_dir: &Path,
        is_from_call: bool,
    ) -> Result<Self> {
        let mut resolved = ResolvedPolicy {
            policy,
            rules: Vec::new(),
            patterns: Vec::new(),
            sockets: Vec::new(),
            is_from_call,
        };
        for rule in &policy.paths {
            let Some(wildcard_index) = rule.path.find('*') else {
                resolved.rules.push((resolve_policy_path(builder, &rule.path, work_dir)?, rule.effect));
                continue;
            };
            let (directory, glob) =
                rule.path.split_at(rule.path[..wildcard_index].rfind('/').map_or(0, |index| index + 1));
            let glob = glob.trim_end_matches('/');
            // As in `.gitignore`, a pattern without a directory matches at any depth of the project.
            let glob =
                if directory.is_empty() && !glob.contains('/') { format!("**/{glob}") } else { glob.into() };
            let directory = match &builder.project_root {
                Some(root) if directory.is_empty() && glob.starts_with("**/") => root.clone(),
                _ => resolve_policy_path(builder, directory, work_dir)?.path,
            };
            resolved.patterns.push((directory, glob));
        }
        for socket in &policy.sockets {
            resolved.sockets.push(resolve_policy_path(builder, socket, work_dir)?);
        }
        resolved.rules.sort_by(|(left, left_effect), (right, right_effect)| {
            (&left.path, left_effect).cmp(&(&right.path, right_effect))
        });
        Ok(resolved)
    }

    fn list_paths(&self, is_selected: impl Fn(Effect) -> bool) -> impl Iterator<Item = &Path> {
        self.rules
            .iter()
            .filter(move |(_, effect)| is_selected(*effect))
            .map(|(target, _)| target.path.as_path())
    }

    /// Whether `path` may have `access` for being `workDir` or a part of its project. A ceiling that lists
    /// directories with that access allows no others.
    pub fn allows_project_path(&self, path: &Path, access: Access) -> bool {
        let listing_effect = if access == Access::Write { Effect::Write } else { Effect::Expose };
        self.list_paths(|effect| effect == listing_effect).next().is_none()
            || self.lists_path(path, access, None)
    }

    /// Whether a policy may give `path` this `access`. `boundary` is the secret or protected path that contains
    /// it, which the ceiling must name itself, and not just a directory around it.
    pub fn allows_grant(
        &self,
        path: &Path,
        access: Access,
        default_access: Access,
        boundary: Option<&Path>,
    ) -> bool {
        let is_forbidding =
            |effect| effect == Effect::Deny || (effect, access) == (Effect::ReadOnly, Access::Write);
        !self.list_paths(is_forbidding).any(|forbidden| path.starts_with(forbidden))
            && (self.policy.unconfined || default_access >= access || self.lists_path(path, access, boundary))
    }

    fn lists_path(&self, path: &Path, access: Access, boundary: Option<&Path>) -> bool {
        self.list_paths(|effect| effect < Effect::ReadOnly && get_effect_access(effect) >= access).any(
            |listed| path.starts_with(listed) && boundary.is_none_or(|boundary| listed.starts_with(boundary)),
        )
    }

    pub fn allows_socket(&self, socket: &Resolved) -> bool {
        self.policy.unconfined || self.sockets.iter().any(|listed| listed.path == socket.path)
    }

    /// A private loopback reaches nothing outside, so only `"none"` forbids it.
    pub fn get_max_network(&self) -> Network {
        self.get_network().unwrap_or(if self.policy.unconfined { Network::All } else { Network::Loopback })
    }

    pub fn get_network(&self) -> Option<Network> {
        self.policy.network.or(self.policy.dev_preset.then_some(Network::All))
    }
}

pub fn get_effect_access(effect: Effect) -> Access {
    match effect {
        Effect::Write => Access::Write,
        Effect::Expose | Effect::Read | Effect::ReadOnly => Access::Read,
        Effect::Deny => Access::Hidden,
    }
}

/// `path` is absolute, under `~`, or relative to `base`.
pub fn resolve_policy_path(builder: &mut SandboxSpecBuilder, path: &str, base: &Path) -> Result<Resolved> {
    let expanded = match Path::new(path).strip_prefix("~") {
        Ok(rest) => builder
            .homes
            .first()
            .ok_or_else(|| Error::invalid(format!("{path}: HOME is not set")))?
            .join(rest),
        Err(_) => base.join(path),
    };
    builder.resolve(&expanded)
}

pub fn create_ceiling_error(requested: &str) -> Error {
    Code::PermissionDenied.with_detail(format!("the ceiling on policies does not allow {requested}"))
}
