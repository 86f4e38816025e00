// Commands, and their output.
import assert from 'node:assert/strict';
import { exec, spawn } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';

import { SandboxManager } from '@anthropic-ai/sandbox-runtime';
import { execa } from 'execa';

import { createTempDirectory, home, kit, root } from '../../tests/node/support/fixture.mjs';
import {
  measureRow,
  createProcessContender,
  createCContender,
  createNodeContender,
  BENCH_PROGRAM,
  isRowSelected,
} from '../support/measure.mjs';
import { getSupportPath } from '../support/peers.mjs';

const createNonoContender = (mode, count, gapMs, env) =>
  createProcessContender(
    `${root}/target/benches/venv/bin/python`,
    [getSupportPath('nono_commands.py'), mode, count, gapMs],
    env,
  );

export default async function measureCommands(cwd) {
  const createCommandContenders = (count, gapMs) => ({
    abilitykit: createCContender('command', count, { gapMs }),
    nono: createNonoContender('same-project', gapMs ? count : count / 4, gapMs),
    bubblewrap: createCContender('bubblewrap', count / 4, { gapMs }),
    vfork: createCContender('vfork', count, { gapMs }),
  });
  await measureRow('Command from C', createCommandContenders(400, 0));
  await measureRow('Command from C, 20 ms apart', createCommandContenders(32, 20));
  const env = { BENCH_WORK_DIRS: createTempDirectory('projects', home) };
  await measureRow('Command from C, first in a new workDir', {
    abilitykit: createCContender('new-work-dir', 40, { env }),
    nono: createNonoContender('new-work-dir', 40, 0, env),
  });
  await measureRow('Command from C, first with its policy', {
    abilitykit: createCContender('new-policy', 40),
    nono: createNonoContender('new-work-dir', 40, 0, env),
    bubblewrap: createCContender('bubblewrap', 40),
  });
  await measureRow(
    'Command from a 4 GB C process',
    { abilitykit: createCContender('large-host', 400), 'a small process': createCContender('command', 400) },
    { rounds: 2 },
  );

  const execShell = promisify(exec);
  const runConfined = () => kit.cliManager.execCmd('true', { workDir: cwd });
  if (isRowSelected('Command from Node')) {
    await SandboxManager.initialize({
      network: { allowedDomains: [], deniedDomains: [] },
      filesystem: { denyRead: ['~/.ssh'], allowWrite: [cwd], denyWrite: [] },
    });
    await measureRow('Command from Node', {
      abilitykit: createNodeContender(400, runConfined),
      'unconfined exec': createNodeContender(200, () => execShell('true', { cwd })),
      execa: createNodeContender(100, () => execa('true', { shell: true, cwd })),
      'sandbox-runtime': createNodeContender(15, async () =>
        execShell(await SandboxManager.wrapWithSandbox('true'), { cwd }),
      ),
    });
    await SandboxManager.reset();
  }
  const createPacedContender = (work) => createNodeContender(32, work, { gapMs: 20 });
  await measureRow(
    'Command from Node, 20 ms apart',
    {
      abilitykit: createPacedContender(runConfined),
      'unconfined exec': createPacedContender(() => execShell('true', { cwd })),
    },
    { rounds: 3 },
  );
  const createLargeProcessContender = (...args) =>
    createProcessContender(process.execPath, [getSupportPath('large-process.mjs'), ...args]);
  await measureRow(
    'Command from a 1 GB Node process',
    {
      abilitykit: createLargeProcessContender('abilitykit', 300),
      'unconfined exec': createLargeProcessContender('exec', 20),
    },
    { rounds: 3 },
  );

  await measureRow(
    'Stream 1 GiB to C',
    { abilitykit: createCContender('stream', 1), '1 MiB pipe': createCContender('pipe', 1) },
    { rounds: 7 },
  );
  for (const [kind, width, rounds] of [
    ['ASCII', 1, 7],
    ['Chinese', 3, 3],
  ]) {
    const createStreamContender = (run) =>
      createNodeContender(1, async () => {
        let characters = 0;
        await run((text) => (characters += text.length));
        assert.ok(characters >= (1 << 30) / width);
      });
    await measureRow(
      `Stream 1 GiB of ${kind} to Node`,
      {
        abilitykit: createStreamContender((handleText) =>
          kit.cliManager.execCmd(`exec ${BENCH_PROGRAM} emit 1 ${width}`, {
            workDir: cwd,
            policy: process.env.BENCH_STREAM_POLICY,
            callback: { onEvent: ({ data }) => handleText(data) },
          }),
        ),
        spawn: createStreamContender((handleText) =>
          once(
            spawn(BENCH_PROGRAM, ['emit', '1', String(width)])
              .stdout.setEncoding('utf8')
              .on('data', handleText),
            'end',
          ),
        ),
      },
      { rounds },
    );
  }
}
