//! Decodes one output stream of a command, and retains it: all of it up to a cap, beyond that its head and
//! tail.

use std::borrow::Cow;
use std::collections::VecDeque;

/// A streaming UTF-8 decoder, which buffers an incomplete trailing character.
#[derive(Default)]
pub struct Decoder {
    partial: Vec<u8>,
}

impl Decoder {
    /// Copies the buffered bytes to the start of `buffer`, and returns the offset for the next read.
    pub fn resume(&mut self, buffer: &mut [u8]) -> usize {
        buffer[..self.partial.len()].copy_from_slice(&self.partial);
        self.partial.len()
    }

    /// Decodes the bytes of [`Decoder::resume`] and the following read. See [`decode_lossily`].
    pub fn decode<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, str> {
        let is_unfinished = |start: &usize| {
            std::str::from_utf8(&bytes[*start..])
                .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };
        let end = (bytes.len().saturating_sub(3)..bytes.len()).find(is_unfinished).unwrap_or(bytes.len());
        self.partial = bytes[end..].to_vec();
        decode_lossily(&bytes[..end])
    }

    /// Returns U+FFFD if the stream ended inside a character.
    pub fn finish(&mut self) -> &'static str {
        if std::mem::take(&mut self.partial).is_empty() { "" } else { "\u{fffd}" }
    }
}

/// Invalid bytes become U+FFFD. The result is owned only if there were any.
pub fn decode_lossily(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Holds either text or raw bytes.
pub struct Capture {
    cap: usize,
    head: Vec<u8>,
    /// Of a text, the first character may be truncated.
    tail: VecDeque<u8>,
    total: u64,
}

impl Capture {
    pub fn new(cap: usize) -> Self {
        Capture { cap, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    pub fn push(&mut self, text: &str) {
        self.push_split(text.as_bytes(), text.floor_char_boundary(self.get_head_capacity()));
    }

    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.push_split(bytes, bytes.len().min(self.get_head_capacity()));
    }

    fn get_head_capacity(&self) -> usize {
        if self.total == self.head.len() as u64 { self.cap / 2 - self.head.len() } else { 0 }
    }

    fn push_split(&mut self, bytes: &[u8], head_length: usize) {
        let (first, rest) = bytes.split_at(head_length);
        self.head.extend(first);
        self.total += bytes.len() as u64;

        let tail_cap = self.cap - self.head.len();
        let rest = &rest[rest.len().saturating_sub(tail_cap)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(tail_cap));
        self.tail.extend(rest);
    }

    pub fn kept_bytes(&self) -> usize {
        self.head.len() + self.tail.len()
    }

    /// The head and the tail, with no marker between them, and the number of dropped bytes.
    pub fn to_bytes(&self) -> (Vec<u8>, u64) {
        let (older, newer) = self.tail.as_slices();
        ([&self.head, older, newer].concat(), self.total - self.kept_bytes() as u64)
    }

    /// The text, with a marker where bytes were dropped, and the number of dropped bytes.
    pub fn text(&self) -> (String, u64) {
        self.text_within(self.cap)
    }

    /// Like [`Capture::text`], truncated to at most `cap` bytes.
    pub fn text_within(&self, cap: usize) -> (String, u64) {
        let (mut bytes, _) = self.to_bytes();
        let mut dropped = 0;
        if self.total > cap.min(bytes.len()) as u64 {
            let begins_character = |index: &usize| bytes.get(*index).is_none_or(|byte| byte & 0xc0 != 0x80);
            let is_complete = self.total == bytes.len() as u64;
            let head_end = if is_complete || cap / 2 < self.head.len() {
                (0..=cap / 2).rfind(begins_character).unwrap_or(0)
            } else {
                self.head.len()
            };
            let min_tail_start =
                bytes.len().saturating_sub(cap - head_end).max(if is_complete { 0 } else { self.head.len() });
            let tail_start = (min_tail_start..).find(begins_character).unwrap_or(bytes.len());
            dropped = self.total - (head_end + bytes.len() - tail_start) as u64;
            bytes.splice(head_end..tail_start, format!("\n[... {dropped} bytes dropped ...]\n").into_bytes());
        }
        (String::from_utf8(bytes).unwrap_or_default(), dropped)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn decoding_is_independent_of_read_boundaries(
            chunks in prop::collection::vec(prop_oneof![".{0,4}".prop_map(String::into_bytes), any::<u8>().prop_map(|b| vec![b])], 0..20),
            step in 1usize..6,
        ) {
            let bytes = chunks.concat();
            let (mut decoder, mut text) = (Decoder::default(), String::new());
            for read in bytes.chunks(step) {
                let mut buffer = [0; 16];
                let partial_length = decoder.resume(&mut buffer);
                buffer[partial_length..partial_length + read.len()].copy_from_slice(read);
                text += &decoder.decode(&buffer[..partial_length + read.len()]);
            }
            prop_assert_eq!(text + decoder.finish(), String::from_utf8_lossy(&bytes));
        }

        #[test]
        fn every_byte_is_kept_or_counted(chunks in prop::collection::vec("[a中é😀]{0,9}", 0..12), cap in 0usize..60) {
            let mut capture = Capture::new(cap);
            chunks.iter().for_each(|chunk| capture.push(chunk));
            let (input, (text, dropped)) = (chunks.concat(), capture.text());
            prop_assert!(capture.kept_bytes() <= cap);
            match text.split_once(&format!("\n[... {dropped} bytes dropped ...]\n")) {
                Some((head, tail)) => {
                    prop_assert!(input.len() > cap && input.starts_with(head) && input.ends_with(tail));
                    prop_assert_eq!(head.len() + tail.len() + dropped as usize, input.len());
                }
                None => prop_assert_eq!(text, input),
            }
        }
    }
}
