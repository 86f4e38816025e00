// Queues the asynchronous statements that find a database locked. They cannot block, because the lock's holder may
// run on this thread.

import { type AsyncContext, bindToContext, enterContext, getCurrentContext, rootContext } from '../asyncContext';
import { hasErrorCode } from './kitErrors';
import { system } from '../system';
import { addTask, cancelTask } from '../tasks';

export const BUSY = 14800024;
/** A statement fails once the queue has made no progress for this long. */
const BUSY_TIMEOUT_MS = 2000;
/** For a lock that another process holds. */
const POLL_INTERVAL_MS = 2;

interface QueuedStatement {
  context: AsyncContext;
  queuedAt: number;
  execute(): unknown;
  resolve(value: never): void;
  reject(error: unknown): void;
}

/** A session, or a `Transaction`. */
type QueueClient = object & {
  /** Whether other clients wait for its transaction, even though it waits itself. */
  isHolder?(): boolean;
};

let isAttempting = false;

/** Whether the running statement may wait inside SQLite, as the synchronous forms do. */
export function mayBlock(): boolean {
  return !isAttempting;
}

function executeWithoutBlocking<T>(execute: () => T): T {
  isAttempting = true;
  try {
    return execute();
  } finally {
    isAttempting = false;
  }
}

export class LockQueue {
  /** By session, in order of arrival. A session that gets the lock runs all its statements, which may release it. */
  readonly #statements = new Map<QueueClient, QueuedStatement[]>();
  #lastProgressAt = 0;
  #pollTask: number | undefined;

  hasStatements(session: QueueClient): boolean {
    return this.#statements.has(session);
  }

  /** Calls `execute` now or, if it throws `BUSY`, when the lock is free. The statements of one `session` keep their order. */
  runStatement<T>(session: QueueClient, execute: () => T): T | Promise<T> {
    const queued = this.#statements.get(session) ?? [];
    if (queued.length === 0) {
      try {
        return executeWithoutBlocking(execute);
      } catch (error) {
        if (!hasErrorCode(error, BUSY)) throw error;
      }
    }
    return new Promise<T>((resolve, reject) => {
      queued.push({ context: getCurrentContext(), queuedAt: performance.now(), execute, resolve, reject });
      this.#statements.set(session, queued);
      this.#schedulePoll();
    });
  }

  /** Retries within this turn, before a newly arrived call can take the lock. */
  notifyUnlocked(): void {
    if (this.#statements.size === 0) return;
    void Promise.resolve().then(bindToContext(() => this.#retryStatements(), rootContext));
  }

  #schedulePoll(): void {
    if (this.#pollTask !== undefined) return;
    this.#pollTask = addTask(() => this.#retryStatements(), undefined, rootContext);
    system.setTimer(this.#pollTask, POLL_INTERVAL_MS);
  }

  #retryStatements(): void {
    if (this.#pollTask !== undefined) cancelTask(this.#pollTask);
    this.#pollTask = undefined;
    // The holder goes first, or it would deadlock with a session that is ahead of it.
    const holder = this.#statements.keys().find((session) => session.isHolder?.());
    if (holder) {
      if (!this.#retrySession(holder)) return this.#schedulePoll();
      this.#lastProgressAt = performance.now();
    }
    for (const session of this.#statements.keys()) if (!this.#retrySession(session)) return this.#schedulePoll();
  }

  /** Returns false if one of its statements must wait longer. */
  #retrySession(session: QueueClient): boolean {
    const queued = this.#statements.get(session) ?? [];
    for (let statement = queued[0]; statement; statement = queued[0]) {
      if (!this.#trySettle(statement)) return false;
      queued.shift();
    }
    return this.#statements.delete(session);
  }

  /** Returns false if `statement` must wait longer. */
  #trySettle({ context, queuedAt, execute, resolve, reject }: QueuedStatement): boolean {
    enterContext(context);
    try {
      resolve(executeWithoutBlocking(execute) as never);
      this.#lastProgressAt = performance.now();
    } catch (error) {
      const waitedMs = performance.now() - Math.max(queuedAt, this.#lastProgressAt);
      if (hasErrorCode(error, BUSY) && waitedMs < BUSY_TIMEOUT_MS) return false;
      reject(error);
    }
    return true;
  }
}
