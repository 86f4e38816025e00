//! An ordered sequence of packets between two gateways, which fails at the first gap or timeout.
//!
//! Pings have sequence numbers too, so the loss of the last packet of a burst is detected as well.

use std::rc::Rc;
use std::time::Instant;

use abilitykit::model::remote::Opening;
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::channel::MAX_MESSAGE_BYTES;
use bytes::{BufMut, Bytes, BytesMut};
use tokio::time::{Interval, MissedTickBehavior};

use crate::network::{Network, Route};
use crate::packet::{
    HEADER_BYTES, MAX_MISSED_PINGS, PEER_TIMEOUT, PING_INTERVAL, Packet, PacketKind, create_protocol_error,
    encode_packet,
};

const MAX_BODY_BYTES: usize = 128 << 10;
/// A peer that has received `Open` responds or pings within this many intervals.
const MAX_MISSED_PINGS_AFTER_REJECTION: u32 = 2;

pub struct Link {
    pub max_body_bytes: usize,
    route: Route,
    subject: async_nats::Subject,
    open_time: Instant,
    sent_count: u64,
    received_count: u64,
    ping_timer: Interval,
    missed_ping_count: u32,
}

impl Link {
    fn new(route: Route) -> Link {
        let mut ping_timer =
            tokio::time::interval_at(tokio::time::Instant::now() + PING_INTERVAL, PING_INTERVAL);
        ping_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let max_payload = route.client.server_info().max_payload;
        Link {
            max_body_bytes: max_payload.saturating_sub(HEADER_BYTES).clamp(2, MAX_BODY_BYTES),
            subject: route.network.format_outbound_subject(&route.peer),
            route,
            open_time: Instant::now(),
            sent_count: 0,
            received_count: 0,
            ping_timer,
            missed_ping_count: 0,
        }
    }

    /// For a `route` whose `Open` packet has just arrived.
    pub fn from_incoming_route(route: Route) -> Link {
        Link { received_count: 1, ..Link::new(route) }
    }

    /// Returns the peer's response once it has accepted.
    pub async fn open(network: &Rc<Network>, peer: &str, opening: &Opening) -> Result<(Link, Bytes)> {
        let client = network.wait_for_connection().await?;
        let mut id_bytes = [0; 8];
        rustix::rand::getrandom(&mut id_bytes, rustix::rand::GetRandomFlags::empty())
            .or_internal("generate a link id")?;
        let link_id = u64::from_ne_bytes(id_bytes);
        let mut link = Link { sent_count: 1, ..Link::new(network.add_route(client, peer, link_id)) };
        let request =
            encode_packet(link_id, 0, PacketKind::Open, &[serde_json::json!(opening).to_string().as_bytes()]);
        link.route
            .client
            .publish_with_reply(link.subject.clone(), network.format_inbound_subject(peer), request)
            .await
            .or_internal("publish to NATS")?;
        let mut response = BytesMut::new();
        loop {
            let packet = link.receive_packet().await?;
            response.put(packet.body);
            let violation = match packet.kind {
                PacketKind::Accepted => return Ok((link, response.freeze())),
                PacketKind::Part if response.len() <= MAX_MESSAGE_BYTES => continue,
                PacketKind::Part => format!("a response of over {MAX_MESSAGE_BYTES} bytes"),
                kind => format!("a {kind:?} packet before it accepted the connection"),
            };
            return Err(create_protocol_error(peer, violation));
        }
    }

    pub async fn accept(&mut self, response: &[u8]) -> Result<()> {
        for part in response.chunks(self.max_body_bytes) {
            self.send_packet(PacketKind::Part, &[part]).await?;
        }
        self.send_packet(PacketKind::Accepted, &[]).await
    }

    pub fn peer(&self) -> &str {
        &self.route.peer
    }

    /// Cancellation-safe: the packet is counted only once it is queued.
    pub async fn send_packet(&mut self, kind: PacketKind, body_parts: &[&[u8]]) -> Result<()> {
        let packet = encode_packet(self.route.link_id, self.sent_count, kind, body_parts);
        self.route.client.publish(self.subject.clone(), packet).await.or_internal("publish to NATS")?;
        self.sent_count += 1;
        Ok(())
    }

    pub fn has_packets(&self) -> bool {
        !self.route.inbox.is_empty()
    }

    /// Returns the next packet that is not a ping. The link sends its own pings only while this is awaited.
    pub async fn receive_packet(&mut self) -> Result<Packet> {
        loop {
            let packet = tokio::select! {
                biased;
                _ = self.ping_timer.tick() => None,
                packet = self.route.inbox.recv() => packet,
            };
            let Some(packet) = packet.transpose()? else {
                self.missed_ping_count += 1;
                self.check_peer_timeout()?;
                self.send_packet(PacketKind::Ping, &[]).await?;
                continue;
            };
            if packet.kind == PacketKind::Abort {
                return Err(serde_json::from_slice(&packet.body)
                    .or_internal(format_args!("parse the error from device {:?}", self.peer()))?);
            }
            if packet.sequence != self.received_count {
                let (peer, expected) = (self.peer(), self.received_count);
                return Err(Error::internal(format!("packet {expected} from device {peer:?} was lost")));
            }
            (self.received_count, self.missed_ping_count) = (self.received_count + 1, 0);
            if packet.kind != PacketKind::Ping {
                return Ok(packet);
            }
        }
    }

    fn check_peer_timeout(&self) -> Result<()> {
        if self.has_packets() {
            return Ok(());
        }
        if self.received_count == 0
            && self.missed_ping_count >= MAX_MISSED_PINGS_AFTER_REJECTION
            && let Some(rejection) = self.route.network.find_rejection(self.open_time)
        {
            return Err(rejection);
        }
        if self.missed_ping_count > MAX_MISSED_PINGS {
            let (peer, seconds) = (self.peer(), PEER_TIMEOUT.as_secs());
            return Err(Error::internal(format!("device {peer:?} has not responded for {seconds} s")));
        }
        Ok(())
    }

    /// The peer's timeout covers the loss of this packet.
    pub async fn abort(self, error: &Error) {
        let packet = Packet::from_error(self.route.link_id, error).encode();
        let _ = self.route.client.publish(self.subject, packet).await;
    }
}
