// Everyday tools, in the sandbox.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { before, describe, it } from 'node:test';

import {
  callersHome,
  createTempDirectory,
  waitUntil,
  hasProgram,
  home,
  kit,
  restartBroker,
  writeFiles,
} from './support/fixture.mjs';

const { cliManager } = kit;
const DEV = JSON.stringify({ preset: 'dev' });

async function readOutput(cmd, options) {
  const { status, result } = await cliManager.execCmd(`set -e; ${cmd}`, {
    workDir: createTempDirectory('project', home),
    ...options,
  });
  assert.equal(status, 'completed', `${result.outputText}${result.errorText}`);
  return result.outputText;
}

const createProjectOptions = (files) => ({ workDir: writeFiles(createTempDirectory('project', home), files) });
const waitForOutput = (id, pattern) =>
  waitUntil(async () => pattern.exec((await cliManager.querySession(id)).partial.outputText ?? ''));

for (const level of ['full', 'basic']) {
  describe(`at level ${level}`, () => {
    before(() => {
      writeFiles(home, {
        '.gitconfig': '[user]\nname = Test\nemail = test@example.com',
        '.npmrc': '# a token would be here',
        '.netrc': '',
      });
      assert.equal(restartBroker(level === 'basic' && 'namespaces').sandbox, level);
    });

    it('commits with git', async () => {
      assert.equal(
        await readOutput('git init -q; echo x >file; git add .; git commit -qm first; git log --format=%an:%s'),
        'Test:first\n',
      );
    });

    it('serves and connects over Unix sockets: forkserver, a manager and tmux', async () => {
      const program = `import multiprocessing
if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    with context.Pool(2) as pool, context.Manager() as manager: print(pool.map(abs, [-1]), manager.list([2]))`;
      assert.equal(
        await readOutput('/usr/bin/python3 program.py', createProjectOptions({ 'program.py': program })),
        '[1] [2]\n',
      );
      // At level basic no new terminal can be opened.
      if (level === 'basic') return;
      const tmux =
        'tmux -S socket new -d "echo inner >/dev/tty; tmux wait -S printed; sleep 99"; tmux -S socket wait printed';
      const capture = 'until tmux -S socket capture-pane -p | grep inner; do :; done; tmux -S socket kill-server';
      assert.equal(await readOutput(`${tmux}; ${capture}`, { env: { SHELL: '/bin/sh' } }), 'inner\n');
    });

    it('traces a program with strace', async () => {
      assert.match(await readOutput('strace -f -o trace touch file; cat trace'), /openat\(AT_FDCWD, "file".* = \d/);
    });

    it("reads the system's ssh configuration", async () => {
      assert.match(
        await readOutput(
          'ssh -T -G -F config localhost',
          createProjectOptions({ config: 'Include /etc/ssh/ssh_config' }),
        ),
        /^port 22$/m,
      );
    });

    it('names a thread through /proc', { skip: level === 'basic' && '/proc is read-only' }, async () => {
      assert.equal(await readOutput('printf renamed >/proc/$$/task/$$/comm; cat /proc/$$/comm'), 'renamed\n');
    });

    it('builds with gcc and make', async () => {
      const files = { 'hello.c': '#include <stdio.h>\nint main(void) { puts("built"); }', Makefile: 'hello: hello.o' };
      assert.equal(await readOutput('make -s -j2 CC=gcc; ./hello', createProjectOptions(files)), 'built\n');
    });

    it('runs Python with asyncio, multiprocessing and a venv', async () => {
      const program = `import asyncio, multiprocessing
async def child():
    process = await asyncio.create_subprocess_exec("echo", "async", stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0].decode().strip()
if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool: print(asyncio.run(child()), pool.map(abs, [-1, -2]))`;
      assert.equal(
        await readOutput(
          '/usr/bin/python3 -m venv env; env/bin/python program.py',
          createProjectOptions({ 'program.py': program }),
        ),
        'async [1, 2]\n',
      );
    });

    it('runs Node with a child process', async () => {
      const program = `if (process.send) process.send('forked');
        else require('child_process').fork(__filename).on('message', (text) => console.log(text, require('child_process').execSync('echo ran').toString()));`;
      assert.equal(
        await readOutput('node program.cjs', createProjectOptions({ 'program.cjs': program })),
        'forked ran\n\n',
      );
    });

    it('packs and unpacks with tar, also what another user owned', async () => {
      const pack =
        'tar czf packed.tgz --owner=1234 --group=1234 tree; mkdir out; tar xzf packed.tgz -C out; cat out/tree/file';
      assert.equal(await readOutput(pack, createProjectOptions({ 'tree/file': 'text' })), 'text');
    });

    it('runs an interactive python3 in a terminal', async () => {
      const { sessionId } = await cliManager.execCmd('exec /usr/bin/python3 -q', { pty: true, background: true });
      await waitForOutput(sessionId, />>> /);
      await cliManager.sendMessage(sessionId, 'print(6 * 7); import time; time.sleep(99)\n');
      await waitForOutput(sessionId, /42\r\n/);
      await cliManager.sendMessage(sessionId, '\x03');
      await waitForOutput(sessionId, /KeyboardInterrupt.*>>> /s);
      await cliManager.sendMessage(sessionId, 'exit(3)\n');
      assert.equal((await cliManager.waitSession(sessionId)).result.exitCode, 3);
    });

    it(
      'installs an npm package under the dev preset',
      { skip: !hasProgram('npm') && 'npm is not on PATH' },
      async () => {
        const cmd = `npm install --silent --no-audit is-number@7; node -p 'require("is-number")(5)'`;
        assert.equal(await readOutput(cmd, { ...createProjectOptions({ 'package.json': {} }), policy: DEV }), 'true\n');
        assert.equal(fs.existsSync(`${home}/.npm`), false);
      },
    );

    it(
      'builds a crate with a dependency under the dev preset',
      { skip: !hasProgram('cargo') && 'this user has no cargo' },
      async () => {
        const files = {
          'Cargo.toml': '[package]\nname = "hello"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\nitoa = "1"',
          'src/main.rs': 'fn main() { println!("{}", itoa::Buffer::new().format(42)) }',
        };
        const env = { RUSTUP_HOME: process.env.RUSTUP_HOME ?? `${callersHome}/.rustup` };
        assert.equal(await readOutput('cargo run -q', { ...createProjectOptions(files), env, policy: DEV }), '42\n');
        assert.equal(fs.existsSync(`${home}/.cargo`), false);
      },
    );

    it('lets one session reach the server of another under the dev preset', async () => {
      const server = `node -e 'require("http").createServer((_, out) => out.end("served")).listen(0, "127.0.0.1", function () { console.log(this.address().port) })'`;
      const { sessionId } = await cliManager.execCmd(server, { policy: DEV, background: true });
      const [port] = await waitForOutput(sessionId, /\d+/);
      assert.equal(
        await readOutput(
          `node -e 'fetch("http://127.0.0.1:${port}").then((response) => response.text()).then(console.log)'`,
          { policy: DEV },
        ),
        'served\n',
      );
      await cliManager.clearSession(sessionId);
    });
  });
}
