// What the user of an MCP client approves: hosts and paths, once or for the project.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { beforeEach, it } from 'node:test';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';

import { ak, akJson, start, state, writeConfig } from './support/fixture.mjs';
import { listenOnLoopback, startResolver } from './support/network.mjs';
import { createProject } from './support/sandbox.mjs';

const resolver = await startResolver();
const port = await listenOnLoopback(http.createServer((_, response) => response.end('hello')));
const [project, outside] = [createProject(), createProject({ notes: 'private\n' })];
const HOST_FLAGS = ['--allow-host', `127.0.0.1:${port}`];
const formatCurl = (host) => `curl -sS http://${host}:${port}/`;
const createFormResult = (choice) => ({ action: 'accept', content: { allow: choice } });

beforeEach(() => {
  writeConfig(resolver.config);
  ak(['approvals', '--clear']);
});

/** The user answers each form with `choice`. Without one, the client has no elicitation. */
async function startServer(test, choice, flags = HOST_FLAGS, directory = project) {
  const client = new Client({ name: 'test', version: '1' }, { capabilities: choice ? { elicitation: {} } : {} });
  const questions = [];
  if (choice)
    client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
      questions.push(params.message);
      return choice === 'decline' ? { ...createFormResult('once'), action: 'decline' } : createFormResult(choice);
    });
  test.after(() => client.close());
  const args = ['mcp', '--dir', directory, ...flags];
  await client.connect(new StdioClientTransport({ command: 'abilitykit', args, env: process.env }));
  const callTool = async (name, toolArguments) =>
    (await client.callTool({ name, arguments: toolArguments })).content[0].text;
  return {
    questions,
    runCommand: (command) => callTool('run_command', { command }),
    requestAccess: (path, more) => callTool('request_access', { path, ...more }),
  };
}

for (const [choice, questionCount, expected] of [
  [undefined, 0, /--allow-host mcp\.test/],
  ['no', 2, /Denied: network access/],
  ['decline', 2, /Denied: network access/],
  ['once', 2, /^Exit code 0.*hello/s],
  ['always', 1, /^Exit code 0.*hello/s],
])
  it(`applies the choice ${choice} to two commands that reach a host`, async (test) => {
    const server = await startServer(test, choice);
    for (const _ of [1, 2]) assert.match(await server.runCommand(formatCurl('mcp.test')), expected);
    assert.equal(server.questions.length, questionCount);
  });

it('keeps "always" for one project across brokers, until it is removed', async (test) => {
  await (await startServer(test, 'always')).runCommand(formatCurl('kept.test'));
  ak(['stop']);
  const target = `kept.test:${port}`;
  assert.deepEqual(akJson(['approvals']), [{ project, kind: 'network', target }]);
  assert.deepEqual(akJson(['approvals', '-C', outside]), []);
  const [server, foreign] = [await startServer(test, 'no'), await startServer(test, 'no', HOST_FLAGS, outside)];
  assert.match(await server.runCommand(formatCurl('kept.test')), /hello/);
  assert.match(await foreign.runCommand(formatCurl('kept.test')), /Denied/);
  assert.match(await server.runCommand('abilitykit approvals --clear'), /201/);
  assert.match(ak(['approvals', '--remove', 'kept'], { check: false }).stderr, /"kept" is not approved/);
  ak(['approvals', '--remove', target]);
  assert.match(await server.runCommand(formatCurl('kept.test')), /Denied/);
});

it('asks about no host under --network, a deny entry or the ceiling', async (test) => {
  const policy = JSON.stringify({ network: { deny: ['mcp.test'] } });
  for (const [flags, config] of [
    [['--network', 'loopback'], ''],
    [[...HOST_FLAGS, '--policy', policy], ''],
    [[], '[commands.ceiling.network]\nallow = ["other.test"]\n'],
  ]) {
    writeConfig(resolver.config + config);
    const server = await startServer(test, 'once', flags);
    assert.match(await server.runCommand(formatCurl('mcp.test')), /Denied: network access to "mcp\.test"/);
    assert.deepEqual(server.questions, []);
  }
});

it('grants a path for one command, or for the project', async (test) => {
  const [readNotes, writeNotes] = [`cat ${outside}/notes`, `echo more >>${outside}/notes`];
  assert.match(await (await startServer(test)).requestAccess(outside), new RegExp(`--read ${outside}$`));
  const refusing = await startServer(test, 'no');
  assert.match(await refusing.requestAccess(outside), /^Not granted/);
  assert.doesNotMatch(await refusing.runCommand(readNotes), /private\n/);

  const once = await startServer(test, 'once');
  fs.symlinkSync(outside, `${project}/link`);
  assert.match(await once.requestAccess('link', { reason: 'a\n"b"' }), /next command/);
  assert.deepEqual(once.questions, [`Allow commands to read "${outside}"? The model's reason is "a \\"b\\"".`]);
  assert.match(await once.runCommand(`${readNotes}; ${writeNotes}`), /Denied: a write.*private\n/s);
  assert.doesNotMatch(await once.runCommand(readNotes), /private\n/);

  assert.match(await (await startServer(test, 'always')).requestAccess(outside, { write: true }), /^Granted/);
  assert.match(await refusing.runCommand(writeNotes), /^Exit code 0/);
  const denying = await startServer(test, 'no', ['--deny', outside]);
  assert.doesNotMatch(await denying.runCommand(`${readNotes}; true`), /private\n|^Error/);
});

it('asks about no path that is absent, denied, beyond the ceiling or in the state directory', async (test) => {
  writeConfig(`[commands.ceiling]\nwrite = ["${project}"]\nread = ["${project}", "${outside}", "${state}"]\n`);
  const server = await startServer(test, 'always', ['--deny', `${outside}/notes`]);
  for (const [path, write] of [[`${outside}/absent`], [`${outside}/notes`], [outside, true], [state]])
    assert.match(await server.requestAccess(path, { write }), /^Not granted/, path);
  assert.deepEqual(server.questions, []);
  assert.match(await server.requestAccess(outside), /^Granted/);
});

it('asks a client of protocol 2026-07-28 by suspending the call', async () => {
  const server = start('abilitykit', ['mcp', '--dir', project, ...HOST_FLAGS]);
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': '2026-07-28',
    'io.modelcontextprotocol/clientInfo': { name: 'test', version: '1' },
    'io.modelcontextprotocol/clientCapabilities': { elicitation: { form: {} } },
  };
  let id = 0;
  const callTool = async (params) => {
    const request = { jsonrpc: '2.0', id: ++id, method: 'tools/call', params: { ...params, _meta } };
    server.stdin.write(`${JSON.stringify(request)}\n`);
    const { result, error } = JSON.parse(await server.nextLine());
    return result ?? error;
  };
  const answerForm = (call, { inputRequests, requestState }, choice, expected) => {
    const [[key, { params }]] = Object.entries(inputRequests);
    assert.match(params.message, expected);
    return callTool({ ...call, requestState, inputResponses: { [key]: createFormResult(choice) } });
  };

  const command = `echo started >>log; ${formatCurl('no.test')}; ${formatCurl('yes.test')}`;
  const call = { name: 'run_command', arguments: { command } };
  const first = await callTool(call);
  assert.equal(first.resultType, 'input_required');
  const second = await answerForm(call, first, 'no', /connection to no\.test/);
  const { content } = await answerForm(call, second, 'once', /connection to yes\.test/);
  assert.match(content[0].text, /^Exit code 0\nDenied: network access to "no\.test.*hello/s);
  assert.equal(fs.readFileSync(`${project}/log`, 'utf8'), 'started\n');
  assert.match((await answerForm(call, first, 'once', /./)).message, /requestState is unknown/);

  const request = { name: 'request_access', arguments: { path: outside } };
  assert.match((await answerForm(request, await callTool(request), 'once', /read/)).content[0].text, /^Granted/);
  server.stdin.end();
});
