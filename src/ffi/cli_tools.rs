//! `cliManager`: tool queries.

use std::ffi::c_void;

use super::args::Text;
use super::call::{Operation, run_async, run_blocking};
use super::cli_types::*;
use super::{ak_client, ak_status};
use crate::client::{Client, Json, Reply};
use crate::model::ApiFamily::Cli;

fn wrap_tools(reply: Reply<Vec<Tool>>) -> Reply<Vec<Json>> {
    reply.map(|tools: Vec<Json>| Ok(tools.into_iter().map(Tool).collect()))
}

fn query_tool_summaries() -> impl Operation<Vec<Tool>> {
    |client: &Client, reply| client.query_tool_summaries(wrap_tools(reply))
}

/// Lists the name, version and description of each tool.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 202, 201.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_query_tool_summaries(
    client: ak_client,
    out: Option<&mut *mut ak_tool_list>,
) -> ak_status {
    run_blocking(Cli, client, out, query_tool_summaries())
}

/// The asynchronous form of ak_cli_query_tool_summaries().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_query_tool_summaries_async(
    client: ak_client,
    done: ak_tool_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, query_tool_summaries())
}

fn query_tools() -> impl Operation<Vec<Tool>> {
    |client: &Client, reply| client.query_tools(wrap_tools(reply))
}

/// Lists the full configuration of each tool.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 202, 201.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_query_tools(client: ak_client, out: Option<&mut *mut ak_tool_list>) -> ak_status {
    run_blocking(Cli, client, out, query_tools())
}

/// The asynchronous form of ak_cli_query_tools().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_query_tools_async(
    client: ak_client,
    done: ak_tool_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, query_tools())
}

fn get_tool_info_by_name(tool_name: Text) -> impl Operation<Tool> {
    move |client: &Client, reply: Reply<Tool>| {
        client.get_tool_info(tool_name.read_required("tool_name")?, reply.map(|json| Ok(Tool(json))))
    }
}

/// Gets the full configuration of `tool_name`.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 202, 201, 35600030.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_get_tool_info_by_name(
    client: ak_client,
    tool_name: Text,
    out: Option<&mut *mut ak_tool>,
) -> ak_status {
    run_blocking(Cli, client, out, get_tool_info_by_name(tool_name))
}

/// The asynchronous form of ak_cli_get_tool_info_by_name().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_get_tool_info_by_name_async(
    client: ak_client,
    tool_name: Text,
    done: ak_tool_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, get_tool_info_by_name(tool_name))
}
