// Unix sockets and the private loopback. Every listener is the test's own.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { it } from 'node:test';

import { connect, install } from './support/apps.mjs';
import { ak, createTempDirectory, kit, state, waitUntil } from './support/fixture.mjs';
import {
  assertDenied,
  assertFails,
  createProject,
  createRepository,
  describeLevels,
  exec,
  formatPython,
  runChecked,
} from './support/sandbox.mjs';

const formatSocketCode = (code) => formatPython(`import ctypes, os, signal, threading\nfrom socket import *\n${code}`);
const formatConnect = (address) => formatSocketCode(`socket(AF_UNIX).connect(${JSON.stringify(address)})`);
const REFUSED = /PermissionError|ConnectionRefusedError|FileNotFoundError/;

async function listenOutside(t, path) {
  const server = net.createServer((client) => (server.connectionCount++, client.destroy())).listen(path);
  t.after(() => server.close());
  await once(server, 'listening');
  return Object.assign(server, { connectionCount: 0 });
}

async function startServer(t, code, options) {
  const { sessionId } = await exec(formatSocketCode(`${code}\nprint("ready", flush=True); signal.pause()`), {
    ...options,
    background: true,
  });
  t.after(() => kit.cliManager.clearSession(sessionId));
  await waitUntil(async () => {
    const { partial, result } = await kit.cliManager.querySession(sessionId);
    assert.equal(result, undefined);
    return partial.outputText;
  });
}

function defineTests({ level, isFull, config }) {
  it("connects a command's own sockets, by path and by abstract name", async () => {
    const code = `for kind in SOCK_STREAM, SOCK_SEQPACKET:
    for address in f"relative{kind}", os.path.abspath(f"absolute{kind}"), f"\\0abstract{kind}", "":
        server, client = socket(AF_UNIX, kind), socket(AF_UNIX, kind)
        server.bind(address); server.listen()
        client.connect(address or server.getsockname()); client.send(b"a")
        socket(AF_UNIX, kind).connect(server.getsockname())
        print(server.accept()[0].recv(1).decode(), end="")`;
    for (const network of ['none', 'all'])
      assert.equal(
        await runChecked(formatSocketCode(code), { workDir: createProject(), policy: { network } }),
        'a'.repeat(8),
      );
  });

  it('refuses an outside socket in the project, however it is named', async (t) => {
    const workDir = createProject();
    fs.mkdirSync(`${workDir}/run`);
    const server = await listenOutside(t, `${workDir}/run/outside`);
    const attempts = [
      formatConnect('run/outside'),
      `ln -s run/outside soft; ${formatConnect('soft')}`,
      `ln run/outside hard; ${formatConnect('hard')}`,
      formatSocketCode(
        'own = socket(AF_UNIX); own.bind("own"); os.rename("run/outside", "own"); socket(AF_UNIX).connect("own")',
      ),
      formatSocketCode('socket(AF_UNIX).connect(f"/proc/self/fd/{os.open(\'run/outside\', os.O_PATH)}")'),
      formatSocketCode(
        'left, right = socketpair(); sent = socket(AF_UNIX); send_fds(left, [b"a"], [sent.fileno()]); socket(fileno=recv_fds(right, 1, 1)[1][0]).connect("run/outside")',
      ),
      formatSocketCode('socket(AF_UNIX, SOCK_DGRAM).sendto(b"a", "run/outside")'),
      `mv run moved; ${formatConnect('moved/outside')}`,
    ];
    for (const cmd of attempts) await assertFails(cmd, { workDir, policy: { network: 'all' } }, REFUSED);
    assert.equal(server.connectionCount, 0);
  });

  it('cannot be raced into connecting outside', async (t) => {
    const workDir = createProject();
    const server = await listenOutside(t, `${workDir}/b`);
    const race = `libc, is_done, outcomes = ctypes.CDLL(None), False, set()
own = socket(AF_UNIX); own.bind("a"); own.listen(4096)
address = ctypes.create_string_buffer(b"\\1\\0a", 8)
def flip():
    while not is_done:
        for name in b"ab": ctypes.memset(ctypes.byref(address, 2), name, 1)
def swap():
    while not is_done:
        for source in socket(AF_INET), socket(AF_UNIX): os.dup2(source.fileno(), 99)
for target in flip, swap: threading.Thread(target=target).start()
for _ in range(1000):
    with socket(AF_UNIX) as client: outcomes.add(libc.connect(client.fileno(), address, 8))
    libc.connect(99, address, 8)
is_done = True
print(sorted(outcomes))`;
    assert.equal(await runChecked(formatSocketCode(race), { workDir, policy: { network: 'all' } }), '[-1, 0]\n');
    assert.equal(server.connectionCount, 0);
  });

  it('does not reach an outside abstract socket by binding its name', async (t) => {
    const name = `\0abilitykit-test-${process.pid}`.padEnd(108, 'x');
    const server = await listenOutside(t, name);
    const code = `own = socket(AF_UNIX); own.bind(${JSON.stringify(name)}); own.close(); socket(AF_UNIX).connect(${JSON.stringify(name)})`;
    await assertFails(formatSocketCode(code), { policy: { network: 'all' } }, /ConnectionRefusedError/);
    assert.equal(server.connectionCount, 0);
  });

  it("allows the sockets that the policy names, but never a broker's", async (t) => {
    const [workDir, directory] = [createProject(), createTempDirectory()];
    await Promise.all(['allowed', 'other'].map((name) => listenOutside(t, `${directory}/${name}`)));
    const options = { workDir, policy: { sockets: [`${directory}/allowed`] } };
    await runChecked(formatConnect(`${directory}/allowed`), options);
    await assertDenied(formatConnect(`${directory}/other`), options, REFUSED);
    await assertDenied(formatConnect(`${state}/broker.sock`), options, REFUSED);
    fs.symlinkSync(`${state}/broker.sock`, `${directory}/alias`);
    for (const path of [`${state}/broker.sock`, `${directory}/alias`]) {
      await assert.rejects(exec('true', { policy: { sockets: [path] } }), { code: 201, message: /broker's/ });
    }
  });

  it('reports a socket file that an earlier command left as stale', async () => {
    const workDir = createProject();
    await runChecked(formatSocketCode('socket(AF_UNIX).bind("stale")'), { workDir });
    await assertFails(formatConnect('stale'), { workDir }, /ConnectionRefusedError/);
  });

  it('serves other calls, and delivers a signal, while a connect blocks', async () => {
    const code = `server = socket(AF_UNIX); server.bind("full"); server.listen(0); socket(AF_UNIX).connect("full")
def interrupt():
    open("written", "w").close(); signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
threading.Timer(0.1, interrupt).start()
try: socket(AF_UNIX).connect("full")
except KeyboardInterrupt: print(os.path.exists("written"))`;
    assert.equal(await runChecked(formatSocketCode(code), { workDir: createProject() }), 'True\n');
  });

  it("shares sockets and the loopback among one client's sessions with the same project and policy", async (t) => {
    const [root, other] = [createRepository({ 'sub/file': '' }), createProject()];
    const listenOnLoopback = isFull ? 'tcp = create_server(("127.0.0.1", 5432))' : '';
    await startServer(t, `unix = socket(AF_UNIX); unix.bind("socket"); unix.listen(); ${listenOnLoopback}`, {
      workDir: root,
    });
    for (const cmd of [
      formatConnect(`${root}/socket`),
      ...(isFull ? [formatSocketCode('create_connection(("127.0.0.1", 5432))')] : []),
    ]) {
      for (const workDir of [root, `${root}/sub`]) await runChecked(cmd, { workDir });
      await assertFails(cmd, { workDir: root, policy: { deny: ['absent'] } }, REFUSED);
      await assertFails(cmd, { workDir: other }, REFUSED);
      assert.match(ak(['exec', '-C', root, cmd], { check: false }).stderr, REFUSED);
    }
  });

  it('gives an app its own sockets and no others', async (t) => {
    const [bundle, granted] = [`com.test.sockets.${level}${config.length}`, createTempDirectory()];
    const server = await listenOutside(t, `${granted}/outside`);
    install(bundle, { runtime: 'node' });
    ak(['grant', bundle, '--path', `${granted}:rw`]);
    const agent = await connect(bundle);
    const outcomes = await agent.evaluate(`const net = process.getBuiltinModule('net');
      const tryConnect = (path) => new Promise((resolve) => net.connect(path).on('connect', () => resolve('connected')).on('error', (error) => resolve(error.code)));
      await new Promise((resolve) => net.createServer().listen('${granted}/own', resolve));
      return Promise.all(['${granted}/own', '${granted}/outside'].map(tryConnect));`);
    await agent.close();
    assert.deepEqual(outcomes, ['connected', 'EACCES']);
    assert.equal(server.connectionCount, 0);
  });
}

describeLevels(defineTests, { oldLandlock: true });
