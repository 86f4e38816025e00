// What happens to the processes that outlive a command's shell or its supervisor.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { it } from 'node:test';

import { ak, createTempDirectory, createUniqueSleepCommand, kit, run, waitUntil } from './support/fixture.mjs';
import { describeLevels, exec, formatPython, runChecked } from './support/sandbox.mjs';

describeLevels(() => {
  it('waits for a process substitution that is still working', async () => {
    const workDir = createTempDirectory();
    const busy = formatPython(
      'import sys, time\ntext = sys.stdin.read()\nwhile time.process_time() < 0.5: pass\nprint(text, end="")',
    );
    await runChecked(`echo a | tee >(${busy} > busy) >/dev/null`, { workDir, shell: 'bash' });
    await runChecked('echo b > >(sleep 0.5; cat > sleeping)', { workDir, shell: 'bash' });
    assert.deepEqual(
      ['busy', 'sleeping'].map((name) => fs.readFileSync(`${workDir}/${name}`, 'utf8')),
      ['a\n', 'b\n'],
    );
  });

  it('says so when the timeout ends a descendant that was working', async () => {
    const { result } = await exec('echo a > >(sleep 99; cat)', { shell: 'bash', timeout: 2 });
    assert.match(result.errorText, /^abilitykit: .*still working/);
  });

  it('kills the whole tree when the supervisor is killed', async () => {
    const sleep = createUniqueSleepCommand();
    const { sessionId } = await exec(`(setsid ${sleep} &); ${sleep}; true`, { background: true });
    await waitUntil(() => sleep.count() === 2);
    // An orphan's parent is its supervisor.
    const parents = run('pgrep', ['-fx', String(sleep)])
      .stdout.trim()
      .split('\n')
      .map((pid) => Number(/PPid:\s*(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))[1]));
    process.kill(
      parents.find((pid) => fs.readFileSync(`/proc/${pid}/comm`, 'utf8').startsWith('abilitykit')),
      'SIGKILL',
    );
    assert.equal((await kit.cliManager.waitSession(sessionId)).result.signalNumber, 9);
    await waitUntil(() => sleep.count() === 0);
  });

  it("does not carry stdin's flags over to the next command", async () => {
    await runChecked(formatPython('import os; os.set_blocking(0, False)'));
    assert.equal(await runChecked(formatPython('import os; print(os.get_blocking(0))')), 'True\n');
  });
});

it('fails a command whose descendant is still working after the bound', async () => {
  const cmd = 'echo a > >(sleep 99; cat)';
  const pending = exec(cmd, { shell: 'bash' });
  const { status, stderr } = ak(['exec', '--shell', 'bash', cmd], { check: false });
  assert.notEqual(status, 0);
  assert.match(stderr, /still working 10s after/);
  const session = await pending;
  assert.equal(session.status, 'failed');
  assert.equal(session.result.limitExceeded, 'descendantTimeout');
});
