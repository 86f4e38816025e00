//! The entry point for language bindings, which the Node addon uses.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::args::{Text, UserData, create_null_error};
use super::call::run_immediate;
use super::results::ak_json;
use super::{ak_client, ak_status};
use crate::client::bridge::{self, Sink};
use crate::client::{Client, ClientOptions};
use crate::model::ApiFamily::Ability;

/// Receives an AK_BINDING_EVENT_* for a token. `text` does not end in a NUL.
pub type ak_binding_sink = Option<
    extern "C" fn(
        user_data: *mut c_void,
        token: u32,
        event: u32,
        number: u64,
        text: *const c_char,
        len: usize,
    ),
>;

/// Creates a poll-mode client for ak_binding_call(). Do not make blocking calls on it.
///
/// Ownership: close `*out` with ak_client_close(). Threads: any. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_binding_open(out: Option<&mut ak_client>) -> ak_status {
    let options = ClientOptions { poll: true, never_blocks: true, ..ClientOptions::default() };
    run_immediate(Ability, out, || Client::open(options).map(|client| client.handle()))
}

/// Starts an operation, given as JSON. The format is private to the bindings of the same release and may
/// change.
///
/// Ownership: free `*out` with ak_free(); `user_data` must outlive the client.
/// Threads: the one that dispatches. Errors: the operation's.
#[unsafe(no_mangle)]
pub extern "C" fn ak_binding_call(
    client: ak_client,
    operation: Text,
    len: usize,
    token: u32,
    sink: ak_binding_sink,
    user_data: *mut c_void,
    out: Option<&mut *mut ak_json>,
) -> ak_status {
    run_immediate::<String>(Ability, out, || {
        let (sink, user_data) =
            (sink.ok_or_else(|| create_null_error("sink"))?, UserData::new(user_data, None));
        let sink: Sink = Arc::new(move |token, event, number, text| {
            sink(user_data.take(), token, event as u32, number, text.as_ptr().cast(), text.len());
        });
        bridge::call(&*Client::get(client)?, &sink, token, operation.read_with_length(len, "operation")?)
    })
}
