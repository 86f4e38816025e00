// Standard Agent Skills: how they load, and how commands reach their files.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { afterEach, describe, it } from 'node:test';

import { ak, akJson, createTempDirectory, home, kit, state, writeFiles } from './support/fixture.mjs';
import { assertDenied, assertFails, describeLevels, runChecked } from './support/sandbox.mjs';

const { skillManager } = kit;
const formatSkill = (name, more = '') => `---\nname: ${name}\ndescription: Deploys a site\n${more}---\nBody\n`;
const installSkills = (files, ...flags) => akJson(['install', writeFiles(createTempDirectory(), files), ...flags]);
const formatDiagnostics = (diagnostics) =>
  diagnostics.map(({ file, line, severity, message }) => `${file}:${line}: ${severity}: ${message}`).join('\n');

afterEach(() => {
  for (const { bundleName } of akJson(['apps'])) ak(['uninstall', bundleName]);
});

describe('loading', () => {
  it('warns of a name that differs from its directory, and takes the declared one if it is valid and free', () => {
    const { skills, diagnostics } = installSkills({
      'a-copy/SKILL.md': formatSkill('original'),
      'nameless/SKILL.md': '---\ndescription: Deploys a site\n---\n',
      'original/SKILL.md': formatSkill('original'),
      'tables/SKILL.md': formatSkill('acme-tables'),
      'titled/SKILL.md': formatSkill('My ../Skill'),
    });
    assert.deepEqual(skills, ['a-copy', 'nameless', 'original', 'acme-tables', 'titled']);
    assert.equal(diagnostics.filter(({ severity }) => severity === 'warning').length, 4);
    assert.match(formatDiagnostics(diagnostics), /tables\/SKILL\.md:2: warning: .*installed as "acme-tables"/);
  });

  it('warns of invalid YAML in another field, and still reads the fields around it', async () => {
    const invalidFields = [
      'argument-hint: [file] [mode]\n',
      'author: "unclosed\n',
      'metadata:\n  a: 1\n b: 2\n',
      'allowed-tools: [Read\n',
      'author：full width\n',
    ];
    for (const field of invalidFields) {
      const text = `---\nname: hint\n${field}description: Opens a file\ncompatibility: "Needs: jq"\ndisable-model-invocation: true\n---\n`;
      const { diagnostics, bundleName } = installSkills({ 'hint/SKILL.md': text });
      assert.match(formatDiagnostics(diagnostics), /^hint\/SKILL\.md:\d: warning: .*not valid YAML/, field);
      assert.partialDeepStrictEqual(await skillManager.describe('hint', bundleName), {
        description: 'Opens a file',
        compatibility: 'Needs: jq',
        disableModelInvocation: true,
      });
    }
    installSkills({ 'unquoted/SKILL.md': formatSkill('unquoted', 'compatibility: Needs: jq\n') });
    assert.equal((await skillManager.describe('unquoted')).compatibility, 'Needs: jq');
  });

  it('skips a skill whose disable-model-invocation cannot be read', () => {
    const { skills, diagnostics } = installSkills({
      'good/SKILL.md': formatSkill('good'),
      'indented/SKILL.md': formatSkill('indented', 'license: MIT\n  disable-model-invocation: true\n'),
    });
    assert.deepEqual(skills, ['good']);
    assert.match(formatDiagnostics(diagnostics), /^indented\/SKILL\.md:\d: error: .*not valid YAML/);
  });

  it('reports everything that looks like a skill and is not installed', () => {
    const directory = writeFiles(createTempDirectory(), {
      'a/b/c/d/deep/SKILL.md': formatSkill('deep'),
      'good/SKILL.md': formatSkill('good'),
      'good/nested/SKILL.md': formatSkill('nested'),
      'good/references/skill.md': 'About skills',
      'lower/skill.md': formatSkill('lower'),
      'notepad/SKILL.md.txt': formatSkill('notepad'),
      'packed.skill': 'PK',
    });
    fs.symlinkSync('moved', `${directory}/dangling`);
    const { skills, diagnostics } = akJson(['install', directory]);
    assert.deepEqual(skills, ['good']);
    const expected = {
      'a/b/c/d/deep/SKILL.md': /over 4 directories deep/,
      dangling: /No such file/,
      'good/nested/SKILL.md': /inside another skill/,
      'lower/skill.md': /must be named SKILL\.md/,
      'notepad/SKILL.md.txt': /must be named SKILL\.md/,
      'packed.skill': /unpack it/,
    };
    assert.deepEqual(diagnostics.map(({ file }) => file).toSorted(), Object.keys(expected));
    for (const { file, message } of diagnostics) assert.match(message, expected[file]);
    assert.match(ak(['install', `${directory}/lower`], { check: false }).stderr, /skill\.md.*must be named SKILL\.md/);
  });

  it('lists a skill with disable-model-invocation for the user, and never matches it', async () => {
    const values = { a: 'true', b: '"True"', c: 'yes', d: 'false', e: '"no"' };
    const createFile = ([name, value]) => [
      `${name}/SKILL.md`,
      formatSkill(name, `disable-model-invocation: ${value}\n`),
    ];
    installSkills(Object.fromEntries(Object.entries(values).map(createFile)));
    assert.deepEqual(
      (await skillManager.match('deploy')).map(({ skillName }) => skillName),
      ['d', 'e'],
    );
    assert.deepEqual(
      (await skillManager.getAllSkillInfos(0)).map(({ disableModelInvocation }) => disableModelInvocation),
      [true, true, true, undefined, undefined],
    );
    assert.match(ak(['skills', 'a']).stdout, /not offered to models/);
  });
});

describeLevels(() => {
  const FILES = {
    'report/SKILL.md': formatSkill('report'),
    'report/references/format.md': 'reference\n',
    'report/scripts/build.sh': '#!/bin/sh\ncat "$(dirname "$0")/../references/format.md" > out.txt\n',
    'private.txt': 'private',
  };

  for (const flags of [[], ['--link']]) {
    it(`a command runs the script of a skill ${flags.length > 0 ? 'that is linked' : 'that is copied'}`, async () => {
      const options = { workDir: createTempDirectory('project', home) };
      // The sandbox of this command is cached, and predates the skill.
      await runChecked('true', options);
      const source = writeFiles(createTempDirectory('pack', home), FILES);
      const { bundleName } = akJson(['install', source, ...flags]);
      const [{ skillPath }] = await skillManager.getSkillInfos(bundleName, 0);
      const script = `${skillPath}/scripts/build.sh`;
      assert.equal(await runChecked(`${script}; cat out.txt`, options), 'reference\n');
      await assertDenied(`cat ${source}/private.txt`, options);
      await assertDenied(`cat ${state}/store.db > /dev/null`, options);
      await assertDenied(`echo >> ${script}`, options);
      await assertFails(`cat ${script}`, { ...options, policy: { deny: [skillPath] } });
      ak(['uninstall', bundleName]);
      await assertFails(`cat ${script}`, options);
    });
  }

  it('a symbolic link that replaces a skill exposes nothing', async () => {
    const root = writeFiles(createTempDirectory('pack', home), {
      'project/report/SKILL.md': formatSkill('report'),
      'other/secret': 'secret',
    });
    ak(['install', root, '--link']);
    const options = { workDir: `${root}/project` };
    await runChecked('rm -r report; ln -s ../other report', options);
    await assertDenied(`cat ${root}/other/secret`, options);
  });
});
