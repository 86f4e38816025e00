// What the relay delivers: bulk transfers, a finished command's last bytes, tunnels through a proxy, and apps' hosts.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { text } from 'node:stream/consumers';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { callSkill, createScript, readLog, writeSkillProject } from './support/apps.mjs';
import { ak, akJson, kit, restartBroker, start, waitUntil, writeConfig } from './support/fixture.mjs';
import { findRelayPid, listenOnLoopback, startResolver } from './support/network.mjs';
import { createProject, describeLevels, exec, formatPython, runChecked } from './support/sandbox.mjs';

const resolver = await startResolver();
const body = randomBytes(24 << 20);
const workDir = createProject({ body });
const httpPort = await listenOnLoopback(
  http.createServer((request, response) =>
    request.method === 'PUT' ? request.pipe(response) : response.end(request.url === '/body' ? body : 'hello'),
  ),
);

/** Resolves to stdout and stderr. It is asynchronous, as the servers run in this process. */
async function runCli(args, env) {
  const child = start('abilitykit', args, { cwd: workDir, env, stdio: 'pipe' });
  return (await Promise.all([text(child.stdout), text(child.stderr)])).join('');
}

it('carries bulk transfers unchanged, also more than have a pipe', async () => {
  writeConfig(resolver.config);
  const policy = { network: { allow: [`good.test:${httpPort}`], hostPorts: [httpPort] } };
  const formatTransfer = (args) => `curl -sS ${args} | md5sum & `;
  const url = `http://good.test:${httpPort}`;
  const cmd = `${formatTransfer(`${url}/body`).repeat(5)}${formatTransfer(`-T - ${url}/ <body`)}wait`;
  const expected = `${createHash('md5').update(body).digest('hex')}  -\n`;
  assert.equal(await runChecked(cmd, { workDir, policy }), expected.repeat(6));
});

it('delivers what a command wrote before its sandbox ended', async () => {
  const server = net.createServer({ pauseOnConnect: true });
  const [port, accepted] = [await listenOnLoopback(server), once(server, 'connection')];
  const fillBuffers = `import socket
s, count = socket.create_connection(("127.0.0.1", ${port})), 0
s.settimeout(0.2)
try:
    while True: count += s.send(bytes(65536))
except TimeoutError: print(count)`;
  // A sandbox with limits is not reused.
  const policy = { network: { hostPorts: [port] }, limits: { cpuSeconds: 100 } };
  const sentCount = Number(await runChecked(formatPython(fillBuffers), { workDir, policy }));
  await sleep(100);
  assert.equal((await text((await accepted)[0])).length, sentCount);
});

it("tunnels allowed names through the caller's proxy, and hides its password", async () => {
  writeConfig(resolver.config);
  resolver.unknownNames.push('far.test', 'own.test');
  const tunnels = [];
  const proxy = http.createServer().on('connect', ({ url, headers }, socket) => {
    tunnels.push(url);
    socket.on('error', () => {});
    if (headers['proxy-authorization'] !== `Basic ${btoa('me:p@ss')}`) return socket.end('HTTP/1.1 407 No\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(net.connect(httpPort, '127.0.0.1')).pipe(socket);
  });
  const authority = `127.0.0.1:${await listenOnLoopback(proxy)}`;
  const runWithProxy = (cmd, url = `http://me:p%40ss@${authority}`) =>
    runCli(['exec', '-n', '--allow-host', '*.test', '--host-port', httpPort, cmd], {
      http_proxy: url,
      no_proxy: 'own.test',
    });
  assert.equal(await runWithProxy(`env | grep ss@; curl -sS far.test localhost:${httpPort}`), 'hellohello');
  assert.match(await runWithProxy('curl -s far.example'), /denied network access to "far.example"/);
  assert.match(await runWithProxy('curl -s -H "Host: far.example" far.test'), /access to "far.example:80"/);
  assert.match(await runWithProxy('curl -sS own.test'), /^curl: /);
  assert.match(await runWithProxy('curl -s far.test', authority), /far.test:80 \(proxy .*: status 407\)/);
  assert.match(await runWithProxy('curl -s far.test', 'socks5://proxy.test'), /HTTP_PROXY is not an http:\/\/ URL/);
  assert.deepEqual(tunnels, Array(3).fill('far.test:80'));
});

describeLevels(({ level }) => {
  it("narrows the network of an app and of its commands to the app's granted hosts", async () => {
    writeConfig(resolver.config);
    const bundle = `com.test.${level}`;
    const fetchText = `return http.createHttp().request(argv[0]).then(({ result }) => result, () => 'failed')`;
    const script = createScript({ fetchText }, "import { http } from '@kit.NetworkKit';");
    const project = writeSkillProject(bundle, { [level]: script }, { requests: ['INTERNET'] });
    ak(['install', project]);
    const fetchFrom = (host) => callSkill(level, 'fetchText', { args: [`http://${host}:${httpPort}/`] });
    const [name, address] = [`good.test:${httpPort}`, `127.0.0.1:${httpPort}`];
    const getHosts = () => akJson(['apps']).find((app) => app.bundleName === bundle).hosts;
    assert.equal(await fetchFrom('127.0.0.1'), 'hello');

    assert.match(ak(['grant', bundle, '--host', 'http://a'], { check: false }).stderr, /without a scheme/);
    ak(['grant', bundle, 'EXEC_PUBLIC_CLI_TOOL', '--host', name]);
    assert.equal(await fetchFrom('127.0.0.1'), 'failed');
    ak(['grant', bundle, '--host', address]);
    ak(['install', project]);
    assert.deepEqual(getHosts(), [address, name]);
    assert.deepEqual([await fetchFrom('good.test'), await fetchFrom('bad.test')], ['hello', 'failed']);
    await waitUntil(() => readLog(bundle).some((line) => line.includes('denied network access to "bad.test')));

    const runAsApp = (...flags) =>
      runCli(['exec', '-n', '-C', '/', ...flags, `curl -sS ${name}`], { ABILITYKIT_AS: bundle });
    assert.equal(await runAsApp('--allow-host', name, '--allow-host', address), 'hello');
    assert.match(await runAsApp('--allow-host', 'bad.test'), /granted hosts.*201/);
    assert.match(await runAsApp('--network', 'all'), /granted hosts.*201/);

    ak(['revoke', bundle, '--host', name.toUpperCase(), '--host', address]);
    assert.deepEqual(getHosts(), []);
    assert.equal(await fetchFrom('127.0.0.1'), 'failed');
    ak(['revoke', bundle, 'INTERNET']);
    assert.equal(getHosts(), undefined);
  });
});

it('resets a transfer when the relay is killed, so that it does not pass as complete', async () => {
  const server = net.createServer((socket) => socket.on('error', () => {}).write('x'));
  const port = await listenOnLoopback(server);
  const code = `import socket; s = socket.create_connection(("127.0.0.1", ${port})); print(s.recv(1), flush=True); s.recv(1)`;
  restartBroker();
  const { sessionId } = await exec(formatPython(code), {
    background: true,
    policy: { network: { hostPorts: [port] } },
  });
  await waitUntil(async () => (await kit.cliManager.querySession(sessionId)).partial.outputText);
  process.kill(findRelayPid(), 'SIGKILL');
  assert.match((await kit.cliManager.waitSession(sessionId)).result.errorText, /ConnectionResetError/);
});
