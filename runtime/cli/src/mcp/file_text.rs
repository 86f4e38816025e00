//! Pages and edits of a file's content. An edit works on bytes, so it changes nothing but the text that it names.

use abilitykit::model::{Error, Result};
use memchr::memmem;

pub const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_LISTED_LINES: usize = 10;

/// Whole lines from `first_line`, which counts from 1, followed by a note if that is not the whole file.
pub fn format_page(
    content: &[u8],
    first_line: usize,
    max_line_count: usize,
    max_bytes: usize,
) -> Result<String> {
    check_is_text(content)?;
    let decoded = String::from_utf8_lossy(content);
    let lines = decoded.strip_prefix('\u{feff}').unwrap_or(&decoded).split_inclusive('\n');
    let line_count = lines.clone().count();
    if first_line > line_count.max(1) {
        return Err(Error::invalid(format!("offset is {first_line}, but the file has {line_count} lines")));
    }
    let (mut page, mut notes, mut last_line) = (String::new(), Vec::new(), first_line - 1);
    for line in lines.skip(first_line - 1).take(max_line_count) {
        if !page.is_empty() && page.len() + line.len() > max_bytes {
            break;
        }
        page += &line[..line.floor_char_boundary(max_bytes)];
        last_line += 1;
        if line.len() > max_bytes {
            notes.push(format!("line {last_line} has {} bytes and is cut, so use run_command", line.len()));
        }
    }
    if line_count == 0 {
        notes.push("the file is empty".into());
    } else if first_line > 1 || last_line < line_count {
        notes.push(format!("lines {first_line} to {last_line} of {line_count}"));
        notes.extend((last_line < line_count).then(|| format!("continue with offset {}", last_line + 1)));
    }
    notes
        .extend(str::from_utf8(content).is_err().then(|| "bytes that are not UTF-8 appear as U+FFFD".into()));
    Ok(if notes.is_empty() { page } else { format!("{page}\n[{}]", notes.join("; ")) })
}

pub struct Edit {
    pub content: Vec<u8>,
    /// What was replaced, such as `1 occurrence at line 7`.
    pub description: String,
}

pub fn replace_text(content: &[u8], old_text: &str, new_text: &str, replaces_all: bool) -> Result<Edit> {
    check_is_text(content)?;
    if old_text.is_empty() {
        return Err(Error::invalid("oldText is empty; use write_file to create a file"));
    }
    // Models write LF whatever the file has. Its usual line ending is tried first.
    let convert_to_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let mut variants = [[old_text, new_text].map(String::from), [old_text, new_text].map(convert_to_crlf)];
    if 2 * memmem::find_iter(content, "\r\n").count() > count_newlines(content) {
        variants.reverse();
    }
    let find_variant = |[old, new]: [String; 2]| Some((memmem::find(content, old.as_bytes())?, old, new));
    let Some((first_offset, old_text, new_text)) = variants.into_iter().find_map(find_variant) else {
        return Err(Error::invalid("oldText does not occur in the file; its whitespace must match too"));
    };
    let offsets: Vec<_> = memmem::find_iter(content, &old_text).collect();
    // Unlike `offsets`, this finds an occurrence that overlaps the first.
    if !replaces_all && memmem::find(&content[first_offset + 1..], old_text.as_bytes()).is_some() {
        return Err(Error::invalid(format!(
            "oldText occurs more than once, at {}; add context, or set replaceAll",
            format_line_numbers(content, &offsets)
        )));
    }
    let byte_count = content.len() - offsets.len() * old_text.len() + offsets.len() * new_text.len();
    if byte_count > MAX_FILE_BYTES {
        return Err(Error::invalid(format!(
            "the file would have {byte_count} bytes; the limit is {MAX_FILE_BYTES}"
        )));
    }
    let (mut edited, mut copied_bytes) = (Vec::with_capacity(byte_count), 0);
    for offset in &offsets {
        edited.extend(&content[copied_bytes..*offset]);
        edited.extend(new_text.as_bytes());
        copied_bytes = offset + old_text.len();
    }
    edited.extend(&content[copied_bytes..]);
    let noun = if offsets.len() == 1 { "occurrence" } else { "occurrences" };
    let description = format!("{} {noun} at {}", offsets.len(), format_line_numbers(content, &offsets));
    Ok(Edit { content: edited, description })
}

fn check_is_text(content: &[u8]) -> Result<()> {
    match content {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Err(Error::invalid("the file is UTF-16; convert it with iconv"))
        }
        _ if content.contains(&0) => Err(Error::invalid("the file is binary, as it contains a NUL byte")),
        _ => Ok(()),
    }
}

fn count_newlines(content: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', content).count()
}

fn format_line_numbers(content: &[u8], offsets: &[usize]) -> String {
    let listed = offsets.iter().take(MAX_LISTED_LINES);
    let mut numbers: Vec<_> =
        listed.map(|offset| (count_newlines(&content[..*offset]) + 1).to_string()).collect();
    numbers.dedup();
    numbers.extend((offsets.len() > MAX_LISTED_LINES).then(|| "…".into()));
    format!("{} {}", if numbers.len() == 1 { "line" } else { "lines" }, numbers.join(", "))
}
