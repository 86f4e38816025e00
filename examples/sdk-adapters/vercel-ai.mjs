// Tools for the Vercel AI SDK. Files are read and written by confined commands too, so one policy covers all three.
import { cliManager } from 'abilitykit';
import { tool } from 'ai';
import { z } from 'zod';

const MAX_OUTPUT_BYTES = 64 << 10;

/** @param {import('abilitykit').cliManager.CliSessionInfo} session */
function describeResult({ result }) {
  return {
    stdout: result.outputText ?? '',
    stderr: result.errorText ?? '',
    exitCode: result.exitCode ?? 128 + result.signalNumber,
    timedOut: result.timeOut,
  };
}

/** @param {import('abilitykit').cliManager.ExecOptions} options for every command, such as `workDir` and `policy` */
export function createTools(options) {
  const runProgram = async ([file, ...args], { abortSignal }, input) => {
    const execOptions = { maxOutputBytes: MAX_OUTPUT_BYTES, ...options, signal: abortSignal, input };
    return describeResult(await cliManager.execFile(file, args, execOptions));
  };
  return {
    shell: tool({
      description: 'Runs a shell command in the project directory.',
      inputSchema: z.object({ command: z.string() }),
      execute: ({ command }, call) => runProgram(['sh', '-c', command], call),
    }),
    readFile: tool({
      description: 'Prints a file.',
      inputSchema: z.object({ path: z.string() }),
      execute: ({ path }, call) => runProgram(['dd', `if=${path}`, 'bs=64k', 'status=none'], call),
    }),
    writeFile: tool({
      description: 'Creates or replaces a file.',
      inputSchema: z.object({ path: z.string(), content: z.string() }),
      execute: ({ path, content }, call) => runProgram(['dd', `of=${path}`, 'bs=64k', 'status=none'], call, content),
    }),
  };
}
