//! A broker with an empty state directory, so that tests neither see nor change the user's apps and data.

use std::sync::Arc;

use abilitykit::client::{Client, ClientOptions};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::discovery::get_user_state_directory;
use tempfile::TempDir;

use crate::service::stop_broker;

const CONFIG_FILE: &str = "config.toml";
/// The user's settings that decide how an app runs. The others would reach other devices or run an installer.
const INHERITED_KEYS: [&str; 5] = ["sandbox", "device_type", "commands", "agents", "skills"];
/// Ends the broker if this process is killed before it can do so.
const IDLE_TIMEOUT_MS: i64 = 10_000;

pub struct ScratchBroker {
    pub client: Arc<Client>,
    options: ClientOptions,
    _directory: TempDir,
}

impl ScratchBroker {
    pub fn new() -> Result<ScratchBroker> {
        let directory = TempDir::with_prefix("abilitykit-test-").or_internal("create a state directory")?;
        std::fs::write(directory.path().join(CONFIG_FILE), create_config()?.to_string())
            .or_internal("write the test broker's config.toml")?;
        let options = ClientOptions { home: Some(directory.path().into()), ..ClientOptions::default() };
        Ok(ScratchBroker { client: Client::open(options.clone())?, options, _directory: directory })
    }
}

impl Drop for ScratchBroker {
    fn drop(&mut self) {
        // Inside a sandbox this fails, and so has the install, with its cause.
        let _ = stop_broker(&self.options);
        self.client.close();
    }
}

fn create_config() -> Result<toml::Table> {
    let file = get_user_state_directory()?.join(CONFIG_FILE);
    let text = match std::fs::read_to_string(&file) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => String::new(),
        result => result.or_internal(format_args!("read {}", file.display()))?,
    };
    let mut config: toml::Table =
        text.parse().map_err(|cause| Error::invalid(format!("{}: {cause}", file.display())))?;
    config.retain(|key, _| INHERITED_KEYS.contains(&key));
    config
        .insert("broker".into(), toml::Table::from_iter([("idle_ms".into(), IDLE_TIMEOUT_MS.into())]).into());
    Ok(config)
}
