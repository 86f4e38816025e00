// What the supervisor's interception of file calls costs a command.
import assert from 'node:assert/strict';

import { createTempDirectory, home, kit, run, writeFiles } from '../../tests/node/support/fixture.mjs';
import { createNodeContender, isRowSelected, measureRow } from '../support/measure.mjs';

const FILE_COUNT = 5000;
const UNPACK_ROW = 'Unpack and delete 5,000 files';
const SEARCH_ROW = 'Search 5,000 files, with a deny pattern';

export default async function measureFileCalls() {
  if (!isRowSelected(UNPACK_ROW, SEARCH_ROW)) return;
  const files = Array.from({ length: FILE_COUNT }, (_, index) => [
    `tree/${index % 100}/${index}`,
    'text\n'.repeat(400),
  ]);
  const workDir = writeFiles(createTempDirectory('project', home), Object.fromEntries(files));
  run('tar', ['cf', 'tree.tar', 'tree'], { cwd: workDir });
  const createContender = (cmd, policy) =>
    createNodeContender(1, async () => {
      assert.equal(
        (await kit.cliManager.execCmd(cmd, { workDir, policy: JSON.stringify(policy) })).status,
        'completed',
      );
    });
  for (const [name, cmd, policy] of [
    [UNPACK_ROW, 'mkdir out && tar xf tree.tar --no-same-owner -C out && rm -r out', {}],
    [SEARCH_ROW, '! grep -r absent tree', { deny: ['**/.env*'] }],
  ]) {
    await measureRow(name, {
      abilitykit: createContender(cmd, policy),
      unconfined: createContender(cmd, { unconfined: true }),
    });
  }
}
