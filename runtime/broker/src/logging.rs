//! The broker's own log, which `abilitykit logs` shows.
//!
//! It holds no secrets: events record ids, bundle names and error codes, and never a command line, a variable,
//! a message or an error's detail, which may quote any of those.

use std::io::{self, Write};
use std::panic::PanicHookInfo;
use std::sync::Mutex;

use crate::log_file::LogFile;
use crate::state_directory::StateDirectory;

/// Used like a bundle name in `logs/`. It is not a valid bundle name.
pub const BROKER_LOG_NAME: &str = "_broker";

struct LogWriter(LogFile);

impl Write for LogWriter {
    /// `tracing` passes one whole line. A line that cannot be written is dropped.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.append(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends `tracing` events and panics to the log.
pub fn install_logger(state_directory: &StateDirectory) {
    let _ = state_directory.create_private_directory(&state_directory.logs_path(), None);
    let writer = LogWriter(LogFile::new(state_directory.log_path(BROKER_LOG_NAME)));
    let subscriber = tracing_subscriber::fmt().with_target(false).with_writer(Mutex::new(writer)).finish();
    let _ = tracing::subscriber::set_global_default(subscriber);
    let print_to_stderr = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        log_panic(panic);
        print_to_stderr(panic);
    }));
}

fn log_panic(panic: &PanicHookInfo) {
    // A formatted message may quote data, as a failed string slice does; a literal cannot.
    let message = panic.payload().downcast_ref::<&str>().unwrap_or(&"(formatted message omitted)");
    let location = panic.location().map(ToString::to_string).unwrap_or_default();
    tracing::error!(thread = std::thread::current().name(), "panicked at {location}: {message}");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mode::Mode;

    #[test]
    fn records_the_location_of_a_panic_but_no_formatted_data() {
        let directory = tempfile::tempdir().unwrap();
        let state_directory = StateDirectory::open(directory.path(), Mode::Foreground).unwrap();
        install_logger(&state_directory);
        let secret = std::hint::black_box("hunter2");
        std::thread::spawn(|| panic!("a literal message")).join().unwrap_err();
        std::thread::spawn(move || panic!("the token is {secret}")).join().unwrap_err();
        let log = std::fs::read_to_string(state_directory.log_path(BROKER_LOG_NAME)).unwrap();
        assert_eq!(log.matches(&format!("ERROR panicked at {}:", file!())).count(), 2, "{log}");
        assert!(log.contains("a literal message") && !log.contains(secret), "{log}");
    }
}
