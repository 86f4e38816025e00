//! Tells clients of changes to apps, cards and skills. Each learns only of what it may list.

use std::sync::Arc;

use abilitykit::model::permission::GET_AGENT_CARD;
use abilitykit::model::watch::{WatchEvent, WatchEventType, WatchTopic};
use abilitykit::model::{Code, Result};
use abilitykit::wire::protocol::Notification;
use abilitykit_bundle::AbilityKind;
use rustc_hash::FxHashMap;

use crate::authorization::Authorizer;
use crate::identity::Caller;
use crate::ids::PeerId;
use crate::registry::{App, Catalog, RegistryChange};
use crate::transport::Transport;

#[derive(Default)]
pub struct Watchers {
    peers: FxHashMap<PeerId, Watcher>,
}

#[derive(Default)]
struct Watcher {
    /// Its write queue is full and ends with a reset, which covers the events that are omitted.
    has_overflowed: bool,
}

impl Watchers {
    pub fn add_watcher(
        &mut self,
        peer: PeerId,
        caller: &Caller,
        topics: u32,
        catalog: &Catalog,
    ) -> Result<()> {
        if WatchTopic::Apps.is_in(topics) && !caller.is_owner() {
            return Err(
                Code::PermissionDenied.with_detail("only the broker's own user, unconfined, may watch apps")
            );
        }
        if WatchTopic::Cards.is_in(topics) {
            Authorizer::new(catalog, caller).require_system_permission(GET_AGENT_CARD)?;
        }
        self.peers.entry(peer).or_default();
        Ok(())
    }

    pub fn handle_peer_closed(&mut self, peer: PeerId) {
        self.peers.remove(&peer);
    }

    pub fn publish_change(&mut self, change: &RegistryChange, catalog: &Catalog, transport: &mut Transport) {
        for (&peer, watcher) in &mut self.peers {
            let Some(caller) = transport.get_caller(peer) else { continue };
            for event in list_visible_events(change, caller, catalog) {
                let is_full = transport.is_write_queue_full(peer);
                let had_overflowed = std::mem::replace(&mut watcher.has_overflowed, is_full);
                if !(is_full && had_overflowed) {
                    let event = if is_full { WatchEvent::RESET } else { event };
                    transport.send_notification(peer, &Notification::Changed(event));
                }
            }
        }
    }
}

fn list_visible_events(change: &RegistryChange, caller: &Caller, catalog: &Catalog) -> Vec<WatchEvent> {
    use WatchEventType::*;
    let authorizer = Authorizer::new(catalog, caller);
    let can_see_cards = authorizer.is_system() && authorizer.has_permission(GET_AGENT_CARD);
    let (bundle, candidates) = match change {
        RegistryChange::Card { account, bundle } => {
            (bundle.as_str(), vec![(CardsChanged, can_see_cards && *account == caller.account)])
        }
        RegistryChange::App { previous, current } => {
            let (app, event_type, has_same_package) = match (previous, current) {
                (Some(old), Some(new)) => (new, AppUpdated, Arc::ptr_eq(&old.manifest, &new.manifest)),
                (None, Some(app)) => (app, AppInstalled, false),
                (Some(app), None) => (app, AppUninstalled, false),
                (None, None) => return Vec::new(),
            };
            let mut packages = previous.iter().chain(current).filter(|_| !has_same_package);
            let has_agent = |app: &Arc<App>| {
                app.manifest.abilities().any(|(_, ability)| ability.kind == AbilityKind::Agent)
            };
            let has_visible_skill =
                |app: &Arc<App>| app.manifest.skills.iter().any(|skill| authorizer.can_see_skill(app, skill));
            let candidates = vec![
                (event_type, caller.is_owner()),
                (CardsChanged, can_see_cards && packages.clone().any(has_agent)),
                (SkillsChanged, packages.any(has_visible_skill)),
            ];
            (app.name(), candidates)
        }
    };
    let visible_types = candidates.into_iter().filter(|(_, is_visible)| *is_visible);
    visible_types.map(|(r#type, _)| WatchEvent { r#type, bundle_name: bundle.into() }).collect()
}
