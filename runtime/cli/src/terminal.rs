//! The user's terminal.

use std::io::{BufRead, BufReader, IsTerminal, Read, stdin};

use abilitykit::model::command::TerminalSize;
use abilitykit::model::{Error, OrInternal, Result};
use rustix::termios::{self, LocalModes, OptionalActions, Termios};

use crate::streams::BlockingStdin;

const MAX_SECRET_BYTES: u64 = 1 << 20;

/// Restores the terminal modes of stdin when dropped.
pub struct TerminalModeGuard(Termios);

impl TerminalModeGuard {
    /// `None` if stdin is not a terminal.
    pub fn new(change: impl FnOnce(&mut Termios)) -> Option<TerminalModeGuard> {
        let before = termios::tcgetattr(stdin()).ok()?;
        let mut after = before.clone();
        change(&mut after);
        termios::tcsetattr(stdin(), OptionalActions::Now, &after).ok().map(|()| TerminalModeGuard(before))
    }
}

impl Drop for TerminalModeGuard {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

pub fn get_size() -> TerminalSize {
    let size = termios::tcgetwinsize(stdin()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map_or(TerminalSize { cols: 80, rows: 24 }, |size| TerminalSize {
        cols: size.ws_col.into(),
        rows: size.ws_row.into(),
    })
}

/// Reads one line from a terminal without echo, or all of a pipe, and strips the trailing newline.
pub fn read_secret(name: &str) -> Result<String> {
    let mut value = String::new();
    if stdin().is_terminal() {
        eprint!("{name}: ");
        let _echo_guard = TerminalModeGuard::new(|modes| {
            modes.local_modes = modes.local_modes.difference(LocalModes::ECHO) | LocalModes::ECHONL
        });
        BufReader::new(BlockingStdin).read_line(&mut value)
    } else {
        BlockingStdin.take(MAX_SECRET_BYTES).read_to_string(&mut value)
    }
    .or_internal(format_args!("read the value of {name} from stdin"))?;
    match value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        "" => Err(Error::invalid(format!("{name} is not set in the environment, and stdin is empty"))),
        value => Ok(value.into()),
    }
}
