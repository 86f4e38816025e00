//! inotify, for `fileIo.createWatcher`. Each watcher has its own instance, with one watch.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use abilitykit::model::{OrInternal, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, Reader, WatchFlags};
use rustix::io::{Errno, retry_on_intr};
use serde_json::{Value, json};

use crate::engine::Engine;
use crate::files::borrow_file;

/// The kernel numbers an instance's watches from 1.
const WATCH_DESCRIPTOR: i32 = 1;
const EVENT_BUFFER_BYTES: usize = 16 << 10;

pub fn add_watch(path: &Path, mask: u32) -> io::Result<OwnedFd> {
    let instance = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    inotify::add_watch(&instance, path, WatchFlags::from_bits_truncate(mask) & WatchFlags::ALL_EVENTS)?;
    Ok(instance)
}

/// Queues `IN_IGNORED`, which ends a pending `wait_for_events`. The watch of a deleted file is gone already.
pub fn remove_watch(instance: &File) {
    let _ = inotify::remove_watch(instance, WATCH_DESCRIPTOR);
}

/// The events of one read, each as its mask, its cookie and the name of the entry.
pub fn read_events(instance: &File) -> io::Result<Vec<Value>> {
    let mut buffer = [MaybeUninit::uninit(); EVENT_BUFFER_BYTES];
    let (mut reader, mut events) = (Reader::new(instance, &mut buffer), Vec::new());
    while events.is_empty() || !reader.is_buffer_empty() {
        let event = match reader.next() {
            Err(Errno::AGAIN) => break,
            result => result?,
        };
        let name = event.file_name().map(|name| name.to_string_lossy());
        events.push(json!([event.events().bits(), event.cookie(), name]));
    }
    Ok(events)
}

/// Runs the task `id` once the instance `fd` has events. Returns false if the thread cannot be started.
pub fn wait_for_events(engine: &Engine, id: u32, fd: i32) -> bool {
    let run_task = move |_: Result<()>| {
        let Some(engine) = Engine::get_current() else { return };
        engine.run_turn(|ctx| engine.call_hook(ctx, "onResponse", (id,)));
    };
    let started = engine.client.start_async(run_task, |reply| {
        let instance = borrow_file(fd).and_then(|file| file.try_clone()).or_internal("copy a descriptor")?;
        let wait = move || {
            let _ = retry_on_intr(|| poll(&mut [PollFd::new(&instance, PollFlags::IN)], None));
            reply.send(Ok(()));
        };
        std::thread::Builder::new().spawn(wait).map(drop).or_internal("start a thread")
    });
    started.is_ok()
}
