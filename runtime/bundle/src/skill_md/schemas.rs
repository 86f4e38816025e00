//! The JSON in a document: finding it, and telling schemas from examples.

use serde_json::{Value, json};

use crate::document::parse_json5;

/// Each outermost object that parses, with its offset. A block often holds several, between comments.
pub fn find_json_objects(text: &str) -> Vec<(usize, Value)> {
    let mut found = Vec::new();
    let (mut depth, mut start, mut in_string) = (0usize, 0, false);
    let mut characters = text.char_indices().peekable();
    while let Some((offset, character)) = characters.next() {
        match character {
            '\\' if in_string => drop(characters.next()),
            '"' if depth > 0 => in_string = !in_string,
            // No string goes past its line, so an unbalanced quote invalidates only one object.
            '\n' => in_string = false,
            _ if in_string => {}
            '/' if characters.peek().is_some_and(|(_, next)| *next == '/')
                && !text[..offset].ends_with(':') =>
            {
                while characters.next_if(|(_, next)| *next != '\n').is_some() {}
            }
            '{' => {
                start = if depth == 0 { offset } else { start };
                depth += 1;
            }
            '}' if depth > 0 => {
                depth -= 1;
                found.extend(
                    (depth == 0)
                        .then(|| parse_object(&text[start..=offset]))
                        .flatten()
                        .map(|value| (start, value)),
                );
            }
            _ => {}
        }
    }
    found
}

/// Curly quotes are text inside a string, and syntax only if it does not parse that way.
fn parse_object(text: &str) -> Option<Value> {
    let parse = |text: &str| parse_json5(text).ok().map(Value::from);
    parse(text).or_else(|| parse(&text.replace(['“', '”'], "\"")))
}

pub fn is_schema(value: &Value) -> bool {
    let has = |key: &str| value.get(key).is_some_and(|inner| inner.is_object() || inner.is_array());
    ["properties", "oneOf", "anyOf", "allOf"].into_iter().any(has)
        || value.get("$schema").is_some()
        || (["object", "array"].iter().any(|name| value["type"] == *name) && value.get("status").is_none())
}

/// The schema of the arguments, if `value` wraps one: under `args`, or in a schema of the whole command.
pub fn unwrap_args_schema(value: &Value) -> Option<Value> {
    let args = value.get("args").or(value["properties"].get("args"))?;
    let is_property_list = args.as_object()?.values().all(|property| property.get("type").is_some());
    if is_schema(args) || args["type"].is_string() {
        let mut schema = args.clone();
        // Its references are relative to the enclosing schema.
        for keyword in ["$defs", "definitions"] {
            if let (Some(definitions), None) = (value.get(keyword), args.get(keyword)) {
                schema[keyword] = definitions.clone();
            }
        }
        return Some(schema);
    }
    is_property_list.then(|| json!({ "type": "object", "properties": args }))
}

/// The functions that a schema of the whole command is limited to.
pub fn list_function_names(value: &Value) -> Vec<String> {
    let rule = &value["properties"]["functionName"];
    let names = rule["enum"].as_array().into_iter().flatten().chain([&rule["const"]]);
    names.filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Whether a schema has the fields that results have by convention.
pub fn is_result_schema(schema: &Value) -> bool {
    let branches = schema["oneOf"].as_array().into_iter().flatten().chain([schema]);
    branches.map(|branch| &branch["properties"]).any(|properties| {
        properties.get("status").is_some() && properties.get("type").or(properties.get("errCode")).is_some()
    })
}
