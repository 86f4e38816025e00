// `npm install` of a git URL builds the last commit from source.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';
import { pathToFileURL } from 'node:url';

import { INSTALL_APPS, TOUR, createCleanUserEnvironment, root, run, scratch } from './support/clean-environment.mjs';

const skip = !fs.existsSync(`${root}/.git`) && 'this is not a git checkout';

it('builds from a git URL, and runs a command, an agent and a skill', { skip }, () => {
  const { directory, sh } = createCleanUserEnvironment('tests/packaging/consumers/node');
  // Starting from a copy of the target directory saves compiling the dependencies. Cargo decides what it can reuse.
  const buildDirectory = `${scratch}/build`;
  run('cp', ['-a', '--reflink=auto', `${root}/target/.`, buildDirectory]);

  // The workspace's own crates are compiled again, which takes minutes if they are optimised. npm clones into its cache.
  const { packages } = JSON.parse(run('cargo', ['metadata', '--no-deps', '--format-version', '1']).stdout);
  const cache = `${scratch}/npm-cache`;
  fs.mkdirSync(`${cache}/.cargo`, { recursive: true });
  fs.writeFileSync(
    `${cache}/.cargo/config.toml`,
    packages.map(({ name }) => `profile.release.package.${name}.opt-level = 0\n`).join(''),
  );

  // The Rust toolchain belongs to this user, so the clean environment only runs the result.
  const env = { ...process.env, CARGO_BUILD_BUILD_DIR: buildDirectory, MAKEFLAGS: '' };
  run('npm', ['install', '--cache', cache, '--no-audit', '--no-fund', `git+${pathToFileURL(root)}`], {
    cwd: directory,
    env,
  });
  fs.rmSync(buildDirectory, { recursive: true });

  assert.equal(sh(`${INSTALL_APPS}; node tour.mjs`), TOUR);
});
