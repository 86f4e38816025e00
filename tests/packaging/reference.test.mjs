// `make docs`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { before, it } from 'node:test';

import { installToMovedPrefix, run, runMake, scratch } from './support/clean-environment.mjs';

const readPage = (name) => fs.readFileSync(`${scratch}/docs/${name}`, 'utf8');

before(() => runMake(['docs', `DOCS=${scratch}/docs`]));

it('documents every exported C function, in HTML and in a man page', () => {
  const symbols = run('nm', ['-D', '--defined-only', 'target/release/libabilitykit.so']).stdout.match(
    /(?<= T )ak_\w+/g,
  );
  const html = readPage('abilitykit_8h.html');
  const manPage = readPage('man/man3/abilitykit.h.3');
  assert.ok(symbols.includes('ak_host_serve'));
  for (const name of symbols) {
    assert.ok(html.includes(`${name}()</h2>`), name);
    assert.ok(manPage.includes(`${name} (`), name);
    assert.equal(readPage(`man/man3/${name}.3`), '.so man3/abilitykit.h.3\n');
  }
  assert.match(html, /Inputs are copied/);
  assert.match(readPage('classak_1_1Client.html'), /connect_service_async/);
});

it('documents the Node package from its comments', () => {
  assert.match(readPage('node/functions/appManager.watch.html'), /Reports each change/);
  assert.match(readPage('node/functions/cliManager.execCmd.html'), /ExecCmdOptions|ExecOptions/);
});

it('documents each subcommand', () => {
  const page = readPage('command-line.html');
  for (const text of ['abilitykit grant', '--serve', 'abilitykit a2a serve', 'ohos-arkTSScript'])
    assert.ok(page.includes(text), text);
});

it('has its C man pages installed', () => {
  const prefix = installToMovedPrefix(`DOCS=${scratch}/docs`);
  assert.match(fs.readFileSync(`${prefix}/share/man/man3/ak_request.3`, 'utf8'), /A request to a service/);
});
