// Messages and cards. They run twice: on an empty broker, and on one with 10,000 cards and 1,000 connections.
import { fork } from 'node:child_process';
import { once } from 'node:events';

import grpc from '@grpc/grpc-js';

import { createTempDirectory, kit } from '../../tests/node/support/fixture.mjs';
import { ECHO } from '../support/echo-child.mjs';
import { measureRow, createCContender, createNodeContender } from '../support/measure.mjs';
import { getSupportPath } from '../support/peers.mjs';

const BURST_SIZE = 100_000;
const TEXT = 'x'.repeat(64);

/** `open` takes the handler of answers, and returns the send function. */
async function createMessageClient(open) {
  let resolveAnswer;
  const send = await open(() => resolveAnswer());
  const sendAndWait = () => new Promise((resolve) => ((resolveAnswer = resolve), send(TEXT)));
  const oneWayText = `#${TEXT.slice(1)}`;
  const sendBurst = () => {
    for (let n = 0; n < BURST_SIZE; n++) send(oneWayText);
    return sendAndWait();
  };
  return { sendAndWait, sendBurst };
}

export default async function measureMessages(suffix, cardCount) {
  for (const [label, size, count] of [
    ['64 B', 64, 20_000],
    ['64 KiB', 64 << 10, 3000],
    ['1 MiB', 1 << 20, 300],
  ]) {
    const contenders = {
      abilitykit: createCContender('round-trip', count, { size }),
      'dbus-broker': createCContender('dbus-round-trip', count / 10, { size }),
      'socket pair': createCContender('socket-pair', count / 2, { size }),
    };
    await measureRow(`Round trip of ${label} from C${suffix}`, contenders);
  }
  const createPacedContender = (mode) => createCContender(mode, 30, { size: 64, gapMs: 20 });
  if (!suffix)
    await measureRow(
      'Round trip of 64 B from C, 20 ms apart',
      { abilitykit: createPacedContender('round-trip'), 'dbus-broker': createPacedContender('dbus-round-trip') },
      { rounds: 3 },
    );
  const oneWay = {
    abilitykit: createCContender('one-way', 10, { size: 64 }),
    'dbus-broker': createCContender('dbus-one-way', 1, { size: 64 }),
  };
  await measureRow(`One-way 64 B from C${suffix}`, oneWay, { per: BURST_SIZE, rounds: 3 });

  const address = `unix:${createTempDirectory()}/grpc`;
  const forked = fork(getSupportPath('echo-child.mjs'), [address]);
  await once(forked, 'message');
  const [rpc, want] = [
    new (grpc.makeGenericClientConstructor(ECHO))(address, grpc.credentials.createInsecure()),
    { bundleName: 'com.bench.node', abilityName: 'Agent' },
  ];
  const stream = rpc.talk().on('error', () => {});
  let proxy;
  const agentClient = await createMessageClient(
    async (onData) => (
      (proxy = await kit.agentManager.connectAgentExtensionAbility(want, 'probe', { onData })),
      (text) => proxy.sendData(text)
    ),
  );
  const ipcClient = await createMessageClient((onData) => (forked.on('message', onData), (text) => forked.send(text)));
  const grpcClient = await createMessageClient((onData) => (stream.on('data', onData), (text) => stream.write(text)));
  const roundTripContenders = {
    abilitykit: createNodeContender(10_000, agentClient.sendAndWait),
    'fork IPC': createNodeContender(5000, ipcClient.sendAndWait),
    'grpc-js': createNodeContender(2000, grpcClient.sendAndWait),
  };
  await measureRow(`Round trip of 64 B from Node${suffix}`, roundTripContenders);
  await measureRow(
    `One-way 64 B from Node${suffix}`,
    {
      abilitykit: createNodeContender(5, agentClient.sendBurst),
      'fork IPC': createNodeContender(2, ipcClient.sendBurst),
    },
    { per: BURST_SIZE, rounds: 3 },
  );
  await kit.agentManager.disconnectAgentExtensionAbility(proxy);
  rpc.close();
  forked.disconnect();

  const lookupContenders = {
    abilitykit: createCContender('one-card', 5000, { size: cardCount }),
    'socket pair': createCContender('socket-pair', 10_000, { size: 400 }),
  };
  await measureRow(`One card among ${cardCount.toLocaleString('en')} from C${suffix}`, lookupContenders);
}
