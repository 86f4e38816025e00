//! The arrays of numbers and booleans in an `rpc.MessageSequence`.

use super::ak_status;
use super::args::{Flag, In};
use super::sequence::{ak_sequence, read_item, write_item};
use crate::model::parcel::Item;

/// An array of 16-bit integers.
#[repr(C)]
pub struct ak_shorts {
    count: usize,
    items: *const i16,
}

/// Appends an array of 16-bit integers.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_short_array(
    sequence: Option<&ak_sequence>,
    items: In<i16>,
    count: usize,
) -> ak_status {
    write_item(sequence, || Ok(Item::ShortArray(items.as_slice(count, "items")?.to_vec())))
}

/// Reads an array of 16-bit integers.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_short_array(
    sequence: Option<&ak_sequence>,
    out: Option<&mut ak_shorts>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::ShortArray(items) => {
            Some(ak_shorts { count: items.len(), items: arena.add_array(items.clone()) })
        }
        _ => None,
    })
}

/// An array of UTF-16 code units.
#[repr(C)]
pub struct ak_chars {
    count: usize,
    items: *const u16,
}

/// Appends an array of UTF-16 code units.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_char_array(
    sequence: Option<&ak_sequence>,
    items: In<u16>,
    count: usize,
) -> ak_status {
    write_item(sequence, || Ok(Item::CharArray(items.as_slice(count, "items")?.to_vec())))
}

/// Reads an array of UTF-16 code units.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_char_array(
    sequence: Option<&ak_sequence>,
    out: Option<&mut ak_chars>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::CharArray(items) => {
            Some(ak_chars { count: items.len(), items: arena.add_array(items.clone()) })
        }
        _ => None,
    })
}

/// An array of 32-bit integers.
#[repr(C)]
pub struct ak_ints {
    count: usize,
    items: *const i32,
}

/// Appends an array of 32-bit integers.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_int_array(
    sequence: Option<&ak_sequence>,
    items: In<i32>,
    count: usize,
) -> ak_status {
    write_item(sequence, || Ok(Item::IntArray(items.as_slice(count, "items")?.to_vec())))
}

/// Reads an array of 32-bit integers.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_int_array(
    sequence: Option<&ak_sequence>,
    out: Option<&mut ak_ints>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::IntArray(items) => Some(ak_ints { count: items.len(), items: arena.add_array(items.clone()) }),
        _ => None,
    })
}

/// An array of 64-bit integers.
#[repr(C)]
pub struct ak_longs {
    count: usize,
    items: *const i64,
}

/// Appends an array of 64-bit integers.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_long_array(
    sequence: Option<&ak_sequence>,
    items: In<i64>,
    count: usize,
) -> ak_status {
    write_item(sequence, || Ok(Item::LongArray(items.as_slice(count, "items")?.to_vec())))
}

/// Reads an array of 64-bit integers.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_long_array(
    sequence: Option<&ak_sequence>,
    out: Option<&mut ak_longs>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::LongArray(items) => {
            Some(ak_longs { count: items.len(), items: arena.add_array(items.clone()) })
        }
        _ => None,
    })
}

/// An array of doubles.
#[repr(C)]
pub struct ak_doubles {
    count: usize,
    items: *const f64,
}

/// Appends an array of doubles.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_double_array(
    sequence: Option<&ak_sequence>,
    items: In<f64>,
    count: usize,
) -> ak_status {
    write_item(sequence, || {
        Ok(Item::DoubleArray(items.as_slice(count, "items")?.iter().map(|item| item.to_bits()).collect()))
    })
}

/// Reads an array of doubles.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_double_array(
    sequence: Option<&ak_sequence>,
    out: Option<&mut ak_doubles>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::DoubleArray(bits) => {
            let items = bits.iter().copied().map(f64::from_bits).collect();
            Some(ak_doubles { count: bits.len(), items: arena.add_array(items) })
        }
        _ => None,
    })
}

/// An array of booleans.
#[repr(C)]
pub struct ak_booleans {
    count: usize,
    items: *const bool,
}

/// Appends an array of booleans.
///
/// Ownership: none. Threads: any. Errors: 1900009 if the sequence is full.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_write_boolean_array(
    sequence: Option<&ak_sequence>,
    items: In<Flag>,
    count: usize,
) -> ak_status {
    write_item(sequence, || {
        Ok(Item::BooleanArray(items.as_slice(count, "items")?.iter().map(|flag| flag.get()).collect()))
    })
}

/// Reads an array of booleans.
///
/// Ownership: valid until the sequence is freed. Threads: any. Errors: 1900010 if the next item is absent or has another type.
#[unsafe(no_mangle)]
pub extern "C" fn ak_sequence_read_boolean_array(
    sequence: Option<&ak_sequence>,
    out: Option<&mut ak_booleans>,
) -> ak_status {
    read_item(sequence, out, |item, arena| match item {
        Item::BooleanArray(items) => {
            Some(ak_booleans { count: items.len(), items: arena.add_array(items.clone()) })
        }
        _ => None,
    })
}
