// `@ohos.data.relationalStore`, on SQLite. A write is on disk when its method, or its commit, returns.

import { BusinessError } from '../../../../bindings/kit/bridge';
import type { Context } from '../../../../bindings/kit/context';
import * as check from '../../../../bindings/kit/expect';
import { addAsyncForms, invokeWithCallbackOrPromise } from '../callbacks';
import {
  NO_SUCH_FILE,
  getParentPath,
  ignoreErrorCode,
  isExistingPath,
  removeFileIfExists,
  renameDurably,
  runFileOperation,
} from './fileOperations';
import { Stat } from './fileStat';
import { DATA_CONVENTION, hasErrorCode } from './kitErrors';
import { AssetStatus } from './rdbAssets';
import { type Database, type SqlResult, system } from '../system';
import { registerTransaction } from '../transactions';
import { LockQueue } from './rdbLockQueue';
import { RdbPredicates, type ValueType } from './rdbPredicates';
import { Connection, type Session, executeStatement, openDatabase } from './rdbSession';
import { CONFLICT_RESOLUTIONS, Statements } from './rdbStatements';
import { ALREADY_CLOSED, ColumnType } from './resultSet';

interface StoreConfig {
  name: string;
  encrypt?: boolean;
  customDir?: string;
  /** Replaces the default directory, and opens the store read-only. */
  rootDir?: string;
  isReadOnly?: boolean;
  /** False for an in-memory store. */
  persist?: boolean;
  allowRebuild?: boolean;
  vector?: boolean;
  tokenizer?: number;
  pluginLibs?: string[];
}

const STORE_CONFIG_KEYS = ['name', 'encrypt', 'customDir', 'rootDir', 'isReadOnly', 'persist', 'allowRebuild'];
const INVALID_PATH = 14800010;
const CORRUPT_DATABASE = 14800011;
const MAX_CUSTOM_DIR_LENGTH = 128;
const LOG_SUFFIXES = ['-wal', '-shm'];
const TRANSACTION_TYPES = ['DEFERRED', 'IMMEDIATE', 'EXCLUSIVE'];

const createEnum = (names: string[], first = 0): Record<string, number> =>
  Object.fromEntries(names.map((name, index) => [name, first + index]));
const Tokenizer = createEnum(['NONE_TOKENIZER', 'ICU_TOKENIZER', 'CUSTOM_TOKENIZER']);

const connections = new Set<Connection>();
/** By path. A `Transaction` may outlive the connections to its database. */
const lockQueues = new Map<string, LockQueue>();

/** It has its own connection, so the store does not see its changes before the commit. */
class Transaction extends Statements {
  readonly #database: Database;
  readonly #lockQueue: LockQueue;
  readonly #unregister = registerTransaction(() => this.#close());
  #hasBegun = false;

  constructor({ path, isReadOnly, lockQueue }: Connection) {
    super();
    this.#database = openDatabase(path, isReadOnly);
    this.#lockQueue = lockQueue;
  }

  static async begin(connection: Connection, type: string): Promise<Transaction> {
    // Each attempt opens a connection of its own, so that the queued ones hold no descriptors.
    return connection.lockQueue.runStatement({}, () => {
      const transaction = new Transaction(connection);
      try {
        transaction.runSql(`BEGIN ${type}`);
      } catch (error) {
        transaction.#unregister();
        transaction.#database.close();
        throw error;
      }
      transaction.#hasBegun = true;
      return transaction;
    });
  }

  protected override sendSql(sql: string, values: ValueType[]): SqlResult {
    // After an error has rolled the transaction back, a statement would autocommit.
    if (this.#hasBegun && !this.#database.isInTransaction()) {
      throw new BusinessError(ALREADY_CLOSED, 'the transaction has ended');
    }
    return executeStatement(this.#database, sql, values);
  }

  protected override runAsync<T>(execute: () => T): T | Promise<T> {
    return this.#lockQueue.runStatement(this, execute);
  }

  /** For `LockQueue`. Its connection is its own, so no other client waits for it there. */
  isHolder(): boolean {
    return false;
  }

  async commit(): Promise<void> {
    await this.runAsync(() => {
      this.runSql('COMMIT');
      this.#close();
    });
  }

  async rollback(): Promise<void> {
    this.#close();
  }

  #close(): void {
    this.#unregister();
    this.#database.close();
    this.#lockQueue.notifyUnlocked();
  }
}

class RdbStore extends Statements {
  /** A `RebuildType`. */
  readonly rebuilt: number;
  readonly #connection: Connection;
  #isClosed = false;

  constructor(connection: Connection, wasRebuilt: boolean) {
    super();
    this.rebuilt = Number(wasRebuilt);
    this.#connection = connection;
    connection.referenceCount++;
  }

  #getSession(): Session {
    if (this.#isClosed || !connections.has(this.#connection)) {
      throw new BusinessError(ALREADY_CLOSED, 'the store is closed');
    }
    return this.#connection.getSession();
  }

  protected override sendSql(sql: string, values: ValueType[]): SqlResult {
    return this.#getSession().runSql(sql, values);
  }

  protected override runAsync<T>(execute: () => T): T | Promise<T> {
    return this.#getSession().runAsync(execute);
  }

  get version(): number {
    return this.executeSync('PRAGMA user_version') as number;
  }

  set version(version: number) {
    this.runSql(`PRAGMA user_version = ${check.uint32(version, 'version')}`);
  }

  beginTransaction(): void {
    this.#getSession().beginTransaction();
  }

  commit(): void {
    this.#getSession().commit();
  }

  rollBack(): void {
    this.#getSession().rollBack();
  }

  async createTransaction(options: { transactionType?: number } = {}): Promise<Transaction> {
    check.optionNames(options, 'options', ['transactionType']);
    const type = TRANSACTION_TYPES[options.transactionType ?? 0];
    check.expect(type, 'transactionType must be a TransactionType');
    this.#getSession();
    return Transaction.begin(this.#connection, type);
  }

  backup(...args: unknown[]): Promise<void> | undefined {
    return this.#runWithBackupPath(args, (path) => {
      requireClosed(path);
      const temporaryPath = `${path}.${system.generateRandomBytes().toHex()}`;
      try {
        this.runSql('VACUUM INTO ?', [temporaryPath]);
        // The log of an earlier database would be applied to the new one.
        for (const suffix of LOG_SUFFIXES) removeFileIfExists(path + suffix);
        renameDurably(temporaryPath, path);
      } finally {
        removeFileIfExists(temporaryPath);
      }
    });
  }

  restore(...args: unknown[]): Promise<void> | undefined {
    return this.#runWithBackupPath(args, (path) => {
      requireFile(path);
      // SQLite takes an empty file for a database without tables.
      if (new Stat({ stat: path }).size === 0) throw new BusinessError(CORRUPT_DATABASE, `${path} is empty`);
      this.#getSession().restore(path);
    });
  }

  /** The first of `args` is an absolute path, or the name of a file beside the store. */
  #runWithBackupPath(args: unknown[], operation: (path: string) => void): Promise<void> | undefined {
    const run = (name: string): void | Promise<void> => {
      const storePath = this.#connection.path;
      check.text(name, 'the name of the backup');
      if (!storePath.startsWith('/')) throw new BusinessError(801, 'a store in memory has no backups');
      const path = name.startsWith('/') ? name : `${getParentPath(storePath)}/${name}`;
      if (isSameFile(path, storePath)) throw new BusinessError(INVALID_PATH, `${name} is the store itself`);
      return this.runAsync(() => operation(path));
    };
    return invokeWithCallbackOrPromise(args, run, DATA_CONVENTION);
  }

  async close(): Promise<void> {
    if (!this.#isClosed && --this.#connection.referenceCount === 0) closeConnection(this.#connection);
    this.#isClosed = true;
  }
}

function closeConnection(connection: Connection): void {
  connections.delete(connection);
  connection.close();
}

function isSameFile(...paths: [string, string]): boolean {
  const [first, second] = paths.map((path) => ignoreErrorCode(NO_SUCH_FILE, () => new Stat({ stat: path })));
  return Boolean(first && second && first.isSameFile(second));
}

function requireClosed(path: string): void {
  if (!connections.values().some((connection) => isSameFile(connection.path, path))) return;
  throw new BusinessError(INVALID_PATH, `${path} is an open store`);
}

function getDirectory(context: Context, config: StoreConfig): string {
  check.optionNames(check.object(config, 'config'), 'config', STORE_CONFIG_KEYS);
  check.expect(typeof context?.databaseDir === 'string', "context must be an ability's context");
  check.expect(!check.text(config.name, 'name').includes('/'), 'name must not contain a slash');
  const rootDir = check.optional(check.string, config.rootDir, 'rootDir');
  if (rootDir && !rootDir.startsWith('/')) throw new BusinessError(INVALID_PATH, 'rootDir must be an absolute path');
  const customDir = check.optional(check.string, config.customDir, 'customDir') ?? '';
  check.expect(!customDir.startsWith('/'), 'customDir must be a relative path');
  check.expect(customDir.length <= MAX_CUSTOM_DIR_LENGTH, `customDir is over ${MAX_CUSTOM_DIR_LENGTH} characters`);
  return [rootDir || `${context.databaseDir}/rdb`, customDir].filter(Boolean).join('/');
}

/** The path for SQLite. Its `memdb` file system shares a database among this process's connections. */
function getDatabasePath(directory: string, { name, persist }: StoreConfig): string {
  const path = `${directory}/${name}`;
  return persist === false ? `file:/${encodeURIComponent(path)}?vfs=memdb` : path;
}

function rejectUnsupportedOptions({ encrypt, vector, tokenizer, pluginLibs }: StoreConfig): void {
  if (encrypt) {
    throw new BusinessError(801, 'an encrypted store is not available: there is no key store to keep its key');
  }
  if (vector) throw new BusinessError(801, 'a vector store is not available');
  if (tokenizer === Tokenizer['CUSTOM_TOKENIZER']) throw new BusinessError(801, 'CUSTOM_TOKENIZER is not available');
  if (pluginLibs?.length) throw new BusinessError(801, 'pluginLibs is not available: the engine loads no library');
}

/** Keeps a corrupt database as `NAME.corrupt`, where a device deletes it. Returns whether it did. */
function renameIfCorrupt(path: string): boolean {
  try {
    openDatabase(path, false).close();
    return false;
  } catch (error) {
    if (!hasErrorCode(error, CORRUPT_DATABASE)) throw error;
  }
  for (const suffix of [...LOG_SUFFIXES, '']) {
    ignoreErrorCode(NO_SUCH_FILE, () => runFileOperation({ rename: [path + suffix, `${path}.corrupt${suffix}`] }));
  }
  return true;
}

function getRdbStoreSync(context: Context, config: StoreConfig): RdbStore {
  const directory = getDirectory(context, config);
  rejectUnsupportedOptions(config);
  const [path, isFile] = [getDatabasePath(directory, config), config.persist !== false];
  const isReadOnly = Boolean(config.isReadOnly || (isFile && config.rootDir));
  let connection = connections.values().find((open) => open.path === path && open.isReadOnly === isReadOnly);
  let wasRebuilt = false;
  if (!connection) {
    if (isFile && config.rootDir) requireFile(path);
    else if (isFile && !isExistingPath(directory))
      runFileOperation({ makeDirectory: { path: directory, recursive: true } });
    wasRebuilt = Boolean(config.allowRebuild && isFile && !isReadOnly) && renameIfCorrupt(path);
    const lockQueue = lockQueues.get(path) ?? new LockQueue();
    connections.add((connection = new Connection(path, isReadOnly, lockQueue)));
    lockQueues.set(path, lockQueue);
  }
  return new RdbStore(connection, wasRebuilt);
}

function requireFile(path: string): void {
  if (!isExistingPath(path)) throw new BusinessError(INVALID_PATH, `there is no database at ${path}`);
}

function deleteRdbStore(context: Context, nameOrConfig: string | StoreConfig): void {
  const config = typeof nameOrConfig === 'string' ? { name: nameOrConfig } : nameOrConfig;
  const path = getDatabasePath(getDirectory(context, config), config);
  for (const connection of connections) if (connection.path === path) closeConnection(connection);
  if (config.persist === false) return;
  if (config.rootDir) requireFile(path);
  for (const suffix of [...LOG_SUFFIXES, '']) removeFileIfExists(path + suffix);
}

export const relationalStore = {
  getRdbStoreSync,
  deleteRdbStore: (...args: unknown[]) => invokeWithCallbackOrPromise(args, deleteRdbStore, DATA_CONVENTION),
  isTokenizerSupported: (tokenizer: number): boolean => tokenizer === Tokenizer['NONE_TOKENIZER'],
  isVectorSupported: (): boolean => false,
  RdbPredicates,
  Tokenizer,
  SecurityLevel: createEnum(['S1', 'S2', 'S3', 'S4'], 1),
  ConflictResolution: createEnum(CONFLICT_RESOLUTIONS.map((name) => `ON_CONFLICT_${name}`)),
  TransactionType: createEnum(TRANSACTION_TYPES),
  AssetStatus,
  ColumnType,
  RebuildType: createEnum(['NONE', 'REBUILT', 'REPAIRED']),
};
addAsyncForms(relationalStore, DATA_CONVENTION);
