//! Agent cards, limited to the fields that the command line and the MCP server use.

use abilitykit::client::{Client, Json};
use abilitykit::model::want::Want;
use abilitykit::model::{Code, Error, OrInternal, Result};
use serde::Deserialize;

/// Skipping the other fields makes a long list several times faster to read.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    pub agent_id: String,
    pub version: String,
    pub description: String,
    pub skills: Vec<Skill>,
    pub app_info: AppInfo,
}

#[derive(Clone, Deserialize)]
pub struct Skill {
    pub description: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppInfo {
    pub bundle_name: String,
    pub ability_name: String,
}

impl Card {
    pub fn bundle_name(&self) -> &str {
        &self.app_info.bundle_name
    }

    pub fn create_want(&self, device_id: Option<String>) -> Want {
        Want {
            device_id,
            bundle_name: Some(self.app_info.bundle_name.clone()),
            ability_name: Some(self.app_info.ability_name.clone()),
            ..Want::default()
        }
    }
}

pub fn parse_cards(cards: &[Json]) -> Result<Vec<Card>> {
    cards.iter().map(|json| serde_json::from_str(json.get()).or_internal("read a card")).collect()
}

pub fn fetch_cards(client: &Client, bundle: Option<String>, device: Option<String>) -> Result<Vec<Json>> {
    match bundle {
        Some(bundle) if device.is_none() => client.wait(|reply| client.get_bundle_agent_cards(bundle, reply)),
        // Another device can only be asked for all of its cards.
        Some(bundle) => {
            let all = fetch_cards(client, None, device)?;
            let cards = parse_cards(&all)?.into_iter().zip(all);
            Ok(cards.filter(|(card, _)| card.bundle_name() == bundle).map(|(_, json)| json).collect())
        }
        None => client.wait(|reply| client.get_all_agent_cards(device, reply)),
    }
}

/// Fails unless exactly one of `cards` has this `agent_id`.
pub fn select_card(mut cards: Vec<Card>, agent_id: &str) -> Result<Card> {
    cards.retain(|card| card.agent_id == agent_id);
    match &cards[..] {
        [] => Err(Code::AgentNotFound.with_detail(format!(
            "there is no agent {agent_id:?}; `abilitykit cards` lists them, and `abilitykit doctor` reports invalid apps"
        ))),
        [_] => Ok(cards.remove(0)),
        _ => {
            let bundles: Vec<_> = cards.iter().map(Card::bundle_name).collect();
            Err(Error::invalid(format!("agent {agent_id:?} is in {}; specify the bundle name too", bundles.join(" and "))))
        }
    }
}
