//! Opening, polling and closing clients.

use std::ffi::c_char;
use std::os::fd::AsRawFd;

use super::args::{Flag, In, Text, Versioned};
use super::call::run_immediate;
use super::deadlines::{read_timeout_argument, read_timeout_field};
use super::guard::guard;
use super::{ak_client, ak_status};
use crate::client::{Client, ClientOptions};
use crate::model::ApiFamily::Ability;

/// Options of ak_client_open().
#[repr(C)]
pub struct ak_client_options {
    struct_size: usize,
    /// The bundle to act as. Overrides ABILITYKIT_AS.
    act_as: Text,
    /// The state directory. Overrides ABILITYKIT_HOME.
    home: Text,
    /// Run callbacks inside ak_client_dispatch(), not on a library thread.
    poll: Flag,
    /// The default timeout of the calls that only need the broker. It is 30 seconds unless set here.
    call_timeout_ms: i64,
}

// SAFETY: its fields are integers and raw pointers.
unsafe impl Versioned for ak_client_options {}

/// The library's version, such as "0.1.0".
///
/// Ownership: static. Threads: any. Errors: none.
#[unsafe(no_mangle)]
pub extern "C" fn ak_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Creates a client. `options` may be NULL. Its first call connects, and starts a broker if none is running.
///
/// Ownership: close `*out` with ak_client_close(). Threads: any. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_client_open(options: In<ak_client_options>, out: Option<&mut ak_client>) -> ak_status {
    run_immediate(Ability, out, || {
        let options = options.read_or_default("options")?;
        let client = Client::open(ClientOptions {
            poll: options.poll.get(),
            act_as: options.act_as.read_optional("act_as")?,
            home: options.home.read_optional("home")?.map(Into::into),
            never_blocks: false,
            control_timeout: read_timeout_field(options.call_timeout_ms, "call_timeout_ms")?,
        })?;
        Ok(client.handle())
    })
}

/// Ends the client's sessions and connections, and completes each pending call.
///
/// Ownership: its handles become stale. A closed default client opens again on its next use.
/// Threads: any. The last callbacks have run when it returns, or, inside one, run right after that.
/// Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ak_client_close(client: ak_client) -> ak_status {
    guard(Ability, || Client::get(client).map(|client| client.close()))
}

/// A descriptor that is readable whenever ak_client_dispatch() has work. It survives broker restarts.
///
/// Ownership: owned by the client; do not read or close it. Threads: any. Errors: 401 not in poll mode.
#[unsafe(no_mangle)]
pub extern "C" fn ak_client_fd(client: ak_client, out: Option<&mut i32>) -> ak_status {
    run_immediate(Ability, out, || Ok(Client::get(client)?.poll_fd()?.as_raw_fd()))
}

/// Runs the pending callbacks, after waiting up to `timeout_ms` for one. It returns after a few milliseconds even
/// if more are pending, and may return without running any. It is a cancellation point.
///
/// Ownership: none. Threads: one at a time. Errors: 401 not in poll mode, nested, or closed meanwhile.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ak_client_dispatch(client: ak_client, timeout_ms: i32) -> ak_status {
    guard(Ability, || Client::get(client)?.dispatch(read_timeout_argument(timeout_ms, "timeout_ms")?))
}
