//! What OpenHarmony's kits export, implemented here or not. `scripts/generate-kit-reference.mjs` writes the table.

use serde_json::{Map, Value};

/// A line for each module: its name, a space and a JSON object. That of a `@kit.*` module gives, for each member,
/// `[module]` if it is that module's default export, and `[module, export]` if it is a named enum or constant.
/// That of any other module gives each export's constants, and ArkUI's globals are the default export of `globals`.
const MODULES: &str = include_str!("../reference/modules.txt");

fn read_entry(module: &str) -> Map<String, Value> {
    let json = MODULES.lines().find_map(|line| line.strip_prefix(module)?.strip_prefix(' '));
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// The module and the export that `name` of `module` stands for.
pub fn resolve_export(module: &str, name: &str) -> (String, String) {
    let origin =
        module.starts_with("@kit.").then(|| read_entry(module).remove(name)).flatten().unwrap_or_default();
    match origin[0].as_str() {
        Some(origin_module) => (origin_module.into(), origin[1].as_str().unwrap_or("default").into()),
        None => (module.into(), name.into()),
    }
}

/// Whether `name` of `module` is an enum or a constant, and so has nothing to implement.
pub fn is_constant(module: &str, name: &str) -> bool {
    resolve_export(module, name).1 != "default" && find_constants(module, name).is_some()
}

/// As JSON: the value of the enum or constant `name` of `module`, or the constants that the namespace `name` has.
pub fn find_constants(module: &str, name: &str) -> Option<String> {
    let (module, name) = resolve_export(module, name);
    let entry = read_entry(&module);
    // The members of a module's default export can also be imported by name.
    entry.get(&name).or_else(|| entry.get("default")?.get(&name)).map(Value::to_string)
}

/// The names under which the kit `kit` exports default exports, each with its module.
pub fn list_kit_members(kit: &str) -> impl Iterator<Item = (String, String)> {
    let members = read_entry(kit).into_iter().filter(|(_, origin)| origin[1].is_null());
    members.filter_map(|(name, origin)| Some((name, origin[0].as_str()?.into())))
}
