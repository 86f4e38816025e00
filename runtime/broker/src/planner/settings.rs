//! The user's settings for git and package managers, as a command gets them: without their secrets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use abilitykit_sandbox::Access;
use abilitykit_sandbox::git_config::{ConfigEntry, format_entries, parse_entries};

use super::builder::SandboxSpecBuilder;
use super::inputs::SandboxKey;
use super::project::{expand_git_path, is_include, read_file};
use super::secrets::{
    is_secret_setting, may_contain_secret, remove_url_credentials, sanitize_lines, sanitize_toml,
    sanitize_yaml,
};

pub const GIT_IGNORE: &str = ".config/git/ignore";
pub const GIT_ATTRIBUTES: &str = ".config/git/attributes";
/// In lowercase: the settings of npm, pip, Cargo and Yarn that name a file of CA certificates.
const CERTIFICATE_KEYS: &[&str] = &["cafile", "cert", "cainfo", "httpscafilepath"];
const MAX_GIT_INCLUDES: usize = 32;

#[derive(Clone, Copy)]
enum Format {
    Git,
    Lines,
    Toml,
    Yaml,
    /// Holds no secrets.
    Verbatim,
}

/// Relative to the home directory. Git reads its two files in this order.
const SETTINGS_FILES: &[(&str, Format)] = &[
    (GIT_IGNORE, Format::Verbatim),
    (GIT_ATTRIBUTES, Format::Verbatim),
    (".config/git/config", Format::Git),
    (".gitconfig", Format::Git),
    (".npmrc", Format::Lines),
    (".yarnrc", Format::Lines),
    (".yarnrc.yml", Format::Yaml),
    (".config/pnpm/rc", Format::Lines),
    (".config/pnpm/config.yaml", Format::Yaml),
    (".cargo/config", Format::Toml),
    (".cargo/config.toml", Format::Toml),
    (".pip/pip.conf", Format::Lines),
    (".config/pip/pip.conf", Format::Lines),
    (".config/uv/uv.toml", Format::Toml),
    (".config/mise/config.toml", Format::Toml),
    (".tool-versions", Format::Verbatim),
];

/// The caller's variables that move a settings file, each with the path that it replaces.
const LOCATION_VARIABLES: &[(&str, &str)] = &[
    ("GIT_CONFIG_GLOBAL", ".gitconfig"),
    ("NPM_CONFIG_USERCONFIG", ".npmrc"),
    ("PIP_CONFIG_FILE", ".config/pip/pip.conf"),
    ("CARGO_HOME", ".cargo"),
    ("XDG_CONFIG_HOME", ".config"),
];

#[derive(Default)]
pub struct Settings {
    /// By path relative to the private home.
    pub files: BTreeMap<PathBuf, String>,
    pub warnings: Vec<String>,
    /// The values of `core.hooksPath`.
    pub hooks_paths: Vec<String>,
    include_count: usize,
}

impl Settings {
    pub fn read(builder: &mut SandboxSpecBuilder, key: &SandboxKey) -> Settings {
        let mut settings = Settings::default();
        let Some(home) = builder.homes.first().cloned() else { return settings };
        for (name, format) in SETTINGS_FILES {
            let relocate = |(variable, prefix): &(&str, &str)| {
                let rest = Path::new(name).strip_prefix(prefix).ok()?;
                Some(key.get_path_variable(variable)?.components().chain(rest.components()).collect())
            };
            let source = LOCATION_VARIABLES.iter().find_map(relocate).unwrap_or_else(|| home.join(name));
            settings.add_file(builder, name.into(), &source, *format);
        }
        settings
    }

    fn add_file(&mut self, builder: &mut SandboxSpecBuilder, name: PathBuf, source: &Path, format: Format) {
        let Some(target) = builder.find_existing(source) else { return };
        // A command that can change a file or a link must not use it to have another file copied.
        let is_in_project =
            |path: &PathBuf| builder.project_root.as_ref().is_some_and(|root| path.starts_with(root));
        let is_trusted = !is_in_project(&target.path);
        if target.links.iter().any(is_in_project) {
            return;
        }
        let Some(content) = read_file(builder, source) else { return };
        let text = String::from_utf8_lossy(&content);
        let text = text.trim_start_matches('\u{feff}');
        let sanitized = match format {
            Format::Git => {
                parse_entries(&content).map(|entries| self.sanitize_git(builder, entries, source, is_trusted))
            }
            Format::Lines => Some(sanitize_lines(text)),
            Format::Toml => sanitize_toml(text),
            Format::Yaml if text.lines().all(|line| line.trim().is_empty() || line.starts_with('#')) => {
                return;
            }
            Format::Yaml => sanitize_yaml(text),
            Format::Verbatim => Some(text.into()),
        };
        // Cargo and Yarn look in every ancestor of a project, and fail on a file that they can see but not open.
        let is_searched = name.starts_with(".cargo") || name.to_string_lossy().starts_with(".yarnrc");
        if is_searched
            && builder.spec.level == abilitykit::model::policy::Level::Basic
            && !may_contain_secret(text)
        {
            builder.raise_access(target, Access::Read);
        }
        for value in sanitized.iter().filter(|_| is_trusted).flat_map(|text| list_certificate_files(text)) {
            let path = expand_git_path(builder, value, "/".as_ref());
            if path.is_file() {
                builder.allow_if_present(&path, Access::Read);
            }
        }
        match sanitized {
            Some(sanitized) => _ = self.files.insert(name, sanitized),
            None => self
                .warnings
                .push(format!("{} has a syntax error, so its settings do not apply", source.display())),
        }
    }

    fn sanitize_git(
        &mut self,
        builder: &mut SandboxSpecBuilder,
        entries: Vec<ConfigEntry>,
        source: &Path,
        is_trusted: bool,
    ) -> String {
        let mut kept = Vec::new();
        for mut entry in entries.into_iter().filter(|entry| !is_git_secret(entry)) {
            entry.value = entry.value.as_deref().map(remove_url_credentials);
            entry.subsection = entry.subsection.as_deref().map(remove_url_credentials);
            let path = expand_git_path(
                builder,
                entry.value.as_deref().unwrap_or_default(),
                &source.with_file_name(""),
            );
            self.hooks_paths.extend(entry.value.clone().filter(|_| entry.is_named("core", "hookspath")));
            let copy_name = if is_include(&entry) {
                // At level `basic`, `~` is the private home, which the project is not in.
                let home =
                    builder.homes.first().map(|home| format!(":{}/", home.display())).unwrap_or_default();
                entry.subsection = entry.subsection.map(|condition| condition.replacen(":~/", &home, 1));
                self.include_count += 1;
                Some((format!(".config/git/included-{}", self.include_count), Format::Git))
            } else if entry.is_named("core", "excludesfile") {
                Some((GIT_IGNORE.into(), Format::Verbatim))
            } else if entry.is_named("core", "attributesfile") {
                Some((GIT_ATTRIBUTES.into(), Format::Verbatim))
            } else {
                None
            };
            match copy_name {
                Some(_) if !is_trusted || self.include_count > MAX_GIT_INCLUDES => continue,
                Some((name, format)) => {
                    self.add_file(builder, name.as_str().into(), &path, format);
                    entry.value = Some(format!("~/{name}"));
                }
                None if is_trusted && names_readable_path(&entry) => {
                    builder.allow_if_present(&path, Access::Read)
                }
                None => {}
            }
            kept.push(entry);
        }
        format_entries(&kept)
    }
}

/// Signing is dropped with the keys, as every commit would fail.
fn is_git_secret(entry: &ConfigEntry) -> bool {
    entry.section == "credential"
        || entry.key == "gpgsign"
        || is_secret_setting(&entry.key, entry.value.as_deref().unwrap_or_default())
}

fn list_certificate_files(settings: &str) -> impl Iterator<Item = &str> {
    let is_separator = |character: char| character.is_whitespace() || "=:\"'".contains(character);
    settings.lines().filter_map(move |line| {
        let (key, value) = line.trim_matches(is_separator).split_once(is_separator)?;
        let value = value.trim_start_matches(is_separator);
        (CERTIFICATE_KEYS.contains(&&*key.to_ascii_lowercase()) && value.starts_with(['/', '~']))
            .then_some(value)
    })
}

fn names_readable_path(entry: &ConfigEntry) -> bool {
    let is_rooted =
        entry.value.as_deref().is_some_and(|value| value.len() > 2 && value.starts_with(['/', '~']));
    is_rooted
        && [("core", "hookspath"), ("commit", "template"), ("http", "sslcainfo")]
            .iter()
            .any(|(section, key)| entry.is_named(section, key))
}

pub fn list_settings_names() -> impl Iterator<Item = &'static str> {
    SETTINGS_FILES.iter().map(|(name, _)| *name)
}
