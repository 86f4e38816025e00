//! IPC objects belong to a sandbox's namespace and not to a process, so they outlive the job that made them.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};

/// Each has a line of headings, and one for each object in the namespace of whoever opened it.
const SYSTEM_V_TABLES: [&str; 3] = ["/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg"];

/// What cannot be opened here is what the kernel was built without.
#[derive(Default)]
pub struct IpcObjectMonitor {
    tables: Vec<File>,
    /// The directory of POSIX message queues, and its size when empty.
    queues: Option<(File, u64)>,
}

impl IpcObjectMonitor {
    /// Call it before the specification applies, which may hide `/proc` and forbids mounts.
    pub fn new() -> IpcObjectMonitor {
        let open_queues = || {
            let context = mount::fsopen("mqueue", FsOpenFlags::FSOPEN_CLOEXEC).ok()?;
            mount::fsconfig_create(&context).ok()?;
            let root = mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty());
            let directory = File::from(root.ok()?);
            let size = directory.metadata().ok()?.len();
            Some((directory, size))
        };
        IpcObjectMonitor {
            tables: SYSTEM_V_TABLES.into_iter().flat_map(File::open).collect(),
            queues: open_queues(),
        }
    }

    pub fn queue_directory(&self) -> Option<BorrowedFd<'_>> {
        self.queues.as_ref().map(|(directory, _)| directory.as_fd())
    }

    pub fn has_objects(&self) -> bool {
        let has_rows = |table: &File| {
            let mut text = [0; 1024];
            let length = table.read_at(&mut text, 0).unwrap_or(0);
            text[..length].trim_ascii_end().contains(&b'\n')
        };
        let has_grown = |(directory, empty): &(File, u64)| {
            directory.metadata().is_ok_and(|status| status.len() != *empty)
        };
        self.tables.iter().any(has_rows) || self.queues.as_ref().is_some_and(has_grown)
    }
}
