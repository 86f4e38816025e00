// The `relationalStore` kit.
import assert from 'node:assert/strict';
import { it } from 'node:test';

import {
  connectService,
  install,
  listHosts,
  readLog,
  createScript,
  writeSkillProject,
  callSkill,
} from './support/apps.mjs';
import { ak, waitUntil, isAlive } from './support/fixture.mjs';

const IMPORTS = `import { relationalStore as rdb } from '@kit.ArkData';
  const readRows = (set) => { const rows = []; while (set.goToNextRow()) rows.push(set.getRow()); set.close(); return rows; };
  const selectNotes = () => new rdb.RdbPredicates('notes');
  const listIds = (store, where = selectNotes()) => readRows(store.querySync(where, ['id'])).map((row) => row.id);
  async function openStore() {
    const store = await rdb.getRdbStore(getContext(), { name: 'notes.db', securityLevel: rdb.SecurityLevel.S1 });
    await store.executeSql('CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, title TEXT UNIQUE, rank REAL, data BLOB)');
    return store;
  }`;
let skillCount = 0;

function installSkill(bodies) {
  const name = `rdb${++skillCount}`;
  const withStore = Object.entries(bodies).map(([key, body]) => [key, `const store = await openStore(); ${body}`]);
  ak([
    'install',
    writeSkillProject(`com.test.${name}`, { [name]: createScript(Object.fromEntries(withStore), IMPORTS) }),
  ]);
  return Object.assign((functionName, more) => callSkill(name, functionName, { timeout: 30, ...more }), {
    bundle: `com.test.${name}`,
  });
}

const evaluate = (body) => installSkill({ f: body })('f');
const FILL = `await store.batchInsert('notes', ['ant', 'bee', 'cat', "o'dog", '鱼'].map((title, n) => ({ title, rank: n === 4 ? null : n })));`;

it('writes every type, and reads it through a cursor', async () => {
  const body = `const id = await store.insert('notes', { title: '中😀', rank: 1.5, data: new Uint8Array([0, 255]) });
    store.insertSync('notes', { title: null, rank: true, data: undefined });
    const set = await store.querySql('SELECT * FROM notes WHERE id >= ?', [id]);
    const getIndex = (name) => set.getColumnIndex(name);
    const early = (await failure(() => set.getString(0)))[0];
    const first = [set.goToFirstRow(), set.getString(getIndex('TITLE')), set.getDouble(getIndex('rank')), set.getLong(getIndex('rank')), [...set.getBlob(getIndex('data'))]];
    const second = [set.goToNextRow(), set.isAtLastRow, set.isColumnNull(1), set.getString(1), set.getValue(2), (await failure(() => set.getLong(getIndex('none'))))[0]];
    const end = [set.rowCount, set.goToNextRow(), set.isEnded];
    set.close();
    return [id, early, first, second, end, (await failure(() => set.goToFirstRow()))[0]]`;
  assert.deepEqual(await evaluate(body), [
    1,
    14800012,
    [true, '中😀', 1.5, 1, [0, 255]],
    [true, true, true, '', 1, 14800013],
    [2, false, true],
    14800014,
  ]);
});

it('selects by predicates', async () => {
  const cases = {
    "equalTo('title', \"o'dog\")": [4],
    "equalTo('title', \"' OR 1 --\")": [],
    "greaterThan('rank', 0).and().lessThanOrEqualTo('rank', 2)": [2, 3],
    "notEqualTo('id', 1).beginWrap().beginsWith('title', 'a').or().endsWith('title', 't').endWrap()": [3],
    "in('id', [5, 2]).orderByDesc('id')": [5, 2],
    "in('id', [])": [],
    "isNull('rank').or().between('rank', 3, 9)": [4, 5],
    "contains('title', '鱼')": [5],
    "orderByAsc('id').limitAs(2).offsetAs(1)": [2, 3],
  };
  assert.deepEqual(
    await evaluate(
      `${FILL} return [${Object.keys(cases).map((predicate) => `listIds(store, selectNotes().${predicate})`)}]`,
    ),
    Object.values(cases),
  );
});

it('updates, deletes and resolves conflicts', async () => {
  const body = `${FILL} const { ON_CONFLICT_IGNORE } = rdb.ConflictResolution;
    const counts = [await store.update({ rank: 9 }, selectNotes().lessThan('id', 3)), await store.delete(selectNotes().equalTo('rank', 9).orderByDesc('id').limitAs(1))];
    const results = [store.insertSync('notes', { title: 'ant' }, ON_CONFLICT_IGNORE), await store.execute('SELECT count(*) FROM notes')];
    const byCallback = await new Promise((resolve) => store.query(selectNotes(), (error, set) => resolve([error, set.rowCount])));
    const codes = [() => store.insert('notes', { title: 'ant' }), () => store.executeSql('SELEC'), () => store.insert('notes', { 'title) VALUES (1); --': 1 }),
      () => store.batchInsert('notes', [{ title: 'new' }, { none: 1 }]), () => rdb.getRdbStore(getContext(), { name: 'x.db', encrypt: true })];
    return [counts, results, byCallback, (await Promise.all(codes.map(failure))).map(([code]) => code), listIds(store).sort()]`;
  assert.deepEqual(await evaluate(body), [
    [2, 1],
    [-1, 4],
    [null, 4],
    [14800032, 14800021, 14800021, 14800021, 801],
    [1, 3, 4, 5],
  ]);
});

it('nests transactions, and hides an open one from the store', async () => {
  const body = `store.beginTransaction(); store.insertSync('notes', { id: 1 });
    store.beginTransaction(); store.insertSync('notes', { id: 2 }); store.rollBack(); store.commit();
    const undone = await store.createTransaction(); await undone.insert('notes', { id: 3 }); await undone.rollback();
    const done = await store.createTransaction(); await done.insert('notes', { id: 4 });
    const during = listIds(store); await done.commit();
    return [during, listIds(store)]`;
  assert.deepEqual(await evaluate(body), [[1], [1, 4]]);
});

it('keeps what was committed through a kill, until the store is deleted', async () => {
  const call = installSkill({
    write: `store.version = 3; store.insertSync('notes', { id: 1 }); store.beginTransaction(); store.insertSync('notes', { id: 2 })`,
    read: 'return [store.version, listIds(store)]',
    erase: `await rdb.deleteRdbStore(getContext(), 'notes.db'); return (await failure(() => listIds(store)))[0]`,
  });
  await call('write');
  const [{ pid }] = listHosts(call.bundle);
  process.kill(pid, 'SIGKILL');
  await waitUntil(() => !isAlive(pid) && listHosts(call.bundle).length === 0);
  assert.deepEqual([await call('read'), await call('erase'), await call('read')], [[3, [1]], 14800014, [0, []]]);
});

it('searches full text, and stops an endless query at the timeout', async () => {
  const call = installSkill({
    search: `await store.executeSql('CREATE VIRTUAL TABLE texts USING fts5(body)'); await store.batchInsert('texts', [{ body: 'red fox' }, { body: 'grey owl' }]);
      return readRows(await store.querySql('SELECT body FROM texts WHERE texts MATCH ?', ['owl']))`,
    spin: `await store.querySql('WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT count(*) FROM n')`,
  });
  await assert.rejects(call('spin', { timeout: 1 }), /timed out/);
  assert.deepEqual(await call('search'), [{ body: 'grey owl' }]);
});

it('rolls back what a failed call left open, so that later writes last', async () => {
  const call = installSkill({
    hang: `store.beginTransaction(); store.insertSync('notes', { id: 1 }); await new Promise((resolve) => setTimeout(resolve, 1e6))`,
    fail: `store.beginTransaction(); store.insertSync('notes', { id: 2 }); throw new Error('midway')`,
    add: `store.insertSync('notes', { id: 3 })`,
    read: 'return listIds(await store.createTransaction())',
  });
  await assert.rejects(call('hang', { timeout: 1 }), /timed out/);
  await assert.rejects(call('fail'), /midway/);
  await call('add');
  assert.deepEqual(await call('read'), [3]);
});

it('closes each handle separately, and serializes transactions', async () => {
  const body = `await (await openStore()).close();
    const add = async (id) => { const transaction = await store.createTransaction({ transactionType: 1 }); await transaction.insert('notes', { id }); await transaction.commit(); };
    await Promise.all([1n, 2n, 3n].map(add));
    const reader = await rdb.getRdbStore(getContext(), { name: 'notes.db', isReadOnly: true });
    return [listIds(reader), (await failure(() => reader.insert('notes', { id: 4 })))[0], store.insertSync('notes', { id: 5 })]`;
  assert.deepEqual(await evaluate(body), [[1, 2, 3], 14800027, 5]);
});

it('rolls back what a call leaves open, by SQL too, but not what it goes on to commit', async () => {
  const call = installSkill({
    caught: `store.beginTransaction(); store.insertSync('notes', { id: 1 })`,
    raw: `await store.executeSql('BEGIN TRANSACTION'); store.insertSync('notes', { id: 2 }); throw new Error('midway')`,
    later: `store.beginTransaction(); store.insertSync('notes', { id: 3 }); setTimeout(() => store.commit(), 20)`,
    add: `await store.insert('notes', { id: 4 })`,
    commit: 'store.commit()',
    read: 'return listIds(await store.createTransaction())',
  });
  await call('caught');
  await assert.rejects(call('commit'), /no transaction is open/);
  await assert.rejects(call('raw'), /midway/);
  await call('later');
  await call('add');
  assert.deepEqual(await call('read'), [3, 4]);
});

const waitForFlag = (flag) => `while (!globalThis.${flag}) await new Promise((resolve) => setTimeout(resolve, 1));`;

it("keeps a call's writes out of another call's transaction, but not its reads", async () => {
  const call = installSkill({
    failing: `${waitForFlag('isAdding')} store.beginTransaction(); store.insertSync('notes', { id: 1 }); globalThis.isHeld = true;
      ${waitForFlag('mayFail')} throw new Error('midway')`,
    add: `globalThis.isAdding = true; ${waitForFlag('isHeld')}
      await (await import('@kit.AbilityKit')).skillManager.getSkillInfosForSelf(0).catch(() => {});
      const [[code], waiting] = [await failure(() => store.insertSync('notes', { id: 2 })), store.insert('notes', { id: 3 })];
      const read = readRows(store.querySqlSync('WITH one AS (SELECT 1 AS n) SELECT n FROM one'));
      globalThis.mayFail = true;
      return [code, read, await waiting]`,
    read: 'return listIds(await store.createTransaction())',
  });
  const [added] = await Promise.all([call('add'), assert.rejects(call('failing'), /midway/)]);
  assert.deepEqual([added, await call('read')], [[14800024, [{ n: 1 }], 3], [3]]);
});

it("lets a transaction go on in another call's turn, even one that fails", async () => {
  const call = installSkill({
    first: `await (globalThis.shared = (async () => { ${waitForFlag('isWaiting')} })()); throw new Error('midway')`,
    queued: `${waitForFlag('shared')} globalThis.isWaiting = true; await shared;
      store.beginTransaction(); store.insertSync('notes', { id: 1 });
      await new Promise((resolve) => setTimeout(resolve, 1));
      store.insertSync('notes', { id: 2 }); store.commit(); globalThis.shared = globalThis.isWaiting = undefined`,
    begun: `${waitForFlag('shared')} store.beginTransaction(); globalThis.isWaiting = true; await shared; store.insertSync('notes', { id: 3 }); store.commit()`,
    read: 'return listIds(await store.createTransaction())',
  });
  for (const second of ['queued', 'begun']) await Promise.all([assert.rejects(call('first'), /midway/), call(second)]);
  assert.deepEqual(await call('read'), [1, 2, 3]);
});

it('leaves foreign keys off, keeps every digit, and names what it cannot do', async () => {
  const body = `await store.executeSql('CREATE TABLE tags (note REFERENCES selectNotes(id) ON DELETE CASCADE, big INTEGER, huge UNLIMITED INT)');
    store.insertSync('notes', { id: 1 });
    await store.batchInsert('tags', [7n, 10n ** 30n + 1n].map((huge) => ({ note: 1, big: 1234567890123456789n, huge })));
    await store.batchInsert('notes', [{ id: 1, title: 'replaced' }]);
    const set = store.querySqlSync('SELECT big, huge FROM tags'), rows = [];
    while (set.goToNextRow()) rows.push([set.getString(0), typeof set.getRow().big, typeof set.getValue(1) + set.getValue(1)]);
    const failures = [() => store.insert('notes', { title: new Date() }), () => store.sync(), () => set.getSendableRow()];
    return [rows, (await Promise.all(failures.map(failure))).map(([code]) => code)]`;
  const rows = ['bigint7', `bigint${10n ** 30n + 1n}`].map((huge) => ['1234567890123456789', 'number', huge]);
  assert.deepEqual(await evaluate(body), [rows, [401, 801, 801]]);
});

it('runs the first of several statements, says so, and takes a commit with nothing begun', async () => {
  const call = installSkill({
    f: `await store.executeSql('CREATE TABLE a(x); CREATE INDEX i ON a(x);');
    store.commit(); store.beginTransaction(); store.commit(); store.commit();
    return [readRows(store.querySqlSync("SELECT name FROM sqlite_master WHERE tbl_name = 'a'; -- no more")), (await failure(() => store.executeSql('CREATE TABL b(x)')))[0]]`,
  });
  assert.deepEqual(await call('f'), [[{ name: 'a' }], 14800021]);
  await waitUntil(() => readLog(call.bundle).filter((line) => line.includes('only the first statement')).length === 1);
});

const sleepFor = (ms) => `await new Promise((resolve) => setTimeout(resolve, ${ms}));`;
const AWAIT_LIBRARY = "await (await import('@kit.AbilityKit')).skillManager.match('any');";
const READ_COMMITTED = 'return listIds(await store.createTransaction())';

it('rolls back a call that throws after a library call, beside another open call', async () => {
  const call = installSkill({
    wait: `globalThis.isWaiting = true; ${waitForFlag('isDone')}`,
    fail: `${waitForFlag('isWaiting')} ${AWAIT_LIBRARY} store.beginTransaction(); store.insertSync('notes', { id: 1 }); throw new Error('midway')`,
    add: `await store.insert('notes', { id: 2 }); globalThis.isDone = true`,
    read: READ_COMMITTED,
  });
  const waiting = call('wait');
  await assert.rejects(call('fail'), /midway/);
  await Promise.all([call('add'), waiting]);
  assert.deepEqual(await call('read'), [2]);
});

// The first call waits on `gate` inside its transaction, and the second call resolves it.
const RESUMPTIONS = {
  await: 'await gate; write()',
  'a rejected await': 'try { await gate.then(() => { throw 1; }); } catch { write(); }',
  'a then callback': 'await gate.then(write)',
  finally: 'await gate.finally(write)',
  'Promise.all': 'await Promise.all([gate, 1]); write()',
  'for await': 'for await (const _ of [gate]) write()',
  'an async generator': 'for await (const _ of (async function* () { yield* [gate]; write(); })());',
  'a thenable': 'await gate; await { then: (resolve) => resolve(write()) }',
  queueMicrotask: 'await gate; await new Promise((resolve) => queueMicrotask(() => resolve(write())))',
};
for (const [name, resumption] of Object.entries(RESUMPTIONS)) {
  it(`keeps a transaction with its call when another call resumes it through ${name}`, async () => {
    const call = installSkill({
      first: `${waitForFlag('isReady')} const gate = new Promise((resolve) => (globalThis.openGate = resolve)), write = () => store.insertSync('notes', { id: 2 });
        store.beginTransaction(); store.insertSync('notes', { id: 1 });
        ${resumption};
        globalThis.seen = listIds(store); store.rollBack()`,
      second: `globalThis.isReady = true; ${waitForFlag('openGate')} const before = listIds(store); openGate();
        const inserted = store.insert('notes', { id: 3 });
        for (let count = 0; count < 20; count++) await 0;
        await inserted; ${waitForFlag('seen')} return [before, seen]`,
      read: READ_COMMITTED,
    });
    const [, [uncommitted, seen]] = await Promise.all([call('first'), call('second')]);
    assert.deepEqual({ uncommitted, seen, stored: await call('read') }, { uncommitted: [], seen: [1, 2], stored: [3] });
  });
}

it('rejects the remaining statements of a transaction that was rolled back for its call', async () => {
  const call = installSkill({
    fail: `globalThis.worker = (async () => {
        store.beginTransaction(); store.insertSync('notes', { id: 1 }); ${waitForFlag('mayContinue')}
        return [await failure(() => store.insert('notes', { id: 2 })), await failure(() => store.commit())];
      })();
      throw new Error('midway')`,
    resume: 'globalThis.mayContinue = true; return worker',
    read: READ_COMMITTED,
  });
  await assert.rejects(call('fail'), /midway/);
  for (const [, message] of await call('resume')) assert.match(message, /rolled back, because the call that began it/);
  assert.deepEqual(await call('read'), []);
});

for (const begin of ['(store.beginTransaction(), store)', 'await store.createTransaction({ transactionType: 1 })']) {
  it(`commits 200 concurrent transactions that begin with ${begin}`, async () => {
    const call = installSkill({
      add: `const transaction = ${begin}; await transaction.insert('notes', { id: Number(argv[0]) }); ${sleepFor(1)} await transaction.commit()`,
      read: READ_COMMITTED,
    });
    const ids = Array.from({ length: 200 }, (_, index) => index + 1);
    await Promise.all(ids.map((id) => call('add', { args: [id] })));
    assert.deepEqual(
      (await call('read')).toSorted((left, right) => left - right),
      ids,
    );
  });
}

it('neither commits nor autocommits a statement that still waits for the lock', async () => {
  const call = installSkill({
    hold: `${waitForFlag('isReady')} store.beginTransaction(); store.insertSync('notes', { id: 1 }); globalThis.isHeld = true; ${waitForFlag('mayCommit')} store.commit()`,
    add: `globalThis.isReady = true; ${waitForFlag('isHeld')} store.beginTransaction();
      const queued = store.insert('notes', { id: 2 }), committed = await failure(() => store.commit());
      store.rollBack(); globalThis.mayCommit = true;
      const bucket = { id: 3 }, later = store.insert('notes', bucket); bucket.id = 4;
      return [committed[1], (await failure(() => queued))[1], await later]`,
    read: READ_COMMITTED,
  });
  const [, [commitError, insertError, rowId]] = await Promise.all([call('hold'), call('add')]);
  assert.match(commitError, /still waiting for the lock/);
  assert.match(insertError, /rolled back before this statement ran/);
  assert.equal(rowId, 3);
  assert.deepEqual(await call('read'), [1, 3]);
});

it('rolls back the transaction of a service request that throws', async () => {
  const service = `import { ServiceExtensionAbility } from '@kit.AbilityKit'; import { rpc } from '@kit.IPCKit'; ${IMPORTS}
    class Remote extends rpc.RemoteObject {
      async onRemoteMessageRequest(code, data, reply) {
        const store = await openStore();
        if (code === 1) store.beginTransaction();
        await store.insert('notes', { id: code });
        if (code === 1) throw new Error('midway');
        reply.writeString(listIds(await store.createTransaction()).join());
        return true;
      }
    }
    export default class extends ServiceExtensionAbility { onConnect() { return new Remote('notes'); } }`;
  install('com.test.rdbservice', { runtime: 'arkts', files: { 'service.ets': service } });
  const connection = await connectService('com.test.rdbservice');
  await assert.rejects(connection.request(1), /midway/);
  assert.equal((await connection.request(2)).reply.readString(), '2');
  await connection.close();
});

it("rolls back the transaction that the host ability's failed onCreate leaves open", async () => {
  const module = { mainElement: 'Entry', abilities: [{ name: 'Entry', srcEntry: './ets/Entry.ets' }] };
  const entry = `${IMPORTS} export default class {
    async onCreate() { const store = await openStore(); store.beginTransaction(); await store.insert('notes', { id: 1 }); throw new Error('midway'); }
  }`;
  const script = createScript(
    { add: `const store = await openStore(); await store.insert('notes', { id: 2 }); ${READ_COMMITTED}` },
    IMPORTS,
  );
  const files = { 'entry/src/main/ets/Entry.ets': entry };
  ak(['install', writeSkillProject('com.test.startup', { startup: script }, { module, files })]);
  assert.deepEqual(await callSkill('startup', 'add'), [2]);
});

it('reads the first of two columns with one name', async () => {
  const body = `store.insertSync('notes', { id: 1 }); await store.executeSql('CREATE TABLE authors AS SELECT 7 AS id');
    return ['JOIN authors', 'LEFT JOIN authors ON 0'].map((join) => readRows(store.querySqlSync('SELECT * FROM notes ' + join))[0].id)`;
  assert.deepEqual(await evaluate(body), [1, 1]);
});

const FILES = "const { fileIo } = await import('@kit.CoreFileKit'), { databaseDir, filesDir } = info.context;";

it('keeps a store with persist: false in memory, apart from the file of that name', async () => {
  const body = `${FILES} store.insertSync('notes', { id: 1 });
    const config = { name: 'notes.db', persist: false }, first = await rdb.getRdbStore(getContext(), config);
    await first.executeSql('CREATE TABLE notes (id)');
    const transaction = await first.createTransaction(); await transaction.insert('notes', { id: 2 }); await transaction.commit();
    const inMemory = listIds(first);
    await first.close();
    const tableCount = await (await rdb.getRdbStore(getContext(), config)).execute('SELECT count(*) FROM sqlite_master');
    await rdb.deleteRdbStore(getContext(), config);
    await rdb.getRdbStore(getContext(), { name: 'secret.db', persist: false });
    return { inMemory, tableCount, onDisk: listIds(store), hasFile: fileIo.accessSync(databaseDir + '/rdb/secret.db') }`;
  assert.deepEqual(await evaluate(body), { inMemory: [2], tableCount: 0, onDisk: [1], hasFile: false });
});

it('opens and deletes a store under rootDir, and never the default one', async () => {
  const body = `${FILES} const config = { name: 'notes.db', rootDir: filesDir };
    const missing = await Promise.all([rdb.getRdbStore, rdb.deleteRdbStore].map((method) => failure(() => method(getContext(), config))));
    store.insertSync('notes', { id: 1 }); await store.executeSql("VACUUM INTO '" + filesDir + "/notes.db'"); store.insertSync('notes', { id: 2 });
    const copy = await rdb.getRdbStore(getContext(), config), copied = listIds(copy);
    const [writeCode] = await failure(() => copy.insert('notes', { id: 3 }));
    await rdb.deleteRdbStore(getContext(), config);
    const [misspelt] = await failure(() => rdb.deleteRdbStore(getContext(), { name: 'notes.db', rootdir: filesDir }));
    return { missing: missing.map((error) => error?.[0]), copied, writeCode, misspelt, files: fileIo.listFileSync(filesDir), original: listIds(store) }`;
  assert.deepEqual(await evaluate(body), {
    missing: [14800010, 14800010],
    copied: [1],
    writeCode: 14800027,
    misspelt: 401,
    files: [],
    original: [1, 2],
  });
});
