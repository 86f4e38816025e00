// The addon's behaviour inside a Node process: module loading, Workers, the event loop and the environment.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { it } from 'node:test';
import { Worker } from 'node:worker_threads';

import { connect, install } from './support/apps.mjs';
import {
  createTempDirectory,
  waitUntil,
  evaluateInSubprocess,
  kit,
  getNodeArgs,
  release,
  getResidentMb,
  run,
  createUniqueSleepCommand,
  writeFiles,
  createStateDirectory,
  state,
} from './support/fixture.mjs';

const entry = JSON.stringify(`${release}/node/index.js`);

it('is one module for import and require', async () => {
  const imported = await import('abilitykit');
  const required = createRequire(import.meta.url)('abilitykit');
  const names =
    'agentManager agentConstant cliManager scriptManager skillManager AgentExtensionAbility ServiceExtensionAbility rpc wantConstant BusinessError';
  for (const name of names.split(' ')) assert.ok(imported[name] && imported[name] === required[name], name);
});

it('stays up for a result, then exits, and lets the callback go', () => {
  const code = `let callback = { onEvent: ({ data }) => console.log(data.trim()) };
    const held = new WeakRef(callback);
    await cliManager.execCmd('sleep 0.1; echo done', { callback });
    callback = undefined;
    await new Promise((resolve) => setTimeout(resolve, 20));
    gc();
    console.log(held.deref() === undefined);
    await cliManager.execCmd('sleep 999', { background: true });`;
  assert.equal(run(process.execPath, ['--expose-gc', ...getNodeArgs(code)]).stdout, 'done\n0\ntrue\n');
});

it('ends the sessions of a Worker that is terminated, and no others', async () => {
  const sleep = createUniqueSleepCommand();
  const streamingScript = `const { parentPort } = require('worker_threads');
    require(${entry}).cliManager.execCmd('${sleep} & yes', { callback: { onEvent: () => parentPort.postMessage(0) } });`;
  // Here the addon is loaded only in Workers.
  const workersOnlyScript = `const { Worker } = require('worker_threads');
    (async () => { for (let n = 0; n < 10; n++) {
      const worker = new Worker(${JSON.stringify(streamingScript)}, { eval: true });
      await require('events').once(worker, 'message');
      await worker.terminate();
    } console.log('survived'); })();`;
  assert.equal(run(process.execPath, ['-e', workersOnlyScript]).stdout, 'survived\n');

  const { sessionId } = await kit.cliManager.execCmd('cat', { background: true });
  await waitUntil(() => sleep.count() === 0);
  const worker = new Worker(streamingScript, { eval: true });
  await once(worker, 'message');
  await waitUntil(() => sleep.count() === 1);
  await worker.terminate();
  await waitUntil(() => sleep.count() === 0);
  assert.equal((await kit.cliManager.querySession(sessionId)).status, 'running');
  await kit.cliManager.clearSession(sessionId);
});

it('makes a throwing callback an ordinary uncaught exception', () => {
  const throwingCall = `cliManager.execCmd('echo one; sleep 0.1; echo two', { callback: { onEvent({ data }) { throw new Error(data.trim()); } } })`;
  assert.deepEqual(
    evaluateInSubprocess(
      `const seen = []; process.on('uncaughtException', (error) => seen.push(error.message)); await ${throwingCall}; return seen;`,
    ),
    ['one', 'two', '0'],
  );
  const { status, stderr } = run(process.execPath, getNodeArgs(`await ${throwingCall}`), { check: false });
  assert.equal(status, 1);
  assert.match(stderr, /Error: one/);
});

it('bounds and merges a flood, and leaves turns for timers and files', async (t) => {
  const before = getResidentMb(process.pid);
  let [events, bytes, largest] = [0, 0, 0];
  const callback = {
    onEvent({ data }) {
      [events, bytes, largest] = [events + 1, bytes + data.length, Math.max(largest, data.length)];
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    },
  };
  const start = () => kit.cliManager.execCmd('yes', { callback, background: true, maxOutputBytes: 1024 });
  const sessions = await Promise.all(Array.from({ length: 50 }, start));
  t.after(() => Promise.all(sessions.map(({ sessionId }) => kit.cliManager.clearSession(sessionId))));
  await waitUntil(async () => (await fs.promises.stat('/')) && events > 1000);
  assert.ok(largest <= 1 << 20 && bytes / events > 32 << 10, `${bytes / events} bytes an event, at most ${largest}`);
  assert.ok(getResidentMb(process.pid) < before + 300);
});

it('drains a background command while JavaScript is busy', async () => {
  const workDir = createTempDirectory();
  await kit.cliManager.execCmd('head -c 50000000 /dev/zero; touch done', { workDir, background: true });
  run('timeout', ['60', 'sh', '-c', 'until [ -e done ]; do sleep 0.01; done'], { cwd: workDir });
});

it('names the real mismatch when the addon cannot load', () => {
  const addon = fs.readFileSync(`${release}/node/abilitykit.node`);
  const getLoadError = (patchBytes) => {
    const copy = writeFiles(createTempDirectory(), { 'node/abilitykit.node': patchBytes(Buffer.from(addon)) });
    for (const file of ['node/addon.js', 'libabilitykit.so.0'])
      fs.copyFileSync(`${release}/${file}`, `${copy}/${file}`);
    return run(process.execPath, ['-e', `require('${copy}/node/addon.js').loadAddon()`], { check: false }).stderr;
  };
  const createReplacer = (from, to) => (bytes) => Buffer.from(bytes.toString('latin1').replaceAll(from, to), 'latin1');
  assert.match(
    getLoadError((bytes) => (bytes.writeUInt16LE(243, 18), bytes)),
    new RegExp(`built for riscv64, and this machine is ${process.arch}`),
  );
  assert.match(getLoadError(createReplacer('libc.so.6', 'libc.musl')), /built for musl, and this machine has glibc/);
  // The loader ignores a missing version that the linker has marked weak, so the test replaces all of them.
  assert.match(
    getLoadError(createReplacer(/GLIBC_2\.\d\d/g, 'GLIBC_2.99')),
    /needs glibc 2\.99, and this machine has 2\./,
  );
});

const PRINT_VARIABLES = 'echo "${PATH%%:*} $HOME $LC_TIME $UNLISTED"';

it('gives a command the variables of a replaced process.env', () => {
  const home = createTempDirectory();
  const outputs = evaluateInSubprocess(`
    const print = async () => (await cliManager.execCmd(${JSON.stringify(PRINT_VARIABLES)})).result.outputText;
    process.env.LC_TIME = 'POSIX';
    process.env = { ...process.env, PATH: '/first:/bin', HOME: '${home}', UNLISTED: 'secret' };
    const replaced = await print();
    delete process.env.LC_TIME;
    const deleted = await print();
    process.env = Object.create(process.env, { PATH: { value: '/second' } });
    const inherited = await print();
    process.env = { PATH: 'a\\0b' };
    return [replaced, deleted, inherited, await print().catch((error) => error.message)];`);
  assert.deepEqual(outputs.slice(0, 3), [`/first ${home} POSIX \n`, `/first ${home}  \n`, `/second ${home}  \n`]);
  assert.match(outputs[3], /^Parameter error. PATH contains a NUL/);
});

it('gives a command the variables of a process.env that was replaced before the package loaded', () => {
  // Test runners such as Jest make a copy with the original's prototype.
  for (const replacement of [
    `Object.assign(Object.create(Object.getPrototypeOf(process.env)), process.env, { LC_TIME: 'C' })`,
    `new Proxy(process.env, { get: (env, name) => (name === 'LC_TIME' ? 'C' : env[name]) })`,
  ]) {
    const script = `process.env = ${replacement};
      require(${entry}).cliManager.execCmd('echo $LC_TIME').then(({ result }) => console.log(result.outputText.trim()));`;
    assert.equal(run(process.execPath, ['-e', script], { env: { LC_TIME: 'POSIX' } }).stdout, 'C\n', replacement);
  }
});

async function runCommandInWorker(cmd, env) {
  const script = `const { parentPort, workerData } = require('worker_threads');
    require(${entry}).cliManager.execCmd(workerData).then(({ result }) => parentPort.postMessage(result.outputText));`;
  const [output] = await once(new Worker(script, { eval: true, workerData: cmd, env }), 'message');
  return output;
}

it("gives a command a Worker's own variables", async () => {
  const home = createTempDirectory();
  const env = { PATH: '/worker:/bin', HOME: home, LC_TIME: 'C', UNLISTED: 'secret' };
  assert.equal(await runCommandInWorker(`${PRINT_VARIABLES} # in-worker`, env), `/worker ${home} C \n`);
  // Without ABILITYKIT_HOME of its own, the Worker uses the process's broker.
  await waitUntil(() => fs.readFileSync(`${state}/audit.jsonl`, 'utf8').includes('in-worker'));
});

it("uses the state directory in a Worker's environment", async () => {
  const env = createStateDirectory();
  await runCommandInWorker('echo other-state', { ...process.env, ...env });
  assert.ok(fs.existsSync(`${env.ABILITYKIT_HOME}/broker.sock`));
  await waitUntil(() => fs.readFileSync(`${env.ABILITYKIT_HOME}/audit.jsonl`, 'utf8').includes('other-state'));
});

it("keeps a host running after a closed proxy's uncaught error, but not after one with the same text", async (t) => {
  const { bundleName } = install('com.test.closed', { runtime: 'node' });
  const [closed, open] = [await connect(bundleName), await connect(bundleName)];
  t.after(() => open.disconnects === 0 && open.close());
  await closed.evaluate('this.closedProxy = proxy;');
  await closed.close();
  const throwLater = (statement) =>
    `setImmediate(() => { ${statement} }); await new Promise(setImmediate); return 'running'`;
  assert.equal(await open.evaluate(throwLater(`this.closedProxy.sendData('late')`)), 'running');
  assert.equal(await open.evaluate(throwLater(`this.closedProxy.drain()`)), 'running');
  const lookalike = `throw new kit.BusinessError(35600002, 'the connection is closed')`;
  assert.equal(await open.ask(`!eval ${throwLater(lookalike)}`), undefined);
  assert.equal(open.disconnects, 1);
});
