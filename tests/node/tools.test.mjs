// Tool calls, and the audit log.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { install } from './support/apps.mjs';
import { ak, akJson, waitUntil, evaluateInSubprocess, kit, state, writeFiles } from './support/fixture.mjs';

const { cliManager } = kit;
const createCommandConfig = (properties, more) => ({
  description: 'Shows its arguments',
  requirePermissions: [],
  inputSchema: { type: 'object', properties, ...more },
  outputSchema: {},
});
const config = {
  name: 'ohos-show',
  version: '1.0.0',
  executablePath: `${state}/tools/show`,
  ...createCommandConfig({
    text: { type: 'string' },
    on: { type: 'boolean' },
    off: { type: 'boolean' },
    list: { type: 'array' },
    size: { type: 'number' },
  }),
  hasSubCommand: true,
  subcommands: {
    pick: {
      ...createCommandConfig(
        { level: { enum: ['low', 'high'] }, count: { type: 'integer', maximum: 3 } },
        { required: ['level'] },
      ),
      requirePermissions: ['com.test.PICK'],
    },
  },
};
writeFiles(`${state}/tools`, {
  show: '#!/bin/sh\nprintf "[%s]" "$@"',
  'show.json': `\ufeff// A comment\r\n${JSON.stringify(config)}`,
  'bad.json': { ...config, name: 'show' },
});
const getToolOutput = async (subCommand, args) =>
  (await cliManager.execTool('ohos-show', subCommand, args, 'ticket')).result.outputText;

it('lists the valid configs, and has doctor name the others', async () => {
  assert.deepEqual((await cliManager.queryToolSummaries()).at(-1), {
    name: 'ohos-show',
    version: '1.0.0',
    description: 'Shows its arguments',
  });
  const info = await cliManager.getToolInfoByName('ohos-show');
  assert.deepEqual(
    [info.eventTypes, info.eventSchemas, info.isLockScreenExecutionAllowed, info.subcommands.pick.eventTypes],
    [[], {}, false, []],
  );
  assert.deepEqual(
    (await cliManager.queryTools()).map(({ name }) => name),
    ['ohos-arkTSScript', 'ohos-show'],
  );
  await assert.rejects(cliManager.getToolInfoByName('ohos-none'), { code: 35600030 });
  assert.match(akJson(['doctor'], { check: false }).problems[0], /bad\.json:2:11: .*'name'/);
});

it('lays the arguments out with no shell', async () => {
  const args = { text: '$(id); "x"', size: 0.5, on: true, off: false, list: ['a', 2] };
  assert.equal(await getToolOutput('', args), '[--list][a][--list][2][--on][--size][0.5][--text][$(id); "x"]');
  assert.equal(await getToolOutput('pick', { level: 'low' }), '[pick][--level][low]');
  assert.equal(await getToolOutput('pick', { help: true }), '[pick][--help]');
});

it('holds the arguments against the whole schema', async () => {
  for (const args of [
    {},
    { help: false },
    { level: 'mid' },
    { level: 'low', count: 4 },
    { level: 'low', other: 1 },
    { level: 'low', help: true },
  ]) {
    await assert.rejects(getToolOutput('pick', args), { code: 401 });
  }
  await assert.rejects(getToolOutput('none', {}), { code: 35600030 });
  assert.throws(() => cliManager.execTool('ohos-show', '', {}, ''), { code: 401 });
});

it('passes an object or an empty string, and rejects a value that has no flag', async (t) => {
  t.after(() => fs.rmSync(`${state}/tools/values.json`));
  const properties = { filter: {}, name: {}, rows: {}, overwrite: { default: true }, quiet: {} };
  writeFiles(`${state}/tools`, {
    'values.json': {
      ...config,
      name: 'ohos-values',
      hasSubCommand: false,
      ...createCommandConfig(properties, { required: ['filter', 'name', 'rows'] }),
    },
  });
  const args = { filter: { id: 7 }, name: '', rows: [{ a: 1 }, '', [2]], quiet: false };
  const runTool = (overrides) => cliManager.execTool('ohos-values', '', { ...args, ...overrides }, 'ticket');
  assert.equal(
    (await runTool()).result.outputText,
    '[--filter][{"id":7}][--name][][--rows][{"a":1}][--rows][][--rows][[2]]',
  );
  await assert.rejects(runTool({ rows: [] }), { code: 401, message: /args\.rows .* required/ });
  await assert.rejects(runTool({ rows: [null] }), { code: 401, message: /args\.rows .* contains null/ });
  await assert.rejects(runTool({ overwrite: false }), { code: 401, message: /args\.overwrite .* default is true/ });
});

it('is for system apps that hold what the tool requires', () => {
  install('com.test.ordinary');
  install('com.test.bare', {}, '--system');
  install('com.test.runner', { requests: ['EXEC_CLI_TOOL', 'QUERY_CLI_TOOL'] }, '--system');
  const calls = `return Promise.all([() => cliManager.queryTools(), ...['', 'pick'].map((sub) => () => cliManager.execTool('ohos-show', sub, sub ? { level: 'low' } : {}, 't'))].map(getErrorCode))`;
  const getCodesAs = (name) => evaluateInSubprocess(calls, { env: { ABILITYKIT_AS: `com.test.${name}` } });
  assert.deepEqual(
    [getCodesAs('ordinary'), getCodesAs('bare'), getCodesAs('runner')],
    [
      [202, 202, 202],
      [201, 201, 201],
      [0, 0, 201],
    ],
  );
  ak(['grant', 'com.test.runner', 'com.test.PICK']);
  assert.deepEqual(getCodesAs('runner'), [0, 0, 0]);
});

it('sees a config that has changed', async () => {
  writeFiles(`${state}/tools`, { 'show.json': { ...config, version: '2.0.0' } });
  assert.equal((await cliManager.getToolInfoByName('ohos-show')).version, '2.0.0');
});

it('logs who ran what and how it ended, and never values or input', async () => {
  const [cmd, policy] = ['cat >/dev/null\nexit 4 # "}', '{"network":"none"}'];
  const { sessionId } = await cliManager.execCmd(cmd, { policy, env: { TOKEN: 'hunter2' }, background: true });
  await cliManager.sendMessage(sessionId, 'hunter3');
  await cliManager.closeStdin(sessionId);
  await cliManager.waitSession(sessionId);
  await assert.rejects(cliManager.execCmd('refused', { timeout: 9999 }));

  const text = await waitUntil(() =>
    ((log) => log.includes('refused') && log)(fs.readFileSync(`${state}/audit.jsonl`, 'utf8')),
  );
  const lines = text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const [start, end, refusal] = lines.slice(-3);
  assert.deepEqual(
    [start.event, start.session, start.pid, start.cmd, start.policy, start.env],
    ['start', sessionId, process.pid, cmd, policy, 'TOKEN'],
  );
  assert.deepEqual(
    [start.confinement.workDir, start.confinement.network, start.confinement.write.includes('/tmp')],
    ['/', 'none', false],
  );
  assert.deepEqual([end.event, end.session, end.exitCode], ['end', sessionId, 4]);
  assert.deepEqual([refusal.event, refusal.error.code], ['refusal', 401]);
  assert.ok(
    lines.some((line) => line.challenge === 'ticket') &&
      lines.some((line) => line.bundle === 'com.test.ordinary' && line.error.code === 202),
  );
  assert.doesNotMatch(text, /hunter/);
});

it('keeps the log within its size', async () => {
  for (let n = 0; n < 2500; n++) await cliManager.execCmd('x'.repeat(9000), { timeout: -1 }).catch(() => {});
  const logs = fs.readdirSync(state).filter((name) => name.startsWith('audit'));
  assert.deepEqual(logs, ['audit.jsonl', 'audit.jsonl.1']);
  for (const name of logs) assert.ok(fs.statSync(`${state}/${name}`).size <= 8 << 20);
});

it('skips a config whose schema is invalid, or that repeats a key', async () => {
  const twice = JSON.stringify({ ...config, name: 'ohos-twice' }).replace(
    '"requirePermissions"',
    '"requirePermissions":["com.test.GUARD"],$&',
  );
  writeFiles(`${state}/tools`, {
    'schema.json': { ...config, name: 'ohos-schema', inputSchema: { type: 'objekt' } },
    'twice.json': twice,
  });
  assert.deepEqual(
    (await cliManager.queryTools()).map(({ name }) => name),
    ['ohos-arkTSScript', 'ohos-show'],
  );
  await assert.rejects(cliManager.getToolInfoByName('ohos-twice'), {
    message: /\d configs were skipped, and `abilitykit doctor` says why/,
  });
  assert.match(
    ak(['doctor'], { check: false }).stdout,
    /schema\.json.*must be a JSON Schema[^]*twice\.json.*'requirePermissions' is given twice/,
  );
});
