//! Turns a command's output into the text that a terminal would show.
//!
//! The output of a pseudoterminal goes through an emulator. From a pipe, only the lines with control characters
//! do, one at a time, so that all other text keeps its tabs and trailing spaces.

use std::collections::VecDeque;

use avt::ansi::Function;
use avt::{Observation, Observer, Operation, Row, ScreenKind, Terminal};

use super::output_log::OutputLog;

pub const TERMINAL_TYPE: &str = "xterm-256color";
pub const TERMINAL_COLUMNS: usize = 120;
pub const TERMINAL_ROWS: usize = 40;
/// A line from a pipe can be redrawn within this width.
const PIPE_COLUMNS: usize = 512;
/// Beyond it, the start of an unfinished line is final.
const MAX_PENDING_BYTES: usize = 4096;
/// The emulator holds the rows that scroll out until a call ends, and a few bytes can produce many.
const FEED_BYTES: usize = 256;

pub struct TextRenderer {
    is_terminal: bool,
    /// For a pipe, present only during a line that has control characters.
    emulator: Option<Box<Emulator>>,
    /// The unfinished line of a pipe, while it has no control characters.
    pending_line: String,
}

impl TextRenderer {
    pub fn new(is_terminal: bool) -> TextRenderer {
        let emulator = is_terminal.then(|| Emulator::new(TERMINAL_COLUMNS, TERMINAL_ROWS));
        TextRenderer { is_terminal, emulator, pending_line: String::new() }
    }

    /// Appends the text that can no longer change to `log`.
    pub fn push(&mut self, text: &str, log: &mut OutputLog) {
        match &mut self.emulator {
            Some(emulator) if self.is_terminal => emulator.feed(text, log),
            _ => text.split_inclusive('\n').for_each(|line| self.push_pipe_line(line, log)),
        }
    }

    /// Appends the rest, as it looks now. A line that changes afterwards is appended again.
    pub fn flush(&mut self, log: &mut OutputLog) {
        log.push(&self.pending_line);
        self.pending_line.clear();
        if let Some(emulator) = &mut self.emulator {
            emulator.flush(log);
        }
    }

    pub fn get_unfinished_text(&self) -> String {
        match &self.emulator {
            Some(emulator) => read_lines(emulator.terminal.screen(), String::new()).concat(),
            None => self.pending_line.clone(),
        }
    }

    fn push_pipe_line(&mut self, line: &str, log: &mut OutputLog) {
        self.pending_line += line;
        let content = self.pending_line.trim_end_matches(['\r', '\n']);
        if self.emulator.is_some() || memchr::memchr3(b'\x1b', b'\r', b'\x08', content.as_bytes()).is_some() {
            let emulator = self.emulator.get_or_insert_with(|| Emulator::new(PIPE_COLUMNS, 1));
            emulator.feed(&self.pending_line, log);
            self.pending_line.clear();
        }
        if line.ends_with('\n') || self.pending_line.len() > MAX_PENDING_BYTES {
            self.flush(log);
            self.emulator = None;
        }
    }
}

struct Emulator {
    terminal: Terminal,
    history: History,
    /// The alternate screen at the last flush, if it was active.
    flushed_alternate_lines: Vec<String>,
}

/// The lines of the primary screen on their way to the log.
#[derive(Default)]
struct History {
    /// The rows that have scrolled out, of a line that continues on the screen.
    wrapped_text: String,
    /// The lines at the top of the screen that the log already has.
    flushed_lines: VecDeque<String>,
}

impl Emulator {
    fn new(column_count: usize, row_count: usize) -> Box<Emulator> {
        let terminal = Terminal::new(column_count, row_count).expect("the size is not zero");
        Box::new(Emulator { terminal, history: History::default(), flushed_alternate_lines: Vec::new() })
    }

    fn feed(&mut self, mut text: &str, log: &mut OutputLog) {
        while !text.is_empty() {
            let (chunk, rest) = text.split_at(text.floor_char_boundary(FEED_BYTES));
            self.terminal.feed_with(chunk, HistoryWriter { history: &mut self.history, log });
            text = rest;
        }
    }

    fn flush(&mut self, log: &mut OutputLog) {
        self.history.flush_screen(&self.terminal, log);
        let lines = match self.terminal.active_screen_kind() {
            ScreenKind::Primary => Vec::new(),
            ScreenKind::Alternate => read_lines(self.terminal.screen(), String::new()),
        };
        // A part of a full-screen program's display would mean little.
        if lines != self.flushed_alternate_lines {
            log.push(&lines.concat());
            self.flushed_alternate_lines = lines;
        }
    }
}

impl History {
    /// Skips the lines that are unchanged since the last flush, up to the first that has changed.
    fn append_line(&mut self, line: &str, log: &mut OutputLog) {
        if self.flushed_lines.pop_front().is_none_or(|flushed| flushed != line) {
            self.flushed_lines.clear();
            log.push(line);
        }
    }

    fn flush_screen(&mut self, terminal: &Terminal, log: &mut OutputLog) {
        let lines = read_lines(terminal.primary_screen(), self.wrapped_text.clone());
        lines.iter().for_each(|line| self.append_line(line, log));
        self.flushed_lines = lines.into();
    }
}

struct HistoryWriter<'a> {
    history: &'a mut History,
    log: &'a mut OutputLog,
}

impl Observer for HistoryWriter<'_> {
    type Output = ();

    fn before(&mut self, context: &mut Observation<'_>, operation: &Operation<'_>) {
        // A hard reset discards the rows without evicting them.
        if matches!(operation, Operation::Function(Function::Ris)) {
            self.history.flush_screen(context.terminal(), self.log);
            *self.history = History::default();
        }
    }

    fn evicted(&mut self, _: &mut Observation<'_>, row: &Row) {
        if let Some(line) = append_row(&mut self.history.wrapped_text, row) {
            self.history.append_line(&line, self.log);
        } else if self.history.wrapped_text.len() > MAX_PENDING_BYTES {
            let text = std::mem::take(&mut self.history.wrapped_text);
            self.history.append_line(&text, self.log);
        }
    }

    fn end(&mut self, _: &mut Observation<'_>) {}
}

/// Returns the whole line, with a newline, if `row` is its last.
fn append_row(wrapped_text: &mut String, row: &Row) -> Option<String> {
    wrapped_text.extend(row.chars());
    (!row.wraps_to_next()).then(|| format!("{}\n", std::mem::take(wrapped_text).trim_end_matches(' ')))
}

/// The lines of `screen`, up to the last that is not blank. The first one continues `wrapped_text`.
fn read_lines(screen: avt::Screen, mut wrapped_text: String) -> Vec<String> {
    let mut lines: Vec<_> = screen.all_rows().filter_map(|row| append_row(&mut wrapped_text, row)).collect();
    while lines.pop_if(|line| line == "\n").is_some() {}
    lines
}
