// Concurrent skill transactions while their host and the broker are killed: each is atomic, isolated and durable.
import assert from 'node:assert/strict';

import { callSkill, createScript, writeSkillProject } from '../node/support/apps.mjs';
import { ak, createSeededRandom, writeConfig } from '../node/support/fixture.mjs';
import { isBroker, isHost, listProcesses } from './processes.mjs';
import { runWithKills, runWithoutGrowth } from './workload.mjs';

const TRANSACTION_COUNT = 20_000;
const OPEN_STORE = "const store = relationalStore.getRdbStoreSync(info.context, { name: 'ledger.db' });";
const FUNCTIONS = {
  create: `${OPEN_STORE}
    await store.executeSql('CREATE TABLE entries (id INTEGER)');
    await store.executeSql('CREATE TABLE counter AS SELECT 0 AS value');
    await store.close();`,
  // Two rows and an increment, with suspensions at which other calls run.
  record: `${OPEN_STORE}
    const id = Number(argv[0]);
    const transaction = id % 2 ? await store.createTransaction({ transactionType: 1 }) : (store.beginTransaction(), store);
    await transaction.insert('entries', { id });
    const value = await transaction.execute('SELECT value FROM counter');
    await new Promise((resolve) => setTimeout(resolve, id % 3));
    await transaction.execute('UPDATE counter SET value = ?', [value + 1]);
    await transaction.insert('entries', { id });
    if (argv[1] === 'throw') throw new Error('deliberate failure');
    await transaction.commit();
    return id;`,
  read: `${OPEN_STORE}
    const rows = await store.execute('SELECT json_group_object(id, n) FROM (SELECT id, count(*) n FROM entries GROUP BY id)');
    return { rowCounts: JSON.parse(rows), counter: await store.execute('SELECT value FROM counter') };`,
};

export async function runTransactionPhase(scale, seed) {
  writeConfig('[skills]\nidle_ms = 3600000');
  const script = createScript(FUNCTIONS, "import { relationalStore } from '@kit.ArkData';");
  ak(['install', writeSkillProject('com.soak.ledger', { ledger: script })]);
  await callSkill('ledger', 'create');

  const [acknowledgedIds, failedIds, random] = [[], [], createSeededRandom(seed)];
  let nextId = 0;
  const recordEntry = async () => {
    const id = nextId++;
    if (id % 7 !== 6) {
      assert.equal(await callSkill('ledger', 'record', { args: [`${id}`] }), id);
      return acknowledgedIds.push(id);
    }
    failedIds.push(id);
    const error = await callSkill('ledger', 'record', { args: [`${id}`, 'throw'] }).catch((cause) => cause);
    if (!error.message?.includes('deliberate failure')) throw error;
  };
  const listRuntime = () => listProcesses().filter((entry) => isHost(entry) || isBroker(entry));
  const count = Math.ceil(TRANSACTION_COUNT * scale);
  const isInterruption = ({ code }) => code === 16000050;
  const counts = await runWithKills(count, recordEntry, { listTargets: listRuntime, isInterruption, random });
  await runWithoutGrowth(count, recordEntry, listRuntime);

  ak(['stop']);
  const { rowCounts, counter } = await callSkill('ledger', 'read');
  const storedIds = Object.keys(rowCounts);
  console.log({ ...counts, acknowledged: acknowledgedIds.length, rolledBack: failedIds.length, stored: counter });
  const violations = {
    lost: acknowledgedIds.filter((id) => !rowCounts[id]),
    notRolledBack: failedIds.filter((id) => rowCounts[id]),
    partial: storedIds.filter((id) => rowCounts[id] !== 2),
    lostIncrements: storedIds.length - counter,
  };
  assert.deepEqual(violations, { lost: [], notRolledBack: [], partial: [], lostIncrements: 0 });
}
