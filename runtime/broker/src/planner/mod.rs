//! Turns a caller and its request into a sandbox specification. Every decision about paths is made here.

mod app;
mod builder;
mod ceiling;
mod command;
mod environment;
mod git_filter;
mod inputs;
mod network;
mod private_directories;
mod private_view;
mod project;
mod secrets;
mod settings;
mod skills;
mod system_files;
#[cfg(test)]
mod tests;
mod toolchains;

pub use self::app::{create_data_directory, plan_gateway, plan_host};
pub use self::command::plan_command;
pub use self::environment::SYSTEM_PATH;
pub use self::inputs::{CachedSandboxSpec, PlanInputs, SandboxKey};
pub use self::private_directories::{CleanScope, get_short_link, list_project_directories};
