//! `BuildProfile.ets`, which DevEco generates for each module and few projects commit.
//!
//! It describes the release build of the default product.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::packages::read_manifest;

const NAME: &str = "BuildProfile";

/// The path of the generated file in the importer's module, if `specifier` names it.
pub fn resolve_specifier(importer: &Path, specifier: &str) -> Option<PathBuf> {
    if specifier.trim_start_matches(['.', '/']) != NAME {
        return None;
    }
    let module = importer.ancestors().find(|directory| directory.join("src/main/module.json5").exists())?;
    Some(module.join(NAME).with_extension("ets"))
}

/// The source of `file`, if it is a `BuildProfile.ets` that does not exist.
pub fn generate_source(file: &Path) -> Option<String> {
    let module = file.parent().filter(|_| file.file_stem() == Some(NAME.as_ref()) && !file.exists())?;
    let root = module.ancestors().find(|directory| directory.join("AppScope/app.json5").exists())?;
    let app = &read_manifest(root, "AppScope/app.json5")["app"];
    let standard = json!({
        "BUNDLE_NAME": app["bundleName"],
        "BUNDLE_TYPE": app["bundleType"].as_str().unwrap_or("app"),
        "VERSION_CODE": app["versionCode"],
        "VERSION_NAME": app["versionName"],
        "HAR_VERSION": read_manifest(module, "oh-package.json5")["version"],
        "TARGET_NAME": "default",
        "PRODUCT_NAME": "default",
        "BUILD_MODE_NAME": "release",
        "DEBUG": false,
    });

    let (project, module_profile) =
        (&read_manifest(root, "build-profile.json5")["app"], read_manifest(module, "build-profile.json5"));
    let find_by_name = |list: &Value, name: &str| {
        list.as_array().into_iter().flatten().find(|entry| entry["name"] == name).cloned().unwrap_or_default()
    };
    // In increasing order of precedence.
    let options = [
        &find_by_name(&project["products"], "default")["buildOption"],
        &find_by_name(&project["buildModeSet"], "release")["buildOption"],
        &module_profile["buildOption"],
        &find_by_name(&module_profile["buildOptionSet"], "release"),
        &find_by_name(&module_profile["targets"], "default")["config"]["buildOption"],
    ];
    let custom = options.map(|option| &option["arkOptions"]["buildProfileFields"]);
    let fields: Map<_, _> = [&standard]
        .into_iter()
        .chain(custom)
        .filter_map(Value::as_object)
        .flatten()
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    let generate_export = |(index, name): (usize, &String)| {
        format!("const field{index} = fields[{0}]; export {{ field{index} as {0} }};\n", json!(name))
    };
    let exports: String = fields.keys().enumerate().map(generate_export).collect();
    Some(format!("const fields = {};\nexport default fields;\n{exports}", json!(fields)))
}
