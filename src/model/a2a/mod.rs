//! A2A (Agent2Agent) 1.0 as agents speak it over `sendData`: one JSON-RPC message for each send.
//!
//! Messages, artifacts and parts remain JSON, so that fields which this module does not know are preserved.

mod dialect;
mod task;

pub use dialect::{
    DIALECTS, Dialect, Response, RpcError, TextOutcome, classify_response_to_text, is_json_rpc,
};
pub use task::{Event, Status, Task, TaskState, Update};
