//! Sending A2A messages to agents.

use std::ffi::{c_char, c_void};

use serde_json::{Value, json};

use super::args::{In, Text, UserData, Versioned, ak_release};
use super::call::{Operation, run_async, run_blocking, take_ownership_on_success};
use super::cli_types::AK_TIMEOUT_NEVER;
use super::results::{Arena, View};
use super::want::ak_want;
use super::{ak_abort, ak_client, ak_status};
use crate::client::a2a::{MessageOptions, UpdateCallback, UpdateNotification};
use crate::client::{Client, Reply, lookup};
use crate::model::ApiFamily::Ability;
use crate::model::a2a::Task;
use crate::model::{Error, Result};

/// One part of an artifact. A field that the part lacks is NULL.
#[repr(C)]
pub struct ak_part {
    text: *const c_char,
    url: *const c_char,
    /// A file's content, in Base64.
    raw: *const c_char,
    data_json: *const c_char,
    media_type: *const c_char,
    filename: *const c_char,
}

/// One output of a task.
#[repr(C)]
pub struct ak_artifact {
    artifact_id: *const c_char,
    /// May be NULL.
    name: *const c_char,
    part_count: usize,
    parts: *const ak_part,
}

/// An A2A task that has ended or needs input.
#[repr(C)]
pub struct ak_task {
    id: *const c_char,
    context_id: *const c_char,
    /// One of AK_TASK_STATE_*.
    state: u32,
    /// The answer: the text of each artifact, and then that of the status, one to a line.
    text: *const c_char,
    text_len: usize,
    /// The text of the status alone, such as a question or the cause of a failure.
    status_text: *const c_char,
    artifact_count: usize,
    artifacts: *const ak_artifact,
    /// The whole task, as A2A 1.0 JSON.
    json: *const c_char,
}

/// One change of a task. It is valid until the callback returns.
#[repr(C)]
pub struct ak_task_update {
    task_id: *const c_char,
    /// One of AK_TASK_STATE_*.
    state: u32,
    /// What the change adds to the answer's text.
    text: *const c_char,
    text_len: usize,
    /// The A2A 1.0 `StreamResponse`.
    json: *const c_char,
}

/// The options of ak_agent_send_agent_message(). Any field may be zero.
#[repr(C)]
pub struct ak_message_options {
    struct_size: usize,
    /// Continues this task, which needs input.
    task_id: Text,
    /// Starts a task in this context.
    context_id: Text,
    /// An A2A message, in place of `text`.
    message_json: Text,
    /// In seconds; the default is 300. Or AK_TIMEOUT_NEVER.
    timeout: i64,
    /// Cancels the task.
    abort: ak_abort,
    user_data: *mut c_void,
    on_update: Option<extern "C" fn(user_data: *mut c_void, update: *const ak_task_update)>,
    release: ak_release,
}

// SAFETY: its fields are integers, raw pointers and optional functions.
unsafe impl Versioned for ak_message_options {}

/// The completion of ak_agent_send_agent_message_async(). `task` is NULL on failure, and valid until this returns.
pub type ak_task_done = Option<
    extern "C" fn(user_data: *mut c_void, status: ak_status, detail: *const c_char, task: *const ak_task),
>;

impl View for Task {
    type C = ak_task;

    fn into_view(self, arena: &mut Arena) -> ak_task {
        let artifacts: Vec<_> =
            self.artifacts.iter().map(|artifact| convert_artifact(artifact, arena)).collect();
        let text = self.get_text();
        ak_task {
            json: arena.add_string(json!(self).to_string()),
            state: self.status.state as u32,
            text_len: text.len(),
            text: arena.add_string(text),
            status_text: arena.add_string(self.status.get_text()),
            artifact_count: artifacts.len(),
            artifacts: arena.add_array(artifacts),
            id: arena.add_string(self.id),
            context_id: arena.add_string(self.context_id),
        }
    }
}

fn convert_artifact(artifact: &Value, arena: &mut Arena) -> ak_artifact {
    let convert_part = |part: &Value| ak_part {
        text: arena.add_optional_string(part["text"].as_str()),
        url: arena.add_optional_string(part["url"].as_str()),
        raw: arena.add_optional_string(part["raw"].as_str()),
        data_json: arena.add_optional_string(part.get("data").map(Value::to_string)),
        media_type: arena.add_optional_string(part["mediaType"].as_str()),
        filename: arena.add_optional_string(part["filename"].as_str()),
    };
    let parts: Vec<_> = artifact["parts"].as_array().into_iter().flatten().map(convert_part).collect();
    ak_artifact {
        artifact_id: arena.add_optional_string(artifact["artifactId"].as_str()),
        name: arena.add_optional_string(artifact["name"].as_str()),
        part_count: parts.len(),
        parts: arena.add_array(parts),
    }
}

fn read_message(text: Text, options: &ak_message_options) -> Result<Value> {
    let mut message = match (text.read_optional("text")?, options.message_json.read_json("message_json")?) {
        (Some(text), None) => json!({ "parts": [{ "text": text, "mediaType": "text/plain" }] }),
        (None, Some(message)) => Value::Object(message),
        _ => return Err(Error::invalid("exactly one of text and message_json must be set")),
    };
    for (key, name, id) in
        [("taskId", "task_id", options.task_id), ("contextId", "context_id", options.context_id)]
    {
        if let Some(id) = id.read_optional(name)? {
            message[key] = id.into();
        }
    }
    Ok(message)
}

fn send_agent_message(
    want: In<ak_want>,
    agent_id: Text,
    text: Text,
    options: In<ak_message_options>,
) -> impl Operation<Task> {
    move |client: &Client, reply: Reply<Task>| {
        let options = options.read_or_default("options")?;
        let user_data = UserData::new(options.user_data, options.release);
        let on_update = options.on_update.map(|on_update| -> UpdateCallback {
            let user_data = user_data.clone();
            Box::new(move |update: UpdateNotification| {
                let mut arena = Arena::default();
                let view = ak_task_update {
                    task_id: arena.add_string(update.task_id),
                    state: update.state as u32,
                    text_len: update.text.len(),
                    text: arena.add_string(update.text),
                    json: arena.add_string(update.event.to_string()),
                };
                crate::client::call_foreign(|| on_update(user_data.take(), &view));
            })
        });
        let timeout = match options.timeout {
            0 => None,
            AK_TIMEOUT_NEVER => Some(0),
            seconds => Some(seconds),
        };
        let abort = (options.abort != 0).then(|| lookup(options.abort, "abort signal")).transpose()?;
        client.send_agent_message(
            want.read()?,
            agent_id.read_required("agent_id")?,
            read_message(text, &options)?,
            MessageOptions { timeout, abort, on_update },
            take_ownership_on_success(client, user_data, reply),
        )
    }
}

/// Sends an A2A message to an agent, and waits until its task has ended or needs input. A task that has failed is
/// still AK_OK: check its `state`. `options` may be NULL.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. `on_update` runs before this returns, unless the
/// client is in poll mode or this call blocks the thread that runs callbacks.
/// Errors: those of ak_agent_connect_agent_extension_ability(); 35600002 if the agent disconnects; 16000050 for an
/// A2A error, a timeout or an abort.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_send_agent_message(
    client: ak_client,
    want: In<ak_want>,
    agent_id: Text,
    text: Text,
    options: In<ak_message_options>,
    out: Option<&mut *mut ak_task>,
) -> ak_status {
    run_blocking::<Task>(Ability, client, out, send_agent_message(want, agent_id, text, options))
}

/// The asynchronous form of ak_agent_send_agent_message().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_send_agent_message_async(
    client: ak_client,
    want: In<ak_want>,
    agent_id: Text,
    text: Text,
    options: In<ak_message_options>,
    done: ak_task_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async::<Task>(Ability, client, done, user_data, send_agent_message(want, agent_id, text, options))
}
