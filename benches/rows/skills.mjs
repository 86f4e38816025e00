// Skills against an MCP server on Node, and the memory use of the processes.
import fs from 'node:fs';

import { listHosts } from '../../tests/node/support/apps.mjs';
import {
  ak,
  akJson,
  createStateDirectory,
  getBrokerPid,
  kit,
  release,
  getResidentMb,
} from '../../tests/node/support/fixture.mjs';
import { measureRow, createNodeContender, recordRow, isRowSelected } from '../support/measure.mjs';
import { getSupportPath, startMcpClient } from '../support/peers.mjs';

export default async function measureSkills() {
  const callSkill = () =>
    kit.skillManager.execute({ skillName: 'echo', functionName: 'echo', args: { arg1: 'hello' } });
  let peer;
  const startPeer = async () => (peer = await startMcpClient(process.execPath, [getSupportPath('mcp-server.mjs')]));
  const callPeer = () => peer.callToolOrThrow('echo', { arg1: 'hello' });
  // Changing an app's variables ends its host.
  const stopHost = async () => (ak(['env', 'com.bench.skill', 'RESTART=1']), kit.cliManager.listSessions());

  await measureRow('Skill, host start to first result', {
    abilitykit: createNodeContender(20, callSkill, { before: stopHost }),
    'MCP SDK server': createNodeContender(3, () => startPeer().then(callPeer), { before: () => peer?.close() }),
  });
  await (peer ?? startPeer());
  await Promise.all([callSkill(), callPeer()]);
  if (isRowSelected('memory')) {
    recordRow({
      group: 'sizes',
      name: 'Skill host, resident memory',
      value: getResidentMb(listHosts('com.bench.skill')[0].pid),
      unit: 'MB',
    });
    recordRow({ group: 'sizes', name: 'MCP SDK server, resident memory', value: getResidentMb(peer.pid), unit: 'MB' });
    const env = createStateDirectory();
    for (const args of [['exec', '-C', '/', 'true'], ['cards']]) akJson(args, { env });
    recordRow({
      group: 'sizes',
      name: 'Idle broker, resident memory',
      value: getResidentMb(getBrokerPid(env)),
      unit: 'MB',
    });
    recordRow({
      group: 'sizes',
      name: 'libabilitykit.so',
      value: fs.statSync(`${release}/libabilitykit.so`).size / 1e6,
      unit: 'MB',
    });
  }
  await measureRow('Skill, warm call from Node', {
    abilitykit: createNodeContender(5000, callSkill),
    'MCP SDK server': createNodeContender(2000, callPeer),
  });
  await peer.close();
}
