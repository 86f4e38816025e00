// `make install`, used from a prefix that has been moved.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import {
  INSTALL_APPS,
  TOUR,
  canHideCheckout,
  runMake,
  manifest,
  installToMovedPrefix,
  createCleanUserEnvironment,
  root,
  run,
  scratch,
} from './support/clean-environment.mjs';
import { TALK_TO_NODE_AGENT } from './support/node-agent.mjs';

const prefix = installToMovedPrefix();
const createCEnvironment = (installPrefix = prefix) =>
  createCleanUserEnvironment('tests/packaging/consumers/c', installPrefix);
const WITH_PKG_CONFIG =
  'cc -o tour tour.c $(pkg-config --cflags --libs abilitykit) -Wl,-rpath,$(pkg-config --variable=libdir abilitykit)';

it(
  'is tested by an ordinary user who cannot see the checkout',
  { skip: !canHideCheckout && 'there are no mount namespaces here' },
  () => {
    assert.match(createCEnvironment().sh(`id -u; ls -A '${root}' 2>/dev/null || true`), /^[1-9]\d*\n$/);
  },
);

it('serves a CMake consumer', () => {
  assert.equal(
    createCEnvironment().sh(`${INSTALL_APPS}; cmake -B build -S . >&2; cmake --build build >&2; build/tour`),
    TOUR,
  );
});

it('tells CMake which versions it is compatible with', () => {
  const { sh } = createCEnvironment();
  const [major, minor] = manifest.version.split('.').map(Number);
  const isVersionFound = (requested) =>
    sh(`cmake -B build -S . '-DREQUESTED_VERSION=${requested}' >&2 && echo yes || echo no`) === 'yes\n';
  for (const requested of [`${major}.${minor}`, `${manifest.version};EXACT`])
    assert.ok(isVersionFound(requested), requested);
  for (const requested of ['0.0.1', `${major}.${minor + 1}`, `${major + 1}`])
    assert.ok(!isVersionFound(requested), requested);
});

it('serves a pkg-config consumer', () => {
  const { sh } = createCEnvironment();
  assert.equal(sh(`${INSTALL_APPS}; ${WITH_PKG_CONFIG}; ./tour`), TOUR);
  assert.equal(sh('pkg-config --modversion abilitykit'), `${manifest.version}\n`);
  assert.match(sh('readelf -d tour'), /NEEDED.*\[libabilitykit\.so\.0\]/);
  sh('echo "#include <abilitykit.hpp>" | c++ -std=c++17 -fsyntax-only $(pkg-config --cflags abilitykit) -x c++ -');
});

it('hosts an agent in JavaScript', () => {
  assert.equal(createCEnvironment().sh(TALK_TO_NODE_AGENT), 'hello from node\n');
});

it('works without Node', () => {
  const prefixWithoutNode = installToMovedPrefix('NODE=0');
  assert.deepEqual(
    fs.readdirSync(`${prefixWithoutNode}/lib/abilitykit`).filter((name) => ['node', 'kit'].includes(name)),
    [],
  );
  assert.equal(createCEnvironment(prefixWithoutNode).sh(`${INSTALL_APPS}; ${WITH_PKG_CONFIG}; ./tour`), TOUR);
});

it('installs over a copy that is running', () => {
  const runningPrefix = installToMovedPrefix();
  const { sh } = createCEnvironment(runningPrefix);
  sh(`${INSTALL_APPS}; ${WITH_PKG_CONFIG}; ./tour`);
  runMake(['install', `PREFIX=${runningPrefix}`]);
  assert.equal(sh('./tour'), TOUR);
});

it('has a man page for each subcommand', () => {
  const readPage = (name) => fs.readFileSync(`${prefix}/share/man/man1/${name}.1`, 'utf8');
  assert.match(readPage('abilitykit'), /abilitykit\\-grant\(1\)/);
  assert.match(readPage('abilitykit-grant'), /\\-\\-serve/);
});

it('warns of a C++ handle that is discarded', () => {
  const source = '#include <abilitykit.hpp>\nint main() { ak::Client().connect("a", "b", "c", {}); }';
  const compile = 'c++ -std=c++17 -fsyntax-only $(pkg-config --cflags abilitykit) -x c++ - 2>&1';
  assert.match(createCEnvironment().sh(compile, { input: source }), /ak::Proxy.*nodiscard/);
});

it('has completions for three shells', () => {
  const script = `. ${prefix}/share/bash-completion/completions/abilitykit; COMP_WORDS=(abilitykit doc); COMP_CWORD=1
    _abilitykit abilitykit doc abilitykit; echo "$COMPREPLY"`;
  assert.equal(run('bash', ['-c', script]).stdout, 'doctor\n');
  for (const file of ['zsh/site-functions/_abilitykit', 'fish/vendor_completions.d/abilitykit.fish']) {
    assert.match(fs.readFileSync(`${prefix}/share/${file}`, 'utf8'), /doctor/);
  }
});

it('names the prefix in the systemd service alone, however it is spelled', () => {
  assert.equal(run('grep', ['-rl', 'never-there', prefix]).stdout, `${prefix}/lib/systemd/system/abilitykit.service\n`);
  runMake(['install', `DESTDIR=${scratch}/a stage`, 'PREFIX=/R&D 100%/']);
  const service = fs.readFileSync(`${scratch}/a stage/R&D 100%/lib/systemd/system/abilitykit.service`, 'utf8');
  assert.match(service, /^ExecStart="\/R&D 100%%\/bin\/abilitykit" broker --system$/m);
  assert.match(
    runMake(['install', `DESTDIR=${scratch}/`, 'PREFIX=relative'], { check: false }).stderr,
    /must be an absolute path/,
  );
});

it('installs a build that cannot run on this machine', () => {
  const [ELF_MACHINE_OFFSET, NO_MACHINE] = [18, 0];
  const out = `${scratch}/foreign`;
  run('cp', ['-r', `${prefix}/lib/abilitykit`, out]);
  fs.copyFileSync(`${prefix}/lib/libabilitykit.so`, `${out}/libabilitykit.so`);
  const foreign = fs.readFileSync(`${out}/abilitykit`);
  foreign.writeUInt16LE(NO_MACHINE, ELF_MACHINE_OFFSET);
  fs.writeFileSync(`${out}/abilitykit`, foreign);

  const device = installToMovedPrefix(`OUT=${out}`, 'NODE=0');
  assert.ok(fs.readFileSync(`${device}/bin/abilitykit`).equals(foreign));
  assert.match(fs.readFileSync(`${device}/share/bash-completion/completions/abilitykit`, 'utf8'), /doctor/);
});
