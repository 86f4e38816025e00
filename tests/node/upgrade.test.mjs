// A state directory that release 0.1.0 wrote opens with all its content. See tests/fixtures/create-state.mjs.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { connect } from './support/apps.mjs';
import { akJson, kit, root, state } from './support/fixture.mjs';

fs.cpSync(`${root}/tests/fixtures/state-0.1.0`, state, { recursive: true });
const findApp = (bundleName) => akJson(['apps']).find((app) => app.bundleName === bundleName);

async function assertAppData() {
  const { result } = await kit.skillManager.execute({ skillName: 'journal', functionName: 'read' });
  assert.deepEqual(result, {
    settings: {
      text: 'String naïve 上海',
      ratio: 'Number 0.25',
      flag: 'Boolean true',
      list: 'Array 3,4',
      bytes: 'Uint8Array 1,254',
      big: `BigInt ${3n ** 50n}`,
    },
    rows: '1=one,2=二',
    version: 7,
    visits: 12,
    command: 'ran\n',
  });
}

it('keeps the apps, with their grants and settings', () => {
  assert.deepEqual(akJson(['doctor']).problems, []);
  assert.partialDeepStrictEqual(findApp('com.example.echo'), {
    system: true,
    env: ['GREETING'],
    clones: [2],
    background: true,
  });
  const { versionCode, permissions, paths } = findApp('com.example.journal');
  assert.equal(versionCode, 3);
  assert.deepEqual(permissions, ['ohos.permission.EXEC_PUBLIC_CLI_TOOL']);
  assert.deepEqual(paths, { '/usr/share': false });
});

it('keeps the packaged, updated and registered cards', async () => {
  const [packaged, registered, ...others] = await kit.agentManager.getAllAgentCards();
  assert.partialDeepStrictEqual(packaged, { agentId: 'packaged', version: '1.2.0' });
  assert.partialDeepStrictEqual(registered, { agentId: 'registered', vendorData: { answer: 42 } });
  assert.deepEqual(others, []);
  const link = await connect('com.example.echo', 'registered');
  assert.equal(await link.ask('hello'), 'hello');
  await link.close();
});

it('keeps the instruction-only skills', async () => {
  const [match] = await kit.skillManager.match('brew some tea');
  assert.partialDeepStrictEqual(match, { bundleName: 'skills.guides', skillName: 'brewing' });
  assert.match(JSON.stringify(await kit.skillManager.describe('brewing')), /Boil the water/);
});

it('keeps preferences, relational stores and PersistentStorage', assertAppData);

it('keeps the data and a revocation through an update', async () => {
  const project = `${state}-project`;
  fs.cpSync(findApp('com.example.journal').root, project, { recursive: true });
  assert.deepEqual(akJson(['install', project]).notGranted, ['ohos.permission.INTERNET']);
  await assertAppData();
});
