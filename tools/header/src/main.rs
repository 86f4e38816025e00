//! Prints the C header for the library in the current directory.

mod error_names;

use std::collections::HashMap;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut config = cbindgen::Config::from_file("cbindgen.toml")?;
    config.after_includes = Some(format_version_macros());
    let mut bindings = cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate()?;
    // cbindgen exports every public constant of the crate.
    bindings.constants.retain(|constant| constant.export_name.starts_with("AK_"));
    let mut header = Vec::new();
    bindings.write(&mut header);
    print!("{}", error_names::replace_error_numbers(&expand_pointer_types(&String::from_utf8(header)?)));
    Ok(())
}

/// This crate has the library's version, which is the workspace's.
fn format_version_macros() -> String {
    format!(
        r#"
/**
 * The version of this header. ak_version() gives that of the library.
 */
#define AK_VERSION_MAJOR {}
#define AK_VERSION_MINOR {}
#define AK_VERSION_PATCH {}
#define AK_VERSION_STRING "{}""#,
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
        env!("CARGO_PKG_VERSION"),
    )
}

/// Replaces the Rust wrappers `Text`, `In<T>` and `Out<T>` with C pointer types, and removes their typedefs.
fn expand_pointer_types(header: &str) -> String {
    let mut pointer_types = HashMap::from([("Text", "const char *".to_owned())]);
    let mut declarations = Vec::new();
    for declaration in header.split("\n\n") {
        match parse_wrapper_typedef(declaration) {
            Some((name, "const Text ")) => _ = pointer_types.insert(name, "const char *const *".into()),
            Some((name, pointee)) => _ = pointer_types.insert(name, format!("{pointee}*")),
            None => declarations.push(declaration),
        }
    }

    let mut output = String::new();
    for section in declarations.join("\n\n").split_inclusive("*/") {
        let (code, comment) = section.split_at(section.find("/*").unwrap_or(section.len()));
        for token in code.split_inclusive(|character: char| !character.is_alphanumeric() && character != '_')
        {
            output += token
                .strip_suffix(' ')
                .and_then(|name| pointer_types.get(name))
                .map_or(token, String::as_str);
        }
        output += comment;
    }
    output
}

/// Returns the name and the pointee of a declaration such as `typedef const T *In_T;`.
fn parse_wrapper_typedef(declaration: &str) -> Option<(&str, &str)> {
    let (pointee, name) =
        declaration.lines().last()?.strip_prefix("typedef ")?.strip_suffix(';')?.rsplit_once('*')?;
    (name.starts_with("In_") || name.starts_with("Out_")).then_some((name, pointee))
}
