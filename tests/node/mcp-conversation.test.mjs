// A model's whole conversation with the MCP server: it repairs a small project.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { ak, createTempDirectory, writeFiles } from './support/fixture.mjs';
import { startMcpServer } from './support/mcp.mjs';
import { createRepository, runOnHost } from './support/sandbox.mjs';

/** The test imports a package that is not installed, and `formatPrice` is wrong by a factor of ten. */
function createBrokenProject() {
  const project = createRepository({
    'shop/package.json': { name: 'shop', type: 'module', scripts: { test: 'node price.test.js' } },
    'shop/price.js': `import { symbol } from 'currency';
export const formatPrice = (cents) => symbol + (cents / 10).toFixed(2);
`,
    'shop/price.test.js': `import assert from 'node:assert/strict';
import { formatPrice } from './price.js';
assert.equal(formatPrice(250), '€2.50');
`,
  });
  const dependency = writeFiles(createTempDirectory(), {
    'package/package.json': { name: 'currency', version: '1.0.0', type: 'module', main: 'index.js' },
    'package/index.js': "export const symbol = '€';",
  });
  runOnHost(`tar czf ${project}/currency.tgz package`, dependency);
  return project;
}

const SERVER_SOURCE = `import http from 'node:http';
import { formatPrice } from './price.js';
http
  .createServer((request, response) => response.end(formatPrice(Number(request.url.slice(1)))))
  .listen(process.env.PORT, '127.0.0.1', () => console.log('listening'));
`;

const RELEASE_SKILL = {
  'release-notes/SKILL.md': `---
name: release-notes
description: Adds an entry to the release notes of a project
---
Read references/style.md, then run scripts/add-entry.sh with the text.
`,
  'release-notes/references/style.md': 'Begin with a verb.\n',
  'release-notes/scripts/add-entry.sh': '#!/bin/sh\necho "- $1" >> NOTES.md\n',
};

it('reads, edits, installs, tests, serves, uses a skill and undoes', async (test) => {
  const project = createBrokenProject();
  ak(['install', writeFiles(createTempDirectory('skills'), RELEASE_SKILL)]);
  const server = await startMcpServer(test, ['--dir', project]);
  const { callForData, callForText, runCommand, readSessionUntil } = server;
  const runToEnd = async (command) => server.readSessionToEnd(await runCommand(command));

  await runToEnd('cd shop && export PORT=8080 npm_config_offline=true npm_config_update_notifier=false');
  assert.match((await runToEnd('node price.test.js 2>&1')).stdout, /Cannot find package 'currency'/);
  const install = await runToEnd('npm install --no-audit ../currency.tgz');
  assert.equal(install.exitCode, 0, install.stderr);
  assert.match(install.changes, /shop\/package\.json/);
  assert.match((await runToEnd('node price.test.js 2>&1')).stdout, /'€25\.00'/);

  assert.match(await callForText('read_file', { path: 'price.js' }), /cents \/ 10\)/);
  const fix = await callForData('edit_file', { path: 'price.js', oldText: '/ 10)', newText: '/ 100)' });
  assert.equal((await runToEnd('npm test')).exitCode, 0);

  const addition = await callForData('write_file', { path: 'server.js', content: SERVER_SOURCE });
  const started = await runCommand('node server.js', { yieldMs: 0 });
  const { sessionId } = await readSessionUntil(started, ({ stdout }) => stdout.includes('listening'));
  const request = 'fetch(`http://127.0.0.1:${process.env.PORT}/1999`).then((r) => r.text()).then(console.log)';
  assert.equal((await runToEnd(`node -e '${request}'`)).stdout, '€19.99\n');
  assert.equal(await callForText('stop_session', { sessionId }), 'Stopped.');

  assert.match(await callForText('find_skills', { query: 'add this to the release notes' }), /release-notes/);
  const instructions = await callForText('describe_skill', { skillName: 'release-notes' });
  const [, skillDirectory] = /^Skill directory: (.+)$/m.exec(instructions);
  assert.equal(
    await callForText('read_file', { path: `${skillDirectory}/references/style.md` }),
    'Begin with a verb.\n',
  );
  const notes = await runToEnd(`${skillDirectory}/scripts/add-entry.sh 'Fix prices'`);
  assert.equal(fs.readFileSync(`${project}/shop/NOTES.md`, 'utf8'), '- Fix prices\n');

  const mistake = await runToEnd('rm -r node_modules *.js');
  assert.equal(fs.existsSync(`${project}/shop/price.js`), false);
  assert.match(await callForText('undo_changes'), new RegExp(`^Undid ${mistake.changeSetId}`));
  assert.equal((await runToEnd('node price.test.js')).exitCode, 0);
  for (const { changeSetId } of [notes, addition, fix, install]) await callForText('undo_changes', { changeSetId });
  assert.equal(runOnHost('git status --short', project), '?? currency.tgz\n');
});
