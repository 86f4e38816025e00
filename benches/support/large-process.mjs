// large-process abilitykit|exec COUNT: commands from a Node process that has a gigabyte resident.
import { exec } from 'node:child_process';
import { promisify } from 'node:util';

import { cliManager } from '../../target/release/node/index.mjs';

globalThis.residentMemory = Buffer.alloc(1 << 30, 1);
const cwd = process.env.BENCH_PROJECT;
const runCommand =
  process.argv[2] === 'abilitykit'
    ? () => cliManager.execCmd('true', { workDir: cwd })
    : () => promisify(exec)('true', { cwd });
const samples = [];
for (let n = -5; n < Number(process.argv[3]); n++) {
  const started = performance.now();
  await runCommand();
  if (n >= 0) samples.push((performance.now() - started) * 1e3);
}
console.log(JSON.stringify({ samples }));
