//! Validates a tool's arguments against its schema, and converts them to an `argv`. No shell is involved.

use abilitykit::model::{Error, Result};
use jsonschema::Validator;
use serde_json::{Map, Value};

const SKILL_FLAGS: &[&str] = &["skillName", "functionName", "scriptPath", "bundleName", "moduleName"];
const REQUIRED_SKILL_FLAGS: &[&str] = &["skillName", "functionName"];

type Arguments = Map<String, Value>;

pub struct ToolCommand {
    pub permissions: Vec<String>,
    /// The executable, and any subcommand.
    argv_prefix: Vec<String>,
    /// Absent for the tool that calls skills, because each skill validates its own arguments.
    schema: Option<(Value, Validator)>,
}

impl ToolCommand {
    pub fn new(
        argv_prefix: Vec<String>,
        permissions: Vec<String>,
        schema: Option<(Value, Validator)>,
    ) -> Self {
        ToolCommand { permissions, argv_prefix, schema }
    }

    pub fn schema(&self) -> Option<&Value> {
        self.schema.as_ref().map(|(schema, _)| schema)
    }

    pub fn build_argv(&self, args: &Arguments) -> Result<Vec<String>> {
        let flags = match &self.schema {
            Some((schema, validator)) => {
                validate_arguments(schema, validator, args)?;
                build_tool_flags(schema, args)?
            }
            None if args.len() == 1 && requests_help(args) => vec!["--help".into()],
            None => build_skill_flags(args)?,
        };
        Ok([self.argv_prefix.clone(), flags].concat())
    }
}

fn requests_help(args: &Arguments) -> bool {
    args.get("help") == Some(&Value::Bool(true))
}

fn validate_arguments(schema: &Value, validator: &Validator, args: &Arguments) -> Result<()> {
    if requests_help(args) && schema["properties"].get("help").is_none() {
        return if args.len() == 1 {
            Ok(())
        } else {
            Err(Error::invalid("args.help must be the only argument"))
        };
    }
    // Even if the schema allows additional properties, each would become a flag that its author did not list.
    if let Some(unknown) = args.keys().find(|key| schema["properties"].get(key).is_none()) {
        return Err(Error::invalid(format!("the tool has no argument {unknown:?}")));
    }
    let present =
        args.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone()));
    validator
        .validate(&Value::Object(present.collect()))
        .map_err(|error| Error::invalid(format!("args{}: {error}", error.instance_path())))
}

/// Every value is passed or rejected. A flag is omitted only where its absence means the same as the value.
fn build_tool_flags(schema: &Value, args: &Arguments) -> Result<Vec<String>> {
    let mut sorted_args: Vec<_> = args.iter().collect();
    sorted_args.sort_by_key(|(key, _)| *key);
    let mut flags = Vec::new();
    for (key, value) in sorted_args {
        let create_error = |reason: &str| {
            Error::invalid(format!("args.{key} cannot be expressed as command-line flags: {reason}"))
        };
        let default = &schema["properties"][key]["default"];
        let is_required =
            schema["required"].as_array().is_some_and(|keys| keys.iter().any(|required| required == key));
        let items = match value {
            Value::Null => continue,
            Value::Array(items) if items.is_empty() && is_required => {
                return Err(create_error("it is required, and an empty array has no flag"));
            }
            Value::Array(items) if !items.is_empty() => items,
            Value::Array(_) | Value::Bool(false) if default.is_null() || default == value => continue,
            Value::Array(_) | Value::Bool(false) => {
                return Err(create_error(&format!(
                    "{value} has no flag, and the tool's default is {default}"
                )));
            }
            value => std::slice::from_ref(value),
        };
        for item in items {
            flags.push(format!("--{key}"));
            match item {
                Value::Bool(true) => {}
                Value::Bool(false) | Value::Null => {
                    return Err(create_error(&format!("the array contains {item}")));
                }
                Value::String(text) => flags.push(text.clone()),
                json => flags.push(json.to_string()),
            }
        }
    }
    Ok(flags)
}

/// Keys other than [`SKILL_FLAGS`] are merged into the skill's arguments.
fn build_skill_flags(args: &Arguments) -> Result<Vec<String>> {
    let (mut flags, mut extra_args, mut args_json) = (Vec::new(), Map::new(), None);
    for (key, value) in args.iter().filter(|(_, value)| !value.is_null()) {
        match (key.trim_start_matches('-'), value) {
            (name, Value::String(text)) if SKILL_FLAGS.contains(&name) => {
                flags.push(format!("--{name}={text}"))
            }
            (name, _) if SKILL_FLAGS.contains(&name) => {
                return Err(Error::invalid(format!("args.{name} must be a string")));
            }
            ("args", Value::String(text)) => args_json = Some(text.clone()),
            ("args", value) => args_json = Some(value.to_string()),
            (key, value) => _ = extra_args.insert(key.into(), value.clone()),
        }
    }
    for name in REQUIRED_SKILL_FLAGS {
        if !flags.iter().any(|flag| flag.starts_with(&format!("--{name}="))) {
            return Err(Error::invalid(format!("args.{name} is required")));
        }
    }
    if !extra_args.is_empty() {
        let nested_args: Arguments = serde_json::from_str(args_json.as_deref().unwrap_or("{}"))
            .map_err(|_| Error::invalid("args.args must be an object when args has other keys"))?;
        extra_args.extend(nested_args);
        args_json = Some(Value::Object(extra_args).to_string());
    }
    flags.extend(args_json.map(|json| format!("--args={json}")));
    Ok(flags)
}
