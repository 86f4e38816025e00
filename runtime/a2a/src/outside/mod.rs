//! An A2A agent elsewhere, as a local app. `register` installs the app, and the broker runs `relay` as its agent, in
//! the same sandbox as any app that may use the network.

pub mod register;
pub mod relay;

use std::time::Duration;

use abilitykit::model::{Error, Result};
use ureq::tls::{RootCerts, TlsConfig};
use url::{Host, Url};

/// The app's variable that holds the bearer token.
const TOKEN_VARIABLE: &str = "A2A_TOKEN";
/// The app's file that holds the URL of the JSON-RPC interface.
const ENDPOINT_FILE: &str = "endpoint.txt";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|cause| Error::invalid(format!("{text:?} is not a URL: {cause}")))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::invalid("the URL must not contain credentials; use --token-file"));
    }
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => Err(Error::invalid(format!("{url} must be https, or http on loopback"))),
    }
}

/// It follows no redirect, so a token and a message reach `url`'s origin only.
fn create_http_agent(url: &Url) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_TIMEOUT));
    if is_loopback(url) { config.proxy(None) } else { config }.build().into()
}
