//! `skillManager`.

use std::ffi::c_void;
use std::os::fd::{IntoRawFd, OwnedFd};

use super::args::{In, Text};
use super::call::{Operation, run_async, run_blocking};
use super::deadlines::read_abort;
use super::skill_types::*;
use super::{ak_client, ak_status};
use crate::client::{Client, Reply};
use crate::model::ApiFamily::{Ability, SkillQuery};
use crate::model::skill::{self, ExecuteResult, SkillDoc, SkillInfo, SkillMatch, SkillScope};
use crate::model::{Error, Result};

fn create_query(scope: SkillScope, flags: u32, user_id: i64) -> skill::SkillQuery {
    skill::SkillQuery { scope, only: None, flags, user_id: Some(user_id).filter(|id| *id != AK_CURRENT_USER) }
}

fn query_one(
    client: &Client,
    mut query: skill::SkillQuery,
    module: Text,
    name: Text,
    reply: Reply<SkillInfo>,
) -> Result<()> {
    query.only = Some((module.read_required("module_name")?, name.read_required("skill_name")?));
    client.get_skill_infos(
        query,
        reply.map(|mut infos: Vec<_>| {
            infos.pop().ok_or_else(|| Error::internal("the broker returned no skill"))
        }),
    )
}

fn execute(call: In<ak_skill_call>) -> impl Operation<ExecuteResult> {
    move |client: &Client, reply: Reply<ExecuteResult>| {
        let call = call.read_required("call")?;
        read_abort(call.abort)?.map(|abort| reply.abort_with(abort)).transpose()?;
        client.execute_skill(call.read()?, reply)
    }
}

/// Calls a skill's function. A skill that reports a failure is still a successful call.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 17700093, 17700001, 201, 16000008, 16000012, 16000013; 801 for an instruction-only skill; 401 for an unknown
/// function or an ambiguous name; 16000050 if the script throws, never completes or times out.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_execute(
    client: ak_client,
    call: In<ak_skill_call>,
    out: Option<&mut *mut ak_skill_result>,
) -> ak_status {
    run_blocking(Ability, client, out, execute(call))
}

/// The asynchronous form of ak_skill_execute().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_execute_async(
    client: ak_client,
    call: In<ak_skill_call>,
    done: ak_skill_result_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, execute(call))
}

fn match_skills(text: Text, limit: u32) -> impl Operation<Vec<SkillMatch>> {
    move |client: &Client, reply| {
        client.match_skills(text.read_required("text")?, (limit != 0).then_some(limit.into()), reply)
    }
}

/// Ranks skills by their relevance to `text`. `limit` is at most 1000; 0 means 5.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_match(
    client: ak_client,
    text: Text,
    limit: u32,
    out: Option<&mut *mut ak_skill_match_list>,
) -> ak_status {
    run_blocking(SkillQuery, client, out, match_skills(text, limit))
}

/// The asynchronous form of ak_skill_match().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_match_async(
    client: ak_client,
    text: Text,
    limit: u32,
    done: ak_skill_match_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(SkillQuery, client, done, user_data, match_skills(text, limit))
}

fn describe(name: Text, bundle_name: Text) -> impl Operation<SkillDoc> {
    move |client: &Client, reply| client.describe_skill(read_skill_name(name, bundle_name)?, reply)
}

/// Gets a skill's documentation. `bundle_name` may be NULL.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 17700093, 17700001; 401 for an ambiguous name.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_describe(
    client: ak_client,
    name: Text,
    bundle_name: Text,
    out: Option<&mut *mut ak_skill_doc>,
) -> ak_status {
    run_blocking(SkillQuery, client, out, describe(name, bundle_name))
}

/// The asynchronous form of ak_skill_describe().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_describe_async(
    client: ak_client,
    name: Text,
    bundle_name: Text,
    done: ak_skill_doc_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(SkillQuery, client, done, user_data, describe(name, bundle_name))
}

fn open_uri(uri: Text) -> impl Operation<i32> {
    move |client: &Client, reply: Reply<i32>| {
        client.open_uri(uri.read_required("uri")?, reply.map(|file: OwnedFd| Ok(file.into_raw_fd())))
    }
}

/// Opens a file that a skill's result has listed, in the mode that the skill granted.
///
/// Ownership: close the descriptor. Threads: any; blocks.
/// Errors: 201 if no skill has shared it with this caller.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_open_uri(client: ak_client, uri: Text, out: Option<&mut i32>) -> ak_status {
    run_blocking(Ability, client, out, open_uri(uri))
}

/// The asynchronous form of ak_skill_open_uri().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_open_uri_async(
    client: ak_client,
    uri: Text,
    done: ak_fd_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, open_uri(uri))
}

fn get_skill_info_for_self(module_name: Text, skill_name: Text, flags: u32) -> impl Operation<SkillInfo> {
    move |client: &Client, reply| {
        query_one(
            client,
            create_query(SkillScope::Own, flags, AK_CURRENT_USER),
            module_name,
            skill_name,
            reply,
        )
    }
}

/// Gets one of the calling app's skills. `flags` are AK_SKILL_INFO_FLAG_* bits.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 17700002, 17700093.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_skill_info_for_self(
    client: ak_client,
    module_name: Text,
    skill_name: Text,
    flags: u32,
    out: Option<&mut *mut ak_skill_info>,
) -> ak_status {
    run_blocking(SkillQuery, client, out, get_skill_info_for_self(module_name, skill_name, flags))
}

/// The asynchronous form of ak_skill_get_skill_info_for_self().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_skill_info_for_self_async(
    client: ak_client,
    module_name: Text,
    skill_name: Text,
    flags: u32,
    done: ak_skill_info_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(SkillQuery, client, done, user_data, get_skill_info_for_self(module_name, skill_name, flags))
}

fn get_skill_infos_for_self(flags: u32) -> impl Operation<Vec<SkillInfo>> {
    move |client: &Client, reply| {
        client.get_skill_infos(create_query(SkillScope::Own, flags, AK_CURRENT_USER), reply)
    }
}

/// Lists the calling app's skills.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_skill_infos_for_self(
    client: ak_client,
    flags: u32,
    out: Option<&mut *mut ak_skill_info_list>,
) -> ak_status {
    run_blocking(SkillQuery, client, out, get_skill_infos_for_self(flags))
}

/// The asynchronous form of ak_skill_get_skill_infos_for_self().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_skill_infos_for_self_async(
    client: ak_client,
    flags: u32,
    done: ak_skill_info_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(SkillQuery, client, done, user_data, get_skill_infos_for_self(flags))
}

fn get_skill_info(
    bundle_name: Text,
    module_name: Text,
    skill_name: Text,
    flags: u32,
    user_id: i64,
) -> impl Operation<SkillInfo> {
    move |client: &Client, reply| {
        let scope = SkillScope::Bundle(bundle_name.read_required("bundle_name")?);
        query_one(client, create_query(scope, flags, user_id), module_name, skill_name, reply)
    }
}

/// Gets one skill of `bundle_name`.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 201, 17700004, 17700001, 17700002, 17700093.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_skill_info(
    client: ak_client,
    bundle_name: Text,
    module_name: Text,
    skill_name: Text,
    flags: u32,
    user_id: i64,
    out: Option<&mut *mut ak_skill_info>,
) -> ak_status {
    run_blocking(
        SkillQuery,
        client,
        out,
        get_skill_info(bundle_name, module_name, skill_name, flags, user_id),
    )
}

/// The asynchronous form of ak_skill_get_skill_info().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_skill_info_async(
    client: ak_client,
    bundle_name: Text,
    module_name: Text,
    skill_name: Text,
    flags: u32,
    user_id: i64,
    done: ak_skill_info_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(
        SkillQuery,
        client,
        done,
        user_data,
        get_skill_info(bundle_name, module_name, skill_name, flags, user_id),
    )
}

fn get_skill_infos(bundle_name: Text, flags: u32, user_id: i64) -> impl Operation<Vec<SkillInfo>> {
    move |client: &Client, reply| {
        client.get_skill_infos(
            create_query(SkillScope::Bundle(bundle_name.read_required("bundle_name")?), flags, user_id),
            reply,
        )
    }
}

/// Lists the skills of `bundle_name`.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 201, 17700004, 17700001.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_skill_infos(
    client: ak_client,
    bundle_name: Text,
    flags: u32,
    user_id: i64,
    out: Option<&mut *mut ak_skill_info_list>,
) -> ak_status {
    run_blocking(SkillQuery, client, out, get_skill_infos(bundle_name, flags, user_id))
}

/// The asynchronous form of ak_skill_get_skill_infos().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_skill_infos_async(
    client: ak_client,
    bundle_name: Text,
    flags: u32,
    user_id: i64,
    done: ak_skill_info_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(SkillQuery, client, done, user_data, get_skill_infos(bundle_name, flags, user_id))
}

fn get_all_skill_infos(flags: u32, user_id: i64) -> impl Operation<Vec<SkillInfo>> {
    move |client: &Client, reply| client.get_skill_infos(create_query(SkillScope::All, flags, user_id), reply)
}

/// Lists all skills that are visible to the caller.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 201, 17700004.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_all_skill_infos(
    client: ak_client,
    flags: u32,
    user_id: i64,
    out: Option<&mut *mut ak_skill_info_list>,
) -> ak_status {
    run_blocking(SkillQuery, client, out, get_all_skill_infos(flags, user_id))
}

/// The asynchronous form of ak_skill_get_all_skill_infos().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_skill_get_all_skill_infos_async(
    client: ak_client,
    flags: u32,
    user_id: i64,
    done: ak_skill_info_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(SkillQuery, client, done, user_data, get_all_skill_infos(flags, user_id))
}
