//! `rpc.MessageSequence`.

use std::ffi::c_char;
use std::sync::Mutex;

use super::ak_status;
use super::args::{Flag, In, Text, create_null_error};
use super::call::run_immediate;
use super::guard::guard;
use super::results::{Arena, View, ak_strings};
use crate::client::lock;
use crate::model::ApiFamily::Ability;
use crate::model::Result;
use crate::model::parcel::{Item, Parcel};

/// Typed values, read back in the order written. Strings and arrays that are read stay valid until it is freed.
pub struct ak_sequence(Mutex<(Parcel, Arena)>);

impl ak_sequence {
    pub fn new(parcel: Parcel) -> Self {
        ak_sequence(Mutex::new((parcel, Arena::default())))
    }

    pub fn clone_parcel(&self) -> Parcel {
        lock(&self.0).0.clone()
    }
}

impl View for Parcel {
    type C = ak_sequence;

    fn into_view(self, _: &mut Arena) -> ak_sequence {
        ak_sequence::new(self)
    }
}

pub(super) fn write_item(sequence: Option<&ak_sequence>, item: impl FnOnce() -> Result<Item>) -> ak_status {
    guard(Ability, || lock(&sequence.ok_or_else(|| create_null_error("sequence"))?.0).0.write(item()?))
}

pub(super) fn read_item<T>(
    sequence: Option<&ak_sequence>,
    out: Option<&mut T>,
    extract: impl FnOnce(&Item, &mut Arena) -> Option<T>,
) -> ak_status {
    guard(Ability, || {
        let out = out.ok_or_else(|| create_null_error("out"))?;
        let (parcel, arena) = &mut *lock(&sequence.ok_or_else(|| create_null_error("sequence"))?.0);
        parcel.read(|item| extract(item, arena)).map(|value| *out = value)
    })
}

/// A byte array.
#[repr(C)]
pub struct ak_bytes {
    count: usize,
    items: *const u8,
}

/// Creates an empty sequence. It holds up to 8 MiB, and each string must be under 40,960 UTF-16 units.
///
/// Ownership: free `*out` with ak_free(). Threads: any. Errors: only the common errors.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_create(out: Option<&mut *mut ak_sequence>) -> ak_status {
    run_immediate(Ability, out, || Ok(Parcel::default()))
}

/// Appends an 8-bit integer.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_byte(sequence: Option<&ak_sequence>, value: i8) -> ak_status {
    write_item(sequence, || Ok(Item::Byte(value)))
}

/// Reads an 8-bit integer.
///
/// Ownership: none. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_byte(sequence: Option<&ak_sequence>, out: Option<&mut i8>) -> ak_status {
    read_item(sequence, out, |item, _| match item {
        Item::Byte(value) => Some(*value),
        _ => None,
    })
}

/// Appends a 16-bit integer.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_short(sequence: Option<&ak_sequence>, value: i16) -> ak_status {
    write_item(sequence, || Ok(Item::Short(value)))
}

/// Reads a 16-bit integer.
///
/// Ownership: none. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_short(sequence: Option<&ak_sequence>, out: Option<&mut i16>) -> ak_status {
    read_item(sequence, out, |item, _| match item {
        Item::Short(value) => Some(*value),
        _ => None,
    })
}

/// Appends a UTF-16 code unit.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_char(sequence: Option<&ak_sequence>, value: u16) -> ak_status {
    write_item(sequence, || Ok(Item::Char(value)))
}

/// Reads a UTF-16 code unit.
///
/// Ownership: none. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_char(sequence: Option<&ak_sequence>, out: Option<&mut u16>) -> ak_status {
    read_item(sequence, out, |item, _| match item {
        Item::Char(value) => Some(*value),
        _ => None,
    })
}

/// Appends a 32-bit integer.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_int(sequence: Option<&ak_sequence>, value: i32) -> ak_status {
    write_item(sequence, || Ok(Item::Int(value)))
}

/// Reads a 32-bit integer.
///
/// Ownership: none. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_int(sequence: Option<&ak_sequence>, out: Option<&mut i32>) -> ak_status {
    read_item(sequence, out, |item, _| match item {
        Item::Int(value) => Some(*value),
        _ => None,
    })
}

/// Appends a 64-bit integer.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_long(sequence: Option<&ak_sequence>, value: i64) -> ak_status {
    write_item(sequence, || Ok(Item::Long(value)))
}

/// Reads a 64-bit integer.
///
/// Ownership: none. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_long(sequence: Option<&ak_sequence>, out: Option<&mut i64>) -> ak_status {
    read_item(sequence, out, |item, _| match item {
        Item::Long(value) => Some(*value),
        _ => None,
    })
}

/// Appends a double. `writeFloat` writes the same type.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_double(sequence: Option<&ak_sequence>, value: f64) -> ak_status {
    write_item(sequence, || Ok(Item::double(value)))
}

/// Reads a double, or what `writeFloat` wrote.
///
/// Ownership: none. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_double(
    sequence: Option<&ak_sequence>,
    out: Option<&mut f64>,
) -> ak_status {
    read_item(sequence, out, |item, _| item.as_double())
}

/// Appends a boolean.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_boolean(sequence: Option<&ak_sequence>, value: Flag) -> ak_status {
    write_item(sequence, || Ok(Item::Boolean(value.get())))
}

/// Reads a boolean.
///
/// Ownership: none. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_boolean(
    sequence: Option<&ak_sequence>,
    out: Option<&mut bool>,
) -> ak_status {
    read_item(sequence, out, |item, _| match item {
        Item::Boolean(value) => Some(*value),
        _ => None,
    })
}

/// Appends a string.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_string(sequence: Option<&ak_sequence>, value: Text) -> ak_status {
    write_item(sequence, || value.read_required("value").map(Item::String))
}

/// Reads a string.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_string(
    sequence: Option<&ak_sequence>,
    out: Option<&mut *const c_char>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::String(text) => Some(arena.add_string(text)),
        _ => None,
    })
}

/// Appends the name of an interface.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_interface_token(
    sequence: Option<&ak_sequence>,
    value: Text,
) -> ak_status {
    write_item(sequence, || value.read_required("value").map(Item::InterfaceToken))
}

/// Reads the name of an interface.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_interface_token(
    sequence: Option<&ak_sequence>,
    out: Option<&mut *const c_char>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::InterfaceToken(text) => Some(arena.add_string(text)),
        _ => None,
    })
}

/// Appends an array of bytes.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_byte_array(
    sequence: Option<&ak_sequence>,
    items: In<u8>,
    count: usize,
) -> ak_status {
    write_item(sequence, || Ok(Item::ByteArray(items.as_slice(count, "items")?.to_vec())))
}

/// Reads an array of bytes.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_byte_array(
    sequence: Option<&ak_sequence>,
    out: Option<&mut ak_bytes>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::ByteArray(bytes) => {
            Some(ak_bytes { count: bytes.len(), items: arena.add_array(bytes.clone()) })
        }
        _ => None,
    })
}

/// Appends an array of strings.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_string_array(
    sequence: Option<&ak_sequence>,
    items: In<Text>,
    count: usize,
) -> ak_status {
    write_item(sequence, || {
        items
            .as_slice(count, "items")?
            .iter()
            .map(|item| item.read_required("an item"))
            .collect::<Result<_>>()
            .map(Item::StringArray)
    })
}

/// Reads an array of strings.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_string_array(
    sequence: Option<&ak_sequence>,
    out: Option<&mut ak_strings>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::StringArray(texts) => Some(arena.add_strings(texts.clone())),
        _ => None,
    })
}

/// Appends the marker of a reply without an exception.
///
/// Ownership: none. Threads: any. Errors: 1900009.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_no_exception(sequence: Option<&ak_sequence>) -> ak_status {
    write_item(sequence, || Ok(Item::Int(0)))
}

/// Consumes the marker that ak_sequence_write_no_exception() writes.
///
/// Ownership: none. Threads: any. Errors: 1900010 if the next item is not that marker.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_exception(sequence: Option<&ak_sequence>) -> ak_status {
    read_item(sequence, Some(&mut ()), |item, _| (*item == Item::Int(0)).then_some(()))
}
