//! The few libuv calls that Node exports and Node-API lacks.

use std::ffi::{c_int, c_void};

const UV_POLL: c_int = 8;
const UV_READABLE: c_int = 1;

pub type Handle = *mut c_void;

unsafe extern "C" {
    safe fn uv_handle_size(kind: c_int) -> usize;
    fn uv_poll_init(event_loop: *mut c_void, handle: Handle, fd: c_int) -> c_int;
    fn uv_poll_start(handle: Handle, events: c_int, ready: extern "C" fn(Handle, c_int, c_int)) -> c_int;
    fn uv_ref(handle: Handle);
    fn uv_unref(handle: Handle);
    fn uv_close(handle: Handle, closed: extern "C" fn(Handle));
    fn uv_handle_set_data(handle: Handle, data: *mut c_void);
    pub fn uv_handle_get_data(handle: Handle) -> *mut c_void;
}

/// A `uv_poll_t`. Once started, it must not be dropped before its close callback.
pub struct Poll(*mut [u128]);

impl Poll {
    pub fn new() -> Poll {
        Poll(Box::into_raw(vec![0; uv_handle_size(UV_POLL).div_ceil(size_of::<u128>())].into_boxed_slice()))
    }

    /// # Safety
    /// `event_loop` is this thread's, and `fd` stays open until [`Poll::close`].
    pub unsafe fn start(
        &self,
        event_loop: *mut c_void,
        fd: c_int,
        data: *mut c_void,
        ready: extern "C" fn(Handle, c_int, c_int),
    ) -> bool {
        // SAFETY: the memory is as large as libuv asked for, and the caller guarantees the rest.
        unsafe {
            let is_ready = uv_poll_init(event_loop, self.0.cast(), fd) == 0;
            uv_handle_set_data(self.0.cast(), data);
            is_ready && uv_poll_start(self.0.cast(), UV_READABLE, ready) == 0
        }
    }

    pub fn keep_loop_alive(&self, is_needed: bool) {
        // SAFETY: JavaScript reaches this only between `start` and `close`.
        unsafe { if is_needed { uv_ref(self.0.cast()) } else { uv_unref(self.0.cast()) } }
    }

    pub fn close(&self, closed: extern "C" fn(Handle)) {
        // SAFETY: the environment closes its started handle once.
        unsafe { uv_close(self.0.cast(), closed) }
    }
}

impl Drop for Poll {
    fn drop(&mut self) {
        // SAFETY: it is the box that `new` made.
        drop(unsafe { Box::from_raw(self.0) });
    }
}
