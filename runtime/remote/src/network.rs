//! Keeps a connection to the NATS server, and routes each packet to its link.
//!
//! Every packet goes to the subject `abilitykit.TO.FROM`. The server lets a device publish only with its own
//! id as FROM, so the subject, and nothing in the packet, identifies the sender.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use abilitykit::model::remote::Settings;
use abilitykit::model::{Code, Error, OrInternal, Result};
use async_nats::{Client, ConnectOptions, Event, Message, ServerAddr, Subject};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::{mpsc, watch};

use crate::nats::{convert_connect_error, create_connect_options, create_rejection_error};
use crate::packet::{MAX_PACKETS_IN_FLIGHT, PEER_TIMEOUT, Packet, PacketKind};

/// As TO, it reaches every device. It is not a valid device id.
const BROADCAST_ADDRESS: &str = "_all";
const DISCOVERY_TIMEOUT: Duration = Duration::from_millis(300);
const RECONNECT_DELAY_STEP: Duration = Duration::from_millis(250);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(2);
const MAX_LINKS_PER_PEER: usize = 4096;

/// A link's entry in the routing table, which is removed on drop.
pub struct Route {
    pub network: Rc<Network>,
    /// The connection that the link was opened on. A link never continues on a later one.
    pub client: Client,
    pub peer: String,
    pub link_id: u64,
    pub inbox: mpsc::UnboundedReceiver<Result<Packet>>,
}

/// Links that peers have opened, each with the body of its `Open` packet.
pub type IncomingLinks = mpsc::UnboundedReceiver<(Route, Bytes)>;

type InboxSender = mpsc::UnboundedSender<Result<Packet>>;

pub struct Network {
    settings: Settings,
    /// The current connection, or why there is none.
    connection: watch::Sender<Result<Client>>,
    /// By peer and link id.
    routes: RefCell<HashMap<String, HashMap<u64, InboxSender>>>,
    incoming_links: mpsc::UnboundedSender<(Route, Bytes)>,
    /// When each device last responded to a discovery request.
    discovery_times: RefCell<HashMap<String, Instant>>,
    /// The last operation that the server rejected without closing the connection.
    last_rejection: RefCell<Option<(Instant, Error)>>,
    has_received_message: Cell<bool>,
}

impl Network {
    pub async fn start(settings: Settings) -> Result<(Rc<Network>, IncomingLinks)> {
        let address: ServerAddr = settings.server.parse().or_internal("parse remote.server")?;
        let options = create_connect_options(&settings, &address)
            .await?
            // The client drops what exceeds it. The links' windows bound the backlog, and memory is allocated on demand.
            .subscription_capacity(MAX_LINKS_PER_PEER * MAX_PACKETS_IN_FLIGHT);
        let (sender, incoming_links) = mpsc::unbounded_channel();
        let network = Rc::new(Network {
            settings,
            connection: watch::Sender::new(Err(Error::internal("the NATS server has not responded"))),
            routes: RefCell::default(),
            incoming_links: sender,
            discovery_times: RefCell::default(),
            last_rejection: RefCell::default(),
            has_received_message: Cell::default(),
        });
        tokio::task::spawn_local(network.clone().maintain_connection(options, address));
        Ok((network, incoming_links))
    }

    async fn maintain_connection(self: Rc<Self>, options: ConnectOptions, address: ServerAddr) {
        let mut delay = Duration::ZERO;
        loop {
            let start_time = Instant::now();
            let Err(error) = self.serve_connection(options.clone(), &address).await;
            if self.connection.borrow().as_ref().err() != Some(&error) {
                eprintln!("{}", error.detail);
            }
            // Core NATS drops what is published meanwhile, so no link can continue.
            self.fail_links(None, &error);
            let was_connected = self.connection.send_replace(Err(error)).is_ok();
            let was_stable = was_connected && start_time.elapsed() > MAX_RECONNECT_DELAY;
            delay = if was_stable {
                Duration::ZERO
            } else {
                MAX_RECONNECT_DELAY.min(delay + RECONNECT_DELAY_STEP)
            };
            tokio::time::sleep(delay).await;
        }
    }

    /// Connects, and routes packets until the connection fails.
    async fn serve_connection(
        self: &Rc<Self>,
        options: ConnectOptions,
        address: &ServerAddr,
    ) -> Result<std::convert::Infallible> {
        let (event_sender, mut events) = mpsc::unbounded_channel();
        let options = options.event_callback(move |event| {
            let _ = event_sender.send(event);
            async {}
        });
        let client =
            options.connect(address).await.map_err(|error| convert_connect_error(&error, address))?;
        let subscribe = async |recipient: &str| {
            client.subscribe(format!("abilitykit.{recipient}.*")).await.or_internal("subscribe to NATS")
        };
        let mut messages = futures_util::stream::select(
            subscribe(&self.settings.device).await?,
            subscribe(BROADCAST_ADDRESS).await?,
        );
        self.last_rejection.take();
        self.has_received_message.set(false);
        drop(self.connection.send_replace(Ok(client.clone())));
        eprintln!("connected to the NATS server");

        let route_messages = async {
            while let Some(message) = messages.next().await {
                self.route_packet(&client, message).await;
            }
        };
        let handle_events = async {
            while let Some(event) = events.recv().await {
                match event {
                    Event::Connected => {}
                    Event::Disconnected | Event::Closed => return,
                    Event::ServerError(cause) => {
                        eprintln!("NATS: {cause}");
                        self.last_rejection.replace(Some((Instant::now(), create_rejection_error(&cause))));
                    }
                    event => eprintln!("NATS: {event}"),
                }
            }
        };
        tokio::select! {
            () = route_messages => {}
            () = handle_events => {}
        }
        Err(Error::internal("the connection to the NATS server was lost"))
    }

    pub fn format_outbound_subject(&self, recipient: &str) -> Subject {
        format!("abilitykit.{recipient}.{}", self.settings.device).into()
    }

    /// As a reply subject, it receives the server's notice that `peer` is not subscribed.
    pub fn format_inbound_subject(&self, peer: &str) -> Subject {
        format!("abilitykit.{}.{peer}", self.settings.device).into()
    }

    async fn route_packet(self: &Rc<Self>, client: &Client, message: Message) {
        self.has_received_message.set(true);
        let peer = message.subject.rsplit('.').next().unwrap_or_default();
        if message.status == Some(async_nats::StatusCode::NO_RESPONDERS) {
            return self.fail_links(Some(peer), &Error::internal(format!("device {peer:?} is not online")));
        }
        let Some(packet) = Packet::decode(message.payload.clone()) else { return };
        let (link_id, is_served) = (packet.link_id, self.settings.serve.contains_key(peer));
        if let Some(inbox) = self.routes.borrow().get(peer).and_then(|links| links.get(&link_id)) {
            return drop(inbox.send(Ok(packet)));
        }
        let has_capacity =
            self.routes.borrow().get(peer).is_none_or(|links| links.len() < MAX_LINKS_PER_PEER);
        let device = &self.settings.device;
        let reject = |error| Packet::from_error(link_id, &error);
        let response = match packet.kind {
            PacketKind::Open if is_served && has_capacity => {
                return drop(
                    self.incoming_links.send((self.add_route(client.clone(), peer, link_id), packet.body)),
                );
            }
            PacketKind::Open if is_served => reject(Code::TooManyConnections.with_detail(format!(
                "device {device:?} has {MAX_LINKS_PER_PEER} connections from {peer:?}"
            ))),
            PacketKind::Open => reject(
                Code::PermissionDenied
                    .with_detail(format!("device {device:?} does not list {peer:?} in [remote.serve]")),
            ),
            // The link predates a restart of this gateway, or has failed here.
            PacketKind::Ping if is_served => {
                reject(Error::internal(format!("device {device:?} has lost the connection")))
            }
            PacketKind::DiscoveryRequest if is_served => Packet::without_link(PacketKind::DiscoveryResponse),
            PacketKind::DiscoveryResponse => {
                return self.discovery_times.borrow_mut().extend([(peer.into(), Instant::now())]);
            }
            _ => return,
        };
        // The peer's timeout covers the loss of this response.
        let _ = client.publish(self.format_outbound_subject(peer), response.encode()).await;
    }

    pub fn add_route(self: &Rc<Self>, client: Client, peer: &str, link_id: u64) -> Route {
        let (sender, inbox) = mpsc::unbounded_channel();
        self.routes.borrow_mut().entry(peer.into()).or_default().insert(link_id, sender);
        Route { network: self.clone(), client, peer: peer.into(), link_id, inbox }
    }

    /// Fails the links to `peer`, or all links.
    fn fail_links(&self, peer: Option<&str>, error: &Error) {
        let routes = self.routes.borrow();
        let affected = routes.iter().filter(|(name, _)| peer.is_none_or(|peer| peer == *name));
        affected.flat_map(|(_, links)| links.values()).for_each(|inbox| drop(inbox.send(Err(error.clone()))));
    }

    /// The server's rejection that explains why a request published at `request_time` has had no response.
    ///
    /// NATS reports a denied publish or subscription without a request id, so it is matched by time. One that is
    /// older than the request counts only if no message has ever arrived, as with a denied subscription.
    pub fn find_rejection(&self, request_time: Instant) -> Option<Error> {
        let (time, error) = self.last_rejection.borrow().clone()?;
        (time >= request_time || !self.has_received_message.get()).then_some(error)
    }

    /// Waits up to `PEER_TIMEOUT` for a connection, unless the server has rejected the credentials.
    pub async fn wait_for_connection(&self) -> Result<Client> {
        let is_final = |connection: &Result<Client>| {
            connection.as_ref().err().is_none_or(|error| error.code == Code::PermissionDenied)
        };
        let _ = tokio::time::timeout(PEER_TIMEOUT, self.connection.subscribe().wait_for(is_final)).await;
        self.connection.borrow().clone()
    }

    /// Lists the devices that serve this one.
    pub async fn discover_devices(&self) -> Result<BTreeSet<String>> {
        let client = self.wait_for_connection().await?;
        let start_time = Instant::now();
        // A concurrent discovery may still need the recent responses.
        self.discovery_times.borrow_mut().retain(|_, time| time.elapsed() < PEER_TIMEOUT);
        let request = Packet::without_link(PacketKind::DiscoveryRequest).encode();
        client
            .publish(self.format_outbound_subject(BROADCAST_ADDRESS), request)
            .await
            .or_internal("publish to NATS")?;
        tokio::time::sleep(DISCOVERY_TIMEOUT).await;
        self.connection.borrow().as_ref().map_err(Error::clone)?;
        let times = self.discovery_times.borrow();
        let devices: BTreeSet<_> =
            times.iter().filter(|(_, time)| **time >= start_time).map(|(peer, _)| peer.clone()).collect();
        self.find_rejection(start_time).filter(|_| devices.is_empty()).map_or(Ok(devices), Err)
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        let mut routes = self.network.routes.borrow_mut();
        if let Some(links) = routes.get_mut(&self.peer) {
            links.remove(&self.link_id);
            if links.is_empty() {
                routes.remove(&self.peer);
            }
        }
    }
}
