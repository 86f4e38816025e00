//! The want, which identifies the ability that a caller connects to.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::nesting::{MAX_DEPTH, is_too_deep};
use super::{Code, Error, Result};

pub const AGENT_ID: &str = "ohos.agentruntime.params.AgentId";
pub const CALLER_UID: &str = "ohos.aafwk.param.callerUid";
pub const CALLER_PID: &str = "ohos.aafwk.param.callerPid";
pub const CALLER_BUNDLE: &str = "ohos.aafwk.param.callerBundleName";
pub const CALLER_DEVICE: &str = "abilitykit.param.callerDeviceId";
pub const CLONE_INDEX: &str = "ohos.extra.param.key.appCloneIndex";
pub const USER_ID: &str = "ohos.extra.param.key.userId";

pub const MAX_CLONE_INDEX: u32 = 1000;
const MAX_WANT_BYTES: usize = 200 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Want {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bundle_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ability_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entities: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flags: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Map<String, Value>>,
}

impl Want {
    pub fn bundle(&self) -> &str {
        self.bundle_name.as_deref().unwrap_or_default()
    }

    pub fn ability(&self) -> &str {
        self.ability_name.as_deref().unwrap_or_default()
    }

    pub fn module(&self) -> Option<&str> {
        self.module_name.as_deref().filter(|name| !name.is_empty())
    }

    pub fn device(&self) -> Option<&str> {
        self.device_id.as_deref().filter(|name| !name.is_empty())
    }

    pub fn parameter(&self, key: &str) -> Option<&Value> {
        self.parameters.as_ref()?.get(key).filter(|value| !value.is_null())
    }

    pub fn set_parameter(&mut self, key: &str, value: impl Into<Value>) {
        self.parameters.get_or_insert_default().insert(key.to_owned(), value.into());
    }

    pub fn clone_index(&self) -> Result<u32> {
        let Some(value) = self.parameter(CLONE_INDEX) else { return Ok(0) };
        match value.as_u64() {
            Some(index) if index <= MAX_CLONE_INDEX.into() => Ok(index as u32),
            _ => Err(Code::InvalidClone.with_detail(format!("{value} is not from 0 to {MAX_CLONE_INDEX}"))),
        }
    }

    pub fn check_size(&self) -> Result<()> {
        if let Some((name, _)) = self.parameters.iter().flatten().find(|(_, value)| is_too_deep(value)) {
            return Err(Error::invalid(format!("the parameter {name:?} is nested over {MAX_DEPTH} deep")));
        }
        match serde_json::to_vec(self).map_or(0, |json| json.len()) {
            ..=MAX_WANT_BYTES => Ok(()),
            size => Err(Error::invalid(format!("the want is {size} bytes; the limit is {MAX_WANT_BYTES}"))),
        }
    }

    /// The want for `onDisconnect`: the names and the agent id, without the caller's data.
    pub fn strip_caller_data(&self) -> Want {
        let mut names = Want {
            device_id: self.device_id.clone(),
            bundle_name: self.bundle_name.clone(),
            module_name: self.module_name.clone(),
            ability_name: self.ability_name.clone(),
            ..Want::default()
        };
        if let Some(id) = self.parameter(AGENT_ID) {
            names.set_parameter(AGENT_ID, id.clone());
        }
        names
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ElementName {
    pub device_id: String,
    pub bundle_name: String,
    pub module_name: String,
    pub ability_name: String,
}
