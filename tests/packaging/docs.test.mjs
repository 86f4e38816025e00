// Runs the manual. CONTRIBUTING.md says how a block states what it prints.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { before, describe, it } from 'node:test';

import {
  ak,
  createStateDirectory,
  writeConfig,
  createTempDirectory,
  release,
  root,
  run,
  writeFiles,
} from '../node/support/fixture.mjs';

const readFile = (file) => fs.readFileSync(path.join(root, file), 'utf8');
const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  'CHANGELOG.md',
  ...fs.readdirSync(`${root}/docs`).map((name) => `docs/${name}`),
];
const FENCE = /^```(\w*)\n(.*?)^```$/gms;
const COMPILERS = { c: ['cc', '-std=c99'], cpp: ['c++', '-std=c++17'] };

function listCodeBlocks(page) {
  const text = readFile(page);
  return [...text.matchAll(FENCE)].map(({ 1: language, 2: code, index }) => ({
    language,
    code,
    line: text.slice(0, index).split('\n').length,
    file: /^\/\/ ([\w./-]+\.\w+)\n/.exec(code)?.[1],
  }));
}

function assertPrints(output, expected) {
  assert.match(output.trim(), new RegExp(`^${expected.trim().split('…').map(RegExp.escape).join('.*')}$`, 's'));
}

function runProgram({ language, code, line }, options) {
  const expected = [...code.matchAll(/\/\/ → (.*)/g)].map((match) => match[1]);
  assert.notEqual(expected.length, 0, 'the block does not say what it prints');
  const program = path.join(options.cwd, `line-${line}`);
  const source = `${program}.${language === 'js' ? 'mjs' : language}`;
  fs.writeFileSync(source, code);
  if (language !== 'js') {
    const [compiler, standard] = COMPILERS[language];
    const link = [`-I${root}/include`, `-L${release}`, '-labilitykit', `-Wl,-rpath,${release}`];
    run(compiler, [standard, '-Wall', '-Werror', '-o', program, source, ...link]);
  }
  const { stdout } = language === 'js' ? run(process.execPath, [source], options) : run(program, [], options);
  assertPrints(stdout, expected.join('\n'));
}

function runTranscript({ code }, options) {
  for (const step of code.split(/^\$ /m).slice(1)) {
    const [, command, expected] = /^(.*?)\n(.*)$/s.exec(step);
    const { stdout } = run('sh', ['-c', command], options);
    if (expected) assertPrints(stdout, expected);
  }
}

function listConfigProblems(code) {
  const env = createStateDirectory();
  writeConfig(code, env.ABILITYKIT_HOME);
  const { problems } = JSON.parse(ak(['doctor', '--json'], { env, check: false }).stdout);
  ak(['stop'], { env });
  return problems;
}

function checkConfig({ code }) {
  assert.deepEqual(listConfigProblems(code), []);
}

it('detects an invalid configuration block', () => {
  assert.match(listConfigProblems('no_such_key = 1').join(), /config\.toml:1.*no_such_key/s);
});

/** Derives the anchors as GitHub does. */
function listAnchors(page) {
  const headings = [
    ...readFile(page)
      .replace(FENCE, '')
      .matchAll(/^#+ (.*)/gm),
  ];
  return headings.map((match) =>
    match[1]
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

for (const page of PAGES.filter((name) => name.endsWith('.md'))) {
  describe(page, () => {
    const blocks = listCodeBlocks(page);
    const options = { cwd: createTempDirectory(), env: createStateDirectory(), timeout: 120_000 };

    before(() => {
      if (blocks.length === 0) return;
      fs.mkdirSync(`${options.cwd}/node_modules`);
      fs.symlinkSync(root, `${options.cwd}/node_modules/abilitykit`);
      for (const app of ['echo', 'weather']) ak(['install', `${root}/examples/${app}`], options);
      writeFiles(
        options.cwd,
        Object.fromEntries(blocks.filter(({ file }) => file).map(({ file, code }) => [file, code])),
      );
    });

    for (const block of blocks.filter(({ file }) => !file)) {
      // A [remote] table would have the broker call a server that is not the test's.
      const toml = block.code.includes('[remote') ? undefined : checkConfig;
      const check = { c: runProgram, cpp: runProgram, js: runProgram, console: runTranscript, toml }[block.language];
      if (check) it(`${block.language} at line ${block.line}`, () => check(block, options));
    }

    it('has no broken link', () => {
      const isBroken = (link) => {
        const [file, anchor] = link.split('#');
        const target = file ? path.join(path.dirname(page), file) : page;
        return !fs.existsSync(path.join(root, target)) || (anchor && !listAnchors(target).includes(anchor));
      };
      const links = [
        ...readFile(page)
          .replace(FENCE, '')
          .matchAll(/\]\((?!\w+:)([^)\s]+)\)/g),
      ].map((match) => match[1]);
      assert.deepEqual(links.filter(isBroken), []);
    });
  });
}

it('gives a cause for every error code of the header', () => {
  const codes = [...readFile('include/abilitykit.h').matchAll(/^\s+AK_ERR_\w+ = (\d+)/gm)].map((match) => match[1]);
  assert.deepEqual(
    [...readFile('docs/errors.md').matchAll(/^\| (\d{3,}) \| `/gm)].map((match) => match[1]),
    codes,
  );
});
