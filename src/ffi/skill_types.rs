//! The structs of `skillManager`.

use std::ffi::{c_char, c_void};

use serde_json::Value;

use super::args::{Text, Versioned};
use super::cli_types::AK_TIMEOUT_NEVER;
use super::results::{Arena, View, ak_strings, into_json_text};
use super::{ak_abort, ak_status};
use crate::model::Result;
use crate::model::skill::{
    ExecuteResult, MAX_TIMEOUT_SECONDS, SkillCall, SkillDoc, SkillFunction, SkillInfo, SkillMatch, SkillName,
};

/// As a `user_id`: the caller's own.
pub const AK_CURRENT_USER: i64 = -1;

/// One call of a skill's function.
#[repr(C)]
pub struct ak_skill_call {
    struct_size: usize,
    skill_name: Text,
    function_name: Text,
    /// A JSON object or array, like `--args` of ohos-arkTSScript. This and the following strings may be NULL.
    args_json: Text,
    /// Needed only when two apps have a skill of this name.
    bundle_name: Text,
    script_path: Text,
    /// In seconds, up to 1800. The default is 180. AK_TIMEOUT_NEVER also means 1800, because a script that does not
    /// yield delays its app's other calls.
    timeout: i64,
    /// Cancels the call, which fails with AK_ERR_ABORTED.
    pub(super) abort: ak_abort,
}

// SAFETY: its fields are integers and raw pointers.
unsafe impl Versioned for ak_skill_call {}

impl ak_skill_call {
    pub fn read(&self) -> Result<SkillCall> {
        Ok(SkillCall {
            skill: read_skill_name(self.skill_name, self.bundle_name)?,
            function_name: self.function_name.read_required("function_name")?,
            script_path: self.script_path.read_optional("script_path")?,
            args: self.args_json.read_optional("args_json")?,
            timeout: match self.timeout {
                0 => None,
                AK_TIMEOUT_NEVER => Some(MAX_TIMEOUT_SECONDS),
                seconds => Some(seconds),
            },
            verbose: false,
        })
    }
}

pub fn read_skill_name(skill_name: Text, bundle_name: Text) -> Result<SkillName> {
    Ok(SkillName {
        skill_name: skill_name.read_required("skill_name")?,
        bundle_name: bundle_name.read_optional("bundle_name")?,
        module_name: None,
    })
}

/// The result that a skill reported.
#[repr(C)]
pub struct ak_skill_result {
    /// 0 for success.
    code: i32,
    /// AK_URI_FLAG_* bits, for ak_skill_open_uri().
    flags: u32,
    /// NULL if the skill gave none.
    result_json: *const c_char,
    /// The conventional fields of the result, each NULL if absent.
    err_code: *const c_char,
    err_msg: *const c_char,
    suggestion: *const c_char,
    uris: ak_strings,
}

impl View for ExecuteResult {
    type C = ak_skill_result;

    fn into_view(self, arena: &mut Arena) -> ak_skill_result {
        let failure = self.result.as_ref().filter(|_| self.code != 0);
        let fields: Value =
            failure.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default();
        let [err_code, err_msg, suggestion] =
            ["errCode", "errMsg", "suggestion"].map(|key| arena.add_optional_string(fields[key].as_str()));
        ak_skill_result {
            code: self.code,
            flags: self.flags.unwrap_or(0),
            result_json: arena.add_optional_string(self.result.map(into_json_text)),
            err_code,
            err_msg,
            suggestion,
            uris: arena.add_strings(self.uris.unwrap_or_default()),
        }
    }
}

/// An installed skill. Fields that the query's `flags` did not request are NULL or empty.
#[repr(C)]
pub struct ak_skill_info {
    bundle_name: *const c_char,
    module_name: *const c_char,
    skill_name: *const c_char,
    skill_path: *const c_char,
    ability_name: *const c_char,
    version: *const c_char,
    /// "private", "system" or "public".
    visibility: *const c_char,
    description: *const c_char,
    src_entries: ak_strings,
    permissions: ak_strings,
    request_permissions: ak_strings,
    /// 0 for an app's skill; 1 for an instruction-only skill, which has no script.
    skill_type: u32,
    version_code: u32,
}

impl View for SkillInfo {
    type C = ak_skill_info;

    fn into_view(self, arena: &mut Arena) -> ak_skill_info {
        ak_skill_info {
            bundle_name: arena.add_string(self.bundle_name),
            module_name: arena.add_string(self.module_name),
            skill_name: arena.add_string(self.skill_name),
            skill_path: arena.add_string(self.skill_path),
            ability_name: arena.add_string(self.ability_name),
            version: arena.add_string(self.version),
            visibility: arena.add_string(<&str>::from(self.visibility)),
            description: arena.add_optional_string(self.description),
            src_entries: arena.add_strings(self.src_entries.unwrap_or_default()),
            permissions: arena.add_strings(self.permissions.unwrap_or_default()),
            request_permissions: arena.add_strings(self.request_permissions.unwrap_or_default()),
            skill_type: self.skill_type,
            version_code: self.version_code,
        }
    }
}

/// A function that a SKILL.md documents.
#[repr(C)]
pub struct ak_skill_function {
    name: *const c_char,
    summary: *const c_char,
    /// The documented call, ready for ak_cli_exec_cmd().
    command: *const c_char,
    /// JSON Schemas, each NULL if not documented.
    args_schema: *const c_char,
    result_schema: *const c_char,
}

impl View for SkillFunction {
    type C = ak_skill_function;

    fn into_view(self, arena: &mut Arena) -> ak_skill_function {
        ak_skill_function {
            name: arena.add_string(self.name),
            summary: arena.add_string(self.summary),
            command: arena.add_string(self.command),
            args_schema: arena.add_optional_string(self.args_schema.map(|schema| schema.to_string())),
            result_schema: arena.add_optional_string(self.result_schema.map(|schema| schema.to_string())),
        }
    }
}

/// A parsed SKILL.md.
#[repr(C)]
pub struct ak_skill_doc {
    description: *const c_char,
    body: *const c_char,
    triggers: ak_strings,
    exclusions: ak_strings,
    function_count: usize,
    functions: *const ak_skill_function,
    /// What the skill needs of its environment, or NULL.
    compatibility: *const c_char,
    /// The skill is for the user to invoke, so a model must not be offered it. ak_skill_match() omits it.
    disable_model_invocation: bool,
}

impl View for SkillDoc {
    type C = ak_skill_doc;

    fn into_view(self, arena: &mut Arena) -> ak_skill_doc {
        ak_skill_doc {
            description: arena.add_string(self.description),
            body: arena.add_string(self.body),
            triggers: arena.add_strings(self.triggers),
            exclusions: arena.add_strings(self.exclusions),
            function_count: self.functions.len(),
            functions: arena.add_views(self.functions),
            compatibility: arena.add_optional_string(self.compatibility),
            disable_model_invocation: self.disable_model_invocation,
        }
    }
}

/// A skill that matches the text of ak_skill_match().
#[repr(C)]
pub struct ak_skill_match_item {
    bundle_name: *const c_char,
    skill_name: *const c_char,
    /// The best-matching function, or NULL.
    function_name: *const c_char,
    score: f64,
}

impl View for SkillMatch {
    type C = ak_skill_match_item;

    fn into_view(self, arena: &mut Arena) -> ak_skill_match_item {
        ak_skill_match_item {
            bundle_name: arena.add_string(self.bundle_name),
            skill_name: arena.add_string(self.skill_name),
            function_name: arena.add_optional_string(self.function_name),
            score: self.score,
        }
    }
}

/// Skills, by bundle.
#[repr(C)]
pub struct ak_skill_info_list {
    count: usize,
    items: *const ak_skill_info,
}

impl View for Vec<SkillInfo> {
    type C = ak_skill_info_list;

    fn into_view(self, arena: &mut Arena) -> ak_skill_info_list {
        ak_skill_info_list { count: self.len(), items: arena.add_views(self) }
    }
}

/// Skills, best match first.
#[repr(C)]
pub struct ak_skill_match_list {
    count: usize,
    items: *const ak_skill_match_item,
}

impl View for Vec<SkillMatch> {
    type C = ak_skill_match_list;

    fn into_view(self, arena: &mut Arena) -> ak_skill_match_list {
        ak_skill_match_list { count: self.len(), items: arena.add_views(self) }
    }
}

/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_skill_result_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_skill_result,
    ),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_skill_info_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_skill_info,
    ),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_skill_info_list_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_skill_info_list,
    ),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_skill_doc_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_skill_doc,
    ),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_skill_match_list_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_skill_match_list,
    ),
>;

/// The completion of a call whose result is a file descriptor, which the caller must close. After a failure
/// `fd` is unspecified.
pub type ak_fd_done =
    Option<extern "C" fn(user_data: *mut c_void, status: ak_status, detail: *const c_char, fd: i32)>;
