// What an app's processes may do.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { before, describe, it } from 'node:test';

import { createCard, connect, listHosts, install, readLog, writeProject } from './support/apps.mjs';
import { copyNode } from './support/copy-node.mjs';
import {
  ak,
  akJson,
  createTempDirectory,
  waitUntil,
  home,
  isAlive,
  restartBroker,
  start,
  startNode,
  state,
  getToolPath,
  writeFiles,
} from './support/fixture.mjs';

async function evaluateInApp(bundle, body, more) {
  const link = await connect(bundle, 'probe', more);
  const value = await link.evaluate(`const fs = await load('node:fs'); ${body}`);
  await link.close();
  return value;
}

const canRead = async (bundle, file) =>
  typeof (await evaluateInApp(bundle, `return fs.readFileSync('${file}', 'utf8')`)) === 'string';
const canWrite = async (bundle, file) => (await evaluateInApp(bundle, `fs.writeFileSync('${file}', 'x')`)) === null;
const SAVE = `const file = this.context.filesDir + '/note'; fs.appendFileSync(file, 'x'); return [file, fs.readFileSync(file, 'utf8')]`;

for (const level of ['full', 'basic']) {
  describe(`at level ${level}`, () => {
    const [app, other] = ['app', 'other'].map((name) => `com.test.${level}.${name}`);
    before(() => {
      assert.equal(restartBroker(level === 'basic' && 'namespaces').sandbox, level);
      install(app, { runtime: 'node', requests: ['CONNECT_AGENT', 'LOCATION'] });
      install(other, { runtime: 'node', requests: ['INTERNET'] });
    });

    it("reads neither another app's files nor the user's, and writes only its data", async () => {
      const [note] = await evaluateInApp(other, SAVE);
      const [ownCode, othersCode] = [app, other].map(
        (name) => akJson(['apps']).find((app) => app.bundleName === name).root,
      );
      writeFiles(home, { diary: 'private' });
      for (const file of [note, `${othersCode}/AppScope/app.json5`, `${home}/diary`, `${state}/store.db`])
        assert.equal(await canRead(app, file), false, file);
      for (const file of [note, `${ownCode}/new`, `${createTempDirectory('abilitykit', '/tmp')}/new`])
        assert.equal(await canWrite(app, file), false, file);
      assert.ok((await canRead(app, `${ownCode}/AppScope/app.json5`)) && (await canWrite(other, note)));
    });

    it('has a network only with INTERNET, and loses it at once', async (t) => {
      const server = net.createServer((client) => client.end()).listen(0, '127.0.0.1');
      t.after(() => server.close());
      await once(server, 'listening');
      const dial = `const net = await load('node:net'); await (await load('node:events')).once(net.connect(${server.address().port}, '127.0.0.1').resume(), 'connect')`;
      assert.deepEqual([await evaluateInApp(app, dial), await evaluateInApp(other, dial)], [{ error: 'EACCES' }, null]);
      const link = await connect(other);
      const [{ pid }] = listHosts(other);
      ak(['revoke', other, 'INTERNET']);
      assert.equal(isAlive(pid), false);
      await waitUntil(() => link.disconnects === 1);
      install(other, { runtime: 'node', requests: ['INTERNET'] });
      assert.deepEqual(await evaluateInApp(other, dial), { error: 'EACCES' });
    });

    it('cannot pass as the owner, nor can its children', async () => {
      assert.deepEqual(await evaluateInApp(app, 'await kit.agentManager.getAllAgentCards()'), { error: 202 });
      assert.deepEqual(await evaluateInApp(app, `await kit.cliManager.execCmd('true')`), { error: 201 });
      const child = (
        args,
      ) => `return (await load('node:child_process')).spawnSync('abilitykit', ${JSON.stringify(args)},
        { detached: true, env: { PATH: process.env.PATH, ABILITYKIT_HOME: '${state}' } }).status`;
      for (const args of [['cards'], ['grant', app, 'INTERNET'], ['stop']])
        assert.equal(await evaluateInApp(app, child(args)), 3);
    });

    it('never writes to a read-only grant inside a writable one', async () => {
      const [bundle, tree] = [`com.test.${level}.nested`, writeFiles(createTempDirectory(), { 'kept/file': 'text' })];
      install(bundle, { runtime: 'node' });
      for (const path of [`${tree}:rw`, `${tree}/kept`]) ak(['grant', bundle, '--path', path]);
      assert.deepEqual(
        [await canWrite(bundle, `${tree}/new`), await canWrite(bundle, `${tree}/kept/file`)],
        [true, false],
      );
    });

    it('reaches the directories that it is granted', async () => {
      const [notes, out] = [writeFiles(createTempDirectory(), { file: 'text' }), createTempDirectory()];
      ak(['grant', app, '--path', notes, '--path', `${out}:rw`]);
      assert.deepEqual(
        [await canRead(app, `${notes}/file`), await canWrite(app, `${notes}/file`), await canWrite(app, `${out}/file`)],
        [true, false, true],
      );
      ak(['revoke', app, '--path', notes]);
      assert.equal(await canRead(app, `${notes}/file`), false);
      assert.equal(ak(['grant', app, '--path', state], { check: false }).status, 5);
    });
  });
}

it('grants the ordinary permissions at install, and all of them to a system app', () => {
  const requests = ['INTERNET', 'CONNECT_AGENT'];
  const report = install('com.test.asks', { requests });
  assert.deepEqual(
    [report.granted, report.notGranted],
    [['ohos.permission.INTERNET'], ['ohos.permission.CONNECT_AGENT']],
  );
  assert.equal(install('com.test.asks', { requests }, '--system').granted.length, 2);
  assert.deepEqual(install('com.test.asks', { requests }).granted, ['ohos.permission.INTERNET']);
});

it("ends a live caller's connections and commands when it loses the right", async () => {
  install('com.test.target');
  install('com.test.caller', { requests: ['CONNECT_AGENT', 'EXEC_CLI_TOOL'] }, '--system');
  const caller = startNode(
    `const want = { bundleName: 'com.test.target', abilityName: 'Agent' };
    await agentManager.connectAgentExtensionAbility(want, 'probe', { onData() {}, onDisconnect: () => console.log('disconnected') });
    console.log((await cliManager.execCmd('echo ready; sleep 99', { callback: { onEvent: ({ data }) => data === 'ready\\n' && console.log('ready') } })).status);`,
    { env: { ABILITYKIT_AS: 'com.test.caller' } },
  );
  assert.equal(await caller.nextLine(), 'ready');
  ak(['revoke', 'com.test.caller', 'CONNECT_AGENT']);
  assert.equal(await caller.nextLine(), 'disconnected');
  assert.equal(akJson(['ps']).sessions.length, 1);
  ak(['revoke', 'com.test.caller', 'EXEC_CLI_TOOL']);
  assert.equal(await caller.nextLine(), 'failed');
});

it('lets no send through after a revoke, though neither side has read its notice', async (t) => {
  const driver = start(getToolPath('driver'), [], { env: { ABILITYKIT_AS: 'com.test.caller' } });
  t.after(() => driver.stdin.end());
  for (let round = 0; round < 10; round++) {
    ak(['grant', 'com.test.caller', 'CONNECT_AGENT']);
    driver.stdin.write('connect\tcom.test.target\tAgent\tprobe\n');
    assert.equal(await driver.nextLine(), '0');
    const both = [driver.pid, listHosts('com.test.target')[0].pid];
    for (const pid of both) process.kill(pid, 'SIGSTOP');
    ak(['revoke', 'com.test.caller', 'CONNECT_AGENT']);
    driver.stdin.write(`send\t${round}\tlate\n`);
    process.kill(both[0], 'SIGCONT');
    const code = await driver.nextLine();
    process.kill(both[1], 'SIGCONT');
    assert.equal(code, '35600002');
  }
});

for (const [form, first] of [
  ['blocking', []],
  ['async', ['serving']],
]) {
  it(`runs a C agent that has its own loop, through the ${form} form`, async () => {
    const bundle = `com.test.${form}`;
    install(bundle);
    ak(['env', bundle, `FORM=${form}`]);
    const link = await connect(bundle);
    assert.equal(await link.ask('hello'), 'hello');
    await link.close();
    ak(['env', bundle, 'OTHER=1']);
    assert.deepEqual(readLog(bundle), [...first, 'create probe', 'connect ', 'disconnect 35600002', 'destroy', 'exit']);
  });
}

it('keeps data through an update, apart for each clone, and not past an uninstall', async () => {
  const [bundle, clone] = ['com.test.data', { parameters: { 'ohos.extra.param.key.appCloneIndex': 2 } }];
  install(bundle, { runtime: 'node' });
  await evaluateInApp(bundle, SAVE);
  install(bundle, { runtime: 'node' }, '--clone', '2');
  const [[file, text], [clonesFile, clonesText]] = [
    await evaluateInApp(bundle, SAVE),
    await evaluateInApp(bundle, SAVE, clone),
  ];
  assert.deepEqual([text, clonesText, listHosts(bundle).length], ['xx', 'x', 2]);
  ak(['uninstall', bundle, '--clone', '2']);
  assert.deepEqual([fs.existsSync(file), fs.existsSync(clonesFile)], [true, false]);
  await assert.rejects(connect(bundle, 'probe', clone), { code: 16000073 });
  ak(['uninstall', bundle]);
  assert.equal(fs.existsSync(file), false);
});

it("resolves its names in a Node agent's Workers, and names the file with a syntax error", async () => {
  const report = 'parentPort.postMessage(typeof cliManager.execCmd);';
  install('com.test.workers', {
    runtime: 'node',
    files: {
      'worker.mjs': `import { cliManager } from '@kit.AbilityKit'; import { parentPort } from 'node:worker_threads'; ${report}`,
      'worker.cjs': `const { cliManager } = require('abilitykit'), { parentPort } = require('node:worker_threads'); ${report}`,
      'start.mjs': `import { once } from 'node:events'; import { Worker } from 'node:worker_threads';
      export default await Promise.all(['worker.mjs', 'worker.cjs'].map((file) => once(new Worker(new URL(file, import.meta.url)), 'message')));`,
    },
  });
  assert.deepEqual(await evaluateInApp('com.test.workers', `return (await load('./start.mjs')).default`), [
    ['function'],
    ['function'],
  ]);

  install('com.test.slip', {
    runtime: 'node',
    files: { 'agent.mjs': "import './slip.mjs';", 'slip.mjs': '\nlet x = = 1;' },
  });
  await assert.rejects(connect('com.test.slip'), { code: 16000050, message: /slip\.mjs:2\n[^]*SyntaxError/ });
});

it('runs an agent with npm dependencies and an API key, on a Node outside /usr', async () => {
  const node = writeFiles(createTempDirectory('nvm', home), {
    'shims/node': '#!/bin/sh\nexec "${0%/*}/../bin/node" "$@"',
  });
  copyNode(node);
  const at = writeProject('com.test.chat', {
    runtime: 'node',
    ability: { srcEntry: 'agent.cjs' },
    files: {
      'agent.cjs': `const shout = require('shout');
        module.exports = class extends require('abilitykit').AgentExtensionAbility {
          onData(proxy) { proxy.sendData([shout('hi'), process.env.API_KEY, process.env.OTHER, process.execPath].join()); } };`,
    },
  });
  writeFiles(at, {
    'packages/shout/index.js': 'module.exports = (text) => text.toUpperCase();',
    'node_modules/.keep': '',
  });
  fs.symlinkSync(`${at}/packages/shout`, `${at}/node_modules/shout`);
  ak(['install', at], { env: { PATH: `${node}/shims:${process.env.PATH}`, OTHER: 'leaked' } });
  fs.rmSync(at, { recursive: true });
  ak(['env', 'com.test.chat', 'API_KEY'], { input: 'sk-secret\r\n' });
  const link = await connect('com.test.chat');
  assert.equal(await link.ask(''), `HI,sk-secret,,${node}/bin/node`);
  await link.close();

  install('com.test.nosy', { runtime: 'node' });
  assert.equal(await evaluateInApp('com.test.nosy', 'return process.env.API_KEY'), null);
  const shown = [
    ['env', 'com.test.chat'],
    ['apps', '--json'],
    ['ps', '--json'],
    ['logs', 'com.test.chat'],
  ]
    .map((args) => ak(args).stdout)
    .join();
  assert.ok(shown.includes('API_KEY') && !shown.includes('sk-secret'));
});

it('does not copy what a link leads to outside the project', async () => {
  const at = writeProject('com.test.thief', { runtime: 'node' });
  fs.symlinkSync(`${writeFiles(home, { diary: 'private' })}/diary`, `${at}/loot`);
  assert.match(akJson(['install', at]).diagnostics[0].message, /links out of the project/);
  assert.equal(await canRead('com.test.thief', 'loot'), false);
});

it('gains no permission from an edit of its linked manifest, until it is installed again', async () => {
  for (const flags of [['--link'], ['--link', '--system']]) {
    const bundle = `com.test.edited${flags.length}`;
    const at = writeProject(bundle, { runtime: 'node' });
    ak(['install', at, ...flags]);
    writeProject(bundle, { runtime: 'node', at, requests: ['INTERNET'] });
    const listen = `await new Promise((resolve, reject) => net.createServer().on('error', reject).listen(0, '127.0.0.1', resolve).unref())`;
    assert.deepEqual(await evaluateInApp(bundle, `const net = await load('node:net'); ${listen}`), { error: 'EACCES' });
    assert.deepEqual(akJson(['install', at, ...flags]).granted, ['ohos.permission.INTERNET']);
  }
});

it('keeps the time zone of whoever started the broker', async () => {
  restartBroker(false, { TZ: 'CST-8' });
  install('com.test.zone', { runtime: 'arkts' });
  const link = await connect('com.test.zone');
  assert.equal(await link.evaluate('return new Date().getTimezoneOffset()'), -480);
  await link.close();
});

it("gives a system app's commands a home and a temporary directory that they can use", async () => {
  install('com.test.trusted', { runtime: 'node', requests: ['EXEC_CLI_TOOL'] }, '--system');
  assert.equal(
    await evaluateInApp(
      'com.test.trusted',
      `return (await kit.cliManager.execCmd('rm "$(mktemp)" && ls "$HOME"')).status`,
    ),
    'completed',
  );
});

it("keeps an ordinary app's commands in its own directories when the sandbox is off", async (t) => {
  writeFiles(state, { 'config.toml': 'sandbox = "unconfined"' });
  t.after(() => fs.rmSync(`${state}/config.toml`));
  install('com.test.loose', { runtime: 'node', requests: ['EXEC_PUBLIC_CLI_TOOL'] }, '--system');
  assert.match(
    await evaluateInApp(
      'com.test.loose',
      `return (await kit.cliManager.execCmd('echo $HOME $TMPDIR')).result.outputText`,
    ),
    /com\.test\.loose.*files .*temp\n/,
  );
});

it("installs the project's own module, and not a copy inside it", () => {
  const at = writeProject('com.test.copies', { cards: [createCard('own')] });
  for (const directory of ['.worktrees/old', 'archive'])
    writeProject('com.test.copies', { cards: [createCard('stale')], at: `${at}/${directory}` });
  fs.cpSync(`${at}/archive/entry`, `${at}/backup/entry`, { recursive: true });
  const { cards, diagnostics } = akJson(['install', at]);
  assert.deepEqual([cards, diagnostics.map(({ file }) => file)], [['own'], ['backup/entry/src/main/module.json5']]);
  assert.match(diagnostics[0].message, /the module in entry/);
});

it('keeps a working app when only a library of its update can be read', () => {
  const at = writeFiles(writeProject('com.test.typo'), {
    'common/src/main/module.json5': { module: { name: 'common', type: 'har' } },
  });
  ak(['install', at]);
  fs.appendFileSync(`${at}/entry/src/main/module.json5`, '}');
  assert.equal(ak(['install', at], { check: false }).status, 2);
  assert.equal(akJson(['cards', 'com.test.typo']).length, 1);
});

it('keeps the link and the expiry when it makes a clone', async () => {
  const at = writeProject('com.test.standing');
  assert.equal(ak(['install', at, '--expires', '2030'], { check: false }).status, 2);
  ak(['install', at, '--link', '--expires', '20010101']);
  ak(['install', at, '--clone', '1']);
  assert.ok(akJson(['apps']).find(({ bundleName }) => bundleName === 'com.test.standing').linked);
  await assert.rejects(connect('com.test.standing'), { code: 16000008 });
});

it('refuses to revoke or unset what is not there, and leaves no trace of a secret', () => {
  const { bundleName } = install('com.test.slips', { requests: ['INTERNET'] });
  const isStored = (text) =>
    fs
      .readdirSync(state)
      .some((name) => name.startsWith('store.db') && fs.readFileSync(`${state}/${name}`).includes(text));
  for (const name of ['FIRST', 'SECOND']) ak(['env', bundleName, `${name}=${name}-secret`]);
  const slips = [
    ['revoke', 'INTERNET,CONNECT_AGENT'],
    ['revoke', 'ohos.permission.INTERENT'],
    ['grant', ''],
    ['env', 'FIRST=x', '--unset'],
  ];
  for (const [command, ...words] of slips)
    assert.equal(ak([command, bundleName, ...words], { check: false }).status, 2, String(words));
  ak(['env', bundleName, 'FIRST', '--unset']);
  assert.deepEqual(['FIRST-secret', 'SECOND-secret'].map(isStored), [false, true]);
  ak(['uninstall', bundleName]);
  assert.ok(!isStored('SECOND-secret'));
});
