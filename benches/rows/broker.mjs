// Whether one client's slow requests delay another's commands, and whether a connect costs more among many connections.
import fs from 'node:fs';

import { createScript, install, writeSkillProject } from '../../tests/node/support/apps.mjs';
import {
  ak,
  createSeededRandom,
  createStateDirectory,
  createTempDirectory,
  getBrokerPid,
  start,
  startNode,
  writeFiles,
} from '../../tests/node/support/fixture.mjs';
import { isRowSelected, recordRow } from '../support/measure.mjs';

const ROUND_COUNT = 3;
const COMMANDS_PER_ROUND = 300;
const CONNECTS_PER_SAMPLE = 200;

const getPercentile = (samples, fraction) => samples.toSorted((a, b) => a - b)[Math.floor(samples.length * fraction)];

/** Times commands, 5 ms apart, while the process that `startLoad` returns is running. In microseconds. */
async function timeCommands(env, workDir, startLoad) {
  const load = startLoad();
  await load.nextLine();
  const client = startNode(
    `const samples = [];
    for (let index = 0; index <= ${COMMANDS_PER_ROUND}; index++) {
      await new Promise((resolve) => setTimeout(resolve, 5));
      const startTime = performance.now();
      await cliManager.execCmd('true', { workDir: ${JSON.stringify(workDir)} });
      samples.push((performance.now() - startTime) * 1e3);
    }
    console.log(JSON.stringify(samples.slice(1)));`,
    { env },
  );
  const samples = JSON.parse(await client.nextLine());
  if (load.exitCode !== null) throw new Error('the load ended before the measurement');
  load.kill('SIGKILL');
  await load.exited;
  // This also waits for the job that the load had started.
  ak(['stop'], { env });
  return samples;
}

/** `prepare` installs what the load needs, and returns the statement that the load repeats. */
async function measureStall(activity, workDir, prepare) {
  const name = `Command p99 while another client ${activity}`;
  if (!isRowSelected(name)) return;
  const env = createStateDirectory();
  const statement = prepare(env);
  const [loaded, baseline] = [[], []];
  for (let round = 0; round < ROUND_COUNT; round++) {
    const startClient = () => startNode(`console.log(); for (;;) { ${statement} }`, { env });
    loaded.push(...(await timeCommands(env, workDir, startClient)));
    // Each load keeps one thread busy.
    baseline.push(...(await timeCommands(env, workDir, () => start('sh', ['-c', 'echo; while :; do :; done']))));
  }
  const [p99, baselineP99] = [loaded, baseline].map((samples) => getPercentile(samples, 0.99));
  recordRow({ group: 'broker', name, value: p99 / 1000, unit: 'ms' });
  const ratioName = `${name}: the p99 beside a busy loop, divided by it`;
  recordRow({ group: 'broker', name: ratioName, value: baselineP99 / p99, unit: '×' });
}

function writeSkills(count) {
  const random = createSeededRandom(1);
  const createText = (length) => Array.from({ length }, () => `word${Math.floor(random() * 5000)}`).join(' ');
  const createEntry = (_, index) => [
    `skill-${index}/SKILL.md`,
    `---\nname: skill-${index}\ndescription: ${createText(30)}\n---\n${createText(400)}\n`,
  ];
  return writeFiles(createTempDirectory('skills'), Object.fromEntries(Array.from({ length: count }, createEntry)));
}

async function measureConnectCost() {
  const name = 'Broker CPU per connect';
  if (!isRowSelected(name)) return;
  const env = createStateDirectory();
  install('com.bench.connections', { env });
  const brokerPid = getBrokerPid(env);
  const getCpuMicroseconds = () =>
    fs
      .readdirSync(`/proc/${brokerPid}/task`)
      .reduce((sum, task) => sum + parseInt(fs.readFileSync(`/proc/${brokerPid}/task/${task}/schedstat`)) / 1e3, 0);
  // It opens connections until it has the number that it reads from stdin.
  const client = startNode(
    `const want = { bundleName: 'com.bench.connections', abilityName: 'Agent' };
    let count = 0;
    for await (const line of process.stdin) {
      for (; count < parseInt(line); count++) await agentManager.connectAgentExtensionAbility(want, 'probe', { onData() {} });
      console.log();
    }`,
    { env },
  );
  const openConnections = (count) => (client.stdin.write(`${count}\n`), client.nextLine());
  const costs = [];
  for (const count of [400, 4096]) {
    await openConnections(count - CONNECTS_PER_SAMPLE);
    const before = getCpuMicroseconds();
    if ((await openConnections(count)) === undefined) throw new Error(`cannot open ${count} connections`);
    costs.push((getCpuMicroseconds() - before) / CONNECTS_PER_SAMPLE);
    recordRow({
      group: 'broker',
      name: `${name}, at ${count.toLocaleString('en')} connections`,
      value: costs.at(-1),
      unit: 'µs',
    });
  }
  recordRow({ group: 'broker', name: `${name}: at 400, divided by at 4,096`, value: costs[0] / costs[1], unit: '×' });
  client.kill('SIGKILL');
  ak(['stop'], { env });
}

export default async function measureBroker(workDir) {
  await measureStall('installs 10,000 skills', workDir, () => {
    const args = JSON.stringify(['install', writeSkills(10_000)]);
    return `process.getBuiltinModule('child_process').execFileSync('abilitykit', ${args}, { stdio: 'ignore' })`;
  });
  await measureStall('matches over 10,000 skills', workDir, (env) => {
    ak(['install', writeSkills(10_000)], { env });
    return `await skillManager.match(Array.from({ length: 5000 }, (_, index) => 'word' + index).join(' '), 1000)`;
  });
  await measureStall('lists a linked project of 50,000 files', workDir, (env) => {
    const createEntry = (_, index) => [`assets/${Math.floor(index / 100)}/${index}`, ''];
    const files = Object.fromEntries(Array.from({ length: 50_000 }, createEntry));
    const project = writeSkillProject('com.bench.linked', { linked: createScript({ f: '' }) }, { files });
    ak(['install', project, '--link'], { env });
    return `await skillManager.describe('linked')`;
  });
  await measureConnectCost();
}
