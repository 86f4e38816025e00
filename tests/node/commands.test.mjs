// Sessions, at both sandbox levels.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { before, describe, it } from 'node:test';

import {
  getBrokerPid,
  writeConfig,
  createTempDirectory,
  waitUntil,
  evaluateInSubprocess,
  kit,
  countOpenFds,
  getResidentMb,
  restartBroker,
  run,
  createUniqueSleepCommand,
  startNode,
  state,
  writeFiles,
} from './support/fixture.mjs';

const { cliManager } = kit;
const { execCmd, querySession, waitSession } = cliManager;
const getResult = async (cmd, options) => (await execCmd(cmd, options)).result;
const startSession = async (cmd, options) => (await execCmd(cmd, { background: true, ...options })).sessionId;
const waitForOutput = (id, text) => waitUntil(async () => (await querySession(id)).partial?.outputText?.includes(text));

function createRecorder() {
  const events = [];
  const getText = (type) =>
    events
      .filter(([kind]) => kind === type)
      .map(([, data]) => data)
      .join('');
  return { events, getText, onEvent: ({ toolEventType, data }) => events.push([toolEventType, data]) };
}

for (const level of ['full', 'basic']) {
  describe(`at level ${level}`, () => {
    before(() => assert.equal(restartBroker(level === 'basic' && 'namespaces').sandbox, level));

    it('gives the result of a command', async () => {
      const { sessionId, result, ...info } = await execCmd('echo out; echo err >&2');
      assert.match(sessionId, /^shell_\d+_\d+$/);
      assert.deepEqual(info, { toolName: 'shell', status: 'completed', sandbox: level });
      assert.deepEqual(
        { ...result, executionTime: 0 },
        { exitCode: 0, timeOut: false, executionTime: 0, outputText: 'out\n', errorText: 'err\n' },
      );
      assert.deepEqual(Object.keys(await getResult('true')), ['exitCode', 'timeOut', 'executionTime']);
    });

    it('leaves no descendant after a timeout or a clear, whatever it traps', async () => {
      const sleep = createUniqueSleepCommand();
      const ignoringTerm = `trap '' TERM; setsid ${sleep} & ${sleep}`;
      const result = await getResult(ignoringTerm, { timeout: 1 });
      assert.deepEqual([result.timeOut, result.signalNumber, sleep.count()], [true, 9, 0]);

      const id = await startSession(ignoringTerm);
      await waitUntil(() => sleep.count() === 2);
      await cliManager.clearSession(id);
      assert.equal(sleep.count(), 0);
      await assert.rejects(querySession(id), { code: 35600032 });
    });

    it('ends with the shell, and says that it killed the rest', async () => {
      const sleep = createUniqueSleepCommand();
      const { status, result } = await execCmd(`${sleep} & (setsid ${sleep} &); echo ok`);
      assert.deepEqual(
        [status, result.outputText, result.descendantsKilled, sleep.count()],
        ['completed', 'ok\n', true, 0],
      );
    });

    it('lets what the shell leaves behind finish its output, or clean up', async () => {
      const workDir = createTempDirectory();
      for (let round = 0; round < 20; round++) {
        assert.equal(
          (await getResult('exec > >(tee log) 2>&1; echo hello', { shell: 'bash', workDir })).outputText,
          'hello\n',
        );
      }
      const lockHolder = `trap 'rm lock; exit' TERM; touch lock; ${createUniqueSleepCommand()} & wait`;
      const { descendantsKilled } = await getResult(`(${lockHolder}) & until [ -e lock ]; do :; done`, { workDir });
      assert.deepEqual([descendantsKilled, fs.readdirSync(workDir)], [true, ['log']]);
    });

    it("lets a server's handler run once, though the signal kills the shell above it", async () => {
      const server = `trap 'echo stopping; sleep 0.01; echo saved; exit' TERM; echo ready; while :; do sleep 0.01; done`;
      const id = await startSession('sh -c "$SERVER"; true', { env: { SERVER: server } });
      await waitForOutput(id, 'ready');
      await cliManager.signalSession(id, 15);
      assert.equal((await waitSession(id)).result.outputText, 'ready\nstopping\nsaved\n');
    });

    it('does not count the end of what is left against the timeout', async () => {
      // The child uses up its time to settle and its grace, and the second is up during that.
      const { status, result } = await execCmd(`trap '' TERM; (while :; do :; done) & sleep 0.3`, { timeout: 1 });
      assert.deepEqual([status, result.timeOut, result.descendantsKilled], ['completed', false, true]);
    });

    it("interrupts the job in a terminal's foreground", async () => {
      const [sleep, id] = [createUniqueSleepCommand(), await startSession('exec bash --norc -i', { pty: true })];
      await cliManager.sendMessage(id, `${sleep}\n`);
      await waitUntil(() => sleep.count() === 1);
      await cliManager.signalSession(id, 2);
      await waitUntil(() => sleep.count() === 0);
      assert.equal((await querySession(id)).status, 'running');
      await cliManager.clearSession(id);
    });

    it('has git tidy a repository before it returns', async () => {
      const formatCommitCommand = (name) =>
        `echo ${name} > f; git add f; git -c user.name=t -c user.email=t@example.com commit -qm ${name}`;
      const workDir = createTempDirectory();
      await execCmd(
        `git init -q; ${formatCommitCommand('a')}; git repack -q; ${formatCommitCommand('b')}; git repack -q; git config gc.autoPackLimit 1`,
        { workDir },
      );
      const { outputText, descendantsKilled } = await getResult(
        `${formatCommitCommand('c')}; git count-objects -v; find .git -name '*.lock'`,
        { workDir },
      );
      assert.match(outputText, /^count: 0\n[^]*size-garbage: 0\n$/);
      assert.ok(!descendantsKilled);
    });

    it('keeps the deadline after yielding, and sends TERM first', async () => {
      const callback = createRecorder();
      const info = await execCmd(`trap 'exit 0' TERM; echo line; sleep 99 & wait`, {
        yieldMs: 100,
        timeout: 1,
        callback,
      });
      assert.deepEqual([info.status, info.result], ['running', undefined]);
      const { status, result } = await waitSession(info.sessionId);
      assert.deepEqual([status, result.timeOut, result.exitCode, result.outputText], ['failed', true, 0, 'line\n']);
      assert.deepEqual(callback.events, [
        ['stdout', 'line\n'],
        ['error', 'session timed out'],
        ['exit', '0'],
      ]);
    });

    it('keeps head and tail of endless output, in flat memory', async () => {
      const id = await startSession('yes 中文字', { maxOutputBytes: 1000 });
      const waitForDroppedBytes = (bytes) =>
        waitUntil(async () => (await querySession(id)).partial.outputDropped > bytes);
      await waitForDroppedBytes(50e6);
      const before = getResidentMb(process.pid);
      await waitForDroppedBytes(500e6);
      assert.ok(getResidentMb(process.pid) < before + 50);
      await cliManager.clearSession(id);

      const { outputText, outputDropped } = await getResult('yes 中 | head -c 40000000');
      const [head, tail] = outputText.split(`\n[... ${outputDropped} bytes dropped ...]\n`);
      assert.equal(Buffer.byteLength(head + tail) + outputDropped, 40_000_000);
      assert.ok(Buffer.byteLength(head + tail) > (16 << 20) - 8 && !outputText.includes('\ufffd'));
    });

    it('never splits a character, and passes NUL', async () => {
      const callback = createRecorder();
      const { outputText } = await getResult(String.raw`printf '\344\270'; sleep 0.1; printf '\255\000x\377\344'`, {
        callback,
      });
      assert.equal(outputText, '中\0x\ufffd\ufffd');
      assert.equal(callback.getText('stdout'), outputText);
    });

    it('replays once and in order, before and after the end', async () => {
      const id = await startSession('echo 1; sleep 0.1; echo 2 >&2; sleep 0.1; echo 3; read x; echo 4 >&2');
      await waitForOutput(id, '3');
      const [during, after] = [createRecorder(), createRecorder()];
      await cliManager.subscribeSession(id, during);
      await cliManager.sendMessage(id, '\n');
      assert.deepEqual(await waitSession(id), await querySession(id));
      await cliManager.subscribeSession(id, after);
      await waitUntil(() => during.getText('exit') && after.getText('exit'));
      const expected = [
        ['stdout', '1\n'],
        ['stderr', '2\n'],
        ['stdout', '3\n'],
        ['stderr', '4\n'],
        ['exit', '0'],
      ];
      assert.deepEqual([during.events, after.events], [expected, expected]);
    });

    it('has stdin at its end unless someone can write to it', async () => {
      assert.equal((await execCmd('cat; cat /dev/stdin')).status, 'completed');
      const id = await startSession('cat /dev/stdin > /dev/stdout');
      await Promise.all(['a', '', '中\n', 'b'].map((text) => cliManager.sendMessage(id, text)));
      await cliManager.closeStdin(id);
      assert.equal((await waitSession(id)).result.outputText, 'a中\nb');
      await assert.rejects(cliManager.sendMessage(id, 'late'), { code: 35600033 });
    });

    it('bounds the queue to a command that never reads', async () => {
      const id = await startSession('sleep 99');
      const sends = Array.from({ length: 500 }, () =>
        cliManager.sendMessage(id, 'x'.repeat(10240)).then(
          () => 0,
          (error) => error.code,
        ),
      );
      assert.equal(await sends.at(-1), 35600033);
      assert.equal((await getResult('sleep 99', { timeout: 1 })).timeOut, true);
      await cliManager.clearSession(id);
      assert.deepEqual([...new Set(await Promise.all(sends))], [0, 35600033]);
    });

    it('has no terminal unless it asks for one', async () => {
      const { stdout } = run(
        'python3',
        ['-c', 'import pty, sys; pty.spawn(sys.argv[1:])', 'abilitykit', 'exec', 'echo secret > /dev/tty'],
        { input: '' },
      );
      assert.match(stdout, /No such device/);
      const id = await startSession('read x </dev/tty; echo "$x" >/dev/stderr; stty size; read x; stty size', {
        pty: { cols: 100, rows: 30 },
      });
      await cliManager.sendMessage(id, 'typed\n');
      await waitForOutput(id, '30 100');
      await cliManager.resizeSession(id, 50, 10);
      await cliManager.closeStdin(id);
      assert.equal((await waitSession(id)).result.outputText, 'typed\r\ntyped\r\n30 100\r\n10 50\r\n');
    });

    it('names a bad workDir or shell', async () => {
      const file = `${writeFiles(createTempDirectory(), { file: '' })}/file`;
      await assert.rejects(execCmd('true', { workDir: '/no/such/place' }), {
        code: 401,
        message: /workDir \/no\/such\/place/,
      });
      await assert.rejects(execCmd('true', { workDir: file }), { code: 401, message: /file is not a directory/ });
      await assert.rejects(execCmd('true', { shell: '/no/shell' }), { code: 401, message: /\/no\/shell/ });
      assert.equal((await getResult('echo ${BASH_VERSION:+bash}', { shell: 'bash' })).outputText, 'bash\n');
    });

    it('tells an exit code from a signal, and lets a trap run', async () => {
      const callback = createRecorder();
      const [exited, killed] = [await getResult('exit 137'), await getResult('kill -9 $$', { callback })];
      assert.deepEqual(
        [exited.exitCode, exited.signalNumber, killed.exitCode, killed.signalNumber],
        [137, undefined, undefined, 9],
      );
      assert.deepEqual(callback.events, [['exit', '137']]);
      const id = await startSession(`trap 'echo trapped; exit 5' INT; echo ready; while :; do sleep 0.05; done`);
      await waitForOutput(id, 'ready');
      await cliManager.signalSession(id, 2);
      const { result } = await waitSession(id);
      assert.deepEqual([result.exitCode, result.outputText], [5, 'ready\ntrapped\n']);
    });

    it('leaves nothing behind after 10,000 sessions', async () => {
      const kinds = [
        () => execCmd('exit 1'),
        () => execCmd('kill -9 $$'),
        () => execCmd('true', { workDir: '/absent' }).catch(() => {}),
        async (n) => cliManager.clearSession(await startSession('exec sleep 99', { pty: n % 400 === 3 })),
      ];
      const runSessions = async (count) => {
        for (let n = 0; n < count; n++) await kinds[n % kinds.length](n);
        await execCmd('true');
      };
      const broker = restartBroker(level === 'basic' && 'namespaces').brokerPid;
      await waitUntil(() => execCmd('true').catch(() => false));
      await runSessions(8);
      const before = [countOpenFds(process.pid), countOpenFds(broker)];
      await runSessions(10_000);
      assert.ok(countOpenFds(process.pid) <= before[0] && countOpenFds(broker) <= before[1] + 2);
      const sandboxPids = run('pgrep', ['-P', String(broker)])
        .stdout.trim()
        .split('\n');
      const listChildren = (pids) => run('pgrep', ['-P', pids.join(',')], { check: false }).stdout.match(/\d+/g) ?? [];
      // At level `basic` the broker's child is a monitor, and the supervisor is its child.
      const supervisorPids = level === 'basic' ? listChildren(sandboxPids) : sandboxPids;
      assert.equal(supervisorPids.length, sandboxPids.length);
      assert.deepEqual(listChildren(supervisorPids), []);
      assert.ok(sandboxPids.length <= 3 && (await cliManager.listSessions()).length <= 1025);
    });

    it('ends the commands of a caller or a broker that is killed', async () => {
      const sleep = createUniqueSleepCommand();
      const caller = startNode(`await cliManager.execCmd('setsid ${sleep} & ${sleep}')`);
      await waitUntil(() => sleep.count() === 2);
      caller.kill('SIGKILL');
      await waitUntil(() => sleep.count() === 0);

      const [kept, callback] = [(await execCmd('echo kept')).sessionId, createRecorder()];
      const pending = execCmd(`setsid ${sleep} & ${sleep}`);
      const waiting = waitSession(await startSession(`${sleep}`, { callback }));
      await waitUntil(() => sleep.count() === 3);
      process.kill(getBrokerPid(), 'SIGKILL');
      await Promise.all([pending, waiting].map((call) => assert.rejects(call, { code: 35600050 })));
      assert.deepEqual(
        callback.events.map(([kind]) => kind),
        ['error', 'exit'],
      );
      await waitUntil(() => sleep.count() === 0);
      assert.equal((await querySession(kept)).result.outputText, 'kept\n');
    });
  });
}

describe('the calls', () => {
  it('throw 401 for a wrong type', () => {
    const invalidOptions = [
      { timeout: '1' },
      { background: 1 },
      { env: { A: 1 } },
      { policy: {} },
      { callback: {} },
      { workDir: 1 },
      { yieldMs: NaN },
    ];
    for (const options of invalidOptions) assert.throws(() => execCmd('true', options), { code: 401 });
    for (const call of [
      () => execCmd(''),
      () => execCmd(),
      () => querySession(''),
      () => cliManager.subscribeSession('id', () => {}),
    ]) {
      assert.throws(call, { code: 401, name: 'BusinessError' });
    }
  });

  it('reject 401 for a value out of range', async () => {
    const invalidOptions = [
      { timeout: 1801 },
      { timeout: -1 },
      { timeout: Infinity },
      { timeout: 1, yieldMs: 1001 },
      { timeout: 0, yieldMs: 1 },
      { env: { 'A=B': '' } },
    ];
    for (const options of invalidOptions) await assert.rejects(execCmd('true', options), { code: 401 });
    for (const cmd of ['echo a\0b', 'x'.repeat(128 << 10)]) await assert.rejects(execCmd(cmd), { code: 401 });
    const id = await startSession('cat');
    await cliManager.sendMessage(id, '中'.repeat(10240));
    await assert.rejects(cliManager.sendMessage(id, '😀'.repeat(5120) + 'x'), { code: 401 });
    await cliManager.clearSession(id);
  });

  it('take null and undefined as absent', async () => {
    for (const options of [
      null,
      5,
      { timeout: null, env: { A: undefined }, callback: null, policy: undefined, workDir: '' },
    ]) {
      assert.equal((await getResult('pwd', options)).outputText, '/\n');
    }
  });

  it('give errors whose code shows in JSON', async () => {
    const error = await querySession('shell_1_1').catch((caught) => caught);
    assert.ok(error instanceof kit.BusinessError);
    assert.equal(JSON.stringify(error), '{"code":35600032}');
    assert.match(error.message, /^The specified session does not exist\. "shell_1_1"/);
  });

  it('keep a session from other processes', async () => {
    const ids = [await startSession('cat'), (await execCmd('true')).sessionId];
    const codes =
      evaluateInSubprocess(`const calls = ['querySession', 'clearSession', 'closeStdin', 'waitSession'].map((name) => [name])
        .concat([['sendMessage', 'x'], ['signalSession', 9], ['subscribeSession', { onEvent() {} }]]);
      return Promise.all(${JSON.stringify(ids)}.flatMap((id) => calls.map(([name, more]) => getErrorCode(() => cliManager[name](id, more)))));`);
    assert.deepEqual(codes, Array(14).fill(201));
    await cliManager.clearSession(ids[0]);
  });

  it('allow 64 running sessions, or what config.toml says', async () => {
    const ids = await Promise.all(Array.from({ length: 64 }, () => startSession('cat')));
    await assert.rejects(execCmd('true', { timeout: 9999 }), { code: 35600031 });
    assert.equal(evaluateInSubprocess(`return (await cliManager.execCmd('true')).status`), 'completed');
    writeConfig('[commands]\nmax_running = 65');
    assert.equal((await execCmd('true')).status, 'completed');
    await Promise.all(ids.map((id) => cliManager.clearSession(id)));
    writeConfig('device_type = "phone"');
    await assert.rejects(execCmd('true'), { code: 801 });
    fs.rmSync(`${state}/config.toml`);
  });

  it('drop results that were delivered before those that were not', async () => {
    const unread = await startSession('read x; echo unread');
    await cliManager.closeStdin(unread);
    const first = (await execCmd('true')).sessionId;
    for (let n = 0; n < 1100; n++) await execCmd('true');
    await assert.rejects(querySession(first), { code: 35600032 });
    assert.equal((await querySession(unread)).result.outputText, 'unread\n');
  });

  it('stop events at unsubscribe', async () => {
    const [unsubscribed, subscribed] = [createRecorder(), createRecorder()];
    const id = await startSession('cat', { callback: unsubscribed });
    await cliManager.subscribeSession(id, subscribed);
    await cliManager.unsubscribeSession(id, unsubscribed);
    await cliManager.sendMessage(id, 'x');
    await waitUntil(() => subscribed.getText('stdout'));
    await cliManager.clearSession(id);
    assert.deepEqual(
      [unsubscribed.events, subscribed.events],
      [
        [],
        [
          ['stdout', 'x'],
          ['exit', subscribed.getText('exit')],
        ],
      ],
    );
  });

  it('end at an AbortSignal', async () => {
    const [controller, sleep] = [new AbortController(), createUniqueSleepCommand()];
    const pending = execCmd(`${sleep}`, { signal: controller.signal });
    const id = await startSession(`${sleep}`, { signal: controller.signal });
    await waitUntil(() => sleep.count() === 2);
    controller.abort();
    await assert.rejects(pending, { name: 'AbortError' });
    assert.deepEqual([(await waitSession(id)).status, sleep.count()], ['failed', 0]);
    await assert.rejects(execCmd('true', { signal: controller.signal }), { name: 'AbortError' });
  });
});

it('answers calls while commands flood it', async () => {
  const floods = await Promise.all(
    Array.from({ length: 12 }, () => startSession('cat /dev/urandom', { timeout: 120, maxOutputBytes: 1000 })),
  );
  for (let n = 0; n < 20; n++) assert.equal((await querySession(floods[n % floods.length])).status, 'running');
  await Promise.all(floods.map(cliManager.clearSession));
});

it('takes a fraction of a second for a limit, and refuses options that would be ignored at a cost', async () => {
  assert.equal((await getResult('sleep 99', { timeout: 0.5 })).timeOut, true);
  await assert.rejects(execCmd('true', { timeout: -0.5 }), { code: 401 });
  for (const [options, message] of [
    [{ cwd: '/tmp' }, /use workDir/],
    [{ timeoutMs: 5 }, /in seconds/],
    [{ deny: ['/etc'] }, /key of policy/],
  ]) {
    assert.throws(() => execCmd('true', options), { code: 401, message });
  }
  assert.equal((await getResult(String.raw`printf %s '\ud83d ${'😀'[0]}'`)).outputText, '\\ud83d \ufffd');
});

it("does not show a command the last one's IPC objects", async () => {
  assert.equal(restartBroker().sandbox, 'full');
  const formatQueueCommand = (flags) =>
    `/usr/bin/python3 -c 'import ctypes, os; exit(ctypes.CDLL(None).mq_open(b"/left", ${flags}, 0o600, None) < 0)'`;
  const isListed = (kind) => `ipcs ${kind} | grep -q ^0x`;
  const cases = [
    ['ipcmk -M 1', isListed('-m')],
    ['ipcmk -S 1', isListed('-s')],
    ['ipcmk -Q', isListed('-q')],
    [formatQueueCommand('os.O_CREAT'), formatQueueCommand(0)],
  ];
  for (const [createCommand, findCommand] of cases) {
    assert.equal((await getResult(`${createCommand} && ${findCommand}`)).exitCode, 0, createCommand);
    assert.equal((await getResult(findCommand)).exitCode, 1, findCommand);
  }
  const policy = '{"deny":["/proc/sysvipc"]}';
  assert.equal((await getResult('ipcmk -M 1', { policy })).exitCode, 0);
  assert.equal((await getResult('ipcrm -m 0', { policy })).exitCode, 1);
});
