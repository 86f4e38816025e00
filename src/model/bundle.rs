//! Types for installing apps and changing their permissions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InstallOptions {
    /// Absolute.
    pub project: PathBuf,
    pub system: bool,
    pub link: bool,
    /// Seconds since the epoch.
    pub expires: Option<i64>,
    pub clone: Option<u32>,
    /// The interpreter for JavaScript entries.
    pub node: Option<Interpreter>,
    /// Has the broker find `node` instead. The library cannot run it, as it starts no child processes.
    pub node_search: Option<NodeSearch>,
    /// Mocks for kits and packages, by module name.
    pub mocks: BTreeMap<String, PathBuf>,
    /// The installer's proxy and CA variables, for an app that may use the network.
    pub network_env: BTreeMap<String, String>,
    /// Set by `abilitykit test`, together with `link`.
    #[serde(default)]
    pub test: Option<TestInstall>,
}

/// Adds the engine's test runner to the app.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestInstall {
    /// The module whose context the tests get.
    pub module: String,
    /// They replace the permissions that the app requests.
    pub permissions: Vec<String>,
}

/// The caller's environment and working directory, by which a version manager selects Node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeSearch {
    pub env: BTreeMap<String, String>,
    pub directory: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interpreter {
    pub executable: PathBuf,
    /// Its libraries and configuration files, by unresolved path, because an upgrade may change where the links
    /// lead.
    pub needs: Vec<PathBuf>,
}

/// The result of an install.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct InstallReport {
    pub bundle_name: String,
    /// Another project that had this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<PathBuf>,
    pub cards: Vec<String>,
    /// The package's cards that did not replace the stored ones, each with the reason.
    pub kept_cards: Vec<String>,
    pub skills: Vec<String>,
    pub granted: Vec<String>,
    pub not_granted: Vec<String>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// Something was omitted or defaulted, and the component works.
    Warning,
    /// The component does not work.
    Error,
}

/// An error or warning in a project, with its source location.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Diagnostic {
    pub severity: Severity,
    /// Relative to the project.
    pub file: PathBuf,
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diagnostic { severity, file, line, column, message } = self;
        write!(out, "{}:{line}:{column}: {severity}: {message}", file.display())
    }
}

/// The subject of a grant or a revocation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Grantee {
    Bundle(String),
    User(u32),
    Group(u32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Right {
    Permission(String),
    Path {
        path: PathBuf,
        writable: bool,
    },
    /// An entry as in `network.allow`, which narrows `INTERNET`.
    Host(String),
    /// Counts as a system app; for users and groups.
    System,
    /// Serving the abilities of this bundle as a daemon; for users and groups.
    Serve(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Block {
    Rule,
    Edm,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Setting {
    /// `None` removes the variable.
    Env {
        name: String,
        value: Option<String>,
    },
    Block(Option<Block>),
    Background(bool),
}

/// An installed app. It names variables, never their values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct BundleSummary {
    pub bundle_name: String,
    pub version_code: u32,
    pub system: bool,
    pub linked: bool,
    pub root: PathBuf,
    pub permissions: Vec<String>,
    /// The value is true for a writable path.
    pub paths: BTreeMap<PathBuf, bool>,
    /// Present if `INTERNET` is narrowed to these.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(optional))]
    pub hosts: Option<BTreeSet<String>>,
    pub env: Vec<String>,
    pub blocked: Option<Block>,
    pub background: bool,
    pub clones: Vec<u32>,
    /// The users and groups that may serve it, as `uid:N` and `gid:N`.
    pub servers: Vec<String>,
}

/// The result of the engine's static analysis of scripts.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ScriptReport {
    pub diagnostics: Vec<Diagnostic>,
    /// For each entry whose class is fully known: its methods, each with the reason, if any, that it cannot be
    /// a skill function.
    pub methods: BTreeMap<PathBuf, BTreeMap<String, Option<Diagnostic>>>,
}
