// How `connect`, MCP and the gateway find out what an agent speaks: each message runs once, and there is no probe.
import assert from 'node:assert/strict';
import { after, it } from 'node:test';

import { connect, messageAgent } from './support/a2a-callers.mjs';
import { createCard, install, readLog } from './support/apps.mjs';
import { start, waitUntil } from './support/fixture.mjs';

/** It logs what it runs, and acts on both plain text and A2A. `readText` is the source that finds a request's text. */
const createLenientAgent = (readText) => `
export function handleData(proxy, data) {
  let request = {};
  try { request = JSON.parse(data); } catch {}
  const text = request.jsonrpc ? ${readText} : data;
  console.info('ran ' + (request.jsonrpc ? 'a2a ' : 'text ') + text);
  const send = (body) => proxy.sendData(JSON.stringify({ jsonrpc: '2.0', id: request.id, ...body }));
  if (text === 'crash') return send({ error: { code: -32603, message: 'failed midway' } });
  send({ result: { task: { id: 't', status: 'working' } } });
  const artifact = { parts: [{ text: 'echo: ' + text }] };
  setTimeout(() => send({ result: { artifactUpdate: { taskId: 't', artifact }, }, }), 1);
  setTimeout(() => send({ result: { statusUpdate: { taskId: 't', status: 'completed' } } }), 20);
}`;
const HANDLERS = {
  recognised: createLenientAgent('request.params.message.parts[0].text'),
  unrecognised: createLenientAgent(String.raw`/"text":"(\w+)"/.exec(data)[1]`),
  // A plain-text agent that is a client of A2A.
  client: `
    const createRequest = (text) => ({ jsonrpc: '2.0', method: 'SendStreamingMessage', params: { message: { parts: [{ text }] } } });
    export function handleData(proxy, data) {
      console.info('ran text ' + data);
      proxy.sendData('echo: ' + data);
    }`,
};
const ENTRY = `
import { AgentExtensionAbility } from '@kit.AbilityKit';
import { handleData } from './protocol/handler';
export default class extends AgentExtensionAbility { onData(proxy, data) { handleData(proxy, data); } }`;

for (const [agentId, handler] of Object.entries(HANDLERS)) {
  const files = { 'agent.ets': ENTRY, 'protocol/handler.ets': handler };
  install(`com.test.${agentId}`, { runtime: 'arkts', files, cards: [createCard(agentId)] });
}
const serveArgs = ['--json', 'a2a', 'serve', ...Object.keys(HANDLERS), '--listen=127.0.0.1:0', '--quiet-ms=20'];
const gateway = start('abilitykit', serveArgs);
after(() => gateway.kill());
const { url, token } = JSON.parse(await gateway.nextLine());

async function sendOverHttp(agentId, text) {
  const response = await fetch(`${url}/agents/${agentId}/message:send`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', authorization: `Bearer ${token}` },
    body: JSON.stringify({ message: { messageId: text, role: 'ROLE_USER', parts: [{ text }] } }),
  });
  return (await response.json()).task.artifacts[0].parts[0].text;
}

/** What the agent has run, up to `lastText`. */
async function listRuns(agentId, lastText) {
  const readRuns = () => readLog(`com.test.${agentId}`).flatMap((line) => /ran (.*)/.exec(line)?.[1] ?? []);
  await waitUntil(() => readRuns().at(-1)?.endsWith(lastText));
  return readRuns();
}

for (const [agentId, firstForm, laterForm] of [
  ['recognised', 'a2a', 'a2a'],
  ['unrecognised', 'text', 'a2a'],
  ['client', 'text', 'text'],
]) {
  it(`agent "${agentId}" runs each message once, the first as ${firstForm}`, async () => {
    const isAdopted = firstForm !== laterForm;
    const { status, stdout, stderr } = connect(agentId, 'one\ntwo\n', '--quiet=0');
    assert.deepEqual([status, stdout, stderr.includes('--protocol a2a')], [0, 'echo: one\necho: two\n', isAdopted]);

    const answer = await messageAgent(agentId, 'three', { waitMs: 50_000 });
    assert.match(answer, isAdopted ? /^\(.*as plain text.*\)\necho: three$/ : /^echo: three$/);
    assert.equal(await messageAgent(agentId, 'four', { waitMs: 50_000, close: true }), 'echo: four');

    assert.equal(await sendOverHttp(agentId, 'five'), 'echo: five');
    assert.equal(await sendOverHttp(agentId, 'six'), 'echo: six');
    const texts = ['one', 'two', 'three', 'four', 'five', 'six'];
    const expected = texts.map((text, index) => `${index % 2 ? laterForm : firstForm} ${text}`);
    assert.deepEqual(await listRuns(agentId, 'six'), expected);
  });
}

it('does not repeat a message that failed while it ran', async () => {
  const { status, stderr } = connect('unrecognised', 'crash\n');
  assert.equal(status, 1);
  assert.match(stderr, /-32603: failed midway/);
  connect('unrecognised', 'last\n');
  assert.deepEqual(
    (await listRuns('unrecognised', 'last')).filter((run) => run.includes('crash')),
    ['text crash'],
  );
});
