//! Finds out from `/proc` whether a command is blocked on its stdin.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Stat, makedev, stat};

/// A program that reads its stdin has it among the first descriptors that it waits for.
const MAX_INSPECTED_FDS: u64 = 256;
const POLL_FD_BYTES: usize = size_of::<libc::pollfd>();

/// False also if the kernel does not let this process inspect the reader.
pub fn is_any_process_reading(stdin: &Stat) -> bool {
    // After `read </dev/tty`, only stderr shows which terminal a process belongs to.
    let owners = list_numbered_entries("/proc".as_ref()).filter(|process| {
        ["fd/0", "fd/2"].iter().flat_map(|fd| stat(process.join(fd))).any(|file| is_same_file(&file, stdin))
    });
    owners.flat_map(|process| list_numbered_entries(&process.join("task"))).any(|thread| {
        let mut files = list_awaited_fds(&thread)
            .into_iter()
            .flatten()
            .flat_map(|fd| stat(thread.join(format!("fd/{fd}"))));
        files.any(|file| is_same_file(&file, stdin) || is_controlling_terminal(&file))
    })
}

fn list_numbered_entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit()).map(|entry| entry.path())
}

fn is_same_file(left: &Stat, right: &Stat) -> bool {
    (left.st_dev, left.st_ino) == (right.st_dev, right.st_ino)
}

/// Password prompts read `/dev/tty`.
fn is_controlling_terminal(file: &Stat) -> bool {
    FileType::from_raw_mode(file.st_mode) == FileType::CharacterDevice && file.st_rdev == makedev(5, 0)
}

/// The descriptors whose input would end the system call in which `thread` is blocked.
fn list_awaited_fds(thread: &Path) -> Option<Vec<u64>> {
    let description = fs::read_to_string(thread.join("syscall")).ok()?;
    let mut fields = description.split(' ');
    let number: libc::c_long = fields.next()?.parse().ok()?;
    let mut parse_argument = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    let (first, second) = (parse_argument()?, parse_argument()?);
    match number {
        libc::SYS_read | libc::SYS_readv | libc::SYS_splice => Some(vec![first]),
        libc::SYS_ppoll => list_poll_fds(thread, first, second),
        libc::SYS_pselect6 => list_select_fds(thread, second, first),
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => list_epoll_fds(thread, first),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => list_poll_fds(thread, first, second),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => list_select_fds(thread, second, first),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => list_epoll_fds(thread, first),
        _ => None,
    }
}

fn list_poll_fds(thread: &Path, address: u64, fd_count: u64) -> Option<Vec<u64>> {
    let bytes = read_memory(thread, address, fd_count.min(MAX_INSPECTED_FDS) as usize * POLL_FD_BYTES)?;
    let select_readable = |&[a, b, c, d, e, f, ..]: &[u8; POLL_FD_BYTES]| {
        let (fd, events) = (u32::from_ne_bytes([a, b, c, d]), i16::from_ne_bytes([e, f]));
        (events & libc::POLLIN != 0).then_some(u64::from(fd))
    };
    Some(bytes.as_chunks::<POLL_FD_BYTES>().0.iter().filter_map(select_readable).collect())
}

fn list_select_fds(thread: &Path, read_set_address: u64, fd_count: u64) -> Option<Vec<u64>> {
    let fd_count = fd_count.min(MAX_INSPECTED_FDS);
    let bytes = read_memory(thread, read_set_address, fd_count.div_ceil(64) as usize * size_of::<u64>())?;
    let (words, _) = bytes.as_chunks::<8>();
    Some(
        (0..fd_count)
            .filter(|fd| (u64::from_ne_bytes(words[*fd as usize / 64]) >> (fd % 64)) & 1 == 1)
            .collect(),
    )
}

fn list_epoll_fds(thread: &Path, epoll_fd: u64) -> Option<Vec<u64>> {
    let select_readable = |line: &str| {
        let ["tfd:", fd, "events:", events, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_readable = u32::from_str_radix(events, 16).ok()? & libc::EPOLLIN as u32 != 0;
        fd.parse::<u64>().ok().filter(|_| is_readable)
    };
    let info = fs::read_to_string(thread.join(format!("fdinfo/{epoll_fd}"))).ok()?;
    Some(info.lines().filter_map(select_readable).collect())
}

fn read_memory(thread: &Path, address: u64, byte_count: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; byte_count];
    File::open(thread.join("mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
    Some(bytes)
}
