//! `appManager`: installing apps and changing their grants.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Client, Reply};
use crate::model::bundle::{BundleSummary, Grantee, InstallOptions, InstallReport, NodeSearch, Right};
use crate::model::variables::is_network_variable;
use crate::model::{Error, Result};
use crate::wire::protocol::AdminRequest;

#[derive(serde::Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
pub struct InstallArguments {
    pub directory: PathBuf,
    pub system: bool,
    pub link: bool,
    /// Seconds since the epoch.
    pub expires: Option<i64>,
    pub clone: Option<u32>,
    /// Overrides the process's environment variables.
    pub environment: Option<BTreeMap<String, String>>,
}

impl Client {
    pub fn install_app(&self, arguments: InstallArguments, reply: Reply<InstallReport>) -> Result<()> {
        let InstallArguments { directory, system, link, expires, clone, environment } = arguments;
        let mut env = environment.unwrap_or_default();
        let mut network_env = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
                env.entry(name).or_insert(value);
            }
        }
        for (name, value) in env.iter().filter(|(name, _)| is_network_variable(name)) {
            network_env.insert(name.clone(), value.clone());
        }
        let options = InstallOptions {
            project: resolve_path(&directory)?,
            system,
            link,
            expires,
            clone,
            node_search: Some(NodeSearch {
                env,
                directory: std::env::current_dir().unwrap_or_else(|_| "/".into()),
            }),
            network_env,
            ..InstallOptions::default()
        };
        self.administer(AdminRequest::Install(Box::new(options)), reply)
    }

    pub fn uninstall_app(&self, bundle: String, clone: Option<u32>, reply: Reply<()>) -> Result<()> {
        self.administer(AdminRequest::Uninstall { bundle, clone }, reply)
    }

    pub fn list_apps(&self, reply: Reply<Vec<BundleSummary>>) -> Result<()> {
        self.administer(AdminRequest::Bundles, reply)
    }

    /// Grants `right`, or revokes it unless `held`.
    pub fn set_grant(&self, grantee: Grantee, mut right: Right, held: bool, reply: Reply<()>) -> Result<()> {
        if let Right::Path { path, .. } = &mut right {
            *path = resolve_path(path)?;
        }
        self.administer(AdminRequest::Grant { grantee, right, held }, reply)
    }
}

fn resolve_path(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::invalid(format!("the path {path:?}: {cause}")))
}
