//! Hosting agents and services.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, OnceLock};

use super::args::{In, Text, UserData, Versioned, ak_release};
use super::call::{Operation, ak_done, run_async, run_blocking, run_immediate, take_ownership_on_success};
use super::card::ak_card;
use super::guard::{guard, to_c_string, to_callback_status};
use super::host_connection::ak_request;
use super::results::{Arena, View};
use super::sequence::ak_sequence;
use super::want::{ak_element_name, ak_want_info};
use super::{ak_client, ak_context, ak_proxy, ak_status};
use crate::client::host::{Context, HostConnection, HostEvent, HostListener};
use crate::client::{Client, ClientOptions, Reply, call_foreign};
use crate::model::ApiFamily::Ability;
use crate::model::parcel::{Parcel, RpcReply, RpcRequest};
use crate::model::want::Want;
use crate::model::{OrInternal, Result};
use crate::wire::discovery::{HOST_VARIABLE, SERVE_VARIABLE};
use crate::wire::protocol::{Attachment, InstanceKind};

/// The callbacks of this executable's agents and services, which `context` distinguishes. Each function is
/// optional.
///
/// An agent gets `on_connect` and `on_disconnect` for each connection. A service gets them for its first
/// and last client, with a proxy of 0.
#[repr(C)]
pub struct ak_ability {
    struct_size: usize,
    user_data: *mut c_void,
    on_create: Option<extern "C" fn(user_data: *mut c_void, context: ak_context, want: *const ak_want_info)>,
    on_connect: Option<
        extern "C" fn(
            user_data: *mut c_void,
            context: ak_context,
            want: *const ak_want_info,
            proxy: ak_proxy,
        ),
    >,
    /// For each LOW_CODE agent.
    on_agent_invoked:
        Option<extern "C" fn(user_data: *mut c_void, context: ak_context, agent_id: *const c_char)>,
    on_data: Option<extern "C" fn(user_data: *mut c_void, proxy: ak_proxy, data: *const c_char, len: usize)>,
    on_auth: Option<extern "C" fn(user_data: *mut c_void, proxy: ak_proxy, data: *const c_char, len: usize)>,
    /// A service's requests, which it answers at once. Return false to decline one.
    on_request: Option<
        extern "C" fn(
            user_data: *mut c_void,
            context: ak_context,
            code: u32,
            data: *const ak_sequence,
            reply: *const ak_sequence,
        ) -> bool,
    >,
    /// The proxy is already closed.
    on_disconnect: Option<
        extern "C" fn(
            user_data: *mut c_void,
            context: ak_context,
            want: *const ak_want_info,
            proxy: ak_proxy,
        ),
    >,
    on_destroy: Option<extern "C" fn(user_data: *mut c_void, context: ak_context)>,
    /// The last callback. If the broker started this process, it terminates it unless it exits within a second.
    on_exit: Option<extern "C" fn(user_data: *mut c_void)>,
    /// What a service's clients get from `getDescriptor`.
    descriptor: Text,
    release: ak_release,
    /// Replaces `on_request`, with the caller of each request. Answer with ak_host_reply() or
    /// ak_host_fail_request(), now or later and from any thread.
    on_call: Option<extern "C" fn(user_data: *mut c_void, request: *const ak_request)>,
    /// The installed app to serve as a daemon, if the broker did not start this process. The default is
    /// ABILITYKIT_SERVE.
    bundle_name: Text,
    /// The abilities that a daemon serves. With none, it serves all of the app's agents and services.
    ability_names: In<Text>,
    ability_count: usize,
    /// Why a daemon no longer serves: the broker stopped, the app was uninstalled, the grant was revoked or the
    /// client was closed. `on_exit` follows. It may serve again from either.
    on_detached: Option<extern "C" fn(user_data: *mut c_void, status: ak_status, detail: *const c_char)>,
}

// SAFETY: its fields are integers, raw pointers and optional functions.
unsafe impl Versioned for ak_ability {}
// SAFETY: once it is copied, only its functions are used.
unsafe impl Send for ak_ability {}

impl ak_ability {
    /// `None` unless this process is to serve as a daemon.
    fn read_attachment(&self) -> Result<Option<Attachment>> {
        let bundle =
            self.bundle_name.read_optional("bundle_name")?.or_else(|| std::env::var(SERVE_VARIABLE).ok());
        let Some(bundle) = bundle.filter(|_| std::env::var_os(HOST_VARIABLE).is_none()) else {
            return Ok(None);
        };
        let names = self.ability_names.as_slice(self.ability_count, "ability_names")?;
        let abilities =
            names.iter().map(|name| name.read_required("an ability's name")).collect::<Result<_>>()?;
        Ok(Some(Attachment { bundle, abilities }))
    }
}

type WantCallback = Option<extern "C" fn(*mut c_void, ak_context, *const ak_want_info, ak_proxy)>;

struct Adapter {
    ability: ak_ability,
    user_data: Arc<UserData>,
    descriptor: String,
    /// Set when serving ends.
    outcome: Arc<OnceLock<Result<()>>>,
}

impl Adapter {
    fn new(ability: In<ak_ability>) -> Result<Adapter> {
        let ability = ability.read_required("ability")?;
        let descriptor = ability.descriptor.read_optional("descriptor")?.unwrap_or_default();
        let user_data = UserData::new(ability.user_data, ability.release);
        Ok(Adapter { ability, user_data, descriptor, outcome: Arc::default() })
    }

    fn serve(self, client: &Client, reply: Reply<()>) -> Result<()> {
        let attachment = self.ability.read_attachment()?;
        let reply = take_ownership_on_success(client, self.user_data.clone(), reply);
        let listener: HostListener = Box::new(move |event| self.handle_event(event));
        match attachment {
            Some(attachment) => client.attach(attachment, listener, reply),
            None => client.serve(listener, reply),
        }
    }

    fn call_with_want(&self, callback: WantCallback, context: &Context, want: Want, proxy: ak_proxy) {
        let mut arena = Arena::default();
        if let Some(call) = callback {
            let want = want.into_view(&mut arena);
            call_foreign(|| call(self.user_data.take(), context.handle, &want, proxy))
        }
    }

    fn handle_event(&self, event: HostEvent) {
        let (ability, user_data) = (&self.ability, self.user_data.take());
        let is_service = |context: &Context| context.instance.kind == InstanceKind::Service;
        match event {
            HostEvent::Create(context) => {
                let (want, mut arena) = (&context.instance.want, Arena::default());
                if let Some(call) = ability.on_create {
                    let want = want.clone().into_view(&mut arena);
                    call_foreign(|| call(user_data, context.handle, &want))
                }
                self.call_with_want(
                    ability.on_connect.filter(|_| is_service(context)),
                    context,
                    want.clone(),
                    0,
                );
                context.created(Ok(self.descriptor.clone()));
            }
            HostEvent::Connect(HostConnection { context, want, handle, announce, .. }) => {
                self.call_with_want(ability.on_connect.filter(|_| *announce), context, want.clone(), *handle);
            }
            HostEvent::Invoked(context, id) => {
                if let Some(call) = ability.on_agent_invoked {
                    let id = to_c_string(id);
                    call_foreign(|| call(user_data, context.handle, id.as_ptr()))
                }
            }
            HostEvent::Data(connection, text) => {
                if let Some(call) = ability.on_data {
                    call_foreign(|| call(user_data, connection.handle, text.as_ptr(), text.as_str().len()))
                }
            }
            HostEvent::Auth(connection, text) => {
                if let Some(call) = ability.on_auth {
                    call_foreign(|| call(user_data, connection.handle, text.as_ptr(), text.as_str().len()))
                }
            }
            HostEvent::Request { connection, id, body } => {
                if let Some(result) = self.handle_request(connection, id, body).transpose() {
                    // An error means that the caller has disconnected.
                    let _ = connection.respond(id, result.as_deref().map_err(Clone::clone));
                }
            }
            HostEvent::Disconnect(HostConnection { context, want, handle, .. }) => {
                self.call_with_want(
                    ability.on_disconnect.filter(|_| !is_service(context)),
                    context,
                    want.strip_caller_data(),
                    *handle,
                );
            }
            HostEvent::Destroy(context) => {
                self.call_with_want(
                    ability.on_disconnect.filter(|_| is_service(context)),
                    context,
                    context.instance.want.strip_caller_data(),
                    0,
                );
                if let Some(call) = ability.on_destroy {
                    call_foreign(|| call(user_data, context.handle))
                }
                context.destroyed();
            }
            HostEvent::Detached(error) => {
                let _ = self.outcome.set(Err(error.clone()));
                if let Some(call) = ability.on_detached {
                    let (status, detail) = to_callback_status(Some(error));
                    call_foreign(|| call(user_data, status, detail.as_ptr()))
                }
            }
            HostEvent::Exit => {
                let _ = self.outcome.set(Ok(()));
                if let Some(call) = ability.on_exit {
                    call_foreign(|| call(user_data))
                }
            }
        }
    }

    /// Returns the reply, unless the ability sends it itself.
    fn handle_request(&self, connection: &HostConnection, id: u64, body: &str) -> Result<Option<String>> {
        let RpcRequest { code, data } = serde_json::from_str(body).or_internal("decode the request")?;
        let data = ak_sequence::new(data);
        if let Some(call) = self.ability.on_call {
            let mut arena = Arena::default();
            let request = ak_request::new(connection, id, code, &data, &mut arena);
            call_foreign(|| call(self.user_data.take(), &request));
            return Ok(None);
        }
        let (context, reply) = (&connection.context, ak_sequence::new(Parcel::default()));
        let handle = |call: extern "C" fn(_, _, _, _, _) -> bool| {
            call_foreign(|| {
                call(self.user_data.take(), context.handle, code, &raw const data, &raw const reply)
            })
        };
        let handled = self.ability.on_request.is_some_and(handle);
        serde_json::to_string(&RpcReply { handled, reply: reply.clone_parcel() })
            .map(Some)
            .or_internal("encode the reply")
    }
}

/// Serves agents and services, running the callbacks on this thread until `on_exit`.
///
/// Ownership: `ability` is copied. Threads: call it once, from `main`; blocks.
/// Errors: those of ak_host_serve(), and the status that `on_detached` gets.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn ak_host_run(ability: In<ak_ability>) -> ak_status {
    guard(Ability, || {
        let adapter = Adapter::new(ability)?;
        let outcome = adapter.outcome.clone();
        let client = Client::open(ClientOptions { poll: true, ..ClientOptions::default() })?;
        let mut result = client.wait(|reply| adapter.serve(&client, reply));
        while result.is_ok() && outcome.get().is_none() {
            result = client.dispatch(None);
        }
        let result = result.and_then(|()| outcome.get().cloned().unwrap_or(Ok(())));
        client.close();
        result
    })
}

fn serve(ability: In<ak_ability>) -> impl Operation<()> {
    move |client: &Client, reply| Adapter::new(ability)?.serve(client, reply)
}

/// Like ak_host_run(), for a program with its own event loop: the callbacks run like the client's other
/// callbacks. A client serves one app at a time.
///
/// A process that the broker did not start serves as a daemon. That takes the broker's own user, or a user whom
/// root has granted the bundle, and a process that is not confined.
///
/// Ownership: `ability` is copied. Threads: any; blocks.
/// Errors: 201, 18500001, 16000001; 401 if a daemon names no bundle, or another daemon serves the ability.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_serve(client: ak_client, ability: In<ak_ability>) -> ak_status {
    run_blocking(Ability, client, (), serve(ability))
}

/// The asynchronous form of ak_host_serve().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_serve_async(
    client: ak_client,
    ability: In<ak_ability>,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, serve(ability))
}

/// Stops serving as a daemon. Its connections close, and its callbacks end with `on_exit`: before this
/// completes, unless this call blocks inside a callback or on a poll-mode client.
///
/// Ownership: none. Threads: any; blocks. Errors: 401 if the client is not serving as a daemon.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_detach(client: ak_client) -> ak_status {
    run_blocking(Ability, client, (), Client::detach)
}

/// The asynchronous form of ak_host_detach().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_host_detach_async(
    client: ak_client,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, Client::detach)
}

/// The properties of an ability's context.
#[repr(C)]
pub struct ak_context_info {
    name: ak_element_name,
    /// An agent's card as it was at creation; NULL for a service.
    agent_card: *const ak_card,
    /// The directory for the app's own files.
    files_dir: *const c_char,
    /// All of the context's fields, as a script sees them.
    json: *const c_char,
}

impl View for Arc<Context> {
    type C = ak_context_info;

    fn into_view(self, arena: &mut Arena) -> ak_context_info {
        let instance = &self.instance;
        let card = instance.context.get("agentCard").map(|card| ak_card::new(&card.to_string()));
        ak_context_info {
            name: instance.element.clone().into_view(arena),
            agent_card: card.map_or(std::ptr::null(), |card| arena.add_array(vec![card])),
            files_dir: arena.add_string(instance.files_dir.to_string_lossy()),
            json: arena.add_string(instance.context.to_string()),
        }
    }
}

/// Describes a live ability.
///
/// Ownership: free `*out` with ak_free(). Threads: any. Errors: 16000011.
#[unsafe(no_mangle)]
pub extern "C" fn ak_context_get_info(
    context: ak_context,
    out: Option<&mut *mut ak_context_info>,
) -> ak_status {
    run_immediate(Ability, out, || Context::get(context))
}
