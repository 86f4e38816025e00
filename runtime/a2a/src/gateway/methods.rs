//! A2A's methods, whichever binding carries them. The official types validate their parameters.

use std::sync::Arc;

use a2a::{
    A2AError, CancelTaskRequest, GetTaskRequest, ListTasksRequest, SendMessageRequest, SubscribeToTaskRequest,
};
use abilitykit::client::lock;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Gateway;
use super::execution::Tenant;
use super::listener::ConnectionControl;
use super::stream::{EventBody, create_stream};
use super::tasks::{Record, Subscriber};

const DEFAULT_PAGE_SIZE: i32 = 50;
const MAX_PAGE_SIZE: i32 = 100;

pub struct Call<'a> {
    pub gateway: &'a Arc<Gateway>,
    pub tenant: &'a Arc<Tenant>,
    pub request_id: Option<Value>,
    pub connection: Arc<ConnectionControl>,
}

pub enum Outcome {
    /// As JSON.
    Result(String),
    Stream(EventBody),
}

impl Call<'_> {
    pub async fn run_method(self, method: &str, params: Value) -> Result<Outcome, A2AError> {
        match method {
            "SendMessage" => self.send_message(parse_params(params)?).await.map(Outcome::Result),
            "SendStreamingMessage" => {
                let (sender, body) = create_stream(self.request_id, self.connection);
                self.tenant.start_task(self.gateway, parse_params(params)?, Subscriber::Stream(sender))?;
                Ok(Outcome::Stream(body))
            }
            "SubscribeToTask" => {
                let SubscribeToTaskRequest { id, .. } = parse_params(params)?;
                let (sender, body) = create_stream(self.request_id, self.connection);
                lock(&self.tenant.tasks).get_record(&id)?.subscribe(sender)?;
                Ok(Outcome::Stream(body))
            }
            "GetTask" => {
                let GetTaskRequest { id, history_length, .. } = parse_params(params)?;
                let task = decode_json(&lock(&self.tenant.tasks).get_record(&id)?.encode_task());
                Ok(Outcome::Result(truncate_history(task, check_history_length(history_length)?).to_string()))
            }
            "ListTasks" => Ok(Outcome::Result(self.list_tasks(parse_params(params)?)?.to_string())),
            "CancelTask" => {
                let CancelTaskRequest { id, .. } = parse_params(params)?;
                self.tenant.cancel_task(&id).map(Outcome::Result)
            }
            "GetExtendedAgentCard" => Err(A2AError::unsupported_operation("there is no extended card")),
            _ if method.contains("TaskPushNotificationConfig") => {
                Err(A2AError::push_notification_not_supported())
            }
            _ => Err(A2AError::method_not_found(method)),
        }
    }

    async fn send_message(&self, request: SendMessageRequest) -> Result<String, A2AError> {
        let configuration = request.configuration.as_ref();
        let history_length = check_history_length(configuration.and_then(|options| options.history_length))?;
        let is_immediate = configuration.and_then(|options| options.return_immediately) == Some(true);
        let (sender, receiver) = oneshot::channel();
        let subscriber = if is_immediate { Subscriber::Immediate(sender) } else { Subscriber::Final(sender) };
        self.tenant.start_task(self.gateway, request, subscriber)?;
        let result = receiver.await.map_err(|_| A2AError::internal("the task was dropped"))?;
        if history_length == usize::MAX {
            return Ok(result);
        }
        let mut result = decode_json(&result);
        if let Some(task) = result.get_mut("task") {
            *task = truncate_history(task.take(), history_length);
        }
        Ok(result.to_string())
    }

    /// The page token is the sequence number of the last task listed, so a page is stable while tasks are added.
    fn list_tasks(&self, request: ListTasksRequest) -> Result<Value, A2AError> {
        let history_length = check_history_length(request.history_length)?;
        let page_size = request.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
            return Err(A2AError::invalid_params(format!(
                "pageSize is {page_size}; it must be 1 to {MAX_PAGE_SIZE}"
            )));
        }
        let cursor =
            request.page_token.filter(|token| !token.is_empty()).map_or(Ok(u64::MAX), |token| token.parse());
        let cursor = cursor.map_err(|_| A2AError::invalid_params("pageToken is not from this server"))?;
        let state =
            request.status.filter(|state| *state != a2a::TaskState::Unspecified).map(|state| json!(state));
        let earliest_ms = request.status_timestamp_after.map_or(i64::MIN, |time| time.timestamp_millis());

        let store = lock(&self.tenant.tasks);
        let is_selected = |record: &&Record| {
            request.context_id.as_ref().is_none_or(|id| id.is_empty() || *id == record.task.context_id)
                && state.as_ref().is_none_or(|state| *state == json!(record.task.status.state))
                && record.update_time.as_millisecond() >= earliest_ms
        };
        let mut records: Vec<_> = store.list_records().filter(is_selected).collect();
        let total_size = records.len();
        records.retain(|record| record.sequence < cursor);
        records.sort_by_key(|record| std::cmp::Reverse(record.sequence));
        let (page, rest) = records.split_at(records.len().min(page_size as usize));
        let next_token = page.last().filter(|_| !rest.is_empty()).map(|record| record.sequence.to_string());
        let format_task = |record: &&Record| {
            let mut task = truncate_history(decode_json(&record.encode_task()), history_length);
            if let (Some(fields), false) = (task.as_object_mut(), request.include_artifacts == Some(true)) {
                fields.shift_remove("artifacts");
            }
            task
        };
        let tasks: Vec<_> = page.iter().map(format_task).collect();
        Ok(
            json!({ "tasks": tasks, "nextPageToken": next_token.unwrap_or_default(), "pageSize": page_size, "totalSize": total_size }),
        )
    }
}

/// Protobuf's JSON mapping allows `history_length` for `historyLength`. Metadata and data keep their keys.
fn convert_to_camel_case(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(convert_to_camel_case),
        Value::Object(fields) => {
            for key in fields.keys().filter(|key| key.contains('_')).cloned().collect::<Vec<_>>() {
                let mut words = key.split('_');
                let mut name = words.next().unwrap_or_default().to_owned();
                for mut characters in words.map(str::chars) {
                    name.extend(
                        characters
                            .next()
                            .map(|first| first.to_ascii_uppercase())
                            .into_iter()
                            .chain(characters),
                    );
                }
                let value = fields.swap_remove(&key).unwrap_or_default();
                fields.insert(name, value);
            }
            let nested = fields
                .iter_mut()
                .filter(|(key, _)| matches!(key.as_str(), "message" | "parts" | "configuration"));
            nested.for_each(|(_, value)| convert_to_camel_case(value));
        }
        _ => {}
    }
}

fn parse_params<T: DeserializeOwned>(mut params: Value) -> Result<T, A2AError> {
    convert_to_camel_case(&mut params);
    serde_json::from_value(params).map_err(|cause| A2AError::invalid_params(cause.to_string()))
}

fn decode_json(text: &str) -> Value {
    serde_json::from_str(text).expect("the task store encoded it")
}

fn check_history_length(length: Option<i32>) -> Result<usize, A2AError> {
    length
        .map_or(Ok(usize::MAX), usize::try_from)
        .map_err(|_| A2AError::invalid_params("historyLength is negative"))
}

/// Keeps the last `length` messages.
fn truncate_history(mut task: Value, length: usize) -> Value {
    if let Some(Value::Array(history)) = task.get_mut("history") {
        history.drain(..history.len().saturating_sub(length));
    }
    if let (Some(fields), 0) = (task.as_object_mut(), length) {
        fields.shift_remove("history");
    }
    task
}
