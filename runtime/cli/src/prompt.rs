//! `exec --ask`: asks the user on the terminal before a command reaches a host.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::Arc;

use abilitykit::client::{ApprovalListener, Client, Reply};
use abilitykit::model::command::denial::ApprovalRequest;
use abilitykit::model::{Error, Result};
use rustix::termios::{QueueSelector, tcflush};

pub fn create_terminal_approver(client: &Arc<Client>) -> Result<ApprovalListener> {
    let terminal = File::options().read(true).write(true).open("/dev/tty");
    let terminal = terminal.map_err(|cause| Error::invalid(format!("--ask needs a terminal: {cause}")))?;
    let ((sender, requests), client) = (crossbeam_channel::unbounded(), client.clone());
    std::thread::spawn(move || {
        for ApprovalRequest { session_id, target, .. } in requests {
            let is_allowed = ask_user(&terminal, &target).unwrap_or(false);
            let _ = client.resolve_approval(session_id, target, is_allowed, Reply::ignored());
        }
    });
    Ok(Box::new(move |request| _ = sender.send(request)))
}

fn ask_user(mut terminal: &File, target: &str) -> io::Result<bool> {
    // What was typed before the question is no answer to it.
    tcflush(terminal, QueueSelector::IFlush)?;
    terminal
        .write_all(format!("\nabilitykit: allow the command to connect to {target}? [y/N] ").as_bytes())?;
    let mut answer = String::new();
    BufReader::new(terminal).read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
