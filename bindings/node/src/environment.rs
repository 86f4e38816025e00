//! One Node environment's client, from its first use to its teardown.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use napi::sys::{self, napi_async_cleanup_hook_handle, napi_env, napi_value};
use napi::{Error, Result, check_status};

use crate::Failure;
use crate::library::Client;
use crate::text::Buffers;
use crate::uv::{self, Poll};

// Values of `ak_binding_event` and `ak_status`.
const RESOLVE: u32 = 0;
const REJECT: u32 = 1;
const INTERNAL_ERROR: u32 = 16_000_050;

pub struct Environment {
    pub poll: Poll,
    env: napi_env,
    client: Client,
    sink: sys::napi_ref,
    buffers: RefCell<Buffers>,
    /// Set when teardown starts; after that, JavaScript must not run.
    teardown: Cell<Option<napi_async_cleanup_hook_handle>>,
}

impl Environment {
    pub fn create(env: napi_env, sink: napi_value) -> Result<()> {
        let client = Client::open().map_err(|(_, detail)| Error::from_reason(detail))?;
        let (mut reference, mut event_loop, fd) = (null_mut(), null_mut(), client.fd);
        // SAFETY: we are inside a call from this environment. The box lives until `handle_closed` frees it.
        unsafe {
            check_status!(sys::napi_create_reference(env, sink, 1, &mut reference))?;
            check_status!(sys::napi_get_uv_event_loop(env, &mut event_loop))?;
            let (buffers, teardown) = Default::default();
            let this = Box::into_raw(Box::new(Environment {
                poll: Poll::new(),
                env,
                client,
                sink: reference,
                buffers,
                teardown,
            }));
            if !(*this).poll.start(event_loop.cast(), fd, this.cast(), Self::handle_readable) {
                return Err(Error::from_reason("cannot watch abilitykit's descriptor"));
            }
            (*this).poll.keep_loop_alive(false);
            check_status!(sys::napi_set_instance_data(env, this.cast(), None, null_mut()))?;
            check_status!(sys::napi_add_async_cleanup_hook(
                env,
                Some(Self::tear_down),
                this.cast(),
                null_mut()
            ))
        }
    }

    pub fn from_env<'a>(env: napi_env) -> Result<&'a Environment> {
        let mut data = null_mut();
        // SAFETY: the instance data is null or the box from `create`, which outlives all JavaScript.
        unsafe {
            check_status!(sys::napi_get_instance_data(env, &mut data))?;
            data.cast::<Environment>()
                .as_ref()
                .ok_or_else(|| Error::from_reason("listen() has not been called"))
        }
    }

    /// The library runs no callback during `work`, so the buffer is not borrowed twice.
    pub fn with_text<T>(&self, string: napi_value, work: impl FnOnce(&Self, &[u8]) -> T) -> Result<T> {
        Ok(work(self, self.buffers.borrow_mut().read_string(self.env, string)?))
    }

    pub fn call(&self, json: &[u8], token: u32) -> std::result::Result<String, Failure> {
        self.client.call(json, token, Self::on_event, std::ptr::from_ref(self).cast_mut().cast())
    }

    extern "C" fn handle_readable(handle: uv::Handle, _status: c_int, _events: c_int) {
        // SAFETY: the handle's data is its environment.
        unsafe { &*uv::uv_handle_get_data(handle).cast::<Environment>() }.client.dispatch();
    }

    extern "C" fn on_event(
        this: *mut c_void,
        token: u32,
        event: u32,
        number: u64,
        text: *const u8,
        len: usize,
    ) {
        // SAFETY: `call` gave this pointer, and the library lends the text until we return.
        let (this, text) = unsafe { (&*this.cast::<Environment>(), std::slice::from_raw_parts(text, len)) };
        let mut scope = null_mut();
        // SAFETY: events run on the environment's thread, and the scope is closed before we return.
        unsafe {
            if this.teardown.get().is_none()
                && sys::napi_open_handle_scope(this.env, &mut scope) == sys::Status::napi_ok
            {
                // In a terminating Worker both calls fail, and there is no caller left to report to.
                if this.emit_event([token.into(), event.into(), number as f64], text).is_err()
                    && event == RESOLVE
                {
                    let _ = this.emit_event(
                        [token, REJECT, INTERNAL_ERROR].map(f64::from),
                        b"the result is too large for a JavaScript string",
                    );
                }
                sys::napi_close_handle_scope(this.env, scope);
            }
        }
    }

    fn emit_event(&self, numbers: [f64; 3], text: &[u8]) -> Result<()> {
        let (env, text) = (self.env, self.buffers.borrow_mut().create_string(self.env, text)?);
        let (mut arguments, mut sink, mut thrown) = ([text; 4], null_mut(), null_mut());
        // SAFETY: a handle scope is open, and each out-pointer is a local.
        unsafe {
            for (number, argument) in numbers.into_iter().zip(&mut arguments) {
                check_status!(sys::napi_create_double(env, number, argument))?;
            }
            check_status!(sys::napi_get_reference_value(env, self.sink, &mut sink))?;
            // Unlike `napi_call_function`, this also drains the microtask queue.
            let status = sys::napi_make_callback(
                env,
                null_mut(),
                sink,
                sink,
                arguments.len(),
                arguments.as_ptr(),
                null_mut(),
            );
            if status == sys::Status::napi_pending_exception {
                check_status!(sys::napi_get_and_clear_last_exception(env, &mut thrown))?;
                check_status!(sys::napi_fatal_exception(env, thrown))?;
            }
        }
        Ok(())
    }

    extern "C" fn tear_down(hook: napi_async_cleanup_hook_handle, this: *mut c_void) {
        // SAFETY: `create` gave this pointer.
        let this = unsafe { &*this.cast::<Environment>() };
        this.teardown.set(Some(hook));
        this.poll.close(Self::handle_closed);
        this.client.close();
    }

    extern "C" fn handle_closed(handle: uv::Handle) {
        // SAFETY: libuv is done with the handle, and the library with the client, so nothing else has the box.
        unsafe {
            let this = Box::from_raw(uv::uv_handle_get_data(handle).cast::<Environment>());
            sys::napi_delete_reference(this.env, this.sink);
            this.teardown.get().map(|hook| sys::napi_remove_async_cleanup_hook(hook));
        }
    }
}
