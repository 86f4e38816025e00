// One call of a skill, from its request to its single result.

import { call } from '../../../bindings/kit/bridge';
import { sendResponse, describeError } from '../../../bindings/kit/host';
import { openRequests } from '../../../bindings/kit/openRequests';
import type { ExecuteResult } from '../../../bindings/kit/scriptManager';
import { Flags } from '../../../bindings/kit/wantConstant';
import { AsyncContext, openCalls } from './asyncContext';
import { loadLazyKit } from './lazyKits';
import { startupFailures } from './lifecycle';
import { getOmittedLineCount, writeLogLine } from './log';
import { saveChangedObjects } from './storage';
import { system } from './system';
import { cancelContextTasks } from './tasks';
import { rollBackTransactions } from './transactions';

const MAX_URIS = 256;
const INTERNAL_ERROR = 16000050;
const OVERLAP_NOTICE = '(Other calls were running, so some lines are only in `abilitykit logs`.)';

/** Mirrors `Invocation` in `src/client/skills.rs`. */
export interface Invocation {
  functionName: string;
  scriptPath: string | null;
  argv: string[];
  timeoutMs: number;
  /** When the timeout ends, as a Unix time in milliseconds. */
  expiresAtMs: number;
  verbose: boolean;
}

let lastRequestCode = 0;
let unansweredCount = 0;
let isDraining = false;

export function isHostDraining(): boolean {
  return isDraining;
}

/**
 * Makes the broker replace this process once its open calls have ended. A script that was cut off may have left
 * locks held and promises that never settle.
 */
export function startDraining(): void {
  if (isDraining) return;
  isDraining = true;
  const lastDeadline = [...openCalls].reduce((latest, { deadline }) => Math.max(latest, deadline), 0);
  system.reportDraining(unansweredCount === 0 ? 0 : Math.max(lastDeadline - performance.now(), 1));
}

export class SkillCall extends AsyncContext {
  readonly requestCode = String(++lastRequestCode);
  /** The file that implements the function, once that is known. */
  script = '';
  readonly #initialOmittedLineCount = getOmittedLineCount();

  constructor(
    readonly connection: number,
    readonly id: number,
    readonly invocation: Invocation,
  ) {
    super(performance.now() + Math.min(invocation.timeoutMs, invocation.expiresAtMs - Date.now()));
    if (invocation.verbose) this.log = [];
    this.isOpen = true;
    unansweredCount++;
    openCalls.add(this);
    openRequests.set(this.requestCode, (result) => this.#complete(result));
  }

  /** Does nothing if the call has a result already. */
  fail(reason: string, code = INTERNAL_ERROR): void {
    if (!this.#close()) return;
    rollBackTransactions(this);
    this.#sendFailure(reason, code);
  }

  timeOut(): void {
    const cause = this.lastError ? `; before that, ${describeError(this.lastError)}` : '';
    this.cutOff(`timed out after ${this.invocation.timeoutMs / 1000} s${cause}`);
  }

  /** Stops the call's timers and requests, and fails it. */
  cutOff(reason: string): void {
    if (!this.isOpen) return;
    this.hasTimedOut = true;
    cancelContextTasks(this);
    startDraining();
    this.fail(reason);
  }

  /** Returns false if the call was closed already. */
  #close(): boolean {
    this.isOpen = false;
    openRequests.delete(this.requestCode);
    return openCalls.delete(this);
  }

  #markAnswered(): void {
    if (--unansweredCount === 0 && isDraining) system.reportDraining(0);
  }

  #sendFailure(reason: string, code: number): void {
    const summary = `${this.invocation.functionName}${this.script && ` in ${this.script}`}: ${reason}`;
    const log = this.#formatLog();
    writeLogLine(true, summary);
    const details = this.log && log ? [`Its log:\n${log}`] : startupFailures.map((failure) => `Earlier, ${failure}`);
    sendResponse({
      fail: { connection: this.connection, id: this.id, code, detail: [summary, ...details].join('\n') },
    });
    this.#markAnswered();
  }

  /** A failed `onCreate` can explain a wrong result, so every caller gets it. */
  #formatLog(): string | undefined {
    if (!this.log && startupFailures.length === 0) return undefined;
    const notices = this.log && getOmittedLineCount() > this.#initialOmittedLineCount ? [OVERLAP_NOTICE] : [];
    return [...startupFailures, ...(this.log ?? []), ...notices].map((line) => `${line}\n`).join('');
  }

  #complete(result: ExecuteResult): Promise<void> {
    try {
      saveChangedObjects();
    } catch (error) {
      this.fail((error as Error).message);
      return Promise.reject(error);
    }
    this.#close();
    if (!result.uris?.length || !result.flags) return this.#sendResult(result);
    return this.#shareFiles(result.uris, result.flags).then(() => this.#sendResult(result));
  }

  #sendResult({ code, result, uris, flags }: ExecuteResult): Promise<void> {
    try {
      const body = { code, result, uris, flags, log: this.#formatLog() };
      sendResponse({ respond: { connection: this.connection, id: this.id, body } });
    } catch (error) {
      rollBackTransactions(this);
      this.#sendFailure(`its result cannot be sent: ${(error as Error).message}`, INTERNAL_ERROR);
      return Promise.reject(error);
    }
    this.#markAnswered();
    return Promise.resolve();
  }

  /** A file that cannot be shared is only logged, as on OpenHarmony. */
  async #shareFiles(uris: string[], flags: number): Promise<void> {
    const read = (flags & Flags.FLAG_AUTH_READ_URI_PERMISSION) !== 0;
    const write = (flags & Flags.FLAG_AUTH_WRITE_URI_PERMISSION) !== 0;
    const { toPath } = loadLazyKit('fileOperations');
    const shareFile = async (uri: string): Promise<void> => {
      try {
        await call({ shareFile: { connection: this.connection, uri, path: toPath(uri), read, write } });
      } catch (error) {
        writeLogLine(true, `${uri} is not shared: ${(error as Error).message}`);
      }
    };
    await Promise.all(uris.slice(0, MAX_URIS).map(shareFile));
  }
}
