// A2A tasks, local, through the gateway and through a relay to it, while agents, the relay and the broker are killed.
import assert from 'node:assert/strict';

import { KIT_AGENT, installAgent } from '../node/support/a2a-agents.mjs';
import { akJson, createSeededRandom, kit, start, writeConfig } from '../node/support/fixture.mjs';
import { isBroker, isHost, listProcesses } from './processes.mjs';
import { runWithKills, runWithoutGrowth } from './workload.mjs';

const TASK_COUNT = 30_000;
/** Fills the task stores, which are bounded at 1,000 tasks each, before their memory is measured. */
const WARM_UP_TASK_COUNT = 6000;
const RUNTIMES = ['arkts', 'node'];
const INTERRUPTION_CODES = [16000050, 35600002, 'failed'];

/** A killed agent fails its tasks, whereas a wrong answer is never acceptable. */
function checkState(state, expectedState, task) {
  if (state === 'FAILED') throw Object.assign(new Error(JSON.stringify(task.status)), { code: 'failed' });
  assert.equal(state, expectedState);
}

function createOperations(url, relayWant) {
  const post = (agentId, method, params, signal) => {
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
    const headers = { 'content-type': 'application/json' };
    return fetch(`${url}/agents/${agentId}`, { method: 'POST', headers, body, signal });
  };
  const call = async (...args) => (await post(...args)).json();
  const createParams = (text, taskId) => ({
    message: { messageId: crypto.randomUUID(), role: 'ROLE_USER', parts: [{ text }], taskId },
  });
  const checkTask = (task, state) => checkState(task.status.state.replace('TASK_STATE_', ''), state, task);
  const joinParts = ({ parts }) => parts.map((part) => part.text).join('');
  const sendLocally = async (want, agentId, text) => {
    const task = await kit.agentManager.sendAgentMessage(want, agentId, text);
    checkState(kit.TaskState[task.status.state], 'COMPLETED', task);
    assert.equal(task.text, `echo: ${text}`);
  };
  return {
    async sendAndGet(agentId, text) {
      const { task } = (await call(agentId, 'SendMessage', createParams(text))).result;
      checkTask(task, 'COMPLETED');
      assert.equal(joinParts(task.artifacts[0]), `echo: ${text}`);
      assert.deepEqual((await call(agentId, 'GetTask', { id: task.id })).result, task);
    },
    async readStream(agentId, text) {
      const body = await (await post(agentId, 'SendStreamingMessage', createParams(text))).text();
      const events = body.match(/(?<=^data: ).*/gm).map((line) => JSON.parse(line).result);
      checkTask(events.at(-1).statusUpdate, 'COMPLETED');
      const artifacts = events.flatMap(({ artifactUpdate }) => artifactUpdate?.artifact ?? []);
      assert.equal(artifacts.map(joinParts).join(''), `echo: ${text}`);
    },
    async continueTask(agentId, text) {
      const question = (await call(agentId, 'SendMessage', createParams('ask'))).result.task;
      checkTask(question, 'INPUT_REQUIRED');
      const { result } = await call(agentId, 'SendMessage', createParams(text, question.id));
      const task = result?.task ?? (await call(agentId, 'GetTask', { id: question.id })).result;
      checkTask(task, 'COMPLETED');
      assert.equal(joinParts(task.status.message), `hello ${text}`);
    },
    async abandonAndCancel(agentId) {
      const reader = (await post(agentId, 'SendStreamingMessage', createParams('hang'))).body.getReader();
      const [, id] = /"task":\{"id":"(.+?)"/.exec(Buffer.from((await reader.read()).value));
      await reader.cancel();
      const { result } = await call(agentId, 'CancelTask', { id });
      checkTask(result ?? (await call(agentId, 'GetTask', { id })).result, 'CANCELED');
    },
    callLocally: (agentId, text) =>
      sendLocally({ bundleName: `com.soak.a2a_${agentId}`, abilityName: 'Agent' }, agentId, text),
    callRelay: (_, text) => sendLocally(relayWant, 'relay', text),
  };
}

export async function runA2aPhase(scale, seed) {
  writeConfig('[agents]\nidle_ms = 3600000');
  for (const runtime of RUNTIMES) installAgent(`com.soak.a2a_${runtime}`, [runtime], KIT_AGENT, runtime);
  const args = ['--json', 'a2a', 'serve', ...RUNTIMES, '--listen=127.0.0.1:0', '--no-auth', '--rate=1000000'];
  const gateway = start('abilitykit', args, { stdio: ['ignore', 'pipe', 'ignore'] });
  const { url } = JSON.parse(await gateway.nextLine());
  const { bundleName, abilityName } = akJson(['a2a', 'add', url, '--name=relay']);

  const [operations, random] = [
    Object.values(createOperations(url, { bundleName, abilityName })),
    createSeededRandom(seed),
  ];
  const pickRandom = (items) => items[Math.floor(random() * items.length)];
  let taskNumber = 0;
  const runTask = () => pickRandom(operations)(pickRandom(RUNTIMES), `${taskNumber++}`);
  const listTargets = () =>
    listProcesses().filter((entry) => isHost(entry) || isBroker(entry) || entry.args[0] === 'relay');
  const isInterruption = ({ code }) => INTERRUPTION_CODES.includes(code);
  const count = Math.ceil(TASK_COUNT * scale);
  console.log(await runWithKills(count, runTask, { listTargets, isInterruption, random }));
  await runWithKills(WARM_UP_TASK_COUNT, runTask, { listTargets: () => [], isInterruption: () => false, random });
  await runWithoutGrowth(count, runTask, () => [...listTargets(), { pid: gateway.pid, name: 'gateway' }]);
  gateway.kill();
}
