// `@ohos.process`: the process's identity, clocks and environment.

import { expect } from '../../../../bindings/kit/expect';
import { exitProcess } from '../exit';
import { system } from '../system';

/** Mirrors `get_process_info` in `src/process.rs`. */
interface ProcessInfo extends Record<'pid' | 'ppid' | 'uid' | 'euid' | 'gid' | 'egid', number> {
  is64Bit: boolean;
  /** Since the machine booted. */
  uptimeMs: number;
  cpuTimeMs: number;
  directory: string;
}

/** A shell's status for SIGABRT. */
const ABORT_STATUS = 134;

const readInfo = (): ProcessInfo => JSON.parse(system.getProcessInfo()) as ProcessInfo;
const { pid, ppid, uid, euid, gid, egid, is64Bit, uptimeMs } = readInfo();
const startTimeMs = Math.floor(uptimeMs - performance.now());

class ProcessManager {
  getEnvironmentVar(name: string): string | undefined {
    expect(typeof name === 'string', 'name must be a string');
    return system.getVariable(name);
  }

  exit(code: number): void {
    expect(typeof code === 'number', 'code must be a number');
    exitProcess(code | 0);
  }
}

export const process = {
  ProcessManager,
  pid,
  /** Scripts run on the main thread. */
  tid: pid,
  ppid,
  uid,
  euid,
  gid,
  egid,
  is64Bit: (): boolean => is64Bit,
  isIsolatedProcess: (): boolean => false,
  uptime: (): number => Math.floor(readInfo().uptimeMs / 1000),
  getStartRealtime: (): number => startTimeMs,
  getPastCpuTime: (): number => Math.floor(readInfo().cpuTimeMs),
  cwd: (): string => readInfo().directory,
  getEnvironmentVar: ProcessManager.prototype.getEnvironmentVar,
  exit: ProcessManager.prototype.exit,
  abort: (): void => exitProcess(ABORT_STATUS),
};
