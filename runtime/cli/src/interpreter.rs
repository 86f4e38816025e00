//! Finds the Node that will run an app's JavaScript, and the files that it needs to start.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use abilitykit::model::Result;
use abilitykit::model::bundle::Interpreter;

use crate::output::Output;

const NODE_PROBE_SCRIPT: &str =
    "JSON.stringify([process.execPath, process.report.getReport().sharedObjects])";
/// Node exits if it cannot read a shared OpenSSL's configuration. The rest of that directory may hold private keys.
const OPENSSL_FILES: [&str; 3] = ["openssl.cnf", "cert.pem", "certs"];
/// From `<openssl/crypto.h>`.
const OPENSSL_INFO_CONFIG_DIR: c_int = 1001;

/// Runs Node to ask it, because the `node` on PATH is often a version manager's shim.
pub fn find_node() -> Option<Interpreter> {
    let mut node = Command::new("node");
    node.args(["-p", NODE_PROBE_SCRIPT]).env_remove("NODE_OPTIONS").stdin(Stdio::null());
    let (executable, mut needs): (PathBuf, Vec<PathBuf>) =
        serde_json::from_slice(&node.output().ok()?.stdout).ok()?;
    needs.retain(|library| library.is_absolute());
    let libcrypto = needs.iter().find(|library| library.file_prefix() == Some("libcrypto".as_ref()));
    if let Some(directory) = libcrypto.and_then(|library| query_openssl_directory(library)) {
        needs.extend(OPENSSL_FILES.map(|name| directory.join(name)));
    }
    let executable = executable.canonicalize().ok()?;
    needs.push(executable.with_file_name("../lib"));
    Some(Interpreter { executable, needs })
}

pub fn print_node() -> Result<()> {
    // SAFETY: this installs no handler. The broker ignores SIGCHLD, which is inherited and makes `wait` fail.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    Output { json: true }.print_result(&find_node(), |_| String::new())
}

/// Calls OPENSSL_info(3). The `openssl` on PATH may belong to another installation.
fn query_openssl_directory(libcrypto: &Path) -> Option<PathBuf> {
    // SAFETY: the user's Node has just loaded this library, so its initializers are as trusted as that Node.
    let library = unsafe { libloading::Library::new(libcrypto) }.ok()?;
    // SAFETY: this is the documented signature of `OPENSSL_info`.
    let get_info = unsafe { library.get::<extern "C" fn(c_int) -> *const c_char>("OPENSSL_info") }.ok()?;
    let pointer = Some(get_info(OPENSSL_INFO_CONFIG_DIR)).filter(|pointer| !pointer.is_null())?;
    // SAFETY: it points to a static, NUL-terminated string in the library, which is still loaded.
    Some(OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes()).into())
}
