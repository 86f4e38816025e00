//! The tools for agents. A conversation's connection stays open between calls, until it is closed or evicted.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use abilitykit::client::{self, Client, Connection, ConnectionEvent, Handle, Reply, lock};
use abilitykit::model::{Code, Result};
use abilitykit::wire::channel::MessageKind;
use abilitykit::wire::protocol::InstanceKind;
use abilitykit_cli::a2a_source;
use abilitykit_cli::protocol_detector::{Protocol, ProtocolDetector};
use rmcp::model::Tool;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use super::inbox::{CallSummary, ConnectionEnd, Inbox};
use super::tasks::TaskTracker;
use super::tool::{ToolOutput, await_reply, define_read_only_tool, define_tool, truncate_output};
use crate::cards::{self, Card};

const DEFAULT_WAIT_MS: u32 = 10_000;
/// For an A2A task. MCP clients commonly give up after a minute.
const DEFAULT_TASK_WAIT_MS: u32 = 45_000;
const DEFAULT_QUIET_MS: u32 = 500;
/// Bounds a call to an agent that never stops sending.
const COLLECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a new connection must be silent before the first message, so that a greeting precedes it.
const GREETING_QUIET_PERIOD: Duration = Duration::from_millis(50);
/// How long a call waits for another to finish when every connection is in use.
const CONNECTION_WAIT_TIMEOUT: Duration = Duration::from_secs(45);
/// Includes those that were evicted and whose result has not been read.
const MAX_CONVERSATIONS: usize = 1024;

/// Lists the installed agents and what each can do.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct ListAgents {}

/// Sends a message to an agent, and returns its answer. The conversation stays open for the next call. Text that
/// arrives after a call has returned is kept, and the next call returns it marked as late.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MessageAgent {
    agent_id: String,
    /// Required only if several apps have this agentId
    bundle_name: Option<String>,
    /// Omit it to read more of the previous answer
    message: Option<String>,
    /// The timeout for the agent's first message; the default is 10000. For an A2A agent, for its whole answer; 45000
    wait_ms: Option<u32>,
    /// The answer is complete after this much silence; the default is 500
    quiet_ms: Option<u32>,
    /// Close the conversation afterwards
    close: Option<bool>,
    /// Detected by default. It applies when the conversation opens
    protocol: Option<Protocol>,
}

pub fn define_tools() -> Vec<Tool> {
    vec![define_read_only_tool::<ListAgents>("list_agents"), define_tool::<MessageAgent>("message_agent")]
}

pub struct AgentTools {
    client: Arc<Client>,
    max_output_bytes: usize,
    /// Least recently used first. Each call in progress holds a reference to its conversation.
    conversations: Mutex<Vec<Arc<Conversation>>>,
    call_finished: Notify,
}

struct Conversation {
    bundle_name: String,
    agent_id: String,
    /// Locked for a whole call, so calls to one agent run in order and calls to others are not delayed.
    proxy: tokio::sync::Mutex<Option<Handle>>,
    inbox: Arc<SharedInbox>,
    tasks: Arc<TaskTracker>,
}

struct SharedInbox {
    state: Mutex<Inbox>,
    changed: Notify,
    /// Replaced for each connection.
    detector: Mutex<Arc<ProtocolDetector>>,
}

/// Closes a connection that was opened for a call which has since been cancelled.
struct DisconnectOnDrop(Option<Handle>);

impl Drop for DisconnectOnDrop {
    fn drop(&mut self) {
        if let Some(Ok(connection)) = self.0.map(|proxy| Connection::get(proxy, InstanceKind::Agent)) {
            let _ = connection.disconnect(Reply::ignored());
        }
    }
}

/// Wakes the calls that wait for a connection, also when this one is cancelled.
struct NotifyOnDrop<'a>(&'a Notify);

impl Drop for NotifyOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_waiters();
    }
}

impl AgentTools {
    pub fn new(client: Arc<Client>, max_output_bytes: usize) -> AgentTools {
        AgentTools { client, max_output_bytes, conversations: Mutex::default(), call_finished: Notify::new() }
    }

    pub async fn list_agents(&self) -> Result<ToolOutput> {
        let format_card = |card: &Card| {
            let skills: String =
                card.skills.iter().map(|skill| format!("  - {}\n", skill.description)).collect();
            format!("- {} ({}): {}\n{skills}", card.agent_id, card.bundle_name(), card.description)
        };
        let lines: String = self.fetch_cards(None).await?.iter().map(format_card).collect();
        let text = if lines.is_empty() { "No agents are installed." } else { &lines };
        Ok(ToolOutput::success(truncate_output(text, self.max_output_bytes)))
    }

    pub async fn message_agent(&self, mut arguments: MessageAgent) -> Result<ToolOutput> {
        let _notifier = NotifyOnDrop(&self.call_finished);
        let bundle_name = arguments.bundle_name.take().filter(|name| !name.is_empty());
        let quiet_period = Duration::from_millis(arguments.quiet_ms.unwrap_or(DEFAULT_QUIET_MS).into());
        let mut call = CallSummary {
            has_sent_message: arguments.message.is_some(),
            wait_ms: arguments.wait_ms.unwrap_or(DEFAULT_WAIT_MS),
            has_closed: arguments.close == Some(true),
            is_agent_still_sending: false,
        };
        let conversation = self.find_or_create_conversation(bundle_name, &arguments.agent_id).await?;
        let (mut proxy, inbox) = (conversation.proxy.lock().await, &conversation.inbox);

        if proxy.is_some_and(|proxy| !is_connection_open(proxy)) {
            self.close_connection(&mut proxy, inbox, Some(ConnectionEnd::AgentDisconnected)).await;
        }
        if conversation.tasks.is_pending() {
            return Ok(self.exchange_task(&conversation, &mut proxy, arguments).await);
        }
        // A call without a message reads how the previous connection ended, and does not replace it.
        if proxy.is_none() && (call.has_sent_message || lock(&inbox.state).connection_end.is_none()) {
            let detector = self.create_detector(&conversation, arguments.protocol).await;
            *lock(&inbox.detector) = detector;
            conversation.tasks.forget_previous_task();
            *proxy = Some(self.open_connection(&conversation).await?);
            inbox.wait_for_silence(quiet_period.min(GREETING_QUIET_PERIOD)).await;
        }
        self.flush_callbacks().await;
        lock(&inbox.state).mark_text_as_earlier();

        if let Some(proxy) = *proxy {
            if let Some(message) =
                arguments.message.take_if(|message| inbox.get_detector().record_text(message))
            {
                // The listener cannot push the answer between these two steps.
                let mut state = lock(&inbox.state);
                client::send(proxy, MessageKind::Data, &message)?;
                state.record_send();
            }
            if call.has_sent_message || !(call.has_closed || lock(&inbox.state).has_unread_text()) {
                let _ = timeout(Duration::from_millis(call.wait_ms.into()), inbox.wait_for_message()).await;
            }
            call.is_agent_still_sending = !inbox.wait_for_silence(quiet_period).await;
        }
        let detector = inbox.get_detector();
        if let Some(handle) = *proxy
            && let Some(message) = detector.take_first_message().or_else(|| arguments.message.take())
        {
            *lock(&inbox.state) = Inbox::new(self.max_output_bytes);
            conversation.tasks.send_message(&detector, handle, message)?;
            return Ok(self.exchange_task(&conversation, &mut proxy, arguments).await);
        }
        if call.has_closed || lock(&inbox.state).connection_end.is_some() {
            self.close_connection(&mut proxy, inbox, None).await;
        }
        let output = lock(&inbox.state).take_output(call);
        // The two references are the list's and this call's.
        if proxy.is_none() && Arc::strong_count(&conversation) == 2 {
            lock(&self.conversations).retain(|other| !Arc::ptr_eq(other, &conversation));
        }
        Ok(output)
    }

    async fn create_detector(
        &self,
        conversation: &Conversation,
        protocol: Option<Protocol>,
    ) -> Arc<ProtocolDetector> {
        let (client, bundle_name, agent_id) =
            (self.client.clone(), conversation.bundle_name.clone(), conversation.agent_id.clone());
        let scan_source = move || a2a_source::is_a2a_server(&client, &bundle_name, &agent_id);
        let is_a2a_server =
            protocol.is_none() && tokio::task::spawn_blocking(scan_source).await.unwrap_or(false);
        ProtocolDetector::new(&self.client, &conversation.agent_id, protocol, is_a2a_server)
    }

    /// Waits for the pending A2A task. `arguments.message` is one that has to wait for its turn.
    async fn exchange_task(
        &self,
        conversation: &Conversation,
        proxy: &mut Option<Handle>,
        arguments: MessageAgent,
    ) -> ToolOutput {
        let Conversation { tasks, inbox, .. } = conversation;
        tasks
            .wait_for_result(Duration::from_millis(arguments.wait_ms.unwrap_or(DEFAULT_TASK_WAIT_MS).into()))
            .await;
        if arguments.close == Some(true) {
            tasks.cancel_task(&inbox.get_detector().session);
            self.close_connection(proxy, inbox, None).await;
        }
        let output = tasks.take_output();
        match arguments.message {
            None => output,
            Some(_) => ToolOutput::failure(format!(
                "{}\n(That belongs to the previous message. This one was not sent; send it again.)",
                output.text
            )),
        }
    }

    async fn fetch_cards(&self, bundle_name: Option<String>) -> Result<Vec<Card>> {
        let cards = await_reply(|reply| match bundle_name {
            Some(bundle_name) => self.client.get_bundle_agent_cards(bundle_name, reply),
            None => self.client.get_all_agent_cards(None, reply),
        });
        cards::parse_cards(&cards.await?)
    }

    /// Also marks the conversation as the most recently used.
    fn find_conversation(&self, bundle_name: Option<&str>, agent_id: &str) -> Option<Arc<Conversation>> {
        let mut conversations = lock(&self.conversations);
        let index = conversations.iter().rposition(|conversation| {
            conversation.agent_id == agent_id
                && bundle_name.is_none_or(|name| conversation.bundle_name == name)
        })?;
        conversations[index..].rotate_left(1);
        conversations.last().cloned()
    }

    async fn find_or_create_conversation(
        &self,
        bundle_name: Option<String>,
        agent_id: &str,
    ) -> Result<Arc<Conversation>> {
        if let Some(conversation) = self.find_conversation(bundle_name.as_deref(), agent_id) {
            return Ok(conversation);
        }
        let card = cards::select_card(self.fetch_cards(bundle_name).await?, agent_id)?;
        // A concurrent call may have created it meanwhile.
        if let Some(conversation) = self.find_conversation(Some(card.bundle_name()), agent_id) {
            return Ok(conversation);
        }
        let mut conversations = lock(&self.conversations);
        if conversations.len() >= MAX_CONVERSATIONS {
            let index = conversations.iter().position(Conversation::is_disposable).ok_or_else(|| {
                Code::TooManyConnections.with_detail(format!(
                    "{MAX_CONVERSATIONS} conversations are open or unread; read or close one with message_agent"
                ))
            })?;
            conversations.remove(index);
        }
        let inbox = SharedInbox {
            state: Mutex::new(Inbox::new(self.max_output_bytes)),
            changed: Notify::new(),
            detector: Mutex::new(ProtocolDetector::new(&self.client, agent_id, None, false)),
        };
        let conversation = Arc::new(Conversation {
            bundle_name: card.app_info.bundle_name,
            agent_id: card.agent_id,
            proxy: Default::default(),
            inbox: Arc::new(inbox),
            tasks: TaskTracker::new(self.max_output_bytes),
        });
        conversations.push(conversation.clone());
        Ok(conversation)
    }

    /// At `agents.max_connections` it evicts an idle conversation, or waits until one is idle.
    async fn open_connection(&self, conversation: &Conversation) -> Result<Handle> {
        let cards = self.fetch_cards(Some(conversation.bundle_name.clone())).await?;
        let card = cards::select_card(cards, &conversation.agent_id)?;
        let deadline = Instant::now() + CONNECTION_WAIT_TIMEOUT;
        lock(&conversation.inbox.state).reset_connection();
        loop {
            let (call_finished, had_other_calls) =
                (self.call_finished.notified(), self.has_concurrent_calls());
            match self.connect_agent(&card, &conversation.inbox).await {
                Err(error) if error.code == Code::TooManyConnections => {
                    let has_other_calls = had_other_calls || self.has_concurrent_calls();
                    let should_retry = self.evict_idle_conversation().await
                        || (has_other_calls && timeout_at(deadline, call_finished).await.is_ok());
                    if !should_retry {
                        return Err(error);
                    }
                }
                result => return result,
            }
        }
    }

    fn has_concurrent_calls(&self) -> bool {
        lock(&self.conversations).iter().filter(|conversation| Arc::strong_count(conversation) > 1).count()
            > 1
    }

    async fn connect_agent(&self, card: &Card, inbox: &Arc<SharedInbox>) -> Result<Handle> {
        // The listener of a cancelled call must not report its disconnect to a later call.
        let is_claimed = Arc::new(std::sync::OnceLock::new());
        let callback_id = Arc::as_ptr(&is_claimed) as u64;
        let listener = {
            let (detector, inbox, is_claimed) = (inbox.get_detector(), inbox.clone(), is_claimed.clone());
            move |_: &Connection, event: ConnectionEvent| {
                match event {
                    ConnectionEvent::Data(text) if detector.handle_data(text.as_str()) => {}
                    ConnectionEvent::Data(text) => lock(&inbox.state).push_message(text.as_str()),
                    ConnectionEvent::Auth(_) => return,
                    _ if is_claimed.get().is_none() => return,
                    _ => {
                        detector.session.handle_disconnect();
                        _ = lock(&inbox.state).connection_end.get_or_insert(ConnectionEnd::AgentDisconnected)
                    }
                }
                inbox.changed.notify_waiters();
            }
        };
        let mut guard = await_reply(|reply| {
            let reply = reply.map(|connected: client::Connected| Ok(DisconnectOnDrop(Some(connected.proxy))));
            let (want, agent_id) = (card.create_want(None), card.agent_id.clone());
            self.client.connect_agent(want, agent_id, callback_id, Box::new(listener), reply)
        })
        .await?;
        let _ = is_claimed.set(());
        Ok(guard.0.take().unwrap_or_default())
    }

    /// Prefers a conversation that awaits no answer. Its unread text is kept. Returns false if none is idle.
    async fn evict_idle_conversation(&self) -> bool {
        let candidate = lock(&self.conversations)
            .iter()
            .filter(|conversation| conversation.proxy.try_lock().is_ok_and(|proxy| proxy.is_some()))
            .min_by_key(|conversation| {
                conversation.tasks.is_pending() || lock(&conversation.inbox.state).is_awaiting_answer()
            })
            .cloned();
        let Some(conversation) = candidate else { return false };
        let mut proxy = conversation.proxy.lock().await;
        self.close_connection(&mut proxy, &conversation.inbox, Some(ConnectionEnd::Evicted)).await;
        true
    }

    /// Returns when the connection's last messages are in `inbox`. `reason` is `None` if the model asked for it.
    async fn close_connection(
        &self,
        proxy: &mut Option<Handle>,
        inbox: &SharedInbox,
        reason: Option<ConnectionEnd>,
    ) {
        let Some(handle) = *proxy else { return };
        let reason = lock(&inbox.state).connection_end.or(reason);
        let result =
            await_reply(|reply| Connection::get(handle, InstanceKind::Agent)?.disconnect(reply)).await;
        self.flush_callbacks().await;
        *proxy = None;
        let mut state = lock(&inbox.state);
        state.connection_end = reason;
        // Any other error means that the connection had already ended, which `reason` reports.
        if let Some(error) = result.err().filter(|error| error.code == Code::SendFailed)
            && reason != Some(ConnectionEnd::AgentDisconnected)
        {
            state.disconnect_error = Some(error);
        }
    }

    async fn flush_callbacks(&self) {
        let _ = await_reply(|reply| self.client.after_callbacks(reply)).await;
    }
}

impl Conversation {
    /// Whether it is closed and unused, and has nothing for the model to read.
    fn is_disposable(self: &Arc<Self>) -> bool {
        let state = lock(&self.inbox.state);
        Arc::strong_count(self) == 1
            && !self.tasks.is_pending()
            && self.proxy.try_lock().is_ok_and(|proxy| proxy.is_none())
            && !(state.has_unread_text() || state.is_awaiting_answer() || state.disconnect_error.is_some())
    }
}

impl SharedInbox {
    fn get_detector(&self) -> Arc<ProtocolDetector> {
        lock(&self.detector).clone()
    }

    /// Also returns when the connection ends, or the agent turns out to speak A2A.
    async fn wait_for_message(&self) {
        loop {
            let changed = self.changed.notified();
            if lock(&self.state).has_current_message() || self.has_text_ended() {
                return;
            }
            changed.await;
        }
    }

    /// Returns false if the agent is still sending after `COLLECT_TIMEOUT`.
    async fn wait_for_silence(&self, quiet_period: Duration) -> bool {
        let deadline = Instant::now() + COLLECT_TIMEOUT;
        while !quiet_period.is_zero() && !self.has_text_ended() {
            if timeout_at(deadline.min(Instant::now() + quiet_period), self.changed.notified()).await.is_err()
            {
                return Instant::now() < deadline || quiet_period >= COLLECT_TIMEOUT;
            }
        }
        true
    }

    fn has_text_ended(&self) -> bool {
        self.get_detector().is_a2a() || lock(&self.state).connection_end.is_some()
    }
}

fn is_connection_open(proxy: Handle) -> bool {
    Connection::get(proxy, InstanceKind::Agent).is_ok_and(|connection| connection.is_open())
}
