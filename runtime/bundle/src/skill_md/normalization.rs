//! Turns a schema as its author wrote it into valid JSON Schema 2020-12.
//!
//! A repair never removes a property, because the properties determine the positions of a script's arguments.

use serde_json::{Map, Value, json};

/// Each removal compiles the schema again.
const MAX_REMOVED_KEYWORDS: usize = 16;
/// The keywords whose value is a schema, a list of schemas, and a map of schemas.
const SCHEMA_KEYWORDS: &[&str] =
    &["items", "additionalProperties", "contains", "propertyNames", "not", "if", "then", "else"];
const LIST_KEYWORDS: &[&str] = &["prefixItems", "allOf", "anyOf", "oneOf"];
const MAP_KEYWORDS: &[&str] = &["properties", "patternProperties", "$defs", "definitions"];

pub struct NormalizedSchema {
    /// `None` if it cannot be repaired.
    pub schema: Option<Value>,
    /// Why the original is invalid, if it is.
    pub error: Option<String>,
}

pub fn normalize_schema(original: &Value) -> NormalizedSchema {
    let error = jsonschema::validator_for(original).err().map(|error| match error.instance_path().as_str() {
        "" => error.to_string(),
        path => format!("at {path}, {error}"),
    });
    let mut schema = original.clone();
    visit_subschemas(&mut schema, &mut |subschema| repair_subschema(subschema, original));
    let is_valid = (error.is_none() && schema == *original) || remove_invalid_keywords(&mut schema);
    let error = error.or_else(|| (!is_valid).then(|| "it cannot be converted to draft 2020-12".into()));
    NormalizedSchema { schema: is_valid.then_some(schema), error }
}

/// Calls `visit` for `schema`, and then for each schema that is nested in the result.
pub fn visit_subschemas(schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    visit(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match value {
            _ if SCHEMA_KEYWORDS.contains(&keyword.as_str()) => visit_subschemas(value, visit),
            Value::Array(list) if LIST_KEYWORDS.contains(&keyword.as_str()) => {
                list.iter_mut().for_each(|subschema| visit_subschemas(subschema, visit));
            }
            Value::Object(map) if MAP_KEYWORDS.contains(&keyword.as_str()) => {
                map.values_mut().for_each(|subschema| visit_subschemas(subschema, visit));
            }
            _ => {}
        }
    }
}

fn repair_subschema(schema: &mut Value, root: &Value) {
    match schema {
        Value::Bool(_) => {}
        Value::Object(keywords) => {
            convert_older_draft(keywords);
            repair_type(keywords);
            repair_required(keywords);
            let is_resolvable = |reference: &Value| {
                let fragment = reference.as_str().and_then(|reference| reference.strip_prefix('#'));
                fragment.is_some_and(|pointer| !pointer.starts_with('/') || root.pointer(pointer).is_some())
            };
            keywords.retain(|keyword, value| keyword != "$ref" || is_resolvable(value));
        }
        Value::String(text) => {
            *schema = match (text.parse(), parse_type_names(text)) {
                (Ok(boolean), _) => Value::Bool(boolean),
                (_, Some(names)) => json!({ "type": names }),
                _ => json!({ "description": text }),
            }
        }
        _ => *schema = json!({}),
    }
}

fn convert_older_draft(keywords: &mut Map<String, Value>) {
    keywords.retain(|keyword, _| keyword != "$schema" && keyword != "$id");
    if let Some(tuple @ Value::Array(_)) = keywords.get("items").cloned() {
        keywords.insert("prefixItems".into(), tuple);
        keywords["items"] = keywords.shift_remove("additionalItems").unwrap_or(json!({}));
    }
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(exclusive) == Some(&Value::Bool(true))
            && let Some(bound) = keywords.shift_remove(inclusive)
        {
            keywords[exclusive] = bound;
        }
    }
}

fn repair_type(keywords: &mut Map<String, Value>) {
    if let Some(names) = keywords.get("type").and_then(Value::as_str).and_then(parse_type_names) {
        keywords["type"] = names;
    }
}

/// The value of `type` for a text such as `String`, `int` or `string | null`.
fn parse_type_names(text: &str) -> Option<Value> {
    let parse_name = |name: &str| match name.trim().to_lowercase().as_str() {
        "string" | "str" => Some("string"),
        "integer" | "int" | "long" => Some("integer"),
        "number" | "float" | "double" => Some("number"),
        "boolean" | "bool" => Some("boolean"),
        "array" | "list" => Some("array"),
        "object" | "dict" => Some("object"),
        "null" => Some("null"),
        _ => None,
    };
    match text.split('|').map(parse_name).collect::<Option<Vec<_>>>()?[..] {
        [name] => Some(json!(name)),
        ref names => Some(json!(names)),
    }
}

/// `required` must be a list of distinct names. Authors also write one name, or a flag in each property.
fn repair_required(keywords: &mut Map<String, Value>) {
    let listed = match keywords.get("required") {
        Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
        Some(Value::String(names)) => names.split(',').map(str::trim).collect(),
        _ => Vec::new(),
    };
    let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
    let flagged = properties.filter(|(_, property)| property["required"] == true);
    let mut seen = std::collections::HashSet::new();
    let names = listed.into_iter().chain(flagged.map(|(name, _)| name.as_str()));
    let names: Vec<Value> = names.filter(|name| seen.insert(*name)).map(Value::from).collect();
    if !names.is_empty() {
        keywords.insert("required".into(), names.into());
    } else if keywords.get("required").is_some_and(|required| !required.is_array()) {
        keywords.shift_remove("required");
    }
}

/// Returns whether the schema is valid afterwards.
fn remove_invalid_keywords(schema: &mut Value) -> bool {
    for _ in 0..=MAX_REMOVED_KEYWORDS {
        let Err(error) = jsonschema::draft202012::new(schema) else { return true };
        let path = error.instance_path().to_string();
        if !remove_keyword(schema, &path) {
            break;
        }
    }
    false
}

/// Removes the innermost member of an object that the JSON pointer `path` passes through.
fn remove_keyword(schema: &mut Value, path: &str) -> bool {
    let Some((parent, key)) = path.rsplit_once('/') else { return false };
    match schema.pointer_mut(parent) {
        _ if parent.ends_with("/properties") => false,
        Some(Value::Object(keywords)) => {
            keywords.shift_remove(&key.replace("~1", "/").replace("~0", "~")).is_some()
        }
        _ => remove_keyword(schema, parent),
    }
}
