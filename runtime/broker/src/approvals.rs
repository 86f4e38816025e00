//! The approvals that users have chosen to keep. They take effect in the MCP server, within the ceiling.

use abilitykit::model::command::denial::Approval;
use abilitykit::model::{Error, Result};

use crate::authorization::Authorizer;
use crate::identity::Caller;
use crate::ids::ReplyAddress;
use crate::registry::{CommitOwner, Mutation, Registry};
use crate::transport::Response;

/// For each user.
const MAX_APPROVALS: usize = 1024;
const MAX_PATH_BYTES: usize = 4096;

pub fn list_approvals(registry: &Registry, caller: &Caller) -> Result<Vec<Approval>> {
    Authorizer::new(registry.catalog(), caller).require_command_permission()?;
    registry.get_store()?.list_approvals(caller.account)
}

pub fn set_approval(
    registry: &mut Registry,
    reply_address: ReplyAddress,
    caller: &Caller,
    approval: Approval,
    is_held: bool,
) -> Result<Response> {
    if list_approvals(registry, caller)?.len() >= MAX_APPROVALS && is_held {
        let detail = format!("{MAX_APPROVALS} approvals are stored; remove some with `abilitykit approvals`");
        return Err(Error::invalid(detail));
    }
    if approval.project.len().max(approval.target.len()) > MAX_PATH_BYTES {
        return Err(Error::invalid(format!(
            "the project or target of an approval exceeds {MAX_PATH_BYTES} bytes"
        )));
    }
    let mutation = Mutation::SetApproval { account: caller.account, approval, is_held };
    registry.commit_mutation(mutation, CommitOwner::Request(reply_address)).map(|()| Response::Deferred)
}
