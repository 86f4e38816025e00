// Isolates the calls that share one SQLite connection. Each async context has a session, and while one session's
// transaction is open, the others read the last commit and cannot write.

import { BusinessError } from '../../../../bindings/kit/bridge';
import type { Failure } from '../../../../bindings/kit/native';
import { type AsyncContext, getCurrentContext } from '../asyncContext';
import { type Database, type SqlResult, system } from '../system';
import { registerTransaction } from '../transactions';
import { BUSY, type LockQueue, mayBlock } from './rdbLockQueue';

const INNER_ERROR = 14800000;

function unwrapResult<T>(result: T | Failure): T {
  if (Array.isArray(result)) throw new BusinessError(result[0], result[1]);
  return result;
}

export function openDatabase(path: string, isReadOnly: boolean): Database {
  return unwrapResult(system.openDatabase(path, isReadOnly));
}

export function executeStatement(database: Database, sql: string, values: unknown[] = []): SqlResult {
  // Its caller was told that it failed.
  if (getCurrentContext().hasTimedOut) throw new BusinessError(INNER_ERROR, 'the skill call has timed out');
  return unwrapResult(database.runSql(sql, values, mayBlock()));
}

/** One for each database and access mode, however often it is opened. */
export class Connection {
  readonly database: Database;
  /** The number of open `RdbStore` objects. */
  referenceCount = 0;
  /** The session whose transaction SQLite has open. */
  holder: Session | undefined;
  /** The latest transaction was rolled back because its call ended. */
  wasAbandoned = false;
  readonly #sessions = new WeakMap<AsyncContext, Session>();
  #reader: Database | undefined;
  #isClosed = false;

  constructor(
    readonly path: string,
    readonly isReadOnly: boolean,
    readonly lockQueue: LockQueue,
  ) {
    this.database = openDatabase(path, isReadOnly);
  }

  getSession(): Session {
    const context = getCurrentContext();
    let session = this.#sessions.get(context);
    if (!session) this.#sessions.set(context, (session = new Session(this)));
    return session;
  }

  /** Runs `sql` on a second connection, which does not see the open transaction. Undefined unless it is a query. */
  queryCommitted(sql: string, values: unknown[]): SqlResult | undefined {
    if (this.#isClosed) return undefined;
    this.#reader ??= openDatabase(this.path, true);
    return this.#reader.isQuery(sql) ? executeStatement(this.#reader, sql, values) : undefined;
  }

  close(): void {
    this.#isClosed = true;
    this.#reader?.close();
    this.database.close();
    this.holder?.updateState();
  }
}

export class Session {
  readonly #connection: Connection;
  /** The nesting depth of `beginTransaction`. */
  #depth = 0;
  /** `beginTransaction` cannot wait for the lock, so its savepoint is deferred to the next statement. */
  #savepointCount = 0;
  /** Something other than `commit` or `rollBack` ended its latest transaction. */
  #wasEnded = false;
  /** Its transaction was rolled back for it. The remaining statements of that transaction must not autocommit. */
  #isAborted = false;
  #unregister: (() => void) | undefined;
  /** Increases at each `rollBack`, which cancels the statements that are still queued. */
  #rollbackCount = 0;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  isHolder(): boolean {
    return this.#connection.holder === this;
  }

  runSql(sql: string, values: unknown[] = []): SqlResult {
    const { database, holder } = this.#connection;
    this.#requireNotAborted();
    if (holder && holder !== this) {
      const result = this.#depth === 0 && this.#connection.queryCommitted(sql, values);
      if (!result) throw new BusinessError(BUSY, "another call's transaction is open");
      return result;
    }
    try {
      for (; this.#savepointCount < this.#depth; this.#savepointCount++) executeStatement(database, 'SAVEPOINT nested');
      return executeStatement(database, sql, values);
    } finally {
      this.updateState();
    }
  }

  runAsync<T>(execute: () => T): T | Promise<T> {
    const rollbackCount = this.#rollbackCount;
    return this.#connection.lockQueue.runStatement(this, () => {
      if (rollbackCount === this.#rollbackCount) return execute();
      throw new BusinessError(INNER_ERROR, 'the transaction was rolled back before this statement ran');
    });
  }

  beginTransaction(): void {
    this.#depth++;
    this.#wasEnded = this.#connection.wasAbandoned = false;
    this.#unregister ??= registerTransaction(() => this.#abort());
  }

  /** Without a transaction it does nothing, as on a device. */
  commit(): void {
    const { holder, lockQueue, wasAbandoned } = this.#connection;
    if (this.#depth === 0 && !holder && !wasAbandoned && !this.#wasEnded && !this.#isAborted) return;
    this.#requireNotAborted();
    if (this.#depth > 0 && lockQueue.hasStatements(this)) {
      throw new BusinessError(BUSY, 'a statement of this transaction is still waiting for the lock; await it first');
    }
    this.#endTransaction(['RELEASE']);
  }

  rollBack(): void {
    this.#endTransaction(['ROLLBACK TO', 'RELEASE']);
    this.#rollbackCount++;
  }

  restore(backupPath: string): void {
    if (this.#depth > 0 || this.#connection.holder) throw new BusinessError(BUSY, 'a transaction is open');
    unwrapResult(this.#connection.database.restore(backupPath));
  }

  /** Asks SQLite, because plain SQL and some errors also begin and end transactions. */
  updateState(): void {
    const connection = this.#connection;
    if (connection.database.isInTransaction()) {
      connection.holder ??= this;
    } else if (connection.holder === this) {
      connection.holder = undefined;
      connection.lockQueue.notifyUnlocked();
      if (this.#savepointCount > 0) [this.#depth, this.#savepointCount, this.#wasEnded] = [0, 0, true];
    }
    if (connection.holder === this) {
      this.#unregister ??= registerTransaction(() => this.#abort());
    } else if (this.#depth === 0) {
      this.#unregister?.();
      this.#unregister = undefined;
    }
  }

  #requireNotAborted(): void {
    if (!this.#isAborted) return;
    throw new BusinessError(INNER_ERROR, 'the transaction was rolled back, because the call that began it has ended');
  }

  #endTransaction(commands: string[]): void {
    if (this.#depth === 0) {
      throw new BusinessError(INNER_ERROR, 'no transaction is open: beginTransaction was not called, or it has ended');
    }
    try {
      if (this.#savepointCount === this.#depth) {
        for (const command of commands) executeStatement(this.#connection.database, `${command} nested`);
        this.#savepointCount--;
      }
      if (--this.#depth === 0) this.#isAborted = false;
    } finally {
      this.updateState();
    }
  }

  #abort(): void {
    this.#isAborted = true;
    this.#savepointCount = 0;
    this.#unregister = undefined;
    if (this.#connection.holder !== this) return;
    this.#connection.wasAbandoned = true;
    this.#connection.database.runSql('ROLLBACK', [], false);
    this.updateState();
  }
}
