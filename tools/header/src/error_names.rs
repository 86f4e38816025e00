//! Names the errors that the doc comments give by number, as the other interfaces report them.

use std::collections::HashMap;

const MAX_LINE_LENGTH: usize = 120;
/// Smaller numbers are too often quantities, so the doc comments name those errors themselves.
const MIN_NUMBERED_CODE: u32 = 201;

/// Rewrites each paragraph of a comment that has the number of an `AK_ERR_*` constant.
pub fn replace_error_numbers(header: &str) -> String {
    let names: HashMap<_, _> = header.lines().filter_map(parse_error_constant).collect();
    let lines: Vec<_> = header.lines().collect();
    let mut output = String::new();
    let is_comment = |line: &str| split_comment(line).is_some();
    for paragraph in lines.chunk_by(|first, second| is_comment(first) && is_comment(second)) {
        let (prefixes, texts): (Vec<_>, Vec<_>) =
            paragraph.iter().filter_map(|line| split_comment(line)).unzip();
        let text = texts.join(" ");
        let named_text: String = text.split_inclusive(' ').map(|word| name_error(word, &names)).collect();
        if named_text == text {
            paragraph.iter().for_each(|line| output += &format!("{line}\n"));
        } else {
            output += &wrap_comment(prefixes[0], &named_text);
        }
    }
    output
}

/// Returns the indentation with the asterisk, and the text.
fn split_comment(line: &str) -> Option<(&str, &str)> {
    let text = line.trim_start().strip_prefix("* ")?;
    Some(line.split_at(line.len() - text.len()))
}

/// Returns the number and the name of a line such as `AK_ERR_EXPIRED = 16000008,`.
fn parse_error_constant(line: &str) -> Option<(&str, &str)> {
    let (name, number) = line.trim().strip_suffix(',')?.split_once(" = ")?;
    (name.starts_with("AK_ERR_") && number.parse::<u32>().ok()? >= MIN_NUMBERED_CODE)
        .then_some((number, name))
}

fn name_error(word: &str, names: &HashMap<&str, &str>) -> String {
    let number = word.trim_matches(|character: char| " (),.:;".contains(character));
    names.get(number).map_or_else(|| word.into(), |name| word.replace(number, name))
}

/// The list of errors starts a line.
fn wrap_comment(prefix: &str, text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line)
                if line.len() + word.len() < MAX_LINE_LENGTH
                    && (word != "Errors:" || line.ends_with("and")) =>
            {
                *line += &format!(" {word}")
            }
            _ => lines.push(format!("{prefix}{word}")),
        }
    }
    lines.join("\n") + "\n"
}
