//! Writes requests in each dialect that agents are known to speak, and reads the responses of all of them.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::task::{Event, Status, Task, TaskState};

const UNSUPPORTED_OPERATION: i64 = -32004;
const CONTENT_TYPE_NOT_SUPPORTED: i64 = -32005;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
const PARSE_ERROR: i64 = -32700;

pub struct Dialect {
    send_method: &'static str,
    cancel_method: &'static str,
    role: &'static str,
    /// Whether the message and its parts have a `kind`, as before A2A 1.0.
    has_kinds: bool,
}

#[derive(serde::Serialize)]
struct Request<'a> {
    jsonrpc: &'a str,
    id: &'a str,
    method: &'a str,
    params: &'a Value,
}

/// In the order in which they are tried.
pub const DIALECTS: [Dialect; 6] = [
    Dialect::new("SendStreamingMessage", "CancelTask", "ROLE_USER", false),
    Dialect::new("MessageStream", "CancelTask", "ROLE_USER", false),
    Dialect::new("message/stream", "tasks/cancel", "ROLE_USER", true),
    Dialect::new("message/stream", "tasks/cancel", "user", true),
    Dialect::new("SendMessage", "CancelTask", "ROLE_USER", false),
    Dialect::new("message/send", "tasks/cancel", "user", true),
];

impl Dialect {
    const fn new(
        send_method: &'static str,
        cancel_method: &'static str,
        role: &'static str,
        has_kinds: bool,
    ) -> Dialect {
        Dialect { send_method, cancel_method, role, has_kinds }
    }

    /// `params` has an A2A 1.0 `message`, whose parts are objects.
    pub fn encode_request(&self, id: &str, params: &Value) -> String {
        let mut params = Cow::Borrowed(params);
        if self.has_kinds {
            let message = &mut params.to_mut()["message"];
            message["role"] = self.role.into();
            message["kind"] = "message".into();
            for part in message["parts"].as_array_mut().into_iter().flatten() {
                part["kind"] =
                    ["text", "data"].into_iter().find(|kind| !part[kind].is_null()).unwrap_or("file").into();
            }
        }
        let request = Request { jsonrpc: "2.0", id, method: self.send_method, params: &params };
        serde_json::to_string(&request).expect("a Value has only string keys")
    }

    pub fn encode_cancellation(&self, id: &str, task_id: &str, metadata: &Value) -> String {
        let params = json!({ "id": task_id, "metadata": metadata });
        json!({ "jsonrpc": "2.0", "id": id, "method": self.cancel_method, "params": params }).to_string()
    }
}

#[derive(Clone, Debug)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
}

impl RpcError {
    /// Whether the agent rejected the request without executing it, so that another dialect is safe to try.
    pub fn is_rejection(&self) -> bool {
        matches!(self.code, UNSUPPORTED_OPERATION | INVALID_REQUEST | METHOD_NOT_FOUND | INVALID_PARAMS)
    }

    pub fn is_unknown_method(&self) -> bool {
        self.code == METHOD_NOT_FOUND
    }
}

/// A JSON-RPC response, converted to A2A 1.0.
#[derive(Debug)]
pub struct Response {
    pub request_id: Option<String>,
    pub task_id: Option<String>,
    pub context_id: Option<String>,
    pub events: Result<Vec<Event>, RpcError>,
}

impl Response {
    /// `None` if `text` is not a JSON-RPC response. A result that is not A2A has no events.
    pub fn parse(text: &str) -> Option<Response> {
        let mut response: Value = serde_json::from_str(text).ok().filter(Value::is_object)?;
        let request_id = match &response["id"] {
            Value::Number(number) => Some(number.to_string()),
            id => read_string(id),
        };
        if let Some(code) = response["error"]["code"].as_i64() {
            let error =
                RpcError { code, message: read_string(&response["error"]["message"]).unwrap_or_default() };
            return Some(Response { request_id, task_id: None, context_id: None, events: Err(error) });
        }
        let result = response.get_mut("result").filter(|result| result.is_object())?;
        // A2A 1.0 wraps the payload in a key that names its type. Earlier versions do not.
        let is_bare = result.get("status").is_some();
        let wrapper = ["task", "statusUpdate", "artifactUpdate", "message"]
            .into_iter()
            .find(|key| result[key].is_object() && !(is_bare && *key == "message"));
        let payload = match wrapper {
            Some(key) => result[key].take(),
            None => result.take(),
        };
        Some(Response {
            request_id,
            task_id: read_string(&payload["taskId"]).or_else(|| read_string(&payload["id"])),
            context_id: read_string(&payload["contextId"]),
            events: Ok(read_events(payload)),
        })
    }
}

/// Whether `text` is a JSON-RPC message, as written by a user who speaks to an agent in its own protocol.
pub fn is_json_rpc(text: &str) -> bool {
    serde_json::from_str::<Value>(text)
        .is_ok_and(|message| ["jsonrpc", "method", "result"].iter().any(|key| message.get(key).is_some()))
}

/// What an A2A agent has done with a message that it was sent as plain text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextOutcome {
    /// It did not run it, so the message is safe to send again.
    Refused,
    /// It has, or may have, acted on it, even if it then failed.
    Executed,
}

/// `None` unless `answer` is how an A2A agent responds to plain text: with a JSON-RPC error, or with a task.
pub fn classify_response_to_text(answer: &str) -> Option<TextOutcome> {
    let response = Response::parse(answer).filter(|_| is_json_rpc(answer))?;
    let is_refused = match &response.events {
        Err(error) => error.is_rejection() || matches!(error.code, PARSE_ERROR | CONTENT_TYPE_NOT_SUPPORTED),
        Ok(_) if response.task_id.is_none() && !answer.contains("\"jsonrpc\"") => return None,
        Ok(events) => match events.first()? {
            Event::Task(task) => task.status.state == TaskState::Rejected,
            Event::Status(status) => status.state == TaskState::Rejected,
            Event::Artifact { .. } | Event::Message(_) => false,
        },
    };
    Some(if is_refused { TextOutcome::Refused } else { TextOutcome::Executed })
}

fn read_string(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(Into::into)
}

fn read_events(mut payload: Value) -> Vec<Event> {
    let is_final = payload["final"] == true;
    let status = read_status(payload.get("status").unwrap_or(&payload));
    let mut events = Vec::new();
    if payload["artifact"].is_object() {
        let (append, last_chunk) = (payload["append"] == true, payload["lastChunk"] == true);
        events.push(Event::Artifact {
            artifact: normalize_artifact(payload["artifact"].take(), 0),
            append,
            last_chunk,
        });
        events.extend(status.map(Event::Status));
    } else if payload["parts"].is_array() {
        events.push(match status {
            None => Event::Message(normalize_message(payload)),
            Some(status) => Event::Status(Status { message: Some(normalize_message(payload)), ..status }),
        });
    } else if let Some(status) = status {
        let is_task = payload.get("id").is_some() || payload["artifacts"].is_array();
        events.push(if is_task {
            Event::Task(Box::new(read_task(payload, status)))
        } else {
            Event::Status(status)
        });
    }
    if is_final && !events.iter().any(Event::ends_execution) {
        events.push(Event::Status(Status { state: TaskState::Completed, ..Status::default() }));
    }
    events
}

fn read_task(mut payload: Value, status: Status) -> Task {
    let mut take_objects = |key| match payload.get_mut(key).map(Value::take) {
        Some(Value::Array(items)) => items.into_iter().filter(Value::is_object).collect(),
        _ => Vec::new(),
    };
    let mut task = Task::default();
    task.artifacts = take_objects("artifacts")
        .into_iter()
        .zip(0..)
        .map(|(artifact, index)| normalize_artifact(artifact, index))
        .collect();
    task.history = take_objects("history").into_iter().map(normalize_message).collect();
    task.metadata = payload.get_mut("metadata").map(Value::take).filter(Value::is_object);
    task.status = status;
    task
}

/// Accepts `{ "state": STATE }` or a bare state, in any letter case, with or without the `TASK_STATE_` prefix.
fn read_status(status: &Value) -> Option<Status> {
    let state = match status.get("state").unwrap_or(status) {
        Value::String(name) => {
            name.to_ascii_uppercase().replace('-', "_").trim_start_matches("TASK_STATE_").parse().ok()
        }
        Value::Number(number) => {
            number.as_u64().and_then(|number| TaskState::from_repr(number.try_into().ok()?))
        }
        _ => return None,
    };
    let message = match &status["message"] {
        Value::String(text) => Some(json!({ "parts": [{ "text": text }] })),
        message => Some(message.clone()).filter(Value::is_object),
    };
    Some(Status {
        state: state.unwrap_or(TaskState::Unspecified),
        message: message.map(normalize_message),
        timestamp: read_string(&status["timestamp"]),
    })
}

fn normalize_message(mut message: Value) -> Value {
    let is_user = message["role"] == "ROLE_USER" || message["role"] == "user" || message["role"] == 1;
    message["role"] = if is_user { "ROLE_USER" } else { "ROLE_AGENT" }.into();
    normalize_parts(message)
}

fn normalize_artifact(mut artifact: Value, index: usize) -> Value {
    if !artifact["artifactId"].is_string() {
        artifact["artifactId"] = format!("artifact-{index}").into();
    }
    normalize_parts(artifact)
}

/// `owner` is an object.
fn normalize_parts(mut owner: Value) -> Value {
    let parts = if let Value::Array(parts) = owner["parts"].take() { parts } else { Vec::new() };
    let normalize_part = |part: Value| {
        let Value::Object(mut part) = part else { return None };
        part.retain(|key, _| key != "kind" && key != "type");
        if let Some(file) = part.shift_remove("file") {
            for (old_key, key) in
                [("uri", "url"), ("bytes", "raw"), ("mimeType", "mediaType"), ("name", "filename")]
            {
                part.extend(file.get(old_key).map(|value| (key.to_owned(), value.clone())));
            }
        }
        Some(Value::Object(part))
    };
    owner["parts"] = parts.into_iter().filter_map(normalize_part).collect();
    owner.as_object_mut().map(|fields| fields.shift_remove("kind"));
    owner
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text that was streamed, and the task.
    fn apply_results(results: &[Value]) -> (String, Task) {
        let mut task = Task::default();
        let parse = |result| Response::parse(&json!({ "id": 1, "result": result }).to_string());
        let events = results.iter().flat_map(|result| parse(result).unwrap().events.unwrap());
        (events.map(|event| task.apply_event(&event)).collect(), task)
    }

    fn create_chunk(id: &str, text: &str, append: bool) -> Value {
        json!({ "artifactUpdate": { "artifact": { "artifactId": id, "parts": [{ "text": text }] }, "append": append } })
    }

    #[test]
    fn streams_the_text_of_the_final_task() {
        let completed = json!({ "statusUpdate": { "status": { "state": "TASK_STATE_COMPLETED" } } });
        let repeated = json!({ "status": { "state": "completed", "message": "ab" } });
        let parts = json!([{ "kind": "text", "text": "a" }, { "kind": "data", "data": { "b": 1 } }]);
        for (results, expected) in [
            (vec![create_chunk("1", "a", false), create_chunk("1", "b", true), completed.clone()], "ab"),
            (vec![create_chunk("1", "a", false), create_chunk("1", "ab", false), repeated], "ab"),
            (vec![create_chunk("1", "a", false), create_chunk("2", "b", false), completed.clone()], "a\nb"),
            (vec![json!({ "status": { "state": "working", "message": "a" } }), completed], "a"),
            (
                vec![
                    json!({ "task": { "id": "t", "status": "completed", "artifacts": [{ "parts": parts }] } }),
                ],
                "a\n{\"b\":1}",
            ),
            (vec![json!({ "artifact": { "parts": [{ "text": "a" }] }, "final": true })], "a"),
            (vec![json!({ "role": "agent", "parts": [{ "text": "a" }] })], "a"),
        ] {
            let (streamed, task) = apply_results(&results);
            assert_eq!(
                (&*streamed, &*task.get_text(), task.status.state),
                (expected, expected, TaskState::Completed)
            );
        }
    }

    #[test]
    fn does_not_mistake_other_json_for_a2a() {
        for text in
            ["hello", "[]", r#"{"error":{"code":404}}"#, r#"{"result":{"status":"ok"}}"#, r#"{"result":3}"#]
        {
            assert_eq!(classify_response_to_text(text), None, "{text}");
        }
    }

    #[test]
    fn only_a_refusal_makes_text_safe_to_send_again() {
        for (answer, expected) in [
            (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700}}"#, TextOutcome::Refused),
            (r#"{"result":{"task":{"id":"t","status":"rejected"}}}"#, TextOutcome::Refused),
            (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32603}}"#, TextOutcome::Executed),
            (r#"{"result":{"task":{"id":"t","status":"failed"}}}"#, TextOutcome::Executed),
        ] {
            assert_eq!(classify_response_to_text(answer), Some(expected), "{answer}");
        }
    }
}
