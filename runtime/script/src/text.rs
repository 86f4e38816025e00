//! The character encodings under `TextEncoder` and `TextDecoder`.

use encoding_rs::{EncoderResult, Encoding};
use rquickjs::convert::List;
use rquickjs::{Ctx, Exception, Result, TypedArray};

use crate::values::{Bytes, as_slice, to_well_formed};

fn find_encoding(ctx: &Ctx, label: &str) -> Result<&'static Encoding> {
    Encoding::for_label(label.as_bytes())
        .ok_or_else(|| Exception::throw_range(ctx, &format!("unknown encoding {label:?}")))
}

pub fn encode_utf8<'js>(ctx: Ctx<'js>, text: rquickjs::String<'js>) -> Result<Bytes<'js>> {
    TypedArray::new_copy(ctx, to_well_formed(&text)?)
}

/// Returns the text, whether `bytes` was malformed, and the canonical name of the encoding. Unless `is_last` is
/// set, an incomplete trailing character is omitted.
pub fn decode_text(
    ctx: Ctx,
    bytes: Bytes,
    label: String,
    is_last: bool,
) -> Result<List<(String, bool, String)>> {
    let encoding = find_encoding(&ctx, &label)?;
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
    let (_, _, had_errors) = decoder.decode_to_string(as_slice(&bytes), &mut text, is_last);
    Ok(List((text, had_errors, encoding.name().to_lowercase())))
}

/// For any encoding but UTF-16, for which the Encoding Standard has no encoder.
pub fn encode_text<'js>(
    ctx: Ctx<'js>,
    text: rquickjs::String<'js>,
    label: String,
    substitute: Vec<u8>,
) -> Result<Bytes<'js>> {
    let (text, mut encoder) = (to_well_formed(&text)?, find_encoding(&ctx, &label)?.new_encoder());
    let (mut remaining, mut bytes) = (text.as_str(), Vec::new());
    loop {
        let (result, read_length) =
            encoder.encode_from_utf8_to_vec_without_replacement(remaining, &mut bytes, true);
        remaining = &remaining[read_length..];
        match result {
            EncoderResult::InputEmpty => return TypedArray::new_copy(ctx, bytes),
            EncoderResult::OutputFull => bytes.reserve(remaining.len() + 8),
            EncoderResult::Unmappable(_) => bytes.extend(&substitute),
        }
    }
}
