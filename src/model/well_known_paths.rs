//! Well-known paths in the file system.

use std::path::{Path, PathBuf};

/// Below a home directory.
pub const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".vault-token",
    ".password-store",
    ".pki",
    ".mozilla",
    ".thunderbird",
    ".terraform.d",
    ".Xauthority",
    ".bash_history",
    ".zsh_history",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/BraveSoftware",
    ".config/containers/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/google-chrome",
    ".config/chromium",
    ".config/microsoft-edge",
    ".config/mozilla",
    ".config/op",
    ".config/opera",
    ".config/rclone",
    ".config/vivaldi",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/state/abilitykit",
    // Flatpak's and Snap's apps keep their profiles here.
    ".var/app",
    "snap/brave",
    "snap/chromium",
    "snap/firefox",
    "snap/thunderbird",
];

/// Where containers and services receive secrets.
pub const RUNTIME_SECRETS: &[&str] = &["/run/secrets", "/run/credentials"];

/// Hidden from commands, besides the user's own home and the temporary directories.
pub const HIDDEN_DIRECTORIES: &[&str] =
    &["/home", "/root", "/mnt", "/media", "/run/media", "/run/user", "/var/mail"];

/// Below a home directory: what version managers and test tools install. Commands can read these.
pub const TOOLCHAINS: &[&str] = &[
    ".asdf",
    ".cache/Cypress",
    ".cache/ms-playwright",
    ".cache/puppeteer",
    ".fnm",
    ".local/lib",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/uv/python",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman/candidates",
    ".volta",
];

/// At a project's root: what editors, shells and assistants run without being asked.
pub const PROTECTED_NAMES: &[&str] =
    &[".claude", ".codex", ".cursor", ".envrc", ".gemini", ".idea", ".mcp.json", ".vscode"];

/// What root can read by owning it, even without capabilities.
pub const ROOT_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssl/private",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/NetworkManager/system-connections",
    "/var/lib/abilitykit",
];

/// What any program needs to read. The last three are where `/etc/resolv.conf` may lead.
pub const SYSTEM_READABLE: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/proc",
    "/sys",
    "/nix/store",
    "/run/systemd/resolve",
    "/run/NetworkManager",
    "/run/resolvconf",
];

const SYSTEM_TREES: &[&str] = &[
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix",
    "/proc",
    "/run",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/var/cache",
    "/var/lib",
    "/var/log",
    "/var/spool",
];
/// Projects live inside these, although they are in a system tree.
const PROJECT_TREES: &[&str] = &["/dev/shm", "/run/media", "/usr/src", "/usr/local/src"];
/// Projects live inside these, but none is one.
const SYSTEM_DIRECTORIES: &[&str] =
    &["/", "/home", "/media", "/mnt", "/opt", "/root", "/srv", "/tmp", "/var", "/var/tmp"];

/// Such a directory is never a project, so being a command's `workDir` does not make it writable.
pub fn is_system_or_home_directory(path: &Path, homes: &[PathBuf]) -> bool {
    let is_inside = |directory: &Path| path.starts_with(directory) && path != directory;
    let holds_projects = PROJECT_TREES.iter().any(|directory| is_inside(directory.as_ref()))
        || homes.iter().any(|home| is_real_home(home) && is_inside(home));
    homes.iter().any(|home| home.starts_with(path))
        || SYSTEM_DIRECTORIES.iter().any(|directory| path == Path::new(directory))
        || (is_in_system_tree(path) && !holds_projects)
}

/// Service accounts have homes such as `/`, `/tmp` and `/usr/sbin`, which are not their own.
pub fn is_real_home(home: &Path) -> bool {
    let is_shared =
        home != Path::new("/root") && SYSTEM_DIRECTORIES.iter().any(|directory| home == Path::new(directory));
    !is_shared && (home.starts_with("/var") || !is_in_system_tree(home))
}

fn is_in_system_tree(path: &Path) -> bool {
    SYSTEM_TREES.iter().any(|tree| path.starts_with(tree))
}

/// Writing it gives nothing. Listed in a ceiling, it keeps `workDir` from adding a writable tree.
pub const EMPTY_WRITE_LIST_SENTINEL: &str = "/dev/null";
