//! `cliManager`: change sets and undo.

use std::ffi::{c_char, c_void};

use super::args::Text;
use super::call::{Operation, run_async, run_blocking};
use super::results::{Arena, View};
use super::{ak_client, ak_status};
use crate::client::{Client, Reply};
use crate::model::ApiFamily::Cli;
use crate::model::changes::{ChangeReport, ChangeSetInfo};

/// A path that changed.
#[repr(C)]
pub struct ak_change {
    /// Relative to `work_dir`.
    path: *const c_char,
    /// An AK_CHANGE_KIND_*.
    kind: u32,
}

/// A path that an undo cannot restore or, in its result, has not restored.
#[repr(C)]
pub struct ak_unsaved_path {
    path: *const c_char,
    /// An AK_UNSAVED_REASON_*.
    reason: u32,
}

/// The changes of a command or of an undo.
#[repr(C)]
pub struct ak_changes {
    /// NULL if nothing changed.
    change_set_id: *const c_char,
    /// A few lines that cover all changes. Never NULL.
    summary: *const c_char,
    count: usize,
    /// Sorted by path.
    items: *const ak_change,
    /// How many changes are missing from `items`.
    omitted_count: usize,
    unsaved_count: usize,
    unsaved: *const ak_unsaved_path,
    unsaved_omitted_count: usize,
}

impl View for ChangeReport {
    type C = ak_changes;

    fn into_view(self, arena: &mut Arena) -> ak_changes {
        let items: Vec<_> = (self.changes.into_iter().flatten())
            .map(|change| ak_change { path: arena.add_string(change.path), kind: change.kind as u32 })
            .collect();
        let unsaved: Vec<_> = (self.unsaved.into_iter().flatten())
            .map(|unsaved| ak_unsaved_path {
                path: arena.add_string(unsaved.path),
                reason: unsaved.reason as u32,
            })
            .collect();
        ak_changes {
            change_set_id: arena.add_optional_string(self.change_set_id),
            summary: arena.add_string(self.change_summary.unwrap_or_default()),
            count: items.len(),
            items: arena.add_array(items),
            omitted_count: self.changes_omitted.unwrap_or(0),
            unsaved_count: unsaved.len(),
            unsaved: arena.add_array(unsaved),
            unsaved_omitted_count: self.unsaved_omitted.unwrap_or(0),
        }
    }
}

/// A stored change set.
#[repr(C)]
pub struct ak_change_set {
    id: *const c_char,
    /// The start of the command line, or "undo ID".
    command: *const c_char,
    work_dir: *const c_char,
    project_root: *const c_char,
    /// NULL, or the change set that this one undid.
    undo_of: *const c_char,
    /// In milliseconds since the Unix epoch.
    start_time_ms: u64,
    end_time_ms: u64,
    change_count: usize,
    unsaved_count: usize,
}

/// Change sets, newest first.
#[repr(C)]
pub struct ak_change_set_list {
    count: usize,
    items: *const ak_change_set,
}

impl View for Vec<ChangeSetInfo> {
    type C = ak_change_set_list;

    fn into_view(self, arena: &mut Arena) -> ak_change_set_list {
        let convert = |info: ChangeSetInfo| ak_change_set {
            id: arena.add_string(info.id),
            command: arena.add_string(info.command),
            work_dir: arena.add_string(info.work_dir),
            project_root: arena.add_string(info.project_root),
            undo_of: arena.add_optional_string(info.undo_of),
            start_time_ms: info.start_time,
            end_time_ms: info.end_time,
            change_count: info.change_count,
            unsaved_count: info.unsaved_count,
        };
        let items: Vec<_> = self.into_iter().map(convert).collect();
        ak_change_set_list { count: items.len(), items: arena.add_array(items) }
    }
}

/// A unified diff.
#[repr(C)]
pub struct ak_diff {
    text: *const c_char,
    len: usize,
}

pub struct Diff(String);

impl View for Diff {
    type C = ak_diff;

    fn into_view(self, arena: &mut Arena) -> ak_diff {
        ak_diff { len: self.0.len(), text: arena.add_string(self.0) }
    }
}

/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_changes_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_changes,
    ),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_change_set_list_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_change_set_list,
    ),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_diff_done = Option<
    extern "C" fn(user_data: *mut c_void, status: ak_status, detail: *const c_char, result: *const ak_diff),
>;

fn list_change_sets(work_dir: Text) -> impl Operation<Vec<ChangeSetInfo>> {
    move |client: &Client, reply: Reply<Vec<ChangeSetInfo>>| {
        client.list_change_sets(work_dir.read_optional("work_dir")?, reply)
    }
}

/// Lists the caller's change sets: those of the project that contains `work_dir`, or all if it is NULL.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 201.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_list_change_sets(
    client: ak_client,
    work_dir: Text,
    out: Option<&mut *mut ak_change_set_list>,
) -> ak_status {
    run_blocking(Cli, client, out, list_change_sets(work_dir))
}

/// The asynchronous form of ak_cli_list_change_sets().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_list_change_sets_async(
    client: ak_client,
    work_dir: Text,
    done: ak_change_set_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, list_change_sets(work_dir))
}

fn get_changes(change_set_id: Text) -> impl Operation<ChangeReport> {
    move |client: &Client, reply: Reply<ChangeReport>| {
        client.get_changes(change_set_id.read_required("change_set_id")?, reply)
    }
}

/// Gets the changes of a change set, with up to 100,000 paths.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 201, 16000003.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_get_changes(
    client: ak_client,
    change_set_id: Text,
    out: Option<&mut *mut ak_changes>,
) -> ak_status {
    run_blocking(Cli, client, out, get_changes(change_set_id))
}

/// The asynchronous form of ak_cli_get_changes().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_get_changes_async(
    client: ak_client,
    change_set_id: Text,
    done: ak_changes_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, get_changes(change_set_id))
}

fn get_change_diff(change_set_id: Text) -> impl Operation<Diff> {
    move |client: &Client, reply: Reply<Diff>| {
        client
            .get_change_diff(change_set_id.read_required("change_set_id")?, reply.map(|text| Ok(Diff(text))))
    }
}

/// Gets a change set as a unified diff. Binary files are only named.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 201, 16000003.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_get_change_diff(
    client: ak_client,
    change_set_id: Text,
    out: Option<&mut *mut ak_diff>,
) -> ak_status {
    run_blocking(Cli, client, out, get_change_diff(change_set_id))
}

/// The asynchronous form of ak_cli_get_change_diff().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_get_change_diff_async(
    client: ak_client,
    change_set_id: Text,
    done: ak_diff_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, get_change_diff(change_set_id))
}

fn undo_changes(change_set_id: Text) -> impl Operation<ChangeReport> {
    move |client: &Client, reply: Reply<ChangeReport>| {
        client.undo_changes(change_set_id.read_required("change_set_id")?, reply)
    }
}

/// Restores what a change set changed. `*out` has the changes that this made; its `unsaved` paths are not
/// restored. If a path was edited later, nothing is changed, and the error (401) names the conflicts.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 201, 16000003.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_undo_changes(
    client: ak_client,
    change_set_id: Text,
    out: Option<&mut *mut ak_changes>,
) -> ak_status {
    run_blocking(Cli, client, out, undo_changes(change_set_id))
}

/// The asynchronous form of ak_cli_undo_changes().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_cli_undo_changes_async(
    client: ak_client,
    change_set_id: Text,
    done: ak_changes_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Cli, client, done, user_data, undo_changes(change_set_id))
}
