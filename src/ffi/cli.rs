//! `cliManager`: starting commands and tools.

use std::ffi::c_void;
use std::sync::Arc;

use super::args::{In, Text};
use super::call::{Operation, run_async, run_immediate, take_ownership_on_success};
use super::cli_types::*;
use super::deadlines::{read_abort, take_call_options};
use super::{ak_client, ak_status};
use crate::client::{Attachments, Client, Descriptors, Reply, Subscription, create_input_file};
use crate::model::ApiFamily::Cli;
use crate::model::Result;
use crate::model::command::{Program, SessionInfo, ToolCall};

/// Stores the subscription that it creates, if any, in `subscriber`.
fn exec(
    client: &Client,
    program: impl FnOnce() -> Result<Program>,
    options: In<ak_exec_options>,
    subscriber: &mut Option<Arc<Subscription>>,
    mut reply: Reply<SessionInfo>,
) -> Result<()> {
    let program = program()?;
    let c_struct = options.read_or_default("options")?;
    let options = c_struct.read()?;
    let input = c_struct.input.as_slice(c_struct.input_len, "input")?;
    let input = (!c_struct.input.is_null()).then(|| create_input_file(input)).transpose()?;
    let descriptors = match c_struct.stdio.as_slice(3, "stdio") {
        Ok(&[stdin, stdout, stderr]) => Descriptors::duplicate([stdin, stdout, stderr])?,
        _ => Descriptors::default(),
    };
    let abort = read_abort(c_struct.abort)?;
    let approvals = c_struct.approvals.read_optional("approvals")?;
    let (approval_listener, approval_data) =
        approvals.map(|approvals| approvals.create_listener()).transpose()?.unzip();
    if let Some(user_data) = approval_data {
        reply = take_ownership_on_success(client, user_data, reply);
    }
    if let Some(callbacks) = c_struct.callbacks.read_optional("callbacks")? {
        let (subscription, user_data) = callbacks.create_subscription(client)?;
        // Written before the command starts, because the first callback may use it.
        c_struct.subscription.set(subscription.handle);
        *subscriber = Some(subscription);
        reply = take_ownership_on_success(client, user_data, reply);
    }
    let attachments = Attachments {
        subscriber: subscriber.clone(),
        abort,
        approval_listener,
        pipes: [None, None, input],
        descriptors,
        environment: None,
        data_file: None,
    };
    client.exec(program, options, attachments, reply)
}

fn exec_blocking(
    client: ak_client,
    program: impl FnOnce() -> Result<Program>,
    options: In<ak_exec_options>,
    out: Option<&mut *mut ak_session_info>,
) -> ak_status {
    let call_options = take_call_options();
    run_immediate(Cli, out, || {
        let (client, mut subscriber) = (Client::get(client)?, None);
        let result = client.wait_without_spinning(call_options?, |reply| {
            exec(&client, program, options, &mut subscriber, reply)
        });
        // Events may be queued behind this very call, and after a failure the caller may free `user_data`.
        if let (Err(_), Some(subscriber)) = (&result, subscriber) {
            subscriber.cancel();
        }
        result
    })
}

fn exec_async(
    program: impl FnOnce() -> Result<Program>,
    options: In<ak_exec_options>,
) -> impl Operation<SessionInfo> {
    move |client: &Client, reply| exec(client, program, options, &mut None, reply)
}

fn read_shell_program(cmd: Text) -> impl FnOnce() -> Result<Program> {
    move || cmd.read_required("cmd").map(Program::Shell)
}

/// Runs a shell command in a sandbox. `options` may be NULL. A command that fails is still a successful
/// call. With callbacks, every event comes before a final result.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 201, 801 (cannot be confined as asked), 35600031; 35600033 if a descriptor of `stdio` fails; 401 for an option out of range, and for
/// blocking until the end on the thread that would run the command's callbacks.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_exec_cmd(
    client: ak_client,
    cmd: Text,
    options: In<ak_exec_options>,
    out: Option<&mut *mut ak_session_info>,
) -> ak_status {
    exec_blocking(client, read_shell_program(cmd), options, out)
}

/// The asynchronous form of ak_cli_exec_cmd().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_exec_cmd_async(
    client: ak_client,
    cmd: Text,
    options: In<ak_exec_options>,
    done: ak_session_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, exec_async(read_shell_program(cmd), options))
}

fn read_argv_program(argv: In<Text>) -> impl FnOnce() -> Result<Program> {
    move || argv.read_until_null("argv").map(Program::Argv)
}

/// Like ak_cli_exec_cmd(), with no shell. `argv` ends with NULL. `argv[0]` is looked up in the command's PATH, unless
/// it contains a slash.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: those of ak_cli_exec_cmd(); 401 if the program cannot be run.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_exec_argv(
    client: ak_client,
    argv: In<Text>,
    options: In<ak_exec_options>,
    out: Option<&mut *mut ak_session_info>,
) -> ak_status {
    exec_blocking(client, read_argv_program(argv), options, out)
}

/// The asynchronous form of ak_cli_exec_argv().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_exec_argv_async(
    client: ak_client,
    argv: In<Text>,
    options: In<ak_exec_options>,
    done: ak_session_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, exec_async(read_argv_program(argv), options))
}

fn read_tool_program(
    tool_name: Text,
    sub_command: Text,
    args_json: Text,
    challenge: Text,
) -> impl FnOnce() -> Result<Program> {
    move || {
        Ok(Program::Tool(ToolCall {
            tool_name: tool_name.read_required("tool_name")?,
            sub_command: sub_command.read_optional("sub_command")?.unwrap_or_default(),
            args: args_json.read_json("args_json")?.unwrap_or_default(),
            challenge: challenge.read_required("challenge")?,
            has_text_args: false,
        }))
    }
}

/// Runs a configured tool, with no shell. `sub_command`, `args_json` and `options` may be NULL.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 202, 201, 35600031, 35600030, 801; 401 if the arguments do not match the tool's schema.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_exec_tool(
    client: ak_client,
    tool_name: Text,
    sub_command: Text,
    args_json: Text,
    challenge: Text,
    options: In<ak_exec_options>,
    out: Option<&mut *mut ak_session_info>,
) -> ak_status {
    exec_blocking(client, read_tool_program(tool_name, sub_command, args_json, challenge), options, out)
}

/// The asynchronous form of ak_cli_exec_tool().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_exec_tool_async(
    client: ak_client,
    tool_name: Text,
    sub_command: Text,
    args_json: Text,
    challenge: Text,
    options: In<ak_exec_options>,
    done: ak_session_done,
    user_data: *mut c_void,
) -> ak_status {
    let program = read_tool_program(tool_name, sub_command, args_json, challenge);
    run_async(Cli, client, done, user_data, exec_async(program, options))
}
