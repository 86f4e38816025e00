// Writes projects that have hypium tests.
import fs from 'node:fs';

import { writeSkillProject } from './apps.mjs';
import { root } from './fixture.mjs';

export function installHypium(project) {
  fs.cpSync(`${root}/node_modules/@ohos/hypium`, `${project}/oh_modules/@ohos/hypium`, { recursive: true });
  return project;
}

/** A test file whose `body` starts on line 3. */
export function createTestFile(body, imports = '') {
  return `import { afterAll, afterEach, beforeAll, describe, expect, it } from '@ohos/hypium'; ${imports}
export default function testsuite() {
${body}
}`;
}

/** An app whose `entry/src/test/List.test.ets` has `body`. */
export function writeTestProject(body, { imports, files, skills = {}, ...options } = {}) {
  const allFiles = { 'entry/src/test/List.test.ets': createTestFile(body, imports), ...files };
  return installHypium(writeSkillProject('com.test.tested', skills, { ...options, files: allFiles }));
}
