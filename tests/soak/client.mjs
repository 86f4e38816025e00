// The parent's side of a worker, which starts again after it is killed.
import { fork } from 'node:child_process';

import { RECOVERY_TIMEOUT_MS } from './processes.mjs';

// A small young generation keeps heap growth from being mistaken for a leak.
const NODE_FLAGS = ['--expose-gc', '--max-semi-space-size=1'];

export class Client {
  #child;
  #env;

  constructor(env) {
    this.#env = { ...process.env, ...env };
  }

  get pid() {
    return this.#child?.pid;
  }

  /** Resolves to `{ value }` or `{ error }`. Rejects if the worker hangs, or dies by anything but `kill`. */
  tryJob(job, ...args) {
    const child = (this.#child ??= fork(new URL('worker.mjs', import.meta.url), {
      env: this.#env,
      execArgv: NODE_FLAGS,
    }));
    return new Promise((resolve, reject) => {
      const finish = (settle, outcome) => {
        clearTimeout(timer);
        child.removeAllListeners('message').removeAllListeners('exit');
        settle(outcome);
      };
      const timer = setTimeout(() => finish(reject, new Error(`${job} timed out`)), RECOVERY_TIMEOUT_MS);
      child.on('message', (answer) => finish(resolve, answer));
      child.on('exit', (code, signal) => {
        if (child.killed) finish(resolve, { error: { code: 'killed', message: 'the client was killed' } });
        else finish(reject, new Error(`the client exited with ${signal ?? `status ${code}`} in ${job}`));
      });
      child.send({ job, args }, () => {});
    });
  }

  async runJob(job, ...args) {
    const { value, error } = await this.tryJob(job, ...args);
    if (error) throw new Error(`${job} failed with ${error.code}: ${error.message}`);
    return value;
  }

  kill() {
    const killed = this.#child?.kill('SIGKILL');
    this.#child = undefined;
    return Boolean(killed);
  }
}
