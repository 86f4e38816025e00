// `abilitykit model`, and matching with a model. The model is generated, and the hub listens on loopback.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { hash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { after, beforeEach, describe, it } from 'node:test';

import { createModelFiles } from './support/embedding-model.mjs';
import { ak, akJson, createTempDirectory, kit, state, writeFiles } from './support/fixture.mjs';

const formatSkill = (name, description, more = '') => `---\nname: ${name}\ndescription: ${description}\n${more}---\n`;
const installSkills = (files) => akJson(['install', writeFiles(createTempDirectory(), files)]);
const writeModel = (options, files) => writeFiles(createTempDirectory(), { ...createModelFiles(options), ...files });
const matchNames = async (text) => (await kit.skillManager.match(text)).map(({ skillName }) => skillName);

const repositories = {};
const requestedPaths = [];
const hub = http.createServer(({ url }, response) => {
  requestedPaths.push(url);
  const [, isListing, name, file] = /^\/(api\/models\/)?([^/]+\/[^/]+)\/(?:tree|resolve)\/[^/]+\/?(.*)/.exec(url);
  const repository = repositories[name];
  if (!repository) return response.writeHead(401).end();
  const describeFile = ([path, content]) => ({
    path,
    size: content.length,
    oid: hash('sha1', Buffer.concat([Buffer.from(`blob ${content.length}\0`), content])),
    lfs: path.endsWith('.safetensors') ? { oid: hash('sha256', content) } : undefined,
  });
  if (isListing) return response.end(JSON.stringify(Object.entries(repository.files).map(describeFile)));
  // The hub redirects to a content delivery network.
  if (!file.endsWith('?cdn')) return response.writeHead(302, { location: `${url}?cdn` }).end();
  const path = file.replace('?cdn', '');
  return response.end(repository.served?.[path] ?? repository.files[path]);
});
await once(hub.listen(0, '127.0.0.1'), 'listening');
after(() => hub.close());
process.env.HF_ENDPOINT = `http://127.0.0.1:${hub.address().port}`;

/** Asynchronous, as the hub is in this process. */
const runProgram = (program, args) =>
  new Promise((resolve) => {
    execFile(program, args, (error, stdout, stderr) => resolve({ status: error?.code ?? 0, stdout, stderr }));
  });
const installFromHub = (...names) => runProgram('abilitykit', ['model', 'install', ...names]);

installSkills({
  'forecast/SKILL.md': formatSkill('forecast', 'Reports the weather'),
  'player/SKILL.md': formatSkill('player', '播放音乐'),
  'deploy/SKILL.md': formatSkill('deploy', 'Runs kubectl'),
  'manual/SKILL.md': formatSkill('manual', 'Books a train', 'disable-model-invocation: true\n'),
});
beforeEach(() => ak(['model', 'remove']));

describe('matching', () => {
  it('uses a model from its install until its removal, and downloads nothing by itself', async () => {
    assert.deepEqual(await matchNames('umbrella'), []);
    const [{ score }] = await kit.skillManager.match('weather');
    ak(['model', 'install', writeModel()]);
    assert.deepEqual(await matchNames('umbrella'), ['forecast']);
    assert.deepEqual(akJson(['model', 'remove']), []);
    assert.deepEqual(await matchNames('umbrella'), []);
    assert.equal((await kit.skillManager.match('weather'))[0].score, score);
    assert.deepEqual(requestedPaths, []);
  });

  for (const options of [{}, { algorithm: 'WordPiece' }, { dtype: 'F16', value: -0.01 }, { dtype: 'I8' }]) {
    it(`finds synonyms and translations with ${JSON.stringify(options)}`, async () => {
      ak(['model', 'install', writeModel(options)]);
      const expected = {
        'Do I need an UMBRELLA?': ['forecast'],
        要带雨伞吗: ['forecast'],
        'some jazz': ['player'],
        'jazz, jazz and an umbrella': ['player', 'forecast'],
        'a word that the model lacks: kubectl': ['deploy'],
        'why does a volcano erupt': [],
        'only a skill that is not for models fits a railway': [],
        xqzzx: [],
        '': [],
      };
      for (const [text, names] of Object.entries(expected)) assert.deepEqual(await matchNames(text), names, text);
    });
  }

  it('combines models, and gives an English one no weight in Chinese', async () => {
    const english = writeModel({ algorithm: 'WordPiece', isEnglishOnly: true });
    const tables = akJson(['model', 'install', writeModel(), english]);
    assert.partialDeepStrictEqual(tables, [{ isEnglishOnly: false }, { isEnglishOnly: true, source: english }]);
    assert.partialDeepStrictEqual(await kit.skillManager.match('雨伞'), [{ skillName: 'forecast', score: 1 }]);
    ak(['model', 'install', english]);
    assert.deepEqual([await matchNames('雨伞'), await matchNames('播放')], [[], ['player']]);
  });

  it('embeds a skill that is installed later, and ranks a shared word above a synonym', async () => {
    ak(['model', 'install', writeModel()]);
    assert.deepEqual(await matchNames('umbrella'), ['forecast']);
    const { bundleName } = installSkills({ 'shop/SKILL.md': formatSkill('shop', 'Sells an umbrella') });
    assert.deepEqual(await matchNames('umbrella'), ['shop', 'forecast']);
    assert.deepEqual(await matchNames('weather'), ['forecast', 'shop']);
    ak(['uninstall', bundleName]);
  });

  it('names a damaged model and the remedy', async () => {
    ak(['model', 'install', writeModel()]);
    fs.truncateSync(`${state}/model.bin`, fs.statSync(`${state}/model.bin`).size - 1);
    await assert.rejects(matchNames('weather'), /model\.bin: it is damaged.*abilitykit model install/);
  });
});

describe('install', () => {
  it('downloads the default models, and reports their checksums', async () => {
    const files = createModelFiles();
    repositories['minishlab/potion-multilingual-128M'] = repositories['minishlab/potion-base-8M'] = { files };
    const { status, stdout, stderr } = await installFromHub();
    assert.equal(status, 0, stderr);
    assert.match(
      stdout,
      RegExp(`potion-multilingual-128M: [^]*potion-base-8M: [^]*${hash('sha256', files['model.safetensors'])}`),
    );
    assert.equal(ak(['model', 'show']).stdout, stdout);
    assert.deepEqual(await matchNames('umbrella'), ['forecast']);
  });

  it('draws a progress bar on a terminal, and fetches the revision that is named', async () => {
    repositories['test/tiny'] = { files: createModelFiles() };
    const { stdout } = await runProgram('script', ['-qec', 'abilitykit model install test/tiny@v2', '/dev/null']);
    assert.match(stdout, /\r {2}model\.safetensors \[#+\] 100%/);
    assert.equal(requestedPaths.at(-1), '/test/tiny/resolve/v2/model.safetensors?cdn');
  });

  it('keeps the previous model if a download is corrupt or incomplete', async () => {
    const previous = akJson(['model', 'install', writeModel()]);
    const files = createModelFiles();
    const corruptions = [
      { 'model.safetensors': createModelFiles({ value: 4 })['model.safetensors'] },
      { 'model.safetensors': files['model.safetensors'].subarray(0, 100) },
      { 'tokenizer.json': Buffer.from(files['tokenizer.json'].toString().replace('jazz', 'rock')) },
    ];
    for (const served of corruptions) {
      repositories['test/corrupt'] = { files, served };
      const { status, stderr } = await installFromHub('test/corrupt');
      assert.equal(status, 1);
      assert.match(stderr, RegExp(`${Object.keys(served)[0]}: its checksum is \\w+, but the repository lists`));
    }
    assert.deepEqual(akJson(['model', 'show']), previous);
    assert.deepEqual(fs.globSync('{model*,.tmp*}', { cwd: state }), ['model.bin']);
  });

  it('refuses an unknown name, an insecure mirror, and a transformer before its weights are fetched', async () => {
    repositories['test/bert'] = {
      files: { ...createModelFiles(), 'config.json': Buffer.from('{"model_type":"bert"}') },
    };
    assert.match((await installFromHub('test/bert')).stderr, /model_type of test\/bert is "bert"/);
    assert.match(requestedPaths.at(-1), /config\.json/);
    assert.match((await installFromHub('test/absent')).stderr, /no public model of that name \(HTTP 401\)/);
    for (const name of ['tiny', '../..x/absent', 'test/tiny?x', 'a/b/c'])
      assert.match((await installFromHub(name)).stderr, /neither a directory nor OWNER\/MODEL/);
    const env = { HF_ENDPOINT: process.env.HF_ENDPOINT.replace('http', 'ftp') };
    assert.match(ak(['model', 'install'], { env, check: false }).stderr, /HF_ENDPOINT must be an https URL/);
  });

  it('names the defect of a directory', () => {
    const weights = createModelFiles()['model.safetensors'];
    const defects = [
      [createTempDirectory(), /config\.json: No such file/],
      [writeModel({}, { 'model.safetensors': 'version 1\noid sha256:0\n' }), /git lfs pull/],
      [writeModel({}, { 'model.safetensors': weights.subarray(0, -4) }), /size does not match its header/],
      [writeModel({}, { 'tokenizer.json': { model: { type: 'BPE', vocab: {} } } }), /tokenizer\.json.*BPE/],
      [writeModel({}, { 'tokenizer.json': { model: { type: 'WordPiece', vocab: { a: 0 } } } }), /for 1 tokens/],
      [writeModel({ value: NaN }), /row 0 has a value that is not finite/],
    ];
    for (const [directory, cause] of defects) {
      const { status, stderr } = ak(['model', 'install', directory], { check: false });
      assert.match(stderr, cause);
      assert.equal(status, 2);
    }
    assert.deepEqual(akJson(['model', 'show']), []);
  });
});
