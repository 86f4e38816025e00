//! Analyzes scripts without running them, for `abilitykit check`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use abilitykit::model::bundle::{Diagnostic, ScriptReport, Severity};
use abilitykit_bundle::Source;
use oxc::ast::ast::{
    Class, ClassElement, Declaration, ExportDefaultDeclarationKind, Expression, FormalParameters,
    MethodDefinitionKind, Program, Statement, TSType,
};
use oxc::span::GetSpan;

use crate::barrel::BarrelCache;
use crate::compiler::declarations::Import;
use crate::compiler::parse_module;
use crate::engine::Engine;
use crate::sources::{CompiledFile, ImportTarget};
use crate::{loader, locale_check, reference};

/// `setup_entries` are host abilities and AbilityStages. A skill runs despite their errors, so those are warnings.
pub fn inspect_scripts(engine: &Engine, entries: Vec<PathBuf>, setup_entries: Vec<PathBuf>) -> ScriptReport {
    let (sources, mut report) = (&engine.sources, ScriptReport::default());
    let mut entry_paths = Vec::new();
    for entry in entries {
        entry_paths.push(sources.root.join(&entry));
        let Ok(file) = sources.compile_file(&sources.root.join(&entry)) else { continue };
        if !file.script.exports.contains("default") {
            let message = "there is no default export; write `export default class`";
            report.diagnostics.push(file.source.at(0, Severity::Error, message));
        }
        report.methods.extend(list_methods(&file.source).map(|methods| (entry, methods)));
    }

    let mut checker = ImportChecker {
        engine,
        barrels: BarrelCache::default(),
        entry_paths,
        queue: Vec::new(),
        visited: HashSet::new(),
    };
    report.diagnostics.extend(checker.check_files(checker.entry_paths.clone()));
    let setup_diagnostics =
        checker.check_files(setup_entries.iter().map(|entry| sources.root.join(entry)).collect());
    let to_warning = |diagnostic| Diagnostic { severity: Severity::Warning, ..diagnostic };
    report.diagnostics.extend(setup_diagnostics.into_iter().map(to_warning));
    report
}

struct ImportChecker<'a> {
    engine: &'a Engine,
    barrels: BarrelCache,
    entry_paths: Vec<PathBuf>,
    /// The files that remain to be checked.
    queue: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
}

impl ImportChecker<'_> {
    /// Checks `files` and all that they import, except what an earlier call has checked.
    fn check_files(&mut self, files: Vec<PathBuf>) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        self.queue = files;
        while let Some(path) = self.queue.pop() {
            match self.visited.insert(path.clone()).then(|| self.engine.sources.compile_file(&path)) {
                Some(Ok(file)) => {
                    diagnostics.extend(locale_check::find_unsupported_uses(&file.source));
                    for (specifier, import) in &file.script.imports {
                        diagnostics.extend(self.check_import(&path, &file, specifier, import));
                    }
                }
                Some(Err(error)) => diagnostics.push(error),
                None => {}
            }
        }
        diagnostics
    }

    /// The first ArkUI component of `target` that the file `path` imports.
    fn find_imported_component(&self, path: &Path, target: &Path, import: &Import) -> Option<Diagnostic> {
        let file = self.engine.sources.compile_file(target).ok()?;
        let is_imported = |name: &String| {
            import.names.contains(name) || (import.is_reexported && file.script.exports.contains(name))
        };
        let (_, diagnostic) = file.components.iter().find(|(name, _)| is_imported(name))?;
        // Other app code often imports a component for a function that a skill never calls.
        let is_entry = self.entry_paths.iter().any(|entry| entry == path);
        Some(Diagnostic {
            severity: if is_entry { Severity::Error } else { Severity::Warning },
            ..diagnostic.clone()
        })
    }

    fn check_import(
        &mut self,
        path: &Path,
        file: &CompiledFile,
        specifier: &str,
        import: &Import,
    ) -> Option<Diagnostic> {
        let engine = self.engine;
        let list_members =
            |kit: &str| engine.with_context(|ctx| loader::list_members(&ctx, kit)).unwrap_or_default();
        match engine.sources.resolve_import(path, specifier) {
            ImportTarget::File(target) => {
                let barrel = self.barrels.get_barrel(&engine.sources, &target);
                let missing = barrel.find_missing_exports(&import.names, list_members);
                let warning =
                    missing.map(|(package, names)| create_unsupported_warning(file, import, &package, names));
                let diagnostic = warning.or_else(|| self.find_imported_component(path, &target, import));
                self.queue.push(target);
                diagnostic
            }
            ImportTarget::Kit => {
                let mut missing = &import.names - &BTreeSet::from_iter(list_members(specifier));
                missing.retain(|name| !reference::is_constant(specifier, name));
                (!missing.is_empty()).then(|| create_unsupported_warning(file, import, specifier, missing))
            }
            ImportTarget::Missing => Some(file.create_missing_file_error(specifier, import)),
        }
    }
}

fn create_unsupported_warning(
    file: &CompiledFile,
    import: &Import,
    module: &str,
    names: BTreeSet<String>,
) -> Diagnostic {
    let names = Vec::from_iter(names);
    let subject =
        if names == ["default"] { module.into() } else { format!("{} of {module}", names.join(", ")) };
    let message = format!(
        "{subject} is not available here, and using it throws 801; install with --mock {module}=FILE to replace it"
    );
    file.source.at(import.offset, Severity::Warning, message)
}

/// The methods of the default export, each with its error, if any. `None` unless the whole class is in `source`.
fn list_methods(source: &Source) -> Option<BTreeMap<String, Option<Diagnostic>>> {
    let allocator = Default::default();
    let program = parse_module(&allocator, &source.text).ok()?;
    let class = find_default_class(&program).filter(|class| class.heritage.is_none())?;
    let check_method = |element: &ClassElement| {
        let parameters = match element {
            ClassElement::MethodDefinition(method) if method.kind == MethodDefinitionKind::Method => {
                &method.value.params
            }
            ClassElement::PropertyDefinition(property) => match property.value.as_ref()? {
                Expression::ArrowFunctionExpression(function) => &function.params,
                _ => return None,
            },
            _ => return None,
        };
        let name = element.static_name()?.display().to_string();
        let error = if element.r#static() {
            Some(format!("{name} is static, but skills are called on an instance; remove `static`"))
        } else {
            (!has_info_parameter(parameters)).then(|| {
                format!("the first parameter of {name} must be `info: scriptManager.ArkTSScriptInfo`")
            })
        };
        Some((name, error.map(|message| source.at(element.span().start as usize, Severity::Error, message))))
    };
    Some(class.body.body.iter().filter_map(check_method).collect())
}

fn has_info_parameter(parameters: &FormalParameters) -> bool {
    parameters.items.first().is_some_and(|first| {
        match first.type_annotation.as_ref().map(|annotation| &annotation.type_annotation) {
            Some(TSType::TSTypeReference(named)) => {
                named.type_name.to_string().ends_with("Info") || named.type_name.to_string() == "ESObject"
            }
            Some(other) => matches!(other, TSType::TSAnyKeyword(_)),
            None => true,
        }
    })
}

fn find_default_class<'a>(program: &'a Program<'a>) -> Option<&'a Class<'a>> {
    let exported = program.body.iter().find_map(|statement| match statement {
        Statement::ExportDefaultDeclaration(export) => Some(&export.declaration),
        _ => None,
    })?;
    let name = match exported {
        ExportDefaultDeclarationKind::ClassDeclaration(class) => return Some(class),
        ExportDefaultDeclarationKind::Identifier(name) => name.name,
        _ => return None,
    };
    let mut classes = program.body.iter().filter_map(|statement| match statement {
        Statement::ClassDeclaration(class) => Some(&**class),
        Statement::ExportDeclaration(export) => match &export.declaration {
            Declaration::ClassDeclaration(class) => Some(&**class),
            _ => None,
        },
        _ => None,
    });
    classes.find(|class| class.id.as_ref().is_some_and(|id| id.name == name))
}
