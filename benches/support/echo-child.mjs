// The other end for `fork` IPC and for grpc-js. Like the benchmark's agent, it does not answer "#…".
import grpc from '@grpc/grpc-js';

const raw = {
  requestSerialize: Buffer.from,
  responseSerialize: Buffer.from,
  requestDeserialize: String,
  responseDeserialize: String,
};
export const ECHO = { talk: { path: '/Echo/Talk', requestStream: true, responseStream: true, ...raw } };

if (process.send) {
  process.on('message', (text) => text[0] !== '#' && process.send(text));
  process.on('disconnect', () => process.exit());
  const server = new grpc.Server();
  server.addService(ECHO, { talk: (stream) => stream.on('data', (text) => stream.write(text)) });
  server.bindAsync(process.argv[2], grpc.ServerCredentials.createInsecure(), () => process.send('ready'));
}
