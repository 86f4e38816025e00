// Agents that speak A2A: one on the kit's server, and others written by hand in the dialects of public apps.
import { createCard, install } from './apps.mjs';

/** Valid as both ArkTS and JavaScript. The first word of a message selects what it does. */
export const KIT_AGENT = `
import { AgentExtensionAbility } from '@kit.AbilityKit';
import { createA2AServer, Role, TaskState } from '@kit.AgentFrameworkKit';

const createMessage = (text) => ({ messageId: 'm', role: Role.AGENT, parts: [{ text }] });
export default class Agent extends AgentExtensionAbility {
  onCreate(want) { this.server = createA2AServer(this.context.agentCard, (method, request) => this.handle(method, request), want); }
  onConnect() { this.server.start(); }
  onDisconnect() { this.server.stop(); }
  onData(proxy, data) { this.server.onMessage(data, (text) => proxy.sendData(text)); }

  async handle(method, request) {
    const [id, input] = [request.getTaskId(), request.getUserInput()];
    const setState = (state, text) => this.server.updateStatus(id, { state, message: text && createMessage(text) });
    const append = (text) => this.server.addArtifact(id, { parts: [{ text }], append: true });
    if (method === 'Cancel') return console.info('cancelled ' + request.getCurrentTask().history[0].parts[0].text);
    if (request.getCurrentTask().history.length > 1) return setState(TaskState.COMPLETED, 'hello ' + input);
    switch (input.split(' ')[0]) {
      case 'ask': return setState(TaskState.INPUT_REQUIRED, 'who?');
      case 'fail': return setState(TaskState.FAILED, 'no luck');
      case 'throw': throw new Error('private cause');
      case 'hang': return append('started');
      case 'context': return setState(TaskState.COMPLETED, request.getContextId());
      case 'quick': setState(TaskState.WORKING); append('a'); append('b'); setState(TaskState.WORKING, 'half'); append('c'); break;
      case 'flood': for (let n = 0; n < Number(input.split(' ')[1]); n++) append('x'.repeat(1 << 16)); break;
      default:
        setState(TaskState.WORKING, 'thinking');
        for (const chunk of ['echo', ': ', input]) {
          append(chunk);
          await new Promise((resolve) => setTimeout(resolve, 1));
        }
    }
    setState(TaskState.COMPLETED);
  }
}`;

const DIALECT_AGENT = `
import { AgentExtensionAbility } from '@kit.AbilityKit';

const DIALECTS = {
  single: ['SendStreamingMessage', (parts) => [{ task: { id: 't', status: { state: 'TASK_STATE_COMPLETED' }, artifacts: [{ parts }] } }]],
  bare: ['MessageStream', (parts) => [{ task: { id: 't', status: 'working' } }, { artifactUpdate: { taskId: 't', artifact: { parts } } }, { statusUpdate: { taskId: 't', status: 'completed' } }]],
  legacy: ['message/stream', (parts) => [{ kind: 'artifact-update', taskId: 't', artifact: { parts } }, { kind: 'status-update', taskId: 't', status: { state: 'completed' }, final: true }]],
  direct: ['SendMessage', (parts) => [{ message: { messageId: 'm', role: 'ROLE_AGENT', parts } }]],
};
export default class Agent extends AgentExtensionAbility {
  onData(proxy, data) {
    const { agentId } = this.context.agentCard;
    if (agentId === 'plain') return proxy.sendData('echo: ' + data);
    const send = (body) => proxy.sendData(JSON.stringify({ jsonrpc: '2.0', ...body }));
    const [method, createResults] = DIALECTS[agentId];
    let request;
    try { request = JSON.parse(data); } catch {
      return send(agentId === 'single' ? { result: createResults([{ text: 'unreadable' }])[0] } : { id: null, error: { code: -32700, message: 'not JSON' } });
    }
    const { id, params } = request;
    if (request.method !== method) return send({ id, error: { code: -32601, message: 'unknown method' } });
    if (params.metadata.agentId !== agentId || !params.metadata.traceId) return send({ id, error: { code: -32000, message: 'no metadata' } });
    for (const result of createResults([{ kind: 'text', text: 'echo: ' + params.message.parts[0].text }])) send({ id, result });
  }
}`;

export const DIALECTS = ['single', 'bare', 'legacy', 'direct'];

export function installAgent(bundleName, agentIds, source, runtime = 'arkts') {
  const files = { [runtime === 'node' ? 'agent.mjs' : 'agent.ets']: source };
  install(bundleName, { runtime, files, cards: agentIds.map((agentId) => createCard(agentId)) });
}

/** Installs `engine`, `node`, each of `DIALECTS`, and the plain-text agent `plain`. Each answers `echo: TEXT`. */
export function installA2aAgents() {
  installAgent('com.test.engine', ['engine'], KIT_AGENT);
  installAgent('com.test.node', ['node'], KIT_AGENT, 'node');
  installAgent('com.test.single', ['single'], DIALECT_AGENT);
  // Their source does not tell which card speaks what, so the response to the first message decides.
  installAgent('com.test.dialects', [...DIALECTS.filter((name) => name !== 'single'), 'plain'], DIALECT_AGENT);
}

export function createWant(agentId) {
  const name = ['engine', 'node', 'single'].includes(agentId) ? agentId : 'dialects';
  return { bundleName: `com.test.${name}`, abilityName: 'Agent' };
}
