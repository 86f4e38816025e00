//! The deadline of the running JavaScript. QuickJS, SQLite and lock waits all poll it.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use abilitykit::client::Client;
use abilitykit::wire::protocol::HostStatus;

/// Well below the time after which the broker kills a host that does not answer its ping.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(300);

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    static HEARTBEAT: OnceCell<Heartbeat> = const { OnceCell::new() };
}

struct Heartbeat {
    client: Arc<Client>,
    sent_at: Cell<Instant>,
}

/// Makes [`poll_deadline`] report to the broker that this process is busy rather than blocked.
pub fn enable_heartbeat(client: Arc<Client>) {
    HEARTBEAT.with(|slot| _ = slot.set(Heartbeat { client, sent_at: Cell::new(Instant::now()) }));
}

pub fn set_deadline(deadline: Option<Instant>) {
    DEADLINE.set(deadline);
}

/// Returns whether the deadline has passed, and sends a heartbeat if one is due.
pub fn poll_deadline() -> bool {
    let now = Instant::now();
    HEARTBEAT.with(|slot| {
        if let Some(heartbeat) = slot.get()
            && now >= heartbeat.sent_at.get() + HEARTBEAT_INTERVAL
        {
            heartbeat.sent_at.set(now);
            heartbeat.client.report_status(HostStatus::Alive);
        }
    });
    DEADLINE.get().is_some_and(|deadline| deadline <= now)
}
