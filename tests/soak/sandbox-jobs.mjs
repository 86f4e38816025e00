// The operations that use the sandbox's Unix sockets, relay, approvals and change tracking.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';

import { cliManager } from 'abilitykit';

import { takeSnapshot } from '../node/support/tree.mjs';

const BODY = 'body '.repeat(60_000);
const PROJECTS = `${process.env.HOME}/soak-projects`;
const RESTORE_TIMEOUT_MS = 30_000;
let [operationCount, serverPort, idleProject] = [0];

export async function echoThroughUnixSocket() {
  const name = `${process.pid}-${operationCount++}`;
  const code = `import os, socket
path = "/tmp/${name}"; server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind(path); server.listen(); client.connect(path); os.unlink(path)
client.send(b"${name}"); print(server.accept()[0].recv(99).decode())`;
  const { result } = await cliManager.execCmd(`/usr/bin/python3 -S -c '${code}'`);
  assert.equal(result.outputText, `${name}\n`, JSON.stringify(result));
}

async function startServer() {
  const server = http.createServer((_, response) => response.end(BODY)).listen(0, '127.0.0.1');
  await once(server.unref(), 'listening');
  return server.address().port;
}

async function downloadFrom(host, options) {
  const port = await (serverPort ??= startServer());
  const policy = JSON.stringify({ network: { allow: [`listed.test:${port}`], hostPorts: [port] } });
  const { sessionId, result } = await cliManager.execCmd(`curl -sS ${host}:${port}`, { policy, ...options });
  // The library keeps the output of 1,024 finished sessions, which would look like a leak.
  await cliManager.clearSession(sessionId);
  return result;
}

/** A download may fail if the relay is killed, but never succeeds with other content. */
function checkDownload({ exitCode, outputText, errorText }) {
  if (exitCode !== 0) throw Object.assign(new Error(errorText), { code: 'download' });
  assert.ok(outputText === BODY, `the download has ${outputText?.length} characters`);
}

export const downloadThroughRelay = async () => checkDownload(await downloadFrom('listed.test'));

/** Alternates the answer for one host, so that an approval which outlives its session shows. */
export async function answerApproval() {
  const answer = operationCount++ % 2 ? 'allow' : 'deny';
  const result = await downloadFrom('asked.test', { onApprovalRequest: () => answer });
  if (answer === 'allow') return checkDownload(result);
  assert.deepEqual([result.outputText ?? '', result.denials?.length], ['', 1], JSON.stringify(result));
}

function createProject(path) {
  fs.mkdirSync(`${path}/src`, { recursive: true });
  for (const name of ['version', 'src/a', 'src/b']) fs.writeFileSync(`${path}/${name}`, name + BODY);
  return path;
}

/** Wherever a kill has interrupted a command or an undo, the latest change set must restore the project. */
async function restoreProject(workDir, expected) {
  let lastError;
  for (const deadline = Date.now() + RESTORE_TIMEOUT_MS; !isDeepStrictEqual(takeSnapshot(workDir), expected);) {
    assert.ok(Date.now() < deadline, `${workDir} cannot be restored: ${lastError}`);
    const [latest] = await cliManager.listChangeSets(workDir);
    // Until the interrupted command is listed, the latest is its predecessor, which conflicts.
    if (latest) await cliManager.undoChanges(latest.undoOf ?? latest.id).catch((error) => (lastError = error));
    await sleep(20);
  }
}

async function replaceInterruptedProjects() {
  const expected = takeSnapshot(createProject(`${PROJECTS}/template`));
  for (const name of fs.readdirSync(PROJECTS).filter((entry) => entry.startsWith('active'))) {
    await restoreProject(`${PROJECTS}/${name}`, expected);
    fs.renameSync(`${PROJECTS}/${name}`, `${PROJECTS}/restored-${name}`);
    fs.rmSync(`${PROJECTS}/restored-${name}`, { recursive: true, maxRetries: 5 });
  }
  const workDir = `${PROJECTS}/active-${process.pid}-${operationCount}`;
  fs.renameSync(`${PROJECTS}/template`, workDir);
  return { workDir, expected };
}

export async function changeAndUndo() {
  const project = idleProject ?? (await replaceInterruptedProjects());
  idleProject = undefined;
  const { workDir, expected } = project;
  const cmd = `echo ${process.pid} ${operationCount++} >version && mv src moved && rm moved/a`;
  const { result } = await cliManager.execCmd(cmd, { workDir, trackChanges: true });
  assert.equal(result.changes?.length, 6, JSON.stringify(result));
  await cliManager.undoChanges(result.changeSetId);
  assert.deepEqual(takeSnapshot(workDir), expected);
  idleProject = project;
}
