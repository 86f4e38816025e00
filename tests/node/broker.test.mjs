// The broker's own life, and peers that misbehave.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { createCard, install } from './support/apps.mjs';
import {
  ak,
  countOpenFds,
  createStateDirectory,
  getBrokerPid,
  writeConfig,
  createTempDirectory,
  waitUntil,
  isAlive,
  isRoot,
  kit,
  release,
  getResidentMb,
  root,
  run,
  createSeededRandom,
  createUniqueSleepCommand,
  start,
  startNode,
  state,
  evaluateInSubprocess,
  writeFiles,
} from './support/fixture.mjs';

const { version } = JSON.parse(fs.readFileSync(`${root}/package.json`));

function encodeFrame(body, { id = 1, kind = 0, hasFds = 0, length } = {}) {
  const [header, text] = [Buffer.alloc(10), Buffer.from(typeof body === 'string' ? body : JSON.stringify(body))];
  header.writeUInt32LE(length ?? text.length, 0);
  header.writeUInt32LE(id, 4);
  header.set([kind, hasFds], 8);
  return Buffer.concat([header, text]);
}

const connectToBroker = (directory = state) => net.connect(`${directory}/broker.sock`).on('error', () => {});
const waitForClose = (socket) => new Promise((resolve) => socket.resume().on('close', resolve));

it('is started once by racing first calls, in a state directory of any length', async () => {
  const env = createStateDirectory(`${createTempDirectory()}/${'long/'.repeat(60)}state`);
  const callers = Array.from({ length: 12 }, () => start('abilitykit', ['ps', '--json'], { env }));
  const pids = await Promise.all(callers.map(async (caller) => JSON.parse(await caller.nextLine()).brokerPid));
  assert.equal(new Set(pids).size, 1);
  assert.equal(fs.statSync(env.ABILITYKIT_HOME).mode & 0o777, 0o700);
});

it('inherits no secret and no directory, and exits when idle', async () => {
  const env = { ...createStateDirectory(), SECRET: 'hunter2' };
  const pid = JSON.parse(ak(['ps', '--json'], { env, cwd: createTempDirectory() }).stdout).brokerPid;
  assert.deepEqual(
    [fs.readFileSync(`/proc/${pid}/environ`, 'utf8').includes('hunter2'), fs.readlinkSync(`/proc/${pid}/cwd`)],
    [false, '/'],
  );
  writeConfig('[broker]\nidle_ms = 1', env.ABILITYKIT_HOME);
  // Each of these finds a broker that is about to leave.
  for (let n = 0; n < 40; n++) ak(['cards'], { env });
  await waitUntil(() => !isAlive(pid) && !fs.existsSync(`${env.ABILITYKIT_HOME}/broker.sock`));
});

it('waits for whoever started it, however soon it is to exit when idle', () => {
  const env = createStateDirectory();
  writeConfig('[broker]\nidle_ms = 1', env.ABILITYKIT_HOME);
  const broker = start(`${release}/abilitykit-broker`, ['--on-demand'], { env });
  run('sh', ['-c', `until [ -S ${env.ABILITYKIT_HOME}/broker.sock ]; do sleep 0.01; done; sleep 0.1`], {
    timeout: 20_000,
  });
  assert.equal(getBrokerPid(env), broker.pid);
});

/** Whether a process uses no processor time and never wakes up, over half a second. */
async function isIdle(pid) {
  const readActivity = () => {
    const [userTicks, systemTicks] = fs.readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11);
    const switchCounts = fs.readFileSync(`/proc/${pid}/status`, 'utf8').match(/ctxt_switches:.*/g);
    return [userTicks, systemTicks, ...switchCounts].join();
  };
  const before = readActivity();
  await sleep(500);
  return readActivity() === before;
}

it('uses no processor time while idle', async (t) => {
  const busyLoop = start('sh', ['-c', 'echo; while :; do :; done']);
  t.after(() => busyLoop.kill());
  await busyLoop.nextLine();
  assert.equal(await isIdle(busyLoop.pid), false);
  busyLoop.kill();

  await kit.cliManager.execCmd('true');
  await kit.skillManager.match('a request that starts worker threads');
  const pid = getBrokerPid();
  await waitUntil(() => isIdle(pid));
});

it('tells a library of another version, or makes way for it when idle', async () => {
  await kit.cliManager.listSessions();
  const busy = connectToBroker().end(encodeFrame({ version: '0.0.0' }));
  assert.match(String(await once(busy, 'data')), /version .* and the library 0\.0\.0/);

  const env = createStateDirectory();
  const pid = getBrokerPid(env);
  await waitUntil(
    async () => (
      await waitForClose(connectToBroker(env.ABILITYKIT_HOME).end(encodeFrame({ version: '0.0.0' }))),
      !isAlive(pid)
    ),
  );
});

it('drops a peer that sends a malformed frame, and that peer alone', async () => {
  const { sessionId } = await kit.cliManager.execCmd('cat', { background: true });
  const random = createSeededRandom(1);
  const noise = Array.from({ length: 50 }, () => Buffer.from(Array.from({ length: 64 }, () => random() * 256)));
  const frames = [
    encodeFrame('{'),
    encodeFrame({ Unknown: 1 }),
    encodeFrame('', { length: 2 ** 31 }),
    encodeFrame({}, { kind: 9 }),
    encodeFrame({}, { kind: 1 }),
    encodeFrame({}, { hasFds: 1 }),
  ];
  for (const bytes of [...frames, ...noise]) {
    const peer = connectToBroker();
    peer.write(Buffer.concat([encodeFrame({ version }), bytes]));
    await waitForClose(peer);
  }
  assert.equal((await kit.cliManager.querySession(sessionId)).status, 'running');
  await kit.cliManager.clearSession(sessionId);
});

it('serves others in bounded memory while one peer floods it and never reads', async () => {
  install('com.test.many', { cards: Array.from({ length: 500 }, (_, n) => createCard(`a${n}`)) });
  const flooder = connectToBroker().pause();
  flooder.write(Buffer.concat([encodeFrame({ version }), ...Array(50_000).fill(encodeFrame({ Card: { All: {} } }))]));
  for (let n = 0; n < 50; n++) assert.equal((await kit.cliManager.execCmd('true')).status, 'completed');
  assert.ok(getResidentMb(getBrokerPid()) < 60);
  flooder.destroy();
});

it('refuses clearly when it runs out of descriptors, and recovers', async () => {
  const env = createStateDirectory();
  run('prlimit', ['--nofile=40', 'abilitykit', 'ps'], { env });
  const peers = Array.from({ length: 40 }, () => connectToBroker(env.ABILITYKIT_HOME).resume());
  await waitUntil(() => /limit on open files/.test(ak(['ps'], { env, check: false }).stderr));
  peers.forEach((peer) => peer.destroy());
  await waitUntil(() => ak(['exec', '-C', '/', 'true'], { env, check: false }).status === 0);
});

it('releases its descriptors after a burst of commands at the limit', async () => {
  const env = createStateDirectory();
  run('prlimit', ['--nofile=64', 'abilitykit', 'exec', '-C', '/', 'true'], { env });
  const burst = `const run = () => getErrorCode(() => cliManager.execCmd('sleep 0.5'));
    return Promise.all(Array.from({ length: 60 }, run));`;
  assert.ok(evaluateInSubprocess(burst, { env }).includes(35600050), 'the burst did not reach the limit');
  assert.ok(countOpenFds(getBrokerPid(env)) <= 32);
  install('com.test.afterwards', { env });
  assert.equal(ak(['connect', 'com.test.afterwards'], { env, input: 'hello\n' }).stdout, 'hello\n');
});

it('skips a file on PATH that is not executable', async () => {
  const env = { PATH: writeFiles(createTempDirectory(), { bash: '' }) };
  assert.equal((await kit.cliManager.execCmd('echo ok', { shell: 'bash', env })).result.outputText, 'ok\n');
});

it('logs its own events, and no secret, even while config.toml is invalid', () => {
  const env = createStateDirectory();
  install('com.test.logged', { env, runtime: 'node', files: { 'agent.mjs': 'throw new Error(process.env.TOKEN)' } });
  ak(['env', 'com.test.logged', 'TOKEN=hunter2'], { env });
  assert.match(ak(['connect', 'com.test.logged'], { env, input: 'hunter2\n', check: false }).stderr, /hunter2/);
  ak(['exec', '-C', '/', 'echo hunter2'], { env });
  writeConfig('sandbox = "hunter2"', env.ABILITYKIT_HOME);
  assert.match(ak(['apps'], { env, check: false }).stderr, /hunter2/);
  const log = ak(['logs'], { env }).stdout;
  assert.match(
    log,
    /INFO starting [^]*installed an app.*com\.test\.logged[^]*starting a host[^]*WARN config\.toml is invalid/,
  );
  assert.doesNotMatch(log, /hunter2/);
});

it('exports only the functions of its header, under its SONAME', () => {
  const exported = run('nm', ['-D', '--defined-only', '--format=just-symbols', `${release}/libabilitykit.so`])
    .stdout.replaceAll(/^ABILITYKIT_[\d.]+(@.*)?\n|@@ABILITYKIT_.*/gm, '')
    .trim()
    .split('\n');
  const header = fs.readFileSync(`${root}/include/abilitykit.h`, 'utf8');
  const declared = [...header.matchAll(/\/\*\*((?:(?!\*\/)[^])*)\*\/\n(?!typedef)[\w *]+?\b(ak_\w+)\(/g)];
  assert.deepEqual(exported.sort(), declared.map(([, , name]) => name).sort());
  for (const [, comment, name] of declared)
    for (const topic of ['Ownership', 'Threads', 'Errors']) assert.ok(comment.includes(topic), `${name}: ${topic}`);

  const names = [...header.matchAll(/^#define (\w+)|^typedef [^({\n]*?(\w+);$/gm)].map(
    ([, macro, type]) => macro ?? type,
  );
  assert.deepEqual(
    names.filter((name) => !/^(ak_|AK_|ABILITYKIT_)/.test(name)),
    [],
  );

  const dynamic = (file) => run('readelf', ['-d', `${release}/${file}`]).stdout;
  assert.match(dynamic('libabilitykit.so'), /SONAME.*\[libabilitykit\.so\.0\][^]*NODELETE/);
  assert.match(dynamic('node/abilitykit.node'), /NEEDED.*\[libabilitykit\.so\.0\]/);
  assert.doesNotMatch(dynamic('node/abilitykit.node'), /SONAME/);
});

it('lifts the soft limits of whoever started it, and reports what it cannot lift', () => {
  const env = createStateDirectory();
  run(
    'sh',
    [
      '-c',
      `ulimit -S -f 100; ulimit -S -s 512; ulimit -t 1000; exec chrt --batch 0 taskset -c "$(ps -o psr= $$ | tr -d ' ')" ${release}/abilitykit ps`,
    ],
    { env },
  );
  assert.equal(
    ak(['exec', 'ulimit -f; ulimit -s; nproc; chrt -p $$ | grep -o SCHED.*'], { env }).stdout,
    `unlimited\n8192\n${run('taskset', ['-c', '0-1023', 'nproc']).stdout}SCHED_OTHER\n`,
  );
  assert.match(ak(['doctor'], { env }).stdout, /inherits the broker's ulimit -t/);
});

it('misses no edit of config.toml that it reads half written', async (t) => {
  const busy = startNode(
    `console.log(); for (;;) await Promise.all(Array.from({ length: 64 }, () => getErrorCode(agentManager.getAllAgentCards)))`,
  );
  t.after(() => (busy.kill(), writeConfig('')));
  await busy.nextLine();
  for (let round = 0; round < 2000; round++) {
    writeConfig(`# ${'long '.repeat(2000)}\ndevice_type = "tv"`);
    await assert.rejects(kit.cliManager.execCmd('true'), { code: 801 });
  }
});

it('ends a session whose process it may not kill', { skip: !isRoot && 'only root can change its user' }, async () => {
  const [env, sleepCommand] = [createStateDirectory(), createUniqueSleepCommand()];
  run('setpriv', ['--bounding-set=-kill', 'abilitykit', 'ps'], { env });
  const { status } = ak(
    [
      'exec',
      '--json',
      '--timeout',
      '1',
      '--policy',
      '{"unconfined":true}',
      `echo $$ >${env.ABILITYKIT_HOME}.pid; exec setpriv --reuid=61009 ${sleepCommand}`,
    ],
    { env, check: false },
  );
  assert.deepEqual([status, sleepCommand.count()], [124, 1]);
  process.kill(Number(fs.readFileSync(`${env.ABILITYKIT_HOME}.pid`)), 'SIGKILL');
});
