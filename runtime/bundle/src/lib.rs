//! Reads app projects as DevEco lays them out, and directories of instruction-only Agent Skills.
//!
//! Reading fails only if nothing is left to install. Any other error becomes a diagnostic with its file and
//! position, and the invalid part is skipped.

mod app;
mod cards;
mod document;
mod layout;
mod loader;
mod manifest;
mod permission;
mod plain;
mod project;
pub mod skill_md;
mod skills;
mod skipped_skills;
pub mod spelling;
mod test_suites;

pub use document::{Document, Node, Source, read_text};
pub use layout::{MODULE_MANIFEST, is_ignored, is_skill_name, is_valid_name, list_modules};
pub use manifest::{Ability, AbilityKind, Manifest, Module, Runtime, Skill};
pub use permission::parse_permission;
pub use project::Project;
pub use test_suites::{TEST_RUNNER_NAME, TestSuite};
