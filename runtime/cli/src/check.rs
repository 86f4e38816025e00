//! `abilitykit check`: what install would report, and whether the documentation and the scripts agree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use abilitykit::client::find_runtime_directory;
use abilitykit::model::bundle::{Diagnostic, ScriptReport, Severity};
use abilitykit::model::{OrInternal, Result};
use abilitykit_bundle::skill_md::{Call, DocumentedExamples};
use abilitykit_bundle::{AbilityKind, Manifest, Project, Runtime, Skill};
use abilitykit_cli::validate;
use serde_json::Value;

use crate::output::Output;
use crate::skill_arguments::Parameters;

pub fn run_check(directory: &Path, output: Output) -> Result<ExitCode> {
    let diagnostics = collect_diagnostics(directory)?;
    let error_count = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
    output.print_result(&diagnostics, |diagnostics| {
        let format_count =
            |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let lines: String = diagnostics.iter().map(|diagnostic| format!("{diagnostic}\n")).collect();
        format!(
            "{lines}{}, {}",
            format_count(error_count, "error"),
            format_count(diagnostics.len() - error_count, "warning")
        )
    })?;
    Ok(if error_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn collect_diagnostics(directory: &Path) -> Result<Vec<Diagnostic>> {
    let mut project = match Project::read_or_diagnose(directory)? {
        Ok(project) => project,
        Err(diagnostics) => return Ok(diagnostics),
    };
    let report = inspect_scripts(&project)?;
    project.diagnostics.extend(report.diagnostics);
    for (skill, examples) in
        project.manifest.skills.iter().zip(&project.examples).filter(|_| !project.manifest.plain)
    {
        project.diagnostics.extend(check_skill(skill, examples, &report.methods));
    }
    Ok(project.diagnostics)
}

/// The engine parses the scripts without running them.
fn inspect_scripts(project: &Project) -> Result<ScriptReport> {
    let abilities = project
        .manifest
        .abilities()
        .filter(|(_, ability)| matches!(ability.kind, AbilityKind::Agent | AbilityKind::Service));
    let abilities = abilities
        .filter_map(|(_, ability)| ability.entry.as_ref())
        .filter(|entry| Runtime::of(entry) == Runtime::Engine);
    let entries = project.manifest.skills.iter().flat_map(|skill| &skill.entries).chain(abilities);
    let report = Command::new(find_runtime_directory()?.join("abilitykit-script"))
        .arg("inspect")
        .arg(&project.root)
        .args(entries)
        .arg("--")
        .args(list_setup_entries(&project.manifest))
        .output();
    serde_json::from_slice(&report.or_internal("run the engine")?.stdout).or_internal("inspect the scripts")
}

/// What runs before the skills: the AbilityStage and the host ability of each.
fn list_setup_entries(manifest: &Manifest) -> BTreeSet<&PathBuf> {
    let list_entries = |skill: &Skill| {
        let module = manifest.modules.iter().find(|module| module.name == skill.module)?;
        let ability = module.abilities.iter().find(|ability| ability.name == skill.ability);
        Some(module.stage.iter().chain(ability.and_then(|ability| ability.entry.as_ref())))
    };
    manifest.skills.iter().filter_map(list_entries).flatten().collect()
}

type Methods = BTreeMap<PathBuf, BTreeMap<String, Option<Diagnostic>>>;

fn check_skill(skill: &Skill, examples: &DocumentedExamples, methods: &Methods) -> Vec<Diagnostic> {
    let find_function = |name: &str| skill.doc.functions.iter().find(|function| function.name == name);
    let mut diagnostics = Vec::new();
    if examples.calls.is_empty() {
        let (file, message) = (
            skill.directory.join("SKILL.md"),
            "SKILL.md documents no ohos-arkTSScript call, so an assistant cannot call the skill".into(),
        );
        diagnostics.push(Diagnostic { severity: Severity::Warning, file, line: 1, column: 1, message });
    }
    for (call, location) in &examples.calls {
        let schema = find_function(call.function_name()).and_then(|function| function.args_schema.as_ref());
        let violation =
            schema.and_then(|schema| validate::find_args_violation(schema, call.get_flag("args")));
        diagnostics.extend(violation.map(|violation| Diagnostic {
            message: format!("the example's --args does not match its schema: {violation}"),
            ..location.clone()
        }));
        let warnings = schema.map(list_position_warnings).unwrap_or_default().into_iter();
        diagnostics.extend(warnings.map(|message| Diagnostic {
            severity: Severity::Warning,
            message,
            ..location.clone()
        }));
        diagnostics.extend(check_call(skill, call, location, methods));
    }
    for (name, example, location) in &examples.results {
        let violation = find_function(name)
            .and_then(|function| validate::find_schema_violation(function.result_schema.as_ref()?, example));
        diagnostics.extend(violation.map(|violation| Diagnostic {
            message: format!("the example result does not match its schema: {violation}"),
            ..location.clone()
        }));
    }
    diagnostics.dedup_by(|left, right| left.to_string() == right.to_string());
    diagnostics
}

/// A script gets named arguments by position, in the order of their names.
fn list_position_warnings(schema: &Value) -> Vec<String> {
    let parameters = Parameters::new(schema);
    let (documented, actual) = (parameters.list_documented_order(), parameters.list_script_order());
    let named = parameters.list_named_keys();
    let order_warning = (!named.is_empty() && documented != actual).then(|| {
        let (actual, documented) = (actual.join(", "), documented.join(", "));
        format!("the script gets the arguments in the order ({actual}), but the schema lists ({documented})")
    });
    let shift_warning =
        named.iter().rev().skip(1).find(|name| !parameters.is_required(name)).map(|name| {
            format!("outside MCP, a call that leaves out '{name}' shifts the arguments after it")
        });
    let warnings = order_warning.into_iter().chain(shift_warning);
    warnings.map(|warning| format!("{warning}; name them arg1, arg2 and so on")).collect()
}

fn check_call(skill: &Skill, call: &Call, location: &Diagnostic, methods: &Methods) -> Option<Diagnostic> {
    let create_error = |message: String| Some(Diagnostic { message, ..location.clone() });
    if call.get_flag("skillName") != Some(&skill.name) {
        return create_error(format!(
            "the call's --skillName must be '{}', as the directory and the manifest say",
            skill.name
        ));
    }
    let script = call.get_flag("scriptPath");
    let is_selected =
        |entry: &&PathBuf| script.is_none_or(|script| entry.file_stem() == Path::new(script).file_stem());
    let entries: Vec<_> = skill.entries.iter().filter(is_selected).collect();
    if let Some(script) = script.filter(|_| entries.is_empty()) {
        return create_error(format!(
            "--scriptPath '{script}' is not in the skill's srcEntries; add it there"
        ));
    }
    // A script whose class could not be parsed already has a diagnostic.
    let classes: Vec<_> = entries.iter().map(|entry| methods.get(*entry)).collect::<Option<_>>()?;
    match classes.iter().find_map(|class| class.get(call.function_name())) {
        Some(signature_diagnostic) => signature_diagnostic.clone(),
        None => {
            let names: Vec<_> = classes.iter().flat_map(|class| class.keys()).map(String::as_str).collect();
            create_error(format!(
                "the script's class has no method {}; it has {}",
                call.function_name(),
                names.join(", ")
            ))
        }
    }
}
