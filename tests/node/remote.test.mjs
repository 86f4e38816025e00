// Two brokers and a real nats-server. This process is the laptop, and calls the phone.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import path from 'node:path';
import { after, it } from 'node:test';

import { createCard, connect, connectService, install } from './support/apps.mjs';
import { natsOperator } from './support/nats-operator.mjs';
import { startNatsServer, formatRemoteTable } from './support/nats.mjs';
import {
  ak,
  akJson,
  createStateDirectory,
  getBrokerPid,
  writeConfig,
  createTempDirectory,
  waitUntil,
  evaluateInSubprocess,
  isAlive,
  kit,
  getResidentMb,
  run,
  getToolPath,
  start,
  writeFiles,
} from './support/fixture.mjs';

const [SERVED, HIDDEN, UNLISTED] = ['com.test.served', 'com.test.hidden', 'com.test.unlisted'];
const phone = createStateDirectory();
const onPhone = { deviceId: 'phone' };
const server = await startNatsServer();
const findPhoneHost = (bundleName) =>
  akJson(['ps'], { env: phone }).hosts.find((host) => host.bundleName === bundleName);
const waitForPhone = () => waitUntil(() => ak(['devices'], { check: false }).stdout.includes('phone'));
const getConnectErrorCode = (env, bundleName = SERVED, deviceId = 'phone') =>
  evaluateInSubprocess(
    `return getErrorCode(async () => agentManager.disconnectAgentExtensionAbility(
    await agentManager.connectAgentExtensionAbility(${JSON.stringify({ deviceId, bundleName, abilityName: 'Agent' })}, 'probe', { onData() {} })))`,
    { env },
  );
after(() => server.kill());

it('is off until it is configured', async () => {
  await assert.rejects(connect(SERVED, 'probe', onPhone), { code: 801 });
  writeConfig(formatRemoteTable(server.port, 'laptop'));
  await assert.rejects(connect(SERVED, 'probe', onPhone), { code: 16000050, message: /not online/ });
  await assert.rejects(connect(SERVED, 'probe', { deviceId: 'phone.>' }), { code: 401 });
});

it('lists what is reachable, from a broker that does not exit when idle', async () => {
  writeConfig(
    `[broker]\nidle_ms = 1\n${formatRemoteTable(server.port, 'phone', { serve: { laptop: [SERVED, HIDDEN] } })}`,
    phone.ABILITYKIT_HOME,
  );
  install(SERVED, { env: phone, runtime: 'arkts' });
  install(HIDDEN, { env: phone, ability: { exported: false } });
  install(UNLISTED, { env: phone });
  await waitForPhone();
  // A busy machine may miss the timeout of a discovery.
  const runConcurrentDiscoveries = () =>
    run('sh', ['-c', 'for n in $(seq 60); do abilitykit devices --json & sleep 0.01; done; wait']).stdout;
  assert.ok([1, 2, 3].some(() => runConcurrentDiscoveries() === '["phone"]\n'.repeat(60)));
  assert.deepEqual(
    akJson(['cards', '--device', 'phone']).map(({ appInfo }) => appInfo.bundleName),
    [SERVED],
  );
});

it('completes a LOW_CODE agent of another device', async () => {
  install(
    SERVED,
    { env: phone, runtime: 'node', cards: [createCard('probe'), createCard('flow', { type: 'LOW_CODE' })] },
    '--system',
  );
  const link = await connect(SERVED, 'flow', onPhone);
  const again = kit.agentManager.connectAgentExtensionAbility(
    { bundleName: SERVED, abilityName: 'Agent', ...onPhone },
    'flow',
    link.callback,
  );
  await assert.rejects(again, { code: 35600007 });
  await kit.agentManager.notifyLowCodeAgentComplete('flow');
  await waitUntil(() => link.disconnects === 1);
  const want = { bundleName: SERVED, abilityName: 'Agent', ...onPhone };
  const [first, second] = await Promise.allSettled(
    [1, 2].map(() => kit.agentManager.connectAgentExtensionAbility(want, 'flow', link.callback)),
  );
  assert.equal(second.reason.code, 35600007);
  await kit.agentManager.disconnectAgentExtensionAbility(first.value);
});

it('talks to an agent, whole and in order, up to the disconnect', async () => {
  const link = await connect(SERVED, 'probe', { ...onPhone, parameters: { 'abilitykit.param.callerDeviceId': 'tv' } });
  assert.equal((await link.evaluate('return this.lastWant.parameters'))['abilitykit.param.callerDeviceId'], 'laptop');
  const sent = ['中'.repeat(1_700_000), '', ...Array.from({ length: 10_000 }, (_, n) => String(n)), 'x'.repeat(5e6)];
  link.proxy.authorize('token');
  for (const text of sent) link.proxy.sendData(text);
  await waitUntil(() => link.messages.length === sent.length);
  link.proxy.sendData('last');
  await link.close();
  assert.ok([...sent, 'last'].every((text, n) => text === link.messages[n]));
  assert.deepEqual([link.auths, link.disconnects], [['token'], 1]);
  await waitUntil(() => ak(['logs', SERVED], { env: phone }).stdout.endsWith('destroy\n'));
});

it('calls a service', async () => {
  const link = await connectService(SERVED, onPhone);
  const { reply } = await link.request(1, (data) => [40, 2].forEach((n) => data.writeInt(n)));
  assert.deepEqual(
    [
      link.element.deviceId,
      link.element.bundleName,
      link.remote.getDescriptor(),
      reply.readException(),
      reply.readInt(),
    ],
    ['phone', SERVED, 'test.Adder', undefined, 42],
  );
  await assert.rejects(link.request(3), { code: 1900008 });
  await assert.rejects(connectService(HIDDEN, onPhone), { code: 16000004 });
});

it('serves a C caller alike', () => {
  const calls = [
    ['connect', SERVED, 'Agent', 'probe'],
    ['ask', 0, 5e6],
    ['send', 0, 'hello'],
    ['disconnect', 0],
    ['connectService', SERVED, 'Service'],
    ['add', 0],
    ['disconnectService', 0],
    ['connect', UNLISTED, 'Agent', 'probe'],
    ['connectService', HIDDEN, 'Service'],
  ];
  for (const form of [[], ['--async']]) {
    const { stdout } = run(getToolPath('driver'), form, {
      env: { DEVICE: 'phone' },
      input: calls.map((call) => `${call.join('\t')}\n`).join(''),
    });
    assert.deepEqual(stdout.trim().split('\n').map(Number), [0, 5e6, 0, 0, 0, 0, 42, 0, 0, 201, 16000004]);
  }
});

it('loses none of many small messages on many connections', async () => {
  const links = await Promise.all(Array.from({ length: 40 }, () => connect(SERVED, 'probe', onPhone)));
  for (const link of links) for (let n = 0; n < 4000; n++) link.proxy.sendData('small');
  await waitUntil(() => links.every((link) => link.messages.length === 4000 || link.disconnects > 0));
  const counts = new Set(links.map((link) => link.messages.length));
  await Promise.allSettled(links.map((link) => link.close()));
  assert.deepEqual([...counts], [4000]);
});

it('handles the first request after an edit of its settings', () => {
  for (const peer of ['one', 'two', 'three']) {
    writeConfig(formatRemoteTable(server.port, 'laptop', { serve: { [peer]: [] } }));
    assert.equal(akJson(['cards', '--device', 'phone'])[0].appInfo.bundleName, SERVED);
  }
  writeConfig(formatRemoteTable(server.port, 'laptop'));
});

it('hides its credentials from commands', () => {
  const [env, key] = [
    createStateDirectory(),
    `${writeFiles(createTempDirectory(), { key: 'secret', other: 'public' })}/key`,
  ];
  writeConfig(
    `[remote]\nserver = "nats://127.0.0.1:${server.port}"\ndevice = "tv"\ncredentials = "${key}"`,
    env.ABILITYKIT_HOME,
  );
  const directory = path.dirname(key);
  const { stdout, stderr } = ak(['exec', '--read', directory, `cat ${key} ${directory}/other`], { env, check: false });
  assert.equal(stdout, 'public');
  assert.match(stderr, /key: (Permission denied|No such file)/);
});

it('applies backpressure for an agent that does not read', async () => {
  const link = await connect(SERVED, 'probe', onPhone);
  const { pid } = findPhoneHost(SERVED);
  process.kill(pid, 'SIGSTOP');
  for (let n = 0; n < 50; n++) link.proxy.sendData('x'.repeat(1e6));
  await assert.rejects(link.proxy.drain(1000), { code: 35600002 });
  assert.ok(getResidentMb(getBrokerPid(phone)) < 40);
  process.kill(pid, 'SIGCONT');
  await waitUntil(() => link.messages.length === 50);
  await link.close();
});

it('refuses an unlisted bundle or peer, a spoofed device id, and an app without the permission', () => {
  const [tv, impostor] = [createStateDirectory(), createStateDirectory()];
  writeConfig(formatRemoteTable(server.port, 'tv'), tv.ABILITYKIT_HOME);
  writeConfig(formatRemoteTable(server.port, 'laptop', { user: 'tv' }), impostor.ABILITYKIT_HOME);
  assert.deepEqual(
    [
      getConnectErrorCode({}),
      getConnectErrorCode({}, UNLISTED),
      getConnectErrorCode({}, HIDDEN),
      getConnectErrorCode(tv),
      getConnectErrorCode(impostor),
    ],
    [0, 201, 16000004, 201, 201],
  );
  assert.deepEqual(akJson(['devices'], { env: tv }), []);

  install('com.test.caller', { requests: ['CONNECT_AGENT'] }, '--system');
  assert.equal(getConnectErrorCode({ ABILITYKIT_AS: 'com.test.caller' }), 16000005);
  ak(['grant', 'com.test.caller', 'DISTRIBUTED_DATASYNC']);
  assert.equal(getConnectErrorCode({ ABILITYKIT_AS: 'com.test.caller' }), 0);
});

async function assertBothSidesDisconnect(link) {
  await waitUntil(() => link.disconnects === 1);
  await waitUntil(() => !findPhoneHost(SERVED)?.connections);
  assert.throws(() => link.proxy.sendData('late'), { code: 35600002 });
}

it('disconnects both sides when the server is killed, and reconnects when it is back', async () => {
  const link = await connect(SERVED, 'probe', onPhone);
  await server.kill();
  await assertBothSidesDisconnect(link);
  await server.start();
  await waitForPhone();
  assert.equal(getConnectErrorCode({}), 0);
});

it('disconnects both sides in a partition', async () => {
  const link = await connect(SERVED, 'probe', onPhone);
  server.process.kill('SIGSTOP');
  await assertBothSidesDisconnect(link);
  server.process.kill('SIGCONT');
  await waitForPhone();
});

it('replaces a half-open connection to the server', async (t) => {
  const socketPairs = [];
  const proxy = net.createServer((device) => {
    const upstream = net.connect(server.port, '127.0.0.1').on('error', () => {});
    device
      .on('error', () => {})
      .pipe(upstream)
      .pipe(device);
    socketPairs.push([device, upstream]);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  const tv = createStateDirectory();
  t.after(() => {
    ak(['stop'], { env: tv });
    for (const socket of socketPairs.flat()) socket.destroy();
    proxy.close();
  });
  writeConfig(formatRemoteTable(proxy.address().port, 'tv', { serve: { laptop: [SERVED] } }), tv.ABILITYKIT_HOME);
  ak(['apps'], { env: tv });
  // Not `ak`, which would block the proxy.
  const isTvListed = async () => (await start('abilitykit', ['devices', '--json']).nextLine())?.includes('"tv"');
  await waitUntil(isTvListed);

  // The server sees the connection close, and the device sees nothing.
  const [device, upstream] = socketPairs.at(-1);
  device.unpipe().resume();
  upstream.unpipe().destroy();
  const connectionCount = socketPairs.length;
  await waitUntil(() => socketPairs.length > connectionCount);
  await waitUntil(isTvListed);
});

it('fails a disconnect whose messages the remote agent has not read', async (t) => {
  const link = await connect(SERVED, 'probe', onPhone);
  const { pid } = findPhoneHost(SERVED);
  process.kill(pid, 'SIGSTOP');
  t.after(() => isAlive(pid) && process.kill(pid, 'SIGCONT'));
  link.proxy.sendData('unread');
  await assert.rejects(link.close(), { code: 35600002 });
});

it('disconnects at a gap, and delivers nothing past it', async (t) => {
  const lossy = net.createServer((device) => {
    const upstream = net.connect(server.port, '127.0.0.1').on('error', () => {});
    upstream.pipe(device.on('error', () => {}));
    // Sends one packet to a device that does not exist.
    device.on('data', (bytes) =>
      upstream.write(
        bytes.includes('lose me') ? bytes.toString('latin1').replace('.phone.', '.ghost.') : bytes,
        'latin1',
      ),
    );
    t.after(() => [device, upstream].forEach((socket) => socket.destroy()));
  });
  await once(lossy.listen(0, '127.0.0.1'), 'listening');
  t.after(() => (writeConfig(formatRemoteTable(server.port, 'laptop')), lossy.close()));
  writeConfig(formatRemoteTable(lossy.address().port, 'laptop'));
  const link = await connect(SERVED, 'probe', onPhone);
  assert.equal(await link.ask('before'), 'before');
  for (const text of ['lose me', 'after']) link.proxy.sendData(text);
  await assertBothSidesDisconnect(link);
  assert.deepEqual(link.messages, []);
});

it('disconnects when the other broker dies', async () => {
  await kit.agentManager.getAllAgentCards();
  const [link, pid] = [await connect(SERVED, 'probe', onPhone), getBrokerPid(phone)];
  process.kill(pid, 'SIGKILL');
  await waitUntil(() => link.disconnects === 1 && !isAlive(pid));
});

it('still reaches one device after the server has refused a packet to another', async (t) => {
  const strict = await startNatsServer({ edit: (text) => text.replace('"abilitykit.*.tv"', '"abilitykit.phone.tv"') });
  t.after(() => strict.kill());
  const [tv, served] = [createStateDirectory(), createStateDirectory()];
  writeConfig(formatRemoteTable(strict.port, 'tv'), tv.ABILITYKIT_HOME);
  writeConfig(formatRemoteTable(strict.port, 'phone', { serve: { tv: [SERVED] } }), served.ABILITYKIT_HOME);
  install(SERVED, { env: served });
  const canListCards = () => ak(['cards', '--device', 'phone'], { env: tv, check: false }).status === 0;
  await waitUntil(canListCards);
  assert.equal(getConnectErrorCode(tv, SERVED, 'laptop'), 201);
  assert.ok(canListCards());
});

it('speaks TLS with a client certificate, and only to a server that it trusts', async (t) => {
  const keys = createTempDirectory();
  const formatCertificateCommand = (name, more) =>
    `openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem ${more}`;
  const [authority, signed] = [
    '-addext basicConstraints=critical,CA:true',
    '-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1',
  ];
  run(
    'sh',
    [
      '-ec',
      [
        formatCertificateCommand('ca', authority),
        formatCertificateCommand('stranger', authority),
        formatCertificateCommand('server', signed),
        formatCertificateCommand('client', signed),
      ].join('\n'),
    ],
    { cwd: keys },
  );
  const tls = `tls { cert_file: "${keys}/server.pem", key_file: "${keys}/server.key", ca_file: "${keys}/ca.pem", verify: true }`;
  const secure = await startNatsServer({ edit: (text) => `${text}\n${tls}` });
  t.after(() => secure.kill());
  const createDevice = (id, ca, serve) => {
    const env = createStateDirectory();
    const files = `ca = "${keys}/${ca}.pem"\ncert = "${keys}/client.pem"\nkey = "${keys}/client.key"\n`;
    writeConfig(
      formatRemoteTable(secure.port, id, { serve })
        .replace('nats://', 'tls://')
        .replace('[remote.serve]', `${files}$&`),
      env.ABILITYKIT_HOME,
    );
    return env;
  };
  const [served, caller, distrustingCaller] = [
    createDevice('phone', 'ca', { tv: [SERVED] }),
    createDevice('tv', 'ca'),
    createDevice('laptop', 'stranger'),
  ];
  install(SERVED, { env: served });
  await waitUntil(() => ak(['devices'], { env: caller, check: false }).stdout.includes('phone'));
  assert.equal(
    ak(['connect', SERVED, 'probe', '--device', 'phone'], { env: caller, input: 'secret\n' }).stdout,
    'secret\n',
  );
  assert.match(ak(['devices'], { env: distrustingCaller, check: false }).stderr, /certificate/);
});

it('logs in with a .creds file, which fixes its id', async (t) => {
  const operator = natsOperator();
  const server = await startNatsServer({ edit: () => operator.config });
  t.after(() => server.kill());
  const createDevice = (id, creds, serve) => {
    const env = createStateDirectory();
    const credentialsSetting = `credentials = "${writeFiles(createTempDirectory(), { 'device.creds': creds })}/device.creds"\n`;
    writeConfig(
      formatRemoteTable(server.port, id, { serve }).replace(/user = .*\npassword = .*\n/, credentialsSetting),
      env.ABILITYKIT_HOME,
    );
    return env;
  };
  const served = createDevice('phone', operator.credsOf('phone'), { tv: [SERVED], laptop: [SERVED] });
  const caller = createDevice('tv', `\ufeff${operator.credsOf('tv').replaceAll('\n', '\r\n')}`);
  install(SERVED, { env: served });
  await waitUntil(() => ak(['devices'], { env: caller, check: false }).stdout.includes('phone'));
  const [impostor, stranger] = [
    createDevice('laptop', operator.credsOf('tv')),
    createDevice('laptop', natsOperator().credsOf('laptop')),
  ];
  assert.deepEqual(
    [caller, impostor, stranger].map((env) => getConnectErrorCode(env)),
    [0, 201, 201],
  );
  assert.match(
    ak(['devices'], { env: createDevice('laptop', 'not credentials'), check: false }).stderr,
    /device\.creds/,
  );
});
