//! The broker decides who may do what, keeps the store, and starts every confined process.
//!
//! One thread runs an epoll loop and owns all mutable state; slow work runs on worker threads, on immutable
//! snapshots. Data never passes through the broker: it hands out descriptors.
//!
//! The modules form layers, and each imports only from lower ones. `docs/architecture.md` lists them, and
//! `make lint` checks the imports against that list.

mod approvals;
mod authorization;
mod cards;
mod changes;
mod commands;
mod config;
mod connections;
mod gateway;
mod hosts;
mod identity;
mod ids;
mod installer;
mod listener;
mod log_file;
mod logging;
mod mode;
mod on_demand;
mod planner;
mod pool;
mod process;
mod quota;
mod reactor;
mod registry;
mod router;
mod skills;
mod state_directory;
mod transport;
mod watchers;

use std::process::ExitCode;

use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::discovery;

use crate::listener::Listener;
use crate::mode::Mode;
use crate::router::Broker;
use crate::state_directory::StateDirectory;

fn main() -> ExitCode {
    let mode = match std::env::args().nth(1).as_deref() {
        Some("--on-demand") => Mode::OnDemand,
        Some("--system") => Mode::System,
        None => Mode::Foreground,
        Some(_) => {
            eprintln!("run this through `abilitykit broker`");
            return ExitCode::from(2);
        }
    };
    let Err(error) = run_broker(mode) else { return ExitCode::SUCCESS };
    match mode {
        Mode::OnDemand => notify_parent(&format!("{}\n", error.detail)),
        _ => eprintln!("abilitykit: {}", error.detail),
    }
    ExitCode::FAILURE
}

fn run_broker(mode: Mode) -> Result<()> {
    let activated_socket = process::detach_from_parent(mode);
    if process::is_confined() {
        return Err(Error::internal("a broker cannot run inside a sandbox"));
    }
    let path = match mode {
        Mode::System if !rustix::process::geteuid().is_root() => {
            return Err(Error::invalid("--system needs root"));
        }
        Mode::System => {
            discovery::get_path_variable(discovery::HOME_VARIABLE).unwrap_or(discovery::SYSTEM_HOME.into())
        }
        _ => discovery::get_user_state_directory()?,
    };
    let state_directory = StateDirectory::open(&path, mode)?;
    let Some(listener) = Listener::bind(&state_directory.path, mode, activated_socket)? else {
        if mode != Mode::OnDemand {
            let detail = format!("a broker already serves {}; run `abilitykit stop`", path.display());
            return Err(Error::invalid(detail));
        }
        notify_parent(discovery::READY);
        return Ok(());
    };
    std::env::set_current_dir("/").or_internal("change to the root directory")?;
    logging::install_logger(&state_directory);
    tracing::info!(version = abilitykit::VERSION, pid = std::process::id(), ?mode, "starting");
    let broker = Broker::new(state_directory, listener, mode)?;
    match mode {
        Mode::OnDemand => notify_parent(discovery::READY),
        _ => eprintln!("abilitykit: serving {}", path.display()),
    }
    broker.run().inspect_err(|error| tracing::error!(cause = error.detail, "the event loop failed"))
}

/// The client that started the broker waits for one line on its stdout.
fn notify_parent(line: &str) {
    let _ = rustix::io::write(std::io::stdout(), line.as_bytes());
    process::redirect_to_dev_null(1);
}
