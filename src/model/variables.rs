//! Which of the caller's environment variables reach a command.

/// Every command gets these, and `LC_*`.
const ALWAYS_INHERITED: &[&str] = &["PATH", "USER", "TERM", "TZ", "LANG", "LANGUAGE"];

/// These name a toolchain's directory. Every command gets them, and can read that directory.
pub const TOOLCHAIN_VARIABLES: &[&str] = &[
    "ANDROID_HOME",
    "ASDF_DATA_DIR",
    "CONDA_PREFIX",
    "DOTNET_ROOT",
    "FNM_DIR",
    "GOROOT",
    "GRADLE_HOME",
    "JAVA_HOME",
    "MAVEN_HOME",
    "MISE_DATA_DIR",
    "NVM_DIR",
    "PLAYWRIGHT_BROWSERS_PATH",
    "PYENV_ROOT",
    "RBENV_ROOT",
    "RUSTUP_HOME",
    "UV_PYTHON_INSTALL_DIR",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];

/// These select a version of a toolchain.
const VERSION_VARIABLES: &[&str] = &["PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN"];

/// The default values of toolchain variables, relative to the home directory.
pub const DEFAULT_TOOLCHAIN_DIRECTORIES: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
];

/// The broker locates the user's directories and settings with these, and gives a command its own.
const LOCATION_VARIABLES: &[&str] = &[
    "HOME",
    "TMPDIR",
    "CARGO_HOME",
    "GIT_CONFIG_GLOBAL",
    "NPM_CONFIG_USERCONFIG",
    "PIP_CONFIG_FILE",
    "XDG_CONFIG_HOME",
];

/// Inherited only with network access, because they may contain a proxy password.
const PROXY_VARIABLES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// Inherited only with network access.
pub const CERTIFICATE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
];

/// Whether a client sends the variable to the broker. No other variable leaves the calling process.
pub fn is_forwarded(name: &str) -> bool {
    is_always_inherited(name) || is_network_variable(name) || LOCATION_VARIABLES.contains(&name)
}

pub fn is_always_inherited(name: &str) -> bool {
    [ALWAYS_INHERITED, TOOLCHAIN_VARIABLES, VERSION_VARIABLES].iter().any(|names| names.contains(&name))
        || name.starts_with("LC_")
}

pub fn is_network_variable(name: &str) -> bool {
    is_proxy_variable(name) || CERTIFICATE_VARIABLES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

pub fn is_proxy_variable(name: &str) -> bool {
    PROXY_VARIABLES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether a command's view of the file system depends on the variable.
pub fn is_path_variable(name: &str) -> bool {
    name == "PATH"
        || [TOOLCHAIN_VARIABLES, LOCATION_VARIABLES, CERTIFICATE_VARIABLES]
            .iter()
            .any(|names| names.contains(&name))
}
