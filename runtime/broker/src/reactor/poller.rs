//! The epoll instance, and the meaning of its tokens.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use abilitykit::model::{OrInternal, Result};
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};

use crate::ids::{HostId, PeerId, SandboxId};

const MAX_EVENTS: usize = 64;

/// The descriptor that an event is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Listener,
    /// A worker thread has finished a job.
    Workers,
    MountTable,
    StopSignal,
    Peer(PeerId),
    Sandbox(SandboxId),
    ConnectionListener(SandboxId),
    HostOutput(HostId),
}

impl Source {
    /// The variant is in the low byte, and its id in the rest.
    fn encode(self) -> EventData {
        EventData::new_u64(match self {
            Source::Listener => 0,
            Source::Workers => 1,
            Source::MountTable => 2,
            Source::StopSignal => 3,
            Source::Peer(id) => id.0 << 8 | 4,
            Source::Sandbox(id) => id.0 << 8 | 5,
            Source::ConnectionListener(id) => id.0 << 8 | 6,
            Source::HostOutput(id) => id.0 << 8 | 7,
        })
    }

    fn decode(token: EventData) -> Option<Source> {
        let id = token.u64() >> 8;
        Some(match token.u64() as u8 {
            0 => Source::Listener,
            1 => Source::Workers,
            2 => Source::MountTable,
            3 => Source::StopSignal,
            4 => Source::Peer(PeerId(id)),
            5 => Source::Sandbox(SandboxId(id)),
            6 => Source::ConnectionListener(SandboxId(id)),
            7 => Source::HostOutput(HostId(id)),
            _ => return None,
        })
    }
}

/// Clones refer to the same epoll instance. Closing a descriptor unregisters it.
#[derive(Clone)]
pub struct Poller {
    epoll: Arc<OwnedFd>,
    wakeup_fd: Arc<OwnedFd>,
}

impl Poller {
    pub fn new() -> Result<Poller> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).or_internal("create an epoll instance")?;
        let wakeup_fd = eventfd(0, EventfdFlags::CLOEXEC).or_internal("create an eventfd")?;
        let poller = Poller { epoll: Arc::new(epoll), wakeup_fd: Arc::new(wakeup_fd) };
        poller.register(&poller.wakeup_fd, Source::Workers, EventFlags::IN | EventFlags::ET)?;
        Ok(poller)
    }

    pub fn register(&self, fd: impl AsFd, source: Source, interest: EventFlags) -> Result<()> {
        epoll::add(&self.epoll, fd, source.encode(), interest).or_internal("register a descriptor with epoll")
    }

    pub fn set_interest(&self, fd: impl AsFd, source: Source, interest: EventFlags) {
        let _ = epoll::modify(&self.epoll, fd, source.encode(), interest);
    }

    /// Makes [`Poller::wait`] report [`Source::Workers`]. Any thread may call it.
    pub fn wake(&self) {
        let _ = rustix::io::write(&self.wakeup_fd, &1u64.to_ne_bytes());
    }

    /// Appends the ready descriptors to `events`. Without a `timeout` it waits indefinitely.
    pub fn wait(&self, timeout: Option<Duration>, events: &mut Vec<(Source, EventFlags)>) -> Result<()> {
        let mut buffer = [MaybeUninit::uninit(); MAX_EVENTS];
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let (ready, _) = match epoll::wait(&self.epoll, &mut buffer, timeout.as_ref()) {
            Err(rustix::io::Errno::INTR) => return Ok(()),
            result => result.or_internal("wait for events")?,
        };
        events.extend(ready.iter().filter_map(|event| Some((Source::decode(event.data)?, event.flags))));
        Ok(())
    }
}
