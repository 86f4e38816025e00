//! The client's messages.
//!
//! JSON allows an unpaired surrogate, which a JavaScript client writes when a string was cut inside an emoji.
//! serde_json rejects it as a syntax error, and rmcp then drops the request without a response.

use std::io::{BufRead, BufReader, Read};

use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::sync::oneshot;

use crate::streams::BlockingStdin;

const BUFFER_BYTES: usize = 64 << 10;
const ESCAPE_BYTES: usize = r"\ufffd".len();

/// Stdin, with U+FFFD in place of each unpaired surrogate, as in the Node package. The receiver completes
/// at the end of the input.
pub fn open_sanitized_stdin() -> (impl AsyncRead, oneshot::Receiver<()>) {
    let (end_sender, end_receiver) = oneshot::channel();
    let (mut writer, reader) = tokio::io::duplex(BUFFER_BYTES);
    let runtime = tokio::runtime::Handle::current();
    std::thread::spawn(move || {
        let mut stdin = BufReader::with_capacity(BUFFER_BYTES, BlockingStdin);
        loop {
            // A longer line is passed on in parts, and rmcp rejects it.
            let (mut line_reader, mut line) =
                (stdin.by_ref().take(DEFAULT_MAX_LINE_LENGTH as u64), Vec::new());
            let Ok(1..) = line_reader.read_until(b'\n', &mut line) else { break };
            replace_unpaired_surrogates(&mut line);
            let Ok(()) = runtime.block_on(writer.write_all(&line)) else { break };
        }
        let _ = end_sender.send(());
    });
    (reader, end_receiver)
}

fn replace_unpaired_surrogates(json: &mut [u8]) {
    let parse_code_unit = |json: &[u8], offset: usize| {
        let digits = json.get(offset..offset + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut offset = 0;
    while let Some(distance) = json.iter().skip(offset).position(|byte| *byte == b'\\') {
        offset += distance;
        match (parse_code_unit(json, offset), parse_code_unit(json, offset + ESCAPE_BYTES)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => offset += ESCAPE_BYTES,
            (Some(0xd800..0xe000), _) => json[offset..offset + ESCAPE_BYTES].copy_from_slice(br"\ufffd"),
            _ => {}
        }
        offset += 2;
    }
}
