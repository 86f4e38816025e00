//! However the bytes are split into reads, they give the same frames or the same error.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use abilitykit::wire::protocol::Request;
use abilitykit::wire::{Frame, Stream};

pub const MAX_FRAME_BYTES: usize = 40_000;

pub fn check(bytes: &[u8]) {
    let (frames, error) = receive(bytes, 8192);
    let (repeated_frames, repeated_error) = receive(bytes, 1 + bytes.len() % 23);
    assert_eq!(error, repeated_error);
    assert!(matches!(error, None | Some(ErrorKind::InvalidData)));

    for request in frames.iter().flat_map(Frame::decode::<Request>) {
        let relayed: Request = Frame::notification(&request).decode().unwrap();
        assert_eq!(Frame::notification(&relayed).body, Frame::notification(&request).body);
    }
    assert!(frames.iter().all(|frame| frame.body.len() <= MAX_FRAME_BYTES));
    let sent = encode(frames);
    assert!(bytes.starts_with(&sent));
    assert_eq!(encode(repeated_frames), sent);
}

fn pair() -> (Stream, UnixStream) {
    let (local_end, peer_end) = UnixStream::pair().unwrap();
    (Stream::new(local_end.into(), MAX_FRAME_BYTES).unwrap(), peer_end)
}

fn receive(bytes: &[u8], chunk_bytes: usize) -> (Vec<Frame>, Option<ErrorKind>) {
    let (mut stream, mut peer) = pair();
    let mut frames = Vec::new();
    for chunk in bytes.chunks(chunk_bytes) {
        peer.write_all(chunk).unwrap();
        while stream.fill().unwrap() {}
        while let Some(next) = stream.next_frame().transpose() {
            match next {
                Ok(frame) => frames.push(frame),
                Err(error) => return (frames, Some(error.kind())),
            }
        }
    }
    (frames, None)
}

pub fn encode(frames: Vec<Frame>) -> Vec<u8> {
    let (mut stream, mut peer) = pair();
    let mut bytes = Vec::new();
    for frame in frames {
        stream.queue(frame);
        let start = bytes.len();
        bytes.resize(start + stream.queued_bytes(), 0);
        stream.send_all().unwrap();
        peer.read_exact(&mut bytes[start..]).unwrap();
    }
    bytes
}
