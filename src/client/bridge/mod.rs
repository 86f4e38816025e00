//! The whole API as one function and one event stream, for language bindings.
//!
//! A binding passes an [`Operation`] as JSON, with a token; results and callbacks return under their tokens. The
//! Node addon and the ArkTS engine both use this module, so neither repeats the list of operations.

mod listener;
mod types;

use std::os::fd::{IntoRawFd, OwnedFd};
use std::time::Duration;

use self::listener::Listener;
pub use self::listener::Sink;
pub use self::types::*;
use super::a2a::MessageOptions;
use super::host::{Context, HostConnection};
use super::{
    Abort, Attachments, CallOptions, Client, Connection, Descriptors, Reply, Subscription, Timeout,
    create_input_file, lookup, proxy,
};
use crate::model::ApiFamily::{Ability, Cli, SkillQuery};
use crate::model::a2a::Task;
use crate::model::command::{self, ExecOptions, Program, ToolCall};
use crate::model::{ApiFamily, Code, Error, OrInternal, Result};
use crate::wire::protocol::InstanceKind;

/// Starts the [`Operation`] in `json`. Returns its [`ImmediateResult`] as JSON.
pub fn call(client: &Client, sink: &Sink, token: Token, json: &str) -> Result<String> {
    let operation = serde_json::from_str(json)
        .map_err(|cause| Error::invalid(format!("cannot decode the arguments: {cause}")))?;
    let result = Call { client, sink, token, options: CallOptions::default() }.run_operation(operation)?;
    serde_json::to_string(&result).or_internal("encode the result")
}

struct Call<'a> {
    client: &'a Client,
    sink: &'a Sink,
    token: Token,
    options: CallOptions,
}

type Outcome = Result<Option<ImmediateResult>>;

impl Call<'_> {
    fn run_operation(&self, operation: Operation) -> Outcome {
        use Operation::*;
        use {DeferredResult as Deferred, ImmediateResult as Immediate};
        let client = self.client;
        let create_listener = |token| Listener::new(client, self.sink, token);
        match operation {
            WithDeadline { timeout_ms, abort, operation } => {
                command::check_range("timeoutMs", timeout_ms.unwrap_or(1), 1, i64::MAX)?;
                let options = CallOptions {
                    timeout: timeout_ms
                        .map_or(Timeout::Default, |ms| Timeout::After(Duration::from_millis(ms as u64))),
                    abort: abort.map(|abort| lookup(abort, "abort signal")).transpose()?,
                };
                Call { options, ..*self }.run_operation(*operation)
            }
            SelectBroker(environment) => {
                client.select_broker(&environment);
                Ok(None)
            }
            IsVariableForwarded(name) => {
                Ok(Some(Immediate::IsVariableForwarded(crate::model::variables::is_forwarded(&name))))
            }
            Exec { target, mut options, environment, listener, abort, approver, input, stdio } => {
                let program = create_program(target, &mut options)?;
                let descriptors = stdio.map(Descriptors::duplicate).transpose()?.unwrap_or_default();
                let input = match &input {
                    Some(ExecInput::Text(text)) => Some(create_input_file(text.as_bytes())?),
                    Some(ExecInput::Bytes(bytes)) => Some(create_input_file(&bytes.0)?),
                    None => None,
                };
                let abort = abort.map(|abort| lookup(abort, "abort signal")).transpose()?;
                let subscriber = listener.map(|token| create_listener(token).into_subscription(client));
                let handle = subscriber.as_ref().map(|subscriber| subscriber.handle);
                let approval_listener = approver.map(|token| create_listener(token).into_approval_listener());
                let attachments = Attachments {
                    subscriber,
                    abort,
                    approval_listener,
                    environment,
                    pipes: [None, None, input],
                    descriptors,
                    data_file: None,
                };
                self.start_query(Cli, Deferred::Exec, |reply| {
                    client.exec(program, *options, attachments, reply)
                })?;
                Ok(Some(Immediate::Exec(handle)))
            }
            ResolveApproval { id, target, allow } => {
                self.start_action(Cli, |reply| client.resolve_approval(id, target, allow, reply))
            }
            SubscribeSession { id, listener } => {
                let subscriber = create_listener(listener).into_subscription(client);
                let handle = subscriber.handle;
                self.start_action(Cli, |reply| client.subscribe_session(id, subscriber, reply))?;
                Ok(Some(Immediate::SubscribeSession(handle)))
            }
            Unsubscribe(handle) => {
                if let Ok(subscription) = lookup::<Subscription>(handle, "subscription") {
                    subscription.cancel();
                }
                Ok(None)
            }
            QuerySession(id) => {
                self.start_query(Cli, Deferred::QuerySession, |reply| client.query_session(id, reply))
            }
            WaitSession { id, timeout_ms } => self
                .start_query(Cli, Deferred::WaitSession, |reply| client.wait_session(id, timeout_ms, reply)),
            ClearSession(id) => self.start_action(Cli, |reply| client.clear_session(id, reply)),
            SignalSession { id, signal } => {
                self.start_action(Cli, |reply| client.signal_session(id, signal, reply))
            }
            SendMessage { id, message } => {
                self.start_action(Cli, |reply| client.send_message(id, message, reply))
            }
            WriteStdin { id, data } => self.start_action(Cli, |reply| client.write_stdin(id, data.0, reply)),
            CloseStdin(id) => self.start_action(Cli, |reply| client.close_stdin(id, reply)),
            ResizeSession { id, size } => {
                self.start_action(Cli, |reply| client.resize_session(id, size, reply))
            }
            ListSessions => {
                self.start_query(Cli, Deferred::ListSessions, |reply| client.list_sessions(reply))
            }
            ListChangeSets { work_dir } => self
                .start_query(Cli, Deferred::ListChangeSets, |reply| client.list_change_sets(work_dir, reply)),
            GetChanges(id) => {
                self.start_query(Cli, Deferred::GetChanges, |reply| client.get_changes(id, reply))
            }
            GetChangeDiff(id) => {
                self.start_query(Cli, Deferred::GetChangeDiff, |reply| client.get_change_diff(id, reply))
            }
            UndoChanges(id) => {
                self.start_query(Cli, Deferred::UndoChanges, |reply| client.undo_changes(id, reply))
            }
            NewAbort => Ok(Some(Immediate::NewAbort(Abort::new(client).handle))),
            FireAbort(handle) => {
                lookup::<Abort>(handle, "abort signal").map(|abort| abort.fire()).and(Ok(None))
            }
            ReleaseAbort(handle) => {
                lookup::<Abort>(handle, "abort signal").map(|abort| abort.release()).and(Ok(None))
            }
            QueryToolSummaries => self
                .start_query(Cli, Deferred::QueryToolSummaries, |reply| client.query_tool_summaries(reply)),
            QueryTools => self.start_query(Cli, Deferred::QueryTools, |reply| client.query_tools(reply)),
            GetToolInfo(name) => {
                self.start_query(Cli, Deferred::GetToolInfo, |reply| client.get_tool_info(name, reply))
            }

            GetAllCards => self
                .start_query(Ability, Deferred::GetAllCards, |reply| client.get_all_agent_cards(None, reply)),
            GetBundleCards(bundle) => self.start_query(Ability, Deferred::GetBundleCards, |reply| {
                client.get_bundle_agent_cards(bundle, reply)
            }),
            GetCard { bundle, agent_id } => self.start_query(Ability, Deferred::GetCard, |reply| {
                client.get_agent_card(bundle, agent_id, reply)
            }),
            RegisterCard(card) => self.start_action(Ability, |reply| client.register_agent_card(card, reply)),
            UpdateCard(card) => self.start_action(Ability, |reply| client.update_agent_card(card, reply)),
            DeleteCard { bundle, agent_id } => {
                self.start_action(Ability, |reply| client.delete_agent_card(bundle, agent_id, reply))
            }
            ConnectAgent { want, agent_id, callback, listener } => {
                let listener = create_listener(listener).into_connection_listener();
                self.start_query(Ability, Deferred::ConnectAgent, |reply| {
                    client.connect_agent(want, agent_id, callback, listener, reply)
                })
            }
            DisconnectAgent(proxy) => self.start_action(Ability, |reply| {
                Connection::get(proxy, InstanceKind::Agent)?.disconnect(reply)
            }),
            SendAgentMessage { want, agent_id, message, timeout, listener, abort } => {
                let on_update = listener.map(|token| create_listener(token).into_update_callback());
                let abort = abort.map(|abort| lookup(abort, "abort signal")).transpose()?;
                let options = MessageOptions { timeout, abort, on_update };
                self.start_query(Ability, encode_answered_task, |reply| {
                    client.send_agent_message(want, agent_id, message, options, reply)
                })
            }
            CompleteLowCode(agent_id) => {
                self.start_action(Ability, |reply| client.complete_low_code_agent(agent_id, reply))
            }
            Drain { proxy, timeout_ms } => {
                command::check_range("timeoutMs", timeout_ms.unwrap_or(0), 0, u32::MAX.into())?;
                let timeout = timeout_ms.map(|milliseconds| Duration::from_millis(milliseconds as u64));
                self.start_action(Ability, |reply| super::drain(proxy, timeout, reply))
            }
            CheckContext(context) => Client::of_context(context).and(Ok(None)),
            // Blocks, because OpenHarmony's function throws its errors and returns the id synchronously.
            ConnectService { want, listener } => {
                let listener = create_listener(listener).into_connection_listener();
                let handle = client.wait_with_options(self.options.clone(), |reply| {
                    client.connect_service(want, listener, reply)
                })?;
                Ok(Some(Immediate::ConnectService(handle)))
            }
            DisconnectService(id) => self
                .start_action(Ability, |reply| Connection::get(id, InstanceKind::Service)?.disconnect(reply)),
            SendRequest { connection, request, one_way } => {
                self.start_query(Ability, Deferred::SendRequest, |reply| {
                    Connection::get_service(connection)?.send_request(&request, one_way, reply)
                })
            }
            IsOpen(connection) => Ok(Some(Immediate::IsOpen(proxy::is_connection_open(connection)))),

            QuerySkills(query) => self
                .start_query(SkillQuery, Deferred::QuerySkills, |reply| client.get_skill_infos(query, reply)),
            DescribeSkill(name) => self
                .start_query(SkillQuery, Deferred::DescribeSkill, |reply| client.describe_skill(name, reply)),
            MatchSkills { text, limit } => self.start_query(SkillQuery, Deferred::MatchSkills, |reply| {
                client.match_skills(text, limit, reply)
            }),
            ExecuteSkill(call) => {
                self.start_query(Ability, Deferred::ExecuteSkill, |reply| client.execute_skill(call, reply))
            }
            OpenUri(uri) => self.start_query(Ability, Deferred::OpenUri, |reply| {
                client.open_uri(uri, reply.map(|file: OwnedFd| Ok(file.into_raw_fd())))
            }),

            InstallApp(arguments) => {
                self.start_query(Ability, Deferred::InstallApp, |reply| client.install_app(arguments, reply))
            }
            UninstallApp { bundle, clone } => {
                self.start_action(Ability, |reply| client.uninstall_app(bundle, clone, reply))
            }
            ListApps => self.start_query(Ability, Deferred::ListApps, |reply| client.list_apps(reply)),
            SetGrant { grantee, right, held } => {
                self.start_action(Ability, |reply| client.set_grant(grantee, right, held, reply))
            }
            Watch { topics, listener } => {
                let topics = topics.into_iter().fold(0, |bits, topic| bits | topic as u32);
                let listener = create_listener(listener).into_watch_listener();
                self.start_query(Ability, Deferred::Watch, |reply| client.watch(topics, listener, reply))
            }
            Unwatch(handle) => super::unwatch(handle).and(Ok(None)),

            Serve { listener, attachment } => {
                let listener = create_listener(listener).into_host_listener();
                self.start_action(Ability, |reply| match attachment {
                    Some(attachment) => client.attach(attachment, listener, reply),
                    None => client.serve(listener, reply),
                })
            }
            Detach => self.start_action(Ability, |reply| client.detach(reply)),
            CloseConnection { connection, reason } => {
                if let Ok(connection) = HostConnection::get(connection) {
                    connection.close(&reason);
                }
                Ok(None)
            }
            Created { context, descriptor, error } => {
                Context::get(context)?
                    .created(error.map_or(Ok(descriptor), |detail| Err(Error::internal(detail))));
                Ok(None)
            }
            Destroyed(context) => Context::get(context).map(|context| context.destroyed()).and(Ok(None)),
            Respond { connection, id, body } => {
                HostConnection::get(connection)?.respond(id, Ok(body.get())).and(Ok(None))
            }
            Fail { connection, id, code, detail } => {
                let error = Code::from_repr(code).unwrap_or(Code::Internal).with_detail(detail);
                HostConnection::get(connection)?.respond(id, Err(error)).and(Ok(None))
            }
            ShareFile { connection, uri, path, read, write } => self.start_action(Ability, |reply| {
                HostConnection::get(connection)?.share_file(uri, &path, read, write, reply)
            }),
            ErrorMessage(code) => Ok(Some(Immediate::ErrorMessage(Code::from_repr(code).map(Code::message)))),
        }
    }

    /// Starts an operation that resolves to `variant`.
    fn start_query<T: Send + 'static>(
        &self,
        api: ApiFamily,
        variant: fn(T) -> DeferredResult,
        start: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Outcome {
        let reply = self.create_reply(api).map(move |value| Ok(Some(variant(value))));
        self.start_call(api, reply, start)
    }

    /// Starts an operation that resolves to `null`.
    fn start_action(&self, api: ApiFamily, start: impl FnOnce(Reply<()>) -> Result<()>) -> Outcome {
        self.start_call(api, self.create_reply(api).map(|()| Ok(None)), start)
    }

    fn start_call<T: Send + 'static>(
        &self,
        api: ApiFamily,
        reply: Reply<T>,
        start: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Outcome {
        let started = self.client.start_with_deadline(self.options.clone(), reply, start);
        started.map_err(|error| error.map_to_api(api)).and(Ok(None))
    }

    /// The reply that settles this call's token, on the event loop.
    fn create_reply(&self, api: ApiFamily) -> Reply<Option<DeferredResult>> {
        let (sink, token) = (self.sink.clone(), self.token);
        self.client.create_queued_reply(move |result: Result<Option<DeferredResult>>| {
            match result.and_then(|value| serde_json::to_string(&value).or_internal("encode the result")) {
                Ok(json) => sink(token, BindingEvent::Resolve, 0, &json),
                Err(error) => {
                    let Error { code, detail } = error.map_to_api(api);
                    sink(token, BindingEvent::Reject, code as u64, &detail);
                }
            }
        })
    }
}

fn create_program(target: ExecTarget, options: &mut ExecOptions) -> Result<Program> {
    Ok(match target {
        ExecTarget::Shell(cmd) => Program::Shell(cmd),
        ExecTarget::Argv(argv) => Program::Argv(argv),
        ExecTarget::Tool(call) => Program::Tool(call),
        ExecTarget::ToolLine { cmd, challenge } => {
            // As on OpenHarmony. There `policy` is ignored too, which here would weaken the sandbox silently.
            options.work_dir.clear();
            options.env.clear();
            Program::Tool(ToolCall::from_line(&cmd, challenge)?)
        }
    })
}

fn encode_answered_task(task: Task) -> DeferredResult {
    let mut json = serde_json::json!(task);
    json["text"] = task.get_text().into();
    DeferredResult::SendAgentMessage(json)
}
