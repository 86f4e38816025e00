//! Validates a model's arguments for a skill's function, and assigns each the position that its schema implies.
//!
//! A script gets its arguments by position: `argN` keys first, then named keys in sorted order. Without the schema,
//! an omitted or unknown key would shift the others.

use std::collections::BTreeMap;

use abilitykit::model::skill_args::{MAX_ARGUMENTS, parse_argument_number};
use abilitykit::model::{Error, Result};
use abilitykit_cli::validate::find_schema_violation;
use serde_json::{Map, Value};

pub const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Bounds the search of a schema that refers to itself.
const MAX_BRANCHES: usize = 256;

pub struct Parameters<'a> {
    schema: &'a Value,
    /// The schema, and those that it combines or refers to.
    branches: Vec<&'a Value>,
    /// Of all branches, in the documented order.
    pub properties: Map<String, Value>,
}

impl<'a> Parameters<'a> {
    pub fn new(schema: &'a Value) -> Parameters<'a> {
        let (mut branches, mut properties) = (vec![schema], Map::new());
        for index in 0..MAX_BRANCHES {
            let Some(&branch) = branches.get(index) else { break };
            branches.extend(COMBINATORS.iter().filter_map(|keyword| branch[keyword].as_array()).flatten());
            branches.extend(resolve_reference(schema, branch));
            for (name, property) in branch["properties"].as_object().into_iter().flatten() {
                let merged = properties.entry(name).or_insert_with(|| property.clone());
                // The root's definition holds for every branch, but one branch's does not hold for another.
                if schema["properties"].get(name).is_none() && merged != property {
                    *merged = serde_json::json!({ "anyOf": [merged.take(), property] });
                }
            }
        }
        Parameters { schema, branches, properties }
    }

    pub fn describes_object(&self) -> bool {
        self.schema["type"] == "object" || self.lists_properties()
    }

    pub fn is_required(&self, name: &str) -> bool {
        self.list_required().any(|required| required == name)
    }

    pub fn list_documented_order(&self) -> Vec<&str> {
        self.properties.keys().map(String::as_str).collect()
    }

    pub fn list_script_order(&self) -> Vec<&str> {
        self.assign_positions().into_values().collect()
    }

    /// The keys other than `argN`, sorted.
    pub fn list_named_keys(&self) -> Vec<&str> {
        let mut names = self.list_documented_order();
        names.retain(|name| parse_argument_number(name).is_none());
        names.sort_unstable();
        names
    }

    /// Returns the value for `--args`, in which each key of an object is `argN`.
    pub fn bind_arguments(&self, arguments: Option<Value>) -> Result<Option<Value>> {
        if !self.describes_object() {
            let arguments = arguments.map(|value| self.coerce_value(self.schema, value));
            return arguments.map(|value| self.validate_value(&value).map(|()| value)).transpose();
        }
        let positions = self.assign_positions();
        let name_items = |items: Vec<Value>| {
            let get_key = |number| positions.get(&number).map_or(format!("arg{number}"), |key| (*key).into());
            (1..).map(get_key).zip(items).collect()
        };
        let mut arguments: Map<_, _> = match arguments {
            None => Map::new(),
            Some(Value::Object(arguments)) => arguments,
            Some(Value::Array(items)) => name_items(items),
            Some(value) => name_items(vec![value]),
        };
        if arguments.len() > MAX_ARGUMENTS {
            return Err(Error::invalid(format!("args has more than {MAX_ARGUMENTS} arguments")));
        }
        // A script gets an empty string for null, as for an omitted argument.
        let is_nullable = |key: &str| self.properties.get(key).is_some_and(|it| self.has_type(it, "null"));
        arguments.retain(|key, value| !value.is_null() || is_nullable(key));
        self.check_keys(&arguments)?;
        for (key, value) in &mut arguments {
            *value = self.coerce_value(self.properties.get(key).unwrap_or(&Value::Null), value.take());
        }
        // Clients send an empty string for an optional value that the model has not set.
        let is_set = |(key, value): &(String, Value)| value != "" || self.is_required(key);
        self.validate_value(&arguments.clone().into_iter().filter(is_set).collect())?;

        let mut bound = Map::new();
        for (number, key) in &positions {
            bound.extend(arguments.remove(*key).map(|value| (format!("arg{number}"), value)));
        }
        // The keys that the schema allows without listing them follow all that it lists.
        let numbers = arguments.keys().filter_map(|key| parse_argument_number(key));
        let mut last_number = numbers.chain(positions.into_keys()).max().unwrap_or(0);
        arguments.sort_keys();
        for (key, value) in arguments {
            let number = parse_argument_number(&key).unwrap_or_else(|| {
                last_number = last_number.saturating_add(1);
                last_number
            });
            bound.insert(format!("arg{number}"), value);
        }
        Ok(Some(bound.into()))
    }

    fn lists_properties(&self) -> bool {
        self.branches.iter().any(|branch| branch["properties"].is_object())
    }

    fn list_required(&self) -> impl Iterator<Item = &str> {
        self.schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// Each key by its position, which starts at 1.
    fn assign_positions(&self) -> BTreeMap<usize, &str> {
        let keys = self.list_documented_order().into_iter();
        let mut positions: BTreeMap<_, _> =
            keys.filter_map(|key| Some((parse_argument_number(key)?.min(MAX_ARGUMENTS + 1), key))).collect();
        let last_number = positions.keys().next_back().copied().unwrap_or(0);
        positions.extend((last_number + 1..).zip(self.list_named_keys()));
        positions
    }

    /// Unlike in JSON Schema, a key that is not listed is refused unless the schema allows it explicitly.
    fn check_keys(&self, arguments: &Map<String, Value>) -> Result<()> {
        if let Some(name) = self.list_required().find(|name| !arguments.contains_key(*name)) {
            return Err(Error::invalid(format!("{name} is required")));
        }
        let allows_unlisted = !self.lists_properties()
            || self.schema.get("patternProperties").is_some()
            || self.schema.get("additionalProperties").is_some_and(|schema| schema != false);
        // An unlisted `argN` would take the position of a named key.
        let has_named_keys = !self.list_named_keys().is_empty();
        let is_allowed = |key: &str| {
            self.properties.contains_key(key)
                || self.is_required(key)
                || (allows_unlisted && !(has_named_keys && parse_argument_number(key).is_some()))
        };
        let Some(key) = arguments.keys().find(|key| !is_allowed(key)) else { return Ok(()) };
        let expected =
            if self.properties.is_empty() { "none".into() } else { self.list_script_order().join(", ") };
        Err(Error::invalid(format!("{key:?} is not an argument of this function, which takes {expected}")))
    }

    fn validate_value(&self, value: &Value) -> Result<()> {
        find_schema_violation(self.schema, value).map_or(Ok(()), |violation| {
            Err(Error::invalid(format!("the arguments do not match the schema: {violation}")))
        })
    }

    fn has_type(&self, schema: &Value, name: &str) -> bool {
        let types = &resolve_reference(self.schema, schema).unwrap_or(schema)["type"];
        types == name || types.as_array().is_some_and(|types| types.iter().any(|candidate| candidate == name))
    }

    /// A script gets text, so `3` and `"3"` are the same argument to it, whichever of them `schema` describes.
    fn coerce_value(&self, schema: &Value, value: Value) -> Value {
        let has_type = |name| self.has_type(schema, name);
        let is_accepted = |value: &Value| match value {
            Value::Number(number) => has_type("number") || (has_type("integer") && !number.is_f64()),
            Value::Bool(_) => has_type("boolean"),
            Value::Array(_) => has_type("array"),
            Value::Object(_) => has_type("object"),
            Value::Null | Value::String(_) => false,
        };
        match &value {
            Value::Null => value,
            Value::String(_) if has_type("string") => value,
            Value::String(text) => serde_json::from_str(text).ok().filter(is_accepted).unwrap_or(value),
            _ if is_accepted(&value) => value,
            // `30.0` is an integer in JSON Schema, and the script expects the text `30`.
            Value::Number(number) if has_type("integer") => number
                .as_f64()
                .and_then(|float| float.to_string().parse::<i64>().ok())
                .map_or(value, Value::from),
            _ if has_type("string") => value.to_string().into(),
            _ => value,
        }
    }
}

fn resolve_reference<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}
