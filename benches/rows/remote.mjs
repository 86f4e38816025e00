// A round trip to another device, against a bare request and reply on the same NATS server.
import { install } from '../../tests/node/support/apps.mjs';
import { startNatsServer, formatRemoteTable } from '../../tests/node/support/nats.mjs';
import { ak, createStateDirectory, writeConfig, waitUntil, release } from '../../tests/node/support/fixture.mjs';
import { measureRow, createProcessContender, createCContender, isRowSelected } from '../support/measure.mjs';

const NAME = 'Round trip of 64 B to another device';

export default async function measureRemote() {
  if (!isRowSelected(NAME)) return;
  const [server, laptop, phone] = [
    await startNatsServer({ open: true }),
    createStateDirectory(),
    createStateDirectory(),
  ];
  writeConfig(formatRemoteTable(server.port, 'laptop'), laptop.ABILITYKIT_HOME);
  writeConfig(formatRemoteTable(server.port, 'phone', { serve: { laptop: ['com.bench.c'] } }), phone.ABILITYKIT_HOME);
  install('com.bench.c', { env: phone });
  await waitUntil(() => ak(['devices'], { env: laptop }).stdout.includes('phone'));
  await measureRow(NAME, {
    abilitykit: createCContender('round-trip', 4000, { size: 64, env: { ...laptop, BENCH_DEVICE: 'phone' } }),
    'bare NATS': createProcessContender(`${release}/examples/bare_round_trip`, [`127.0.0.1:${server.port}`, 4000]),
  });
  await server.kill();
}
