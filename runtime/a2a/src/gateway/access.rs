//! Who may make a request: the `Host`, `Origin` and `Authorization` headers, and each client's rate.

use std::sync::Mutex;
use std::time::Instant;

use abilitykit::client::a2a::create_uuid;
use abilitykit::client::lock;
use abilitykit::model::{Error, Result};
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::ServeOptions;

const MIN_TOKEN_BYTES: usize = 16;

#[derive(Debug, PartialEq)]
pub struct Refusal(pub StatusCode, pub String);

pub struct AccessPolicy {
    host_names: Vec<String>,
    /// Empty with `--no-auth`, where all callers are one client.
    tokens: Vec<String>,
    requests_per_second: f64,
    /// For each client: the requests that it may still make, and when that was computed.
    budgets: Mutex<Vec<(f64, Instant)>>,
}

impl AccessPolicy {
    /// Also returns the token, if it was generated.
    pub fn new(options: &ServeOptions) -> Result<(AccessPolicy, Option<String>)> {
        let ip = options.listen.ip();
        if !ip.is_loopback() && (options.tls_cert.is_none() || options.no_auth) {
            return Err(Error::invalid(format!(
                "{ip} is not loopback, so it needs --tls-cert, --tls-key and a token"
            )));
        }
        if ip.is_unspecified() && options.host.is_empty() {
            return Err(Error::invalid(format!("--listen {ip} needs --host, the name that clients use")));
        }
        let generated_token = (options.token_file.is_none() && !options.no_auth).then(create_uuid);
        let tokens = match &options.token_file {
            Some(file) => crate::read_tokens(file)?,
            None => generated_token.iter().cloned().collect(),
        };
        if let Some(index) = tokens.iter().position(|token| token.len() < MIN_TOKEN_BYTES) {
            return Err(Error::invalid(format!(
                "token {} in --token-file is shorter than {MIN_TOKEN_BYTES} bytes",
                index + 1
            )));
        }
        let address = if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() };
        let host_names =
            [address, "localhost".into()].into_iter().chain(options.host.iter().cloned()).collect();
        let requests_per_second = options.rate.into();
        let budgets = Mutex::new(vec![(requests_per_second, Instant::now()); tokens.len().max(1)]);
        Ok((AccessPolicy { host_names, tokens, requests_per_second, budgets }, generated_token))
    }

    pub fn count_clients(&self) -> usize {
        self.tokens.len().max(1)
    }

    pub fn requires_token(&self) -> bool {
        !self.tokens.is_empty()
    }

    /// Returns the `Host` header. These checks keep web pages out, also after DNS rebinding.
    pub fn check_host<'a>(&self, headers: &'a HeaderMap, scheme: &str) -> Result<&'a str, Refusal> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let is_listed = |authority: Authority| {
            self.host_names.iter().any(|name| name.eq_ignore_ascii_case(authority.host()))
        };
        if host.contains('@') || !host.parse().is_ok_and(is_listed) {
            return Err(Refusal(
                StatusCode::FORBIDDEN,
                format!("Host {host:?} is not this server's; see --host"),
            ));
        }
        match headers.get(ORIGIN) {
            Some(origin) if *origin != format!("{scheme}://{host}") => {
                Err(Refusal(StatusCode::FORBIDDEN, format!("Origin {origin:?} is not this server's")))
            }
            _ => Ok(host),
        }
    }

    /// Returns the client's index, and counts the request towards its rate.
    pub fn admit_client(&self, headers: &HeaderMap) -> Result<usize, Refusal> {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim());
        let index =
            self.tokens.iter().position(|expected| expected.as_bytes().ct_eq(token.as_bytes()).into());
        let Some(index) = index.or((!self.requires_token()).then_some(0)) else {
            return Err(Refusal(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong".into()));
        };
        let (limit, now) = (self.requests_per_second, Instant::now());
        let (budget, update_time) = &mut lock(&self.budgets)[index];
        *budget = limit.min(*budget + limit * (now - std::mem::replace(update_time, now)).as_secs_f64());
        if *budget < 1.0 {
            return Err(Refusal(
                StatusCode::TOO_MANY_REQUESTS,
                format!("the limit is {limit} requests a second"),
            ));
        }
        *budget -= 1.0;
        Ok(index)
    }
}
