// Commands with a network allow-list.
import assert from 'node:assert/strict';
import { exec } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { promisify } from 'node:util';

import { SandboxManager } from '@anthropic-ai/sandbox-runtime';

import { createTempDirectory, home, kit } from '../../tests/node/support/fixture.mjs';
import { createNodeContender, isRowSelected, measureRow } from '../support/measure.mjs';

const COMMAND_ROW = 'Command with an allow-list';
const DOWNLOAD_ROW = 'Download of 256 MiB through the allow-list';

export default async function measureNetwork() {
  const workDir = createTempDirectory('network', home);
  const runWithNetwork = async (cmd, network) =>
    assert.equal(
      (await kit.cliManager.execCmd(cmd, { workDir, policy: JSON.stringify({ network }) })).status,
      'completed',
    );

  if (isRowSelected(COMMAND_ROW)) {
    await SandboxManager.initialize({
      network: { allowedDomains: ['example.com'], deniedDomains: [] },
      filesystem: { denyRead: ['~/.ssh'], allowWrite: [workDir], denyWrite: [] },
    });
    await measureRow(COMMAND_ROW, {
      abilitykit: createNodeContender(400, () => runWithNetwork('true', { allow: ['example.com'] })),
      'sandbox-runtime': createNodeContender(15, async () =>
        promisify(exec)(await SandboxManager.wrapWithSandbox('true'), { cwd: workDir }),
      ),
    });
    await SandboxManager.reset();
  }

  if (isRowSelected(DOWNLOAD_ROW)) {
    const body = Buffer.alloc(256 << 20);
    const server = http.createServer((_, response) => response.end(body)).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const { port } = server.address();
    const download = `curl -fsS --noproxy '*' -o /dev/null http://127.0.0.1:${port}/`;
    await measureRow(DOWNLOAD_ROW, {
      abilitykit: createNodeContender(3, () => runWithNetwork(download, { hostPorts: [port] })),
      'a direct connection': createNodeContender(3, () => runWithNetwork(download, 'all')),
    });
    server.close();
  }
}
