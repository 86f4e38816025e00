//! A command's environment variables.

use std::collections::BTreeMap;
use std::path::Path;

use abilitykit::model::command::Program;
use abilitykit::model::policy::{Level, Network};
use abilitykit::model::variables;
use abilitykit::wire::discovery::{ACT_AS_VARIABLE, HOME_VARIABLE};
use abilitykit::wire::protocol::Exec;

use super::inputs::CachedSandboxSpec;
use super::network::{is_passed_network_variable, list_stub_variables};
use crate::identity::Caller;
use crate::state_directory::StateDirectory;

pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Git runs maintenance after a commit, in a detached process that the end of the session would interrupt.
const GIT_DISABLE_AUTO_DETACH: [(&str, &str); 2] =
    [("gc.autoDetach", "false"), ("maintenance.autoDetach", "false")];

/// npm and pip retry after any error, so a denied host would take 70 and 8 seconds to fail.
const SHORT_RETRIES: [(&str, &str); 2] = [("npm_config_fetch_retry_mintimeout", "10"), ("PIP_RETRIES", "1")];

impl CachedSandboxSpec {
    pub fn create_env(
        &self,
        caller: &Caller,
        exec: &Exec,
        state: &StateDirectory,
    ) -> BTreeMap<String, String> {
        let is_passed =
            |name: &str| variables::is_always_inherited(name) || is_passed_network_variable(&self.spec, name);
        let inherited = exec.inherited.iter().filter(|(name, _)| is_passed(name));
        let mut env: BTreeMap<_, _> = inherited.map(|(name, value)| (name.clone(), value.clone())).collect();
        let base_path = env.remove("PATH").unwrap_or(SYSTEM_PATH.into());
        env.extend(self.env.clone());
        if self.spec.network != Network::All {
            env.extend(SHORT_RETRIES.map(|(name, value)| (name.into(), value.into())));
        }
        env.extend(list_stub_variables(&self.spec));
        if self.spec.level == Level::Unconfined {
            // It has no seccomp filter, and finds the broker as any other program does.
            env.insert(HOME_VARIABLE.into(), state.path.display().to_string());
            env.extend(caller.bundle().map(|bundle| (ACT_AS_VARIABLE.into(), bundle.into())));
        }
        if let Program::Tool(_) = exec.program {
            env.insert("ohos_cli_callerBundleName".into(), caller.bundle().unwrap_or_default().into());
            env.insert("ohos_cli_callerUid".into(), caller.uid.to_string());
        }
        env.extend(exec.options.env.clone());
        let mut parts =
            vec![env.remove("PATH").unwrap_or_default(), base_path, state.runtime_dir.display().to_string()];
        // An empty part would mean the current directory.
        parts.retain(|part| !part.is_empty());
        env.insert("PATH".into(), parts.join(":"));
        env
    }
}

/// The value of `GIT_CONFIG_PARAMETERS`, in which git requires every word to be in single quotes.
pub fn format_git_parameters(extra: Option<&(String, String)>) -> String {
    let parameters =
        GIT_DISABLE_AUTO_DETACH.into_iter().chain(extra.map(|(key, value)| (key.as_str(), value.as_str())));
    let quote = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
    parameters.map(|(key, value)| format!("{}={}", quote(key), quote(value))).collect::<Vec<_>>().join(" ")
}

/// Where the real home is exposed, `HOME` names that one, and these lead tools to the private one.
pub fn list_cache_variables(private_home: &Path) -> impl Iterator<Item = (String, String)> {
    [
        ("XDG_CACHE_HOME", ".cache"),
        ("npm_config_cache", ".npm"),
        ("npm_config_userconfig", ".npmrc"),
        ("CARGO_HOME", ".cargo"),
        ("GOPATH", "go"),
    ]
    .into_iter()
    .map(|(name, child)| (name.into(), private_home.join(child).display().to_string()))
}
