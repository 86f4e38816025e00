//! Who a request comes from.

use std::sync::Arc;

use abilitykit_sandbox::User;

#[derive(Clone, Debug)]
pub struct Caller {
    pub role: Role,
    pub pid: u32,
    pub uid: u32,
    /// Selects the cards and app data. A per-user broker has only account 0, so its state can move to
    /// another uid.
    pub account: u32,
    /// The user that its processes run as, if not the broker's own.
    pub user: Option<User>,
}

#[derive(Clone, Debug)]
pub enum Role {
    /// The broker's own user, unconfined.
    Owner,
    /// Another user of a system broker.
    OtherUser,
    App {
        bundle: String,
        clone: u32,
    },
    /// A confined command, with the caller that started it.
    Command(Arc<Caller>),
    /// The process that connects to other devices. It has no permissions of its own.
    Gateway,
    /// Another device, whose request the gateway forwards.
    Device(String),
}

/// The unit that per-caller limits apply to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum QuotaKey {
    App { account: u32, bundle: String },
    Process(u32),
    Device(String),
}

impl Caller {
    /// A caller that runs as the broker's own user, in account 0.
    pub fn new(role: Role, pid: u32) -> Caller {
        Caller { role, pid, uid: rustix::process::geteuid().as_raw(), account: 0, user: None }
    }

    /// The caller that started this command, or else this caller.
    pub fn principal(&self) -> &Caller {
        match &self.role {
            Role::Command(parent) => parent.principal(),
            _ => self,
        }
    }

    pub fn bundle(&self) -> Option<&str> {
        match &self.role {
            Role::App { bundle, .. } => Some(bundle),
            _ => None,
        }
    }

    pub fn is_owner(&self) -> bool {
        matches!(self.role, Role::Owner)
    }

    pub fn is_gateway(&self) -> bool {
        matches!(self.role, Role::Gateway)
    }

    pub fn quota_key(&self) -> QuotaKey {
        let principal = self.principal();
        match &principal.role {
            Role::App { bundle, .. } => QuotaKey::App { account: self.account, bundle: bundle.clone() },
            Role::Device(id) => QuotaKey::Device(id.clone()),
            _ => QuotaKey::Process(principal.pid),
        }
    }
}

#[cfg(test)]
impl Caller {
    pub fn for_app(bundle: &str) -> Caller {
        Caller::new(Role::App { bundle: bundle.into(), clone: 0 }, 1)
    }

    pub fn for_other_user(uid: u32, pid: u32) -> Caller {
        let user = User { uid, gid: uid, groups: Vec::new() };
        Caller { role: Role::OtherUser, pid, uid, account: uid, user: Some(user) }
    }

    pub fn for_command(parent: Caller) -> Caller {
        Caller { pid: 999, role: Role::Command(Arc::new(parent.clone())), ..parent }
    }
}
