// After a timeout a host is replaced, and never runs beside its successor.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import {
  callSkill,
  connect,
  createCard,
  createScript,
  install,
  listHosts,
  writeSkillProject,
} from './support/apps.mjs';
import { ak, isAlive, startNode, waitUntil, writeConfig } from './support/fixture.mjs';

const script = createScript({
  ping: 'return 1',
  wait: 'console.log("waiting"); await new Promise((resolve) => setTimeout(resolve, Number(argv[0]))); return 2',
});

async function startHost(name) {
  const bundleName = `com.test.${name}`;
  ak(['install', writeSkillProject(bundleName, { [name]: script })]);
  await callSkill(name, 'ping');
  return { bundleName, pid: listHosts(bundleName)[0].pid };
}

it('starts the next host only when the draining one has exited, though an idle caller is connected to it', async (t) => {
  const { bundleName, pid } = await startHost('draining');
  const idleCaller = startNode(`await skillManager.execute({ skillName: 'draining', functionName: 'ping' });
    console.log(); setInterval(() => {}, 1e6);`);
  t.after(() => idleCaller.kill());
  await idleCaller.nextLine();

  const openCall = callSkill('draining', 'wait', { args: [3000] });
  await assert.rejects(callSkill('draining', 'wait', { args: [1e6], timeout: 1 }), /timed out/);
  assert.equal(await callSkill('draining', 'ping'), 1);
  assert.equal(isAlive(pid), false);
  assert.equal(await openCall, 2);
  assert.equal(listHosts(bundleName).length, 1);
});

it('kills and replaces a host that has been stopped', async () => {
  const { bundleName, pid } = await startHost('stopped');
  process.kill(pid, 'SIGSTOP');
  await assert.rejects(callSkill('stopped', 'ping', { timeout: 1 }), /timed out/);
  assert.equal(await callSkill('stopped', 'ping', { timeout: 60 }), 1);
  await waitUntil(() => !isAlive(pid));
  assert.match(ak(['logs', bundleName]).stdout, /killing the process, which is blocked/);
});

it('kills and replaces a stopped host of agents, though another agent in it has a connection', async () => {
  const { bundleName } = install('com.test.agents', { cards: [createCard('probe'), createCard('other')] });
  const other = await connect(bundleName, 'other');
  const [{ pid }] = listHosts(bundleName);
  process.kill(pid, 'SIGSTOP');
  await waitUntil(() => /^State:\tT/m.test(fs.readFileSync(`/proc/${pid}/status`, 'utf8')));
  writeConfig('[agents]\nload_timeout_ms = 100');
  await assert.rejects(connect(bundleName), /did not load in time/);
  writeConfig('[agents]\nload_timeout_ms = 60000');
  assert.equal(await (await connect(bundleName)).ask('hello'), 'hello');
  assert.equal(isAlive(pid), false);
  await waitUntil(() => other.disconnects === 1);
  ak(['stop']);
});
