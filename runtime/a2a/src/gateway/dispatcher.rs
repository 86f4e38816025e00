//! Runs the client's callbacks on the HTTP server's thread, so that a message crosses no thread in this process.

use std::time::Duration;

use abilitykit::model::{OrInternal, Result};
use abilitykit::wire::poll_readiness;
use rustix::event::PollFlags;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::Gateway;
use super::busy_poll::Activity;

/// The client is in poll mode. Returns only on an error.
pub async fn dispatch_callbacks(Gateway { client, poller, .. }: &Gateway) -> Result<()> {
    let fd = client.poll_fd()?;
    // SAFETY: `fd` is borrowed, so it stays open and unchanged for as long as the watch exists.
    let watch = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) };
    let watch = watch.or_internal("watch the client")?;
    loop {
        let mut readiness = watch.readable().await.or_internal("wait for the agents")?;
        client.dispatch(Some(Duration::ZERO))?;
        poller.record_activity(Activity::AgentEvent);
        // The responses are written first, and an agent that never pauses does not starve the connections.
        tokio::task::yield_now().await;
        // Tokio's readiness is edge-triggered, and a dispatch may leave work for the next one.
        if poll_readiness(fd, PollFlags::IN).is_ok_and(|flags| flags.is_empty()) {
            readiness.clear_ready();
        }
    }
}
