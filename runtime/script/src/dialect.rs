//! Rewrites the ArkTS that oxc rejects or miscompiles. Line numbers are preserved.

use std::ops::Range;

use oxc::ast::ast::{Declaration, Statement, TSNamespaceDeclaration, TSNamespaceDeclarationBody};
use regex_lite::Regex;

use crate::compiler::parse_module;
use crate::scanner::{find_group_end, mask_literals};

/// For syntax that oxc cannot parse. `pattern` must be a valid literal.
pub fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Blanks `import lazy`, and `@Concurrent` and `@Sendable` on functions and types, none of which is TypeScript.
pub fn strip_arkts_hints(text: &str) -> String {
    let blank_hint = |captures: &regex_lite::Captures| {
        format!("{}{}{}", &captures[1], " ".repeat(captures[2].len()), &captures[3])
    };
    let text = compile_regex(r"(?m)^(\s*import\s+)(lazy)(\s*[{*]|\s+\w+\s*(?:,|from\b))")
        .replace_all(text, blank_hint);
    compile_regex(r"(?m)^(\s*)(@Concurrent|@Sendable)((?:\s|//.*|/\*[\s\S]*?\*/)+(?:export\s+)?(?:async\s+)?(?:function|type)\b)")
        .replace_all(&text, blank_hint)
        .into_owned()
}

/// Replaces `length` bytes at `offset` with `text`.
pub struct Edit {
    pub offset: u32,
    pub length: usize,
    pub text: String,
}

impl Edit {
    /// Replaces `range` of `code` with `text`, followed by as many newlines as the range has.
    pub fn replace_lines(code: &str, range: Range<usize>, text: String) -> Edit {
        let text = text + &"\n".repeat(code[range.clone()].matches('\n').count());
        Edit { offset: range.start as u32, length: range.len(), text }
    }
}

/// Removes the annotations that only DevEco's compiler reads. They look like decorators, but can precede any declaration.
pub fn strip_annotations(text: &mut String) {
    if !text.contains("@Available") && !text.contains("@SuppressWarnings") {
        return;
    }
    let (code, mut edits, mut offset) = (mask_literals(text), Vec::new(), 0);
    let annotation_pattern = compile_regex(r"@(?:Available|SuppressWarnings)\b(?:\s*\()?");
    while let Some(annotation) = annotation_pattern.find_at(&code, offset) {
        let has_arguments = annotation.as_str().ends_with('(');
        offset = if has_arguments { find_group_end(&code, annotation.end() - 1) } else { annotation.end() };
        edits.push(Edit::replace_lines(&code, annotation.start()..offset, String::new()));
    }
    apply_edits(text, edits);
}

/// oxc copies a namespace's `export let` where TypeScript shares it, and drops a `declare const enum` that
/// TypeScript inlines.
pub fn rewrite_declarations(text: &mut String) {
    // Spares most files a second parse.
    if !text.contains("namespace ") && !text.contains("declare const enum") {
        return;
    }
    let mut edits = Vec::new();
    if let Ok(program) = parse_module(&Default::default(), text) {
        find_edits(&program.body, false, &mut edits);
    }
    apply_edits(text, edits);
}

/// `edits` must be in order, and must not overlap.
pub fn apply_edits(text: &mut String, edits: Vec<Edit>) {
    let (mut output, mut copied_length) = (String::new(), 0);
    for edit in edits {
        output.extend([&text[copied_length..edit.offset as usize], &edit.text]);
        copied_length = edit.offset as usize + edit.length;
    }
    *text = output + &text[copied_length..];
}

fn find_edits(statements: &[Statement], is_in_namespace: bool, edits: &mut Vec<Edit>) {
    for statement in statements {
        let exported = match statement {
            Statement::ExportDeclaration(export) => Some(&export.declaration),
            _ => None,
        };
        match exported.or(statement.as_declaration()) {
            Some(Declaration::TSNamespaceDeclaration(namespace)) if !namespace.declare => {
                find_edits(get_namespace_body(namespace), true, edits)
            }
            Some(Declaration::TSEnumDeclaration(declaration))
                if declaration.declare && declaration.r#const =>
            {
                edits.push(Edit {
                    offset: declaration.span.start,
                    length: "declare".len(),
                    text: "       ".into(),
                })
            }
            Some(Declaration::VariableDeclaration(variables))
                if is_in_namespace
                    && exported.is_some()
                    && !variables.kind.is_const()
                    && !variables.declare =>
            {
                let names =
                    variables.declarations.iter().flat_map(|variable| variable.id.get_binding_identifiers());
                let text = names.map(|binding| generate_accessor(&binding.name)).collect();
                edits.push(Edit { offset: variables.span.end, length: 0, text });
            }
            _ => {}
        }
    }
}

fn get_namespace_body<'a>(namespace: &'a TSNamespaceDeclaration<'a>) -> &'a [Statement<'a>] {
    match &namespace.body {
        TSNamespaceDeclarationBody::TSModuleBlock(block) => &block.body,
        TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) => get_namespace_body(inner),
    }
}

/// A namespace compiles to a function that receives its object. A member may shadow that parameter's name.
fn generate_accessor(name: &str) -> String {
    let access = format!("get: () => {name}, set: ({name}$) => {name} = {name}$, enumerable: true");
    format!(";Reflect.defineProperty(arguments[0], {name:?}, {{ {access} }});")
}
