// The abilitykit command.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { describe, it } from 'node:test';

import { connect, createCard, install } from './support/apps.mjs';
import {
  ak,
  akJson,
  createTempDirectory,
  getBrokerPid,
  waitUntil,
  home,
  root,
  run,
  createUniqueSleepCommand,
  start,
  state,
  writeFiles,
} from './support/fixture.mjs';

it('has help with an example for every command', () => {
  const commands = [...ak(['--help']).stdout.matchAll(/^ {2}([a-z]+) {2}/gm)]
    .map(([, name]) => name)
    .filter((name) => name !== 'help');
  assert.ok(commands.length >= 20);
  for (const name of commands)
    assert.match(ak([name, '--help']).stdout, new RegExp(`Examples?:\\n.*abilitykit ${name}`));
});

for (const [template, expected] of [
  ['skill', /Hello, Ada!/],
  ['agent', /^You said: hello\n$/],
]) {
  it(`writes a new ${template} that passes check and runs as it says`, () => {
    const cwd = createTempDirectory();
    const { next, directory: createdDirectory } = akJson(['new', template, `My ${template}`], { cwd });
    assert.equal(ak(['check', createdDirectory], { cwd }).stdout, '0 errors, 0 warnings\n');
    assert.match(next.map((line) => run('sh', ['-c', line], { cwd }).stdout).at(-1), expected);
    assert.equal(ak(['new', template, createdDirectory], { cwd, check: false }).status, 2);
  });
}

it('passes bytes, arguments and the exit status through exec', () => {
  const [cwd, input] = [createTempDirectory(), Buffer.from(Array.from({ length: 300_000 }, (_, n) => n))];
  assert.ok(
    ak(['exec', 'tee copy'], { cwd, input, encoding: 'buffer' }).stdout.equals(input) &&
      fs.readFileSync(`${cwd}/copy`).equals(input),
  );
  assert.equal(
    ak(['exec', '--', 'printf', '[%s]', "a b'", '$HOME', '--json'], { cwd }).stdout,
    "[a b'][$HOME][--json]",
  );
  assert.equal(ak(['exec', '-e', 'A=1', '-e', 'B', 'echo $A$B$C'], { cwd, env: { B: '2', C: '3' } }).stdout, '12\n');
  assert.equal(ak(['exec', '--pty', 'test -t 1 && echo terminal'], { cwd }).stdout, 'terminal\r\n');
  assert.equal(akJson(['exec', 'cat'], { cwd, input: 'text' }).result.outputText, 'text');
  const getExitStatus = (...args) => ak(['exec', ...args], { cwd, check: false }).status;
  assert.deepEqual(
    [
      getExitStatus('exit 7'),
      getExitStatus('kill $$'),
      getExitStatus('--timeout', '1', 'sleep 99'),
      getExitStatus('--policy', '{', 'true'),
    ],
    [7, 143, 124, 125],
  );
  assert.equal(run('sh', ['-c', 'abilitykit exec yes | head -1'], { cwd }).stdout, 'y\n');
});

it('passes an interrupt on to the command', async () => {
  const sleep = createUniqueSleepCommand();
  const child = start('abilitykit', ['exec', `trap 'echo interrupted; exit 9' INT; ${sleep}`], {
    cwd: createTempDirectory(),
  });
  await waitUntil(() => sleep.count() === 1);
  assert.match(ak(['ps']).stdout, /trap/);
  child.kill('SIGINT');
  assert.deepEqual([await child.nextLine(), (await child.exited)[0]], ['interrupted', 9]);
});

it('exchanges messages with an agent, and lists as tables and as JSON', () => {
  ak(['install', `${root}/examples/echo`]);
  assert.equal(
    ak(['connect', 'words', '--auth', 'Ada'], { input: 'a b\nc' }).stdout,
    '[auth] Welcome, Ada.\n2 words, 2 so far\n1 words, 3 so far\n',
  );
  assert.equal(
    ak(['connect', 'com.example.echo', 'echo', '--json'], { input: '中\n' }).stdout,
    '{"type":"data","data":"中"}\n',
  );
  assert.match(ak(['cards', 'com.example.echo']).stdout, /^BUNDLE +AGENT.*\ncom\.example\.echo +echo +1\.0\.0 /);
  for (const args of [['cards'], ['skills'], ['apps'], ['match', 'hello'], ['logs', 'com.example.echo']])
    assert.ok(Array.isArray(akJson(args)));
  const { status, stderr } = ak(['--json', 'connect', 'nobody'], { check: false });
  assert.deepEqual([status, JSON.parse(stderr).code], [4, 35600001]);
});

it('waits for the rest of an answer as long as --quiet says', () => {
  install('com.test.pausing', { runtime: 'arkts', cards: [createCard('pausing')] });
  const input =
    "!eval proxy.sendData('first'); await new Promise((go) => setTimeout(go, 1500)); setTimeout(() => { throw new Error('over'); }); return 2";
  assert.equal(ak(['connect', 'pausing', '--quiet', '600'], { input, check: false }).stdout, 'first\n2\n');
  assert.match(ak(['connect', 'pausing', '--quiet=-1'], { input, check: false }).stderr, /--quiet/);
});

it('waits as long for a later line as an earlier one took, whatever the number of parts', () => {
  const formatLine = (ms) =>
    `!eval await (this.queue = Promise.resolve(this.queue).then(() => new Promise((go) => setTimeout(go, ${ms})))); proxy.sendData('part'); return ${ms}\n`;
  assert.equal(
    ak(['connect', 'pausing', '--quiet', '0'], { input: formatLine(2000) + formatLine(300) }).stdout,
    'part\n2000\npart\n300\n',
  );
});

it("strips escape sequences from an app's text", () => {
  ak([
    'install',
    writeFiles(createTempDirectory(), { 'sly/SKILL.md': '---\nname: sly\ndescription: "\\e]0;title\\a"\n---' }),
  ]);
  assert.ok(!(ak(['skills']).stdout + ak(['skills', 'sly']).stdout).includes('\x1b'));
});

it('behaves as any other program in a shell script', () => {
  const runShell = (line) => run('sh', ['-c', line], { cwd: createTempDirectory(), check: false, timeout: 120_000 });
  assert.equal(
    runShell(`abilitykit exec 'for n in 1 2 3; do echo o$n; echo e$n >&2; done' 2>&1`).stdout,
    'o1\ne1\no2\ne2\no3\ne3\n',
  );
  assert.equal(runShell('seq 3 | while read n; do abilitykit exec -n echo $n; done').stdout, '1\n2\n3\n');
  assert.equal(runShell('abilitykit exec -t yes | head -1; echo ended').stdout, 'y\r\nended\n');
  for (const line of ['exec echo lost', 'ps'])
    assert.match(runShell(`abilitykit ${line} >/dev/full || echo failed >&2`).stderr, /No space left[^]*failed/);
  assert.match(
    runShell(`abilitykit exec 'echo hi' --network all`).stderr,
    /put --network and the other options before the command/,
  );
  const unblock = `/usr/bin/python3 -c 'import os; os.set_blocking(1, False)'`;
  assert.equal(
    runShell(`(${unblock}; abilitykit exec head -c 1000000 /dev/zero) | (sleep 0.3; wc -c)`).stdout,
    '1000000\n',
  );
});

it('ignores SIGHUP under nohup', async () => {
  const child = start('nohup', ['abilitykit', 'exec', 'echo ready; read line; echo $line'], {
    cwd: createTempDirectory(),
  });
  await child.nextLine();
  child.kill('SIGHUP');
  ak(['ps']);
  child.stdin.end('survived\n');
  assert.deepEqual([await child.nextLine(), (await child.exited)[0]], ['survived', 0]);
});

it('runs several words as a program, and reports killed descendants', () => {
  const cwd = createTempDirectory();
  assert.equal(ak(['exec', '--', 'echo', 'a\\nb'], { cwd }).stdout, 'a\\nb\n');
  assert.equal(
    JSON.parse(ak(['--json', 'exec', '--', 'sh', '-c', 'kill -USR1 $$'], { cwd, check: false }).stdout).result
      .signalNumber,
    10,
  );
  assert.match(ak(['exec', `${createUniqueSleepCommand()} &`], { cwd }).stderr, /left running was ended/);
});

it('protects a path under ~, in workDir or in the current directory', () => {
  writeFiles(home, { private: 'secret' });
  const cwd = writeFiles(createTempDirectory(), { 'app/.env': 'secret', 'app/open': 'open' });
  for (const [path, file] of [
    ['~/private', `${home}/private`],
    ['.env', '.env'],
    ['app/.env', '.env'],
  ]) {
    assert.equal(
      ak(['exec', '-C', 'app', '--read', '~', '--deny', path, `cat ${file}; cat open`], { cwd }).stdout,
      'open',
      path,
    );
  }
  writeFiles(cwd, { 'kept/file': '' });
  const writeBoth = ['exec', '-C', 'app', '--write', '.', '--read-only', 'kept', 'touch ../allowed ../kept/new'];
  assert.match(ak(writeBoth, { cwd, check: false }).stderr, /kept\/new.*(Read-only file system|Permission denied)/);
  assert.ok(fs.existsSync(`${cwd}/allowed`));
  assert.deepEqual(fs.readdirSync(`${cwd}/kept`), ['file']);
  const createProtected = ['exec', '-C', 'app', '--write', '.', '--read-only', 'new', 'touch ../new && sleep 99'];
  const { status, stderr } = ak(createProtected, { cwd, check: false });
  assert.match(stderr, /protectedPath|new.*(Read-only file system|Permission denied)/);
  assert.notEqual(status, 0);
  assert.match(
    ak(['exec', '--deny', '$HOME/private', 'true'], { cwd, check: false }).stderr,
    /variables are not expanded/,
  );
});

it('stops and continues with its command, and dies of a SIGINT that kills it', async () => {
  const sleep = createUniqueSleepCommand();
  const child = start('abilitykit', ['exec', `setsid ${sleep} & wait`], { cwd: createTempDirectory() });
  const isStopped = () => run('pgrep', ['-r', 'T', '-cfx', `${sleep}`], { check: false }).stdout === '1\n';
  await waitUntil(() => sleep.count() === 1);
  child.kill('SIGTSTP');
  await waitUntil(isStopped);
  await waitUntil(() => child.kill('SIGCONT') && !isStopped());
  child.kill('SIGINT');
  assert.deepEqual(await child.exited, [null, 'SIGINT']);
});

it('keeps a PATH with an entry that is not UTF-8, and names a workDir that is not UTF-8', () => {
  const cwd = createTempDirectory();
  assert.match(
    run('sh', ['-c', `PATH=/first:$(printf '/\\377'):$PATH abilitykit exec 'echo $PATH'`], { cwd }).stdout,
    /^\/first:/,
  );
  assert.match(
    run('sh', ['-c', `odd=$(printf '\\377'); mkdir $odd; (cd $odd; abilitykit exec true); rmdir $odd`], { cwd }).stderr,
    /is not UTF-8/,
  );
});

it('begins a new audit log when the old one is moved away', async () => {
  ak(['exec', 'true']);
  fs.renameSync(`${state}/audit.jsonl`, `${state}/audit.old`);
  ak(['exec', 'echo afterwards']);
  await waitUntil(
    () =>
      fs.existsSync(`${state}/audit.jsonl`) && fs.readFileSync(`${state}/audit.jsonl`, 'utf8').includes('afterwards'),
  );
});

it('passes each signal on, and kills a command only after repeated signals', async () => {
  const server = start('abilitykit', [
    'exec',
    '-n',
    'trap "echo got" HUP TERM; echo ready; while :; do (trap "" HUP TERM; sleep 0.01) & wait; done',
  ]);
  await server.nextLine();
  for (const signal of ['SIGHUP', 'SIGHUP', 'SIGHUP', 'SIGTERM', 'SIGTERM']) {
    server.kill(signal);
    assert.equal(await server.nextLine(), 'got');
  }
  await waitUntil(() => !server.kill('SIGTERM'));
  assert.equal((await server.exited)[0], 137);
});

it('fails when a background process is killed while it is still working', () => {
  const options = { cwd: createTempDirectory(), check: false };
  const command = '(while :; do :; done) & echo started';
  const { status, stdout, stderr } = ak(['exec', command], options);
  assert.equal(stdout, 'started\n');
  assert.match(stderr, /still working.*descendantTimeout/);
  assert.equal(status, 124);
});

it('merges flags into a policy whose keys are in another letter case', () => {
  const [cwd, first, second] = [createTempDirectory(), createTempDirectory(), createTempDirectory()];
  const policy = JSON.stringify({ Write: [first], NETWORK: 'all' });
  ak(['exec', '--policy', policy, '--write', second, '--network', 'none', `touch ${first}/a ${second}/b`], { cwd });
  assert.deepEqual([...fs.readdirSync(first), ...fs.readdirSync(second)], ['a', 'b']);
});

describe('connect', () => {
  function installAgent(agentId, classBody) {
    const source = `import { AgentExtensionAbility } from '@kit.AbilityKit';
      export default class extends AgentExtensionAbility { ${classBody} }`;
    install(`com.test.${agentId}`, { runtime: 'arkts', cards: [createCard(agentId)], files: { 'agent.ets': source } });
  }
  const runConnect = (args, input) => ak(['connect', ...args], { input, check: false });

  it('fails for an agent that never answers, unless --wait is 0', () => {
    installAgent('silent', 'onData() {}');
    const { status, stderr } = runConnect(['silent', '--wait', '0.2', '--quiet', '0'], 'one\n');
    assert.match(stderr, /agent "silent" did not answer line 1 within 0\.2 s/);
    assert.equal(status, 1);
    assert.equal(runConnect(['silent', '--wait', '0'], 'one\n').status, 0);
  });

  it('does not count a greeting or an auth message as an answer', () => {
    installAgent('greeter', `onConnect(want, proxy) { proxy.sendData('hi'); } onData(proxy) { proxy.authorize('?'); }`);
    const { status, stdout, stderr } = runConnect(['greeter', '--wait', '1', '--quiet', '0'], 'one\n');
    assert.match(stdout, /^hi\n/);
    assert.match(stderr, /did not answer line 1/);
    assert.equal(status, 1);
  });

  it('waits for an answer that follows a greeting by more than --quiet', () => {
    installAgent(
      'delayed',
      `onConnect(want, proxy) { proxy.sendData('hi'); }
       onData(proxy, text) { setTimeout(() => proxy.sendData(text), 500); }`,
    );
    assert.equal(ak(['connect', 'delayed', '--quiet', '0'], { input: 'one\n' }).stdout, 'hi\none\n');
  });

  it('fails for an unanswered line even if later answers outnumber the lines, and marks those as late', () => {
    installAgent(
      'selective',
      `onData(proxy, text) { if (text !== 'skip') for (const n of [1, 2]) proxy.sendData(text + n); }`,
    );
    const { status, stdout, stderr } = runConnect(['selective', '--wait', '1'], 'skip\nb\n');
    assert.equal(stdout, '[late] b1\n[late] b2\n');
    assert.match(stderr, /did not answer line 1/);
    assert.equal(status, 1);
  });

  it('prints an answer that arrives after --wait, marked as late', async () => {
    installAgent('overdue', 'onData(proxy, text) { setTimeout(() => proxy.sendData(text), 1500); }');
    const child = start('abilitykit', ['--json', 'connect', 'overdue', '--wait', '0.1', '--quiet', '0']);
    child.stdin.write('one\n');
    assert.deepEqual(JSON.parse(await child.nextLine()), { type: 'data', data: 'one', late: true });
    child.stdin.end();
    assert.equal((await child.exited)[0], 0);
  });

  it('answers many lines in order, also through a stdout that is not read for longer than --wait', () => {
    installAgent('mirror', 'onData(proxy, text) { proxy.sendData(text); }');
    const input = Array.from({ length: 2000 }, (_, index) => `${String(index).padEnd(100, '.')}\n`).join('');
    const pipeline = 'abilitykit connect mirror --wait 3 --quiet 0 | (sleep 5; cat)';
    assert.equal(run('bash', ['-o', 'pipefail', '-c', pipeline], { input }).stdout, input);
  });

  it('passes on the error of a disconnect that could not deliver every line', () => {
    installAgent('blocked', 'onData() { for (;;); }');
    const { status, stderr } = runConnect(['blocked', '--wait', '0'], 'one\ntwo\n');
    assert.match(stderr, /error 35600002/);
    assert.equal(status, 1);
  });

  it('waits for input on a non-blocking stdin, as do env and exec --pty', () => {
    const setNonBlocking = `/usr/bin/python3 -c 'import os; os.set_blocking(0, False)'`;
    const runWithLateInput = (command) =>
      run('sh', ['-c', `(sleep 1; echo late) | (${setNonBlocking}; abilitykit ${command})`], {
        cwd: createTempDirectory(),
      }).stdout;
    assert.equal(runWithLateInput('connect mirror --quiet 0'), 'late\n');
    assert.match(runWithLateInput(`exec --pty 'read line; echo "<$line>"'`), /<late>/);
    assert.equal(runWithLateInput('env com.test.mirror TEST_KEY && abilitykit env com.test.mirror'), 'TEST_KEY\n');
  });
});

it("lets an app read the configuration of its Node's shared OpenSSL, and no private key beside it", async (t) => {
  const openssl = writeFiles(createTempDirectory(), { 'openssl.cnf': 'configuration', 'private/key': 'secret' });
  const directory = createTempDirectory();
  writeFiles(directory, {
    'crypto.c': `const char *OPENSSL_info(int type) { return type == 1001 ? "${openssl}" : 0; }`,
    node: `#!/bin/sh\nLD_PRELOAD=${directory}/libcrypto.so.3 exec ${process.execPath} "$@"`,
  });
  run('cc', ['-shared', '-fPIC', '-o', 'libcrypto.so.3', 'crypto.c'], { cwd: directory });
  install('com.test.openssl', { runtime: 'node', env: { PATH: `${directory}:${process.env.PATH}` } });
  const connection = await connect('com.test.openssl');
  t.after(() => connection.close());
  const readFile = (name) =>
    connection.evaluate(`return (await load('node:fs')).readFileSync('${openssl}/${name}', 'utf8')`);
  assert.equal(await readFile('openssl.cnf'), 'configuration');
  assert.match((await readFile('private/key')).error, /^(ENOENT|EACCES)$/);
});

it("prints the broker's log when no app is named", () => {
  const brokerPid = getBrokerPid();
  assert.match(ak(['logs']).stdout, new RegExp(`\\b${brokerPid}\\b`));
});

describe('policy flags', () => {
  it('expose a hidden path with --read, and leave it read-only', () => {
    writeFiles(home, { 'notes/today': 'note' });
    const options = { cwd: createTempDirectory(), check: false };
    const command = `cat ${home}/notes/today; echo edit >> ${home}/notes/today`;
    assert.match(ak(['exec', command], options).stderr, /cat: .*(No such file|Permission denied)/);
    const { stdout, stderr } = ak(['exec', '--read', '~/notes', command], options);
    assert.equal(stdout, 'note');
    assert.match(stderr, /Read-only file system|Permission denied/);
  });

  it('hide what matches a --deny pattern, at any depth or relative to the current directory', () => {
    const files = { 'app/.env.local': 'a', 'app/deep/.env': 'b', 'app/deep/id.pem': 'c', 'app/public': 'd' };
    const cwd = writeFiles(createTempDirectory(), files);
    const command = 'cat .env.local deep/.env deep/id.pem public; true';
    for (const [pattern, expected] of [
      ['**/.env*', 'cd'],
      ['*.pem', 'abd'],
      ['app/deep/*.pem', 'abd'],
    ])
      assert.equal(ak(['exec', '-C', 'app', '--deny', pattern, command], { cwd }).stdout, expected, pattern);
  });

  it('allow an outside Unix socket with --socket', async (t) => {
    const cwd = createTempDirectory();
    const server = net.createServer((socket) => socket.end('hello\n')).listen(`${cwd}/server.sock`);
    t.after(() => server.close());
    await once(server, 'listening');
    const script = `net.connect('server.sock').on('error', ({ code }) => console.log(code)).pipe(process.stdout)`;
    const runClient = (...flags) =>
      start('abilitykit', ['exec', '-n', ...flags, '--', 'node', '-e', script], { cwd }).nextLine();
    assert.match(await runClient(), /^(EACCES|EPERM|ECONNREFUSED)$/);
    assert.equal(await runClient('--socket', 'server.sock'), 'hello');
  });

  it('warn of a --write path that does not exist', () => {
    const { stderr } = ak(['exec', '--write', '~/missing', 'true'], { cwd: createTempDirectory() });
    assert.match(stderr, /^abilitykit: warning: .*missing/);
  });
});

it('removes the private home of one project, or of all', () => {
  const [first, second] = [createTempDirectory(), createTempDirectory()];
  const listCaches = () => [first, second].map((cwd) => ak(['exec', 'cat ~/cache; true'], { cwd }).stdout);
  for (const cwd of [first, second]) ak(['exec', 'printf cached > ~/cache'], { cwd });
  assert.deepEqual(listCaches(), ['cached', 'cached']);
  assert.deepEqual(akJson(['clean'], { cwd: first }), { removed: 1 });
  assert.deepEqual(listCaches(), ['', 'cached']);
  assert.match(ak(['clean', '--all']).stdout, /^Removed \d+ private homes/);
  assert.deepEqual(listCaches(), ['', '']);
});
