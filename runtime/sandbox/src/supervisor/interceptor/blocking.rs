//! Intercepted calls that may block, such as `connect`. Each runs on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use rustix::io::{Errno, Result};

use super::caller::{Caller, ProcDirectory};
use super::listener::{Call, Listener, Reply};
use crate::supervisor::sys;

const MAX_BLOCKED_CALLS: usize = 4096;
const STACK_BYTES: usize = 128 << 10;
/// The kernel's internal error that restarts a call, or becomes EINTR, as the signal's handler specifies.
const ERESTARTSYS: i32 = 512;

type BlockingWork = Box<dyn Fn() -> Result<Reply> + Send>;

pub enum Response {
    Ready(Reply),
    Blocking(BlockingWork),
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Response {
        Response::Ready(reply)
    }
}

struct BlockedCall {
    call: Call,
    thread: JoinHandle<()>,
    is_cancelled: Arc<AtomicBool>,
}

#[derive(Default)]
pub struct BlockedCalls(Vec<BlockedCall>);

impl BlockedCalls {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn start_call(&mut self, listener: &Arc<Listener>, call: Call, work: BlockingWork) -> Result<()> {
        self.0.retain(|blocked| !blocked.thread.is_finished());
        if self.0.len() >= MAX_BLOCKED_CALLS {
            return Err(Errno::AGAIN);
        }
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let run = {
            let (listener, is_cancelled) = (listener.clone(), is_cancelled.clone());
            move || {
                sys::allow_interruption();
                let reply = loop {
                    match work() {
                        Err(Errno::INTR) if is_cancelled.load(Relaxed) => {
                            break Err(Errno::from_raw_os_error(ERESTARTSYS));
                        }
                        Err(Errno::INTR) => {}
                        reply => break reply,
                    }
                };
                sys::block_interruption();
                listener.send_reply(&call, reply);
            }
        };
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run).map_err(|_| Errno::AGAIN)?;
        self.0.push(BlockedCall { call, thread, is_cancelled });
        Ok(())
    }

    /// Interrupts the calls whose thread has died, or has a signal to handle.
    pub fn cancel_abandoned_calls(&mut self, listener: &Listener, proc: &ProcDirectory) {
        self.0.retain(|blocked| !blocked.thread.is_finished());
        for BlockedCall { call, thread, is_cancelled } in &self.0 {
            if !listener.is_waiting(call) || (Caller { proc, thread_id: call.thread_id }).has_pending_signal()
            {
                is_cancelled.store(true, Relaxed);
                sys::interrupt_thread(thread);
            }
        }
    }
}
