// A DNS server and TCP servers on the loopback, which stand for the outside network.
import dgram from 'node:dgram';
import { once } from 'node:events';
import fs from 'node:fs';
import { after } from 'node:test';

import { getBrokerPid } from './fixture.mjs';

const HEADER_BYTES = 12;

/** Every name resolves to 127.0.0.1, unless `answers` has a list for it, from which each query takes one,
 * or it is one of `unknownNames`. */
export async function startResolver() {
  const resolver = { socket: dgram.createSocket('udp4'), queries: [], answers: {}, unknownNames: [] };
  resolver.socket.on('message', (query, peer) => {
    const labels = [];
    let offset = HEADER_BYTES;
    for (; query[offset]; offset += query[offset] + 1)
      labels.push(query.toString('latin1', offset + 1, offset + 1 + query[offset]));
    const name = labels.join('.');
    const isAddressQuery = query.readUInt16BE(offset + 1) === 1 && !resolver.unknownNames.includes(name);
    resolver.queries.push(name);
    const header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, Number(isAddressQuery), 0, 0, 0, 0];
    const getAddress = () => (resolver.answers[name]?.shift() ?? '127.0.0.1').split('.').map(Number);
    const record = isAddressQuery ? [0xc0, HEADER_BYTES, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...getAddress()] : [];
    const reply = Buffer.from([...header, ...query.subarray(HEADER_BYTES, offset + 5), ...record]);
    resolver.socket.send(reply, peer.port, peer.address);
  });
  await once(resolver.socket.bind(0, '127.0.0.1').unref(), 'listening');
  resolver.config = `[commands]\ndns_server = "127.0.0.1:${resolver.socket.address().port}"\n`;
  return resolver;
}

/** Returns the port. The server is closed after the tests. */
export async function listenOnLoopback(server, host = '127.0.0.1') {
  await once(server.listen({ port: 0, host, backlog: 4096 }).unref(), 'listening');
  after(() => server.closeAllConnections?.());
  return server.address().port;
}

export function findRelayPid() {
  const readProcFile = (pid, name) => {
    try {
      return fs.readFileSync(`/proc/${pid}/${name}`, 'utf8');
    } catch {
      return '';
    }
  };
  const listTree = (pid) => [
    pid,
    ...readProcFile(pid, `task/${pid}/children`).split(' ').filter(Boolean).flatMap(listTree),
  ];
  return Number(listTree(getBrokerPid()).find((pid) => readProcFile(pid, 'comm').startsWith('abilitykit-rela')));
}
