//! Shows a form to the client's user, in each protocol revision.
//!
//! Until 2026-07-28 the server sends a request of its own. Since then it can only answer a call with "input
//! required", and the client repeats the call with the answers. The call is suspended in between, not restarted.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use abilitykit::client::lock;
use rmcp::model::{
    CallToolRequest, ClientNotification, ClientRequest, ElicitRequest, InputRequest, InputRequiredResult,
    ProgressToken, ProtocolVersion, ServerConfig, ServerRequest, ServerResult,
};
use rmcp::service::NotificationContext;
use rmcp::{ErrorData, Peer, RoleServer, Service};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::tool::CallContext;

/// While this many calls are suspended, further forms wait.
const MAX_SUSPENDED_CALLS: usize = 256;
/// A call that is not repeated by then is cancelled.
const SUSPENSION_TIMEOUT: Duration = Duration::from_mins(30);

type Response = Result<ServerResult, ErrorData>;

#[derive(Clone)]
pub struct Elicitor(Route);

#[derive(Clone)]
enum Route {
    Request(Peer<RoleServer>),
    /// Any call that is waiting carries the form, since the call that started a command may have returned.
    InputRequired(mpsc::UnboundedSender<Form>),
}

struct Form {
    request: ElicitRequest,
    result: oneshot::Sender<Value>,
}

/// That of the request which currently stands for a call.
#[derive(Clone, Default)]
struct CurrentProgressToken(Arc<Mutex<Option<ProgressToken>>>);

/// Use it in place of the request's own token, which expires if the call is suspended.
pub fn get_progress_token(context: &CallContext) -> Option<ProgressToken> {
    let current = context.extensions.get::<CurrentProgressToken>();
    current.map_or_else(|| context.meta.get_progress_token(), |current| lock(&current.0).clone())
}

impl Elicitor {
    /// Returns `None` if the client cannot show a form.
    pub fn from_context(context: &CallContext) -> Option<Elicitor> {
        context.extensions.get().cloned()
    }

    /// Returns the content of the form, unless the user has declined it.
    pub async fn show_form(&self, message: String, schema: Value) -> Option<Value> {
        let params = json!({ "mode": "form", "message": message, "requestedSchema": schema });
        let request =
            serde_json::from_value(json!({ "method": "elicitation/create", "params": params })).ok()?;
        let result = match &self.0 {
            Route::Request(peer) => {
                json!(peer.send_request(ServerRequest::ElicitRequest(request)).await.ok()?)
            }
            Route::InputRequired(forms) => {
                let (result, receiver) = oneshot::channel();
                forms.send(Form { request, result }).ok()?;
                receiver.await.ok()?
            }
        };
        (result["action"] == "accept").then(|| result["content"].clone())
    }
}

/// Gives each tool call of `inner` an [`Elicitor`], if the client can show a form.
pub struct ElicitingService<S> {
    inner: Arc<S>,
    form_sender: mpsc::UnboundedSender<Form>,
    form_receiver: tokio::sync::Mutex<mpsc::UnboundedReceiver<Form>>,
    /// By `requestState`.
    suspended_calls: Arc<Mutex<HashMap<String, Call>>>,
    suspension_count: AtomicU64,
}

struct Call {
    response: Pin<Box<dyn Future<Output = Response> + Send>>,
    progress_token: CurrentProgressToken,
    /// By their key in `inputRequests`.
    form_results: Vec<(String, oneshot::Sender<Value>)>,
}

impl<S: Service<RoleServer>> ElicitingService<S> {
    pub fn new(inner: S) -> Self {
        let (form_sender, form_receiver) = mpsc::unbounded_channel();
        ElicitingService {
            inner: Arc::new(inner),
            form_sender,
            form_receiver: form_receiver.into(),
            suspended_calls: Arc::default(),
            suspension_count: AtomicU64::new(0),
        }
    }

    fn start_call(&self, request: CallToolRequest, mut context: CallContext) -> Call {
        let (inner, progress_token) = (self.inner.clone(), CurrentProgressToken::default());
        // The call may outlive this request. Dropping it cancels it.
        context.ct = Default::default();
        context.extensions.insert(progress_token.clone());
        context.extensions.insert(Elicitor(Route::InputRequired(self.form_sender.clone())));
        let response =
            async move { inner.handle_request(ClientRequest::CallToolRequest(request), context).await };
        Call { response: Box::pin(response), progress_token, form_results: Vec::new() }
    }

    fn resume_call(&self, state: &str, request: &CallToolRequest) -> Result<Call, ErrorData> {
        let call = lock(&self.suspended_calls).remove(state);
        let mut call =
            call.ok_or(ErrorData::invalid_params("requestState is unknown or has expired", None))?;
        for (key, sender) in call.form_results.drain(..) {
            let result = request.params.input_responses.as_ref().and_then(|results| results.get(&key));
            let _ = sender.send(result.cloned().unwrap_or_default());
        }
        Ok(call)
    }

    async fn drive_call(&self, mut call: Call, context: CallContext) -> Response {
        *lock(&call.progress_token.0) = context.meta.get_progress_token();
        let can_suspend = lock(&self.suspended_calls).len() < MAX_SUSPENDED_CALLS;
        tokio::select! {
            biased;
            response = &mut call.response => response,
            () = context.ct.cancelled() => Err(ErrorData::internal_error("the call was cancelled", None)),
            forms = self.receive_forms(), if can_suspend => Ok(self.suspend_call(call, forms)),
        }
    }

    /// Returns all that are queued, because a client repeats a call only a few times.
    async fn receive_forms(&self) -> Vec<Form> {
        let (mut receiver, mut forms) = (self.form_receiver.lock().await, Vec::new());
        while forms.is_empty() {
            receiver.recv_many(&mut forms, usize::MAX).await;
            forms.retain(|form| !form.result.is_closed());
        }
        forms
    }

    fn suspend_call(&self, mut call: Call, forms: Vec<Form>) -> ServerResult {
        let mut requests = BTreeMap::new();
        for (index, Form { request, result }) in forms.into_iter().enumerate() {
            requests.insert(index.to_string(), InputRequest::Elicitation(request));
            call.form_results.push((index.to_string(), result));
        }
        let state = self.suspension_count.fetch_add(1, Relaxed).to_string();
        lock(&self.suspended_calls).insert(state.clone(), call);
        let (calls, expiring_state) = (self.suspended_calls.clone(), state.clone());
        tokio::spawn(async move {
            tokio::time::sleep(SUSPENSION_TIMEOUT).await;
            lock(&calls).remove(&expiring_state);
        });
        ServerResult::InputRequiredResult(InputRequiredResult::new(Some(requests), Some(state)))
    }
}

impl<S: Service<RoleServer>> Service<RoleServer> for ElicitingService<S> {
    async fn handle_request(&self, request: ClientRequest, mut context: CallContext) -> Response {
        let modes = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        // A capability that names no mode means forms.
        let can_show_form = modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        let repeats_calls = context.protocol_version().is_some_and(|version| !version.has_initialize());
        match request {
            ClientRequest::CallToolRequest(request) if can_show_form && repeats_calls => {
                let call = match request.params.request_state.clone() {
                    Some(state) => self.resume_call(&state, &request)?,
                    None => self.start_call(request, context.clone()),
                };
                self.drive_call(call, context).await
            }
            request => {
                if can_show_form && !repeats_calls {
                    context.extensions.insert(Elicitor(Route::Request(context.peer.clone())));
                }
                self.inner.handle_request(request, context).await
            }
        }
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.inner.handle_notification(notification, context).await
    }

    fn get_info(&self) -> ServerConfig {
        self.inner.get_info()
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        self.inner.supported_protocol_versions()
    }
}
