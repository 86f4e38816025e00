//! Accepts connections, and bounds what each can hold.

use std::convert::Infallible;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use abilitykit::model::{Error, OrInternal, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use super::{Gateway, routes};

/// Below the usual limit of 1,024 descriptors.
const MAX_CONNECTIONS: usize = 512;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For the TLS handshake, and for each request's headers, so also for an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// The kernel closes a connection whose peer accepts no data for this long.
const WRITE_TIMEOUT_MS: u32 = 30_000;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub fn create_acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(chain_file).and_then(Iterator::collect);
    let chain =
        chain.map_err(|cause| Error::invalid(format!("--tls-cert {}: {cause}", chain_file.display())))?;
    let key = PrivateKeyDer::from_pem_file(key_file);
    let key = key.map_err(|cause| Error::invalid(format!("--tls-key {}: {cause}", key_file.display())))?;
    let provider = CryptoProvider::get_default().expect("main installs it").clone();
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = builder.or_internal("configure TLS")?.with_no_client_auth().with_single_cert(chain, key);
    Ok(Arc::new(config.map_err(|cause| Error::invalid(format!("--tls-cert and --tls-key: {cause}")))?).into())
}

/// What a request can do to its connection.
#[derive(Default)]
pub struct ConnectionControl {
    pub is_authenticated: AtomicBool,
    /// Notifying it closes the connection.
    pub close: Notify,
}

pub async fn accept_connections(gateway: Arc<Gateway>, socket: TcpListener, acceptor: Option<TlsAcceptor>) {
    let mut connections = Vec::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // Running out of descriptors, or a peer's reset, does not last.
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        if !make_space(&mut connections)
            || stream.set_nodelay(true).is_err()
            || rustix::net::sockopt::set_tcp_user_timeout(&stream, WRITE_TIMEOUT_MS).is_err()
        {
            continue;
        }
        let (gateway, acceptor, control) =
            (gateway.clone(), acceptor.clone(), Arc::<ConnectionControl>::default());
        connections.push(Arc::downgrade(&control));
        tokio::spawn(async move {
            let serve = async {
                let Some(acceptor) = acceptor else {
                    return serve_connection(gateway, stream, &control).await;
                };
                if let Ok(Ok(stream)) = tokio::time::timeout(HEADER_TIMEOUT, acceptor.accept(stream)).await {
                    serve_connection(gateway, stream, &control).await;
                }
            };
            tokio::select! {
                () = serve => {}
                () = control.close.notified() => {}
            }
        });
    }
}

/// At the limit it closes the oldest connection that has shown no token, so that those cannot lock clients out.
/// Returns false if there is none.
fn make_space(connections: &mut Vec<Weak<ConnectionControl>>) -> bool {
    connections.retain(|control| control.strong_count() > 0);
    if connections.len() < MAX_CONNECTIONS {
        return true;
    }
    let is_anonymous = |control: &mut Weak<ConnectionControl>| {
        control.upgrade().is_some_and(|control| !control.is_authenticated.load(Relaxed))
    };
    let oldest = connections.extract_if(.., is_anonymous).next().and_then(|control| control.upgrade());
    oldest.inspect(|control| control.close.notify_one()).is_some()
}

async fn serve_connection(
    gateway: Arc<Gateway>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    control: &Arc<ConnectionControl>,
) {
    let service = service_fn(|request| {
        let response = routes::handle_request(gateway.clone(), request, control.clone());
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}
