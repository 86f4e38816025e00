//! One client's tasks for one agent. They have ids of their own, as an agent's ids may be guessable or repeat.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use a2a::A2AError;
use abilitykit::client::a2a::create_uuid;
use abilitykit::model::a2a::{Event, Status, Task, TaskState};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

use super::stream::EventSender;

/// Past either limit the oldest tasks that have ended are evicted.
const MAX_TASKS: usize = 1000;
const MAX_STORED_BYTES: usize = 64 << 20;
/// Tasks that are active or wait for input.
const MAX_OPEN_TASKS: usize = 256;

/// Each receives A2A's `StreamResponse`, as JSON.
pub enum Subscriber {
    Stream(EventSender),
    /// Receives the task once it is no longer active.
    Final(oneshot::Sender<String>),
    /// Receives the task as submitted.
    Immediate(oneshot::Sender<String>),
}

pub struct Record {
    /// Once the task has ended, only its ids and its state.
    pub task: Task,
    /// The whole task, once it has ended. The text is a fraction of the size of the values.
    ended_json: Option<String>,
    /// Grows with each change of status.
    pub sequence: u64,
    pub update_time: Timestamp,
    /// The same task under the agent's ids, while it waits for input.
    pub agent_task: Option<Task>,
    pub agent_task_id: String,
    /// Stops the current execution.
    pub cancellation: Arc<Notify>,
    subscribers: Vec<Subscriber>,
    /// Until the agent's first event, it may still answer with a message and no task.
    is_announced: bool,
    stored_bytes: usize,
}

#[derive(Default)]
pub struct TaskStore {
    records: HashMap<String, Record>,
    /// The ids of the tasks that have ended, by sequence number.
    ended_ids: BTreeMap<u64, String>,
    last_sequence: u64,
    stored_bytes: usize,
}

impl TaskStore {
    pub fn get_record(&mut self, id: &str) -> Result<&mut Record, A2AError> {
        self.records.get_mut(id).ok_or_else(|| A2AError::task_not_found(id))
    }

    pub fn list_records(&self) -> impl Iterator<Item = &Record> {
        self.records.values()
    }

    pub fn count_open_tasks(&self) -> usize {
        self.records.len() - self.ended_ids.len()
    }

    pub fn has_ended(&self, id: &str) -> bool {
        self.records.get(id).is_none_or(|record| record.task.status.state.is_terminal())
    }

    /// Creates the task for `message`, or resumes the one that it names.
    pub fn add_message(
        &mut self,
        mut message: Value,
        subscriber: Subscriber,
    ) -> Result<&mut Record, A2AError> {
        let get_id = |key| message[key].as_str().filter(|id| !id.is_empty()).map(str::to_owned);
        let (task_id, context_id, size) = (get_id("taskId"), get_id("contextId"), count_json_bytes(&message));
        if let Some(id) = &task_id {
            self.get_record(id)?.check_resumable(context_id.as_deref())?;
        } else if self.count_open_tasks() >= MAX_OPEN_TASKS {
            return Err(A2AError::internal(format!("{MAX_OPEN_TASKS} tasks are open; cancel one")));
        }
        if !self.reserve_bytes(size) {
            return Err(A2AError::internal(format!(
                "the open tasks exceed {MAX_STORED_BYTES} bytes; cancel one"
            )));
        }
        self.last_sequence += 1;
        let record =
            self.records.entry(task_id.unwrap_or_else(create_uuid)).or_insert_with_key(|id| Record {
                task: Task::new(id.clone(), context_id.unwrap_or_else(create_uuid)),
                ended_json: None,
                sequence: 0,
                update_time: Timestamp::MIN,
                agent_task: None,
                agent_task_id: String::new(),
                cancellation: Arc::default(),
                subscribers: Vec::new(),
                is_announced: false,
                stored_bytes: 0,
            });
        (record.sequence, record.update_time) = (self.last_sequence, Timestamp::now());
        record.stored_bytes += size;
        record.task.resume();
        record.task.status.timestamp = Some(format!("{:.3}", record.update_time));
        record.assign_ids(&mut message);
        record.task.history.push(message);
        match subscriber {
            Subscriber::Immediate(sender) => {
                record.is_announced = true;
                let _ = sender.send(record.encode_task_event());
            }
            Subscriber::Stream(sender) if record.is_announced => record.attach_stream(sender),
            subscriber => record.subscribers.push(subscriber),
        }
        Ok(record)
    }

    /// Applies one of the agent's events, and sends it to the task's subscribers.
    pub fn publish_event(&mut self, id: &str, event: &Event) {
        let Some(record) = self.records.get_mut(id).filter(|record| !record.task.status.state.is_terminal())
        else {
            return;
        };
        match event {
            Event::Message(message) if !record.is_announced => {
                let mut message = message.clone();
                record.assign_ids(&mut message);
                message.as_object_mut().map(|fields| fields.shift_remove("taskId"));
                record.finish_subscribers(|_| json!({ "message": message }).to_string(), true);
                self.stored_bytes -= self.records.remove(id).map_or(0, |record| record.stored_bytes);
            }
            Event::Message(message) => {
                self.set_status(
                    id,
                    Status { state: TaskState::Completed, message: Some(message.clone()), timestamp: None },
                );
            }
            Event::Status(status) => self.set_status(id, status.clone()),
            Event::Artifact { artifact, .. } => {
                if self.reserve_for_task(id, artifact)
                    && let Ok(record) = self.get_record(id)
                {
                    record.broadcast_event(event);
                }
            }
            Event::Task(task) => {
                record.announce_task();
                let is_new = |artifact: &&Value| !record.task.artifacts.contains(artifact);
                for artifact in task.artifacts.iter().filter(is_new).cloned().collect::<Vec<_>>() {
                    self.publish_event(id, &Event::Artifact { artifact, append: false, last_chunk: false });
                }
                if task.status.state != TaskState::Submitted {
                    self.publish_event(id, &Event::Status(task.status.clone()));
                }
            }
        }
    }

    pub fn fail_task(&mut self, id: &str, cause: &str) {
        if let Some(record) = self.records.get(id) {
            record.cancellation.notify_one();
        }
        let message = Some(json!({ "role": "ROLE_AGENT", "parts": [{ "text": cause }] }));
        self.change_status(id, Status { state: TaskState::Failed, message, timestamp: None });
    }

    pub fn fail_interrupted_tasks(&mut self, cause: &str) {
        let records = self.records.values().filter(|record| record.task.status.state.is_interrupted());
        for id in records.map(|record| record.task.id.clone()).collect::<Vec<_>>() {
            self.fail_task(&id, cause);
        }
    }

    fn set_status(&mut self, id: &str, status: Status) {
        if status.message.as_ref().is_none_or(|message| self.reserve_for_task(id, message)) {
            self.change_status(id, status);
        }
    }

    fn change_status(&mut self, id: &str, mut status: Status) {
        let Some(record) = self.records.get_mut(id).filter(|record| !record.task.status.state.is_terminal())
        else {
            return;
        };
        self.last_sequence += 1;
        (record.sequence, record.update_time) = (self.last_sequence, Timestamp::now());
        status.timestamp = Some(format!("{:.3}", record.update_time));
        status.message.iter_mut().for_each(|message| record.assign_ids(message));
        let state = status.state;
        record.broadcast_event(&Event::Status(status));
        if state.is_terminal() {
            record.compact_task();
            self.ended_ids.insert(record.sequence, id.into());
        }
        if !state.is_active() {
            record.finish_subscribers(Record::encode_task_event, false);
        }
    }

    /// Fails the task if `data` does not fit.
    fn reserve_for_task(&mut self, id: &str, data: &Value) -> bool {
        let size = count_json_bytes(data);
        let fits = self.reserve_bytes(size);
        match self.records.get_mut(id) {
            Some(record) if fits => record.stored_bytes += size,
            _ => self.fail_task(id, &format!("The open tasks exceed {MAX_STORED_BYTES} bytes.")),
        }
        fits
    }

    fn reserve_bytes(&mut self, size: usize) -> bool {
        while (self.records.len() >= MAX_TASKS || self.stored_bytes + size > MAX_STORED_BYTES)
            && let Some((_, id)) = self.ended_ids.pop_first()
        {
            self.stored_bytes -= self.records.remove(&id).map_or(0, |record| record.stored_bytes);
        }
        let fits = self.stored_bytes + size <= MAX_STORED_BYTES;
        self.stored_bytes += if fits { size } else { 0 };
        fits
    }
}

impl Record {
    pub fn encode_task(&self) -> String {
        let encode_open_task = || serde_json::to_string(&self.task).expect("a task has only string keys");
        self.ended_json.clone().unwrap_or_else(encode_open_task)
    }

    fn encode_task_event(&self) -> String {
        format!("{{\"task\":{}}}", self.encode_task())
    }

    fn compact_task(&mut self) {
        self.ended_json = Some(self.encode_task());
        let Task { id, context_id, status, .. } = std::mem::take(&mut self.task);
        self.task = Task::new(id, context_id);
        self.task.status.state = status.state;
        self.agent_task = None;
    }

    pub fn subscribe(&mut self, sender: EventSender) -> Result<(), A2AError> {
        if self.task.status.state.is_terminal() {
            return Err(A2AError::unsupported_operation(format!("task {} has ended", self.task.id)));
        }
        self.announce_task();
        self.attach_stream(sender);
        Ok(())
    }

    fn attach_stream(&mut self, sender: EventSender) {
        self.subscribers
            .retain(|subscriber| !matches!(subscriber, Subscriber::Stream(other) if !other.is_open()));
        sender.send_event(&self.encode_task_event());
        self.subscribers.push(Subscriber::Stream(sender));
    }

    fn check_resumable(&self, context_id: Option<&str>) -> Result<(), A2AError> {
        let Task { id, status, .. } = &self.task;
        if context_id.is_some_and(|context_id| context_id != self.task.context_id) {
            return Err(A2AError::invalid_params(format!("task {id} has another contextId")));
        }
        if !status.state.is_interrupted() {
            let state = String::from(status.state);
            return Err(A2AError::unsupported_operation(format!(
                "task {id} is in state {state}, and needs no input"
            )));
        }
        Ok(())
    }

    fn assign_ids(&self, message: &mut Value) {
        message["taskId"] = self.task.id.as_str().into();
        message["contextId"] = self.task.context_id.as_str().into();
        if !message["messageId"].is_string() {
            message["messageId"] = create_uuid().into();
        }
    }

    fn announce_task(&mut self) {
        if !std::mem::replace(&mut self.is_announced, true) {
            self.send_to_streams(Record::encode_task_event);
        }
    }

    fn broadcast_event(&mut self, event: &Event) {
        self.announce_task();
        self.task.apply_event(event);
        self.send_to_streams(|record| event.to_json(&record.task).to_string());
    }

    fn send_to_streams(&mut self, encode_event: impl Fn(&Record) -> String) {
        if self.subscribers.iter().any(|subscriber| matches!(subscriber, Subscriber::Stream(_))) {
            let event = encode_event(self);
            self.subscribers.retain(|subscriber| match subscriber {
                Subscriber::Stream(sender) => sender.send_event(&event),
                _ => true,
            });
        }
    }

    fn finish_subscribers(&mut self, encode_result: impl Fn(&Record) -> String, includes_streams: bool) {
        for subscriber in std::mem::take(&mut self.subscribers) {
            match subscriber {
                Subscriber::Stream(sender) if includes_streams => _ = sender.send_event(&encode_result(self)),
                Subscriber::Stream(_) => {}
                Subscriber::Final(sender) | Subscriber::Immediate(sender) => {
                    _ = sender.send(encode_result(self))
                }
            }
        }
    }
}

fn count_json_bytes(value: &Value) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}
