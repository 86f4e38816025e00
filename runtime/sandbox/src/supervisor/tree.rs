//! The descendants of this process, as `/proc` shows them.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::{Duration, Instant};

use abilitykit::model::policy::Limits;
use abilitykit::wire::poll_readiness;
use procfs::process::{Process, Stat};
use rustix::event::PollFlags;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, WaitOptions, test_kill_process};

use super::sys;

/// For a process that an unconfined command has started as another user, as with `sudo`.
const KILL_TIMEOUT: Duration = Duration::from_secs(1);
const MIN_KILL_INTERVAL: Duration = Duration::from_micros(200);
const MAX_KILL_INTERVAL: Duration = Duration::from_millis(10);
/// `__WALL`: also children that were cloned without an exit signal.
pub const ALL_CHILDREN: WaitOptions = WaitOptions::from_bits_retain(libc::__WALL as u32);

fn read_stat(pid: i32) -> Option<Stat> {
    procfs::FromRead::from_file(format!("/proc/{pid}/stat")).ok()
}

fn get_own_pid() -> i32 {
    process::getpid().as_raw_pid()
}

pub fn list_descendants() -> Vec<Stat> {
    let mut children: HashMap<i32, Vec<Stat>> = HashMap::new();
    let pids = std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for process in pids.filter_map(read_stat) {
        children.entry(process.ppid).or_default().push(process);
    }
    let mut descendants = children.remove(&get_own_pid()).unwrap_or_default();
    let mut index = 0;
    while let Some(process) = descendants.get(index) {
        descendants.extend(children.remove(&process.pid).unwrap_or_default());
        index += 1;
    }
    descendants
}

pub fn is_descendant(thread_id: i32) -> bool {
    std::iter::successors(read_stat(thread_id), |process| read_stat(process.ppid))
        .any(|process| process.ppid == get_own_pid())
}

/// Does for `kill(target)` by `sender` what Landlock does from ABI 6 on: only descendants may receive it.
pub fn check_signal_target(target: i32, sender: i32) -> Result<(), Errno> {
    let is_allowed = match target {
        1.. => is_descendant(read_stat(target).ok_or(Errno::SRCH)?.pid),
        -1 => false,
        _ => {
            let group =
                if target == 0 { read_stat(sender).ok_or(Errno::SRCH)?.pgrp } else { target.wrapping_neg() };
            process::test_kill_process_group(Pid::from_raw(group.max(0)).ok_or(Errno::SRCH)?)?;
            // A group lies in one session, and the only other processes in a job's sessions are in this group.
            group != process::getpgrp().as_raw_pid()
                && list_descendants().iter().any(|process| process.pgrp == group)
        }
    };
    if is_allowed { Ok(()) } else { Err(Errno::PERM) }
}

/// The foreground process group of the terminal of `pid`.
pub fn find_foreground_group(pid: i32) -> Option<i32> {
    Some(read_stat(pid)?.tpgid).filter(|group| *group > 1)
}

/// Whether a thread is runnable or waiting for a disk, or the process has all its input and has yet to exit.
pub fn is_working(process: &Stat) -> bool {
    let threads =
        Process::new(process.pid).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    threads.flat_map(|thread| thread.stat()).any(|thread| matches!(thread.state, 'R' | 'D'))
        || has_complete_input(process.pid)
}

/// Whether stdin is a pipe without writers. A shell gives a background job `/dev/null` instead.
fn has_complete_input(pid: i32) -> bool {
    let path = format!("/proc/{pid}/fd/0");
    std::fs::metadata(&path).is_ok_and(|status| status.file_type().is_fifo())
        && rustix::fs::open(&path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
            .is_ok_and(|pipe| {
                poll_readiness(&pipe, PollFlags::IN).is_ok_and(|events| events.contains(PollFlags::HUP))
            })
}

/// Without a PID namespace: kills descendants until `reap_children` says that none is left. False if some cannot
/// be signalled.
pub fn kill_descendants(mut reap_children: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    let is_unkillable = |process: &Stat| {
        Pid::from_raw(process.pid).is_some_and(|pid| test_kill_process(pid) == Err(Errno::PERM))
    };
    // A scan can miss a new process, which the next one finds.
    while !reap_children() {
        let descendants = list_descendants();
        for process in &descendants {
            // Signalling the group outruns a process that forks in a loop.
            sys::send_signal(
                if process.pgrp == process.pid { -process.pid } else { process.pid },
                libc::SIGKILL,
            );
        }
        if started.elapsed() > KILL_TIMEOUT && descendants.iter().any(is_unkillable) {
            return false;
        }
        std::thread::sleep((started.elapsed() / 4).clamp(MIN_KILL_INTERVAL, MAX_KILL_INTERVAL));
    }
    true
}

/// Returns in a child. Without a PID namespace the job would outlive a killed supervisor, so the parent stays to
/// kill it. The broker sees their socket close only after that.
pub fn fork_under_monitor() -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    let Some(supervisor) = sys::fork_process()? else { return Ok(()) };
    // The first job's pipes may have been received already. Stdin keeps the socket open.
    abilitykit::wire::close_inherited_fds(3);
    let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
    let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(supervisor), WaitOptions::empty()));
    kill_descendants(|| {
        loop {
            match process::wait(WaitOptions::NOHANG | ALL_CHILDREN) {
                Ok(Some(_)) => {}
                result => break result.is_err(),
            }
        }
    });
    std::process::exit(0)
}

/// The policy's name for the first limit that the whole tree has exceeded.
pub fn find_exceeded_limit(limits: &Limits) -> Option<&'static str> {
    let tree = list_descendants();
    let count_reaped_ticks = |process: &Stat| (process.cutime + process.cstime) as u64;
    let cpu_ticks = read_stat(get_own_pid()).as_ref().map_or(0, count_reaped_ticks)
        + tree.iter().map(|process| process.utime + process.stime + count_reaped_ticks(process)).sum::<u64>();
    [
        ("processes", limits.processes.is_some_and(|max| tree.len() > max as usize)),
        ("memoryMb", limits.memory_mb.is_some_and(|max| exceeds_memory(&tree, u64::from(max) << 20))),
        (
            "cpuSeconds",
            limits.cpu_seconds.is_some_and(|max| cpu_ticks >= u64::from(max) * procfs::ticks_per_second()),
        ),
    ]
    .into_iter()
    .find_map(|(name, is_exceeded)| is_exceeded.then_some(name))
}

fn exceeds_memory(tree: &[Stat], max_bytes: u64) -> bool {
    let get_resident_bytes = |process: &Stat| process.rss * procfs::page_size();
    let file_bytes: u64 =
        tree.iter().flat_map(list_unlinked_tmpfs_files).collect::<HashMap<_, _>>().into_values().sum();
    if file_bytes + tree.iter().map(get_resident_bytes).sum::<u64>() <= max_bytes {
        return false;
    }
    let mapped =
        tree.iter().map(|process| read_mapped_bytes(process).unwrap_or((get_resident_bytes(process), 0)));
    let (anonymous, shared) = mapped.fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
    // The open files may be the mapped ones.
    anonymous + shared.max(file_bytes) > max_bytes
}

/// Proportional anonymous and shared memory. Slow, because the kernel walks every page.
fn read_mapped_bytes(process: &Stat) -> Option<(u64, u64)> {
    let rollup = Process::new(process.pid).ok()?.smaps_rollup().ok()?.memory_map_rollup;
    let fields = &rollup.iter().next()?.extension.map;
    Some((*fields.get("Pss_Anon")?, *fields.get("Pss_Shmem")?))
}

/// The open files in memory that have no name, such as a memfd: each inode, and its size.
fn list_unlinked_tmpfs_files(process: &Stat) -> impl Iterator<Item = ((u64, u64), u64)> {
    std::fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten().flatten().filter_map(|fd| {
        let status = fd.path().metadata().ok().filter(|status| status.is_file() && status.nlink() == 0)?;
        let is_in_memory =
            rustix::fs::statfs(fd.path()).is_ok_and(|file_system| file_system.f_type == libc::TMPFS_MAGIC);
        is_in_memory.then(|| ((status.dev(), status.ino()), status.blocks() * 512))
    })
}
