// Compares the manual's table of kits with what the engine exports.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { ak, createTempDirectory, root, writeFiles } from '../node/support/fixture.mjs';

it("has exactly the kit members that the manual's table lists", () => {
  const readFile = (file) => fs.readFileSync(`${root}/${file}`, 'utf8');
  const listNames = (cell) => [...cell.matchAll(/`(\w+)`/g)].map((match) => match[1]).sort();
  const rows = [...readFile('docs/skills.md').matchAll(/^\| `(@kit\.\w+)` \|([^|]*)\|/gm)];
  const documented = Object.fromEntries(rows.map(([, kit, cell]) => [kit, listNames(cell)]));
  const registered = [...readFile('runtime/script/kits/modules.ts').matchAll(/^  (\w+): \[/gm)].map(
    (match) => `@kit.${match[1]}`,
  );
  assert.ok(registered.includes('@kit.ArkTS'));
  const kits = [...new Set([...Object.keys(documented), ...registered])];
  const source = `${kits.map((kit, index) => `import * as kit${index} from '${kit}';`).join('\n')}
    console.log(JSON.stringify([${kits.map((kit, index) => `['${kit}', Object.keys(kit${index}).sort()]`)}]));`;
  const { stdout } = ak(['run', `${writeFiles(createTempDirectory(), { 'kits.ets': source })}/kits.ets`]);
  assert.deepEqual(Object.fromEntries(JSON.parse(stdout).filter(([, names]) => names.length > 0)), documented);
});
