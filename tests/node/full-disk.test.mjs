// The state directory on a file system that an app has filled.
import assert from 'node:assert/strict';
import { it } from 'node:test';

import { createScript, writeSkillProject } from './support/apps.mjs';
import { createTempDirectory, run } from './support/fixture.mjs';

it('lists, revokes and uninstalls on a full disk, and names the cause of what fails', () => {
  const project = writeSkillProject('com.test.filler', { filler: createScript({ f: '' }) }, { requests: ['INTERNET'] });
  const env = { ABILITYKIT_HOME: createTempDirectory() };
  const script = `
    mount -t tmpfs -o size=4m tmpfs "$ABILITYKIT_HOME"
    trap 'abilitykit stop >/dev/null' EXIT
    data="$ABILITYKIT_HOME/data/com.test.filler"
    fill_disk() { ! cat /dev/zero 2>/dev/null >>"$data/zeroes"; }
    report() { step=$1; shift; output=$(abilitykit "$@" 2>&1) && echo "$step: ok" || echo "$step:" $output; }

    abilitykit install ${project} >/dev/null
    mkdir -p "$data"
    abilitykit stop >/dev/null
    fill_disk
    report list apps
    report install install ${project}
    report link install ${project} --link
    report revoke revoke com.test.filler INTERNET
    fill_disk
    report uninstall uninstall com.test.filler
    report reinstall install ${project}`;
  const lines = run('unshare', ['--map-root-user', '--mount', 'sh', '-ec', script], { env }).stdout.trim().split('\n');
  const results = Object.fromEntries(lines.map((line) => line.split(/: (.*)/)));
  assert.match(results.install, /No space left on device/);
  assert.match(results.link, /store\.db: the disk is full/);
  for (const step of ['list', 'revoke', 'uninstall', 'reinstall']) assert.equal(results[step], 'ok', step);
});
