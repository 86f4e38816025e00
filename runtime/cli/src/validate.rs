//! Validates values against the schemas that a SKILL.md documents.

use serde_json::Value;

/// Describes the first violation of `schema` by `value`, or why `schema` is invalid.
pub fn find_schema_violation(schema: &Value, value: &Value) -> Option<String> {
    match jsonschema::validator_for(schema) {
        Err(error) => Some(format!("the schema is invalid: {error}")),
        Ok(validator) => {
            validator.validate(value).err().map(|error| match error.instance_path().to_string() {
                path if path.is_empty() => error.to_string(),
                path => format!("at {path}, {error}"),
            })
        }
    }
}

/// Text that is not JSON is passed to a script unchanged, so no schema applies to it.
pub fn find_args_violation(schema: &Value, args: Option<&str>) -> Option<String> {
    let args = args.unwrap_or("{}");
    find_schema_violation(
        schema,
        &if schema["type"] == "string" { args.into() } else { serde_json::from_str(args).ok()? },
    )
}

/// Like [`find_args_violation`], but the only other text that passes is JSON with its quotes escaped, which some skills
/// document and unescape themselves.
pub fn find_strict_args_violation(schema: &Value, args: Option<&str>) -> Option<String> {
    let error = args.filter(|_| schema["type"] != "string").and_then(|args| {
        serde_json::from_str::<Value>(args)
            .or_else(|_| serde_json::from_str(&args.replace("\\\"", "\"")))
            .err()
    });
    error.map(|error| format!("it is not JSON: {error}")).or_else(|| find_args_violation(schema, args))
}
