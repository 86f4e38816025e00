//! Conversions of JavaScript strings and byte arrays.

use rquickjs::{Function, Result, TypedArray};

pub type Bytes<'js> = TypedArray<'js, u8>;

/// A detached buffer gives an empty slice.
pub fn as_slice<'a>(bytes: &'a Bytes) -> &'a [u8] {
    // SAFETY: every caller drops the slice before any JavaScript runs again.
    unsafe { bytes.as_bytes() }.unwrap_or_default()
}

/// Replaces each lone surrogate with U+FFFD, as Node does.
pub fn to_well_formed(text: &rquickjs::String) -> Result<String> {
    text.to_string().or_else(|_| {
        let convert: Function = text.ctx().eval("(text) => text.toWellFormed()")?;
        convert.call((text.clone(),))
    })
}
