// A real nats-server on loopback, with the configuration that the project ships.
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';

import { createTempDirectory, waitUntil, root, start } from './fixture.mjs';

export const PASSWORDS = { laptop: 'one-secret', phone: 'two-secret', tv: 'three-secret' };

export async function startNatsServer({ open = false, edit = (text) => text } = {}) {
  const probe = net.createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');

  const config = `${createTempDirectory()}/nats.conf`;
  fs.writeFileSync(config, open ? '' : edit(fs.readFileSync(`${root}/examples/nats-server.conf`, 'utf8')));
  const passwords = Object.fromEntries(
    Object.entries(PASSWORDS).map(([name, password]) => [`${name.toUpperCase()}_PASSWORD`, password]),
  );
  const server = { port };
  server.start = async () => {
    const env = { ...passwords, PATH: `${process.env.PATH}:/usr/sbin` };
    server.process = start('nats-server', ['-c', config, '-a', '127.0.0.1', '-p', String(port)], {
      env,
      stdio: ['ignore', 'pipe', 'ignore'],
    });
    await waitUntil(
      () =>
        new Promise((resolve) => {
          const socket = net
            .connect(port, '127.0.0.1')
            .on('error', () => resolve(false))
            .on('data', () => resolve(socket.destroy()));
        }),
    );
  };
  server.kill = () => (server.process.kill('SIGKILL'), server.process.exited);
  await server.start();
  return server;
}

export function formatRemoteTable(port, device, { user = device, serve = {} } = {}) {
  const served = Object.entries(serve).map(([peer, bundles]) => `${peer} = ${JSON.stringify(bundles)}`);
  return `[remote]\nserver = "nats://127.0.0.1:${port}"\ndevice = "${device}"\nuser = "${user}"\npassword = "${PASSWORDS[user]}"\n[remote.serve]\n${served.join('\n')}\n`;
}
