//! The agent of an app that `register` installed: posts each JSON-RPC request, and returns each response.

use std::io::{BufRead, BufReader, Read};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use a2a::error_code;
use abilitykit::client::a2a::MAX_RESPONSE_BYTES;
use abilitykit::client::host::HostEvent;
use abilitykit::client::{self, Client, Handle};
use abilitykit::model::a2a::{Event, Response};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::channel::MessageKind;
use serde_json::{Value, json};
use url::Url;

use super::{ENDPOINT_FILE, TOKEN_VARIABLE, create_http_agent, parse_url};

const MAX_CONCURRENT_REQUESTS: usize = 256;
const REQUEST_TIMEOUT: Duration = Duration::from_hours(1);

/// Each request in progress has a thread, which holds a reference.
struct Relay {
    http: ureq::Agent,
    endpoint: Url,
    token: Option<String>,
}

pub fn run_relay(client: &Client) -> Result<()> {
    let endpoint = parse_url(
        &std::fs::read_to_string(ENDPOINT_FILE).or_internal(format_args!("read {ENDPOINT_FILE}"))?,
    )?;
    let relay = Arc::new(Relay {
        http: create_http_agent(&endpoint),
        endpoint,
        token: std::env::var(TOKEN_VARIABLE).ok(),
    });
    let (exit_sender, exit) = mpsc::channel();
    let listener = Box::new(move |event: HostEvent| match event {
        HostEvent::Create(context) => context.created(Ok(String::new())),
        HostEvent::Data(connection, text) => relay.start_request(connection.handle, text.as_str()),
        HostEvent::Destroy(context) => context.destroyed(),
        HostEvent::Exit => _ = exit_sender.send(()),
        _ => {}
    });
    client.wait(|reply| client.serve(listener, reply))?;
    exit.recv().or_internal("wait for the broker")
}

impl Relay {
    fn start_request(self: &Arc<Self>, proxy: Handle, text: &str) {
        let Some(request) =
            serde_json::from_str::<Value>(text).ok().filter(|request| request["method"].is_string())
        else {
            return send_error(
                proxy,
                &Value::Null,
                error_code::PARSE_ERROR,
                "this agent speaks A2A, and the request is not JSON-RPC",
            );
        };
        if Arc::strong_count(self) > MAX_CONCURRENT_REQUESTS {
            let message = format!("{MAX_CONCURRENT_REQUESTS} requests are in progress");
            return send_error(proxy, &request["id"], error_code::INTERNAL_ERROR, &message);
        }
        let relay = self.clone();
        std::thread::spawn(move || {
            if let Err(error) = relay.forward_request(proxy, &request) {
                send_error(proxy, &request["id"], error_code::INTERNAL_ERROR, &error.detail);
            }
        });
    }

    fn forward_request(&self, proxy: Handle, request: &Value) -> Result<()> {
        let mut post = self.http.post(self.endpoint.as_str()).content_type("application/json");
        post = post.header("Accept", "application/json, text/event-stream");
        // The methods of A2A 0.3 have a slash, and that version has no header.
        if request["method"].as_str().is_some_and(|method| !method.contains('/')) {
            post = post.header(a2a::SVC_PARAM_VERSION, a2a::VERSION);
        }
        if let Some(token) = &self.token {
            post = post.header("Authorization", format!("Bearer {token}"));
        }
        let response = post.config().timeout_global(Some(REQUEST_TIMEOUT)).build().send(request.to_string());
        let (head, body) = response.or_internal(format_args!("reach {}", self.endpoint))?.into_parts();
        let is_stream = body.mime_type() == Some("text/event-stream");
        let mut reader = BufReader::new(body.into_reader().take(MAX_RESPONSE_BYTES as u64));
        if is_stream {
            return forward_events(proxy, reader);
        }
        let mut body = Vec::new();
        reader.read_to_end(&mut body).or_internal("read the response")?;
        match serde_json::from_slice::<Value>(&body).ok().filter(|response| response["jsonrpc"] == "2.0") {
            Some(mut response) => {
                response["id"] = request["id"].clone();
                client::send(proxy, MessageKind::Data, &response.to_string())
            }
            None => {
                let hint = if head.status == 401 {
                    format!("; set the app's {TOKEN_VARIABLE} with `abilitykit env`")
                } else {
                    String::new()
                };
                Err(Error::internal(format!(
                    "{} answered HTTP {} without JSON-RPC{hint}",
                    self.endpoint, head.status
                )))
            }
        }
    }
}

/// Fails if the stream ends while its task is active.
fn forward_events(proxy: Handle, reader: impl BufRead) -> Result<()> {
    let (mut data, mut snapshot) = (String::new(), None);
    for line in reader.lines() {
        let line = line.or_internal("read the event stream")?;
        if let Some(field) = line.strip_prefix("data:") {
            data.extend([field, "\n"]);
        }
        if !line.is_empty() || data.is_empty() {
            continue;
        }
        let text = std::mem::take(&mut data).trim().to_owned();
        let has_ended = match Response::parse(&text).map(|response| response.events) {
            Some(Ok(events)) => match events.last() {
                // A continued task's stream may start with its old state, which a caller would take for the new one.
                Some(Event::Task(task)) if task.status.state.is_interrupted() => {
                    snapshot = Some(text);
                    continue;
                }
                event => event.is_some_and(Event::ends_execution),
            },
            Some(Err(_)) => true,
            None => continue,
        };
        snapshot = None;
        client::send(proxy, MessageKind::Data, &text)?;
        if has_ended {
            return Ok(());
        }
    }
    let snapshot = snapshot.ok_or_else(|| Error::internal("the event stream ended before the task did"))?;
    client::send(proxy, MessageKind::Data, &snapshot)
}

fn send_error(proxy: Handle, id: &Value, code: i32, message: &str) {
    let response = json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } });
    // A caller that has disconnected needs no response.
    let _ = client::send(proxy, MessageKind::Data, &response.to_string());
}
