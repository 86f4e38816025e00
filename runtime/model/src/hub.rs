//! Downloads a model from Hugging Face, and verifies each file against the repository's listing.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use abilitykit::model::{Error, OrInternal, Result};
use serde::Deserialize;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::checksum::Checksum;
use crate::model2vec::{MAX_FILE_BYTES, ModelFiles};
use crate::progress::ProgressBar;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const ENDPOINT_VARIABLE: &str = "HF_ENDPOINT";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
struct ListedFile {
    path: String,
    size: u64,
    /// The SHA-1 of the Git blob.
    oid: String,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    /// The SHA-256 of the content.
    oid: String,
}

/// `source` is `OWNER/MODEL[@REVISION]`. The files are created in `directory`, without names.
pub fn download_model(source: &str, directory: &Path, is_quiet: bool) -> Result<ModelFiles> {
    let (name, revision) = source.split_once('@').unwrap_or((source, "main"));
    let is_segment = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character))
    };
    if !name
        .split_once('/')
        .is_some_and(|(owner, model)| [owner, model, revision].into_iter().all(is_segment))
    {
        return Err(Error::invalid(format!("{source:?} is neither a directory nor OWNER/MODEL[@REVISION]")));
    }
    let endpoint = std::env::var(ENDPOINT_VARIABLE).ok().filter(|endpoint| !endpoint.is_empty());
    let endpoint = endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT).trim_end_matches('/');
    let agent = create_http_agent(endpoint)?;

    let url = format!("{endpoint}/api/models/{name}/tree/{revision}");
    let listing = match agent.get(&url).call().and_then(|response| response.into_body().read_to_vec()) {
        // The hub answers 401 for a repository that does not exist.
        Err(ureq::Error::StatusCode(status @ (401 | 403 | 404))) => {
            return Err(Error::invalid(format!(
                "{source} is not a directory, and {endpoint} has no public model of that name (HTTP {status})"
            )));
        }
        result => result.or_internal(format_args!("fetch {url} ({ENDPOINT_VARIABLE} can name a mirror)"))?,
    };
    let listing: Vec<ListedFile> =
        serde_json::from_slice(&listing).or_internal(format_args!("parse {url}"))?;
    if !is_quiet {
        eprintln!("Downloading {source}");
    }
    ModelFiles::open(source, |path| {
        let listed = listing.iter().find(|file| file.path == path);
        let listed = listed.ok_or_else(|| Error::invalid(format!("{source} has no {path}")))?;
        if listed.size > MAX_FILE_BYTES {
            return Err(Error::invalid(format!("{path} of {source} is over {MAX_FILE_BYTES} bytes")));
        }
        let url = format!("{endpoint}/{name}/resolve/{revision}/{path}");
        let download = || {
            let body = agent.get(&url).call().map_err(ureq::Error::into_io)?.into_body().into_reader();
            save_verified(body, listed, directory, ProgressBar::start(path, listed.size, is_quiet))
        };
        download().or_internal(format_args!("download {url}"))
    })
}

fn save_verified(
    body: impl Read,
    listed: &ListedFile,
    directory: &Path,
    mut progress: ProgressBar,
) -> io::Result<File> {
    let (mut checksum, expected) = match &listed.lfs {
        Some(large_file) => (Checksum::new_sha256(), &large_file.oid),
        None => (Checksum::new_git_blob(listed.size), &listed.oid),
    };
    let (mut body, mut file) = (body.take(listed.size), tempfile::tempfile_in(directory)?);
    let mut buffer = vec![0; BUFFER_BYTES];
    while let length @ 1.. = body.read(&mut buffer)? {
        checksum.write_all(&buffer[..length])?;
        file.write_all(&buffer[..length])?;
        progress.update(listed.size - body.limit());
    }
    let actual = checksum.into_hex();
    if actual != *expected {
        return Err(io::Error::other(format!(
            "its checksum is {actual}, but the repository lists {expected:?}"
        )));
    }
    file.rewind()?;
    Ok(file)
}

/// A checksum that arrives in plain text would prove nothing, so only a loopback endpoint may use HTTP.
fn create_http_agent(endpoint: &str) -> Result<ureq::Agent> {
    let uri = endpoint.parse::<Uri>().unwrap_or_default();
    let is_loopback = matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if !matches!((uri.scheme_str(), is_loopback), (Some("https"), _) | (Some("http"), true)) {
        let detail =
            format!("{ENDPOINT_VARIABLE} must be an https URL, or http on loopback, but is {endpoint:?}");
        return Err(Error::invalid(detail));
    }
    let config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .https_only(!is_loopback)
        .timeout_connect(Some(CONNECT_TIMEOUT));
    Ok(if is_loopback { config.proxy(None) } else { config }.build().into())
}
