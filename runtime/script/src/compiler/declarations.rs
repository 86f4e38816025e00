//! A module's `import` and `export` declarations.

use std::collections::{BTreeMap, BTreeSet};

use oxc::ast::ast::{Declaration, ImportDeclarationSpecifier, Program, Statement};

use super::references::References;

/// What a file imports from one module, after type erasure.
#[derive(Clone, Default)]
pub struct Import {
    /// Of the specifier in the source.
    pub offset: usize,
    /// The named imports, and the members that the file reads from an `import * as` binding.
    pub names: BTreeSet<String>,
    /// Set by `import * as`, `export * as` and `export *`.
    pub is_namespace: bool,
    /// Set by `export *`.
    pub is_reexported: bool,
}

impl Import {
    fn add_specifier(&mut self, specifier: &ImportDeclarationSpecifier, references: &References) {
        match specifier {
            ImportDeclarationSpecifier::ImportSpecifier(named) => {
                self.names.insert(named.imported.name().to_string());
            }
            ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => {
                self.names.insert("default".into());
            }
            ImportDeclarationSpecifier::ImportNamespaceSpecifier(namespace) => {
                self.is_namespace = true;
                self.names.extend(references.list_namespace_members(&namespace.local).cloned());
            }
        }
    }
}

pub fn list_imports(program: &Program, references: &References) -> BTreeMap<String, Import> {
    let mut imports = BTreeMap::<String, Import>::new();
    for statement in &program.body {
        let source = match statement {
            Statement::ImportDeclaration(declaration) => &declaration.source,
            Statement::ExportFromDeclaration(declaration) => &declaration.source,
            Statement::ExportAllDeclaration(declaration) => &declaration.source,
            _ => continue,
        };
        let import = imports.entry(source.value.display().to_string()).or_default();
        import.offset = source.span.start as usize;
        match statement {
            Statement::ImportDeclaration(declaration) => {
                for specifier in declaration.specifiers.iter().flatten() {
                    import.add_specifier(specifier, references);
                }
            }
            Statement::ExportFromDeclaration(declaration) => {
                let specifiers = declaration.specifiers.iter();
                import.names.extend(specifiers.map(|specifier| specifier.local.name().to_string()));
            }
            Statement::ExportAllDeclaration(declaration) => {
                import.is_namespace = true;
                import.is_reexported |= declaration.exported.is_none();
            }
            _ => {}
        }
    }
    imports
}

pub fn list_exported_names(program: &Program) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for statement in &program.body {
        match statement {
            Statement::ExportDefaultDeclaration(_) => names.extend(["default".into()]),
            Statement::ExportAllDeclaration(export) => {
                names.extend(export.exported.iter().map(|exported| exported.name().to_string()))
            }
            Statement::ExportNamedDeclaration(export) => {
                names.extend(export.specifiers.iter().map(|specifier| specifier.exported.name().to_string()))
            }
            Statement::ExportFromDeclaration(export) => {
                names.extend(export.specifiers.iter().map(|specifier| specifier.exported.name().to_string()))
            }
            Statement::ExportDeclaration(export) => match &export.declaration {
                Declaration::VariableDeclaration(variables) => {
                    let bindings = variables
                        .declarations
                        .iter()
                        .flat_map(|variable| variable.id.get_binding_identifiers());
                    names.extend(bindings.map(|binding| binding.name.to_string()));
                }
                other => names.extend(other.id().map(|binding| binding.name.to_string())),
            },
            _ => {}
        }
    }
    names
}
