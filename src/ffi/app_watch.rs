//! `appManager`: watching apps, cards and skills.

use std::ffi::{c_char, c_void};

use super::args::{In, UserData, Versioned, ak_release, create_null_error};
use super::call::{Operation, run_async, run_blocking, take_ownership_on_success};
use super::guard::{guard, to_c_string};
use super::service::ak_handle_done;
use super::{ak_app_watcher, ak_client, ak_status};
use crate::client::{self, Client, WatchListener, call_foreign};
use crate::model::ApiFamily::Ability;

/// Receives the changes that a watch reports.
#[repr(C)]
pub struct ak_watch_callbacks {
    struct_size: usize,
    user_data: *mut c_void,
    /// `event` is an AK_WATCH_EVENT_*. `bundle_name` is "" for AK_WATCH_EVENT_RESET.
    on_event: Option<extern "C" fn(user_data: *mut c_void, event: u32, bundle_name: *const c_char)>,
    release: ak_release,
}

// SAFETY: its fields are integers, raw pointers and optional functions.
unsafe impl Versioned for ak_watch_callbacks {}

fn start_watch(topics: u32, callbacks: In<ak_watch_callbacks>) -> impl Operation<ak_app_watcher> {
    move |client: &Client, reply| {
        let callbacks = callbacks.read_required("callbacks")?;
        let on_event = callbacks.on_event.ok_or_else(|| create_null_error("on_event"))?;
        let user_data = UserData::new(callbacks.user_data, callbacks.release);
        let reply = take_ownership_on_success(client, user_data.clone(), reply);
        let listener: WatchListener = Box::new(move |event| {
            let bundle_name = to_c_string(&event.bundle_name);
            call_foreign(|| on_event(user_data.take(), event.r#type as u32, bundle_name.as_ptr()))
        });
        client.watch(topics, listener, reply)
    }
}

/// Reports each later change of `topics`, which combines AK_WATCH_APPS, AK_WATCH_CARDS and AK_WATCH_SKILLS. Each
/// takes the permissions of its listing. When the broker stops, the watch gets AK_WATCH_EVENT_RESET, and it resumes
/// with the client's next call.
///
/// Ownership: end `*out` with ak_app_unwatch(). Threads: any; blocks.
/// Errors: 201, 202.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_watch(
    client: ak_client,
    topics: u32,
    callbacks: In<ak_watch_callbacks>,
    out: Option<&mut ak_app_watcher>,
) -> ak_status {
    run_blocking(Ability, client, out, start_watch(topics, callbacks))
}

/// The asynchronous form of ak_app_watch().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_watch_async(
    client: ak_client,
    topics: u32,
    callbacks: In<ak_watch_callbacks>,
    done: ak_handle_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, start_watch(topics, callbacks))
}

/// Ends a watch. When this returns, no callback is running on another thread and none will start.
///
/// Ownership: `watcher` becomes stale. Threads: any. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_unwatch(watcher: ak_app_watcher) -> ak_status {
    guard(Ability, || client::unwatch(watcher))
}
