// Timeouts and abort signals for any call, and the cancellation of skill calls.
import { ak, createUniqueSleepCommand, getBrokerPid, kit, waitUntil } from './support/fixture.mjs';

import assert from 'node:assert/strict';
import { it } from 'node:test';

import { createScript, writeSkillProject } from './support/apps.mjs';

const { agentManager, cliManager, skillManager, withCallOptions } = kit;

it('settles calls while the broker is stopped', async (context) => {
  await agentManager.getAllAgentCards();
  const brokerPid = getBrokerPid();
  process.kill(brokerPid, 'SIGSTOP');
  context.after(() => process.kill(brokerPid, 'SIGCONT'));
  const want = { bundleName: 'com.example.absent', abilityName: 'Agent' };
  const calls = [
    () => agentManager.getAllAgentCards(),
    () => agentManager.connectAgentExtensionAbility(want, 'id', { onData() {}, onAuth() {} }),
    () =>
      agentManager.connectServiceExtensionAbility(kit.getContext(), want, {
        onConnect() {},
        onDisconnect() {},
        onFailed() {},
      }),
    () => cliManager.execCmd('true', { callback: { onEvent: assert.fail } }),
    () => skillManager.execute({ skillName: 'absent', functionName: 'run' }),
  ];
  for (const start of calls)
    await assert.rejects(withCallOptions({ timeoutMs: 20 }, start), { code: 110, message: /within 20 ms/ });

  const controller = new AbortController();
  const pending = withCallOptions({ signal: controller.signal, timeoutMs: Infinity }, calls[0]);
  controller.abort('reason');
  await assert.rejects(pending, (reason) => reason === 'reason');
});

it('applies options only to the calls that it starts', async () => {
  const sleep = createUniqueSleepCommand();
  const controller = new AbortController();
  const limited = withCallOptions({ signal: controller.signal }, () => cliManager.execCmd(`exec ${sleep}`));
  const { sessionId } = await cliManager.execCmd(`exec ${sleep}`, { background: true });
  await waitUntil(() => sleep.count() === 2);
  controller.abort();
  await assert.rejects(limited, { name: 'AbortError' });
  await waitUntil(() => sleep.count() === 1);

  await assert.rejects(
    withCallOptions({ timeoutMs: 1 }, () => cliManager.waitSession(sessionId)),
    { code: 110 },
  );
  assert.equal((await cliManager.querySession(sessionId)).status, 'running');
  await cliManager.clearSession(sessionId);
});

it('refuses invalid options', async () => {
  await assert.rejects(withCallOptions({ timeoutMs: 0 }, cliManager.listSessions), {
    code: 401,
    message: /timeoutMs is 0/,
  });
  assert.throws(() => withCallOptions({ timeout: 1 }, cliManager.listSessions), {
    code: 401,
    message: /use timeoutMs/,
  });
});

it('cancels a skill call in its host', async () => {
  const script = createScript({
    wait: `console.log('waiting'); await new Promise((resolve) => setTimeout(resolve, 1e6));`,
    answer: 'return 42;',
  });
  ak(['install', writeSkillProject('com.example.slow', { slow: script })]);
  const readLog = () => ak(['logs', 'com.example.slow'], { check: false }).stdout;
  const controller = new AbortController();
  const pending = skillManager.execute({ skillName: 'slow', functionName: 'wait', signal: controller.signal });
  await waitUntil(() => readLog().includes('waiting'));
  controller.abort();
  await assert.rejects(pending, { name: 'AbortError' });
  await waitUntil(() => /wait in .*: cancelled by its caller/.test(readLog()));
  assert.equal((await skillManager.execute({ skillName: 'slow', functionName: 'answer' })).result.value, 42);
});
