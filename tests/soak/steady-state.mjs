// Work without injected faults: no call may fail, and no process may grow.
import assert from 'node:assert/strict';

import { writeConfig, countOpenFds, getResidentMb } from '../node/support/fixture.mjs';
import { ClientPool, failOnError } from './client-pool.mjs';
import { isBroker, isHost, isRelay, listProcesses } from './processes.mjs';

/** The growth allowed, from the second third of the rounds to the last. Garbage-collected heaps vary more. */
const TOLERANCE = { nativeMb: 1, nodeMb: 10, fds: 4, processes: 4 };

export async function runSteadyStatePhase(quotas, rounds, config) {
  writeConfig(`${config}[agents]\nidle_ms = 3600000\n[skills]\nidle_ms = 3600000`);
  const [pool, samples] = [new ClientPool(), []];
  for (let round = 0; round < rounds; round++) {
    await pool.runRound(quotas, failOnError);
    await Promise.all(pool.members.map(({ client }) => client.runJob('collectGarbage')));
    samples.push(sampleGauges(pool));
  }
  pool.killClients();
  console.log({ done: pool.completedCounts });

  const third = Math.floor(rounds / 3);
  const [before, after] = [samples.slice(third, -third), samples.slice(-third)];
  // The minimum of each interval, because a leak raises it and a burst of work does not.
  const getMinimum = (interval, gauge) => Math.min(...interval.map((entry) => entry.get(gauge)?.value));
  const rows = [...samples.at(-1)].map(([gauge, { tolerance }]) => ({
    gauge,
    before: getMinimum(before, gauge),
    after: getMinimum(after, gauge),
    tolerance,
  }));
  console.table(rows);
  // A process that was replaced has no earlier figure, and fails too.
  assert.deepEqual(
    rows.filter((row) => !(row.after <= row.before + row.tolerance)),
    [],
    'these have grown',
  );
}

function sampleGauges(pool) {
  const allProcesses = listProcesses();
  const monitored = [
    ...pool.members.map(({ job, client }) => ({ pid: client.pid, label: `${job} client`, isNode: true })),
    ...allProcesses
      .filter((entry) => isBroker(entry) || isHost(entry) || isRelay(entry))
      .map(({ pid, name, args }) => ({ pid, label: name, isNode: args[0].endsWith('.js') })),
  ];
  const gauges = monitored.flatMap(({ pid, label, isNode }) => [
    [
      `${label} ${pid}, MB`,
      { value: Number(getResidentMb(pid).toFixed(1)), tolerance: isNode ? TOLERANCE.nodeMb : TOLERANCE.nativeMb },
    ],
    [`${label} ${pid}, descriptors`, { value: countOpenFds(pid), tolerance: TOLERANCE.fds }],
  ]);
  return new Map([...gauges, ['processes', { value: allProcesses.length, tolerance: TOLERANCE.processes }]]);
}
