// An app's stored data equals what its callers were told, through concurrency, timeouts, kills and a full disk.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { callSkill, connect, createScript, listHosts, writeProject, writeSkillProject } from './support/apps.mjs';
import { ak, createSeededRandom, waitUntil } from './support/fixture.mjs';

const IMPORTS = `import { skillManager } from '@kit.AbilityKit';
  import { preferences, relationalStore } from '@kit.ArkData';
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, Number(ms)));
  const openPreferences = () => preferences.getPreferencesSync(getContext(), { name: 'main' });`;

function installSkill(name, bodies, options) {
  ak(['install', writeSkillProject(`com.test.${name}`, { [name]: createScript(bodies, IMPORTS) }, options)]);
  return (functionName, args, options) => callSkill(name, functionName, { args, ...options });
}

/** The app also has an agent that runs `bodies[message]`, and answers with the result as JSON. */
function installSkillAndAgent(name, bodies) {
  const agent = `import { AgentExtensionAbility } from '@kit.AbilityKit'; ${IMPORTS}
    const handlers = { ${Object.entries(bodies).map(([key, body]) => `async ${key}() { ${body} }`)} };
    export default class extends AgentExtensionAbility {
      async onData(proxy, key) { proxy.sendData(JSON.stringify(await handlers[key]() ?? null)); }
    }`;
  const at = writeProject(`com.test.${name}`, { runtime: 'arkts', files: { 'agent.ets': agent } });
  const { module } = JSON.parse(fs.readFileSync(`${at}/entry/src/main/module.json5`, 'utf8'));
  return installSkill(name, bodies, { at, module });
}

async function killHosts(name) {
  const pids = listHosts(`com.test.${name}`).map(({ pid }) => pid);
  for (const pid of pids) process.kill(pid, 'SIGKILL');
  await waitUntil(() => !listHosts(`com.test.${name}`).some(({ pid }) => pids.includes(pid)));
}

it('counts every increment while a call times out beside a slow one', async () => {
  const call = installSkill('counter', {
    add: `const store = openPreferences(); await sleep(argv[0]);
      store.putSync('total', store.getSync('total', 0) + 1); store.flushSync()`,
    hang: 'await sleep(1e6)',
    read: "return openPreferences().getSync('total')",
  });
  const slow = call('add', [2500]);
  await assert.rejects(call('hang', [], { timeout: 1 }), /timed out/);
  for (let count = 0; count < 20; count++) await call('add', [0]);
  await slow;
  await killHosts('counter');
  assert.equal(await call('read'), 21);
});

const COUNTERS = {
  'preferences that are flushed at once': {
    add: "const store = openPreferences(); store.putSync('total', store.getSync('total', 0) + 1); store.flushSync()",
    read: "return openPreferences().getSync('total')",
  },
  'preferences that are flushed in a later turn': {
    add: `const store = await preferences.getPreferences(getContext(), 'main');
      await store.put('total', (await store.get('total', 0)) + 1); await sleep(1); await store.flush()`,
    read: "return openPreferences().getSync('total')",
  },
  'a persisted number': {
    add: "PersistentStorage.persistProp('total', 0); AppStorage.set('total', AppStorage.get('total') + 1)",
    read: "PersistentStorage.persistProp('total', 0); return AppStorage.get('total')",
  },
  'a persisted array': {
    add: "PersistentStorage.persistProp('list', []); AppStorage.get('list').push(1)",
    read: "PersistentStorage.persistProp('list', []); return AppStorage.get('list').length",
  },
};
for (const [index, [subject, bodies]] of Object.entries(COUNTERS).entries()) {
  it(`loses no update of ${subject} between an app's skill and its agent`, async (test) => {
    const name = `shared${index}`;
    const call = installSkillAndAgent(name, bodies);
    const agent = await connect(`com.test.${name}`);
    test.after(() => agent.disconnects || agent.close());
    const repeat = async (action) => {
      for (let count = 0; count < 40; count++) await action();
    };
    await Promise.all([repeat(() => call('add')), repeat(() => agent.ask('add'))]);
    assert.deepEqual({ skill: await call('read'), agent: await agent.ask('read') }, { skill: 80, agent: '80' });
    await killHosts(name);
    await waitUntil(() => agent.disconnects);
    assert.equal(await call('read'), 80);
  });
}

it('drops unflushed preferences with the cache, and deletes a corrupt file', async () => {
  const call = installSkill('cache', {
    remove: `const store = openPreferences(); store.putSync('a', 1); await sleep(1);
      preferences.removePreferencesFromCacheSync(getContext(), 'main');
      const afterRemoval = openPreferences().getAllSync();
      store.flushSync();
      return { afterRemoval, afterFlush: openPreferences().getAllSync(), directory: info.context.preferencesDir }`,
    reset: `const [code] = await failure(() => preferences.getPreferencesSync(getContext(), 'corrupt'));
      await preferences.deletePreferences(getContext(), 'corrupt');
      return [code, preferences.getPreferencesSync(getContext(), 'corrupt').getAllSync()]`,
  });
  const { directory, ...values } = await call('remove');
  assert.deepEqual(values, { afterRemoval: {}, afterFlush: { a: 1 } });
  fs.writeFileSync(`${directory}/corrupt.json`, '[[');
  assert.deepEqual(await call('reset'), [15500000, {}]);
});

it('fails a call whose PersistentStorage change does not fit on the disk', async () => {
  const prelude =
    "PersistentStorage.persistProps([{ key: 'list', defaultValue: [] }, { key: 'text', defaultValue: 'old' }]);";
  const call = installSkill('full', {
    locate: `${prelude} return info.context.preferencesDir`,
    push: `${prelude} AppStorage.get('list').push(1)`,
    set: `${prelude} AppStorage.set('text', 'new')`,
    read: `${prelude} return AppStorage.get('text')`,
  });
  const directory = await call('locate');
  // The next write of the store goes to this path, and gets ENOSPC.
  const fillDisk = () => fs.symlinkSync('/dev/full', `${directory}/persistent_storage.json.new`);
  fillDisk();
  await assert.rejects(call('push'), /PersistentStorage cannot save list: .*No space left on device/);
  fillDisk();
  await assert.rejects(call('set'), /No space left on device.*persistent_storage\.json/);
  assert.equal(await call('read'), 'old');
});

const LEDGER = {
  write: `const { id, begin, waits, ending } = JSON.parse(argv[0]);
    const store = relationalStore.getRdbStoreSync(info.context, { name: 'ledger.db' });
    const suspend = {
      timer: () => sleep(id % 3),
      library: () => skillManager.match('any'),
      shared: () => (globalThis.tick ??= sleep(2).then(() => (globalThis.tick = undefined))),
      microtask: async () => {},
    };
    await suspend[waits[0]]();
    const transaction = begin === 'own' ? await store.createTransaction({ transactionType: 1 }) : (store.beginTransaction(), store);
    await transaction.insert('entries', { id });
    await suspend[waits[1]]();
    await transaction.insert('entries', { id });
    if (ending === 'throw') throw new Error('rejected');
    if (ending === 'hang') await sleep(1e6);
    if (ending === 'rollBack') return void (await (begin === 'own' ? transaction.rollback() : store.rollBack()));
    await transaction.commit();
    const list = openPreferences();
    list.putSync('ids', [...list.getSync('ids', []), id]);
    await list.flush();
    return id`,
  create:
    "await relationalStore.getRdbStoreSync(info.context, { name: 'ledger.db' }).executeSql('CREATE TABLE entries (id INTEGER)')",
  read: `const store = relationalStore.getRdbStoreSync(info.context, { name: 'ledger.db' });
    return { rows: JSON.parse(await store.execute('SELECT json_group_array(id) FROM entries')), listed: openPreferences().getSync('ids', []) }`,
};

for (const seed of [1, 2]) {
  it(`stores exactly the acknowledged writes through throws, timeouts and kills (seed ${seed})`, async () => {
    const [name, random] = [`ledger${seed}`, createSeededRandom(seed)];
    const call = installSkill(name, LEDGER);
    const pickOne = (choices) => choices[Math.floor(random() * choices.length)];
    const [acknowledged, interrupted, failureKinds] = [[], new Set(), new Set()];
    await call('create');

    let lastId = 0;
    for (const fault of ['none', 'timeout', 'kill', 'none', 'kill', 'timeout', 'kill']) {
      await call('read');
      const [{ pid }] = listHosts(`com.test.${name}`);
      const faultIndex = 5 + Math.floor(random() * 15);
      let settledCount = 0;
      const runWrite = async (index) => {
        const request = {
          id: ++lastId,
          begin: pickOne(['own', 'shared']),
          waits: [0, 1].map(() => pickOne(['timer', 'library', 'shared', 'microtask'])),
          ending: pickOne(['commit', 'commit', 'commit', 'throw', 'rollBack']),
        };
        if (fault === 'timeout' && index === faultIndex) request.ending = 'hang';
        try {
          const result = await call('write', [request], { timeout: request.ending === 'hang' ? 1 : 60 });
          if (result === request.id) acknowledged.push(request.id);
        } catch (error) {
          // The first match counts: the error for a kill goes on to quote the process's log.
          const [kind] = /killed by signal 9|rejected|timed out/.exec(error.message) ?? assert.fail(error.message);
          failureKinds.add(kind);
          // A kill between the commit and the reply leaves the outcome unknown to the caller.
          if (kind.startsWith('killed') && request.ending === 'commit') interrupted.add(request.id);
        }
        if (++settledCount === faultIndex && fault === 'kill') process.kill(pid, 'SIGKILL');
      };
      await Promise.all(Array.from({ length: 40 }, (_, index) => runWrite(index)));
      if (fault === 'kill') await waitUntil(() => !listHosts(`com.test.${name}`).some((host) => host.pid === pid));
    }

    await killHosts(name);
    const { rows, listed } = await call('read');
    const toSortedKnown = (ids) => ids.filter((id) => !interrupted.has(id)).toSorted((left, right) => left - right);
    assert.deepEqual(toSortedKnown(rows), toSortedKnown([...acknowledged, ...acknowledged]));
    assert.deepEqual(toSortedKnown(listed), toSortedKnown(acknowledged));
    for (const id of interrupted)
      assert.ok([0, 2].includes(rows.filter((row) => row === id).length), `call ${id} is stored in part`);
    assert.ok(acknowledged.length > 60, `only ${acknowledged.length} calls were acknowledged`);
    assert.deepEqual(failureKinds, new Set(['rejected', 'timed out', 'killed by signal 9']));
  });
}
