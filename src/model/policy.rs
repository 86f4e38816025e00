//! A command's `policy`: what it adds to the default confinement.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Code, Error, Result, unique_keys};

const MAX_POLICY_BYTES: usize = 102_400;
const MAX_PATHS: usize = 1024;
const MAX_NETWORK_ENTRIES: usize = 1024;

/// How strongly a session is confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[repr(u32)]
pub enum Level {
    /// Not at all, on request.
    Unconfined = 1,
    /// Landlock and seccomp.
    Basic = 2,
    /// Namespaces as well.
    Full = 3,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    #[default]
    None,
    Loopback,
    /// What the policy's [`NetworkLists`] allow.
    Filtered,
    All,
}

/// The object form of `network`. The broker parses the host patterns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkLists {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub host_ports: Vec<u16>,
    pub publish: Vec<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub memory_mb: Option<u32>,
    pub processes: Option<u32>,
    pub cpu_seconds: Option<u32>,
}

impl Limits {
    /// Takes each limit from whichever side has it, and from `choose` where both do.
    pub fn merge(self, other: Limits, choose: fn(u32, u32) -> u32) -> Limits {
        let pick = |own: Option<u32>, other: Option<u32>| own.into_iter().chain(other).reduce(choose);
        Limits {
            memory_mb: pick(self.memory_mb, other.memory_mb),
            processes: pick(self.processes, other.processes),
            cpu_seconds: pick(self.cpu_seconds, other.cpu_seconds),
        }
    }
}

/// Ordered so that, of two rules for one path, the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effect {
    /// Readable even if it was hidden; what is writable stays so. The key `read`.
    Expose,
    Write,
    /// Readable even if it was not, and never writable: a `ro` mount.
    Read,
    /// Takes writing away, and never exposes what was hidden.
    ReadOnly,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PathRule {
    /// Absolute, under `~`, or relative to `workDir`. With [`Effect::Deny`], a `*` makes it a pattern.
    pub path: String,
    pub effect: Effect,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Policy {
    pub paths: Vec<PathRule>,
    /// Unix sockets that are served from outside.
    pub sockets: Vec<String>,
    pub network: Option<Network>,
    pub network_lists: NetworkLists,
    pub dev_preset: bool,
    pub limits: Limits,
    pub unconfined: bool,
}

impl Policy {
    pub fn parse(json: &str) -> Result<Policy> {
        let json = json.trim_start_matches('\u{feff}');
        if json.len() > MAX_POLICY_BYTES {
            return Err(Error::invalid(format!("policy is over {MAX_POLICY_BYTES} bytes")));
        }
        if json.trim().is_empty() {
            return Ok(Policy::default());
        }
        let value: Value = serde_json::from_str(json)
            .map_err(|cause| Error::invalid(format!("policy is not JSON: {cause}")))?;
        unique_keys::check(json).map_err(|cause| Error::invalid(format!("policy {cause}")))?;
        Policy::from_value(&value)
    }

    pub fn from_value(value: &Value) -> Result<Policy> {
        let [mounts, groups, read, write, read_only, deny, sockets, network, preset, limits, unconfined] =
            Node { value, at: "policy".into() }.keys([
                "mounts",
                "AddOperationControlRuleGroups",
                "read",
                "write",
                "readOnly",
                "deny",
                "sockets",
                "network",
                "preset",
                "limits",
                "unconfined",
            ])?;

        let mut policy = Policy::default();
        for mount in mounts.items()? {
            policy.add_mount(&mount)?;
        }
        for (list, effect) in [
            (read, Effect::Expose),
            (write, Effect::Write),
            (read_only, Effect::ReadOnly),
            (deny, Effect::Deny),
        ] {
            for path in list.items()? {
                policy
                    .add_path(if effect == Effect::Deny { path.pattern()? } else { path.path()? }, effect)?;
            }
        }
        policy.sockets = sockets.items()?.iter().map(Node::path).collect::<Result<_>>()?;
        policy.set_network(&network)?;
        for group in groups.items()? {
            policy.add_group(&group)?;
        }
        policy.dev_preset = preset.choice(&[("dev", ())])?.is_some();
        let [memory_mb, processes, cpu_seconds] = limits.keys(["memoryMb", "processes", "cpuSeconds"])?;
        policy.limits = Limits {
            memory_mb: memory_mb.count()?,
            processes: processes.count()?,
            cpu_seconds: cpu_seconds.count()?,
        };
        policy.unconfined = unconfined.flag()?;

        if policy.unconfined && policy.restricts() {
            return Err(Code::NotSupported.with_detail(
                "policy.unconfined cannot enforce the policy's path or network rules; drop one",
            ));
        }
        Ok(policy)
    }

    /// Whether it has rules that only a sandbox can enforce.
    pub fn restricts(&self) -> bool {
        self.network.is_some_and(|network| network != Network::All)
            || self.paths.iter().any(|rule| rule.effect > Effect::Write)
    }

    fn set_network(&mut self, network: &Node) -> Result<()> {
        if !network.value.is_object() {
            let choices = [("none", Network::None), ("loopback", Network::Loopback), ("all", Network::All)];
            self.network = network.choice(&choices).map_err(|error| {
                Error::invalid(format!(
                    "{}, or an object with allow, deny, hostPorts or publish",
                    error.detail
                ))
            })?;
            return Ok(());
        }
        let [allow, deny, host_ports, publish] = network.keys(["allow", "deny", "hostPorts", "publish"])?;
        let read_host =
            |host: &Node| host.value.as_str().map(String::from).ok_or_else(|| host.must("be a string"));
        let read_port = |port: &Node| {
            let number = port.value.as_u64().and_then(|number| u16::try_from(number).ok());
            number.filter(|number| *number != 0).ok_or_else(|| port.must("be a port from 1 to 65535"))
        };
        self.network = Some(Network::Filtered);
        self.network_lists = NetworkLists {
            allow: allow.read_network_list(read_host)?,
            deny: deny.read_network_list(read_host)?,
            host_ports: host_ports.read_network_list(read_port)?,
            publish: publish.read_network_list(read_port)?,
        };
        Ok(())
    }

    fn add_path(&mut self, path: String, effect: Effect) -> Result<()> {
        if self.paths.len() == MAX_PATHS {
            return Err(Error::invalid(format!("policy lists over {MAX_PATHS} paths")));
        }
        self.paths.push(PathRule { path, effect });
        Ok(())
    }

    fn add_mount(&mut self, mount: &Node) -> Result<()> {
        let [source, mode] = mount.keys(["source", "mode"])?;
        let path = source.path()?;
        if !path.starts_with(['/', '~']) || path.split('/').any(|part| part == "..") {
            return Err(source.must("be an absolute path without '..'"));
        }
        let effect = mode.choice(&[("ro", Effect::Read), ("rw", Effect::Write)])?;
        let effect = effect.ok_or_else(|| mode.must("be \"ro\" or \"rw\""))?;
        // Mounts apply in order, so a later one replaces an earlier one of the same path.
        self.paths.retain(|rule| rule.path != path);
        self.add_path(path, effect)
    }

    fn add_group(&mut self, group: &Node) -> Result<()> {
        let [scope, network, file, process] = group.keys(["Scope", "Network", "File", "Process"])?;
        if let Some(rule) = [file, process].into_iter().find(|rule| !rule.value.is_null()) {
            return Err(Code::NotSupported.with_detail(format!("{} cannot be enforced on Linux", rule.at)));
        }
        let [scope] = scope.keys(["Type"])?;
        scope
            .choice(&[("current_task", ()), ("self_session", ())])?
            .ok_or_else(|| scope.must("be \"self_session\" or \"current_task\""))?;
        if network.value.is_null() {
            return Ok(());
        }
        let [action] = network.keys(["DefaultAction"])?;
        let chosen = action.choice(&[("allow", Network::All), ("deny", Network::None)])?;
        let chosen = chosen.ok_or_else(|| action.must("be \"allow\" or \"deny\""))?;
        match self.network.replace(chosen) {
            Some(earlier) if earlier != chosen => {
                Err(action.must("agree with the policy's other network rules"))
            }
            _ => Ok(()),
        }
    }
}

/// A JSON value with its location, for error messages. `null` stands for absent.
struct Node<'a> {
    value: &'a Value,
    at: String,
}

impl<'a> Node<'a> {
    fn must(&self, what: &str) -> Error {
        Error::invalid(format!("{} must {what}", self.at))
    }

    /// The values under `names`, in any letter case. Any other key is an error.
    fn keys<const N: usize>(&self, names: [&str; N]) -> Result<[Node<'a>; N]> {
        let mut found = names.map(|name| Node { value: &Value::Null, at: format!("{}.{name}", self.at) });
        let entries = match self.value {
            Value::Null => return Ok(found),
            Value::Object(entries) => entries,
            _ => return Err(self.must("be an object")),
        };
        for (key, value) in entries {
            let index = names.iter().position(|name| name.eq_ignore_ascii_case(key)).ok_or_else(|| {
                Error::invalid(format!(
                    "{} has the unknown key {key:?}; it takes {}",
                    self.at,
                    names.join(", ")
                ))
            })?;
            if !std::mem::replace(&mut found[index].value, value).is_null() {
                return Err(found[index].must("be given once"));
            }
        }
        Ok(found)
    }

    fn items(&self) -> Result<Vec<Node<'a>>> {
        let item = |(index, value)| Node { value, at: format!("{}[{index}]", self.at) };
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            _ => Err(self.must("be an array")),
        }
    }

    fn read_network_list<T>(&self, read_item: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
        match self.items()? {
            items if items.len() > MAX_NETWORK_ENTRIES => {
                Err(self.must(&format!("have at most {MAX_NETWORK_ENTRIES} entries")))
            }
            items => items.iter().map(read_item).collect(),
        }
    }

    fn path(&self) -> Result<String> {
        match self.pattern()? {
            path if path.contains('*') => Err(self.must("be a path; only deny takes patterns")),
            path => Ok(path),
        }
    }

    fn pattern(&self) -> Result<String> {
        match self.value.as_str() {
            Some(path) if path.starts_with('$') => {
                Err(self.must("be a path; variables are not expanded, but ~ is"))
            }
            Some(path) if path.starts_with('~') && path != "~" && !path.starts_with("~/") => {
                Err(self.must("spell out another user's home directory"))
            }
            Some(path) if !path.is_empty() && !path.contains('\0') => Ok(path.to_owned()),
            _ => Err(self.must("be a path")),
        }
    }

    fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<Option<T>> {
        match choices.iter().find(|(name, _)| self.value == name) {
            Some((_, chosen)) => Ok(Some(*chosen)),
            None if self.value.is_null() => Ok(None),
            None => {
                let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
                Err(self.must(&format!("be {}", names.join(" or "))))
            }
        }
    }

    fn count(&self) -> Result<Option<u32>> {
        match self.value.as_u64().and_then(|count| u32::try_from(count).ok()) {
            Some(count @ 1..) => Ok(Some(count)),
            _ if self.value.is_null() => Ok(None),
            _ => Err(self.must("be a whole number above 0")),
        }
    }

    fn flag(&self) -> Result<bool> {
        match self.value {
            Value::Null => Ok(false),
            Value::Bool(flag) => Ok(*flag),
            _ => Err(self.must("be true or false")),
        }
    }
}
