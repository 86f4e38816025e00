// Each test file gets a scratch home and state directory. Import this before anything else of the product.
import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../../..', import.meta.url));
export const release = path.join(root, 'target/release');
export const getToolPath = (name) => path.join(root, 'target/tests', name);
export const isRoot = process.getuid() === 0;
export const callersHome = process.env.HOME;

// Holding the state, /var/tmp is not writable for commands. That gives the tests an "outside" of their own.
export const scratch = fs.realpathSync(fs.mkdtempSync('/var/tmp/abilitykit-test.'));
export const home = createTempDirectory('home');
export const state = path.join(scratch, 'state');
Object.assign(process.env, {
  HOME: home,
  ABILITYKIT_HOME: state,
  PATH: `${release}:${path.dirname(process.execPath)}:${process.env.PATH}`,
});
for (const name of ['ABILITYKIT_AS', 'TMPDIR', 'NODE_TEST_CONTEXT']) delete process.env[name];

const states = [state];
const cleanupPaths = [scratch];
const children = new Set();
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
  for (const each of states) ak(['stop'], { env: { ABILITYKIT_HOME: each }, check: false });
  spawnSync('chmod', ['-R', 'u+rwX', ...cleanupPaths]);
  for (const each of cleanupPaths) fs.rmSync(each, { recursive: true, force: true });
});

export function createTempDirectory(name = 'dir', parent = scratch) {
  const made = fs.mkdtempSync(path.join(parent, `${name}-`));
  if (parent !== scratch) cleanupPaths.push(made);
  return made;
}

/** The variables for a broker of its own. */
export function createStateDirectory(place = path.join(createTempDirectory(), 'state')) {
  states.push(place);
  return { ABILITYKIT_HOME: place };
}

/** Objects are written as JSON. */
export function writeFiles(base, files) {
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(base, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    fs.writeFileSync(file, isRaw ? content : JSON.stringify(content, null, 2));
    if (isRaw && ['#!', '\x7fE'].includes(content.slice(0, 2).toString())) fs.chmodSync(file, 0o755);
  }
  return base;
}

export function writeConfig(text, place = state) {
  writeFiles(place, { 'config.toml': text });
}

export function run(program, args, { env, check = true, ...options } = {}) {
  const result = spawnSync(program, args, {
    encoding: 'utf8',
    maxBuffer: 1 << 28,
    env: { ...process.env, ...env },
    ...options,
  });
  if (check)
    assert.equal(
      result.status,
      0,
      `${program} ${args.join(' ')}: ${result.error ?? ''}${result.stdout}${result.stderr}`,
    );
  return result;
}

export const ak = (args, options) => run(path.join(release, 'abilitykit'), args, options);
export const akJson = (args, options) => JSON.parse(ak(['--json', ...args], options).stdout);
export const getBrokerPid = (env) => akJson(['ps'], { env }).brokerPid;

/** Stops the broker, and has the next one start on a machine that lacks `feature`, if one is given. */
export function restartBroker(feature, env) {
  ak(['stop'], { env });
  return JSON.parse(
    run(
      feature ? getToolPath('disable_feature') : 'env',
      [...(feature ? [feature] : []), 'abilitykit', 'doctor', '--json'],
      { env, check: false },
    ).stdout,
  );
}

export function start(program, args, { env, ...options } = {}) {
  const child = spawn(program, args, {
    env: { ...process.env, ...env },
    stdio: ['pipe', 'pipe', 'inherit'],
    ...options,
  });
  children.add(child);
  const exited = once(child, 'close').finally(() => children.delete(child));
  const lines = readline.createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return Object.assign(child, { exited, nextLine: async () => (await lines.next()).value });
}

const PRELUDE = `import * as kit from ${JSON.stringify(path.join(release, 'node/index.mjs'))};
  const { agentManager, cliManager, skillManager, rpc } = kit;
  const getErrorCode = async (work) => { try { await work(); return 0; } catch (error) { return error.code; } };`;
export const getNodeArgs = (code) => ['--input-type=module', '-e', `${PRELUDE}\n${code}`];
export const startNode = (code, options) => start(process.execPath, getNodeArgs(code), options);

/** Runs the body of an async function in another process, and returns its result. */
export function evaluateInSubprocess(body, options) {
  return JSON.parse(
    run(
      process.execPath,
      getNodeArgs(`console.log(JSON.stringify(await (async () => { ${body} })() ?? null));`),
      options,
    ).stdout,
  );
}

const WAIT_TIMEOUT_MS = 120_000;

/** Polls `condition` until it returns a truthy value, and returns that. The timeout only ends a failing test. */
export async function waitUntil(condition, timeoutMs = WAIT_TIMEOUT_MS) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const isLastAttempt = performance.now() >= deadline;
    const value = await condition();
    if (value) return value;
    if (isLastAttempt) assert.fail(`still false after ${timeoutMs} ms: ${condition}`);
    await sleep(10);
  }
}

let sleepers = 0;

/** A `sleep` command that can be told from any other on the machine. */
export function createUniqueSleepCommand() {
  const command = `sleep 999.${process.pid}0${++sleepers}`;
  const count = () => Number(spawnSync('pgrep', ['-cfx', command]).stdout);
  return { count, toString: () => command };
}

export function isAlive(pid) {
  try {
    return !/^State:\tZ/m.test(fs.readFileSync(`/proc/${pid}/status`, 'utf8'));
  } catch {
    return false;
  }
}

export const countOpenFds = (pid) => fs.readdirSync(`/proc/${pid}/fd`).length;
export const getResidentMb = (pid) =>
  Number(/VmRSS:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
export const hasProgram = (program) => execFileSync('sh', ['-c', `command -v ${program} || true`]).length > 0;

/** Numbers from 0 to 1 that are the same in every run. */
export function createSeededRandom(seed) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

export const kit = (await import('abilitykit')).default;
