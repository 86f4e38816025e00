// Processes that the broker did not start, serving installed abilities; and what every host can do with a connection.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';

import { connect, connectService, install, listHosts, writeProject } from './support/apps.mjs';
import {
  ak,
  evaluateInSubprocess,
  getNodeArgs,
  getToolPath,
  kit,
  root,
  start,
  startNode,
  waitUntil,
} from './support/fixture.mjs';

const { agentManager, appManager, cliManager } = kit;

/** Connects, and resolves `closed` to the cause of the close. */
async function connectWithCause(bundleName, more) {
  const [messages, { promise: closed, resolve }] = [[], Promise.withResolvers()];
  const callback = { onData: (text) => messages.push(text), onDisconnect: resolve };
  const proxy = await agentManager.connectAgentExtensionAbility(
    { bundleName, abilityName: 'Agent', ...more },
    'probe',
    callback,
  );
  return { proxy, messages, closed };
}

class CloneAgent {
  onData(proxy) {
    proxy.sendData(`daemon of clone ${this.context.applicationInfo.appIndex}`);
  }
}

describe('a daemon', () => {
  it('takes an ability over from its executable, and gives it back', async () => {
    const bundle = 'com.test.takeover';
    install(bundle, {}, '--clone', '1');
    const before = await connectWithCause(bundle);
    const service = await connectService(bundle);
    const daemon = await appManager.serve(bundle, { Agent: CloneAgent });
    assert.match((await before.closed).message, /a daemon now serves the ability/);
    assert.equal((await service.request(1, (data) => (data.writeInt(1), data.writeInt(2)))).errCode, 0);

    const links = [
      await connect(bundle),
      await connect(bundle, 'probe', { parameters: { 'ohos.extra.param.key.appCloneIndex': 1 } }),
    ];
    assert.deepEqual(await Promise.all(links.map((link) => link.ask('who'))), [
      'daemon of clone 0',
      'daemon of clone 1',
    ]);
    const { pid, connections } = listHosts(bundle).find((host) => host.runtime === 'daemon');
    assert.deepEqual([pid, connections], [process.pid, 2]);

    await daemon.close();
    assert.equal(await daemon.closed, undefined);
    const after = await connect(bundle);
    assert.equal(await after.ask('echo'), 'echo');
    await Promise.all([after.close(), service.close()]);
  });

  it('stays attached across an update, and learns why it was detached', async () => {
    const bundle = 'com.test.update';
    install(bundle);
    const daemon = await appManager.serve(bundle, { Agent: CloneAgent });
    const link = await connectWithCause(bundle);
    await appManager.install(writeProject(bundle));
    assert.match((await link.closed).message, /it was changed/);
    assert.equal(await (await connect(bundle)).ask('who'), 'daemon of clone 0');
    ak(['stop']);
    assert.match((await daemon.closed).message, /the broker is stopping/);
    await daemon.close();
    await (await appManager.serve(bundle, { Agent: CloneAgent })).close();
  });

  it('can be an unchanged executable that is run by hand', async () => {
    const bundle = 'com.test.manual';
    install(bundle);
    const host = start(getToolPath('host'), [], { env: { ABILITYKIT_SERVE: bundle } });
    await waitUntil(() => listHosts(bundle).length > 0);
    const link = await connect(bundle);
    assert.deepEqual([await link.ask('echo'), await host.nextLine()], ['echo', 'create probe']);
    await appManager.uninstall(bundle);
    assert.deepEqual(await host.exited, [1, null]);
  });

  it('can be replaced after a crash', async () => {
    const bundle = 'com.test.crash';
    install(bundle);
    const child = startNode(`await kit.appManager.serve('${bundle}', { Agent: class {} }); console.log('ready');`);
    await child.nextLine();
    const link = await connectWithCause(bundle);
    await assert.rejects(appManager.serve(bundle, { Agent: CloneAgent }), {
      code: 401,
      message: new RegExp(`process ${child.pid} serves`),
    });
    child.kill('SIGKILL');
    assert.match((await link.closed).message, /the daemon has exited/);
    await (await appManager.serve(bundle, { Agent: CloneAgent })).close();
  });

  it('is never an app or a confined command', async () => {
    const bundle = 'com.test.refused';
    install(bundle, { runtime: 'node' }, '--system');
    const serve = `kit.appManager.serve('${bundle}', { Agent: class {} }).catch((error) => [error.code, error.message])`;
    const refusal = [201, 'Permission denied. an app or a confined process cannot serve as a daemon'];
    assert.deepEqual(evaluateInSubprocess(`return ${serve}`, { env: { ABILITYKIT_AS: bundle } }), refusal);
    const { result } = await cliManager.execCmd('exec "$NODE" --input-type=module -e "$SCRIPT"', {
      workDir: root,
      env: { NODE: process.execPath, SCRIPT: getNodeArgs(`console.log(JSON.stringify(await ${serve}))`).at(-1) },
      policy: JSON.stringify({ read: [process.execPath] }),
    });
    assert.equal(result.outputText, `${JSON.stringify(refusal)}\n`, result.errorText);
  });

  it('rejects a misspelled host in the manifest', () => {
    const project = writeProject('com.test.typo', {
      ability: { metadata: [{ name: 'abilitykit.host', value: 'demon' }] },
    });
    assert.match(ak(['check', project], { check: false }).stdout, /must be "daemon"/);
  });
});

const GUARDED_AGENT = `export default class {
  onConnect(want, proxy) { if (want.action) proxy.close(want.action); }
  onAuth(proxy) { proxy.sendData('goodbye'); proxy.close('bad token'); proxy.close(); }
  onData(proxy, text) { if (text === 'crash') throw new Error('on purpose'); }
}`;
const COUNTING_SERVICE = `import { rpc } from '@kit.IPCKit';
const counts = new WeakMap();
class Stub extends rpc.RemoteObject {
  onRemoteMessageRequest(code, data, reply, options, caller) {
    counts.set(caller, (counts.get(caller) ?? 0) + 1);
    reply.writeString(JSON.stringify({ ...caller, count: counts.get(caller) }));
    if (code === 2) caller.close('enough');
    return true;
  }
}
export default class { onConnect() { return new Stub('test'); } }`;

for (const [runtime, extension] of Object.entries({ node: 'mjs', arkts: 'ets' })) {
  describe(`a host in ${runtime}`, () => {
    const bundle = `com.test.${runtime}`;
    install(bundle, {
      runtime,
      files: { [`agent.${extension}`]: GUARDED_AGENT, [`service.${extension}`]: COUNTING_SERVICE },
    });

    it('closes a connection, and its caller learns why', async () => {
      await assert.rejects(connectWithCause(bundle, { action: 'not today' }), {
        code: 35600009,
        message: /not today$/,
      });
      const [refused, own, crashed] = await Promise.all([1, 2, 3].map(() => connectWithCause(bundle)));
      refused.proxy.authorize('guess');
      const { code, message } = await refused.closed;
      assert.deepEqual(
        [refused.messages, code, message],
        [['goodbye'], 35600009, 'The ability closed the connection. bad token'],
      );
      await agentManager.disconnectAgentExtensionAbility(own.proxy);
      assert.equal(await own.closed, undefined);
      crashed.proxy.sendData('crash');
      assert.match((await crashed.closed).message, /exited with status 1[^]*on purpose/);
    });

    it("knows each request's caller", async () => {
      const [first, second] = [await connectService(bundle), await connectService(bundle)];
      const identify = async (link) => JSON.parse((await link.request(1)).reply.readString());
      const caller = {
        callerPid: process.pid,
        callerUid: process.getuid(),
        callerBundleName: '',
        remoteDeviceId: '',
        isLocalCalling: true,
      };
      await identify(first);
      assert.deepEqual(
        [await identify(first), await identify(second)],
        [
          { ...caller, count: 2 },
          { ...caller, count: 1 },
        ],
      );
      await assert.rejects(first.request(2), { code: 1900008, message: /enough$/ });
      assert.equal((await identify(second)).count, 2);
      await second.close();
    });
  });
}
