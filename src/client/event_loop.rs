//! An epoll loop with posted tasks and timers. Any thread may add to it; one at a time runs it.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use rustc_hash::FxHashMap;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};

use super::lock;
use super::thread_exit::{call_foreign, is_thread_exiting, run_library_thread};
use crate::model::{Error, OrInternal, Result};
use crate::wire::CloseOnForkFd;

/// A dispatch returns after this long, so that the host's timers and I/O are not starved.
const DISPATCH_TIME_SLICE: Duration = Duration::from_millis(2);
const WAKE_TOKEN: u64 = 0;

type Task = Box<dyn FnOnce() + Send>;
type Handler = Arc<dyn Fn() + Send + Sync>;

/// An event source that is likely to be ready sooner than the loop could sleep and wake.
pub trait SpinWaitSource: Send + Sync {
    /// Returns true if input arrived and was handled.
    fn spin_wait(self: Arc<Self>) -> bool;
}

pub struct EventLoop {
    epoll: CloseOnForkFd,
    wake: CloseOnForkFd,
    /// A dispatch is pending or in progress, so posting a task needs no system call.
    awake: AtomicBool,
    stopped: AtomicBool,
    running: AtomicBool,
    /// The thread that is running the loop or ran it last; initially the thread that created it.
    thread: AtomicUsize,
    post: Sender<Task>,
    tasks: Receiver<Task>,
    next_token: AtomicU64,
    /// Each with the time of its last run.
    handlers: Mutex<FxHashMap<u64, (Handler, Option<Instant>)>>,
    timers: Mutex<Timers>,
    spin_source: Mutex<Option<Weak<dyn SpinWaitSource>>>,
}

#[derive(Default)]
struct Timers {
    tasks: BTreeMap<(Instant, u64), Task>,
    /// When the loop wakes at the latest. It outlasts a dropped timer, so that a series of calls, each with a timer
    /// that it drops again, wakes the loop only once.
    wake_time: Option<Instant>,
}

impl Timers {
    /// Returns the time until the loop must wake.
    fn plan_wake(&mut self) -> Option<Duration> {
        let next_due = self.tasks.first_key_value().map(|((due, _), _)| *due);
        let now = next_due.or(self.wake_time).map(|_| Instant::now())?;
        self.wake_time = self.wake_time.filter(|time| *time > now).into_iter().chain(next_due).min();
        self.wake_time.map(|time| time.saturating_duration_since(now))
    }
}

impl EventLoop {
    pub fn new() -> io::Result<Arc<EventLoop>> {
        let epoll = CloseOnForkFd::new(epoll::create(epoll::CreateFlags::CLOEXEC)?)?;
        let wake = CloseOnForkFd::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)?;
        // Edge-triggered, so that it never needs reading.
        epoll::add(&epoll, &wake, EventData::new_u64(WAKE_TOKEN), EventFlags::IN | EventFlags::ET)?;
        let (post, tasks) = crossbeam_channel::unbounded();
        Ok(Arc::new(EventLoop {
            epoll,
            wake,
            awake: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
            running: AtomicBool::new(false),
            thread: AtomicUsize::new(get_thread_id()),
            post,
            tasks,
            next_token: AtomicU64::new(WAKE_TOKEN + 1),
            handlers: Mutex::default(),
            timers: Mutex::default(),
            spin_source: Mutex::default(),
        }))
    }

    pub fn run_on_thread(self: &Arc<Self>, name: &str) -> Result<JoinHandle<()>> {
        self.thread.store(0, SeqCst);
        let this = self.clone();
        let run = move || run_library_thread(|| while this.dispatch(None).is_ok() {});
        // glibc treats a thread that has called `pthread_exit` as gone, for example in `setuid`, so another takes over.
        let run_with_replacements = move || {
            let mut has_exited = run();
            while has_exited {
                let replacement = std::thread::Builder::new().spawn(run.clone());
                has_exited = replacement.map_or_else(|_| run(), |thread| thread.join().unwrap_or(false));
            }
        };
        super::spawn::spawn_with_signals_blocked(name, run_with_replacements).or_internal("start a thread")
    }

    pub fn is_run_by(&self, thread: usize) -> bool {
        self.thread.load(Relaxed) == thread
    }

    pub fn is_running_on_current_thread(&self) -> bool {
        self.running.load(SeqCst) && self.is_run_by(get_thread_id())
    }

    /// If called on the loop's thread between dispatches, makes the next blocking dispatch spin on `source`
    /// first.
    pub fn set_spin_source(&self, source: &Arc<impl SpinWaitSource + 'static>) {
        if self.is_run_by(get_thread_id()) && !self.running.load(Relaxed) {
            let mut spin_source = lock(&self.spin_source);
            if spin_source
                .as_ref()
                .is_none_or(|current| !std::ptr::addr_eq(current.as_ptr(), Arc::as_ptr(source)))
            {
                *spin_source = Some(Arc::downgrade(source) as _);
            }
        }
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    pub fn post(&self, task: impl FnOnce() + Send + 'static) {
        let _ = self.post.send(Box::new(task));
        if self.stopped.load(SeqCst) && !self.running.load(SeqCst) {
            // The loop has stopped, but every completion must still run.
            self.tasks.try_iter().for_each(run_catching_panics);
        }
        self.wake();
    }

    fn wake(&self) {
        if !self.awake.swap(true, SeqCst) {
            let _ = rustix::io::write(&self.wake, &1u64.to_ne_bytes());
        }
    }

    /// Calls `handler` while `fd` is ready, until the watch is dropped. A descriptor can have one watch per
    /// loop.
    pub fn watch(
        self: &Arc<Self>,
        fd: &Arc<CloseOnForkFd>,
        flags: EventFlags,
        handler: impl Fn() + Send + Sync + 'static,
    ) -> Result<Watch> {
        let token = self.next_token.fetch_add(1, Relaxed);
        lock(&self.handlers).insert(token, (Arc::new(handler), None));
        if let Err(cause) = epoll::add(&self.epoll, fd, EventData::new_u64(token), flags) {
            let _handler = lock(&self.handlers).remove(&token);
            return Err(cause).or_internal("watch a descriptor");
        }
        Ok(Watch { event_loop: self.clone(), fd: fd.clone(), token })
    }

    /// Calls `task` after `delay`, unless the timer is dropped first. Only for a loop with its own thread.
    pub fn start_timer(self: &Arc<Self>, delay: Duration, task: impl FnOnce() + Send + 'static) -> Timer {
        let key = (Instant::now() + delay, self.next_token.fetch_add(1, Relaxed));
        let mut timers = lock(&self.timers);
        timers.tasks.insert(key, Box::new(task));
        if timers.wake_time.is_none_or(|time| key.0 < time) {
            timers.wake_time = Some(key.0);
            drop(timers);
            self.wake();
        }
        Timer { event_loop: self.clone(), key }
    }

    /// Makes the current or next dispatch the last. It still runs the queued tasks.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.wake();
    }

    /// In poll mode, waits for the active dispatch to return, then runs the remaining tasks on the calling
    /// thread.
    pub fn finish_on_current_thread(&self) {
        while self.running.load(SeqCst) {
            std::thread::sleep(Duration::from_micros(100));
        }
        let _ = self.dispatch(Some(Duration::ZERO));
    }

    pub fn dispatch(&self, timeout: Option<Duration>) -> Result<()> {
        if self.running.swap(true, SeqCst) {
            return Err(Error::invalid("the client is already dispatching, on this thread or another"));
        }
        self.thread.store(get_thread_id(), Relaxed);
        if !self.stopped.load(SeqCst) {
            self.run_ready(timeout);
        }
        if self.stopped.load(SeqCst) {
            self.tasks.try_iter().for_each(run_catching_panics);
            drop(std::mem::take(&mut *lock(&self.handlers)));
        }
        self.running.store(false, SeqCst);
        if self.stopped.load(SeqCst) {
            self.tasks.try_iter().for_each(run_catching_panics);
            return Err(Error::invalid("the client is closed"));
        }
        if is_thread_exiting() { Err(Error::internal("the thread is exiting")) } else { Ok(()) }
    }

    fn run_ready(&self, mut timeout: Option<Duration>) {
        let spin_source = lock(&self.spin_source).take().filter(|_| timeout != Some(Duration::ZERO));
        if let Some(source) = spin_source.and_then(|source| source.upgrade()) {
            run_catching_panics(|| timeout = source.spin_wait().then_some(Duration::ZERO).or(timeout));
        }
        let until_timer = lock(&self.timers).plan_wake();
        let mut event_buffer = [libc::epoll_event { events: 0, u64: 0 }; 64];
        // SIGCONT interrupts the wait. What arrived while the process was stopped goes before the timers that are due.
        let ready_count = self
            .wait_for_events(&mut event_buffer, timeout.into_iter().chain(until_timer).min())
            .or_else(|| self.wait_for_events(&mut event_buffer, Some(Duration::ZERO)));
        let ready = &mut event_buffer[..ready_count.unwrap_or(0)];

        self.awake.store(true, SeqCst);
        let started = Instant::now();
        self.run_handlers(ready, started);
        if until_timer.is_some() {
            self.run_due_timers(started);
        }
        let started = Instant::now();
        for task in self.tasks.try_iter().take(if is_thread_exiting() { 0 } else { self.tasks.len() }) {
            run_catching_panics(task);
            if started.elapsed() > DISPATCH_TIME_SLICE || is_thread_exiting() {
                break;
            }
        }
        self.awake.store(false, SeqCst);
        if self.has_tasks() {
            self.wake();
        }
    }

    /// A cancellation point for a thread of the host. Returns `None` if it was interrupted.
    fn wait_for_events(&self, events: &mut [libc::epoll_event], timeout: Option<Duration>) -> Option<usize> {
        let timeout = if is_thread_exiting() { Some(Duration::ZERO) } else { timeout };
        let timeout_ms =
            timeout.map_or(-1, |time| time.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX));
        let (epoll, start, capacity) =
            (self.epoll.as_fd().as_raw_fd(), events.as_mut_ptr(), events.len() as i32);
        // SAFETY: `start` is valid for `capacity` events.
        call_foreign(|| unsafe { libc::epoll_wait(epoll, start, capacity, timeout_ms) }).try_into().ok()
    }

    /// Handlers are level-triggered, so a skipped one is reported again, but at the same index. To prevent
    /// starvation, the least recently run go first.
    fn run_handlers(&self, ready: &mut [libc::epoll_event], started: Instant) {
        if ready.len() > 1 {
            let handlers = lock(&self.handlers);
            ready.sort_unstable_by_key(|event| {
                handlers.get(&{ event.u64 }).and_then(|(_, last_run)| *last_run)
            });
        }
        for event in
            ready.iter().take_while(|_| started.elapsed() < DISPATCH_TIME_SLICE && !is_thread_exiting())
        {
            let handler = lock(&self.handlers).get_mut(&{ event.u64 }).map(|(handler, last_run)| {
                *last_run = Some(started);
                handler.clone()
            });
            if let Some(handler) = handler {
                run_catching_panics(|| handler());
            }
        }
    }

    /// Call it on the loop's thread. A task that waits for long uses it to keep deadlines.
    pub fn run_due_timers(&self, now: Instant) {
        while let Some(task) = self.take_due_timer(now) {
            run_catching_panics(task);
        }
    }

    fn take_due_timer(&self, now: Instant) -> Option<Task> {
        lock(&self.timers)
            .tasks
            .first_entry()
            .filter(|timer| timer.key().0 <= now)
            .map(|timer| timer.remove())
    }
}

impl AsFd for EventLoop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

/// An id that is unique among live threads. `thread::current` would allocate on foreign threads.
pub fn get_thread_id() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| std::ptr::from_ref(marker) as usize)
}

/// A panicking task must neither stop the loop nor unwind into the host.
fn run_catching_panics(task: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(task));
}

pub struct Watch {
    event_loop: Arc<EventLoop>,
    fd: Arc<CloseOnForkFd>,
    token: u64,
}

impl Watch {
    pub fn set(&self, flags: EventFlags) {
        let _ = epoll::modify(&self.event_loop.epoll, &self.fd, EventData::new_u64(self.token), flags);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = epoll::delete(&self.event_loop.epoll, &self.fd);
        let _handler = lock(&self.event_loop.handlers).remove(&self.token);
    }
}

pub struct Timer {
    event_loop: Arc<EventLoop>,
    key: (Instant, u64),
}

impl Drop for Timer {
    fn drop(&mut self) {
        let _task = lock(&self.event_loop.timers).tasks.remove(&self.key);
    }
}
