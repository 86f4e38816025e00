//! The files that skills have shared with their callers.

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};

use abilitykit::model::{Code, Error, OrInternal, Result};
use rustc_hash::FxHashMap;
use rustix::fs::{OFlags, fcntl_getfl};

use crate::identity::QuotaKey;
use crate::quota::Charge;

/// For each caller. Beyond it the oldest file is evicted.
const MAX_SHARED_FILES: usize = 256;

/// A command's files belong to the caller that started it, which can open them after the command has exited.
#[derive(Default)]
pub struct SharedFiles(FxHashMap<QuotaKey, VecDeque<SharedFile>>);

struct SharedFile {
    uri: String,
    file: File,
    _charge: Charge,
}

impl SharedFiles {
    pub fn add_file(
        &mut self,
        caller: QuotaKey,
        uri: String,
        fd: Option<OwnedFd>,
        charge: Charge,
    ) -> Result<()> {
        // A host can get an O_PATH descriptor for a file that its sandbox does not let it open.
        let is_open_regular_file = |file: &File| {
            file.metadata().is_ok_and(|metadata| metadata.is_file())
                && fcntl_getfl(file).is_ok_and(|flags| !flags.contains(OFlags::PATH))
        };
        let Some(file) = fd.map(File::from).filter(is_open_regular_file) else {
            return Err(Error::invalid("only a regular file can be shared"));
        };
        let files = self.0.entry(caller).or_default();
        files.retain(|shared| shared.uri != uri);
        files.drain(..(files.len() + 1).saturating_sub(MAX_SHARED_FILES));
        files.push_back(SharedFile { uri, file, _charge: charge });
        Ok(())
    }

    /// Reopens the file in the host's access mode, so that each descriptor has its own offset.
    pub fn open_file(&self, caller: &QuotaKey, uri: &str) -> Result<OwnedFd> {
        let Some(shared) = self.0.get(caller).into_iter().flatten().find(|shared| shared.uri == uri) else {
            return Err(
                Code::PermissionDenied.with_detail(format!("no skill has shared {uri} with this caller"))
            );
        };
        let access_mode = fcntl_getfl(&shared.file).or_internal("open the file")? & OFlags::RWMODE;
        let path = format!("/proc/self/fd/{}", shared.file.as_raw_fd());
        rustix::fs::open(path, access_mode | OFlags::CLOEXEC | OFlags::NONBLOCK, rustix::fs::Mode::empty())
            .or_internal("open the file")
    }

    pub fn remove_caller(&mut self, caller: &QuotaKey) {
        self.0.remove(caller);
    }
}
