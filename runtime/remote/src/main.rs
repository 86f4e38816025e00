//! The gateway to other devices: a confined process that the broker starts, with their socket as its stdin.
//!
//! To its broker it is the host of outbound connections and the caller of inbound ones. In both roles it
//! holds one end of a channel, which it relays to a *link* with the other device's gateway.

mod broker;
mod inbound;
mod link;
mod nats;
mod network;
mod outbound;
mod packet;
mod readable;
mod relay;

use std::process::ExitCode;

use abilitykit::model::remote::{SETTINGS_VARIABLE, Settings};
use abilitykit::model::{OrInternal, Result};

fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .or_internal("start the async runtime");
    let Err(error) =
        runtime.and_then(|runtime| tokio::task::LocalSet::new().block_on(&runtime, run_gateway()))
    else {
        return ExitCode::SUCCESS;
    };
    eprintln!("{}", error.detail);
    ExitCode::FAILURE
}

async fn run_gateway() -> Result<()> {
    let settings = std::env::var(SETTINGS_VARIABLE).or_internal(format_args!("read {SETTINGS_VARIABLE}"))?;
    let settings: Settings =
        serde_json::from_str(&settings).or_internal(format_args!("parse {SETTINGS_VARIABLE}"))?;
    // Without a default, rustls panics if any crate in the build enables a second provider.
    let _ = async_nats::rustls::crypto::aws_lc_rs::default_provider().install_default();
    let (broker, host_requests) = broker::Broker::connect()?;
    let (network, incoming_links) = network::Network::start(settings).await?;
    tokio::task::spawn_local(inbound::serve_links(broker.clone(), incoming_links));
    outbound::serve_requests(broker, network, host_requests).await;
    Ok(())
}
