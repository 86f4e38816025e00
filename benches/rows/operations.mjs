// The other operations, through each interface, at a usual size and at ten times it.
import { setTimeout as sleep } from 'node:timers/promises';

import { createApiCard, connect, connectService, writeProject } from '../../tests/node/support/apps.mjs';
import {
  ak,
  createStateDirectory,
  writeConfig,
  createTempDirectory,
  kit,
  release,
  createSeededRandom,
  writeFiles,
} from '../../tests/node/support/fixture.mjs';
import { measureRow, createCContender, createNodeContender } from '../support/measure.mjs';
import { startMcpClient } from '../support/peers.mjs';

const { agentManager, cliManager, skillManager } = kit;
const measureOperation = (name, interfaces) => measureRow(name, interfaces, { group: 'operations', rounds: 2 });
async function measureOperationWithGap(name, interfaces) {
  await measureOperation(name, interfaces);
  await measureRow(`${name}, 20 ms apart`, interfaces, {
    group: 'operations',
    rounds: 2,
    pace: { count: 10, gapMs: 20 },
  });
}

/** Started from C, as a fork of this process would take longer than the command. */
const createCommandLineContender = (count, words, env) =>
  createCContender('command-line', count, { env: { ...env, BENCH_WORDS: words.join('\n') } });
const createCliContender = (count, args, env) =>
  createCommandLineContender(count, [`${release}/abilitykit`, ...args], env);
const createArray = (count, make) => Array.from({ length: count }, (_, n) => make(n));

/** Synthetic words with a Zipf-like distribution. */
const random = createSeededRandom(5);
const generateWords = (count) => createArray(count, () => `w${Math.floor(5000 ** random()).toString(36)}x`).join(' ');
const skillDirectory = createTempDirectory('plain');

async function measureMatch(mcp, count) {
  const formatSkill = (n) =>
    `---\nname: skill-${n}\ndescription: ${generateWords(30)}\n---\n## Triggers\n- ${generateWords(8)}\n- ${generateWords(8)}\n\nDo not call when:\n- ${generateWords(8)}\n`;
  ak([
    'install',
    writeFiles(skillDirectory, Object.fromEntries(createArray(count, (n) => [`skill-${n}/SKILL.md`, formatSkill(n)]))),
  ]);
  const sentence = generateWords(12);
  await measureOperationWithGap(`match among ${count.toLocaleString('en')} skills`, {
    C: createCContender('match', 300, { env: { BENCH_SENTENCE: sentence } }),
    Node: createNodeContender(300, () => skillManager.match(sentence)),
    'command line': createCliContender(50, ['match', sentence]),
    MCP: createNodeContender(100, () => mcp.callToolOrThrow('find_skills', { query: sentence })),
  });
}

export async function measureCardOperations(count) {
  const mcp = await startMcpClient('abilitykit', ['mcp', '--dir', createTempDirectory()]);
  await measureOperationWithGap(`List ${count.toLocaleString('en')} cards`, {
    C: createCContender('all-cards', 20),
    Node: createNodeContender(20, () => agentManager.getAllAgentCards()),
    'command line': createCliContender(10, ['cards', '--json']),
    MCP: createNodeContender(10, () => mcp.callToolOrThrow('list_agents', {})),
  });
  const card = createApiCard('com.bench.c', 'registered');
  await measureOperationWithGap(`Register and delete a card, among ${count.toLocaleString('en')}`, {
    C: createCContender('register', 100, { env: { BENCH_CARD: JSON.stringify(card) } }),
    Node: createNodeContender(100, () =>
      agentManager.registerAgentCard(card).then(() => agentManager.deleteAgentCard('com.bench.c', 'registered')),
    ),
  });
  await mcp.close();
  const findCards = () => agentManager.getAgentCardsByBundleName('com.bench.c');
  await measureBrokerStart(
    `Start the broker and find a card, among ${count.toLocaleString('en')}`,
    ['cards', 'com.bench.c'],
    findCards,
  );
}

export async function measureConnect(load) {
  const mcp = await startMcpClient('abilitykit', ['mcp', '--dir', createTempDirectory()]);
  await measureOperationWithGap(`Connect to a running agent, and disconnect${load}`, {
    C: createCContender('connect', 500),
    Node: createNodeContender(500, async () => (await connect('com.bench.c')).close()),
    'command line': createCliContender(50, ['connect', 'com.bench.c', 'probe', '--wait', '0']),
    MCP: createNodeContender(100, () =>
      mcp.callToolOrThrow('message_agent', {
        agentId: 'probe',
        bundleName: 'com.bench.c',
        message: 'x',
        quietMs: 0,
        close: true,
      }),
    ),
  });
  await mcp.close();
}

export default async function measureOperations(cwd) {
  const mcp = await startMcpClient('abilitykit', ['mcp', '--dir', cwd]);
  await measureOperationWithGap('Command', {
    C: createCContender('command', 300),
    Node: createNodeContender(300, () => cliManager.execCmd('true', { workDir: cwd })),
    'command line': createCliContender(50, ['exec', '-C', cwd, 'true']),
    MCP: createNodeContender(300, () => mcp.callToolOrThrow('run_command', { command: 'true' })),
  });
  const [path, content] = ['source.txt', `${'x'.repeat(79)}\n`.repeat(250)];
  for (const [name, tool, args] of [
    ['Write', 'write_file', { path, content: `${content}last` }],
    ['Read', 'read_file', { path }],
    ['Edit', 'edit_file', { path, oldText: 'last', newText: 'x last' }],
  ])
    await measureOperation(`${name} a file of 20 KB`, {
      MCP: createNodeContender(100, () => mcp.callToolOrThrow(tool, args)),
    });
  writeConfig('[commands]\nmax_running = 640');
  for (const size of [64, 640]) {
    await measureOperation(`${size} commands at once`, {
      C: createCContender('many-commands', 640 / size + 2, { size }),
      Node: createNodeContender(640 / size + 2, () => Promise.all(createArray(size, () => cliManager.execCmd('true')))),
      'command line': createCommandLineContender(2, [
        '/bin/sh',
        '-c',
        `seq ${size} | xargs -P ${size} -I '{}' abilitykit exec -n -C ${cwd} true`,
      ]),
      MCP: createNodeContender(640 / size + 2, () =>
        Promise.all(createArray(size, () => mcp.callToolOrThrow('run_command', { command: 'true' }))),
      ),
    });
  }
  await measureOperationWithGap('Skill call', {
    C: createCContender('skill', 3000),
    Node: createNodeContender(3000, () =>
      skillManager.execute({ skillName: 'echo', functionName: 'echo', args: ['hello'] }),
    ),
    'command line': createCommandLineContender(50, [
      `${release}/ohos-arkTSScript`,
      '--skillName',
      'echo',
      '--functionName',
      'echo',
    ]),
    MCP: createNodeContender(1000, () =>
      mcp.callToolOrThrow('call_skill', { skillName: 'echo', functionName: 'echo', args: { arg1: 'hello' } }),
    ),
  });
  await measureConnect('');
  const service = await connectService('com.bench.c');
  for (const size of [1000, 10_000]) {
    const writeRequest = (data) => (data.writeInt(1), data.writeInt(2), data.writeString('x'.repeat(size)));
    await measureOperationWithGap(`rpc request of ${size / 1000} KB`, {
      C: createCContender('rpc', 3000, { size }),
      Node: createNodeContender(3000, () => service.request(1, writeRequest)),
    });
  }
  await service.close();
  for (const count of [100, 1000]) await measureMatch(mcp, count);
  await mcp.close();

  const env = createStateDirectory();
  for (const count of [100, 1000]) {
    const app = writeProject('com.bench.install', {
      files: Object.fromEntries(createArray(count, (n) => [`files/${n % 20}/${n}`, 'x'.repeat(4000)])),
    });
    await measureOperation(`Install an app of ${count.toLocaleString('en')} files`, {
      'command line': createCliContender(5, ['install', app], env),
    });
  }
  await measureBrokerStart('Start the broker and run a first command', ['exec', '-C', cwd, 'true'], () =>
    cliManager.execCmd('true', { workDir: cwd }),
  );
}

async function measureBrokerStart(name, args, call) {
  // The pause lets this process's client detect that its broker has exited.
  const before = async () => (ak(['stop']), sleep(20));
  const runWithNewBroker = async () => {
    const samples = [];
    while (samples.length < 10) samples.push(...(await before().then(createCliContender(1, args))).samples);
    return { samples };
  };
  await measureOperation(name, { Node: createNodeContender(10, call, { before }), 'command line': runWithNewBroker });
}
