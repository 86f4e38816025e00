//! `abilitykit mcp`: commands, skills and agents as the tools of an MCP server on stdio.

mod agents;
mod approvals;
mod arguments;
mod changes;
mod command_result;
mod commands;
mod data_file;
mod elicitation;
mod file_text;
mod files;
mod inbox;
mod input;
mod input_wait;
mod output_log;
mod restrictions;
mod session;
mod shell;
mod skills;
mod tasks;
mod terminal_text;
mod tool;

use std::sync::Arc;
use std::time::Duration;

use abilitykit::client::Client;
use abilitykit::model::watch::WatchTopic;
use abilitykit::model::{ApiFamily, Error, OrInternal, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, GetSkillRequestParams, GetSkillResult,
    Implementation, ListResourcesResult, ListSkillsResult, ListToolsResult, PaginatedRequestParams,
    ReadResourceDirectoryRequestParams, ReadResourceDirectoryResult, ReadResourceRequestParams,
    ReadResourceResponse, ServerCapabilities, ServerConfig, SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, ServerInitializeError, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::watch;

use self::agents::AgentTools;
use self::approvals::Approver;
use self::changes::ChangeTools;
use self::commands::CommandTools;
use self::elicitation::ElicitingService;
use self::files::FileTools;
use self::restrictions::ServerRestrictions;
use self::shell::Shell;
use self::skills::SkillTools;
use self::tool::{CallContext, ToolOutput, parse_arguments, truncate_output};
use crate::arguments::Mcp;

/// How long the calls in progress may continue after the client has closed stdin.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

struct Server {
    instructions: String,
    max_output_bytes: usize,
    approver: Approver,
    shell: Arc<Shell>,
    built_in_tools: Vec<Tool>,
    tool_list_changes: watch::Sender<()>,
    commands: CommandTools,
    files: FileTools,
    changes: ChangeTools,
    skills: SkillTools,
    agents: AgentTools,
}

pub fn run_server(client: &Arc<Client>, arguments: Mcp) -> Result<()> {
    let restrictions = Arc::new(ServerRestrictions::new(&arguments)?);
    let approver = Approver::new(client.clone(), restrictions.clone());
    let shell = Arc::new(Shell::new(arguments.shell.clone(), restrictions.directories.clone()));
    let max_output_bytes = arguments.max_output as usize;
    let server = Arc::new(Server {
        instructions: format!("{} The shell is {}.", restrictions.describe_for_model(), shell.program),
        max_output_bytes,
        built_in_tools: [
            commands::define_tools(),
            files::define_tools(),
            approvals::define_tools(),
            changes::define_tools(),
            skills::define_tools(),
            agents::define_tools(),
        ]
        .concat(),
        tool_list_changes: watch::Sender::new(()),
        changes: ChangeTools {
            client: client.clone(),
            scope: restrictions.get_change_scope(),
            max_output_bytes,
        },
        commands: CommandTools::new(client.clone(), approver.clone(), shell.clone(), &arguments),
        files: FileTools::new(client.clone(), approver.clone(), shell.clone(), max_output_bytes),
        approver,
        shell,
        skills: SkillTools::new(client.clone(), restrictions.list_guarded_paths()?.into(), max_output_bytes),
        agents: AgentTools::new(client.clone(), max_output_bytes),
    });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .or_internal("start the async runtime")?;
    let result = runtime.block_on(async {
        let (change_sender, mut changes) = tokio::sync::watch::channel(());
        let listener = Box::new(move |_| _ = change_sender.send(()));
        client.wait(|reply| client.watch(WatchTopic::Skills as u32, listener, reply))?;
        let forward_changes = async {
            while changes.changed().await.is_ok() {
                server.skills.invalidate_functions().await;
                server.tool_list_changes.send_replace(());
            }
            std::future::pending().await
        };
        tokio::select! {
            result = serve_stdio(server.clone()) => result,
            result = forward_changes => result,
        }
    });
    // A blocked read of stdin cannot be interrupted.
    runtime.shutdown_background();
    result
}

async fn serve_stdio(server: Arc<Server>) -> Result<()> {
    let (stdin, end_of_input) = input::open_sanitized_stdin();
    let service = match ElicitingService::new(server).serve((stdin, tokio::io::stdout())).await {
        // A client may start the server only to send `server/discover`.
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        result => result.or_internal("complete the MCP handshake")?,
    };
    let shutdown = async {
        let _ = end_of_input.await;
        tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
    };
    tokio::select! {
        result = service.waiting() => result.map(drop).or_internal("serve the MCP client"),
        () = shutdown => Ok(()),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_resources()
                .enable_skills_with_directory_read()
                .enable_tools()
                .enable_tool_list_changed()
                .build(),
        )
        .with_server_info(Implementation::new("abilitykit", abilitykit::VERSION))
        .with_instructions(&self.instructions)
    }

    /// Before revision 2026-07-28, a client gets notifications without subscribing to them.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.tool_list_changes.subscribe();
        tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                let _ = context.peer.notify_tool_list_changed().await;
            }
        });
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.tool_list_changes.subscribe();
        loop {
            tokio::select! {
                // The sink refuses a notification that the client has not requested.
                _ = changes.changed() => drop(subscription.sink().notify_tool_list_changed().await),
                () = subscription.cancelled() => return Ok(()),
            }
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: CallContext,
    ) -> Result<ListToolsResult, ErrorData> {
        let function_tools = self
            .skills
            .list_function_tools()
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items([self.built_in_tools.clone(), function_tools].concat()))
    }

    async fn list_skills(
        &self,
        request: Option<PaginatedRequestParams>,
        _: CallContext,
    ) -> Result<ListSkillsResult, ErrorData> {
        self.skills.list_skill_entries(request).await
    }

    async fn get_skill(
        &self,
        request: GetSkillRequestParams,
        _: CallContext,
    ) -> Result<GetSkillResult, ErrorData> {
        self.skills.get_skill_entry(request.uri).await
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        _: CallContext,
    ) -> Result<ListResourcesResult, ErrorData> {
        self.skills.list_resources(request).await
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: CallContext,
    ) -> Result<ReadResourceResponse, ErrorData> {
        self.skills.read_resource(request.uri).await.map(Into::into)
    }

    async fn read_resource_directory(
        &self,
        request: ReadResourceDirectoryRequestParams,
        _: CallContext,
    ) -> Result<ReadResourceDirectoryResult, ErrorData> {
        self.skills.read_resource_directory(request.uri).await
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: CallContext,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut arguments = call.arguments.unwrap_or_default();
        if let Some(tool) = self.built_in_tools.iter().find(|tool| tool.name == call.name) {
            arguments::normalize_arguments(&mut arguments, &tool.input_schema);
        }
        let arguments = Value::Object(arguments);
        // Dropping the future cancels the call.
        let result = tokio::select! {
            result = self.dispatch_call(&call.name, arguments, &context) => result,
            () = context.ct.cancelled() => Err(Error::internal("the call was cancelled")),
        };
        let result = result.unwrap_or_else(|error| {
            let text = truncate_output(&tool::format_error(&error), self.max_output_bytes);
            Some(ToolOutput::failure(text).into())
        });
        let create_error = || ErrorData::invalid_params(format!("there is no tool {:?}", call.name), None);
        result.map(Into::into).ok_or_else(create_error)
    }
}

impl Server {
    /// Returns `None` if no tool has this `name`.
    async fn dispatch_call(
        &self,
        name: &str,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Option<CallToolResult>> {
        let result = match name {
            "run_command" => self.commands.run_command(parse_arguments(arguments)?, context).await,
            "read_session" => self.commands.read_session(parse_arguments(arguments)?, context).await,
            "write_session" => self.commands.write_session(parse_arguments(arguments)?, context).await,
            "stop_session" => self.commands.stop_session(parse_arguments(arguments)?).await,
            "read_output" => self.commands.read_output(parse_arguments(arguments)?),
            "read_file" => self.files.read_file(parse_arguments(arguments)?, context).await,
            "write_file" => self.files.write_file(parse_arguments(arguments)?, context).await,
            "edit_file" => self.files.edit_file(parse_arguments(arguments)?, context).await,
            "list_changes" => self.changes.list_changes(parse_arguments(arguments)?).await.map(Into::into),
            "undo_changes" => self.changes.undo_changes(parse_arguments(arguments)?).await.map(Into::into),
            "request_access" => self
                .approver
                .request_access(parse_arguments(arguments)?, &self.shell, context)
                .await
                .map(Into::into),
            "list_sessions" => self.commands.list_sessions().await,
            _ => return Ok(self.dispatch_app_call(name, arguments).await?.map(Into::into)),
        };
        result.map(Some).map_err(|error| error.map_to_api(ApiFamily::Cli))
    }

    async fn dispatch_app_call(&self, name: &str, arguments: Value) -> Result<Option<ToolOutput>> {
        let result = match name {
            "find_skills" => self.skills.find_skills(parse_arguments(arguments)?).await,
            "describe_skill" => self.skills.describe_skill(parse_arguments(arguments)?).await,
            "call_skill" => self.skills.call_skill(parse_arguments(arguments)?).await,
            "list_agents" => self.agents.list_agents().await,
            "message_agent" => self.agents.message_agent(parse_arguments(arguments)?).await,
            _ => return self.skills.call_function(name, arguments).await,
        };
        result.map(Some)
    }
}
