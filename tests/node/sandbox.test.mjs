// What the sandbox stops, at both levels, as far as each promises. Everything it reaches for is the test's own.
import assert from 'node:assert/strict';
import dgram from 'node:dgram';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { before, describe, it } from 'node:test';

import { install } from './support/apps.mjs';
import {
  ak,
  createStateDirectory,
  writeConfig,
  createTempDirectory,
  waitUntil,
  home,
  evaluateInSubprocess,
  isRoot,
  kit,
  getNodeArgs,
  restartBroker,
  run,
  scratch,
  start,
  state,
  writeFiles,
} from './support/fixture.mjs';
import {
  assertDenied,
  assertFails,
  describeLevels,
  exec,
  formatPython,
  isSuccessful,
  quoteWord,
  readOutput,
  runChecked,
  startPaused,
} from './support/sandbox.mjs';

const { cliManager } = kit;
const REFUSED = /PermissionError|ConnectionRefusedError|FileNotFoundError/;
const formatNode = (code) => [process.execPath, ...getNodeArgs(code)].map(quoteWord).join(' ');

function defineTests(context) {
  const { level, isFull, disabledFeature } = context;

  it('writes in workDir and the temporary directories, and nowhere else', async () => {
    const [workDir, outside] = [createTempDirectory(), writeFiles(createTempDirectory(), { file: 'text' })];
    assert.ok(
      await isSuccessful(
        'mkdir a b && echo x >a/f && mv a/f b && echo >/dev/null && rm "$(mktemp)" "$(mktemp -p /dev/shm)"',
        { workDir },
      ),
    );
    const options = { workDir, policy: { read: [outside] } };
    assert.equal(await readOutput(`cat ${outside}/file`, options), 'text');
    const attempts = [
      `echo >${outside}/new`,
      `echo >>${outside}/file`,
      `ln ${outside}/file link`,
      formatPython(`import os; os.truncate("${outside}/file", 0)`),
      `mv ${outside}/file .`,
    ];
    for (const cmd of attempts) await assertDenied(cmd, options);
    await assertDenied(`chmod 777 ${outside}`, options);
  });

  it('runs in / and in the home directory without making them writable', async () => {
    await runChecked('test "$PWD" = "$HOME"; touch new', { workDir: home });
    assert.equal(await readOutput(`pwd; touch ${home}/new`), '/\n');
    assert.equal(fs.existsSync(`${home}/new`), false);
    assert.ok(await isSuccessful('touch new', { workDir: createTempDirectory('project', home) }));
  });

  it('hides credentials in an exposed home, also those that are new or replaced', async () => {
    const [secrets, options] = [
      ['.ssh/id_test', '.netrc', '.config/gh/hosts.yml', 'snap/firefox/common/logins'],
      { policy: { read: ['~'] } },
    ];
    writeFiles(home, {
      ...Object.fromEntries(secrets.map((name) => [name, 'secret'])),
      '.config/app/settings': 'plain',
    });
    for (const file of secrets) await assertDenied(`cat ~/${file}`, options);
    assert.equal(await readOutput('cat ~/.config/app/settings', options), 'plain');
    if (isFull) await assertDenied('ls ~/.ssh/id_test', options);

    fs.rmSync(`${home}/.aws`, { recursive: true, force: true });
    writeFiles(home, { '.netrc.new': 'secret' });
    const session = await startPaused('cat ~/.netrc ~/.aws/credentials ~/notes.txt', options);
    writeFiles(home, { '.aws/credentials': 'secret', 'notes.txt': 'plain' });
    fs.renameSync(`${home}/.netrc.new`, `${home}/.netrc`);
    assert.equal((await session.finish()).outputText, 'plain');

    const vault = writeFiles(createTempDirectory(), { key: 'secret' });
    fs.symlinkSync(vault, `${home}/.gnupg`);
    await assertDenied(`cat ${vault}/key`, { policy: { read: [scratch] } });
    fs.unlinkSync(`${home}/.gnupg`);
  });

  it('opens a credential store only to a policy that grants it', async () => {
    writeFiles(home, { '.ssh/id_test': 'secret' });
    assert.equal(await readOutput('cat ~/.ssh/id_test', { policy: { readOnly: ['~/.ssh'] } }), '');
    assert.equal(
      await readOutput('cat ~/.ssh/id_test', { policy: { mounts: [{ source: '~/.ssh', mode: 'ro' }] } }),
      'secret',
    );
    await assert.rejects(exec('true', { workDir: `${home}/.ssh` }), { code: 401 });
  });

  it("keeps the broker's state and other processes' secrets out of reach", async () => {
    await assertDenied(`cat ${state}/audit.jsonl`);
    await assertDenied(`cat ${state}/audit.jsonl`, { policy: { read: [scratch] } });
    await assertDenied(`echo >${state}/planted`, { policy: { read: [scratch] } });
    await assertDenied(`cat /proc/${process.pid}/environ`);
    await assert.rejects(exec('true', { policy: { write: [state] } }), { code: 801 });
    await assert.rejects(exec('true', { policy: { write: [scratch] } }), {
      code: 801,
      message: new RegExp(`${scratch} .* ${state}`),
    });
  });

  it('gives a private TMPDIR if the state lies under /tmp', () => {
    const parent = createTempDirectory('abilitykit', '/tmp');
    const env = createStateDirectory(`${parent}/state`);
    assert.equal(restartBroker(disabledFeature, env).sandbox, level);
    const exitOf = (cmd, ...flags) => ak(['exec', '-C', '/', ...flags, cmd], { env, check: false }).status;
    assert.equal(exitOf('echo x >"$(mktemp)"'), 0);
    for (const cmd of [`mv ${parent} ${parent}.moved`, `touch ${parent}/new`, `cat ${parent}/state/audit.jsonl`])
      assert.equal(exitOf(cmd), 1);
    assert.match(ak(['exec', '-C', parent, 'true'], { env, check: false }).stderr, /overlaps.*801/);
  });

  it('refuses a policy with a typo or a rule that it cannot keep', async () => {
    const workDir = createTempDirectory();
    const group = (rules) => ({ AddOperationControlRuleGroups: [{ Scope: { Type: 'self_session' }, ...rules }] });
    await assert.rejects(exec('touch ran', { workDir, policy: { netwrok: 'all' } }), { code: 401, message: /netwrok/ });
    await assert.rejects(exec('touch ran', { workDir, policy: { write: ['*.pem'] } }), {
      code: 401,
      message: /write\[0\].*patterns/,
    });
    await assert.rejects(exec('touch ran', { workDir, policy: { deny: ['*.[pem'] } }), {
      code: 401,
      message: /pattern.*unclosed/,
    });
    await assert.rejects(exec('touch ran', { workDir, policy: group({ Process: { DenyExecCmd: ['rm'] } }) }), {
      code: 801,
      message: /Process/,
    });
    await assert.rejects(exec('touch ran', { workDir, policy: { unconfined: true, network: 'none' } }), { code: 801 });
    assert.deepEqual(fs.readdirSync(workDir), []);
  });

  it('passes over an absent path, and leaves no placeholder', async () => {
    const [workDir, extra] = [createTempDirectory(), createTempDirectory()];
    const policy = { deny: ['absent'], readOnly: ['gone/too'], write: [`${extra}/absent`, extra] };
    const { status, result } = await exec(`touch ${extra}/made`, {
      workDir,
      policy: { ...policy, write: [...policy.write, `${home}/absent`] },
    });
    assert.equal(status, 'completed');
    assert.ok(
      result.warnings.includes(`policy.write names ${home}/absent, which does not exist; create it first`),
      result.warnings,
    );
    assert.deepEqual([fs.readdirSync(workDir), fs.readdirSync(extra)], [[], ['made']]);
  });

  it('denies a file by every name, and leaves its siblings', async () => {
    const tree = writeFiles(createTempDirectory(), { 'sub/.env': 'secret', 'sub/sibling': 'plain' });
    fs.symlinkSync('sub/.env', `${tree}/alias`);
    const cmd = `cd ${tree}; cat sub/.env alias sub/sibling`;
    assert.equal(await readOutput(cmd, { policy: { read: [tree], deny: [`${tree}/sub/.env`] } }), 'plain');

    const inWritableTree = { workDir: tree, policy: { deny: ['alias'] } };
    assert.equal(
      await readOutput(`mv sub moved; rm -f alias; ln sub/.env hard; cat moved/.env hard; ${cmd}`, inWritableTree),
      'plain',
    );
    assert.equal(await readOutput(cmd, inWritableTree), 'plain');
  });

  it('notices a change to a directory that had long been still', async () => {
    const tree = writeFiles(createTempDirectory(), { 'deep/plain': 'plain', 'deep/old': 'old', 'next/key': 'secret' });
    const run = () =>
      readOutput(`cat ${tree}/deep/new/key ${tree}/deep/old ${tree}/deep/plain`, {
        policy: { read: [tree], deny: ['new/key', 'old'].map((item) => `${tree}/deep/${item}`) },
      });
    for (const change of [
      () => fs.renameSync(`${tree}/next`, `${tree}/deep/new`),
      () => fs.renameSync(`${writeFiles(tree, { fresh: 'secret' })}/fresh`, `${tree}/deep/old`),
    ]) {
      await isSuccessful('sleep 0.05');
      restartBroker(disabledFeature);
      assert.equal(await run(), 'plain');
      change();
      assert.equal(await run(), 'plain');
    }
  });

  it('cannot end, stop or look into its supervisor', { skip: !isFull }, async () => {
    const cmd =
      'for signal in KILL STOP TERM SEGV SEGV BUS BUS CHLD; do kill -$signal $PPID; sleep 0.01; done; readlink /proc/$PPID/fd/0; cat /proc/$PPID/maps || echo closed';
    for (let n = 0; n < 2; n++) assert.equal(await readOutput(cmd), 'closed\n');
  });

  it('follows a denied directory that has moved and left a link', async () => {
    const tree = writeFiles(createTempDirectory(), { 'secrets/key': 'secret', plain: 'plain' });
    const policy = { deny: [`${tree}/secrets`] };
    const run = () => readOutput(`cat ${tree}/*/key ${tree}/plain`, { policy, workDir: tree });
    assert.equal(await run(), 'plain');
    fs.renameSync(`${tree}/secrets`, `${tree}/moved`);
    fs.symlinkSync('moved', `${tree}/secrets`);
    assert.deepEqual(await Promise.all([run(), run()]), ['plain', 'plain']);
  });

  it('keeps part of a writable tree read-only', async () => {
    const options = {
      workDir: writeFiles(createTempDirectory(), { '.git/config': 'old' }),
      policy: { readOnly: ['.git'] },
    };
    assert.equal(
      await readOutput('echo new >.git/config; mv .git moved; touch file && cat .git/config', options),
      'old',
    );
  });

  it('does not follow a link that a command could have planted', async () => {
    const [workDir, outside] = [createTempDirectory(), createTempDirectory()];
    await exec(`ln -s ${outside} build`, { workDir });
    await assert.rejects(exec('touch build/x', { workDir, policy: { write: ['build'] } }), { code: 801 });
  });

  it("reaches none of the test's own listeners", async (t) => {
    const path = `${createTempDirectory()}/socket`;
    const abstract = `\0abilitykit-test-${process.pid}-${level}`.padEnd(108, 'x');
    const servers = [{ host: '127.0.0.1', port: 0 }, { path }, { path: abstract }].map((address) =>
      net.createServer((client) => client.destroy()).listen(address),
    );
    const udp = dgram.createSocket('udp4').bind(0, '127.0.0.1');
    t.after(() => [...servers, udp].forEach((server) => server.close()));
    await Promise.all([...servers, udp].map((server) => once(server, 'listening')));
    const socket = (code) => formatPython(`from socket import *; ${code}`);
    const tcp = socket(`create_connection(("127.0.0.1", ${servers[0].address().port}))`);
    const unix = [path, abstract].map((address) => socket(`socket(AF_UNIX).connect(${JSON.stringify(address)})`));
    const datagram = socket(`socket(AF_INET, SOCK_DGRAM).sendto(b"x", ("127.0.0.1", ${udp.address().port}))`);
    for (const cmd of [tcp, datagram, ...unix, socket('socketpair(AF_UNIX, SOCK_DGRAM)')])
      await assertDenied(cmd, { policy: { network: 'none' } }, REFUSED);
    await assertDenied(tcp, {}, REFUSED);

    const allow = {
      AddOperationControlRuleGroups: [{ Scope: { Type: 'current_task' }, Network: { DefaultAction: 'allow' } }],
    };
    assert.ok(await isSuccessful(tcp, { policy: allow }));
    await assertDenied(unix[0], { policy: { network: 'all' } }, REFUSED);

    const policy = { network: 'loopback' };
    if (!isFull) return assert.rejects(exec('true', { policy }), { code: 801 });
    await assertDenied(tcp, { policy }, REFUSED);
    assert.ok(
      await isSuccessful(socket('s = create_server(("127.0.0.1", 0)); create_connection(s.getsockname())'), { policy }),
    );
  });

  it('inherits only the listed variables', async (t) => {
    const set = { TEST_API_KEY: 'secret', LC_TIME: 'C', HTTPS_PROXY: 'http://127.0.0.1:1' };
    Object.assign(process.env, set);
    t.after(() => Object.keys(set).forEach((name) => delete process.env[name]));
    const show = 'echo "$TEST_API_KEY,$LC_TIME,$HTTPS_PROXY,$GIVEN,${PATH%%:*},$ABILITYKIT_HOME"';
    assert.equal(await readOutput(show, { env: { GIVEN: '$(id)', PATH: '/first' } }), ',C,,$(id),/first,\n');
    assert.match(await readOutput(show, { policy: { network: 'all' } }), /^,C,http:/);
    // The file shows the environment at `exec`, so the process must be started with the value.
    const holder = start('sleep', ['99']);
    t.after(() => holder.kill());
    await assertDenied(`grep TEST_API_KEY=secret /proc/${holder.pid}/environ`);
  });

  it('does not guess a denial from text', async () => {
    const { result } = await exec('echo "permission denied" >&2; exit 13');
    assert.deepEqual(
      { ...result, executionTime: 0 },
      { exitCode: 13, timeOut: false, executionTime: 0, errorText: 'permission denied\n' },
    );
  });

  it('cannot signal or limit a process outside', async (t) => {
    const victim = start('sleep', ['99']);
    t.after(() => victim.kill());
    await assertDenied(`prlimit --pid ${victim.pid} --core=0`);
    for (const call of [
      `setpriority(0, ${victim.pid}, 19)`,
      `sched_setscheduler(${victim.pid}, SCHED_BATCH, sched_param(0))`,
      `sched_setaffinity(${victim.pid}, sched_getaffinity(0))`,
    ]) {
      await assertDenied(formatPython(`from os import *; ${call}`));
    }
    await runChecked(
      formatPython('from os import *; setpriority(0, getpid(), 19); sched_setaffinity(getpid(), sched_getaffinity(0))'),
    );
    await assertDenied(`kill -CONT ${victim.pid}`);
    const group = run('ps', ['-o', 'pgid=', '-p', String(victim.pid)]).stdout.trim();
    await assertDenied(formatPython(`import os; os.killpg(${group}, 0)`), {}, /not permitted|No such process/);
    assert.equal(await readOutput('sleep 99 & kill $!; wait $!; echo $?; kill -0 0 && echo group'), '143\ngroup\n');
    assert.equal(await readOutput('kill -9 $PPID 2>/dev/null; echo alive'), 'alive\n');
  });

  it('opens a device only once it is granted', { skip: !isRoot && 'only root can make a device' }, async () => {
    const device = `${createTempDirectory()}/null`;
    run('mknod', [device, 'c', '1', '3']);
    await assertDenied(`echo >> ${device}`, { policy: { read: [device] } });
    assert.ok(await isSuccessful(`echo >> ${device}`, { policy: { write: [device] } }));
  });

  it('ends a session at a limit, and names it', async () => {
    const bystander = (await exec('cat', { background: true })).sessionId;
    const cases = [
      [
        'memoryMb',
        100,
        formatPython(
          'import time\nkept = []\nfor _ in range(200): kept.append(b"x" * (10 << 20)); time.sleep(0.005)\ntime.sleep(99)',
        ),
      ],
      [
        'memoryMb',
        100,
        formatPython(
          'import os, time\nheld = os.memfd_create("held")\nfor _ in range(300): os.write(held, bytes(1 << 20))\ntime.sleep(99)',
        ),
      ],
      ['processes', 10, 'for n in $(seq 50); do sleep 99 & done; wait'],
      ['cpuSeconds', 1, 'while :; do sh -c :; done'],
    ];
    for (const [name, max, cmd] of cases) {
      const { status, result } = await exec(cmd, { policy: { limits: { [name]: max } } });
      assert.deepEqual([status, result.limitExceeded], ['failed', name]);
    }
    assert.ok(
      await isSuccessful(`${quoteWord(process.execPath)} -e 'setTimeout(() => {}, 100)'`, {
        policy: { limits: { memoryMb: 100, processes: 2 } },
      }),
    );
    assert.equal((await cliManager.querySession(bystander)).status, 'running');
    await cliManager.clearSession(bystander);
  });

  it('gets no more rights from the broker, however it asks', async () => {
    install('com.test.system', { requests: ['EXEC_CLI_TOOL'] }, '--system');
    const asks = formatNode(
      `console.log(String([await getErrorCode(() => cliManager.execCmd('true')), await getErrorCode(() => agentManager.getAllAgentCards())]))`,
    );
    const workDir = createTempDirectory();
    assert.equal(await readOutput(asks), '201,202\n');
    assert.equal(await readOutput(`(setsid env -i ${asks} &) | cat`), '201,202\n');
    assert.equal(await readOutput(`ABILITYKIT_AS=com.test.system ${asks}`), '201,201\n');
    assert.equal(await readOutput(`ABILITYKIT_HOME=$PWD/own ${asks}`, { workDir }), '201,202\n');
    for (const cmd of ['grant com.test.system INTERNET', 'uninstall com.test.system', 'ps', 'stop']) {
      assert.equal((await exec(`abilitykit ${cmd}`)).result.exitCode, 3, cmd);
    }
    await assertFails('ABILITYKIT_HOME=$PWD/own abilitykit broker', { workDir, timeout: 20 }, /sandbox|confined/);
  });

  it("gives an app's commands no more than the app has", () => {
    const [outside, granted] = [
      writeFiles(createTempDirectory(), { file: 'outside' }),
      writeFiles(createTempDirectory(), { file: 'granted' }),
    ];
    const bundle = `com.test.public.${level}${context.config ? '.abi3' : ''}`;
    install(bundle);
    const asApp = (body) => evaluateInSubprocess(body, { env: { ABILITYKIT_AS: bundle } });
    assert.equal(asApp(`return getErrorCode(() => cliManager.execCmd('true'))`), 201);
    assert.equal(ak(['grant', bundle, 'EXEC_CLI_TOOL'], { check: false }).status, 3);
    ak(['grant', bundle, 'EXEC_PUBLIC_CLI_TOOL', '--path', granted]);
    const cmd = `cat ${outside}/file ${granted}/file; touch ${granted}/new; echo ' own' >~/file; cat ~/file`;
    assert.equal(
      asApp(`return (await cliManager.execCmd('${cmd.replaceAll("'", '"')}')).result.outputText`),
      'granted own\n',
    );
    const policies = [
      { unconfined: true },
      { network: 'all' },
      { write: [granted] },
      { mounts: [{ source: outside, mode: 'ro' }] },
    ];
    assert.deepEqual(
      asApp(
        `return Promise.all(${JSON.stringify(policies)}.map((item) => getErrorCode(() => cliManager.execCmd('true', { policy: JSON.stringify(item) }))))`,
      ),
      [201, 201, 201, 201],
    );
    assert.deepEqual(fs.readdirSync(granted), ['file']);
  });

  it('follows the default and the ceiling in config.toml', async () => {
    const [allowed, other, secret] = [
      createTempDirectory(),
      createTempDirectory(),
      writeFiles(createTempDirectory(), { 'sub/file': 'secret' }),
    ];
    writeConfig(
      `[commands.default]\nwrite = ["${allowed}"]\n[commands.ceiling]\nwrite = ["${allowed}"]\ndeny = ["${secret}"]\nlimits = { processes = 5 }`,
    );
    assert.equal(
      await readOutput(`touch ${allowed}/a && echo made; touch b; cat ${secret}/sub/file`, { workDir: other }),
      'made\n',
    );
    assert.deepEqual(fs.readdirSync(other), []);
    const mount = (source) => ({ mounts: [{ source, mode: 'ro' }] });
    for (const policy of [
      { write: [other] },
      { network: 'all' },
      { preset: 'dev' },
      { unconfined: true },
      mount(`${secret}/sub`),
      mount('~/.ssh'),
      { read: ['~'] },
      { sockets: ['/run/example.sock'] },
    ]) {
      await assert.rejects(exec('true', { policy }), { code: 201, message: /ceiling/ });
    }
    assert.equal(
      (await exec('for n in $(seq 9); do sleep 99 & done; wait', { policy: { limits: { processes: 99 } } })).result
        .limitExceeded,
      'processes',
    );
    writeConfig('[commands.ceiling]\nwrite = []');
    await assertFails('touch new', { workDir: createTempDirectory() });
    writeConfig('[commands.ceiling]\nwirte = []');
    await assert.rejects(exec('true'), { message: /config\.toml:1:.*wirte/ });
  });
}

describeLevels(defineTests, { oldLandlock: true });

describe('without Landlock', () => {
  before(() => writeConfig(''));

  it('refuses, naming what is missing and the setting that runs unconfined', async () => {
    assert.match(restartBroker('landlock').problems[0], /Landlock/);
    const refusal = await waitUntil(() =>
      exec('true').then(
        () => assert.fail('it ran'),
        (error) => error.code === 801 && error,
      ),
    );
    assert.match(refusal.message, /Landlock.*sandbox = "unconfined"/);
    writeConfig('sandbox = "unconfined"');
    assert.equal((await exec('true')).sandbox, 'unconfined');
    await assert.rejects(exec('true', { policy: { deny: ['/etc'] } }), { code: 801 });
  });

  it('refuses level basic if config.toml asks for full', async () => {
    writeConfig('sandbox = "full"');
    assert.match(restartBroker('namespaces').problems[0], /namespaces/);
    await waitUntil(() =>
      exec('true').then(
        () => assert.fail('it ran'),
        (error) => error.code === 801,
      ),
    );
  });
});
