// Agents and services as real processes: in C, in Node and in the ArkTS engine.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { afterEach, before, describe, it } from 'node:test';

import {
  RUNTIMES,
  createCard,
  connect,
  connectService,
  listHosts,
  install,
  readLog,
  writeProject,
} from './support/apps.mjs';
import {
  ak,
  getBrokerPid,
  writeConfig,
  waitUntil,
  evaluateInSubprocess,
  isAlive,
  kit,
  startNode,
  state,
  writeFiles,
} from './support/fixture.mjs';

const { agentManager } = kit;
const waitForLogLine = (bundle, line) => waitUntil(() => readLog(bundle).includes(line));
let apps = 0;

function installNewApp(options, ...flags) {
  return install(`com.test.app${++apps}`, options, ...flags).bundleName;
}

afterEach(() => fs.rmSync(`${state}/config.toml`, { force: true }));

for (const runtime of Object.keys(RUNTIMES)) {
  describe(`an ability in ${runtime}`, () => {
    it('lives from the first connection to the last', async () => {
      const bundle = installNewApp({ runtime });
      const [first, second] = [await connect(bundle), await connect(bundle)];
      first.proxy.authorize('token');
      assert.deepEqual([await first.ask('中\0😀'), await second.ask('two'), first.auths], ['中\0😀', 'two', ['token']]);
      await first.close();
      assert.equal(first.disconnects, 1);
      assert.throws(() => first.proxy.sendData('late'), { code: 35600002 });
      await second.close();
      await waitForLogLine(bundle, 'destroy');
      assert.deepEqual(readLog(bundle), [
        'create probe',
        'connect ',
        'connect ',
        'disconnect 35600002',
        'disconnect 35600002',
        'destroy',
      ]);
    });

    it('delivers large and many messages whole and in order, before the disconnect', async () => {
      writeConfig('[agents]\ndisconnect_timeout_ms = 60000');
      const link = await connect(installNewApp({ runtime }));
      const sent = ['中'.repeat(2e6), ...Array.from({ length: 20_000 }, (_, n) => String(n)), 'x'.repeat(5e6), ''];
      for (const text of sent) link.proxy.sendData(text);
      await link.close();
      assert.ok(link.messages.length === sent.length && link.messages.every((text, n) => text === sent[n]));
    });

    it('starts one process for 20 connects at once, and a new one after a crash', async () => {
      const bundle = installNewApp({ runtime });
      const links = await Promise.all(Array.from({ length: 20 }, () => connect(bundle)));
      assert.deepEqual(
        listHosts(bundle).map((host) => host.connections),
        [20],
      );
      links[0].proxy.sendData('!crash');
      await waitUntil(() => links.every((link) => link.disconnects > 0));
      const again = await connect(bundle);
      assert.equal(await again.ask('back'), 'back');
      await again.close();
      assert.ok(links.every((link) => link.disconnects === 1));
      assert.match(readLog(bundle).join('\n'), /on purpose[^]*exited with status 1/);
    });

    it('hears of a killed client, and exits when idle', async () => {
      writeConfig('[agents]\nidle_ms = 50');
      const bundle = installNewApp({ runtime });
      const client = startNode(`const want = { bundleName: '${bundle}', abilityName: 'Agent' };
        (await agentManager.connectAgentExtensionAbility(want, 'probe', { onData: console.log })).sendData('!eval setInterval(() => {}, 10)')`);
      await client.nextLine();
      const [{ pid }] = listHosts(bundle);
      client.kill('SIGKILL');
      await waitUntil(() => !isAlive(pid));
      assert.deepEqual(readLog(bundle).slice(-2), ['disconnect 35600002', 'destroy']);
    });

    it('shares one connection between LOW_CODE agents', async () => {
      const bundleName = installNewApp(
        { runtime, cards: ['one', 'two', 'three'].map((id) => createCard(id, { type: 2 })) },
        '--system',
      );
      const link = await connect(bundleName, 'one');
      const again = (id) =>
        agentManager.connectAgentExtensionAbility({ bundleName, abilityName: 'Agent' }, id, link.callback);
      assert.equal(await again('two'), link.proxy);
      await assert.rejects(again('one'), { code: 35600007 });
      const other = await connect(bundleName, 'three');
      assert.equal(await other.ask('hello'), 'hello');
      await agentManager.notifyLowCodeAgentComplete('one');
      assert.equal(await link.ask('still open'), 'still open');
      await agentManager.notifyLowCodeAgentComplete('two');
      await waitUntil(() => link.disconnects === 1);
      await other.close();
      assert.deepEqual(readLog(bundleName).slice(0, 5), [
        'create one',
        'connect ',
        'invoked one',
        'invoked two',
        'invoked three',
      ]);
    });

    it('serves requests, with one onConnect for all its clients', async () => {
      const bundleName = installNewApp({ runtime });
      const [first, second] = await Promise.all([connectService(bundleName), connectService(bundleName)]);
      assert.deepEqual(first.element, { deviceId: '', bundleName, moduleName: 'entry', abilityName: 'Service' });
      assert.deepEqual([second.id - first.id, second.remote.getDescriptor()], [1, 'test.Adder']);
      const sums = await Promise.all(
        [1, 2, 3].map((n) => second.request(1, (data) => [n, 10].forEach((value) => data.writeInt(value)))),
      );
      assert.deepEqual(
        sums.map(({ errCode, reply }) => [errCode, reply.readException(), reply.readInt()]),
        [11, 12, 13].map((sum) => [0, undefined, sum]),
      );
      assert.notEqual((await first.request(99)).errCode, 0);
      assert.equal((await first.request(99, undefined, kit.rpc.MessageOption.TF_ASYNC)).errCode, 0);
      await Promise.all([first.close(), second.close()]);
      assert.deepEqual([first.disconnects, first.remote.isObjectDead()], [[first.element], true]);
      await assert.rejects(first.request(1), { code: 1900008 });
      await waitForLogLine(bundleName, 'destroy');
      assert.deepEqual(readLog(bundleName), ['create Service', 'connect ', 'disconnect 0', 'destroy']);
    });

    it('fails a request when its service dies', async () => {
      const link = await connectService(installNewApp({ runtime }));
      await assert.rejects(link.request(3), { code: 1900008, message: /exited with status 1/ });
      await waitUntil(() => link.disconnects.length === 1);
    });
  });
}

for (const runtime of ['node', 'arkts']) {
  describe(`a script in ${runtime}`, () => {
    let bundle;
    before(
      () => void (bundle = installNewApp({ runtime, cards: [createCard('probe'), createCard('other')] }, '--system')),
    );

    it('gets its context, and a want whose caller cannot be forged', async () => {
      const link = await connect(bundle, 'probe', {
        action: 'act',
        parameters: { mine: [1], 'ohos.aafwk.param.callerPid': 1 },
      });
      const { action, parameters } = await link.evaluate('return this.lastWant');
      assert.deepEqual(
        [
          action,
          parameters.mine,
          parameters['ohos.aafwk.param.callerPid'],
          parameters['ohos.agentruntime.params.AgentId'],
        ],
        ['act', [1], process.pid, 'probe'],
      );
      const context = await link.evaluate('return this.context');
      assert.deepEqual(
        [context.agentCard.agentId, context.extensionAbilityInfo.name, context.currentHapModuleInfo.name],
        ['probe', 'Agent', 'entry'],
      );
      await link.close();
    });

    it('connects to a service with its context, until that is destroyed', async () => {
      const [link, other] = [await connect(bundle), await connect(bundle, 'other')];
      const connecting = (
        context,
      ) => `return new Promise((resolve) => kit.agentManager.connectServiceExtensionAbility(${context},
        { bundleName: '${bundle}', abilityName: 'Service' }, { onConnect: (_, remote) => resolve(remote.getDescriptor()) }))`;
      assert.equal(await other.evaluate(connecting('globalThis.kept = this.context')), 'test.Adder');
      await other.close();
      await waitUntil(async () => (await link.evaluate(connecting('globalThis.kept'))).error === 16000011);
      await link.close();
    });

    it('passes every type through a sequence, and survives a bad request', async () => {
      const link = await connectService(bundle);
      const values = {
        InterfaceToken: 'test',
        Long: -(2 ** 53) + 1,
        Double: NaN,
        Boolean: true,
        String: '中\0',
        ByteArray: [1, -2],
        StringArray: ['', 'b'],
      };
      await assert.rejects(link.request(4), { message: /nothing is left/ });
      const { reply } = await link.request(2, (data) =>
        Object.entries(values).forEach(([type, value]) => data[`write${type}`](value)),
      );
      assert.throws(() => reply.readInt(), { code: 1900010 });
      assert.deepEqual(
        Object.keys(values).map((type) => reply[`read${type}`]()),
        Object.values(values),
      );
      assert.throws(() => reply.writeString('x'.repeat(40960)), { code: 401 });
      assert.throws(() => reply.writeLong(5n), { code: 401 });
      await link.close();
    });

    it('may log megabytes', async () => {
      const link = await connect(bundle);
      assert.equal(
        await link.evaluate(
          `for (let n = 0; n < 10000; n++) (n % 2 ? console.log : console.error)('x'.repeat(2000)); return 'done'`,
        ),
        'done',
      );
      await link.close();
      assert.ok(fs.statSync(`${state}/logs/${bundle}.log`).size <= 8 << 20);
    });

    it('reports why it did not load', async () => {
      const broken = installNewApp({ runtime, files: { [RUNTIMES[runtime].agent]: '\n\nthrow new Error("no key");' } });
      await assert.rejects(connect(broken), { code: 16000050, message: /no key[^]*agent\.\w+:3/ });
    });
  });
}

describe('a connection', () => {
  it('is refused with the exit status and last output of a host that fails or hangs', async () => {
    const failing = installNewApp({ files: { host: '#!/bin/sh\necho "no licence" >&2; exit 9' } });
    await assert.rejects(connect(failing), { code: 16000050, message: /status 9[^]*no licence/ });
    await assert.rejects(connectService(failing), { code: 16000050, message: /no licence/ });
    writeConfig('[agents]\nload_timeout_ms = 500');
    const hanging = installNewApp({ files: { host: '#!/bin/sh\necho loading; exec sleep 99' } });
    await assert.rejects(connect(hanging), { code: 16000050, message: /in time[^]*loading/ });
    await waitUntil(() => listHosts(hanging).length === 0);
  });

  it('is refused if onConnect never returns', async () => {
    writeConfig('[agents]\nconnect_timeout_ms = 300');
    const stuck = installNewApp({
      runtime: 'arkts',
      files: { 'agent.ets': 'export default class { onConnect() { for (;;); } }' },
    });
    await assert.rejects(connect(stuck), { code: 16000050, message: /onConnect/ });
    await waitUntil(() => listHosts(stuck).length === 0);
  });

  it('is the same for the same callback object, and new after a disconnect', async () => {
    const bundleName = installNewApp();
    const [want, callback] = [{ bundleName, abilityName: 'Agent' }, { onData() {} }];
    const open = () => agentManager.connectAgentExtensionAbility(want, 'probe', callback);
    const [first, same] = await Promise.all([open(), open()]);
    assert.ok(first === same && first === (await open()));
    const close = () => agentManager.disconnectAgentExtensionAbility(first);
    const [, , reopened] = await Promise.all([close(), close(), open()]);
    assert.notEqual(reopened, first);
    await agentManager.disconnectAgentExtensionAbility(reopened);
    assert.equal(readLog(bundleName).filter((line) => line.startsWith('connect')).length, 2);
  });

  it('is served while its host is stopping for idleness', async () => {
    writeConfig('[agents]\nidle_ms = 1');
    const bundle = installNewApp();
    for (let round = 0; round < 60; round++) {
      const link = await connect(bundle);
      await link.close();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, round / 20);
    }
  });

  it('has a bounded queue while its peer does not read', async () => {
    const bundle = installNewApp();
    const link = await connect(bundle);
    const [{ pid }] = listHosts(bundle);
    const big = 'x'.repeat(5e6);
    process.kill(pid, 'SIGSTOP');
    let accepted = 0;
    assert.throws(
      () => {
        for (; accepted < 100; accepted++) link.proxy.sendData(big);
      },
      { code: 35600002, message: /queue is full/ },
    );
    await assert.rejects(link.proxy.drain(20), { code: 35600002 });
    process.kill(pid, 'SIGCONT');
    await link.proxy.drain();
    await waitUntil(() => link.messages.length === accepted);
    await link.close();
  });

  it('delivers what a client sent just before it exited', async () => {
    const bundle = installNewApp({ runtime: 'node' });
    evaluateInSubprocess(`const proxy = await agentManager.connectAgentExtensionAbility({ bundleName: '${bundle}', abilityName: 'Agent' }, 'probe', { onData() {} });
      proxy.sendData('!eval console.log("last words"); await new Promise(() => {})'); console.log(0); process.exit();`);
    await waitForLogLine(bundle, 'destroy');
    assert.deepEqual(readLog(bundle).slice(2), ['last words', 'disconnect 35600002', 'destroy']);
  });

  it('closes cleanly when its app is updated, blocked or removed', async () => {
    const bundle = installNewApp();
    for (const change of [
      ['install', writeProject(bundle)],
      ['control', bundle, '--block'],
      ['uninstall', bundle],
    ]) {
      const link = await connect(bundle);
      const [{ pid }] = listHosts(bundle);
      ak(change);
      assert.equal(isAlive(pid), false);
      await waitUntil(() => link.disconnects === 1);
      if (change[0] === 'uninstall') break;
      assert.deepEqual(readLog(bundle).slice(-2), ['disconnect 35600002', 'destroy']);
      ak(['control', bundle, '--unblock']);
    }
  });

  it('ends with the broker, and so does its host', async () => {
    const [bundle, hanging] = [installNewApp(), installNewApp({ files: { host: '#!/bin/sh\nexec sleep 99' } })];
    const link = await connect(bundle);
    const pending = connect(hanging);
    await waitUntil(() => listHosts(hanging).length === 1);
    const [{ pid }] = listHosts(bundle);
    process.kill(getBrokerPid(), 'SIGKILL');
    await assert.rejects(pending, { code: 16000050 });
    await waitUntil(() => link.disconnects === 1 && !isAlive(pid));
    await (await connect(bundle)).close();
  });

  it('sees each edit of a linked project', async () => {
    const answering = (text) => ({
      'agent.mjs': `export default class { onData(proxy) { proxy.sendData('${text}'); } }`,
    });
    const at = writeProject('com.test.linked', { runtime: 'node', files: answering('old') });
    ak(['install', at, '--link']);
    const first = await connect('com.test.linked');
    assert.equal(await first.ask(''), 'old');
    writeProject('com.test.linked', {
      at,
      runtime: 'node',
      files: answering('new'),
      cards: [createCard('renamed', { version: '0.1.0' })],
    });
    const second = await connect('com.test.linked', 'renamed');
    assert.deepEqual([await second.ask(''), first.disconnects], ['new', 1]);
    await second.close();
    writeFiles(at, { 'entry/src/main/module.json5': '{ module: ' });
    await assert.rejects(connect('com.test.linked', 'renamed'), { message: /module\.json5:1:/ });
  });
});

// The engine's memory cannot hold a full sequence as an array of numbers.
for (const [runtime, size] of [
  ['node', (8 << 20) - 100],
  ['arkts', 5 << 20],
]) {
  it(`passes ${size} bytes to a service in ${runtime}, and back`, async () => {
    install('com.test.full', { runtime });
    const [link, bytes] = [await connectService('com.test.full'), new Uint8Array(size).map((_, n) => n)];
    const values = {
      InterfaceToken: '',
      Long: 0,
      Double: 0,
      Boolean: true,
      String: '😀'[0],
      ByteArray: bytes,
      StringArray: [],
    };
    const { reply } = await link.request(2, (data) =>
      Object.entries(values).forEach(([type, value]) => data[`write${type}`](value)),
    );
    const echoed = Object.fromEntries(Object.keys(values).map((type) => [type, reply[`read${type}`]()]));
    assert.ok(Buffer.from(echoed.ByteArray).equals(bytes));
    assert.deepEqual([echoed.ByteArray[200], echoed.String], [-56, '\ufffd']);
    await link.close();
  });
}
