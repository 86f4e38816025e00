"""nono_commands.py MODE COUNT GAP_MS: times `sh -c true` under nono, and prints the samples as JSON.

MODE is `same-project`, or `new-work-dir` for a new directory and capability set in each command.
"""

import json
import os
import sys
import tempfile
import time

from nono_py import AccessMode, CapabilitySet, sandboxed_exec

SYSTEM_DIRECTORIES = [path for path in ("/bin", "/etc", "/lib", "/lib64", "/usr") if os.path.isdir(path)]


def create_capabilities(work_dir: str) -> CapabilitySet:
    """The closest match to abilitykit's default: a readable system, a writable project and no network."""
    capabilities = CapabilitySet()
    for directory in SYSTEM_DIRECTORIES:
        capabilities.allow_path(directory, AccessMode.READ)
    capabilities.allow_path(work_dir, AccessMode.READ_WRITE)
    capabilities.block_network()
    return capabilities


def run_command(command: str, work_dir: str, capabilities: CapabilitySet) -> int:
    return sandboxed_exec(capabilities, ["/bin/sh", "-c", command], cwd=work_dir, enforcement_mode="seccomp").exit_code


def main() -> None:
    mode, count, gap_ms = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    project = os.environ["BENCH_PROJECT"]
    project_capabilities = create_capabilities(project)
    # A time is comparable only if the sandbox is enforced on this kernel.
    assert run_command(": > probe", project, project_capabilities) == 0, "nono denies a write in the project"
    assert run_command(": > ../probe", project, project_capabilities) != 0, "nono allows a write outside the project"
    os.remove(f"{project}/probe")

    warmup_count, samples = count // 10, []
    uses_new_work_dir = {"same-project": False, "new-work-dir": True}[mode]
    work_dirs = [
        tempfile.mkdtemp(dir=os.environ["BENCH_WORK_DIRS"]) if uses_new_work_dir else project
        for _ in range(warmup_count + count)
    ]
    for work_dir in work_dirs:
        if gap_ms:
            time.sleep(gap_ms / 1000)
        start_ns = time.perf_counter_ns()
        capabilities = create_capabilities(work_dir) if uses_new_work_dir else project_capabilities
        exit_code = run_command("true", work_dir, capabilities)
        samples.append((time.perf_counter_ns() - start_ns) / 1000)
        assert exit_code == 0, f"the command exited with {exit_code}"
    print(json.dumps({"samples": samples[warmup_count:]}))


if __name__ == "__main__":
    main()
