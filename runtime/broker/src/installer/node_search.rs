//! Finds Node for an install that comes from the library. It runs on a worker thread.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use abilitykit::model::bundle::{Interpreter, NodeSearch};
use abilitykit::model::{OrInternal, Result};
use rustix::process::{Pid, Signal, kill_process_group};

const SEARCH_TIMEOUT: Duration = Duration::from_secs(20);

/// `None` if there is no Node. The command line does the search, because it loads Node's OpenSSL.
pub fn find_node(search: &NodeSearch, runtime_directory: &Path) -> Result<Option<Interpreter>> {
    let run_search = || {
        let (mut reader, writer) = UnixStream::pair()?;
        reader.set_read_timeout(Some(SEARCH_TIMEOUT))?;
        // The kernel reaps it, as the broker ignores SIGCHLD.
        let child = Command::new(runtime_directory.join("abilitykit"))
            .arg("find-node")
            .env_clear()
            .envs(&search.env)
            .current_dir(&search.directory)
            .stdin(Stdio::null())
            .stdout(OwnedFd::from(writer))
            .process_group(0)
            .spawn()?;
        let mut json = Vec::new();
        reader
            .read_to_end(&mut json)
            .inspect_err(|_| _ = kill_process_group(Pid::from_child(&child), Signal::KILL))?;
        std::io::Result::Ok(serde_json::from_slice(&json)?)
    };
    run_search().or_internal("get an answer from the node on PATH")
}
