// The tarball from `npm pack`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { before, it } from 'node:test';

import {
  INSTALL_APPS,
  TOUR,
  manifest,
  createCleanUserEnvironment,
  root,
  run,
  scratch,
} from './support/clean-environment.mjs';
import { TALK_TO_NODE_AGENT } from './support/node-agent.mjs';

const install = `npm install --offline --no-audit --no-fund ${scratch}/abilitykit-${manifest.version}.tgz`;

before(() => run('npm', ['pack', '--ignore-scripts', '--pack-destination', scratch]));

it('runs a command, an agent and a skill, with no Rust and no install script', () => {
  const { directory, sh } = createCleanUserEnvironment('tests/packaging/consumers/node');
  assert.equal(sh('command -v cargo || command -v rustc || true'), '');
  assert.doesNotMatch(sh(`${install} 2>&1`), /warn/);
  assert.equal(sh(`${INSTALL_APPS}; node tour.mjs`), TOUR);
  const { packages } = JSON.parse(fs.readFileSync(`${directory}/package-lock.json`));
  assert.deepEqual(Object.keys(packages), ['', 'node_modules/abilitykit']);
  assert.equal(packages['node_modules/abilitykit'].hasInstallScript, undefined);

  assert.equal(
    sh(
      `node -e "require('abilitykit').cliManager.execCmd('echo required').then(({ result }) => console.log(result.outputText.trim()))"`,
    ),
    'required\n',
  );
  assert.match(
    sh('ohos-arkTSScript --skillName my-skill --functionName greet --args \'{"arg1":"Ada"}\''),
    /Hello, Ada!/,
  );
  assert.equal(sh(TALK_TO_NODE_AGENT), 'hello from node\n');
});

it('has types that pass a strict consumer, as a module and as CommonJS', () => {
  const { directory, sh } = createCleanUserEnvironment('tests/packaging/consumers/typescript');
  sh(`echo {} > package.json; ${install}`);
  const { stdout } = run(`${root}/node_modules/.bin/tsc`, ['--listFiles'], { cwd: directory });
  for (const file of ['module.mts', 'commonjs.cts', 'node/index.d.mts', 'node/index.d.ts'])
    assert.ok(stdout.includes(`/${file}\n`), file);
});
