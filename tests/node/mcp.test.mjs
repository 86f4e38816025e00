// The MCP server, through the official SDK's client.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { after, before, beforeEach, describe, it } from 'node:test';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';

import { createCard, listHosts, install, readLog, createScript, writeSkillProject } from './support/apps.mjs';
import {
  ak,
  getBrokerPid,
  writeConfig,
  createTempDirectory,
  waitUntil,
  home,
  root,
  createUniqueSleepCommand,
  writeFiles,
} from './support/fixture.mjs';
import { createRepository, runOnHost } from './support/sandbox.mjs';

const clients = [];
after(() => Promise.all(clients.map((client) => client.close())));

async function startServer(args, cwd) {
  const client = new Client({ name: 'test', version: '1' });
  clients.push(client);
  await client.connect(
    new StdioClientTransport({ command: 'abilitykit', args: ['mcp', ...args], env: process.env, cwd }),
  );
  client.callToolForText = async (name, args, options) => {
    const { content, isError } = await client.callTool({ name, arguments: args }, undefined, options);
    return `${isError ? '!' : ''}${content[0].text}`;
  };
  return client;
}

const project = writeFiles(createTempDirectory(), { 'sub/file': '', readable: 'public', '.env': 'secret' });
const client = await startServer(['--dir', project, '--policy', '{"deny":[".env"]}']);
const runCommand = (command, more, options) => client.callToolForText('run_command', { command, ...more }, options);

it('runs a command, and reports how it ended', async () => {
  assert.equal(await runCommand('pwd; touch made; rm made'), `Exit code 0\n--- stdout ---\n${project}\n`);
  assert.equal(await runCommand('echo no >&2; exit 3', { workDir: 'sub' }), '!Exit code 3\n--- stderr ---\nno\n');
  assert.equal(await runCommand('sleep 99', { timeout: 1 }), '!Timed out');
  await assert.rejects(client.callToolForText('no_such_tool', {}), { code: -32602 });
});

it('truncates long output to its head and tail', async () => {
  const text = await runCommand('seq 1000000; echo warning >&2');
  assert.ok(text.length < 24_200);
  assert.match(text, /---\n1\n2\n[^]*bytes dropped[^]*\n1000000\n\n--- stderr ---\nwarning\n$/);
});

it('controls a session, and returns each part of its output once', async () => {
  const [, sessionId] = /sessionId (\S+)/.exec(await runCommand('while read x; do echo "<$x>"; done', { yieldMs: 0 }));
  assert.match(await client.callToolForText('list_sessions', {}), new RegExp(`${sessionId} \\(running\\)`));
  let output = await client.callToolForText('write_session', { sessionId, input: 'one\n', waitMs: 0 });
  await waitUntil(async () =>
    (output += await client.callToolForText('read_session', { sessionId, waitMs: 10 })).includes('<one>'),
  );
  assert.equal(
    await client.callToolForText('write_session', { sessionId, input: 'two\n', closeStdin: true, waitMs: 60_000 }),
    'Exit code 0\n--- stdout ---\n<two>\n',
  );

  const sleep = createUniqueSleepCommand();
  const [, other] = /sessionId (\S+)/.exec(await runCommand(`${sleep}`, { yieldMs: 10 }));
  assert.deepEqual(
    [await client.callToolForText('stop_session', { sessionId: other }), sleep.count()],
    ['Stopped.', 0],
  );
});

it('reports progress, and ends a command that is cancelled', async () => {
  const [sleep, controller, messages] = [createUniqueSleepCommand(), new AbortController(), []];
  const pending = runCommand(
    `echo working; ${sleep}`,
    {},
    { signal: controller.signal, onprogress: ({ message }) => messages.push(message) },
  );
  await waitUntil(() => messages.includes('working') && sleep.count() === 1);
  controller.abort();
  await assert.rejects(pending);
  await waitUntil(() => sleep.count() === 0);
});

it('lets no argument widen what the user allowed', async () => {
  const outside = createTempDirectory();
  await runCommand(`ln -s ${outside} link`);
  for (const workDir of [outside, '..', 'link'])
    assert.match(await runCommand('touch new', { workDir }), /^!Error 401: workDir must be inside/);
  assert.match(await runCommand('true', { policy: '{"unconfined":true}' }), /^!Error 401: policy: unknown field/);
  const output = await runCommand(`cat ../readable ../.env; touch ${outside}/new`, { workDir: 'sub' });
  assert.match(output, /--- stdout ---\npublic\n--- stderr ---\n/);
  assert.match(output, /\.env: (Permission denied|No such file)/);
  assert.match(output, /touch: .*(Read-only file system|Permission denied|No such file)/);
  assert.deepEqual(fs.readdirSync(outside), []);
});

it('does not make the home directory writable by being started there', async () => {
  const inHome = await startServer([], writeFiles(home, { 'autostart/.keep': '' }));
  assert.match(
    await inHome.callToolForText('run_command', { command: 'touch new', workDir: 'autostart' }),
    /^!Exit code 1/,
  );
  assert.match(inHome.getInstructions(), /only in \$TMPDIR/);
});

it('offers each skill function as a tool, from the moment it is installed', async () => {
  const listToolNames = async () => (await client.listTools()).tools.map(({ name }) => name);
  const [initialNames, changed] = [
    await listToolNames(),
    new Promise((resolve) => client.setNotificationHandler(ToolListChangedNotificationSchema, resolve)),
  ];
  ak(['install', `${root}/examples/weather`]);
  await changed;
  assert.deepEqual((await listToolNames()).slice(initialNames.length), ['weather__getForecast', 'weather__getToday']);
  assert.deepEqual((await client.listTools()).tools.at(-1).inputSchema.required, ['arg1']);
  assert.equal(
    JSON.parse(await client.callToolForText('weather__getForecast', { arg1: 'Oslo', arg2: '2' })).data.days.length,
    2,
  );
  assert.match(
    await client.callToolForText('find_skills', { query: 'will it rain' }),
    /^- weather \(com\.example\.weather\)/,
  );
  assert.match(await client.callToolForText('describe_skill', { skillName: 'weather' }), /getForecast/);
  assert.match(
    await client.callToolForText('call_skill', {
      skillName: 'weather',
      functionName: 'getToday',
      args: { arg1: 'Atlantis' },
    }),
    /^!.*ERR_NOT_FOUND/,
  );
});

it('keeps a conversation with an agent, and talks to more than five', async () => {
  ak(['install', `${root}/examples/echo`]);
  assert.match(await client.callToolForText('list_agents', {}), /- words \(com\.example\.echo\)/);
  const sendMessage = (agentId, message, more) =>
    client.callToolForText('message_agent', { agentId, message, ...more });
  assert.deepEqual(
    [
      await sendMessage('words', 'a b'),
      await sendMessage('words', 'c', { close: true }),
      await sendMessage('words', 'd'),
    ],
    ['2 words, 2 so far', '1 words, 3 so far', '1 words, 1 so far'],
  );
  const ids = Array.from({ length: 7 }, (_, n) => `agent${n}`);
  install('com.test.many', { cards: ids.map((id) => createCard(id)) });
  for (const id of ids) assert.equal(await sendMessage(id, id), id);
  assert.equal(await sendMessage('agent6', '!crash'), '!(The agent has gone.)');
  assert.equal(await sendMessage('agent6', 'back'), 'back');
});

it('gives each of several messages its answer, and loses none to a restart', async () => {
  install('com.test.brief', { runtime: 'node', cards: [createCard('brief')] });
  const sendMessage = (message, more) =>
    client.callToolForText('message_agent', { agentId: 'brief', bundleName: '', message, ...more });
  assert.deepEqual(await Promise.all(['a', 'b', 'c'].map((text) => sendMessage(text))), ['a', 'b', 'c']);
  assert.deepEqual(await Promise.all(['d', 'e'].map((text) => sendMessage(text, { close: true }))), ['d', 'e']);
  const gate = createTempDirectory();
  ak(['grant', 'com.test.brief', '--path', gate]);
  assert.match(await sendMessage('again'), /again$/);
  await sendMessage(
    `!eval const fs = await load('node:fs'); while (!fs.existsSync('${gate}/open')); proxy.sendData('RESULT'); process.exit()`,
    { waitMs: 0, quietMs: 0 },
  );
  writeFiles(gate, { open: '' });
  await waitUntil(() => listHosts('com.test.brief').length === 0);
  ak(['control', 'com.test.brief', '--block']);
  assert.match(await sendMessage('refused'), /^!Error/);
  ak(['control', 'com.test.brief', '--unblock']);
  assert.match(await sendMessage('next'), /^RESULT\n\(The agent has restarted.*\)\nnext$/);
  assert.equal(await sendMessage(undefined, { close: true, waitMs: 600_000 }), '(Closed.)');
});

it('rejects malformed arguments, and follows an edit of a linked skill', async () => {
  assert.equal(
    await client.callToolForText('weather__getToday', { args: { arg1: 'Oslo' } }),
    '!Error 401: arg1 is required',
  );
  assert.match(
    await client.callToolForText('call_skill', {
      skillName: 'weather',
      functionName: 'getToday',
      args: '{"arg1":"Oslo"',
    }),
    /^!Error 401: args: /,
  );
  assert.match(await client.callToolForText('find_skills', { query: '' }), /^- weather/);

  const skillProject = writeSkillProject('com.test.renamed', {
    renamed: createScript({ greet: 'return 1', hail: 'return 2' }),
  });
  const writeSkillDoc = (name) =>
    writeFiles(skillProject, {
      'entry/skills/renamed/SKILL.md': `---\nname: renamed\ndescription: Greets\n---\n\`\`\`\nohos-arkTSScript --skillName renamed --functionName ${name}\n\`\`\``,
    });
  ak(['install', writeSkillDoc('greet'), '--link']);
  assert.equal(await client.callToolForText('renamed__greet', {}), '{"value":1}');
  writeSkillDoc('hail');
  assert.equal(await client.callToolForText('renamed__hail', {}), '{"value":2}');
  writeSkillDoc('greet');
  assert.ok((await client.listTools()).tools.some(({ name }) => name === 'renamed__greet'));
});

it('says how a command ended when it is too late to write to it', async () => {
  const [, sessionId] = /sessionId (\S+)/.exec(
    await runCommand('until [ -e go ]; do sleep 0.01; done; echo bye', { yieldMs: 0 }),
  );
  writeFiles(project, { go: '' });
  await waitUntil(async () => (await client.callToolForText('list_sessions', {})).includes(`${sessionId} (ended)`));
  assert.equal(
    await client.callToolForText('write_session', { sessionId, input: 'x' }),
    '!Not sent: its stdin is closed\nExit code 0\n--- stdout ---\nbye\n',
  );
});

it('frees the connection of a call that was cancelled while connecting', async () => {
  const gate = createTempDirectory();
  const files = {
    'agent.mjs': `import fs from 'node:fs';
    export default class { onConnect() { console.log('connecting'); while (!fs.existsSync('${gate}/open')); } onDisconnect() { console.log('left'); } }`,
  };
  install('com.test.slow', { runtime: 'node', cards: [createCard('slow')], files });
  ak(['grant', 'com.test.slow', '--path', gate]);
  const cancel = new AbortController();
  const cancelled = assert.rejects(
    client.callToolForText('message_agent', { agentId: 'slow' }, { signal: cancel.signal }),
  );
  await waitUntil(() => readLog('com.test.slow').includes('connecting'));
  cancel.abort();
  await cancelled;
  await client.callToolForText('list_sessions', {});
  writeFiles(gate, { open: '' });
  await waitUntil(() => readLog('com.test.slow').includes('left'));
});

it('replaces an unpaired surrogate with U+FFFD', async () => {
  assert.equal(
    await runCommand(`printf %s '${'😀'[0]} 😀 ${'😀'[1]} \\ud83d'`),
    'Exit code 0\n--- stdout ---\n\ufffd 😀 \ufffd \\ud83d',
  );
});

it('reads ~ and relative paths in its flags as a client writes them', async () => {
  writeFiles(home, { 'work/.env': 'secret', 'work/open': 'open', 'notes/diary': 'secret' });
  const restricted = await startServer(
    ['--dir', '~/work', '--deny', '.env', '--read', '~', '--deny', '~/notes'],
    createTempDirectory(),
  );
  assert.match(
    await restricted.callToolForText('run_command', {
      command: `cat .env ${home}/notes/diary open 2>/dev/null`,
      workDir: '~/work',
    }),
    /--- stdout ---\nopen$/,
  );
});

it('fails a command whose background process is killed while it is still working', async () => {
  assert.match(
    await runCommand('(while :; do :; done) &'),
    /^!Exit code 0; failed: .*still working.*descendantTimeout/,
  );
});

it('accepts a policy whose keys are in another letter case', async () => {
  const writable = createTempDirectory();
  const other = await startServer(['--dir', project, '--policy', JSON.stringify({ Write: [writable] })]);
  assert.match(
    await other.callToolForText('run_command', { command: `touch ${writable}/new` }),
    /^Exit code 0\n.*created .*new$/s,
  );
});

it('hides the home directory except for --read, and applies a --deny pattern in every workDir', async () => {
  writeFiles(home, { 'shared/file': 'shared ', 'unshared/file': 'secret' });
  const directory = writeFiles(createTempDirectory(), {
    'a/public': 'public',
    'b/id.pem': 'secret',
    'b/.env': 'secret',
  });
  const flags = ['--dir', directory, '--read', '~/shared', '--deny', '*.pem', '--deny', '**/.env*'];
  const other = await startServer(flags, createTempDirectory());
  const command = `cat ${home}/shared/file ${home}/unshared/file ../b/id.pem ../b/.env public 2>/dev/null`;
  assert.equal(
    await other.callToolForText('run_command', { command, workDir: 'a' }),
    '!Exit code 1\n--- stdout ---\nshared public',
  );
  assert.match(other.getInstructions(), new RegExp(`home directory.*hidden.*Also readable: ${home}/shared\\. Only`));
});

it('commits from a linked work tree, whose git directory is outside --dir', async () => {
  const repository = createRepository();
  runOnHost(`git worktree add -q ${repository}-linked`, repository);
  const other = await startServer(['--dir', `${repository}-linked`]);
  await other.callToolForText('run_command', { command: 'git commit -q --allow-empty -m second' });
  assert.equal(runOnHost('git log -1 --format=%s', `${repository}-linked`), 'second\n');
});

it('includes the warnings of its policy in a result', async () => {
  const other = await startServer(['--dir', project, '--write', '~/missing']);
  assert.match(await other.callToolForText('run_command', { command: 'true' }), /^Exit code 0\nWarning: .*missing/);
});

it('describes each built-in tool with a schema that model APIs accept', async () => {
  const tools = (await client.listTools()).tools.filter(({ name }) => !name.includes('__'));
  assert.equal(tools.length, 17);
  for (const { name, description, inputSchema } of tools) {
    assert.match(description, /^[A-Z].*\.$/, name);
    assert.equal(inputSchema.additionalProperties, false, name);
    for (const [key, { type, description: _, ...otherKeywords }] of Object.entries(inputSchema.properties)) {
      assert.ok(['string', 'integer', 'boolean', 'object'].includes(type), `${name}.${key}`);
      for (const keyword of Object.keys(otherKeywords)) assert.match(keyword, /^(minimum|enum|additionalProperties)$/);
    }
  }
  const { required, properties } = tools.find(({ name }) => name === 'call_skill').inputSchema;
  assert.deepEqual(required, ['skillName', 'functionName']);
  assert.deepEqual(Object.keys(properties), ['skillName', 'functionName', 'args', 'bundleName']);
});

describe('message_agent', () => {
  // The agents withhold each answer, or block in onConnect, until a file with the message's name exists.
  const gate = createTempDirectory();
  const agentIds = Array.from({ length: 7 }, (_, index) => `gated${index}`);
  const source = `import fs from 'node:fs';
    export default class {
      onConnect(want, proxy) {
        const { agentId } = this.context.agentCard;
        if (agentId === 'greeter') proxy.sendData('welcome');
        if (agentId !== 'blocker') return;
        console.log('connecting');
        while (!fs.existsSync('${gate}/connect'));
      }
      onData(proxy, text) {
        if (text === 'block') for (;;);
        if (text.startsWith('now')) return proxy.sendData('answer to ' + text);
        if (text.startsWith('progress')) proxy.sendData('working');
        const timer = setInterval(() => {
          if (!fs.existsSync('${gate}/' + text)) return;
          clearInterval(timer);
          proxy.sendData('answer to ' + text);
          console.log('sent ' + text);
        }, 5);
      }
    }`;
  function installAgents(bundleName, ids) {
    install(bundleName, { runtime: 'node', cards: ids.map((id) => createCard(id)), files: { 'agent.mjs': source } });
    ak(['grant', bundleName, '--path', gate]);
  }
  async function releaseAnswer(text) {
    writeFiles(gate, { [text]: '' });
    await waitUntil(() => readLog('com.test.gated').includes(`sent ${text}`));
  }
  let server;
  const callAgent = (agentId, message, more) =>
    server.callToolForText('message_agent', { agentId, message, quietMs: 50, ...more });
  before(() => installAgents('com.test.gated', [...agentIds, 'greeter']));
  beforeEach(async () => (server = await startServer(['--dir', project])));

  it('marks a greeting, and waits for the answer', async () => {
    assert.match(await callAgent('greeter', 'now'), /^welcome\n\(.*greeting, not an answer\.\)\nanswer to now$/);
  });

  it("marks the rest of the previous message's answer as late", async () => {
    assert.equal(await callAgent('gated0', 'progress1'), 'working');
    await releaseAnswer('progress1');
    assert.match(
      await callAgent('gated0', 'now'),
      /^answer to progress1\n\(The text above is late.*\)\nanswer to now$/,
    );
  });

  it('fails for an unanswered message, and marks answers as ambiguous until that one has its own', async () => {
    assert.match(await callAgent('gated0', 'slow1', { waitMs: 50 }), /^!\(No answer within 50 ms/);
    assert.match(await callAgent('gated0', 'now'), /^answer to now\n\(An earlier message was unanswered/);
    await releaseAnswer('slow1');
    assert.match(await callAgent('gated0'), /^answer to slow1\n\(The text above is late/);
    assert.equal(await callAgent('gated0', 'now'), 'answer to now');
  });

  it('keeps the unread answer of an evicted conversation', async () => {
    assert.equal(await callAgent('gated0', 'progress2'), 'working');
    await releaseAnswer('progress2');
    for (const agentId of agentIds.slice(1)) assert.equal(await callAgent(agentId, 'now'), 'answer to now');
    assert.match(await callAgent('gated0'), /^answer to progress2\n.*late.*\n.*closed to free its connection/);
  });

  it('evicts a conversation that awaits an answer last, and then reports the loss', async () => {
    await callAgent('gated0', 'slow2', { waitMs: 0 });
    for (const agentId of agentIds.slice(1)) await callAgent(agentId, 'now');
    await releaseAnswer('slow2');
    assert.match(await callAgent('gated0'), /^answer to slow2\n/);

    for (const agentId of agentIds.slice(0, 6)) await callAgent(agentId, 'never', { waitMs: 0 });
    assert.match(await callAgent('gated0'), /^!\(The conversation was closed to free its connection/);
  });

  it('answers concurrent calls to more agents than there are connections', async () => {
    assert.deepEqual(
      await Promise.all(agentIds.map((agentId) => callAgent(agentId, `now ${agentId}`))),
      agentIds.map((agentId) => `answer to now ${agentId}`),
    );
  });

  it('answers a call to one agent while another agent is still connecting', async () => {
    installAgents('com.test.blocker', ['blocker']);
    const blockedCall = callAgent('blocker', 'now');
    await waitUntil(() => readLog('com.test.blocker').includes('connecting'));
    assert.equal(await callAgent('gated0', 'now'), 'answer to now');
    writeFiles(gate, { connect: '' });
    assert.equal(await blockedCall, 'answer to now');
  });

  it('passes on the error of a close that could not deliver every message', async () => {
    installAgents('com.test.stuck', ['stuck']);
    await callAgent('stuck', 'block', { waitMs: 0 });
    assert.match(await callAgent('stuck', 'undelivered', { waitMs: 0, close: true }), /^!.*Error 35600002: /s);
  });
});

it('sends no input with a call that it refuses, and reports a session that was lost with the broker', async () => {
  const [, sessionId] = /sessionId (\S+)/.exec(await runCommand('cat', { yieldMs: 0 }));
  for (const bad of [{ waitMs: -1 }, { signal: 99 }])
    assert.match(await client.callToolForText('write_session', { sessionId, input: 'twice\n', ...bad }), /^!Error 401/);
  let output = await client.callToolForText('write_session', { sessionId, input: 'once\n', waitMs: 0 });
  await waitUntil(async () =>
    (output += await client.callToolForText('read_session', { sessionId, waitMs: 10 })).includes('once'),
  );
  assert.doesNotMatch(output, /twice/);
  process.kill(getBrokerPid(), 'SIGKILL');
  await waitUntil(async () => (await client.callToolForText('list_sessions', {})).includes(`${sessionId} (ended)`));
  assert.match(await client.callToolForText('read_session', { sessionId }), /^!Lost: the broker has stopped/);
  assert.doesNotMatch(await client.callToolForText('list_sessions', {}), new RegExp(sessionId));
});

it("returns each API family's error code for an invalid config.toml", async (t) => {
  writeConfig('wirte = 1');
  t.after(() => writeConfig(''));
  assert.match(await runCommand('true'), /^!Error 35600050/);
  assert.match(await client.callToolForText('list_agents', {}), /^!Error 16000050/);
});
