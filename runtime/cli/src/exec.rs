//! `abilitykit exec`: a confined command that behaves like any other in a pipeline.
//!
//! The command never gets this process's descriptors, which may be the user's terminal. It gets pipes instead.

use std::io::{self, IsTerminal, Read};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use abilitykit::client::{Abort, Attachments, Client, Decoder, Subscription};
use abilitykit::model::command::denial::suggest_policy;
use abilitykit::model::command::{
    ExecOptions, Outcome, Program, SessionInfo, ToolEventType, quote_shell_argument,
};
use abilitykit::model::{Error, OrInternal, Result};
use crossbeam_channel::Sender;
use rustix::stdio;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::arguments::Exec;
use crate::changes::describe_changes;
use crate::flags::{parse_variables, to_absolute_path};
use crate::outcome::{DESCENDANT_TIMEOUT, describe_denial, describe_exceeded_limit};
use crate::output::{Output, sanitize_for_terminal};
use crate::prompt::create_terminal_approver;
use crate::streams::{self, BlockingStdin};
use crate::terminal::{self, TerminalModeGuard};

const TIMED_OUT: u8 = 124;
pub const NOT_STARTED: u8 = 125;
/// More than two, because `timeout` sends one signal to both this process and its group.
const FORCE_KILL_SIGNAL_COUNT: usize = 3;
const FORCE_KILL_WINDOW: Duration = Duration::from_secs(3);

static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn run_exec(client: &Arc<Client>, exec: Exec, output: Output) -> Result<ExitCode> {
    let policy = exec.policy.build_policy()?;
    let options = ExecOptions {
        work_dir: to_absolute_path(exec.work_dir.as_deref().unwrap_or(".".as_ref()))?,
        env: parse_variables(&exec.env)?,
        background: true,
        timeout: exec.timeout,
        policy: policy.to_string(),
        shell: exec.shell,
        track_changes: exec.track_changes,
        pty: exec.pty.then(terminal::get_size),
        ..ExecOptions::default()
    };
    let cmd = match &exec.command[..] {
        [line] => line.clone(),
        [line, next, ..] if line.contains(' ') && next.starts_with('-') && !Path::new(line).exists() => {
            return Err(Error::invalid(format!("put {next} and the other options before the command")));
        }
        // With `exec`, no builtin shadows the program, and no shell intercepts its signals.
        words => words
            .iter()
            .fold("exec".to_owned(), |line, word| format!("{line} {}", quote_shell_argument(word))),
    };

    let (write_error_sender, write_errors) = crossbeam_channel::unbounded();
    let approval_listener = exec.ask.then(|| create_terminal_approver(client)).transpose()?;
    let mut attachments = Attachments { approval_listener, ..Attachments::default() };
    let mut copiers = Vec::new();
    if !exec.pty {
        attachments.pipes[2] =
            Some(create_stdin_pipe(exec.no_stdin || (exec.ask && io::stdin().is_terminal()))?);
    }
    if exec.pty && !output.json {
        attach_terminal_output(client, &mut attachments, write_error_sender);
    } else if !output.json {
        copiers = attach_output_pipes(&mut attachments, &write_error_sender)?;
    }

    let signals = Signals::new(list_forwarded_signals()).or_internal("handle signals")?;
    let id = client.wait(|reply| client.exec(Program::Shell(cmd), options, attachments, reply))?.session_id;
    let raw_mode = exec.pty.then(|| TerminalModeGuard::new(rustix::termios::Termios::make_raw));
    let (signal_client, session) = (client.clone(), id.clone());
    thread::spawn(move || forward_signals(&signal_client, &session, signals));
    if exec.pty && exec.no_stdin {
        let _ = client.wait(|reply| client.close_stdin(id.clone(), reply));
    } else if exec.pty {
        let (input_client, session) = (client.clone(), id.clone());
        thread::spawn(move || forward_terminal_input(&input_client, &session));
    }

    let info = client.wait(|reply| client.wait_session(id, None, reply))?;
    // Delivers the remaining output of a pseudoterminal.
    client.close();
    drop(raw_mode);
    copiers.into_iter().for_each(|copier| drop(copier.join()));
    // A reader that exits early, as `head` does, is not an error.
    match write_errors.try_iter().find(|cause| cause.kind() != io::ErrorKind::BrokenPipe) {
        Some(cause) => Err(cause).or_internal("write the command's output"),
        None => report_outcome(&info, output).inspect(|_| {
            if let Some(result) = info.result.as_ref().filter(|_| exec.suggest_policy) {
                eprintln!(
                    "{}",
                    sanitize_for_terminal(&suggest_policy(policy, &result.outcome.denials).to_string())
                );
            }
        }),
    }
}

fn create_stdin_pipe(is_empty: bool) -> Result<OwnedFd> {
    let (child_end, parent_end) = io::pipe().or_internal("create a pipe")?;
    // Reading the terminal from a background job would raise SIGTTIN.
    let is_in_background =
        rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp());
    if !is_empty && !is_in_background {
        thread::spawn(move || streams::copy_stream(io::stdin(), parent_end));
    }
    Ok(child_end.into())
}

/// A copier that fails closes its pipe, so the command gets EPIPE as it would in a plain pipeline.
fn attach_output_pipes(
    attachments: &mut Attachments,
    write_error_sender: &Sender<io::Error>,
) -> Result<Vec<JoinHandle<()>>> {
    let mut copiers = Vec::new();
    let mut pipe_to = |target: BorrowedFd<'static>| {
        let ((parent_end, child_end), write_error_sender) =
            (io::pipe().or_internal("create a pipe")?, write_error_sender.clone());
        copiers.push(thread::spawn(move || {
            if let Err(cause) = streams::copy_stream(parent_end, target) {
                let _ = write_error_sender.send(cause);
            }
        }));
        Ok::<_, Error>(OwnedFd::from(child_end))
    };
    let stdout = pipe_to(stdio::stdout())?;
    // Sharing one pipe preserves the order of stdout and stderr.
    let stderr = if streams::is_same_file(stdio::stdout(), stdio::stderr()) {
        stdout.try_clone().or_internal("create a pipe")?
    } else {
        pipe_to(stdio::stderr())?
    };
    (attachments.pipes[0], attachments.pipes[1]) = (Some(stdout), Some(stderr));
    Ok(copiers)
}

fn attach_terminal_output(
    client: &Arc<Client>,
    attachments: &mut Attachments,
    write_error_sender: Sender<io::Error>,
) {
    let abort = attachments.abort.insert(Abort::new(client)).clone();
    let mut is_broken = false;
    let mut write_output = move |kind, text: &str| {
        if kind == ToolEventType::Stdout
            && !is_broken
            && let Err(cause) = streams::write_all(io::stdout(), text.as_bytes())
        {
            is_broken = true;
            let _ = write_error_sender.send(cause);
            abort.fire();
        }
    };
    attachments.subscriber =
        Some(Subscription::new(client, Box::new(move |kind, text| write_output(kind, text.as_str()))));
}

/// Excludes the signals that were ignored at startup, as under `nohup`.
fn list_forwarded_signals() -> impl Iterator<Item = i32> {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    let ignored_mask = status.map_or(0, |status| status.sigign);
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH]
        .into_iter()
        .filter(move |signal| ignored_mask & 1 << (signal - 1) == 0)
}

fn report_outcome(info: &SessionInfo, output: Output) -> Result<ExitCode> {
    let outcome = &info.result.as_ref().ok_or_else(|| Error::internal("the session has no result"))?.outcome;
    output.print_result(info, |_| String::new())?;
    if !output.json {
        for warning in &outcome.warnings {
            eprintln!("abilitykit: warning: {}", sanitize_for_terminal(warning));
        }
        for denial in &outcome.denials {
            eprintln!("abilitykit: denied {}", sanitize_for_terminal(&describe_denial(denial)));
        }
        if let Some(description) = describe_changes(&outcome.change_report) {
            eprintln!("abilitykit: {}", sanitize_for_terminal(&description));
        }
        if let Some(description) = describe_termination(outcome) {
            eprintln!("abilitykit: {description}");
        }
    }
    // A shell stops its loop or script only if its child was killed by SIGINT.
    if outcome.signal_number == Some(SIGINT) && WAS_INTERRUPTED.load(Ordering::SeqCst) {
        let _ = emulate_default_handler(SIGINT);
    }
    Ok(ExitCode::from(match (outcome.shell_code(), outcome.limit_exceeded.as_deref()) {
        _ if outcome.time_out => TIMED_OUT,
        (0, Some(DESCENDANT_TIMEOUT)) => TIMED_OUT,
        (0, Some(_)) => 1,
        (code, _) => code as u8,
    }))
}

fn describe_termination(outcome: &Outcome) -> Option<String> {
    let has_killed_descendants = outcome.descendants_killed && outcome.exit_code.is_some();
    describe_exceeded_limit(outcome)
        .or_else(|| outcome.time_out.then(|| "the command was terminated by its timeout".into()))
        .or_else(|| has_killed_descendants.then(|| "what the command left running was ended".into()))
}

fn forward_signals(client: &Client, id: &str, mut signals: Signals) {
    let send =
        |signal: i32| drop(client.wait(|reply| client.signal_session(id.into(), signal.into(), reply)));
    let mut recent_signal_times = Vec::new();
    for signal in &mut signals {
        WAS_INTERRUPTED.fetch_or(signal == SIGINT, Ordering::SeqCst);
        match signal {
            SIGWINCH => {
                drop(client.wait(|reply| client.resize_session(id.into(), terminal::get_size(), reply)))
            }
            SIGTSTP => {
                // The command has a session of its own, where the kernel ignores SIGTSTP.
                send(libc::SIGSTOP);
                let _ = emulate_default_handler(SIGTSTP);
                send(libc::SIGCONT);
            }
            // A command that ignores these must not make this process unkillable.
            SIGINT | SIGTERM => {
                recent_signal_times.retain(|time: &Instant| time.elapsed() < FORCE_KILL_WINDOW);
                recent_signal_times.push(Instant::now());
                send(if recent_signal_times.len() < FORCE_KILL_SIGNAL_COUNT { signal } else { libc::SIGKILL })
            }
            _ => send(signal),
        }
    }
}

fn forward_terminal_input(client: &Client, id: &str) -> Result<()> {
    let (mut decoder, mut buffer) = (Decoder::default(), [0; 4096]);
    loop {
        let pending_count = decoder.resume(&mut buffer);
        let Ok(count @ 1..) = BlockingStdin.read(&mut buffer[pending_count..]) else {
            return client.wait(|reply| client.close_stdin(id.into(), reply));
        };
        let keys = decoder.decode(&buffer[..pending_count + count]).into_owned();
        client.wait(|reply| client.send_message(id.into(), keys, reply))?;
    }
}
