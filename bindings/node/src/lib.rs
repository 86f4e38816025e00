//! The Node-API addon: the kit's `Native` interface, on the `ak_*` functions of the shared library.
//!
//! Each Node environment, the main thread or a Worker, gets its own client. Events reach JavaScript through
//! `uv_poll` on that environment's own loop, with no thread in between.

mod environment;
mod library;
mod text;
mod uv;

use napi::bindgen_prelude::{Either, Unknown};
use napi::{Env, JsValue, Result};
use napi_derive::napi;

use crate::environment::Environment;

/// The error code and the cause.
type Failure = (i32, String);

#[napi(catch_unwind)]
pub fn listen(env: Env, sink: Unknown) -> Result<()> {
    Environment::create(env.raw(), sink.raw())
}

#[napi(catch_unwind)]
pub fn call(env: Env, operation: Unknown, token: u32) -> Result<Either<String, Failure>> {
    let result = Environment::from_env(env.raw())?
        .with_text(operation.raw(), |environment, json| environment.call(json, token))?;
    Ok(result.map_or_else(Either::B, Either::A))
}

#[napi(catch_unwind)]
pub fn send(env: Env, proxy: f64, is_auth: bool, text: Unknown) -> Result<Either<Failure, ()>> {
    let sent = Environment::from_env(env.raw())?
        .with_text(text.raw(), |_, text| library::send(proxy as u64, is_auth, text))?;
    Ok(sent.map_or_else(Either::A, Either::B))
}

#[napi(catch_unwind)]
pub fn hold(env: Env, is_needed: bool) -> Result<()> {
    Environment::from_env(env.raw()).map(|environment| environment.poll.keep_loop_alive(is_needed))
}
