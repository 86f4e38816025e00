//! Converts errors and panics to a status.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;
use strum::IntoEnumIterator;

use super::{AK_OK, ak_status};
use crate::client::defer_thread_exit;
use crate::model::{ApiFamily, Code, Error, Result};

thread_local!(static DETAIL: RefCell<CString> = RefCell::default());

pub fn guard(api: ApiFamily, work: impl FnOnce() -> Result<()>) -> ak_status {
    defer_thread_exit(|| run_to_status(api, work))
}

fn run_to_status(api: ApiFamily, work: impl FnOnce() -> Result<()>) -> ak_status {
    // The library has its own copy of `std`, so this hook does not affect the host, and the library must not
    // print. A `Once` would deadlock a child forked during its initialization.
    static IS_QUIET: AtomicBool = AtomicBool::new(false);
    if !IS_QUIET.load(Relaxed) && !IS_QUIET.swap(true, Relaxed) {
        std::panic::set_hook(Box::new(|_| {}));
    }

    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::internal(format!("a bug in abilitykit: {}", text.unwrap_or("a panic"))))
    });
    let Err(error) = result else { return AK_OK };
    // Fails only while the thread is exiting.
    let _ = DETAIL.try_with(|detail| detail.replace(to_c_string(&error.detail)));
    error.map_to_api(api).code as ak_status
}

pub fn to_c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// The name and the message of `status`.
fn find_status_texts(status: ak_status) -> Option<&'static [CString; 2]> {
    static TEXTS: OnceBox<Vec<(ak_status, [CString; 2])>> = OnceBox::new();
    let texts = TEXTS.get_or_init(|| {
        let errors = Code::iter().map(|code| (code as ak_status, [code.into(), code.message()]));
        let statuses = errors.chain([(AK_OK, ["AK_OK", "Success."])]);
        Box::new(statuses.map(|(status, texts)| (status, texts.map(to_c_string))).collect())
    });
    texts.iter().find(|(known_status, _)| *known_status == status).map(|(_, texts)| texts)
}

/// The name of a status's constant, such as "AK_ERR_TIMED_OUT".
///
/// Ownership: static. Threads: any. Errors: none; an unknown status gives "AK_ERR_UNKNOWN".
#[unsafe(no_mangle)]
pub extern "C" fn ak_error_name(status: ak_status) -> *const c_char {
    find_status_texts(status).map_or(c"AK_ERR_UNKNOWN", |[name, _]| name).as_ptr()
}

/// The status and the detail that a callback gets for an optional error.
pub fn to_callback_status(error: Option<&Error>) -> (ak_status, CString) {
    error.map_or((AK_OK, CString::default()), |error| (error.code as ak_status, to_c_string(&error.detail)))
}

/// The fixed text for a status.
///
/// Ownership: static. Threads: any. Errors: none; an unknown status gives "Unknown error.".
#[unsafe(no_mangle)]
pub extern "C" fn ak_error_message(status: ak_status) -> *const c_char {
    find_status_texts(status).map_or(c"Unknown error.", |[_, message]| message).as_ptr()
}

/// The cause of this thread's last failed call, or "" if there was none.
///
/// Ownership: valid until this thread's next failed call. Threads: any. Errors: none.
#[unsafe(no_mangle)]
pub extern "C" fn ak_last_error_detail() -> *const c_char {
    DETAIL.try_with(|detail| detail.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_the_internal_error_of_the_api() {
        assert_eq!(guard(ApiFamily::Cli, || panic!("on purpose")), 35600050);
        assert_eq!(DETAIL.take().to_str(), Ok("a bug in abilitykit: on purpose"));
    }
}
