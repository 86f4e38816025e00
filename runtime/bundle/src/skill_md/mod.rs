//! Reads a SKILL.md as people write it.
//!
//! Only the front matter has a grammar, and only it can fail. The body is prose for a language model, from
//! which we take what can be recognised: triggers, exclusions, calls, schemas and examples.

mod blocks;
mod calls;
mod front_matter;
mod functions;
mod normalization;
mod pattern;
mod same_as;
mod schemas;
mod triggers;

use std::path::{Path, PathBuf};

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit::model::skill::SkillDoc;
pub use calls::Call;
pub use front_matter::parse_strict_front_matter;
pub use functions::DocumentedExamples;
pub use normalization::{normalize_schema, visit_subschemas};

use self::front_matter::FrontMatter;
use crate::document::Source;

pub const FILE_NAME: &str = "SKILL.md";
pub const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_REFERENCES: usize = 64;

#[derive(Debug)]
pub struct SkillMd {
    /// As the front matter declares it.
    pub name: Option<String>,
    /// Set if `name` is not the expected one.
    pub name_error: Option<Diagnostic>,
    pub doc: SkillDoc,
    pub examples: DocumentedExamples,
}

/// Reads the skill in `directory`. Also returns the diagnostics that do not prevent its use.
pub fn read(
    root: &Path,
    directory: &Path,
    expected_name: &str,
) -> Result<(SkillMd, Vec<Diagnostic>), Diagnostic> {
    let source = Source::read(root, &directory.join(FILE_NAME), MAX_FILE_BYTES)?;
    let FrontMatter {
        name,
        name_error,
        description,
        compatibility,
        disable_model_invocation,
        body_start,
        mut warnings,
    } = front_matter::parse_front_matter(&source, expected_name)?;
    let references = read_references(root, directory, &mut warnings);
    let mut pages = vec![blocks::parse_page(&source, body_start)];
    pages.extend(references.iter().map(|reference| blocks::parse_page(reference, 0)));
    let (triggers, exclusions) = triggers::find_triggers(&pages[0].blocks);
    let (functions, examples) = functions::find_functions(&pages, &mut warnings);
    let body = source.text[body_start..].trim().to_owned();
    let doc = SkillDoc {
        description,
        body,
        triggers,
        exclusions,
        functions,
        compatibility,
        disable_model_invocation,
    };
    Ok((SkillMd { name, name_error, doc, examples }, warnings))
}

/// Reads the skill's `references/*.md`, which may document functions too.
fn read_references(root: &Path, skill_directory: &Path, warnings: &mut Vec<Diagnostic>) -> Vec<Source> {
    let directory = skill_directory.join("references");
    let entries = root.join(&directory).read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| directory.join(entry.file_name())).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")));
    files.sort();
    if let Some(file) = files.get(MAX_REFERENCES).cloned() {
        let message =
            format!("only the first {MAX_REFERENCES} references are searched for functions, so this is not");
        warnings.push(Diagnostic { severity: Severity::Warning, file, line: 1, column: 1, message });
    }
    let read_reference = |file: &PathBuf| {
        Source::read(root, file, MAX_FILE_BYTES)
            .map_err(|error| warnings.push(Diagnostic { severity: Severity::Warning, ..error }))
            .ok()
    };
    files.iter().take(MAX_REFERENCES).filter_map(read_reference).collect()
}
