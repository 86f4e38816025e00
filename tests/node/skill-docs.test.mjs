// SKILL.md as people write it, `check`, instruction-only skills and `match`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, it } from 'node:test';

import { createScript, writeSkillProject } from './support/apps.mjs';
import { ak, akJson, createTempDirectory, kit, writeFiles } from './support/fixture.mjs';

const { skillManager } = kit;
const formatCodeBlock = (text, tag = 'json') =>
  `\`\`\`${tag}\n${typeof text === 'string' ? text : JSON.stringify(text, null, 2)}\n\`\`\``;
const formatSkillMd = (name, description, body = '') =>
  `---\nname: ${name}\ndescription: ${description}\n---\n\n${body}\n`;
const formatCall = (name, args = '{"arg1":"a"}') =>
  `ohos-arkTSScript --skillName 'doc' --scriptPath 'scripts/Main.ets' --functionName '${name}' --args '${args}'`;
const ARGS = { type: 'object', properties: { arg1: { type: 'string' } }, required: ['arg1'] };
const RESULT = { oneOf: [{ properties: { type: { const: 'result' }, status: { const: 'success' } } }] };

function writeProjectWithDoc(text, more, source = createScript({ add: '', list: '' })) {
  return writeSkillProject('com.test.doc', { doc: source }, { files: { 'entry/skills/doc/SKILL.md': text, ...more } });
}

function installAndDescribe(body, more) {
  ak(['install', writeProjectWithDoc(formatSkillMd('doc', 'Notes', body), more)]);
  return skillManager.describe('doc');
}

describe('a SKILL.md', () => {
  const TRIGGERS = {
    'a label':
      '## 触发场景\n\n当用户要记事时调用。典型话术：\n\n- “记一下”\n- "不要调用闹钟，记下来"\n\n不调用的情况：\n\n- 设置闹钟',
    'a bold label': '## 触发场景\n- 记一下\n\n**不要调用的情况**\n1. 设置闹钟',
    'a heading': '## 能力边界\n* 记一下\n### 不调用的情况\n* 设置闹钟\n### 场景1：记事（add）\n* 其他',
    'a label run into the list': '## 触发场景\n- 记一下\n不调用的情况：\n- 设置闹钟',
    prose: '## 触发场景\n\n记一下。设置闹钟时不要调用本技能。',
  };
  for (const [form, body] of Object.entries(TRIGGERS)) {
    it(`gives triggers and exclusions from ${form}`, async () => {
      const { triggers, exclusions } = await installAndDescribe(body);
      assert.ok(
        triggers.some((trigger) => trigger.startsWith('记一下')) &&
          !triggers.some((trigger) => /设置闹钟|其他|情况/.test(trigger)),
        String(triggers),
      );
      assert.ok(exclusions.length === 1 && exclusions[0].startsWith('设置闹钟'), String(exclusions));
    });
  }

  it('keeps what a user says whole, and among the triggers', async () => {
    const { triggers, exclusions } =
      await installAndDescribe(`## 触发场景\n\n典型话术：“我喝了一杯水”、“今天喝了多少水？”、“喝水打卡”。\n
- 帮我记一下不包含运费的价格\n- 计算不包括税的总价\n- 不支持转账\n- 股票不属于本技能`);
    assert.deepEqual(triggers, [
      '我喝了一杯水',
      '今天喝了多少水？',
      '喝水打卡',
      '帮我记一下不包含运费的价格',
      '计算不包括税的总价',
    ]);
    assert.deepEqual(exclusions, ['不支持转账', '股票不属于本技能']);
  });

  const examples = formatCodeBlock(
    '// 成功\n{ "type": "result", "status": "success", "data": { "url": "http://a" } } // ok\n{ “type”: “result”, “status”: “success” }',
  );
  const whole = {
    type: 'object',
    properties: { skillName: { const: 'doc' }, functionName: { const: 'add' }, args: ARGS },
  };
  const FUNCTIONS = {
    'the guide': `### 场景1：记事（add）\n#### 执行参数\n${formatCodeBlock(`exec-cli(command: ${formatCall('add')})`, '')}\n${formatCodeBlock({ args: ARGS })}\n#### 执行返回值\n${examples}\n${formatCodeBlock(RESULT)}`,
    'bold labels and a bare call': `## 场景1: 记事 (add)\n\n**执行参数**\n\nexec-cli(command: ${formatCall('add')}\n)\n\n${formatCodeBlock(ARGS)}\n\n**执行返回值**\n\n${formatCodeBlock(RESULT)}`,
    'plain labels and inline code': `## 记事（add）\n\n执行参数：\`${formatCall('add')}\`\n\n${formatCodeBlock(`"args": ${JSON.stringify(ARGS)}`)}\n\n返回值：\n\n${formatCodeBlock(RESULT)}`,
    'no headings, and the whole command': `${formatCodeBlock(formatCall('add').replaceAll(' --', ' \\\n  --'), 'bash')}\n${formatCodeBlock(whole, '')}\n${formatCodeBlock(RESULT)}`,
    'exec with a string': `## Add (add)\n${formatCodeBlock(`exec(command: ${JSON.stringify(formatCall('add'))}, timeout_ms: 9000)`, '')}\n${formatCodeBlock({ args: ARGS })}\nReturns:\n${formatCodeBlock(RESULT)}`,
    'shared schemas': `## 参数\n${formatCodeBlock({ args: ARGS })}\n### 场景1：记事（add）\n${formatCodeBlock(formatCall('add'), '')}\n${formatCodeBlock(formatCall('add', '{"arg1":"b"}'), '')}\n## 返回值\n${formatCodeBlock(RESULT)}`,
    'a linked file': 'See [the reference](references/add.md).',
  };
  for (const [form, body] of Object.entries(FUNCTIONS)) {
    it(`gives the call and its schemas from ${form}`, async () => {
      const more = form === 'a linked file' ? { 'entry/skills/doc/references/add.md': FUNCTIONS['the guide'] } : {};
      const [{ summary: _, ...found }, ...others] = (await installAndDescribe(body, more)).functions;
      assert.deepEqual(
        [found, others],
        [{ name: 'add', command: formatCall('add'), argsSchema: ARGS, resultSchema: RESULT }, []],
      );
      assert.deepEqual(akJson(['check', writeProjectWithDoc(formatSkillMd('doc', 'Notes', body), more)]), []);
    });
  }

  it('keeps each function to its own schema, and its arguments as text', async () => {
    const args = `{\n  "arg1": "it's $(id)"\n}`;
    const { functions } = await installAndDescribe(
      `### 场景1：记事（add）\n${formatCodeBlock(formatCall('add', args), '')}\n${formatCodeBlock({ args: ARGS })}\n### 场景2：列表（list）\n${formatCodeBlock(formatCall('list', '{}'), '')}`,
    );
    assert.deepEqual(
      functions.map(({ name, argsSchema }) => [name, argsSchema]),
      [
        ['add', ARGS],
        ['list', undefined],
      ],
    );
    const { result } = await kit.cliManager.execCmd(
      functions[0].command.replace('ohos-arkTSScript', `sh -c 'printf %s "$8"' -`),
    );
    assert.equal(result.outputText, args);
  });

  it('shares a schema only where it says so, and only the part named', async () => {
    const first = `### 场景1：记事（add）\n${formatCodeBlock(formatCall('add'), '')}\n${formatCodeBlock({ args: ARGS })}\n#### 返回值\n${formatCodeBlock(RESULT)}\n### 场景2：清空（clear）\n${formatCodeBlock(formatCall('clear'), '')}`;
    const cases = [
      ['账单与首页显示一致。相同的记录会合并。', undefined, undefined],
      ['界面与场景1一致。', undefined, undefined],
      ['参数与场景1相同，返回值不同。', ARGS, undefined],
      ['#### 执行返回值\n同场景1。', undefined, RESULT],
      ['Arguments and result: same as add.', ARGS, RESULT],
      ['参数同上。', undefined, undefined],
    ];
    for (const [text, ...expected] of cases) {
      const { argsSchema, resultSchema } = (
        await installAndDescribe(
          `${first}\n### 场景3：列表（list）\n${formatCodeBlock(formatCall('list'), '')}\n${text}`,
        )
      ).functions[2];
      assert.deepEqual([argsSchema, resultSchema], expected, text);
    }
    const { functions } = await installAndDescribe(
      `${FUNCTIONS['the guide']}\n### 场景2：列表（list）\n${formatCodeBlock(formatCall('list'), '')}\n返回值：同上`,
    );
    assert.deepEqual([functions[1].argsSchema, functions[1].resultSchema], [undefined, RESULT]);
  });

  it('stops copying a schema that many functions share', () => {
    const calls = Array.from({ length: 500 }, (_, n) => formatCall(`f${n}`)).join('\n\n');
    const text = formatSkillMd(
      'doc',
      'Notes',
      `${calls}\n\n${formatCodeBlock(JSON.stringify({ type: 'object', enum: Array.from({ length: 100_000 }, () => 0) }))}`,
    );
    assert.match(akJson(['install', writeProjectWithDoc(text)]).diagnostics[0].message, /schemas pass 1048576 bytes/);
  });

  it('loads however its front matter is written', async () => {
    const long = '雨'.repeat(900);
    const forms = [
      [formatSkillMd('doc', "Use when: it's raining"), "Use when: it's raining", ['warning']],
      [
        `\ufeff\n---\nname: "doc" # mine\nother: [1]\ndescription: >-\n  One:\n  two\n...\nbody\n---\nmore`.replaceAll(
          '\n',
          '\r\n',
        ),
        'One: two',
        [],
      ],
      [formatSkillMd('doc', long), long, []],
      [formatSkillMd('doc', '"记账 #1" # a comment'), '记账 #1', []],
      ...['[记账] 记录支出', '"记账" 助手，记录支出', '播放音乐 #1 歌单', '*记账*', '"记账'].map((text) => [
        formatSkillMd('doc', text),
        text,
        ['warning'],
      ]),
    ];
    for (const [text, description, severities] of forms) {
      assert.deepEqual(
        akJson(['install', writeProjectWithDoc(text)]).diagnostics.map(({ severity }) => severity),
        severities,
      );
      assert.equal((await skillManager.describe('doc')).description, description);
    }
  });
});

describe('check', () => {
  const formatDocumentedSkill = (args, result = { type: 'result', status: 'success' }) =>
    formatSkillMd(
      'doc',
      'Notes',
      `## Add (add)\n${formatCodeBlock(formatCall('add', args), '')}\n${formatCodeBlock({ args: ARGS })}\n### Result\n${formatCodeBlock(result)}\n${formatCodeBlock(RESULT)}`,
    );
  const good = formatDocumentedSkill();
  const manifest = (profile) => ({
    'entry/src/main/module.json5': {
      module: {
        name: 'entry',
        skillProfiles: [{ name: 'doc', srcEntries: ['../../skills/doc/scripts/Main.ets'], ...profile }],
      },
    },
  });
  const INVALID_PROJECTS = {
    'a front-matter name that differs': [
      [good.replace('name: doc', 'name: other')],
      /SKILL\.md:2:1: error: .*"other".*"doc"/,
    ],
    'a profile name that differs': [
      [good, manifest({ name: 'other' })],
      /module\.json5:6:\d+: error: .*directory name/,
    ],
    'a call of another skill': [
      [good.replace("--skillName 'doc'", "--skillName 'other'")],
      /SKILL\.md:8:1: error: .*--skillName/,
    ],
    'a wrong srcEntries path': [
      [good, manifest({ srcEntries: ['./skills/doc/scripts/Main.ets'] })],
      /module\.json5:8:\d+: error: .*begin \.\.\/\.\.\/skills\/doc/,
    ],
    'a function that the class lacks': [
      [good, {}, createScript({ append: '' })],
      /SKILL\.md:8:1: error: .*no method add; it has append/,
    ],
    'a wrong first parameter': [
      [good, {}, 'export default class {\n  async add(text: string) {}\n}'],
      /Main\.ets:2:3: error: .*first parameter/,
    ],
    'arguments that fail their schema': [
      [formatDocumentedSkill('{"arg1":1}')],
      /SKILL\.md:8:1: error: .*--args.*\/arg1/,
    ],
    'a result that fails its schema': [
      [formatDocumentedSkill(undefined, { status: 'odd' })],
      /SKILL\.md:\d+:1: error: the example result/,
    ],
    'a missing kit': [
      [good, {}, createScript({ add: 'sensor.on()' }, "import { sensor } from '@kit.SensorServiceKit';")],
      /Main\.ets:2:\d+: warning: sensor of @kit\.SensorServiceKit.*--mock/,
    ],
    'a missing locale': [
      [good, {}, createScript({ add: "new Date().toLocaleString('de-DE')" })],
      /Main\.ets:\d+:\d+: warning: de-DE.*801/,
    ],
    'unclosed front matter': [['---\nname: doc\n'], /SKILL\.md:1:\d: error: .*never closed/],
    'an invisible space': [['---\nname:\u00a0doc\ndescription: x\n---'], /SKILL\.md:\d:\d: error: .*U\+00A0/],
    'a full-width colon': [['---\nname：doc\ndescription: x\n---'], /SKILL\.md:\d:\d: error: .*：/],
  };
  for (const [defect, [parts, message]] of Object.entries(INVALID_PROJECTS)) {
    it(`catches ${defect}`, () => {
      const { stdout, status } = ak(['check', writeProjectWithDoc(...parts)], { check: false });
      assert.match(stdout, message);
      assert.equal(status, message.source.includes('error') ? 1 : 0);
    });
  }
});

describe('a directory of instruction-only skills', () => {
  it('follows links, ends at a loop, and loads the valid skills', async () => {
    const elsewhere = writeFiles(createTempDirectory(), {
      'linked/SKILL.md': formatSkillMd('linked', 'From elsewhere'),
    });
    const directory = writeFiles(`${createTempDirectory()}/skills`, {
      'good/SKILL.md': formatSkillMd('good', 'Sound', 'Do this.'),
      'open/SKILL.md': '---\nname: open',
      'odd/SKILL.md': formatSkillMd('even', 'x'),
    });
    for (const [name, target] of [
      ['linked', `${elsewhere}/linked`],
      ['again', 'good'],
      ['loop', '.'],
      ['self', 'self'],
    ])
      fs.symlinkSync(target, `${directory}/${name}`);
    const { skills, diagnostics, bundleName } = akJson(['install', directory]);
    assert.deepEqual(
      [skills, diagnostics.map(({ file }) => file)],
      [
        ['good', 'linked', 'even'],
        ['odd/SKILL.md', 'open/SKILL.md'],
      ],
    );
    const { skillPath, skillType } = (await skillManager.getSkillInfos(bundleName, 0))[1];
    assert.deepEqual(
      [skillType, fs.lstatSync(`${skillPath}/SKILL.md`).isFile(), (await skillManager.describe('good')).body],
      [1, true, 'Do this.'],
    );
    await assert.rejects(skillManager.execute({ skillName: 'good', functionName: 'f' }), { code: 801 });
  });

  it('does not replace another directory of the same name', () => {
    const names = [1, 2].map(
      () =>
        akJson(['install', writeFiles(`${createTempDirectory()}/tools`, { 'one/SKILL.md': formatSkillMd('one', 'x') })])
          .bundleName,
    );
    assert.deepEqual(names, ['skills.tools', 'skills.tools-2']);
  });
});

describe('match', () => {
  const findBestSkill = async (text) => (await skillManager.match(text, { limit: 1 }))[0]?.skillName;

  it('names a function only on evidence', async () => {
    await installAndDescribe(
      `## 触发场景\n- 备忘\n### 场景1：添加（add）\n${formatCodeBlock(formatCall('add'), '')}\n### 场景2：列出（list）\n${formatCodeBlock(formatCall('list'), '')}`,
    );
    const findMatchedFunction = async (text) =>
      (await skillManager.match(text)).find(({ skillName }) => skillName === 'doc').functionName;
    assert.deepEqual([await findMatchedFunction('备忘'), await findMatchedFunction('列出备忘')], [undefined, 'list']);
  });

  it('ranks by description and triggers, in English and Chinese, and heeds exclusions', async () => {
    const triggers = (yes, no) => `## 触发场景\n- ${yes}\n\n不调用的情况：\n- ${no}`;
    const skills = {
      translator: ['Translates documents between languages', ''],
      'flight-search': ['Finds and books airline tickets', ''],
      player: ['播放音乐和歌曲，管理歌曲列表', triggers('放一首歌曲', '“下载这首歌曲”（由商店处理）')],
      store: ['应用商店，可以购买和下载应用、主题、电子书、歌曲等各种各样的内容', triggers('安装应用', '卸载')],
    };
    const directory = writeFiles(
      createTempDirectory(),
      Object.fromEntries(
        Object.entries(skills).map(([name, parts]) => [`${name}/SKILL.md`, formatSkillMd(name, ...parts)]),
      ),
    );
    ak(['install', directory]);
    const sentences = [
      'I need a TRANSLATION of this',
      'booking a flight',
      '我想听音乐',
      '来一首歌曲',
      '下载这首歌曲',
      '*?"; xyzzy',
    ];
    assert.deepEqual(await Promise.all(sentences.map(findBestSkill)), [
      'translator',
      'flight-search',
      'player',
      'player',
      'store',
      undefined,
    ]);

    const getPlayerScore = async () =>
      (await skillManager.match('下载这首歌曲')).find(({ skillName }) => skillName === 'player').score;
    const excluded = await getPlayerScore();
    ak([
      'install',
      writeFiles(directory, {
        'player/SKILL.md': formatSkillMd('player', skills.player[0], triggers('放一首歌曲', '其他')),
      }),
    ]);
    assert.ok(excluded < (await getPlayerScore()) / 2);
    await assert.rejects(skillManager.match('x', { limit: 0 }), { code: 401 });
  });
});

describe("a function's own section", () => {
  const findMatchedFunction = async (text) =>
    (await skillManager.match(text)).find(({ skillName }) => skillName === 'doc')?.functionName;

  it('gives its summary, wherever its first example or its parts stand', async () => {
    const { functions } = await installAndDescribe(
      `## 用法\n${formatCodeBlock(formatCall('add'))}\n### 场景1：记事（add）\n${formatCodeBlock(formatCall('add'))}\n### 场景2：列出（list）\n## 执行参数\n${formatCodeBlock(formatCall('list'))}\n${formatCodeBlock(ARGS)}`,
    );
    assert.deepEqual(
      functions.map(({ summary, argsSchema }) => [summary, argsSchema]),
      [
        ['场景1：记事（add）', undefined],
        ['场景2：列出（list）', ARGS],
      ],
    );
  });

  it('adds the utterances that it quotes, and the triggers that name it', async () => {
    await installAndDescribe(
      `## 触发场景\n- “翻翻旧账” → list\n## 场景1：甲（add）\n典型话术：“存下这个点子”。\n${formatCodeBlock(formatCall('add'))}\n## 场景2：乙（list）\n${formatCodeBlock(formatCall('list'))}`,
    );
    assert.deepEqual(
      [await findMatchedFunction('存下这个点子'), await findMatchedFunction('翻翻旧账')],
      ['add', 'list'],
    );
  });
});

it('takes what a skill says it does not do for an exclusion', async () => {
  const { triggers, exclusions } = await installAndDescribe(
    '## 能力边界\n\n记事时调用。\n角色操作不属于这些方法。\n\n- 不直接修改日历。',
  );
  assert.deepEqual([triggers, exclusions], [['记事时调用。'], ['角色操作不属于这些方法。', '不直接修改日历。']]);
});

it('reads a prohibition with its case in the middle', async () => {
  const prohibitions = ['不要在用户询问电量时调用。', '不要用于询问电量。', '请勿在询问电量时使用。'];
  assert.deepEqual((await installAndDescribe(`## 触发场景\n\n${prohibitions.join('\n\n')}`)).exclusions, prohibitions);
});

it('does not take an annotation in a heading for a function', async () => {
  const { triggers, functions } = await installAndDescribe(
    `## 触发场景（Triggers）\n- 记一下\n## 记事（add）\n${formatCodeBlock(formatCall('add'))}\n#### 执行返回值（JSON）\n${formatCodeBlock(RESULT)}`,
  );
  assert.deepEqual([triggers, functions[0].resultSchema], [['记一下'], RESULT]);
});

it('warns of typos that would have no effect, or a wrong one', () => {
  const schema = {
    type: 'object',
    properties: { key: { type: 'string' }, value: { type: 'string' } },
    required: ['value'],
  };
  const directory = writeProjectWithDoc(
    formatSkillMd('doc', 'Notes', `${formatCodeBlock(formatCall('add', '{"value":"v"}'))}\n${formatCodeBlock(schema)}`),
  );
  const manifest = `${directory}/entry/src/main/module.json5`;
  const typos =
    '"requestPermission": [], "requestPermissions": [], "requestPermissions": [{ "name": "ohos.permission.INTERNT" }]';
  fs.writeFileSync(manifest, fs.readFileSync(manifest, 'utf8').replace('"requestPermissions": []', typos));
  const found = ak(['check', directory]).stdout;
  for (const warning of [
    /'requestPermissions' is given twice/,
    /mean 'ohos\.permission\.INTERNET'/,
    /mean 'requestPermissions'/,
    /leaves out 'key' shifts/,
    /0 errors, 4 warnings/,
  ])
    assert.match(found, warning);
});

it('knows other ways to head exclusions, and a row that is crossed out', async () => {
  for (const heading of ['### 非触发场景', '## 不应该使用的场景', '## Non-triggers']) {
    const { triggers, exclusions } = await installAndDescribe(
      `## 触发场景\n\n| 用户说 | 调用 |\n|---|---|\n| 放歌 | ✅ |\n| 放电影 | ❌ |\n\n${heading}\n\n- 查天气`,
    );
    assert.deepEqual([triggers, exclusions], [['放歌 ✅'], ['放电影 ❌', '查天气']], heading);
  }
  assert.deepEqual((await installAndDescribe('## 触发场景\n\n### 清理不使用的应用\n\n- 卸载')).triggers, ['卸载']);
});

it('reads flags that have no value', async () => {
  const line = `ohos-arkTSScript --json --skillName 'switches' --functionName 'f' --strict --args '{"arg1":"x"}' --verbose`;
  const files = {
    'entry/skills/switches/SKILL.md': `---\nname: switches\ndescription: A test skill\n---\n\`\`\`\n${line}\n\`\`\``,
  };
  ak(['install', writeSkillProject('com.test.switches', { switches: createScript({ f: '' }) }, { files })]);
  assert.equal((await kit.skillManager.describe('switches')).functions[0].command, line);
});

it('finds an instruction-only skill that only a link leads to', () => {
  const directory = writeFiles(createTempDirectory(), {
    'node_modules/pkg/packaged/SKILL.md': '---\nname: packaged\ndescription: A test skill\n---',
  });
  fs.symlinkSync('node_modules/pkg/packaged', `${directory}/packaged`);
  assert.deepEqual(akJson(['install', directory]).skills, ['packaged']);
});

it('names the cause when SKILL.md has a NUL or a reference is not UTF-8, and reads an upper-case extension', async () => {
  const runCheck = (...args) => ak(['check', writeProjectWithDoc(...args)], { check: false }).stdout;
  assert.match(runCheck(formatSkillMd('doc', 'Notes', 'a\0b')), /SKILL\.md:1:1: error: .*contains a NUL/);
  const references = {
    'entry/skills/doc/references/ADD.MD': formatCodeBlock(formatCall('add')),
    'entry/skills/doc/references/gbk.md': Buffer.from([0xd6, 0xd0]),
  };
  assert.match(runCheck(formatSkillMd('doc', 'Notes'), references), /gbk\.md:1:1: warning: .*not UTF-8/);
  assert.equal((await installAndDescribe('', references)).functions[0].name, 'add');
});
