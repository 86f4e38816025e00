//! Recognises an agent that serves A2A by its source, as a card has no field for the protocol.
//!
//! A false match would send A2A to a plain-text agent, whereas a miss only leaves the decision to
//! `protocol_detector`. So every doubt, and every error, is a miss.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use abilitykit::client::Client;
use abilitykit::model::bundle::BundleSummary;
use abilitykit::wire::protocol::AdminRequest;
use abilitykit_bundle::{AbilityKind, Project};
use regex_lite::Regex;

const MAX_FILES: usize = 256;
/// A larger file is a bundle, whose libraries may contain anything.
const MAX_FILE_BYTES: u64 = 256 << 10;
const IMPORT_SUFFIXES: [&str; 7] = ["", ".ets", ".ts", ".js", "/Index.ets", "/index.ets", "/index.js"];

/// A file that matches every pattern of one signature handles A2A requests. An A2A client has the same names, but it
/// neither compares a method nor reads `params`.
static SIGNATURES: LazyLock<Vec<Vec<Regex>>> = LazyLock::new(|| {
    let method = r#"['"`](SendStreamingMessage|MessageStream|message/stream|message/send)['"`]"#;
    let comparison = format!(r"([=!]=|\bcase)\s*{method}");
    let a2a_name = format!(r"{method}|TASK_STATE_|artifactUpdate|artifact-update");
    let params_read =
        r#"(\.params\b|\[['"]params['"]\])(\s*[^\s=\w]|\s+as\b)|\bparams[?!]?\.message\b|\bget\(['"]params"#;
    let signatures: [&[&str]; 4] = [
        &[r"\bcreateA2AServer\s*\("],
        &[&comparison],
        &[params_read, &a2a_name, r"\bparts\b"],
        &[params_read, "jsonrpc", r"\bartifacts\b", r"\bparts\b"],
    ];
    let compile = |pattern: &&str| Regex::new(pattern).expect("the pattern is valid");
    signatures.iter().map(|patterns| patterns.iter().map(compile).collect()).collect()
});

static RELATIVE_IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\b(?:from|import|require)[\s(]*['"](\.\.?/[^'"]+)"#).expect("the pattern is valid")
});

/// It blocks. An app that the caller may not list or read is a miss.
pub fn is_a2a_server(client: &Client, bundle_name: &str, agent_id: &str) -> bool {
    let apps: Vec<BundleSummary> = client.admin(AdminRequest::Bundles).unwrap_or_default();
    let app = apps.iter().find(|app| app.bundle_name == bundle_name);
    app.and_then(|app| scan_project(&Project::read(&app.root).ok()?, agent_id)) == Some(true)
}

fn scan_project(project: &Project, agent_id: &str) -> Option<bool> {
    let name = project.cards.iter().find(|card| card.agent_id() == agent_id)?.ability_name();
    let abilities = project.manifest.abilities().map(|(_, ability)| ability);
    let agents: Vec<_> = abilities.filter(|ability| ability.kind == AbilityKind::Agent).collect();
    let entry = agents.iter().find(|ability| ability.name == name)?.entry.as_ref()?;
    // What an ability imports may be there for another ability.
    let max_files = if agents.len() == 1 { MAX_FILES } else { 1 };
    let sources = read_sources(&project.root, &project.root.join(entry), max_files);
    // Code that serves several cards can speak another protocol for each, if it looks at which one it serves.
    let has_several_cards = project.cards.iter().filter(|card| card.ability_name() == name).count() > 1;
    let is_ambiguous = has_several_cards && sources.iter().any(|code| code.contains("agentCard"));
    Some(!is_ambiguous && sources.iter().any(|code| handles_a2a_requests(code)))
}

/// The code of `entry` and of the project's files that it imports, nearest first.
fn read_sources(root: &Path, entry: &Path, max_files: usize) -> Vec<String> {
    let mut files = Vec::from_iter(resolve_import(root, entry));
    let (mut seen_files, mut sources): (HashSet<_>, Vec<_>) = (files.iter().cloned().collect(), Vec::new());
    while let Some(file) = files.get(sources.len()).filter(|_| sources.len() < max_files).cloned() {
        let code = remove_comment_lines(&std::fs::read_to_string(&file).unwrap_or_default());
        let lines = code.lines().filter(|line| line.contains("./"));
        let imports = lines.flat_map(|line| RELATIVE_IMPORT.captures_iter(line));
        let imported_files =
            imports.filter_map(|import| resolve_import(root, &file.parent()?.join(&import[1])));
        files.extend(imported_files.filter(|file| seen_files.insert(file.clone())));
        sources.push(code);
    }
    sources
}

fn resolve_import(root: &Path, path: &Path) -> Option<PathBuf> {
    IMPORT_SUFFIXES.iter().find_map(|suffix| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        let file = std::fs::canonicalize(name).ok().filter(|file| file.starts_with(root))?;
        file.metadata().is_ok_and(|status| status.is_file() && status.len() <= MAX_FILE_BYTES).then_some(file)
    })
}

fn remove_comment_lines(source: &str) -> String {
    let is_comment =
        |line: &str| ["//", "/*", "*", "# "].iter().any(|prefix| line.trim_start().starts_with(prefix));
    source.split_inclusive('\n').filter(|line| !is_comment(line)).collect()
}

fn handles_a2a_requests(code: &str) -> bool {
    // Most files have none of these, and a substring search is many times faster than the patterns.
    ["createA2AServer", "params", "jsonrpc"].iter().any(|word| code.contains(word))
        && SIGNATURES.iter().any(|patterns| patterns.iter().all(|pattern| pattern.is_match(code)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_a_server_from_a_client() {
        for (code, expected) in [
            ("this.server = createA2AServer(card, onData);", true),
            ("if (request.method !== 'MessageStream') return send({ jsonrpc: '2.0', error });", true),
            (
                "const { params } = JSON.parse(data); reply(params.message.parts, 'TASK_STATE_COMPLETED');",
                true,
            ),
            (
                r#"parts = request["params"]["message"]["parts"]; send({"jsonrpc": "2.0", "artifacts": []})"#,
                true,
            ),
            ("// createA2AServer(card, onData) is not used\nproxy.sendData(data);", false),
            (
                "post({ jsonrpc: '2.0', method: 'SendStreamingMessage', params: { message: { parts } } });",
                false,
            ),
            ("request.params = { message: { parts } }; return response.result.artifactUpdate;", false),
            ("const parts = request.params.name.split('/'); send({ jsonrpc: '2.0', result: parts });", false),
        ] {
            assert_eq!(handles_a2a_requests(&remove_comment_lines(code)), expected, "{code}");
        }
    }
}
