//! Flags that several subcommands share.

use std::collections::BTreeMap;
use std::path::Path;

use abilitykit::model::command::denial::merge_fragment;
use abilitykit::model::policy::Policy;
use abilitykit::model::{Error, Result};
use serde_json::{Value, json};

use crate::arguments::PolicyFlags;

/// Expands `~`, because no shell does so in an MCP client's settings.
pub fn to_absolute_path(path: &Path) -> Result<String> {
    let in_home = path.strip_prefix("~").ok().map(|rest| match std::env::home_dir() {
        Some(home) => Ok(home.join(rest)),
        None => Err(Error::invalid(format!("{path:?}: HOME is not set"))),
    });
    let absolute = std::path::absolute(in_home.transpose()?.as_deref().unwrap_or(path))
        .map_err(|cause| Error::invalid(format!("{path:?}, from the current directory: {cause}")))?;
    absolute.into_os_string().into_string().map_err(|path| Error::invalid(format!("{path:?} is not UTF-8")))
}

pub fn parse_variables(arguments: &[String]) -> Result<BTreeMap<String, String>> {
    let parse_variable = |variable: &String| match variable.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => Ok((
            variable.clone(),
            std::env::var(variable).map_err(|cause| Error::invalid(format!("{variable}: {cause}")))?,
        )),
    };
    arguments.iter().map(parse_variable).collect()
}

impl PolicyFlags {
    /// Merges the flags into `--policy`.
    pub fn build_policy(&self) -> Result<Value> {
        let json = self.policy.as_deref().unwrap_or_default();
        Policy::parse(json)?;
        let mut policy = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .ok()
            .filter(Value::is_object)
            .unwrap_or(json!({}));
        for (key, paths) in [("read", &self.read), ("write", &self.write), ("sockets", &self.socket)] {
            for path in paths {
                add_policy_path(&mut policy, key, to_absolute_path(path)?);
            }
        }
        for (key, paths) in [("readOnly", &self.read_only), ("deny", &self.deny)] {
            // A relative path may refer to the current directory or to workDir, so both are restricted.
            for path in paths {
                if !matches_at_any_depth(&path.to_string_lossy()) {
                    add_policy_path(&mut policy, key, to_absolute_path(path)?);
                }
                if path.is_relative() {
                    add_policy_path(&mut policy, key, path.to_string_lossy().into());
                }
            }
        }
        for (key, choice) in [("network", &self.network), ("preset", &self.preset)] {
            if let Some(choice) = choice {
                *get_policy_entry(&mut policy, key) = json!(choice);
            }
        }
        for (key, list) in [
            ("allow", json!(self.allow_host)),
            ("hostPorts", json!(self.host_port)),
            ("publish", json!(self.publish)),
        ] {
            if list != json!([]) {
                merge_fragment(&mut policy, &json!({ "network": { key: list } }));
            }
        }
        Ok(policy)
    }
}

/// Whether `path` is a pattern such as `*.pem` or `**/.env*`, which applies to the whole project.
pub fn matches_at_any_depth(path: &str) -> bool {
    path.starts_with("**/") || (path.contains('*') && !path.trim_end_matches('/').contains('/'))
}

pub fn add_policy_path(policy: &mut Value, key: &str, path: String) {
    match get_policy_entry(policy, key) {
        Value::Array(paths) => paths.push(path.into()),
        absent => *absent = json!([path]),
    }
}

/// Policy keys are case-insensitive, so an existing entry may be spelled differently from `key`.
fn get_policy_entry<'a>(policy: &'a mut Value, key: &str) -> &'a mut Value {
    let mut keys = policy.as_object().into_iter().flat_map(|object| object.keys());
    let spelling =
        keys.find(|existing| existing.eq_ignore_ascii_case(key)).map_or(key, String::as_str).to_owned();
    &mut policy[spelling]
}
