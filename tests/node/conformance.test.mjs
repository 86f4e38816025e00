// Every error code of every agentManager operation, from its real cause, through C and through Node.
// Where it can, a row also has the causes of the codes that follow it, which shows the order.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';

import { createApiCard, createCard, install, writeProject } from './support/apps.mjs';
import {
  ak,
  createStateDirectory,
  getBrokerPid,
  writeConfig,
  waitUntil,
  isAlive,
  start,
  getToolPath,
} from './support/fixture.mjs';

const DRIVERS = {
  C: [getToolPath('driver')],
  'C, asynchronous': [getToolPath('driver'), '--async'],
  Node: [process.execPath, fileURLToPath(new URL('support/driver.mjs', import.meta.url))],
};

const [ABSENT, TARGET, ORDINARY, BARE, CALLER, FALLEN] = [
  'absent',
  'target',
  'ordinary',
  'bare',
  'caller',
  'fallen',
].map((name) => `com.test.${name}`);
const [EXPIRED, BLOCKED, MANAGED, GUARDED, HIDDEN] = ['expired', 'blocked', 'managed', 'guarded', 'hidden'].map(
  (name) => `com.test.${name}`,
);
const [BROKEN, FULL, LOW, SLOW, FETCHED, BEHIND] = ['broken', 'full', 'low', 'slow', 'fetched', 'behind'].map(
  (name) => `com.test.${name}`,
);
const range = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const createAppInfo = (abilityName, bundleName = TARGET) => ({ appInfo: { bundleName, abilityName } });
const BAD_CLONE = { 'ohos.extra.param.key.appCloneIndex': 7 };

function setUp(env) {
  const requests = ['GET_AGENT_CARD', 'MODIFY_AGENT_CARD', 'CONNECT_AGENT'];
  const closed = { exported: false, permissions: ['com.test.permission.SECRET'] };
  const app = (name, options, ...flags) => install(name, { env, ...options }, ...flags);
  app(TARGET, { cards: [createCard('probe', { version: '2.0.0' }), ...range(6, (n) => createCard(`a${n}`))] });
  app(ORDINARY, { requests });
  app(BARE, {}, '--system');
  app(FALLEN);
  app(CALLER, { requests }, '--system');
  app(BEHIND, { requests }, '--system');
  app(EXPIRED, { ability: closed }, '--expires', '2001-01-01');
  for (const name of [BLOCKED, MANAGED, GUARDED]) app(name, { ability: closed });
  app(HIDDEN, { ability: { exported: false } });
  app(BROKEN, { files: { host: '#!/bin/sh\nexit 1' } });
  app(FULL, { cards: range(1000, (n) => createCard(`a${n}`)) });
  app(LOW, { cards: range(101, (n) => createCard(`low${n}`, { type: 'LOW_CODE' })) }, '--system');
  for (const args of [
    [BLOCKED, '--block'],
    [MANAGED, '--block', '--edm'],
    [BEHIND, '--background'],
    [EXPIRED, '--block'],
  ])
    ak(['control', ...args], { env });
  const installer = `case $0 in ${FETCHED}) abilitykit install ${writeProject(FETCHED)};; *) sleep 99;; esac`;
  writeConfig(
    `[install]\non_demand = ["sh", "-c", ${JSON.stringify(installer)}]\ntimeout_ms = 3000`,
    env.ABILITYKIT_HOME,
  );
}

const createPermissionRows = (...call) => [
  [202, ORDINARY, call],
  [201, BARE, call],
];
const connect = (bundle, id = 'probe', parameters = undefined) => ['connect', bundle, 'Agent', id, parameters];
const service = (bundle, parameters = undefined) => ['connectService', bundle, 'Service', '', parameters];
const createLaunchRows = (call) => [
  [16000008, CALLER, call(EXPIRED, BAD_CLONE)],
  [16000012, CALLER, call(BLOCKED, BAD_CLONE)],
  [16000013, CALLER, call(MANAGED, BAD_CLONE)],
  [16000073, CALLER, call(GUARDED, BAD_CLONE)],
  [16000073, CALLER, call(TARGET, { 'ohos.extra.param.key.appCloneIndex': 1001 })],
  [16000005, CALLER, call(GUARDED)],
  [16000004, CALLER, call(HIDDEN)],
  [0, '', call(GUARDED)],
  [16000050, CALLER, call(BROKEN)],
  [0, CALLER, call(TARGET)],
];
const fiveAgents = range(5, (n) => connect(TARGET, `a${n}`));
const admin =
  (...args) =>
  (env) =>
    ak(args, { env });
const promote = (env) => install(FALLEN, { env, requests: ['CONNECT_AGENT'] }, '--system');
const demote = (env) => install(FALLEN, { env });
const killBroker = async (env) => {
  const pid = getBrokerPid(env);
  process.kill(pid, 'SIGKILL');
  await waitUntil(() => !isAlive(pid));
};

/** The code, whom to act as, steps that must succeed, and the call. */
const TABLE = {
  getAllAgentCards: [...createPermissionRows('all'), [0, CALLER, ['all']]],
  getAgentCardsByBundleName: [
    ...createPermissionRows('ofBundle', ABSENT),
    [18500001, CALLER, ['ofBundle', ABSENT]],
    [0, CALLER, ['ofBundle', TARGET]],
  ],
  getAgentCardByAgentId: [
    ...createPermissionRows('one', ABSENT, 'none'),
    [18500001, CALLER, ['one', ABSENT, 'none']],
    [35600001, CALLER, ['one', TARGET, 'none']],
    [0, CALLER, ['one', TARGET, 'probe']],
  ],
  registerAgentCard: [
    [401, ORDINARY, ['register', createApiCard(ABSENT, 'new', { name: 5 })]],
    ...createPermissionRows('register', createApiCard(ABSENT, 'new', { skills: [], version: '1' })),
    [401, CALLER, ['register', createApiCard(ABSENT, 'new', { skills: [], version: '1' })]],
    [35600005, CALLER, ['register', createApiCard(ABSENT, 'new', { version: '1' })]],
    [18500001, CALLER, ['register', createApiCard(ABSENT, 'new', { type: 2 })]],
    [16000001, CALLER, ['register', createCard('probe', { type: 2, ...createAppInfo('None') })]],
    [16000002, CALLER, ['register', createCard('probe', { type: 2, ...createAppInfo('Service') })]],
    [202, CALLER, ['register', createApiCard(TARGET, 'probe', { type: 2 })]],
    [35600006, CALLER, ['register', createApiCard(FULL, 'a0')]],
    [35600008, CALLER, ['register', createApiCard(FULL, 'new')]],
    [
      0,
      CALLER,
      ['register', createApiCard(SLOW, 'probe', { type: 1 })],
      ['register', createApiCard(FETCHED, 'probe', { type: 1 })],
    ],
  ],
  updateAgentCard: [
    [401, ORDINARY, ['update', createApiCard(ABSENT, 'new', { skills: 'none' })]],
    ...createPermissionRows('update', createApiCard(ABSENT, 'new', { version: 'v1.0.0' })),
    [35600005, CALLER, ['update', createApiCard(ABSENT, 'new', { version: 'v1.0.0' })]],
    [18500001, CALLER, ['update', createApiCard(ABSENT, 'new')]],
    [16000001, CALLER, ['update', createCard('new', createAppInfo('None'))]],
    [16000002, CALLER, ['update', createCard('new', createAppInfo('Service'))]],
    [35600001, CALLER, ['update', createApiCard(TARGET, 'new', { type: 2 })]],
    [401, CALLER, ['update', createCard('probe', { type: 1, version: '0.1.0', ...createAppInfo('Other', SLOW) })]],
    [202, CALLER, ['update', createApiCard(TARGET, 'probe', { type: 2 })]],
    [35600004, CALLER, ['update', createApiCard(TARGET, 'probe')]],
    [0, CALLER, ['update', createApiCard(TARGET, 'probe', { version: '2.0.0' })]],
  ],
  deleteAgentCard: [
    ...createPermissionRows('delete', '', ''),
    [401, CALLER, ['delete', '', 'none']],
    [35600001, CALLER, ['delete', ABSENT, 'none']],
    [0, CALLER, ['delete', FULL, 'a0']],
  ],
  connectAgentExtensionAbility: [
    [401, ORDINARY, connect(ABSENT, '')],
    ...createPermissionRows(...connect(ABSENT)),
    [16000053, BEHIND, connect(ABSENT)],
    [35600001, CALLER, connect(ABSENT)],
    [16000002, CALLER, ['connect', TARGET, 'None', 'probe']],
    [
      16000001,
      CALLER,
      ['register', createApiCard(BARE, 'kept')],
      (env) => install(BARE, { env, module: { extensionAbilities: [] } }, '--system'),
      connect(BARE, 'kept'),
    ],
    [
      16000002,
      CALLER,
      (env) => install(BARE, { env, ability: { type: 'service' } }, '--system'),
      connect(BARE, 'kept'),
    ],
    [35600007, CALLER, connect(LOW, 'low0'), ...fiveAgents.slice(1), connect(LOW, 'low0')],
    [35600003, '', ...range(100, (n) => connect(LOW, `low${n}`)), connect(LOW, 'low100')],
    [35600003, CALLER, ...fiveAgents, connect(TARGET, 'a0'), connect(EXPIRED)],
    [0, CALLER, ...fiveAgents, ['disconnect', 0], connect(TARGET, 'a5')],
    [16000055, CALLER, connect(SLOW, 'probe', BAD_CLONE)],
    [0, CALLER, connect(FETCHED)],
    ...createLaunchRows((bundle, parameters) => connect(bundle, 'probe', parameters)),
  ],
  sendData: [
    [35600002, CALLER, connect(TARGET), ['send', 0, 'x'], ['send', 0, 'x'.repeat((16 << 20) + 1)]],
    [35600002, CALLER, connect(TARGET), ['disconnect', 0], ['send', 0, 'x']],
  ],
  disconnectAgentExtensionAbility: [
    [401, CALLER, ['disconnect', 0]],
    [401, CALLER, connect(TARGET), ['disconnect', 0], ['disconnect', 0]],
    [202, FALLEN, promote, connect(TARGET), demote, ['disconnect', 0]],
    [201, FALLEN, promote, connect(TARGET), admin('revoke', FALLEN, 'CONNECT_AGENT'), ['disconnect', 0]],
  ],
  notifyLowCodeAgentComplete: [
    ...createPermissionRows('complete', ''),
    [401, CALLER, ['complete', '']],
    [35600001, CALLER, connect(TARGET), ['complete', 'probe']],
    [35600001, CALLER, connect(LOW, 'low1'), ['complete', 'low1'], ['complete', 'low1']],
    [0, CALLER, connect(LOW, 'low1'), ['complete', 'low1'], connect(LOW, 'low1')],
  ],
  connectServiceExtensionAbility: [
    [202, ORDINARY, service(ABSENT)],
    [16000001, CALLER, service(ABSENT)],
    [16000002, CALLER, ['connectService', EXPIRED, 'Agent']],
    ...createLaunchRows(service),
  ],
  disconnectServiceExtensionAbility: [
    [401, ORDINARY, ['disconnectService', 0]],
    [401, CALLER, service(TARGET), ['disconnectService', 0], ['disconnectService', 0]],
    [202, FALLEN, promote, service(TARGET), demote, ['disconnectService', 0]],
  ],
  'any operation': [
    [201, CALLER, ['all'], admin('revoke', CALLER, 'GET_AGENT_CARD'), ['all']],
    [0, CALLER, admin('grant', CALLER, 'GET_AGENT_CARD'), killBroker, ['all']],
    [16000050, '', (env) => writeConfig('[agents', env.ABILITYKIT_HOME), ['all']],
  ],
};

for (const [name, [program, ...args]] of Object.entries(DRIVERS)) {
  describe(`through ${name}`, () => {
    const env = createStateDirectory();
    it('installs the apps', () => setUp(env));

    async function collectErrorCodes(actAs, steps) {
      const driver = start(program, args, { env: { ...env, ABILITYKIT_AS: actAs } });
      const codes = [];
      for (const step of steps) {
        if (typeof step === 'function') {
          await step(env);
          continue;
        }
        driver.stdin.write(
          `${step.map((field) => (typeof field === 'object' ? JSON.stringify(field) : (field ?? ''))).join('\t')}\n`,
        );
        codes.push(Number(await driver.nextLine()));
      }
      driver.stdin.end();
      await driver.exited;
      return codes;
    }

    // JavaScript cannot make up a context; agents.test.mjs has one outlive its ability.
    const staleContext =
      name === 'Node'
        ? {}
        : {
            'a context that is gone': [
              [16000011, ORDINARY, ['connectService', ABSENT, 'None', 'stale']],
              [16000011, ORDINARY, ['disconnectService', 0, '', 'stale']],
            ],
          };
    for (const [operation, rows] of Object.entries({ ...staleContext, ...TABLE })) {
      it(operation, async () => {
        for (const [index, [code, actAs, ...steps]] of rows.entries()) {
          const codes = await collectErrorCodes(actAs, steps);
          assert.deepEqual(
            codes,
            [...range(codes.length - 1, () => 0), code],
            `row ${index} gave ${codes.slice(-6)}, not ${code}`,
          );
        }
      });
    }
  });
}
