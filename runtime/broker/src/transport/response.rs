//! What a request handler returns.

use std::os::fd::OwnedFd;

use abilitykit::model::Result;
use abilitykit::wire::{Frame, FrameKind};
use serde::Serialize;

pub enum Response {
    Ready(Frame),
    /// The handler has stored the reply address, and replies later.
    Deferred,
}

impl Response {
    pub fn from_value(value: impl Serialize) -> Result<Response> {
        Ok(Response::Ready(Frame::new(FrameKind::Reply, 0, &value)))
    }

    pub fn with_fds(value: impl Serialize, fds: impl IntoIterator<Item = OwnedFd>) -> Result<Response> {
        Ok(Response::Ready(Frame::new(FrameKind::Reply, 0, &value).with_fds(fds)))
    }

    /// For a value that is already serialized.
    pub fn from_json(json: String) -> Result<Response> {
        Ok(Response::Ready(Frame { kind: FrameKind::Reply, id: 0, body: json.into(), fds: Vec::new() }))
    }
}
