//! What a connection leads to.

use std::sync::Arc;

use abilitykit::model::card::{Card, CardType};
use abilitykit::model::permission::CONNECT_AGENT;
use abilitykit::model::want::ElementName;
use abilitykit::model::{Error, Result};
use abilitykit::wire::protocol::InstanceKind;
use abilitykit_bundle::{Ability, Module, Runtime, Skill};

use crate::authorization::Authorizer;
use crate::hosts::AppHostKey;
use crate::registry::App;

pub enum ConnectionTarget {
    Local(LocalTarget),
    Remote(RemoteTarget),
}

pub struct LocalTarget {
    pub app: Arc<App>,
    pub module_index: usize,
    /// Absent for a skill that has no host ability.
    pub ability_index: Option<usize>,
    pub clone: u32,
    pub role: TargetRole,
}

pub enum TargetRole {
    Agent(Card),
    Service,
    /// With its index in the manifest.
    Skill(usize),
}

/// An ability on another device. Only that device can check the names.
pub struct RemoteTarget {
    pub element: ElementName,
    pub clone: u32,
    /// Absent for a service.
    pub agent_id: Option<String>,
}

/// What counts as one agent towards `agents.max_connections`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AgentKey {
    /// Empty for this device.
    pub device: String,
    pub bundle: String,
    pub ability: String,
    pub clone: u32,
    /// Absent for LOW_CODE agents: all those of an ability share one instance, and count as one.
    pub agent_id: Option<String>,
}

impl AgentKey {
    pub fn for_card(card: &Card, clone: u32) -> AgentKey {
        AgentKey {
            device: String::new(),
            bundle: card.bundle_name().into(),
            ability: card.ability_name().into(),
            clone,
            agent_id: (card.card_type() != CardType::LowCode).then(|| card.agent_id().into()),
        }
    }
}

impl LocalTarget {
    pub fn module(&self) -> &Module {
        &self.app.manifest.modules[self.module_index]
    }

    pub fn ability(&self) -> Option<&Ability> {
        self.ability_index.map(|index| &self.module().abilities[index])
    }

    pub fn ability_name(&self) -> &str {
        self.ability().map_or("", |ability| &ability.name)
    }

    pub fn skill(&self) -> Option<&Skill> {
        match self.role {
            TargetRole::Skill(index) => Some(&self.app.manifest.skills[index]),
            _ => None,
        }
    }

    pub fn get_host_key(&self, account: u32) -> Result<AppHostKey> {
        let runs_skills = self.skill().is_some();
        let runtime = match self.ability().and_then(|ability| ability.entry.as_deref()) {
            _ if runs_skills => Runtime::Engine,
            Some(entry) => Runtime::of(entry),
            None => {
                return Err(Error::internal(format!(
                    "the srcEntry of {} is missing or cannot run; see `abilitykit check {}`",
                    self.ability_name(),
                    self.app.source.display()
                )));
            }
        };
        Ok(AppHostKey { bundle: self.app.name().into(), account, clone: self.clone, runtime, runs_skills })
    }
}

impl ConnectionTarget {
    pub fn as_local(&self) -> Option<&LocalTarget> {
        match self {
            ConnectionTarget::Local(target) => Some(target),
            ConnectionTarget::Remote(_) => None,
        }
    }

    pub fn is_remote(&self) -> bool {
        self.as_local().is_none()
    }

    pub fn kind(&self) -> InstanceKind {
        match self.agent_id() {
            Some(_) => InstanceKind::Agent,
            None if self.as_local().and_then(LocalTarget::skill).is_some() => InstanceKind::Skill,
            None => InstanceKind::Service,
        }
    }

    pub fn card(&self) -> Option<&Card> {
        match &self.as_local()?.role {
            TargetRole::Agent(card) => Some(card),
            _ => None,
        }
    }

    pub fn agent_id(&self) -> Option<&str> {
        match self {
            ConnectionTarget::Local(_) => self.card().map(Card::agent_id),
            ConnectionTarget::Remote(target) => target.agent_id.as_deref(),
        }
    }

    /// False for a remote agent, whose type is known only after it has accepted.
    pub fn is_low_code(&self) -> bool {
        self.card().is_some_and(|card| card.card_type() == CardType::LowCode)
    }

    pub fn to_agent_key(&self) -> Option<AgentKey> {
        match self {
            ConnectionTarget::Local(target) => Some(AgentKey::for_card(self.card()?, target.clone)),
            ConnectionTarget::Remote(RemoteTarget { element, clone, agent_id }) => Some(AgentKey {
                device: element.device_id.clone(),
                bundle: element.bundle_name.clone(),
                ability: element.ability_name.clone(),
                clone: *clone,
                agent_id: Some(agent_id.clone()?),
            }),
        }
    }

    pub fn to_element_name(&self) -> ElementName {
        match self {
            ConnectionTarget::Local(target) => ElementName {
                device_id: String::new(),
                bundle_name: target.app.name().into(),
                module_name: target.module().name.clone(),
                ability_name: target.ability_name().into(),
            },
            ConnectionTarget::Remote(target) => target.element.clone(),
        }
    }

    /// The checks that depend only on the caller's permissions. They must hold for as long as the connection does.
    pub fn authorize_connection(&self, authorizer: Authorizer) -> Result<()> {
        match self.kind() {
            InstanceKind::Agent => authorizer.require_system_permission(CONNECT_AGENT)?,
            InstanceKind::Service => authorizer.require_system()?,
            InstanceKind::Skill => {}
        }
        let Some(target) = self.as_local() else { return authorizer.require_remote_access() };
        match (target.skill(), target.ability()) {
            (Some(skill), _) => authorizer.require_skill_access(&target.app, skill),
            (None, Some(ability)) => authorizer.require_ability_access(&target.app, ability),
            (None, None) => Ok(()),
        }
    }
}
