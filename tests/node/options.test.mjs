// Options that must not be ignored: misspelled names, `isShellCommand`, and a relative `workDir`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { install } from './support/apps.mjs';
import { createTempDirectory, evaluateInSubprocess, home, kit, state, writeFiles } from './support/fixture.mjs';

const { agentManager, cliManager, scriptManager, skillManager } = kit;

const createCommandConfig = (properties) => ({
  description: 'Prints its arguments',
  requirePermissions: [],
  inputSchema: { type: 'object', properties },
  outputSchema: {},
});
writeFiles(`${state}/tools`, {
  print: '#!/bin/sh\nprintf "[%s]" "$@"; printf %s "$PWD$EXTRA" >&2',
  'print.json': {
    name: 'ohos-print',
    version: '1.0.0',
    executablePath: `${state}/tools/print`,
    ...createCommandConfig({
      text: { type: 'string' },
      force: { type: 'boolean' },
      sizes: { type: 'array', items: { type: 'integer' } },
    }),
    hasSubCommand: true,
    subcommands: { take: createCommandConfig({ count: { type: 'integer', maximum: 3 } }) },
  },
});

const want = { bundleName: 'com.test.absent', abilityName: 'Agent' };
const skillCall = { skillName: 'absent', functionName: 'run' };
const ignoreEvent = () => {};
const CALLS_BY_OBJECT = {
  execCmd: (keys) => cliManager.execCmd('true', keys),
  execTool: (keys) => cliManager.execTool('ohos-print', '', {}, 'ticket', keys),
  pty: (keys) => cliManager.execCmd('true', { pty: keys }),
  execute: (keys) => skillManager.execute({ ...skillCall, ...keys }),
  match: (keys) => skillManager.match('weather', keys),
  want: (keys) => agentManager.connectAgentExtensionAbility({ ...want, ...keys }, 'id', { onData: ignoreEvent }),
  agentCallback: (keys) => agentManager.connectAgentExtensionAbility(want, 'id', { onData: ignoreEvent, ...keys }),
  serviceCallback: (keys) =>
    agentManager.connectServiceExtensionAbility(kit.getContext(), want, { onConnect: ignoreEvent, ...keys }),
  skillResult: (keys) => scriptManager.completeArkTSScriptInApp({ abilityInfo: {} }, '1', keys),
};

for (const [object, key, remedy] of [
  ['execCmd', 'Policy', 'use policy'],
  ['execCmd', 'workdir', 'use workDir'],
  ['execCmd', 'timeOut', 'use timeout'],
  ['execCmd', 'is_shell_command', 'use isShellCommand'],
  ['execCmd', 'timeout_ms', 'use timeout, in seconds'],
  ['execCmd', 'readonly', 'it is a key of policy'],
  ['execTool', 'WORK_DIR', 'use workDir'],
  ['pty', 'Rows', 'use rows'],
  ['execute', 'bundle_name', 'use bundleName'],
  ['match', 'Limit', 'use limit'],
  ['want', 'deviceID', 'use deviceId'],
  ['agentCallback', 'ondisconnect', 'use onDisconnect'],
  ['serviceCallback', 'on_failed', 'use onFailed'],
  ['skillResult', 'Code', 'use code'],
]) {
  it(`throws 401 for ${key} in ${object}`, () => {
    assert.throws(() => CALLS_BY_OBJECT[object]({ [key]: 1 }), {
      code: 401,
      message: new RegExp(`${key}; ${remedy}$`),
    });
  });
}

it('ignores unrelated keys, absent values and helper methods', async () => {
  assert.equal((await cliManager.execCmd('true', { toolCallId: 'a', workdir: undefined })).status, 'completed');
  await assert.rejects(CALLS_BY_OBJECT.agentCallback({ onAuth() {}, _onAuth() {} }), { code: 35600001 });
});

it('names a number that is out of range', async () => {
  assert.throws(() => CALLS_BY_OBJECT.want({ flags: -1 }), { code: 401, message: /want\.flags is -1/ });
  await assert.rejects(skillManager.getAllSkillInfos(-1), { code: 401, message: /flags is -1/ });
});

it('resolves a workDir such as ~backup against the current directory', () => {
  const cwd = createTempDirectory();
  fs.mkdirSync(`${cwd}/~backup`);
  fs.mkdirSync(`${home}/project`);
  const body = `const pwd = async (workDir) => (await cliManager.execCmd('pwd', { workDir })).result.outputText;
    return [await pwd('~backup'), await pwd('~/project')];`;
  assert.deepEqual(evaluateInSubprocess(body, { cwd }), [`${cwd}/~backup\n`, `${home}/project\n`]);
});

const execToolLine = (cmd, options) => cliManager.execCmd(cmd, { isShellCommand: false, ...options });

it('runs a tool and no shell if isShellCommand is false', async () => {
  const { toolName, result } = await execToolLine(`ohos-print --text '$(id); a b' --force`, {
    workDir: '/absent',
    env: { EXTRA: 'set' },
  });
  assert.equal(toolName, 'ohos-print');
  assert.equal(result.outputText, '[--force][--text][$(id); a b]');
  assert.equal(result.errorText, '/');
  await assert.rejects(execToolLine('echo hello'), { code: 35600030, message: /"echo"/ });
  await assert.rejects(execToolLine('ohos-print --force | cat x'), { code: 401, message: /"cat" where --key/ });
  await assert.rejects(execToolLine('ohos-print', { policy: '{"typo":1}' }), { code: 401, message: /typo/ });
  assert.equal((await cliManager.execCmd('echo a | cat', { isShellCommand: true })).result.outputText, 'a\n');
});

it("types a tool line's values by the schema", async () => {
  const getOutput = async (cmd) => (await execToolLine(cmd)).result.outputText;
  assert.equal(await getOutput('ohos-print --text=007 --force=false --sizes 1'), '[--sizes][1][--text][007]');
  assert.equal(await getOutput('ohos-print --sizes 1 --sizes=2'), '[--sizes][1][--sizes][2]');
  assert.equal(await getOutput('ohos-print take --count -2'), '[take][--count][-2]');
  await assert.rejects(execToolLine('ohos-print take --count 4'), { code: 401, message: /count.*maximum of 3/ });
});

it('requires a system app for a tool line', () => {
  const { bundleName } = install('com.test.ordinary', { runtime: 'node' });
  const body = `return getErrorCode(() => cliManager.execCmd('ohos-print', { isShellCommand: false }))`;
  assert.equal(evaluateInSubprocess(body, { env: { ABILITYKIT_AS: bundleName } }), 202);
});
