// The processes in the soak's PID namespace.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const RECOVERY_TIMEOUT_MS = 60_000;

/** All but process 1 and this one. */
export function listProcesses() {
  const pids = fs
    .readdirSync('/proc')
    .map(Number)
    .filter((pid) => pid > 1 && pid !== process.pid);
  return pids.flatMap((pid) => {
    try {
      const [program, ...args] = fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
      return [{ pid, name: path.basename(program) || 'zombie', args, kill: () => killProcess(pid) }];
    } catch {
      return [];
    }
  });
}

export const isBroker = ({ name }) => name === 'abilitykit-broker';
export const isRelay = ({ name }) => name === 'abilitykit-relay';
export const isHost = ({ name, args }) =>
  ['echo', 'abilitykit-script'].includes(name) || args.some((argument) => argument.endsWith('/node/host.js'));

function killProcess(pid) {
  try {
    return process.kill(pid, 'SIGKILL');
  } catch {
    return false;
  }
}

export async function waitForProcessesToExit(stage, matches = () => true) {
  const deadline = Date.now() + RECOVERY_TIMEOUT_MS;
  while (listProcesses().some(matches) && Date.now() < deadline) await sleep(20);
  assert.deepEqual(
    listProcesses()
      .filter(matches)
      .map(({ name, args }) => [name, ...args].join(' ')),
    [],
    `orphans ${stage}`,
  );
}
