// A blocking A2A message over HTTP: the gateway and a confined agent, against the official SDK's server.
import { installAgent } from '../../tests/node/support/a2a-agents.mjs';
import { root, start } from '../../tests/node/support/fixture.mjs';
import { createCContender, isRowSelected, measureRow } from '../support/measure.mjs';

/** The peer's agent runs in Node, so the first row compares like with like. */
const ROWS = { node: 'A2A message over HTTP', arkts: 'A2A message over HTTP, to an ArkTS agent' };
const AGENT = `
import { AgentExtensionAbility } from '@kit.AbilityKit';
import { createA2AServer, TaskState } from '@kit.AgentFrameworkKit';

export default class Agent extends AgentExtensionAbility {
  onCreate() {
    this.server = createA2AServer(this.context.agentCard, (method, request) => {
      this.server.addArtifact(request.getTaskId(), { parts: [{ text: 'echo: ' + request.getUserInput() }] });
      this.server.updateStatus(request.getTaskId(), { state: TaskState.COMPLETED });
    });
    this.server.start();
  }
  onData(proxy, data) { this.server.onMessage(data, (text) => proxy.sendData(text)); }
}`;

/** The floor: what the client and a loopback round trip cost. It parses nothing, and writes a constant response. */
const BARE_SERVER = `
const body = JSON.stringify({ result: 'TASK_STATE_COMPLETED echo: hello'.padEnd(500) });
const response = Buffer.from('HTTP/1.1 200 OK\\r\\nContent-Length: ' + body.length + '\\r\\n\\r\\n' + body);
const server = net.createServer({ noDelay: true }, (socket) => socket.on('data', () => socket.write(response)));
server.listen(0, '127.0.0.1', () => console.log('http://127.0.0.1:' + server.address().port));`;

/** The client is in C, as one in Node would add its own time to every server's. */
function createHttpContender(url, token) {
  const { port, pathname } = new URL(url);
  return createCContender('a2a', 2000, { env: { BENCH_PORT: port, BENCH_PATH: pathname, BENCH_TOKEN: token } });
}

async function measureRuntime(runtime, name) {
  installAgent(`com.bench.a2a_${runtime}`, [runtime], AGENT, runtime);
  const gateway = start('abilitykit', ['--json', 'a2a', 'serve', runtime, '--listen=127.0.0.1:0', '--rate=1000000']);
  const { url, token } = JSON.parse(await gateway.nextLine());
  const peer = start(process.execPath, [`${root}/tests/node/support/a2a-sdk-server.mjs`, token]);
  const floor = start(process.execPath, ['-e', BARE_SERVER]);
  await measureRow(name, {
    abilitykit: createHttpContender(url, token),
    'A2A SDK server': createHttpContender(`${await peer.nextLine()}/rpc`, token),
    'bare HTTP server': createHttpContender(await floor.nextLine(), token),
  });
  for (const server of [gateway, peer, floor]) server.kill();
}

export default async function measureA2a() {
  for (const [runtime, name] of Object.entries(ROWS)) if (isRowSelected(name)) await measureRuntime(runtime, name);
}
