// Random sequences of file operations: the list equals the real difference, and undo and redo restore each state.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';

import { execThroughC, undoThroughC } from './support/c-client.mjs';
import { createSeededRandom, kit } from './support/fixture.mjs';
import { createProject, describeLevels, exec, formatPython, runOnHost } from './support/sandbox.mjs';
import { listDifferences, takeSnapshot } from './support/tree.mjs';

const ROUND_COUNT = Number(process.env.CHANGES_ROUNDS ?? 12);

// Operations choose among existing paths, so that most succeed. The failures must leave no trace either.
const RANDOM_OPERATIONS = `
import ctypes, mmap, os, random, shutil, sys
random.seed(sys.argv[1])
prefix = sys.argv[3]
def list_paths():
    tops = [name for name in os.listdir() if name.startswith(prefix)]
    real = [top for top in tops if not os.path.islink(top)]
    return sorted(tops + [f'{top}/{name}' for root in real for top, a, b in os.walk(root) for name in a + b])
def pick_old(): return random.choice(list_paths() or [prefix])
def pick_new():
    directories = [path + '/' for path in list_paths() if os.path.isdir(path)]
    return random.choice(directories + [prefix]) + random.choice('abcde')
def pick_any(): return random.choice([pick_old, pick_new])()
def write_file(path, mode):
    with open(path, mode) as file: file.write(random.choice([b'', b'one\\n', b'two\\n', b'\\0\\xff', b'x' * 140000]))
def write_mapped():
    with open(pick_old(), 'r+b') as file, mmap.mmap(file.fileno(), 0) as memory: memory[0] ^= 1
def change_mode():
    path = pick_old()
    os.chmod(path, random.choice([0o755, 0o700, 0o555, 0o500] + [0o644, 0o400, 0, 0o200] * os.path.isfile(path)))
operations = [
    lambda: write_file(pick_new(), 'wb'), lambda: write_file(pick_any(), 'wb'), lambda: write_file(pick_old(), 'ab'),
    lambda: os.mkdir(pick_new()), lambda: os.mkdir(pick_new()), write_mapped, change_mode,
    lambda: os.truncate(pick_old(), random.randrange(6)),
    lambda: os.unlink(pick_old()), lambda: os.rmdir(pick_old()), lambda: shutil.rmtree(pick_old()),
    lambda: os.rename(pick_old(), pick_new()), lambda: os.rename(pick_old(), pick_any()),
    lambda: os.link(pick_old(), pick_new(), follow_symlinks=False), lambda: os.link(pick_old(), pick_new(), follow_symlinks=False),
    lambda: os.symlink(prefix + random.choice('abcde'), pick_new()),
    lambda: ctypes.CDLL(None).renameat2(-100, pick_old().encode(), -100, pick_old().encode(), 2),
]
for _ in range(int(sys.argv[2])):
    try: random.choice(operations)()
    except (OSError, ValueError): pass
`;

/** Changes only the top-level paths that start with `prefix`. */
const formatOperations = (seed, count, prefix = 'x') => `${formatPython(RANDOM_OPERATIONS)} ${seed} ${count} ${prefix}`;

/** `name` selects the seeds. */
function defineTests(name, execute, undoChanges) {
  async function runTracked(cmd, workDir) {
    const { result } = await execute(cmd, { workDir, trackChanges: true });
    assert.equal(result.exitCode, 0, result.errorText);
    assert.equal(result.unsaved, undefined);
    return result;
  }

  const undo = async ({ changeSetId }) => (changeSetId ? undoChanges(changeSetId) : { changes: [] });

  it('lists, undoes and redoes random operations', async () => {
    const [root, random] = [createProject(), createSeededRandom(name.length)];
    runOnHost(formatOperations(name, 150), root);
    let changeCount = 0;
    for (let round = 0; round < ROUND_COUNT; round++) {
      const [before, seed] = [takeSnapshot(root), `${name}-${round}`];
      const result = await runTracked(formatOperations(seed, Math.ceil(random() * 80)), root);
      const after = takeSnapshot(root);
      assert.deepEqual(result.changes, listDifferences(before, after), `seed ${seed}`);
      const undone = await undo(result);
      assert.deepEqual(takeSnapshot(root), before, `undo of seed ${seed}`);
      assert.deepEqual(undone.changes, listDifferences(after, before), `changes of the undo of seed ${seed}`);
      await undo(undone);
      assert.deepEqual(takeSnapshot(root), after, `redo of seed ${seed}`);
      changeCount += result.changes.length;
    }
    assert.ok(changeCount > 4 * ROUND_COUNT, `only ${changeCount} changes`);
  });

  it('attributes the operations of two concurrent sessions, and undoes each alone', async () => {
    const root = createProject();
    runOnHost(`${formatOperations(1, 100, 'x')}; ${formatOperations(2, 100, 'y')}`, root);
    const select = (snapshot, prefix) =>
      Object.fromEntries(Object.entries(snapshot).filter(([name]) => name[0] === prefix));
    for (let round = 0; round < ROUND_COUNT / 4; round++) {
      const before = takeSnapshot(root);
      const start = (prefix) => runTracked(formatOperations(`${name}-${prefix}-${round}`, 200, prefix), root);
      const [x, y] = await Promise.all([start('x'), start('y')]);
      const after = takeSnapshot(root);
      assert.deepEqual(x.changes, listDifferences(select(before, 'x'), select(after, 'x')));
      assert.deepEqual(y.changes, listDifferences(select(before, 'y'), select(after, 'y')));
      const undoneX = await undo(x);
      assert.deepEqual(takeSnapshot(root), { '.': before['.'], ...select(before, 'x'), ...select(after, 'y') });
      const undoneY = await undo(y);
      assert.deepEqual(takeSnapshot(root), before);
      await Promise.all([undo(undoneX), undo(undoneY)]);
      assert.deepEqual(takeSnapshot(root), after);
    }
  });
}

describeLevels(({ level }) => defineTests(level, exec, kit.cliManager.undoChanges));
describe('through C', () => defineTests('c', execThroughC, undoThroughC));
