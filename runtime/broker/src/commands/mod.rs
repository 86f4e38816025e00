//! Commands and tools.

mod audit;
mod cleaner;
mod invocation;
mod sessions;
mod tool_args;
mod tools;

pub use self::cleaner::Cleaner;
pub use self::sessions::{CommandContext, Commands};
