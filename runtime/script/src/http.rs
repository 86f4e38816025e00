//! The requests of `@ohos.net.http`, each on a thread of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{ErrorKind, Read};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use abilitykit::model::OrInternal;
use rquickjs::TypedArray;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::config::Config;
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Body, Error};
use url::Url;

use crate::cookies::Cookies;
use crate::engine::Engine;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    url: String,
    method: String,
    headers: BTreeMap<String, String>,
    /// In milliseconds; 0 disables the timeout.
    connect_timeout: u64,
    read_timeout: u64,
    max_limit: u64,
    max_redirects: u32,
    #[serde(skip)]
    redirect_count: u32,
    using_proxy: bool,
}

impl Request {
    fn send_once(
        &self,
        agent: &Agent,
        cookie: Option<&String>,
        mut body: Option<&[u8]>,
        started: Instant,
    ) -> Result<Response<Body>, Error> {
        let to_timeout =
            |milliseconds| Some(Duration::from_millis(milliseconds)).filter(|timeout| !timeout.is_zero());
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value));
        let headers =
            headers.filter(|(name, _)| *name != "cookie").chain(cookie.map(|value| ("cookie", value)));
        let builder = ureq::http::Request::builder().method(self.method.as_str()).uri(&self.url);
        let builder = headers.fold(builder, |builder, (name, value)| builder.header(name, value.as_bytes()));
        let mut empty_body = ();
        let content =
            body.as_mut().map_or(ureq::AsSendBody::as_body(&mut empty_body), ureq::AsSendBody::as_body);
        let configured = agent.configure_request(builder.body(content)?).max_redirects(0);
        let configured = if self.using_proxy { configured } else { configured.proxy(None) };
        let remaining =
            to_timeout(self.read_timeout).map(|timeout| timeout.saturating_sub(started.elapsed()));
        agent.run(
            configured.timeout_connect(to_timeout(self.connect_timeout)).timeout_global(remaining).build(),
        )
    }

    /// A server may close a pooled connection at the moment that it is reused.
    fn is_retryable(&self, error: &Error) -> bool {
        use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        ["GET", "HEAD", "OPTIONS"].contains(&self.method.as_str())
            && matches!(error, Error::Io(cause) if matches!(cause.kind(), BrokenPipe | ConnectionReset | UnexpectedEof))
    }

    /// Updates the request if `response` is a redirect. The rules are libcurl's: ureq's own
    /// neither send a body again nor keep credentials within an origin.
    fn follow_redirect(
        &mut self,
        from: &Url,
        response: &Response<Body>,
        body: &mut Option<Vec<u8>>,
    ) -> Result<bool, Error> {
        let status = response.status().as_u16();
        let location = response.headers().get("location").filter(|_| matches!(status, 301..=303 | 307 | 308));
        let Some(location) = location.filter(|_| self.max_redirects > 0) else { return Ok(false) };
        self.redirect_count += 1;
        if self.redirect_count > self.max_redirects {
            return Err(Error::TooManyRedirects);
        }
        let to = from.join(&String::from_utf8_lossy(location.as_bytes())).map_err(convert_url_error)?;
        let mut drop_headers = |names: &[&str]| {
            self.headers.retain(|name, _| !names.iter().any(|dropped| dropped.eq_ignore_ascii_case(name)))
        };
        if to.origin() != from.origin() {
            drop_headers(&["authorization", "cookie", "host"]);
        }
        if (status == 303 && self.method != "HEAD") || (status < 303 && self.method == "POST") {
            drop_headers(&["content-length", "content-type"]);
            (self.method, *body) = ("GET".into(), None);
        }
        self.url = to.into();
        Ok(true)
    }
}

/// Each agent has its own connection pool.
fn create_agent() -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .build();
    let config =
        Agent::config_builder().tls_config(tls).http_status_as_error(false).allow_non_standard_methods(true);
    Agent::with_parts(config.build(), DefaultConnector::default(), HostResolver)
}

/// Reports a failed lookup as `HostNotFound`. ureq's resolver reports it as an I/O error without a kind.
#[derive(Debug)]
struct HostResolver;

impl Resolver for HostResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        DefaultResolver::default().resolve(uri, config, timeout).map_err(|error| match error {
            Error::Io(cause) if cause.raw_os_error().is_none() => Error::HostNotFound,
            other => other,
        })
    }
}

fn convert_url_error(cause: url::ParseError) -> Error {
    Error::BadUri(cause.to_string())
}

/// Calls the `onResponse` hook later, with the status and headers or the error as JSON, and the body. Returns
/// false if the thread cannot be started.
pub fn start_request(engine: &Engine, id: u32, request: String, body: Option<Vec<u8>>) -> bool {
    let deliver_response = move |result: abilitykit::model::Result<(Value, Vec<u8>)>| {
        let (Some(engine), Ok((head, body))) = (Engine::get_current(), result) else { return };
        engine.run_turn(|ctx| {
            engine.call_hook(
                ctx,
                "onResponse",
                (id, head.to_string(), TypedArray::<u8>::new_copy(ctx.clone(), body)?),
            )
        });
    };
    let started = engine.client.start_async(deliver_response, |reply| {
        let to_error_response =
            |(code, detail): (u32, String)| (json!({ "code": code, "detail": detail }), Vec::new());
        let run_request =
            move || reply.send(Ok(fetch_response(&request, body).unwrap_or_else(to_error_response)));
        std::thread::Builder::new().spawn(run_request).map(drop).or_internal("start a thread")
    });
    started.is_ok()
}

fn fetch_response(request: &str, body: Option<Vec<u8>>) -> Result<(Value, Vec<u8>), (u32, String)> {
    // Checked first, because without a network the name lookup would fail with a less useful error.
    if rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::STREAM, None).err()
        == Some(rustix::io::Errno::ACCESS)
    {
        return Err((
            201,
            "the app lacks ohos.permission.INTERNET; request it in module.json5 and install again, or run \
             `abilitykit grant BUNDLE INTERNET`; tests need `abilitykit test --network`"
                .into(),
        ));
    }
    let request: Request = serde_json::from_str(request).map_err(|cause| (401, cause.to_string()))?;
    // The path and the query may hold a secret, and an error is often logged.
    let host = Url::parse(&request.url).ok().and_then(|url| url.host_str().map(|host| format!("{host}: ")));
    send_with_redirects(&request, body)
        .map_err(|error| (get_error_code(&error), format!("{}{error}", host.unwrap_or_default())))
}

fn send_with_redirects(request: &Request, mut body: Option<Vec<u8>>) -> Result<(Value, Vec<u8>), Error> {
    static AGENT: LazyLock<Agent> = LazyLock::new(create_agent);
    let (started, mut request, mut cookies) = (Instant::now(), request.clone(), Cookies::default());
    let mut response = loop {
        let url = Url::parse(&request.url).map_err(convert_url_error)?;
        // libcurl resolves `..`, and otherwise sends the URL unchanged.
        if request
            .url
            .split('?')
            .take(1)
            .flat_map(|path| path.split('/'))
            .any(|segment| matches!(segment, "." | ".."))
        {
            request.url = url.to_string();
        }
        let cookie = cookies.format_header(&url, request.headers.get("cookie"));
        let try_send = |agent: &Agent| request.send_once(agent, cookie.as_ref(), body.as_deref(), started);
        let response = try_send(&AGENT).or_else(|error| {
            if request.is_retryable(&error) { try_send(&create_agent()) } else { Err(error) }
        })?;
        cookies.store_cookies(&url, response.headers());
        if !request.follow_redirect(&url, &response, &mut body)? {
            break response;
        }
    };

    let headers = response
        .headers()
        .iter()
        .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())));
    let head = json!({ "status": response.status().as_u16(), "headers": headers.collect::<Vec<_>>(), "cookies": cookies.format_netscape_list() });
    // `max_limit` applies to the decompressed body.
    let mut content = Vec::new();
    let mut reader = response.body_mut().as_reader().take(request.max_limit + 1);
    reader.read_to_end(&mut content).map_err(|cause| match cause.kind() {
        ErrorKind::UnexpectedEof => Error::Other(Box::new(TruncatedBody)),
        _ => cause.into(),
    })?;
    if content.len() as u64 > request.max_limit {
        Err(Error::BodyExceedsLimit(request.max_limit))
    } else {
        Ok((head, content))
    }
}

#[derive(Debug)]
struct TruncatedBody;

impl fmt::Display for TruncatedBody {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the connection closed before the end of the response body")
    }
}

impl std::error::Error for TruncatedBody {}

fn find_tls_error(error: &Error) -> Option<&rustls::Error> {
    match error {
        Error::Rustls(cause) => Some(cause),
        Error::Io(cause) => cause.get_ref()?.downcast_ref(),
        _ => None,
    }
}

/// The platform verifier reports an empty trust store as `General`.
fn is_certificate_error(error: &rustls::Error) -> bool {
    use rustls::Error::{General, InvalidCertificate, NoCertificatesPresented};
    matches!(error, InvalidCertificate(_) | NoCertificatesPresented | General(_))
}

/// OpenHarmony's codes are libcurl's, plus 2300000.
fn get_error_code(error: &Error) -> u32 {
    let curl_code = match error {
        Error::BadUri(_) | Error::Http(_) => 3,
        Error::HostNotFound => 6,
        Error::ConnectionFailed => 7,
        Error::Io(cause)
            if matches!(
                cause.kind(),
                ErrorKind::ConnectionRefused | ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable
            ) =>
        {
            7
        }
        Error::Protocol(_) => 8,
        Error::Other(cause) if cause.is::<TruncatedBody>() => 18,
        Error::Timeout(_) => 28,
        Error::TooManyRedirects => 47,
        _ if find_tls_error(error).is_some_and(is_certificate_error) => 60,
        Error::Io(_) => 56,
        Error::BodyExceedsLimit(_) => 63,
        _ => 999,
    };
    2_300_000 + curl_code
}
