//! The tools that show and undo what commands changed.

use std::sync::Arc;

use abilitykit::client::Client;
use abilitykit::model::changes::{ChangeReport, ChangeSetInfo};
use abilitykit::model::{Code, Result};
use rmcp::model::Tool;
use schemars::JsonSchema;
use serde::Deserialize;

use super::tool::{ToolOutput, await_reply, define_local_tool, define_read_only_tool, truncate_output};
use crate::changes::{describe_changes, describe_undo, format_change_sets, format_changes};

/// Lists the change sets of earlier commands, newest first. With changeSetId, shows the files of that one.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListChanges {
    /// From a command's result, or from this list
    change_set_id: Option<String>,
    /// Show a unified diff; without changeSetId, of the latest change set
    diff: Option<bool>,
}

/// Restores the files that a command changed, ignored files and .git included. If one was edited later, it names
/// the conflicts and changes nothing. An undo is a change set too, and can be undone.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UndoChanges {
    /// The default is the latest change set
    change_set_id: Option<String>,
}

pub fn define_tools() -> Vec<Tool> {
    vec![
        define_read_only_tool::<ListChanges>("list_changes"),
        define_local_tool::<UndoChanges>("undo_changes"),
    ]
}

pub struct ChangeTools {
    pub client: Arc<Client>,
    /// The model sees only the change sets that have this `change_scope`.
    pub scope: String,
    pub max_output_bytes: usize,
}

impl ChangeTools {
    pub async fn list_changes(&self, ListChanges { change_set_id, diff }: ListChanges) -> Result<ToolOutput> {
        let text = match (change_set_id, diff.unwrap_or(false)) {
            (None, false) => format_change_sets(&self.list_change_sets().await?, "There are no change sets."),
            (id, true) => {
                let id = self.select_change_set(id).await?;
                await_reply(|reply| self.client.get_change_diff(id, reply)).await?
            }
            (id, false) => {
                let id = self.select_change_set(id).await?;
                format_changes(&await_reply(|reply| self.client.get_changes(id, reply)).await?)
            }
        };
        Ok(ToolOutput::success(truncate_output(&text, self.max_output_bytes)))
    }

    pub async fn undo_changes(&self, UndoChanges { change_set_id }: UndoChanges) -> Result<ToolOutput> {
        let id = self.select_change_set(change_set_id).await?;
        let report = await_reply(|reply| self.client.undo_changes(id.clone(), reply)).await?;
        let text = truncate_output(&describe_undo(&id, &report), self.max_output_bytes);
        Ok(ToolOutput { text, is_error: report.unsaved.is_some() })
    }

    async fn list_change_sets(&self) -> Result<Vec<ChangeSetInfo>> {
        await_reply(|reply| self.client.list_scoped_change_sets(self.scope.clone(), reply)).await
    }

    async fn select_change_set(&self, id: Option<String>) -> Result<String> {
        let mut ids = self.list_change_sets().await?.into_iter().map(|set| set.id);
        let not_found = || Code::RequestNotFound.with_detail("there is no such change set; see list_changes");
        ids.find(|known| id.as_ref().is_none_or(|id| id == known)).ok_or_else(not_found)
    }
}

/// The last section of a command's result. It is empty if nothing changed.
pub fn format_change_summary(report: &ChangeReport, max_bytes: usize) -> String {
    let format_section = |text: String| format!("\n--- changes ---\n{}", truncate_output(&text, max_bytes));
    describe_changes(report).map(format_section).unwrap_or_default()
}
