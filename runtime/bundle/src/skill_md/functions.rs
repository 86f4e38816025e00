//! Groups calls, schemas and examples into functions, by their position in the document.

use std::collections::HashSet;

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit::model::skill::SkillFunction;
use serde_json::Value;

use super::blocks::{BlockKind, Page, is_function_heading};
use super::calls::{self, Call};
use super::normalization::{NormalizedSchema, normalize_schema};
use super::pattern::pattern;
use super::same_as::{self, Referent};
use super::schemas;

/// Bounds the work on a document that is nothing but calls.
const MAX_CALLS: usize = 512;
/// Each function keeps its own copy of a schema that they share.
const MAX_SCHEMA_BYTES: usize = 1 << 20;
const MAX_SUMMARY_CHARACTERS: usize = 400;
/// Longer prose only mentions arguments or results; it does not begin that part.
const MAX_LABEL_CHARACTERS: usize = 60;

/// The documented calls and results, which `check` validates against the scripts and the schemas.
#[derive(Debug, Default)]
pub struct DocumentedExamples {
    /// The diagnostics have a source location and an empty message.
    pub calls: Vec<(Call, Diagnostic)>,
    /// Example results, each with its function's name.
    pub results: Vec<(String, Value, Diagnostic)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Args,
    Result,
}

/// The content under one heading, with its sub-headings.
#[derive(Default)]
struct Section {
    page: usize,
    title: String,
    prose: String,
    /// The parts that it takes from an earlier function.
    references: Vec<(Part, Referent)>,
    calls: Vec<Call>,
    schemas: Vec<Schema>,
    examples: Vec<(usize, Value)>,
}

struct Schema {
    offset: usize,
    part: Part,
    value: Value,
    function_names: Vec<String>,
}

pub fn find_functions(
    pages: &[Page],
    warnings: &mut Vec<Diagnostic>,
) -> (Vec<SkillFunction>, DocumentedExamples) {
    let sections: Vec<_> =
        pages.iter().enumerate().flat_map(|(index, page)| split_sections(index, page)).collect();
    let calls = sections.iter().flat_map(|section| section.calls.iter().map(move |call| (section, call)));
    let calls: Vec<_> = calls.take(MAX_CALLS).collect();
    let locate = |section: &Section, offset| pages[section.page].source.at(offset, Severity::Error, "");

    let (mut functions, mut seen) = (Vec::<SkillFunction>::new(), HashSet::new());
    let mut schema_bytes = 0;
    for (section, call) in calls.iter().filter(|(_, call)| seen.insert(call.function_name())) {
        let name = call.function_name();
        let own_calls: Vec<_> = calls.iter().filter(|(_, call)| call.function_name() == name).collect();
        // An example near the top may come before the function's own section.
        let (section, call) = own_calls
            .iter()
            .map(|entry| **entry)
            .find(|(section, _)| section.title_mentions(name))
            .unwrap_or((section, call));
        let schema = |part| {
            let nearby = own_calls.iter().find_map(|(section, call)| section.find_nearest_schema(call, part));
            nearby.or_else(|| find_shared_schema(&sections, name, part))
        };
        let earlier = |part| {
            let mut references = section.references.iter().filter(|(named, _)| *named == part);
            references.find_map(|(_, referent)| referent.find_function(&functions))
        };
        let is_within_limit = schema_bytes <= MAX_SCHEMA_BYTES;
        let [args_schema, result_schema] = [
            ("argument", schema(Part::Args).or_else(|| earlier(Part::Args)?.args_schema.as_ref())),
            ("result", schema(Part::Result).or_else(|| earlier(Part::Result)?.result_schema.as_ref())),
        ]
        .map(|(label, schema)| {
            let original = schema.filter(|_| is_within_limit)?;
            schema_bytes += original.to_string().len();
            let NormalizedSchema { schema, error } = normalize_schema(original);
            let (severity, outcome) = match schema {
                Some(_) => (Severity::Warning, "a repaired copy is used"),
                None => (Severity::Error, "the function has no such schema"),
            };
            warnings.extend(error.map(|error| {
                let message = format!("the {label} schema of {name} is invalid, so {outcome}: {error}");
                pages[section.page].source.at(call.range.start, severity, message)
            }));
            schema
        });
        if is_within_limit && schema_bytes > MAX_SCHEMA_BYTES {
            let message =
                format!("the functions' schemas pass {MAX_SCHEMA_BYTES} bytes here, so later ones have none");
            warnings.push(pages[section.page].source.at(call.range.start, Severity::Warning, message));
        }
        let summary = format!("{}\n{}", section.title, section.prose);
        functions.push(SkillFunction {
            name: name.into(),
            summary: summary.trim().chars().take(MAX_SUMMARY_CHARACTERS).collect(),
            command: call.format_command(),
            args_schema,
            result_schema,
        });
    }

    let examples =
        sections.iter().flat_map(|section| section.examples.iter().map(move |example| (section, example)));
    let results = examples.take(MAX_CALLS).filter_map(|(section, (offset, example))| {
        let call = section.calls.iter().rfind(|call| call.range.start < *offset)?;
        Some((call.function_name().to_owned(), example.clone(), locate(section, *offset)))
    });
    let examples = DocumentedExamples {
        calls: calls
            .iter()
            .map(|(section, call)| ((*call).clone(), locate(section, call.range.start)))
            .collect(),
        results: results.collect(),
    };
    (functions, examples)
}

impl Section {
    fn title_mentions(&self, function: &str) -> bool {
        self.title.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == function)
    }

    /// The first schema after the call, or else the last before it.
    fn find_nearest_schema(&self, call: &Call, part: Part) -> Option<&Value> {
        let mut candidates =
            self.schemas.iter().filter(|schema| schema.applies_to(call.function_name(), part));
        candidates
            .clone()
            .find(|schema| schema.offset > call.range.start)
            .or(candidates.next_back())
            .map(|schema| &schema.value)
    }
}

impl Schema {
    fn applies_to(&self, function: &str, part: Part) -> bool {
        self.part == part
            && (self.function_names.is_empty() || self.function_names.iter().any(|name| name == function))
    }
}

/// A schema that names the function, or is under a heading that does, or else under no function at all.
fn find_shared_schema<'a>(sections: &'a [Section], function: &str, part: Part) -> Option<&'a Value> {
    let all = sections.iter().flat_map(|section| section.schemas.iter().map(move |schema| (section, schema)));
    let mut candidates = all.filter(|(_, schema)| schema.applies_to(function, part));
    let named = candidates
        .clone()
        .find(|(section, schema)| !schema.function_names.is_empty() || section.title_mentions(function));
    let is_general = |section: &Section| section.calls.is_empty() && !is_function_heading(&section.title);
    named.or_else(|| candidates.find(|(section, _)| is_general(section))).map(|(_, schema)| &schema.value)
}

/// Which part a heading or a short line begins, if any. Its last such word decides.
fn find_last_named_part(text: &str) -> Option<Part> {
    find_named_parts(text).last()
}

fn find_named_parts(text: &str) -> impl Iterator<Item = Part> {
    let words = pattern!(
        r"(?i)(返回|结果|输出|出参|响应|\bresults?\b|\breturns?\b|\boutputs?\b|\bresponses?\b)(?:值?参数)?|参数|入参|\barg(ument)?s\b|\bparam(eter)?s\b|\binputs?\b"
    );
    words.captures_iter(text).map(|word| if word.get(1).is_some() { Part::Result } else { Part::Args })
}

fn split_sections(page_index: usize, page: &Page) -> Vec<Section> {
    let text = &page.source.text;
    let body_start = page.blocks.first().map_or(text.len(), |block| block.range.start);
    let mut calls =
        calls::find_calls(text).into_iter().filter(|call| call.range.start >= body_start).peekable();
    let mut sections = Vec::new();
    let mut section = Section { page: page_index, ..Section::default() };
    let (mut level, mut part, mut call_end) = (0, Part::Args, 0);
    let mut in_introduction = true;

    for block in &page.blocks {
        let is_label = block.kind != BlockKind::Code && block.text.chars().count() <= MAX_LABEL_CHARACTERS;
        let named = if is_label { find_last_named_part(&block.text) } else { None };
        match block.kind {
            BlockKind::Heading(depth) if begins_section(&block.text, depth, level, &section) => {
                let next =
                    Section { page: page_index, title: block.text.trim().into(), ..Section::default() };
                sections.push(std::mem::replace(&mut section, next));
                (level, in_introduction) = (depth, true);
                part = named.filter(|_| !is_function_heading(&block.text)).unwrap_or(Part::Args);
            }
            BlockKind::Heading(_) | BlockKind::Paragraph
                if named.is_some() && !(in_introduction && block.text.trim_end().ends_with(['。', '.'])) =>
            {
                (part, in_introduction) = (named.unwrap_or(part), false);
            }
            BlockKind::Paragraph | BlockKind::Item
                if in_introduction && calls.peek().is_none_or(|call| call.range.start >= block.range.end) =>
            {
                section.prose += block.text.trim();
                section.prose.push('\n');
            }
            _ => {}
        }
        if let BlockKind::Heading(depth) = block.kind {
            level = level.min(depth);
        }
        for (clause, referent) in
            same_as::find_references(&block.text).filter(|_| block.kind != BlockKind::Code)
        {
            let mut parts: Vec<_> = find_named_parts(clause).collect();
            if parts.is_empty() {
                parts = if in_introduction { vec![Part::Args, Part::Result] } else { vec![part] };
                // Prose such as "界面与场景1一致" compares something else.
                parts.retain(|_| same_as::has_no_subject(clause));
            }
            section.references.extend(parts.into_iter().map(|part| (part, referent.clone())));
        }

        while let Some(call) = calls.next_if(|call| call.range.start < block.range.end) {
            (part, in_introduction, call_end) = (Part::Args, false, call.range.end);
            section.calls.push(call);
        }
        // A call's own arguments are not a schema.
        let start = block.range.start.max(call_end);
        for (offset, value) in
            text.get(start..block.range.end).map(schemas::find_json_objects).unwrap_or_default()
        {
            section.add_json(start + offset, value, part, block.kind == BlockKind::Code);
        }
    }
    sections.push(section);
    sections
}

/// A heading such as "执行参数" or "Example" continues the section above it.
fn begins_section(title: &str, depth: usize, level: usize, current: &Section) -> bool {
    let is_subheading = pattern!(
        r"(?i)^[\s\d.、]*((执行|调用|输入|请求)?(参数|入参|命令|方式)|(执行)?(返回|结果|输出)|(调用)?示例|成功|失败|(json )?schema|arg(ument)?s\b|param(eter)?s\b|results?\b|returns?\b|examples?\b|call\b|command\b|usage\b)"
    );
    let is_inside_a_function = depth > level && is_function_heading(&current.title);
    // Authors give a function's parts a higher level than the function, too.
    let awaits_its_call = is_function_heading(&current.title) && current.calls.is_empty();
    let is_a_part = (depth >= level || awaits_its_call) && is_subheading.is_match(title);
    is_function_heading(title) || !(is_inside_a_function || is_a_part)
}

impl Section {
    fn add_json(&mut self, offset: usize, value: Value, part: Part, is_fenced: bool) {
        let function_names = schemas::list_function_names(&value);
        let value = value.get("result").filter(|inner| schemas::is_schema(inner)).cloned().unwrap_or(value);
        match schemas::unwrap_args_schema(&value) {
            Some(value) => self.schemas.push(Schema { offset, part: Part::Args, value, function_names }),
            None if schemas::is_schema(&value) => {
                let part = if schemas::is_result_schema(&value) { Part::Result } else { part };
                self.schemas.push(Schema { offset, part, value, function_names });
            }
            None if part == Part::Result && is_fenced => self.examples.push((offset, value)),
            None => {}
        }
    }
}
