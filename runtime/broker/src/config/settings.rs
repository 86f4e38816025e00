//! The keys of `config.toml`, and their defaults.

use std::time::Duration;

use abilitykit::model::policy::{Level, Policy};
use abilitykit::model::remote::Settings;
use abilitykit::model::well_known_paths;
use abilitykit_sandbox::User;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::mode::Mode;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Absent: the strongest level that the machine has.
    pub sandbox: Option<Level>,
    device_type: Option<DeviceType>,
    pub broker: BrokerSettings,
    pub commands: Commands,
    pub changes: Changes,
    pub agents: Agents,
    pub skills: Skills,
    pub install: Install,
    pub system: System,
    #[serde(deserialize_with = "parse_remote")]
    pub remote: Option<Settings>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum DeviceType {
    Pc,
    #[serde(rename = "2in1")]
    TwoInOne,
    Phone,
    Tablet,
    Tv,
    Wearable,
    Car,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(transparent)]
pub struct Millis(u32);

impl Millis {
    pub fn to_duration(self) -> Duration {
        Duration::from_millis(self.0.into())
    }
}

/// Defines a table whose keys each have a default.
macro_rules! define_table {
    ($name:ident { $($(#[$attribute:meta])* $key:ident: $kind:ty = $default:expr,)* }) => {
        #[derive(Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $key: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                $name { $($key: $default,)* }
            }
        }
    };
}

define_table! {
    BrokerSettings {
        idle_ms: Millis = Millis(900_000),
        max_landlock_abi: Option<u32> = None,
    }
}

define_table! {
    Commands {
        max_running: usize = 64,
        #[serde(deserialize_with = "parse_policy")]
        default: Option<Policy> = None,
        #[serde(deserialize_with = "parse_ceiling")]
        ceiling: Option<Policy> = None,
        dns_server: Option<std::net::SocketAddr> = None,
    }
}

define_table! {
    Changes {
        max_file_mb: u32 = 512,
        max_store_mb: u32 = 4096,
        max_age_days: u16 = 14,
    }
}

define_table! {
    Agents {
        max_connections: usize = 5,
        load_timeout_ms: Millis = Millis(10_000),
        connect_timeout_ms: Millis = Millis(10_000),
        disconnect_timeout_ms: Millis = Millis(1000),
        idle_ms: Millis = Millis(3000),
    }
}

define_table! {
    Skills {
        memory_mb: u32 = 256,
        idle_ms: Millis = Millis(30_000),
    }
}

define_table! {
    Install {
        on_demand: Vec<String> = Vec::new(),
        timeout_ms: Millis = Millis(40_000),
    }
}

define_table! {
    System {
        app_uid: std::num::NonZeroU32 = std::num::NonZeroU32::new(65_534).expect("it is not 0"),
        max_clients: usize = 256,
        max_connections: usize = 1024,
        max_commands: usize = 128,
        max_processes: u32 = 4096,
        max_queued_mb: usize = 128,
        max_descriptors: usize = 4096,
    }
}

fn parse_policy<'de, D: Deserializer<'de>>(table: D) -> Result<Option<Policy>, D::Error> {
    let policy = Policy::from_value(&Deserialize::deserialize(table)?);
    policy.map(Some).map_err(|error| serde::de::Error::custom(error.detail))
}

/// `write = []` means that nothing may be written, whereas a ceiling without the key allows `workDir`.
fn parse_ceiling<'de, D: Deserializer<'de>>(table: D) -> Result<Option<Policy>, D::Error> {
    let mut table = Value::deserialize(table)?;
    if let Some(Value::Array(directories)) = table.get_mut("write") {
        directories.push(well_known_paths::EMPTY_WRITE_LIST_SENTINEL.into());
    }
    parse_policy(table).map_err(serde::de::Error::custom)
}

fn parse_remote<'de, D: Deserializer<'de>>(table: D) -> Result<Option<Settings>, D::Error> {
    let settings = Settings::deserialize(table)?;
    settings.check().map(|()| Some(settings)).map_err(|error| serde::de::Error::custom(error.detail))
}

impl Config {
    /// Under a system broker, apps run as `system.app_uid` and never as root.
    pub fn get_app_user(&self, mode: Mode) -> Option<User> {
        let id = self.system.app_uid.get();
        (mode == Mode::System).then(|| User { uid: id, gid: id, groups: Vec::new() })
    }

    pub fn has_commands(&self) -> bool {
        matches!(self.device_type, None | Some(DeviceType::Pc | DeviceType::TwoInOne))
    }
}
