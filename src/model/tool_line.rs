//! Parses the `cmd` of `execCmd` with `isShellCommand: false`: `tool [subcommand] --key value --key=value --flag`.
//!
//! Only single quotes are syntax. Values stay text until the tool's schema gives them a type.

use serde_json::{Map, Value};

use super::{Error, Result};

/// The parts of a line. Each value of `args` is a string, `true` for a bare flag, or an array for a repeated one.
#[derive(Debug, PartialEq)]
pub struct ToolLine {
    pub tool_name: String,
    pub sub_command: String,
    pub args: Map<String, Value>,
}

#[derive(Default)]
struct Word {
    text: String,
    /// It starts with an unquoted `--`.
    is_flag: bool,
}

pub fn parse_tool_line(cmd: &str) -> Result<ToolLine> {
    let mut words = split_words(cmd)?.into_iter().peekable();
    let mut take_operand = || words.next_if(|word| !word.is_flag).map(|word| word.text);
    let tool_name = take_operand().ok_or_else(|| Error::invalid("cmd must start with the name of a tool"))?;
    let sub_command = take_operand().unwrap_or_default();

    let mut args = Map::new();
    while let Some(Word { text, is_flag }) = words.next() {
        let flag =
            text.strip_prefix("--").filter(|flag| is_flag && !flag.is_empty() && !flag.starts_with('='));
        let flag = flag.ok_or_else(|| Error::invalid(format!("cmd has {text:?} where --key is expected")))?;
        let (key, value) = match flag.split_once('=') {
            Some((key, value)) => (key, value.into()),
            None => (flag, words.next_if(|word| !word.is_flag).map_or(true.into(), |word| word.text.into())),
        };
        match args.entry(key).or_insert(Value::Null) {
            entry @ Value::Null => *entry = value,
            Value::Array(items) => items.push(value),
            entry => *entry = Value::Array(vec![entry.take(), value]),
        }
    }
    Ok(ToolLine { tool_name, sub_command, args })
}

fn split_words(cmd: &str) -> Result<Vec<Word>> {
    let (mut words, mut current_word, mut is_quoted) = (Vec::new(), None, false);
    for (index, character) in cmd.char_indices() {
        if character.is_ascii_whitespace() && !is_quoted {
            words.extend(current_word.take());
            continue;
        }
        let word = current_word
            .get_or_insert_with(|| Word { is_flag: cmd[index..].starts_with("--"), ..Word::default() });
        if character == '\'' { is_quoted = !is_quoted } else { word.text.push(character) }
    }
    if is_quoted {
        return Err(Error::invalid("cmd has an unterminated single quote"));
    }
    words.extend(current_word);
    Ok(words)
}

/// Converts the text in `value` to the type that `schema` declares. Text that does not parse is left for the
/// validator to reject.
pub fn apply_schema_type(value: &Value, schema: &Value) -> Value {
    let allows_type = |name: &str| match &schema["type"] {
        Value::Array(types) => types.iter().any(|declared| declared == name),
        declared => declared == name,
    };
    let is_enum_member = |value| schema["enum"].as_array().map(|members| members.contains(value));
    match value {
        Value::Array(items) => items.iter().map(|item| apply_schema_type(item, &schema["items"])).collect(),
        Value::String(_) if allows_type("string") || is_enum_member(value) == Some(true) => value.clone(),
        _ if allows_type("array") => Value::Array(vec![apply_schema_type(value, &schema["items"])]),
        Value::String(text) if !schema["type"].is_null() || is_enum_member(value).is_some() => {
            serde_json::from_str(text).unwrap_or_else(|_| value.clone())
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parses_each_flag_form() {
        let line = parse_tool_line(r#" tool sub --a 'x y' --b='=$(z)' --c --d -1 --d '--e' --d '' --f "g"\"#)
            .unwrap();
        assert_eq!((line.tool_name.as_str(), line.sub_command.as_str()), ("tool", "sub"));
        let expected = json!({ "a": "x y", "b": "=$(z)", "c": true, "d": ["-1", "--e", ""], "f": "\"g\"\\" });
        assert_eq!(Value::Object(line.args), expected);
    }

    #[test]
    fn rejects_invalid_lines() {
        for (cmd, expected) in [
            (" ", "name of a tool"),
            ("--a", "name of a tool"),
            ("tool 'sub", "unterminated"),
            ("tool sub extra", "\"extra\" where --key"),
            ("tool --a 1 | cat", "\"|\" where --key"),
            ("tool -- a", "\"--\" where --key"),
        ] {
            assert!(parse_tool_line(cmd).unwrap_err().detail.contains(expected), "{cmd}");
        }
    }

    #[test]
    fn applies_schema_types() {
        for (value, schema, expected) in [
            (json!("007"), json!({ "type": "string" }), json!("007")),
            (json!("7"), json!({}), json!("7")),
            (json!("7"), json!({ "type": ["integer", "null"] }), json!(7)),
            (json!("7"), json!({ "enum": [7, 8] }), json!(7)),
            (json!("7"), json!({ "enum": ["7"] }), json!("7")),
            (json!("seven"), json!({ "type": "integer" }), json!("seven")),
            (json!("false"), json!({ "type": "boolean" }), json!(false)),
            (json!("7"), json!({ "type": "array" }), json!(["7"])),
            (json!(["1", "2.5"]), json!({ "type": "array", "items": { "type": "number" } }), json!([1, 2.5])),
        ] {
            assert_eq!(apply_schema_type(&value, &schema), expected, "{schema}");
        }
    }
}
