//! Repairs the arguments that clients and models really send to a built-in tool.

use abilitykit_bundle::spelling::suggest_name;
use rmcp::model::JsonObject;
use serde_json::{Number, Value};

/// If a key that contains one of these were ignored, the call would do something else than was requested.
const SIGNIFICANT_WORDS: &[&str] = &[
    "append",
    "background",
    "cwd",
    "dir",
    "dryrun",
    "env",
    "network",
    "policy",
    "readonly",
    "shell",
    "stdin",
];
/// Up to here a float holds every integer exactly.
const MAX_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Converts each value to the type in `schema`, and removes empty optional values and unrelated keys.
/// What cannot be repaired stays, so that parsing reports it.
pub fn normalize_arguments(arguments: &mut JsonObject, schema: &JsonObject) {
    let Some(properties) = schema.get("properties").and_then(Value::as_object) else { return };
    let required = schema.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    arguments.retain(|key, value| !is_empty(value) || required.iter().any(|name| name == key));
    let absent_names: Vec<_> =
        properties.keys().filter(|name| !arguments.contains_key(*name)).map(|name| fold_name(name)).collect();
    arguments.retain(|key, value| match properties.get(key) {
        Some(property) => {
            if let Some(converted) = convert_value(value, &property["type"]) {
                *value = converted;
            }
            true
        }
        None => resembles_option(&fold_name(key), &absent_names),
    });
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn convert_value(value: &Value, expected_type: &Value) -> Option<Value> {
    match (expected_type.as_str()?, value) {
        ("integer", Value::Number(number)) => convert_to_integer(number),
        ("integer", Value::String(text)) => convert_to_integer(&text.trim().parse::<Number>().ok()?),
        ("boolean", Value::String(text)) => text.trim().to_lowercase().parse().ok().map(Value::Bool),
        ("string", Value::Number(number)) if !number.is_f64() => Some(number.to_string().into()),
        _ => None,
    }
}

fn convert_to_integer(number: &Number) -> Option<Value> {
    let float = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < MAX_EXACT_INTEGER)?;
    Some((float as i64).into())
}

fn fold_name(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}

fn resembles_option(key: &str, absent_names: &[String]) -> bool {
    let absent_names: Vec<_> = absent_names.iter().map(String::as_str).collect();
    absent_names.iter().chain(SIGNIFICANT_WORDS).any(|name| key.contains(name))
        || suggest_name(key, &absent_names).is_some()
}
