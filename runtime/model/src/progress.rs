//! A progress bar on stderr. Without a terminal it prints one line, when the download starts.

use std::io::{IsTerminal, Write, stderr};

const BAR_WIDTH: u64 = 25;

pub struct ProgressBar<'a> {
    label: &'a str,
    total_bytes: u64,
    is_drawn: bool,
    drawn_percentage: Option<u64>,
}

impl<'a> ProgressBar<'a> {
    pub fn start(label: &'a str, total_bytes: u64, is_quiet: bool) -> ProgressBar<'a> {
        let is_drawn = !is_quiet && stderr().is_terminal();
        if !is_quiet && !is_drawn {
            let _ = writeln!(stderr(), "  {label}, {:.1} MB", total_bytes as f64 / 1e6);
        }
        ProgressBar { label, total_bytes, is_drawn, drawn_percentage: None }
    }

    pub fn update(&mut self, received_bytes: u64) {
        let percentage = received_bytes * 100 / self.total_bytes.max(1);
        if self.is_drawn && self.drawn_percentage.replace(percentage) != Some(percentage) {
            let (bar, width) = ("#".repeat((percentage * BAR_WIDTH / 100) as usize), BAR_WIDTH as usize);
            let (label, megabytes) = (self.label, self.total_bytes as f64 / 1e6);
            let _ = write!(stderr(), "\r  {label:17} [{bar:width$}] {percentage:3}% of {megabytes:.1} MB");
        }
    }
}

impl Drop for ProgressBar<'_> {
    fn drop(&mut self) {
        if self.drawn_percentage.is_some() {
            let _ = writeln!(stderr());
        }
    }
}
