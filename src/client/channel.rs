//! Drives one end of a channel: reads on the loop that its endpoint asks for, and flushes on the I/O loop.
//!
//! The two directions end separately. The output ends when its backlog is in the ring, and the input when the
//! peer's output has, so a disconnect drops nothing that was sent before it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::event::epoll::EventFlags;

use super::event_loop::{EventLoop, SpinWaitSource, Timer, Watch};
use super::{Client, Reply, lock};
use crate::model::{Code, Error, OrInternal, Result};
use crate::wire::channel::{self, End, MessageKind, NulTerminatedStr, Receiver, Sender, Side, WakeupSocket};
use crate::wire::{CloseOnForkFd, Spinner, poll_readiness};

/// How long one busy channel may delay the others on its loop.
const READ_TIME_SLICE: Duration = Duration::from_micros(100);
/// How long a closing channel waits for a peer that has stopped reading.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
/// With this many bytes of replies queued, no more requests are read.
const MAX_REPLY_BACKLOG_BYTES: usize = 4 << 20;

pub trait Endpoint: Send + Sync {
    fn handle_message(self: Arc<Self>, kind: MessageKind, text: NulTerminatedStr);
    /// Whether it sends only replies, so that reading more requests would only grow its backlog.
    fn sends_only_replies(&self) -> bool {
        false
    }
    /// Whether the messages that are unread when the input is shut down stay unread.
    fn discards_input(&self) -> bool {
        false
    }
    /// `is_complete` says whether everything that the peer sent was delivered.
    fn handle_input_ended(self: Arc<Self>, is_complete: bool);
    /// `dropped` is the number of bytes that never reached the ring.
    fn handle_output_ended(self: Arc<Self>, dropped: usize);
}

pub struct Channel {
    pub client: Arc<Client>,
    read_loop: Arc<EventLoop>,
    wakeup_socket: WakeupSocket,
    /// The wakeup socket as the I/O loop watches it for free space: a duplicate, if that loop also reads.
    writable_socket: Arc<CloseOnForkFd>,
    endpoint: OnceLock<Weak<dyn Endpoint>>,
    /// Only what is already in the ring will be read.
    is_input_shut_down: AtomicBool,
    /// Set while there is a backlog, so that the reader otherwise needs no lock.
    has_backlog: AtomicBool,
    input: Mutex<Input>,
    output: Mutex<Output>,
}

struct Input {
    receiver: Receiver,
    /// These wait for the next message, for the next part of a long one, and for the reply to one just sent.
    spinner: Spinner,
    part_spinner: Spinner,
    reply_spinner: Spinner,
    watch: Option<Watch>,
    ended: bool,
}

struct Output {
    sender: Sender,
    phase: OutputPhase,
    has_peer_closed: bool,
    writable_watch: Option<Watch>,
    stall_timer: Option<Timer>,
    drains: Vec<PendingDrain>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum OutputPhase {
    Open,
    Rejecting,
    Finishing,
    Finished,
}

struct PendingDrain {
    reply: Reply<()>,
    deadline: Option<(Instant, Timer)>,
}

impl Channel {
    pub fn open(client: &Client, end: End, side: Side, read_loop: &Arc<EventLoop>) -> Result<Arc<Channel>> {
        let (wakeup_socket, sender, receiver) = channel::open(end, side).or_internal("open a channel")?;
        let writable_socket = if Arc::ptr_eq(read_loop, &client.io) {
            Arc::new(wakeup_socket.0.duplicate().or_internal("open a channel")?)
        } else {
            wakeup_socket.0.clone()
        };
        Ok(Arc::new(Channel {
            client: client.to_arc(),
            read_loop: read_loop.clone(),
            wakeup_socket,
            writable_socket,
            endpoint: OnceLock::new(),
            is_input_shut_down: AtomicBool::new(false),
            has_backlog: AtomicBool::new(false),
            input: Mutex::new(Input {
                receiver,
                spinner: Spinner::default(),
                part_spinner: Spinner::default(),
                reply_spinner: Spinner::default(),
                watch: None,
                ended: false,
            }),
            output: Mutex::new(Output {
                sender,
                phase: OutputPhase::Open,
                has_peer_closed: false,
                writable_watch: None,
                stall_timer: None,
                drains: Vec::new(),
            }),
        }))
    }

    pub fn attach(&self, endpoint: Weak<dyn Endpoint>) {
        let _ = self.endpoint.set(endpoint);
    }

    fn endpoint(&self) -> Option<Arc<dyn Endpoint>> {
        self.endpoint.get()?.upgrade()
    }

    /// Messages start after what is queued on the reading loop now.
    pub fn start_reading(self: &Arc<Self>) {
        let this = self.clone();
        self.read_loop.post(move || {
            let channel = this.clone();
            let watch = this.read_loop.watch(&this.wakeup_socket.0, EventFlags::IN, move || {
                channel.handle_wakeup();
                channel.read_messages();
            });
            this.is_input_shut_down.fetch_or(watch.is_err(), SeqCst);
            let mut input = lock(&this.input);
            input.watch = watch.ok().filter(|_| !input.ended);
            drop(input);
            this.read_messages();
        });
    }

    /// One wakeup socket serves both directions, so whichever loop reads it handles both.
    fn handle_wakeup(self: &Arc<Self>) {
        if !self.wakeup_socket.answer() {
            self.is_input_shut_down.store(true, SeqCst);
            self.update_output(|output| output.has_peer_closed = true);
        } else if self.has_backlog.load(SeqCst) {
            self.update_output(|_| {});
        }
    }

    fn schedule_read(self: &Arc<Self>) {
        let this = self.clone();
        self.read_loop.post(move || this.read_messages());
    }

    /// Runs `task` on the reading loop, once what has arrived by then is delivered.
    pub fn run_after_input(self: &Arc<Self>, task: impl FnOnce() + Send + 'static) {
        let this = self.clone();
        self.read_loop.post(move || {
            this.read_messages();
            let mut input = lock(&this.input);
            let has_more = !input.ended && input.receiver.has_input();
            drop(input);
            if has_more { this.run_after_input(task) } else { task() }
        });
    }

    fn read_messages(self: &Arc<Self>) {
        let Some(endpoint) = self.endpoint() else { return };
        let mut guard = lock(&self.input);
        if guard.ended {
            return;
        }
        let Input { receiver, spinner, part_spinner, .. } = &mut *guard;
        let started = Instant::now();
        loop {
            let is_shut_down = self.is_input_shut_down.load(SeqCst);
            if is_shut_down {
                receiver.refuse_more();
                if endpoint.discards_input() {
                    break;
                }
            }
            let is_last = is_shut_down || receiver.peer_finished();
            if !is_shut_down && endpoint.sends_only_replies() && self.exceeds_reply_backlog() {
                // Reading resumes at the wakeup that signals free space.
                return;
            }
            if receiver.has_input() {
                match receiver.receive() {
                    Ok(Some((kind, text))) => endpoint.clone().handle_message(kind, text),
                    Ok(None) => {}
                    Err(_) => break,
                }
                if !is_shut_down && started.elapsed() > READ_TIME_SLICE {
                    return self.schedule_read();
                }
            } else if is_last {
                break;
            } else {
                let spinner = if receiver.has_partial_message() { &mut *part_spinner } else { &mut *spinner };
                if !spinner.wait(|| receiver.has_input(), || self.read_loop.has_tasks()) && receiver.sleep() {
                    return;
                }
            }
        }
        let is_complete = !receiver.has_undelivered_input();
        guard.ended = true;
        guard.watch = None;
        drop(guard);
        endpoint.handle_input_ended(is_complete);
    }

    fn exceeds_reply_backlog(&self) -> bool {
        self.has_backlog.load(SeqCst) && lock(&self.output).sender.backlog() > MAX_REPLY_BACKLOG_BYTES
    }

    /// Delivers what has arrived and ends the input. Call it on the reading loop.
    pub fn shut_down_input(self: &Arc<Self>) {
        self.is_input_shut_down.store(true, SeqCst);
        self.read_messages();
    }

    /// Like [`Channel::shut_down_input`], from any thread and from inside the endpoint's callbacks.
    pub fn schedule_input_shutdown(self: &Arc<Self>) {
        self.is_input_shut_down.store(true, SeqCst);
        self.schedule_read();
    }

    /// Stops waiting for the peer, in both directions.
    pub fn abandon(self: &Arc<Self>) {
        self.is_input_shut_down.store(true, SeqCst);
        self.update_output(|output| {
            output.has_peer_closed = true;
            output.advance_phase(OutputPhase::Finishing);
        });
        self.schedule_read();
    }

    pub fn send(self: &Arc<Self>, kind: MessageKind, text: &str) -> Result<()> {
        let mut output = lock(&self.output);
        if !output.is_open() {
            return Err(Error::closed_connection());
        }
        output.sender.send(kind, text)?;
        self.read_loop.set_spin_source(self);
        if output.sender.backlog() > 0 && output.writable_watch.is_none() {
            drop(output);
            self.update_output(|_| {});
        }
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        lock(&self.output).is_open()
    }

    /// The bytes that reached the ring and that the peer has not received.
    pub fn count_unread_bytes(&self) -> usize {
        lock(&self.output).sender.count_unread_bytes()
    }

    /// Asks the kernel, which knows before the event loops do.
    pub fn has_hung_up(&self) -> bool {
        poll_readiness(&self.wakeup_socket.0, PollFlags::empty())
            .is_ok_and(|flags| flags.contains(PollFlags::HUP))
    }

    pub fn reject_sends(&self) {
        lock(&self.output).advance_phase(OutputPhase::Rejecting);
    }

    /// Ends the output, once all that was sent is in the ring.
    pub fn finish(self: &Arc<Self>) {
        self.update_output(|output| output.advance_phase(OutputPhase::Finishing));
    }

    pub fn drain(self: &Arc<Self>, timeout: Option<Duration>, reply: Reply<()>) -> Result<()> {
        let this = self.clone();
        let deadline_time = timeout.map(|timeout| (Instant::now() + timeout, timeout));
        self.update_output(|output| {
            let timer = |timeout| self.client.io.start_timer(timeout, move || this.update_output(|_| {}));
            let deadline = deadline_time.map(|(deadline_time, timeout)| (deadline_time, timer(timeout)));
            output.drains.push(PendingDrain { reply, deadline });
        });
        Ok(())
    }

    /// Applies `change`, flushes, and completes the drains and the close that are then due.
    fn update_output(self: &Arc<Self>, change: impl FnOnce(&mut Output)) {
        let mut output = lock(&self.output);
        change(&mut output);
        self.has_backlog.store(true, SeqCst);
        output.sender.flush();
        if output.sender.backlog() > 0 && !output.has_peer_closed && self.await_writable(&mut output).is_err()
        {
            // The backlog can never be sent, so both sides must see the channel end.
            output.has_peer_closed = true;
            output.advance_phase(OutputPhase::Finishing);
        }
        let backlog = output.sender.backlog();
        let is_flushed = backlog == 0 || output.has_peer_closed;
        let now = Instant::now();
        let is_finished = |drain: &mut PendingDrain| {
            is_flushed || drain.deadline.as_ref().is_some_and(|(deadline_time, _)| *deadline_time <= now)
        };
        let drains: Vec<_> = output.drains.extract_if(.., is_finished).collect();
        let is_ending = is_flushed && output.phase == OutputPhase::Finishing;
        if is_flushed {
            self.has_backlog.store(false, SeqCst);
            (output.writable_watch, output.stall_timer) = (None, None);
        }
        if is_ending {
            output.phase = OutputPhase::Finished;
            output.sender.finish();
        }
        drop(output);

        let create_unread_error =
            || Code::SendFailed.with_detail(format!("the peer has not taken the last {backlog} bytes"));
        for drain in drains {
            drain.reply.send(if backlog == 0 { Ok(()) } else { Err(create_unread_error()) });
        }
        if let Some(endpoint) = self.endpoint().filter(|_| is_ending) {
            endpoint.handle_output_ended(backlog);
        }
    }

    fn await_writable(self: &Arc<Self>, output: &mut Output) -> Result<()> {
        if output.writable_watch.is_none() {
            let this = self.clone();
            output.writable_watch =
                Some(self.client.io.watch(&self.writable_socket, EventFlags::IN, move || {
                    this.handle_wakeup();
                    this.schedule_read();
                })?);
        }
        if output.phase == OutputPhase::Finishing && output.stall_timer.is_none() {
            let (this, before) = (self.clone(), output.sender.backlog());
            output.stall_timer = Some(self.client.io.start_timer(STALL_TIMEOUT, move || {
                this.update_output(|output| {
                    output.stall_timer = None;
                    output.has_peer_closed |= output.sender.backlog() == before;
                });
            }));
        }
        Ok(())
    }
}

impl SpinWaitSource for Channel {
    fn spin_wait(self: Arc<Self>) -> bool {
        let mut input = lock(&self.input);
        let Input { receiver, reply_spinner, watch: Some(_), .. } = &mut *input else { return false };
        receiver.wake();
        let has_input =
            reply_spinner.wait(|| receiver.has_input(), || self.read_loop.has_tasks()) || !receiver.sleep();
        drop(input);
        if has_input {
            self.read_messages();
        }
        has_input
    }
}

impl Output {
    fn is_open(&self) -> bool {
        self.phase == OutputPhase::Open && !self.has_peer_closed && !self.sender.is_reader_closed()
    }

    fn advance_phase(&mut self, to: OutputPhase) {
        if self.phase < to {
            self.phase = to;
        }
    }
}
