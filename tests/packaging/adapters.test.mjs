// The SDK adapters in examples/, with the real SDKs and the package's files.
import assert from 'node:assert/strict';
import { it } from 'node:test';

import { createCleanUserEnvironment, manifest, run } from './support/clean-environment.mjs';

it('plugs into the OpenAI Agents SDK and the Vercel AI SDK', () => {
  const { directory, sh } = createCleanUserEnvironment('examples/sdk-adapters');
  run('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund', '--prefer-offline'], { cwd: directory });
  run('mkdir', ['-p', 'node_modules/abilitykit', 'node_modules/.bin'], { cwd: directory });
  run('cp', ['-a', '--parents', 'package.json', ...manifest.files, `${directory}/node_modules/abilitykit`]);
  run('ln', ['-s', `../abilitykit/${manifest.bin.abilitykit}`, 'node_modules/.bin'], { cwd: directory });
  assert.match(sh('node --test --test-reporter=tap'), /^# pass 3$/m);
});
