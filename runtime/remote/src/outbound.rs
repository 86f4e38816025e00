//! Connections from this device's callers. To the broker, each is a separate instance in this host.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use abilitykit::model::remote::Opening;
use abilitykit::model::want::AGENT_ID;
use abilitykit::model::{Code, Error, OrInternal, Result};
use abilitykit::wire::Frame;
use abilitykit::wire::channel::Side;
use abilitykit::wire::protocol::{ConnectionId, HostRequest, HostStatus, Instance};
use tokio::sync::mpsc;
use tokio::task::spawn_local;

use crate::broker::{Broker, HostRequests};
use crate::link::Link;
use crate::network::Network;
use crate::packet::MAX_PACKETS_IN_FLIGHT;
use crate::relay::Relay;

/// Delivers the instance's only connection, and closes when the instance is destroyed.
type Handover = mpsc::Receiver<(ConnectionId, Frame)>;

pub async fn serve_requests(broker: Rc<Broker>, network: Rc<Network>, mut requests: HostRequests) {
    let mut instances = HashMap::new();
    while let Some((request, frame)) = requests.recv().await {
        match request {
            HostRequest::Create(instance) => {
                let (sender, handover) = mpsc::channel(1);
                instances.insert(instance.id, sender);
                spawn_local(run_instance(broker.clone(), network.clone(), *instance, handover));
            }
            HostRequest::Connect(incoming) => drop(
                instances.get(&incoming.instance).map(|sender| sender.try_send((incoming.connection, frame))),
            ),
            HostRequest::Destroy(id) => drop(instances.remove(&id)),
            HostRequest::Ask { question, device } => {
                let (broker, network) = (broker.clone(), network.clone());
                spawn_local(async move {
                    broker
                        .report_status(HostStatus::Answered(question, query_network(&network, device).await))
                });
            }
            HostRequest::Exit => return,
            // `Destroy` follows the closing of an instance's only connection. The broker does not ping the gateway.
            HostRequest::Close(_) | HostRequest::Invoked { .. } | HostRequest::Ping => {}
        }
    }
}

/// Returns the cards of `device` as JSON, or the list of devices if it is `None`.
async fn query_network(network: &Rc<Network>, device: Option<String>) -> Result<String> {
    let Some(device) = device else {
        return network.discover_devices().await.map(|devices| serde_json::json!(devices).to_string());
    };
    let (_, cards) = Link::open(network, &device, &Opening::Cards).await?;
    String::from_utf8(cards.into()).or_internal(format_args!("decode the cards of device {device:?}"))
}

async fn run_instance(
    broker: Rc<Broker>,
    network: Rc<Network>,
    Instance { id, want, element, .. }: Instance,
    mut handover: Handover,
) {
    let opening = match want.parameter(AGENT_ID).and_then(|id| id.as_str()).map(str::to_owned) {
        Some(agent_id) => Opening::Agent { want, agent_id },
        None => Opening::Service(want),
    };
    match Link::open(&network, &element.device_id, &opening).await {
        Ok((mut link, descriptor)) => {
            broker.report_status(HostStatus::Created(id, Ok(String::from_utf8_lossy(&descriptor).into())));
            if let Err(error) = relay_connection(&broker, &mut link, &mut handover).await {
                // This also notifies a caller whose connection was never handed over.
                broker.report_status(HostStatus::Created(id, Err(error.clone())));
                link.abort(&error).await;
            }
        }
        Err(error) => broker.report_status(HostStatus::Created(id, Err(error))),
    }
    while handover.recv().await.is_some() {}
    broker.report_status(HostStatus::Destroyed(id));
}

async fn relay_connection(broker: &Broker, link: &mut Link, handover: &mut Handover) -> Result<()> {
    // An agent may send as soon as it has accepted.
    let mut early_packets = VecDeque::new();
    let (connection, mut frame) = loop {
        tokio::select! {
            connection_and_frame = handover.recv() => break connection_and_frame.ok_or_else(|| Error::internal("the caller has disconnected"))?,
            packet = link.receive_packet(), if early_packets.len() < MAX_PACKETS_IN_FLIGHT => early_packets.push_back(packet?),
        }
    };
    let mut relay = Relay::open(frame.take_fds()?, Side::Host)?;
    broker.report_status(HostStatus::Accepted(connection));
    let result = relay.run_until_end(link, early_packets, async { drop(handover.recv().await) }).await;
    // Only the other device's `End` confirms delivery, so after any failure a disconnect must fail too.
    let cause = result.clone().err().map(|error| Code::SendFailed.with_detail(error.detail));
    broker.report_status(HostStatus::Closed(connection, cause));
    result
}
