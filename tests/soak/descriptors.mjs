// A client, and then the broker, runs out of descriptors at each step of each operation, and recovers.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { ak, getBrokerPid, writeConfig, waitUntil, countOpenFds, run } from '../node/support/fixture.mjs';
import { Client } from './client.mjs';
import { BATCH_SIZES } from './client-pool.mjs';

const JOBS = ['commands', 'messages', 'connects', 'skills', 'writes'];
const MAX_FREE_DESCRIPTORS = 24;
const CLIENT_LIMIT = 256;
const HIGH_DESCRIPTOR_LIMIT = 1024;
const EXPECTED_ERROR_CODES = [16000050, 35600050, 35600002, 'disconnected'];

const setDescriptorLimit = (pid, count) => run('prlimit', [`--pid=${pid}`, `--nofile=${count}:`]);

export async function runDescriptorLimitPhase() {
  writeConfig('[agents]\nidle_ms = 3600000\n[skills]\nidle_ms = 3600000');
  const client = new Client();
  await runAllJobs(client);
  const broker = getBrokerPid();
  setDescriptorLimit(client.pid, CLIENT_LIMIT);

  const inClient = await sweepFreeDescriptors(
    client,
    client.pid,
    (freeCount) => client.runJob('holdDescriptors', freeCount),
    () => client.runJob('releaseDescriptors', CLIENT_LIMIT),
  );
  const inBroker = await sweepFreeDescriptors(
    client,
    broker,
    (freeCount) => setDescriptorLimit(broker, computeDescriptorLimit(broker, freeCount)),
    () => setDescriptorLimit(broker, HIGH_DESCRIPTOR_LIMIT),
  );
  await connectAtDescriptorLimit(broker);
  assert.equal(getBrokerPid(), broker, 'the broker has exited');
  client.kill();
  ak(['stop']);
  console.log({ inClient, inBroker });
}

async function runAllJobs(client) {
  for (const job of JOBS) await client.runJob(job, BATCH_SIZES[job], 0);
}

async function sweepFreeDescriptors(client, pid, exhaustDescriptors, restoreDescriptors) {
  const [initialCount, outcomes] = [countOpenFds(pid), { served: 0, refused: 0 }];
  for (let freeCount = 0; freeCount <= MAX_FREE_DESCRIPTORS; freeCount++) {
    for (const job of JOBS) {
      await exhaustDescriptors(freeCount);
      const { error } = await client.tryJob(job, 1, 0);
      await restoreDescriptors();
      assert.ok(
        !error || EXPECTED_ERROR_CODES.includes(error.code),
        `${job} with ${freeCount} free descriptors: ${JSON.stringify(error)}`,
      );
      outcomes[error ? 'refused' : 'served']++;
    }
    await runAllJobs(client);
  }
  assert.ok(outcomes.refused > 0, 'no operation hit the descriptor limit');
  // Some are kept on purpose, such as those of a prewarmed sandbox.
  await waitUntil(() => countOpenFds(pid) <= initialCount + 8);
  return outcomes;
}

/** The limit bounds a descriptor's number, so gaps below it count as free. */
function computeDescriptorLimit(pid, freeCount) {
  const open = new Set(fs.readdirSync(`/proc/${pid}/fd`).map(Number));
  let number = 0;
  while (open.has(number) || freeCount-- > 0) number++;
  return number;
}

/** A connection that cannot be accepted stays readable, which must not make the broker busy-loop. */
async function connectAtDescriptorLimit(broker) {
  const getCpuTicks = () =>
    fs
      .readFileSync(`/proc/${broker}/stat`, 'utf8')
      .split(' ')
      .slice(13, 15)
      .reduce((sum, ticks) => sum + Number(ticks), 0);
  const newClient = new Client();
  await newClient.runJob('collectGarbage');
  setDescriptorLimit(broker, computeDescriptorLimit(broker, 0));
  const [before, answer] = [getCpuTicks(), newClient.tryJob('commands', 1)];
  await sleep(2000);
  const usedTicks = getCpuTicks() - before;
  setDescriptorLimit(broker, HIGH_DESCRIPTOR_LIMIT);
  await answer;
  await runAllJobs(newClient);
  newClient.kill();
  assert.ok(usedTicks < 20, `the broker used ${usedTicks * 10} ms of CPU in 2 s`);
}
