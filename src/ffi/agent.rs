//! Connecting to agents, and the proxies of both sides.

use std::ffi::{c_char, c_void};
use std::hash::BuildHasher;
use std::sync::Arc;

use super::args::{In, Text, UserData, Versioned, ak_release, create_null_error};
use super::call::{Operation, ak_done, run_async, run_blocking};
use super::deadlines::read_timeout_argument;
use super::guard::{guard, to_callback_status};
use super::service::ak_handle_done;
use super::want::ak_want;
use super::{ak_client, ak_proxy, ak_status};
use crate::client::{
    self, Client, Connected, Connection, ConnectionEvent, ConnectionListener, Reply, call_foreign,
};
use crate::model::ApiFamily::Ability;
use crate::model::Result;
use crate::wire::channel::MessageKind;
use crate::wire::protocol::InstanceKind;

/// The callbacks for an agent's messages. Only `on_data` is required.
#[repr(C)]
pub struct ak_agent_callbacks {
    struct_size: usize,
    user_data: *mut c_void,
    on_data: Option<extern "C" fn(user_data: *mut c_void, proxy: ak_proxy, data: *const c_char, len: usize)>,
    on_auth: Option<extern "C" fn(user_data: *mut c_void, proxy: ak_proxy, data: *const c_char, len: usize)>,
    /// Runs once, whichever side closed the connection, after the last message.
    on_disconnect: Option<extern "C" fn(user_data: *mut c_void, proxy: ak_proxy)>,
    release: ak_release,
    /// Runs directly before `on_disconnect`, with the reason: 0 after the caller's disconnect, 35600009 if the
    /// agent closed the connection, 201 or 202 after a revocation, and 16000050 if its process ended.
    on_close: Option<
        extern "C" fn(user_data: *mut c_void, proxy: ak_proxy, status: ak_status, detail: *const c_char),
    >,
}

// SAFETY: its fields are integers, raw pointers and optional functions.
unsafe impl Versioned for ak_agent_callbacks {}

impl ak_agent_callbacks {
    /// C has no object identity for callbacks, so structs with equal fields are the same callback.
    fn compute_identity(&self) -> u64 {
        std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new().hash_one((
            self.user_data,
            self.on_data,
            self.on_auth,
            self.on_disconnect,
            self.on_close,
        ))
    }

    fn create_listener(&self, user_data: Arc<UserData>) -> Result<ConnectionListener> {
        let (on_auth, on_disconnect, on_close) = (self.on_auth, self.on_disconnect, self.on_close);
        let on_data = self.on_data.ok_or_else(|| create_null_error("on_data"))?;
        Ok(Box::new(move |connection, event| match (event, on_auth) {
            (ConnectionEvent::Data(text), _) => call_foreign(|| {
                on_data(user_data.take(), connection.handle, text.as_ptr(), text.as_str().len())
            }),
            (ConnectionEvent::Auth(text), Some(on_auth)) => call_foreign(|| {
                on_auth(user_data.take(), connection.handle, text.as_ptr(), text.as_str().len())
            }),
            (ConnectionEvent::Disconnected, _) => {
                if let Some(on_close) = on_close {
                    let (status, detail) = to_callback_status(connection.get_close_cause().as_ref());
                    call_foreign(|| on_close(user_data.take(), connection.handle, status, detail.as_ptr()));
                }
                if let Some(on_disconnect) = on_disconnect {
                    call_foreign(|| on_disconnect(user_data.take(), connection.handle));
                }
            }
            _ => {}
        }))
    }
}

fn resolve_client(proxy: ak_proxy) -> impl FnOnce() -> Result<Arc<Client>> {
    move || Ok(Connection::get(proxy, InstanceKind::Agent)?.client().clone())
}

fn connect_agent_extension_ability(
    want: In<ak_want>,
    agent_id: Text,
    callbacks: In<ak_agent_callbacks>,
) -> impl Operation<ak_proxy> {
    move |client: &Client, reply: Reply<ak_proxy>| {
        let callbacks = callbacks.read_required("callbacks")?;
        let user_data = UserData::new(callbacks.user_data, callbacks.release);
        let listener = callbacks.create_listener(user_data.clone())?;
        let reply = reply.map(|connected: Connected| Ok(connected.proxy));
        let reply = client.inspect_reply(user_data, reply, |user_data, connected| {
            if !connected.shared {
                user_data.take();
            }
        });
        client.connect_agent(
            want.read()?,
            agent_id.read_required("agent_id")?,
            callbacks.compute_identity(),
            listener,
            reply,
        )
    }
}

/// Connects to an agent, starting its process if necessary. Connecting again with the same `user_data` and
/// functions returns the same proxy, and `release` still runs only once.
///
/// Ownership: close the proxy with ak_agent_disconnect_agent_extension_ability(). Threads: any; blocks.
/// Errors: 202, 201, 16000053, 35600001, 16000002, 16000001, 35600007, 35600003, 16000008, 16000012,
/// 16000013, 16000055, 16000006, 16000073, 16000005, 16000004, 35600009.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_connect_agent_extension_ability(
    client: ak_client,
    want: In<ak_want>,
    agent_id: Text,
    callbacks: In<ak_agent_callbacks>,
    out: Option<&mut ak_proxy>,
) -> ak_status {
    run_blocking(Ability, client, out, connect_agent_extension_ability(want, agent_id, callbacks))
}

/// The asynchronous form of ak_agent_connect_agent_extension_ability().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_connect_agent_extension_ability_async(
    client: ak_client,
    want: In<ak_want>,
    agent_id: Text,
    callbacks: In<ak_agent_callbacks>,
    done: ak_handle_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, connect_agent_extension_ability(want, agent_id, callbacks))
}

fn disconnect_agent_extension_ability(proxy: ak_proxy) -> impl Operation<()> {
    move |_: &Client, reply| Connection::get(proxy, InstanceKind::Agent)?.disconnect(reply)
}

/// Closes a connection, after delivering the messages of both sides. `on_disconnect` runs first, unless this
/// call blocks the thread that runs callbacks.
///
/// Ownership: the proxy becomes stale. Threads: any; blocks.
/// Errors: 401 already closed, 202, 201; 35600002 if it closed with undelivered messages.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_disconnect_agent_extension_ability(proxy: ak_proxy) -> ak_status {
    run_blocking(Ability, resolve_client(proxy), (), disconnect_agent_extension_ability(proxy))
}

/// The asynchronous form of ak_agent_disconnect_agent_extension_ability().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_disconnect_agent_extension_ability_async(
    proxy: ak_proxy,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, resolve_client(proxy), done, user_data, disconnect_agent_extension_ability(proxy))
}

fn notify_low_code_agent_complete(agent_id: Text) -> impl Operation<()> {
    move |client: &Client, reply| client.complete_low_code_agent(agent_id.read_required("agent_id")?, reply)
}

/// Releases a LOW_CODE agent's id. The connection closes when its last id is released.
///
/// Ownership: none. Threads: any; blocks. Errors: 202, 201, 35600001.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_notify_low_code_agent_complete(client: ak_client, agent_id: Text) -> ak_status {
    run_blocking(Ability, client, (), notify_low_code_agent_complete(agent_id))
}

/// The asynchronous form of ak_agent_notify_low_code_agent_complete().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_notify_low_code_agent_complete_async(
    client: ak_client,
    agent_id: Text,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, notify_low_code_agent_complete(agent_id))
}

/// Sends one message of up to 16 MiB to the peer's `on_data`, in order. Both callers and agents use it.
///
/// Ownership: `data` is copied. Threads: any; never blocks.
/// Errors: 35600002 if it is too large, 64 MiB are queued, or the connection is closed.
#[unsafe(no_mangle)]
pub extern "C" fn ak_proxy_send_data(proxy: ak_proxy, data: Text, len: usize) -> ak_status {
    guard(Ability, || client::send(proxy, MessageKind::Data, data.read_with_length(len, "data")?))
}

/// Like ak_proxy_send_data(), to the peer's `on_auth`.
///
/// Ownership: `data` is copied. Threads: any; never blocks. Errors: 35600002.
#[unsafe(no_mangle)]
pub extern "C" fn ak_proxy_authorize(proxy: ak_proxy, data: Text, len: usize) -> ak_status {
    guard(Ability, || client::send(proxy, MessageKind::Auth, data.read_with_length(len, "data")?))
}

/// Waits up to `timeout_ms` until the send queue is empty. The messages are then delivered
/// even if this process exits.
///
/// Ownership: none. Threads: any; blocks. Errors: 35600002 if the timeout expires or the peer has disconnected.
#[unsafe(no_mangle)]
pub extern "C" fn ak_proxy_drain(proxy: ak_proxy, timeout_ms: i32) -> ak_status {
    run_blocking(Ability, resolve_proxy_client(proxy), (), drain(proxy, timeout_ms))
}

/// The asynchronous form of ak_proxy_drain().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_proxy_drain_async(
    proxy: ak_proxy,
    timeout_ms: i32,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, resolve_proxy_client(proxy), done, user_data, drain(proxy, timeout_ms))
}

fn resolve_proxy_client(proxy: ak_proxy) -> impl FnOnce() -> Result<Arc<Client>> {
    move || Client::find_by_proxy(proxy)
}

fn drain(proxy: ak_proxy, timeout_ms: i32) -> impl Operation<()> {
    move |_: &Client, reply| client::drain(proxy, read_timeout_argument(timeout_ms, "timeout_ms")?, reply)
}
