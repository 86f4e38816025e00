//! The parts of a session's result that `ak_session_info` has no room for.

use std::ffi::c_char;

use super::ak_session_info;
use crate::ffi::cli_changes::ak_changes;
use crate::ffi::results::{Arena, View, ak_strings, read_string_header};
use crate::model::changes::ChangeReport;
use crate::model::command::Output;
use crate::model::command::denial::Denial;

/// Something that the sandbox refused.
#[repr(C)]
pub struct ak_denial {
    /// "network", "socket", "write" or "protectedPath".
    kind: *const c_char,
    /// A path, a name, or "host:port". The command chose it.
    target: *const c_char,
    /// The JSON text of a policy that would allow it, or NULL if none would.
    allow_with: *const c_char,
    count: u32,
}

/// Denials, in the order of their first occurrence.
#[repr(C)]
pub struct ak_denial_list {
    count: usize,
    items: *const ak_denial,
}

impl View for Denial {
    type C = ak_denial;

    fn into_view(self, arena: &mut Arena) -> ak_denial {
        ak_denial {
            kind: arena.add_string(<&str>::from(self.kind)),
            target: arena.add_string(self.target),
            allow_with: arena.add_optional_string(self.allow_with.map(|policy| policy.to_string())),
            count: self.count,
        }
    }
}

/// `ak_session_info` is returned in arrays and cannot grow, so this is the header of its `session_id`.
pub struct SessionDetails {
    denials: ak_denial_list,
    warnings: ak_strings,
    changes: Option<ak_changes>,
    /// For stdout and stderr.
    has_replaced_bytes: [bool; 2],
}

impl SessionDetails {
    pub fn new(
        arena: &mut Arena,
        output: &Output,
        denials: Vec<Denial>,
        warnings: Vec<String>,
        report: ChangeReport,
    ) -> SessionDetails {
        let denials = ak_denial_list { count: denials.len(), items: arena.add_views(denials) };
        let is_tracked = report.changes.is_some() || report.unsaved.is_some();
        let changes = is_tracked.then(|| report.into_view(arena));
        let has_replaced_bytes = [output.output_has_replaced_bytes, output.error_has_replaced_bytes];
        SessionDetails { denials, warnings: arena.add_strings(warnings), changes, has_replaced_bytes }
    }

    fn find(info: Option<&ak_session_info>) -> Option<&SessionDetails> {
        // SAFETY: the library made `info`, whose `session_id` always has this header.
        info.map(|info| unsafe { &*read_string_header(info.session_id) })
    }
}

/// What the sandbox has refused so far: at most 64 targets. `info` must come from this library.
///
/// Ownership: valid as long as `info`. Threads: any. Errors: none; NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ak_session_get_denials(info: Option<&ak_session_info>) -> Option<&ak_denial_list> {
    SessionDetails::find(info).map(|details| &details.denials)
}

/// What the policy names but could not be applied. `info` must come from this library.
///
/// Ownership: valid as long as `info`. Threads: any. Errors: none; NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ak_session_get_warnings(info: Option<&ak_session_info>) -> Option<&ak_strings> {
    SessionDetails::find(info).map(|details| &details.warnings)
}

/// What the command changed: at most 1,000 paths. NULL while it runs, and without `track_changes`. `info` must come
/// from this library.
///
/// Ownership: valid as long as `info`. Threads: any. Errors: none; NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ak_session_get_changes(info: Option<&ak_session_info>) -> Option<&ak_changes> {
    SessionDetails::find(info)?.changes.as_ref()
}

/// Whether bytes that are not UTF-8 became U+FFFD in `stream`, which is AK_EVENT_STDOUT or AK_EVENT_STDERR. `info`
/// must come from this library.
///
/// Ownership: none. Threads: any. Errors: none; NULL or another `stream` gives false.
#[unsafe(no_mangle)]
pub extern "C" fn ak_session_has_replaced_bytes(info: Option<&ak_session_info>, stream: u32) -> bool {
    SessionDetails::find(info)
        .is_some_and(|details| details.has_replaced_bytes.get(stream as usize) == Some(&true))
}
