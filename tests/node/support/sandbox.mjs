// Runs commands in the sandbox, at each level.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { afterEach, before, describe } from 'node:test';

import { createTempDirectory, home, kit, restartBroker, run, state, writeConfig, writeFiles } from './fixture.mjs';

export const exec = (cmd, { policy, ...options } = {}) =>
  kit.cliManager.execCmd(cmd, { policy: policy && JSON.stringify(policy), ...options });
export const isSuccessful = async (cmd, options) => (await exec(cmd, options)).status === 'completed';
export const readOutput = async (cmd, options) => (await exec(cmd, options)).result.outputText ?? '';
export const quoteWord = (word) => `'${word.replaceAll("'", String.raw`'\''`)}'`;
export const formatPython = (code) => `/usr/bin/python3 -c ${quoteWord(code)}`;

/** Returns the output of a command that must succeed. */
export async function runChecked(cmd, options) {
  const { status, result } = await exec(`set -e; ${cmd}`, options);
  assert.equal(status, 'completed', `${cmd}\n${result.outputText ?? ''}${result.errorText ?? ''}`);
  return result.outputText ?? '';
}

const SANDBOX_ERRORS =
  /Permission denied|Read-only file system|No such|Directory nonexistent|not permitted|cross-device/i;

/** Checks the cause of a failure. */
export async function assertFails(cmd, options, cause = SANDBOX_ERRORS) {
  const { status, result } = await exec(cmd, options);
  assert.equal(status, 'failed', `not stopped: ${cmd}`);
  assert.match(result.errorText ?? '', cause, cmd);
}

/** Also runs the command without the sandbox, so that it cannot fail for another reason. */
export async function assertDenied(cmd, options = {}, cause = SANDBOX_ERRORS) {
  await assertFails(cmd, options, cause);
  await runChecked(cmd, { ...options, policy: { unconfined: true } });
}

/** Starts a command that runs `cmd` when `finish` is called, and then returns its result. */
export async function startPaused(cmd, options) {
  const { sessionId } = await exec(`read line; ${cmd}`, { ...options, background: true });
  const finish = async () => {
    await kit.cliManager.sendMessage(sessionId, '\n');
    return (await kit.cliManager.waitSession(sessionId)).result;
  };
  return { finish };
}

export const runOnHost = (cmd, cwd) => run('sh', ['-ec', cmd], { cwd }).stdout;
export const createProject = (files = {}) => writeFiles(createTempDirectory('project', home), files);

export function createRepository(files = { README: 'text\n' }) {
  writeFiles(home, { '.gitconfig': '[user]\nname = Test\nemail = test@example.com\n' });
  const root = createProject(files);
  runOnHost('git init -qb main; git add -A; git commit -qm first', root);
  return root;
}

/** Defines the suite of `defineTests` once for each level and, with `oldLandlock`, again as on Linux 6.2. */
export function describeLevels(defineTests, { oldLandlock = false } = {}) {
  for (const config of oldLandlock ? ['', '[broker]\nmax_landlock_abi = 3\n'] : ['']) {
    for (const level of ['full', 'basic']) {
      describe(`at level ${level}${config && ' with Landlock ABI 3'}`, () => {
        const context = { level, isFull: level === 'full', disabledFeature: level === 'basic' && 'namespaces', config };
        before(() => {
          writeConfig(config);
          const health = restartBroker(context.disabledFeature);
          assert.equal(health.sandbox, level);
        });
        // Rewriting an unchanged file would empty the pool, and reuse is under test too.
        afterEach(() => fs.readFileSync(`${state}/config.toml`, 'utf8') === config || writeConfig(config));
        defineTests(context);
      });
    }
  }
}
