//! Timeouts and abort signals.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use super::args::{In, Versioned};
use super::call::run_immediate;
use super::cli_types::AK_TIMEOUT_NEVER;
use super::guard::guard;
use super::{ak_abort, ak_client, ak_status};
use crate::client::{Abort, CallOptions, Client, Timeout, lookup};
use crate::model::ApiFamily::{Ability, Cli};
use crate::model::{Error, Result};

/// The options of ak_set_next_call_options().
#[repr(C)]
pub struct ak_call_options {
    struct_size: usize,
    /// Fails the call with AK_ERR_TIMED_OUT. It replaces the call's default, which is listed at the top of this file.
    timeout_ms: i64,
    /// Fails the call with AK_ERR_ABORTED.
    abort: ak_abort,
}

// SAFETY: its fields are integers.
unsafe impl Versioned for ak_call_options {}

thread_local!(static NEXT_CALL: Cell<(Timeout, ak_abort)> = const { Cell::new((Timeout::Default, 0)) });

/// Reads a timeout that is an argument, where 0 does not wait.
pub fn read_timeout_argument(milliseconds: impl Into<i64>, name: &str) -> Result<Option<Duration>> {
    match milliseconds.into() {
        AK_TIMEOUT_NEVER => Ok(None),
        milliseconds @ 0.. => Ok(Some(Duration::from_millis(milliseconds as u64))),
        negative => Err(Error::invalid(format!(
            "{name} is {negative}; the only negative timeout is AK_TIMEOUT_NEVER"
        ))),
    }
}

/// Reads a timeout that is a struct's field, where 0 is the default.
pub fn read_timeout_field(milliseconds: i64, name: &str) -> Result<Timeout> {
    Ok(match read_timeout_argument(milliseconds, name)? {
        None => Timeout::Never,
        Some(Duration::ZERO) => Timeout::Default,
        Some(timeout) => Timeout::After(timeout),
    })
}

pub fn read_abort(abort: ak_abort) -> Result<Option<Arc<Abort>>> {
    (abort != 0).then(|| lookup(abort, "abort signal")).transpose()
}

pub fn take_call_options() -> Result<CallOptions> {
    let (timeout, abort) = NEXT_CALL.take();
    Ok(CallOptions { timeout, abort: read_abort(abort)? })
}

/// Sets the timeout and the abort signal of this thread's next call that has an asynchronous form, in either form.
/// That call consumes them even if it fails. NULL restores the defaults.
///
/// A call that they end terminates its command, cancels its skill call or task, or closes its connection. Any other
/// request that was already sent may still take effect.
///
/// Ownership: `options` is copied. Threads: any. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_set_next_call_options(options: In<ak_call_options>) -> ak_status {
    guard(Ability, || {
        let options = options.read_or_default("options")?;
        read_abort(options.abort)?;
        NEXT_CALL.set((read_timeout_field(options.timeout_ms, "timeout_ms")?, options.abort));
        Ok(())
    })
}

/// Creates an abort signal, which any number of calls may share.
///
/// Ownership: close `*out` with ak_abort_close(). Threads: any. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_abort_open(client: ak_client, out: Option<&mut ak_abort>) -> ak_status {
    run_immediate(Cli, out, || Ok(Abort::new(&*Client::get(client)?).handle))
}

/// Fails the signal's pending and later calls with AK_ERR_ABORTED. As ak_exec_options.abort, it instead terminates the
/// commands with TERM and then KILL; their calls complete as usual, and later ones fail with 401.
///
/// Ownership: none. Threads: any; never blocks. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_abort_fire(abort: ak_abort) -> ak_status {
    guard(Cli, || lookup::<Abort>(abort, "abort signal").map(|abort| abort.fire()))
}

/// Discards a signal without firing it.
///
/// Ownership: the handle becomes stale. Threads: any. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_abort_close(abort: ak_abort) -> ak_status {
    guard(Cli, || lookup::<Abort>(abort, "abort signal").map(|abort| abort.release()))
}
