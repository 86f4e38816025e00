//! Converts strings from and to V8, through reusable buffers.

use napi::sys::{self, napi_env, napi_value};
use napi::{Result, check_status};

/// Larger buffers are freed after use.
const MAX_RETAINED_BYTES: usize = 4 << 20;
/// V8 stops before a character that does not fit, and adds a NUL.
const SLACK_BYTES: usize = 5;

#[derive(Default)]
pub struct Buffers {
    utf8: Vec<u8>,
    utf16: Vec<u16>,
}

impl Buffers {
    pub fn read_string(&mut self, env: napi_env, string: napi_value) -> Result<&[u8]> {
        let mut units = 0;
        // SAFETY: without a buffer, the call only reports the length.
        check_status!(unsafe {
            sys::napi_get_value_string_utf16(env, string, std::ptr::null_mut(), 0, &mut units)
        })?;
        self.utf8.clear();
        self.utf8.shrink_to(MAX_RETAINED_BYTES);
        self.utf8.reserve(3 * units + SLACK_BYTES);
        let (start, mut length) = (self.utf8.as_mut_ptr().cast(), 0);
        // SAFETY: V8 writes at most the capacity, and says how much it wrote.
        unsafe {
            check_status!(sys::napi_get_value_string_utf8(
                env,
                string,
                start,
                self.utf8.capacity(),
                &mut length
            ))?;
            self.utf8.set_len(length);
        }
        Ok(&self.utf8)
    }

    /// V8's UTF-8 decoder is several times slower than the Latin-1 and UTF-16 paths here.
    pub fn create_string(&mut self, env: napi_env, utf8: &[u8]) -> Result<napi_value> {
        let mut string = std::ptr::null_mut();
        if encoding_rs::mem::is_ascii(utf8) {
            // SAFETY: the pointer and length are a live slice's.
            check_status!(unsafe {
                sys::napi_create_string_latin1(env, utf8.as_ptr().cast(), utf8.len() as isize, &mut string)
            })?;
            return Ok(string);
        }
        if self.utf16.len() <= utf8.len() || self.utf16.len() > MAX_RETAINED_BYTES {
            self.utf16 = vec![0; utf8.len() + 1];
        }
        let units = encoding_rs::mem::convert_utf8_to_utf16(utf8, &mut self.utf16);
        // SAFETY: the first `units` of the buffer were just written.
        check_status!(unsafe {
            sys::napi_create_string_utf16(env, self.utf16.as_ptr(), units as isize, &mut string)
        })?;
        Ok(string)
    }
}
