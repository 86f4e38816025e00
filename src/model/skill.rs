//! Skills as callers see them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Result;
use super::command::check_range;

/// The tool, and the executable, through which a command calls a skill.
pub const SCRIPT_TOOL: &str = "ohos-arkTSScript";

const DEFAULT_TIMEOUT_SECONDS: i64 = 180;
pub const MAX_TIMEOUT_SECONDS: i64 = 1800;

/// What to add to a skill's info; combine with `|`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum SkillInfoFlag {
    WithDescription = 1,
    WithSrcEntries = 2,
    WithPermissions = 4,
    WithRequestPermissions = 8,
}

/// The bits of a skill result's `flags`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum UriFlag {
    Read = 1,
    Write = 2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Visibility {
    Private,
    #[default]
    System,
    Public,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct SkillInfo {
    pub bundle_name: String,
    pub module_name: String,
    pub skill_name: String,
    /// 0 for an app's skill, 1 for an instruction-only skill.
    pub skill_type: u32,
    pub skill_path: String,
    pub ability_name: String,
    pub version_code: u32,
    pub version: String,
    pub visibility: Visibility,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub src_entries: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permissions: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_permissions: Option<Vec<String>>,
    /// The skill is for the user to invoke, so a model must not be offered it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "typescript", ts(as = "Option<bool>", optional))]
    pub disable_model_invocation: bool,
}

/// Which skills a query is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum SkillScope {
    /// The caller's own bundle's.
    Own,
    Bundle(String),
    All,
    /// Every skill that the caller may use; needs no permission.
    Usable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct SkillQuery {
    pub scope: SkillScope,
    /// A module's name and a skill's, to select one skill.
    pub only: Option<(String, String)>,
    pub flags: u32,
    pub user_id: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct SkillName {
    pub skill_name: String,
    pub bundle_name: Option<String>,
    pub module_name: Option<String>,
}

/// A parsed SKILL.md.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct SkillDoc {
    pub description: String,
    pub body: String,
    pub triggers: Vec<String>,
    pub exclusions: Vec<String>,
    pub functions: Vec<SkillFunction>,
    /// What the skill needs of its environment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compatibility: Option<String>,
    /// The skill is for the user to invoke, so a model must not be offered it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(feature = "typescript", ts(as = "Option<bool>", optional))]
    pub disable_model_invocation: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct SkillFunction {
    pub name: String,
    /// The heading of its section, and the prose under that.
    pub summary: String,
    /// The documented `ohos-arkTSScript` line, ready for a shell.
    pub command: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(as = "Option<serde_json::Map<String, Value>>"))]
    pub args_schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(as = "Option<serde_json::Map<String, Value>>"))]
    pub result_schema: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct SkillMatch {
    pub bundle_name: String,
    pub skill_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function_name: Option<String>,
    pub score: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct SkillCall {
    #[serde(flatten)]
    pub skill: SkillName,
    pub function_name: String,
    pub script_path: Option<String>,
    /// As `--args` takes it.
    pub args: Option<String>,
    /// In seconds.
    pub timeout: Option<i64>,
    /// Requests the lines that the script logs during the call.
    #[serde(default)]
    #[cfg_attr(feature = "typescript", ts(optional = nullable))]
    pub verbose: bool,
}

impl SkillCall {
    pub fn get_timeout(&self) -> Result<Duration> {
        let seconds = self.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        check_range("timeout", seconds, 1, MAX_TIMEOUT_SECONDS)?;
        Ok(Duration::from_secs(seconds as u64))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
pub struct ExecuteResult {
    pub code: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(as = "Option<serde_json::Map<String, Value>>"))]
    pub result: Option<Box<serde_json::value::RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uris: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flags: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}
