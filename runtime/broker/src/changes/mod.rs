//! Change sets: what commands changed, as a list and as a diff, and undoing that.
//!
//! While a command runs, its supervisor saves each path's previous state in a journal. When it ends, a worker
//! *seals* the journal by adding the new state of the paths that differ. An undo compares that state with the
//! current one to find conflicts, and writes a journal of its own, so that it can be undone too.

mod change_set;
mod conflicts;
mod diff;
mod durability;
mod report;
mod service;
mod store;
mod tree;
mod undo;

pub use self::service::Changes;
pub use self::store::Recording;
