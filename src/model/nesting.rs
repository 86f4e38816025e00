//! A depth limit for users' JSON. It leaves a margin below `serde_json`'s limit for the messages that wrap it.

use serde_json::Value;

pub(super) const MAX_DEPTH: usize = 64;

pub fn is_too_deep(value: &Value) -> bool {
    compute_depth(value) > MAX_DEPTH
}

fn compute_depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(compute_depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(compute_depth).max().unwrap_or(0),
        _ => 0,
    }
}
