//! Operations on the proxy of either side of a connection.

use std::sync::Arc;
use std::time::Duration;

use super::channel::Channel;
use super::connection::Revoked;
use super::host::HostConnection;
use super::process::{Handle, find_object, was_allocated};
use super::{Client, Connection, Reply};
use crate::model::{Error, Result};
use crate::wire::channel::MessageKind;

/// Accepts a caller's or a host's proxy. A closed proxy gives 35600002, not 401.
fn with_proxy<T>(proxy: Handle, callback: impl FnOnce(&Arc<Channel>) -> Result<T>) -> Result<T> {
    let object = find_object(proxy).filter(|object| !object.is::<Revoked>());
    let channel = object.as_ref().and_then(|object| {
        let caller = object.downcast_ref::<Connection>().map(|connection| &connection.channel);
        caller.or_else(|| object.downcast_ref::<HostConnection>().map(|connection| &connection.channel))
    });
    match channel {
        Some(channel) => callback(channel),
        None if object.is_none() && was_allocated(proxy) => Err(Error::closed_connection()),
        None => Err(Error::invalid(format!("{proxy} is not a proxy"))),
    }
}

/// Whether `handle` is a connection, of either side, that accepts messages.
pub(super) fn is_connection_open(handle: Handle) -> bool {
    with_proxy(handle, |channel| Ok(channel.is_open())).unwrap_or(false)
}

pub fn send(proxy: Handle, kind: MessageKind, text: &str) -> Result<()> {
    with_proxy(proxy, |channel| channel.send(kind, text))
}

/// Replies once everything that `proxy` has sent is in the shared ring.
pub fn drain(proxy: Handle, timeout: Option<Duration>, reply: Reply<()>) -> Result<()> {
    with_proxy(proxy, |channel| channel.drain(timeout, reply))
}

impl Client {
    pub fn find_by_proxy(proxy: Handle) -> Result<Arc<Client>> {
        with_proxy(proxy, |channel| Ok(channel.client.clone()))
    }
}
