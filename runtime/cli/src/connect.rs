//! `abilitykit connect`: sends each line of stdin to an agent, and prints each message of the agent.
//!
//! Plain text has no end marker and no request id, so answers are matched to lines by order. A piped line is
//! sent only after the previous one has been answered, and only messages that follow a line can answer it.

use std::io::{BufRead, BufReader, IsTerminal};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use abilitykit::client::{self, Client, Connection, ConnectionEvent, ConnectionListener, Handle, lock};
use abilitykit::model::want;
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::channel::MessageKind;
use abilitykit::wire::protocol::InstanceKind;
use abilitykit_cli::a2a_source;
use abilitykit_cli::protocol_detector::{Protocol, ProtocolDetector};
use crossbeam_channel::{Receiver, Sender, bounded, select, unbounded};

use crate::arguments::Connect;
use crate::cards::{self, Card};
use crate::connect_a2a::TaskRunner;
use crate::output::{self, Output};
use crate::streams::BlockingStdin;

/// Messages that are closer together than this belong to one answer, or to the greeting.
const MESSAGE_GROUPING_INTERVAL: Duration = Duration::from_millis(50);
/// After this many consecutive answers of one message each, the next line does not wait for that interval.
const SINGLE_MESSAGE_STREAK_THRESHOLD: u32 = 10;
const MAX_BUFFERED_LINES: usize = 4;

enum AgentEvent {
    Data,
    Auth,
    A2aResponse,
    Disconnected,
}

/// A message that arrives after this time is printed as late.
type LateThreshold = Arc<Mutex<Option<Instant>>>;

struct Conversation<'a> {
    client: &'a Client,
    card: &'a Card,
    proxy: Handle,
    detector: &'a ProtocolDetector,
    events: Receiver<AgentEvent>,
    late_threshold: LateThreshold,
    /// `--wait`. Zero means that no answer is expected.
    answer_timeout: Duration,
    is_interactive: bool,
    sent_line_count: u64,
    unanswered_line_count: u64,
    /// The first line that was still unanswered when the next was sent. No later message can be matched to a line.
    skipped_line_number: Option<u64>,
    messages_since_send: u64,
    single_message_streak: u32,
    last_activity_time: Instant,
    max_answer_latency: Duration,
}

pub fn run_connect(client: &Client, arguments: Connect, output: Output) -> Result<()> {
    let answer_timeout = parse_seconds("--wait", arguments.wait)?;
    let quiet_period = parse_seconds("--quiet", arguments.quiet)?;
    let card = find_card(client, &arguments)?;
    let mut want = card.create_want(arguments.device);
    if let Some(index) = arguments.clone {
        want.set_parameter(want::CLONE_INDEX, index);
    }

    let ((event_sender, events), late_threshold) = (unbounded(), LateThreshold::default());
    // Detection needs the answer to the first line.
    let protocol = arguments.protocol.or(answer_timeout.is_zero().then_some(Protocol::Text));
    let is_a2a_server = protocol.is_none()
        && want.device_id.is_none()
        && a2a_source::is_a2a_server(client, card.bundle_name(), &card.agent_id);
    let detector = ProtocolDetector::new(client, &card.agent_id, protocol, is_a2a_server);
    let listener = create_listener(event_sender, detector.clone(), late_threshold.clone(), output);
    let proxy =
        client.wait(|reply| client.connect_agent(want, card.agent_id.clone(), 0, listener, reply))?.proxy;
    let is_interactive = std::io::stdin().is_terminal();
    if is_interactive {
        eprintln!("Connected to {}. End with Ctrl-D.", card.agent_id);
    }
    if let Some(text) = &arguments.auth {
        client::send(proxy, MessageKind::Auth, text)?;
    }

    let mut conversation = Conversation {
        client,
        card: &card,
        proxy,
        detector: &detector,
        events,
        late_threshold,
        answer_timeout,
        is_interactive,
        sent_line_count: 0,
        unanswered_line_count: 0,
        skipped_line_number: None,
        messages_since_send: 0,
        single_message_streak: 0,
        last_activity_time: Instant::now(),
        max_answer_latency: Duration::ZERO,
    };
    let lines = spawn_line_reader();
    let mut unsent_line = None;
    while let Some(line) = conversation.wait_for_line(&lines)? {
        if !conversation.send_line(&line)? {
            unsent_line = Some(line);
            break;
        }
    }
    conversation.wait_for_last_answer(quiet_period)?;
    if !detector.is_a2a() {
        return conversation.disconnect();
    }

    drop(conversation);
    if detector.is_executing_text() {
        eprintln!(
            "The agent has run line 1 as plain text. If it did not understand it, pass --protocol a2a."
        );
    }
    let (detector, agent_id, response_timeout) = (&*detector, &*card.agent_id, answer_timeout);
    let runner = TaskRunner { client, detector, agent_id, proxy, output, response_timeout, is_interactive };
    let read_lines = detector.take_first_message().into_iter().chain(unsent_line).map(Ok);
    let result = runner.send_lines(read_lines.chain(lines.iter().map(|line| line.or_internal("read stdin"))));
    // Each task has reported its own outcome.
    let _ = client.wait(|reply| Connection::get(proxy, InstanceKind::Agent)?.disconnect(reply));
    result.map_err(|error| error.code.with_detail(output::sanitize_for_terminal(&error.detail)))
}

fn parse_seconds(flag: &str, seconds: f32) -> Result<Duration> {
    const MAX_SECONDS: f32 = 1e9;
    if !(0.0..=MAX_SECONDS).contains(&seconds) {
        return Err(Error::invalid(format!("{flag} is {seconds}, but must be 0 to {MAX_SECONDS} seconds")));
    }
    Ok(Duration::from_secs_f32(seconds))
}

/// A single name is an agent id, or else the bundle name of an app that has exactly one agent.
fn find_card(client: &Client, arguments: &Connect) -> Result<Card> {
    let bundle_name = arguments.agent_id.is_some().then(|| arguments.bundle.clone());
    let name = arguments.agent_id.as_ref().unwrap_or(&arguments.bundle);
    let cards = cards::parse_cards(&cards::fetch_cards(client, bundle_name, arguments.device.clone())?)?;
    let app_cards: Vec<_> = cards.iter().filter(|card| card.bundle_name() == name).collect();
    match app_cards[..] {
        [card] if arguments.agent_id.is_none() && cards.iter().all(|card| card.agent_id != *name) => {
            Ok(card.clone())
        }
        _ => cards::select_card(cards, name),
    }
}

fn spawn_line_reader() -> Receiver<std::io::Result<String>> {
    let (sender, lines) = bounded(MAX_BUFFERED_LINES);
    std::thread::spawn(move || BufReader::new(BlockingStdin).lines().try_for_each(|line| sender.send(line)));
    lines
}

/// Prints in the callback, so that a slow reader of stdout applies backpressure to the agent.
fn create_listener(
    events: Sender<AgentEvent>,
    detector: Arc<ProtocolDetector>,
    late_threshold: LateThreshold,
    output: Output,
) -> ConnectionListener {
    let is_terminal = std::io::stdout().is_terminal();
    Box::new(move |_, event| {
        let (event, kind, text) = match event {
            ConnectionEvent::Data(text) if detector.handle_data(text.as_str()) => {
                return drop(events.send(AgentEvent::A2aResponse));
            }
            ConnectionEvent::Data(text) => (AgentEvent::Data, "data", text.as_str()),
            ConnectionEvent::Auth(text) => (AgentEvent::Auth, "auth", text.as_str()),
            _ => {
                detector.session.handle_disconnect();
                return drop(events.send(AgentEvent::Disconnected));
            }
        };
        let is_late =
            !detector.is_a2a() && lock(&late_threshold).is_some_and(|threshold| Instant::now() >= threshold);
        let line = if output.json {
            let mut message = serde_json::json!({ "type": kind, "data": text });
            if is_late {
                message["late"] = true.into();
            }
            message.to_string()
        } else {
            let late_prefix = if is_late { "[late] " } else { "" };
            let auth_prefix = if matches!(event, AgentEvent::Auth) { "[auth] " } else { "" };
            let line = format!("{late_prefix}{auth_prefix}{text}");
            if is_terminal { output::sanitize_for_terminal(&line) } else { line }
        };
        output::print_line(&line);
        let _ = events.send(event);
    })
}

impl Conversation<'_> {
    /// Whether each line waits for the answer to the previous one. A user at a terminal decides that.
    fn is_paced(&self) -> bool {
        !self.is_interactive && !self.answer_timeout.is_zero() && self.skipped_line_number.is_none()
    }

    /// Returns `None` at the end of stdin, or once the agent is known to speak A2A.
    fn wait_for_line(&mut self, lines: &Receiver<std::io::Result<String>>) -> Result<Option<String>> {
        while !self.detector.is_a2a() {
            select! {
                recv(self.events) -> event => self.handle_event(event.unwrap_or(AgentEvent::Disconnected))?,
                recv(lines) -> line => {
                    let line_number = self.sent_line_count + 1;
                    return line.ok().transpose().or_internal(format_args!("read line {line_number} of stdin"));
                }
            }
        }
        Ok(None)
    }

    /// Returns false, and sends nothing, if the agent turns out to speak A2A.
    fn send_line(&mut self, line: &str) -> Result<bool> {
        if self.is_paced() {
            self.wait_for_answers()?;
            self.wait_for_end_of_answer()?;
        }
        while let Ok(event) = self.events.try_recv() {
            self.handle_event(event)?;
        }
        if self.is_paced() && self.unanswered_line_count > 0 {
            self.skipped_line_number = Some(self.sent_line_count);
        }

        if !self.detector.record_text(line) {
            return Ok(false);
        }
        self.sent_line_count += 1;
        self.messages_since_send = 0;
        let timeout = Some(self.answer_timeout).filter(|timeout| !timeout.is_zero());
        self.unanswered_line_count += u64::from(timeout.is_some());
        self.last_activity_time = Instant::now();
        if self.is_paced() {
            *lock(&self.late_threshold) = Some(self.last_activity_time + self.answer_timeout);
        }
        // After the threshold is set, or a fast answer would be compared with the previous line's.
        client::send(self.proxy, MessageKind::Data, line)?;
        self.client.wait(|reply| client::drain(self.proxy, timeout, reply)).and(Ok(true))
    }

    fn handle_event(&mut self, event: AgentEvent) -> Result<()> {
        match event {
            AgentEvent::Data => self.record_message(),
            AgentEvent::Auth | AgentEvent::A2aResponse => {}
            AgentEvent::Disconnected => {
                let (agent_id, bundle_name) = (&self.card.agent_id, self.card.bundle_name());
                return Err(Error::internal(format!(
                    "agent {agent_id:?} has disconnected; `abilitykit logs {bundle_name}` may show the cause"
                )));
            }
        }
        Ok(())
    }

    fn record_message(&mut self) {
        let now = Instant::now();
        if self.unanswered_line_count > 0 {
            self.unanswered_line_count -= 1;
            self.max_answer_latency = self.max_answer_latency.max(now - self.last_activity_time);
            // The rest of an answer that began in time is not late.
            lock(&self.late_threshold).take_if(|threshold| now < *threshold);
        }
        self.messages_since_send += 1;
        self.last_activity_time = now;
    }

    /// Handles the next event. Returns false if there is none by `deadline`.
    fn receive_event(&mut self, deadline: Instant) -> Result<bool> {
        if self.detector.is_a2a() {
            return Ok(false);
        }
        let mut event = self.events.recv_deadline(deadline).ok();
        if event.is_none() {
            // A message may have arrived in time, with its callback blocked on stdout or not yet scheduled.
            self.client.wait(|reply| self.client.after_callbacks(reply))?;
            event = self.events.try_recv().ok();
        }
        event.map_or(Ok(false), |event| self.handle_event(event).map(|()| true))
    }

    fn wait_for_answers(&mut self) -> Result<()> {
        while self.unanswered_line_count > 0
            && self.receive_event(self.last_activity_time + self.answer_timeout)?
        {}
        Ok(())
    }

    /// Keeps a greeting, or the second message of an answer, from counting as the answer to the next line.
    fn wait_for_end_of_answer(&mut self) -> Result<()> {
        if self.single_message_streak < SINGLE_MESSAGE_STREAK_THRESHOLD {
            let deadline = Instant::now() + self.answer_timeout;
            while Instant::now() < deadline
                && self.receive_event(self.last_activity_time + MESSAGE_GROUPING_INTERVAL)?
            {}
        }
        self.single_message_streak =
            if self.messages_since_send == 1 { self.single_message_streak.saturating_add(1) } else { 0 };
        Ok(())
    }

    fn wait_for_last_answer(&mut self, mut quiet_period: Duration) -> Result<()> {
        self.wait_for_answers()?;
        if self.is_interactive || self.answer_timeout.is_zero() {
            return Ok(());
        }
        if self.sent_line_count > 1 {
            // A message that followed a pause in one answer may have been counted for the next line.
            quiet_period = quiet_period.max(self.answer_timeout.min(2 * self.max_answer_latency));
        }
        while self.receive_event(self.last_activity_time + quiet_period)? {}
        Ok(())
    }

    /// Fails unless every line was delivered and answered, and the agent had stopped sending.
    fn disconnect(self) -> Result<()> {
        if self.is_paced() {
            *lock(&self.late_threshold) = Some(Instant::now());
        }
        let disconnect_result =
            self.client.wait(|reply| Connection::get(self.proxy, InstanceKind::Agent)?.disconnect(reply));
        let was_still_sending = self.events.try_iter().any(|event| matches!(event, AgentEvent::Data));
        match (disconnect_result, self.describe_missing_answer(was_still_sending)) {
            (result, None) => result,
            (Ok(()), Some(detail)) => Err(Error::internal(detail)),
            (Err(error), Some(detail)) => Err(error.code.with_detail(format!("{detail}; {}", error.detail))),
        }
    }

    fn describe_missing_answer(&self, was_still_sending: bool) -> Option<String> {
        let (agent_id, seconds) = (&self.card.agent_id, self.answer_timeout.as_secs_f32());
        let last_line_number = (self.unanswered_line_count > 0).then_some(self.sent_line_count);
        match self.skipped_line_number.or(last_line_number) {
            Some(number) if self.is_interactive => Some(format!(
                "agent {agent_id:?} did not answer {} of {number} lines within {seconds} s (--wait)",
                self.unanswered_line_count
            )),
            Some(number) => {
                Some(format!("agent {agent_id:?} did not answer line {number} within {seconds} s (--wait)"))
            }
            None => (was_still_sending && self.is_paced()).then(|| {
                format!("agent {agent_id:?} was still sending at the disconnect, so messages may be missing; raise --quiet")
            }),
        }
    }
}
