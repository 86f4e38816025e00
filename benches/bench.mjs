// Measures every row, and writes results.json and, from that, the tables and the chart in the docs.
import fs from 'node:fs';
import os from 'node:os';

import { createCard, install, createScript, writeSkillProject } from '../tests/node/support/apps.mjs';
import { ak, createTempDirectory, home, root, startNode, writeFiles } from '../tests/node/support/fixture.mjs';
import { UNDER_LOAD_SUFFIX, writeDocs } from './report.mjs';
import measureA2a from './rows/a2a.mjs';
import measureBroker from './rows/broker.mjs';
import measureChanges from './rows/changes.mjs';
import measureCommands from './rows/commands.mjs';
import measureFileCalls from './rows/file-calls.mjs';
import measureMessages from './rows/messages.mjs';
import measureNetwork from './rows/network.mjs';
import measureOperations, { measureConnect, measureCardOperations } from './rows/operations.mjs';
import measureRemote from './rows/remote.mjs';
import measureSkills from './rows/skills.mjs';
import measureTestCommand from './rows/test-command.mjs';
import { BENCH_PROGRAM, results } from './support/measure.mjs';
import { startDbus } from './support/peers.mjs';

const installCards = (n) =>
  install(`com.bench.cards${n}`, { cards: Array.from({ length: 1000 }, (_, id) => createCard(`a${id}`)) });

// A developer's home directory, with credentials to hide.
writeFiles(
  home,
  Object.fromEntries(
    ['.ssh/key', '.aws/credentials', '.netrc', '.config/gh/hosts.yml', '.cargo/credentials.toml'].map((name) => [
      name,
      '',
    ]),
  ),
);
const cwd = createTempDirectory('project', home);
Object.assign(process.env, {
  BENCH_PROJECT: cwd,
  // Exposes the program that writes the streams, and its library.
  BENCH_STREAM_POLICY: JSON.stringify({ read: [`${root}/target`] }),
  BENCH_PROGRAM,
  BENCH_BUS: await startDbus(),
});
install('com.bench.c');
install('com.bench.node', {
  runtime: 'node',
  files: { 'agent.mjs': 'export default class { onData(proxy, text) { if (text[0] !== "#") proxy.sendData(text); } }' },
});
ak(['install', writeSkillProject('com.bench.skill', { echo: createScript({ echo: 'return argv[0]' }) })]);

await measureCommands(cwd);
await measureFileCalls();
await measureNetwork();
await measureChanges();
await measureSkills();
await measureTestCommand();
await measureRemote();
await measureA2a();
await measureOperations(cwd);
await measureBroker(cwd);
installCards(0);
await measureCardOperations(1000);
await measureMessages('', 1000);

for (let n = 1; n < 10; n++) installCards(n);
await measureCardOperations(10_000);
const connectionHolder = startNode(`for (let n = 0; n < 1000; n++) {
  await agentManager.connectAgentExtensionAbility({ bundleName: n % 2 ? 'com.bench.c' : 'com.bench.node', abilityName: 'Agent' }, 'probe', { onData() {} });
} console.log('ready');`);
await connectionHolder.nextLine();
await measureMessages(UNDER_LOAD_SUFFIX, 10_000);
await measureConnect(UNDER_LOAD_SUFFIX);

if (!process.argv[2]) {
  const machine = `${os.cpus().length} cores of an ${os.cpus()[0].model}, Linux ${parseFloat(os.release())}, Node ${process.versions.node}`;
  const report = { machine, results };
  fs.writeFileSync(
    new URL('results.json', import.meta.url),
    `${JSON.stringify(report, (_, value) => (typeof value === 'number' ? Number(value.toPrecision(4)) : value), 1)}\n`,
  );
  writeDocs(report);
}
process.exit();
