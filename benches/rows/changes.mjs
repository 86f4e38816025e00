// What trackChanges costs: against the same command untracked, and in a large project against a small one.
import { createTempDirectory, home, kit, run } from '../../tests/node/support/fixture.mjs';
import { createNodeContender, isRowSelected, measureRow } from '../support/measure.mjs';

const OPTIONS = { rounds: 7 };

/** Creates a project with `count` source files of 2 KiB below `tree`, and runs `setup` in it. */
function createProject(count, setup = ':') {
  const cwd = createTempDirectory('changes', home);
  const script = `for index in $(seq ${count / 100}); do
    mkdir -p tree/$index; seq 100000 | head -c 204800 | split -b 2048 - tree/$index/
  done; ${setup}`;
  run('sh', ['-ec', script], { cwd });
  return cwd;
}

function createContender(count, cmd, workDir, trackChanges, reset) {
  const execute = async () => {
    const { status, result } = await kit.cliManager.execCmd(cmd, { workDir, trackChanges });
    if (status !== 'completed' || (trackChanges && !result.changeSetId)) throw new Error(JSON.stringify(result));
  };
  return createNodeContender(count, execute, { before: reset && (() => run('sh', ['-ec', reset], { cwd: workDir })) });
}

async function measureOverhead(activity, fileCount, setup, cmd, reset) {
  const name = `With trackChanges: ${activity}`;
  if (!isRowSelected(name)) return;
  const workDir = createProject(fileCount, setup);
  const [abilitykit, untracked] = [true, false].map((isTracked) => createContender(1, cmd, workDir, isTracked, reset));
  await measureRow(name, { abilitykit, untracked }, OPTIONS);
}

export default async function measureChanges() {
  const writeSources = String.raw`for n in $(seq 20); do
    printf '#include <stdio.h>\nint f%s(void) { return puts(""); }\n' $n >$n.c
  done`;
  await measureOverhead('compile', 100, writeSources, 'cc -O2 -c *.c', 'rm -f *.o');
  await measureOverhead('unpack 12,000 files', 12_000, 'tar cf tree.tar tree', 'tar xf tree.tar', 'rm -rf tree');
  await measureOverhead('delete 12,000 files', 12_000, 'tar cf tree.tar tree', 'rm -r tree', 'tar xf tree.tar');

  const name = 'With trackChanges: edit one of 100,000 files';
  if (!isRowSelected(name)) return;
  const [large, small] = [100_000, 100].map((count) =>
    createContender(50, 'echo >>tree/1/aa', createProject(count), true),
  );
  await measureRow(name, { abilitykit: large, 'among 100': small }, OPTIONS);
}
