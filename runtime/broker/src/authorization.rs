//! What a caller may do. Permissions are looked up at each use, so a revocation applies immediately.

use std::sync::Arc;

use abilitykit::model::permission::{
    CONNECT_AGENT, DISTRIBUTED_DATASYNC, EXEC_CLI_TOOL, EXEC_PUBLIC_CLI_TOOL, START_INVISIBLE_ABILITY,
};
use abilitykit::model::skill::Visibility;
use abilitykit::model::{Code, Error, Result};
use abilitykit_bundle::{Ability, Skill};

use crate::identity::{Caller, Role};
use crate::registry::{App, Catalog, Rights};

/// All that another device holds. `[remote.serve]` also limits the bundles that it can connect to.
const DEVICE_PERMISSIONS: &[&str] = &[CONNECT_AGENT];
const CONFINED_CALLER_DETAIL: &str = "a confined command may only find and call skills";

/// The permission checks for one caller.
#[derive(Clone, Copy)]
pub struct Authorizer<'a> {
    catalog: &'a Catalog,
    caller: &'a Caller,
}

impl<'a> Authorizer<'a> {
    pub fn new(catalog: &'a Catalog, caller: &'a Caller) -> Self {
        Authorizer { catalog, caller }
    }

    /// For skills, a command has the permissions of the caller that started it.
    pub fn for_principal(self) -> Self {
        Authorizer { caller: self.caller.principal(), ..self }
    }

    /// Whether a grant to the calling app, or to the calling user or one of its groups, satisfies `predicate`.
    fn has_grant(self, predicate: impl Fn(&Rights) -> bool) -> bool {
        match &self.caller.role {
            Role::App { bundle, .. } => {
                self.catalog.find_app(bundle).is_some_and(|app| predicate(&app.rights))
            }
            Role::OtherUser => self
                .list_grantee_names()
                .any(|name| self.catalog.user_rights.get(&name).is_some_and(&predicate)),
            Role::Owner | Role::Command(_) | Role::Gateway | Role::Device(_) => false,
        }
    }

    /// The calling user and its groups, as `uid:N` and `gid:N`.
    fn list_grantee_names(self) -> impl Iterator<Item = String> {
        let groups = self.caller.user.iter().flat_map(|user| user.groups.iter().chain([&user.gid]));
        groups.map(|gid| format!("gid:{gid}")).chain([format!("uid:{}", self.caller.uid)])
    }

    /// A daemon receives every caller's messages, so no permission of an app or a command suffices.
    pub fn require_serving(self, bundle: &str) -> Result<&'a App> {
        let is_granted = |app: &&Arc<App>| self.list_grantee_names().any(|name| app.servers.contains(&name));
        let app =
            match self.caller.role {
                Role::Owner => self.catalog.require_app(bundle),
                Role::OtherUser => self.catalog.find_app(bundle).filter(is_granted).ok_or_else(|| {
                    let uid = self.caller.uid;
                    Code::PermissionDenied.with_detail(format!(
                        "root can allow it with `abilitykit grant --uid {uid} --serve {bundle}`"
                    ))
                }),
                _ => Err(Code::PermissionDenied
                    .with_detail("an app or a confined process cannot serve as a daemon")),
            };
        app.map(Arc::as_ref)
    }

    pub fn is_system(self) -> bool {
        matches!(self.caller.role, Role::Owner | Role::Device(_)) || self.has_grant(|rights| rights.system)
    }

    pub fn has_permission(self, permission: &str) -> bool {
        match self.caller.role {
            Role::Owner => true,
            Role::Device(_) => DEVICE_PERMISSIONS.contains(&permission),
            _ => self.has_grant(|rights| rights.permissions.contains(permission)),
        }
    }

    pub fn require_system(self) -> Result<()> {
        if self.is_system() {
            return Ok(());
        }
        Err(Code::NotSystemApp.with_detail(match &self.caller.role {
            Role::App { bundle, .. } => format!("{bundle} was not installed with --system"),
            Role::OtherUser => {
                format!("root can allow it with `abilitykit grant --uid {} --system`", self.caller.uid)
            }
            _ => CONFINED_CALLER_DETAIL.into(),
        }))
    }

    pub fn require_permission(self, permission: &str) -> Result<()> {
        self.check_permission(permission, Code::PermissionDenied)
    }

    pub fn require_system_permission(self, permission: &str) -> Result<()> {
        self.require_system()?;
        self.require_permission(permission)
    }

    pub fn require_command_permission(self) -> Result<()> {
        if self.has_permission(EXEC_CLI_TOOL) {
            Ok(())
        } else {
            self.require_permission(EXEC_PUBLIC_CLI_TOOL)
        }
    }

    pub fn require_remote_access(self) -> Result<()> {
        self.check_permission(DISTRIBUTED_DATASYNC, Code::AbilityPermission)
    }

    pub fn require_ability_access(self, app: &App, ability: &Ability) -> Result<()> {
        if self.caller.bundle() == Some(app.name()) || self.has_permission(START_INVISIBLE_ABILITY) {
            return Ok(());
        }
        ability
            .permissions
            .iter()
            .try_for_each(|name| self.check_permission(name, Code::AbilityPermission))?;
        if !ability.exported {
            return Err(Code::InvisibleAbility.with_detail(format!("{} is not exported", ability.name)));
        }
        Ok(())
    }

    pub fn can_see_skill(self, app: &App, skill: &Skill) -> bool {
        let principal = self.for_principal();
        match (skill.visibility, &principal.caller.role) {
            _ if principal.caller.bundle() == Some(app.name()) => true,
            (Visibility::Private, _) | (_, Role::Gateway) => false,
            (Visibility::System, _) => principal.is_system(),
            // Another user sees nothing until root grants it something.
            (Visibility::Public, Role::OtherUser) => {
                principal.has_grant(|rights| rights.system || !rights.permissions.is_empty())
            }
            (Visibility::Public, Role::App { bundle, .. }) => self.catalog.find_app(bundle).is_some(),
            (Visibility::Public, _) => true,
        }
    }

    pub fn require_skill_access(self, app: &App, skill: &Skill) -> Result<()> {
        if !self.can_see_skill(app, skill) {
            return Err(create_skill_not_found_error(&skill.name));
        }
        skill.permissions.iter().try_for_each(|name| self.for_principal().require_permission(name))
    }

    fn check_permission(self, permission: &str, code: Code) -> Result<()> {
        if self.has_permission(permission) {
            Ok(())
        } else {
            Err(code.with_detail(self.format_missing_permission(permission)))
        }
    }

    fn format_missing_permission(self, permission: &str) -> String {
        match &self.caller.role {
            Role::App { bundle, .. } => {
                format!("{bundle} lacks {permission}; run `abilitykit grant {bundle} {permission}`")
            }
            Role::OtherUser => {
                format!("root can allow it with `abilitykit grant --uid {} {permission}`", self.caller.uid)
            }
            Role::Device(_) => format!("another device cannot hold {permission}"),
            _ => CONFINED_CALLER_DETAIL.into(),
        }
    }
}

/// A skill that is invisible to the caller gives the same error as one that does not exist.
pub fn create_skill_not_found_error(name: &str) -> Error {
    Code::SkillNotFound
        .with_detail(format!("this caller can see no skill {name:?}; `abilitykit skills` lists them"))
}

#[cfg(test)]
mod tests {
    use abilitykit_bundle::AbilityKind;

    use super::*;

    const CUSTOM_PERMISSION: &str = "com.test.USE";

    fn create_catalog() -> Catalog {
        let mut catalog = Catalog::default();
        for app in [
            App { servers: ["gid:7".into()].into(), ..App::for_test("provider", false, &[]) },
            App::for_test("ordinary", false, &[EXEC_PUBLIC_CLI_TOOL, CUSTOM_PERMISSION]),
            App::for_test("system", true, &[CONNECT_AGENT]),
        ] {
            catalog.insert_app(Arc::new(app));
        }
        let permissions = [CONNECT_AGENT.into()].into();
        catalog.user_rights.insert("uid:7".into(), Rights { system: false, permissions });
        catalog.user_rights.insert("gid:7".into(), Rights { system: true, permissions: [].into() });
        catalog
    }

    fn create_caller(name: &str) -> Caller {
        match name {
            "owner" => Caller::new(Role::Owner, 1),
            "gateway" => Caller::new(Role::Gateway, 1),
            "device" => Caller::new(Role::Device("phone".into()), 1),
            "granted user" => Caller::for_other_user(7, 1),
            "other user" => Caller::for_other_user(8, 1),
            _ => match name.strip_prefix("command of ") {
                Some(parent) => Caller::for_command(create_caller(parent)),
                None => Caller::for_app(name),
            },
        }
    }

    /// Each row is a caller and the error code that `check` gives it, or 0.
    fn assert_codes(rows: &[(&str, i32)], check: impl Fn(Authorizer) -> Result<()>) {
        let catalog = create_catalog();
        for (name, expected) in rows {
            let result = check(Authorizer::new(&catalog, &create_caller(name)));
            assert_eq!(result.map_or_else(|error| error.code as i32, |()| 0), *expected, "{name}");
        }
    }

    #[test]
    fn checks_the_system_flag_before_the_permission() {
        let rows = [
            ("owner", 0),
            ("system", 0),
            ("granted user", 0),
            ("device", 0),
            ("ordinary", 202),
            ("uninstalled", 202),
            ("other user", 202),
            ("gateway", 202),
            ("command of owner", 202),
        ];
        assert_codes(&rows, |authorizer| authorizer.require_system_permission(CONNECT_AGENT));
    }

    #[test]
    fn lets_only_the_owner_and_a_granted_user_serve_an_app() {
        let rows = [
            ("owner", 0),
            ("granted user", 0),
            ("other user", 201),
            ("provider", 201),
            ("system", 201),
            ("device", 201),
            ("command of owner", 201),
            ("command of granted user", 201),
        ];
        assert_codes(&rows, |authorizer| authorizer.require_serving("provider").map(drop));
        assert_codes(&[("granted user", 201)], |authorizer| authorizer.require_serving("system").map(drop));
    }

    #[test]
    fn lets_no_command_or_device_run_commands() {
        let rows =
            [("owner", 0), ("ordinary", 0), ("system", 201), ("device", 201), ("command of owner", 201)];
        assert_codes(&rows, |authorizer| authorizer.require_command_permission());
    }

    #[test]
    fn checks_the_permissions_of_an_ability_before_its_export() {
        let app = App::for_test("provider", false, &[]);
        let ability = Ability {
            name: "Agent".into(),
            kind: AbilityKind::Agent,
            exported: false,
            label: String::new(),
            description: String::new(),
            entry: None,
            is_daemon: false,
            permissions: vec![CUSTOM_PERMISSION.into()],
        };
        let rows = [
            ("owner", 0),
            ("provider", 0),
            ("ordinary", 16000004),
            ("system", 16000005),
            ("device", 16000005),
        ];
        assert_codes(&rows, |authorizer| authorizer.require_ability_access(&app, &ability));
    }

    #[test]
    fn shows_a_skill_by_its_visibility_and_the_principal() {
        const HIDDEN: i32 = Code::SkillNotFound as i32;
        let callers =
            ["provider", "command of provider", "owner", "ordinary", "uninstalled", "other user", "gateway"];
        let app = App::for_test("provider", false, &[]);
        for (visibility, permissions, codes) in [
            (Visibility::Private, vec![], [0, 0, HIDDEN, HIDDEN, HIDDEN, HIDDEN, HIDDEN]),
            (Visibility::System, vec![], [0, 0, 0, HIDDEN, HIDDEN, HIDDEN, HIDDEN]),
            (Visibility::Public, vec![], [0, 0, 0, 0, HIDDEN, HIDDEN, HIDDEN]),
            (Visibility::Public, vec![CUSTOM_PERMISSION.into()], [201, 201, 0, 0, HIDDEN, HIDDEN, HIDDEN]),
        ] {
            let skill = Skill { visibility, permissions, ..Skill::default() };
            let rows = Vec::from_iter(callers.into_iter().zip(codes));
            assert_codes(&rows, |authorizer| authorizer.require_skill_access(&app, &skill));
        }
    }
}
