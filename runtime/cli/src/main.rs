//! `abilitykit`: the command line. Each command is a thin client of the library.

mod approvals;
mod apps;
mod arguments;
mod cards;
mod changes;
mod check;
mod connect;
mod connect_a2a;
mod exec;
mod flags;
mod interpreter;
mod listings;
mod man_pages;
mod mcp;
mod outcome;
mod output;
mod prompt;
mod scaffold;
mod service;
mod skill_arguments;
mod streams;
mod terminal;
mod testing;

use std::process::ExitCode;

use abilitykit::client::{Client, ClientOptions};
use abilitykit::model::{ApiFamily, Result};
use clap::{CommandFactory, Parser};

use crate::arguments::{Cli, Command};
use crate::output::Output;

fn main() -> ExitCode {
    let Cli { json, command } = Cli::parse();
    let is_exec = matches!(command, Command::Exec(_));
    run_subcommand(command, Output { json }).unwrap_or_else(|error| {
        let error = error.map_to_api(if is_exec { ApiFamily::Cli } else { ApiFamily::Ability });
        let status = abilitykit_cli::exit::report_error("abilitykit", &error, json);
        // Any other status of `exec` could be mistaken for the command's own.
        if is_exec { ExitCode::from(exec::NOT_STARTED) } else { status }
    })
}

fn run_subcommand(command: Command, output: Output) -> Result<ExitCode> {
    let client = &Client::open(ClientOptions::default())?;
    match command {
        Command::Check { dir } => return check::run_check(&dir, output),
        Command::Test(arguments) => return testing::run_tests(&arguments, output),
        Command::Exec(exec) => return exec::run_exec(client, exec, output),
        Command::Undo(selector) => return changes::run_undo(client, selector, output),
        Command::Doctor => return service::run_doctor(client, output),
        Command::New(new) => scaffold::create_project(&new, output),
        Command::Install(install) => apps::install_app(client, install, output),
        Command::Uninstall { bundle, clone } => apps::uninstall_app(client, bundle, clone),
        Command::Grant(grants) => apps::change_grants(client, grants, true),
        Command::Revoke(grants) => apps::change_grants(client, grants, false),
        Command::Env { bundle, variable, unset } => {
            apps::manage_variables(client, bundle, variable, unset, output)
        }
        Command::Control(control) => apps::control_app(client, &control),
        Command::Apps => listings::list_apps(client, output),
        Command::Cards { bundle, device } => listings::list_cards(client, bundle, device, output),
        Command::Skills { name: None, bundle } => listings::list_skills(client, bundle.as_deref(), output),
        Command::Skills { name: Some(name), bundle } => {
            listings::describe_skill(client, name, bundle, output)
        }
        Command::Match { text, limit } => listings::list_matches(client, text.join(" "), limit, output),
        Command::Changes { selector, diff } => changes::show_changes(client, selector, diff, output),
        Command::Approvals(arguments) => approvals::manage_approvals(client, arguments, output),
        Command::Ps => listings::list_activity(client, output),
        Command::Devices => listings::list_devices(client, output),
        Command::Connect(connect) => connect::run_connect(client, connect, output),
        Command::Logs { bundle, follow, lines } => service::print_logs(client, bundle, follow, lines, output),
        Command::Run { file } => {
            service::exec_runtime_program("abilitykit-script", &["run".as_ref(), file.as_os_str()])
        }
        Command::A2a { arguments } => service::exec_subcommand("abilitykit-a2a", &arguments, output),
        Command::Model { arguments } => service::exec_subcommand("abilitykit-model", &arguments, output),
        Command::Broker { system } => {
            service::exec_runtime_program("abilitykit-broker", &["--system".as_ref()][..system.into()])
        }
        Command::Clean { dir, all } => service::clean_private_directories(client, dir, all, output),
        Command::Stop => service::stop_broker(&ClientOptions::default()),
        Command::Mcp(options) => mcp::run_server(client, options),
        Command::WriteManPages { dir } => man_pages::write_man_pages(&dir),
        Command::FindNode => interpreter::print_node(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "abilitykit", &mut script);
            output::print_text(String::from_utf8_lossy(&script).trim_end());
            Ok(())
        }
    }
    .map(|()| ExitCode::SUCCESS)
}
