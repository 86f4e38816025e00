//! The functions of `abilitykit.h` that the addon uses.

use std::ffi::{CStr, c_char, c_void};

use crate::Failure;

pub type Sink = extern "C" fn(*mut c_void, u32, u32, u64, *const u8, usize);

#[repr(C)]
struct Json {
    text: *const u8,
    len: usize,
}

#[link(name = "abilitykit")]
unsafe extern "C" {
    safe fn ak_binding_open(out: &mut u64) -> i32;
    safe fn ak_client_fd(client: u64, out: &mut i32) -> i32;
    safe fn ak_client_dispatch(client: u64, timeout_ms: i32) -> i32;
    safe fn ak_client_close(client: u64) -> i32;
    safe fn ak_last_error_detail() -> *const c_char;
    fn ak_binding_call(
        client: u64,
        json: *const u8,
        len: usize,
        token: u32,
        sink: Sink,
        data: *mut c_void,
        out: &mut *mut Json,
    ) -> i32;
    fn ak_proxy_send_data(proxy: u64, data: *const u8, len: usize) -> i32;
    fn ak_proxy_authorize(proxy: u64, data: *const u8, len: usize) -> i32;
    fn ak_free(result: *mut c_void);
}

fn check_status(status: i32) -> Result<(), Failure> {
    // SAFETY: the library returns a string that lasts until this thread's next call.
    let detail = || unsafe { CStr::from_ptr(ak_last_error_detail()) }.to_string_lossy().into_owned();
    if status == 0 { Ok(()) } else { Err((status, detail())) }
}

pub struct Client {
    handle: u64,
    pub fd: i32,
}

impl Client {
    pub fn open() -> Result<Client, Failure> {
        let (mut handle, mut fd) = (0, 0);
        check_status(ak_binding_open(&mut handle))?;
        check_status(ak_client_fd(handle, &mut fd)).map(|()| Client { handle, fd })
    }

    pub fn dispatch(&self) {
        ak_client_dispatch(self.handle, 0);
    }

    pub fn close(&self) {
        ak_client_close(self.handle);
    }

    pub fn call(
        &self,
        json: &[u8],
        token: u32,
        sink: Sink,
        sink_data: *mut c_void,
    ) -> Result<String, Failure> {
        let mut result = std::ptr::null_mut();
        // SAFETY: the text is a live slice, and on success this function owns `result`.
        unsafe {
            check_status(ak_binding_call(
                self.handle,
                json.as_ptr(),
                json.len(),
                token,
                sink,
                sink_data,
                &mut result,
            ))?;
            let text = String::from_utf8_lossy(std::slice::from_raw_parts((*result).text, (*result).len))
                .into_owned();
            ak_free(result.cast());
            Ok(text)
        }
    }
}

pub fn send(proxy: u64, is_auth: bool, text: &[u8]) -> Result<(), Failure> {
    let send = if is_auth { ak_proxy_authorize } else { ak_proxy_send_data };
    // SAFETY: the text is a live slice.
    check_status(unsafe { send(proxy, text.as_ptr(), text.len()) })
}
