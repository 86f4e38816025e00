//! Connecting to services, and calling them.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::args::{In, UserData, Versioned, ak_release, create_null_error};
use super::call::{Operation, ak_done, run_async, run_blocking, take_ownership_on_success};
use super::guard::to_callback_status;
use super::results::{Arena, View};
use super::sequence::ak_sequence;
use super::want::{ak_element_name, ak_want};
use super::{ak_connection, ak_context, ak_status};
use crate::client::{Client, Connection, ConnectionEvent, ConnectionListener, Reply, call_foreign};
use crate::model::ApiFamily::Ability;
use crate::model::parcel::{Parcel, RpcReply, RpcRequest};
use crate::model::{Error, Result};
use crate::wire::protocol::InstanceKind;

/// Wait for the service's reply.
pub const AK_TF_SYNC: u32 = 0;
/// Complete immediately, with an empty reply.
pub const AK_TF_ASYNC: u32 = 1;

/// The completion of a call whose result is a handle, which is 0 after a failure.
pub type ak_handle_done =
    Option<extern "C" fn(user_data: *mut c_void, status: ak_status, detail: *const c_char, handle: u64)>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_sequence_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_sequence,
    ),
>;

/// The callbacks of a connection with a service. Each function is optional.
#[repr(C)]
pub struct ak_connect_options {
    struct_size: usize,
    user_data: *mut c_void,
    on_connect: Option<
        extern "C" fn(
            user_data: *mut c_void,
            connection: ak_connection,
            name: *const ak_element_name,
            descriptor: *const c_char,
        ),
    >,
    /// Called after the caller disconnects or the service exits.
    on_disconnect: Option<
        extern "C" fn(user_data: *mut c_void, connection: ak_connection, name: *const ak_element_name),
    >,
    /// The service did not start, or closed the connection before accepting it. No other function runs.
    on_failed: Option<extern "C" fn(user_data: *mut c_void, status: ak_status, detail: *const c_char)>,
    release: ak_release,
    /// Runs directly before `on_disconnect`, with the reason, as in ak_agent_callbacks.
    on_close: Option<
        extern "C" fn(
            user_data: *mut c_void,
            connection: ak_connection,
            status: ak_status,
            detail: *const c_char,
        ),
    >,
}

// SAFETY: its fields are integers, raw pointers and optional functions.
unsafe impl Versioned for ak_connect_options {}

impl ak_connect_options {
    fn create_listener(&self, user_data: Arc<UserData>) -> ConnectionListener {
        let ak_connect_options { on_connect, on_disconnect, on_failed, on_close, .. } = *self;
        Box::new(move |connection, event| {
            let mut arena = Arena::default();
            let (user_data, name) = (user_data.take(), connection.element.clone().into_view(&mut arena));
            let handle = connection.handle;
            match event {
                ConnectionEvent::Connected(descriptor) => {
                    let descriptor = arena.add_string(descriptor);
                    on_connect.map(|call| call_foreign(|| call(user_data, handle, &name, descriptor)))
                }
                ConnectionEvent::Disconnected => {
                    if let Some(call) = on_close {
                        let (status, detail) = to_callback_status(connection.get_close_cause().as_ref());
                        call_foreign(|| call(user_data, handle, status, detail.as_ptr()));
                    }
                    on_disconnect.map(|call| call_foreign(|| call(user_data, handle, &name)))
                }
                ConnectionEvent::Failed(error) => {
                    let (status, detail) = to_callback_status(Some(error));
                    on_failed.map(|call| call_foreign(|| call(user_data, status, detail.as_ptr())))
                }
                ConnectionEvent::Data(_) | ConnectionEvent::Auth(_) => None,
            };
        })
    }
}

fn resolve_client(context: ak_context) -> impl FnOnce() -> Result<Arc<Client>> {
    move || Client::of_context(context)
}

fn resolve_connection_client(connection: ak_connection) -> impl FnOnce() -> Result<Arc<Client>> {
    move || Ok(Connection::get_service(connection)?.client().clone())
}

fn connect_service_extension_ability(
    want: In<ak_want>,
    options: In<ak_connect_options>,
) -> impl Operation<ak_connection> {
    move |client: &Client, reply| {
        let options = options.read_required("options")?;
        let user_data = UserData::new(options.user_data, options.release);
        client.connect_service(
            want.read()?,
            options.create_listener(user_data.clone()),
            take_ownership_on_success(client, user_data, reply),
        )
    }
}

/// Connects to a service. It completes before the service has started; `options` receives the outcome of the
/// start.
///
/// Ownership: close the connection with ak_agent_disconnect_service_extension_ability(). Threads: any;
/// blocks.
/// Errors: 16000011, 202, 16000001, 16000002, 16000008, 16000012, 16000013, 16000006, 16000073, 16000005,
/// 16000004.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_connect_service_extension_ability(
    context: ak_context,
    want: In<ak_want>,
    options: In<ak_connect_options>,
    out: Option<&mut ak_connection>,
) -> ak_status {
    run_blocking(Ability, resolve_client(context), out, connect_service_extension_ability(want, options))
}

/// The asynchronous form of ak_agent_connect_service_extension_ability().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_connect_service_extension_ability_async(
    context: ak_context,
    want: In<ak_want>,
    options: In<ak_connect_options>,
    done: ak_handle_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(
        Ability,
        resolve_client(context),
        done,
        user_data,
        connect_service_extension_ability(want, options),
    )
}

fn disconnect_service_extension_ability(connection: ak_connection) -> impl Operation<()> {
    move |_: &Client, reply| Connection::get(connection, InstanceKind::Service)?.disconnect(reply)
}

/// Closes a connection with a service.
///
/// Ownership: the connection becomes stale. Threads: any; blocks.
/// Errors: 16000011, 401 already closed, 202.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_disconnect_service_extension_ability(
    context: ak_context,
    connection: ak_connection,
) -> ak_status {
    run_blocking(Ability, resolve_client(context), (), disconnect_service_extension_ability(connection))
}

/// The asynchronous form of ak_agent_disconnect_service_extension_ability().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_disconnect_service_extension_ability_async(
    context: ak_context,
    connection: ak_connection,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(
        Ability,
        resolve_client(context),
        done,
        user_data,
        disconnect_service_extension_ability(connection),
    )
}

fn send_message_request(
    connection: ak_connection,
    code: u32,
    data: Option<&ak_sequence>,
    flags: u32,
) -> impl Operation<Parcel> {
    move |_: &Client, reply: Reply<Parcel>| {
        let request =
            RpcRequest { code, data: data.ok_or_else(|| create_null_error("data"))?.clone_parcel() };
        let reply = reply.map(move |RpcReply { handled, reply }| {
            handled
                .then_some(reply)
                .ok_or_else(|| Error::internal(format!("the service declined request {code}")))
        });
        Connection::get_service(connection)?.send_request(&request, flags & AK_TF_ASYNC != AK_TF_SYNC, reply)
    }
}

/// Calls a service. `code` is from 1 to 16777215, and `flags` AK_TF_SYNC or AK_TF_ASYNC.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 1900008 if the service has disconnected, 16000050 if it declined the request or threw.
#[unsafe(no_mangle)]
pub extern "C" fn ak_remote_send_message_request(
    connection: ak_connection,
    code: u32,
    data: Option<&ak_sequence>,
    flags: u32,
    out: Option<&mut *mut ak_sequence>,
) -> ak_status {
    run_blocking(
        Ability,
        resolve_connection_client(connection),
        out,
        send_message_request(connection, code, data, flags),
    )
}

/// The asynchronous form of ak_remote_send_message_request().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_remote_send_message_request_async(
    connection: ak_connection,
    code: u32,
    data: Option<&ak_sequence>,
    flags: u32,
    done: ak_sequence_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(
        Ability,
        resolve_connection_client(connection),
        done,
        user_data,
        send_message_request(connection, code, data, flags),
    )
}
