//! Conversions of a want from and to C.

use std::ffi::c_char;

use super::args::{In, Text, Versioned};
use super::results::{Arena, View};
use crate::model::Result;
use crate::model::want::{self, ElementName, Want};

/// Identifies the ability to connect to. Any field may be NULL.
#[repr(C)]
pub struct ak_want {
    struct_size: usize,
    bundle_name: Text,
    ability_name: Text,
    module_name: Text,
    /// Another device's id.
    device_id: Text,
    action: Text,
    uri: Text,
    r#type: Text,
    /// A JSON object.
    parameters_json: Text,
    entities: In<Text>,
    entity_count: usize,
    flags: u32,
    /// Which clone of the app; 0 is the app itself.
    clone_index: u32,
}

// SAFETY: its fields are integers and raw pointers.
unsafe impl Versioned for ak_want {}

impl In<ak_want> {
    pub fn read(&self) -> Result<Want> {
        let c_struct = self.read_required("want")?;
        let entities = c_struct.entities.as_slice(c_struct.entity_count, "entities")?;
        let entities: Vec<_> =
            entities.iter().map(|entity| entity.read_required("an entity")).collect::<Result<_>>()?;
        let mut want = Want {
            device_id: c_struct.device_id.read_optional("device_id")?,
            bundle_name: c_struct.bundle_name.read_optional("bundle_name")?,
            module_name: c_struct.module_name.read_optional("module_name")?,
            ability_name: c_struct.ability_name.read_optional("ability_name")?,
            action: c_struct.action.read_optional("action")?,
            entities: Some(entities).filter(|entities| !entities.is_empty()),
            uri: c_struct.uri.read_optional("uri")?,
            r#type: c_struct.r#type.read_optional("type")?,
            flags: Some(c_struct.flags).filter(|flags| *flags != 0),
            parameters: c_struct.parameters_json.read_json("parameters_json")?,
        };
        if c_struct.clone_index != 0 {
            want.set_parameter(want::CLONE_INDEX, c_struct.clone_index);
        }
        Ok(want)
    }
}

/// A want as an ability receives it. Absent strings are NULL.
#[repr(C)]
pub struct ak_want_info {
    bundle_name: *const c_char,
    ability_name: *const c_char,
    agent_id: *const c_char,
    action: *const c_char,
    uri: *const c_char,
    /// The broker fills in these three; a caller cannot forge them. "" for a caller outside any bundle.
    caller_bundle_name: *const c_char,
    caller_uid: i64,
    caller_pid: i64,
    /// The whole want, with its parameters.
    json: *const c_char,
}

impl View for Want {
    type C = ak_want_info;

    fn into_view(self, arena: &mut Arena) -> ak_want_info {
        let text = |key| self.parameter(key).and_then(|value| value.as_str());
        let number = |key| self.parameter(key).and_then(|value| value.as_i64()).unwrap_or(-1);
        ak_want_info {
            bundle_name: arena.add_optional_string(self.bundle_name.as_ref()),
            ability_name: arena.add_optional_string(self.ability_name.as_ref()),
            agent_id: arena.add_optional_string(text(want::AGENT_ID)),
            action: arena.add_optional_string(self.action.as_ref()),
            uri: arena.add_optional_string(self.uri.as_ref()),
            caller_bundle_name: arena.add_optional_string(text(want::CALLER_BUNDLE)),
            caller_uid: number(want::CALLER_UID),
            caller_pid: number(want::CALLER_PID),
            json: arena.add_optional_string(serde_json::to_string(&self).ok()),
        }
    }
}

/// The full name of an ability.
#[repr(C)]
pub struct ak_element_name {
    device_id: *const c_char,
    bundle_name: *const c_char,
    module_name: *const c_char,
    ability_name: *const c_char,
}

impl View for ElementName {
    type C = ak_element_name;

    fn into_view(self, arena: &mut Arena) -> ak_element_name {
        ak_element_name {
            device_id: arena.add_string(self.device_id),
            bundle_name: arena.add_string(self.bundle_name),
            module_name: arena.add_string(self.module_name),
            ability_name: arena.add_string(self.ability_name),
        }
    }
}
