//! The tool configs in `tools/`, read again whenever one has changed.

use std::collections::BTreeMap;
use std::rc::Rc;

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit::model::skill::SCRIPT_TOOL;
use abilitykit::model::{Code, Result};
use abilitykit_bundle::{Document, Node};
use abilitykit_sandbox::StatSnapshot;
use serde_json::{Value, json};

use super::tool_args::ToolCommand;
use crate::state_directory::StateDirectory;

#[derive(Default)]
pub struct ToolDefinitions {
    by_name: BTreeMap<String, Tool>,
    /// Why files were skipped.
    pub diagnostics: Vec<Diagnostic>,
    snapshot: Option<StatSnapshot>,
}

pub struct Tool {
    pub info: Value,
    /// By subcommand, where "" is the tool itself.
    commands: BTreeMap<String, Rc<ToolCommand>>,
}

impl ToolDefinitions {
    pub fn refresh(&mut self, state_directory: &StateDirectory) -> &ToolDefinitions {
        if self.snapshot.as_ref().is_some_and(StatSnapshot::is_current) {
            return self;
        }
        let (directory, mut snapshot) = (state_directory.tools_path(), StatSnapshot::default());
        snapshot.add_directory_entries(&directory);
        let mut files: Vec<_> =
            directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        files.sort();

        *self = ToolDefinitions::default();
        self.by_name.insert(SCRIPT_TOOL.into(), create_script_tool(state_directory));
        for file in files {
            snapshot.add(&file);
            let added = Document::read(&directory, &file).and_then(|document| {
                match document.ambiguities(Severity::Error).next() {
                    Some(diagnostic) => Err(diagnostic),
                    None => self.add_tool(&document.root()),
                }
            });
            self.diagnostics.extend(added.err());
        }
        self.snapshot = Some(snapshot);
        self
    }

    fn add_tool(&mut self, config: &Node) -> Result<(), Diagnostic> {
        let name = config.get("name").text()?;
        if !["ohos-", "hms-"]
            .iter()
            .any(|prefix| name.strip_prefix(prefix).is_some_and(|rest| (1..=32).contains(&rest.len())))
        {
            return Err(config.get("name").must("be ohos- or hms- and then 1 to 32 bytes"));
        }
        if self.by_name.contains_key(name) {
            return Err(config.get("name").must("differ from every other tool's"));
        }
        let executable = config.get("executablePath").text()?;
        if !executable.starts_with('/') {
            return Err(config.get("executablePath").must("be an absolute path"));
        }
        let mut tool = Tool {
            info: json!({ "name": name, "version": config.get("version").text()?, "executablePath": executable }),
            commands: BTreeMap::new(),
        };
        let common_keys = tool.add_command(executable, "", config)?;
        let (has_subcommands, listed) = (config.get("hasSubCommand").flag()?, config.get("subcommands"));
        let mut subcommands = serde_json::Map::new();
        if has_subcommands {
            let names = listed
                .value
                .as_object()
                .filter(|subcommands| !subcommands.is_empty())
                .ok_or_else(|| listed.must("list the subcommands"))?;
            for name in names.keys() {
                subcommands.insert(name.clone(), tool.add_command(executable, name, &listed.get(name))?);
            }
        }
        common_keys.as_object().into_iter().flatten().for_each(|(key, value)| tool.info[key] = value.clone());
        tool.info["hasSubCommand"] = has_subcommands.into();
        tool.info["isLockScreenExecutionAllowed"] = config.get("isLockScreenExecutionAllowed").flag()?.into();
        tool.info["subcommands"] = subcommands.into();
        self.by_name.insert(name.into(), tool);
        Ok(())
    }

    pub fn require_tool(&self, name: &str) -> Result<&Tool> {
        self.by_name.get(name).ok_or_else(|| {
            let skipped = match &self.diagnostics[..] {
                [] => String::new(),
                [diagnostic] => format!("; a config was skipped: {diagnostic}"),
                diagnostics => {
                    format!("; {} configs were skipped, and `abilitykit doctor` says why", diagnostics.len())
                }
            };
            Code::ToolNotFound.with_detail(format!("there is no tool {name:?}{skipped}"))
        })
    }

    pub fn list_infos(&self) -> Vec<&Value> {
        self.by_name.values().map(|tool| &tool.info).collect()
    }

    pub fn list_summaries(&self) -> Vec<Value> {
        let summarize = |info: &Value| json!({ "name": info["name"], "version": info["version"], "description": info["description"] });
        self.list_infos().into_iter().map(summarize).collect()
    }
}

impl Tool {
    pub fn require_command(&self, subcommand: &str) -> Result<Rc<ToolCommand>> {
        let create_error = || {
            Code::ToolNotFound.with_detail(format!("{} has no subcommand {subcommand:?}", self.info["name"]))
        };
        self.commands.get(subcommand).cloned().ok_or_else(create_error)
    }

    /// Reads the keys that a tool and a subcommand both have, and returns them with the absent ones filled in.
    fn add_command(
        &mut self,
        executable: &str,
        subcommand: &str,
        config: &Node,
    ) -> Result<Value, Diagnostic> {
        let read_object = |key: &str, is_required: bool| match config.get(key) {
            node if node.value.is_object() => Ok(node.value.clone()),
            node if node.value.is_null() && !is_required => Ok(json!({})),
            node => Err(node.must("be an object")),
        };
        let (permissions, schema) = (config.get("requirePermissions"), read_object("inputSchema", true)?);
        if permissions.value.is_null() {
            return Err(permissions.must("be an array, which may be empty"));
        }
        let validator = jsonschema::validator_for(&schema)
            .map_err(|cause| config.get("inputSchema").must(&format!("be a JSON Schema: {cause}")))?;
        let info = json!({
            "description": config.get("description").text()?,
            "requirePermissions": permissions.texts()?,
            "inputSchema": schema,
            "outputSchema": read_object("outputSchema", true)?,
            "eventTypes": config.get("eventTypes").texts()?,
            "eventSchemas": read_object("eventSchemas", false)?,
        });
        let argv_prefix =
            [executable, subcommand].into_iter().filter(|part| !part.is_empty()).map(Into::into).collect();
        self.commands.insert(
            subcommand.into(),
            Rc::new(ToolCommand::new(argv_prefix, permissions.texts()?, Some((schema, validator)))),
        );
        Ok(info)
    }
}

fn create_script_tool(state_directory: &StateDirectory) -> Tool {
    let executable = state_directory.runtime_dir.join(SCRIPT_TOOL).display().to_string();
    let string_schema = json!({ "type": "string" });
    let info = json!({
        "name": SCRIPT_TOOL,
        "version": abilitykit::VERSION,
        "executablePath": executable,
        "description": "Calls a function of an app's Skill, and prints its result as JSON.",
        "requirePermissions": [],
        "inputSchema": {
            "type": "object",
            "properties": {
                "skillName": string_schema, "functionName": string_schema, "scriptPath": string_schema, "bundleName": string_schema, "moduleName": string_schema,
                "args": { "type": ["object", "array", "string"] },
            },
            "required": ["skillName", "functionName"],
        },
        "outputSchema": { "type": "object" },
        "eventTypes": [],
        "eventSchemas": {},
        "hasSubCommand": false,
        "isLockScreenExecutionAllowed": false,
        "subcommands": {},
    });
    Tool {
        info,
        commands: [(String::new(), Rc::new(ToolCommand::new(vec![executable], Vec::new(), None)))].into(),
    }
}
