//! `abilitykit a2a add`: reads an outside agent's card, and installs an app that relays to it.

use std::collections::BTreeMap;
use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use abilitykit::client::Client;
use abilitykit::model::bundle::{BundleSummary, Grantee, InstallOptions, InstallReport, Right, Setting};
use abilitykit::model::card::Card;
use abilitykit::model::variables::{CERTIFICATE_VARIABLES, is_network_variable};
use abilitykit::model::{Error, OrInternal, Result};
use abilitykit::wire::protocol::AdminRequest;
use serde_json::{Value, json};
use url::Url;

use super::{ENDPOINT_FILE, TOKEN_VARIABLE, create_http_agent, parse_url};

const CARD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CARD_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 64;
const ABILITY_NAME: &str = "Relay";

#[derive(clap::Args)]
pub struct AddOptions {
    /// The agent's base URL, or that of its card
    url: String,
    /// The local agent id; the default is derived from the card's name. It replaces an outside agent of that id
    #[arg(long, value_name = "AGENT_ID")]
    name: Option<String>,
    /// A file with the bearer token, such as /dev/stdin
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub fn add_agent(client: &Client, options: &AddOptions, as_json: bool) -> Result<()> {
    let url = parse_url(&options.url)?;
    let token = options
        .token_file
        .as_deref()
        .map(crate::read_tokens)
        .transpose()?
        .and_then(|tokens| tokens.into_iter().next());
    let source = fetch_card(&url, token.as_deref())?;
    let endpoint = find_endpoint(&source, &url)?;
    let agent_id = derive_agent_id(options.name.as_deref().or(source["name"].as_str()).unwrap_or_default())?;
    let bundle = format!("a2a.outside.{}", agent_id.replace('-', "_"));
    let card = convert_card(&source, &agent_id, &bundle);
    Card::from_api(card.clone())?;

    let project = tempfile::tempdir().or_internal("create a temporary directory")?;
    write_project(project.path(), &bundle, &card, &endpoint).or_internal("write the app")?;
    let apps: Vec<BundleSummary> = client.admin(AdminRequest::Bundles)?;
    if apps.iter().any(|app| app.bundle_name == bundle) {
        if options.name.is_none() {
            // The card's author chose this name, and must not be able to replace another agent with it.
            return Err(Error::invalid(format!(
                "agent {agent_id:?} exists; pass --name, with that id to replace it"
            )));
        }
        // An update would keep the token, which belongs to the previous URL.
        client.admin::<()>(AdminRequest::Uninstall { bundle: bundle.clone(), clone: None })?;
    }
    let network_env = read_network_variables();
    let install = InstallOptions { project: project.path().into(), network_env, ..InstallOptions::default() };
    client.admin::<InstallReport>(AdminRequest::Install(Box::new(install)))?;
    grant_certificate_directories(client, &bundle);
    if token.is_some() {
        let setting = Setting::Env { name: TOKEN_VARIABLE.into(), value: token };
        client.admin::<()>(AdminRequest::Set { bundle: bundle.clone(), setting })?;
    }
    if as_json {
        println!(
            "{}",
            json!({ "agentId": agent_id, "bundleName": bundle, "abilityName": ABILITY_NAME, "url": endpoint.as_str() })
        );
    } else {
        println!("Added {agent_id} as {bundle}. Next:\n  echo hello | abilitykit connect {agent_id}");
    }
    Ok(())
}

/// The relay runs in another directory, so the paths of certificates are made absolute.
fn read_network_variables() -> BTreeMap<String, String> {
    let convert_variable = |(name, mut value): (OsString, OsString)| {
        let name = name.into_string().ok().filter(|name| is_network_variable(name))?;
        if CERTIFICATE_VARIABLES.contains(&name.as_str()) {
            value = join_paths(split_paths(&value).flat_map(std::path::absolute)).ok()?;
        }
        Some((name, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(convert_variable).collect()
}

/// An app can read the file in its `SSL_CERT_FILE`, but a directory needs a grant.
fn grant_certificate_directories(client: &Client, bundle: &str) {
    let directories = std::env::var_os("SSL_CERT_DIR").unwrap_or_default();
    for path in split_paths(&directories).flat_map(std::fs::canonicalize) {
        let (grantee, right) = (Grantee::Bundle(bundle.into()), Right::Path { path, writable: false });
        if let Err(error) = client.admin::<()>(AdminRequest::Grant { grantee, right, held: true }) {
            eprintln!("warning: the relay cannot read a directory in SSL_CERT_DIR: {}", error.detail);
        }
    }
}

fn fetch_card(url: &Url, token: Option<&str>) -> Result<Value> {
    let mut url = url.clone();
    if !url.path().ends_with(".json") {
        url.set_path(&format!("{}/.well-known/agent-card.json", url.path().trim_end_matches('/')));
    }
    let mut request = create_http_agent(&url).get(url.as_str()).header(a2a::SVC_PARAM_VERSION, a2a::VERSION);
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let action = format!("read the card at {url}");
    let mut response =
        request.config().timeout_global(Some(CARD_TIMEOUT)).build().call().or_internal(&action)?;
    if !response.status().is_success() {
        return Err(Error::internal(format!("cannot {action}: HTTP {}", response.status())));
    }
    let body = response.body_mut().with_config().limit(MAX_CARD_BYTES).read_to_vec().or_internal(&action)?;
    serde_json::from_slice(&body).or_internal(&action)
}

/// A card must not direct the token, or requests from this machine, to an origin that the user did not name.
fn find_endpoint(card: &Value, card_url: &Url) -> Result<Url> {
    let mut interfaces = card["supportedInterfaces"].as_array().into_iter().flatten();
    let interface =
        interfaces.find(|interface| interface["protocolBinding"] == a2a::TRANSPORT_PROTOCOL_JSONRPC);
    // A2A 0.3 has the URL in the card itself.
    let text = interface.unwrap_or(card)["url"].as_str();
    let endpoint = parse_url(text.ok_or_else(|| Error::invalid("the card lists no JSON-RPC interface"))?)?;
    if endpoint.origin() != card_url.origin() {
        return Err(Error::invalid(format!(
            "the card's interface {endpoint} has another origin than {card_url}"
        )));
    }
    Ok(endpoint)
}

fn derive_agent_id(name: &str) -> Result<String> {
    let words: Vec<_> = name
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let agent_id = words.join("-").to_ascii_lowercase();
    if !(1..=MAX_NAME_BYTES).contains(&agent_id.len()) {
        return Err(Error::invalid(format!(
            "{name:?} gives no agent id of 1 to {MAX_NAME_BYTES} ASCII characters; pass --name"
        )));
    }
    Ok(agent_id)
}

/// Shortens the fields to OpenHarmony's sizes, and fills those that it requires.
fn convert_card(source: &Value, agent_id: &str, bundle: &str) -> Value {
    let convert_text = |value: &Value, max_bytes, default: &str| {
        let text = value.as_str().filter(|text| !text.is_empty()).unwrap_or(default);
        text[..text.floor_char_boundary(max_bytes)].to_owned()
    };
    let convert_list = |list: &Value, convert_item: &dyn Fn(&Value) -> Value| -> Vec<Value> {
        let items =
            list.as_array().filter(|items| !items.is_empty()).map_or(&[Value::Null][..], Vec::as_slice);
        items.iter().take(100).map(convert_item).collect()
    };
    let convert_texts =
        |list: &Value, default: &str| convert_list(list, &|item| convert_text(item, 32, default).into());
    let description = convert_text(&source["description"], 512, agent_id);
    let convert_skill = |skill: &Value| {
        json!({
            "id": convert_text(&skill["id"], 64, agent_id),
            "name": convert_text(&skill["name"], 128, agent_id),
            "description": convert_text(&skill["description"], 512, &description),
            "tags": convert_texts(&skill["tags"], "a2a"),
        })
    };
    json!({
        "agentId": agent_id,
        "name": convert_text(&source["name"], 64, agent_id),
        "description": description,
        "version": convert_text(&source["version"], 32, "1.0.0"),
        "category": "a2a",
        "iconUrl": convert_text(&source["iconUrl"], 512, "about:blank"),
        "defaultInputModes": convert_texts(&source["defaultInputModes"], "text/plain"),
        "defaultOutputModes": convert_texts(&source["defaultOutputModes"], "text/plain"),
        "skills": convert_list(&source["skills"], &convert_skill),
        "appInfo": { "bundleName": bundle, "abilityName": ABILITY_NAME },
    })
}

fn write_project(root: &Path, bundle: &str, card: &Value, endpoint: &Url) -> std::io::Result<()> {
    const ENTRY_FILE: &str = "entry/src/main/relay";
    let module = json!({ "module": {
        "name": "entry",
        "type": "entry",
        "deviceTypes": ["2in1"],
        "requestPermissions": [{ "name": "ohos.permission.INTERNET" }],
        "extensionAbilities": [{
            "name": ABILITY_NAME,
            "type": "agent",
            "srcEntry": "./relay",
            "exported": true,
            "metadata": [{ "name": "ohos.extension.agent", "resource": "$profile:cards" }],
        }],
    } });
    for (path, content) in [
        (
            "AppScope/app.json5",
            json!({ "app": { "bundleName": bundle, "versionCode": 1, "versionName": "1.0.0" } }).to_string(),
        ),
        ("entry/src/main/module.json5", module.to_string()),
        ("entry/src/main/resources/base/profile/cards.json", json!({ "agentCards": [card] }).to_string()),
        // An app's PATH has the runtime directory, wherever a later version is installed.
        (ENTRY_FILE, "#!/bin/sh\nexec abilitykit-a2a relay\n".into()),
        (ENDPOINT_FILE, endpoint.to_string()),
    ] {
        let path = root.join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(root))?;
        std::fs::write(path, content)?;
    }
    std::fs::set_permissions(root.join(ENTRY_FILE), std::fs::Permissions::from_mode(0o755))
}
