//! Decides what a request to connect leads to, with OpenHarmony's checks in OpenHarmony's order. It changes nothing.

use std::sync::Arc;
use std::time::SystemTime;

use abilitykit::model::bundle::Block;
use abilitykit::model::card::CardType;
use abilitykit::model::permission::CONNECT_AGENT;
use abilitykit::model::remote::check_device_id;
use abilitykit::model::skill::SkillName;
use abilitykit::model::want::{self, ElementName, Want};
use abilitykit::model::{Code, Result};
use abilitykit_bundle::AbilityKind;

use super::table::ConnectionTable;
use super::target::{AgentKey, ConnectionTarget, LocalTarget, RemoteTarget, TargetRole};
use crate::authorization::Authorizer;
use crate::config::Config;
use crate::identity::Caller;
use crate::ids::{ConnectionId, PeerId};
use crate::mode::Mode;
use crate::registry::Registry;
use crate::{cards, skills};

pub struct Admission<'a> {
    pub mode: Mode,
    pub config: &'a Config,
    pub registry: &'a Registry,
    pub table: &'a ConnectionTable,
    pub caller: &'a Caller,
}

pub enum AgentDecision {
    Open(ConnectionTarget),
    /// The same callback object has this connection already.
    Share(ConnectionId),
    /// The card is for an atomic service that is not installed.
    Install,
}

impl Admission<'_> {
    fn authorizer(&self) -> Authorizer<'_> {
        Authorizer::new(self.registry.catalog(), self.caller)
    }

    pub fn admit_agent(
        &self,
        want: &Want,
        agent_id: &str,
        peer: PeerId,
        callback: u64,
    ) -> Result<AgentDecision> {
        let (catalog, table) = (self.registry.catalog(), self.table);
        self.authorizer().require_system_permission(CONNECT_AGENT)?;
        if let Some(app) =
            self.caller.bundle().and_then(|bundle| catalog.find_app(bundle)).filter(|app| app.background)
        {
            return Err(Code::NotForeground
                .with_detail(format!("run `abilitykit control {} --foreground`", app.name())));
        }
        if let Some(target) = self.admit_remote_target(want, Some(agent_id))? {
            return self.admit_remote_agent(target, peer, callback);
        }
        self.registry.check_link(want.bundle())?;
        let card = cards::require_card(self.registry, self.caller.account, want.bundle(), agent_id)?;
        let modules_differ =
            want.module().zip(card.module_name()).is_some_and(|(requested, actual)| requested != actual);
        if want.ability() != card.ability_name() || modules_differ {
            let (module, ability) = (card.module_name().unwrap_or("any module"), card.ability_name());
            return Err(Code::WrongAbilityType
                .with_detail(format!("agent {agent_id:?} belongs to {ability} in {module}")));
        }
        // An invalid clone index is reported later, by `check_launch`.
        let clone = want.clone_index().unwrap_or(0);
        let (key, is_low_code) = (AgentKey::for_card(&card, clone), card.card_type() == CardType::LowCode);
        let shared = table.find_shared(peer, callback, &key).filter(|_| want.clone_index().is_ok());
        if let Some(id) = shared.filter(|id| !is_low_code || table.is_closing(*id)) {
            return Ok(AgentDecision::Share(id));
        }

        let Some(app) = catalog.find_app(want.bundle()).cloned() else {
            if card.card_type() != CardType::AtomicService {
                return Err(Code::AbilityNotFound.with_detail(format!("{} is not installed", want.bundle())));
            }
            table.check_agent_quota(self.caller, &key, self.config)?;
            return Ok(AgentDecision::Install);
        };
        let has_module = |name: &&str| app.manifest.modules.iter().any(|module| module.name == *name);
        let module = want.module().or(card.module_name().filter(has_module));
        let (module_index, ability_index) = app.find_extension(module, want.ability(), AbilityKind::Agent)?;
        if is_low_code {
            table.check_low_code_limits(self.caller, &key, agent_id)?;
        }
        table.check_agent_quota(self.caller, &key, self.config)?;
        let role = TargetRole::Agent(card);
        let target = self.check_launch(
            LocalTarget { app, module_index, ability_index: Some(ability_index), clone, role },
            want,
        )?;
        Ok(shared.map_or(AgentDecision::Open(target), AgentDecision::Share))
    }

    fn admit_remote_agent(
        &self,
        target: ConnectionTarget,
        peer: PeerId,
        callback: u64,
    ) -> Result<AgentDecision> {
        let Some(key) = target.to_agent_key() else { return Ok(AgentDecision::Open(target)) };
        // The other device rejects a LOW_CODE agent that is active, and sharing the connection would hide that.
        let shared = self.table.find_shared(peer, callback, &key);
        if let Some(id) = shared.filter(|id| self.table.get_low_code_agents(*id).is_empty()) {
            return Ok(AgentDecision::Share(id));
        }
        self.table.check_agent_quota(self.caller, &key, self.config)?;
        Ok(AgentDecision::Open(target))
    }

    pub fn admit_service(&self, want: &Want) -> Result<ConnectionTarget> {
        self.authorizer().require_system()?;
        if let Some(target) = self.admit_remote_target(want, None)? {
            return Ok(target);
        }
        self.registry.check_link(want.bundle())?;
        let app = self.registry.catalog().require_app(want.bundle());
        let app = app.map_err(|error| Code::AbilityNotFound.with_detail(error.detail))?.clone();
        let (module_index, ability_index) =
            app.find_extension(want.module(), want.ability(), AbilityKind::Service)?;
        let (clone, role) = (want.clone_index().unwrap_or(0), TargetRole::Service);
        self.check_launch(
            LocalTarget { app, module_index, ability_index: Some(ability_index), clone, role },
            want,
        )
    }

    /// Also returns the want for the skill's host ability.
    pub fn admit_skill(&self, name: &SkillName) -> Result<(ConnectionTarget, Want)> {
        let (app, skill_index) = skills::find_skill(self.registry, self.caller, name)?;
        let (skill, modules) = (&app.manifest.skills[skill_index], &app.manifest.modules);
        let module_index = modules.iter().position(|module| module.name == skill.module);
        let Some(module_index) = module_index.filter(|_| !skill.entries.is_empty()) else {
            let detail = format!("{} has instructions, and no script to call; describe it", skill.name);
            return Err(Code::NotSupported.with_detail(detail));
        };
        let ability_index =
            modules[module_index].abilities.iter().position(|ability| ability.name == skill.ability);
        let want = Want {
            bundle_name: Some(app.name().into()),
            ability_name: Some(skill.ability.clone()),
            ..Want::default()
        };
        let role = TargetRole::Skill(skill_index);
        let target = LocalTarget { app: Arc::clone(app), module_index, ability_index, clone: 0, role };
        Ok((self.check_launch(target, &want)?, want))
    }

    /// `None` if the want is for this device.
    fn admit_remote_target(&self, want: &Want, agent_id: Option<&str>) -> Result<Option<ConnectionTarget>> {
        let is_remote = |id: &&str| self.config.remote.as_ref().is_none_or(|settings| settings.device != *id);
        let Some(device) = want.device().filter(is_remote) else { return Ok(None) };
        let element = ElementName {
            device_id: device.into(),
            bundle_name: want.bundle().into(),
            module_name: want.module().unwrap_or_default().into(),
            ability_name: want.ability().into(),
        };
        let target = RemoteTarget { element, clone: want.clone_index()?, agent_id: agent_id.map(Into::into) };
        let target = ConnectionTarget::Remote(target);
        target.authorize_connection(self.authorizer())?;
        check_device_id(device)?;
        self.table.check_connection_quota(self.caller, self.config)?;
        Ok(Some(target))
    }

    fn check_launch(&self, target: LocalTarget, want: &Want) -> Result<ConnectionTarget> {
        let (app, name, account) = (&target.app, target.app.name(), self.caller.account);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        if app.expires.is_some_and(|expires| expires <= now) {
            return Err(
                Code::Expired.with_detail(format!("install {name} again, with a later --expires or none"))
            );
        }
        if let Some(block) = app.block {
            let code = if block == Block::Edm { Code::ControlledByEdm } else { Code::Controlled };
            return Err(code.with_detail(format!("run `abilitykit control {name} --unblock`")));
        }
        if let Some(user) =
            want.parameter(want::USER_ID).filter(|user| self.mode == Mode::System && **user != account)
        {
            return Err(Code::CrossUser
                .with_detail(format!("the want names user {user}, but the caller is user {account}")));
        }
        if want.clone_index()? != 0 && !app.clones.contains(&target.clone) {
            let detail = format!("create it with `abilitykit install --clone {}`", target.clone);
            return Err(Code::InvalidClone.with_detail(detail));
        }
        let target = ConnectionTarget::Local(target);
        target.authorize_connection(self.authorizer())?;
        self.table.check_connection_quota(self.caller, self.config)?;
        Ok(target)
    }
}
