//! Messages through the shared ring.

use abilitykit::wire::channel::{self, MessageKind, Side, WriteShutdownHandle};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::invariants::channel::check;
use crate::seeded::create_config;

/// Some are longer than the ring, and some end so near its end that the next header is cut in two.
fn arbitrary_text() -> impl Strategy<Value = String> {
    prop_oneof![
        any::<String>(),
        (".{1,8}", 0..30_000usize).prop_map(|(piece, count)| piece.repeat(count)),
        (0..9usize).prop_map(|short| "x".repeat((256 << 10) - short)),
    ]
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn messages_arrive_whole_and_in_order(inputs in vec((0..5u32, arbitrary_text(), any::<bool>()), 0..6)) {
        let (local_end, peer_end) = channel::pair()?;
        let (_, mut sender, _) = channel::open(local_end, Side::Caller)?;
        let (_, _, mut receiver) = channel::open(peer_end, Side::Host)?;
        let (mut sent, mut received) = (Vec::new(), Vec::new());
        let mut read = |receiver: &mut channel::Receiver| {
            received.extend(receiver.receive().unwrap().map(|(kind, text)| (kind, text.as_str().to_owned())));
        };
        for (kind, text, reader_runs) in inputs {
            let kind = MessageKind::from_repr(kind).unwrap();
            sender.send(kind, &text)?;
            sent.push((kind, text));
            if reader_runs {
                read(&mut receiver);
            }
        }
        sender.flush();
        while receiver.has_input() {
            read(&mut receiver);
            sender.flush();
        }
        prop_assert!(received == sent, "{} of {} arrived, or they differ", received.len(), sent.len());
    }

    #[test]
    fn write_shutdown_affects_only_the_caller_and_later_writes_are_ignored(before in vec(".{0,99}", 0..99)) {
        let (local_end, peer_end) = channel::pair()?;
        let valve = WriteShutdownHandle::new(&peer_end[1])?;
        let (_, mut caller, _) = channel::open(local_end, Side::Caller)?;
        let (_, host, mut receiver) = channel::open(peer_end, Side::Host)?;
        before.iter().try_for_each(|text| caller.send(MessageKind::Data, text))?;
        prop_assert!(!caller.is_reader_closed());
        valve.shut();
        prop_assert!(caller.is_reader_closed() && !host.is_reader_closed());

        let mut received = Vec::new();
        loop {
            receiver.refuse_more();
            caller.send(MessageKind::Data, "late")?;
            let Some((_, text)) = receiver.receive()?.filter(|_| received.len() < 200) else { break };
            received.push(text.as_str().to_owned());
        }
        prop_assert_eq!(received, before);
        prop_assert!(receiver.has_undelivered_input());
    }

    #[test]
    fn overwritten_memory_keeps_the_invariants(
        writes in vec((0..34u8, prop_oneof![0..64u64, any::<u64>(), Just(u64::MAX)]), 1..16),
    ) {
        let bytes = writes.into_iter().flat_map(|(line, value)| [line].into_iter().chain(value.to_le_bytes()));
        check(&bytes.collect::<Vec<_>>());
    }
}
