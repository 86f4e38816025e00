// The servers and clients that the alternatives need.
import fs from 'node:fs';
import { fileURLToPath } from 'node:url';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';

import { createTempDirectory, waitUntil, start, writeFiles } from '../../tests/node/support/fixture.mjs';

export const getSupportPath = (name) => fileURLToPath(new URL(name, import.meta.url));

/** dbus-broker on a bus of its own. Its launcher requires a listening socket, and a journal to write to. */
export async function startDbus() {
  const directory = writeFiles(createTempDirectory(), {
    'bus.conf': `<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen><policy context="default">
      <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
      <limit name="max_outgoing_bytes">1000000000</limit></busconfig>`,
  });
  const launch = `import os, socket
journal = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); journal.bind("/run/systemd/journal/socket"); os.dup2(journal.fileno(), 20)
bus = socket.socket(socket.AF_UNIX); bus.bind("${directory}/bus"); bus.listen(); os.dup2(bus.fileno(), 3)
os.execvpe("dbus-broker-launch", ["dbus-broker-launch", "--scope", "user", "--config-file", "${directory}/bus.conf"],
  {**os.environ, "LISTEN_PID": str(os.getpid()), "LISTEN_FDS": "1", "DBUS_SESSION_BUS_ADDRESS": "unix:path=${directory}/bus"})`;
  start('bwrap', [
    '--dev-bind',
    '/',
    '/',
    '--tmpfs',
    '/run',
    '--dir',
    '/run/systemd/journal',
    '--die-with-parent',
    '/usr/bin/python3',
    '-c',
    launch,
  ]);
  await waitUntil(() => fs.existsSync(`${directory}/bus`));
  return `unix:path=${directory}/bus`;
}

export async function startMcpClient(command, args, env) {
  const [client, transport] = [
    new Client({ name: 'bench', version: '1' }),
    new StdioClientTransport({ command, args, env: { ...process.env, ...env } }),
  ];
  await client.connect(transport);
  client.pid = transport.pid;
  client.callToolOrThrow = async (name, args) => {
    const { isError, content } = await client.callTool({ name, arguments: args });
    if (isError) throw new Error(content[0].text);
  };
  return client;
}
