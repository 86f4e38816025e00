// The MCP server's file tools.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { home, writeFiles } from './support/fixture.mjs';
import { startMcpServer } from './support/mcp.mjs';
import { createProject, createRepository, describeLevels, runOnHost } from './support/sandbox.mjs';

async function startWithFiles(test, files, ...flags) {
  const project = createProject(files);
  const server = await startMcpServer(test, ['--dir', project, ...flags]);
  const editFile = (path, oldText, newText, options) =>
    server.callForText('edit_file', { path, oldText, newText, ...options });
  const readFile = (path, options) => server.callForText('read_file', { path, ...options });
  const readOnHost = (path, encoding = 'utf8') => fs.readFileSync(`${project}/${path}`, encoding);
  return { ...server, project, editFile, readFile, readOnHost };
}

it('writes and reads exact text under any name, relative to the working directory', async (test) => {
  const { callForText, runCommand, readFile, readOnHost } = await startWithFiles(test, { 'sub/file': '' });
  await runCommand('cd sub');
  const content = '\ttab \r\n\x1b[1m中 $(x) \\n';
  for (const path of ['-n', "new dir/it's $(touch x)\n*", '-dir/~']) {
    assert.match(await callForText('write_file', { path, content }), /^Wrote 22 bytes/);
    assert.deepEqual([readOnHost(`sub/${path}`), await readFile(path)], [content, content]);
  }
  await callForText('write_file', { path: '~/note', content: '' });
  assert.equal((await runCommand('wc -c <~/note')).stdout, '0\n');
  assert.match(await readFile('~/note'), /the file is empty/);
});

it('reads a long file in pages of whole lines', async (test) => {
  const files = { lines: `${'x'.repeat(99)}\n`.repeat(7), wide: '中'.repeat(200) };
  const { readFile } = await startWithFiles(test, files, '--max-output', '256');
  assert.match(await readFile('lines'), /^(x{99}\n){2}\n\[lines 1 to 2 of 7; continue with offset 3\]$/);
  assert.match(await readFile('lines', { offset: 7, limit: 5 }), /^x{99}\n\n\[lines 7 to 7 of 7\]$/);
  assert.match(await readFile('lines', { offset: 2, limit: 1 }), /lines 2 to 2 of 7/);
  assert.equal(await readFile('lines', { offset: 8 }), '!Error 401: offset is 8, but the file has 7 lines');
  assert.match(await readFile('wide'), /^中{85}\n\[line 1 has 600 bytes and is cut/);
});

it('names the cause for what it cannot read', async (test) => {
  const files = { binary: 'a\0b', wide: Buffer.from('\ufefftext', 'utf16le'), 'directory/file': '' };
  const { project, readFile } = await startWithFiles(test, files);
  runOnHost('mkfifo fifo; truncate -s 1G large', project);
  const causes = {
    binary: /binary/,
    wide: /UTF-16/,
    directory: /not a regular file/,
    fifo: /not a regular file/,
    large: /exceeds 16777216 bytes/,
    missing: /No such file/,
  };
  for (const [path, cause] of Object.entries(causes))
    assert.match(await readFile(path), new RegExp(`^!Error 401: .*${cause.source}`));
});

it('edits only text that is unambiguous', async (test) => {
  const { editFile, readOnHost } = await startWithFiles(test, { file: 'one\ntwo\none\naaa\n' });
  assert.match(await editFile('file', 'one', '1'), /^!Error 401: oldText occurs more than once, at lines 1, 3;/);
  assert.match(await editFile('file', 'aa', 'b'), /^!Error 401: oldText occurs more than once, at line 4;/);
  assert.match(await editFile('file', 'three', '3'), /^!Error 401: oldText does not occur/);
  assert.match(await editFile('file', '', '3'), /^!Error 401: oldText is empty/);
  assert.equal(readOnHost('file'), 'one\ntwo\none\naaa\n');
  assert.match(await editFile('file', 'two\n', ''), /^Replaced 1 occurrence at line 2 of file\n/);
  assert.match(await editFile('file', 'one', '$&one', { replaceAll: true }), /^Replaced 2 occurrences at lines 1, 2 /);
  assert.equal(readOnHost('file'), '$&one\n$&one\naaa\n');
});

it("keeps a file's BOM, line endings, other bytes, mode and links", async (test) => {
  const files = {
    windows: '\ufeffa\r\nb\r\nc\r\n',
    latin: Buffer.from('café = 1\n', 'latin1'),
    script: '#!/bin/sh\nold\n',
  };
  const { project, editFile, readFile, readOnHost } = await startWithFiles(test, files);
  fs.symlinkSync('script', `${project}/link`);
  assert.equal(await readFile('windows'), 'a\r\nb\r\nc\r\n');
  assert.match(await readFile('latin'), /^caf\ufffd = 1\n.*not UTF-8/s);
  await editFile('windows', 'a\nb', 'x\ny');
  await editFile('windows', 'c', 'c\nd');
  await editFile('latin', '1', '2');
  await editFile('link', 'old', 'new');
  assert.deepEqual(
    [readOnHost('windows'), readOnHost('latin', 'latin1'), readOnHost('script')],
    ['\ufeffx\r\ny\r\nc\r\nd\r\n', 'café = 2\n', '#!/bin/sh\nnew\n'],
  );
  assert.equal(fs.statSync(`${project}/script`).mode & 0o777, 0o755);
});

it('loses none of several concurrent edits of one file', async (test) => {
  const { editFile, readOnHost } = await startWithFiles(test, { file: 'abcdefgh' });
  await Promise.all([...'abcdefgh'].map((letter) => editFile('file', letter, letter.toUpperCase())));
  assert.equal(readOnHost('file'), 'ABCDEFGH');
});

describeLevels(() => {
  it('records each write as a change set that can be undone', async (test) => {
    const { project, callForData, callForText, editFile, readOnHost } = await startWithFiles(test, { file: 'old\n' });
    const { changeSetId } = await callForData('write_file', { path: 'a/b/new', content: 'new\n' });
    assert.match(await editFile('file', 'old', 'new'), /--- changes ---\n.*modified file$/s);
    assert.match(await callForText('list_changes'), / edit_file file.*\n.* write_file a\/b\/new/);
    await callForText('undo_changes');
    await callForText('undo_changes', { changeSetId });
    assert.deepEqual([fs.readdirSync(project), readOnHost('file')], [['file'], 'old\n']);
  });

  it('reads and writes no more than a command can', async (test) => {
    const project = createRepository({ '.env': 'secret', 'docs/page': 'text' });
    writeFiles(home, { diary: 'secret' });
    fs.symlinkSync(`${home}/diary`, `${project}/link`);
    const { callForText } = await startMcpServer(test, ['--dir', project, '--deny', '.env', '--read-only', 'docs']);
    const refusal = /^!Error 401: .*(Permission denied|No such file|Read-only file system)/;
    for (const path of ['.env', 'link', `${home}/diary`, '../diary']) {
      assert.match(await callForText('read_file', { path }), refusal, path);
      assert.match(await callForText('edit_file', { path, oldText: 'secret', newText: 'x' }), refusal, path);
    }
    for (const path of ['.env', 'docs/page', '.mcp.json', '.git/hooks/pre-commit'])
      assert.match(await callForText('write_file', { path, content: 'x' }), refusal, path);
    assert.match(await callForText('write_file', { path: '.vscode/tasks.json', content: 'x' }), /\nDenied: .*--write/);
    await callForText('write_file', { path: 'link', content: 'x' });
    assert.equal(fs.readFileSync(`${home}/diary`, 'utf8'), 'secret');
    assert.equal(runOnHost('git status --short; find .git/hooks -name pre-commit', project), '?? link\n');
  });
});
