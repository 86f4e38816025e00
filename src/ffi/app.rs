//! `appManager`: installing apps and changing their grants. Only the broker's own user, unconfined, may do so.

use std::ffi::{c_char, c_void};

use super::args::{Flag, In, Text, Versioned};
use super::call::{Operation, ak_done, run_async, run_blocking};
use super::results::{Arena, View, ak_strings};
use super::{ak_client, ak_status};
use crate::client::{Client, InstallArguments};
use crate::model::ApiFamily::Ability;
use crate::model::Error;
use crate::model::bundle::{BundleSummary, Grantee, InstallReport, Right, Severity};

/// Options of ak_app_install().
#[repr(C)]
pub struct ak_install_options {
    struct_size: usize,
    /// Makes it a system app, with every permission that it requests.
    system: Flag,
    /// Uses the project in place, so that each edit applies from the next call.
    link: Flag,
    /// Also creates this clone, with its own data and process.
    clone_index: u32,
    /// When the app expires, in seconds since the epoch.
    expires: i64,
}

// SAFETY: its fields are integers.
unsafe impl Versioned for ak_install_options {}

/// The result of an install. An invalid card or skill is in `errors`, and the rest of the app is installed.
#[repr(C)]
pub struct ak_install_report {
    bundle_name: *const c_char,
    agent_ids: ak_strings,
    skill_names: ak_strings,
    granted: ak_strings,
    /// The permissions that the app requests and does not hold.
    not_granted: ak_strings,
    /// Each is "FILE:LINE:COLUMN: SEVERITY: MESSAGE".
    errors: ak_strings,
    warnings: ak_strings,
    /// The whole report, as `abilitykit install --json` prints it.
    json: *const c_char,
}

impl View for InstallReport {
    type C = ak_install_report;

    fn into_view(self, arena: &mut Arena) -> ak_install_report {
        let list_diagnostics = |severity| {
            let diagnostics = self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity);
            diagnostics.map(ToString::to_string).collect()
        };
        ak_install_report {
            json: arena.add_optional_string(serde_json::to_string(&self).ok()),
            errors: arena.add_strings(list_diagnostics(Severity::Error)),
            warnings: arena.add_strings(list_diagnostics(Severity::Warning)),
            bundle_name: arena.add_string(self.bundle_name),
            agent_ids: arena.add_strings(self.cards),
            skill_names: arena.add_strings(self.skills),
            granted: arena.add_strings(self.granted),
            not_granted: arena.add_strings(self.not_granted),
        }
    }
}

/// An installed app.
#[repr(C)]
pub struct ak_app_info {
    bundle_name: *const c_char,
    /// The directory of its code.
    root: *const c_char,
    version_code: u32,
    system: bool,
    linked: bool,
    blocked: bool,
    permissions: ak_strings,
    /// The granted paths. Each is in one of the two lists.
    read_only_paths: ak_strings,
    writable_paths: ak_strings,
    /// All of its fields, as `abilitykit apps --json` prints them.
    json: *const c_char,
}

impl View for BundleSummary {
    type C = ak_app_info;

    fn into_view(self, arena: &mut Arena) -> ak_app_info {
        let list_paths = |is_writable| {
            let paths = self.paths.iter().filter(|(_, writable)| **writable == is_writable);
            paths.map(|(path, _)| path.to_string_lossy().into()).collect()
        };
        ak_app_info {
            json: arena.add_optional_string(serde_json::to_string(&self).ok()),
            read_only_paths: arena.add_strings(list_paths(false)),
            writable_paths: arena.add_strings(list_paths(true)),
            bundle_name: arena.add_string(self.bundle_name),
            root: arena.add_string(self.root.to_string_lossy()),
            version_code: self.version_code,
            system: self.system,
            linked: self.linked,
            blocked: self.blocked.is_some(),
            permissions: arena.add_strings(self.permissions),
        }
    }
}

/// The installed apps, ordered by name. The items are pointers, so that ak_app_info can grow.
#[repr(C)]
pub struct ak_app_list {
    count: usize,
    items: *const *const ak_app_info,
}

impl View for Vec<BundleSummary> {
    type C = ak_app_list;

    fn into_view(self, arena: &mut Arena) -> ak_app_list {
        let (count, apps) = (self.len(), arena.add_views(self));
        ak_app_list {
            count,
            items: arena.add_array((0..count).map(|index| apps.wrapping_add(index)).collect()),
        }
    }
}

/// Who holds a grant.
#[derive(strum::FromRepr)]
#[repr(u32)]
pub enum ak_grantee {
    App = 0,
    /// A user of the system broker.
    User = 1,
    Group = 2,
}

/// What a grant allows.
#[derive(strum::FromRepr)]
#[repr(u32)]
pub enum ak_right {
    /// The permission `value`, with or without "ohos.permission.".
    Permission = 0,
    /// For an app: reading the path `value`.
    ReadPath = 1,
    /// For an app: reading and writing the path `value`.
    WritePath = 2,
    /// For a user or a group: counting as a system app.
    System = 3,
    /// For a user or a group: serving the bundle `value` as a daemon.
    Serve = 4,
    /// For an app: connecting to the host `value`, as `abilitykit grant --host` takes it.
    Host = 5,
}

/// One right of one grantee.
#[repr(C)]
pub struct ak_grant {
    struct_size: usize,
    /// For AK_GRANTEE_APP.
    bundle_name: Text,
    /// An AK_GRANTEE_*.
    grantee: u32,
    /// The uid of AK_GRANTEE_USER, or the gid of AK_GRANTEE_GROUP.
    id: u32,
    /// An AK_RIGHT_*.
    right: u32,
    value: Text,
}

// SAFETY: its fields are integers and raw pointers.
unsafe impl Versioned for ak_grant {}

/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_install_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_install_report,
    ),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_app_list_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_app_list,
    ),
>;

fn install_app(directory: Text, options: In<ak_install_options>) -> impl Operation<InstallReport> {
    move |client: &Client, reply| {
        let options = options.read_or_default("options")?;
        let arguments = InstallArguments {
            directory: directory.read_required("directory")?.into(),
            system: options.system.get(),
            link: options.link.get(),
            expires: Some(options.expires).filter(|time| *time != 0),
            clone: Some(options.clone_index).filter(|index| *index != 0),
            environment: None,
        };
        client.install_app(arguments, reply)
    }
}

/// Installs or updates the app in `directory`, as `abilitykit install` does. `options` may be NULL.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 201 unless the caller is the broker's own user, unconfined; 401 if it is not a project.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_install(
    client: ak_client,
    directory: Text,
    options: In<ak_install_options>,
    out: Option<&mut *mut ak_install_report>,
) -> ak_status {
    run_blocking(Ability, client, out, install_app(directory, options))
}

/// The asynchronous form of ak_app_install().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_install_async(
    client: ak_client,
    directory: Text,
    options: In<ak_install_options>,
    done: ak_install_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, install_app(directory, options))
}

fn uninstall_app(bundle_name: Text, clone_index: u32) -> impl Operation<()> {
    move |client: &Client, reply| {
        let clone = Some(clone_index).filter(|index| *index != 0);
        client.uninstall_app(bundle_name.read_required("bundle_name")?, clone, reply)
    }
}

/// Removes an app with its cards and data or, if `clone_index` is not 0, only that clone.
///
/// Ownership: none. Threads: any; blocks.
/// Errors: 201, 18500001, 16000073.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_uninstall(client: ak_client, bundle_name: Text, clone_index: u32) -> ak_status {
    run_blocking(Ability, client, (), uninstall_app(bundle_name, clone_index))
}

/// The asynchronous form of ak_app_uninstall().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_uninstall_async(
    client: ak_client,
    bundle_name: Text,
    clone_index: u32,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, uninstall_app(bundle_name, clone_index))
}

/// Lists the installed apps.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks.
/// Errors: 201.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_get_all_apps(client: ak_client, out: Option<&mut *mut ak_app_list>) -> ak_status {
    run_blocking(Ability, client, out, Client::list_apps)
}

/// The asynchronous form of ak_app_get_all_apps().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_get_all_apps_async(
    client: ak_client,
    done: ak_app_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, Client::list_apps)
}

fn set_grant(grant: In<ak_grant>, is_held: bool) -> impl Operation<()> {
    move |client: &Client, reply| {
        let grant = grant.read_required("grant")?;
        let read_value = || grant.value.read_required("value");
        let grantee = match ak_grantee::from_repr(grant.grantee) {
            Some(ak_grantee::App) => Grantee::Bundle(grant.bundle_name.read_required("bundle_name")?),
            Some(ak_grantee::User) => Grantee::User(grant.id),
            Some(ak_grantee::Group) => Grantee::Group(grant.id),
            None => {
                return Err(Error::invalid(format!(
                    "grantee is {}, which is no AK_GRANTEE_*",
                    grant.grantee
                )));
            }
        };
        let right = match ak_right::from_repr(grant.right) {
            Some(ak_right::Permission) => Right::Permission(read_value()?),
            Some(ak_right::ReadPath) => Right::Path { path: read_value()?.into(), writable: false },
            Some(ak_right::WritePath) => Right::Path { path: read_value()?.into(), writable: true },
            Some(ak_right::Host) => Right::Host(read_value()?),
            Some(ak_right::System) => Right::System,
            Some(ak_right::Serve) => Right::Serve(read_value()?),
            None => return Err(Error::invalid(format!("right is {}, which is no AK_RIGHT_*", grant.right))),
        };
        client.set_grant(grantee, right, is_held, reply)
    }
}

/// Grants a right, as `abilitykit grant` does.
///
/// Ownership: none. Threads: any; blocks.
/// Errors: 201, 18500001; 202 if only a system app can hold it; 801 for a path in the broker's state.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_grant(client: ak_client, grant: In<ak_grant>) -> ak_status {
    run_blocking(Ability, client, (), set_grant(grant, true))
}

/// The asynchronous form of ak_app_grant().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_grant_async(
    client: ak_client,
    grant: In<ak_grant>,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, set_grant(grant, true))
}

/// Revokes a right, from running processes too.
///
/// Ownership: none. Threads: any; blocks.
/// Errors: 201, 18500001; 401 if it was not granted.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_revoke(client: ak_client, grant: In<ak_grant>) -> ak_status {
    run_blocking(Ability, client, (), set_grant(grant, false))
}

/// The asynchronous form of ak_app_revoke().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_app_revoke_async(
    client: ak_client,
    grant: In<ak_grant>,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, set_grant(grant, false))
}
