//! Connections from other devices. The broker authorizes each, knowing only which device requests it.

use std::collections::VecDeque;
use std::rc::Rc;

use abilitykit::model::remote::{LOW_CODE_DESCRIPTOR, Opening};
use abilitykit::model::want::{CALLER_DEVICE, Want};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::Frame;
use abilitykit::wire::channel::Side;
use abilitykit::wire::protocol::{CardRequest, ConnectionRequest, Opened, Request};

use crate::broker::{Broker, ConnectionEvents};
use crate::link::Link;
use crate::network::IncomingLinks;
use crate::packet::{PacketKind, create_protocol_error};
use crate::relay::Relay;

pub async fn serve_links(broker: Rc<Broker>, mut incoming_links: IncomingLinks) {
    let mut callback_id = 0;
    while let Some((route, body)) = incoming_links.recv().await {
        let (broker, mut link) = (broker.clone(), Link::from_incoming_route(route));
        callback_id += 1;
        tokio::task::spawn_local(async move {
            if let Err(error) = handle_opening(&broker, &mut link, &body, callback_id).await {
                link.abort(&error).await;
            }
        });
    }
}

async fn handle_opening(broker: &Broker, link: &mut Link, body: &[u8], callback_id: u64) -> Result<()> {
    let peer = link.peer();
    let localize_want = |mut want: Want| {
        want.device_id = None;
        want.set_parameter(CALLER_DEVICE, peer);
        want.check_size().map(|()| Box::new(want))
    };
    let request = match serde_json::from_slice(body)
        .or_internal(format_args!("parse the request of device {peer:?}"))?
    {
        Opening::Agent { want, agent_id } => {
            ConnectionRequest::Agent { want: localize_want(want)?, agent_id, callback: callback_id }
        }
        Opening::Service(want) => ConnectionRequest::Service(localize_want(want)?),
        Opening::Cards => {
            let cards =
                broker.send_request(Request::Card(CardRequest::All { device: Some(peer.into()) })).await?;
            return link.accept(&cards.body).await;
        }
    };
    let is_service = matches!(request, ConnectionRequest::Service(_));
    let (response, link_status) =
        keep_link_alive(link, broker.send_request(Request::Connection(request))).await;
    let mut frame = response?;
    let Opened { connection, is_low_code, .. } = frame.decode()?;
    let descriptor = (!is_service).then_some(if is_low_code { LOW_CODE_DESCRIPTOR } else { "" });
    let mut events = broker.subscribe_to_connection(connection);
    let relay_result = async {
        link_status?;
        relay_connection(link, &mut frame, &mut events, descriptor).await
    }
    .await;
    let release = broker.send_request(Request::Connection(ConnectionRequest::Release(connection)));
    let _ = keep_link_alive(link, release).await;
    relay_result?.confirm_delivery(link).await
}

/// `descriptor` is `None` for a service, whose descriptor is unknown until it is ready.
async fn relay_connection(
    link: &mut Link,
    frame: &mut Frame,
    events: &mut ConnectionEvents,
    descriptor: Option<&str>,
) -> Result<Relay> {
    let descriptor = match descriptor {
        Some(descriptor) => descriptor.into(),
        None => {
            let (event, link_status) = keep_link_alive(link, events.recv()).await;
            link_status.and(event.ok_or_else(|| Error::internal("the broker has exited"))?)?
        }
    };
    let mut relay = Relay::open(frame.take_fds()?, Side::Caller)?;
    link.accept(descriptor.as_bytes()).await?;
    relay.run_until_end(link, VecDeque::new(), async { drop(events.recv().await) }).await?;
    Ok(relay)
}

/// Completes `future` even if the link fails, because its result may be a connection that must be released.
async fn keep_link_alive<T>(link: &mut Link, future: impl Future<Output = T>) -> (T, Result<()>) {
    let mut future = std::pin::pin!(future);
    let error = loop {
        let packet = tokio::select! {
            output = &mut future => return (output, Ok(())),
            packet = link.receive_packet() => packet,
        };
        match packet.map(|packet| packet.kind) {
            Ok(PacketKind::Credit) => {}
            Ok(kind) => {
                break create_protocol_error(
                    link.peer(),
                    format!("a {kind:?} packet outside an open connection"),
                );
            }
            Err(error) => break error,
        }
    };
    (future.await, Err(error))
}
