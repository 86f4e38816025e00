// Change tracking over MCP.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';

import { akJson } from './support/fixture.mjs';
import { createProject } from './support/sandbox.mjs';

/** Returns a function that calls a tool. The text of an error starts with `!`. */
async function startServer(test, ...args) {
  const client = new Client({ name: 'test', version: '1' });
  test.after(() => client.close());
  await client.connect(new StdioClientTransport({ command: 'abilitykit', args: ['mcp', ...args], env: process.env }));
  return async (name, toolArguments = {}) => {
    const { content, isError } = await client.callTool({ name, arguments: toolArguments });
    return `${isError ? '!' : ''}${content[0].text}`;
  };
}

it('ends a result with its changes, and lists, shows and undoes those of its own directories', async (test) => {
  const [root, other] = [createProject({ file: 'text\n' }), createProject({ file: '' })];
  const callTool = await startServer(test, '--dir', root);
  const text = await callTool('run_command', { command: 'rm file; touch Makefile; echo done' });
  const [, id] = /done\n\n--- changes ---\nchange set (\w+):\n +created Makefile \(runs later\)\n +deleted file$/.exec(
    text,
  );
  const foreignId = akJson(['exec', '--track-changes', 'rm file'], { cwd: other }).result.changeSetId;
  assert.match(await callTool('list_changes'), new RegExp(`^ID.*\n${id} .* rm file; touch.*$`));
  assert.equal(await callTool('list_changes', { changeSetId: id }), 'created  Makefile\ndeleted  file');
  assert.match(await callTool('list_changes', { diff: true }), /^-text$/m);
  assert.match(await callTool('undo_changes', { changeSetId: foreignId }), /^!Error 16000003/);
  assert.match(await callTool('undo_changes'), new RegExp(`^Undid ${id}`));
  assert.deepEqual(fs.readdirSync(root), ['file']);
});

it('offers no change set of a command with other restrictions, which could show what these deny', async (test) => {
  const root = createProject({ '.env': 'secret\n', file: '' });
  const flags = ['--dir', root, '--deny', '.env'];
  await (
    await startServer(test, ...flags)
  )('run_command', { command: 'rm file' });
  const { changeSetId } = akJson(['exec', '--track-changes', 'echo more >>.env'], { cwd: root }).result;
  const callTool = await startServer(test, ...flags);
  assert.match(await callTool('list_changes', { changeSetId, diff: true }), /^!Error 16000003/);
  assert.match(await callTool('undo_changes'), /created file/);
});

it('tracks nothing with --no-track-changes', async (test) => {
  const callTool = await startServer(test, '--dir', createProject(), '--no-track-changes');
  assert.equal(await callTool('run_command', { command: 'touch file' }), 'Exit code 0');
  assert.equal(await callTool('list_changes'), 'There are no change sets.');
});
