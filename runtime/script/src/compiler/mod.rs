//! Compiles ArkTS and TypeScript to JavaScript, one file at a time. The build script uses it for the kits.

mod async_context;
pub mod declarations;
pub mod references;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use oxc::allocator::Allocator;
use oxc::ast::ast::Program;
use oxc::codegen::{Codegen, CodegenOptions};
use oxc::diagnostics::OxcDiagnostic;
use oxc::parser::Parser;
use oxc::semantic::SemanticBuilder;
use oxc::span::SourceType;
use oxc::transformer::{HelperLoaderMode, TransformOptions, Transformer};

use self::declarations::{Import, list_exported_names, list_imports};
use self::references::References;

#[derive(Debug)]
pub struct SyntaxError {
    pub offset: usize,
    pub message: String,
}

impl From<&OxcDiagnostic> for SyntaxError {
    fn from(diagnostic: &OxcDiagnostic) -> SyntaxError {
        let offset = diagnostic.labels.first().map_or(0, |label| label.offset() as usize);
        SyntaxError { offset, message: diagnostic.message.to_string() }
    }
}

pub struct Script {
    pub code: String,
    /// By specifier.
    pub imports: BTreeMap<String, Import>,
    pub exports: BTreeSet<String>,
    pub references: References,
    /// Zero-based line and column in `code`, then in the source; sorted.
    pub mappings: Vec<[u32; 4]>,
}

pub fn parse_module<'a>(allocator: &'a Allocator, source: &'a str) -> Result<Program<'a>, SyntaxError> {
    let parsed = Parser::new(allocator, source, SourceType::ts().with_module(true)).parse();
    parsed.diagnostics.iter().next().map_or(Ok(parsed.program), |diagnostic| Err(diagnostic.into()))
}

pub fn compile_module(file: &Path, source: &str, with_mappings: bool) -> Result<Script, SyntaxError> {
    let allocator = Allocator::default();
    let mut program = parse_module(&allocator, source)?;
    let exports = list_exported_names(&program);

    let mut options = TransformOptions::default();
    options.decorator.legacy = true;
    options.helper_loader.mode = HelperLoaderMode::External;
    // ArkTS assigns fields in the constructor, and a declaration without an initializer has no effect.
    let is_typed = file.extension().is_some_and(|extension| extension == "ets" || extension == "ts");
    options.assumptions.set_public_class_fields = is_typed;
    options.typescript.remove_class_fields_without_initializer = is_typed;
    let scoping =
        SemanticBuilder::new_compiler().with_enum_eval(true).build(&program).semantic.into_scoping();
    let transformed = Transformer::new(&allocator, file, &options).build_with_scoping(scoping, &mut program);
    if let Some(diagnostic) = transformed.diagnostics.iter().find(|_| transformed.diagnostics.has_errors()) {
        return Err(diagnostic.into());
    }
    let references = References::collect(&program, &transformed.scoping);
    async_context::instrument_program(&allocator, &mut program);

    let source_map_path = with_mappings.then(|| file.to_owned());
    let generated = Codegen::new()
        .with_options(CodegenOptions { source_map_path, ..CodegenOptions::default() })
        .build(&program);
    let tokens = generated.map.iter().flat_map(|map| map.get_tokens());
    let mappings = tokens
        .map(|token| [token.get_dst_line(), token.get_dst_col(), token.get_src_line(), token.get_src_col()])
        .collect();
    let type_exports =
        generate_placeholder_exports(exports.difference(&list_exported_names(&program)), "__type");
    let imports = list_imports(&program, &references);
    Ok(Script { code: generated.code + &type_exports, imports, exports, references, mappings })
}

/// Exports `undefined` under each of `names`. A file may re-export a type without the `type` keyword, and that
/// export must link.
pub fn generate_placeholder_exports<'a>(names: impl Iterator<Item = &'a String>, variable: &str) -> String {
    let specifiers: Vec<_> = names.map(|name| format!("{variable} as {name:?}")).collect();
    if specifiers.is_empty() {
        String::new()
    } else {
        format!("\nvar {variable};\nexport {{ {} }};\n", specifiers.join(", "))
    }
}
