// The supervisor performs a command's file calls for it. Their results must be the kernel's.
import assert from 'node:assert/strict';
import { it } from 'node:test';

import { createProject, describeLevels, formatPython, runChecked } from './support/sandbox.mjs';

/** Prints the outcome of each of a seeded sequence of calls, and then the resulting tree. */
const RANDOM_CALLS = `import errno, fcntl, os, random, stat, sys
random.seed(int(sys.argv[1]))
base = os.open(".", os.O_RDONLY)
def pick_path():
    path = "/".join(random.choices("abc.", weights=[3, 3, 3, 1], k=random.choice([1, 1, 1, 2, 2, 3])))
    return random.choice(["", "", "", os.getcwd() + "/", "/proc/self/cwd/", f"/dev/fd/{base}/"]) + path + random.choice([""] * 9 + ["/"])
def open_file():
    extra = random.sample([os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW, os.O_DIRECTORY], 2)
    if set(extra) == {os.O_CREAT, os.O_DIRECTORY}: return
    fd = os.open(pick_path(), random.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR]) | extra[0] | extra[1], 0o766, dir_fd=random.choice([None, base]))
    flags = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK)
    try: return fd, flags, flags & os.O_ACCMODE and os.write(fd, b"text")
    finally: os.close(fd)
calls = [open_file] * 4 + [
    lambda: os.mkdir(pick_path(), 0o777), lambda: os.rmdir(pick_path()), lambda: os.unlink(pick_path()),
    lambda: os.rename(pick_path(), pick_path()), lambda: os.symlink(random.choice(["a", "b", "c/a", "."]), pick_path()),
    lambda: os.link(pick_path(), pick_path(), src_dir_fd=base, follow_symlinks=random.random() < 0.5),
    lambda: os.truncate(pick_path(), 2), lambda: os.chmod(pick_path(), random.choice([0o700, 0o755])), lambda: os.umask(random.choice([0o22, 0o77]))]
for step in range(1500):
    index = random.randrange(len(calls))
    try: print(step, index, calls[index]())
    except OSError as error: print(step, index, errno.errorcode[error.errno], error.filename and error.filename.replace(os.getcwd(), ""))
for directory, names, files in sorted(os.walk(".")):
    for status, name in [(os.lstat(f"{directory}/{name}"), name) for name in sorted(names + files)]:
        print(directory, name, oct(status.st_mode), status.st_nlink, stat.S_ISDIR(status.st_mode) or status.st_size)`;

describeLevels(() => {
  it('gives random file calls the results that they have without a sandbox', async () => {
    for (const seed of [1, 2, 3]) {
      const runCalls = async (policy) =>
        (await runChecked(`${formatPython(RANDOM_CALLS)} ${seed}`, { workDir: createProject(), policy })).split('\n');
      // With a denied path, calls that only read are intercepted too.
      const [expected, actual] = [await runCalls({ unconfined: true }), await runCalls({ deny: ['absent'] })];
      assert.deepEqual(
        actual.filter((line, index) => line !== expected[index]).slice(0, 5),
        [],
        expected
          .filter((line, index) => line !== actual[index])
          .slice(0, 5)
          .join('\n'),
      );
    }
  });

  it('opens FIFOs, descriptors, unnamed files and the terminal', async () => {
    const workDir = createProject();
    const unnamed =
      'import os; fd = os.open(".", os.O_TMPFILE | os.O_WRONLY); os.write(fd, b"d"); os.link(f"/proc/self/fd/{fd}", "named", src_dir_fd=fd, follow_symlinks=True)';
    assert.equal(
      await runChecked(
        `mkfifo fifo; printf a > fifo & cat fifo; printf b > /dev/stdout; printf c | tee >(cat) >/dev/null; wait $!; ${formatPython(unnamed)}; cat named`,
        { workDir, shell: 'bash' },
      ),
      'abcd',
    );
    assert.equal(await runChecked('printf a > /dev/tty; printf b > /dev/stderr', { workDir, pty: true }), 'ab');
  });

  it('runs a program directly after writing it', async () => {
    await runChecked('for index in $(seq 200); do cp /bin/true program$index; ./program$index; done', {
      workDir: createProject(),
    });
  });
});
