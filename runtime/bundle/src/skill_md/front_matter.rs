//! The YAML between the two `---` lines.

use std::ops::Range;

use abilitykit::model::bundle::{Diagnostic, Severity};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::pattern::pattern;
use crate::document::Source;

const MAX_DESCRIPTION_CHARACTERS: usize = 1024;

pub struct FrontMatter {
    pub name: Option<String>,
    pub name_error: Option<Diagnostic>,
    pub description: String,
    pub compatibility: Option<String>,
    pub disable_model_invocation: bool,
    pub body_start: usize,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Deserialize)]
struct Fields {
    name: Option<String>,
    description: Option<String>,
    compatibility: Option<Value>,
    #[serde(
        rename = "disable-model-invocation",
        alias = "disable_model_invocation",
        alias = "disableModelInvocation"
    )]
    disable_model_invocation: Option<Value>,
}

/// Every field of the SKILL.md `text`, if any YAML parser would read its front matter.
pub fn parse_strict_front_matter(text: &str) -> Option<Map<String, Value>> {
    let source =
        Source { file: Default::default(), text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n") };
    serde_saphyr::from_str(&source.text[find_yaml(&source).ok()?.0]).ok()
}

/// The range of the YAML, and the offset of the body.
fn find_yaml(source: &Source) -> Result<(Range<usize>, usize), Diagnostic> {
    let text = &source.text;
    let opening = pattern!(r"\A\s*---[ \t]*\n").find(text).ok_or_else(|| {
        source.at(
            0,
            Severity::Error,
            "there is no front matter; begin with a --- line, then name and description",
        )
    })?;
    let closing = pattern!(r"(?m)^(---|\.\.\.)[ \t]*$").find_at(text, opening.end()).ok_or_else(|| {
        source.at(
            opening.end() - 1,
            Severity::Error,
            "the front matter is never closed; add a --- line after it",
        )
    })?;
    Ok((opening.end()..closing.start(), closing.end()))
}

pub fn parse_front_matter(source: &Source, expected_name: &str) -> Result<FrontMatter, Diagnostic> {
    let (range, body_start) = find_yaml(source)?;
    let (start, yaml) = (range.start, &source.text[range]);
    let find_key_offset = |key: &str| start + yaml.find(&format!("\n{key}")).map_or(0, |newline| newline + 1);

    let mut warnings = Vec::new();
    let quoted = quote_description(yaml);
    if let Some((_, cause)) = &quoted {
        let message = format!(
            "the description {cause}; it is read as written here, but other tools may refuse or cut it, so put it all in single quotes"
        );
        warnings.push(source.at(find_key_offset("description"), Severity::Warning, message));
    }
    let parse_fields = |edited: &str| {
        serde_saphyr::from_str::<Fields>(edited).map_err(|cause| {
            let line = cause.location().map_or(1, |location| location.line() as usize);
            let offset = yaml.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum::<usize>();
            let message = cause.without_snippet().to_string();
            let message = message.split(" at line ").next().unwrap_or_default();
            source.syntax_error(start + offset, &format!("the front matter is not valid YAML: {message}"))
        })
    };
    let edited = quoted.as_ref().map_or(yaml, |(yaml, _)| yaml);
    let fields = parse_fields(edited).or_else(|error| {
        let fields = parse_fields(&remove_optional_fields(edited))?;
        let message = format!("{}; the skill loads here, but other tools may refuse it", error.message);
        warnings.push(Diagnostic { severity: Severity::Warning, message, ..error });
        Ok::<_, Diagnostic>(Fields { compatibility: extract_compatibility(edited), ..fields })
    })?;

    let name = fields.name.map(|name| name.trim().to_owned());
    let name_error = match &name {
        Some(name) if name == expected_name => None,
        Some(name) => {
            let message =
                format!("the name is {name:?}, but the directory is {expected_name:?}; make them the same");
            Some(source.at(find_key_offset("name"), Severity::Error, message))
        }
        None => {
            let message = format!("the front matter has no name; add \"name: {expected_name}\"");
            Some(source.syntax_error(start, &message))
        }
    };
    let description = fields.description.unwrap_or_default().trim().to_owned();
    let warning = match description.chars().count() {
        0 => Some("there is no description, so no assistant can tell when to use the skill".into()),
        1..=MAX_DESCRIPTION_CHARACTERS => None,
        count => Some(format!(
            "the description has {count} characters; the standard allows {MAX_DESCRIPTION_CHARACTERS}"
        )),
    };
    warnings
        .extend(warning.map(|message| source.at(find_key_offset("description"), Severity::Warning, message)));
    let compatibility = fields.compatibility.map(format_value).filter(|text| !text.is_empty());
    // Any other value counts as true, as the field guards skills that have side effects.
    let is_false = |text: String| ["false", "no", "off", "0"].contains(&text.to_lowercase().as_str());
    let disable_model_invocation = !fields.disable_model_invocation.map(format_value).is_none_or(is_false);
    Ok(FrontMatter {
        name,
        name_error,
        description,
        compatibility,
        disable_model_invocation,
        body_start,
        warnings,
    })
}

fn format_value(value: Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}

/// Empties the lines of each top-level field that a skill can load without.
fn remove_optional_fields(yaml: &str) -> String {
    let mut is_optional = false;
    let lines = yaml.split_inclusive('\n').map(|line| {
        if let Some(key) = pattern!(r#"\A["']?(\w[\w.-]*)["']?[ \t]*[:：]"#).captures(line) {
            is_optional =
                !pattern!(r"(?i)\A(name|description|disable.?model.?invocation)\z").is_match(&key[1]);
        }
        // An unclosed bracket or a wrong indentation must not hide this field.
        if is_optional && !pattern!(r"(?i)disable.?model.?invocation").is_match(line) { "\n" } else { line }
    });
    lines.collect()
}

/// From front matter that is invalid as a whole. If this field is invalid too, its text is taken as written.
fn extract_compatibility(yaml: &str) -> Option<Value> {
    let field = pattern!(r"(?m)^compatibility:(.*(?:\n[ \t-].*)*)").captures(yaml)?;
    serde_saphyr::from_str::<Fields>(&field[0])
        .map_or_else(|_| Some(field[1].into()), |fields| fields.compatibility)
}

/// OpenHarmony takes the rest of the line as the description, where YAML may see syntax. This quotes such a
/// description, keeping every line where it is, and returns what YAML would have misread.
fn quote_description(yaml: &str) -> Option<(String, &'static str)> {
    let value = pattern!(r"(?m)^description:[ \t]+(\S.*(?:\n[ \t]+[^\s#].*)*)").captures(yaml)?.get(1)?;
    let text = value.as_str().trim_end();
    let quotation = pattern!(r#"(?s)\A(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')"#).find(&yaml[value.start()..]);
    let cause = match quotation {
        Some(quoted)
            if pattern!(r"\A[ \t]*(\n|\z)|\A[ \t]+#").is_match(&yaml[value.start() + quoted.end()..]) =>
        {
            return None;
        }
        // The quotation closes in some later field.
        Some(quoted) if quoted.end() > text.len() => "opens a quote that it does not close",
        Some(_) => "goes on after its closing quote",
        None if pattern!(r"\A([|>][-+\d]*[ \t]*( #.*)?(\n|\z)|#\s)").is_match(text) => return None,
        None if pattern!(r#"\A([\[\]{}*&!@`%|>#,"']|[-?]\s)"#).is_match(text) => {
            "begins with a character that is syntax in YAML"
        }
        None if pattern!(r":(\s|$)").is_match(text) => "has a colon and no quotes",
        None if pattern!(r"\s#").is_match(text) => "has a # after a space, which begins a comment in YAML",
        None => return None,
    };
    Some((format!("{}'{}'{}", &yaml[..value.start()], text.replace('\'', "''"), &yaml[value.end()..]), cause))
}
