//! Makes a file in ArkUI syntax compilable, so that its plain classes and functions work. Line numbers are preserved.
//!
//! oxc cannot parse a `struct` or the body of a builder, so each is found by its braces, and replaced with code that
//! throws 801 when it is used.

use std::collections::BTreeMap;
use std::ops::Range;

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit_bundle::Source;
use oxc::ast::ast::{Declaration, Statement};
use oxc::span::{GetSpan, Span};
use serde_json::json;

use crate::compiler::parse_module;
use crate::dialect::{Edit, apply_edits, compile_regex};
use crate::loader::REGISTRY;
use crate::scanner::{find_group_end, mask_literals};

/// The components and builders of a file, by name.
pub type Components = BTreeMap<String, Diagnostic>;

pub fn replace_components(source: &mut Source) -> Components {
    let code = mask_literals(&source.text);
    let header_pattern = compile_regex(concat!(
        r"(?<default>\bexport\s+default\s+)?\bstruct\s+(?<struct>\w+)[^{;=()]*\{",
        r"|(?<decorator>(?<builder>@(?:Builder|LocalBuilder|Styles|Extend|AnimatableExtend))\b\s*(?:\(\s*\w*\s*\))?)",
        r"\s*(?:(?:export|default|function|static|public|private|protected)\s+)*(?<function>\w+)[^{;=()]*\(",
        r"|@\w+(?:\s*\()?",
    ));
    let (mut components, mut edits, mut offset) = (Components::new(), Vec::new(), 0);
    let mut replace_range = |range, text| edits.push(Edit::replace_lines(&code, range, text));
    // The decorators directly before the current header.
    let mut decorators: Vec<Range<usize>> = Vec::new();
    while let Some(header) = header_pattern.captures_at(&code, offset) {
        let Some(Range { start, end }) = header.get(0).map(|matched| matched.range()) else { break };
        offset = if code[..end].ends_with(['(', '{']) { find_group_end(&code, end - 1) } else { end };
        if decorators.last().is_some_and(|last| !matches!(code[last.end..start].trim(), "" | "export")) {
            decorators.clear();
        }
        let Some(name) = header.name("struct").or(header.name("function")) else {
            decorators.push(start..offset);
            continue;
        };
        decorators.drain(..).for_each(|range| replace_range(range, String::new()));
        let kind = header.name("builder").map_or("struct", |builder| builder.as_str());
        let message = format!("{kind} {} is ArkUI, which cannot run here", name.as_str());
        let (diagnostic, name) = (source.at(name.start(), Severity::Error, message), name.as_str());
        let Diagnostic { file, line, column, message, .. } = &diagnostic;
        let reason = json!(format!("{}:{line}:{column}: {message}", file.display()));
        let stub = format!("{REGISTRY}.createComponent({name:?}, {reason})");
        if let Some(decorator) = header.name("decorator") {
            let body_start = code[offset..].find('{').map_or(code.len(), |index| offset + index);
            offset = find_group_end(&code, body_start);
            replace_range(decorator.range(), String::new());
            replace_range(body_start..offset, format!("{{ {stub}(); }}"));
        } else {
            let export = header.name("default").map(|_| format!(" export default {name};"));
            replace_range(start..offset, format!("const {name} = {stub};{}", export.unwrap_or_default()));
        }
        if header[0].split_whitespace().any(|word| word == "default") {
            components.insert("default".into(), diagnostic.clone());
        }
        components.insert(name.into(), diagnostic);
    }
    if !components.is_empty() {
        apply_edits(&mut source.text, edits);
        guard_statements(&mut source.text);
    }
    components
}

/// The rest of such a file often builds its UI at load time, with globals that do not exist here. A statement that
/// throws must not fail the files that import this one, so its bindings become stubs instead.
fn guard_statements(text: &mut String) {
    let allocator = Default::default();
    let Ok(program) = parse_module(&allocator, text) else { return };
    let mut edits = Vec::new();
    let mut wrap_span = |span: Span, prefix: String, suffix: String| {
        edits.push(Edit { offset: span.start, length: 0, text: prefix });
        edits.push(Edit { offset: span.end, length: 0, text: suffix });
    };
    let format_guard = |name: &str| format!("{REGISTRY}.guardInitializer({}, () => ", json!(name));
    let mut blanked_keywords = Vec::new();
    for statement in &program.body {
        let exported = match statement {
            Statement::ExportDeclaration(export) => Some(&export.declaration),
            _ => None,
        };
        match exported.or(statement.as_declaration()) {
            Some(Declaration::VariableDeclaration(variables)) => {
                for variable in &variables.declarations {
                    let Some(value) = variable.init.as_ref().filter(|value| !value.is_function()) else {
                        continue;
                    };
                    let name = variable.id.span().source_text(text);
                    wrap_span(value.span(), format_guard(name) + "(", "))".into());
                }
            }
            Some(Declaration::ClassDeclaration(class)) if !class.declare => {
                let Some(name) = class.id.as_ref().map(|id| id.name.as_str()) else { continue };
                let Span { start, end, .. } = statement.span();
                let start =
                    class.decorators.first().map_or(start, |decorator| decorator.span.start.min(start));
                let export = exported.map_or("", |_| "export ");
                let prefix = format!(";{export}const {name} = {}{{ ", format_guard(name));
                wrap_span(Span::new(start, end), prefix, format!(" return {name}; }});"));
                let header = Span::new(start, class.body.span.start).source_text(text);
                let keyword_index = exported.and_then(|_| mask_literals(header).rfind("export"));
                blanked_keywords.extend(keyword_index.map(|index| start + index as u32));
            }
            None if matches!(statement, Statement::ExpressionStatement(_)) => {
                wrap_span(statement.span(), format!(";{}{{ ", format_guard("")), " });".into());
            }
            _ => {}
        }
    }
    let blank_keyword = |offset| Edit { offset, length: "export".len(), text: String::new() };
    edits.extend(blanked_keywords.into_iter().map(blank_keyword));
    edits.sort_by_key(|edit| edit.offset);
    apply_edits(text, edits);
}
