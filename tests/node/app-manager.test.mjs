// appManager: installing, granting and watching.
import assert from 'node:assert/strict';
import { it } from 'node:test';

import { connect, createApiCard, createScript, install, writeProject, writeSkillProject } from './support/apps.mjs';
import { akJson, createTempDirectory, evaluateInSubprocess, kit, startNode, waitUntil } from './support/fixture.mjs';

const { agentManager, appManager } = kit;

it('installs a JavaScript app that runs, and lists it as the command line does', async () => {
  const bundle = 'com.test.managed';
  const report = await appManager.install(writeProject(bundle, { runtime: 'node', requests: ['CONNECT_AGENT'] }));
  assert.deepEqual(
    [report.cards, report.notGranted, report.diagnostics],
    [['probe'], ['ohos.permission.CONNECT_AGENT'], []],
  );
  const link = await connect(bundle);
  assert.equal(await link.ask('hello'), 'hello');
  await link.close();

  const path = createTempDirectory();
  await appManager.grant(bundle, 'CONNECT_AGENT');
  await appManager.grant(bundle, { path, writable: true });
  const apps = await appManager.getAllApps();
  assert.deepEqual(apps, akJson(['apps']));
  assert.deepEqual([apps[0].permissions, apps[0].paths], [['ohos.permission.CONNECT_AGENT'], { [path]: true }]);
  await appManager.revoke(bundle, { path });
  await appManager.grant(bundle, { host: 'api.example.com' });
  const [{ paths, hosts }] = await appManager.getAllApps();
  assert.deepEqual([paths, hosts], [{}, ['api.example.com']]);

  await appManager.install(writeProject(bundle), { expires: new Date(1e12) });
  await assert.rejects(connect(bundle), { code: 16000008 });
  await appManager.uninstall(bundle);
  assert.deepEqual(await appManager.getAllApps(), []);
});

it('reports a missing Node', () => {
  const project = JSON.stringify(writeProject('com.test.nonode', { runtime: 'node' }));
  const report = evaluateInSubprocess(`return kit.appManager.install(${project})`, { env: { PATH: '/nonexistent' } });
  assert.match(report.diagnostics[0].message, /node is not on PATH/);
});

it('names the cause of a bad argument', async () => {
  for (const [action, message] of [
    [() => appManager.install('.', { System: true }), /use system/],
    [() => appManager.install('.', { expires: 5 }), /expires must be a valid Date/],
    [() => appManager.grant({ uid: 1, gid: 1 }, 'INTERNET'), /either uid or gid/],
    [() => appManager.grant('a.b', { path: '/', serve: 'a.b' }), /exactly one of/],
    [() => appManager.grant('a.b', 'INTERNT'), /did you mean ohos.permission.INTERNET/],
    [() => appManager.grant({ uid: 1 }, { serve: 'a.b' }), /serves other users/],
    [() => appManager.watch(['app'], () => {}), /topics has "app"/],
    [() => appManager.watch([], () => {}), /must select apps, cards or skills/],
  ])
    await assert.rejects(async () => action(), { code: 401, message });
});

it('refuses a system app all administration', () => {
  install('com.test.system', {}, '--system');
  const calls = `const { appManager: manager } = kit;
    return Promise.all([() => manager.install('.'), () => manager.uninstall('com.test.system'), manager.getAllApps,
      () => manager.grant('com.test.system', 'INTERNET'), () => manager.revoke('com.test.system', 'INTERNET'),
      () => manager.watch(['apps'], () => {}), () => manager.watch(['cards'], () => {})].map(getErrorCode))`;
  assert.deepEqual(evaluateInSubprocess(calls, { env: { ABILITYKIT_AS: 'com.test.system' } }), Array(7).fill(201));
});

it('reports to each watcher only what it may list', async () => {
  install('com.test.watcher');
  const child = startNode(
    `const watcher = await kit.appManager.watch(['skills'], (event) => (console.log(event.bundleName), watcher.close()));
     console.log('ready');`,
    { env: { ABILITYKIT_AS: 'com.test.watcher' } },
  );
  await child.nextLine();
  const events = [];
  const watcher = await appManager.watch(['cards', 'skills'], ({ type, bundleName }) =>
    events.push(`${type} ${bundleName}`),
  );

  await agentManager.registerAgentCard(createApiCard('com.test.watcher', 'second'));
  for (const visibility of ['private', 'system', 'public']) {
    const scripts = { [visibility]: createScript({ run: 'return 1' }) };
    await appManager.install(writeSkillProject(`com.test.${visibility}skill`, scripts, { profile: { visibility } }));
  }
  assert.deepEqual([await child.nextLine(), await child.exited], ['com.test.publicskill', [0, null]]);
  await waitUntil(() => events.length >= 3);
  assert.deepEqual(events, [
    'cardsChanged com.test.watcher',
    'skillsChanged com.test.systemskill',
    'skillsChanged com.test.publicskill',
  ]);
  watcher.close();
  watcher.close();
});
