//! Relays messages between a local channel and a link, with backpressure in both directions.

use std::collections::VecDeque;

use abilitykit::model::{Code, OrInternal, Result};
use abilitykit::wire::Spinner;
use abilitykit::wire::channel::{
    self, End, MAX_MESSAGE_BYTES, MessageKind, Receiver, Sender, Side, WakeupSocket,
};
use bytes::{Buf, Bytes};

use crate::link::Link;
use crate::packet::{
    PACKET_OVERHEAD_BYTES, PEER_TIMEOUT, Packet, PacketKind, WINDOW_BYTES, create_protocol_error,
};
use crate::readable::watch_readable;

pub struct Relay {
    wakeup_socket: WakeupSocket,
    sender: Sender,
    receiver: Receiver,
    spinner: Spinner,
    /// The local process hosts the ability, so the remote caller awaits confirmation of delivery.
    is_serving: bool,
    /// The local process has just been sent a message, and may answer immediately.
    expects_answer: bool,
    /// The unsent remainder of one local message.
    outgoing_message: Option<(MessageKind, Bytes)>,
    incoming_message: Vec<u8>,
    credit_bytes: i64,
    /// Received, and not yet returned as credit.
    unacknowledged_bytes: i64,
    has_dropped_message: bool,
    is_local_closed: bool,
    has_local_input_ended: bool,
    has_sent_end: bool,
    has_received_end: bool,
    has_delivered_end: bool,
}

impl Relay {
    pub fn open(end: End, side: Side) -> Result<Relay> {
        let is_serving = matches!(side, Side::Caller);
        let (wakeup_socket, sender, receiver) = channel::open(end, side).or_internal("open a channel")?;
        Ok(Relay {
            wakeup_socket,
            sender,
            receiver,
            spinner: Spinner::default(),
            is_serving,
            expects_answer: false,
            outgoing_message: None,
            incoming_message: Vec::new(),
            credit_bytes: WINDOW_BYTES,
            unacknowledged_bytes: 0,
            has_dropped_message: false,
            is_local_closed: false,
            has_local_input_ended: false,
            has_sent_end: false,
            has_received_end: false,
            has_delivered_end: false,
        })
    }

    /// Returns when both directions have ended. Once `abort` completes, only what the local process has already
    /// sent is forwarded.
    pub async fn run_until_end(
        &mut self,
        link: &mut Link,
        early_packets: VecDeque<Packet>,
        abort: impl Future<Output = ()>,
    ) -> Result<()> {
        let wakeups = watch_readable(&self.wakeup_socket.0)?;
        early_packets.into_iter().try_for_each(|packet| self.handle_packet(packet, link.peer()))?;
        let mut abort = std::pin::pin!(abort);
        loop {
            self.deliver_incoming(link).await?;
            self.forward_outgoing(link).await?;
            if self.has_local_input_ended && self.has_delivered_end {
                return Ok(());
            }
            tokio::select! {
                packet = link.receive_packet() => self.handle_packet(packet?, link.peer())?,
                guard = wakeups.readable(), if !self.is_local_closed => {
                    let mut guard = guard.or_internal("watch a channel")?;
                    self.is_local_closed = guard.ready().is_read_closed() || !self.wakeup_socket.answer();
                    guard.clear_ready();
                }
                () = &mut abort, if !self.is_local_closed => self.is_local_closed = true,
                // A blocked local process would never end its own direction.
                () = async { tokio::time::sleep(PEER_TIMEOUT).await },
                    if self.has_delivered_end && !self.is_local_closed => self.is_local_closed = true,
            }
        }
    }

    /// Called on the serving device after the host has released the connection. `End` tells the remote caller
    /// that its disconnect succeeded, so it is withheld until the host has read every message.
    pub async fn confirm_delivery(self, link: &mut Link) -> Result<()> {
        if self.has_dropped_message || self.sender.count_unread_bytes() > 0 {
            return Err(Code::SendFailed
                .with_detail("the ability on the other device had not read the last messages"));
        }
        if self.has_sent_end { Ok(()) } else { link.send_packet(PacketKind::End, &[]).await }
    }

    fn handle_packet(&mut self, Packet { kind, mut body, .. }: Packet, peer: &str) -> Result<()> {
        let reject = |violation: &str| create_protocol_error(peer, violation);
        match kind {
            PacketKind::Credit => {
                let credit = body.try_get_u32_le().map_err(|_| reject("a truncated Credit packet"))?;
                self.credit_bytes = WINDOW_BYTES.min(self.credit_bytes + i64::from(credit));
            }
            PacketKind::End => self.has_received_end = true,
            PacketKind::Part | PacketKind::Last => {
                if self.unacknowledged_bytes >= WINDOW_BYTES {
                    return Err(reject(&format!("more than the window of {WINDOW_BYTES} bytes")));
                }
                if self.incoming_message.len() > MAX_MESSAGE_BYTES {
                    return Err(reject(&format!("a message of over {MAX_MESSAGE_BYTES} bytes")));
                }
                self.unacknowledged_bytes += body.len() as i64 + PACKET_OVERHEAD_BYTES;
                self.incoming_message.extend(&body);
            }
            _ => return Err(reject(&format!("a {kind:?} packet on an open connection"))),
        }
        if kind == PacketKind::Last {
            let mut message = std::mem::take(&mut self.incoming_message);
            let kind = message.pop().and_then(|byte| MessageKind::from_repr(byte.into()));
            let kind = kind.ok_or_else(|| reject("a message of an unknown kind"))?;
            let text = str::from_utf8(&message).map_err(|_| reject("a message that is not UTF-8"))?;
            if self.is_local_closed {
                self.has_dropped_message = true;
            } else {
                self.sender.send(kind, text)?;
                self.expects_answer = true;
            }
        }
        Ok(())
    }

    /// Credit, and the end of input, wait until the local process has taken the backlog.
    async fn deliver_incoming(&mut self, link: &mut Link) -> Result<()> {
        if self.sender.backlog() > 0 {
            self.sender.flush();
        }
        if self.sender.backlog() > 0 {
            if !self.is_local_closed {
                return Ok(());
            }
            self.has_dropped_message = true;
        }
        if self.unacknowledged_bytes >= WINDOW_BYTES / 4 {
            let credit = std::mem::take(&mut self.unacknowledged_bytes) as u32;
            link.send_packet(PacketKind::Credit, &[&credit.to_le_bytes()]).await?;
        }
        if self.has_received_end && !std::mem::replace(&mut self.has_delivered_end, true) {
            self.sender.finish();
        }
        Ok(())
    }

    async fn forward_outgoing(&mut self, link: &mut Link) -> Result<()> {
        if std::mem::take(&mut self.expects_answer) {
            self.spinner.wait(|| self.receiver.has_input(), || link.has_packets());
        }
        while !self.has_local_input_ended && self.credit_bytes > 0 {
            if let Some((kind, mut remainder)) = self.outgoing_message.take() {
                let part = remainder.split_to(remainder.len().min(link.max_body_bytes - 1));
                let kind_byte = [kind as u8];
                let (packet_kind, suffix) = if remainder.is_empty() {
                    (PacketKind::Last, &kind_byte[..])
                } else {
                    (PacketKind::Part, &[][..])
                };
                self.credit_bytes -= (part.len() + suffix.len()) as i64 + PACKET_OVERHEAD_BYTES;
                link.send_packet(packet_kind, &[&part, suffix]).await?;
                self.outgoing_message = (packet_kind == PacketKind::Part).then_some((kind, remainder));
                continue;
            }
            if self.is_local_closed {
                self.receiver.refuse_more();
            }
            let is_final = self.is_local_closed || self.receiver.peer_finished();
            if self.receiver.has_input() {
                let message = self.receiver.receive().or_internal("read a channel")?;
                self.outgoing_message =
                    message.map(|(kind, text)| (kind, Bytes::copy_from_slice(text.as_str().as_bytes())));
            } else if is_final {
                self.has_local_input_ended = true;
                // `confirm_delivery` answers the `End` of a remote caller.
                if !(self.is_serving && self.has_received_end) {
                    link.send_packet(PacketKind::End, &[]).await?;
                    self.has_sent_end = true;
                }
            } else if self.receiver.sleep() {
                break;
            }
        }
        Ok(())
    }
}
