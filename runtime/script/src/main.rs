//! The ArkTS engine: QuickJS, with oxc as its compiler and the common OpenHarmony kits.
//!
//! The kits are TypeScript, in `../kits`, and call the native functions of `system.rs`.

mod arkui;
mod barrel;
mod build_profile;
mod builtin_name;
mod collation;
mod compiler;
mod cookies;
mod crypto;
mod database;
mod deadline;
mod dialect;
mod engine;
mod file_watch;
mod files;
mod http;
mod inspect;
mod loader;
mod locale_check;
mod memory;
mod mocks;
mod packages;
mod process;
mod reference;
mod resolve;
mod scanner;
mod sources;
mod system;
mod text;
mod timers;
mod urls;
mod values;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use abilitykit::model::{Error, Result};

use crate::engine::Engine;
use crate::sources::Sources;
use crate::system::create_system;

const DEFAULT_MEMORY_MB: usize = 1024;

fn main() -> ExitCode {
    let arguments: Vec<_> =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect();
    let Err(error) = run_subcommand(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("{}", error.detail);
    ExitCode::FAILURE
}

fn run_subcommand(arguments: &[&str]) -> Result<()> {
    let create_usage_error = || Error::invalid("run this through `abilitykit run FILE`");
    match arguments {
        ["host", root, memory_mb, mocks @ ..] => {
            let mocks = mocks
                .iter()
                .filter_map(|mock| mock.split_once('='))
                .map(|(module, file)| (module.into(), file.into()));
            let memory_mb = memory_mb.parse().map_err(|_| create_usage_error())?;
            Engine::new(Sources::new(root.into(), mocks.collect()), memory_mb, create_system)?
                .run_event_loop("serveHost", "")
        }
        ["run", file] => {
            let file =
                Path::new(file).canonicalize().map_err(|cause| Error::invalid(format!("{file}: {cause}")))?;
            let sources = Sources::new(std::env::current_dir().unwrap_or_default(), Default::default());
            Engine::new(sources, DEFAULT_MEMORY_MB, create_system)?
                .run_event_loop("runFile", &file.to_string_lossy())
        }
        ["inspect", root, files @ ..] => {
            let mut lists =
                files.split(|file| *file == "--").map(|list| Vec::from_iter(list.iter().map(PathBuf::from)));
            let (entries, setup_entries) =
                (lists.next().unwrap_or_default(), lists.next().unwrap_or_default());
            let engine =
                Engine::new(Sources::new(root.into(), Default::default()), DEFAULT_MEMORY_MB, create_system)?;
            println!("{}", serde_json::json!(inspect::inspect_scripts(engine, entries, setup_entries)));
            Ok(())
        }
        _ => Err(create_usage_error()),
    }
}
