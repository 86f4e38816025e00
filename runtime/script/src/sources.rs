//! An app's script files: reads and compiles them, and maps generated positions back to the source.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use abilitykit::model::bundle::{Diagnostic, Severity};
use abilitykit_bundle::Source;

use crate::arkui::{self, Components};
use crate::compiler::declarations::{Import, list_exported_names};
use crate::compiler::{self, Script};
use crate::{build_profile, dialect, resolve};

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Sources {
    pub root: PathBuf,
    pub mocks: BTreeMap<String, PathBuf>,
    compiled: RefCell<HashMap<PathBuf, Result<Rc<CompiledFile>, Diagnostic>>>,
    mappings: RefCell<HashMap<PathBuf, Vec<[u32; 4]>>>,
}

pub struct CompiledFile {
    pub source: Source,
    pub script: Script,
    pub components: Components,
}

/// What a specifier resolves to.
pub enum ImportTarget {
    File(PathBuf),
    /// A kit, implemented or not, or a package that is not installed.
    Kit,
    Missing,
}

impl Sources {
    pub fn new(root: PathBuf, mocks: BTreeMap<String, PathBuf>) -> Rc<Sources> {
        Rc::new(Sources { root, mocks, ..Sources::default() })
    }

    pub fn to_relative<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.root).unwrap_or(file)
    }

    pub fn resolve_import(&self, importer: &Path, specifier: &str) -> ImportTarget {
        // A mock may import the module that it replaces.
        // `mocks.rs` applies the mock of a kit, member by member.
        let mock = self
            .mocks
            .get(specifier)
            .filter(|mock| *mock != importer && !resolve::is_kit(specifier))
            .cloned();
        let file = mock
            .or_else(|| resolve::resolve_specifier(importer, specifier))
            .or_else(|| build_profile::resolve_specifier(importer, specifier));
        match file {
            Some(file) => ImportTarget::File(file),
            None if resolve::is_relative(specifier) => ImportTarget::Missing,
            None => ImportTarget::Kit,
        }
    }

    pub fn compile_file(&self, file: &Path) -> Result<Rc<CompiledFile>, Diagnostic> {
        self.compiled
            .borrow_mut()
            .entry(file.to_owned())
            .or_insert_with(|| self.read_and_compile(file).map(Rc::new))
            .clone()
    }

    fn read_and_compile(&self, file: &Path) -> Result<CompiledFile, Diagnostic> {
        let relative_path = self.to_relative(file);
        let mut source = match build_profile::generate_source(file) {
            Some(text) => Source { file: relative_path.into(), text },
            None => Source::read(&self.root, relative_path, MAX_FILE_BYTES)?,
        };
        if file.extension().is_some_and(|extension| extension == "json") {
            source.text = format!("export default {}", source.text);
        }
        dialect::strip_annotations(&mut source.text);
        let compile_text = |text: &mut String| {
            dialect::rewrite_declarations(text);
            compiler::compile_module(file, text, false)
        };
        let mut components = Components::new();
        let result = compile_text(&mut source.text).or_else(|_| {
            source.text = dialect::strip_arkts_hints(&source.text);
            components = arkui::replace_components(&mut source);
            compile_text(&mut source.text)
        });
        let mut script = result.map_err(|error| source.syntax_error(error.offset, &error.message))?;
        if file.extension().is_some_and(|extension| extension == "js" || extension == "cjs") {
            let is_es_module = !script.exports.is_empty() || !script.imports.is_empty();
            match script.references.commonjs_exports.take() {
                Some(names) if !is_es_module => wrap_commonjs(&mut script, names),
                _ => add_declared_exports(&mut script, file),
            }
        }
        Ok(CompiledFile { source, script, components })
    }

    /// Maps a one-based `line` and `column` of the generated code to those of the source.
    pub fn map_to_source(&self, file: &Path, line: u32, column: u32) -> (u32, u32) {
        let mut cache = self.mappings.borrow_mut();
        let mappings = cache.entry(file.to_owned()).or_insert_with(|| {
            let recompile =
                |compiled: Rc<CompiledFile>| compiler::compile_module(file, &compiled.source.text, true).ok();
            self.compile_file(file).ok().and_then(recompile).map(|script| script.mappings).unwrap_or_default()
        });
        let position = (line.saturating_sub(1), column.saturating_sub(1));
        let next_index = mappings.partition_point(|[line, column, ..]| (*line, *column) <= position);
        let previous = mappings[..next_index].last().filter(|[line, ..]| *line == position.0);
        let nearest = previous.or(mappings.get(next_index));
        nearest.map_or((line, column), |[_, _, line, column]| (line + 1, column + 1))
    }
}

impl CompiledFile {
    pub fn create_missing_file_error(&self, specifier: &str, import: &Import) -> Diagnostic {
        let message = format!("cannot find '{specifier}': no .ets, .ts or .js file exists at that path");
        self.source.at(import.offset, Severity::Error, message)
    }
}

/// Exports `module.exports` as the default, and each of `names` from it, as Node does.
fn wrap_commonjs(script: &mut Script, mut names: BTreeSet<String>) {
    names.remove("default");
    let generate_export = |(index, name): (usize, &String)| {
        let name = serde_json::json!(name);
        format!(" const export${index} = module.exports[{name}]; export {{ export${index} as {name} }};")
    };
    let named_exports: String = names.iter().enumerate().map(generate_export).collect();
    // The prologue stays on the first line, which keeps the line mappings valid.
    let prologue = "var module = { exports: {} }; (function (module, exports) { ";
    let epilogue = "}).call(module.exports, module, module.exports); export default module.exports;";
    script.code = format!("{prologue}{}\n{epilogue}{named_exports}", script.code);
    script.exports = names;
    script.exports.insert("default".into());
}

/// Adds the types that the `.d.ts` beside `file` exports, so that a re-export of one links.
fn add_declared_exports(script: &mut Script, file: &Path) {
    let Ok(text) = abilitykit_bundle::read_text(&file.with_extension("d.ts"), MAX_FILE_BYTES) else { return };
    let declared = compiler::parse_module(&Default::default(), &text)
        .map(|program| list_exported_names(&program))
        .unwrap_or_default();
    script.code +=
        &compiler::generate_placeholder_exports(declared.difference(&script.exports), "__declared");
    script.exports.extend(declared);
}
