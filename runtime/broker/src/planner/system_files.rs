//! The system's files that tools would misread in a user namespace, and what replaces them.

use std::path::{Path, PathBuf};

use abilitykit_sandbox::Access;

use super::builder::SandboxSpecBuilder;
use super::project::read_file;
use crate::process;

const PASSWD: &str = "/etc/passwd";
const SSH_CONFIG: &str = "/etc/ssh/ssh_config";

pub fn replace_system_files(builder: &mut SandboxSpecBuilder, home: &str) {
    let (uid, gid) = match &builder.spec.user {
        Some(user) => (user.uid, user.gid),
        None => (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()),
    };
    // A name service answers over a Unix socket outside the sandbox.
    replace_file(builder, PASSWD.as_ref(), |text| {
        let is_listed = text.lines().any(|line| line.split(':').nth(2) == Some(&uid.to_string()));
        let name = (!is_listed && !home.contains([':', '\n'])).then(|| process::find_user(uid))??.name;
        Some(format!("{name}:x:{uid}:{gid}::{home}:/bin/sh\n{text}"))
    });
    // Root is not mapped, and ssh refuses a configuration file that neither root nor the user owns.
    if uid != 0 {
        let included =
            Path::new(SSH_CONFIG).with_added_extension("d").read_dir().into_iter().flatten().flatten();
        for path in included.map(|entry| entry.path()).chain([PathBuf::from(SSH_CONFIG)]) {
            replace_file(builder, &path, Some);
        }
    }
}

fn replace_file(
    builder: &mut SandboxSpecBuilder,
    path: &Path,
    convert: impl FnOnce(String) -> Option<String>,
) {
    let text = read_file(builder, path).and_then(|content| String::from_utf8(content).ok());
    let target =
        builder.find_existing(path).filter(|target| builder.spec.get_access(&target.path) == Access::Read);
    builder.spec.replaced_files.extend(target.map(|target| target.path).zip(text.and_then(convert)));
}
