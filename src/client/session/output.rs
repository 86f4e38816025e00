//! A session's output: reading it, keeping it, and passing it to subscribers.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use rustix::event::epoll::EventFlags;
use rustix::io::Errno;

use super::large_pipe::LargePipePermit;
use super::{Session, State};
use crate::client::capture::{Capture, Decoder};
use crate::client::event_loop::Watch;
use crate::client::{SessionEvent, Subscription};
use crate::model::Result;
use crate::model::command::{Bytes, Output, ToolEventType};
use crate::wire::CloseOnForkFd;

const READ_BYTES: usize = 256 << 10;
/// Enough to empty any pipe, while bounding the reads from one that an outside process keeps filling.
const MAX_LAST_READS: usize = 256;
/// The number of switches between stdout and stderr that a replay preserves.
const MAX_RUNS: usize = 4096;
const KINDS: [ToolEventType; 2] = [ToolEventType::Stdout, ToolEventType::Stderr];

pub(super) struct OutputPipe {
    pub pipe: Option<Arc<CloseOnForkFd>>,
    pub capture: Capture,
    watch: Option<Watch>,
    large_pipe: Option<LargePipePermit>,
    /// Absent for raw output.
    decoder: Option<Decoder>,
    has_replaced_bytes: bool,
}

impl OutputPipe {
    pub fn new(cap: usize, is_raw: bool) -> OutputPipe {
        OutputPipe {
            pipe: None,
            capture: Capture::new(cap),
            watch: None,
            large_pipe: None,
            decoder: (!is_raw).then(Decoder::default),
            has_replaced_bytes: false,
        }
    }

    /// What is retained, as raw bytes or as UTF-8, and the number of dropped bytes.
    fn get_retained_bytes(&self) -> (Vec<u8>, u64) {
        if self.decoder.is_none() {
            return self.capture.to_bytes();
        }
        let (text, dropped) = self.capture.text();
        (text.into(), dropped)
    }
}

impl Session {
    /// Replays the retained output to `subscriber`, then forwards new output.
    pub fn subscribe(self: &Arc<Self>, subscriber: Arc<Subscription>) {
        subscriber.bind(self);
        self.update(|state| {
            let [(stdout, stdout_dropped), (stderr, stderr_dropped)] =
                state.streams.each_ref().map(|stream| stream.get_retained_bytes());
            let mut rest = [stdout.as_slice(), stderr.as_slice()];
            // After bytes are dropped the run lengths no longer match, so each stream is replayed as one event.
            let runs = if stdout_dropped + stderr_dropped == 0 { state.runs.clone() } else { Vec::new() };
            for (index, length) in runs.into_iter().chain([(0, usize::MAX), (1, usize::MAX)]) {
                let (data, after) = rest[index].split_at(length.min(rest[index].len()));
                rest[index] = after;
                let stream = &state.streams[index];
                let has_replaced_bytes =
                    stream.has_replaced_bytes && data.windows(3).any(|bytes| bytes == "\u{fffd}".as_bytes());
                let is_raw = stream.decoder.is_none();
                state.enqueue_event(
                    &subscriber,
                    SessionEvent { kind: KINDS[index], data, is_raw, has_replaced_bytes },
                );
            }
            if state.end.is_some() {
                state.enqueue_final_events(&subscriber)
            } else {
                state.subscribers.push(subscriber)
            }
        });
    }

    /// Resumes reading, if no subscriber's queue is full.
    pub fn resume(self: &Arc<Self>) {
        // If that fails the command blocks until its timeout, and the output is read then.
        let _ = self.update(|state| self.watch_output(state));
    }

    pub(super) fn watch_output(self: &Arc<Self>, state: &mut State) -> Result<()> {
        state.subscribers.retain(|subscriber| !subscriber.is_cancelled());
        let has_capacity = !state.subscribers.iter().any(|subscriber| subscriber.is_full());
        for (index, stream) in state.streams.iter_mut().enumerate() {
            match &stream.pipe {
                Some(pipe) if has_capacity && stream.watch.is_none() => {
                    let this = self.clone();
                    stream.watch =
                        Some(self.client.io.watch(pipe, EventFlags::IN, move || this.handle_output(index))?);
                }
                Some(_) if has_capacity => {}
                _ => stream.watch = None,
            }
        }
        Ok(())
    }

    fn handle_output(self: &Arc<Self>, index: usize) {
        self.update(|state| {
            state.read_stream(index);
            let _ = self.watch_output(state);
        });
    }
}

impl State {
    pub(super) fn get_output(&self) -> Output {
        let [stdout, stderr] = &self.streams;
        if stdout.decoder.is_none() {
            let [(output, output_dropped), (error, error_dropped)] =
                [stdout, stderr].map(|stream| stream.capture.to_bytes());
            let [output, error] = [output, error].map(|bytes| Some(Bytes(bytes)));
            return Output { output, error, output_dropped, error_dropped, ..Output::default() };
        }
        let [(output_text, output_dropped), (error_text, error_dropped)] =
            [stdout, stderr].map(|stream| stream.capture.text());
        Output {
            output_text,
            error_text,
            output_dropped,
            error_dropped,
            output_has_replaced_bytes: stdout.has_replaced_bytes,
            error_has_replaced_bytes: stderr.has_replaced_bytes,
            output: None,
            error: None,
        }
    }

    /// Reads the remaining output, and closes the pipes.
    pub(super) fn drain_output(&mut self) {
        for index in 0..self.streams.len() {
            for _ in 0..MAX_LAST_READS {
                if !self.read_stream(index) {
                    break;
                }
            }
            let stream = &mut self.streams[index];
            (stream.watch, stream.pipe, stream.large_pipe) = (None, None, None);
            if let Some(rest) = stream.decoder.as_mut().map(Decoder::finish) {
                self.record_text(index, rest, !rest.is_empty());
            }
        }
    }

    /// Reads once. True if there may be more.
    fn read_stream(&mut self, index: usize) -> bool {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_BYTES]));
        BUFFER.with_borrow_mut(|buffer| {
            let stream = &mut self.streams[index];
            let Some(pipe) = &stream.pipe else { return false };
            let partial_length = stream.decoder.as_mut().map_or(0, |decoder| decoder.resume(buffer));
            let count = match rustix::io::read(pipe, &mut buffer[partial_length..]) {
                Ok(count @ 1..) => count,
                Err(Errno::AGAIN) => return false,
                _ => {
                    (stream.watch, stream.pipe) = (None, None);
                    return false;
                }
            };
            stream.large_pipe =
                stream.large_pipe.take().or_else(|| LargePipePermit::try_acquire(pipe, count));
            let data = &buffer[..partial_length + count];
            match stream.decoder.as_mut().map(|decoder| decoder.decode(data)) {
                Some(text) => self.record_text(index, &text, matches!(text, Cow::Owned(_))),
                None => {
                    stream.capture.push_bytes(data);
                    self.publish_output(index, data, false);
                }
            }
            true
        })
    }

    fn record_text(&mut self, index: usize, text: &str, has_replaced_bytes: bool) {
        self.streams[index].capture.push(text);
        self.streams[index].has_replaced_bytes |= has_replaced_bytes;
        self.publish_output(index, text.as_bytes(), has_replaced_bytes);
    }

    fn publish_output(&mut self, index: usize, data: &[u8], has_replaced_bytes: bool) {
        let is_raw = self.streams[index].decoder.is_none();
        for subscriber in self.subscribers.clone() {
            self.enqueue_event(
                &subscriber,
                SessionEvent { kind: KINDS[index], data, is_raw, has_replaced_bytes },
            );
        }
        let has_capacity = self.runs.len() < MAX_RUNS;
        match self.runs.last_mut() {
            Some((last, length)) if *last == index => *length += data.len(),
            _ if has_capacity => self.runs.push((index, data.len())),
            _ => {}
        }
    }

    fn enqueue_event(&mut self, subscriber: &Arc<Subscription>, event: SessionEvent<&[u8]>) {
        if !event.data.is_empty() && subscriber.push(event) {
            let subscriber = subscriber.clone();
            self.deferred_tasks.push(Box::new(move || subscriber.schedule()));
        }
    }

    pub(super) fn enqueue_final_events(&mut self, subscriber: &Arc<Subscription>) {
        let (error_text, code) = match &self.end {
            Some(Ok(outcome)) if outcome.time_out => ("session timed out".into(), outcome.shell_code()),
            Some(Ok(outcome)) => {
                let limit = outcome.limit_exceeded.as_ref().map(|limit| format!("limit {limit} exceeded"));
                (limit.unwrap_or_default(), outcome.shell_code())
            }
            Some(Err(error)) => (error.detail.clone(), 128 + libc::SIGKILL),
            None => return,
        };
        for (kind, text) in [(ToolEventType::Error, error_text), (ToolEventType::Exit, code.to_string())] {
            let event =
                SessionEvent { kind, data: text.as_bytes(), is_raw: false, has_replaced_bytes: false };
            self.enqueue_event(subscriber, event);
        }
        self.finishing_subscribers.retain(|earlier| earlier.strong_count() > 0);
        self.finishing_subscribers.push(Arc::downgrade(subscriber));
    }
}
