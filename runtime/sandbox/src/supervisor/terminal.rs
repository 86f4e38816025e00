//! A job's pseudo-terminal.

use std::os::fd::OwnedFd;

use abilitykit::model::{OrInternal, Result};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions};

pub struct Terminal {
    pub master: OwnedFd,
    pub slave: OwnedFd,
}

impl Terminal {
    pub fn open() -> Result<Terminal> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let open = || -> rustix::io::Result<_> {
            let master = pty::openpt(flags)?;
            pty::unlockpt(&master)?;
            // A backspace must erase a whole character.
            let mut modes = termios::tcgetattr(&master)?;
            modes.input_modes |= InputModes::IUTF8;
            termios::tcsetattr(&master, OptionalActions::Now, &modes)?;
            Ok(Terminal { slave: pty::ioctl_tiocgptpeer(&master, flags)?, master })
        };
        open().or_internal("open a terminal")
    }
}
