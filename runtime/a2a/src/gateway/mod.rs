//! `abilitykit a2a serve`: local agents over standard A2A.
//!
//! A request passes through `listener`, `access`, `routes` and `methods`. Each pair of a client and an agent is a
//! `Tenant`, with its own tasks and its own connection, so no lookup can reach another client's data.

mod access;
mod busy_poll;
mod card;
mod dispatcher;
mod execution;
mod link;
mod listener;
mod methods;
mod routes;
mod stream;
mod tasks;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use abilitykit::client::Client;
use abilitykit::model::card::Card;
use abilitykit::model::{Code, Error, OrInternal, Result};
use abilitykit_cli::a2a_source::is_a2a_server;
use abilitykit_cli::protocol_detector::Protocol;
use serde_json::json;

use self::access::AccessPolicy;
use self::busy_poll::BusyPoller;
use self::execution::Tenant;

#[derive(clap::Args)]
pub struct ServeOptions {
    /// The agents to serve, each as AGENT_ID or BUNDLE/AGENT_ID; the first is also served at the root
    #[arg(required = true, value_name = "AGENT")]
    agents: Vec<String>,
    /// The address to listen on; port 0 picks a free one. One that is not loopback needs TLS
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:41241")]
    listen: SocketAddr,
    /// Bearer tokens, one to a line and one for each client; by default one is generated and printed
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Require no token, on loopback only: every user of this machine can then call the agents
    #[arg(long, conflicts_with = "token_file")]
    no_auth: bool,
    /// The certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Accept this name in the Host header too
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// The requests that each client may make in a second
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// What the agents speak; by default their source, or the response to a client's first message, decides
    #[arg(long)]
    protocol: Option<Protocol>,
    /// A plain-text agent's answer ends after this much silence
    #[arg(long, value_name = "MS", default_value_t = 2000)]
    quiet_ms: u32,
}

pub struct Gateway {
    client: Arc<Client>,
    access: AccessPolicy,
    scheme: &'static str,
    quiet_period: Duration,
    agents: Vec<ServedAgent>,
    poller: BusyPoller,
}

struct ServedAgent {
    card: Arc<Card>,
    /// One for each client.
    tenants: Vec<Arc<Tenant>>,
}

pub fn run_gateway(client: Arc<Client>, options: ServeOptions, as_json: bool) -> Result<()> {
    let (access, generated_token) = AccessPolicy::new(&options)?;
    let tls = options.tls_cert.as_deref().zip(options.tls_key.as_deref());
    let acceptor = tls.map(|(chain, key)| listener::create_acceptor(chain, key)).transpose()?;
    let create_agent = |card: Card| {
        let find_protocol =
            || is_a2a_server(&client, card.bundle_name(), card.agent_id()).then_some(Protocol::A2a);
        let protocol = options.protocol.or_else(find_protocol);
        let card = Arc::new(card);
        let tenants = (0..access.count_clients()).map(|_| Tenant::new(card.clone(), protocol)).collect();
        ServedAgent { card, tenants }
    };
    let agents = find_cards(&client, &options.agents)?.into_iter().map(create_agent).collect();
    let scheme = if acceptor.is_some() { "https" } else { "http" };
    let quiet_period = Duration::from_millis(options.quiet_ms.into());
    let gateway =
        Arc::new(Gateway { client, access, scheme, quiet_period, agents, poller: BusyPoller::default() });

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .or_internal("start the runtime")?;
    runtime.block_on(async {
        let socket = tokio::net::TcpListener::bind(options.listen).await;
        let socket = socket.or_internal(format_args!("listen on {}", options.listen))?;
        let address = socket.local_addr().or_internal("read the listening address")?;
        let host =
            options.host.first().map_or(address.to_string(), |name| format!("{name}:{}", address.port()));
        gateway.print_summary(&host, generated_token, as_json);
        tokio::spawn(link::close_idle_links(gateway.clone()));
        tokio::spawn(listener::accept_connections(gateway.clone(), socket, acceptor));
        let polled_gateway = gateway.clone();
        tokio::spawn(async move { polled_gateway.poller.poll_after_activity().await });
        let dispatcher = tokio::spawn(async move { dispatcher::dispatch_callbacks(&gateway).await });
        dispatcher.await.or_internal("run the callbacks")?
    })
}

impl Gateway {
    fn format_agent_url(&self, host: &str, card: &Card) -> String {
        const RESERVED: &percent_encoding::AsciiSet =
            &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        format!(
            "{}://{host}/agents/{}",
            self.scheme,
            percent_encoding::utf8_percent_encode(card.agent_id(), RESERVED)
        )
    }

    fn print_summary(&self, host: &str, token: Option<String>, as_json: bool) {
        let urls: Vec<_> =
            self.agents.iter().map(|agent| self.format_agent_url(host, &agent.card) + "/").collect();
        if as_json {
            return println!(
                "{}",
                json!({ "url": format!("{}://{host}", self.scheme), "agents": urls, "token": token })
            );
        }
        urls.iter().for_each(|url| println!("Serving {url}"));
        if let Some(token) = token {
            println!("Bearer token: {token}");
        }
    }
}

fn find_cards(client: &Client, names: &[String]) -> Result<Vec<Card>> {
    let cards = client.wait(|reply| client.get_all_agent_cards(None, reply))?;
    let cards = cards.iter().map(|json| serde_json::from_str(json.get()).or_internal("read a card"));
    let cards: Vec<Card> = cards.collect::<Result<_>>()?;
    let mut selected: Vec<Card> = Vec::new();
    for name in names {
        let has_name = |card: &&Card| {
            card.agent_id() == name || format!("{}/{}", card.bundle_name(), card.agent_id()) == *name
        };
        let card = match cards.iter().filter(has_name).collect::<Vec<_>>()[..] {
            [card] => card,
            [] => {
                return Err(Code::AgentNotFound
                    .with_detail(format!("there is no agent {name:?}; `abilitykit cards` lists them")));
            }
            _ => {
                return Err(Error::invalid(format!("several apps have agent {name:?}; write BUNDLE/{name}")));
            }
        };
        if selected.iter().any(|other| other.agent_id() == card.agent_id()) {
            return Err(Error::invalid(format!("agent id {:?} is listed twice", card.agent_id())));
        }
        selected.push(card.clone());
    }
    Ok(selected)
}
