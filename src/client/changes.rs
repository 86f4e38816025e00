//! Listing, showing and undoing what commands changed.

use super::commands::resolve_work_dir;
use super::{Client, Reply};
use crate::model::changes::{ChangeReport, ChangeSetInfo};
use crate::model::{Error, Result};
use crate::wire::protocol::{ChangeRequest, Request};

impl Client {
    /// The caller's change sets, newest first: those of the project that contains `work_dir`, or else all.
    pub fn list_change_sets(&self, work_dir: Option<String>, reply: Reply<Vec<ChangeSetInfo>>) -> Result<()> {
        let work_dir = work_dir.filter(|path| !path.is_empty()).map(resolve_work_dir).transpose()?;
        self.call(Request::Change(ChangeRequest::List { work_dir, scope: None }), reply)
    }

    /// Those whose command had this `change_scope`, and their undos.
    pub fn list_scoped_change_sets(&self, scope: String, reply: Reply<Vec<ChangeSetInfo>>) -> Result<()> {
        self.call(Request::Change(ChangeRequest::List { work_dir: None, scope: Some(scope) }), reply)
    }

    pub fn get_changes(&self, id: String, reply: Reply<ChangeReport>) -> Result<()> {
        self.call(Request::Change(ChangeRequest::Report(require_id(id)?)), reply)
    }

    pub fn get_change_diff(&self, id: String, reply: Reply<String>) -> Result<()> {
        self.call(Request::Change(ChangeRequest::Diff(require_id(id)?)), reply)
    }

    /// Replies with the changes that the undo made.
    pub fn undo_changes(&self, id: String, reply: Reply<ChangeReport>) -> Result<()> {
        self.call(Request::Change(ChangeRequest::Undo(require_id(id)?)), reply)
    }
}

fn require_id(id: String) -> Result<String> {
    if id.is_empty() { Err(Error::invalid("changeSetId is required")) } else { Ok(id) }
}
