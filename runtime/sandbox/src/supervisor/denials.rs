//! The denials and notices of the running job. A supervisor runs one job at a time, so its threads share them.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use abilitykit::client::lock;
use abilitykit::model::command::denial::{Denial, DenialKind, JobNotice, MAX_DENIALS};
use rustix::event::{EventfdFlags, eventfd};
use serde_json::{Value, json};

/// The C library tries these on its own, and falls back to files and DNS.
const NAME_SERVICE_DIRECTORIES: &[&str] =
    &["/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes"];

static DENIALS: Mutex<Vec<Denial>> = Mutex::new(Vec::new());
static NOTICES: Mutex<Vec<JobNotice>> = Mutex::new(Vec::new());
static NOTICE_EVENT: OnceLock<OwnedFd> = OnceLock::new();

/// The descriptor becomes readable when [`take_notices`] has something to return.
pub fn open_notice_event() -> rustix::io::Result<BorrowedFd<'static>> {
    let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    Ok(NOTICE_EVENT.get_or_init(|| event).as_fd())
}

pub fn post_notice(notice: JobNotice) {
    lock(&NOTICES).push(notice);
    NOTICE_EVENT.get().map(|event| rustix::io::write(event, &1u64.to_ne_bytes()));
}

pub fn take_notices() -> Vec<JobNotice> {
    NOTICE_EVENT.get().map(|event| rustix::io::read(event, &mut [0; 8]));
    std::mem::take(&mut lock(&NOTICES))
}

pub fn record_denial(kind: DenialKind, target: String, allow_with: Option<Value>) {
    let mut denials = lock(&DENIALS);
    if let Some(denial) = denials.iter_mut().find(|denial| denial.kind == kind && denial.target == target) {
        denial.count = denial.count.saturating_add(1);
        // This bounds the messages that a job can cause.
        if denial.count.is_power_of_two() {
            post_notice(JobNotice::Denied(denial.clone()));
        }
    } else if denials.len() < MAX_DENIALS {
        post_notice(JobNotice::Denied(
            denials.push_mut(Denial { kind, target, count: 1, allow_with }).clone(),
        ));
    }
}

pub fn record_path_denial(kind: DenialKind, path: &Path) {
    if kind == DenialKind::Socket
        && NAME_SERVICE_DIRECTORIES.iter().any(|directory| path.starts_with(directory))
    {
        return;
    }
    let key = if kind == DenialKind::Socket { "sockets" } else { "write" };
    let allow_with = path.to_str().filter(|path| !path.contains('*')).map(|path| json!({ key: [path] }));
    record_denial(kind, path.to_string_lossy().into(), allow_with);
}

pub fn take_denials() -> Vec<Denial> {
    lock(&NOTICES).clear();
    std::mem::take(&mut lock(&DENIALS))
}
