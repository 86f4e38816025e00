//! Commands that change apps: install, uninstall, grant, revoke, env and control.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abilitykit::client::Client;
use abilitykit::model::bundle::{
    Block, BundleSummary, Grantee, InstallOptions, InstallReport, Right, Setting,
};
use abilitykit::model::variables::is_network_variable;
use abilitykit::model::{Code, Error, Result};
use abilitykit::wire::protocol::AdminRequest;
use abilitykit_bundle::{Project, parse_permission};
use jiff::{SignedDuration, Span, Timestamp, civil, tz::TimeZone};

use crate::arguments::{Control, GrantArguments, Install};
use crate::flags::to_absolute_path;
use crate::interpreter::find_node;
use crate::output::{Output, sanitize_for_terminal};
use crate::terminal;

pub fn install_app(client: &Client, install: Install, output: Output) -> Result<()> {
    let needs_node = || Project::read(&install.dir).is_ok_and(|project| project.manifest.requires_node());
    let options = InstallOptions {
        project: to_absolute_path(&install.dir)?.into(),
        system: install.system,
        link: install.link,
        expires: install.expires.as_deref().map(parse_time).transpose()?,
        clone: install.clone,
        // A linked project may gain a JavaScript entry at any time.
        node: (install.link || needs_node()).then(find_node).flatten(),
        mocks: parse_mocks(&install.mock)?,
        network_env: collect_network_variables(),
        test: None,
        node_search: None,
    };
    let report: InstallReport = client.admin(AdminRequest::Install(Box::new(options)))?;
    if !output.json {
        report
            .diagnostics
            .iter()
            .for_each(|diagnostic| eprintln!("{}", sanitize_for_terminal(&diagnostic.to_string())));
    }
    output.print_result(&report, describe_install)
}

pub fn parse_mocks(arguments: &[String]) -> Result<BTreeMap<String, PathBuf>> {
    let parse_mock = |argument: &String| {
        let (module, file) = argument
            .split_once('=')
            .ok_or_else(|| Error::invalid(format!("--mock {argument} is not MODULE=FILE")))?;
        let file = Path::new(file)
            .canonicalize()
            .map_err(|cause| Error::invalid(format!("--mock {argument}: {cause}")))?;
        Ok((module.to_owned(), file))
    };
    arguments.iter().map(parse_mock).collect()
}

pub fn collect_network_variables() -> BTreeMap<String, String> {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    variables.filter(|(name, _)| is_network_variable(name)).collect()
}

fn describe_install(report: &InstallReport) -> String {
    const MAX_LISTED_NAMES: usize = 12;
    let format_list = |(label, names): (&str, &Vec<String>)| {
        let more = names
            .len()
            .checked_sub(MAX_LISTED_NAMES)
            .filter(|more| *more > 0)
            .map(|more| format!(" and {more} more"));
        format!(
            "\n  {label}: {}{}",
            names[..names.len().min(MAX_LISTED_NAMES)].join(", "),
            more.unwrap_or_default()
        )
    };
    let lists = [
        ("agents", &report.cards),
        ("skills", &report.skills),
        ("granted", &report.granted),
        ("requested, not granted", &report.not_granted),
    ];
    let lists: String = lists.into_iter().filter(|(_, names)| !names.is_empty()).map(format_list).collect();
    let kept: String = report.kept_cards.iter().map(|reason| format!("\n  kept card {reason}")).collect();
    let replaced = report.replaced.as_ref().map(|previous_path| {
        format!(
            "\n  in place of the app from {}, whose data, variables and grants it keeps",
            previous_path.display()
        )
    });
    format!("Installed {}{}{lists}{kept}", report.bundle_name, replaced.unwrap_or_default())
}

/// Returns Unix time in seconds. A date means 00:00 UTC.
fn parse_time(text: &str) -> Result<i64> {
    let now = Timestamp::now();
    let from_span = || {
        now.to_zoned_datetime(TimeZone::UTC)
            .checked_add(text.parse::<Span>().ok()?)
            .ok()
            .map(|zoned| zoned.timestamp())
    };
    let from_date = || {
        text.parse::<civil::DateTime>()
            .ok()?
            .to_zoned_datetime(TimeZone::UTC)
            .ok()
            .map(|zoned| zoned.timestamp())
    };
    // A smaller number is a year or a date without hyphens.
    let seconds = text.parse().ok().filter(|seconds| *seconds >= 100_000_000);
    let from_number = || Timestamp::UNIX_EPOCH.checked_add(SignedDuration::from_secs(seconds?)).ok();
    let time = from_number().or_else(|| text.parse().ok()).or_else(from_date).or_else(from_span);
    time.map(Timestamp::as_second).ok_or_else(|| {
        Error::invalid(format!("--expires {text} is not a date, time or duration, such as 2030-01-31 or 30m"))
    })
}

pub fn uninstall_app(client: &Client, bundle: String, clone: Option<u32>) -> Result<()> {
    client.admin(AdminRequest::Uninstall { bundle, clone })
}

pub fn change_grants(client: &Client, arguments: GrantArguments, is_held: bool) -> Result<()> {
    let mut words = arguments.words.into_iter();
    let grantee = arguments
        .uid
        .map(Grantee::User)
        .or(arguments.gid.map(Grantee::Group))
        .or_else(|| words.next().map(Grantee::Bundle));
    // Hosts come first, so that INTERNET is never granted without them.
    let hosts = arguments.host.into_iter().map(|host| Ok(Right::Host(host)));
    let permissions = words.map(|name| parse_permission(&name).map(Right::Permission));
    let mut grants = hosts.chain(permissions).collect::<Result<Vec<_>>>()?;
    grants.extend(arguments.system.then_some(Right::System));
    grants.extend(arguments.serve.into_iter().map(Right::Serve));
    for path in &arguments.path {
        let (path, writable) = path
            .strip_suffix(":rw")
            .map_or((path.strip_suffix(":ro").unwrap_or(path), false), |path| (path, true));
        grants.push(Right::Path { path: to_absolute_path(path.as_ref())?.into(), writable });
    }
    let grantee = grantee
        .filter(|_| !grants.is_empty())
        .ok_or_else(|| Error::invalid("name an app, and a permission, --path or --host"))?;
    grants.into_iter().try_for_each(|right| {
        client.admin(AdminRequest::Grant { grantee: grantee.clone(), right, held: is_held })
    })
}

pub fn manage_variables(
    client: &Client,
    bundle: String,
    variable: Option<String>,
    unset: bool,
    output: Output,
) -> Result<()> {
    let Some(variable) = variable else {
        let apps: Vec<BundleSummary> = client.admin(AdminRequest::Bundles)?;
        let app = apps.into_iter().find(|app| app.bundle_name == bundle);
        let app =
            app.ok_or_else(|| Code::BundleNotFound.with_detail(format!("{bundle:?} is not installed")))?;
        return output.print_result(&app.env, |names| names.join("\n"));
    };
    let (name, value) = match variable.split_once('=') {
        _ if unset => (variable, None),
        Some((name, value)) => (name.into(), Some(value.into())),
        None => {
            (variable.clone(), Some(std::env::var(&variable).or_else(|_| terminal::read_secret(&variable))?))
        }
    };
    client.admin(AdminRequest::Set { bundle, setting: Setting::Env { name, value } })
}

pub fn control_app(client: &Client, control: &Control) -> Result<()> {
    let block =
        [(control.edm, Some(Block::Edm)), (control.block, Some(Block::Rule)), (control.unblock, None)];
    let block = block.into_iter().find(|(is_set, _)| *is_set).map(|(_, block)| Setting::Block(block));
    let background =
        (control.background || control.foreground).then_some(Setting::Background(control.background));
    block
        .into_iter()
        .chain(background)
        .try_for_each(|setting| client.admin(AdminRequest::Set { bundle: control.bundle.clone(), setting }))
}
