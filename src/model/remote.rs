//! Remote devices: the `[remote]` table, and the requests between devices.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::want::Want;
use super::{Error, Result};

/// Holds the [`Settings`] for the gateway, as JSON.
pub const SETTINGS_VARIABLE: &str = "ABILITYKIT_REMOTE";
/// The descriptor that a device returns for a LOW_CODE agent.
pub const LOW_CODE_DESCRIPTOR: &str = "LOW_CODE";
const MAX_DEVICE_ID_BYTES: usize = 64;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub server: String,
    pub device: String,
    pub user: Option<String>,
    pub password: Option<String>,
    /// A NATS `.creds` file.
    pub credentials: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// The bundles that each peer may reach.
    #[serde(default)]
    pub serve: BTreeMap<String, Vec<String>>,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        if !["nats://", "tls://"].iter().any(|scheme| self.server.starts_with(scheme)) {
            return Err(Error::invalid("remote.server must be a nats:// or tls:// URL"));
        }
        if let Some(relative) = self.files().find(|file| file.is_relative()) {
            return Err(Error::invalid(format!(
                "{} in [remote] must be an absolute path",
                relative.display()
            )));
        }
        self.serve.keys().chain([&self.device]).try_for_each(|id| check_device_id(id))
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.credentials, &self.ca, &self.cert, &self.key].into_iter().flatten()
    }

    pub fn serves(&self, peer: &str, bundle: &str) -> bool {
        self.serve.get(peer).is_some_and(|bundles| bundles.iter().any(|served| served == bundle))
    }
}

/// An id becomes one token of a NATS subject, where dots, spaces and wildcards would be syntax.
pub fn check_device_id(id: &str) -> Result<()> {
    let is_valid = id.len() <= MAX_DEVICE_ID_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    is_valid.then_some(()).ok_or_else(|| {
        Error::invalid(format!(
            "the device id {id:?} must be 1 to {MAX_DEVICE_ID_BYTES} letters and digits, with - and _ between"
        ))
    })
}

/// The requests that another device can make.
#[derive(Serialize, Deserialize)]
pub enum Opening {
    Agent { want: Want, agent_id: String },
    Service(Want),
    Cards,
}
