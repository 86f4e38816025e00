//! `abilitykit approvals`: what users of MCP clients have allowed "always for this project".

use std::path::PathBuf;

use abilitykit::client::Client;
use abilitykit::model::command::denial::Approval;
use abilitykit::model::{Error, Result};
use abilitykit::wire::protocol::AdminRequest;
use clap::Args;

use crate::flags::to_absolute_path;
use crate::output::{Output, format_table};

#[derive(Args)]
pub struct ApprovalArguments {
    /// Only those of this project, also if it no longer exists [default: every project]
    #[arg(short = 'C', long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Remove the approvals of this HOST:PORT or path, as it is listed
    #[arg(long, value_name = "TARGET")]
    remove: Vec<String>,
    /// Remove all of them
    #[arg(long, conflicts_with = "remove")]
    clear: bool,
}

/// Prints the approvals that remain.
pub fn manage_approvals(client: &Client, arguments: ApprovalArguments, output: Output) -> Result<()> {
    let mut approvals: Vec<Approval> = client.admin(AdminRequest::Approvals)?;
    if let Some(project) = &arguments.project {
        let project = PathBuf::from(to_absolute_path(project)?);
        let project = project.canonicalize().unwrap_or(project);
        approvals.retain(|approval| project.starts_with(&approval.project));
    }
    let is_unknown = |target: &&String| approvals.iter().all(|approval| approval.target != **target);
    if let Some(target) = arguments.remove.iter().find(is_unknown) {
        return Err(Error::invalid(format!("{target:?} is not approved; see `abilitykit approvals`")));
    }
    let is_removed = |approval: &mut Approval| arguments.clear || arguments.remove.contains(&approval.target);
    for approval in approvals.extract_if(.., is_removed) {
        client.admin::<()>(AdminRequest::SetApproval { approval, is_held: false })?;
    }
    let format_row =
        |approval: &Approval| [approval.project.clone(), approval.kind.to_string(), approval.target.clone()];
    output.print_result(&approvals, |approvals| {
        format_table(
            ["PROJECT", "KIND", "TARGET"],
            approvals.iter().map(format_row),
            "No approvals are stored.",
        )
    })
}
