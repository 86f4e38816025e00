//! The agent card API. It has no state of its own.

use std::cmp::Ordering;

use abilitykit::model::card::{Card, CardType, MAX_CARDS_PER_BUNDLE};
use abilitykit::model::permission::{GET_AGENT_CARD, MODIFY_AGENT_CARD};
use abilitykit::model::{Code, Error, Result};
use abilitykit::wire::protocol::CardRequest;
use abilitykit_bundle::AbilityKind;

use crate::authorization::Authorizer;
use crate::identity::Caller;
use crate::ids::ReplyAddress;
use crate::registry::{CommitOwner, Mutation, Registry};
use crate::transport::Response;

/// A listing from a larger store runs on the store's thread. Up to this size it takes under a millisecond.
const MAX_INLINE_STORE_BYTES: u64 = 1 << 20;

/// The store must be available.
pub fn handle_request(
    registry: &mut Registry,
    reply_address: ReplyAddress,
    caller: &Caller,
    request: CardRequest,
) -> Result<Response> {
    let (authorizer, account) = (Authorizer::new(registry.catalog(), caller), caller.account);
    let mutation = match request {
        CardRequest::All { .. } => {
            authorizer.require_system_permission(GET_AGENT_CARD)?;
            return list_cards(registry, reply_address, account, None);
        }
        CardRequest::OfBundle(bundle) => {
            authorizer.require_system_permission(GET_AGENT_CARD)?;
            registry.check_link(&bundle)?;
            // An atomic service can have cards before it is installed.
            if let Err(error) = registry.catalog().require_app(&bundle)
                && registry.get_store()?.count_cards(account, &bundle)? == 0
            {
                return Err(error);
            }
            return list_cards(registry, reply_address, account, Some(bundle));
        }
        CardRequest::One { bundle, agent_id } => {
            authorizer.require_system_permission(GET_AGENT_CARD)?;
            registry.check_link(&bundle)?;
            return match registry.get_store()?.find_card_json(account, &bundle, &agent_id)? {
                Some(json) => Response::from_json(json),
                None => registry
                    .catalog()
                    .require_app(&bundle)
                    .and(Err(create_not_found_error(&bundle, &agent_id))),
            };
        }
        CardRequest::Register(card) => {
            let card = Card::from_api(card)?;
            check_modification(registry, authorizer, &card)?;
            check_registration(registry, account, &card)?;
            Mutation::PutCard { account, card }
        }
        CardRequest::Update(card) => {
            let card = Card::from_api(card)?;
            check_modification(registry, authorizer, &card)?;
            check_update(registry, account, &card)?;
            Mutation::PutCard { account, card }
        }
        CardRequest::Delete { bundle, agent_id } => {
            authorizer.require_system_permission(MODIFY_AGENT_CARD)?;
            if bundle.is_empty() || agent_id.is_empty() {
                return Err(Error::invalid("bundleName and agentId must not be empty"));
            }
            registry.check_link(&bundle)?;
            if registry.get_store()?.find_card_json(account, &bundle, &agent_id)?.is_none() {
                return Err(create_not_found_error(&bundle, &agent_id));
            }
            Mutation::RemoveCard { account, bundle, agent_id }
        }
    };
    registry.commit_mutation(mutation, CommitOwner::Request(reply_address))?;
    Ok(Response::Deferred)
}

pub fn require_card(registry: &Registry, account: u32, bundle: &str, agent_id: &str) -> Result<Card> {
    let card = registry.get_store()?.find_card(account, bundle, agent_id)?;
    card.ok_or_else(|| create_not_found_error(bundle, agent_id))
}

fn list_cards(
    registry: &mut Registry,
    reply_address: ReplyAddress,
    account: u32,
    bundle: Option<String>,
) -> Result<Response> {
    let store = registry.get_store()?;
    if store.size_bytes() <= MAX_INLINE_STORE_BYTES {
        return Response::from_json(store.list_cards_json(account, bundle.as_deref())?);
    }
    registry.start_query(reply_address, move |store| store.list_cards_json(account, bundle.as_deref()))?;
    Ok(Response::Deferred)
}

fn check_modification(registry: &Registry, authorizer: Authorizer, card: &Card) -> Result<()> {
    authorizer.require_system_permission(MODIFY_AGENT_CARD)?;
    card.require_lists()?;
    card.require_semver()?;
    registry.check_link(card.bundle_name())?;
    match registry.catalog().require_app(card.bundle_name()) {
        Err(_) if card.card_type() == CardType::AtomicService => Ok(()),
        app => app?.find_extension(None, card.ability_name(), AbilityKind::Agent).map(drop),
    }
}

fn check_registration(registry: &Registry, account: u32, card: &Card) -> Result<()> {
    check_low_code_card(registry, card)?;
    let (store, bundle) = (registry.get_store()?, card.bundle_name());
    if store.find_card_json(account, bundle, card.agent_id())?.is_some() {
        return Err(Code::CardExists.with_detail(format!("{bundle} has a card {:?}", card.agent_id())));
    }
    if store.count_cards(account, bundle)? >= MAX_CARDS_PER_BUNDLE {
        return Err(Code::TooManyCards.with_detail(format!("{bundle} has {MAX_CARDS_PER_BUNDLE} cards")));
    }
    Ok(())
}

fn check_update(registry: &Registry, account: u32, card: &Card) -> Result<()> {
    let stored = require_card(registry, account, card.bundle_name(), card.agent_id())?;
    if stored.ability_name() != card.ability_name() {
        let detail = format!("card field 'appInfo.abilityName' must stay {:?}", stored.ability_name());
        return Err(Error::invalid(detail));
    }
    check_low_code_card(registry, card)?;
    if card.compare_version(&stored) == Some(Ordering::Less) {
        let detail = format!("version {} is below the stored version {}", card.version(), stored.version());
        return Err(Code::CardVersionOlder.with_detail(detail));
    }
    Ok(())
}

fn check_low_code_card(registry: &Registry, card: &Card) -> Result<()> {
    let bundle = card.bundle_name();
    if card.card_type() == CardType::LowCode && !registry.catalog().require_app(bundle)?.rights.system {
        return Err(
            Code::NotSystemApp.with_detail(format!("LOW_CODE cards need {bundle} installed with --system"))
        );
    }
    Ok(())
}

fn create_not_found_error(bundle: &str, agent_id: &str) -> Error {
    Code::AgentNotFound.with_detail(format!("{bundle:?} has no card {agent_id:?}"))
}
