//! A command's network: the policies' choice, bounded by the ceilings. An app's network: its grants.

use std::collections::BTreeMap;

use abilitykit::model::permission::INTERNET;
use abilitykit::model::policy::{Level, Network, NetworkLists};
use abilitykit::model::{Code, Result, variables};
use abilitykit_sandbox::network::{HostRules, NetworkRules, PROXY_STUB_ADDRESS, RelayPlan};
use abilitykit_sandbox::{Access, SandboxSpec, can_copy_descriptors};
use serde_json::json;

use super::app::plan_network_process;
use super::builder::SandboxSpecBuilder;
use super::ceiling::{ResolvedPolicy, create_ceiling_error};
use super::inputs::{PlanInputs, SandboxKey};
use crate::registry::App;

const RELAY_EXECUTABLE: &str = "abilitykit-relay";

pub struct NetworkPlanner<'a> {
    pub inputs: &'a PlanInputs<'a>,
    pub key: &'a SandboxKey,
    pub policies: &'a [ResolvedPolicy<'a>],
    pub ceilings: &'a [ResolvedPolicy<'a>],
    /// The calling app's own specification, if that bounds the command.
    pub app_bound: Option<&'a SandboxSpec>,
}

impl NetworkPlanner<'_> {
    pub fn plan_network(&self, builder: &mut SandboxSpecBuilder) -> Result<()> {
        if self.key.asks_approval && self.key.app.is_some() {
            return Err(Code::PermissionDenied.with_detail("an app is confined, so it cannot approve access"));
        }
        let network = self.select_network(builder.spec.level)?;
        builder.spec.network = network;
        builder.spec.network_rules =
            if network == Network::Filtered { self.build_rules()? } else { NetworkRules::default() };
        // The relay dials a proxy unchecked, so an app must not choose one.
        let proxy_variables = match self.inputs.app {
            Some(app) => select_proxy_variables(&app.network_env),
            None => self.key.proxy_variables.clone(),
        };
        plan_filter(builder, self.inputs, proxy_variables)
    }

    fn select_network(&self, level: Level) -> Result<Network> {
        let max_network =
            self.ceilings.iter().map(ResolvedPolicy::get_max_network).min().unwrap_or(Network::All);
        let mut policies = self.policies.iter().rev().filter(|policy| !policy.policy.unconfined);
        let Some(requested) = policies.find_map(ResolvedPolicy::get_network) else {
            return Ok(
                if self.key.asks_approval && max_network >= Network::Filtered && can_copy_descriptors() {
                    Network::Filtered
                } else if level == Level::Full {
                    max_network.min(Network::Loopback)
                } else {
                    Network::None
                },
            );
        };
        if let Some(app) = self.app_bound.filter(|app| requested > app.network.max(Network::Loopback)) {
            return Err(Code::PermissionDenied.with_detail(match app.network {
                Network::Filtered => {
                    "the app reaches only its granted hosts; list them in policy.network.allow"
                }
                _ => "the app lacks ohos.permission.INTERNET, so its commands do too",
            }));
        }
        if requested > max_network {
            let describe = |network| match network {
                Network::Filtered => "with an allow-list".into(),
                network => json!(network).to_string(),
            };
            let (requested, max_network) = (describe(requested), describe(max_network));
            return Err(create_ceiling_error(&format!(
                "policy.network {requested}; it allows at most {max_network}"
            )));
        }
        Ok(requested)
    }

    fn build_rules(&self) -> Result<NetworkRules> {
        let mut rules = NetworkRules { asks_approval: self.key.asks_approval, ..NetworkRules::default() };
        for policy in self.policies {
            rules.policy.add_lists(&policy.policy.network_lists)?;
        }
        for resolved in self.ceilings.iter().filter(|ceiling| ceiling.get_max_network() == Network::Filtered)
        {
            let mut ceiling = HostRules::default();
            ceiling.add_lists(&resolved.policy.network_lists)?;
            self.check_containment(&rules.policy, &ceiling)?;
            rules.policy.deny.append(&mut ceiling.deny);
            rules.ceilings.push(ceiling);
        }
        if let Some(app) = self.app_bound.filter(|app| app.network == Network::Filtered) {
            self.check_containment(&rules.policy, &app.network_rules.policy).map_err(|mut error| {
                error.detail += "; an app's granted hosts are a ceiling on its commands";
                error
            })?;
            rules.ceilings.push(app.network_rules.policy.clone());
        }
        Ok(rules)
    }

    fn check_containment(&self, policy: &HostRules, ceiling: &HostRules) -> Result<()> {
        let texts = self.policies.iter().flat_map(|policy| &policy.policy.network_lists.allow);
        if let Some((text, _)) =
            texts.zip(&policy.allow).find(|(_, pattern)| !ceiling.contains_pattern(pattern))
        {
            return Err(create_ceiling_error(&format!("policy.network.allow {text:?}")));
        }
        for (key, ports, allowed_ports) in [
            ("hostPorts", &policy.host_ports, &ceiling.host_ports),
            ("publish", &policy.publish, &ceiling.publish),
        ] {
            if let Some(port) = ports.iter().find(|port| !allowed_ports.contains(port)) {
                return Err(create_ceiling_error(&format!("policy.network.{key} {port}")));
            }
        }
        Ok(())
    }
}

/// `INTERNET` is the whole network, unless hosts have been granted.
pub fn add_app_network(spec: &mut SandboxSpec, app: &App) -> Result<()> {
    match &app.hosts {
        _ if !app.has_permission(INTERNET) => {}
        Some(hosts) if spec.level != Level::Unconfined => {
            spec.network = Network::Filtered;
            let lists = NetworkLists { allow: hosts.iter().cloned().collect(), ..NetworkLists::default() };
            spec.network_rules.policy.add_lists(&lists)?;
        }
        _ => spec.network = Network::All,
    }
    Ok(())
}

/// Adds what enforces the specification's `network`: the relay and the DNS stub.
pub fn plan_filter(
    builder: &mut SandboxSpecBuilder,
    inputs: &PlanInputs,
    proxy_variables: BTreeMap<String, String>,
) -> Result<()> {
    let network = builder.spec.network;
    if network == Network::Filtered {
        builder.spec.network_rules.has_proxy =
            proxy_variables.keys().any(|name| !name.eq_ignore_ascii_case("NO_PROXY"));
        builder.spec.relay = Some(Box::new(plan_relay(inputs, proxy_variables)?));
    }
    if builder.spec.level == Level::Full && matches!(network, Network::Loopback | Network::Filtered) {
        let config = builder.find_existing("/etc/resolv.conf".as_ref()).map(|target| target.path);
        builder.spec.resolver_config_path =
            config.filter(|path| builder.spec.get_access(path) == Access::Read);
    }
    Ok(())
}

fn plan_relay(inputs: &PlanInputs, proxy_variables: BTreeMap<String, String>) -> Result<RelayPlan> {
    if !can_copy_descriptors() {
        return Err(Code::NotSupported
            .with_detail("a network allow-list cannot be enforced: this machine forbids pidfd_getfd"));
    }
    let executable = inputs.state.runtime_dir.join(RELAY_EXECUTABLE);
    if !executable.exists() {
        return Err(Code::NotSupported
            .with_detail(format!("{} is missing; install abilitykit again", executable.display())));
    }
    Ok(RelayPlan {
        spec: plan_network_process(inputs, [])?,
        executable: executable.display().to_string(),
        dns_server: inputs.config.commands.dns_server,
        proxy_variables,
    })
}

pub fn select_proxy_variables(env: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let selected = env.iter().filter(|(name, value)| variables::is_proxy_variable(name) && !value.is_empty());
    selected.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// With an allow-list the relay uses the proxy, so the job does not get its password.
pub fn is_passed_network_variable(spec: &SandboxSpec, name: &str) -> bool {
    match spec.network {
        Network::All => variables::is_network_variable(name),
        Network::Filtered => variables::CERTIFICATE_VARIABLES.contains(&name),
        Network::None | Network::Loopback => false,
    }
}

/// At level `basic` a job with an allow-list has no UDP. These lead it to the supervisor's stubs over TCP.
pub fn list_stub_variables(spec: &SandboxSpec) -> Vec<(String, String)> {
    if spec.level != Level::Basic || spec.network != Network::Filtered {
        return Vec::new();
    }
    let (proxy, direct_hosts) = (&*format!("http://{PROXY_STUB_ADDRESS}"), "localhost,127.0.0.1,::1");
    let variables = [
        ("RES_OPTIONS", "use-vc ndots:0"),
        ("LOCALDOMAIN", ""),
        ("HTTPS_PROXY", proxy),
        ("NO_PROXY", direct_hosts),
    ];
    variables.map(|(name, value)| (name.into(), value.into())).into()
}
