//! The gateway's connections to its agents.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use abilitykit::client::{Connected, Connection, ConnectionEvent, ConnectionListener, Handle, Reply, lock};
use abilitykit::model::want::Want;
use abilitykit::model::{Code, OrInternal, Result};
use abilitykit::wire::protocol::InstanceKind;
use abilitykit_cli::protocol_detector::{Protocol, ProtocolDetector};
use tokio::sync::{mpsc, oneshot};

use super::Gateway;
use super::execution::Tenant;

const IDLE_CHECK_INTERVAL: Duration = Duration::from_mins(5);

/// A tenant's A2A tasks share one, and each plain-text task has its own. It disconnects when dropped.
pub struct Link {
    connection: Arc<Connection>,
    pub detector: Arc<ProtocolDetector>,
}

pub enum LinkEvent {
    Text(String),
    A2aResponse,
    Disconnected,
}

impl Drop for Link {
    fn drop(&mut self) {
        let _ = self.connection.disconnect(Reply::ignored());
    }
}

impl Link {
    /// `events` is dropped if it overflows. At `agents.max_connections` it closes the idle links and tries again.
    pub async fn connect(
        gateway: &Gateway,
        tenant: &Arc<Tenant>,
        protocol: Option<Protocol>,
        events: Option<mpsc::Sender<LinkEvent>>,
    ) -> Result<Link> {
        let result = match Link::connect_once(gateway, tenant, protocol, events.clone()).await {
            Err(error) if error.code == Code::TooManyConnections => {
                disconnect_idle_links(gateway).await;
                Link::connect_once(gateway, tenant, protocol, events).await
            }
            result => result,
        };
        // The cause may be the agent's stack trace, and the client may be on another machine.
        result.map_err(|error| {
            let agent_id = tenant.card.agent_id();
            eprintln!("cannot connect to agent {agent_id:?}: {error}");
            let code = error.code as i32;
            error
                .code
                .with_detail(format!("cannot connect to the agent ({code}); the server's log has the cause"))
        })
    }

    async fn connect_once(
        gateway: &Gateway,
        tenant: &Arc<Tenant>,
        protocol: Option<Protocol>,
        events: Option<mpsc::Sender<LinkEvent>>,
    ) -> Result<Link> {
        /// The broker shares a connection between calls with the same callback id.
        static NEXT_CALLBACK_ID: AtomicU64 = AtomicU64::new(1);
        let card = &tenant.card;
        let (bundle_name, ability_name) = (Some(card.bundle_name().into()), Some(card.ability_name().into()));
        let want = Want { bundle_name, ability_name, ..Want::default() };
        let detector = ProtocolDetector::new(&gateway.client, card.agent_id(), protocol, false);
        let listener = create_listener(tenant.clone(), detector.clone(), events);
        let (reply, result) = create_reply();
        let reply = reply.map(|Connected { proxy, .. }| {
            Ok(Link { connection: Connection::get(proxy, InstanceKind::Agent)?, detector })
        });
        let callback_id = NEXT_CALLBACK_ID.fetch_add(1, Relaxed);
        gateway.client.connect_agent(want, card.agent_id().into(), callback_id, listener, reply)?;
        result.await
    }

    pub fn get_proxy(&self) -> Handle {
        self.connection.handle
    }

    pub fn is_closed(&self) -> bool {
        self.detector.session.is_closed()
    }
}

fn create_listener(
    tenant: Arc<Tenant>,
    detector: Arc<ProtocolDetector>,
    mut events: Option<mpsc::Sender<LinkEvent>>,
) -> ConnectionListener {
    Box::new(move |_, event| {
        let event = match event {
            ConnectionEvent::Data(text) if detector.handle_data(text.as_str()) => LinkEvent::A2aResponse,
            ConnectionEvent::Data(text) => LinkEvent::Text(text.as_str().into()),
            ConnectionEvent::Auth(_) => return,
            _ => {
                detector.session.handle_disconnect();
                if tenant
                    .link
                    .try_lock()
                    .is_ok_and(|mut slot| slot.take_if(|link| link.is_closed()).is_some())
                {
                    lock(&tenant.tasks)
                        .fail_interrupted_tasks("the agent disconnected while the task needed input");
                }
                LinkEvent::Disconnected
            }
        };
        events.take_if(|sender| sender.try_send(event).is_err());
    })
}

/// Lets the broker stop the agents that are not in use.
pub async fn close_idle_links(gateway: Arc<Gateway>) {
    loop {
        tokio::time::sleep(IDLE_CHECK_INTERVAL).await;
        disconnect_idle_links(&gateway).await;
    }
}

async fn disconnect_idle_links(gateway: &Gateway) {
    for agent in &gateway.agents {
        for tenant in &agent.tenants {
            let is_idle = lock(&tenant.tasks).count_open_tasks() == 0;
            let Some(link) = tenant.link.try_lock().ok().and_then(|mut slot| slot.take_if(|_| is_idle))
            else {
                continue;
            };
            let (reply, result) = create_reply();
            if link.connection.disconnect(reply).is_ok() {
                let _ = result.await;
            }
        }
    }
}

pub fn create_reply<T: Send + 'static>() -> (Reply<T>, impl Future<Output = Result<T>>) {
    let (sender, receiver) = oneshot::channel();
    (Reply::new(move |result| drop(sender.send(result))), async {
        receiver.await.or_internal("wait for the agent")?
    })
}
