//! Converts a function's schema into the subset that MCP clients and model APIs accept for a tool.
//!
//! The result may be less strict, as calls are validated against the original.

use abilitykit_bundle::skill_md::visit_subschemas;
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use crate::skill_arguments::{COMBINATORS, Parameters};

/// The key of the arguments, if their schema does not describe an object.
pub const WRAPPER_KEY: &str = "args";

pub fn create_input_schema(schema: &Value) -> JsonObject {
    let parameters = Parameters::new(schema);
    let mut input_schema = if parameters.describes_object() {
        flatten_root(schema, parameters.properties)
    } else {
        wrap_schema(schema.clone())
    };
    input_schema["type"] = json!("object");
    visit_subschemas(&mut input_schema, &mut |subschema| {
        if subschema["type"] == "array" && subschema.get("items").is_none() {
            subschema["items"] = json!({});
        }
        let properties = subschema.get_mut("properties").and_then(Value::as_object_mut);
        for property in properties.into_iter().flat_map(JsonObject::values_mut) {
            if let Value::Bool(is_allowed) = *property {
                *property = if is_allowed { json!({}) } else { json!({ "not": {} }) };
            }
        }
    });
    serde_json::from_value(input_schema).unwrap_or_default()
}

fn flatten_root(schema: &Value, properties: JsonObject) -> Value {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    // They remain under `$defs`, as other parts may refer to them.
    let mut moved = JsonObject::new();
    for keyword in COMBINATORS.into_iter().chain(["$ref", "enum", "const", "not"]) {
        moved.extend(root.shift_remove_entry(keyword));
    }
    root.insert("properties".into(), properties.into());
    let (mut root, mut is_referenced) = (Value::Object(root), false);
    let keywords: Vec<_> = moved.keys().cloned().collect();
    if !moved.is_empty() {
        let mut candidate = root.clone();
        candidate["$defs"]["root"] = moved.into();
        rewrite_references(&mut candidate, |pointer| {
            let is_moved =
                pointer.split('/').nth(1).is_some_and(|key| keywords.iter().any(|moved| moved == key));
            is_referenced |= is_moved;
            if is_moved { format!("/$defs/root{pointer}") } else { pointer.into() }
        });
        if is_referenced {
            root = candidate;
        }
    }
    root
}

fn wrap_schema(mut schema: Value) -> Value {
    rewrite_references(&mut schema, |pointer| format!("/properties/{WRAPPER_KEY}{pointer}"));
    json!({ "properties": { WRAPPER_KEY: schema } })
}

fn rewrite_references(schema: &mut Value, mut rewrite_pointer: impl FnMut(&str) -> String) {
    visit_subschemas(schema, &mut |subschema| {
        if let Some(pointer) = subschema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'))
            && (pointer.is_empty() || pointer.starts_with('/'))
        {
            subschema["$ref"] = format!("#{}", rewrite_pointer(pointer)).into();
        }
    });
}
