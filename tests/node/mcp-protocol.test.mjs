// The MCP protocol, through both major versions of the official client.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';

import { ak, createUniqueSleepCommand, root, start, waitUntil } from './support/fixture.mjs';
import { CLIENT_VARIANTS, startMcpServer } from './support/mcp.mjs';
import { createProject } from './support/sandbox.mjs';

const flags = ['--dir', createProject()];

for (const variant of Object.keys(CLIENT_VARIANTS)) {
  describe(`client ${variant}`, () => {
    it('is notified of a new tool list', async (test) => {
      let names = [];
      const onChanged = (_, tools) => (names = tools.map(({ name }) => name));
      const { client } = await startMcpServer(test, flags, {
        variant,
        listChanged: { tools: { debounceMs: 0, onChanged } },
      });
      if (variant === '2.x') assert.equal(client.getNegotiatedProtocolVersion(), '2026-07-28');
      ak(['install', `${root}/examples/weather`]);
      await waitUntil(() => names.includes('weather__getToday'));
      ak(['uninstall', 'com.example.weather']);
      await waitUntil(() => !names.includes('weather__getToday'));
    });

    it('gets structured content that fits the output schema', async (test) => {
      const { tools, runCommand, callForData } = await startMcpServer(test, flags, { variant });
      assert.deepEqual(tools.find(({ name }) => name === 'run_command').outputSchema.required, ['status', 'summary']);
      assert.deepEqual(await runCommand('echo out; echo err >&2; exit 3'), {
        status: 'failed',
        summary: 'Exit code 3',
        exitCode: 3,
        stdout: 'out\n',
        stderr: 'err\n',
      });
      const { sessionId } = await runCommand('cat', { yieldMs: 0 });
      assert.deepEqual((await callForData('list_sessions')).sessions, [{ sessionId, isRunning: true, command: 'cat' }]);
      assert.deepEqual(await callForData('read_output', { sessionId }), { text: '', totalBytes: 0 });
      assert.equal((await callForData('stop_session', { sessionId })).status, 'stopped');
      assert.match((await callForData('write_file', { path: variant, content: '' })).changes, /created/);
    });
  });
}

it('annotates each built-in tool', async (test) => {
  const { tools } = await startMcpServer(test, flags);
  for (const { name, title, annotations } of tools) {
    assert.equal(title.toLowerCase(), name.replaceAll('_', ' '));
    assert.equal(annotations.readOnlyHint, /^(read|list|find|describe)_/.test(name), name);
    assert.equal(annotations.openWorldHint, /^(run_command|write_session|call_skill|message_agent)$/.test(name), name);
  }
});

it('accepts the arguments that real clients send, but no misspelled option', async (test) => {
  const { callForText } = await startMcpServer(test, flags);
  const runWith = (options) => callForText('run_command', { command: 'test ! -t 0', ...options });
  for (const options of [
    { timeout: '30', pty: 'False', yieldMs: ' 20000.0' },
    { workDir: '', timeout: null, yieldMs: '', pty: {} },
    { wait_for_previous: true, description: 'Test', task_progress: ['a'], env: {} },
  ])
    assert.equal(await runWith(options), 'Exit code 0');
  assert.equal(await runWith({ pty: 'true' }), '!Exit code 1');
  for (const key of ['work_dir', 'cwd', 'timeout_ms', 'timout', 'tty', 'run_in_background', 'env'])
    assert.match(await runWith({ [key]: 'x' }), new RegExp(`^!Error 401: ${key}: unknown field`));
  for (const timeout of [1.5, '30s', true])
    assert.match(await runWith({ timeout }), /^!Error 401: timeout: invalid type/);
  assert.match(await callForText('write_file', { path: 'log', content: 'x', append: true }), /^!Error 401: append: /);
});

describe('without a client library', () => {
  const meta = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientCapabilities': {},
  };
  function startRawServer() {
    const server = start('abilitykit', ['mcp', ...flags]);
    const sendRequest = (id, method, params) =>
      server.stdin.write(
        `${JSON.stringify({ jsonrpc: '2.0', id, method, params: { ...params, _meta: meta } })}\n`.replace(
          ':30}',
          ':30.0}',
        ),
      );
    return { server, sendRequest, readMessage: async () => JSON.parse(await server.nextLine()) };
  }

  it('accepts 30.0 as an integer, and notifies only a subscription', async () => {
    const { server, sendRequest, readMessage } = startRawServer();
    sendRequest(1, 'tools/call', { name: 'run_command', arguments: { command: 'true', timeout: 30 } });
    assert.equal((await readMessage()).result.structuredContent.exitCode, 0);
    sendRequest(2, 'subscriptions/listen', { notifications: {} });
    await readMessage();
    sendRequest(3, 'subscriptions/listen', { notifications: { toolsListChanged: true, promptsListChanged: true } });
    assert.deepEqual((await readMessage()).params.notifications, { toolsListChanged: true });
    ak(['install', `${root}/examples/weather`]);
    const messages = [await readMessage()];
    server.stdin.end();
    for (let line; (line = await server.nextLine());) messages.push(JSON.parse(line));
    for (const { method, params } of messages)
      assert.deepEqual(
        [method, params._meta['io.modelcontextprotocol/subscriptionId']],
        ['notifications/tools/list_changed', 3],
      );
  });

  it('exits with 0 when its input ends after discovery or during a command', async () => {
    const [probed, busy, sleep] = [startRawServer(), startRawServer(), createUniqueSleepCommand()];
    probed.sendRequest(1, 'server/discover');
    busy.sendRequest(1, 'tools/call', { name: 'run_command', arguments: { command: `${sleep}` } });
    await probed.readMessage();
    await waitUntil(() => sleep.count() === 1);
    for (const { server } of [probed, busy]) {
      server.stdin.end();
      assert.deepEqual(await server.exited, [0, null]);
    }
    await waitUntil(() => sleep.count() === 0);
  });
});
