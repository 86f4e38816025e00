// The hidden home, the private directories that replace it, and what of the user's is provided there.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { ak, createTempDirectory, home, kit, state, waitUntil, writeFiles } from './support/fixture.mjs';
import {
  assertDenied,
  assertFails,
  createProject,
  createRepository,
  describeLevels,
  exec,
  readOutput,
  runChecked,
  runOnHost,
  startPaused,
} from './support/sandbox.mjs';

function setVariables(t, variables) {
  const saved = { ...process.env };
  Object.assign(process.env, variables);
  t.after(() =>
    Object.keys(variables).forEach((name) =>
      name in saved ? (process.env[name] = saved[name]) : delete process.env[name],
    ),
  );
}

describeLevels(({ isFull }) => {
  const hiddenError = isFull ? /No such file/ : /Permission denied/;

  it('hides the home directory and other projects, and exposes what `read` names', async () => {
    const [workDir, other] = [createProject(), createProject({ '.env': 'secret' })];
    writeFiles(home, { 'Documents/notes': 'private', '.zshrc': 'secret' });
    for (const file of [`${home}/Documents/notes`, `${home}/.zshrc`, `${other}/.env`])
      await assertDenied(`cat ${file}`, { workDir }, hiddenError);
    const options = { workDir, policy: { read: ['~/Documents', '.'] } };
    assert.equal(
      await runChecked(`cat ~/Documents/notes ${home}/Documents/notes; touch own`, options),
      'privateprivate',
    );
    await assertFails(`touch ${home}/Documents/new`, options);
    await assertFails(`cat ${home}/Documents/notes`, { workDir }, hiddenError);
    assert.equal(await runChecked('cat ~/.zshrc; touch own', { workDir, policy: { read: ['~'] } }), 'secret');
  });

  it("keeps one project's home and temporary files from another's and the host's", async () => {
    const [first, second] = [createRepository({ 'sub/file': '' }), createProject()];
    const shared = writeFiles(createTempDirectory('abilitykit', '/tmp'), { file: 'host' });
    const files = '~/.cache/kept "${TMPDIR:-/tmp}/kept"';
    await runChecked(`mkdir -p ~/.cache; echo a | tee ${files}`, { workDir: first });
    assert.equal(await runChecked(`cat ${files}`, { workDir: `${first}/sub`, policy: { network: 'none' } }), 'a\na\n');
    assert.equal(await readOutput(`cat ${files}`, { workDir: second }), '');
    assert.equal(fs.existsSync(`${home}/.cache/kept`), false);
    await assertDenied(`cat ${shared}/file`, { workDir: first }, hiddenError);
    await runChecked(`echo ' command' >> ${shared}/file`, { workDir: first, policy: { write: ['/tmp'] } });
    assert.equal(fs.readFileSync(`${shared}/file`, 'utf8'), 'host command\n');
  });

  it('gives concurrent commands different pids', async () => {
    const workDir = createProject();
    const sessions = await Promise.all([1, 2, 3, 4].map(() => startPaused('echo $$', { workDir })));
    const results = await Promise.all(sessions.map((session) => session.finish()));
    assert.equal(new Set(results.map((result) => result.outputText)).size, 4);
  });

  it('exposes toolchains, with their libraries and no more', async (t) => {
    const [workDir, program] = [createProject(), '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"'];
    writeFiles(home, {
      'sdk/v1/bin/from-prefix': program,
      'sdk/v1/lib/data': 'a',
      'sdk/v1/etc/token': 'secret',
      '.local/share/tools/one/bin/from-link': program,
      '.local/share/tools/one/lib/data': 'b',
      '.local/share/fish/history': 'secret',
      '.local/bin/.keep': '',
      'jdk/release': 'c',
      '.cache/ms-playwright/browser': 'd',
    });
    runOnHost('ln -sfn v1 sdk/current; ln -sf ../share/tools/one/bin/from-link .local/bin', home);
    setVariables(t, {
      PATH: `${home}/sdk/current/bin:${home}/.local/bin:${home}:${process.env.PATH}`,
      JAVA_HOME: `${home}/jdk`,
      GOROOT: `${home}/.local/share`,
    });
    assert.equal(
      await runChecked('from-prefix; from-link; cat $JAVA_HOME/release ~/.cache/ms-playwright/browser', { workDir }),
      'abcd',
    );
    for (const name of ['sdk/v1/etc/token', '.local/share/fish/history'])
      await assertDenied(`cat ${home}/${name}`, { workDir }, hiddenError);
    await assertDenied(`echo >> ${home}/sdk/v1/bin/planted`, { workDir });
  });

  it('exposes nothing through a link that a command planted on PATH', async (t) => {
    const workDir = createProject();
    writeFiles(home, { 'private/bin/tool': '#!/bin/sh', 'private/lib/file': 'secret' });
    setVariables(t, { PATH: `${workDir}/bin:${workDir}/tools:${process.env.PATH}` });
    await runChecked(`ln -s ${home}/private/bin bin; mkdir tools; ln -s ${home}/private/bin/tool tools`, { workDir });
    await assertDenied(`cat ${home}/private/lib/file`, { workDir, policy: { network: 'none' } }, hiddenError);
  });

  it("provides the user's settings without their secrets", async () => {
    const workDir = createRepository();
    writeFiles(home, {
      '.gitconfig': `\ufeff[user]\r\nname = Test # SECRET\r\n[credential]\nhelper = SECRET\n[commit]\ngpgSign = true\n[core]\nexcludesFile = ~/ignored
        [url "https://SECRET@example.com/"]\ninsteadOf = example:\n[includeIf "gitdir:~/"]\npath = work.gitconfig`,
      'work.gitconfig': '[user]\nemail = work@example.com\n[http]\nextraHeader = Authorization: SECRET',
      ignored: '*.key\n',
      '.npmrc':
        'ignore-scripts=true\r\n@acme:registry=https://npm.example.com/\r\n//npm.example.com/:_authToken=SECRET\r\n',
      '.yarnrc.yml': 'enableScripts: false\nnpmAuthToken: SECRET\n',
      '.cargo/config.toml': '[registries.acme]\nindex = "sparse+https://cargo.example.com/"\ntoken = "SECRET"\n',
      '.config/pip/pip.conf': '[global]\nindex-url = https://name:SECRET@pip.example.com/simple\n',
    });
    const commit = 'touch a.key file; git add -A; git commit -qm second; git show --name-only --format="%an %ae"';
    assert.equal(await runChecked(commit, { workDir }), 'Test work@example.com\n\nfile\n');
    assert.equal(
      await runChecked('npm config get ignore-scripts; npm config get @acme:registry', { workDir }),
      'true\nhttps://npm.example.com/\n',
    );
    const text = await runChecked(
      'cd; cat .gitconfig .config/git/* .npmrc .yarnrc.yml .cargo/config.toml .config/pip/pip.conf',
      { workDir },
    );
    for (const kept of [/enableScripts/, /cargo\.example\.com/, /https:\/\/pip\.example\.com/])
      assert.match(text, kept);
    assert.doesNotMatch(text, /SECRET/);
    await assertFails('cat ~/.npmrc', { workDir, policy: { deny: ['~/.npmrc'] } });

    fs.rmSync(`${home}/.npmrc`);
    writeFiles(home, { '.cargo/config.toml': '[broken' });
    const { result } = await exec('npm config get ignore-scripts', { workDir });
    assert.equal(result.outputText, 'false\n');
    assert.match(result.warnings[0], /config\.toml has a syntax error/);
    fs.rmSync(`${home}/.cargo`, { recursive: true });
  });

  it('exposes the CA certificates that the settings name', async (t) => {
    writeFiles(home, {
      'certificates/npm.pem': 'npm\n',
      'certificates/cargo file.pem': 'cargo\n',
      'certificates/other.pem': '',
      '.npmrc': 'cafile = ~/certificates/npm.pem\r\n',
      '.cargo/config.toml': `[http]\ncainfo = "${home}/certificates/cargo file.pem"\n`,
    });
    t.after(() => ['.npmrc', '.cargo'].forEach((name) => fs.rmSync(`${home}/${name}`, { recursive: true })));
    const workDir = createProject();
    const read = `cat "$(npm config get cafile)" '${home}/certificates/cargo file.pem'`;
    assert.equal(await runChecked(read, { workDir }), 'npm\ncargo\n');
    await assertDenied(`cat ${home}/certificates/other.pem`, { workDir }, hiddenError);
  });

  it('keeps settings readable while the user changes them', async () => {
    const workDir = createRepository();
    const session = await startPaused('git config user.name', { workDir });
    runOnHost('git config --global user.name Changed');
    assert.match((await session.finish()).outputText, /^(Test|Changed)\n$/);
    assert.equal(await runChecked('git config user.name', { workDir }), 'Changed\n');
  });

  it('follows no link that a command left in its home', async () => {
    const [workDir, outside] = [createProject(), createTempDirectory()];
    await runChecked(`rm -rf ~/.config; ln -s ${outside} ~/.config`, { workDir });
    writeFiles(home, { '.config/git/config': `[user]\nsigningName = ${Math.random()}` });
    await runChecked('test -f ~/.config/git/config', { workDir });
    assert.deepEqual(fs.readdirSync(outside), []);
  });

  it('removes private homes on `clean`, but not one that is in use', async () => {
    const [workDir, other] = [createProject(), createProject()];
    for (const directory of [workDir, other])
      await runChecked('mkdir ~/cache; touch ~/cache/file; chmod 500 ~/cache', { workDir: directory });
    const session = await startPaused('ls ~/cache', { workDir });
    assert.match(ak(['clean', workDir], { check: false }).stderr, /running/);
    assert.equal((await session.finish()).outputText, 'file\n');
    ak(['clean', workDir]);
    assert.equal(await readOutput('ls ~/cache; touch ~/new && echo usable', { workDir }), 'usable\n');
    assert.equal(await readOutput('ls ~/cache', { workDir: other }), 'file\n');
    ak(['clean', '--all']);
    assert.deepEqual(fs.globSync(`${state}/projects/*/*`), []);
  });
});

it('removes a private home that has not been used for 30 days', async () => {
  const [old, recent] = [createProject(), createProject()];
  for (const workDir of [old, recent]) await kit.cliManager.execCmd('touch ~/file', { workDir });
  const findRootFile = (root) =>
    fs.globSync(`${state}/projects/*/*/root`).find((file) => fs.readFileSync(file, 'utf8') === root);
  const [oldFile, recentFile] = [old, recent].map(findRootFile);
  fs.utimesSync(oldFile, 0, Date.now() / 1000 - 31 * 24 * 3600);
  ak(['stop']);
  ak(['exec', '-C', recent, 'true']);
  await waitUntil(() => !fs.existsSync(oldFile));
  assert.ok(fs.existsSync(recentFile));
});
