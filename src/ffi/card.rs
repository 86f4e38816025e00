//! Agent cards: queries, updates, and getters that make a JSON parser unnecessary in C.

use std::ffi::{CString, c_char, c_void};
use std::ptr;

use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::args::{Text, create_null_error};
use super::call::{Operation, ak_done, run_async, run_blocking};
use super::guard::to_c_string;
use super::results::{Arena, View, into_json_text};
use super::{ak_client, ak_status};
use crate::client::{Client, Json};
use crate::model::ApiFamily::Ability;

/// An agent card. Read it with the ak_card_* functions.
pub struct ak_card {
    json: CString,
    /// Built lazily, so that listing many cards does not index fields that are never read.
    fields: OnceCell<FxHashMap<String, Field>>,
}

enum Field {
    Scalar(CString),
    List(usize),
}

impl ak_card {
    pub fn new(json: &str) -> ak_card {
        ak_card { json: to_c_string(json), fields: OnceCell::new() }
    }

    fn find_field(&self, path: &str) -> Option<&Field> {
        let index = || {
            let mut fields = FxHashMap::default();
            flatten_fields(
                String::new(),
                &serde_json::from_slice(self.json.as_bytes()).unwrap_or_default(),
                &mut fields,
            );
            fields
        };
        self.fields.get_or_init(index).get(path)
    }
}

fn flatten_fields(path: String, value: &Value, fields: &mut FxHashMap<String, Field>) {
    let child = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    let field = match value {
        Value::Null => return,
        Value::Object(entries) => {
            return entries.iter().for_each(|(key, value)| flatten_fields(child(key), value, fields));
        }
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| flatten_fields(child(&index.to_string()), item, fields));
            Field::List(items.len())
        }
        Value::String(text) => Field::Scalar(to_c_string(text)),
        other => Field::Scalar(to_c_string(&other.to_string())),
    };
    fields.insert(path, field);
}

fn get_scalar_field(card: Option<&ak_card>, path: &str) -> *const c_char {
    match card.and_then(|card| card.find_field(path)) {
        Some(Field::Scalar(text)) => text.as_ptr(),
        _ => ptr::null(),
    }
}

impl View for Json {
    type C = ak_card;

    fn into_view(self, _: &mut Arena) -> ak_card {
        ak_card::new(&into_json_text(self))
    }
}

/// Cards, in unspecified order.
#[repr(C)]
pub struct ak_card_list {
    count: usize,
    items: *const *const ak_card,
}

impl View for Vec<Json> {
    type C = ak_card_list;

    fn into_view(self, arena: &mut Arena) -> ak_card_list {
        let count = self.len();
        let first = arena.add_views(self);
        ak_card_list {
            count,
            items: arena.add_array((0..count).map(|index| first.wrapping_add(index)).collect()),
        }
    }
}
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_card_done = Option<
    extern "C" fn(user_data: *mut c_void, status: ak_status, detail: *const c_char, result: *const ak_card),
>;
/// Like ak_done, with a `result` that is NULL after a failure.
pub type ak_card_list_done = Option<
    extern "C" fn(
        user_data: *mut c_void,
        status: ak_status,
        detail: *const c_char,
        result: *const ak_card_list,
    ),
>;

/// The whole card as JSON.
///
/// Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_json(card: Option<&ak_card>) -> *const c_char {
    card.map_or(ptr::null(), |card| card.json.as_ptr())
}

/// A field as text, by a path such as "category", "capabilities.streaming" or "skills.0.tags.1".
///
/// Ownership: valid until the card is freed. Threads: any. Errors: NULL if the card has no string, number or boolean there.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_get(card: Option<&ak_card>, path: Text) -> *const c_char {
    path.read_required("path").map_or(ptr::null(), |path| get_scalar_field(card, &path))
}

/// The length of the array at a path such as "skills".
///
/// Ownership: none. Threads: any. Errors: 0 if the card has no array there.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_count(card: Option<&ak_card>, path: Text) -> usize {
    match card.zip(path.read_required("path").ok()).and_then(|(card, path)| card.find_field(&path)) {
        Some(Field::List(count)) => *count,
        _ => 0,
    }
}

/// The card's type: an AK_CARD_TYPE_*.
///
/// Ownership: none. Threads: any. Errors: -1 for a NULL card.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_get_type(card: Option<&ak_card>) -> i32 {
    match card.and_then(|card| card.find_field("type")) {
        Some(Field::Scalar(number)) => number.to_string_lossy().parse().unwrap_or(-1),
        _ => -1,
    }
}

/// The card's `agentId`.
///
/// Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_agent_id(card: Option<&ak_card>) -> *const c_char {
    get_scalar_field(card, "agentId")
}

/// The card's `name`.
///
/// Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_name(card: Option<&ak_card>) -> *const c_char {
    get_scalar_field(card, "name")
}

/// The card's `description`.
///
/// Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_description(card: Option<&ak_card>) -> *const c_char {
    get_scalar_field(card, "description")
}

/// The card's `version`.
///
/// Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_version(card: Option<&ak_card>) -> *const c_char {
    get_scalar_field(card, "version")
}

/// The card's `appInfo.bundleName`.
///
/// Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_bundle_name(card: Option<&ak_card>) -> *const c_char {
    get_scalar_field(card, "appInfo.bundleName")
}

/// The card's `appInfo.abilityName`.
///
/// Ownership: valid until the card is freed. Threads: any. Errors: NULL for a NULL card.
#[unsafe(no_mangle)]
pub extern "C" fn ak_card_ability_name(card: Option<&ak_card>) -> *const c_char {
    get_scalar_field(card, "appInfo.abilityName")
}

fn get_all_agent_cards() -> impl Operation<Vec<Json>> {
    |client: &Client, reply| client.get_all_agent_cards(None, reply)
}

/// Lists all cards.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 202, 201.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_get_all_agent_cards(
    client: ak_client,
    out: Option<&mut *mut ak_card_list>,
) -> ak_status {
    run_blocking(Ability, client, out, get_all_agent_cards())
}

/// The asynchronous form of ak_agent_get_all_agent_cards().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_get_all_agent_cards_async(
    client: ak_client,
    done: ak_card_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, get_all_agent_cards())
}

fn get_agent_cards_by_bundle_name(bundle_name: Text) -> impl Operation<Vec<Json>> {
    move |client: &Client, reply| {
        client.get_bundle_agent_cards(bundle_name.read_required("bundle_name")?, reply)
    }
}

/// Lists the cards of `bundle_name`.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 202, 201, 18500001.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_get_agent_cards_by_bundle_name(
    client: ak_client,
    bundle_name: Text,
    out: Option<&mut *mut ak_card_list>,
) -> ak_status {
    run_blocking(Ability, client, out, get_agent_cards_by_bundle_name(bundle_name))
}

/// The asynchronous form of ak_agent_get_agent_cards_by_bundle_name().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_get_agent_cards_by_bundle_name_async(
    client: ak_client,
    bundle_name: Text,
    done: ak_card_list_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, get_agent_cards_by_bundle_name(bundle_name))
}

fn get_agent_card_by_agent_id(bundle_name: Text, agent_id: Text) -> impl Operation<Json> {
    move |client: &Client, reply| {
        client.get_agent_card(
            bundle_name.read_required("bundle_name")?,
            agent_id.read_required("agent_id")?,
            reply,
        )
    }
}

/// Gets the card `agent_id` of `bundle_name`.
///
/// Ownership: free `*out` with ak_free(). Threads: any; blocks. Errors: 202, 201, 18500001, 35600001.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_get_agent_card_by_agent_id(
    client: ak_client,
    bundle_name: Text,
    agent_id: Text,
    out: Option<&mut *mut ak_card>,
) -> ak_status {
    run_blocking(Ability, client, out, get_agent_card_by_agent_id(bundle_name, agent_id))
}

/// The asynchronous form of ak_agent_get_agent_card_by_agent_id().
///
/// Ownership: the result is valid until `done` returns. Threads: any. Errors: as for the blocking form.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_get_agent_card_by_agent_id_async(
    client: ak_client,
    bundle_name: Text,
    agent_id: Text,
    done: ak_card_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, get_agent_card_by_agent_id(bundle_name, agent_id))
}

fn register_agent_card(card_json: Text) -> impl Operation<()> {
    move |client: &Client, reply| {
        client.register_agent_card(
            card_json.read_json("card_json")?.ok_or_else(|| create_null_error("card_json"))?,
            reply,
        )
    }
}

/// Stores a new card. It is on disk when this completes.
///
/// Ownership: none. Threads: any; blocks.
/// Errors: 401 naming the field, 202, 201, 35600005, 18500001, 16000001, 16000002, 35600006, 35600008.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_register_agent_card(client: ak_client, card_json: Text) -> ak_status {
    run_blocking(Ability, client, (), register_agent_card(card_json))
}

/// The asynchronous form of ak_agent_register_agent_card().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_register_agent_card_async(
    client: ak_client,
    card_json: Text,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, register_agent_card(card_json))
}

fn update_agent_card(card_json: Text) -> impl Operation<()> {
    move |client: &Client, reply| {
        client.update_agent_card(
            card_json.read_json("card_json")?.ok_or_else(|| create_null_error("card_json"))?,
            reply,
        )
    }
}

/// Replaces a card with one of the same or a later version.
///
/// Ownership: none. Threads: any; blocks.
/// Errors: 401 naming the field, 202, 201, 35600005, 18500001, 16000001, 16000002, 35600001, 35600004.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_update_agent_card(client: ak_client, card_json: Text) -> ak_status {
    run_blocking(Ability, client, (), update_agent_card(card_json))
}

/// The asynchronous form of ak_agent_update_agent_card().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_update_agent_card_async(
    client: ak_client,
    card_json: Text,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, update_agent_card(card_json))
}

fn delete_agent_card(bundle_name: Text, agent_id: Text) -> impl Operation<()> {
    move |client: &Client, reply| {
        client.delete_agent_card(
            bundle_name.read_required("bundle_name")?,
            agent_id.read_required("agent_id")?,
            reply,
        )
    }
}

/// Removes a card. Its connections stay open.
///
/// Ownership: none. Threads: any; blocks. Errors: 202, 201, 35600001.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_delete_agent_card(
    client: ak_client,
    bundle_name: Text,
    agent_id: Text,
) -> ak_status {
    run_blocking(Ability, client, (), delete_agent_card(bundle_name, agent_id))
}

/// The asynchronous form of ak_agent_delete_agent_card().
///
/// Ownership and Errors: as for the blocking form. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn ak_agent_delete_agent_card_async(
    client: ak_client,
    bundle_name: Text,
    agent_id: Text,
    done: ak_done,
    user_data: *mut c_void,
) -> ak_status {
    run_async(Ability, client, done, user_data, delete_agent_card(bundle_name, agent_id))
}
