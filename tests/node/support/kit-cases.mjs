// Evaluates expressions in a confined skill, and compares each with its expected value.
import assert from 'node:assert/strict';

import { callSkill, createScript, writeSkillProject } from './apps.mjs';
import { ak } from './fixture.mjs';

const HELPERS = `const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  // 'CODE: message' if \`operation\` throws at once, and 'async CODE' if its promise is rejected.
  const getFailure = (operation) => {
    try { return Promise.resolve(operation()).then(() => 'no error', (error) => 'async ' + error.code); }
    catch (error) { return error.code + ': ' + error.message; }
  };
  const getCode = async (operation) => (await getFailure(operation)).split(':')[0];`;
let skillCount = 0;

/**
 * `cases` maps each function body, or expression, to its expected value. They run in order, after `setup`.
 * Returns the name of the bundle.
 */
export async function assertCases(imports, cases, setup = '') {
  const name = `cases${++skillCount}`;
  const functions = Object.keys(cases).map(
    (code) => `async () => ${/\breturn\b/.test(code) ? `{ ${code} }` : `(${code})`}`,
  );
  const body = `${HELPERS}\n${setup}
    const results = [];
    for (const evaluate of [${functions.join(',\n')}]) {
      try {
        const value = await evaluate();
        results.push(Array.isArray(value) ? await Promise.all(value) : value);
      } catch (error) { results.push('unexpected ' + error + ' ' + (error.cause ?? '')); }
    }
    return results`;
  ak(['install', writeSkillProject(`com.test.${name}`, { [name]: createScript({ f: body }, imports) })]);
  const results = await callSkill(name, 'f');
  assert.deepEqual(Object.fromEntries(Object.keys(cases).map((code, index) => [code, results[index]])), cases);
  return `com.test.${name}`;
}
