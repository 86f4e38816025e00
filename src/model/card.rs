//! Agent cards. A card remains the JSON that its author wrote; this module validates it.

use std::cmp::Ordering;

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::nesting::{MAX_DEPTH, is_too_deep};
use super::{Code, Error, Result};

pub const MAX_CARDS_PER_BUNDLE: usize = 1000;
const MAX_CARD_BYTES: usize = 1 << 20;
const MAX_ITEMS: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::FromRepr)]
#[repr(u32)]
pub enum CardType {
    #[default]
    App = 0,
    AtomicService = 1,
    LowCode = 2,
}

/// A card that has passed [`Card::from_api`] or [`Card::from_package`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Card(Value);

/// The validation error of one field.
#[derive(Clone, Debug, PartialEq)]
pub struct ValidationError {
    /// A JSON pointer into the card.
    pub field: String,
    pub problem: String,
}

impl ValidationError {
    fn new(field: &str, problem: impl Into<String>) -> Self {
        ValidationError { field: field.to_owned(), problem: problem.into() }
    }
}

impl std::fmt::Display for ValidationError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.field.strip_prefix('/') {
            Some(field) => write!(out, "card field '{}' {}", field.replace('/', "."), self.problem),
            None => write!(out, "the card {}", self.problem),
        }
    }
}

impl Card {
    /// Rejects any schema violation. Empty lists are left to [`Card::require_lists`], which OpenHarmony runs
    /// after the permission check.
    pub fn from_api(mut card: Value) -> Result<Card> {
        let mut validator = Validator { dropped: None };
        validator.validate_card(&mut card).map_err(|error| Error::invalid(error.to_string()))?;
        Ok(Card(card))
    }

    /// Removes invalid optional fields, recording each in `dropped`. If the card is rejected, its other errors
    /// are recorded there too.
    pub fn from_package(
        mut card: Value,
        dropped: &mut Vec<ValidationError>,
    ) -> Result<Card, ValidationError> {
        Validator { dropped: Some(dropped) }.validate_card(&mut card)?;
        Ok(Card(card))
    }

    pub fn require_lists(&self) -> Result<()> {
        let is_empty = |name: &&str| self.0[name].as_array().is_none_or(Vec::is_empty);
        match ["skills", "defaultInputModes", "defaultOutputModes"].into_iter().find(is_empty) {
            Some(name) => Err(Error::invalid(format!("card field '{name}' needs at least one item"))),
            None => Ok(()),
        }
    }

    fn get_string(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn agent_id(&self) -> &str {
        self.get_string("/agentId")
    }

    pub fn version(&self) -> &str {
        self.get_string("/version")
    }

    pub fn bundle_name(&self) -> &str {
        self.get_string("/appInfo/bundleName")
    }

    pub fn module_name(&self) -> Option<&str> {
        Some(self.get_string("/appInfo/moduleName")).filter(|name| !name.is_empty())
    }

    pub fn ability_name(&self) -> &str {
        self.get_string("/appInfo/abilityName")
    }

    pub fn card_type(&self) -> CardType {
        self.0["type"].as_u64().and_then(|number| CardType::from_repr(number as u32)).unwrap_or_default()
    }

    pub fn as_value(&self) -> &Value {
        &self.0
    }

    pub fn require_semver(&self) -> Result<()> {
        let invalid = || {
            Code::CardVersionInvalid
                .with_detail(format!("{:?} is not MAJOR.MINOR.PATCH[-pre][+build]", self.version()))
        };
        parse_version(self.version()).map(drop).ok_or_else(invalid)
    }

    /// SemVer precedence, or `None` if either version is invalid.
    pub fn compare_version(&self, other: &Card) -> Option<Ordering> {
        let (version, other_version) = (parse_version(self.version())?, parse_version(other.version())?);
        Some(version.0.cmp(&other_version.0).then(version.1.cmp_precedence(&other_version.1)))
    }
}

/// Returns the major, minor and patch numbers, and the remainder. SemVer does not bound the numbers, whereas
/// the `semver` crate limits them to 64 bits.
fn parse_version(text: &str) -> Option<([u128; 3], Version)> {
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let number = |digits: &str| digits.parse::<u128>().ok().filter(|number| number.to_string() == digits);
    let numbers = core.split('.').map(number).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some((numbers, Version::parse(&format!("0.0.0{rest}")).ok()?))
}

/// Lengths are in UTF-8 bytes.
enum FieldType {
    Text(usize),
    JsonText(usize),
    Flag,
    Object(&'static [Field]),
    List(&'static FieldType, MinItems),
    Type,
}

#[derive(PartialEq)]
enum MinItems {
    Zero,
    /// An empty list is rejected, but for the API only after the permission check.
    OneAfterAuthorization,
    One,
}

struct Field {
    name: &'static str,
    field_type: FieldType,
    required: bool,
}

const fn required(name: &'static str, field_type: FieldType) -> Field {
    Field { name, field_type, required: true }
}

const fn optional(name: &'static str, field_type: FieldType) -> Field {
    Field { name, field_type, required: false }
}

use FieldType::{Flag, JsonText, List, Object, Text};

const CARD: &[Field] = &[
    required("agentId", Text(64)),
    required("name", Text(64)),
    required("description", Text(512)),
    required("version", Text(32)),
    required("category", Text(64)),
    required("iconUrl", Text(512)),
    required("defaultInputModes", List(&Text(32), MinItems::OneAfterAuthorization)),
    required("defaultOutputModes", List(&Text(32), MinItems::OneAfterAuthorization)),
    required("skills", List(&Object(SKILL), MinItems::OneAfterAuthorization)),
    required("appInfo", Object(APP_INFO)),
    optional("provider", Object(&[required("organization", Text(128)), required("url", Text(512))])),
    optional("capabilities", Object(CAPABILITIES)),
    optional("documentationUrl", Text(512)),
    optional("extension", JsonText(5120)),
    required("type", FieldType::Type),
];

const SKILL: &[Field] = &[
    required("id", Text(64)),
    required("name", Text(128)),
    required("description", Text(512)),
    required("tags", List(&Text(32), MinItems::One)),
    optional("examples", List(&Text(256), MinItems::Zero)),
    optional("inputModes", List(&Text(32), MinItems::Zero)),
    optional("outputModes", List(&Text(32), MinItems::Zero)),
    optional("extension", JsonText(1024)),
];

const CAPABILITIES: &[Field] = &[
    optional("streaming", Flag),
    optional("pushNotifications", Flag),
    optional("stateTransitionHistory", Flag),
    optional("extendedAgentCard", Flag),
    optional("extension", JsonText(2048)),
];

const APP_INFO: &[Field] = &[
    required("bundleName", Text(128)),
    required("abilityName", Text(128)),
    optional("moduleName", Text(128)),
    optional("deviceTypes", List(&Text(32), MinItems::Zero)),
    optional("minAppVersion", Text(32)),
];

/// Validates a card against the tables above. With `dropped`, it removes invalid optional fields instead of
/// failing.
struct Validator<'a> {
    dropped: Option<&'a mut Vec<ValidationError>>,
}

impl Validator<'_> {
    fn validate_card(&mut self, card: &mut Value) -> Result<(), ValidationError> {
        if let Some(fields) = card.as_object_mut()
            && fields.get("type").is_none_or(Value::is_null)
        {
            fields.insert("type".into(), (CardType::App as u32).into());
        }
        self.validate_value(card, &Object(CARD), "")?;
        match card.to_string().len() {
            _ if is_too_deep(card) => {
                Err(ValidationError::new("", format!("is nested over {MAX_DEPTH} deep")))
            }
            ..=MAX_CARD_BYTES => Ok(()),
            size => Err(ValidationError::new("", format!("is {size} bytes; the limit is {MAX_CARD_BYTES}"))),
        }
    }

    fn record_or_return_error(&mut self, error: ValidationError) -> Result<(), ValidationError> {
        let Some(dropped) = &mut self.dropped else { return Err(error) };
        dropped.push(error);
        Ok(())
    }

    fn validate_value(
        &mut self,
        value: &mut Value,
        field_type: &FieldType,
        pointer: &str,
    ) -> Result<(), ValidationError> {
        let reject = |problem: &str| Err(ValidationError::new(pointer, problem));
        match (field_type, value) {
            (Text(max_bytes) | JsonText(max_bytes), Value::String(text)) => match text.len() {
                0 => reject("must not be empty"),
                size if size > *max_bytes => reject(&format!("is {size} bytes; shorten it to {max_bytes}")),
                _ if matches!(field_type, JsonText(_)) && serde_json::from_str::<Value>(text).is_err() => {
                    reject("must hold JSON text")
                }
                _ => Ok(()),
            },
            (Text(_) | JsonText(_), _) => reject("must be a string"),
            (Flag, Value::Bool(_)) => Ok(()),
            (Flag, _) => reject("must be true or false"),
            (Object(fields), Value::Object(object)) => self.validate_object(object, fields, pointer),
            (Object(_), _) => reject("must be an object"),
            (List(item, count), Value::Array(items)) => self.validate_list(items, item, count, pointer),
            (List(..), _) => reject("must be an array"),
            (FieldType::Type, value) => {
                let by_name = ["APP", "ATOMIC_SERVICE", "LOW_CODE"].iter().position(|name| value == name);
                match (value.as_u64(), by_name) {
                    (Some(0..=2), _) => {}
                    (_, Some(number)) if self.dropped.is_some() => *value = number.into(),
                    _ => return reject("must be 0 (APP), 1 (ATOMIC_SERVICE) or 2 (LOW_CODE)"),
                }
                Ok(())
            }
        }
    }

    fn validate_object(
        &mut self,
        object: &mut Map<String, Value>,
        fields: &[Field],
        pointer: &str,
    ) -> Result<(), ValidationError> {
        let mut first_error = None;
        for field in fields {
            let pointer = format!("{pointer}/{}", field.name);
            let checked = match object.get_mut(field.name) {
                None | Some(Value::Null) if field.required => {
                    Err(ValidationError::new(&pointer, "is missing; add it"))
                }
                None | Some(Value::Null) => {
                    object.shift_remove(field.name);
                    Ok(())
                }
                Some(value) => self.validate_value(value, &field.field_type, &pointer),
            };
            match checked {
                Err(error) if !field.required => {
                    self.record_or_return_error(error)?;
                    object.shift_remove(field.name);
                }
                Err(error) if first_error.is_none() && self.dropped.is_some() => first_error = Some(error),
                Err(error) => self.record_or_return_error(error)?,
                Ok(()) => {}
            }
        }
        first_error.map_or(Ok(()), Err)
    }

    fn validate_list(
        &mut self,
        items: &mut Vec<Value>,
        field_type: &FieldType,
        count: &MinItems,
        pointer: &str,
    ) -> Result<(), ValidationError> {
        if items.len() > MAX_ITEMS {
            return Err(ValidationError::new(
                pointer,
                format!("has {} items; the limit is {MAX_ITEMS}", items.len()),
            ));
        }
        for (index, mut item) in std::mem::take(items).into_iter().enumerate() {
            match self.validate_value(&mut item, field_type, &format!("{pointer}/{index}")) {
                Ok(()) => items.push(item),
                Err(error) => self.record_or_return_error(error)?,
            }
        }
        let requires_item =
            *count == MinItems::One || (*count == MinItems::OneAfterAuthorization && self.dropped.is_some());
        if requires_item && items.is_empty() {
            return Err(ValidationError::new(pointer, "needs at least one valid item"));
        }
        Ok(())
    }
}
