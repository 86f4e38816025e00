// Interleaves the contenders of a row, so that drift in the machine's speed affects all of them equally.
import fs from 'node:fs';
import os from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

import { root, start } from '../../tests/node/support/fixture.mjs';

export const BENCH_PROGRAM = `${root}/target/benches/bench`;
export const results = [];
const rowPattern = new RegExp(process.argv[2] ?? '', 'i');
export const isRowSelected = (...names) => names.some((name) => rowPattern.test(name));

const coreCount = os.cpus().length;
/** Of all processors together, since most of the work is done in other processes. */
const getBusyMicroseconds = () =>
  performance.now() * 1e3 * coreCount - Number(fs.readFileSync('/proc/uptime', 'utf8').split(' ')[1]) * 1e6;

/** A contender that is a program, which prints its samples. */
export const createProcessContender = (file, args, env) => async () =>
  JSON.parse(await start(file, args.map(String), { env }).nextLine());

/** A contender in benches/c. A `{count, gapMs}` argument to it overrides its defaults. */
export const createCContender =
  (mode, defaultCount, { size = 0, gapMs: defaultGapMs = 0, env } = {}) =>
  ({ count = defaultCount, gapMs = defaultGapMs } = {}) =>
    createProcessContender(BENCH_PROGRAM, [mode, count, size, gapMs], env)();

/** A contender that is a function. `before` is not timed, and CPU time is not reported with it. */
export const createNodeContender =
  (defaultCount, work, { gapMs: defaultGapMs = 0, before } = {}) =>
  async ({ count = defaultCount, gapMs = defaultGapMs } = {}) => {
    for (let n = 1; n <= count / 10 && !before; n++) await work();
    const [samples, busy] = [[], getBusyMicroseconds()];
    for (let n = 0; n < count; n++) {
      if (gapMs) await sleep(gapMs);
      if (before) await before();
      const started = performance.now();
      await work();
      samples.push((performance.now() - started) * 1e3);
    }
    return { samples, busy: before ? undefined : getBusyMicroseconds() - busy };
  };

function summarizeRuns(runs, per) {
  const samples = Float64Array.from(runs.flatMap((run) => run.samples)).sort();
  const getPercentile = (fraction) =>
    samples[Math.min(samples.length - 1, Math.floor(samples.length * fraction))] / per;
  const busy = runs.reduce((sum, run) => sum + run.busy, 0);
  // The kernel counts idle time in steps of 10 ms.
  const cpu = busy > 50e3 * runs.length ? busy / samples.length / per : null;
  return {
    p50: getPercentile(0.5),
    p99: getPercentile(0.99),
    cpu,
    samples: samples.length,
    peakMb: runs.at(-1).peakMb,
  };
}

export function recordRow(row) {
  results.push(row);
  const cells = [
    ...Object.entries(row.times ?? {}).map(([name, { p50 }]) => `${name} ${p50.toPrecision(3)} µs`),
    ...Object.entries(row.ratios ?? {}).map(([name, ratio]) => `${ratio.toPrecision(3)}× ${name}`),
    ...(row.value ? [`${row.value.toPrecision(3)} ${row.unit}`] : []),
  ];
  console.log(`${row.name}: ${cells.join(', ')}`);
}

/** Records each contender's times and, if one is `abilitykit`, how many times faster it is than each other. */
export async function measureRow(name, contenders, { rounds = 5, per = 1, group = 'peers', pace } = {}) {
  if (!isRowSelected(name)) return;
  const runs = Object.fromEntries(Object.keys(contenders).map((key) => [key, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [key, runContender] of Object.entries(contenders)) runs[key].push(await runContender(pace));
  }
  const times = Object.fromEntries(Object.keys(runs).map((key) => [key, summarizeRuns(runs[key], per)]));
  const alternatives = Object.keys(times).filter((key) => times.abilitykit && key !== 'abilitykit');
  const ratios = Object.fromEntries(alternatives.map((key) => [key, times[key].p50 / times.abilitykit.p50]));
  recordRow({ group, name, times, ratios });
}
