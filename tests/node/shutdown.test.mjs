// Nothing is lost or misreported where a connection, an input or a copy of the kit ends.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import {
  RUNTIMES,
  createCard,
  connect,
  connectService,
  listHosts,
  install,
  readLog,
  writeProject,
  createScript,
  writeSkillProject,
  callSkill,
} from './support/apps.mjs';
import { ak, writeConfig, waitUntil, isAlive, kit, release, run, writeFiles } from './support/fixture.mjs';

const { cliManager } = kit;
const blockEventLoop = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** Disconnects from an agent that has sent far more than the channel holds. */
async function disconnectDuringFlood(bundle, onData) {
  writeConfig('[agents]\nidle_ms = 1\ndisconnect_timeout_ms = 60000');
  install(bundle, { runtime: 'node' });
  const link = await connect(bundle);
  const [{ pid }] = listHosts(bundle);
  link.callback.onData = () => onData(pid);
  link.proxy.sendData(
    `!eval for (let n = 0; n < 100; n++) proxy.sendData('x'.repeat(50000)); await new Promise(() => {})`,
  );
  await link.close();
  return pid;
}

it("keeps a host until a slow caller has read the agent's last message", async () => {
  let count = 0;
  const pid = await disconnectDuringFlood('com.test.slow', () => (count++, blockEventLoop(20)));
  assert.equal(count, 100);
  await waitUntil(() => !isAlive(pid));
});

it("fails a disconnect that has lost the agent's messages", async () => {
  let isKilled = false;
  const killHost = (pid) => {
    if (isKilled) return;
    while (!readLog('com.test.lost').includes('destroy')) blockEventLoop(10);
    isKilled = process.kill(pid, 'SIGKILL');
    while (isAlive(pid)) blockEventLoop(10);
  };
  await assert.rejects(disconnectDuringFlood('com.test.lost', killHost), { code: 35600002 });
});

it('fails a disconnect that times out before the agent has read every message, and no other', async () => {
  writeConfig('[agents]\nidle_ms = 1\ndisconnect_timeout_ms = 50');
  install('com.test.unread');
  for (const unreadCount of [0, 3]) {
    const link = await connect('com.test.unread');
    assert.equal(await link.ask('read'), 'read');
    const [{ pid }] = listHosts('com.test.unread');
    process.kill(pid, 'SIGSTOP');
    await waitUntil(() => /^State:\tT/m.test(fs.readFileSync(`/proc/${pid}/status`, 'utf8')));
    for (let index = 0; index < unreadCount; index++) link.proxy.sendData('unread');
    if (unreadCount === 0) await link.close();
    else await assert.rejects(link.close(), { code: 35600002, message: /had not read the last 30 bytes/ });
    process.kill(pid, 'SIGKILL');
    await waitUntil(() => listHosts('com.test.unread').length === 0);
  }
  writeConfig('[agents]\nidle_ms = 1\ndisconnect_timeout_ms = 60000');
});

it('tells a service that throws from one that is dead', async () => {
  install('com.test.throws', { runtime: 'node' });
  const link = await connectService('com.test.throws');
  await assert.rejects(link.request(4), { code: 16000050, message: /the service threw/ });
  await assert.rejects(link.request(3), { code: 1900008 });
});

it("ends a terminal's input for every reader, whether or not the last line is whole", async () => {
  for (const typed of ['', 'part', 'line\n', 'line\r', 'part\x04']) {
    const { sessionId } = await cliManager.execCmd('n=$(wc -c); read a; read b; echo "<$n>"', {
      pty: true,
      background: true,
    });
    await cliManager.sendMessage(sessionId, typed);
    await cliManager.closeStdin(sessionId);
    await assert.rejects(cliManager.sendMessage(sessionId, 'more\n'), { code: 35600033 });
    assert.ok(
      (await cliManager.waitSession(sessionId, 60_000)).result.outputText.includes(
        `<${typed.replace('\x04', '').length}>`,
      ),
      JSON.stringify(typed),
    );
  }
  for (const repl of ['/usr/bin/python3', 'bash --norc'])
    assert.equal((await cliManager.execCmd(repl, { pty: true, timeout: 60 })).status, 'completed');
});

it('gives a terminal a long line whole, and erases whole characters', () => {
  const typed = (input) => /<(\d+)>/.exec(ak(['exec', '-t', 'echo "<$(wc -c)>"'], { input }).stdout)[1];
  assert.deepEqual([typed(`${'x'.repeat(20_000)}\n`), typed('中\x7fa\n')], ['20001', '2']);
});

it('lets what is left finish writing to a reader that is slow', async () => {
  const slowly = `abilitykit exec -n '{ head -c 400000 /dev/zero & }' | { sleep 1; wc -c; }`;
  assert.equal(run('sh', ['-c', slowly]).stdout.trim(), '400000');
});

it('answers every request of a caller that is slow to read the replies', async () => {
  install('com.test.verbose', {
    runtime: 'arkts',
    files: {
      'service.ets': `import { rpc } from '@kit.IPCKit';
    class Verbose extends rpc.RemoteObject { onRemoteMessageRequest(code, data, reply) { reply.writeString('x'.repeat(30000)); return true; } }
    export default class { onConnect() { return new Verbose('verbose'); } }`,
    },
  });
  const link = await connectService('com.test.verbose');
  const pending = Array.from({ length: 3000 }, () =>
    link.request(1).then(
      ({ reply }) => reply.readString().length,
      (error) => error.code,
    ),
  );
  blockEventLoop(1500);
  const lengths = new Set(await Promise.all(pending));
  await link.close();
  assert.deepEqual([...lengths], [30000]);
});

it("begins an agent's next instance, or process, only when the last has saved", async () => {
  const files = {
    'agent.mjs': `import fs from 'node:fs'; import { setTimeout as sleep } from 'node:timers/promises';
    export default class {
      onCreate() { this.file = this.context.filesDir + '/count'; this.count = fs.existsSync(this.file) ? Number(fs.readFileSync(this.file)) : 0; }
      onData(proxy) { proxy.sendData(String(++this.count)); }
      async onDestroy() { await sleep(200); fs.writeFileSync(this.file, String(this.count)); }
    }`,
  };
  const at = writeProject('com.test.saving', { runtime: 'node', files });
  ak(['install', at, '--link']);
  const counts = [];
  for (const end of [(link) => link.close(), () => writeFiles(at, { 'NOTES.md': '' }), (link) => link.close()]) {
    const link = await connect('com.test.saving');
    counts.push(await link.ask(''));
    await end(link);
  }
  assert.deepEqual(counts, ['1', '2', '3']);
});

it('does not wait for ever for an onDestroy', async () => {
  install('com.test.lingering', {
    runtime: 'arkts',
    files: { 'agent.ets': 'export default class { onDestroy() { return new Promise(() => {}); } }' },
  });
  for (const _ of [1, 2]) await (await connect('com.test.lingering')).close();
  await waitUntil(() => readLog('com.test.lingering').some((line) => line.includes('onDestroy is still running')));
});

it('refuses a want that is nested deeper than its host could read', async () => {
  const createNestedWant = (depth) => ({ parameters: { deep: JSON.parse('['.repeat(depth) + ']'.repeat(depth)) } });
  await assert.rejects(connectService('com.test.verbose', createNestedWant(65)), { code: 401 });
  await (await connectService('com.test.verbose', createNestedWant(64))).close();
});

it('serves each copy of the kit that one environment loads', () => {
  const code = `const load = (isDropped) => {
      for (const file of Object.keys(require.cache).filter(isDropped)) delete require.cache[file];
      return require(${JSON.stringify(`${release}/node/index.js`)}).cliManager;
    };
    const copies = [load(() => false), load((file) => file.endsWith('.js')), load(() => true)];
    Promise.all(copies.map((copy, n) => copy.execCmd('printf ' + n))).then((all) => console.log(all.map((session) => session.result.outputText).join()));`;
  assert.equal(run(process.execPath, ['-e', code], { timeout: 60_000 }).stdout, '0,1,2\n');
});

it('gives a terminal its end of input when the call returns only at the end', async () => {
  assert.equal((await cliManager.execCmd('cat; echo done', { pty: true, timeout: 60 })).result.outputText, 'done\r\n');
});

it('sends no event once a callback has unsubscribed, even within one long piece', async () => {
  const { sessionId } = await cliManager.execCmd('head -c 2000000 /dev/zero');
  let events = 0;
  await cliManager.subscribeSession(sessionId, { onEvent: () => (events++, cliManager.unsubscribeSession(sessionId)) });
  await cliManager.querySession(sessionId);
  assert.equal(events, 1);
});

it('keeps an answer that came in time while the event loop was busy', async () => {
  ak([
    'install',
    writeSkillProject('com.test.prompt', { prompt: createScript({ f: 'console.log("ran " + argv[0]); return 1' }) }),
  ]);
  await callSkill('prompt', 'f');
  const answer = callSkill('prompt', 'f', { args: ['again'], timeout: 1 });
  for (let tries = 0; tries < 3000 && !readLog('com.test.prompt').includes('ran again'); tries++) blockEventLoop(10);
  blockEventLoop(2500);
  assert.equal(await answer, 1);
});

it("has getContext outlive another ability's end", async () => {
  install('com.test.two', { runtime: 'node', cards: [createCard('probe'), createCard('other')] }, '--system');
  const [first, second] = [await connect('com.test.two'), await connect('com.test.two', 'other')];
  await second.evaluate('globalThis.application = this.context.getApplicationContext()');
  await second.close();
  await waitUntil(() => readLog('com.test.two').includes('destroy'));
  const body = `return Promise.all([kit.getContext(), application].map((context) => new Promise((onFailed) =>
    kit.agentManager.connectServiceExtensionAbility(context, { bundleName: 'com.test.two', abilityName: 'Service' }, { onConnect: () => onFailed(0), onDisconnect() {}, onFailed }))))`;
  assert.deepEqual(await first.evaluate(body), [0, 0]);
  await first.close();
});

it('rejects a result that no string can hold', async () => {
  const flood = 'head -c 60000000 /dev/zero';
  await assert.rejects(
    cliManager.execCmd(`${flood}; ${flood} >&2`, { maxOutputBytes: 64 << 20 }),
    /too large for a JavaScript string/,
  );
});

for (const runtime of ['node', 'arkts']) {
  it(`fails a busy agent's send to a caller that has left, and goes on for the others, in ${runtime}`, async () => {
    writeConfig('[agents]\ndisconnect_timeout_ms = 1');
    const agent = `export default class {
      onData(proxy, text) {
        for (let sentAt; text === 'busy'; ) if (sentAt !== (sentAt = Date.now())) proxy.sendData('');
        if (text === 'later') this.late = proxy;
        if (text === 'now') Promise.resolve().then(() => this.late.sendData(''));
        proxy.sendData(text);
      }
    }`;
    const { bundleName } = install(`com.test.left_${runtime}`, {
      runtime,
      files: { [RUNTIMES[runtime].agent]: agent },
    });
    const [stays, leaves, floods] = [await connect(bundleName), await connect(bundleName), await connect(bundleName)];
    await leaves.ask('later');
    await leaves.close();
    await stays.ask('now');
    // It never returns to its loop, so only the send itself can tell it of the end.
    const isFlooding = new Promise((resolve) => (floods.callback.onData = resolve));
    floods.proxy.sendData('busy');
    await isFlooding;
    await floods.close().catch(() => {});
    assert.equal(await stays.ask('still here'), 'still here');
    await stays.close();
    await waitUntil(
      () => readLog(bundleName).filter((line) => /Uncaught.*the connection is closed/.test(line)).length === 2,
    );
  });

  it(`lets a service finish leaving before its next instance, and logs what nobody is told, in ${runtime}`, async () => {
    writeConfig('');
    const service = `import { rpc } from '@kit.IPCKit';
      let saved = 0;
      export default class {
        onConnect() {
          const count = (this.count = saved + 1);
          return new (class extends rpc.RemoteObject {
            onRemoteMessageRequest(code, data, reply) {
              const circle = {};
              if (code === 2) throw new Error('one way', { cause: Object.assign(circle, { circle }) });
              reply.writeInt(count);
              return true;
            }
          })('test');
        }
        async onDisconnect() { await new Promise((resolve) => setTimeout(resolve, 50)); saved = this.count; }
      }`;
    const { bundleName } = install(`com.test.saves_${runtime}`, {
      runtime,
      files: { [RUNTIMES[runtime].service]: service },
    });
    // It keeps the process.
    const agent = await connect(bundleName);
    for (const expected of [1, 2, 3]) {
      const link = await connectService(bundleName);
      await link.request(2, undefined, kit.rpc.MessageOption.TF_ASYNC);
      assert.equal((await link.request(1)).reply.readInt(), expected);
      await link.close();
    }
    await waitUntil(() => /one way[^]*caused by an object/.test(readLog(bundleName).join('\n')));
    await agent.close();
  });
}
