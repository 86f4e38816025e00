// The state directory, and what installing and removing do to what is there already.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { createApiCard, connect, install, createScript, writeSkillProject } from './support/apps.mjs';
import {
  ak,
  akJson,
  createStateDirectory,
  writeConfig,
  createTempDirectory,
  waitUntil,
  kit,
  getNodeArgs,
  release,
  run,
  createUniqueSleepCommand,
  writeFiles,
} from './support/fixture.mjs';

const createSkillFiles = (name) => ({ [`${name}/SKILL.md`]: `---\nname: ${name}\ndescription: Plain\n---` });

it('removes nothing that it did not make', () => {
  const directory = writeFiles(createTempDirectory(), { 'tmp/notes': 'mine', 'bundles/mine/file': 'mine' });
  const env = createStateDirectory(directory);
  for (const args of [['apps'], ['exec', '-C', '/', 'true'], ['stop']]) ak(args, { env });
  assert.deepEqual(
    [fs.readdirSync(`${directory}/tmp`), fs.readdirSync(`${directory}/bundles/mine`)],
    [['notes'], ['file']],
  );
});

for (const [description, damageStore] of [
  ['emptied', fs.truncateSync],
  ['moved away', fs.rmSync],
]) {
  it(`keeps the apps' code when the store has been ${description}`, () => {
    const env = createStateDirectory();
    const store = `${env.ABILITYKIT_HOME}/store.db`;
    install('com.test.kept', { env });
    ak(['stop'], { env });
    const backup = fs.readFileSync(store);
    damageStore(store);
    assert.match(ak(['apps'], { env, check: false }).stderr, /store\.db is missing or empty/);
    ak(['stop'], { env });
    fs.writeFileSync(store, backup);
    assert.equal(ak(['connect', 'com.test.kept'], { env, input: 'a\n\nb\n' }).stdout, 'a\n\nb\n');
  });
}

it("leaves an app's connections open when a clone of it is removed", async () => {
  install('com.test.cloned', {}, '--clone', '1');
  const link = await connect('com.test.cloned');
  ak(['uninstall', 'com.test.cloned', '--clone', '1']);
  assert.equal(await link.ask('still here'), 'still here');
  await link.close();
});

it('updates a directory of instruction-only skills under the name that it has', () => {
  const [first, second] = ['one', 'two'].map((name) =>
    writeFiles(`${createTempDirectory()}/kit`, createSkillFiles(name)),
  );
  const installAndGetName = (directory) => akJson(['install', directory]).bundleName;
  assert.deepEqual([installAndGetName(first), installAndGetName(second)], ['skills.kit', 'skills.kit-2']);
  ak(['uninstall', 'skills.kit']);
  assert.equal(installAndGetName(second), 'skills.kit-2');
});

it('does not take a part of an app, or its parent, for a directory of instruction-only skills', () => {
  const parent = createTempDirectory();
  const at = writeSkillProject('com.test.whole', { whole: createScript({ f: '' }) }, { at: `${parent}/app` });
  for (const part of [parent, `${at}/entry`, `${at}/entry/skills/whole`]) {
    const { status, stderr } = ak(['install', part], { check: false });
    assert.ok(status === 2 && stderr.includes(`give that project's directory, ${at}`), stderr);
  }
  assert.deepEqual(akJson(['install', writeFiles(`${at}/docs`, createSkillFiles('beside'))]).skills, ['beside']);
});

it('names the app or the permission that was probably meant', () => {
  install('com.test.notes');
  assert.match(ak(['logs', 'notes'], { check: false }).stderr, /did you mean com\.test\.notes\?/);
  assert.match(
    ak(['grant', 'com.test.notes', 'INTERNT'], { check: false }).stderr,
    /did you mean ohos\.permission\.INTERNET\?/,
  );
  assert.deepEqual(akJson(['apps']).find((app) => app.bundleName === 'com.test.notes').permissions, []);
});

it('ends the installer when it stops', async () => {
  const sleep = createUniqueSleepCommand();
  writeConfig(`[install]\non_demand = ["sh", "-c", "${sleep}"]\ntimeout_ms = 900000`);
  await kit.agentManager.registerAgentCard(createApiCard('com.test.absent', 'probe', { type: 1 }));
  const refused = assert.rejects(connect('com.test.absent'));
  await waitUntil(() => sleep.count() === 1);
  ak(['stop'], { timeout: 300_000 });
  await refused;
  assert.equal(sleep.count(), 0);
});

it('serves a client that cannot see its process', () => {
  ak(['ps']);
  assert.match(
    run('unshare', ['-Upf', '--map-current-user', '--mount-proc', 'abilitykit', 'exec', '-C', '/', 'echo in']).stdout,
    /^in\n$/,
  );
});

it('has a sandbox of another version say so', () => {
  const code = `import socket, subprocess
ours, theirs = socket.socketpair()
subprocess.run(["${release}/abilitykit-sandbox", "0.0.0"], stdin=theirs)
print(ours.recv(4096))`;
  assert.match(
    run('/usr/bin/python3', ['-c', code]).stdout,
    /abilitykit-sandbox is version [\d.]+ and the broker 0\.0\.0/,
  );
});

it('leaves no zombie to a host that is PID 1', () => {
  const code = `import { execFileSync } from 'node:child_process';
    for (let n = 0; n < 3; n++) await cliManager.execCmd('true').catch(() => cliManager.execCmd('true')).then(() => execFileSync('abilitykit', ['stop']));
    while (/^Z/m.test(execFileSync('ps', ['-eo', 'stat']))) await new Promise((resolve) => setTimeout(resolve, 10));
    console.log(process.pid);`;
  const asInit = ['-Upf', '--kill-child', '--map-current-user', '--mount-proc', process.execPath, ...getNodeArgs(code)];
  assert.equal(
    run('unshare', asInit, { env: createStateDirectory(), timeout: 120_000, killSignal: 'SIGKILL' }).stdout,
    '1\n',
  );
});
