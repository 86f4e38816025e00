// Runs one operation many times at once: first while processes are killed, and then undisturbed.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

import { countOpenFds, getResidentMb } from '../node/support/fixture.mjs';
import { RECOVERY_TIMEOUT_MS } from './processes.mjs';

const CONCURRENCY = 16;
const MEAN_KILL_INTERVAL_MS = 700;
const RETRY_DELAY_MS = 20;
const STEADY_ROUNDS = 9;
/** The growth allowed, from the second third of the rounds to the last. Each worker may keep a connection alive. */
const TOLERANCE = { mb: 10, fds: CONCURRENCY };

async function runConcurrently(count, operation) {
  let startedCount = 0;
  const runWorker = async () => {
    while (startedCount++ < count) await operation();
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, runWorker));
}

/** Retries while `operation` throws an error that a kill explains. A wrong answer or a hang fails the phase. */
async function retryOperation(operation, isInterruption, counts) {
  const timer = setTimeout(() => assert.fail('an operation hangs, or never recovers'), RECOVERY_TIMEOUT_MS);
  try {
    for (;;) {
      try {
        return await operation();
      } catch (error) {
        if (!isInterruption(error)) throw error;
        counts.interrupted++;
        await sleep(RETRY_DELAY_MS);
      }
    }
  } finally {
    clearTimeout(timer);
  }
}

/** `listTargets` returns the processes that may be killed. Resolves to what happened, once `count` have succeeded. */
export async function runWithKills(count, operation, { listTargets, isInterruption, random }) {
  const counts = { succeeded: count, interrupted: 0, killed: {} };
  let timer;
  const killRandomProcess = () => {
    const targets = listTargets();
    const target = targets[Math.floor(random() * targets.length)];
    if (target?.kill()) counts.killed[target.name] = (counts.killed[target.name] ?? 0) + 1;
    timer = setTimeout(killRandomProcess, random() * 2 * MEAN_KILL_INTERVAL_MS);
  };
  const runOperations = (total) => runConcurrently(total, () => retryOperation(operation, isInterruption, counts));
  timer = setTimeout(killRandomProcess, MEAN_KILL_INTERVAL_MS);
  await runOperations(count).finally(() => clearTimeout(timer));
  // The last kill may still affect the next calls.
  await runOperations(4 * CONCURRENCY);
  return counts;
}

/** No operation may fail, and none of `listMonitored`'s processes may grow or be replaced. */
export async function runWithoutGrowth(count, operation, listMonitored) {
  const samples = [];
  for (let round = 0; round < STEADY_ROUNDS; round++) {
    await runConcurrently(Math.ceil(count / STEADY_ROUNDS), operation);
    samples.push(new Map(listMonitored().map(({ pid }) => [pid, { mb: getResidentMb(pid), fds: countOpenFds(pid) }])));
  }
  const third = STEADY_ROUNDS / 3;
  const rows = listMonitored().flatMap(({ pid, name }) =>
    Object.entries(TOLERANCE).map(([gauge, tolerance]) => {
      // A leak raises the minimum, and a burst of work does not.
      const getMinimum = (interval) => Math.round(Math.min(...interval.map((sample) => sample.get(pid)?.[gauge])));
      const [before, after] = [samples.slice(third, -third), samples.slice(-third)].map(getMinimum);
      return { gauge: `${name} ${pid}, ${gauge}`, before, after, tolerance };
    }),
  );
  console.table(rows);
  const grownRows = rows.filter(({ before, after, tolerance }) => !(after <= before + tolerance));
  assert.deepEqual(grownRows, [], 'these have grown');
}
