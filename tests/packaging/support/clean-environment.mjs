// A clean environment: an ordinary user in an empty directory, with the installed product but no checkout and no Rust.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fs.realpathSync(fileURLToPath(new URL('../../..', import.meta.url)));
export const manifest = JSON.parse(fs.readFileSync(`${root}/package.json`));
export const scratch = fs.realpathSync(fs.mkdtempSync('/var/tmp/abilitykit-packaging.'));
fs.chmodSync(scratch, 0o755);
process.umask(0o022);

const NOBODY = 65534;
const isRoot = process.getuid() === 0;
const cleanupActions = [];
process.on('exit', () => {
  for (const cleanUp of cleanupActions) cleanUp();
  fs.rmSync(scratch, { recursive: true, force: true });
});

export function run(program, args, { check = true, ...options } = {}) {
  const result = spawnSync(program, args, { encoding: 'utf8', cwd: root, maxBuffer: 1 << 26, ...options });
  if (check)
    assert.equal(
      result.status,
      0,
      `${program} ${args.join(' ')}: ${result.error ?? ''}${result.stdout}${result.stderr}`,
    );
  return result;
}

/** Runs a target on what is already built, whatever options an outer `make` was given. */
export function runMake(args, options) {
  return run('make', ['-s', '-o', 'all', ...args], { env: { ...process.env, MAKEFLAGS: '' }, ...options });
}

/** Installs for one prefix, and moves the result to another. */
export function installToMovedPrefix(...variables) {
  const [stage, prefix] = ['stage-', 'prefix-'].map((name) => fs.mkdtempSync(`${scratch}/${name}`));
  runMake(['install', `DESTDIR=${stage}`, 'PREFIX=/opt/never-there', ...variables]);
  fs.renameSync(`${stage}/opt/never-there`, prefix);
  return prefix;
}

const UNSHARE = ['unshare', '--mount', ...(isRoot ? [] : ['--map-current-user', '--keep-caps'])];
const HIDE_CHECKOUT = [...UNSHARE, 'sh', '-ec', 'mount -t tmpfs none "$0"; exec "$@"', root];
const DROP_PRIVILEGES = [
  'setpriv',
  '--inh-caps=-all',
  '--ambient-caps=-all',
  ...(isRoot ? [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'] : []),
];
export const canHideCheckout =
  run(HIDE_CHECKOUT[0], [...HIDE_CHECKOUT.slice(1), 'true'], { check: false }).status === 0;

/** Copies Node and npm, which may be readable only by root, and links the system's tools except Rust's. */
function createToolDirectory() {
  const bin = `${scratch}/bin`;
  if (fs.existsSync(bin)) return bin;
  fs.mkdirSync(bin);
  fs.copyFileSync(process.execPath, `${bin}/node`);
  const npm = fs.realpathSync(run('sh', ['-c', 'command -v npm']).stdout.trim());
  fs.cpSync(path.resolve(npm, '../..'), `${scratch}/npm`, { recursive: true, dereference: true });
  fs.symlinkSync(`${scratch}/npm/bin/npm-cli.js`, `${bin}/npm`);
  const linkedNames = new Set(['node', 'npm']);
  for (const directory of ['/usr/local/bin', '/usr/bin', '/bin'].filter((name) => fs.existsSync(name))) {
    for (const name of fs
      .readdirSync(directory)
      .filter((name) => !linkedNames.has(name) && !/^(cargo|rust|abilitykit|ohos-)/.test(name))) {
      fs.symlinkSync(`${directory}/${name}`, `${bin}/${name}`);
      linkedNames.add(name);
    }
  }
  return bin;
}

/**
 * `source` is a directory of the checkout that is copied into the environment. `prefix` is the installation prefix,
 * unless the product is in `node_modules`.
 */
export function createCleanUserEnvironment(source, prefix) {
  const home = fs.mkdtempSync(`${scratch}/home-`);
  const directory = `${home}/project`;
  fs.cpSync(`${root}/${source}`, directory, { recursive: true });
  const env = {
    HOME: home,
    ABILITYKIT_HOME: `${home}/state`,
    PATH: `${prefix ? `${prefix}/bin` : `${directory}/node_modules/.bin`}:${createToolDirectory()}`,
    ...(prefix && { CMAKE_PREFIX_PATH: prefix, PKG_CONFIG_PATH: `${prefix}/lib/pkgconfig` }),
  };
  const sh = (script, options) => {
    if (isRoot) run('chown', ['-hR', `${NOBODY}:${NOBODY}`, home]);
    const [program, ...args] = [...(canHideCheckout ? HIDE_CHECKOUT : []), ...DROP_PRIVILEGES, 'sh', '-ec', script];
    return run(program, args, { cwd: directory, env, timeout: 600_000, ...options }).stdout;
  };
  cleanupActions.push(() => sh('abilitykit stop', { check: false }));
  return { directory, sh };
}

/** What the programs in `consumers/` need, and what they print. */
export const INSTALL_APPS =
  'for kind in agent skill; do abilitykit new $kind ../my-$kind; abilitykit install ../my-$kind; done >&2';
export const TOUR = 'command: 42\nagent: You said: hello\nskill: Hello, Ada!\n';
