// `preferences` and `relationalStore`: the results and errors that an app gets on a device.
import { it } from 'node:test';

import { readLog } from './support/apps.mjs';
import { waitUntil } from './support/fixture.mjs';
import { assertCases } from './support/kit-cases.mjs';

const IMPORTS = `import { preferences, relationalStore as rdb } from '@kit.ArkData';
  import { fileIo as fs } from '@kit.CoreFileKit';`;
const STORE = `const store = await rdb.getRdbStore(info.context, { name: 'main.db' }), selectAll = () => new rdb.RdbPredicates('note');
  await store.executeSql('CREATE TABLE note(id INTEGER PRIMARY KEY, photo ASSET, files ASSETS)');
  const countRows = () => store.querySync(selectAll()).rowCount;`;

it('checks the arguments of preferences at once, and reports changes to chosen keys', () =>
  assertCases(
    IMPORTS,
    {
      "[() => store.get(1, ''), () => store.put('a', null), () => preferences.getPreferences(info.context, {}), () => store.on('change')].map(getCode)":
        Array(4).fill('401'),
      'new Promise((resolve) => store.flush((error) => resolve(typeof error)))': 'undefined',
      [`const changes = [], record = (change) => changes.push(change);
        const save = (value) => { for (const key of ['a', 'b', 'c']) store.putSync(key, value); store.flushSync(); };
        store.on('dataChange', ['a', 'b'], record); save(1);
        store.off('dataChange', ['a'], record); save(2);
        store.off('dataChange', []); save(3);
        return changes`]: [{ a: 1, b: 1 }, { b: 2 }],
      '[0, 1].map(preferences.isStorageTypeSupported)': [true, false],
      "getCode(() => preferences.getPreferences(info.context, { name: 'fast', storageType: preferences.StorageType.GSKV }))":
        'async 801',
    },
    "const store = preferences.getPreferencesSync(info.context, 'store');",
  ));

it('checks the arguments of a store at once', () =>
  assertCases(
    IMPORTS,
    {
      "[() => store.insert('note', {}), () => store.batchInsert('note', 'x'), () => selectAll().contains('id', undefined), () => (store.version = -1), () => rdb.getRdbStore(info.context, { name: 'x', customDir: '/x' })].map(getCode)":
        Array(5).fill('401'),
      "getCode(() => store.insert('none', { id: 1 }))": 'async 14800021',
      "getCode(() => selectAll().having('id > 1'))": '14800001',
      "const rows = store.querySqlSync('SELECT 1'); rows.goToNextRow(); rows.goToPreviousRow(); return [rows.isStarted, rows.getColumnName(5), getCode(() => rows.getLong('id'))]":
        [true, '', '401'],
    },
    STORE,
  ));

it('gives an invalid query a row count of -1, and logs why', async () => {
  const bundle = await assertCases(
    IMPORTS,
    {
      "const rows = await store.query(selectAll().equalTo('typo', 1)); return [rows.rowCount, rows.goToFirstRow(), getCode(() => rows.getRow())]":
        [-1, false, '14800021'],
    },
    STORE,
  );
  await waitUntil(() => readLog(bundle).some((line) => line.includes('no such column: typo')));
});

it('stores assets', () => {
  const asset = { name: 'a', uri: 'u', path: 'p', createTime: '1', modifyTime: '2', size: '3', status: 1 };
  return assertCases(
    IMPORTS,
    {
      '[rows.getAsset(1), rows.getAssets(2), rows.getRow().files, rows.getColumnTypeSync(1)]': [
        asset,
        [asset],
        [asset],
        5,
      ],
      "[() => rows.getAsset(2), () => store.insert('note', { photo: { name: 'a' } })].map(getCode)": [
        '14800000',
        '401',
      ],
    },
    `${STORE} const asset = ${JSON.stringify({ ...asset, status: undefined })};
    await store.insert('note', { photo: asset, files: [asset] });
    const rows = await store.query(selectAll()); rows.goToFirstRow();`,
  );
});

it('restores a backup, and keeps its data when the backup is unusable', () =>
  assertCases(
    IMPORTS,
    {
      "await store.insert('note', { id: 1 }); await store.backup('copy.db'); await store.insert('note', { id: 2 }); await store.restore('copy.db'); return countRows()": 1,
      "await store.insert('note', { id: 3 }); await store.backup('copy.db'); return (await rdb.getRdbStore(info.context, { name: 'copy.db' })).querySync(selectAll()).rowCount": 2,
      "['main.db', './main.db', 'copy.db'].map((name) => getCode(() => store.backup(name)))":
        Array(3).fill('async 14800010'),
      "getCode(() => store.restore('none.db'))": 'async 14800010',
      "await store.backup('bad.db'); fs.writeSync(openBackup('bad.db').fd, 'x'.repeat(4096), { offset: 4096 }); return getCode(() => store.restore('bad.db'))":
        'async 14800011',
      "openBackup('empty.db'); return getCode(() => store.restore('empty.db'))": 'async 14800011',
      'countRows()': 2,
    },
    `${STORE} const openBackup = (name) => fs.openSync(info.context.databaseDir + '/rdb/' + name, fs.OpenMode.CREATE | fs.OpenMode.READ_WRITE);`,
  ));

it('rebuilds a corrupt store only when asked, and refuses the options that it lacks', () =>
  assertCases(
    IMPORTS,
    {
      'getCode(() => openStore({}))': 'async 14800011',
      "[(await openStore({ allowRebuild: true })).rebuilt, fs.readTextSync(path + '.corrupt').length]": [1, 200],
      "[{ vector: true }, { tokenizer: 2 }, { pluginLibs: ['a.so'] }].map((options) => getCode(() => openStore(options)))":
        Array(3).fill('async 801'),
    },
    `${STORE} const path = info.context.databaseDir + '/rdb/bad.db';
    const openStore = (options) => rdb.getRdbStore(info.context, { name: 'bad.db', ...options });
    fs.writeSync(fs.openSync(path, fs.OpenMode.CREATE | fs.OpenMode.READ_WRITE).fd, 'x'.repeat(200));`,
  ));

it("lets a transaction's write wait for another transaction", () =>
  assertCases(
    IMPORTS,
    {
      [`const [first, second] = [await store.createTransaction(), await store.createTransaction()];
        await first.insert('note', { id: 1 });
        const waiting = second.insert('note', { id: 2 });
        await sleep(10); await first.commit(); await waiting; await second.commit();
        return countRows()`]: 2,
    },
    STORE,
  ));
