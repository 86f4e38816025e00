//! What the user who started the server has allowed. No tool argument can widen it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abilitykit::model::command::ExecOptions;
use abilitykit::model::policy::{Effect, Network, PathRule, Policy};
use abilitykit::model::{Error, Result, well_known_paths};

use crate::arguments::Mcp;
use crate::flags::{add_policy_path, matches_at_any_depth, parse_variables, to_absolute_path};

pub struct ServerRestrictions {
    pub directories: Vec<PathBuf>,
    tracks_changes: bool,
    is_writable: bool,
    policy_json: String,
    /// The broker applies it to the resolved `workDir`, so a symlink that is created after our check gains nothing.
    ceiling: Policy,
    env: BTreeMap<String, String>,
}

impl ServerRestrictions {
    pub fn new(arguments: &Mcp) -> Result<ServerRestrictions> {
        let paths = if arguments.dir.is_empty() { &[".".into()] } else { &arguments.dir[..] };
        let directories: Vec<_> = paths
            .iter()
            .map(|path| resolve_directory(to_absolute_path(path)?.as_ref()))
            .collect::<Result<_>>()?;
        // Clients start servers in an arbitrary directory, often the home directory.
        let homes: Vec<_> =
            std::env::home_dir().and_then(|home| home.canonicalize().ok()).into_iter().collect();
        let is_writable = !arguments.dir.is_empty()
            || !well_known_paths::is_system_or_home_directory(&directories[0], &homes);

        let mut policy = arguments.policy.build_policy()?;
        add_policy_path(&mut policy, "write", well_known_paths::EMPTY_WRITE_LIST_SENTINEL.into());
        for directory in directories.iter().filter(|_| is_writable) {
            add_policy_path(&mut policy, "write", to_absolute_path(directory)?);
        }
        let mut ceiling = Policy::from_value(&policy)?;
        ceiling.paths = ceiling.paths.iter().flat_map(|rule| anchor_rule(rule, &directories)).collect();
        for socket in ceiling.sockets.iter_mut().filter(|socket| !socket.starts_with('~')) {
            *socket = directories[0].join(&socket).display().to_string();
        }
        let env = parse_variables(&arguments.env)?;
        let tracks_changes = !arguments.no_track_changes && !ceiling.unconfined;
        Ok(ServerRestrictions {
            directories,
            tracks_changes,
            is_writable,
            policy_json: policy.to_string(),
            ceiling,
            env,
        })
    }

    pub fn is_confined(&self) -> bool {
        !self.ceiling.unconfined
    }

    /// The innermost of the directories that contains `work_dir`.
    pub fn find_project(&self, work_dir: &str) -> String {
        let containing =
            self.directories.iter().filter(|directory| Path::new(work_dir).starts_with(directory));
        containing.max().map_or(work_dir.into(), |directory| directory.display().to_string())
    }

    /// Equal for servers with equal restrictions. Another command's change set could show or restore files that
    /// these deny.
    pub fn get_change_scope(&self) -> String {
        serde_json::json!([self.directories, self.ceiling.paths]).to_string()
    }

    /// An explicit `--network` is final.
    pub fn allows_approvals(&self) -> bool {
        matches!(self.ceiling.network, None | Some(Network::Filtered))
    }

    /// With `asks_approval` the user can add hosts, so the flags are no ceiling on the network.
    pub fn create_exec_options(&self, work_dir: Option<&Path>, asks_approval: bool) -> Result<ExecOptions> {
        let requested = work_dir.unwrap_or(".".as_ref());
        let expanded = requested.starts_with("~").then(|| to_absolute_path(requested)).transpose()?;
        let work_dir =
            resolve_directory(&self.directories[0].join(expanded.as_deref().map_or(requested, Path::new)))?;
        if !self.directories.iter().any(|allowed| work_dir.starts_with(allowed)) {
            let (allowed, actual) = (self.format_directories(), work_dir.display());
            return Err(Error::invalid(format!("workDir must be inside {allowed}, but is {actual}")));
        }
        Ok(ExecOptions {
            work_dir: to_absolute_path(&work_dir)?,
            env: self.env.clone(),
            policy: self.policy_json.clone(),
            ceiling: Some(Policy {
                network: asks_approval.then_some(Network::All).or(self.ceiling.network),
                ..self.ceiling.clone()
            }),
            track_changes: self.tracks_changes,
            change_scope: Some(self.get_change_scope()),
            ..ExecOptions::default()
        })
    }

    /// The paths below which commands can write, or some path is denied to them.
    pub fn list_guarded_paths(&self) -> Result<Vec<PathBuf>> {
        let rules =
            self.ceiling.paths.iter().filter(|rule| matches!(rule.effect, Effect::Write | Effect::Deny));
        let mut paths = Vec::new();
        for rule in rules {
            let is_literal = |part: &&std::ffi::OsStr| !part.as_encoded_bytes().contains(&b'*');
            let prefix: PathBuf = Path::new(&rule.path).iter().take_while(is_literal).collect();
            let path = PathBuf::from(to_absolute_path(&prefix)?);
            paths.extend(path.canonicalize());
            paths.push(path);
        }
        Ok(paths)
    }

    fn format_directories(&self) -> String {
        self.directories
            .iter()
            .map(|directory| directory.display().to_string())
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn describe_for_model(&self) -> String {
        let directories = self.format_directories();
        if self.ceiling.unconfined {
            return format!("Commands run in {directories}. They are not confined.");
        }
        let network = match self.ceiling.network.or(self.ceiling.dev_preset.then_some(Network::All)) {
            Some(Network::All) => "They have network access.",
            Some(Network::Filtered) => "They reach only the hosts and ports that the user allows.",
            Some(Network::None) => "They have no network access.",
            Some(Network::Loopback) | None => {
                "They have no outside network; at sandbox level full they share a private loopback, so one command \
                 can reach a server that another has started."
            }
        };
        let writable =
            if self.is_writable { "there, and in $TMPDIR and $HOME" } else { "only in $TMPDIR and $HOME" };
        format!(
            "Commands run in {directories}. They can write {writable}, which are private to the project and \
             persistent. They can read the project, the system and the toolchains; the user's home directory and \
             credentials are hidden, and may look absent. Git hooks, git configuration that runs programs, and \
             editor and assistant configuration such as .vscode and .mcp.json are write-protected. {network} \
             {}Only the user can change these restrictions: with the server's flags, or when request_access asks.",
            self.describe_additions()
        )
    }

    /// The paths that the user has granted in addition to the directories.
    fn describe_additions(&self) -> String {
        let list_paths = |effects: &[Effect]| {
            let rules = self.ceiling.paths.iter().filter(|rule| effects.contains(&rule.effect));
            let is_listed = |path: &str| self.directories.iter().any(|directory| directory == path);
            rules
                .map(|rule| rule.path.clone())
                .filter(|path| path != well_known_paths::EMPTY_WRITE_LIST_SENTINEL && !is_listed(path))
                .collect()
        };
        let lists = &self.ceiling.network_lists;
        let format_ports = |ports: &[u16]| ports.iter().map(u16::to_string).collect();
        let additions: [(_, Vec<_>); _] = [
            ("Also readable", list_paths(&[Effect::Expose, Effect::Read])),
            ("Also writable", list_paths(&[Effect::Write])),
            ("Allowed Unix sockets", self.ceiling.sockets.clone()),
            ("Allowed hosts", lists.allow.clone()),
            ("Reachable ports of the host", format_ports(&lists.host_ports)),
            ("Ports that are published to the host", format_ports(&lists.publish)),
        ];
        let non_empty = additions.iter().filter(|(_, paths)| !paths.is_empty());
        non_empty.map(|(label, paths)| format!("{label}: {}. ", paths.join(", "))).collect()
    }
}

/// Makes a relative rule absolute, so that it does not move with the model's choice of `workDir`.
/// A rule that restricts applies under every directory, and one that grants under the first.
fn anchor_rule(rule: &PathRule, directories: &[PathBuf]) -> Vec<PathRule> {
    if rule.path.starts_with(['~', '/']) {
        return vec![rule.clone()];
    }
    let bases =
        if matches!(rule.effect, Effect::ReadOnly | Effect::Deny) { directories } else { &directories[..1] };
    let has_implicit_prefix = matches_at_any_depth(&rule.path) && !rule.path.starts_with("**/");
    let path = if has_implicit_prefix { format!("**/{}", rule.path) } else { rule.path.clone() };
    let anchor = |base: &PathBuf| PathRule { path: base.join(&path).display().to_string(), ..rule.clone() };
    bases.iter().map(anchor).collect()
}

fn resolve_directory(path: &Path) -> Result<PathBuf> {
    match path.canonicalize() {
        Ok(resolved) if resolved.is_dir() => Ok(resolved),
        Ok(_) => Err(Error::invalid(format!("{} is not a directory", path.display()))),
        Err(cause) => Err(Error::invalid(format!("{}: {cause}", path.display()))),
    }
}
