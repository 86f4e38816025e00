//! Subcommands that list apps, cards, skills, processes and devices.

use abilitykit::client::Client;
use abilitykit::model::Result;
use abilitykit::model::bundle::BundleSummary;
use abilitykit::model::permission::INTERNET;
use abilitykit::model::skill::{SkillDoc, SkillInfo, SkillInfoFlag, SkillName, SkillQuery, SkillScope};
use abilitykit::wire::protocol::{Activity, AdminRequest};

use crate::cards::{self, Card};
use crate::output::{Output, format_table, summarize_text};

pub fn list_apps(client: &Client, output: Output) -> Result<()> {
    let format_row = |app: &BundleSummary| {
        let states = [
            (app.system, "system"),
            (app.linked, "linked"),
            (app.blocked.is_some(), "blocked"),
            (app.background, "background"),
        ];
        let states: Vec<_> = states.into_iter().filter_map(|(has, name)| has.then_some(name)).collect();
        let permissions = app.permissions.iter().map(|name| match &app.hosts {
            Some(hosts) if name == INTERNET => {
                format!("INTERNET({})", Vec::from_iter(hosts.iter().map(String::as_str)).join(","))
            }
            _ => name.trim_start_matches("ohos.permission.").to_owned(),
        });
        let paths = app
            .paths
            .iter()
            .map(|(path, writable)| format!("{}{}", path.display(), if *writable { ":rw" } else { "" }));
        [
            app.bundle_name.clone(),
            app.version_code.to_string(),
            states.join(" "),
            permissions.chain(paths).collect::<Vec<_>>().join(" "),
        ]
    };
    let apps: Vec<BundleSummary> = client.admin(AdminRequest::Bundles)?;
    output.print_result(&apps, |apps| {
        format_table(
            ["BUNDLE", "VERSION", "STATE", "GRANTS"],
            apps.iter().map(format_row),
            "No apps are installed.",
        )
    })
}

pub fn list_cards(
    client: &Client,
    bundle: Option<String>,
    device: Option<String>,
    output: Output,
) -> Result<()> {
    let format_row = |card: Card| {
        [card.app_info.bundle_name, card.agent_id, card.version, summarize_text(&card.description)]
    };
    let card_json = cards::fetch_cards(client, bundle, device)?;
    let cards = if output.json { Vec::new() } else { cards::parse_cards(&card_json)? };
    output.print_result(&card_json, |_| {
        format_table(
            ["BUNDLE", "AGENT", "VERSION", "DESCRIPTION"],
            cards.into_iter().map(format_row),
            "There are no agent cards.",
        )
    })
}

pub fn create_usable_skills_query() -> SkillQuery {
    SkillQuery {
        scope: SkillScope::Usable,
        only: None,
        flags: SkillInfoFlag::WithDescription as u32,
        user_id: None,
    }
}

pub fn list_skills(client: &Client, bundle: Option<&str>, output: Output) -> Result<()> {
    let mut skills: Vec<SkillInfo> =
        client.wait(|reply| client.get_skill_infos(create_usable_skills_query(), reply))?;
    skills.retain(|skill| bundle.is_none_or(|bundle| skill.bundle_name == bundle));
    let format_row = |skill: &SkillInfo| {
        [
            skill.skill_name.clone(),
            skill.bundle_name.clone(),
            summarize_text(skill.description.as_deref().unwrap_or_default()),
        ]
    };
    output.print_result(&skills, |skills| {
        format_table(
            ["SKILL", "BUNDLE", "DESCRIPTION"],
            skills.iter().map(format_row),
            "There are no skills.",
        )
    })
}

pub fn describe_skill(
    client: &Client,
    skill_name: String,
    bundle_name: Option<String>,
    output: Output,
) -> Result<()> {
    let doc = client.wait(|reply| {
        client.describe_skill(SkillName { skill_name, bundle_name, module_name: None }, reply)
    })?;
    output.print_result(&doc, |SkillDoc { description, body, triggers, exclusions, functions, .. }| {
        let compatibility = doc.compatibility.as_ref().map(|text| format!("\n\nCompatibility: {text}"));
        let invocation = if doc.disable_model_invocation { "\n\nIt is not offered to models." } else { "" };
        let description = format!("{description}{}{invocation}", compatibility.unwrap_or_default());
        let commands: Vec<_> = functions.iter().map(|function| function.command.clone()).collect();
        let list = |(title, items): (&str, &Vec<String>)| format!("\n\n{title}:\n  {}", items.join("\n  "));
        let lists = [("Use it for", triggers), ("Not for", exclusions), ("Calls", &commands)];
        let lists: String = lists.into_iter().filter(|(_, items)| !items.is_empty()).map(list).collect();
        if functions.is_empty() {
            format!("{description}\n\n{body}")
        } else {
            format!("{description}{lists}")
        }
    })
}

pub fn list_matches(client: &Client, text: String, limit: i64, output: Output) -> Result<()> {
    output.print_result(&client.wait(|reply| client.match_skills(text, Some(limit), reply))?, |matches| {
        let rows = matches.iter().cloned().map(|skill_match| {
            [
                format!("{:.2}", skill_match.score),
                skill_match.skill_name,
                skill_match.function_name.unwrap_or_default(),
                skill_match.bundle_name,
            ]
        });
        format_table(["SCORE", "SKILL", "FUNCTION", "BUNDLE"], rows, "No skill matches.")
    })
}

pub fn list_activity(client: &Client, output: Output) -> Result<()> {
    output.print_result(&client.admin(AdminRequest::Activity)?, |Activity { sessions, hosts, .. }| {
        let sessions = sessions.iter().map(|session| {
            [
                session.session_id.clone(),
                session.owner_pid.to_string(),
                format!("{} s", session.seconds),
                summarize_text(&session.command),
            ]
        });
        let hosts = hosts.iter().map(|host| {
            let clone =
                if host.clone_index == 0 { String::new() } else { format!(" (clone {})", host.clone_index) };
            let pid = host.pid.map_or("starting".into(), |pid| pid.to_string());
            [format!("{}{clone}", host.bundle_name), pid, host.runtime.clone(), host.connections.to_string()]
        });
        let sessions =
            format_table(["SESSION", "OWNER", "AGE", "COMMAND"], sessions, "No commands are running.");
        format!(
            "{sessions}\n\n{}",
            format_table(["APP", "PID", "RUNTIME", "CONNECTIONS"], hosts, "No apps are running.")
        )
    })
}

pub fn list_devices(client: &Client, output: Output) -> Result<()> {
    let devices: Vec<String> = client.admin(AdminRequest::Devices)?;
    output.print_result(&devices, |devices| {
        format_table(["DEVICE"], devices.iter().map(|id| [id.clone()]), "No other device responds.")
    })
}
