//! A host's side of one connection: its caller, its data, its requests and closing it.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::args::{Text, UserData, ak_release, create_null_error};
use super::call::run_immediate;
use super::guard::guard;
use super::results::{Arena, View};
use super::sequence::ak_sequence;
use super::{ak_context, ak_proxy, ak_status};
use crate::client::host::HostConnection;
use crate::model::ApiFamily::Ability;
use crate::model::parcel::RpcReply;
use crate::model::want::{self, Want};
use crate::model::{Error, OrInternal};

/// Who opened a connection. The broker fills it in, so a caller cannot forge it.
#[repr(C)]
pub struct ak_caller {
    /// "" for a caller outside any app.
    bundle_name: *const c_char,
    /// "" for a caller on this device. For another device, `uid` and `pid` are those of the local gateway.
    device_id: *const c_char,
    uid: i64,
    pid: i64,
}

impl ak_caller {
    fn new(want: &Want, arena: &mut Arena) -> ak_caller {
        let get_text = |key| want.parameter(key).and_then(|value| value.as_str()).unwrap_or_default();
        let get_number = |key| want.parameter(key).and_then(|value| value.as_i64()).unwrap_or(-1);
        ak_caller {
            bundle_name: arena.add_string(get_text(want::CALLER_BUNDLE)),
            device_id: arena.add_string(get_text(want::CALLER_DEVICE)),
            uid: get_number(want::CALLER_UID),
            pid: get_number(want::CALLER_PID),
        }
    }
}

impl View for Arc<HostConnection> {
    type C = ak_caller;

    fn into_view(self, arena: &mut Arena) -> ak_caller {
        ak_caller::new(&self.want, arena)
    }
}

/// A request to a service. Keep `proxy` and `id` to answer it later.
#[repr(C)]
pub struct ak_request {
    context: ak_context,
    /// The host's side of the caller's connection.
    proxy: ak_proxy,
    /// 0 if the caller expects no reply. Answering such a request has no effect.
    id: u64,
    code: u32,
    data: *const ak_sequence,
    caller: *const ak_caller,
}

impl ak_request {
    pub fn new(
        connection: &HostConnection,
        id: u64,
        code: u32,
        data: &ak_sequence,
        arena: &mut Arena,
    ) -> Self {
        let caller = ak_caller::new(&connection.want, arena);
        let caller = arena.add_array(vec![caller]);
        ak_request { context: connection.context.handle, proxy: connection.handle, id, code, data, caller }
    }
}

/// Answers a request that `on_call` has received. The caller ignores any answer after the first.
///
/// Ownership: `reply` is copied. Threads: any; never blocks. Errors: 35600002 if the connection is closed.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_reply(proxy: ak_proxy, request_id: u64, reply: Option<&ak_sequence>) -> ak_status {
    guard(Ability, || {
        let reply = RpcReply {
            handled: true,
            reply: reply.ok_or_else(|| create_null_error("reply"))?.clone_parcel(),
        };
        let body = serde_json::to_string(&reply).or_internal("encode the reply")?;
        HostConnection::get(proxy)?.respond(request_id, Ok(&body))
    })
}

/// Fails a request that `on_call` has received. The caller gets 16000050 with `detail`.
///
/// Ownership: none. Threads: any; never blocks. Errors: 35600002 if the connection is closed.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_fail_request(proxy: ak_proxy, request_id: u64, detail: Text) -> ak_status {
    guard(Ability, || {
        let error = Error::internal(detail.read_required("detail")?);
        HostConnection::get(proxy)?.respond(request_id, Err(error))
    })
}

/// Closes a connection from the host's side. The caller gets what was sent before, and then 35600009 with up to
/// 4096 bytes of `reason`, which is omitted if it is NULL or not UTF-8. Its unread messages are discarded. Inside an agent's `on_connect`,
/// this fails the caller's connect.
///
/// Ownership: the proxy becomes stale after `on_disconnect`. Threads: any; never blocks.
/// Errors: 35600002 if the proxy is stale.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_close_connection(proxy: ak_proxy, reason: Text) -> ak_status {
    guard(Ability, || {
        // An error here would leave the connection open.
        let reason = reason.read_optional("reason").ok().flatten().unwrap_or_default();
        HostConnection::get(proxy).map(|connection| connection.close(&reason))
    })
}

/// Identifies the caller of a host's connection.
///
/// Ownership: free `*out` with ak_free(). Threads: any. Errors: 35600002 if the proxy is stale.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_get_caller(proxy: ak_proxy, out: Option<&mut *mut ak_caller>) -> ak_status {
    run_immediate(Ability, out, || HostConnection::get(proxy))
}

/// Keeps `data` with a host's connection. `release`, which may be NULL, runs as a callback when the connection has
/// closed, after an agent's `on_disconnect`; or inside the call that replaces `data`.
///
/// Ownership: takes `data` on success. Threads: any. Errors: 35600002 if the proxy is stale.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_set_connection_data(
    proxy: ak_proxy,
    data: *mut c_void,
    release: ak_release,
) -> ak_status {
    guard(Ability, || {
        let data = UserData::new(data, release);
        HostConnection::get(proxy)?.replace_data(data.clone()).map(|_previous| _ = data.take())
    })
}

/// The data of ak_host_set_connection_data(), or NULL if there is none or `proxy` is stale.
///
/// Ownership: valid until its `release`. Threads: any. Errors: none.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_get_connection_data(proxy: ak_proxy) -> *mut c_void {
    let data = HostConnection::get(proxy).ok().and_then(|connection| connection.get_data());
    data.as_ref()
        .and_then(|data| data.downcast_ref::<UserData>())
        .map_or(std::ptr::null_mut(), UserData::take)
}
