//! Wrappers for pointer arguments. Each assumes that its pointer is null or valid as the header describes.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::de::DeserializeOwned;

use crate::client::call_foreign;
use crate::model::{Error, Result};

/// No struct of the API will exceed this size, so a larger `struct_size` is uninitialized.
const MAX_STRUCT_BYTES: usize = 4096;

/// A NUL-terminated string, or bytes whose length is another argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

#[repr(transparent)]
pub struct In<T>(*const T);

/// A C `bool`, which may hold any byte.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flag(u8);

/// A struct that begins with its size in a `usize`.
///
/// # Safety
/// Any bytes, all zeroes among them, must be a valid value.
pub unsafe trait Versioned {}

pub fn create_null_error(name: &str) -> Error {
    Error::invalid(format!("{name} is null"))
}

fn decode_utf8<'a>(bytes: &'a [u8], name: &str) -> Result<&'a str> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Error::invalid(format!("{name} is not UTF-8")))
}

impl Text {
    pub fn read_optional(self, name: &str) -> Result<Option<String>> {
        // SAFETY: not null, so the caller guarantees a string that ends in a NUL.
        let bytes = (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes());
        bytes.map(|bytes| decode_utf8(bytes, name).map(str::to_owned)).transpose()
    }

    pub fn read_required(self, name: &str) -> Result<String> {
        self.read_optional(name)?.ok_or_else(|| create_null_error(name))
    }

    pub fn read_json<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| serde_json::from_str(text.trim_start_matches('\u{feff}'));
        self.read_optional(name)?
            .map(parse)
            .transpose()
            .map_err(|cause| Error::invalid(format!("{name}: {cause}")))
    }

    pub fn read_with_length(&self, length: usize, name: &str) -> Result<&str> {
        if self.0.is_null() {
            return Err(create_null_error(name));
        }
        decode_utf8(In(self.0.cast::<u8>()).as_slice(length, name)?, name)
    }
}

impl Flag {
    pub fn get(self) -> bool {
        self.0 != 0
    }
}

impl In<Text> {
    /// Reads an array that ends with a null pointer.
    pub fn read_until_null(&self, name: &str) -> Result<Vec<String>> {
        let read_item = |index: usize| {
            In(self.0.wrapping_add(index)).as_slice(1, name)?[0].read_optional(&format!("{name}[{index}]"))
        };
        let mut items = Vec::new();
        while let Some(item) = read_item(items.len())? {
            items.push(item);
        }
        Ok(items)
    }
}

impl<T> In<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// The borrow ends with the exported call, as none of its callers keeps one.
    pub fn as_slice<'a>(&self, count: usize, name: &str) -> Result<&'a [T]> {
        if count == 0 {
            return Ok(&[]);
        }
        if self.0.is_null() {
            return Err(create_null_error(name));
        }
        if count > isize::MAX as usize / size_of::<T>() {
            return Err(Error::invalid(format!(
                "the length of {name} is {count}, which exceeds the address space"
            )));
        }
        // SAFETY: not null, so the caller guarantees `count` items.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }
}

impl<T: Versioned> In<T> {
    /// Fields beyond the caller's `struct_size` read as zero. Fields that this library does not know must be
    /// zero.
    pub fn read_optional(&self, name: &str) -> Result<Option<T>> {
        if self.0.is_null() {
            return Ok(None);
        }
        let size = In(self.0.cast::<usize>()).as_slice(1, name)?[0];
        if !(size_of::<usize>()..=MAX_STRUCT_BYTES).contains(&size) || !size.is_multiple_of(4) {
            return Err(Error::invalid(format!("{name}->struct_size is {size}; set it with sizeof")));
        }
        let bytes = In(self.0.cast::<MaybeUninit<u8>>()).as_slice(size, name)?;
        let (known, unknown) = bytes.split_at(size.min(size_of::<T>()));
        if In(unknown.as_ptr().cast::<u8>()).as_slice(unknown.len(), name)?.iter().any(|byte| *byte != 0) {
            return Err(Error::invalid(format!(
                "{name} sets a field that this version of the library lacks"
            )));
        }
        let mut copy = MaybeUninit::<T>::zeroed();
        // SAFETY: `known` fits in a `T`, and `Versioned` makes any content valid.
        Ok(Some(unsafe {
            std::ptr::copy_nonoverlapping(known.as_ptr(), copy.as_mut_ptr().cast(), known.len());
            copy.assume_init()
        }))
    }

    pub fn read_required(&self, name: &str) -> Result<T> {
        self.read_optional(name)?.ok_or_else(|| create_null_error(name))
    }

    pub fn read_or_default(&self, name: &str) -> Result<T> {
        // SAFETY: `Versioned` makes all zeroes valid.
        Ok(self.read_optional(name)?.unwrap_or_else(|| unsafe { std::mem::zeroed() }))
    }
}

/// Called when the library no longer uses `user_data`.
pub type ak_release = Option<extern "C" fn(user_data: *mut c_void)>;

/// An output pointer inside an input struct. It may be null.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    pub fn set(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the caller guarantees that a pointer which is not null can be written.
            unsafe { self.0.write(value) };
        }
    }
}

/// The caller's `user_data`. The library owns it, and releases it, once the call succeeds or a callback runs.
pub struct UserData {
    pointer: *mut c_void,
    release: ak_release,
    taken: AtomicBool,
}

// SAFETY: we never look behind the pointer, and the header says on which threads it comes back.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

impl UserData {
    pub fn new(pointer: *mut c_void, release: ak_release) -> Arc<UserData> {
        Arc::new(UserData { pointer, release, taken: AtomicBool::new(false) })
    }

    pub fn take(&self) -> *mut c_void {
        self.taken.store(true, Relaxed);
        self.pointer
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let (Some(release), true) = (self.release, *self.taken.get_mut()) {
            let pointer = self.pointer;
            call_foreign(|| release(pointer));
        }
    }
}
