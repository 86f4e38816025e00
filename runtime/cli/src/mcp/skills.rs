//! The tools for skills: three general ones, and one for each documented function.

mod directory;
mod extension;
mod tool_schema;

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abilitykit::client::Client;
use abilitykit::model::skill::{SkillCall, SkillDoc, SkillFunction, SkillInfo, SkillName};
use abilitykit::model::{Code, Error, Result};
use abilitykit_bundle::skill_md;
use rmcp::model::{JsonObject, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::directory::SkillDirectory;
use self::tool_schema::{WRAPPER_KEY, create_input_schema};
use super::tool::{ToolOutput, await_reply, define_read_only_tool, define_tool, truncate_output};
use crate::listings::create_usable_skills_query;
use crate::skill_arguments::Parameters;

/// The longest tool name that every model API accepts.
const MAX_TOOL_NAME_BYTES: usize = 64;
const MAX_LISTED_FILES: usize = 100;

/// Ranks the installed skills that may match a request, in English or Chinese. Without a query, lists all.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindSkills {
    /// The user's request
    query: Option<String>,
    /// The maximum number of results; the default is 5
    limit: Option<i64>,
}

/// Returns a skill's instructions: when to use it, its functions and their arguments, and its files.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DescribeSkill {
    skill_name: String,
    /// Required only if several apps have this skillName
    bundle_name: Option<String>,
    /// Returns this file of the skill instead, such as references/guide.md
    file: Option<String>,
}

/// Calls a function of a skill. Relay the suggestion of a failed result to the user.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CallSkill {
    skill_name: String,
    function_name: String,
    /// As describe_skill shows them, usually {"arg1": …, "arg2": …}
    #[schemars(with = "Option<JsonObject>")]
    args: Option<Value>,
    /// Required only if several apps have this skillName
    bundle_name: Option<String>,
}

pub fn define_tools() -> Vec<Tool> {
    vec![
        define_read_only_tool::<FindSkills>("find_skills"),
        define_read_only_tool::<DescribeSkill>("describe_skill"),
        define_tool::<CallSkill>("call_skill"),
    ]
}

/// By tool name.
type FunctionTable = Arc<BTreeMap<String, FunctionTool>>;

pub struct SkillTools {
    client: Arc<Client>,
    max_output_bytes: usize,
    /// Where commands can write or must not read. No file is served from there.
    guarded_paths: Arc<[PathBuf]>,
    /// Loaded on first use after each change of the installed apps.
    cached_functions: tokio::sync::Mutex<Option<FunctionTable>>,
}

struct FunctionTool {
    skill: SkillName,
    function_name: String,
    tool: Tool,
    /// The function's schema does not describe an object, so the tool takes the arguments under `args`.
    is_wrapped: bool,
}

impl SkillTools {
    pub fn new(client: Arc<Client>, guarded_paths: Arc<[PathBuf]>, max_output_bytes: usize) -> SkillTools {
        SkillTools { client, max_output_bytes, guarded_paths, cached_functions: Default::default() }
    }

    pub async fn find_skills(&self, FindSkills { query, limit }: FindSkills) -> Result<ToolOutput> {
        let mut lines = String::new();
        let mut add_line = |skill_name: &str, bundle_name: &str, description: &str| {
            lines += &format!("- {skill_name} ({bundle_name}): {description}\n");
        };
        if let Some(query) = query.filter(|query| !query.trim().is_empty()) {
            for skill_match in await_reply(|reply| self.client.match_skills(query, limit, reply)).await? {
                let (skill_name, bundle_name) = (&skill_match.skill_name, &skill_match.bundle_name);
                let skill = SkillName {
                    skill_name: skill_name.clone(),
                    bundle_name: Some(bundle_name.clone()),
                    module_name: None,
                };
                add_line(
                    skill_name,
                    bundle_name,
                    &self.fetch_doc(skill).await.unwrap_or_default().description,
                );
            }
        } else {
            for info in self.fetch_invocable_skills().await? {
                add_line(
                    &info.skill_name,
                    &info.bundle_name,
                    info.description.as_deref().unwrap_or_default(),
                );
            }
        }
        let text = if lines.is_empty() { "No skill matches." } else { &lines };
        Ok(ToolOutput::success(truncate_output(text, self.max_output_bytes)))
    }

    /// The text is never truncated, because instructions with a part missing mislead.
    pub async fn describe_skill(&self, arguments: DescribeSkill) -> Result<ToolOutput> {
        let DescribeSkill { skill_name, bundle_name, file } = arguments;
        let skill = SkillName {
            skill_name,
            bundle_name: bundle_name.filter(|name| !name.is_empty()),
            module_name: None,
        };
        let doc = self.fetch_invocable_doc(skill.clone()).await?;
        let info = self.fetch_usable_skills().await?.into_iter().find(|info| {
            info.skill_name == skill.skill_name
                && skill.bundle_name.as_ref().is_none_or(|name| *name == info.bundle_name)
        });
        if let Some(file) = file.filter(|file| !file.is_empty()) {
            let info =
                info.ok_or_else(|| Code::PermissionDenied.with_detail("the caller cannot use this skill"))?;
            return self.read_text_file(&info, &file).map(ToolOutput::success);
        }
        let compatibility =
            doc.compatibility.map(|text| format!("Compatibility: {text}\n")).unwrap_or_default();
        let files = info.map(|info| self.describe_files(&info)).unwrap_or_default();
        // The body may only link to the files that document these functions.
        let unmentioned = doc.functions.iter().filter(|function| !doc.body.contains(&function.name));
        let appendix: String = unmentioned.map(|function| format!("\n{}", json!(function))).collect();
        Ok(ToolOutput::success(format!(
            "{}\n{compatibility}{files}\n{}{appendix}",
            doc.description, doc.body
        )))
    }

    fn describe_files(&self, info: &SkillInfo) -> String {
        let path = Path::new(&info.skill_path).components().as_path();
        let files = SkillDirectory::open(path, &self.guarded_paths).map(|directory| directory.list_files());
        let mut names: Vec<_> = files.into_iter().flatten().map(|(name, _)| name).collect();
        let is_instruction_only = info.skill_type != 0;
        // An app's scripts are reached through its functions.
        names.retain(|name| {
            name != skill_md::FILE_NAME && (is_instruction_only || !name.starts_with("scripts/"))
        });
        if names.len() > MAX_LISTED_FILES {
            names.splice(MAX_LISTED_FILES.., ["and more".into()]);
        }
        let mut text = String::new();
        if is_instruction_only {
            text += &format!(
                "Skill directory: {}\nRelative paths below are in that directory. run_command can read its files and \
                 run its scripts by their absolute paths.\n",
                path.display()
            );
        }
        if !names.is_empty() {
            text += &format!("Files: {}\n", names.join(", "));
        }
        text
    }

    fn read_text_file(&self, info: &SkillInfo, file: &str) -> Result<String> {
        let path = Path::new(file).strip_prefix(&info.skill_path).ok().and_then(Path::to_str).unwrap_or(file);
        let bytes = SkillDirectory::open(info.skill_path.as_ref(), &self.guarded_paths)
            .and_then(|directory| directory.read_file(path.trim_start_matches("./")))
            .map_err(|cause| Error::invalid(format!("file {file:?} cannot be read: {cause}")))?;
        let text = String::from_utf8(bytes)
            .map_err(|_| Error::invalid(format!("file {file:?} is not UTF-8 text")))?;
        Ok(truncate_output(&text, skill_md::MAX_FILE_BYTES as usize))
    }

    pub async fn call_skill(&self, arguments: CallSkill) -> Result<ToolOutput> {
        let CallSkill { skill_name, bundle_name, function_name, args } = arguments;
        self.execute_function(SkillName { skill_name, bundle_name, module_name: None }, function_name, args)
            .await
    }

    /// Returns `None` if no function has this `tool_name`.
    pub async fn call_function(&self, tool_name: &str, mut arguments: Value) -> Result<Option<ToolOutput>> {
        let mut functions = self.get_functions().await?;
        if !functions.contains_key(tool_name) {
            functions = self.reload_functions().await?;
        }
        let Some(function) = functions.get(tool_name) else { return Ok(None) };
        let has_unexpected_key = |key: &&String| function.is_wrapped && *key != WRAPPER_KEY;
        if let Some(key) = arguments.as_object().and_then(|object| object.keys().find(has_unexpected_key)) {
            return Err(Error::invalid(format!("{key} must be inside {WRAPPER_KEY}")));
        }
        let args = if function.is_wrapped {
            arguments.get_mut(WRAPPER_KEY).map(Value::take)
        } else {
            Some(arguments)
        };
        self.execute_function(function.skill.clone(), function.function_name.clone(), args).await.map(Some)
    }

    pub async fn list_function_tools(&self) -> Result<Vec<Tool>> {
        Ok(self.reload_functions().await?.values().map(|function| function.tool.clone()).collect())
    }

    pub async fn invalidate_functions(&self) {
        self.cached_functions.lock().await.take();
    }

    async fn fetch_usable_skills(&self) -> Result<Vec<SkillInfo>> {
        await_reply(|reply| self.client.get_skill_infos(create_usable_skills_query(), reply)).await
    }

    async fn fetch_invocable_skills(&self) -> Result<Vec<SkillInfo>> {
        Ok(self
            .fetch_usable_skills()
            .await?
            .into_iter()
            .filter(|info| !info.disable_model_invocation)
            .collect())
    }

    async fn fetch_invocable_doc(&self, skill: SkillName) -> Result<SkillDoc> {
        let doc = self.fetch_doc(skill).await?;
        if doc.disable_model_invocation {
            return Err(Code::PermissionDenied
                .with_detail("only the user may invoke this skill (disable-model-invocation)"));
        }
        Ok(doc)
    }

    async fn fetch_doc(&self, skill: SkillName) -> Result<SkillDoc> {
        await_reply(|reply| self.client.describe_skill(skill, reply)).await
    }

    async fn execute_function(
        &self,
        skill: SkillName,
        function_name: String,
        args: Option<Value>,
    ) -> Result<ToolOutput> {
        // The cached tools may be older than an edit of a linked project.
        let functions = self.fetch_invocable_doc(skill.clone()).await?.functions;
        let schema =
            functions.iter().find(|function| function.name == function_name).and_then(get_args_schema);
        let args = format_args(schema.as_ref(), args.filter(|args| !args.is_null()))?;
        let call = SkillCall { skill, function_name, args, ..SkillCall::default() };
        let outcome = await_reply(|reply| self.client.execute_skill(call, reply)).await?;
        let text = match (&outcome.result, &outcome.uris) {
            (Some(result), None) => result.get().into(),
            _ => json!(outcome).to_string(),
        };
        Ok(ToolOutput { text: truncate_output(&text, self.max_output_bytes), is_error: outcome.code != 0 })
    }

    /// The broker detects an edit of a linked project only when it handles a request.
    async fn reload_functions(&self) -> Result<FunctionTable> {
        self.invalidate_functions().await;
        self.get_functions().await
    }

    async fn get_functions(&self) -> Result<FunctionTable> {
        let mut cached_functions = self.cached_functions.lock().await;
        if let Some(functions) = &*cached_functions {
            return Ok(functions.clone());
        }
        let (skills, mut functions) = (self.fetch_invocable_skills().await?, BTreeMap::new());
        let mut name_counts = BTreeMap::<_, usize>::new();
        skills.iter().for_each(|info| *name_counts.entry(&info.skill_name).or_default() += 1);
        for info in skills.iter().filter(|info| info.skill_type == 0) {
            let (bundle_name, module_name) = (Some(info.bundle_name.clone()), Some(info.module_name.clone()));
            let skill = SkillName { skill_name: info.skill_name.clone(), bundle_name, module_name };
            // The skill may have been uninstalled since it was listed.
            let doc = self.fetch_doc(skill.clone()).await.unwrap_or_default();
            for function in doc.functions {
                let name = format_tool_name(&skill, &function.name, name_counts[&info.skill_name] > 1);
                functions
                    .insert(name.clone(), FunctionTool::new(name, skill.clone(), &doc.description, function));
            }
        }
        Ok(cached_functions.insert(Arc::new(functions)).clone())
    }
}

impl FunctionTool {
    fn new(
        tool_name: String,
        skill: SkillName,
        skill_description: &str,
        function: SkillFunction,
    ) -> FunctionTool {
        let schema = get_args_schema(&function);
        let example = if schema.is_none() {
            format!("\nPass the --args of: {}", function.command)
        } else {
            String::new()
        };
        let description = format!("{skill_description}\n{}{example}", function.summary);
        let schema = schema.unwrap_or(json!({}));
        let tool = Tool::new(tool_name, description, create_input_schema(&schema));
        let is_wrapped = !Parameters::new(&schema).describes_object();
        FunctionTool { skill, function_name: function.name, tool, is_wrapped }
    }
}

/// Install normalises schemas, but a record from an earlier release may hold an invalid one.
fn get_args_schema(function: &SkillFunction) -> Option<Value> {
    skill_md::normalize_schema(function.args_schema.as_ref()?).schema
}

/// The text of `--args`, validated and with its positions fixed if there is a `schema`.
fn format_args(schema: Option<&Value>, mut args: Option<Value>) -> Result<Option<String>> {
    let text = args.as_ref().and_then(Value::as_str);
    if let Some(json) = text.filter(|text| text.trim_start().starts_with(['{', '['])) {
        // The skill would receive malformed JSON as one argument of plain text.
        let parsed = serde_json::from_str(json)
            .map_err(|cause| Error::invalid(format!("args: {cause}; pass plain text in an array")))?;
        if schema.is_some_and(|schema| schema["type"] != "string") {
            args = Some(parsed);
        }
    }
    if let Some(schema) = schema {
        args = Parameters::new(schema).bind_arguments(args)?;
    }
    Ok(args.map(|args| args.as_str().map_or_else(|| args.to_string(), Into::into)))
}

/// `skill__function`, with a hash suffix if that is too long, ambiguous or not ASCII.
fn format_tool_name(skill: &SkillName, function_name: &str, is_ambiguous: bool) -> String {
    let name = format!("{}__{}", skill.skill_name, function_name.replace('$', "-"));
    if name.len() <= MAX_TOOL_NAME_BYTES && name.is_ascii() && !is_ambiguous {
        return name;
    }
    let hash =
        std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new().hash_one((skill, function_name));
    let name = name.replace(|character: char| !character.is_ascii(), "");
    format!("{name:.55}_{:08x}", hash as u32)
}
