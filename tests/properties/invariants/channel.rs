//! Whatever a peer writes over a channel's memory, we get whole texts or an error, and can still send.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use abilitykit::wire::channel::{self, MAX_MESSAGE_BYTES, MessageKind, Side};

/// The distance between the counters at the start of the memory.
const LINE_BYTES: u64 = 128;

/// Each nine bytes are one write: a line's number, and what to put there.
pub fn check(bytes: &[u8]) {
    let (local_end, peer_end) = channel::pair().unwrap();
    let memory = File::from(peer_end[1].try_clone().unwrap());
    let (_, mut sender, mut receiver) = channel::open(local_end, Side::Caller).unwrap();
    let (_, mut peer, _) = channel::open(peer_end, Side::Host).unwrap();
    let (text, mut sent) = ("é".repeat(20_000), 0);

    for [line, value @ ..] in bytes.as_chunks::<9>().0.iter().take(16) {
        peer.send(MessageKind::Data, "héllo").unwrap();
        memory.write_all_at(value, u64::from(*line) * LINE_BYTES).unwrap();
        sender.send(MessageKind::Data, &text).unwrap();
        sent += 4 + text.len();
        assert!(sender.backlog() < sent);
        match receiver.receive() {
            Ok(Some((_, message))) => {
                assert!(message.as_str().len() <= MAX_MESSAGE_BYTES);
                assert!(std::str::from_utf8(message.as_str().as_bytes()).is_ok());
            }
            Ok(None) => {}
            Err(error) => return assert_eq!(error.kind(), ErrorKind::InvalidData),
        }
    }
}
