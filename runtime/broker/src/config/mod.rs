//! `config.toml`.

mod file;
mod settings;

pub use self::file::{ConfigFile, ConfigUpdate};
pub use self::settings::Config;
