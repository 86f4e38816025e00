// The system broker, with three real uids.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { after, before, describe, it } from 'node:test';

import { connect, createApiCard, install, createScript, writeSkillProject } from './support/apps.mjs';
import { copyNode } from './support/copy-node.mjs';
import {
  ak,
  akJson,
  createStateDirectory,
  writeConfig,
  createTempDirectory,
  waitUntil,
  isRoot,
  kit,
  release,
  root,
  run,
  scratch,
  start,
  state,
  getToolPath,
  writeFiles,
} from './support/fixture.mjs';

describe('a system broker', { skip: !isRoot && 'only root can be other users' }, () => {
  const [NOBODY, ALICE, BOB, STAFF] = [61001, 61002, 61003, 61100];
  const [runtime, homes] = [`${scratch}/runtime`, {}];
  let broker;

  const getUserArgs = (uid, body) => [
    'setpriv',
    [
      `--reuid=${uid}`,
      `--regid=${uid}`,
      uid === BOB ? `--groups=${STAFF}` : '--clear-groups',
      `${runtime}/node-js/bin/node`,
      '--input-type=module',
      '-e',
      `import * as kit from '${runtime}/node/index.mjs'; const { agentManager, cliManager, skillManager } = kit;
       const getErrorCode = async (work) => { try { await work(); return 0; } catch (error) { return error.code; } };
       const getOutput = async (...args) => (await cliManager.execCmd(...args)).result.outputText ?? '';
       const want = { bundleName: 'com.test.shared', abilityName: 'Agent' };
       console.log(JSON.stringify(await (async () => { ${body} })() ?? null));`,
    ],
    { env: { HOME: homes[uid] }, cwd: '/' },
  ];
  const evaluateAsUser = (uid, body) => JSON.parse(run(...getUserArgs(uid, body)).stdout);

  before(async () => {
    // The checkout and its Node may lie where only root can go.
    for (const file of JSON.parse(fs.readFileSync(`${root}/package.json`)).files) {
      fs.cpSync(`${root}/${file}`, file.replace('target/release', runtime), { recursive: true, dereference: true });
    }
    copyNode(`${runtime}/node-js`);
    fs.chmodSync(scratch, 0o755);
    for (const uid of [NOBODY, ALICE, BOB])
      run('chown', [
        '-R',
        `${uid}:${uid}`,
        (homes[uid] = writeFiles(createTempDirectory('user'), { 'project/diary': `of ${uid}` })),
      ]);
    broker = start(`${runtime}/abilitykit`, ['broker', '--system'], { stdio: ['ignore', 'pipe', 'ignore'] });
    await waitUntil(() => fs.existsSync(`${state}/broker.sock`));
    install('com.test.shared', { runtime: 'arkts' });
    ak(['install', writeSkillProject('com.test.skill', { open: createScript({ f: 'return 1' }) })]);
    const grants = ['--system', 'GET_AGENT_CARD', 'MODIFY_AGENT_CARD', 'CONNECT_AGENT', 'EXEC_PUBLIC_CLI_TOOL'];
    ak(['grant', '--uid', String(ALICE), ...grants]);
    ak(['grant', '--gid', String(STAFF), ...grants]);
  });
  after(() => broker.kill());

  it('lets a daemon serve every user, for as long as root grants it the bundle', async () => {
    install('com.test.daemon');
    const serve = `kit.appManager.serve('com.test.daemon', { Agent: class {
      count = 0;
      onConnect(want, proxy) { proxy.sendData(want.parameters['ohos.aafwk.param.callerUid'] + ' ' + ++this.count); }
    } })`;
    const serveOther = serve.replace('com.test.daemon', 'com.test.shared');
    ak(['grant', '--gid', String(STAFF), '--serve', 'com.test.daemon']);
    assert.match(
      evaluateAsUser(ALICE, `return ${serve}.catch((error) => error.message)`),
      /grant --uid 61002 --serve com.test.daemon/,
    );
    assert.equal(evaluateAsUser(BOB, `return getErrorCode(() => ${serveOther})`), 201);

    const daemon = start(
      ...getUserArgs(BOB, `const daemon = await ${serve}; console.log('ready'); return (await daemon.closed).code`),
    );
    await daemon.nextLine();
    const link = await connect('com.test.daemon');
    const getGreeting = `return new Promise((onData) => agentManager.connectAgentExtensionAbility(
      { ...want, bundleName: 'com.test.daemon' }, 'probe', { onData: (text) => (onData(text), setImmediate(process.exit)) }))`;
    assert.deepEqual(
      [await waitUntil(() => link.messages[0]), evaluateAsUser(ALICE, getGreeting)],
      ['0 1', `${ALICE} 1`],
    );

    await kit.appManager.revoke({ gid: STAFF }, { serve: 'com.test.daemon' });
    assert.equal(await daemon.nextLine(), '201');
    await waitUntil(() => link.disconnects === 1);

    await kit.appManager.grant({ uid: BOB }, { serve: 'com.test.daemon' });
    ak(['uninstall', 'com.test.daemon']);
    install('com.test.daemon');
    assert.equal(evaluateAsUser(BOB, `return getErrorCode(() => ${serve})`), 201);
    ak(['uninstall', 'com.test.daemon']);
  });

  it('gives a user nothing until root grants it', () => {
    const calls = `return Promise.all([() => cliManager.execCmd('true'), () => agentManager.getAllAgentCards(),
      () => skillManager.execute({ skillName: 'open', functionName: 'f' })].map(getErrorCode))`;
    assert.deepEqual(
      [evaluateAsUser(NOBODY, calls), evaluateAsUser(ALICE, calls), evaluateAsUser(BOB, calls)],
      [
        [201, 202, 17700093],
        [0, 0, 0],
        [0, 0, 0],
      ],
    );
    for (const args of [['grant', '--uid', String(ALICE), 'EXEC_CLI_TOOL'], ['install', '/tmp'], ['stop']]) {
      assert.equal(run(`${runtime}/abilitykit`, args, { uid: ALICE, gid: ALICE, check: false }).status, 3);
    }
  });

  it('treats a C caller alike', () => {
    fs.copyFileSync(getToolPath('driver'), `${runtime}/driver`);
    const input = `all\nconnect\tcom.test.shared\tAgent\tprobe\nexec\tid -u; cat ${state}/store.db\n`;
    const collectErrorCodes = (uid) =>
      run(`${runtime}/driver`, [], { uid, gid: uid, input, cwd: '/', env: { LD_LIBRARY_PATH: runtime } }).stdout;
    assert.deepEqual([collectErrorCodes(NOBODY), collectErrorCodes(ALICE)], ['202\n202\n201\n', `0\n0\n${ALICE}\n0\n`]);
  });

  it("runs a command as its caller, away from others' files and sessions", async () => {
    assert.equal(
      evaluateAsUser(ALICE, `return getOutput('id -u; id -g; cat diary; touch made', { workDir: '~/project' })`),
      `${ALICE}\n${ALICE}\nof ${ALICE}`,
    );
    assert.equal(fs.statSync(`${homes[ALICE]}/project/made`).uid, ALICE);
    const shared = writeFiles(createTempDirectory(), { file: 'for staff' });
    run('sh', ['-c', `chgrp -R ${STAFF} ${shared}; chmod -R g+rX,o= ${shared}`]);
    const reads = `return getOutput('cat ${shared}/file ${homes[ALICE]}/project/diary ${state}/store.db', { policy: '{"read":["${shared}", "~"]}' })`;
    assert.deepEqual([evaluateAsUser(BOB, reads), evaluateAsUser(ALICE, reads)], ['for staff', `of ${ALICE}`]);

    // The broker looks with the caller's identity, so what exists there makes no difference to the answer.
    const refusals = evaluateAsUser(
      BOB,
      `return Promise.all(['project', 'absent'].map((name) => cliManager.execCmd('true', { workDir: '${homes[ALICE]}/' + name }).catch((error) => error.message)))`,
    );
    for (const refusal of refusals) assert.match(refusal, /Permission denied/);
    const { sessionId } = await kit.cliManager.execCmd('cat', { background: true });
    assert.equal(evaluateAsUser(BOB, `return getErrorCode(() => cliManager.clearSession('${sessionId}'))`), 201);
    assert.deepEqual(
      JSON.parse(run(`${runtime}/abilitykit`, ['ps', '--json'], { uid: ALICE, gid: ALICE }).stdout).sessions,
      [],
    );
    await kit.cliManager.clearSession(sessionId);
  });

  it("undoes a user's changes with that user's permissions, and for no other user", () => {
    const workDir = writeFiles(`${homes[ALICE]}/tracked`, { 'src/file': 'text\n', 'taken/file': '' });
    run('chown', ['-R', `${ALICE}:${ALICE}`, workDir]);
    const track = (cmd) =>
      evaluateAsUser(
        ALICE,
        `return (await cliManager.execCmd('${cmd}', { workDir: '${workDir}', trackChanges: true })).result.changeSetId`,
      );
    const undo = (uid, id) => evaluateAsUser(uid, `return getErrorCode(() => cliManager.undoChanges('${id}'))`);
    const [id, blockedId] = [track('rm -r src'), track('rm taken/file')];
    assert.deepEqual(evaluateAsUser(BOB, 'return cliManager.listChangeSets()'), []);
    assert.equal(undo(BOB, id), 201);
    assert.match(evaluateAsUser(ALICE, `return cliManager.getChangeDiff('${id}')`), /^-text$/m);
    assert.equal(undo(ALICE, id), 0);
    assert.equal(run('stat', ['-c', '%u', 'src', 'src/file'], { cwd: workDir }).stdout, `${ALICE}\n${ALICE}\n`);
    fs.chownSync(`${workDir}/taken`, 0, 0);
    assert.match(ak(['undo', blockedId], { check: false }).stderr, /taken\/file: Permission denied/);
    assert.deepEqual(fs.readdirSync(`${workDir}/taken`), []);
  });

  it('keeps cards and data per user, and runs no app as root', () => {
    evaluateAsUser(
      ALICE,
      `await agentManager.registerAgentCard(${JSON.stringify(createApiCard('com.test.shared', 'alices'))})`,
    );
    const ids = `return (await agentManager.getAllAgentCards()).map((card) => card.agentId)`;
    assert.deepEqual([evaluateAsUser(ALICE, ids), evaluateAsUser(BOB, ids)], [['probe', 'alices'], ['probe']]);

    const visit = `const { fileIo } = await load('@ohos.file.fs').then((module) => ({ fileIo: module.default }));
      const path = this.context.filesDir + '/seen', seen = fileIo.accessSync(path); fileIo.openSync(path, fileIo.OpenMode.CREATE); return [seen, fileIo.statSync(path).uid]`;
    const evaluate = `let proxy; const answer = await new Promise(async (onData) => (proxy = await agentManager.connectAgentExtensionAbility(want, 'probe', { onData })).sendData(${JSON.stringify(`!eval ${visit}`)}));
      await agentManager.disconnectAgentExtensionAbility(proxy); return JSON.parse(answer)`;
    assert.deepEqual(
      [
        evaluateAsUser(ALICE, evaluate),
        evaluateAsUser(ALICE, evaluate),
        evaluateAsUser(BOB, evaluate),
        evaluateAsUser(0, evaluate),
      ],
      [false, true, false, false].map((seen) => [seen, 65534]),
    );
    const other = `return getErrorCode(() => agentManager.connectAgentExtensionAbility({ ...want, parameters: { 'ohos.extra.param.key.userId': ${BOB} } }, 'probe', { onData() {} }))`;
    assert.equal(evaluateAsUser(ALICE, other), 16000006);
  });

  it('is not stalled by a user who floods it or stops reading', async (t) => {
    const flood = `const net = await import('node:net');
      const frame = (body) => { const text = JSON.stringify(body); return Buffer.concat([Buffer.from([text.length, 0, 0, 0, 1, 0, 0, 0, 0, 0]), Buffer.from(text)]); };
      const bytes = Buffer.concat([frame({ version: '${JSON.parse(fs.readFileSync(`${root}/package.json`)).version}' }), ...Array(20000).fill(frame({ Card: { All: {} } }))]);
      for (let n = 0; n < 300; n++) await new Promise((resolve) => net.connect('${state}/broker.sock', resolve).on('error', resolve).pause().write(bytes));
      setInterval(() => {}, 1000);
      return 'flooding';`;
    const flooder = start(...getUserArgs(BOB, flood));
    t.after(() => flooder.kill());
    assert.equal(await flooder.nextLine(), '"flooding"');
    assert.equal(
      evaluateAsUser(
        ALICE,
        `let text = ''; for (let n = 0; n < 20; n++) text += await getOutput('printf x'); return text`,
      ),
      'x'.repeat(20),
    );
  });

  it('holds each user to a quota, and to a revocation at once', async () => {
    writeConfig('[system]\nmax_commands = 2');
    const holder = start(
      ...getUserArgs(
        ALICE,
        `const running = [1, 2].map(() => cliManager.execCmd('sleep 99')); return (await Promise.all(running)).map((session) => session.status)`,
      ),
    );
    await waitUntil(() => akJson(['ps']).sessions.length === 2);
    const code = `return getErrorCode(() => cliManager.execCmd('true'))`;
    assert.equal(evaluateAsUser(ALICE, code), 35600031);
    await waitUntil(() => evaluateAsUser(BOB, code) === 0);
    ak(['revoke', '--uid', String(ALICE), 'EXEC_PUBLIC_CLI_TOOL']);
    assert.equal(await holder.nextLine(), '["failed","failed"]');
  });

  it("bounds a user's clients, connections and processes", async () => {
    writeConfig('[system]\nmax_clients = 5\nmax_connections = 2\nmax_processes = 64');
    const connects = `const codes = [], proxies = [];
      for (let n = 0; n < 3; n++) codes.push(await getErrorCode(async () => proxies.push(await agentManager.connectAgentExtensionAbility(want, 'probe', { onData() {} }))));
      await Promise.all(proxies.map(agentManager.disconnectAgentExtensionAbility)); return codes`;
    assert.deepEqual(evaluateAsUser(BOB, connects), [0, 0, 35600003]);
    const forks = `return (await cliManager.execCmd('for n in $(seq 100); do sleep 99 & done')).result.errorText`;
    assert.match(evaluateAsUser(BOB, forks), /fork/i);
    const clients = `const net = await import('node:net');
      const held = await Promise.all([1, 2, 3, 4, 5].map(() => new Promise((resolve) => { const socket = net.connect('${state}/broker.sock', () => resolve(socket)).on('error', () => {}); })));
      return cliManager.execCmd('true').catch((error) => error.message).finally(() => held.forEach((socket) => socket.destroy()))`;
    await waitUntil(() => /has 5 clients open/.test(evaluateAsUser(BOB, clients)));
  });

  it("bounds the descriptors that a user's shared files and unread replies hold", () => {
    writeConfig('[system]\nmax_descriptors = 10');
    const sharing = `import { scriptManager } from '@kit.AbilityKit'; import { fileIo } from '@kit.CoreFileKit';
      export default class { share(info) {
        const paths = Array.from({ length: 20 }, (_, n) => fileIo.openSync(info.context.filesDir + '/' + n, fileIo.OpenMode.CREATE).path);
        scriptManager.completeArkTSScriptInApp(info.context, info.requestCode, { code: 0, flags: 1, uris: paths.map((path) => 'file://' + path) });
      } }`;
    ak(['install', writeSkillProject('com.test.sharing', { sharing })]);
    const body = `const { uris } = await skillManager.execute({ skillName: 'sharing', functionName: 'share' }), codes = [];
      for (const uri of uris) codes.push(await getErrorCode(() => skillManager.openUri(uri)));
      const frame = (body) => { const text = JSON.stringify(body), head = Buffer.alloc(10); head.writeUInt32LE(text.length); head[4] = 1; return Buffer.concat([head, Buffer.from(text)]); };
      const unread = (await import('node:net')).connect('${state}/broker.sock').pause().on('error', () => {});
      unread.write(frame({ version: '${JSON.parse(fs.readFileSync(`${root}/package.json`)).version}' }));
      let asked = 0;
      while (asked < 4000 && !(await new Promise((resolve) => unread.write(frame({ Skill: { OpenUri: uris[0] } }), resolve)))) asked++;
      unread.destroy();
      return [codes.filter((code) => code === 0).length, asked]`;
    const [shared, asked] = evaluateAsUser(ALICE, body);
    assert.ok(shared > 0 && shared < 10, `${shared} files were shared`);
    assert.ok(asked > 10 && asked < 4000, `it was dropped after ${asked} requests`);
  });

  it('is found with no setting, on a socket that systemd would pass', () => {
    // A mount namespace of its own stands in for the machine's /var/lib.
    const activate = `import os, socket
s = socket.socket(socket.AF_UNIX); s.bind("/var/lib/abilitykit/broker.sock"); s.listen(); os.dup2(s.fileno(), 9); os.dup2(9, 3)
open("/var/lib/ready", "w").close()
os.execve("${runtime}/abilitykit", ["abilitykit", "broker", "--system"], {"LISTEN_PID": str(os.getpid()), "LISTEN_FDS": "1"})`;
    const steps = `mount -t tmpfs tmpfs /var/lib; mkdir /var/lib/abilitykit; unset ABILITYKIT_HOME
      /usr/bin/python3 -c "$0" & until [ -e /var/lib/ready ]; do sleep 0.01; done
      abilitykit doctor --json; abilitykit stop; test -S /var/lib/abilitykit/broker.sock`;
    assert.equal(
      JSON.parse(run('unshare', ['--mount', 'sh', '-ec', steps, activate]).stdout).home,
      '/var/lib/abilitykit',
    );
  });

  it('is the only kind that serves another user', () => {
    const env = createStateDirectory(`${scratch}/private`);
    run(`${release}/abilitykit`, ['ps'], { env });
    // Even with the directory opened up, the broker asks the kernel who is calling.
    run('chmod', ['777', env.ABILITYKIT_HOME, `${env.ABILITYKIT_HOME}/broker.sock`]);
    assert.match(
      run(`${runtime}/abilitykit`, ['cards'], { env, uid: ALICE, gid: ALICE, check: false }).stderr,
      /only its own user.*201/,
    );
  });
});
