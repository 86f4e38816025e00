//! The packets that gateways exchange: `link_id: u64, sequence: u64, kind: u8`, then the body.

use std::time::Duration;

use abilitykit::model::Error;
use bytes::{Buf, BufMut, Bytes, BytesMut};

pub const HEADER_BYTES: usize = 17;
/// The flow-control window: how much one side may send before it receives credit.
pub const WINDOW_BYTES: i64 = 1 << 20;
/// Charged for each packet in addition to its body, so that empty messages are bounded too.
pub const PACKET_OVERHEAD_BYTES: i64 = 256;
/// Twice the window's packets, to allow for `Credit` and `End`.
pub const MAX_PACKETS_IN_FLIGHT: usize = 2 * (WINDOW_BYTES / PACKET_OVERHEAD_BYTES) as usize;

pub const PING_INTERVAL: Duration = Duration::from_secs(1);
pub const MAX_MISSED_PINGS: u32 = 4;
/// A link fails when its peer has been silent for this long.
pub const PEER_TIMEOUT: Duration = PING_INTERVAL.saturating_mul(MAX_MISSED_PINGS + 1);

/// The discriminants are on the wire, between devices of different versions.
#[derive(Clone, Copy, Debug, PartialEq, strum::FromRepr)]
#[repr(u8)]
pub enum PacketKind {
    /// The body is an `Opening`.
    Open,
    /// Ends the response to `Open`.
    Accepted,
    /// A fragment of a message, with more to follow.
    Part,
    /// The last fragment of a message, then one byte for the message's kind.
    Last,
    /// The body is a `u32`: how many more bytes may be sent.
    Credit,
    Ping,
    /// No more messages will follow in this direction.
    End,
    /// The body is the error. It has no sequence number.
    Abort,
    DiscoveryRequest,
    DiscoveryResponse,
}

pub struct Packet {
    pub link_id: u64,
    pub sequence: u64,
    pub kind: PacketKind,
    pub body: Bytes,
}

impl Packet {
    pub fn without_link(kind: PacketKind) -> Packet {
        Packet { link_id: 0, sequence: 0, kind, body: Bytes::new() }
    }

    pub fn from_error(link_id: u64, error: &Error) -> Packet {
        Packet {
            link_id,
            sequence: 0,
            kind: PacketKind::Abort,
            body: serde_json::json!(error).to_string().into(),
        }
    }

    pub fn decode(mut bytes: Bytes) -> Option<Packet> {
        let (link_id, sequence) = (bytes.try_get_u64_le().ok()?, bytes.try_get_u64_le().ok()?);
        Some(Packet {
            link_id,
            sequence,
            kind: PacketKind::from_repr(bytes.try_get_u8().ok()?)?,
            body: bytes,
        })
    }

    pub fn encode(&self) -> Bytes {
        encode_packet(self.link_id, self.sequence, self.kind, &[&self.body])
    }
}

pub fn encode_packet(link_id: u64, sequence: u64, kind: PacketKind, body_parts: &[&[u8]]) -> Bytes {
    let mut bytes =
        BytesMut::with_capacity(HEADER_BYTES + body_parts.iter().map(|part| part.len()).sum::<usize>());
    bytes.put_u64_le(link_id);
    bytes.put_u64_le(sequence);
    bytes.put_u8(kind as u8);
    body_parts.iter().for_each(|part| bytes.put_slice(part));
    bytes.freeze()
}

pub fn create_protocol_error(peer: &str, violation: impl std::fmt::Display) -> Error {
    Error::internal(format!("protocol error: device {peer:?} sent {violation}"))
}
