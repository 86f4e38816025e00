//! Frames between a client and the broker.

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;

use abilitykit::wire::protocol::{Request, SkillRequest};
use abilitykit::wire::{Frame, FrameKind, Stream};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::invariants::frames::{MAX_FRAME_BYTES, check, encode};
use crate::seeded::{create_config, mutate_bytes};

fn create_frame((kind, id, body): (u8, u32, Vec<u8>)) -> Frame {
    Frame { kind: FrameKind::from_repr(kind).unwrap(), id, body, fds: Vec::new() }
}

fn arbitrary_request() -> impl Strategy<Value = Vec<u8>> {
    any::<(String, i64)>().prop_map(|(text, limit)| {
        Frame::notification(&Request::Skill(SkillRequest::Match { text, limit })).body
    })
}

fn arbitrary_body() -> impl Strategy<Value = Vec<u8>> {
    let long =
        (0..=MAX_FRAME_BYTES).prop_map(|length| (0..length).map(|index| (index % 251) as u8).collect());
    prop_oneof![Just(Vec::new()), arbitrary_request(), long]
}

fn list_inodes(frame: &Frame) -> Vec<u64> {
    frame.fds.iter().map(|fd| rustix::fs::fstat(fd).unwrap().st_ino).collect()
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn frames_arrive_in_order_with_their_own_descriptors(
        inputs in vec(((0..4u8, any::<u32>(), arbitrary_body()), 0..=4usize), 0..12),
    ) {
        let (local_end, peer_end) = UnixStream::pair()?;
        let mut sender = Stream::new(local_end.into(), MAX_FRAME_BYTES)?;
        let mut receiver = Stream::new(peer_end.into(), MAX_FRAME_BYTES)?;
        let summary = |frame: &Frame| (frame.kind, frame.id, frame.body.clone(), list_inodes(frame));
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        for (parts, fd_count) in inputs {
            let frame = create_frame(parts).with_fds((0..fd_count).map(|_| std::io::pipe().unwrap().0.into()));
            sent.push(summary(&frame));
            sender.queue(frame);
        }
        while !sender.flush()? | receiver.fill()? {
            while let Some(frame) = receiver.next_frame()? {
                received.push(summary(&frame));
            }
        }
        prop_assert_eq!(received, sent);
        prop_assert_eq!(sender.queued_bytes(), 0);
    }

    #[test]
    fn a_length_over_the_limit_is_refused_at_the_header(length in MAX_FRAME_BYTES as u32 + 1..) {
        let (local_end, mut peer_end) = UnixStream::pair()?;
        peer_end.write_all(&[&length.to_le_bytes()[..], &[0; 6]].concat())?;
        let error = Stream::new(local_end.into(), MAX_FRAME_BYTES)?.receive(Some(1)).unwrap_err();
        prop_assert_eq!(error.kind(), ErrorKind::InvalidData);
    }

    #[test]
    fn mutated_streams_keep_the_invariants(
        bytes in mutate_bytes(vec((0..4u8, any::<u32>(), arbitrary_request()).prop_map(create_frame), 0..6).prop_map(encode)),
    ) {
        check(&bytes);
    }
}
