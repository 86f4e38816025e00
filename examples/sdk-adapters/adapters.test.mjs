// Runs each SDK's own agent loop with a scripted model, so it needs no key and no network.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import { after, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { Agent, Runner } from '@openai/agents-core';
import { ScriptedModel, assistantMessage } from '@openai/agents-core/testing';
import { cliManager } from 'abilitykit';
import { generateText, isStepCount } from 'ai';
import { MockLanguageModelV4 } from 'ai/test';

import { createShellTool } from './openai-agents.mjs';
import { createTools } from './vercel-ai.mjs';

const workDir = fs.mkdtempSync(`${os.tmpdir()}/adapters-`);
fs.writeFileSync(`${workDir}/private.txt`, 'secret');
after(() => fs.rmSync(workDir, { recursive: true }));
const options = { workDir, policy: JSON.stringify({ deny: [`${workDir}/private.txt`] }) };

it('gives the results of confined commands to an OpenAI agent', async () => {
  const createCall = (callId, action) => [{ type: 'shell_call', callId, status: 'completed', action }];
  const model = new ScriptedModel([
    createCall('first', { commands: ['echo hello | tee note.txt; exit 3', 'cat private.txt'] }),
    createCall('second', { commands: ['sleep 999'], timeoutMs: 500 }),
    [assistantMessage('done')],
  ]);
  const agent = new Agent({ name: 'assistant', model, tools: [createShellTool(options)] });
  assert.equal((await new Runner({ tracingDisabled: true }).run(agent, 'Start.')).finalOutput, 'done');

  const results = model.lastCall.request.input.filter(({ type }) => type === 'shell_call_output');
  const [written, denied, timedOut] = results.flatMap(({ output }) => output);
  assert.deepEqual(written, { stdout: 'hello\n', stderr: '', outcome: { type: 'exit', exitCode: 3 } });
  assert.equal(fs.readFileSync(`${workDir}/note.txt`, 'utf8'), 'hello\n');
  assert.equal(denied.stdout, '');
  assert.match(denied.stderr, /private\.txt: Permission denied/);
  assert.deepEqual(timedOut.outcome, { type: 'timeout' });
});

/** A model that makes one of `calls` in each step, and then answers "done". */
function createMockModel(...calls) {
  const usage = { inputTokens: { total: 0 }, outputTokens: { total: 0 } };
  const createStep = (part, unified) => ({ content: [part], finishReason: { unified }, usage, warnings: [] });
  const steps = calls.map(([toolName, input], index) =>
    createStep({ type: 'tool-call', toolCallId: `${index}`, toolName, input: JSON.stringify(input) }, 'tool-calls'),
  );
  return new MockLanguageModelV4({ doGenerate: [...steps, createStep({ type: 'text', text: 'done' }, 'stop')] });
}

it('gives the results of confined commands to a Vercel AI model', async () => {
  const [path, content] = ["-it's $HOME.txt", 'x'.repeat(200_000)];
  const model = createMockModel(
    ['writeFile', { path, content }],
    ['shell', { command: 'cat ./-it* | wc -c' }],
    ['readFile', { path: 'private.txt' }],
  );
  const { text } = await generateText({
    model,
    tools: createTools(options),
    prompt: 'Start.',
    stopWhen: isStepCount(4),
  });
  assert.equal(text, 'done');

  const results = model.doGenerateCalls.at(-1).prompt.filter(({ role }) => role === 'tool');
  const [written, counted, denied] = results.map((message) => message.content[0].output.value);
  assert.equal(written.exitCode, 0);
  assert.equal(fs.readFileSync(`${workDir}/${path}`, 'utf8'), content);
  assert.equal(counted.stdout, '200000\n');
  assert.equal(denied.stdout, '');
  assert.match(denied.stderr, /private\.txt': Permission denied/);
});

it('ends a command when its generation is aborted', async () => {
  const controller = new AbortController();
  const model = createMockModel(['shell', { command: 'touch started; sleep 999' }]);
  const settings = { model, tools: createTools(options), prompt: 'Start.', abortSignal: controller.signal };
  const generation = generateText({ ...settings, stopWhen: isStepCount(2) });
  while (!fs.existsSync(`${workDir}/started`)) await sleep(10);
  controller.abort();
  await assert.rejects(generation, { name: 'AbortError' });
  assert.ok((await cliManager.listSessions()).every(({ status }) => status !== 'running'));
});
