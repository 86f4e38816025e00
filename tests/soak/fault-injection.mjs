// Work while clients, hosts, relays and the broker are killed: nothing may hang, be lost, be wrong or be left behind.
import assert from 'node:assert/strict';

import { writeConfig, createSeededRandom } from '../node/support/fixture.mjs';
import { ClientPool, failOnError } from './client-pool.mjs';
import { waitForProcessesToExit, isBroker, isHost, isRelay, listProcesses } from './processes.mjs';

const MEAN_PAUSE_MS = 500;
/** What each job may report when its peer has been killed. */
const EXPECTED_ERROR_CODES = {
  commands: [35600050, 35600032],
  messages: [16000050, 35600002, 401, 'disconnected'],
  connects: [16000050, 35600002, 401, 'disconnected'],
  skills: [16000050],
  writes: [16000050],
  sockets: [35600050, 35600032],
  downloads: [35600050, 35600032, 'download'],
  approvals: [35600050, 35600032, 'download'],
  undos: [35600050, 35600032],
};

export async function runFaultInjectionPhase(quotas, rounds, seed, config) {
  // Hosts also start and exit by themselves, to race with the kills.
  writeConfig(`${config}[agents]\nidle_ms = 300\n[skills]\nidle_ms = 300`);
  const [pool, errors] = [new ClientPool(), {}];
  const injector = startFaultInjector(pool, createSeededRandom(seed));
  const recordExpectedError = (job, error) => {
    if (error.code !== 'killed' && !EXPECTED_ERROR_CODES[job].includes(error.code)) failOnError(job, error);
    const kind = `${job} ${error.code}: ${error.message.replaceAll(/\b[\da-f_-]*\d[\da-f_-]*\b/g, 'N').slice(-90)}`;
    errors[kind] = (errors[kind] ?? 0) + 1;
  };
  try {
    for (let round = 1; round <= rounds; round++) {
      if (round % 5 === 0) await pool.members[0].client.tryJob('startBackgroundCommand');
      await pool.runRound(quotas, recordExpectedError);
      if (round % 10 === 0) console.log(`round ${round} of ${rounds}`);
    }
  } finally {
    injector.stop();
    console.log({ done: pool.completedCounts, killed: injector.killed, interrupted: errors });
  }

  // A call may still be affected by the last kill, so this round tolerates errors too. It reads the last write back.
  await pool.runRound(quotas, recordExpectedError);
  await pool.members[0].client.runJob('startBackgroundCommand');
  assert.ok(
    listProcesses().some(({ name }) => name === 'sleep' || name === 'sh'),
    'a command is running',
  );
  pool.killClients();
  await waitForProcessesToExit(
    'after their clients were killed',
    (entry) => isHost(entry) || ['sh', 'sleep'].includes(entry.name),
  );
  listProcesses()
    .filter(isBroker)
    .forEach((broker) => broker.kill());
  await waitForProcessesToExit('after the broker was killed');
}

function startFaultInjector(pool, random) {
  const pickRandom = (items) => items[Math.floor(random() * items.length)];
  const targets = {
    clients: () => pool.members.map(({ client }) => client),
    hosts: () => listProcesses().filter(isHost),
    relays: () => listProcesses().filter(isRelay),
    brokers: () => listProcesses().filter(isBroker),
  };
  const killed = { clients: 0, hosts: 0, relays: 0, brokers: 0 };
  let timer;
  const killRandomProcess = () => {
    const kind = pickRandom(['clients', 'clients', 'hosts', 'hosts', 'relays', 'brokers']);
    if (pickRandom(targets[kind]())?.kill()) killed[kind]++;
    timer = setTimeout(killRandomProcess, random() * 2 * MEAN_PAUSE_MS);
  };
  killRandomProcess();
  return { killed, stop: () => clearTimeout(timer) };
}
