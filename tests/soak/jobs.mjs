// The work of a client. Each job does `count` operations or throws, and checks every answer.
import assert from 'node:assert/strict';

import { agentManager, cliManager, skillManager } from 'abilitykit';

import { answerApproval, changeAndUndo, downloadThroughRelay, echoThroughUnixSocket } from './sandbox-jobs.mjs';

const HOSTS = ['c', 'arkts', 'node'];
const MAX_IN_FLIGHT = 500;
const VERSIONED_CARD = { bundleName: 'com.soak.c', agentId: 'probe' };
let callCount = 0;

const createMessage = (index) => (index % 1000 === 999 ? `${index} ${'é'.repeat(5000)}` : `${index} of many`);

/** Connects, and has `count` messages come back whole and in order. */
async function echoMessages(count) {
  let [sent, received, proxy, resolve, reject] = [0, 0];
  const finished = new Promise((...settle) => ([resolve, reject] = settle));
  finished.catch(() => {});
  const send = () => {
    while (sent < count && sent - received < MAX_IN_FLIGHT) proxy.sendData(createMessage(sent++));
  };
  const onData = (text) => {
    try {
      assert.equal(text, createMessage(received++));
      if (received === count) resolve();
      if (sent - received < MAX_IN_FLIGHT / 2) send();
    } catch (error) {
      reject(error);
    }
  };
  const onDisconnect = () => reject(Object.assign(new Error('the agent has disconnected'), { code: 'disconnected' }));
  const want = { bundleName: `com.soak.${HOSTS[callCount++ % HOSTS.length]}`, abilityName: 'Agent' };
  proxy = await agentManager.connectAgentExtensionAbility(want, 'probe', { onData, onDisconnect });
  try {
    send();
    await finished;
  } catch (error) {
    await agentManager.disconnectAgentExtensionAbility(proxy).catch(() => {});
    throw error;
  }
  await agentManager.disconnectAgentExtensionAbility(proxy);
}

async function runCommand() {
  const number = callCount++;
  if (number % 100 === 50) {
    const { sessionId } = await cliManager.execCmd('setsid sleep 999 & sleep 999', { background: true });
    return cliManager.clearSession(sessionId);
  }
  const backgroundCommand = number % 100 === 0 ? 'setsid sleep 999 >/dev/null 2>&1 &' : '';
  const { result } = await cliManager.execCmd(`${backgroundCommand} echo ${number}; exit ${number % 3}`);
  assert.deepEqual([result.outputText, result.exitCode], [`${number}\n`, number % 3], JSON.stringify(result));
}

async function callSkill() {
  const word = `word ${callCount++}`;
  const outcome = await skillManager.execute({ skillName: 'mirror', functionName: 'repeat', args: [word] });
  assert.deepEqual([outcome.code, outcome.result?.value], [0, word]);
}

/** Raises a card's version by one, after checking that the last raise to be acknowledged is still there. */
async function incrementCardVersion(_, acknowledged) {
  const card = await agentManager.getAgentCardByAgentId(VERSIONED_CARD.bundleName, VERSIONED_CARD.agentId);
  const stored = Number(card.version.split('.')[2]);
  assert.ok(stored >= acknowledged, `write ${acknowledged} was acknowledged, and the store has ${stored}`);
  await agentManager.updateAgentCard({
    ...card,
    version: `1.0.${stored + 1}`,
    appInfo: { bundleName: VERSIONED_CARD.bundleName, abilityName: 'Agent' },
  });
  return stored + 1;
}

const repeatOperation = (operation) => async (count) => {
  for (let done = 0; done < count; done++) await operation();
};

export const JOBS = {
  commands: repeatOperation(runCommand),
  messages: echoMessages,
  connects: repeatOperation(() => echoMessages(1)),
  skills: repeatOperation(callSkill),
  sockets: repeatOperation(echoThroughUnixSocket),
  downloads: repeatOperation(downloadThroughRelay),
  approvals: repeatOperation(answerApproval),
  undos: repeatOperation(changeAndUndo),
  writes: incrementCardVersion,
  /** Leaves a command running, for the end of this process or of the broker to clean up. */
  startBackgroundCommand: () => cliManager.execCmd('setsid sleep 999 & sleep 999', { background: true }).then(() => {}),
};
