//! What an app declares. The store keeps these as JSON, so a change here is a change of its format.
//!
//! Paths are relative to the project.

use std::path::{Path, PathBuf};

use abilitykit::model::skill::{SkillDoc, Visibility};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub bundle_name: String,
    pub label: String,
    pub version_code: u32,
    pub version_name: String,
    pub modules: Vec<Module>,
    pub skills: Vec<Skill>,
    /// A directory of instruction-only skills, which have nothing to execute.
    pub plain: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Module {
    pub name: String,
    pub directory: PathBuf,
    /// The file of its AbilityStage.
    #[serde(default)]
    pub stage: Option<PathBuf>,
    pub device_types: Vec<String>,
    pub request_permissions: Vec<String>,
    pub abilities: Vec<Ability>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AbilityKind {
    Ui,
    Agent,
    Service,
    OtherExtension,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ability {
    pub name: String,
    pub kind: AbilityKind,
    pub label: String,
    pub description: String,
    /// `None` if the file does not exist.
    pub entry: Option<PathBuf>,
    /// Only a daemon serves it, so it has no `entry`.
    #[serde(default)]
    pub is_daemon: bool,
    pub exported: bool,
    pub permissions: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Skill {
    pub name: String,
    pub module: String,
    pub ability: String,
    pub directory: PathBuf,
    pub entries: Vec<PathBuf>,
    /// `entries` as the manifest spells them.
    pub src_entries: Vec<String>,
    pub version: String,
    pub permissions: Vec<String>,
    pub visibility: Visibility,
    pub doc: SkillDoc,
}

/// The runtime that executes an entry file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Runtime {
    Engine,
    Node,
    Executable(PathBuf),
}

impl Runtime {
    pub fn of(entry: &Path) -> Runtime {
        match entry.extension().and_then(|extension| extension.to_str()) {
            Some("ets" | "ts") => Runtime::Engine,
            Some("js" | "mjs" | "cjs") => Runtime::Node,
            _ => Runtime::Executable(entry.to_owned()),
        }
    }
}

impl Module {
    pub(crate) fn get_main_directory(&self) -> PathBuf {
        self.directory.join("src/main")
    }
}

impl Manifest {
    pub fn requested_permissions(&self) -> impl Iterator<Item = &String> {
        self.modules.iter().flat_map(|module| &module.request_permissions)
    }

    pub fn abilities(&self) -> impl Iterator<Item = (&Module, &Ability)> {
        self.modules.iter().flat_map(|module| module.abilities.iter().map(move |ability| (module, ability)))
    }

    pub fn requires_node(&self) -> bool {
        self.abilities().any(|(_, ability)| ability.entry.as_deref().map(Runtime::of) == Some(Runtime::Node))
    }

    /// The module index and the ability index of each extension ability with this `name`.
    pub fn extensions(&self, module: Option<&str>, name: &str) -> impl Iterator<Item = (usize, usize)> {
        let modules = self
            .modules
            .iter()
            .enumerate()
            .filter(move |(_, candidate)| module.is_none_or(|name| candidate.name == name));
        let is_named = move |ability: &Ability| ability.kind != AbilityKind::Ui && ability.name == name;
        modules.filter_map(move |(index, module)| Some((index, module.abilities.iter().position(is_named)?)))
    }
}
