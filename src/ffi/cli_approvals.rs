//! `cliManager`: asking the caller before a command reaches a host that its policy does not list.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::args::{Flag, Text, UserData, Versioned, ak_release, create_null_error};
use super::call::{Operation, ak_done, run_async, run_blocking};
use super::guard::to_c_string;
use super::{ak_client, ak_status};
use crate::client::{ApprovalListener, Client, call_foreign};
use crate::model::ApiFamily::Cli;
use crate::model::Result;

/// Receives a session's requests for approval.
#[repr(C)]
pub struct ak_approval_callbacks {
    struct_size: usize,
    user_data: *mut c_void,
    /// `kind` is "network", and `target` is "host:port". Answer with ak_cli_resolve_approval(), now or later.
    /// The connection waits, and is denied after 120 seconds.
    on_request: Option<
        extern "C" fn(
            user_data: *mut c_void,
            session_id: *const c_char,
            kind: *const c_char,
            target: *const c_char,
        ),
    >,
    release: ak_release,
}

// SAFETY: its fields are integers, raw pointers and optional functions.
unsafe impl Versioned for ak_approval_callbacks {}

impl ak_approval_callbacks {
    pub fn create_listener(&self) -> Result<(ApprovalListener, Arc<UserData>)> {
        let on_request = self.on_request.ok_or_else(|| create_null_error("on_request"))?;
        let user_data = UserData::new(self.user_data, self.release);
        let listener_data = user_data.clone();
        let listener: ApprovalListener = Box::new(move |request| {
            let [session_id, kind, target] =
                [&*request.session_id, request.kind.into(), &request.target].map(to_c_string);
            call_foreign(|| {
                on_request(listener_data.take(), session_id.as_ptr(), kind.as_ptr(), target.as_ptr())
            })
        });
        Ok((listener, user_data))
    }
}

fn resolve_approval(session_id: Text, target: Text, is_allowed: Flag) -> impl Operation<()> {
    move |client: &Client, reply| {
        client.resolve_approval(
            session_id.read_required("session_id")?,
            target.read_required("target")?,
            is_allowed.get(),
            reply,
        )
    }
}

/// Answers a request for approval, for the rest of the session. A late or repeated answer has no effect.
///
/// Ownership: none. Threads: any; blocks. Errors: 201, 35600032.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_resolve_approval(
    client: ak_client,
    session_id: Text,
    target: Text,
    is_allowed: Flag,
) -> ak_status {
    run_blocking(Cli, client, (), resolve_approval(session_id, target, is_allowed))
}

/// The asynchronous form of ak_cli_resolve_approval().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_resolve_approval_async(
    client: ak_client,
    session_id: Text,
    target: Text,
    is_allowed: Flag,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, resolve_approval(session_id, target, is_allowed))
}
