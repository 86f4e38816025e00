// Projects that are used in place, while they are being edited.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import {
  createCard,
  connect,
  requestPermissions,
  writeProject,
  createScript,
  writeSkillProject,
  callSkill,
} from './support/apps.mjs';
import { ak, akJson, createTempDirectory, waitUntil, kit, writeFiles } from './support/fixture.mjs';

const installLinked = (at) => (ak(['install', at, '--link']), at);
const listPermissions = (bundle) => akJson(['apps']).find((app) => app.bundleName === bundle).permissions;

it('gives a permission back when the edit that dropped it is undone, unless it was revoked', () => {
  const manifest = { module: { name: 'net', requestPermissions: requestPermissions('INTERNET') } };
  const at = installLinked(writeFiles(writeProject('com.test.typo'), { 'net/src/main/module.json5': manifest }));
  const countPermissionsAfter = (text) => (
    writeFiles(at, { 'net/src/main/module.json5': text }),
    listPermissions('com.test.typo').length
  );
  assert.deepEqual(
    ['{ module: ', manifest, { module: { name: 'net' } }, manifest, '{'].map(countPermissionsAfter),
    [0, 1, 0, 1, 0],
  );
  ak(['revoke', 'com.test.typo', 'INTERNET']);
  assert.equal(countPermissionsAfter(manifest), 0);
});

it("takes neither a build's output nor an editor's files for an edit", async () => {
  const at = installLinked(writeProject('com.test.built', { runtime: 'arkts' }));
  writeFiles(at, { 'target/CACHEDIR.TAG': '', '.venv/pyvenv.cfg': '' });
  const chat = await connect('com.test.built');
  writeFiles(at, { 'target/debug/new': '', '.venv/lib/new.py': '' });
  writeFiles(at, {
    'entry/build/default/out.abc': '',
    'entry/src/main/.module.json5.swp': '',
    'entry/src/main/module.json5~': '',
    'run.log': '',
  });
  ak(['cards']);
  assert.equal(await chat.ask('unbroken'), 'unbroken');
  writeFiles(at, { 'entry/skills/one/build/Code.ets': '' });
  ak(['cards']);
  await waitUntil(() => chat.disconnects === 1);
});

it('follows an entry that a build makes', async () => {
  const at = installLinked(
    writeProject('com.test.compiled', { runtime: 'node', ability: { srcEntry: '../../build/agent.mjs' } }),
  );
  writeFiles(at, {
    'entry/build/agent.mjs':
      'import word from "./word.mjs"; export default class { onData(proxy) { proxy.sendData(word); } }',
  });
  for (const word of ['first', 'second']) {
    writeFiles(at, { 'entry/build/word.mjs': `export default "${word}";` });
    const chat = await connect('com.test.compiled');
    assert.equal(await chat.ask(''), word);
    await chat.close();
  }
});

it('says why a skill was skipped, and has doctor report a missing project', async () => {
  const at = installLinked(writeSkillProject('com.test.edited', { edited: createScript({ f: 'return 1', g: '' }) }));
  await assert.rejects(callSkill('edited', 'h'), /not found in srcEntries, which have f, g/);
  fs.rmSync(`${at}/entry/skills/edited/scripts/Main.ets`);
  await assert.rejects(
    callSkill('edited', 'f'),
    /com\.test\.edited has a fault: .*module\.json5.*Main\.ets does not exist/,
  );
  assert.match(ak(['doctor'], { check: false }).stdout, /com\.test\.edited has a fault: .*Main\.ets does not exist/);
  fs.rmSync(at, { recursive: true });
  const { status, stdout } = ak(['doctor'], { check: false });
  assert.ok(status === 1 && stdout.includes('the linked project of com.test.edited cannot be read'), stdout);
});

it('deletes a card that an edit has just added', async () => {
  const at = installLinked(writeProject('com.test.added'));
  writeProject('com.test.added', { at, cards: [createCard('probe'), createCard('new')] });
  await kit.agentManager.deleteAgentCard('com.test.added', 'new');
  assert.deepEqual(
    akJson(['cards', 'com.test.added']).map(({ agentId }) => agentId),
    ['probe'],
  );
});

it('follows an entry inside a cache', async () => {
  const at = installLinked(
    writeProject('com.test.cached', {
      runtime: 'node',
      ability: { srcEntry: 'target/agent.mjs' },
      files: { 'target/CACHEDIR.TAG': '' },
    }),
  );
  for (const word of ['first', 'second']) {
    writeFiles(at, {
      'entry/src/main/target/agent.mjs': `export default class { onData(proxy) { proxy.sendData('${word}'); } }`,
    });
    const chat = await connect('com.test.cached');
    assert.equal(await chat.ask(''), word);
    await chat.close();
  }
});

it('tells of a package that lies outside, and of an app of the same name that it replaces', () => {
  const [first, second, outside] = [
    installLinked(writeProject('com.test.twin')),
    writeFiles(writeProject('com.test.twin'), { 'node_modules/.keep': '' }),
    createTempDirectory(),
  ];
  fs.symlinkSync(outside, `${second}/node_modules/lib`);
  const { stdout, stderr } = ak(['install', second, '--link']);
  assert.ok(
    stdout.includes(`in place of the app from ${first}`) && stderr.includes(`links out of the project, to ${outside}`),
    stdout + stderr,
  );
  assert.equal(akJson(['install', second, '--link']).replaced, undefined);
});

it('runs and follows a skill that is linked in from outside, but not one that an edit aims elsewhere', async () => {
  const [at, shared, other] = [
    writeSkillProject('com.test.borrowed', { borrowed: createScript({ f: 'return 1' }) }),
    createTempDirectory(),
    createTempDirectory(),
  ];
  const skill = `${at}/entry/skills/borrowed`;
  const moveTo = (directory) => (
    fs.cpSync(fs.realpathSync(skill), directory, { recursive: true }),
    fs.rmSync(skill, { recursive: true }),
    fs.symlinkSync(directory, skill)
  );
  moveTo(shared);
  installLinked(at);
  assert.equal(await callSkill('borrowed', 'f'), 1);
  writeFiles(shared, { 'scripts/Main.ets': createScript({ f: 'return 2' }) });
  assert.equal(await callSkill('borrowed', 'f'), 2);
  moveTo(other);
  await assert.rejects(callSkill('borrowed', 'f'), /Permission denied/);
});
