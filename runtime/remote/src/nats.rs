//! The options of a connection to the NATS server, and the errors of an attempt.

use std::time::Duration;

use abilitykit::model::remote::Settings;
use abilitykit::model::{Code, Error, OrInternal, Result};
use async_nats::{ConnectError, ConnectErrorKind, ConnectOptions, ServerAddr};

/// The client closes a connection at the third interval without a pong. That is how a half-open connection is
/// detected, as after a suspend or a change of address.
const SERVER_PING_INTERVAL: Duration = Duration::from_secs(4);

pub async fn create_connect_options(settings: &Settings, address: &ServerAddr) -> Result<ConnectOptions> {
    let mut options = ConnectOptions::new()
        .name(format!("abilitykit {}", settings.device))
        .require_tls(requires_tls(address))
        // A cluster's other members may be off loopback, where the connection would lack TLS.
        .ignore_discovered_servers()
        .no_echo()
        .ping_interval(SERVER_PING_INTERVAL)
        // The client reports the errors of its own reconnection attempts only as text, so the gateway makes them.
        // One is the minimum, as zero means unlimited.
        .max_reconnects(1);
    let user = settings.user.as_deref().or(address.username());
    if let Some((user, password)) = user.zip(settings.password.as_deref().or(address.password())) {
        options = options.user_and_password(user.into(), password.into());
    }
    if let Some(file) = &settings.credentials {
        let description = format!("read remote.credentials {}", file.display());
        options = options.credentials_file(file).await.or_internal(description)?;
    }
    if let Some(file) = &settings.ca {
        options = options.add_root_certificates(file.clone());
    }
    if let Some((cert, key)) = settings.cert.clone().zip(settings.key.clone()) {
        options = options.add_client_certificate(cert, key);
    }
    Ok(options)
}

fn requires_tls(address: &ServerAddr) -> bool {
    let host = address.host().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    !is_loopback || address.tls_required()
}

pub fn convert_connect_error(error: &ConnectError, address: &ServerAddr) -> Error {
    // The cause may quote a line from the server.
    let cause = error.to_string().replace(char::is_control, " ");
    match error.kind() {
        ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication => {
            create_rejection_error(&cause)
        }
        // A handshake that fails after it has begun is an I/O error.
        ConnectErrorKind::Tls | ConnectErrorKind::Io if requires_tls(address) => Error::internal(format!(
            "the NATS server is unreachable, or TLS with it failed; check that remote.ca trusts its certificate, \
             and that the certificate names the host of remote.server: {cause}"
        )),
        _ => Error::internal(format!("the NATS server is unreachable: {cause}")),
    }
}

pub fn create_rejection_error(cause: &dyn std::fmt::Display) -> Error {
    Code::PermissionDenied
        .with_detail(format!("the NATS server rejects these credentials for this device: {cause}"))
}
