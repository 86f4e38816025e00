//! The `ohos-arkTSScript` lines in a text, however they are wrapped.

use std::ops::Range;

use abilitykit::model::command::single_quote_shell_argument;
use abilitykit::model::skill::SCRIPT_TOOL;

use super::pattern::pattern;

/// More flags than the tool has.
const MAX_FLAGS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    flags: Vec<(String, Option<String>)>,
    pub(super) range: Range<usize>,
}

impl Call {
    pub fn get_flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().find(|(flag, _)| flag == name).and_then(|(_, value)| value.as_deref())
    }

    pub fn function_name(&self) -> &str {
        self.get_flag("functionName").unwrap_or_default()
    }

    /// Quoted again, so that nothing in a document can become shell syntax.
    pub fn format_command(&self) -> String {
        let flag = |(name, value): &(String, Option<String>)| match value {
            Some(value) => format!(" --{name} {}", single_quote_shell_argument(value)),
            None => format!(" --{name}"),
        };
        format!("{SCRIPT_TOOL}{}", self.flags.iter().map(flag).collect::<String>())
    }
}

pub fn find_calls(text: &str) -> Vec<Call> {
    let starts: Vec<_> = text.match_indices(SCRIPT_TOOL).map(|(start, _)| start).collect();
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    let calls = starts.iter().zip(ends).map(|(&start, end)| parse_call(&text[..end], start));
    // A template, such as `--functionName <name>`, documents no function.
    calls.filter(|call| is_identifier(call.function_name())).collect()
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_numeric())
        && name.chars().all(|character| character.is_alphanumeric() || "_$".contains(character))
}

fn parse_call(text: &str, start: usize) -> Call {
    // In `exec(command: "…")` the backslashes belong to that outer string.
    let is_in_string = text[..start].ends_with('"');
    let (mut flags, mut offset) = (Vec::new(), start + SCRIPT_TOOL.len());
    while flags.len() < MAX_FLAGS {
        if let Some(switch) = pattern!(r"\A(?:\s|\\\n)+--(json|strict|verbose)\b").captures(&text[offset..]) {
            flags.push((switch[1].to_owned(), None));
            offset += switch[0].len();
            continue;
        }
        let Some(flag) =
            pattern!(r"\A(?:\s|\\\n)+--?([A-Za-z]+)(?:=|(?:\s|\\\n)+)").captures(&text[offset..])
        else {
            break;
        };
        let value_start = offset + flag[0].len();
        let Some((value, length)) = parse_flag_value(&text[value_start..]) else { break };
        flags.push((flag[1].to_owned(), Some(if is_in_string { unescape_quotes(&value) } else { value })));
        offset = value_start + length;
    }
    Call { flags, range: start..offset }
}

/// The value at the start of `text`, and how many bytes it takes.
fn parse_flag_value(text: &str) -> Option<(String, usize)> {
    let forms = [
        // JSON may hold apostrophes, so it ends only at a quote after a bracket.
        pattern!(r"(?s)\A['‘](\s*[\[{].*?[\]}]\s*)['’]"),
        pattern!(r"\A['‘]([^'’]*)['’]"),
        pattern!(r#"(?s)\A\\"(.*?)\\"(?:\s|"|\z)"#),
        pattern!(r"\A“([^”]*)”"),
        pattern!(r#"\A([^\s)`"',\\]+)"#),
    ];
    if let Some(quoted) = pattern!(r#"(?s)\A"((?:[^"\\]|\\.)*)""#).captures(text) {
        return Some((unescape_quotes(&quoted[1]), quoted[0].len()));
    }
    let found = forms.iter().find_map(|form| form.captures(text))?;
    Some((found[1].replace(r"'\''", "'"), found[0].trim_end().len()))
}

fn unescape_quotes(text: &str) -> String {
    pattern!(r#"\\(["\\])"#).replace_all(text, "$1").into_owned()
}
