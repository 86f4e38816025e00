//! Converts an OpenHarmony card to an A2A card.

use abilitykit::model::card::Card;
use serde_json::{Map, Value, json};

/// Only the fields that A2A defines are published.
pub fn convert_card(card: &Card, url: &str, requires_token: bool) -> Value {
    let source = card.as_value();
    let mut converted = copy_fields(
        source,
        &["name", "description", "version", "defaultInputModes", "defaultOutputModes", "documentationUrl"],
    );
    if source["provider"].is_object() {
        converted["provider"] = copy_fields(&source["provider"], &["organization", "url"]);
    }
    if source["iconUrl"].as_str().is_some_and(|icon| icon.starts_with("https://")) {
        converted["iconUrl"] = source["iconUrl"].clone();
    }
    let convert_skill = |skill| {
        copy_fields(skill, &["id", "name", "description", "tags", "examples", "inputModes", "outputModes"])
    };
    converted["skills"] = source["skills"].as_array().into_iter().flatten().map(convert_skill).collect();
    converted["capabilities"] = json!({ "streaming": true, "pushNotifications": false });
    converted["supportedInterfaces"] = [a2a::TRANSPORT_PROTOCOL_JSONRPC, a2a::TRANSPORT_PROTOCOL_HTTP_JSON]
        .map(|binding| json!({ "url": url, "protocolBinding": binding, "protocolVersion": a2a::VERSION }))
        .into();
    if requires_token {
        converted["securitySchemes"] =
            json!({ "bearer": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } });
        converted["securityRequirements"] = json!([{ "schemes": { "bearer": { "list": [] } } }]);
    }
    converted
}

/// Whether the card or one of its skills lists `media_type`, or a wildcard for it. Every agent accepts plain text.
pub fn accepts_media_type(card: &Card, media_type: &str) -> bool {
    let source = card.as_value();
    let skill_lists = source["skills"].as_array().into_iter().flatten().map(|skill| &skill["inputModes"]);
    let modes = skill_lists.chain([&source["defaultInputModes"]]).filter_map(Value::as_array).flatten();
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let top_level_type = essence.split('/').next().unwrap_or_default();
    // Cards also write `image` for `image/*`.
    let is_match = |mode: &str| {
        ["*", top_level_type, &essence]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(mode.trim_end_matches("/*")))
    };
    essence.is_empty() || modes.filter_map(Value::as_str).chain(["text/plain"]).any(is_match)
}

fn copy_fields(source: &Value, keys: &[&str]) -> Value {
    keys.iter()
        .filter_map(|key| Some(((*key).to_owned(), source.get(key)?.clone())))
        .collect::<Map<_, _>>()
        .into()
}
