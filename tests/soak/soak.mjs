// `make soak`. SCALE=0.05 makes it shorter, SEED repeats a run's choice of processes to kill, and ONLY=pattern picks phases.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

// In namespaces of its own every process is the soak's: every orphan is visible, and no other process can be killed.
const asRoot = process.getuid() === 0 ? [] : ['--map-root-user'];
const namespaces = [...asRoot, '--pid', '--mount', '--mount-proc', '--fork', '--kill-child'];
// The shell stays as process 1, to reap orphans.
const init = ['sh', '-c', '"$@"; exit $?', 'init'];

if (spawnSync('unshare', [...namespaces, 'true'], { stdio: 'inherit' }).status !== 0) {
  console.error('The soak needs PID and mount namespaces. Run it as root, or where user namespaces are allowed.');
  process.exit(1);
}
const phases = fileURLToPath(new URL('phases.mjs', import.meta.url));
process.exitCode =
  spawnSync('unshare', [...namespaces, ...init, process.execPath, phases], { stdio: 'inherit' }).status ?? 1;
