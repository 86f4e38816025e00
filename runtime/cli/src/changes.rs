//! `abilitykit changes` and `abilitykit undo`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use abilitykit::client::Client;
use abilitykit::model::changes::{ChangeReport, ChangeSetInfo};
use abilitykit::model::{Code, Result};
use clap::Args;

use crate::flags::to_absolute_path;
use crate::output::{Output, format_table, print_text, sanitize_for_terminal, summarize_text};

#[derive(Args)]
pub struct ChangeSetSelector {
    /// The change set
    pub id: Option<String>,
    /// A directory of the project [default: the current directory]
    #[arg(short = 'C', long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
}

impl ChangeSetSelector {
    fn list_change_sets(&self, client: &Client) -> Result<Vec<ChangeSetInfo>> {
        let work_dir = to_absolute_path(self.work_dir.as_deref().unwrap_or(".".as_ref()))?;
        client.wait(|reply| client.list_change_sets(Some(work_dir), reply))
    }

    fn get_id_or_latest(self, client: &Client) -> Result<String> {
        if let Some(id) = self.id {
            return Ok(id);
        }
        let latest = self.list_change_sets(client)?.into_iter().next();
        latest.map(|info| info.id).ok_or_else(|| Code::RequestNotFound.with_detail(NO_CHANGE_SETS))
    }
}

const NO_CHANGE_SETS: &str =
    "this project has no change sets; `abilitykit exec --track-changes` records them";

pub fn show_changes(
    client: &Client,
    selector: ChangeSetSelector,
    is_diff: bool,
    output: Output,
) -> Result<()> {
    if is_diff {
        let id = selector.get_id_or_latest(client)?;
        return print_diff(&client.wait(|reply| client.get_change_diff(id, reply))?, output);
    }
    match selector.id {
        Some(id) => output.print_result(&client.wait(|reply| client.get_changes(id, reply))?, format_changes),
        None => output.print_result(&selector.list_change_sets(client)?, |sets| {
            format_change_sets(sets, NO_CHANGE_SETS)
        }),
    }
}

/// Exits with 1 if a path was not restored.
pub fn run_undo(client: &Client, selector: ChangeSetSelector, output: Output) -> Result<ExitCode> {
    let id = selector.get_id_or_latest(client)?;
    let report = client.wait(|reply| client.undo_changes(id.clone(), reply))?;
    output.print_result(&report, |report| describe_undo(&id, report))?;
    Ok(if report.unsaved.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub fn describe_undo(id: &str, report: &ChangeReport) -> String {
    let verdict = match (&report.unsaved, &report.change_set_id) {
        (Some(_), _) => format!("Undid only part of {id}: the paths that were not saved are not restored."),
        (None, Some(_)) => format!("Undid {id}."),
        (None, None) => format!("{id} is already undone."),
    };
    describe_changes(report).map_or(verdict.clone(), |changes| format!("{verdict} The undo is {changes}"))
}

/// `None` if nothing changed.
pub fn describe_changes(report: &ChangeReport) -> Option<String> {
    let summary = report.change_summary.as_ref()?.replace('\n', "\n  ");
    Some(match &report.change_set_id {
        Some(id) => format!("change set {id}:\n  {summary}"),
        None => format!("not a change set:\n  {summary}"),
    })
}

pub fn format_change_sets(sets: &[ChangeSetInfo], empty_text: &str) -> String {
    let now_ms = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let format_row = |set: &ChangeSetInfo| {
        let age = match now_ms.saturating_sub(set.end_time) / 1000 {
            seconds @ ..120 => format!("{seconds} s"),
            seconds @ ..7200 => format!("{} min", seconds / 60),
            seconds => format!("{} h", seconds / 3600),
        };
        let count = match set.unsaved_count {
            0 => set.change_count.to_string(),
            unsaved_count => format!("{} ({unsaved_count} not saved)", set.change_count),
        };
        [set.id.clone(), age, count, summarize_text(&set.command)]
    };
    format_table(["ID", "AGE", "CHANGES", "COMMAND"], sets.iter().map(format_row), empty_text)
}

pub fn format_changes(report: &ChangeReport) -> String {
    let escape = |path: &str| path.replace(char::is_control, "\u{fffd}");
    let changes =
        report.changes.iter().flatten().map(|change| format!("{:<8} {}", change.kind, escape(&change.path)));
    let unsaved = (report.unsaved.iter().flatten())
        .map(|unsaved| format!("not saved {}: {}", escape(&unsaved.path), unsaved.reason.describe()));
    let format_omitted = |count: Option<usize>| count.map(|count| format!("and {count} more"));
    let lines = changes.chain(format_omitted(report.changes_omitted));
    lines.chain(unsaved).chain(format_omitted(report.unsaved_omitted)).collect::<Vec<_>>().join("\n")
}

/// Into a pipe the diff is exact, so that it can be applied.
fn print_diff(diff: &str, output: Output) -> Result<()> {
    if output.json {
        return output.print_result(&serde_json::json!({ "diff": diff }), |_| String::new());
    }
    if !std::io::stdout().is_terminal() {
        print_text(diff.strip_suffix('\n').unwrap_or(diff));
        return Ok(());
    }
    let has_color = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut is_in_header = false;
    let format_line = |line: &str| {
        is_in_header = line.starts_with("diff ") || (is_in_header && !line.starts_with("@@"));
        let style = match line.bytes().next() {
            _ if is_in_header => "1",
            Some(b'@') => "36",
            Some(b'+') => "32",
            Some(b'-') => "31",
            _ => "",
        };
        let text = sanitize_for_terminal(line);
        if has_color && !style.is_empty() { format!("\x1b[{style}m{text}\x1b[0m") } else { text }
    };
    print_text(&diff.lines().map(format_line).collect::<Vec<_>>().join("\n"));
    Ok(())
}
