// Saving config.toml never lifts a restriction that both the old and the new version have.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import {
  ak,
  createTempDirectory,
  kit,
  startNode,
  waitUntil,
  state,
  writeConfig,
  writeFiles,
} from './support/fixture.mjs';

const CONFIG_PATH = `${state}/config.toml`;
/** The broker applies a version that lacks a key after 500 ms without a change. */
const MAX_SAVE_MS = 400;
const workDir = writeFiles(createTempDirectory(), { 'private/file': 'private' });
const readPrivateFile = () => kit.cliManager.execCmd('cat private/file', { workDir }).then(({ result }) => result);
const assertDenied = ({ errorText }) => assert.match(errorText ?? 'no error', /cat: private\/file/);

/** Each begins a save of `text`, and returns the function that completes it. */
const SAVE_METHODS = {
  'truncated and then written': (text) => {
    fs.truncateSync(CONFIG_PATH);
    return () => writeConfig(text);
  },
  'renamed and then created': (text) => {
    fs.renameSync(CONFIG_PATH, `${CONFIG_PATH}~`);
    return () => writeConfig(text);
  },
  'written line by line': (text) => {
    const [firstLine, secondLine] = text.split(/(?<=\n)/);
    writeConfig(firstLine);
    return () => fs.appendFileSync(CONFIG_PATH, secondLine);
  },
};

for (const table of ['ceiling', 'default']) {
  const text = `[commands.${table}]\ndeny = ["${workDir}/private"]\n`;

  for (const [method, beginSave] of Object.entries(SAVE_METHODS)) {
    it(`keeps [commands.${table}] while the file is ${method}`, async () => {
      writeConfig(text);
      assertDenied(await readPrivateFile());
      for (let saveMs = Infinity; saveMs > MAX_SAVE_MS;) {
        const startTime = performance.now();
        const completeSave = beginSave(text);
        const result = readPrivateFile();
        await sleep(50);
        completeSave();
        saveMs = performance.now() - startTime;
        // If the machine stalled this process, the incomplete version was a valid change, and the save is repeated.
        if (saveMs <= MAX_SAVE_MS) assertDenied(await result);
        else await result.then(readPrivateFile);
      }
    });
  }

  it(`keeps [commands.${table}] while a slow writer has the file open, even in a new broker`, async () => {
    writeConfig(text);
    const fd = fs.openSync(CONFIG_PATH, 'w');
    ak(['stop']);
    const code = `const { result } = await cliManager.execCmd('cat private/file', { workDir: '${workDir}' });
      console.log(JSON.stringify(result));`;
    const client = startNode(code);
    await waitUntil(() => fs.existsSync(`${state}/broker.sock`));
    await sleep(1000);
    fs.writeSync(fd, text);
    fs.closeSync(fd);
    assertDenied(JSON.parse(await client.nextLine()));
  });

  it(`lifts [commands.${table}] when it has been deleted`, async () => {
    fs.rmSync(CONFIG_PATH);
    assert.equal((await readPrivateFile()).outputText, 'private');
  });
}
