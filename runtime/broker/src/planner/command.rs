//! What a command gets: the default confinement, then the policies, all bounded by the ceilings.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use abilitykit::model::policy::{Effect, Level, Network, Policy};
use abilitykit::model::well_known_paths::{self, is_system_or_home_directory};
use abilitykit::model::{Code, Error, OrInternal, Result};
use abilitykit::wire::discovery::SOCKET_NAME;
use abilitykit_sandbox::{Access, Resolved, SandboxSpec, compile_patterns};
use serde_json::json;
use serde_json::value::RawValue;

use super::app::{add_app_rules, create_app_env, create_data_directory, list_own_files};
use super::builder::SandboxSpecBuilder;
use super::ceiling::{ResolvedPolicy, create_ceiling_error, get_effect_access, resolve_policy_path};
use super::environment::format_git_parameters;
use super::inputs::{CachedSandboxSpec, PlanInputs, SandboxKey};
use super::network::NetworkPlanner;
use super::private_directories::{PrivateDirectories, TEMPORARY_DIRECTORIES, get_owner_directory};
use super::private_view::PrivateView;
use super::project::{Project, list_protected_paths};
use super::settings::Settings;
use super::skills::expose_skill_directories;
use super::toolchains;
use crate::process;

const MAX_SUMMARY_PATHS: usize = 16;

pub fn plan_command<'a>(inputs: &'a PlanInputs, key: &'a SandboxKey) -> Result<CachedSandboxSpec> {
    let level = select_level(inputs, key)?;

    // These are created before taking the caller's file permissions.
    let owner_directory =
        get_owner_directory(inputs.state, key.app.as_ref().map(|(bundle, _)| bundle.as_str()), key.account);
    let app_data = match key.app.as_ref().filter(|_| !key.is_trusted) {
        Some((bundle, clone)) => Some(create_data_directory(inputs, bundle, *clone, key.account)?),
        None => inputs.state.create_private_directory(&owner_directory, key.user.as_ref()).map(|()| None)?,
    };
    let plan = || {
        // A host's own directories are in the state directory, and mean nothing to a command with other rights.
        let home = key.get_path_variable("HOME").filter(|home| !home.starts_with(&inputs.state.path));
        let mut builder = SandboxSpecBuilder::new(level, key.user.clone(), inputs.state, home)?;
        let work_dir = resolve_work_dir(&mut builder, &key.work_dir)?;
        let project = Project::find(&mut builder, &work_dir).filter(|_| app_data.is_none());
        builder.project_root = project.as_ref().map(|project| project.root.clone());
        let mut resolve_both = |from_config: &'a Option<Policy>, from_call: Option<&'a Policy>| {
            [(from_config.as_ref(), false), (from_call, true)]
                .into_iter()
                .filter_map(|(policy, is_from_call)| {
                    Some(ResolvedPolicy::new(&mut builder, policy?, &work_dir, is_from_call))
                })
                .collect::<Result<Vec<_>>>()
        };
        let policies = resolve_both(&inputs.config.commands.default, Some(&key.policy))?;
        let ceilings = resolve_both(&inputs.config.commands.ceiling, key.ceiling.as_ref())?;
        let env = BTreeMap::from([("GIT_CONFIG_PARAMETERS".into(), format_git_parameters(None))]);
        CommandPlanner {
            inputs,
            key,
            policies: &policies,
            ceilings: &ceilings,
            builder,
            work_dir,
            project,
            env,
            private_path: None,
            warnings: Vec::new(),
        }
        .plan(app_data.as_deref(), &owner_directory)
    };
    process::run_as_user(key.user.as_ref(), plan).or_internal("take the caller's file permissions")?
}

fn select_level(inputs: &PlanInputs, key: &SandboxKey) -> Result<Level> {
    let policies: Vec<_> = inputs.config.commands.default.iter().chain([&key.policy]).collect();
    let mut ceilings = inputs.config.commands.ceiling.iter().chain(&key.ceiling);
    if key.policy.unconfined && !key.is_trusted {
        return Err(
            Code::PermissionDenied.with_detail("policy.unconfined needs ohos.permission.EXEC_CLI_TOOL")
        );
    }
    let has_confining_ceiling = ceilings.any(|ceiling| !ceiling.unconfined);
    // A default of "unconfined" is for callers that could request it, and yields to a call's own rules.
    if policies.iter().any(|policy| policy.unconfined) && key.is_trusted && !key.policy.restricts() {
        return if has_confining_ceiling {
            Err(create_ceiling_error("an unconfined command"))
        } else {
            Ok(Level::Unconfined)
        };
    }
    let machine_level = inputs.level.clone()?;
    if machine_level == Level::Unconfined
        && (has_confining_ceiling || policies.iter().any(|policy| policy.restricts()))
    {
        return Err(Code::NotSupported
            .with_detail("config.toml turns the sandbox off, so the policy's rules cannot be enforced"));
    }
    Ok(machine_level)
}

fn resolve_work_dir(builder: &mut SandboxSpecBuilder, work_dir: &str) -> Result<PathBuf> {
    let target = resolve_policy_path(builder, work_dir, "/".as_ref())?;
    match target.path.metadata() {
        Ok(status) if status.is_dir() => builder.links.extend(target.links),
        Ok(_) => return Err(Error::invalid(format!("workDir {work_dir} is not a directory"))),
        Err(cause) => return Err(Error::invalid(format!("workDir {work_dir}: {cause}"))),
    }
    Ok(target.path)
}

struct CommandPlanner<'a> {
    inputs: &'a PlanInputs<'a>,
    key: &'a SandboxKey,
    policies: &'a [ResolvedPolicy<'a>],
    ceilings: &'a [ResolvedPolicy<'a>],
    builder: SandboxSpecBuilder,
    work_dir: PathBuf,
    project: Option<Project>,
    env: BTreeMap<String, String>,
    private_path: Option<PathBuf>,
    warnings: Vec<String>,
}

impl CommandPlanner<'_> {
    /// `app_data` is the data directory of the calling app, if that app's rights bound the command.
    fn plan(mut self, app_data: Option<&Path>, owner_directory: &Path) -> Result<CachedSandboxSpec> {
        let (inputs, key) = (self.inputs, self.key);
        if self.builder.spec.level == Level::Unconfined {
            self.builder.spec.network = Network::All;
            self.pass_real_directories();
        } else {
            self.confine_command(app_data, owner_directory)?;
        }
        self.env.extend(app_data.map(create_app_env).unwrap_or_default());

        let spec = &mut self.builder.spec;
        spec.limits = self
            .policies
            .iter()
            .fold(spec.limits, |limits, policy| limits.merge(policy.policy.limits, |_, later| later));
        spec.limits = self
            .ceilings
            .iter()
            .fold(spec.limits, |limits, ceiling| limits.merge(ceiling.policy.limits, u32::min));
        spec.max_user_processes = key.user.as_ref().map(|_| inputs.config.system.max_processes);
        spec.max_landlock_abi = inputs.config.broker.max_landlock_abi;
        spec.has_terminal = key.has_terminal && spec.level == Level::Basic;
        let identity =
            (&self.builder.project_root, &key.policy, &key.ceiling, &key.app, &key.user, spec.network);
        let sharing_key = rustc_hash::FxBuildHasher.hash_one(identity);
        let (spec, snapshot) = self.builder.finish();
        let summary = summarize_spec(&spec, &self.work_dir)?;
        Ok(CachedSandboxSpec {
            spec,
            snapshot,
            directory: self.work_dir,
            env: self.env,
            sharing_key,
            private_path: self.private_path,
            warnings: self.warnings,
            summary,
        })
    }

    fn pass_real_directories(&mut self) {
        for (name, value) in &self.key.variables {
            if name != "PATH" && !Path::new(value).starts_with(&self.inputs.state.path) {
                self.env.insert(name.clone(), value.clone());
            }
        }
        if let Some(home) = self.builder.homes.first().filter(|_| self.key.app.is_some()) {
            self.env.entry("HOME".into()).or_insert(home.display().to_string());
        }
    }

    fn confine_command(&mut self, app_data: Option<&Path>, owner_directory: &Path) -> Result<()> {
        let mut settings = None;
        let app_bound = match app_data {
            Some(data) => {
                let app = self.inputs.app.ok_or_else(|| Error::internal("the app has been uninstalled"))?;
                add_app_rules(&mut self.builder, self.inputs, app, data)?;
                if self.key.needs_guard {
                    self.builder.spec.guard.get_or_insert_default();
                }
                Some(self.builder.spec.clone())
            }
            None => {
                settings = Some(self.add_default_rules()?);
                None
            }
        };
        self.apply_policies(app_bound.as_ref())?;
        let (inputs, key, policies, ceilings) = (self.inputs, self.key, self.policies, self.ceilings);
        NetworkPlanner { inputs, key, policies, ceilings, app_bound: app_bound.as_ref() }
            .plan_network(&mut self.builder)?;
        if self.key.is_tool {
            self.builder.allow_if_present(&self.inputs.state.tools_path(), Access::Read);
        }
        if self.key.user.is_none() && rustix::process::geteuid().is_root() {
            // Root's tar restores owners and fails if it cannot, and a confined root has no capabilities.
            self.env.insert("TAR_OPTIONS".into(), "--no-same-owner".into());
        }
        let is_hidden = self.builder.spec.get_access(&self.work_dir) == Access::Hidden;
        // A home or temporary directory is replaced by the private one, and `/home` or `/mnt` is just empty.
        if is_hidden && !is_system_or_home_directory(&self.work_dir, &self.builder.homes) {
            return Err(Error::invalid(format!(
                "workDir {} is hidden from this command",
                self.work_dir.display()
            )));
        }
        self.builder.assign_restrictions()?;
        let Some(settings) = settings else { return Ok(()) };
        let view = PrivateView {
            builder: &mut self.builder,
            key: self.key,
            project: self.project.as_ref(),
            env: &mut self.env,
        };
        let denied = self
            .policies
            .iter()
            .chain(self.ceilings)
            .flat_map(|policy| &policy.rules)
            .filter(|(_, effect)| *effect == Effect::Deny);
        let denied: Vec<_> = denied.map(|(target, _)| target.path.as_path()).collect();
        let private = PrivateDirectories::open(
            owner_directory,
            self.project.as_ref().map_or("/".as_ref(), |project| &project.root),
        );
        let provided = private.and_then(|private| {
            view.provide_directories(&private, settings.files, &denied, &mut self.work_dir)
                .map(|()| private.path)
        });
        self.private_path = Some(provided.or_internal("prepare the private home directory")?);
        self.warnings.extend(settings.warnings);
        Ok(())
    }

    /// Returns the user's tool settings.
    fn add_default_rules(&mut self) -> Result<Settings> {
        let builder = &mut self.builder;
        builder.set_access("/".as_ref(), Access::Read);
        let homes = builder.homes.iter().filter(|home| well_known_paths::is_real_home(home)).cloned();
        let temporary = TEMPORARY_DIRECTORIES.iter().map(|(path, _)| path);
        for directory in well_known_paths::HIDDEN_DIRECTORIES
            .iter()
            .chain(temporary)
            .map(PathBuf::from)
            .chain(homes)
            .collect::<Vec<_>>()
        {
            builder.hide_directory(&directory);
        }
        if builder.spec.level == Level::Basic {
            // `sem_open` and `shm_open` have this path built in.
            builder.allow_if_present("/dev/shm".as_ref(), Access::Write);
        }
        // On many systems it links into `/mnt` or `/run`.
        builder.allow_if_present("/etc/resolv.conf".as_ref(), Access::Read);
        list_own_files(self.inputs.state)
            .iter()
            .for_each(|path| builder.allow_if_present(path, Access::Read));
        toolchains::expose_home_toolchains(builder);
        toolchains::expose_variable_paths(builder, &self.key.variables);
        // Under a ceiling the options may come from a model, which must not expose a directory by naming it.
        if self.ceilings.is_empty() {
            toolchains::expose_variable_paths(builder, &self.key.explicit_variables);
        }
        let settings = Settings::read(builder, self.key);

        if let Some(project) = &self.project {
            let writable =
                project.git_directories.iter().chain([&self.work_dir]).map(|path| (path, Access::Write));
            for (path, requested) in [(&project.root, Access::Read)].into_iter().chain(writable) {
                let is_allowed = |access: &Access| {
                    self.ceilings.iter().all(|ceiling| {
                        // A call's ceiling lists where commands may work, and the project comes with `workDir`.
                        ceiling.allows_project_path(
                            if ceiling.is_from_call { &self.work_dir } else { path },
                            *access,
                        )
                    })
                };
                let Some(access) = [requested, Access::Read].into_iter().find(is_allowed) else { continue };
                if access == Access::Write {
                    builder.check_state_directory_overlap(path, access)?;
                }
                let target = builder.resolve(path)?;
                builder.raise_access(target, access);
            }
        }
        builder.hide_secrets(self.inputs.config);
        expose_skill_directories(builder, self.inputs);
        let guard = builder.spec.guard.get_or_insert_default();
        guard.git_directories.extend(self.project.iter().flat_map(|project| project.git_directories.clone()));
        if let Some(project) = &mut self.project {
            guard.project_root = Some(project.root.clone());
            project.user_hooks_paths.clone_from(&settings.hooks_paths);
        }
        Ok(settings)
    }

    fn apply_policies(&mut self, app_bound: Option<&SandboxSpec>) -> Result<()> {
        let protected = if app_bound.is_some() { Vec::new() } else { self.list_protected_paths() };
        let git_files = self
            .project
            .iter()
            .flat_map(|project| &project.git_directories)
            .flat_map(|directory| ["hooks", "config"].map(|name| directory.join(name)));
        let boundaries: Vec<_> =
            protected.iter().map(|target| target.path.clone()).chain(git_files).collect();
        let (defaults, mut named_writable) = (self.builder.spec.clone(), BTreeSet::new());
        for policy in self.policies {
            for (target, effect) in &policy.rules {
                let access = get_effect_access(*effect);
                let boundary = boundaries
                    .iter()
                    .find(|boundary| access == Access::Write && target.path.starts_with(boundary));
                if *effect >= Effect::ReadOnly {
                    self.builder.restrict_access(target.clone(), access);
                    continue;
                }
                if !target.exists() && self.builder.spec.get_access(&target.path) < access {
                    let key = if access == Access::Write { "write" } else { "read" };
                    self.warnings.push(format!(
                        "policy.{key} names {}, which does not exist; create it first",
                        target.path.display()
                    ));
                    continue;
                }
                self.check_grant(target, access, app_bound)?;
                self.check_ceilings(&target.path, access, &defaults, boundary.map(PathBuf::as_path))?;
                match effect {
                    Effect::Expose => self.builder.raise_access(target.clone(), access),
                    _ if target.exists() => self.builder.grant_access(target.clone(), access),
                    _ => {}
                }
                named_writable.extend((access == Access::Write).then_some(&target.path));
            }
        }
        for target in protected.into_iter().filter(|target| !named_writable.contains(&target.path)) {
            self.builder.protect_path(target);
        }
        for (target, effect) in self
            .ceilings
            .iter()
            .flat_map(|ceiling| &ceiling.rules)
            .filter(|(_, effect)| *effect >= Effect::ReadOnly)
        {
            self.builder.restrict_access(target.clone(), get_effect_access(*effect));
        }
        // The guard lifts its own protection of git's files for these.
        let spec = &mut self.builder.spec;
        let lifted: Vec<_> = named_writable
            .into_iter()
            .filter(|path| spec.get_access(path) == Access::Write)
            .cloned()
            .collect();
        if let Some(guard) = &mut spec.guard {
            guard.paths.extend(lifted.into_iter().map(|path| (path, Access::Write)));
        }
        self.add_patterns()?;
        self.add_sockets(app_bound)
    }

    /// In the project, and in every other directory that a policy makes writable.
    fn list_protected_paths(&mut self) -> Vec<Resolved> {
        let granted = self
            .policies
            .iter()
            .flat_map(|policy| &policy.rules)
            .filter(|(target, effect)| *effect == Effect::Write && target.is_directory());
        let project = self.project.iter().flat_map(|project| [&project.root, &self.work_dir]);
        let directories: BTreeSet<_> = granted.map(|(target, _)| &target.path).chain(project).collect();
        let mut paths: Vec<_> =
            directories.into_iter().flat_map(|directory| list_protected_paths(directory)).collect();
        if let Some(project) = &self.project {
            paths.extend(project.list_git_paths(&mut self.builder));
            paths.extend(project.list_other_work_trees(&mut self.builder));
        }
        paths.extend(list_own_files(self.inputs.state));
        // A hooks directory such as `.` or `/dev/null` is not protected, as nothing could work then.
        let is_protectable =
            |target: &Resolved| !self.work_dir.starts_with(&target.path) && !target.path.starts_with("/dev");
        paths.iter().flat_map(|path| self.builder.resolve(path)).filter(is_protectable).collect()
    }

    fn check_grant(&self, target: &Resolved, access: Access, app_bound: Option<&SandboxSpec>) -> Result<()> {
        let (spec, path) = (&self.builder.spec, target.path.display());
        match app_bound {
            Some(app) if app.get_access(&target.path) < access => {
                return Err(Code::PermissionDenied.with_detail(format!(
                    "the app has no such access to {path}, so its commands have none"
                )));
            }
            Some(_) => {}
            None => self.builder.check_state_directory_overlap(&target.path, access)?,
        }
        if access == Access::Write && target.path.starts_with("/proc") {
            return Err(Code::NotSupported.with_detail(format!("{path} cannot be made writable")));
        }
        // An earlier command could have planted such a link, to redirect this grant.
        match target.links.iter().find(|link| spec.get_inherited_access(link) == Access::Write) {
            Some(link) if spec.get_access(&target.path) < access => Err(Code::NotSupported.with_detail(
                format!("{} is a link that commands can change; name {path} itself", link.display()),
            )),
            _ => Ok(()),
        }
    }

    fn check_ceilings(
        &self,
        path: &Path,
        access: Access,
        defaults: &SandboxSpec,
        protected: Option<&Path>,
    ) -> Result<()> {
        let secret =
            self.builder.secrets.iter().map(PathBuf::as_path).filter(|secret| path.starts_with(secret));
        let boundary = secret.chain(protected).max_by_key(|boundary| boundary.as_os_str().len());
        let default_access =
            defaults.get_access(path).min(if protected.is_some() { Access::Read } else { Access::Write });
        if path == well_known_paths::EMPTY_WRITE_LIST_SENTINEL
            || self
                .ceilings
                .iter()
                .all(|ceiling| ceiling.allows_grant(path, access, default_access, boundary))
        {
            return Ok(());
        }
        let verb = if access == Access::Write { "write" } else { "read" };
        Err(create_ceiling_error(&format!("{verb} access to {}", path.display())))
    }

    fn add_patterns(&mut self) -> Result<()> {
        for (directory, glob) in self.policies.iter().chain(self.ceilings).flat_map(|policy| &policy.patterns)
        {
            let pattern =
                [format!("{}/{glob}", globset::escape(directory.to_string_lossy().trim_end_matches('/')))];
            compile_patterns(&pattern).map_err(|cause| {
                Error::invalid(format!("policy.deny has the pattern {glob:?}: {}", cause.kind()))
            })?;
            self.builder.spec.guard.get_or_insert_default().hidden_patterns.extend(pattern);
        }
        Ok(())
    }

    fn add_sockets(&mut self, app_bound: Option<&SandboxSpec>) -> Result<()> {
        for socket in self.policies.iter().flat_map(|policy| &policy.sockets) {
            let path = socket.path.display();
            // Whoever reaches a broker's socket counts as unconfined.
            if socket.path.ends_with(SOCKET_NAME) || socket.path.starts_with(&self.builder.state.path) {
                return Err(Code::PermissionDenied
                    .with_detail(format!("policy.sockets cannot name {path}, which is a broker's")));
            }
            if app_bound.is_some() {
                return Err(Code::PermissionDenied
                    .with_detail(format!("the app cannot connect to {path}, so its commands cannot")));
            }
            if !self.ceilings.iter().all(|ceiling| ceiling.allows_socket(socket)) {
                return Err(create_ceiling_error(&format!("the socket {path}")));
            }
            if socket.is_directory() || !abilitykit_sandbox::can_copy_descriptors() {
                let cause = if socket.is_directory() {
                    "it is a directory"
                } else {
                    "this machine forbids pidfd_getfd"
                };
                return Err(
                    Code::NotSupported.with_detail(format!("policy.sockets cannot allow {path}: {cause}"))
                );
            }
            if let Some(link) =
                socket.links.iter().find(|link| self.builder.spec.get_inherited_access(link) == Access::Write)
            {
                return Err(Code::NotSupported.with_detail(format!(
                    "{} is a link that commands can change; name {path} itself",
                    link.display()
                )));
            }
            match socket.file_type {
                Some(rustix::fs::FileType::Socket) => self.builder.raise_access(socket.clone(), Access::Read),
                _ => self.warnings.push(format!("policy.sockets names {path}, which is not a socket")),
            }
            self.builder.spec.sockets.insert(socket.path.clone());
        }
        Ok(())
    }
}

fn summarize_spec(spec: &SandboxSpec, work_dir: &Path) -> Result<Box<RawValue>> {
    let writable = spec.rules.iter().filter(|(_, access)| **access == Access::Write);
    let writable: BTreeSet<_> = writable.map(|(path, _)| path.to_string_lossy()).collect();
    let summary = json!({
        "workDir": work_dir.to_string_lossy(),
        "network": spec.network,
        "limits": spec.limits,
        "write": writable.iter().take(MAX_SUMMARY_PATHS).collect::<Vec<_>>(),
        "writeMore": writable.len().saturating_sub(MAX_SUMMARY_PATHS),
    });
    serde_json::value::to_raw_value(&summary).or_internal("describe the confinement")
}
