// The OpenAI Agents SDK's shell tool, with each command in abilitykit's sandbox.
import { shellTool } from '@openai/agents-core';
import { cliManager } from 'abilitykit';

const MAX_TIMEOUT_SECONDS = 1800;
const MAX_OUTPUT_BYTES = 64 << 10;

/** @param {import('abilitykit').cliManager.ExecCmdOptions} options for every command, such as `workDir` and `policy` */
export function createShellTool(options) {
  /** @type {import('@openai/agents-core').Shell['run']} */
  const run = async ({ commands, timeoutMs, maxOutputLength }) => {
    // The model chooses these two, so they may only lower the application's limits.
    const maxTimeout = options.timeout || MAX_TIMEOUT_SECONDS;
    const timeout = Math.min(Math.ceil(timeoutMs / 1000) || Infinity, maxTimeout);
    const maxOutputBytes = Math.min(maxOutputLength || Infinity, options.maxOutputBytes ?? MAX_OUTPUT_BYTES);
    const output = [];
    for (const command of commands) {
      const { result } = await cliManager.execCmd(command, { ...options, timeout, maxOutputBytes });
      const exitCode = result.exitCode ?? 128 + result.signalNumber;
      output.push({
        stdout: result.outputText ?? '',
        stderr: result.errorText ?? '',
        outcome: result.timeOut ? { type: 'timeout' } : { type: 'exit', exitCode },
      });
    }
    return { output, maxOutputLength };
  };
  return shellTool({ shell: { run } });
}
