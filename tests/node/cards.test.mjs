// Cards, projects and the store.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { createApiCard, createCard, install, writeProject } from './support/apps.mjs';
import {
  ak,
  akJson,
  createStateDirectory,
  getBrokerPid,
  createTempDirectory,
  waitUntil,
  kit,
  createSeededRandom,
  start,
  startNode,
  state,
  writeFiles,
} from './support/fixture.mjs';

const { agentManager } = kit;
const listCardVersions = async (bundle) =>
  Object.fromEntries(
    (await agentManager.getAgentCardsByBundleName(bundle)).map((card) => [card.agentId, card.version]),
  );

describe('a card', () => {
  const bundle = install('com.test.cards').bundleName;

  it('reads back as it was written, with its type', async () => {
    const written = {
      extra: { z: 1, a: [0.1] },
      ...createApiCard(bundle, 'written', { provider: null, documentationUrl: undefined }),
    };
    written.skills = ['z', 'a'].map((id) => ({ ...written.skills[0], id }));
    await agentManager.registerAgentCard(written);
    const { provider: _, ...expected } = written;
    assert.equal(
      JSON.stringify(await agentManager.getAgentCardByAgentId(bundle, 'written')),
      JSON.stringify({ ...expected, type: 0 }),
    );
  });

  it('is refused by the name of its invalid field', () => {
    const skill = createCard('x').skills[0];
    const diagnostics = {
      skills: { skills: undefined },
      name: { name: '中'.repeat(22) },
      type: { type: 'APP' },
      extension: { extension: '{' },
      'provider.url': { provider: { organization: 'x' } },
      'skills.0.tags': { skills: [{ ...skill, tags: [] }] },
      'defaultInputModes.1': { defaultInputModes: ['text', ''] },
    };
    for (const [field, diagnostic] of Object.entries(diagnostics)) {
      assert.throws(() => agentManager.registerAgentCard(createApiCard(bundle, 'bad', diagnostic)), {
        code: 401,
        message: new RegExp(`'${field}'`),
      });
    }
  });

  it('is updated by SemVer precedence', async () => {
    await agentManager.registerAgentCard(createApiCard(bundle, 'versions', { version: '1.9.0' }));
    const steps = [
      ['1.10.0', 0],
      ['2.0.0-rc.10', 0],
      ['2.0.0-rc.2', 35600004],
      ['2.1', 35600005],
      ['2.0.0+b', 0],
      ['2.0.0+a', 0],
      ['2.0.0-01', 35600005],
    ];
    for (const [version, code] of [
      ...steps,
      ['99999999999999999999999.0.0', 0],
      ['99999999999999999999998.9.0', 35600004],
    ]) {
      assert.equal(
        await agentManager.updateAgentCard(createApiCard(bundle, 'versions', { version })).then(
          () => 0,
          (error) => error.code,
        ),
        code,
        version,
      );
    }
  });

  it("merges with its package's at each update", async () => {
    const name = 'com.test.merge';
    const cards = (versions) => Object.entries(versions).map(([id, version]) => createCard(id, { version }));
    install(name, {
      cards: cards({
        higher: '1.0.0',
        lower: '2.0.0',
        tie: '1.0.0',
        dropped: '1.0.0',
        adopted: '1.0.0',
        deleted: '1.0.0',
      }),
    });
    for (const id of ['tie', 'adopted'])
      await agentManager.updateAgentCard(createApiCard(name, id, { name: 'by API' }));
    await agentManager.deleteAgentCard(name, 'deleted');
    const report = install(name, { cards: cards({ higher: '1.1.0', lower: '1.0.0', tie: '1.0.0', deleted: '1.0.0' }) });
    assert.deepEqual(
      report.keptCards.map((line) => line.split(':')[0]),
      ['lower', 'tie'],
    );
    assert.deepEqual(await listCardVersions(name), {
      higher: '1.1.0',
      lower: '2.0.0',
      tie: '1.0.0',
      adopted: '1.0.0',
      deleted: '1.0.0',
    });
    assert.equal((await agentManager.getAgentCardByAgentId(name, 'tie')).name, 'by API');
    ak(['uninstall', name]);
    await assert.rejects(listCardVersions(name), { code: 18500001 });
  });
});

describe('a project', () => {
  it('installs what is valid, and reports the rest with its source location', async () => {
    const cards = [
      createCard('sound', {
        appInfo: { bundleName: 'com.other', deviceTypes: ['phone', '2in1'] },
        documentationUrl: 5,
      }),
      createCard('skipped', { description: '' }),
      createCard('low', { type: 'LOW_CODE' }),
    ];
    const at = writeProject('com.test.faults', { cards, module: { deviceTypes: ['2in1', 'tablet'] } });
    const metadata = [{ name: 'ohos.extension.agent', resource: '$profile:more' }];
    writeFiles(`${at}/products/second/src/main`, {
      'module.json5': {
        module: {
          name: 'second',
          extensionAbilities: [
            { name: 'Other', type: 'agent', srcEntry: './absent.js', label: '$string:none', metadata },
          ],
        },
      },
      'resources/base/profile/more.json': { agentCards: [createCard('second')] },
    });
    const diagnostics = akJson(['check', at], { check: false });
    const getSourceText = ({ file, line, column }) =>
      fs
        .readFileSync(`${at}/${file}`, 'utf8')
        .split('\n')
        [line - 1].slice(column - 1)
        .replace(/,$/, '');
    assert.deepEqual(
      diagnostics.map((diagnostic) => [diagnostic.severity, getSourceText(diagnostic)]),
      [
        ['warning', '5'],
        ['error', '""'],
        ['error', '"./absent.js"'],
        ['warning', '"$string:none"'],
      ],
    );

    assert.deepEqual(akJson(['install', at]).cards, ['sound', 'second']);
    const { appInfo, documentationUrl } = await agentManager.getAgentCardByAgentId('com.test.faults', 'sound');
    assert.deepEqual(appInfo, {
      bundleName: 'com.test.faults',
      deviceTypes: ['2in1'],
      moduleName: 'entry',
      abilityName: 'Agent',
    });
    assert.equal(documentationUrl, undefined);
  });

  it('reads the same however it was saved', () => {
    const saved = {
      'BOM and CRLF': (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`,
      'UTF-16': (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
      JSON5: (text) =>
        `/* 注释 */ ${text
          .replace(/"(\w+)":/g, '$1:')
          .replace(/(["\]}])\n/g, '$1, // more\n')
          .replaceAll('"', "'")}`,
    };
    const files = [
      'AppScope/app.json5',
      'entry/src/main/module.json5',
      'entry/src/main/resources/base/profile/cards.json',
    ];
    const listCardsAfter = (save) => {
      const at = writeProject('com.test.saved');
      for (const file of files) writeFiles(at, { [file]: save(fs.readFileSync(`${at}/${file}`, 'utf8')) });
      assert.deepEqual(akJson(['install', at]).diagnostics, []);
      return akJson(['cards', 'com.test.saved']);
    };
    const clean = listCardsAfter((text) => text);
    for (const [form, save] of Object.entries(saved)) assert.deepEqual(listCardsAfter(save), clean, form);
  });

  it('is refused with the cause if nothing of it can be installed', () => {
    const refusal = (at) => ak(['install', at], { check: false }).stderr;
    const withApp = (text) => writeFiles(writeProject('com.test.refused'), { 'AppScope/app.json5': text });
    assert.match(refusal(withApp('{\n  "app"： {}\n}')), /app\.json5:2:8: .*：.*ASCII/);
    assert.match(refusal(withApp('{ app: { bundleName: "../escape" } }')), /bundleName/);
    assert.match(refusal(withApp(Buffer.from([0x7b, 0xd6, 0xd0, 0x7d]))), /not UTF-8/);
    assert.match(refusal(withApp('['.repeat(100_000))), /app\.json5.*(nest|deep)/);
    assert.match(refusal(withApp(`[${'0,'.repeat(8e6)}]`)), /over 500000 commas/);
    assert.match(refusal(`${writeFiles(createTempDirectory(), { 'app.hap': 'PK' })}/app.hap`), /compiled package/);
    assert.match(refusal(createTempDirectory()), /no app project/);
  });
});

describe('the store', () => {
  it('keeps every acknowledged card of two writers, one of which is killed', async () => {
    install('com.test.race');
    const writer = (prefix) =>
      startNode(`for (let n = 0; n < 200; n++) {
      await agentManager.registerAgentCard({ ...${JSON.stringify(createApiCard('com.test.race', 'any'))}, agentId: '${prefix}' + n });
      console.log('${prefix}' + n); }`);
    const [victim, survivor, acknowledged] = [writer('a'), writer('b'), []];
    for (let id; (id = await victim.nextLine());) if (acknowledged.push(id) === 50) victim.kill('SIGKILL');
    for (let id; (id = await survivor.nextLine());) acknowledged.push(id);
    const stored = await listCardVersions('com.test.race');
    assert.ok(acknowledged.length >= 250 && acknowledged.every((id) => id in stored));
  });

  it('loses nothing and half installs nothing when the broker is killed at 200 random points', async () => {
    const [random, bundle] = [createSeededRandom(7), 'com.test.crash'];
    const release = (n) =>
      writeProject(bundle, {
        cards: [createCard(`release${n}`)],
        files: Object.fromEntries([1, 2, 3].map((file) => [`data/${file}`, `release${n}`])),
      });
    ak(['install', release(0)]);
    await agentManager.registerAgentCard(createApiCard(bundle, 'counter', { version: '0.0.0' }));
    const acknowledged = { ids: [], count: 0 };

    for (let round = 1; round <= 200; round++) {
      const pid = getBrokerPid();
      let isKilled = false;
      const writing = (async () => {
        for (let n = 0; !isKilled; n++) {
          if (n < 3)
            await agentManager
              .registerAgentCard(createApiCard(bundle, `${round}-${n}`))
              .then(() => acknowledged.ids.push(`${round}-${n}`));
          await agentManager.updateAgentCard(
            createApiCard(bundle, 'counter', { version: `0.0.${acknowledged.count + 1}` }),
          );
          acknowledged.count++;
        }
      })().catch((error) => assert.equal(error.code, 16000050, error.message));
      const installer = start('abilitykit', ['install', release(round)], { stdio: ['ignore', 'pipe', 'ignore'] });
      await sleep(random() * 30);
      isKilled = process.kill(pid, 'SIGKILL');
      const [, [status]] = await Promise.all([writing, installer.exited]);

      const versions = await waitUntil(() => listCardVersions(bundle).catch(() => false));
      assert.ok(
        acknowledged.ids.every((id) => id in versions) && Number(versions.counter.split('.')[2]) >= acknowledged.count,
      );
      const releases = Object.keys(versions).filter((id) => id.startsWith('release'));
      const { root } = akJson(['apps']).find((app) => app.bundleName === bundle);
      assert.deepEqual(
        [1, 2, 3].map((file) => [fs.readFileSync(`${root}/entry/src/main/data/${file}`, 'utf8')]),
        [releases, releases, releases],
      );
      if (status === 0) assert.deepEqual(releases, [`release${round}`]);
    }
    await waitUntil(() => fs.readdirSync(`${state}/bundles`).filter((name) => name.startsWith(bundle)).length === 1);
  });

  it('is reported and left untouched if it is damaged or newer', () => {
    const damages = {
      'cannot be read': (bytes) => bytes.fill(0x55, 0, 100),
      'damaged|cannot be read': (bytes) => bytes.fill(0x55, 8192),
      'format 1000, from a newer release': (bytes) => bytes.writeUInt32BE(1000, 60),
    };
    for (const [message, damage] of Object.entries(damages)) {
      const env = createStateDirectory();
      const file = `${env.ABILITYKIT_HOME}/store.db`;
      install('com.test.damaged', { env });
      ak(['stop'], { env });
      const bytes = fs.readFileSync(file);
      damage(bytes);
      fs.writeFileSync(file, bytes);
      assert.match(ak(['cards'], { env, check: false }).stderr, new RegExp(`(${message}).*untouched`));
      assert.equal(ak(['exec', '-C', '/', 'echo works'], { env }).stdout, 'works\n');
      ak(['stop'], { env });
      assert.ok(fs.readFileSync(file).equals(bytes) && fs.readdirSync(`${env.ABILITYKIT_HOME}/bundles`).length === 1);
    }
  });
});

it('has check report every error of a card or an ability that is skipped', () => {
  const listMessages = (options) =>
    JSON.parse(ak(['check', '--json', writeProject('com.test.faults', options)], { check: false }).stdout)
      .map(({ message }) => message)
      .join('\n');
  assert.match(
    listMessages({ cards: [createCard('a', { name: 5, category: undefined, skills: [] })] }),
    /'name' must be a string[^]*'category' is missing[^]*'skills' needs/,
  );
  assert.match(
    listMessages({ ability: { srcEntry: 'none', exported: 'yes', permissions: 1 } }),
    /none does not exist[^]*exported' must[^]*permissions' must/,
  );
  assert.match(
    listMessages({ ability: { metadata: [{ name: 'ohos.extension.agnet' }] } }),
    /did you mean 'ohos\.extension\.agent'/,
  );
});

it('refuses a card that is nested deeper than its host could read', () => {
  const extra = JSON.parse('['.repeat(64) + ']'.repeat(64));
  assert.throws(() => agentManager.registerAgentCard(createApiCard('com.test.deep', 'deep', { extra })), {
    code: 401,
    message: /nested over 64 deep/,
  });
});
