// `abilitykit a2a add`, against the official SDK's server over HTTPS. The server and its CA are the test's own.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { after, it } from 'node:test';

import { connect, messageAgent, sendFromC } from './support/a2a-callers.mjs';
import { ak, akJson, createTempDirectory, home, kit, run, start, writeFiles } from './support/fixture.mjs';

const TOKEN = 'outside-agent-token';
// In the home directory, which an app cannot read by default.
const directory = writeFiles(createTempDirectory('tls', home), { token: TOKEN });
fs.mkdirSync(`${directory}/authorities`);

function createCertificate(certificate, key, subject, ...flags) {
  const keyFlags = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', key];
  const args = ['req', '-config', '/dev/null', '-x509', ...keyFlags, '-out', certificate, '-subj', subject, ...flags];
  run('openssl', args, { cwd: directory });
}
createCertificate('authorities/ca.pem', 'ca.key', '/CN=Test CA', '-addext', 'basicConstraints=critical,CA:TRUE');
createCertificate('other-ca.pem', 'other.key', '/CN=Other CA', '-addext', 'basicConstraints=critical,CA:TRUE');
const signingFlags = ['-CA', 'authorities/ca.pem', '-CAkey', 'ca.key', '-addext', 'subjectAltName=IP:127.0.0.1'];
createCertificate('cert.pem', 'key.pem', '/CN=agent', ...signingFlags);

const server = start(process.execPath, [`${import.meta.dirname}/support/a2a-sdk-server.mjs`, TOKEN, directory]);
after(() => server.kill());
const url = await server.nextLine();

function addAgent(name, variables, agentUrl = url) {
  const env = { SSL_CERT_FILE: undefined, SSL_CERT_DIR: undefined, ...variables };
  const args = ['--json', 'a2a', 'add', agentUrl, `--name=${name}`, '--token-file=token'];
  return ak(args, { env, cwd: directory, check: false });
}
const TRUSTED = { SSL_CERT_FILE: `${directory}/authorities/ca.pem` };

it('is called over HTTPS from connect, MCP, Node and C', async () => {
  const { agentId, bundleName, abilityName } = JSON.parse(addAgent('outside', TRUSTED).stdout);
  const want = { bundleName, abilityName };
  assert.match(url, /^https:/);
  assert.equal(connect(agentId, 'one\nask\nAda\n').stdout, 'echo: one\nwho?\nhello Ada\n');
  assert.match(await messageAgent(agentId, 'ask', { waitMs: 50_000 }), /^who\?\n\(The agent needs input/);
  assert.equal(await messageAgent(agentId, 'Ada', { close: true }), 'hello Ada');
  assert.equal((await kit.agentManager.sendAgentMessage(want, agentId, 'two')).text, 'echo: two');
  assert.equal(sendFromC(want, agentId, 'ask', 'Ada'), 'who?|2|who?|who?\nhello Ada|3|hello Ada|who?\n');
  assert.doesNotMatch(JSON.stringify([akJson(['cards']), akJson(['apps'])]), new RegExp(TOKEN));
});

for (const variables of [{ SSL_CERT_FILE: 'authorities/ca.pem' }, { SSL_CERT_DIR: `${directory}/authorities` }]) {
  it(`keeps trusting the ${Object.keys(variables)[0]} that it was added with`, () => {
    assert.equal(addAgent('trusting', variables).status, 0);
    const { stdout, stderr } = connect('trusting', 'one\n');
    assert.equal(stdout, 'echo: one\n', stderr);
  });
}

it('refuses a certificate from another CA, or for another name', () => {
  const readError = (...args) => Object.values(addAgent('refused', ...args).output).join('');
  assert.match(readError({ SSL_CERT_FILE: `${directory}/other-ca.pem` }), /UnknownIssuer/);
  assert.match(readError(TRUSTED, url.replace('127.0.0.1', 'localhost')), /not valid for name/);
  assert.doesNotMatch(JSON.stringify(akJson(['apps'])), /refused/);
});

it('checks the certificate for each message too, and reports a server that has stopped', async () => {
  fs.copyFileSync(TRUSTED.SSL_CERT_FILE, `${directory}/replaced.pem`);
  assert.equal(addAgent('replaced', { SSL_CERT_FILE: `${directory}/replaced.pem` }).status, 0);
  fs.copyFileSync(`${directory}/other-ca.pem`, `${directory}/replaced.pem`);
  assert.match(connect('replaced', 'one\n').stderr, /UnknownIssuer/);

  assert.equal(addAgent('stopped', TRUSTED).status, 0);
  server.kill();
  await server.exited;
  assert.match(await messageAgent('stopped', 'one', { waitMs: 50_000 }), /^!.*cannot reach https:.*refused/i);
});
