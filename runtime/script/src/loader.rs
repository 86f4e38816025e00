//! Resolves and loads modules for QuickJS: built-in bytecode, an app's files, and stubs for its kit imports.
//!
//! Each file that imports a kit gets a stub module that exports exactly the names it imports. Every import
//! therefore links, and an unsupported member throws only when it is used.

use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::{Ctx, Exception, Function, Module, Object, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::barrel::BarrelCache;
use crate::mocks::find_mocked_exports;
use crate::sources::{ImportTarget, Sources};
use crate::{builtin_name, resolve};

const BUILTINS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtins.rs"));
const STUB_PREFIX: &str = "kit:";
/// The name of a generated module that only re-exports others is this prefix and its code.
const FORWARDER_PREFIX: &str = "forward:";
/// The global through which `kits/modules.ts` provides the kits.
pub const REGISTRY: &str = "$kits";

#[derive(Clone)]
pub struct ModuleLoader {
    sources: Rc<Sources>,
    barrels: BarrelCache,
}

/// The resolver passes it to the loader as the module's name.
#[derive(Serialize, Deserialize)]
struct StubModule {
    module: String,
    names: BTreeSet<String>,
    /// The importer holds the namespace object, so it may read any implemented member.
    exports_all: bool,
}

impl ModuleLoader {
    pub fn new(sources: Rc<Sources>) -> ModuleLoader {
        ModuleLoader { sources, barrels: BarrelCache::default() }
    }

    /// The module name for `file`. If `file` re-exports a missing package, it names a forwarder that adds stubs
    /// for those of `requested` that the package would have exported.
    fn get_file_module_name(&mut self, ctx: &Ctx, file: &Path, requested: &BTreeSet<String>) -> String {
        let path = file.to_string_lossy();
        let barrel = self.barrels.get_barrel(&self.sources, file);
        let missing =
            barrel.find_missing_exports(requested, |kit| list_members(ctx, kit).unwrap_or_default());
        let Some((module, names)) = missing else { return path.into() };
        let specifiers = Vec::from_iter(names.iter().map(|name| json!(name).to_string())).join(", ");
        let stub = json!(StubModule { module, names, exports_all: false }.to_name());
        let path = json!(path);
        // The stubs come first, so that they are initialized even in an import cycle.
        let mut code =
            format!("{FORWARDER_PREFIX}export {{ {specifiers} }} from {stub}; export * from {path};");
        if self.sources.compile_file(file).is_ok_and(|file| file.script.exports.contains("default")) {
            code += &format!(" export {{ default }} from {path};");
        }
        code
    }

    /// The name of `stub` or, if mocks replace some of its members, that of a forwarder to both.
    fn get_kit_module_name(&mut self, importer: &Path, stub: StubModule) -> String {
        let mocked = resolve::is_kit(&stub.module)
            .then(|| find_mocked_exports(&self.sources, &mut self.barrels, importer, &stub.module));
        let Some(mocked) = mocked.filter(|mocked| !mocked.is_empty()) else { return stub.to_name() };
        let stub_name = json!(stub.to_name());
        let mut code = format!("{FORWARDER_PREFIX}export * from {stub_name};");
        if stub.names.contains("default") && !mocked.contains_key("default") {
            code += &format!(" export {{ default }} from {stub_name};");
        }
        for (name, (file, mock_name)) in mocked {
            let path = json!(file.to_string_lossy());
            code += &format!(" export {{ {} as {} }} from {path};", json!(mock_name), json!(name));
        }
        code
    }
}

impl Resolver for ModuleLoader {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        base: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        if base.is_empty() || base.starts_with(builtin_name::PREFIX) || base.starts_with(FORWARDER_PREFIX) {
            let is_relative = name.starts_with('.');
            return Ok(if is_relative { builtin_name::resolve_specifier(base, name) } else { name.into() });
        }
        let importer = self.sources.compile_file(base.as_ref()).ok();
        let import = importer.as_ref().and_then(|file| file.script.imports.get(name));
        let mut names = import.map(|import| import.names.clone()).unwrap_or_default();
        match self.sources.resolve_import(base.as_ref(), name) {
            ImportTarget::File(file) => return Ok(self.get_file_module_name(ctx, &file, &names)),
            ImportTarget::Kit => {}
            ImportTarget::Missing => {
                let message = match (&importer, import) {
                    (Some(file), Some(import)) => file.create_missing_file_error(name, import).to_string(),
                    _ => format!("cannot find {name}"),
                };
                return Err(Exception::throw_message(ctx, &message));
            }
        }
        let mut exports_all = import.is_none_or(|import| import.is_namespace);
        if let Some(references) = importer.as_ref().map(|file| &file.script.references)
            && (import.is_none() || references.dynamic_imports.contains(&Some(name.into())))
        {
            exports_all = true;
            // `import()` would treat a module that exports `then` as a promise.
            names.extend(references.property_names.iter().filter(|name| *name != "then").cloned());
            names.insert("default".into());
        }
        Ok(self.get_kit_module_name(base.as_ref(), StubModule { module: name.into(), names, exports_all }))
    }
}

impl Loader for ModuleLoader {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js>> {
        if let Some((_, bytecode)) = BUILTINS.iter().find(|(builtin, _)| *builtin == name) {
            // SAFETY: the same build of QuickJS wrote the bytecode.
            return unsafe { Module::load(ctx.clone(), bytecode) };
        }
        if let Some(stub) =
            name.strip_prefix(STUB_PREFIX).and_then(|json| serde_json::from_str::<StubModule>(json).ok())
        {
            return Module::declare(ctx.clone(), name, stub.generate_code(ctx)?);
        }
        if let Some(code) = name.strip_prefix(FORWARDER_PREFIX) {
            return Module::declare(ctx.clone(), name, code);
        }
        match self.sources.compile_file(Path::new(name)) {
            Ok(file) => {
                if file.script.references.reads_regexp_statics {
                    load_lazy_module(ctx.clone(), "regExpStatics".into())?;
                }
                // A JavaScript library may probe for a browser's global of the same name.
                if name.ends_with(".ets") || name.ends_with(".ts") {
                    let global_names = file.script.references.global_names.clone();
                    get_registry_function(ctx, "defineGlobals")?.call::<_, ()>((global_names,))?;
                }
                Module::declare(ctx.clone(), name, file.script.code.as_str())
            }
            Err(error) => Err(Exception::throw_syntax(ctx, &error.to_string())),
        }
    }
}

impl StubModule {
    fn to_name(&self) -> String {
        format!("{STUB_PREFIX}{}", json!(self))
    }

    fn generate_code(mut self, ctx: &Ctx) -> Result<String> {
        if self.exports_all {
            self.names.extend(list_members(ctx, &self.module)?);
        }
        let generate_export = |(index, name): (usize, &String)| {
            let arguments = json!([self.module, name]);
            format!(
                "const m${index} = {REGISTRY}.getMember(...{arguments}); export {{ m${index} as {} }};\n",
                json!(name)
            )
        };
        Ok(self.names.iter().enumerate().map(generate_export).collect())
    }
}

/// Loads a module of `kits/lazy` synchronously. `import()` would run other promise jobs in the middle of a script.
pub fn load_lazy_module<'js>(ctx: Ctx<'js>, kit: String) -> Result<Object<'js>> {
    let name = format!("{}{}/{kit}", builtin_name::PREFIX, builtin_name::LAZY_DIRECTORY);
    let (module, evaluation) =
        Module::declare(ctx, format!("{name}?"), format!("export * from {name:?}"))?.eval()?;
    evaluation.result::<()>().transpose()?;
    module.namespace()
}

/// The implemented members of the kit `module`.
pub fn list_members(ctx: &Ctx, module: &str) -> Result<Vec<String>> {
    get_registry_function(ctx, "listMembers")?.call((module,))
}

fn get_registry_function<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
    ctx.globals().get::<_, Object>(REGISTRY)?.get(name)
}
