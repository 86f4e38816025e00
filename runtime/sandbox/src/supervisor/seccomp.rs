//! The seccomp filter. It is written as BPF because `seccompiler` has no user notification, and `libseccomp`
//! needs a C library.

use std::os::fd::AsRawFd;

use abilitykit::model::policy::{Level, Network};
use abilitykit::wire::discovery::CONFINED_PROTOCOL;
use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long,
};

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use crate::{GuardRules, SandboxSpec};

type Code = Vec<libc::sock_filter>;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;
#[cfg(target_arch = "riscv64")]
const AUDIT_ARCH: u32 = 0xc000_00f3;

/// x86-64 has a second set of numbers from here up, which would bypass every rule.
const X32_SYSCALLS: u32 = 0x4000_0000;
const SOCKET_TYPE_MASK: u32 = 0xf;

/// Calls that bypass the other rules, or that everyday tools do not need. ENOSYS makes a program
/// fall back: from `clone3`, whose flags a filter cannot see, to `clone`.
const ENOSYS_SYSCALLS: &[c_long] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_clone3,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_setns,
    libc::SYS_syslog,
    // The interceptor would perform calls without the rules that a job adds for itself.
    libc::SYS_landlock_create_ruleset,
    // Callers fall back to `setxattr`, which is intercepted.
    SYS_SETXATTRAT,
];

/// Without an IPC namespace these reach the memory and queues of outside processes.
const SHARED_IPC_SYSCALLS: &[c_long] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

/// Not in `libc` for every architecture.
pub const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
#[cfg(target_arch = "x86_64")]
pub const SYS_RENAMEAT: c_long = libc::SYS_renameat;
#[cfg(target_arch = "aarch64")]
pub const SYS_RENAMEAT: c_long = 38;

/// With these a job could give an outside socket the name of one that it is binding.
const NAMING_SYSCALLS: &[c_long] = &[
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_symlinkat,
    #[cfg(not(target_arch = "riscv64"))]
    SYS_RENAMEAT,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_symlink,
];

const MODE_SYSCALLS: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
];

/// The other calls that change files by path, apart from `open`.
const WRITING_SYSCALLS: &[c_long] = &[
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_unlinkat,
    libc::SYS_truncate,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mknod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
];

/// Each with the index of its flags.
const OPEN_SYSCALLS: &[(c_long, usize)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

const SCHEDULER_SYSCALLS: &[c_long] = &[
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setscheduler,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setattr,
];
const IOPRIO_WHO_PROCESS: u32 = 1;

/// The first argument of each is the receiver.
pub const SIGNAL_SYSCALLS: &[c_long] = &[
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];
/// These select the receiver of `SIGIO` through a pointer, which the filter cannot follow.
const F_SETOWN_EX: u32 = 15;
const SET_OWNER_IOCTLS: [u32; 2] = [0x8901, 0x8902];

/// Whether the interceptor can take a job's socket. Docker's default seccomp profile forbids that.
pub fn can_copy_descriptors() -> bool {
    let pidfd = pidfd_open(getpid(), PidfdFlags::empty());
    pidfd.and_then(|pidfd| pidfd_getfd(&pidfd, pidfd.as_raw_fd(), PidfdGetfdFlags::empty())).is_ok()
}

pub fn build_filter(spec: &SandboxSpec) -> Code {
    let has_unix_sockets = can_copy_descriptors();
    let refuse_user_namespace = || {
        [load_argument(0), match_test(BPF_JSET, libc::CLONE_NEWUSER as u32, fail(libc::EPERM)), allow()]
            .concat()
    };
    let filters_signals = spec.level == Level::Basic && !super::landlock::restricts_signals(spec);
    let refuse_requests: Code = [libc::TIOCSTI as u32, libc::TIOCLINUX as u32]
        .into_iter()
        .chain(SET_OWNER_IOCTLS.into_iter().filter(|_| filters_signals))
        .flat_map(|request| match_value(request, fail(libc::EPERM)))
        .collect();
    // Setting another process's limits needs only the same uid, and can kill it.
    let own_limits_only = [
        load_argument(0),
        match_value(0, allow()),
        load_argument(2),
        match_value(0, [load_high_half(2), match_value(0, allow())].concat()),
    ];
    // The interceptor could not read the arguments of a process that is not dumpable.
    let stay_dumpable = [load_argument(0), match_value(libc::PR_SET_DUMPABLE as u32, fail(0)), allow()];
    [
        load_word(std::mem::offset_of!(libc::seccomp_data, arch)),
        vec![emit_jump(BPF_JEQ, AUDIT_ARCH, 1, 0)],
        emit_return(libc::SECCOMP_RET_KILL_PROCESS),
        load_word(std::mem::offset_of!(libc::seccomp_data, nr)),
        match_test(BPF_JGE, X32_SYSCALLS, fail(libc::ENOSYS)),
        spec.guard.as_ref().map(guard_files).unwrap_or_default(),
        match_call(libc::SYS_ioctl, [load_argument(1), refuse_requests, allow()].concat()),
        match_call(libc::SYS_clone, refuse_user_namespace()),
        match_call(libc::SYS_unshare, refuse_user_namespace()),
        match_call(libc::SYS_prlimit64, [own_limits_only.concat(), fail(libc::EPERM)].concat()),
        match_call(libc::SYS_prctl, stay_dumpable.concat()),
        match_call(libc::SYS_socket, restrict_sockets(spec, has_unix_sockets)),
        match_call(
            libc::SYS_socketpair,
            [
                load_argument(0),
                match_value(libc::AF_UNIX as u32, allow_connected_types()),
                fail(libc::EACCES),
            ]
            .concat(),
        ),
        if has_unix_sockets {
            match_calls(&[libc::SYS_bind, libc::SYS_connect], intercept())
        } else {
            Code::new()
        },
        if filters_host_network(spec) { restrict_host_network() } else { Code::new() },
        match_calls(NAMING_SYSCALLS, intercept()),
        if spec.level == Level::Basic { replace_namespaces() } else { Code::new() },
        if filters_signals { restrict_signals() } else { Code::new() },
        match_calls(ENOSYS_SYSCALLS, fail(libc::ENOSYS)),
        allow(),
    ]
    .concat()
}

fn guard_files(guard: &GuardRules) -> Code {
    let write_flags = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;
    let guard_open = |(number, flags_index): &(c_long, usize)| {
        let read_verdict = if guard.hides_paths() { intercept() } else { allow() };
        let by_flags = [
            match_test(BPF_JSET, libc::O_PATH as u32, allow()),
            match_test(BPF_JSET, write_flags, intercept()),
        ];
        match_call(*number, [load_argument(*flags_index), by_flags.concat(), read_verdict].concat())
    };
    [
        OPEN_SYSCALLS.iter().flat_map(guard_open).collect(),
        // The filter cannot see its flags, so only the supervisor's interceptor thread, which has none, uses it.
        match_call(libc::SYS_openat2, fail(libc::ENOSYS)),
        match_calls(&[WRITING_SYSCALLS, MODE_SYSCALLS].concat(), intercept()),
    ]
    .concat()
}

/// At level `basic`, restricts what would otherwise reach outside files and processes.
fn replace_namespaces() -> Code {
    let own_tree_only = |pid_index| [load_argument(pid_index), match_value(0, allow()), intercept()].concat();
    let one_process_only =
        |which| [load_argument(0), match_value(which, own_tree_only(1)), fail(libc::EPERM)].concat();
    [
        match_calls(SHARED_IPC_SYSCALLS, fail(libc::ENOSYS)),
        match_calls(MODE_SYSCALLS, intercept()),
        match_calls(SCHEDULER_SYSCALLS, own_tree_only(0)),
        match_call(libc::SYS_setpriority, one_process_only(libc::PRIO_PROCESS as _)),
        match_call(libc::SYS_ioprio_set, one_process_only(IOPRIO_WHO_PROCESS)),
    ]
    .concat()
}

fn restrict_signals() -> Code {
    let by_command = [
        load_argument(1),
        match_value(libc::F_SETOWN as u32, intercept()),
        match_value(F_SETOWN_EX, fail(libc::EPERM)),
        allow(),
    ];
    [
        match_calls(SIGNAL_SYSCALLS, intercept()),
        match_call(libc::SYS_fcntl, by_command.concat()),
        // Another thread could replace the descriptor after a check. Callers fall back to `kill`.
        match_call(libc::SYS_pidfd_send_signal, fail(libc::ENOSYS)),
    ]
    .concat()
}

/// Without a network namespace, only the interceptor stands between an IP socket and the host's network.
fn filters_host_network(spec: &SandboxSpec) -> bool {
    spec.level == Level::Basic && spec.network == Network::Filtered
}

fn restrict_host_network() -> Code {
    // This flag connects without `connect`. The error is that of a kernel with Fast Open disabled.
    let refuse_fast_open = |flags_index| {
        [
            load_argument(flags_index),
            match_test(BPF_JSET, libc::MSG_FASTOPEN as u32, fail(libc::EOPNOTSUPP)),
            allow(),
        ]
        .concat()
    };
    [
        match_call(libc::SYS_listen, intercept()),
        match_call(libc::SYS_sendmsg, refuse_fast_open(2)),
        match_calls(&[libc::SYS_sendto, libc::SYS_sendmmsg], refuse_fast_open(3)),
    ]
    .concat()
}

fn allow_tcp_only() -> Code {
    let by_protocol =
        [load_argument(2), match_value(0, allow()), match_value(libc::IPPROTO_TCP as u32, allow())];
    [
        load_argument(1),
        vec![emit_statement(BPF_ALU | BPF_AND | BPF_K, SOCKET_TYPE_MASK)],
        match_value(libc::SOCK_STREAM as u32, by_protocol.concat()),
        fail(libc::EACCES),
    ]
    .concat()
}

fn restrict_sockets(spec: &SandboxSpec, has_unix_sockets: bool) -> Code {
    let unix = [
        load_argument(2),
        match_value(CONFINED_PROTOCOL, intercept()),
        if has_unix_sockets { allow_connected_types() } else { fail(libc::EACCES) },
    ];
    let ip_verdict = if filters_host_network(spec) { allow_tcp_only } else { allow };
    let internet = [
        match_value(libc::AF_INET as u32, ip_verdict()),
        match_value(libc::AF_INET6 as u32, ip_verdict()),
        // Name lookup lists the machine's addresses this way.
        match_value(
            libc::AF_NETLINK as u32,
            [load_argument(2), match_value(libc::NETLINK_ROUTE as u32, allow())].concat(),
        ),
    ];
    [
        load_argument(0),
        match_value(libc::AF_UNIX as u32, unix.concat()),
        if spec.network == Network::None { Code::new() } else { internet.concat() },
        fail(libc::EACCES),
    ]
    .concat()
}

/// A datagram socket could send to any address, without `connect`.
fn allow_connected_types() -> Code {
    [
        load_argument(1),
        vec![emit_statement(BPF_ALU | BPF_AND | BPF_K, SOCKET_TYPE_MASK)],
        match_value(libc::SOCK_STREAM as u32, allow()),
        match_value(libc::SOCK_SEQPACKET as u32, allow()),
        fail(libc::EACCES),
    ]
    .concat()
}

/// `body` must end in a verdict.
fn match_calls(numbers: &[c_long], body: Code) -> Code {
    let last = numbers.len() - 1;
    let test = |(index, number): (usize, &c_long)| {
        emit_jump(
            BPF_JEQ,
            *number as u32,
            (last - index) as u8,
            if index == last { body.len() as u8 } else { 0 },
        )
    };
    [numbers.iter().enumerate().map(test).collect(), body].concat()
}

fn intercept() -> Code {
    emit_return(libc::SECCOMP_RET_USER_NOTIF)
}

fn emit_statement(code: u32, k: u32) -> libc::sock_filter {
    libc::sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn emit_jump(test: u32, k: u32, jt: u8, jf: u8) -> libc::sock_filter {
    libc::sock_filter { jt, jf, ..emit_statement(BPF_JMP | test | BPF_K, k) }
}

fn load_word(offset: usize) -> Code {
    vec![emit_statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)]
}

/// The low half, which is all that the kernel looks at in an `int`.
fn load_argument(index: usize) -> Code {
    const { assert!(cfg!(target_endian = "little")) };
    load_word(std::mem::offset_of!(libc::seccomp_data, args) + 8 * index)
}

fn load_high_half(index: usize) -> Code {
    load_word(std::mem::offset_of!(libc::seccomp_data, args) + 8 * index + 4)
}

/// Runs `body` if the loaded value passes the test, and skips it otherwise.
fn match_test(test: u32, k: u32, body: Code) -> Code {
    let length = body.len().try_into().expect("a rule is shorter than the longest jump");
    [vec![emit_jump(test, k, 0, length)], body].concat()
}

fn match_value(k: u32, body: Code) -> Code {
    match_test(BPF_JEQ, k, body)
}

/// `body` must end in a verdict.
fn match_call(number: c_long, body: Code) -> Code {
    match_value(number as u32, body)
}

fn emit_return(verdict: u32) -> Code {
    vec![emit_statement(BPF_RET | BPF_K, verdict)]
}

fn allow() -> Code {
    emit_return(libc::SECCOMP_RET_ALLOW)
}

fn fail(errno: i32) -> Code {
    emit_return(libc::SECCOMP_RET_ERRNO | errno as u32)
}
