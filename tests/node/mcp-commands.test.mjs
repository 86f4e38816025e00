// Commands over MCP: sessions, the shell's state, terminal text and paged output.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, it } from 'node:test';

import { createUniqueSleepCommand, state, waitUntil, writeFiles } from './support/fixture.mjs';
import { startMcpServer } from './support/mcp.mjs';
import { createProject, createRepository, describeLevels, formatPython } from './support/sandbox.mjs';

const startInProject = (test, ...flags) => startMcpServer(test, ['--dir', createProject(), ...flags]);
const formatFileWait = (path) => `until [ -e ${path} ]; do sleep 0.02; done`;

it('logs the script that runs around a command, and no exported value', async (test) => {
  const server = await startInProject(test);
  await server.runCommand('export TOKEN=$(echo secret | rev)');
  await server.runCommand('echo audited');
  const readLog = () => fs.readFileSync(`${state}/audit.jsonl`, 'utf8');
  await waitUntil(() => readLog().includes('echo audited'));
  const records = readLog()
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  assert.match(records.find(({ cmd }) => cmd === 'echo audited').wrapper, /eval "\$abilitykit_command"/);
  assert.doesNotMatch(readLog(), /terces/);
});

describe('a long command', () => {
  it('returns a session after --max-wait, whatever the call asks for, and continues', async (test) => {
    const project = createProject();
    const server = await startMcpServer(test, ['--dir', project, '--max-wait', '1']);
    const command = `echo started; ${formatFileWait('gate')}; echo finished`;
    const results = await Promise.all([
      server.runCommand(`cat; ${command}`),
      server.runCommand(command, { yieldMs: 1e6 }),
    ]);
    const reread = await server.callForData('read_session', { sessionId: results[0].sessionId, waitMs: 1e6 });
    for (const { status } of [...results, reread]) assert.equal(status, 'running');
    results[0].stdout = (results[0].stdout ?? '') + (reread.stdout ?? '');
    writeFiles(project, { gate: '' });
    for (const result of results) {
      const { exitCode, stdout } = await server.readSessionToEnd(result);
      assert.deepEqual([exitCode, stdout], [0, 'started\nfinished\n']);
    }
  });

  it('keeps the output and the changes of a call that was cancelled', async (test) => {
    const { client, callForData, readSessionToEnd } = await startInProject(test);
    const [controller, sleep] = [new AbortController(), createUniqueSleepCommand()];
    const call = client.callTool(
      { name: 'run_command', arguments: { command: `touch made; printf '1%%\\r\\033[1m2%%'; ${sleep}` } },
      { signal: controller.signal, onprogress: ({ message }) => message === '2%' && controller.abort() },
    );
    await assert.rejects(call);
    const [{ sessionId }] = (await callForData('list_sessions')).sessions;
    const { stdout, changes } = await readSessionToEnd({ status: 'running', sessionId });
    assert.deepEqual([stdout, sleep.count()], ['2%\n', 0]);
    assert.match(changes, /created made/);
  });

  it('reports its changes when it is stopped', async (test) => {
    const { runCommand, readSessionUntil, callForText } = await startInProject(test);
    const started = await runCommand('touch made; echo ready; sleep 999', { yieldMs: 0 });
    const { sessionId } = await readSessionUntil(started, ({ stdout }) => stdout);
    assert.match(await callForText('stop_session', { sessionId }), /^Stopped\.\n--- changes ---\n.*created made$/s);
  });
});

it('runs Bash by default', async (test) => {
  const { runCommand } = await startInProject(test);
  const command = 'source /dev/null; set -o pipefail; mkdir -p x/{a,b}; echo x/* $#; false &>/dev/null; echo $?';
  assert.equal((await runCommand(command)).stdout, 'x/a x/b 0\n1\n');
  assert.equal((await runCommand(':\nno-such-program')).stderr, 'bash: line 2: no-such-program: command not found\n');
  assert.equal((await runCommand('set -x; true')).stderr, '++ true\n');
  assert.equal((await runCommand('ls /proc/self/fd')).stdout, '0\n1\n2\n3\n');
});

it('runs the shell of --shell, and names one that is missing', async (test) => {
  assert.equal((await (await startInProject(test, '--shell', 'sh')).runCommand('echo $0')).stdout, 'sh\n');
  const { callForText } = await startInProject(test, '--shell', 'no-such-shell');
  assert.match(await callForText('run_command', { command: 'true' }), /^!Error 401: shell "no-such-shell" is not/);
});

describe('cd and export', () => {
  for (const shell of ['bash', 'sh']) {
    it(`carry over in ${shell}, with their exact values`, async (test) => {
      const project = createProject({ "it's a dir/file": '' });
      const flags = ['--dir', project, '--shell', shell, '--env', 'REMOVED=1', '--env', 'KEPT=1'];
      const { runCommand } = await startMcpServer(test, flags);
      const value = `a "b" 'c' $(touch injected) \\\nexport KEPT=2\n中`;
      writeFiles(project, { value });
      const { notes, exitCode } = await runCommand(
        'export VALUE="$(cat value)" PATH=/first:$PATH; LOCAL=1; unset REMOVED; cd it*; exec 3>log 2>&3; false',
      );
      assert.deepEqual([exitCode, notes], [1, [`The working directory is now ${project}/it's a dir`]]);
      const { stdout } = await runCommand('pwd; echo "${PATH%%:*} $KEPT [$LOCAL$REMOVED]"; printenv VALUE; cat log');
      assert.equal(stdout, `${project}/it's a dir\n/first 1 []\n${value}\n`);
      assert.equal((await runCommand('cd -; ls', { pty: true })).stdout.split('\n')[0], project);
      assert.equal((await runCommand('pwd')).stdout, `${project}\n`);
      assert.deepEqual(
        fs.readdirSync(project, { recursive: true }).filter((path) => /injected/.test(path)),
        [],
      );
    });
  }

  it('stay within the bounds', async (test) => {
    const [project, outside] = [createProject({ 'sub/file': '' }), createProject({ 'bin/secret': 'secret' })];
    const { runCommand } = await startMcpServer(test, ['--dir', project]);
    await runCommand('touch ~/private; ln -s /usr link');
    for (const directory of ['/usr', 'link']) assert.match((await runCommand(`cd ${directory}`)).notes[0], /is still/);
    await runCommand(`cd sub; export PATH=${outside}/bin:$PATH JAVA_HOME=${outside}`);
    const { stdout, stderr } = await runCommand(`pwd; ls ~/private >/dev/null && cat ${outside}/bin/secret`);
    assert.equal(stdout, `${project}/sub\n`);
    assert.match(stderr, /^cat: .*secret: (No such file|Permission denied)/);
    assert.equal((await runCommand('pwd', { workDir: '..' })).stdout, `${project}\n`);
    assert.equal((await runCommand('pwd')).stdout, `${project}/sub\n`);
  });

  it('do not let a command run elsewhere when the directory is gone', async (test) => {
    const project = createProject({ 'build/file': '', source: '' });
    const { runCommand, callForText } = await startMcpServer(test, ['--dir', project]);
    await runCommand('cd build');
    fs.rmSync(`${project}/build`, { recursive: true });
    assert.match(await callForText('run_command', { command: 'rm *' }), /^!Error 401: the command did not run/);
    assert.equal((await runCommand('ls')).stdout, 'source\n');
  });

  it('are merged for concurrent commands, and ignored for a session that ends after a later command', async (test) => {
    const project = createProject({ 'sub/file': '' });
    const { runCommand, readSessionToEnd } = await startMcpServer(test, ['--dir', project]);
    const background = await runCommand(`cd sub; export C=3; ${formatFileWait('../gate')}`, { yieldMs: 0 });
    await Promise.all([runCommand('export A=1'), runCommand('export B=2; touch gate')]);
    await readSessionToEnd(background);
    assert.equal((await runCommand('echo $A$B$C $PWD')).stdout, `12 ${project}\n`);
  });

  it('say so when the exports are too large to keep', async (test) => {
    const { runCommand } = await startInProject(test);
    assert.match((await runCommand('export LARGE=$(seq 40000)')).notes[0], /exports do not carry over/);
    assert.equal((await runCommand('env | grep -c LARGE')).stdout, '0\n');
  });
});

describe('terminal text', () => {
  it('has no colours and redraws, and leaves other lines of a pipe exact', async (test) => {
    const { runCommand } = await startInProject(test);
    const redraws = String.raw`for i in {1..2000}; do printf '\r\033[32m%d 中\033[0m' $i; done; echo`;
    for (const pty of [false, true]) assert.equal((await runCommand(redraws, { pty })).stdout, '2000 中\n');
    const { stdout } = await runCommand(String.raw`printf 'a\tb \r\nx\by\n\033]0;unterminated\n\tend '`);
    assert.equal(stdout, 'a\tb \r\ny\n\tend ');
  });

  it('keeps what scrolls out or is cleared, and joins wrapped rows', async (test) => {
    const { runCommand } = await startInProject(test);
    const command = String.raw`seq 100; printf '\033[H\033[2Jold\n\033[A\033[Knew\n\033c%09000d\n' 0`;
    const numbers = Array.from({ length: 100 }, (_, index) => `${index + 1}\n`).join('');
    assert.equal((await runCommand(command, { pty: true })).stdout, `${numbers}new\n${'0'.repeat(9000)}\n`);
  });

  it("returns only a terminal's new lines, but all of an alternate screen", async (test) => {
    const { runCommand, callForData, readSessionUntil } = await startInProject(test);
    const steps = [String.raw`one\ntwo\n`, String.raw`three\n`, String.raw`\033[?1049h\033[Htop\n1`, String.raw`\b2`];
    const command = `stty -echo; ${steps.map((text) => `printf '${text}'; read`).join('; ')}`;
    let result = await runCommand(command, { pty: true, yieldMs: 0 });
    for (const expected of ['one\ntwo\n', 'three\n', 'top\n1\n', 'top\n2\n']) {
      const { stdout, sessionId } = await readSessionUntil(
        result,
        (read) => read.stdout.endsWith(expected.slice(-2)) && read.stdout.length >= expected.length,
      );
      assert.equal(stdout.slice(-expected.length), expected);
      if (expected === 'three\n') assert.equal(stdout, expected);
      result = await callForData('write_session', { sessionId, input: '\n', waitMs: 0 });
    }
  });

  it('uses no pager', async (test) => {
    const { runCommand } = await startMcpServer(test, ['--dir', createRepository({ long: 'line\n'.repeat(200) })]);
    const { exitCode, stdout } = await runCommand("git -c core.pager='sleep 999' log -p", {
      pty: true,
      yieldMs: 30_000,
    });
    assert.deepEqual([exitCode, stdout.match(/^\+line$/gm).length], [0, 200]);
  });
});

it('returns the output that was cut in pages', async (test) => {
  const { runCommand, callForData, callForText } = await startInProject(test, '--max-output', '1000');
  const expected = Array.from({ length: 900 }, (_, index) => `${index + 1}中\n`).join('');
  const { stderr } = await runCommand("seq -f '%g中' 900 >&2");
  const [, head, sessionId, firstOffset] = /^(.*)\n\[\.\.\. .*sessionId (\S+), stream stderr, offset (\d+) /s.exec(
    stderr,
  );
  let text = head;
  for (let offset = firstOffset; offset;) {
    const page = await callForData('read_output', { sessionId, stream: 'stderr', offset });
    assert.ok(Buffer.byteLength(page.text) <= 1000);
    [text, offset] = [text + page.text, page.nextOffset];
  }
  assert.equal(text, expected);
  assert.match(await callForText('read_output', { sessionId, offset: 1 }), /^!Error 401: offset is 1, but .* 0 bytes/);

  const { stdout } = await runCommand("echo first; yes $(printf '%0999d' 0) | head -c 12000000; echo last");
  assert.match(stdout, /^first\n.*bytes dropped.*last\n$/s);
  const [, largeId] = /sessionId (\S+),/.exec(stdout);
  assert.match(await callForText('read_output', { sessionId: largeId }), /^\[\.\.\. \d+ bytes are no longer kept/);
});

describeLevels(({ isFull }) => {
  const ptraceScopePath = '/proc/sys/kernel/yama/ptrace_scope';
  const isYamaActive = fs.existsSync(ptraceScopePath) && Number(fs.readFileSync(ptraceScopePath, 'utf8')) > 0;
  const skip = !isFull && isYamaActive && 'Yama hides the system calls of other processes';

  it('says when a command is waiting for input, and only then', { skip }, async (test) => {
    const { runCommand, readSessionUntil, callForText } = await startInProject(test);
    const readers = [
      ['read answer', false],
      ['read -t 999 answer', true],
      ['read answer </dev/tty', true],
      [formatPython('import select; poll = select.poll(); poll.register(0, select.POLLIN); poll.poll()'), false],
      [formatPython('import select; poll = select.epoll(); poll.register(0, select.EPOLLIN); poll.poll()'), true],
    ];
    for (const [command, pty] of readers) {
      const started = await runCommand(command, { pty, yieldMs: 0 });
      const { sessionId } = await readSessionUntil(started, ({ waitingForInput }) => waitingForInput);
      assert.match(await callForText('read_session', { sessionId, waitMs: 0 }), /waiting for input/, command);
    }
    const sleep = createUniqueSleepCommand();
    const { sessionId } = await runCommand(`${sleep} | cat`, { yieldMs: 0 });
    await waitUntil(() => sleep.count() === 1);
    assert.equal(await callForText('read_session', { sessionId, waitMs: 50 }), `Still running; sessionId ${sessionId}`);
  });
});
