//! Results, as JSON or as text.

use std::io::ErrorKind;

use abilitykit::model::{OrInternal, Result};
use comfy_table::{Table, presets};
use serde::Serialize;

/// A description in a table is truncated to this length.
const MAX_SUMMARY_CHARACTERS: usize = 60;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn print_result<T: Serialize>(self, value: &T, format_text: impl FnOnce(&T) -> String) -> Result<()> {
        print_text(&if self.json {
            serde_json::to_string(value).or_internal("write JSON")?
        } else {
            sanitize_for_terminal(&format_text(value))
        });
        Ok(())
    }
}

pub fn print_text(text: &str) {
    if !text.is_empty() {
        print_line(text);
    }
}

pub fn print_line(text: &str) {
    print_chunk(&format!("{text}\n"));
}

/// Exits silently if the reader has closed the pipe, as `head` does.
pub fn print_chunk(text: &str) {
    match crate::streams::write_all(std::io::stdout(), text.as_bytes()) {
        Ok(()) => {}
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => std::process::exit(128 + libc::SIGPIPE),
        Err(cause) => {
            eprintln!("abilitykit: cannot write the output: {cause}");
            std::process::exit(1)
        }
    }
}

/// Replaces control characters, so that an app's text cannot inject escape sequences.
pub fn sanitize_for_terminal(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

pub fn format_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    empty_text: &str,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() { empty_text.into() } else { table.trim_fmt() }
}

pub fn summarize_text(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_SUMMARY_CHARACTERS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
