// The header's constants, and the symbol versions that keep released programs running.
import { ak, createTempDirectory, release, root, run, writeFiles } from './support/fixture.mjs';

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

const header = fs.readFileSync(`${root}/include/abilitykit.h`, 'utf8');
const releasedDirectory = `${root}/tests/c/released`;
const releasedHeader = fs.readFileSync(`${releasedDirectory}/abilitykit.h`, 'utf8');
const releasedFunctions = releasedHeader.match(/(?<=^[a-z][\w *]*)\bak_\w+(?=\()/gm);
const listErrors = (text) => Array.from(text.matchAll(/^ +(AK_ERR_\w+) = (\d+)/gm), ([, name, code]) => [name, code]);

function compileAndRun(source, includeDirectory, libraryDirectory) {
  const cwd = writeFiles(createTempDirectory(), { 'main.c': `#include <abilitykit.h>\n#include <stdio.h>\n${source}` });
  run('cc', ['main.c', '-o', 'main', `-I${includeDirectory}`, `${libraryDirectory}/libabilitykit.so.0`], { cwd });
  return run('./main', [], { cwd, env: { LD_LIBRARY_PATH: release, LD_BIND_NOW: '1' } }).stdout;
}

it('has the version and the error names of the library', () => {
  const names = ['AK_OK', ...listErrors(header).map(([name]) => name)];
  const source = `int main(void) {
    printf("%d.%d.%d %s %s\\n", AK_VERSION_MAJOR, AK_VERSION_MINOR, AK_VERSION_PATCH, AK_VERSION_STRING, ak_version());
    ${[...names, -5].map((name) => `puts(ak_error_name(${name}));`).join('')}
  }`;
  const version = ak(['--version']).stdout.trim().split(' ')[1];
  assert.deepEqual(compileAndRun(source, `${root}/include`, release).trim().split('\n'), [
    `${version} ${version} ${version}`,
    ...names,
    'AK_ERR_UNKNOWN',
  ]);
});

it('lists errors by name in its comments, which the generator leaves intact', () => {
  const comments = header.match(/\/\*[^]*?\*\//g).join('\n');
  const errors = new Map(listErrors(header));
  for (const [name, code] of errors) assert.doesNotMatch(comments, new RegExp(`\\b${code}\\b`), name);
  for (const name of comments.match(/AK_ERR_[A-Z_]+/g)) assert.ok(errors.has(name) || name === 'AK_ERR_UNKNOWN', name);
  assert.match(comments, /Text is UTF-8/);
});

it('keeps the released error numbers', () => {
  const errors = new Map(listErrors(header));
  for (const [name, code] of listErrors(releasedHeader)) assert.equal(errors.get(name), code, name);
});

it('gives the released functions, and no others, the first symbol version', () => {
  const symbols = run('nm', ['-D', '--defined-only', '--format=just-symbols', `${release}/libabilitykit.so`]).stdout;
  assert.deepEqual(symbols.match(/^\w+(?=@@ABILITYKIT_0\.1$)/gm).sort(), releasedFunctions.toSorted());
  assert.doesNotMatch(symbols, /^ak_\w+$/m);
});

it('runs a program that was linked against the release, whose symbols had no versions', () => {
  const stubs = writeFiles(createTempDirectory(), {
    'stubs.c': releasedFunctions.map((name) => `void ${name}(void) {}`).join('\n'),
  });
  run('cc', ['-shared', '-fPIC', 'stubs.c', '-o', 'libabilitykit.so.0', '-Wl,-soname,libabilitykit.so.0'], {
    cwd: stubs,
  });
  const source = `void *functions[] = {${releasedFunctions}};
  int main(void) {
    ak_session_info *info;
    ak_exec_options options = {.struct_size = sizeof options, .work_dir = "/usr"};
    return ak_cli_exec_cmd(0, "pwd", &options, &info) || printf("%s", info->output_text) < 0;
  }`;
  assert.equal(compileAndRun(source, releasedDirectory, stubs), '/usr\n');
});
