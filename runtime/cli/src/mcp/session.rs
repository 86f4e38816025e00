//! What the server keeps of each command between calls.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use abilitykit::client::{Abort, lock};
use abilitykit::model::command::ToolEventType;
use abilitykit::model::{Code, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::data_file::DataFile;
use super::output_log::OutputLog;
use super::shell::{Invocation, Shell, StateChange};
use super::terminal_text::TextRenderer;
use crate::output::summarize_text;

/// Equal to the number of finished sessions that the library keeps.
const MAX_SESSIONS: usize = 1024;
/// For the output of finished sessions that was cut, in total.
const MAX_FINISHED_BYTES: usize = 64 << 20;
const MAX_PROGRESS_MESSAGE_BYTES: usize = 200;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StreamName {
    Stdout,
    Stderr,
}

pub type SharedSession = Arc<Mutex<Session>>;

pub struct Session {
    pub command_summary: String,
    /// `run_command` has returned.
    pub has_yielded: bool,
    abort: Arc<Abort>,
    invocation: Invocation,
    /// Present until the command has ended.
    state_file: Option<DataFile>,
    state_change: Option<StateChange>,
    /// Stdout and stderr.
    streams: [(TextRenderer, OutputLog); 2],
    last_stream_index: usize,
    max_output_bytes: usize,
    was_cut: bool,
}

impl Session {
    pub fn new(
        command: &str,
        abort: Arc<Abort>,
        invocation: Invocation,
        state_file: DataFile,
        has_terminal: bool,
        max_output_bytes: usize,
    ) -> Session {
        Session {
            command_summary: summarize_text(command),
            has_yielded: false,
            abort,
            invocation,
            state_file: Some(state_file),
            state_change: None,
            streams: [has_terminal, false]
                .map(|is_terminal| (TextRenderer::new(is_terminal), OutputLog::new(max_output_bytes))),
            last_stream_index: 0,
            max_output_bytes,
            was_cut: false,
        }
    }

    pub fn handle_event(&mut self, kind: ToolEventType, text: &str) {
        if let Some((renderer, log)) = self.streams.get_mut(kind as usize) {
            renderer.push(text, log);
            self.last_stream_index = kind as usize;
        } else if let Some(file) = self.state_file.take_if(|_| kind == ToolEventType::Exit) {
            self.state_change = self.invocation.read_change(&file);
        }
    }

    pub fn stop(&self) {
        self.abort.fire();
    }

    /// Returns notes for the model. A session that ends in the background must not move later commands.
    pub fn apply_shell_state(&mut self, shell: &Shell) -> Vec<String> {
        let is_current = !self.has_yielded || shell.is_latest(&self.invocation);
        let change = self.state_change.take().filter(|_| is_current && !self.abort.has_fired());
        change.map(|change| shell.apply_change(change)).unwrap_or_default()
    }

    /// The unread stdout and stderr, within `max_output_bytes` in total, of which each is guaranteed half.
    pub fn take_output(&mut self, session_id: &str) -> [String; 2] {
        self.streams.iter_mut().for_each(|(renderer, log)| renderer.flush(log));
        let reserved_bytes =
            self.streams.each_ref().map(|(_, log)| log.count_unread_bytes().min(self.max_output_bytes / 2));
        [(0, "stdout"), (1, "stderr")].map(|(index, name)| {
            let max_bytes = self.max_output_bytes - reserved_bytes[1 - index];
            self.streams[index].1.take_unread(max_bytes, |gap| {
                self.was_cut = true;
                let (byte_count, offset) = (gap.len(), gap.start);
                format!(
                    "\n[... {byte_count} bytes dropped; see read_output: sessionId {session_id}, \
                     stream {name}, offset {offset} ...]\n"
                )
            })
        })
    }

    pub fn get_log(&self, stream: StreamName) -> &OutputLog {
        &self.streams[stream as usize].1
    }

    pub fn get_last_line(&self) -> String {
        let (renderer, log) = &self.streams[self.last_stream_index];
        let unfinished = renderer.get_unfinished_text();
        let text = if unfinished.trim().is_empty() { log.get_retained_text() } else { &unfinished };
        let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_PROGRESS_MESSAGE_BYTES))..];
        tail.trim_end().lines().next_back().unwrap_or_default().into()
    }
}

#[derive(Default)]
pub struct SessionTable {
    /// The sessions whose final result has not been read, by id.
    unread: HashMap<String, SharedSession>,
    /// The others that `read_output` may need, oldest first, each with its id and its size in bytes.
    finished: VecDeque<(String, SharedSession, usize)>,
}

impl SessionTable {
    pub fn insert(&mut self, session_id: String, session: SharedSession) {
        if self.unread.len() >= MAX_SESSIONS {
            // A session id begins with its timestamp.
            let ended = self.unread.iter().filter(|(_, session)| lock(session).state_file.is_none());
            if let Some(oldest_id) = ended.map(|(id, _)| id.clone()).min() {
                self.unread.remove(&oldest_id);
            }
        }
        self.unread.insert(session_id, session);
    }

    /// Records that the final result has been read.
    pub fn finish(&mut self, session_id: &str) {
        let Some(session) = self.unread.remove(session_id).filter(|session| lock(session).was_cut) else {
            return;
        };
        let byte_count: usize =
            lock(&session).streams.iter().map(|(_, log)| log.get_retained_text().len()).sum();
        let mut total_bytes = byte_count + self.finished.iter().map(|(_, _, bytes)| bytes).sum::<usize>();
        while (total_bytes > MAX_FINISHED_BYTES || self.finished.len() >= MAX_SESSIONS)
            && let Some((_, _, evicted_bytes)) = self.finished.pop_front()
        {
            total_bytes -= evicted_bytes;
        }
        self.finished.push_back((session_id.into(), session, byte_count));
    }

    pub fn get_unread(&self, session_id: &str) -> Result<SharedSession> {
        self.unread.get(session_id).cloned().ok_or_else(|| {
            Code::SessionNotFound.with_detail(format!(
                "sessionId {session_id:?} is unknown, or its final result has been read"
            ))
        })
    }

    pub fn get_retained(&self, session_id: &str) -> Result<SharedSession> {
        let finished = self.finished.iter().find(|(id, ..)| id == session_id).map(|(_, session, _)| session);
        finished.or(self.unread.get(session_id)).cloned().ok_or_else(|| {
            Code::SessionNotFound
                .with_detail(format!("sessionId {session_id:?} is unknown, or its output is no longer kept"))
        })
    }
}
