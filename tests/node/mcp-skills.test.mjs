// Skills over MCP, through the official SDK's client: tool schemas, arguments, files and the Skills extension.
import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import fs from 'node:fs';
import { after, describe, it } from 'node:test';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ResultSchema } from '@modelcontextprotocol/sdk/types.js';

import { createScript, writeSkillProject } from './support/apps.mjs';
import { ak, akJson, createTempDirectory, home, kit, run, writeFiles } from './support/fixture.mjs';

const project = createTempDirectory('project', home);
const client = new Client({ name: 'test', version: '1' });
await client.connect(
  new StdioClientTransport({ command: 'abilitykit', args: ['mcp', '--dir', project], env: process.env }),
);
after(() => client.close());

async function callTool(name, args) {
  const { content, isError } = await client.callTool({ name, arguments: args });
  return `${isError ? '!' : ''}${content[0].text}`;
}
const sendRequest = (method, params) => client.request({ method, params }, ResultSchema);
const formatSkill = (name, more = '', body = 'Body') =>
  `---\nname: ${name}\ndescription: About ${name}\n${more}---\n${body}\n`;

/** A skill with a function for each key of `schemas`, which returns its `argv`. */
function writeEchoSkill(name, schemas, frontMatter) {
  const sections = Object.entries(schemas).map(
    ([functionName, args]) =>
      `## Echo (${functionName})\n\`\`\`\nohos-arkTSScript --skillName ${name} --functionName ${functionName}\n\`\`\`\n\`\`\`json\n${JSON.stringify({ args })}\n\`\`\``,
  );
  const script = createScript(Object.fromEntries(Object.keys(schemas).map((key) => [key, 'return argv'])));
  const files = {
    [`entry/skills/${name}/SKILL.md`]: formatSkill(name, frontMatter, sections.join('\n')),
    [`entry/skills/${name}/references/notes.md`]: 'Notes',
  };
  return writeSkillProject(`com.test.${name}`, { [name]: script }, { files });
}

const TEXT = { type: 'string' };
const createObjectSchema = (properties, more) => ({ type: 'object', properties, ...more });

it('has a tool with an ASCII name for a function whose name is Chinese', async () => {
  ak(['install', writeEchoSkill('chinese', { 查询: createObjectSchema({ arg1: TEXT }) })]);
  const { tools } = await client.listTools();
  const { name } = tools.find((tool) => tool.name.startsWith('chinese__'));
  assert.match(name, /^\w+$/);
  assert.match(await callTool(name, { arg1: 'text' }), /\["text"\]/);
  ak(['uninstall', 'com.test.chinese']);
});

describe('schemas', () => {
  const REQUIRED = createObjectSchema({ arg1: TEXT }, { required: ['arg1'] });
  const OPTIONAL = createObjectSchema({ arg1: TEXT });
  /** What the author wrote, and the tool's schema. */
  const INVALID = {
    requiredBoolean: [{ ...OPTIONAL, required: true }, OPTIONAL],
    requiredString: [{ ...OPTIONAL, required: 'arg1' }, REQUIRED],
    requiredTwice: [{ ...OPTIONAL, required: ['arg1', 'arg1'] }, REQUIRED],
    requiredInProperty: [{ arg1: { type: 'string', required: true } }, REQUIRED],
    shorthand: [createObjectSchema({ arg1: 'string' }), OPTIONAL],
    typeName: [createObjectSchema({ arg1: { type: 'String' } }), OPTIONAL],
    unknownType: [
      createObjectSchema({ arg1: { type: 'date' }, arg2: null }),
      createObjectSchema({ arg1: {}, arg2: {} }),
    ],
    badKeywords: [createObjectSchema({ arg1: { ...TEXT, minLength: '1', enum: 'a' } }), OPTIONAL],
    badPattern: [createObjectSchema({ arg1: { ...TEXT, pattern: '(' } }), OPTIONAL],
    danglingReference: [createObjectSchema({ arg1: { ...TEXT, $ref: '#/$defs/absent' } }), OPTIONAL],
  };
  const VALID = {
    booleanProperty: [createObjectSchema({ arg1: true }), createObjectSchema({ arg1: {} })],
    olderDraft: [{ $schema: 'http://json-schema.org/draft-07/schema#', ...OPTIONAL }, OPTIONAL],
    rootOneOf: [
      { type: 'object', oneOf: [REQUIRED, { properties: { arg2: TEXT }, required: ['arg2'] }] },
      createObjectSchema({ arg1: TEXT, arg2: TEXT }),
    ],
    wrappedReference: [
      { type: 'array', items: { $ref: '#/$defs/item' }, $defs: { item: TEXT } },
      createObjectSchema({
        args: { type: 'array', items: { $ref: '#/properties/args/$defs/item' }, $defs: { item: TEXT } },
      }),
    ],
  };

  it('reports each invalid one at install, and lists a portable one for every function', async () => {
    const cases = Object.entries({ ...INVALID, ...VALID });
    const directory = writeEchoSkill('odd', Object.fromEntries(cases.map(([name, [written]]) => [name, written])));
    const { diagnostics } = akJson(['install', directory]);
    assert.deepEqual(
      diagnostics.map(
        ({ message }) => /^the argument schema of (\w+) is invalid, so a repaired/.exec(message)?.[1] ?? message,
      ),
      Object.keys(INVALID),
    );
    const { tools } = await client.listTools();
    for (const [name, [, expected]] of cases)
      assert.deepEqual(tools.find((tool) => tool.name === `odd__${name}`).inputSchema, expected, name);
    assert.deepEqual((await kit.skillManager.describe('odd')).functions[1].argsSchema, REQUIRED);

    assert.equal(await callTool('odd__rootOneOf', { arg2: 'b' }), '{"value":["","b"]}');
    assert.match(await callTool('odd__rootOneOf', { arg1: 'a', arg2: 'b' }), /^!Error 401: .*oneOf/);
    assert.equal(await callTool('odd__wrappedReference', { args: ['a', 'b'] }), '{"value":["a","b"]}');
    assert.match(await callTool('odd__wrappedReference', { args: [{}] }), /^!Error 401: .*at \/0/);
  });

  it('drops one that cannot be repaired, and survives one that refers to itself', async () => {
    const properties = Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`arg${n + 1}`, { type: 'date' }]));
    const directory = writeEchoSkill('broken', {
      many: createObjectSchema(properties),
      cycle: { ...OPTIONAL, allOf: [{ $ref: '#' }] },
    });
    assert.match(ak(['install', directory]).stderr, /SKILL\.md:\d+:1: error: the argument schema of many is invalid/);
    assert.equal(await callTool('broken__many', { args: ['a'] }), '{"value":["a"]}');
    assert.equal(await callTool('broken__cycle', { arg1: 'a' }), '{"value":["a"]}');
  });
});

describe('arguments', () => {
  const SCHEMAS = {
    numbered: createObjectSchema(
      { arg1: TEXT, arg2: { enum: ['dry-run', 'apply'] }, arg3: { type: 'integer' } },
      { required: ['arg1'] },
    ),
    named: createObjectSchema({ unit: TEXT, city: TEXT, days: TEXT }),
    open: createObjectSchema({ m: TEXT, n: TEXT }, { additionalProperties: true }),
    none: createObjectSchema({}),
  };
  const directory = writeEchoSkill('echo', SCHEMAS);
  ak(['install', directory]);

  const CALLS = [
    ['numbered', { arg1: 'a', arg3: 3 }, ['a', '', '3']],
    ['numbered', { arg1: 7, arg2: '', arg3: '3' }, ['7', '', '3']],
    ['numbered', { arg1: 'a', arg2: null }, ['a']],
    ['numbered', { arg1: 'a', arg2: 'other' }, /at \/arg2, "other" is not one of/],
    ['numbered', { arg1: 'a', arg3: 1.5 }, /at \/arg3, 1\.5 is not of type "integer"/],
    ['numbered', { arg1: 'a', comment: 'apply' }, /"comment" is not an argument.*arg1, arg2, arg3/],
    ['numbered', { arg1: null }, /arg1 is required/],
    ['named', { unit: 'C', days: '2', city: 'Oslo' }, ['Oslo', '2', 'C']],
    ['named', { city: 'Oslo', unit: 'C' }, ['Oslo', '', 'C']],
    ['named', { country: 'NO', unit: 'C' }, /"country" is not an argument/],
    ['open', { a: 'extra', m: 'first' }, ['first', '', 'extra']],
    ['open', { arg1: 'x', m: 'first' }, /"arg1" is not an argument/],
    ['none', {}, []],
    ['none', { a: 1 }, /which takes none/],
  ];
  for (const [functionName, args, expected] of CALLS) {
    it(`${functionName} with ${JSON.stringify(args)}`, async () => {
      const results = [
        await callTool(`echo__${functionName}`, args),
        await callTool('call_skill', { skillName: 'echo', functionName, args }),
        await callTool('call_skill', { skillName: 'echo', functionName, args: JSON.stringify(args) }),
      ];
      for (const result of results) {
        if (Array.isArray(expected)) assert.equal(result, JSON.stringify({ value: expected }));
        else assert.match(result, RegExp(`^!Error 401: .*${expected.source}`));
      }
    });
  }

  it('check warns when the documented order is not the one that the script gets', () => {
    const warnings = ak(['check', directory], { check: false }).stdout.match(/warning: the script gets .*/g);
    assert.equal(warnings.length, 1);
    assert.match(warnings[0], /order \(city, days, unit\), but the schema lists \(unit, city, days\)/);
  });
});

describe('Agent Skills', () => {
  const STEPS = Array.from({ length: 2000 }, (_, index) => `Step ${index}: check the value`).join('\n');
  const REPORT_FILES = {
    'SKILL.md': formatSkill('report', 'compatibility: Requires jq\nmetadata:\n  version: "1.0"\n', STEPS),
    'assets/logo.png': Buffer.from([0x89, 0, 0xff]),
    'references/格式 #1.md': '\ufeffreference\r\n',
    'scripts/build.sh': '#!/bin/sh\necho built\n',
  };
  const pack = writeFiles(`${createTempDirectory('skills', home)}/pack`, {
    'manual/SKILL.md': formatSkill('manual', 'disable-model-invocation: true\n'),
    'lenient/SKILL.md': formatSkill('lenient', 'argument-hint: [a] [b]\n'),
    'report/.env': 'secret',
    'outside.txt': 'secret',
  });
  writeFiles(`${pack}/report`, REPORT_FILES);
  fs.symlinkSync('../outside.txt', `${pack}/report/escape`);
  run('mkfifo', [`${pack}/report/fifo`]);
  ak(['install', pack, '--link']);
  const ROOT_URI = 'skill://skills.pack/report';

  it('gives the whole instructions, the compatibility and the files, and runs a script', async () => {
    const text = await callTool('describe_skill', { skillName: 'report' });
    assert.ok(text.endsWith(STEPS));
    assert.match(text, /^Compatibility: Requires jq$/m);
    assert.match(text, /^Files: assets\/logo\.png, references\/格式 #1\.md, scripts\/build\.sh$/m);
    const [, directory] = /^Skill directory: (.+)$/m.exec(text);
    const command = `${directory}/scripts/build.sh && cat ${directory}/references/*`;
    assert.match(await callTool('run_command', { command }), /^Exit code 0\n[^]*built\n.?reference/);
    assert.equal(await callTool('describe_skill', { skillName: 'echo', file: 'references/notes.md' }), 'Notes');
  });

  it('offers no skill that has disable-model-invocation', async () => {
    ak(['install', writeEchoSkill('release', { publish: createObjectSchema({}) }, 'disable-model-invocation: true\n')]);
    const offers = [
      await callTool('find_skills', {}),
      await callTool('find_skills', { query: 'about manual release' }),
      JSON.stringify((await client.listTools()).tools.map(({ name }) => name)),
      JSON.stringify(await client.listResources()),
    ];
    for (const text of offers) assert.doesNotMatch(text, /manual|release/);
    assert.match(await callTool('describe_skill', { skillName: 'manual' }), /^!Error 201: only the user/);
    assert.match(
      await callTool('call_skill', { skillName: 'release', functionName: 'publish' }),
      /^!Error 201: only the user/,
    );
    assert.equal((await kit.skillManager.execute({ skillName: 'release', functionName: 'publish' })).code, 0);
  });

  it('serves each file with the digest that the Skills extension lists', async () => {
    assert.deepEqual(client.getServerCapabilities().extensions['io.modelcontextprotocol/skills'], {
      directoryRead: true,
    });
    const { skills } = await sendRequest('skills/list');
    const entry = skills.find(({ uri }) => uri === `${ROOT_URI}/SKILL.md`);
    assert.deepEqual(entry.frontmatter, {
      name: 'report',
      description: 'About report',
      compatibility: 'Requires jq',
      metadata: { version: '1.0' },
    });
    assert.deepEqual((await sendRequest('skills/get', { uri: entry.uri })).skill, entry);
    const files = Object.entries(REPORT_FILES).map(([path, content]) => ({
      uri: `${ROOT_URI}/${path.split('/').map(encodeURIComponent).join('/')}`,
      digest: `sha256:${hash('sha256', content)}`,
      size: Buffer.byteLength(content),
    }));
    assert.deepEqual(entry.resources, files);
    for (const { uri, digest } of files) {
      const [{ text, blob }] = (await client.readResource({ uri })).contents;
      assert.equal(`sha256:${hash('sha256', text ?? Buffer.from(blob, 'base64'))}`, digest);
    }
    const { resources } = await sendRequest('resources/directory/read', { uri: ROOT_URI });
    assert.deepEqual(
      resources.map(({ name, mimeType }) => `${name} ${mimeType}`),
      ['report text/markdown', 'assets inode/directory', 'references inode/directory', 'scripts inode/directory'],
    );
    assert.ok(skills.some(({ uri }) => uri === 'skill://com.test.echo/entry/echo/SKILL.md'));
    assert.ok(skills.some(({ frontmatter }) => frontmatter['disable-model-invocation']));
  });

  it('serves nothing outside a skill, and no skill that is invalid or that commands can change', async () => {
    const refusals = {
      escape: /outside/,
      '%2e%2e/outside.txt': /outside/,
      '.env': /hidden/,
      fifo: /not a regular file/,
    };
    for (const [path, cause] of Object.entries(refusals)) {
      await assert.rejects(client.readResource({ uri: `${ROOT_URI}/${path}` }), cause);
      assert.match(await callTool('describe_skill', { skillName: 'report', file: decodeURIComponent(path) }), cause);
    }
    assert.match(
      await callTool('describe_skill', { skillName: 'report', file: `${pack}/outside.txt` }),
      /outside the skill/,
    );
    const { bundleName } = akJson([
      'install',
      writeFiles(project, { 'local/SKILL.md': formatSkill('local') }),
      '--link',
    ]);
    const causes = {
      [`skill://${bundleName}/local/SKILL.md`]: /commands can write/,
      'skill://skills.pack/lenient/SKILL.md': /does not conform/,
      'skill://skills.pack/absent/SKILL.md': /no skill has this URI/,
      [`${ROOT_URI}/scripts/SKILL.md`]: /file of another skill/,
    };
    for (const [uri, message] of Object.entries(causes))
      await assert.rejects(sendRequest('skills/get', { uri }), { code: -32602, message });
  });

  it('lists many skills in pages', async () => {
    const names = Array.from({ length: 120 }, (_, index) => `many${index}`);
    ak([
      'install',
      writeFiles(
        createTempDirectory(),
        Object.fromEntries(names.map((name) => [`${name}/SKILL.md`, formatSkill(name)])),
      ),
    ]);
    const first = await sendRequest('skills/list');
    const second = await sendRequest('skills/list', { cursor: first.nextCursor });
    const listed = [...first.skills, ...second.skills].map(({ frontmatter }) => frontmatter.name);
    assert.deepEqual(listed.filter((name) => name.startsWith('many')).toSorted(), names.toSorted());
    assert.deepEqual([typeof first.nextCursor, second.nextCursor], ['string', undefined]);
  });
});
