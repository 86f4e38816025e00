//! The facts about this process that `@ohos.process` reports.

use rustix::process;
use rustix::time::{ClockId, clock_gettime};
use serde_json::json;

/// As JSON; mirrors `ProcessInfo` in `kits/lazy/process.ts`.
pub fn get_process_info() -> String {
    let read_clock_ms = |clock| {
        let time = clock_gettime(clock);
        time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
    };
    let info = json!({
        "pid": std::process::id(),
        "ppid": process::Pid::as_raw(process::getppid()),
        "uid": process::getuid().as_raw(),
        "euid": process::geteuid().as_raw(),
        "gid": process::getgid().as_raw(),
        "egid": process::getegid().as_raw(),
        "is64Bit": usize::BITS == 64,
        "uptimeMs": read_clock_ms(ClockId::Boottime),
        "cpuTimeMs": read_clock_ms(ClockId::ProcessCPUTime),
        "directory": std::env::current_dir().unwrap_or_default().to_string_lossy(),
    });
    info.to_string()
}

pub fn get_variable(name: String) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
