//! The man pages, which are derived from the command line's help.

use std::path::Path;

use abilitykit::model::{OrInternal, Result};
use clap::CommandFactory;

use crate::arguments::Cli;

pub fn write_man_pages(directory: &Path) -> Result<()> {
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), directory))
        .or_internal(format_args!("write to {}", directory.display()))
}
