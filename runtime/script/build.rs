//! Compiles the TypeScript API and the kits to QuickJS bytecode, so that a host starts without parsing them.

#[path = "src/builtin_name.rs"]
mod builtin_name;
#[path = "src/compiler/mod.rs"]
#[allow(dead_code, reason = "only the engine needs source maps and imports")]
mod compiler;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use oxc::ast::ast::{Declaration, Statement};
use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::module::WriteOptions;
use rquickjs::{CatchResultExt, Context, Ctx, Module, Runtime};

/// Records the bytecode of each module that is loaded.
#[derive(Clone, Default)]
struct Compiler(Rc<RefCell<BTreeMap<String, Vec<u8>>>>);

impl Resolver for Compiler {
    fn resolve<'js>(
        &mut self,
        _: &Ctx<'js>,
        base: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<String> {
        Ok(builtin_name::resolve_specifier(base, name))
    }
}

impl Loader for Compiler {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<Module<'js>> {
        let file =
            Path::new("../..").join(name.trim_start_matches(builtin_name::PREFIX)).with_added_extension("ts");
        println!("cargo::rerun-if-changed={}", file.display());
        let source =
            std::fs::read_to_string(&file).unwrap_or_else(|cause| panic!("{}: {cause}", file.display()));
        let source = add_missing_methods(name, &source);
        let script = compiler::compile_module(&file, &source, false)
            .unwrap_or_else(|error| panic!("{name}: {error:?}"));
        let module = Module::declare(ctx.clone(), name, script.code)?;
        let bytecode = module.write(WriteOptions { strip_source: true, ..WriteOptions::default() })?;
        self.0.borrow_mut().insert(name.into(), bytecode);
        Ok(module)
    }
}

/// A line for each class of OpenHarmony's API: its name, a space, and its methods.
const REFERENCE_METHODS: &str = include_str!("reference/methods.txt");

/// Appends a call for each top-level class or object of `source` that is named as in OpenHarmony's API, which makes
/// the methods that it lacks throw 801.
fn add_missing_methods(module: &str, source: &str) -> String {
    let allocator = Default::default();
    let Ok(program) = compiler::parse_module(&allocator, source) else { return source.into() };
    let get_declared_name = |statement: &Statement| {
        let exported = match statement {
            Statement::ExportDeclaration(export) => Some(&export.declaration),
            _ => None,
        };
        let binding = match exported.or(statement.as_declaration())? {
            Declaration::ClassDeclaration(class) => class.id.as_ref(),
            Declaration::VariableDeclaration(variables) if !variables.declare => {
                variables.declarations.first()?.id.get_binding_identifier()
            }
            _ => None,
        };
        Some(binding?.name.to_string())
    };
    let generate_call = |name: String| {
        let methods =
            REFERENCE_METHODS.lines().find_map(|line| line.strip_prefix(&name)?.strip_prefix(' '))?;
        Some(format!("$addMissingMethods({name}, {name:?}, {methods:?});\n"))
    };
    let calls: String = program.body.iter().filter_map(get_declared_name).filter_map(generate_call).collect();
    // The compiler removes the import if there is no call.
    let path = format!("{}runtime/script/kits/unsupported", "../".repeat(module.matches('/').count()));
    format!("{source}\nimport {{ addMissingMethods as $addMissingMethods }} from {path:?};\n{calls}")
}

fn main() {
    let (runtime, mut compiler) = (Runtime::new().expect("QuickJS starts"), Compiler::default());
    runtime.set_loader(compiler.clone(), compiler.clone());
    Context::full(&runtime).expect("QuickJS starts").with(|ctx| {
        compiler.load(&ctx, builtin_name::MAIN, None).catch(&ctx).expect("the kits compile");
        let lazy = Path::new("../..").join(builtin_name::LAZY_DIRECTORY);
        println!("cargo::rerun-if-changed={}", lazy.display());
        for file in lazy.read_dir().expect("the directory of the lazy kits exists").flatten() {
            let stem = Path::new(builtin_name::LAZY_DIRECTORY).join(file.file_name()).with_extension("");
            let name = format!("{}{}", builtin_name::PREFIX, stem.display());
            compiler.load(&ctx, &name, None).catch(&ctx).expect("the lazy kits compile");
        }
    });

    let out_dir = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let mut table = String::new();
    for (index, (name, bytecode)) in compiler.0.borrow().iter().enumerate() {
        std::fs::write(out_dir.join(format!("{index}.qjs")), bytecode).expect("OUT_DIR is writable");
        let _ = writeln!(table, "({name:?}, include_bytes!(\"{index}.qjs\")),");
    }
    std::fs::write(out_dir.join("builtins.rs"), format!("&[{table}]")).expect("OUT_DIR is writable");
}
