// The state directory's disk fills: writes are refused, none that was acknowledged is lost, and freeing space restores service.
import assert from 'node:assert/strict';
import fs from 'node:fs';

import { writeProject } from '../node/support/apps.mjs';
import { ak, akJson, createTempDirectory, run } from '../node/support/fixture.mjs';
import { installApps } from './apps.mjs';
import { Client } from './client.mjs';
import { BATCH_SIZES } from './client-pool.mjs';
import { waitForProcessesToExit, isBroker, listProcesses } from './processes.mjs';

const PAGE = 4096;
const MAX_WRITES = 1000;

export async function runFullDiskPhase() {
  const disk = createTempDirectory('disk');
  run('mount', ['-t', 'tmpfs', '-o', 'size=8m', 'none', disk]);
  try {
    // Not right beside the state: a sandbox has a rule for each file there, which keeps a deleted one on the disk.
    fs.mkdirSync(`${disk}/other`);
    await runWithFullDisk(`${disk}/other/fillerFile`, { ABILITYKIT_HOME: `${disk}/state` });
  } finally {
    run('umount', ['--lazy', disk]);
  }
}

async function runWithFullDisk(fillerFile, env) {
  installApps(env);
  const client = new Client(env);
  const large = writeProject('com.soak.large', { runtime: 'arkts', files: { data: Buffer.alloc(256 * PAGE, 1) } });
  let [acknowledged, refused] = [0, 0];

  for (const freePages of [0, 1, 2, 3, 5, 8, 16, 64]) {
    assert.throws(() => fs.writeFileSync(fillerFile, Buffer.alloc(8 << 20, 1)), { code: 'ENOSPC' });
    fs.truncateSync(fillerFile, fs.statSync(fillerFile).size - freePages * PAGE);

    for (let writes = 0; writes < MAX_WRITES; writes++) {
      const { value, error } = await client.tryJob('writes', 1, acknowledged);
      if (error) {
        assert.equal(error.code, 16000050, error.message);
        assert.match(error.message, /full|space/i);
        refused++;
        break;
      }
      acknowledged = value;
    }
    assert.match(ak(['install', large], { env, check: false }).stderr, /full|space/i);
    for (const job of ['commands', 'connects', 'skills']) await expectSuccessOrDiskError(client, job);

    // The next broker has to start on the full disk.
    listProcesses()
      .filter(isBroker)
      .forEach((broker) => broker.kill());
    await waitForProcessesToExit('after the broker was killed', ({ pid }) => pid !== client.pid);
    await expectSuccessOrDiskError(client, 'commands');

    fs.rmSync(fillerFile);
    acknowledged = await client.runJob('writes', 1, acknowledged);
    for (const job of ['commands', 'connects', 'skills']) await client.runJob(job, BATCH_SIZES[job]);
    assert.doesNotMatch(JSON.stringify(akJson(['apps'], { env })), /com\.soak\.large/);
  }
  assert.ok(refused > 0, 'no write failed on the full disk');
  ak(['install', large], { env });
  client.kill();
  ak(['stop'], { env });
  console.log({ acknowledged, refused });
}

/** It may work or not, but a failure names the cause. */
async function expectSuccessOrDiskError(client, job) {
  const { error } = await client.tryJob(job, BATCH_SIZES[job]);
  if (error) assert.match(error.message, /full|space/i, `${job}: ${error.message}`);
}
