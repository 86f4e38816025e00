// Network allow-lists, denials and approvals, against this file's own servers and resolver.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { before, describe, it } from 'node:test';
import { promisify } from 'node:util';

import { execThroughC } from './support/c-client.mjs';
import {
  getResidentMb,
  getToolPath,
  kit,
  restartBroker,
  root,
  state,
  waitUntil,
  writeConfig,
} from './support/fixture.mjs';
import { findRelayPid, listenOnLoopback, startResolver } from './support/network.mjs';
import { createProject, createRepository, exec, formatPython, runOnHost } from './support/sandbox.mjs';

const { cliManager } = kit;
const runProgram = promisify(execFile);
const workDir = createProject({
  'www/hello': 'hello',
  'www/left': '{"name":"left","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"name":"left","version":"1.2.3"}}}',
  'www/simple/left/index.html': '<a href="left-1.2.3-py3-none-any.whl">left</a>',
});
runOnHost(
  `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=DNS:good.test,DNS:bad.test 2>&1
  git clone -q --bare ${createRepository()} www/repo.git; git -C www/repo.git update-server-info`,
  workDir,
);
const certificate = `${workDir}/cert.pem`;
const env = Object.fromEntries(
  ['SSL_CERT_FILE', 'CURL_CA_BUNDLE', 'NODE_EXTRA_CA_CERTS', 'GIT_SSL_CAINFO', 'PIP_CERT', 'REQUESTS_CA_BUNDLE'].map(
    (name) => [name, certificate],
  ),
);

const requestedHosts = [];
function serveFile(request, response) {
  requestedHosts.push(request.headers.host);
  const path = `${workDir}/www${new URL(request.url, 'http://base').pathname.replace(/\/$/, '/index.html')}`;
  fs.readFile(path, (error, body) => response.writeHead(error ? 404 : 200, { 'content-type': 'text/html' }).end(body));
}
const createEchoServer = () => net.createServer((socket) => socket.on('error', () => {}).pipe(socket));
const resolver = await startResolver();
const tlsOptions = { key: fs.readFileSync(`${workDir}/key.pem`), cert: fs.readFileSync(certificate) };
const tlsPort = await listenOnLoopback(https.createServer(tlsOptions, serveFile));
const httpPort = await listenOnLoopback(http.createServer(serveFile));
const echoPort = await listenOnLoopback(createEchoServer());
const ipv6Port = await listenOnLoopback(createEchoServer(), '::1').catch(() => undefined);

// The servers are on the loopback, which a name may resolve to only if an address entry allows it.
const listLoopbackEntries = () => [tlsPort, httpPort, echoPort].map((port) => `127.0.0.1:${port}`);
const allowHosts = (...hosts) => ({
  workDir,
  env,
  policy: {
    network: {
      allow: [
        ...hosts.flatMap((host) => [tlsPort, httpPort, echoPort].map((port) => `${host}:${port}`)),
        ...listLoopbackEntries(),
      ],
    },
  },
});
const formatCurl = (host, flags = '') => `curl -sS ${flags} http://${host}:${httpPort}/hello`;
const formatEcho = (host, port = echoPort) =>
  formatPython(
    `import socket; s = socket.create_connection(("${host}", ${port})); s.send(b"hello"); print(s.recv(5).decode())`,
  );

/** `execute` is `exec`, or its counterpart that goes through C. */
const createAssertions = (execute) => ({
  async runChecked(cmd, options) {
    const { status, result } = await execute(cmd, options);
    assert.equal(status, 'completed', `${cmd}: ${JSON.stringify(result)}`);
    return result.outputText;
  },
  async assertRefused(cmd, options, target, cause = /./) {
    const { status, result } = await execute(cmd, options);
    assert.equal(status, 'failed', cmd);
    assert.match(result.errorText, cause);
    const denial = result.denials?.find((denial) => denial.kind === 'network' && denial.target === target);
    assert.ok(denial, `${cmd}: ${JSON.stringify(result)}`);
    return denial;
  },
});

async function findFreePort() {
  const server = net.createServer();
  const port = await listenOnLoopback(server);
  await once(server.close(), 'close');
  return port;
}

const CLIENTS = {
  curl: [(host) => `curl -sS https://${host}:${tlsPort}/hello`, /hello/],
  git: [(host) => `git ls-remote https://${host}:${tlsPort}/repo.git`, /refs\/heads\/main/],
  fetch: [
    (host) => `node -e 'fetch("https://${host}:${tlsPort}/hello").then((r) => r.text()).then(console.log)'`,
    /hello/,
  ],
  Python: [
    (host) => formatPython(`import urllib.request as u; print(u.urlopen("https://${host}:${tlsPort}/hello").read())`),
    /hello/,
  ],
  npm: [
    (host) =>
      `npm view --prefer-online --no-update-notifier --cafile cert.pem --cache "$(mktemp -d)" --registry https://${host}:${tlsPort} left version`,
    /1\.2\.3/,
  ],
  pip: [
    (host) => `python3 -m pip index versions --disable-pip-version-check -i https://${host}:${tlsPort}/simple left`,
    /1\.2\.3/,
  ],
  TCP: [formatEcho, /hello/],
};

for (const [level, execute] of [
  ['full', exec],
  ['basic', exec],
  ['full', execThroughC],
]) {
  describe(`at level ${level}, through ${execute === exec ? 'Node' : 'C'}`, () => {
    const { runChecked, assertRefused } = createAssertions(execute);
    before(() => {
      writeConfig(resolver.config);
      assert.equal(restartBroker(level === 'basic' && 'namespaces').sandbox, level);
    });

    for (const [name, [formatCommand, expected]] of Object.entries(CLIENTS)) {
      it(`lets ${name} reach an allowed name and no other`, async (context) => {
        if (name === 'pip' && (await exec('python3 -m pip --version', { workDir })).status !== 'completed')
          return context.skip('pip is not installed');
        assert.match(await runChecked(formatCommand('good.test'), allowHosts('good.test')), expected);
        // A proxy is told the port, and a resolver is not.
        const usesProxy = level === 'basic' && !['fetch', 'TCP'].includes(name);
        const target = usesProxy ? `bad.test:${tlsPort}` : 'bad.test';
        const denial = await assertRefused(formatCommand('bad.test'), allowHosts('good.test'), target);
        assert.deepEqual(denial.allowWith, { network: { allow: [target] } });
        assert.ok(!resolver.queries.includes('bad.test'));
      });
    }

    it('serves a program whose resolver needs UDP', async () => {
      const options = allowHosts('good.test');
      assert.equal(await runChecked(`RES_OPTIONS= ${CLIENTS.curl[0]('good.test')}`, options), 'hello');
      if (level === 'full') return;
      const formatForwarded = (host) => formatCurl(host, '--proxy "$HTTPS_PROXY"');
      assert.equal(await runChecked(formatForwarded('good.test'), options), 'hello');
      await assertRefused(formatForwarded('bad.test'), options, `bad.test:${httpPort}`, /reset/);
    });

    it('compares whole names, in any case and with a trailing dot', async () => {
      const options = allowHosts('*.Good.test');
      assert.equal(await runChecked(formatCurl('A.GOOD.test.'), options), 'hello');
      for (const name of ['notgood.test', 'a.good.test.bad.test', 'good.test'])
        await assertRefused(formatCurl(`${name}.`), options, name, /resolve host/);
      options.policy.network.deny = ['b.good.test'];
      assert.equal((await assertRefused(formatCurl('b.good.test'), options, 'b.good.test')).allowWith, undefined);
    });

    it('refuses another port, and addresses that are not listed', async () => {
      const options = { workDir, policy: { network: { allow: ['good.test', `*.wild.test:${echoPort}`] } } };
      await assertRefused(formatEcho('good.test'), options, `good.test:${echoPort}`, /PermissionError/);
      await assertRefused(formatEcho('a.wild.test'), options, `a.wild.test:${echoPort}`, /PermissionError/);
      for (const address of ['127.0.0.1', '::ffff:127.0.0.1'])
        assert.match(
          (await execute(formatEcho(address), options)).result.errorText,
          /ConnectionRefusedError|PermissionError/,
        );
    });

    it('reaches an IPv6 address only if it is listed', { skip: !ipv6Port && 'this machine has no IPv6' }, async () => {
      const createOptions = (entry) => ({ workDir, policy: { network: { allow: [`${entry}:${ipv6Port}`] } } });
      const cmd = formatEcho('::1', ipv6Port);
      assert.equal(await runChecked(cmd, createOptions('[::1]')), 'hello\n');
      const sendDatagram = formatPython('import socket as s; s.socket(s.AF_INET6, s.SOCK_DGRAM)');
      for (const entry of ['*', '127.0.0.1'])
        assert.match((await execute(cmd, createOptions(entry))).result.errorText, /ConnectionRefused|PermissionError/);
      if (level === 'basic')
        assert.match((await execute(sendDatagram, createOptions('*'))).result.errorText, /PermissionError/);
    });

    it('refuses a query with a NUL in its name', async () => {
      const query = `import re, socket as s
server = re.search(r"nameserver (\\S+)", open("/etc/resolv.conf").read())[1] if ${level === 'full' ? 'True' : 'False'} else "127.0.0.1"
is_tcp = server == "127.0.0.1"
c = s.socket(type=s.SOCK_STREAM if is_tcp else s.SOCK_DGRAM); c.connect((server, 53))
query = bytes([0, 1, 1, 0, 0, 1]) + bytes(6) + b"\\4good\\10test\\0bad\\4test\\0\\0\\1\\0\\1"
c.send(bytes([0, len(query)]) * is_tcp + query); exit(f"rcode {c.recv(512)[2 * is_tcp + 3] & 15}")`;
      await assertRefused(
        formatPython(query),
        allowHosts('good.test', '*.test'),
        String.raw`good.test\0bad.test`,
        /rcode 3/,
      );
    });

    it('dials the address that it checked when the answer changes', async () => {
      resolver.answers[`${level}.test`] = ['127.0.0.1', '127.0.0.2'];
      const [cmd, options] = [formatEcho(`${level}.test`), allowHosts(`${level}.test`)];
      assert.equal(await runChecked(cmd, options), 'hello\n');
      await assertRefused(cmd, options, `${level}.test:${echoPort}`, /PermissionError/);
    });

    it('refuses another name in SNI or Host', async () => {
      const options = allowHosts('good.test');
      await assertRefused(formatCurl('good.test', '-H "Host: bad.test"'), options, `bad.test:${httpPort}`);
      const keptAlive = `import http.client; c = http.client.HTTPConnection("good.test", ${httpPort})
for host in ["good.test", "bad.test"]: c.request("POST", "/hello", "body", {"Host": host}); c.getresponse().read()`;
      await assertRefused(formatPython(keptAlive), options, `bad.test:${httpPort}`, /ConnectionResetError/);
      const cmd = `curl -sS --connect-to bad.test::good.test: https://bad.test:${tlsPort}/hello`;
      await assertRefused(cmd, options, `bad.test:${tlsPort}`);
      assert.ok(!requestedHosts.some((host) => host.startsWith('bad.test')));
    });

    it('lets no UDP and no Fast Open out', async () => {
      const sendTo = (type, flags, port) =>
        formatPython(
          `import socket as s; c = s.socket(type=s.${type}); c.settimeout(5); c.sendto(bytes(12) + b"\\3udp" + bytes(5), ${flags}, ("127.0.0.1", ${port}))`,
        );
      await execute(sendTo('SOCK_DGRAM', 0, resolver.socket.address().port), allowHosts('good.test'));
      const fastOpen = `import socket as s; s.socket().sendto(b"x", s.MSG_FASTOPEN, ("127.0.0.1", ${echoPort}))`;
      const { result } = await execute(formatPython(fastOpen), { workDir, policy: { network: {} } });
      assert.match(result.errorText, /refused|not supported/);
      assert.ok(!resolver.queries.includes('udp'));
    });

    it('reaches a host port but not its neighbour', async () => {
      const options = { workDir, policy: { network: { hostPorts: [httpPort] } } };
      assert.equal(await runChecked(formatCurl('localhost'), options), 'hello');
      assert.match(
        (await execute(formatEcho('127.0.0.1'), options)).result.errorText,
        /ConnectionRefusedError|PermissionError/,
      );
    });

    if (execute === execThroughC) {
      it('publishes a port to the host, and keeps concurrent lists apart', async () => {
        const port = await findFreePort();
        const serveOnce = `import http.server as h; h.HTTPServer(("", ${port}), h.SimpleHTTPRequestHandler).handle_request()`;
        const options = allowHosts('one.test');
        options.policy.network.publish = [port];
        const refused = assertRefused(`${formatPython(serveOnce)}; ${formatCurl('two.test')}`, options, 'two.test');
        assert.equal(await runChecked(formatCurl('two.test'), allowHosts('two.test')), 'hello');
        await waitUntil(() =>
          fetch(`http://127.0.0.1:${port}/www/hello`).then(
            ({ ok }) => ok,
            () => false,
          ),
        );
        await refused;
      });
      // The other tests need background sessions or callbacks.
      return;
    }

    it('publishes a listed port while the command runs', async () => {
      const port = await findFreePort();
      const serve = `/usr/bin/python3 -m http.server -d www ${port}`;
      const { sessionId } = await exec(serve, { workDir, background: true, policy: { network: { publish: [port] } } });
      const fetchText = () =>
        fetch(`http://127.0.0.1:${port}/hello`).then(
          (response) => response.text(),
          () => false,
        );
      await waitUntil(async () => (await fetchText()) === 'hello');
      await cliManager.clearSession(sessionId);
      assert.equal(await fetchText(), false);
      if (level === 'basic') {
        const options = { workDir, policy: { network: {} } };
        await assertRefused(`${serve} -b 0.0.0.0`, options, `0.0.0.0:${port}`, /PermissionError/);
        await assertRefused(formatPython('import socket; socket.socket().listen()'), options, '0.0.0.0:0');
      }
    });

    it('asks once for each target, and forgets the answers with the session', async () => {
      const targets = [];
      const decide = async ({ kind, target }) => {
        targets.push(`${kind} ${target}`);
        if (target.startsWith('throws')) throw new Error('on purpose');
        return target.startsWith('ask') ? 'allow' : 'deny';
      };
      const options = { ...allowHosts(), onApprovalRequest: decide };
      options.policy.network.deny = ['denied.test'];
      const hosts = ['ask.test', 'ask.test', 'no.test', 'no.test', 'throws.test', 'denied.test'];
      const { result } = await exec(hosts.map((host) => formatCurl(host)).join(';'), options);
      assert.equal(result.outputText, 'hellohello');
      assert.deepEqual(
        targets,
        ['ask', 'no', 'throws'].map((name) => `network ${name}.test:${httpPort}`),
      );
      assert.equal(result.denials[0].count, 2);
      await assertRefused(
        formatCurl('ask.test'),
        { ...options, onApprovalRequest: () => 'deny' },
        `ask.test:${httpPort}`,
      );
    });

    it('keeps the lists of concurrent sessions apart, and reports denials while they run', async () => {
      const cmd = `${formatCurl('one.test')}; ${formatCurl('two.test')}; read line`;
      const start = (host) => exec(cmd, { ...allowHosts(host), background: true });
      const sessions = await Promise.all(['one.test', 'two.test'].map(start));
      for (const [index, { sessionId }] of sessions.entries()) {
        const getPartial = async () => (await cliManager.querySession(sessionId)).partial;
        await waitUntil(() => getPartial().then((partial) => partial.denials && partial.outputText === 'hello'));
        assert.deepEqual(
          (await getPartial()).denials.map(({ target }) => target),
          [index ? 'one.test' : 'two.test'],
        );
        await cliManager.clearSession(sessionId);
      }
    });
  });
}

describe('at the default level', () => {
  const { runChecked, assertRefused } = createAssertions(exec);
  before(() => {
    writeConfig(resolver.config);
    restartBroker();
  });

  it('holds 1,000 connections, and closes the network when the relay dies', async (context) => {
    const code = `import socket
def open_connection():
    s = socket.create_connection(("good.test", ${echoPort})); s.send(b"\\0"); s.recv(1); return s
held = [open_connection() for _ in range(1000)]
print("open", flush=True); input(); open_connection()`;
    const { sessionId } = await exec(formatPython(code), { ...allowHosts('good.test'), background: true });
    await waitUntil(async () => (await cliManager.querySession(sessionId)).partial.outputText, 120_000);
    const relayPid = findRelayPid();
    context.diagnostic(`the relay uses ${getResidentMb(relayPid)} MB`);
    assert.ok(getResidentMb(relayPid) < 100);
    process.kill(relayPid, 'SIGKILL');
    await cliManager.sendMessage(sessionId, '\n');
    assert.match((await cliManager.waitSession(sessionId)).result.errorText, /Network is down/);
    assert.equal(await runChecked(formatCurl('good.test'), allowHosts('good.test')), 'hello');
  });

  it('holds 1,000 connections of a command from C', async () => {
    const code = `import socket
def open_connection():
    s = socket.create_connection(("good.test", ${echoPort})); s.send(b"\\0"); return s, s.recv(1)
held = [open_connection() for _ in range(1000)]
print(sum(len(echo) for _, echo in held))`;
    const { result } = await execThroughC(formatPython(code), allowHosts('good.test'));
    assert.equal(result.outputText, '1000\n', JSON.stringify(result));
  });

  it('names the cause of an invalid list', async () => {
    for (const [network, message] of [
      [{ allow: ['https://good.test/'] }, /without a scheme/],
      [{ allow: ['good.test\0.bad.test'] }, /must be a name/],
      [{ hostPorts: [0] }, /hostPorts\[0\] must be a port/],
      [{ alow: [] }, /unknown key "alow"/],
    ])
      await assert.rejects(exec('true', { policy: { network } }), { code: 401, message });
  });

  it('reports denials without a list, also in the audit log', async () => {
    await assertRefused(formatCurl('audit.test'), { workDir }, 'audit.test', /resolve host/);
    await waitUntil(() => fs.readFileSync(`${state}/audit.jsonl`, 'utf8').includes('"target":"audit.test"'));
    const { denials } = (await exec('touch .mcp.json', { workDir })).result;
    assert.deepEqual(denials, [
      {
        kind: 'protectedPath',
        target: `${workDir}/.mcp.json`,
        count: 1,
        allowWith: { write: [`${workDir}/.mcp.json`] },
      },
    ]);
  });

  const createFlags = () => ['--allow-host', `127.0.0.1:${httpPort}`];

  it('suggests a policy on the command line', async () => {
    const args = ['exec', '-n', '--suggest-policy', '--host-port', httpPort, '--allow-host', `good.test:${httpPort}`];
    const { stdout, stderr } = await runProgram(
      'abilitykit',
      [...args, `${formatCurl('bad.test')}; ${formatCurl('good.test')}`],
      { cwd: workDir },
    );
    assert.equal(stdout, 'hello');
    assert.match(stderr, /denied network access to "bad.test"; the user can allow it with --allow-host bad.test/);
    assert.deepEqual(JSON.parse(stderr.trim().split('\n').at(-1)).network.allow, [`good.test:${httpPort}`, 'bad.test']);
  });

  it('reports another name in Host while the command runs', async () => {
    const cmd = `${formatCurl('good.test', '-H "Host: bad.test"')}; read line`;
    const { sessionId } = await exec(cmd, { ...allowHosts('good.test'), background: true });
    await waitUntil(async () => (await cliManager.querySession(sessionId)).partial.denials);
    await cliManager.clearSession(sessionId);
  });

  it('does not let a command approve its own request', async () => {
    const [asked, answer] = [Promise.withResolvers(), Promise.withResolvers()];
    const onApprovalRequest = () => (asked.resolve(), answer.promise);
    const target = `self.test:${httpPort}`;
    const cmd = `${formatCurl('self.test')} & read id; ${getToolPath('approvals')} $id ${target}; wait`;
    const options = { ...allowHosts(), background: true, onApprovalRequest };
    options.policy.read = [root];
    const { sessionId } = await exec(cmd, options);
    await asked.promise;
    await cliManager.sendMessage(sessionId, `${sessionId}\n`);
    await waitUntil(async () => (await cliManager.querySession(sessionId)).partial.outputText);
    answer.resolve('deny');
    const { result } = await cliManager.waitSession(sessionId);
    assert.equal(result.outputText, '201\n');
    assert.equal(result.denials[0].target, target);
  });

  it('asks on the terminal', async () => {
    const args = ['abilitykit', 'exec', '--ask', ...createFlags(), formatCurl('ask.test')];
    const child = spawn('/usr/bin/python3', ['-c', 'import pty, sys; pty.spawn(sys.argv[1:])', ...args], {
      cwd: workDir,
    });
    let output = '';
    child.stdout.on('data', (text) => (output += text));
    await waitUntil(() => output.includes(`connect to ask.test:${httpPort}? [y/N]`));
    child.stdin.write('y\n');
    await once(child, 'close');
    assert.match(output, /hello/);
  });

  it('asks a C program', async () => {
    const { stdout } = await runProgram(getToolPath('approvals'), [String(httpPort)]);
    assert.deepEqual(stdout.trim().split('\n'), [
      '2 requests; hello',
      `network {"network":{"allow":["no.test:${httpPort}"]}}`,
      'policy.write names /absent, which does not exist; create it first',
    ]);
  });

  it('bounds lists and approvals by the ceiling', async () => {
    const allow = JSON.stringify([`*.good.test:${httpPort}`, `127.0.0.1:${httpPort}`]);
    writeConfig(`${resolver.config}[commands.ceiling.network]\nallow = ${allow}\n`);
    restartBroker();
    for (const network of ['all', { allow: ['a.good.test'] }, { allow: [`*.test:${httpPort}`] }, { publish: [3000] }])
      for (const execute of [exec, execThroughC])
        await assert.rejects(execute('true', { policy: { network } }), { code: 201, message: /ceiling/ });
    const targets = [];
    const onApprovalRequest = ({ target }) => (targets.push(target), 'allow');
    const options = { workDir, policy: { network: { allow: [`127.0.0.1:${httpPort}`] } }, onApprovalRequest };
    assert.equal(await runChecked(formatCurl('a.good.test'), options), 'hello');
    await assertRefused(formatCurl('bad.test'), options, 'bad.test');
    assert.deepEqual(targets, [`a.good.test:${httpPort}`]);
  });
});
