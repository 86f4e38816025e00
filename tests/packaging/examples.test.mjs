// The examples that are projects of their own, built against an installed copy.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { before, it } from 'node:test';

import { installToMovedPrefix, createCleanUserEnvironment, root, run } from './support/clean-environment.mjs';

const BUILD = 'cmake -B build -S . -DCMAKE_C_FLAGS="-Wall -Wextra -Werror" >&2; cmake --build build >&2';
const prefix = installToMovedPrefix();

before(() => run('scripts/need.sh', ['cmake=cmake', 'pkg-config=pkg-config', 'glib-2.0.pc=libglib2.0-dev']));

it('streams and interrupts a command from a GLib main loop', () => {
  const { sh } = createCleanUserEnvironment('examples/glib', prefix);
  assert.equal(sh(`${BUILD}; build/glib-loop`), '1\n2\n3\n');
  assert.equal(sh('build/glib-loop "echo oops >&2; exit 7" 2>&1 || echo $?'), 'oops\n7\n');
  const interrupt = `mkfifo output; build/glib-loop 'echo started; exec sleep 999' > output &
    head -n 1 output; kill -INT $!; wait $! || echo $?`;
  assert.equal(sh(interrupt), 'started\n143\n');
});

it('has a CTest scenario for every error code', () => {
  const { directory, sh } = createCleanUserEnvironment('examples/ctest', prefix);
  const report = sh(`${BUILD}; cd build; ctest --parallel 2 --output-on-failure`);
  const passed = [...report.matchAll(/Test +#\d+: (\w+) \.* +Passed/g)].map(([, name]) => name);
  const codes = [...fs.readFileSync(`${root}/include/abilitykit.h`, 'utf8').matchAll(/^ +AK_ERR_(\w+) = /gm)].map(
    ([, name]) => name,
  );
  assert.deepEqual([...passed, 'CROSS_USER'].sort(), codes.sort());

  // That one needs a system broker, which only root can run.
  const crossUserReport = run('ctest', ['--output-on-failure', '-R', 'CROSS_USER'], {
    cwd: `${directory}/build`,
  }).stdout;
  assert.match(crossUserReport, process.getuid() === 0 ? /Passed/ : /Skipped/);
});

it('builds, installs and calls the C templates, with the commands that `new` prints', () => {
  const { sh } = createCleanUserEnvironment('examples/glib', prefix);
  const runNextSteps = (template) => {
    const { next } = JSON.parse(sh(`abilitykit new ${template} 'my ${template}' --json`));
    return sh(`export CFLAGS=-Werror; { ${next.slice(0, -1).join('; ')}; } >&2; ${next.at(-1)}`);
  };
  assert.deepEqual(['c-agent', 'c-service'].map(runNextSteps), ['hello\n', '5\n']);
});

it('has a daemon that passes its CTest test under the sanitizers', () => {
  const { sh } = createCleanUserEnvironment('examples/daemon', prefix);
  assert.match(sh(`${BUILD}; cd build; ctest --verbose`), /100000000 bytes came back[^]*100% tests passed/);
  assert.match(sh('readelf -d build/example-daemon'), /libasan[^]*libubsan/);
});
