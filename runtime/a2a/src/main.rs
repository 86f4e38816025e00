//! `abilitykit-a2a`, which `abilitykit a2a` runs. It is the only program here that has an HTTP server.

mod gateway;
mod outside;

use std::path::Path;
use std::process::ExitCode;

use abilitykit::client::{Client, ClientOptions};
use abilitykit::model::{Error, Result};
use clap::Parser;

/// A request makes hundreds of small allocations, on which glibc's allocator spends a fifth of the gateway's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Connects agents to other programs over A2A (Agent2Agent)
#[derive(Parser)]
#[command(bin_name = "abilitykit a2a")]
struct Arguments {
    /// Print results and errors as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Serve local agents over HTTP
    #[command(after_help = "Example:\n  abilitykit a2a serve helper")]
    Serve(gateway::ServeOptions),
    /// Register an outside agent, so that it is called like a local one
    #[command(after_help = "Example:\n  abilitykit a2a add https://agent.example.com --token-file token.txt")]
    Add(outside::register::AddOptions),
    /// Run by the broker, for an agent that was added
    #[command(hide = true)]
    Relay,
}

fn main() -> ExitCode {
    let Arguments { json, command } = Arguments::parse();
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let options = ClientOptions { poll: matches!(command, Command::Serve(_)), ..ClientOptions::default() };
    let result = Client::open(options).and_then(|client| match command {
        Command::Serve(options) => gateway::run_gateway(client, options, json),
        Command::Add(options) => outside::register::add_agent(&client, &options, json),
        Command::Relay => outside::relay::run_relay(&client),
    });
    result.map_or_else(
        |error| abilitykit_cli::exit::report_error("abilitykit", &error, json),
        |()| ExitCode::SUCCESS,
    )
}

/// Returns the lines of `file` that are neither empty nor comments: at least one.
fn read_tokens(file: &Path) -> Result<Vec<String>> {
    let create_error = |problem: &str| Error::invalid(format!("--token-file {}: {problem}", file.display()));
    let text = std::fs::read_to_string(file).map_err(|cause| create_error(&cause.to_string()))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let tokens: Vec<_> =
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect();
    if tokens.is_empty() || !tokens.iter().all(|token| token.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(create_error("expected one token to a line, in printable ASCII without spaces"));
    }
    Ok(tokens)
}
