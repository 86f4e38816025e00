//! Converts the text of `--args` into a script's `argv`.
//!
//! Values stay text throughout: read as numbers, a long id would be rounded and version 1.10 become 1.1.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Error, Result};

pub const MAX_ARGUMENTS: usize = 1024;

pub fn to_argv(args: &str) -> Result<Vec<String>> {
    let json = args.trim_start_matches('\u{feff}');
    let argv = if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        items.into_iter().map(to_text).collect::<Result<_>>()?
    } else if let Ok(entries) = serde_json::from_str(json) {
        from_entries(entries)?
    } else if json.trim().is_empty() {
        Vec::new()
    } else {
        vec![args.to_owned()]
    };
    if argv.len() > MAX_ARGUMENTS {
        return Err(create_count_error());
    }
    Ok(argv)
}

/// `argN` keys are assigned to their positions first; other keys follow in byte order, as on OpenHarmony.
fn from_entries(mut entries: BTreeMap<String, &RawValue>) -> Result<Vec<String>> {
    entries.retain(|_, value| value.get() != "null");
    let (mut argv, mut named) = (Vec::new(), Vec::new());
    for (key, value) in entries {
        match parse_argument_number(&key) {
            Some(number @ ..=MAX_ARGUMENTS) => {
                argv.resize(argv.len().max(number), String::new());
                argv[number - 1] = to_text(value)?;
            }
            Some(_) => return Err(create_count_error()),
            None => named.push(to_text(value)?),
        }
    }
    argv.append(&mut named);
    Ok(argv)
}

/// The `N` of a key `argN`.
pub fn parse_argument_number(key: &str) -> Option<usize> {
    let digits = key.strip_prefix("arg")?;
    let is_number = digits.starts_with(|first| ('1'..='9').contains(&first))
        && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| digits.parse().unwrap_or(usize::MAX))
}

fn to_text(value: &RawValue) -> Result<String> {
    match value.get() {
        "null" => Ok(String::new()),
        json if json.starts_with('"') => serde_json::from_str(json).map_err(|_| {
            Error::invalid("args contains a string that is not Unicode, as it has a lone surrogate")
        }),
        json => Ok(remove_whitespace(json)),
    }
}

fn remove_whitespace(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |&character: &char| {
        in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        in_string || !character.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

fn create_count_error() -> Error {
    Error::invalid(format!("args has over {MAX_ARGUMENTS} arguments"))
}
