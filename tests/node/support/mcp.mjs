// Starts `abilitykit mcp` under the official clients.
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Client as ClientV1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as StdioClientTransportV1 } from '@modelcontextprotocol/sdk/client/stdio.js';

import { waitUntil } from './fixture.mjs';

export const CLIENT_VARIANTS = {
  '1.x': [ClientV1, StdioClientTransportV1, {}],
  '2.x with initialize': [Client, StdioClientTransport, { versionNegotiation: { mode: 'legacy' } }],
  '2.x': [Client, StdioClientTransport, { versionNegotiation: { mode: 'auto' } }],
};

/** The server ends with `test`. The client checks each structured result against the tool's output schema. */
export async function startMcpServer(test, flags, { variant = '2.x', ...clientOptions } = {}) {
  const [ClientClass, Transport, variantOptions] = CLIENT_VARIANTS[variant];
  const client = new ClientClass({ name: 'test', version: '1' }, { ...variantOptions, ...clientOptions });
  test.after(() => client.close());
  await client.connect(new Transport({ command: 'abilitykit', args: ['mcp', ...flags], env: process.env }));
  const { tools } = await client.listTools();

  const callTool = (name, toolArguments = {}) => client.callTool({ name, arguments: toolArguments });
  const callForData = async (...call) => (await callTool(...call)).structuredContent;
  /** The text of an error starts with `!`. */
  async function callForText(...call) {
    const { content, isError } = await callTool(...call);
    return `${isError ? '!' : ''}${content[0].text}`;
  }
  const runCommand = (command, options) => callForData('run_command', { command, ...options });

  /** Continues from `result` until `isDone` accepts one, and returns that with all of the stdout. */
  async function readSessionUntil(result, isDone) {
    let stdout = result.stdout ?? '';
    await waitUntil(async () => {
      if (result.status !== 'running' || isDone({ ...result, stdout })) return true;
      result = await callForData('read_session', { sessionId: result.sessionId, waitMs: 20 });
      stdout += result.stdout ?? '';
    });
    return { ...result, stdout };
  }
  const readSessionToEnd = (result) => readSessionUntil(result, () => false);
  return { client, tools, callForData, callForText, runCommand, readSessionUntil, readSessionToEnd };
}
