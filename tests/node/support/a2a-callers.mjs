// Calls an A2A agent through `connect`, MCP and C.
import { after } from 'node:test';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';

import { ak, createTempDirectory, getToolPath, run } from './fixture.mjs';

const mcp = new Client({ name: 'test', version: '1' });
after(() => mcp.close());
await mcp.connect(
  new StdioClientTransport({ command: 'abilitykit', args: ['mcp'], env: process.env, cwd: createTempDirectory() }),
);

/** The text of an error starts with `!`. */
export async function messageAgent(agentId, message, more) {
  const { content, isError } = await mcp.callTool({ name: 'message_agent', arguments: { agentId, message, ...more } });
  return `${isError ? '!' : ''}${content[0].text}`;
}

export const connect = (agentId, input, ...flags) =>
  ak(['connect', agentId, '--wait=100', ...flags], { input, check: false });

/** Returns `UPDATES|STATE|TEXT|FIRST PART` for each of `texts`. */
export const sendFromC = ({ bundleName, abilityName }, agentId, ...texts) =>
  run(getToolPath('send_message'), [bundleName, abilityName, agentId, ...texts]).stdout;
