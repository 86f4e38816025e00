//! Derives the blocking and the asynchronous export from one operation.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

use super::args::{UserData, create_null_error};
use super::deadlines::take_call_options;
use super::guard::{guard, to_c_string};
use super::results::{Arena, View, into_raw_result};
use super::{AK_OK, ak_client, ak_status};
use crate::client::{Client, Reply, call_foreign};
use crate::model::{ApiFamily, Result};

pub trait Operation<T>: FnOnce(&Client, Reply<T>) -> Result<()> {}
impl<T, F: FnOnce(&Client, Reply<T>) -> Result<()>> Operation<T> for F {}

/// The source of an export's client: an argument, or another handle.
pub trait Owner {
    fn resolve_client(self) -> Result<Arc<Client>>;
}

impl Owner for ak_client {
    fn resolve_client(self) -> Result<Arc<Client>> {
        Client::get(self)
    }
}

impl<F: FnOnce() -> Result<Arc<Client>>> Owner for F {
    fn resolve_client(self) -> Result<Arc<Client>> {
        self()
    }
}

/// A result that is returned to C by value.
pub trait ByValue: Copy + Default + Send + 'static {}
impl ByValue for u64 {}
impl ByValue for i32 {}

/// The output parameter of a blocking export.
pub trait Output<T> {
    fn into_writer(self) -> Result<impl FnOnce(T)>;
}

impl Output<()> for () {
    fn into_writer(self) -> Result<impl FnOnce(())> {
        Ok(drop)
    }
}

impl<T: View> Output<T> for Option<&mut *mut T::C> {
    fn into_writer(self) -> Result<impl FnOnce(T)> {
        self.map(|out| |value| *out = into_raw_result(value)).ok_or_else(|| create_null_error("out"))
    }
}

impl<T: ByValue> Output<T> for Option<&mut T> {
    fn into_writer(self) -> Result<impl FnOnce(T)> {
        self.map(|out| |value| *out = value).ok_or_else(|| create_null_error("out"))
    }
}

/// The completion of a call that has no result. `detail` is the cause of a failure, and "" otherwise.
pub type ak_done = Option<extern "C" fn(user_data: *mut c_void, status: ak_status, detail: *const c_char)>;

/// An asynchronous export's `done`.
pub trait Completion<T>: Send + 'static {
    fn complete(self, user_data: *mut c_void, status: ak_status, detail: *const c_char, value: Option<T>);
}

impl Completion<()> for extern "C" fn(*mut c_void, ak_status, *const c_char) {
    fn complete(self, user_data: *mut c_void, status: ak_status, detail: *const c_char, _: Option<()>) {
        call_foreign(|| self(user_data, status, detail));
    }
}

impl<T: View> Completion<T> for extern "C" fn(*mut c_void, ak_status, *const c_char, *const T::C) {
    fn complete(self, user_data: *mut c_void, status: ak_status, detail: *const c_char, value: Option<T>) {
        let mut arena = Arena::default();
        let view = value.map(|value| value.into_view(&mut arena));
        let view = view.as_ref().map_or(ptr::null(), ptr::from_ref);
        call_foreign(|| self(user_data, status, detail, view));
    }
}

impl<T: ByValue> Completion<T> for extern "C" fn(*mut c_void, ak_status, *const c_char, T) {
    fn complete(self, user_data: *mut c_void, status: ak_status, detail: *const c_char, value: Option<T>) {
        let value = value.unwrap_or_default();
        call_foreign(|| self(user_data, status, detail, value));
    }
}

pub fn run_blocking<T: Send + 'static>(
    api: ApiFamily,
    owner: impl Owner,
    out: impl Output<T>,
    operation: impl Operation<T>,
) -> ak_status {
    guard(api, || {
        let options = take_call_options()?;
        let store = out.into_writer()?;
        let client = owner.resolve_client()?;
        client.wait_with_options(options, |reply| operation(&client, reply)).map(store)
    })
}

pub fn run_async<T: Send + 'static>(
    api: ApiFamily,
    owner: impl Owner,
    done: Option<impl Completion<T>>,
    user_data: *mut c_void,
    operation: impl Operation<T>,
) -> ak_status {
    guard(api, || {
        let options = take_call_options()?;
        let done = done.ok_or_else(|| create_null_error("done"))?;
        let client = owner.resolve_client()?;
        let user_data = UserData::new(user_data, None);
        let complete = move |result: Result<T>| match result.map_err(|error| error.map_to_api(api)) {
            Ok(value) => done.complete(user_data.take(), AK_OK, c"".as_ptr(), Some(value)),
            Err(error) => done.complete(
                user_data.take(),
                error.code as ak_status,
                to_c_string(&error.detail).as_ptr(),
                None,
            ),
        };
        client.start_with_deadline(options, client.create_queued_reply(complete), |reply| {
            operation(&client, reply)
        })
    })
}

/// Transfers ownership of `user_data` to the library if the call succeeds.
pub fn take_ownership_on_success<T: Send + 'static>(
    client: &Client,
    user_data: Arc<UserData>,
    reply: Reply<T>,
) -> Reply<T> {
    client.inspect_reply(user_data, reply, |user_data, _| _ = user_data.take())
}

/// Runs an export that completes without waiting.
pub fn run_immediate<T>(api: ApiFamily, out: impl Output<T>, work: impl FnOnce() -> Result<T>) -> ak_status {
    guard(api, || {
        let store = out.into_writer()?;
        work().map(store)
    })
}
