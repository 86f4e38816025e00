// Change tracking and undo, with everyday tools.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { before as beforeAll, describe, it } from 'node:test';

import { install } from './support/apps.mjs';
import { execThroughC, undoThroughC } from './support/c-client.mjs';
import {
  ak,
  akJson,
  createTempDirectory,
  evaluateInSubprocess,
  getBrokerPid,
  isAlive,
  kit,
  restartBroker,
  run,
  start,
  state,
  waitUntil,
  writeConfig,
  writeFiles,
} from './support/fixture.mjs';
import { createProject, createRepository, describeLevels, exec, formatPython, runOnHost } from './support/sandbox.mjs';
import { listDifferences, takeSnapshot } from './support/tree.mjs';

const { getChangeDiff, getChanges, listChangeSets, undoChanges, sendMessage, waitSession } = kit.cliManager;
const runTracked = async (cmd, workDir, options) =>
  (await exec(cmd, { workDir, trackChanges: true, ...options })).result;
const readText = (file) => fs.readFileSync(file, 'utf8');

function createSample() {
  const root = createRepository({
    '.gitignore': 'build\n',
    'package.json': { name: 'sample', version: '1.0.0' },
    'run.sh': '#!/bin/sh\n',
    'src/main.c': 'int main() {}\n',
    'src/lib/util.c': 'one\ntwo\n',
    'dependency/package.json': { name: 'dependency', version: '1.0.0', bin: { tool: 'tool.js' } },
    'dependency/tool.js': '#!/usr/bin/env node\n',
  });
  writeFiles(root, { 'build/output': Buffer.alloc(300_000, 7), untracked: 'notes\n', 'src/main.c': 'edited\n' });
  runOnHost('ln untracked src/alias; ln -s src/main.c link; mkdir -m 700 empty; mkfifo pipe', root);
  return root;
}

/** Starts a tracked command that has run `cmd`, and ends when `finish` is called. */
async function startTracked(cmd, workDir) {
  const { sessionId } = await exec(`${cmd}; echo ready; read line`, { workDir, trackChanges: true, background: true });
  await waitUntil(async () => (await kit.cliManager.querySession(sessionId)).partial.outputText);
  return { finish: () => sendMessage(sessionId, '\n').then(async () => (await waitSession(sessionId)).result) };
}

function listDescendants(pid) {
  const children = run('pgrep', ['-P', pid], { check: false }).stdout.split('\n').filter(Boolean).map(Number);
  return children.flatMap((child) => [child, ...listDescendants(child)]);
}

const COMMANDS = {
  'rm -rf of the project with its .git': 'rm -rf ./* .git .gitignore; test ! -e .git/objects',
  'git reset and git clean': 'git reset -q --hard && git clean -qfdx',
  'a commit and git configuration': 'git config user.name Other && git commit -qam second && git gc -q',
  'a new repository': 'git init -q nested && cp -r .git copy.git',
  'sed -i': 'sed -i s/o/0/ src/lib/util.c untracked',
  'a renamed directory': 'mv src source && echo new >source/lib/util.c && echo file >src',
  truncate: 'truncate -s 5 build/output',
  chmod: 'chmod 644 run.sh && chmod 000 untracked src/lib build && chmod 555 src .',
  'a write through mmap': formatPython("import mmap; f = open('build/output', 'r+b'); mmap.mmap(f.fileno(), 0)[9] = 1"),
  'a write to one of two hard links': 'echo more >>untracked',
  'the removal of one of two hard links': 'rm src/alias',
  'npm install': 'npm install --offline --no-audit --install-links ./dependency',
};

describeLevels(({ config }) => {
  for (const [name, cmd] of Object.entries(COMMANDS)) {
    it(`lists and undoes ${name}`, async () => {
      const root = createSample();
      const before = takeSnapshot(root);
      const result = await runTracked(cmd, root);
      assert.equal(result.exitCode, 0, result.errorText);
      const after = takeSnapshot(root);
      assert.deepEqual(result.changes, listDifferences(before, after));
      const undone = await undoChanges(result.changeSetId);
      assert.deepEqual(takeSnapshot(root), before);
      await undoChanges(undone.changeSetId);
      assert.deepEqual(takeSnapshot(root), after);
    });
  }

  it('undoes a command that timed out or was killed', async () => {
    const root = createSample();
    const before = takeSnapshot(root);
    const killed = await runTracked('rm -r src; kill -KILL $$', root);
    assert.equal(killed.signalNumber, 9);
    await undoChanges(killed.changeSetId);
    assert.deepEqual(takeSnapshot(root), before);
    const timedOut = await runTracked('exec >>untracked; echo more; rm -r build; sleep 100', root, { timeout: 2 });
    assert.equal(timedOut.timeOut, true);
    await undoChanges(timedOut.changeSetId);
    assert.deepEqual(takeSnapshot(root), before);
  });

  it('tracks only what differs in the end, outside the private directories', async () => {
    const root = createSample();
    const cmd = 'echo >$HOME/a >${TMPDIR:-/tmp}/a >/dev/null >new; rm new; echo edited >src/main.c; touch run.sh';
    const result = await runTracked(cmd, root);
    assert.equal(result.exitCode, 0, result.errorText);
    assert.deepEqual(result.changes, []);
    assert.equal(result.changeSetId, undefined);
    assert.equal((await exec('rm link', { workDir: root })).result.changes, undefined);
    assert.deepEqual(await listChangeSets(root), []);
  });

  it('names paths relative to workDir, also those that the policy makes writable', async () => {
    const root = createSample();
    const policy = { write: [`${root}/build`] };
    const { changes, changeSetId } = await runTracked('rm main.c ../build/output', `${root}/src`, { policy });
    assert.deepEqual(
      changes.map((change) => change.path),
      ['../build/output', 'main.c'],
    );
    assert.deepEqual(
      (await listChangeSets(root)).map((set) => set.id),
      [changeSetId],
    );
  });

  it('reports a denied write with a policy that allows it', async () => {
    const root = createRepository({ file: '', 'sub/file': '' });
    const cmd = 'true >../file; mkdir ../new';
    const { denials } = await runTracked(cmd, `${root}/sub`);
    assert.deepEqual(denials, [
      { kind: 'write', target: `${root}/file`, count: 1, allowWith: { write: [`${root}/file`] } },
      { kind: 'write', target: `${root}/new`, count: 1, allowWith: { write: [root] } },
    ]);
    assert.equal((await runTracked(cmd, `${root}/sub`, { policy: denials[1].allowWith })).exitCode, 0);
  });

  it('names later edits as conflicts, and changes nothing', async () => {
    const root = createSample();
    const before = takeSnapshot(root);
    const { changeSetId } = await runTracked('echo 1 >run.sh; rm link build/output; mkdir new', root);
    writeFiles(root, { 'run.sh': '2\n', link: 'mine', 'new/mine': '' });
    const edited = takeSnapshot(root);
    const message = /link: created later\n.*new\/mine: created later\n.*run\.sh: modified later/;
    await assert.rejects(undoChanges(changeSetId), { code: 401, message });
    assert.deepEqual(takeSnapshot(root), edited);
    runOnHost('echo 1 >run.sh; rm link new/mine', root);
    await undoChanges(changeSetId);
    assert.deepEqual(takeSnapshot(root), before);
  });

  it('undoes two commands that wrote one file in reverse order only, also if they overlapped', async () => {
    const root = createProject({ file: '0\n' });
    const session = await startTracked('echo 1 >file', root);
    const second = await runTracked('echo 2 >file', root);
    const first = await session.finish();
    await assert.rejects(undoChanges(first.changeSetId), { message: /file: modified later/ });
    await undoChanges(second.changeSetId);
    assert.equal(readText(`${root}/file`), '1\n');
    await undoChanges(first.changeSetId);
    assert.equal(readText(`${root}/file`), '0\n');
  });

  it('writes nothing through a link that replaced a directory', async () => {
    const [root, outside] = [createSample(), createProject({ 'util.c': 'outside\n' })];
    const [before, outsideBefore] = [root, outside].map(takeSnapshot);
    await undoChanges((await runTracked(`rm -r src/lib; ln -s ${outside} src/lib`, root)).changeSetId);
    assert.deepEqual(takeSnapshot(root), before);
    const { changeSetId } = await runTracked('rm src/lib/util.c', root);
    runOnHost(`rmdir src/lib; ln -s ${outside} src/lib`, root);
    await assert.rejects(undoChanges(changeSetId), { message: /src\/lib: no longer a directory/ });
    assert.deepEqual(takeSnapshot(outside), outsideBefore);
  });

  it('does not restore a file where it would have become a git hook', async () => {
    const root = createProject({ 'data/hooks/pre-commit': 'text' });
    const { changeSetId } = await runTracked('rm data/hooks/pre-commit', root);
    await runTracked('mkdir data/objects data/refs; touch data/HEAD', root);
    await assert.rejects(undoChanges(changeSetId), { message: /pre-commit: now a protected path/ });
  });

  it('keeps a denied file out of the diff', async () => {
    const root = createProject({ 'a/.env': 'secret\n' });
    const { changeSetId } = await runTracked('mv a b', root, { policy: { deny: ['**/.env'] } });
    const diff = await getChangeDiff(changeSetId);
    assert.match(diff, /a\/a\/\.env and \/dev\/null differ: the policy hides it/);
    assert.doesNotMatch(diff, /secret/);
  });

  it('reports what exceeds a limit, restores the rest, and deletes nothing that it cannot save', async () => {
    writeConfig(`${config}[changes]\nmax_file_mb = 1\nmax_store_mb = 2\n`);
    const [large, medium] = [Buffer.alloc((1 << 20) + 1), Buffer.alloc(900_000)];
    const root = createProject({ large, moved: large, small: 'text', a: medium, b: medium, c: medium });
    const result = await runTracked('rm large small a b c; mkdir new; mv moved new', root);
    const tooLarge = (path) => ({ path, reason: 'fileTooLarge' });
    assert.deepEqual(result.unsaved, [{ path: 'c', reason: 'storeFull' }, tooLarge('large'), tooLarge('moved')]);
    const undone = ak(['undo', '-C', root], { check: false });
    assert.equal(undone.status, 1);
    assert.match(undone.stdout, /only part of.*not saved large: it exceeds changes\.max_file_mb/s);
    assert.deepEqual(Object.keys(takeSnapshot(root)), ['.', 'a', 'b', 'new', 'new/moved', 'small']);
  });

  for (const victims of ['the broker', 'the supervisor', 'both']) {
    it(`undoes a command after SIGKILL of ${victims}, and still detects a later edit`, async () => {
      const root = createSample();
      const before = takeSnapshot(root);
      const cmd = 'rm -r build; echo 1 >run.sh; mv src source; echo ready; exec sleep 100';
      const child = start('abilitykit', ['exec', '-n', '--track-changes', cmd], { cwd: root, stdio: 'pipe' });
      await child.nextLine();
      const [broker, descendants] = [getBrokerPid(), listDescendants(getBrokerPid())];
      const pids = { 'the broker': [broker], 'the supervisor': descendants, both: [broker, ...descendants] }[victims];
      for (const signal of ['-STOP', '-KILL']) run('kill', [signal, ...pids], { check: false });
      await child.exited;
      await waitUntil(() => !descendants.some(isAlive));
      // Only an end that nothing recorded has a margin, of 1 s.
      const editTime = Date.now() + (victims === 'both' ? 1100 : 20);
      await waitUntil(() => Date.now() > editTime);
      fs.writeFileSync(`${root}/source/main.c`, 'later\n');
      assert.match(ak(['undo'], { cwd: root, check: false }).stderr, /source\/main\.c: modified later/);
      if (victims === 'the supervisor') fs.writeFileSync(`${root}/source/main.c`, 'edited\n');
      else fs.rmSync(`${root}/source/main.c`);
      ak(['undo'], { cwd: root });
      assert.deepEqual(takeSnapshot(root), before);
    });
  }
});

describe('through C', () => {
  beforeAll(() => restartBroker());

  for (const [name, cmd] of Object.entries(COMMANDS)) {
    it(`lists and undoes ${name}`, async () => {
      const workDir = createSample();
      const expected = takeSnapshot(workDir);
      const { result } = await execThroughC(cmd, { workDir, trackChanges: true });
      assert.equal(result.exitCode, 0, result.errorText);
      assert.deepEqual(result.changes, listDifferences(expected, takeSnapshot(workDir)));
      await undoThroughC(result.changeSetId);
      assert.deepEqual(takeSnapshot(workDir), expected);
    });
  }

  it('reports a denied write', async () => {
    const root = createRepository({ file: '', 'sub/file': '' });
    const { result } = await execThroughC('true >../file', { workDir: `${root}/sub`, trackChanges: true });
    assert.deepEqual(result.denials, [
      { kind: 'write', target: `${root}/file`, count: 1, allowWith: { write: [`${root}/file`] } },
    ]);
  });
});

describe('change sets', () => {
  it('gives a diff that git can apply, also after later edits, and names binary files', async () => {
    const files = { 'a b': 'one\r\ntwo\rthree\r\n', 'tab\t"': 'no newline', gone: 'x\n', tool: 'y\n' };
    const [root, copy] = [createProject(files), createProject(files)];
    const cmd = 'sed -i s/o/0/ a* tab*; rm gone; chmod +x tool; mkdir d; echo é >d/new; : >empty; ln -s tool link';
    const { changeSetId } = await runTracked(cmd, root);
    const after = takeSnapshot(root);
    writeFiles(root, { 'd/new': 'later' });
    run('git', ['apply', '--whitespace=nowarn'], { cwd: copy, input: ak(['changes', changeSetId, '--diff']).stdout });
    assert.deepEqual(takeSnapshot(copy), after);
    const binary = await runTracked(String.raw`printf '\0' >image`, root);
    assert.match(await getChangeDiff(binary.changeSetId), /^Binary files \/dev\/null and b\/image differ$/m);
  });

  it('colors the diff on a terminal, without the escape sequences of files', async () => {
    const root = createProject({ file: 'old\n' });
    await runTracked(String.raw`printf 'new\033[2J\n' >file`, root);
    const showDiff = formatPython("import pty; pty.spawn(['abilitykit', 'changes', '--diff'])");
    const { stdout } = run('sh', ['-c', showDiff], { cwd: root, env: { NO_COLOR: '' } });
    assert.ok(stdout.includes('\x1b[31m-old\x1b[0m\r\n\x1b[32m+new\ufffd[2J\x1b[0m'), stdout);
  });

  it('bounds the list, and summarizes with what runs later first', async () => {
    const root = createProject({ 'z.txt': '' });
    const cmd = `mkdir -p node_modules/a .github; cd node_modules/a; touch package.json $(seq 1200); cd ../..
      rm z.txt; touch package.json .github/ci.yml`;
    const result = await runTracked(cmd, root);
    assert.equal(result.changes.length, 1000);
    assert.equal(result.changesOmitted, 207);
    assert.deepEqual(result.changes.at(-1), { path: 'z.txt', kind: 'deleted' });
    assert.deepEqual(result.changeSummary.split('\n'), [
      'created .github (runs later)',
      'created package.json (runs later)',
      'created .github/ci.yml (runs later)',
      'node_modules/: 1203 created',
      'deleted z.txt',
    ]);
    assert.equal((await getChanges(result.changeSetId)).changes.length, 1207);
  });

  it('completes an undo that was interrupted', async () => {
    const root = createProject({ a: 'a', b: 'b', c: 'c', 'd/e': 'e' });
    const before = takeSnapshot(root);
    const { changeSetId } = await runTracked('rm -r b c d; echo >a; echo >d', root);
    runOnHost(`printf a >a; rm d; echo >.abilitykit-undo-${changeSetId}`, root);
    await undoChanges(changeSetId);
    assert.deepEqual(takeSnapshot(root), before);
    assert.deepEqual(await undoChanges(changeSetId), { changes: [] });
  });

  it('works on the command line, per project and across brokers', () => {
    const [root, other] = [createProject({ file: 'text\n' }), createProject()];
    assert.match(ak(['exec', '--track-changes', 'rm file'], { cwd: root }).stderr, /change set \w+:\n {2}deleted file/);
    ak(['stop']);
    assert.match(ak(['undo'], { cwd: other, check: false }).stderr, /no change sets/);
    const [{ id }] = akJson(['changes'], { cwd: root });
    assert.match(ak(['changes'], { cwd: root }).stdout, new RegExp(`${id} .* 1 +rm file`));
    assert.equal(ak(['changes', id]).stdout, 'deleted  file\n');
    assert.match(ak(['undo'], { cwd: root }).stdout, /created file/);
    assert.equal(akJson(['changes'], { cwd: root })[0].undoOf, id);
    assert.equal(readText(`${root}/file`), 'text\n');
  });

  it('refuses other callers, an app whose grant was revoked, unknown ids and unconfined commands', async () => {
    const root = createProject({ a: '', b: '' });
    const { changeSetId } = await runTracked('rm a', root);
    install('com.test.plain');
    install('com.test.runner', { requests: ['EXEC_PUBLIC_CLI_TOOL'] });
    ak(['grant', 'com.test.runner', 'EXEC_PUBLIC_CLI_TOOL', '--path', `${root}:rw`]);
    const getCodes = (bundle, id) =>
      evaluateInSubprocess(
        `const calls = [cliManager.getChanges, cliManager.getChangeDiff, cliManager.undoChanges];
        return Promise.all(calls.map((call) => getErrorCode(() => call('${id}'))));`,
        { env: { ABILITYKIT_AS: bundle } },
      );
    assert.deepEqual(getCodes('com.test.plain', changeSetId), [201, 201, 201]);
    assert.deepEqual(getCodes('com.test.runner', changeSetId), [201, 201, 201]);
    const asRunner = { cwd: root, env: { ABILITYKIT_AS: 'com.test.runner' } };
    assert.deepEqual(akJson(['changes'], asRunner), []);
    const ownId = akJson(['exec', '--track-changes', 'rm b'], asRunner).result.changeSetId;
    assert.deepEqual(getCodes('com.test.runner', ownId), [0, 0, 0]);
    ak(['revoke', 'com.test.runner', '--path', root]);
    assert.deepEqual(getCodes('com.test.runner', ownId), [201, 201, 201]);
    assert.match((await runTracked(`abilitykit undo ${changeSetId}`, root)).errorText, /201/);
    assert.deepEqual(fs.readdirSync(root), ['b']);
    await assert.rejects(undoChanges('../0'), { code: 16000003 });
    await assert.rejects(runTracked('true', root, { policy: { unconfined: true } }), { code: 801 });
  });

  it('expires change sets by age and by size', async () => {
    writeConfig('[changes]\nmax_store_mb = 1\n');
    const root = createProject({ a: Buffer.alloc(600_000), b: Buffer.alloc(600_000), c: '' });
    const ids = [];
    for (const name of 'abc') ids.unshift((await runTracked(`rm ${name}`, root)).changeSetId);
    const listIds = async () => (await listChangeSets(root)).map((set) => set.id);
    assert.deepEqual(await listIds(), ids.slice(0, 2));
    fs.utimesSync(`${state}/changes/0/${ids[1]}.journal`, 0, 0);
    assert.deepEqual(await listIds(), ids.slice(0, 1));
    writeConfig('');
  });

  it('reports a journal that was not synced before the machine restarted', async () => {
    const root = createProject({ file: 'text' });
    const { changeSetId } = await runTracked('rm file', root);
    const stem = `${state}/changes/0/${changeSetId}`;
    await waitUntil(() => fs.existsSync(`${stem}.sync`) && readText(`${stem}.sync`));
    const bootId = readText('/proc/sys/kernel/random/boot_id').trim();
    const journal = fs.readFileSync(`${stem}.journal`, 'latin1').replace(bootId, '0'.repeat(bootId.length));
    fs.writeFileSync(`${stem}.journal`, journal, 'latin1');
    assert.equal((await getChanges(changeSetId)).unsaved, undefined);
    fs.rmSync(`${stem}.sync`);
    assert.deepEqual((await undoChanges(changeSetId)).unsaved, [{ path: '.', reason: 'notSynced' }]);
    assert.equal(readText(`${root}/file`), 'text');
  });

  it('reports a full disk, and never takes a file for saved', () => {
    const root = createProject({ large: Buffer.alloc(3 << 20, 1), small: 'text', other: 'text' });
    const script = `
      mount -t tmpfs -o size=3m tmpfs "$ABILITYKIT_HOME"
      trap 'abilitykit stop >/dev/null' EXIT
      abilitykit exec --track-changes 'rm large small' 2>&1
      ! cat /dev/zero 2>/dev/null >"$ABILITYKIT_HOME/zeroes"
      ! abilitykit exec --track-changes 'rm other' 2>&1
      rm "$ABILITYKIT_HOME/zeroes"
      ! abilitykit undo`;
    const options = { cwd: root, env: { ABILITYKIT_HOME: createTempDirectory() } };
    const { stdout } = run('unshare', ['--map-root-user', '--mount', 'sh', '-ec', script], options);
    assert.match(stdout, /not saved large: the disk .* is full.*No space left on device.*only part.*not saved large/s);
    assert.deepEqual(fs.readdirSync(root), ['other', 'small']);
  });
});
