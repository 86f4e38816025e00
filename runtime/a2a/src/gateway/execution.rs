//! Runs a client's message on the local agent, which speaks A2A or plain text.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use a2a::{A2AError, SendMessageRequest};
use abilitykit::client::a2a::{MessageRequest, format_uuid};
use abilitykit::client::{self, lock};
use abilitykit::model::a2a::{Event, Status, Task, TaskState, Update, is_json_rpc};
use abilitykit::model::card::Card;
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::channel::MessageKind;
use abilitykit_cli::protocol_detector::Protocol;
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

use super::Gateway;
use super::card::accepts_media_type;
use super::link::{Link, LinkEvent, create_reply};
use super::tasks::{Subscriber, TaskStore};

const TASK_TIMEOUT: Duration = Duration::from_hours(1);
/// For a plain-text agent's first message.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// What a plain-text agent sends this soon after a connect is its greeting.
const GREETING_PERIOD: Duration = Duration::from_millis(50);
const MAX_QUEUED_MESSAGES: usize = 1 << 16;
/// In a request's metadata, it lets the kit's server merge a task's first updates into one response.
const MERGE_UPDATES_KEY: &str = "abilitykit.mergeUpdates";

/// One client's use of one agent.
pub struct Tenant {
    pub tasks: Mutex<TaskStore>,
    pub card: Arc<Card>,
    protocol: Mutex<Option<Protocol>>,
    pub link: tokio::sync::Mutex<Option<Arc<Link>>>,
    /// Derives the agent's context ids, so that two clients who choose the same id do not share a context.
    context_key: RandomState,
}

struct Execution {
    gateway: Arc<Gateway>,
    tenant: Arc<Tenant>,
    task_id: String,
    cancellation: Arc<Notify>,
}

impl Tenant {
    pub fn new(card: Arc<Card>, protocol: Option<Protocol>) -> Arc<Tenant> {
        let (tasks, link, context_key) = Default::default();
        Arc::new(Tenant { tasks, card, protocol: Mutex::new(protocol), link, context_key })
    }

    pub fn start_task(
        self: &Arc<Self>,
        gateway: &Arc<Gateway>,
        request: SendMessageRequest,
        subscriber: Subscriber,
    ) -> Result<(), A2AError> {
        let SendMessageRequest { message, configuration, metadata, .. } = request;
        if message.parts.is_empty() || message.message_id.is_empty() {
            return Err(A2AError::invalid_params("message needs a messageId and at least one part"));
        }
        let mut media_types = message.parts.iter().filter_map(|part| part.media_type.as_deref());
        if let Some(name) = media_types.find(|name| !accepts_media_type(&self.card, name)) {
            let detail = format!("the agent's card does not list the input mode {name:?}");
            return Err(A2AError::new(a2a::error_code::CONTENT_TYPE_NOT_SUPPORTED, detail));
        }
        if configuration.is_some_and(|options| options.task_push_notification_config.is_some()) {
            return Err(A2AError::push_notification_not_supported());
        }
        let mut metadata: Map<_, _> = metadata.into_iter().flatten().collect();
        if matches!(subscriber, Subscriber::Final(_)) {
            metadata.insert(MERGE_UPDATES_KEY.into(), true.into());
        }
        let mut message = json!(message);
        let mut store = lock(&self.tasks);
        let record = store.add_message(message.clone(), subscriber)?;
        let (task_id, cancellation, previous_task) =
            (record.task.id.clone(), record.cancellation.clone(), record.agent_task.take());

        // The agent sees only its own ids, and only those of this client.
        message.get_mut("taskId").map(Value::take);
        message["contextId"] =
            previous_task.is_none().then(|| self.derive_context_id(&record.task.context_id)).into();
        if let Some(Value::Array(ids)) = message.get_mut("referenceTaskIds") {
            let find_agent_id = |id: &Value| Some(json!(store.get_record(id.as_str()?).ok()?.agent_task_id));
            *ids = ids.iter().filter_map(find_agent_id).collect();
        }
        let request =
            MessageRequest { message, metadata: Some(metadata.into()), previous_task, ..Default::default() };
        drop(store);
        let execution = Execution { gateway: gateway.clone(), tenant: self.clone(), task_id, cancellation };
        let mut execution = Box::pin(execution.run(request));
        // The first poll sends the message, so the agent works while the rest of this request is set up.
        if execution.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(execution);
        }
        Ok(())
    }

    fn derive_context_id(&self, context_id: &str) -> String {
        let [high, low] = [0, 1].map(|half| u128::from(self.context_key.hash_one((half, context_id))));
        format_uuid(high << 64 | low)
    }

    pub fn cancel_task(self: &Arc<Self>, id: &str) -> Result<String, A2AError> {
        let mut store = lock(&self.tasks);
        let record = store.get_record(id)?;
        if record.task.status.state.is_terminal() {
            return Err(A2AError::task_not_cancelable(id));
        }
        // An active task's execution tells the agent itself.
        record.cancellation.notify_one();
        if let Some(agent_task) = record.agent_task.take() {
            let tenant = self.clone();
            tokio::spawn(async move {
                let link = tenant.link.lock().await;
                link.as_ref().map(|link| link.detector.session.cancel_task(link.get_proxy(), &agent_task.id))
            });
        }
        store.publish_event(id, &Event::Status(Status { state: TaskState::Canceled, ..Status::default() }));
        Ok(store.get_record(id)?.encode_task())
    }
}

impl Execution {
    async fn run(self, request: MessageRequest) {
        if let Err(error) = self.execute_message(request).await {
            lock(&self.tenant.tasks).fail_task(&self.task_id, &error.detail);
        }
    }

    async fn execute_message(&self, request: MessageRequest) -> Result<()> {
        if *lock(&self.tenant.protocol) == Some(Protocol::A2a) {
            return self.exchange_a2a(&*self.get_shared_link().await?, request).await;
        }
        let text = Status { message: Some(request.message.clone()), ..Status::default() }.get_text();
        // Boxed, so that an A2A task does not allocate its large state.
        let exchange = Box::pin(timeout(TASK_TIMEOUT, self.exchange_text(&text)));
        let link = tokio::select! {
            result = exchange => result.or_internal("wait for the end of the answer")??,
            () = self.cancellation.notified() => None,
        };
        let Some(link) = link else { return Ok(()) };
        self.exchange_a2a(&link, request).await?;
        // The agent's instance, and a task that needs input with it, would end with its last connection.
        self.tenant.link.lock().await.get_or_insert(Arc::new(link));
        Ok(())
    }

    /// Plain text has no request ids, so each task has a link of its own. Returns it if the agent responded in A2A.
    async fn exchange_text(&self, text: &str) -> Result<Option<Link>> {
        let protocol = lock(&self.tenant.protocol).filter(|protocol| *protocol == Protocol::Text);
        if protocol.is_none() && is_json_rpc(text) {
            // An A2A agent would execute it, past the checks of task ids.
            return Err(Error::invalid("the text of a client's first message must not be JSON-RPC"));
        }
        let (sender, mut events) = mpsc::channel(MAX_QUEUED_MESSAGES);
        let link = Link::connect(&self.gateway, &self.tenant, protocol, Some(sender)).await?;
        tokio::time::sleep(GREETING_PERIOD).await;
        while let Ok(LinkEvent::Text(_greeting)) = events.try_recv() {}
        link.detector.record_text(text);
        client::send(link.get_proxy(), MessageKind::Data, text)?;

        let mut has_answer = false;
        while let Ok(event) =
            timeout(if has_answer { self.gateway.quiet_period } else { ANSWER_TIMEOUT }, events.recv()).await
        {
            let text = match event {
                Some(LinkEvent::Text(message)) if has_answer => format!("\n{message}"),
                Some(LinkEvent::Text(message)) => message,
                Some(LinkEvent::A2aResponse) => {
                    *lock(&self.tenant.protocol) = Some(Protocol::A2a);
                    return Ok(Some(link));
                }
                Some(LinkEvent::Disconnected) => return Err(Error::internal("the agent disconnected")),
                None => {
                    return Err(Error::internal("the agent disconnected, or sent faster than it was read"));
                }
            };
            let artifact = json!({ "artifactId": "answer", "parts": [{ "text": text }] });
            self.publish_event(&Event::Artifact { artifact, append: has_answer, last_chunk: false });
            has_answer = true;
        }
        if !has_answer {
            return Err(Error::internal(format!("the agent did not answer within {ANSWER_TIMEOUT:?}")));
        }
        lock(&self.tenant.protocol).get_or_insert(Protocol::Text);
        self.publish_event(&Event::Status(Status { state: TaskState::Completed, ..Status::default() }));
        Ok(None)
    }

    async fn exchange_a2a(&self, link: &Link, mut request: MessageRequest) -> Result<()> {
        let (tenant, task_id) = (self.tenant.clone(), self.task_id.clone());
        // A task that was cancelled during the connect must not run.
        if !link.detector.is_executing_text() && lock(&tenant.tasks).has_ended(&task_id) {
            return Ok(());
        }
        request.listener = Some(Box::new(move |Update { task, event, .. }| {
            let mut store = lock(&tenant.tasks);
            if let Ok(record) = store.get_record(&task_id) {
                record.agent_task_id.clone_from(&task.id);
                // Stored before the client hears of it, as the client may continue at once.
                record.agent_task = task.status.state.is_interrupted().then(|| task.clone());
            }
            store.publish_event(&task_id, event);
        }));
        let (reply, result) = create_reply::<Task>();
        let request_id = link.detector.send_message(link.get_proxy(), request, reply)?;
        let error = tokio::select! {
            biased;
            result = result => return result.map(drop),
            () = self.cancellation.notified() => Error::internal("the task was cancelled"),
            () = tokio::time::sleep(TASK_TIMEOUT) => {
                Error::internal(format!("the agent did not finish the task within {TASK_TIMEOUT:?}"))
            }
        };
        link.detector.session.cancel_request(&request_id, error.clone());
        Err(error)
    }

    fn publish_event(&self, event: &Event) {
        lock(&self.tenant.tasks).publish_event(&self.task_id, event);
    }

    async fn get_shared_link(&self) -> Result<Arc<Link>> {
        let mut slot = self.tenant.link.lock().await;
        if let Some(link) = slot.as_ref().filter(|link| !link.is_closed()) {
            return Ok(link.clone());
        }
        let link = Box::pin(Link::connect(&self.gateway, &self.tenant, Some(Protocol::A2a), None)).await?;
        Ok(slot.insert(Arc::new(link)).clone())
    }
}
