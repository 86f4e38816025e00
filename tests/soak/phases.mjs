// Runs each phase and reports. soak.mjs starts this.
import assert from 'node:assert/strict';

import { ak } from '../node/support/fixture.mjs';
import { startResolver } from '../node/support/network.mjs';
import { runA2aPhase } from './a2a.mjs';
import { installApps } from './apps.mjs';
import { runSteadyStatePhase } from './steady-state.mjs';
import { runTransactionPhase } from './transactions.mjs';
import { runDescriptorLimitPhase } from './descriptors.mjs';
import { runFullDiskPhase } from './disk.mjs';
import { waitForProcessesToExit, listProcesses } from './processes.mjs';
import { runFaultInjectionPhase } from './fault-injection.mjs';

assert.equal(process.ppid, 1, 'this kills processes, so it runs only through soak.mjs');
const scale = Number(process.env.SCALE || 1);
const seed = Number(process.env.SEED || Date.now() % 1e6);
assert.ok(scale > 0 && Number.isInteger(seed), 'SCALE is a number above 0, and SEED an integer');

/** What must succeed in each of the 100 rounds. */
const ROUND = {
  commands: 1000,
  messages: 100_000,
  connects: 100,
  skills: 100,
  writes: 50,
  sockets: 40,
  downloads: 40,
  approvals: 40,
  undos: 40,
};
const round = Object.fromEntries(Object.entries(ROUND).map(([job, count]) => [job, Math.ceil(count * scale)]));
const { config } = await startResolver();
const PHASES = {
  'full disk': runFullDiskPhase,
  'no descriptors': runDescriptorLimitPhase,
  'fault injection': () => runFaultInjectionPhase(round, 70, seed, config),
  'steady state': () => runSteadyStatePhase(round, 30, config),
  A2A: () => runA2aPhase(scale, seed),
  transactions: () => runTransactionPhase(scale, seed),
};

console.log(`SCALE=${scale} SEED=${seed}`);
installApps();
ak(['stop']);
for (const [name, phase] of Object.entries(PHASES).filter(([entry]) =>
  new RegExp(process.env.ONLY ?? '').test(entry),
)) {
  const started = Date.now();
  console.log(`\n== ${name}`);
  try {
    await phase();
    ak(['stop']);
    await waitForProcessesToExit('after `abilitykit stop`');
    console.log(`passed in ${Math.round((Date.now() - started) / 1000)} s`);
  } catch (error) {
    console.log('FAILED', error);
    process.exitCode = 1;
    listProcesses().forEach((entry) => entry.kill());
  }
}
process.exit();
