//! `abilitykit-model`, which `abilitykit model` runs. It is a program of its own so that `abilitykit` needs no TLS.

mod checksum;
mod hub;
mod model2vec;
mod progress;

use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use abilitykit::client::{Client, ClientOptions};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::protocol::{AdminRequest, Health};
use abilitykit_embedding::{FILE_NAME, ModelWriter, TableInfo, read_table_infos};
use clap::{Parser, Subcommand};

use crate::model2vec::ModelFiles;

/// The first reads 101 languages. The second improves English.
const DEFAULT_MODELS: [&str; 2] = ["minishlab/potion-multilingual-128M", "minishlab/potion-base-8M"];
const MAX_MODELS: usize = 4;

/// Manages the embedding model with which skills are matched by meaning.
#[derive(Parser)]
#[command(name = "abilitykit model", bin_name = "abilitykit model", version)]
#[command(after_help = "Example:\n  abilitykit model install")]
struct Arguments {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Download or copy a Model2Vec model, which replaces the installed one
    #[command(
        after_help = "Examples:\n  abilitykit model install\n  abilitykit model install minishlab/potion-base-8M\n\n\
        HF_ENDPOINT names a mirror of Hugging Face."
    )]
    Install {
        /// OWNER/MODEL[@REVISION] on Hugging Face, or a directory. Several are combined
        #[arg(value_name = "NAME|DIR", num_args = 0..=MAX_MODELS, default_values = DEFAULT_MODELS)]
        sources: Vec<String>,
    },
    /// Show the installed model
    Show,
    /// Remove the model, so that only shared words match
    Remove,
}

fn main() -> ExitCode {
    let Arguments { json, command } = Arguments::parse();
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    run_command(command, json).map_or_else(
        |error| abilitykit_cli::exit::report_error("abilitykit", &error, json),
        |()| ExitCode::SUCCESS,
    )
}

fn run_command(command: Command, as_json: bool) -> Result<()> {
    let Health { home, .. } = Client::open(ClientOptions::default())?.admin(AdminRequest::Health)?;
    let path = home.join(FILE_NAME);
    match command {
        Command::Install { sources } => install_models(&sources, &home, as_json)?,
        Command::Show => {}
        Command::Remove => match std::fs::remove_file(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            result => result.or_internal(format_args!("remove {}", path.display()))?,
        },
    }
    let tables = match File::open(&path).and_then(|file| read_table_infos(&file)) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
        result => result.or_internal(format_args!("read {}", path.display()))?,
    };
    let text = match &tables[..] {
        _ if as_json => serde_json::json!(tables).to_string(),
        [] => "No model is installed, so only shared words match.".into(),
        _ => tables.iter().map(describe_table).collect::<Vec<_>>().join("\n"),
    };
    writeln!(std::io::stdout(), "{text}").or_internal("write the output")
}

/// The previous model stays until the new one is complete.
fn install_models(sources: &[String], state_directory: &Path, is_quiet: bool) -> Result<()> {
    let action = format!("write the model to {}", state_directory.display());
    // Neither the downloads nor this have a name, so an interrupted install leaves nothing behind.
    let output = tempfile::tempfile_in(state_directory).or_internal(&action)?;
    let mut writer = ModelWriter::new(BufWriter::new(&output)).or_internal(&action)?;
    for source in sources {
        let files = if Path::new(source).is_dir() {
            ModelFiles::open_directory(source.as_ref())?
        } else {
            hub::download_model(source, state_directory, is_quiet)?
        };
        files.convert(source, &mut writer).map_err(|cause| match cause.kind() {
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof => Error::invalid(format!("{source}: {cause}")),
            _ => Error::internal(format!("cannot {action}: {cause}")),
        })?;
    }
    writer.0.flush().and_then(|()| publish_file(&output, state_directory)).or_internal(&action)
}

fn publish_file(mut content: &File, state_directory: &Path) -> std::io::Result<()> {
    let mut named = tempfile::NamedTempFile::with_prefix_in(FILE_NAME, state_directory)?;
    std::io::Seek::rewind(&mut content)?;
    std::io::copy(&mut content, named.as_file_mut())?;
    named.as_file().sync_all()?;
    named.persist(state_directory.join(FILE_NAME))?;
    File::open(state_directory)?.sync_all()
}

fn describe_table(
    TableInfo { source, sha256, token_count, dimension, is_english_only, .. }: &TableInfo,
) -> String {
    let languages = if *is_english_only { "English" } else { "multilingual" };
    format!("{source}: {languages}, {token_count} tokens, {dimension} dimensions\n  SHA-256 {sha256}")
}
