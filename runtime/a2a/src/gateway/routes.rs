//! A2A's two HTTP bindings, JSON-RPC and HTTP+JSON. Both become a method name and its parameters.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use a2a::{A2AError, error_code};
use http_body_util::{BodyExt, Either, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use serde_json::{Value, json};

use super::access::Refusal;
use super::busy_poll::Activity;
use super::listener::ConnectionControl;
use super::methods::{Call, Outcome};
use super::stream::EventBody;
use super::{Gateway, ServedAgent, card};

const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const CARD_PATH: &str = ".well-known/agent-card.json";

type Response = hyper::Response<Either<Full<Bytes>, EventBody>>;

pub async fn handle_request(
    gateway: Arc<Gateway>,
    request: Request<Incoming>,
    connection: Arc<ConnectionControl>,
) -> Response {
    route_request(&gateway, request, connection).await.unwrap_or_else(|Refusal(status, message)| {
        let mut response = create_json_response(
            status,
            json!({ "error": { "code": status.as_u16(), "message": message } }).to_string(),
        );
        match status {
            StatusCode::UNAUTHORIZED => {
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            StatusCode::TOO_MANY_REQUESTS => response.headers_mut().insert(RETRY_AFTER, 1.into()),
            _ => None,
        };
        response
    })
}

async fn route_request(
    gateway: &Arc<Gateway>,
    request: Request<Incoming>,
    connection: Arc<ConnectionControl>,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let host = gateway.access.check_host(&head.headers, gateway.scheme)?;
    let target = find_agent(gateway, head.uri.path());
    // A client reads the card to learn how to authenticate.
    if let (Some((agent, CARD_PATH)), &Method::GET) = (target, &head.method) {
        let url = gateway.format_agent_url(host, &agent.card);
        let card = card::convert_card(&agent.card, &url, gateway.access.requires_token()).to_string();
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&card);
        let mut response = create_json_response(StatusCode::OK, card);
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("max-age=60"));
        response.headers_mut().extend(format!("\"{hash:x}\"").parse().ok().map(|tag| (ETAG, tag)));
        return Ok(response);
    }
    let client_index = gateway.access.admit_client(&head.headers)?;
    connection.is_authenticated.store(true, Relaxed);
    let (agent, path) =
        target.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, "that agent is not served".into()))?;
    let body = read_body(body).await?;
    gateway.poller.record_activity(Activity::Request);
    let call = Call { gateway, tenant: &agent.tenants[client_index], request_id: None, connection };
    if path.is_empty() && head.method == Method::POST {
        return Ok(handle_json_rpc(call, &head, &body).await);
    }
    let unknown_path = || Refusal(StatusCode::NOT_FOUND, format!("A2A has no {} /{path}", head.method));
    let (method, task_id) = match_rest_path(&head.method, path).ok_or_else(unknown_path)?;
    let result = async { call.run_method(method, read_rest_params(&head, &body, task_id)?).await }.await;
    let mut response = match result {
        Ok(Outcome::Result(result)) => create_json_response(StatusCode::OK, result),
        Ok(Outcome::Stream(body)) => return Ok(create_stream_response(body)),
        Err(error) => create_rest_error(&error),
    };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/a2a+json"));
    Ok(response)
}

/// Also returns the rest of `path`.
fn find_agent<'a>(gateway: &'a Gateway, path: &'a str) -> Option<(&'a ServedAgent, &'a str)> {
    let Some(path) = path.strip_prefix("/agents/") else {
        return Some((gateway.agents.first()?, path.trim_start_matches('/')));
    };
    let (agent_id, rest) = path.split_once('/').unwrap_or((path, ""));
    let agent_id = percent_encoding::percent_decode_str(agent_id).decode_utf8().ok()?;
    Some((gateway.agents.iter().find(|agent| agent.card.agent_id() == agent_id)?, rest))
}

async fn read_body(body: Incoming) -> Result<Bytes, Refusal> {
    let too_large =
        || Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the body exceeds {MAX_BODY_BYTES} bytes"));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(cause)) => Err(Refusal(StatusCode::BAD_REQUEST, format!("cannot read the body: {cause}"))),
        Err(_) => Err(Refusal(StatusCode::REQUEST_TIMEOUT, format!("the body took over {BODY_TIMEOUT:?}"))),
    }
}

fn parse_body(head: &Parts, body: &[u8]) -> Result<Value, A2AError> {
    let media_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|name| {
        ["application/json", "application/a2a+json"].contains(&&*name.trim().to_ascii_lowercase())
    }) {
        return Err(A2AError::new(
            error_code::CONTENT_TYPE_NOT_SUPPORTED,
            "Content-Type must be application/json",
        ));
    }
    serde_json::from_slice(body)
        .map_err(|cause| A2AError::parse_error(format!("the body is not JSON: {cause}")))
}

/// A request without the header is A2A 0.3, whose method names then fail as unknown.
fn check_version(head: &Parts) -> Result<(), A2AError> {
    match head.headers.get(a2a::SVC_PARAM_VERSION).map(|value| String::from_utf8_lossy(value.as_bytes())) {
        Some(version) if !(version.is_empty() || version == a2a::VERSION || version.starts_with("1.0.")) => {
            Err(A2AError::version_not_supported(&version))
        }
        _ => Ok(()),
    }
}

async fn handle_json_rpc(call: Call<'_>, head: &Parts, body: &[u8]) -> Response {
    let mut id = Value::Null;
    let result = async {
        let Value::Object(mut request) = parse_body(head, body)? else {
            return Err(A2AError::invalid_request("the request must be a JSON object"));
        };
        let mut take_field = |key| request.get_mut(key).map(Value::take).unwrap_or_default();
        id = Some(take_field("id")).filter(|id| id.is_string() || id.is_number()).unwrap_or_default();
        let (Some("2.0"), Value::String(method)) = (take_field("jsonrpc").as_str(), take_field("method"))
        else {
            return Err(A2AError::invalid_request("the request needs \"jsonrpc\": \"2.0\" and a method"));
        };
        check_version(head)?;
        let params =
            Some(take_field("params")).filter(|params| !params.is_null()).unwrap_or_else(|| json!({}));
        Call { request_id: Some(id.clone()), ..call }.run_method(&method, params).await
    };
    let (key, value) = match result.await {
        Ok(Outcome::Stream(body)) => return create_stream_response(body),
        Ok(Outcome::Result(result)) => ("result", result),
        Err(error) => ("error", json!(error.to_jsonrpc_error()).to_string()),
    };
    create_json_response(StatusCode::OK, format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{value}}}"#))
}

/// Returns the A2A method, and the task id in the path.
fn match_rest_path<'a>(method: &Method, path: &'a str) -> Option<(&'static str, Option<&'a str>)> {
    let (resource, verb) = path.split_once(':').unwrap_or((path, ""));
    Some(match (method.as_str(), &resource.split('/').collect::<Vec<_>>()[..], verb) {
        ("POST", ["message"], "send") => ("SendMessage", None),
        ("POST", ["message"], "stream") => ("SendStreamingMessage", None),
        ("GET", ["tasks"], "") => ("ListTasks", None),
        ("GET", ["tasks", id], "") => ("GetTask", Some(id)),
        ("POST", ["tasks", id], "cancel") => ("CancelTask", Some(id)),
        ("GET" | "POST", ["tasks", id], "subscribe") => ("SubscribeToTask", Some(id)),
        (_, ["tasks", _, "pushNotificationConfigs", ..], _) => ("GetTaskPushNotificationConfig", None),
        ("GET", ["extendedAgentCard"], "") => ("GetExtendedAgentCard", None),
        _ => return None,
    })
}

fn read_rest_params(head: &Parts, body: &[u8], task_id: Option<&str>) -> Result<Value, A2AError> {
    check_version(head)?;
    let Value::Object(mut params) = (if body.is_empty() { json!({}) } else { parse_body(head, body)? })
    else {
        return Err(A2AError::invalid_params("the body must be a JSON object"));
    };
    for (key, text) in url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()) {
        let is_string = !matches!(&*key, "pageSize" | "historyLength" | "includeArtifacts");
        let value =
            serde_json::from_str(&text).ok().filter(|_| !is_string).unwrap_or_else(|| Value::from(text));
        params.insert(key.into(), value);
    }
    params.extend(task_id.map(|id| ("id".to_owned(), id.into())));
    Ok(params.into())
}

fn create_rest_error(error: &A2AError) -> Response {
    let code = error.http_status_code();
    let status = match error.code {
        error_code::TASK_NOT_FOUND => "NOT_FOUND",
        error_code::INTERNAL_ERROR => "INTERNAL",
        error_code::PARSE_ERROR | error_code::INVALID_PARAMS | error_code::CONTENT_TYPE_NOT_SUPPORTED => {
            "INVALID_ARGUMENT"
        }
        _ => "FAILED_PRECONDITION",
    };
    let body = json!({ "code": code, "status": status, "message": error.message, "details": error.to_jsonrpc_error().data });
    create_json_response(
        StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
        json!({ "error": body }).to_string(),
    )
}

fn create_json_response(status: StatusCode, json: String) -> Response {
    let mut response = Response::new(Either::Left(json.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn create_stream_response(body: EventBody) -> Response {
    let mut response = Response::new(Either::Right(body));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
