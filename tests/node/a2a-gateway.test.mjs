// `abilitykit a2a serve` and `a2a add`, against the official SDK. Every server here is the test's own, on loopback.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { after, describe, it } from 'node:test';

import { SendMessageRequest, TaskState } from '@a2a-js/sdk';
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from '@a2a-js/sdk/client';

import { DIALECTS, installA2aAgents, installAgent } from './support/a2a-agents.mjs';
import { listHosts, readLog } from './support/apps.mjs';
import { ak, akJson, createTempDirectory, kit, run, start, waitUntil, writeFiles } from './support/fixture.mjs';

installA2aAgents();
const [TOKEN, OTHER_TOKEN] = ['first-client-token', 'second-client-token'];
const directory = writeFiles(createTempDirectory(), { tokens: `\ufeff${TOKEN}\r\n# comment\r\n${OTHER_TOKEN}\r\n` });

const servers = [];
after(() => servers.forEach((server) => server.kill()));
function startServer(program, args) {
  servers.push(start(program, args));
  return servers.at(-1).nextLine();
}
const startGateway = async (...args) =>
  JSON.parse(await startServer('abilitykit', ['--json', 'a2a', 'serve', '--listen=127.0.0.1:0', ...args]));
const { url } = await startGateway(
  'engine',
  'node',
  'plain',
  ...DIALECTS,
  `--token-file=${directory}/tokens`,
  '--quiet-ms=20',
);

const createParams = (text, fields, configuration) => ({
  message: { messageId: crypto.randomUUID(), role: 'ROLE_USER', parts: [{ text }], ...fields },
  configuration,
});
const getText = (task) => task.artifacts[0].parts.map((part) => part.text ?? part.content.value).join('');

/** Resolves to the response, unread. `fetch` can neither set `Host` nor stop reading. */
async function post(method, params, { base = url, path = '/', token = TOKEN, headers, ...options } = {}) {
  const request = (base.startsWith('https') ? https : http).request(base + path, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }), ...headers },
    agent: false,
    ...options,
  });
  request.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }));
  return (await once(request, 'response'))[0];
}
const call = async (...args) => JSON.parse(Buffer.concat(await (await post(...args)).toArray()));
const send = async (text, fields, options) =>
  (await call('SendMessage', createParams(text, fields), options)).result.task;

for (const Transport of [JsonRpcTransportFactory, RestTransportFactory]) {
  it(`serves the official client through ${Transport.name}`, async () => {
    const client = await new ClientFactory({ transports: [new Transport()] }).createFromUrl(`${url}/agents/node/`);
    const options = { serviceParameters: { Authorization: `Bearer ${TOKEN}` } };
    const createRequest = (...args) => SendMessageRequest.fromJSON(createParams(...args));

    const task = await client.sendMessage(createRequest('one'), options);
    assert.deepEqual([task.status.state, getText(task)], [TaskState.TASK_STATE_COMPLETED, 'echo: one']);
    assert.equal(getText(await client.getTask({ id: task.id }, options)), 'echo: one');
    const { tasks } = await client.listTasks({ contextId: task.contextId, status: 0, pageToken: '' }, options);
    assert.deepEqual(
      tasks.map(({ id }) => id),
      [task.id],
    );

    const events = await Array.fromAsync(client.sendMessageStream(createRequest('two'), options));
    assert.deepEqual(
      events.map(({ payload }) => payload.$case),
      ['task', 'statusUpdate', ...Array(3).fill('artifactUpdate'), 'statusUpdate'],
    );

    const question = await client.sendMessage(createRequest('ask'), options);
    const answer = await client.sendMessage(createRequest('Ada', { taskId: question.id }), options);
    assert.deepEqual([answer.id, answer.status.message.parts[0].content.value], [question.id, 'hello Ada']);

    const { id } = await client.sendMessage(
      createRequest(`hang ${Transport.name}`, {}, { returnImmediately: true }),
      options,
    );
    await waitUntil(async () => (await client.getTask({ id }, options)).artifacts.length);
    assert.equal((await client.cancelTask({ id }, options)).status.state, TaskState.TASK_STATE_CANCELED);
    await waitUntil(() => readLog('com.test.node').join().includes(`cancelled hang ${Transport.name}`));
    await assert.rejects(client.getTask({ id: 'none' }, options), /not found/);
  });
}

it('serves each dialect and plain text, to more agents than it may connect to at once', async () => {
  for (const agentId of ['engine', ...DIALECTS, 'plain']) {
    const { result } = await call('SendMessage', createParams('one'), { path: `/agents/${agentId}` });
    assert.equal(agentId === 'direct' ? result.message.parts[0].text : getText(result.task), 'echo: one', agentId);
  }
});

it('keeps 50 concurrent tasks apart, and fails those of a killed agent', async () => {
  const tasks = await Promise.all(Array.from({ length: 50 }, (_, index) => send(`${index}`)));
  tasks.forEach((task, index) => assert.equal(getText(task), `echo: ${index}`));

  const question = await send('ask');
  let events = '';
  for await (const chunk of await post('SendStreamingMessage', createParams('hang'))) {
    if (chunk.includes('started')) process.kill(listHosts('com.test.engine')[0].pid, 'SIGKILL');
    events += chunk;
  }
  assert.match(events, /TASK_STATE_FAILED.*disconnected/);
  assert.equal((await call('GetTask', { id: question.id })).result.status.state, 'TASK_STATE_FAILED');
  assert.equal(getText(await send('again')), 'echo: again');
});

it("keeps one client's tasks and contexts from another", async () => {
  const other = { token: OTHER_TOKEN };
  const { id } = await send('ask');
  for (const method of ['GetTask', 'CancelTask', 'SubscribeToTask'])
    assert.equal((await call(method, { id }, other)).error.code, -32001);
  assert.equal((await call('SendMessage', createParams('Eve', { taskId: id }), other)).error.code, -32001);
  assert.deepEqual((await call('ListTasks', {}, other)).result.tasks, []);
  const { status } = await send('{"method":"GetTask"}', {}, { ...other, path: '/agents/bare' });
  assert.match(status.message.parts[0].text, /must not be JSON-RPC/);

  const getAgentContext = async (options) =>
    (await send('context', { contextId: 'same' }, options)).status.message.parts[0].text;
  assert.equal(await getAgentContext(), await getAgentContext());
  assert.notEqual(await getAgentContext(), await getAgentContext(other));
});

it('refuses a request that is not authorised or too large, and serves the next', async () => {
  for (const [options, code, cause] of [
    [{ token: null }, 401, /token/],
    [{ token: `${TOKEN}x` }, 401, /token/],
    [{ path: '/agents/unlisted' }, 404, /not served/],
    [{ headers: { host: 'other.example' } }, 403, /Host/],
    [{ headers: { origin: 'https://other.example' } }, 403, /Origin/],
    [{ headers: { 'content-length': 5 << 20 } }, 413, /exceeds/],
  ]) {
    const { error } = await call('SendMessage', createParams('one'), options);
    assert.equal(error.code, code);
    assert.match(error.message, cause);
  }
  assert.equal(getText(await send('one')), 'echo: one');
});

it('serves a client while idle connections without a token fill the server', async () => {
  const sockets = [];
  while (sockets.length < 520) {
    sockets.push(
      net
        .connect(new URL(url).port, '127.0.0.1')
        .on('error', () => {})
        .resume(),
    );
    await once(sockets.at(-1), 'connect');
  }
  assert.equal(getText(await send('one')), 'echo: one');
  await waitUntil(() => sockets[0].destroyed);
  sockets.forEach((socket) => socket.destroy());
});

it('stores the same task for a blocking and a streaming client', async () => {
  const summarize = (task) => [getText(task), task.status.state, task.history.map(({ parts }) => parts[0].text)];
  const expected = ['abc', 'TASK_STATE_COMPLETED', ['quick', 'half']];
  assert.deepEqual(summarize(await send('quick')), expected);
  await (await post('SendStreamingMessage', createParams('quick', { contextId: 'quick' }))).toArray();
  const { result } = await call('ListTasks', { contextId: 'quick', includeArtifacts: true });
  assert.deepEqual(summarize(result.tasks[0]), expected);
});

it("keeps the cause of an agent's failed start from its clients", async () => {
  installAgent('com.test.broken', ['broken'], "throw new Error('private cause');");
  const { url: base, token } = await startGateway('broken');
  const { status } = await send('one', {}, { base, token });
  assert.match(status.message.parts[0].text, /cannot connect to the agent|disconnected/);
  assert.doesNotMatch(JSON.stringify(status), /private cause/);
});

it("accepts protobuf's field names, and refuses a media type that the card does not list", async () => {
  const { id } = await send('one', { context_id: 'snake' });
  const { result } = await call('GetTask', { id, history_length: 0 });
  assert.deepEqual([result.contextId, result.history], ['snake', undefined]);
  const { error } = await call('SendMessage', createParams('', { parts: [{ raw: '', mediaType: 'image/png' }] }));
  assert.deepEqual([error.code, error.message.includes('image/png')], [-32005, true]);
});

it('drops a client that stops reading, and its task completes', async () => {
  const path = '/agents/node';
  const response = await post('SendStreamingMessage', createParams('flood 250', { contextId: 'flood' }), { path });
  response.on('error', () => {});
  const filter = { contextId: 'flood', status: 'TASK_STATE_COMPLETED' };
  assert.equal(getText(await send('one', {}, { path, token: OTHER_TOKEN })), 'echo: one');
  await waitUntil(async () => (await call('ListTasks', filter, { path })).result.totalSize);
  await assert.rejects(response.toArray(), { code: 'ECONNRESET' });
});

it('generates a token by default, serves TLS, and limits the rate', async () => {
  const [key, cert] = [`${directory}/key.pem`, `${directory}/cert.pem`];
  const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1'];
  run('openssl', [
    'req',
    '-config',
    '/dev/null',
    '-x509',
    '-newkey',
    'ed25519',
    '-nodes',
    '-keyout',
    key,
    '-out',
    cert,
    ...subject,
  ]);
  const { url: base, token } = await startGateway('engine', `--tls-cert=${cert}`, `--tls-key=${key}`, '--rate=1');
  const options = { base, token, ca: fs.readFileSync(cert) };
  assert.equal((await call('ListTasks', {}, { ...options, token: null })).error.code, 401);
  assert.equal(getText(await send('one', {}, options)), 'echo: one');
  await waitUntil(async () => (await call('ListTasks', {}, options)).error?.code === 429);
});

it('does not listen off loopback without TLS', () => {
  const { status, stderr } = ak(['a2a', 'serve', 'absent', '--listen=192.0.2.1:0'], { check: false });
  assert.equal(status, 2);
  assert.match(stderr, /not loopback, so it needs --tls-cert/);
});

describe('a2a add', async () => {
  const sdkUrl = await startServer(process.execPath, [`${import.meta.dirname}/support/a2a-sdk-server.mjs`, TOKEN]);
  const connect = (agentId, input) => ak(['connect', agentId, '--wait=100'], { input, check: false });

  it("reaches the official SDK's server, with a token that only the app holds", async () => {
    const { agentId, bundleName, abilityName } = akJson(['a2a', 'add', sdkUrl, `--token-file=${directory}/tokens`]);
    assert.equal(agentId, 'sdk-echo');
    assert.equal(connect(agentId, 'one\nask\nAda\n').stdout, 'echo: one\nwho?\nhello Ada\n');
    assert.equal(
      (await kit.agentManager.sendAgentMessage({ bundleName, abilityName }, agentId, 'two')).text,
      'echo: two',
    );
    assert.deepEqual(akJson(['env', bundleName]), ['A2A_TOKEN']);

    assert.match(ak(['a2a', 'add', sdkUrl], { check: false }).stderr, /exists; pass --name/);
    ak(['a2a', 'add', sdkUrl, `--name=${agentId}`]);
    assert.match(connect(agentId, 'one\n').stderr, /HTTP 401.*A2A_TOKEN/);
  });

  it('reaches the gateway', () => {
    ak(['a2a', 'add', `${url}/agents/engine`, '--name=loop', `--token-file=${directory}/tokens`]);
    assert.equal(connect('loop', 'one\nask\nAda\n').stdout, 'echo: one\nwho?\nhello Ada\n');
  });

  it('refuses plain HTTP off loopback, and a card that names another origin', () => {
    assert.match(ak(['a2a', 'add', 'http://agent.invalid'], { check: false }).stderr, /must be https/);
    assert.match(
      ak(['a2a', 'add', sdkUrl.replace('127.0.0.1', 'localhost')], { check: false }).stderr,
      /another origin/,
    );
  });
});
