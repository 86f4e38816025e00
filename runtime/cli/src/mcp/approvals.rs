//! Asks the user before a command reaches a host, and when the model requests a path. The model has no say.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use abilitykit::client::{ApprovalListener, Attachments, Client, Reply, lock};
use abilitykit::model::command::denial::{Approval, ApprovalKind, ApprovalRequest, merge_fragment};
use abilitykit::model::command::{ExecOptions, Program, quote_shell_argument};
use abilitykit::model::policy::Policy;
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::protocol::AdminRequest;
use rmcp::model::Tool;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::elicitation::Elicitor;
use super::restrictions::ServerRestrictions;
use super::shell::Shell;
use super::tool::{CallContext, ToolOutput, await_reply, define_local_tool};
use crate::flags::to_absolute_path;
use crate::output::summarize_text;

const ONCE: &str = "once";
const ALWAYS: &str = "always";
const NO: &str = "no";

/// Asks the user to let commands read or write a path that the sandbox hides or protects. Hosts need no request:
/// the user is asked when a command connects.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RequestAccess {
    /// An existing file or directory
    path: PathBuf,
    /// The default is to read only
    write: Option<bool>,
    /// Shown to the user
    reason: Option<String>,
    /// Of the commands that need it
    work_dir: Option<PathBuf>,
}

pub fn define_tools() -> Vec<Tool> {
    vec![define_local_tool::<RequestAccess>("request_access")]
}

#[derive(Clone)]
pub struct Approver {
    client: Arc<Client>,
    restrictions: Arc<ServerRestrictions>,
    /// For the next command of their project.
    single_use_approvals: Arc<Mutex<Vec<Approval>>>,
    /// Those that the flags and the ceiling have been found to permit.
    checked_approvals: Arc<Mutex<Vec<Approval>>>,
}

impl Approver {
    pub fn new(client: Arc<Client>, restrictions: Arc<ServerRestrictions>) -> Approver {
        Approver {
            client,
            restrictions,
            single_use_approvals: Arc::default(),
            checked_approvals: Arc::default(),
        }
    }

    /// Returns the options of `command` with the paths that the user has approved, and what asks about its hosts.
    pub async fn prepare_command(
        &self,
        command: &str,
        work_dir: Option<&Path>,
        context: &CallContext,
    ) -> Result<(ExecOptions, Option<ApprovalListener>)> {
        let elicitor = Elicitor::from_context(context).filter(|_| self.restrictions.is_confined());
        let asks_about_hosts = elicitor.is_some() && self.restrictions.allows_approvals();
        let mut options = self.restrictions.create_exec_options(work_dir, asks_about_hosts)?;
        let Some(elicitor) = elicitor else { return Ok((options, None)) };

        let project = self.restrictions.find_project(&options.work_dir);
        let mut approvals = self.list_stored_approvals().await;
        approvals
            .extend(lock(&self.single_use_approvals).extract_if(.., |approval| approval.project == project));
        approvals.retain(|approval| approval.project == project && approval.kind != ApprovalKind::Network);
        for approval in approvals {
            if self.is_grantable(&approval, &options).await {
                add_approved_path(&mut options, &approval)?;
            }
        }
        Ok((
            options,
            asks_about_hosts.then(|| self.create_listener(elicitor, project, summarize_text(command))),
        ))
    }

    pub async fn request_access(
        &self,
        arguments: RequestAccess,
        shell: &Shell,
        context: &CallContext,
    ) -> Result<ToolOutput> {
        let RequestAccess { path, write, reason, work_dir } = arguments;
        if !self.restrictions.is_confined() {
            return Ok(ToolOutput::success("Commands are not confined, so they need no approval.".into()));
        }
        let location = shell.locate_command(work_dir)?;
        let options = self.restrictions.create_exec_options(Some(&location.work_dir), false)?;
        let kind = if write == Some(true) { ApprovalKind::Write } else { ApprovalKind::Read };
        let directory = Path::new(&options.work_dir).join(location.subdirectory);
        let path = if path.starts_with("~") { path } else { directory.join(path) };
        let path = to_absolute_path(&path)?;
        let remedy = format!("The user can start the server with --{kind} {}", quote_shell_argument(&path));
        let Some(elicitor) = Elicitor::from_context(context) else {
            return Ok(ToolOutput::failure(format!(
                "Not granted: this client cannot ask its user. {remedy}"
            )));
        };
        // One text for every cause, so that the model does not learn which hidden paths exist.
        let refusal = ToolOutput::failure(
            "Not granted: the user declined, the path does not exist, or the user's policy forbids it."
                .into(),
        );
        let resolved = Path::new(&path).canonicalize().ok();
        let Some(target) = resolved.and_then(|path| path.into_os_string().into_string().ok()) else {
            return Ok(refusal);
        };
        let approval = Approval { project: self.restrictions.find_project(&options.work_dir), kind, target };
        if !self.is_grantable(&approval, &options).await {
            return Ok(refusal);
        }
        let reason = reason.map(|reason| format!(" The model's reason is {:?}.", summarize_text(&reason)));
        let question =
            format!("Allow commands to {kind} {:?}?{}", approval.target, reason.unwrap_or_default());
        Ok(match self.decide_request(&elicitor, &approval, question).await? {
            Some(Choice::Always) => ToolOutput::success("Granted for the commands of this project.".into()),
            Some(Choice::Once) => {
                lock(&self.single_use_approvals).push(approval);
                ToolOutput::success("Granted for the next command only.".into())
            }
            None => refusal,
        })
    }

    /// A stored path may have been replaced by a link, or be denied by now. It must then not fail every command.
    async fn is_grantable(&self, approval: &Approval, options: &ExecOptions) -> bool {
        if !Path::new(&approval.target).canonicalize().is_ok_and(|path| path == *approval.target) {
            return false;
        }
        if lock(&self.checked_approvals).contains(approval) {
            return true;
        }
        // Only the broker knows the ceiling, so it is asked to run an empty command.
        let mut options = ExecOptions { track_changes: false, ..options.clone() };
        let start_probe = |reply| {
            add_approved_path(&mut options, approval)?;
            self.client.exec(
                Program::Shell(": request_access".into()),
                options,
                Attachments::default(),
                reply,
            )
        };
        let is_permitted = await_reply(start_probe).await.is_ok();
        lock(&self.checked_approvals).extend(is_permitted.then(|| approval.clone()));
        is_permitted
    }

    fn create_listener(
        &self,
        elicitor: Elicitor,
        project: String,
        command_summary: String,
    ) -> ApprovalListener {
        let (approver, runtime) = (self.clone(), tokio::runtime::Handle::current());
        // The listener is dropped when its session ends, which withdraws the forms that have not been shown.
        let (session_sender, _) = tokio::sync::watch::channel(());
        Box::new(move |ApprovalRequest { session_id, target, .. }| {
            let question = format!("Allow a connection to {target}? The command is {command_summary:?}.");
            let approval = Approval { project: project.clone(), kind: ApprovalKind::Network, target };
            let (approver, elicitor, mut session_end) =
                (approver.clone(), elicitor.clone(), session_sender.subscribe());
            runtime.spawn(async move {
                let choice = tokio::select! {
                    choice = approver.decide_request(&elicitor, &approval, question) => choice,
                    _ = session_end.changed() => return,
                };
                // A choice that could not be stored still holds for this command.
                let choice = choice.inspect_err(|error| eprintln!("abilitykit: {error}"));
                let is_allowed = !matches!(choice, Ok(None));
                let _ = approver.client.resolve_approval(
                    session_id,
                    approval.target,
                    is_allowed,
                    Reply::ignored(),
                );
            });
        })
    }

    /// Returns `None` for a refusal. It fails only if "always" cannot be stored.
    async fn decide_request(
        &self,
        elicitor: &Elicitor,
        approval: &Approval,
        question: String,
    ) -> Result<Option<Choice>> {
        if self.list_stored_approvals().await.contains(approval) {
            return Ok(Some(Choice::Always));
        }
        let description =
            format!("{ONCE}: for one command; {ALWAYS}: for the project {:?}", approval.project);
        let field = json!({ "type": "string", "title": "Allow", "description": description, "enum": [ONCE, ALWAYS, NO] });
        let schema = json!({ "type": "object", "properties": { "allow": field }, "required": ["allow"] });
        match elicitor.show_form(question, schema).await.unwrap_or_default()["allow"].as_str() {
            Some(ONCE) => Ok(Some(Choice::Once)),
            Some(ALWAYS) => {
                let request = AdminRequest::SetApproval { approval: approval.clone(), is_held: true };
                await_reply(|reply| self.client.administer(request, reply))
                    .await
                    .map(|()| Some(Choice::Always))
            }
            _ => Ok(None),
        }
    }

    /// Read for each use, so that a removal applies at once. Commands work without them if the store is damaged.
    async fn list_stored_approvals(&self) -> Vec<Approval> {
        await_reply(|reply| self.client.administer(AdminRequest::Approvals, reply)).await.unwrap_or_default()
    }
}

enum Choice {
    Once,
    Always,
}

fn add_approved_path(options: &mut ExecOptions, approval: &Approval) -> Result<()> {
    let fragment = json!({ approval.kind.to_string(): [approval.target] });
    let mut policy: Value = serde_json::from_str(&options.policy).or_internal("parse the server's policy")?;
    merge_fragment(&mut policy, &fragment);
    options.policy = policy.to_string();
    let ceiling = options.ceiling.as_mut().ok_or_else(|| Error::internal("the command has no ceiling"))?;
    ceiling.paths.extend(Policy::from_value(&fragment)?.paths);
    Ok(())
}
