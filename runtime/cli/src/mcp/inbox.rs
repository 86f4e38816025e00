//! The messages of one agent that the model has not read, and which of them can answer its current message.
//!
//! Plain text has no request id, so the order decides: what arrived before a call began does not answer it.

use abilitykit::client::Capture;
use abilitykit::model::Error;

use super::tool::{ToolOutput, format_error, truncate_pair};

#[derive(Clone, Copy, PartialEq)]
pub enum ConnectionEnd {
    AgentDisconnected,
    /// Closed to stay within `agents.max_connections`.
    Evicted,
}

/// What a call did before it collected its result.
#[derive(Clone, Copy, Default)]
pub struct CallSummary {
    pub has_sent_message: bool,
    /// Zero if the call did not wait for an answer.
    pub wait_ms: u32,
    pub has_closed: bool,
    pub is_agent_still_sending: bool,
}

pub struct Inbox {
    max_bytes: usize,
    /// What arrived before the current call began, and what has arrived since.
    texts: [Capture; 2],
    has_late_text: bool,
    current_message_count: usize,
    has_sent_message: bool,
    unanswered_count: usize,
    /// An earlier message was unanswered when the current one was sent.
    is_answer_ambiguous: bool,
    pub connection_end: Option<ConnectionEnd>,
    /// How the previous connection ended, if the model has not been told.
    previous_connection_end: Option<ConnectionEnd>,
    /// The number of messages that an ended connection left unanswered, if the model has not been told.
    lost_answer_count: usize,
    pub disconnect_error: Option<Error>,
}

impl Inbox {
    pub fn new(max_bytes: usize) -> Inbox {
        Inbox {
            max_bytes,
            texts: [(); 2].map(|()| Capture::new(max_bytes)),
            has_late_text: false,
            current_message_count: 0,
            has_sent_message: false,
            unanswered_count: 0,
            is_answer_ambiguous: false,
            connection_end: None,
            previous_connection_end: None,
            lost_answer_count: 0,
            disconnect_error: None,
        }
    }

    pub fn push_message(&mut self, text: &str) {
        self.texts[1].push(text);
        self.texts[1].push("\n");
        self.current_message_count += 1;
        self.unanswered_count = self.unanswered_count.saturating_sub(1);
    }

    pub fn has_current_message(&self) -> bool {
        self.current_message_count > 0
    }

    pub fn has_unread_text(&self) -> bool {
        self.texts.iter().any(|text| text.kept_bytes() > 0)
    }

    pub fn is_awaiting_answer(&self) -> bool {
        self.unanswered_count > 0
    }

    /// Marks all unread text as earlier than the current call. It stays here, in case that call is cancelled.
    pub fn mark_text_as_earlier(&mut self) {
        let text = std::mem::replace(&mut self.texts[1], Capture::new(self.max_bytes));
        self.texts[0].push(&text.text().0);
        self.has_late_text |= self.has_sent_message && self.has_current_message();
        self.current_message_count = 0;
    }

    pub fn record_send(&mut self) {
        self.mark_text_as_earlier();
        self.is_answer_ambiguous = self.is_awaiting_answer();
        self.unanswered_count += 1;
        self.has_sent_message = true;
    }

    /// Prepares for a new connection, keeping what the model has not learned about the previous one.
    pub fn reset_connection(&mut self) {
        self.mark_text_as_earlier();
        self.previous_connection_end = self.connection_end.take().or(self.previous_connection_end);
        self.lost_answer_count += std::mem::take(&mut self.unanswered_count);
        self.has_sent_message = false;
    }

    /// Formats everything that the model has not read, and marks it as read.
    pub fn take_output(&mut self, call: CallSummary) -> ToolOutput {
        let [earlier_text, current_text] = truncate_pair(&self.texts, self.max_bytes);
        let has_text = self.has_unread_text();
        let is_unanswered = call.has_sent_message && !self.has_current_message();
        let is_timed_out = is_unanswered && call.wait_ms > 0;
        let earlier_note = self.describe_earlier_text(!earlier_text.is_empty());
        let mut notes = Vec::new();
        if call.has_sent_message && self.is_answer_ambiguous && self.has_current_message() {
            notes.push("(An earlier message was unanswered when this one was sent, so this may be its late answer. Call again without a message to read more.)".into());
        }
        let mut is_error = is_timed_out || self.disconnect_error.is_some();
        match self.connection_end {
            Some(ConnectionEnd::AgentDisconnected) => {
                notes.push("(The agent has gone.)".into());
                is_error |= !has_text || self.is_awaiting_answer();
            }
            Some(ConnectionEnd::Evicted) => {
                notes.push(format!("({EVICTION_NOTE} Nothing that the agent sent after that has arrived.)"));
                is_error |= !has_text || self.is_awaiting_answer();
            }
            None if is_timed_out && call.has_closed => {
                notes.push(format!("(Closed with no answer within {} ms.)", call.wait_ms));
            }
            None if is_timed_out => notes.push(format!(
                "(No answer within {} ms. Call again without a message to wait longer.)",
                call.wait_ms
            )),
            None if call.is_agent_still_sending => notes.push("(The agent was still sending.)".into()),
            None if call.has_closed && !has_text => notes.push("(Closed.)".into()),
            None if !call.has_closed && (is_unanswered || !has_text) => notes.push("(No answer yet.)".into()),
            None => {}
        }
        notes.extend(self.disconnect_error.as_ref().map(format_error));

        let is_open = self.connection_end.is_none() && !call.has_closed;
        *self = Inbox {
            has_sent_message: is_open && self.has_sent_message,
            unanswered_count: if is_open { self.unanswered_count } else { 0 },
            ..Inbox::new(self.max_bytes)
        };
        let text = format!("{earlier_text}{earlier_note}{current_text}{}", notes.join("\n"));
        ToolOutput { text: text.trim_end().into(), is_error }
    }

    fn describe_earlier_text(&self, has_earlier_text: bool) -> String {
        let mut sentences = Vec::new();
        match self.previous_connection_end {
            Some(ConnectionEnd::AgentDisconnected) => {
                sentences.push("The agent has restarted, so this is a new conversation.".into());
            }
            Some(ConnectionEnd::Evicted) => sentences.push(format!("{EVICTION_NOTE} This is a new one.")),
            None => {}
        }
        if self.lost_answer_count > 0 {
            sentences.push(format!("Earlier messages left unanswered: {}.", self.lost_answer_count));
        }
        if self.has_late_text {
            sentences
                .push("The text above is late: it followed an earlier message, before this call.".into());
        } else if has_earlier_text {
            sentences.push("The text above is the agent's greeting, not an answer.".into());
        }
        if sentences.is_empty() { String::new() } else { format!("({})\n", sentences.join(" ")) }
    }
}

const EVICTION_NOTE: &str = "The conversation was closed to free its connection for another agent.";

#[cfg(test)]
mod tests {
    use abilitykit::model::Code;

    use super::*;

    const MESSAGE_CALL: CallSummary = CallSummary {
        has_sent_message: true,
        wait_ms: 100,
        has_closed: false,
        is_agent_still_sending: false,
    };

    #[test]
    fn truncation_keeps_the_note_between_late_text_and_the_answer() {
        let mut inbox = Inbox::new(256);
        inbox.record_send();
        inbox.push_message(&"a".repeat(10_000));
        inbox.record_send();
        inbox.push_message(&"b".repeat(10_000));
        let text = inbox.take_output(MESSAGE_CALL).text;
        assert!(
            text.contains(
                "a\n(The text above is late: it followed an earlier message, before this call.)\nb"
            )
        );
        assert!(text.len() < 512, "{text}");
    }

    #[test]
    fn a_failed_disconnect_is_an_error_that_keeps_the_answer() {
        let mut inbox = Inbox::new(256);
        inbox.record_send();
        inbox.push_message("answer");
        inbox.disconnect_error = Some(Code::SendFailed.with_detail("not delivered"));
        let output = inbox.take_output(CallSummary { has_closed: true, ..MESSAGE_CALL });
        assert_eq!(output.text, "answer\nError 35600002: not delivered");
        assert!(output.is_error);
    }

    #[test]
    fn a_new_connection_reports_the_messages_that_the_previous_one_left_unanswered() {
        let mut inbox = Inbox::new(256);
        inbox.record_send();
        inbox.connection_end = Some(ConnectionEnd::Evicted);
        inbox.reset_connection();
        inbox.record_send();
        inbox.push_message("answer");
        let text = inbox.take_output(MESSAGE_CALL).text;
        assert!(text.ends_with("This is a new one. Earlier messages left unanswered: 1.)\nanswer"), "{text}");
    }
}
