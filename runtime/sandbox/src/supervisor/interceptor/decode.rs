//! Turns a system call's number and registers into the operation that it stands for.

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, XattrFlags};

use super::listener::Call;
use crate::supervisor::seccomp::SIGNAL_SYSCALLS;

/// A path argument that has not been read from the caller's memory yet.
#[derive(Clone, Copy)]
pub struct PathArgument {
    pub directory_fd: i32,
    /// Absent if the call acts on `directory_fd` itself.
    pub address: Option<u64>,
}

pub struct AttributeArguments {
    pub name_address: u64,
    pub value_address: u64,
    pub value_length: usize,
    pub flags: XattrFlags,
}

pub enum FileOperation {
    Open { path: PathArgument, flags: OFlags, mode: Mode },
    Truncate { path: PathArgument, length: u64 },
    ChangeMode { path: PathArgument, mode: Mode, flags: AtFlags },
    SetAttribute { path: PathArgument, flags: AtFlags, attribute: AttributeArguments },
    MakeDirectory { path: PathArgument, mode: Mode },
    MakeNode { path: PathArgument, raw_mode: u32, device: u64 },
    Symlink { target_address: u64, path: PathArgument },
    Link { source: PathArgument, destination: PathArgument, flags: AtFlags },
    Rename { source: PathArgument, destination: PathArgument, flags: RenameFlags },
    Unlink { path: PathArgument, flags: AtFlags },
}

pub enum Operation {
    File(FileOperation),
    /// `socket` with the broker's protocol number.
    ConnectToBroker,
    Bind(SocketArguments),
    Connect(SocketArguments),
    Listen {
        fd: i32,
        backlog: i32,
    },
    /// Changes the priority or the affinity of this thread.
    Schedule {
        thread_id: i32,
    },
    /// Sends a signal, or selects the receiver of `SIGIO`. `target` is as the first argument of `kill`.
    Signal {
        target: i32,
    },
}

#[derive(Clone, Copy)]
pub struct SocketArguments {
    pub fd: i32,
    pub address: u64,
    pub address_length: u32,
}

pub fn decode_call(call: &Call) -> Option<Operation> {
    let [first, second, third, ..] = call.arguments;
    let socket = SocketArguments { fd: first as i32, address: second, address_length: third as u32 };
    Some(match call.number {
        libc::SYS_socket => Operation::ConnectToBroker,
        libc::SYS_bind => Operation::Bind(socket),
        libc::SYS_connect => Operation::Connect(socket),
        libc::SYS_listen => Operation::Listen { fd: first as i32, backlog: second as i32 },
        libc::SYS_setpriority | libc::SYS_ioprio_set => Operation::Schedule { thread_id: second as i32 },
        libc::SYS_sched_setaffinity
        | libc::SYS_sched_setscheduler
        | libc::SYS_sched_setparam
        | libc::SYS_sched_setattr => Operation::Schedule { thread_id: first as i32 },
        libc::SYS_fcntl => Operation::Signal { target: third as i32 },
        number if SIGNAL_SYSCALLS.contains(&number) => Operation::Signal { target: first as i32 },
        _ => Operation::File(decode_file_call(call)?),
    })
}

fn decode_file_call(call: &Call) -> Option<FileOperation> {
    use FileOperation::*;
    let word = |index: usize| call.arguments[index] as u32;
    let at = |index: usize| PathArgument {
        directory_fd: word(index) as i32,
        address: Some(call.arguments[index + 1]),
    };
    let in_cwd =
        |index: usize| PathArgument { directory_fd: libc::AT_FDCWD, address: Some(call.arguments[index]) };
    let mode = |index| Mode::from_raw_mode(word(index) & 0o7777);
    let open_flags = |index| OFlags::from_bits_retain(word(index));
    let at_flags = |index| AtFlags::from_bits_retain(word(index));
    let descriptor = PathArgument { directory_fd: word(0) as i32, address: None };
    let attribute = AttributeArguments {
        name_address: call.arguments[1],
        value_address: call.arguments[2],
        value_length: call.arguments[3] as usize,
        flags: XattrFlags::from_bits_retain(word(4)),
    };
    Some(match call.number {
        libc::SYS_setxattr => SetAttribute { path: in_cwd(0), flags: AtFlags::empty(), attribute },
        libc::SYS_lsetxattr => SetAttribute { path: in_cwd(0), flags: AtFlags::SYMLINK_NOFOLLOW, attribute },
        libc::SYS_fsetxattr => SetAttribute { path: descriptor, flags: AtFlags::EMPTY_PATH, attribute },
        libc::SYS_openat => Open { path: at(0), flags: open_flags(2), mode: mode(3) },
        libc::SYS_truncate => Truncate { path: in_cwd(0), length: call.arguments[1] },
        libc::SYS_fchmod => ChangeMode { path: descriptor, mode: mode(1), flags: AtFlags::EMPTY_PATH },
        libc::SYS_fchmodat => ChangeMode { path: at(0), mode: mode(2), flags: AtFlags::empty() },
        crate::supervisor::seccomp::SYS_FCHMODAT2 => {
            ChangeMode { path: at(0), mode: mode(2), flags: at_flags(3) }
        }
        libc::SYS_mkdirat => MakeDirectory { path: at(0), mode: mode(2) },
        libc::SYS_mknodat => MakeNode { path: at(0), raw_mode: word(2), device: word(3).into() },
        libc::SYS_symlinkat => Symlink { target_address: call.arguments[0], path: at(1) },
        libc::SYS_linkat => Link { source: at(0), destination: at(2), flags: at_flags(4) },
        libc::SYS_renameat2 => {
            Rename { source: at(0), destination: at(2), flags: RenameFlags::from_bits_retain(word(4)) }
        }
        libc::SYS_unlinkat => Unlink { path: at(0), flags: at_flags(2) },
        #[cfg(not(target_arch = "riscv64"))]
        crate::supervisor::seccomp::SYS_RENAMEAT => {
            Rename { source: at(0), destination: at(2), flags: RenameFlags::empty() }
        }
        #[cfg(target_arch = "x86_64")]
        number => match number {
            libc::SYS_open => Open { path: in_cwd(0), flags: open_flags(1), mode: mode(2) },
            libc::SYS_creat => Open {
                path: in_cwd(0),
                flags: OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC,
                mode: mode(1),
            },
            libc::SYS_chmod => ChangeMode { path: in_cwd(0), mode: mode(1), flags: AtFlags::empty() },
            libc::SYS_mkdir => MakeDirectory { path: in_cwd(0), mode: mode(1) },
            libc::SYS_mknod => MakeNode { path: in_cwd(0), raw_mode: word(1), device: word(2).into() },
            libc::SYS_symlink => Symlink { target_address: call.arguments[0], path: in_cwd(1) },
            libc::SYS_link => Link { source: in_cwd(0), destination: in_cwd(1), flags: AtFlags::empty() },
            libc::SYS_rename => {
                Rename { source: in_cwd(0), destination: in_cwd(1), flags: RenameFlags::empty() }
            }
            libc::SYS_unlink => Unlink { path: in_cwd(0), flags: AtFlags::empty() },
            libc::SYS_rmdir => Unlink { path: in_cwd(0), flags: AtFlags::REMOVEDIR },
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    })
}
