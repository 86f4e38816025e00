//! `agentManager`: cards, agents and services.

use std::sync::Arc;

use serde_json::Value;

use super::connection::Revoked;
use super::deadline::{APP_TIMEOUT, Timeout};
use super::{Client, Connection, ConnectionListener, Handle, Json, Reply};
use crate::model::card::Card;
use crate::model::parcel::{RpcReply, RpcRequest};
use crate::model::want::Want;
use crate::model::{Code, Error, OrInternal, Result};
use crate::wire::Frame;
use crate::wire::protocol::{CardRequest, ConnectionRequest, InstanceKind, Opened, Request};

#[derive(Clone, Copy, Debug, serde::Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Connected {
    pub proxy: Handle,
    /// The caller already had this connection, so the new listener was dropped.
    pub shared: bool,
}

impl Client {
    pub fn get_all_agent_cards(&self, device: Option<String>, reply: Reply<Vec<Json>>) -> Result<()> {
        self.call(Request::Card(CardRequest::All { device }), reply)
    }

    pub fn get_bundle_agent_cards(&self, bundle: String, reply: Reply<Vec<Json>>) -> Result<()> {
        self.call(Request::Card(CardRequest::OfBundle(bundle)), reply)
    }

    pub fn get_agent_card(&self, bundle: String, agent_id: String, reply: Reply<Json>) -> Result<()> {
        self.call(Request::Card(CardRequest::One { bundle, agent_id }), reply)
    }

    pub fn register_agent_card(&self, card: Value, reply: Reply<()>) -> Result<()> {
        Card::from_api(card.clone())?;
        self.call(Request::Card(CardRequest::Register(card)), reply)
    }

    pub fn update_agent_card(&self, card: Value, reply: Reply<()>) -> Result<()> {
        Card::from_api(card.clone())?;
        self.call(Request::Card(CardRequest::Update(card)), reply)
    }

    pub fn delete_agent_card(&self, bundle: String, agent_id: String, reply: Reply<()>) -> Result<()> {
        self.call(Request::Card(CardRequest::Delete { bundle, agent_id }), reply)
    }

    /// Calls with an equal `callback` count as passing the same callback object.
    pub fn connect_agent(
        &self,
        want: Want,
        agent_id: String,
        callback: u64,
        listener: ConnectionListener,
        reply: Reply<Connected>,
    ) -> Result<()> {
        if agent_id.is_empty() {
            return Err(Error::invalid("agentId is empty"));
        }
        want.check_size()?;
        let request = ConnectionRequest::Agent { want: Box::new(want), agent_id, callback };

        self.open_connection(InstanceKind::Agent, request, listener, reply, |connection, _, shared| {
            Connected { proxy: connection.handle, shared }
        })
    }

    /// Succeeds before the service has started; `listener` receives the outcome of the start.
    pub fn connect_service(
        &self,
        want: Want,
        listener: ConnectionListener,
        reply: Reply<Handle>,
    ) -> Result<()> {
        want.check_size()?;
        let request = ConnectionRequest::Service(Box::new(want));
        self.open_connection(InstanceKind::Service, request, listener, reply, |connection, _, _| {
            connection.handle
        })
    }

    /// `create_result` receives the connection, whether it is reusable for later calls, and whether it already
    /// existed.
    pub(super) fn open_connection<T: Send + 'static>(
        &self,
        kind: InstanceKind,
        request: ConnectionRequest,
        listener: ConnectionListener,
        reply: Reply<T>,
        create_result: impl FnOnce(&Arc<Connection>, bool, bool) -> T + Send + 'static,
    ) -> Result<()> {
        let client = self.to_arc();
        let on_opened = reply.then(move |frame: Frame, reply| {
            let opened: Opened = match frame.decode() {
                Ok(opened) => opened,
                Err(error) => return reply.send(Err(error)),
            };
            let reusable = opened.reusable;
            if let Some(existing) = client.connection(opened.connection) {
                return reply.send(Ok(create_result(&existing, reusable, true)));
            }
            match client.adopt_connection(kind, opened, frame, listener, &client.events) {
                Ok(connection) => {
                    reply.send(Ok(create_result(&connection, reusable, false)));
                    connection.channel.start_reading();
                }
                Err(error) => reply.send(Err(error)),
            }
        });
        self.request_connection(request, on_opened)
    }

    pub fn complete_low_code_agent(&self, agent_id: String, reply: Reply<()>) -> Result<()> {
        self.call(Request::Connection(ConnectionRequest::CompleteLowCode(agent_id)), reply)
    }
}

impl Connection {
    /// The open connection of `kind` for `handle`.
    pub fn get(handle: Handle, kind: InstanceKind) -> Result<Arc<Connection>> {
        let description = if kind == InstanceKind::Agent { "agent connection" } else { "service connection" };
        let get_revocation_error =
            || super::lookup::<Revoked>(handle, description).map(|revoked| revoked.0.clone());
        let connection = super::lookup::<Connection>(handle, description)
            .map_err(|lookup_error| get_revocation_error().unwrap_or(lookup_error))?;
        if connection.kind == kind {
            Ok(connection)
        } else {
            Err(Error::invalid(format!("{handle} is not a handle of an open {description}")))
        }
    }

    /// Like [`Connection::get`], with the error that `rpc` has for a dead object.
    pub fn get_service(handle: Handle) -> Result<Arc<Connection>> {
        Connection::get(handle, InstanceKind::Service)
            .map_err(|error| Code::RemoteObjectInvalid.with_detail(error.detail))
    }

    pub fn send_request(
        self: &Arc<Self>,
        request: &RpcRequest,
        one_way: bool,
        reply: Reply<RpcReply>,
    ) -> Result<()> {
        request.check()?;
        let to_invalid_object_error = |error: Error| Code::RemoteObjectInvalid.with_detail(error.detail);
        let to_send_error = |error| if self.is_open() { error } else { to_invalid_object_error(error) };
        let body = serde_json::to_string(request).or_internal("encode the request")?;
        if one_way {
            self.post(&body).map_err(to_send_error)?;
            reply.send(Ok(RpcReply { handled: true, ..RpcReply::default() }));
            return Ok(());
        }
        let decode_reply = |body: String| {
            serde_json::from_str(&body).map_err(|cause| Code::SequenceRead.with_detail(cause.to_string()))
        };
        reply.set_default_timeout(Timeout::After(APP_TIMEOUT));
        self.request(&body, None, &mut Some(reply.map(decode_reply))).map_err(to_send_error)
    }
}
