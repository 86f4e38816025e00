//! `cliManager`: following and driving a session.

use std::ffi::c_void;

use super::args::{In, Text};
use super::call::{Operation, ak_done, run_async, run_blocking, take_ownership_on_success};
use super::cli_types::*;
use super::guard::guard;
use super::service::ak_handle_done;
use super::{ak_client, ak_status, ak_subscription};
use crate::client::{Client, Subscription, lookup};
use crate::model::ApiFamily::Cli;
use crate::model::command::{SessionInfo, TerminalSize};

fn subscribe_session(
    session_id: Text,
    callbacks: In<ak_session_callbacks>,
) -> impl Operation<ak_subscription> {
    move |client: &Client, reply| {
        let id = session_id.read_required("session_id")?;
        let (subscription, user_data) = callbacks.read_required("callbacks")?.create_subscription(client)?;
        let handle = subscription.handle;
        client.subscribe_session(
            id,
            subscription,
            take_ownership_on_success(client, user_data, reply).map(move |()| Ok(handle)),
        )
    }
}

/// Replays a session's retained output, then streams new output. A slow callback applies backpressure to the
/// command.
///
/// Ownership: ends after the exit event, or with ak_cli_unsubscribe_session(). Threads: any; blocks.
/// Errors: 201, 35600032.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_subscribe_session(
    client: ak_client,
    session_id: Text,
    callbacks: In<ak_session_callbacks>,
    out: Option<&mut ak_subscription>,
) -> ak_status {
    run_blocking(Cli, client, out, subscribe_session(session_id, callbacks))
}

/// The asynchronous form of ak_cli_subscribe_session().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_subscribe_session_async(
    client: ak_client,
    session_id: Text,
    callbacks: In<ak_session_callbacks>,
    done: ak_handle_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, subscribe_session(session_id, callbacks))
}

/// Ends a subscription. Once this returns, no callback of it is running on another thread or will start.
///
/// Ownership: the handle becomes stale. Threads: any; waits for a callback that is in progress.
/// Errors: 401 if it has ended, as it does after the exit event.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ak_cli_unsubscribe_session(subscription: ak_subscription) -> ak_status {
    guard(Cli, || {
        lookup::<Subscription>(subscription, "subscription").map(|subscription| subscription.cancel())
    })
}

fn query_session(session_id: Text) -> impl Operation<SessionInfo> {
    move |client: &Client, reply| client.query_session(session_id.read_required("session_id")?, reply)
}

/// Gets a session's state and output, without consuming the output.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 201 (also for another process's session), 35600032.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_query_session(
    client: ak_client,
    session_id: Text,
    out: Option<&mut *mut ak_session_info>,
) -> ak_status {
    run_blocking(Cli, client, out, query_session(session_id))
}

/// The asynchronous form of ak_cli_query_session().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_query_session_async(
    client: ak_client,
    session_id: Text,
    done: ak_session_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, query_session(session_id))
}

fn wait_session(session_id: Text, timeout_ms: i32) -> impl Operation<SessionInfo> {
    move |client: &Client, reply| {
        client.wait_session(
            session_id.read_required("session_id")?,
            (timeout_ms != -1).then_some(timeout_ms.into()),
            reply,
        )
    }
}

/// Like ak_cli_query_session(), once the session has ended or `timeout_ms` has passed.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 201, 35600032; 401 for blocking indefinitely on the thread that runs the session's callbacks.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_wait_session(
    client: ak_client,
    session_id: Text,
    timeout_ms: i32,
    out: Option<&mut *mut ak_session_info>,
) -> ak_status {
    run_blocking(Cli, client, out, wait_session(session_id, timeout_ms))
}

/// The asynchronous form of ak_cli_wait_session().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_wait_session_async(
    client: ak_client,
    session_id: Text,
    timeout_ms: i32,
    done: ak_session_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, wait_session(session_id, timeout_ms))
}

fn send_message(session_id: Text, message: Text, len: usize) -> impl Operation<()> {
    move |client: &Client, reply| {
        client.send_message(
            session_id.read_required("session_id")?,
            message.read_with_length(len, "message")?.into(),
            reply,
        )
    }
}

/// Writes to a command's stdin, adding no newline. It completes when all bytes are in the pipe.
///
/// Ownership: none. Threads: any; blocks. Errors: 201, 35600032, 35600033; 401 over 10,240 UTF-16 units.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_send_message(
    client: ak_client,
    session_id: Text,
    message: Text,
    len: usize,
) -> ak_status {
    run_blocking(Cli, client, (), send_message(session_id, message, len))
}

/// The asynchronous form of ak_cli_send_message().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_send_message_async(
    client: ak_client,
    session_id: Text,
    message: Text,
    len: usize,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, send_message(session_id, message, len))
}

fn write_stdin(session_id: Text, data: In<u8>, len: usize) -> impl Operation<()> {
    move |client: &Client, reply| {
        client.write_stdin(
            session_id.read_required("session_id")?,
            data.as_slice(len, "data")?.to_vec(),
            reply,
        )
    }
}

/// Like ak_cli_send_message(), for up to 4 MiB of any bytes. That is also the limit of all pending writes together.
///
/// Ownership: `data` is copied. Threads: any; blocks. Errors: 201, 35600032, 35600033.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_write_stdin(
    client: ak_client,
    session_id: Text,
    data: In<u8>,
    len: usize,
) -> ak_status {
    run_blocking(Cli, client, (), write_stdin(session_id, data, len))
}

/// The asynchronous form of ak_cli_write_stdin().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_write_stdin_async(
    client: ak_client,
    session_id: Text,
    data: In<u8>,
    len: usize,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, write_stdin(session_id, data, len))
}

fn close_stdin(session_id: Text) -> impl Operation<()> {
    move |client: &Client, reply| client.close_stdin(session_id.read_required("session_id")?, reply)
}

/// Closes a command's stdin, after the queued messages. A terminal receives Control-D again whenever it has
/// been read.
///
/// Ownership: none. Threads: any; blocks. Errors: 201, 35600032.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_close_stdin(client: ak_client, session_id: Text) -> ak_status {
    run_blocking(Cli, client, (), close_stdin(session_id))
}

/// The asynchronous form of ak_cli_close_stdin().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_close_stdin_async(
    client: ak_client,
    session_id: Text,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, close_stdin(session_id))
}

fn signal_session(session_id: Text, signal_number: i32) -> impl Operation<()> {
    move |client: &Client, reply| {
        client.signal_session(session_id.read_required("session_id")?, signal_number.into(), reply)
    }
}

/// Sends a signal to a command's process group.
///
/// Ownership: none. Threads: any; blocks. Errors: 201, 35600032 (also once it has ended).
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_signal_session(
    client: ak_client,
    session_id: Text,
    signal_number: i32,
) -> ak_status {
    run_blocking(Cli, client, (), signal_session(session_id, signal_number))
}

/// The asynchronous form of ak_cli_signal_session().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_signal_session_async(
    client: ak_client,
    session_id: Text,
    signal_number: i32,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, signal_session(session_id, signal_number))
}

fn resize_session(session_id: Text, cols: u16, rows: u16) -> impl Operation<()> {
    move |client: &Client, reply| {
        client.resize_session(
            session_id.read_required("session_id")?,
            TerminalSize { cols: cols.into(), rows: rows.into() },
            reply,
        )
    }
}

/// Changes the size of a session's terminal.
///
/// Ownership: none. Threads: any; blocks. Errors: 201, 35600032; 401 if it has none.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_resize_session(
    client: ak_client,
    session_id: Text,
    cols: u16,
    rows: u16,
) -> ak_status {
    run_blocking(Cli, client, (), resize_session(session_id, cols, rows))
}

/// The asynchronous form of ak_cli_resize_session().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_resize_session_async(
    client: ak_client,
    session_id: Text,
    cols: u16,
    rows: u16,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, resize_session(session_id, cols, rows))
}

fn clear_session(session_id: Text) -> impl Operation<()> {
    move |client: &Client, reply| client.clear_session(session_id.read_required("session_id")?, reply)
}

/// Terminates all of a session's processes, with TERM and then KILL, and removes the session.
///
/// Ownership: none. Threads: any; blocks. Errors: 201, 35600032.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_clear_session(client: ak_client, session_id: Text) -> ak_status {
    run_blocking(Cli, client, (), clear_session(session_id))
}

/// The asynchronous form of ak_cli_clear_session().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_clear_session_async(
    client: ak_client,
    session_id: Text,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, clear_session(session_id))
}

fn list_sessions() -> impl Operation<Vec<SessionInfo>> {
    |client: &Client, reply| client.list_sessions(reply)
}

/// Lists this process's sessions, without their output.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 201.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_list_sessions(
    client: ak_client,
    out: Option<&mut *mut ak_session_list>,
) -> ak_status {
    run_blocking(Cli, client, out, list_sessions())
}

/// The asynchronous form of ak_cli_list_sessions().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_list_sessions_async(
    client: ak_client,
    done: ak_session_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, list_sessions())
}
