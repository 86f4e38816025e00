//! Keeps `pthread_exit` and `pthread_cancel` from unwinding the library's frames, which would abort the process.
//!
//! Cancellation is disabled while the library's code runs. An exit that begins in a callback is intercepted there, and
//! the library continues as if the callback had returned. The exit resumes when the exported function returns.

use std::cell::Cell;
use std::ffi::c_int;
use std::time::Duration;

/// A runtime that is shutting down, such as Python, ends each thread that calls into it. A little later the same call
/// would crash, so callbacks pause while the process probably exits.
const CALLBACK_PAUSE: Duration = Duration::from_secs(1);
const CANCEL_ENABLE: c_int = 0;
const CANCEL_DISABLE: c_int = 1;

/// The state of the innermost exported call on this thread, or of a library thread.
#[derive(Clone, Copy)]
struct Scope {
    is_cancellable: bool,
    is_library_thread: bool,
    is_exiting: bool,
}

const DEFAULT_SCOPE: Scope = Scope { is_cancellable: false, is_library_thread: false, is_exiting: false };

thread_local!(static SCOPE: Cell<Scope> = const { Cell::new(DEFAULT_SCOPE) });

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, previous_state: &mut c_int) -> c_int;
}

/// Returns whether cancellation was enabled.
fn set_cancellable(is_cancellable: bool) -> bool {
    let mut previous_state = CANCEL_DISABLE;
    pthread_setcancelstate(if is_cancellable { CANCEL_ENABLE } else { CANCEL_DISABLE }, &mut previous_state);
    previous_state == CANCEL_ENABLE
}

/// Runs the body of an exported function, whose frames must own nothing else. `work` must not panic.
pub fn defer_thread_exit<T: Copy>(work: impl FnOnce() -> T) -> T {
    let is_cancellable = set_cancellable(false);
    let outer_scope = SCOPE.replace(Scope { is_cancellable, ..DEFAULT_SCOPE });
    let result = work();
    if SCOPE.replace(outer_scope).is_exiting {
        interception::resume_exit();
    }
    if is_cancellable {
        set_cancellable(true);
    }
    result
}

/// Runs the body of a library thread. Returns true if a callback has tried to end the thread.
pub(super) fn run_library_thread(work: impl FnOnce()) -> bool {
    set_cancellable(false);
    SCOPE.set(Scope { is_library_thread: true, ..DEFAULT_SCOPE });
    work();
    is_thread_exiting()
}

pub(super) fn is_thread_exiting() -> bool {
    SCOPE.get().is_exiting
}

/// Calls a C function in which the thread may exit, and then returns the default. `call` must create no value that
/// has a destructor.
pub fn call_foreign<T: Copy + Default>(call: impl FnOnce() -> T + Copy) -> T {
    let (scope, mut result) = (SCOPE.get(), T::default());
    if scope.is_cancellable {
        set_cancellable(true);
    }
    let has_returned = interception::call_intercepting_exit(&mut || result = call());
    if scope.is_cancellable {
        set_cancellable(false);
    }
    if !has_returned {
        SCOPE.set(Scope { is_exiting: true, ..scope });
        if scope.is_library_thread {
            std::thread::sleep(CALLBACK_PAUSE);
        }
    }
    result
}

#[cfg(target_env = "gnu")]
mod interception {
    type Function<'a> = &'a mut dyn FnMut();

    #[allow(improper_ctypes)]
    unsafe extern "C-unwind" {
        safe fn abilitykit_call_intercepting_exit(
            call: extern "C-unwind" fn(&mut Function),
            argument: &mut Function,
        ) -> bool;
        #[link_name = "abilitykit_resume_exit"]
        pub safe fn resume_exit();
    }

    pub fn call_intercepting_exit(mut function: Function) -> bool {
        extern "C-unwind" fn call(function: &mut Function) {
            function();
        }
        abilitykit_call_intercepting_exit(call, &mut function)
    }
}

/// Only glibc unwinds the stack of an exiting thread.
#[cfg(not(target_env = "gnu"))]
mod interception {
    pub fn call_intercepting_exit(function: &mut dyn FnMut()) -> bool {
        function();
        true
    }

    pub fn resume_exit() {}
}
