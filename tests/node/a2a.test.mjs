// A2A between local callers and agents: the kit's server, the client, `connect` and MCP.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { describe, it } from 'node:test';

import { DIALECTS, createWant, installA2aAgents } from './support/a2a-agents.mjs';
import { connect, messageAgent, sendFromC } from './support/a2a-callers.mjs';
import { createCard, listHosts, readLog } from './support/apps.mjs';
import { getToolPath, kit, run, start, waitUntil } from './support/fixture.mjs';

const { agentManager, createA2AServer, Role, TaskState } = kit;
installA2aAgents();

const send = (agentId, message, options) =>
  agentManager.sendAgentMessage(createWant(agentId), agentId, message, options);
const isLogged = (text) => readLog('com.test.engine').some((line) => line.includes(text));

for (const agentId of ['engine', 'node', ...DIALECTS]) {
  it(`agent "${agentId}" answers connect, MCP, Node and C`, async () => {
    const { status, stdout } = connect(agentId, 'one\ntwo\n');
    assert.deepEqual([status, stdout], [0, 'echo: one\necho: two\n']);
    assert.equal(await messageAgent(agentId, 'one', { waitMs: 50_000 }), 'echo: one');
    assert.equal(await messageAgent(agentId, 'two', { close: true }), 'echo: two');
    const task = await send(agentId, 'one');
    assert.deepEqual([task.status.state, task.text], [TaskState.COMPLETED, 'echo: one']);
    assert.match(
      sendFromC(createWant(agentId), agentId, 'one', 'two'),
      /^echo: one\|3\|echo: one\|.*\necho: two\|3\|echo: two\|.*\n$/,
    );
  });
}

it('sends a plain-text agent nothing but the text', async () => {
  assert.equal(connect('plain', 'one\ntwo\n', '--quiet=0').stdout, 'echo: one\necho: two\n');
  assert.equal(await messageAgent('plain', 'one', { close: true, waitMs: 50_000 }), 'echo: one');
  await assert.rejects(send('plain', 'one', { timeout: 1 }), { code: 16000050, message: /timed out/ });
});

it('obeys --protocol, and passes hand-written JSON-RPC through', () => {
  assert.match(connect('engine', 'one\n', '--protocol=text', '--quiet=0').stdout, /"code":-32700/);
  assert.equal(connect('engine', 'one\n', '--protocol=a2a').stdout, 'echo: one\n');
  assert.match(
    connect('engine', '{"jsonrpc":"2.0","id":7,"method":"GetTask"}\n', '--quiet=0').stdout,
    /"id":7.*-32001/,
  );
});

it('continues a task that needs input', async () => {
  const question = await send('engine', 'ask');
  assert.deepEqual([question.status.state, question.text], [TaskState.INPUT_REQUIRED, 'who?']);
  const task = await send('engine', { taskId: question.id, parts: [{ text: 'Ada' }] });
  assert.deepEqual([task.id, task.status.state, task.text], [question.id, TaskState.COMPLETED, 'hello Ada']);
  assert.deepEqual(
    task.history.map(({ role }) => role),
    [Role.USER, Role.AGENT, Role.USER],
  );

  assert.equal(sendFromC(createWant('node'), 'node', 'ask', 'Ada'), 'who?|2|who?|\nhello Ada|3|hello Ada|\n');
  assert.equal(connect('engine', 'ask\nAda\n').stdout, 'who?\nhello Ada\n');
  assert.match(connect('engine', 'ask\n').stderr, /INPUT_REQUIRED: who\?/);
  assert.match(await messageAgent('engine', 'ask'), /^who\?\n\(The agent needs input/);
  assert.equal(await messageAgent('engine', 'Ada', { close: true }), 'hello Ada');
});

it('reports a failed task, and keeps an exception in the log', async () => {
  const { status, stdout, stderr } = connect('engine', 'fail\nnot sent\n');
  assert.deepEqual([status, stdout], [1, '']);
  assert.match(stderr, /FAILED: no luck/);
  assert.equal(await messageAgent('engine', 'fail', { close: true }), '!no luck\n(The task is in state FAILED.)');
  const task = await send('engine', 'throw');
  assert.equal(task.status.state, TaskState.FAILED);
  assert.doesNotMatch(JSON.stringify(task), /private cause/);
  await waitUntil(() => isLogged('private cause'));
});

it('keeps the updates of 50 concurrent tasks apart', async () => {
  const runTask = async (_, index) => {
    const updates = [];
    const task = await send('engine', `${index}`, { onUpdate: (update) => updates.push(update) });
    assert.deepEqual([task.text, updates.map(({ text }) => text).join('')], [`echo: ${index}`, `echo: ${index}`]);
    assert.ok(updates.every(({ taskId }) => taskId === task.id));
  };
  await Promise.all(Array.from({ length: 50 }, runTask));

  const lines = run(getToolPath('send_concurrently'), ['com.test.node', 'node']).stdout.trimEnd().split('\n');
  const expected = Array.from({ length: 50 }, (_, index) => `${index}|echo: ${index}|echo: ${index}`);
  assert.deepEqual(lines.toSorted(), expected.toSorted());
});

it('cancels a task on abort, and on close in MCP', async () => {
  const controller = new AbortController();
  const onUpdate = ({ text }) => text && controller.abort('enough');
  await assert.rejects(
    send('engine', 'hang 1', { signal: controller.signal, onUpdate }),
    (reason) => reason === 'enough',
  );
  await waitUntil(() => isLogged('cancelled hang 1'));

  let output = await messageAgent('engine', 'hang 2', { protocol: 'a2a', waitMs: 0 });
  await waitUntil(async () => (output += await messageAgent('engine', undefined, { waitMs: 10 })).includes('started'));
  assert.match(await messageAgent('engine', 'next', { waitMs: 0 }), /^!.*still running[^]*was not sent/);
  assert.match(await messageAgent('engine', undefined, { close: true, waitMs: 0 }), /^!.*closed before the task/);
  await waitUntil(() => isLogged('cancelled hang 2'));
});

it('fails the tasks of a killed agent', async () => {
  const onUpdate = ({ text }) => text && process.kill(listHosts('com.test.node')[0].pid, 'SIGKILL');
  await assert.rejects(send('node', 'hang', { onUpdate, timeout: 0 }), {
    code: 35600002,
    message: /disconnected before/,
  });
});

it('fails the task of a killed agent in C', async () => {
  const caller = start(getToolPath('send_message'), ['com.test.node', 'Agent', 'node', 'hang'], { stdio: 'pipe' });
  await once(caller.stdout, 'data');
  process.kill(listHosts('com.test.node')[0].pid, 'SIGKILL');
  assert.match((await caller.stderr.toArray()).join(''), /disconnected before/);
  assert.equal((await caller.exited)[0], 1);
});

it('rejects an invalid message, and reports an A2A error', async () => {
  await assert.rejects(send('engine', { parts: [] }), { code: 401, message: /parts/ });
  await assert.rejects(send('engine', { taskId: 'none', parts: [{ text: 'a' }] }), { message: /-32001/ });
});

describe('the server', () => {
  function startServer(onData) {
    const server = createA2AServer(createCard('test'), (method, request) => onData(server, request));
    server.start();
    const call = (method, params) => {
      const responses = [];
      server.onMessage(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }), (text) =>
        responses.push(JSON.parse(text)),
      );
      return responses.at(-1);
    };
    return { call, execute: (method = 'SendMessage') => call(method, { message: { parts: [{ text: 'a' }] } }) };
  }

  it('rejects an invalid parameter', () => {
    assert.throws(() => createA2AServer(null, () => {}), { code: 1022400010, message: /agentCard/ });
    const server = createA2AServer(createCard('test'), () => {});
    assert.throws(() => server.updateStatus('none', { state: 3 }), { code: 1022400010, message: /taskId/ });
  });

  it('evicts the oldest task that has ended, and never an active one', () => {
    const { call, execute } = startServer((server, request) =>
      server.updateStatus(request.getTaskId(), { state: TaskState.COMPLETED }),
    );
    const ids = Array.from({ length: 1001 }, () => execute().result.task.id);
    assert.equal(call('GetTask', { id: ids[0] }).error.code, -32001);
    assert.equal(call('GetTask', { id: ids[1] }).result.status.state, 'TASK_STATE_COMPLETED');

    const busy = startServer(() => {});
    const responses = Array.from({ length: 1001 }, () => busy.execute('SendStreamingMessage'));
    assert.match(responses.at(-1).error.message, /1000 tasks are active/);
  });

  it('merges the updates of an agent that answers at once, if the request asks for it', () => {
    const server = createA2AServer(createCard('test'), (method, request) => {
      server.addArtifact(request.getTaskId(), { parts: [{ text: request.getUserInput() }] });
      server.updateStatus(request.getTaskId(), { state: TaskState.COMPLETED });
    });
    server.start();
    const listEvents = (text, metadata) => {
      const [events, params] = [[], { message: { parts: [{ text }] }, metadata }];
      const request = JSON.stringify({ id: 1, method: 'SendStreamingMessage', params });
      server.onMessage(request, (response) => events.push(...Object.keys(JSON.parse(response).result)));
      return events;
    };
    const [allEvents, merging] = [['task', 'artifactUpdate', 'statusUpdate'], { 'abilitykit.mergeUpdates': true }];
    assert.deepEqual(listEvents('a'), allEvents);
    assert.deepEqual(listEvents('a', merging), ['task']);
    assert.deepEqual(listEvents('a'.repeat(1 << 16), merging), allEvents);
  });

  it('fails a task that outgrows the store', () => {
    const { execute } = startServer((server, request) =>
      server.addArtifact(request.getTaskId(), { parts: [{ text: 'x'.repeat(16 << 20) }] }),
    );
    assert.match(execute().result.task.status.message.parts[0].text, /exceed 16777216 characters/);
  });
});
