//! Subcommands for the broker itself: doctor, logs, clean, stop, and those that exec another program.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use abilitykit::client::{BrokerAddress, Client, ClientOptions, find_runtime_directory};
use abilitykit::model::policy::Level;
use abilitykit::model::{Code, OrInternal, Result};
use abilitykit::wire::protocol::{AdminRequest, Health};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::flags::to_absolute_path;
use crate::output::{Output, sanitize_for_terminal};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

pub fn run_doctor(client: &Client, output: Output) -> Result<ExitCode> {
    let health: Health = client.admin(AdminRequest::Health)?;
    output.print_result(&health, |health| {
        let sandbox = match health.sandbox {
            Some(Level::Full) => "full (namespaces, Landlock and seccomp)",
            Some(Level::Basic) => "basic (Landlock and seccomp)",
            Some(Level::Unconfined) => "unconfined",
            None => "none, so commands and apps are refused",
        };
        let Health { version, broker_pid, home, landlock_abi, .. } = health;
        let notes = health.notes.iter().map(|note| format!("\nnote      {note}"));
        let details: String = notes.chain(health.problems.iter().map(|problem| format!("\nproblem   {problem}"))).collect();
        format!(
            "broker    {version}, pid {broker_pid}\nstate     {}\nsandbox   {sandbox}\nLandlock  ABI {landlock_abi}{details}",
            home.display()
        )
    })?;
    Ok(if health.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Sends a signal instead of a request, so that it works with a broker of any version.
pub fn stop_broker(options: &ClientOptions) -> Result<()> {
    let Some(socket) = BrokerAddress::new(options).find()? else { return Ok(()) };
    let broker = abilitykit::wire::get_peer_credentials(&socket)
        .ok()
        .and_then(|peer| pidfd_open(rustix::process::Pid::from_raw(peer.pid)?, PidfdFlags::empty()).ok());
    let broker = broker.filter(|broker| pidfd_send_signal(broker, Signal::TERM).is_ok());
    let broker = broker.ok_or_else(|| {
        Code::PermissionDenied.with_detail("only the broker's own user, unconfined, may stop it")
    })?;
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&broker, PollFlags::IN)], None))
        .map(drop)
        .or_internal("wait for the broker")
}

pub fn clean_private_directories(
    client: &Client,
    directory: Option<PathBuf>,
    is_all: bool,
    output: Output,
) -> Result<()> {
    let project = if is_all {
        None
    } else {
        let path = PathBuf::from(to_absolute_path(directory.as_deref().unwrap_or(".".as_ref()))?);
        // A project that has been deleted can still be cleaned.
        Some(path.canonicalize().unwrap_or(path))
    };
    let removed_count: usize = client.admin(AdminRequest::Clean(project))?;
    output.print_result(&serde_json::json!({ "removed": removed_count }), |_| match removed_count {
        0 => "There is no private home to remove.".into(),
        1 => "Removed 1 private home.".into(),
        _ => format!("Removed {removed_count} private homes."),
    })
}

pub fn print_logs(
    client: &Client,
    bundle: String,
    follow: bool,
    lines: Option<usize>,
    output: Output,
) -> Result<()> {
    let path: PathBuf = client.admin(AdminRequest::Log(bundle))?;
    client.close();
    let mut text = std::fs::read(path.with_added_extension("1")).unwrap_or_default();
    let mut file = File::open(&path).ok();
    let read_new_text = |file: &mut Option<File>, text: &mut Vec<u8>| {
        file.as_mut().map(|file| file.read_to_end(text)).transpose().or_internal("read the log")
    };
    read_new_text(&mut file, &mut text)?;
    let all_lines: Vec<_> = text.split_inclusive(|byte| *byte == b'\n').collect();
    text = all_lines[all_lines.len().saturating_sub(lines.unwrap_or(usize::MAX))..].concat();
    loop {
        let mut stdout = std::io::stdout();
        let decoded = String::from_utf8_lossy(&text);
        let formatted = if output.json && !(follow && text.is_empty()) {
            format!("{}\n", serde_json::json!(decoded.lines().collect::<Vec<_>>()))
        } else if stdout.is_terminal() {
            sanitize_for_terminal(&decoded)
        } else {
            decoded.into()
        };
        if stdout.write_all(formatted.as_bytes()).and_then(|()| stdout.flush()).is_err() || !follow {
            return Ok(());
        }
        std::thread::sleep(FOLLOW_INTERVAL);
        text.clear();
        read_new_text(&mut file, &mut text)?;
        // A new inode means that the log was rotated.
        if path.metadata().ok().map(|metadata| metadata.ino())
            != file.as_ref().and_then(|file| Some(file.metadata().ok()?.ino()))
        {
            file = File::open(&path).ok();
        }
    }
}

/// For a subcommand that another `executable` implements.
pub fn exec_subcommand(executable: &str, arguments: &[OsString], output: Output) -> Result<()> {
    let json_flag = output.json.then_some("--json".as_ref());
    let arguments: Vec<_> = json_flag.into_iter().chain(arguments.iter().map(AsRef::as_ref)).collect();
    exec_runtime_program(executable, &arguments)
}

pub fn exec_runtime_program(executable: &str, arguments: &[&OsStr]) -> Result<()> {
    Err(Command::new(find_runtime_directory()?.join(executable)).args(arguments).exec())
        .or_internal(format_args!("run {executable}"))
}
