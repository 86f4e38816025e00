// The native functions of the engine, which `src/system.rs` defines.

import type { Failure, Native } from '../../../bindings/kit/native';

export type Cell = null | number | bigint | string | Uint8Array;

export interface SqlResult {
  columns: string[];
  /** The declared column types, in upper case. */
  types: (string | undefined)[];
  /** An integer is a bigint where a number would round it. */
  rows: Cell[][];
  changes: number;
  lastRowId: number;
  /** The SQL had more statements after the one that ran. */
  hasTrailingStatements: boolean;
}

export interface Database {
  /** `mayBlock` lets it wait for another connection's lock. */
  runSql(sql: string, values: unknown[], mayBlock: boolean): SqlResult | Failure;
  /** Whether `sql` is valid, returns rows and changes nothing. */
  isQuery(sql: string): boolean;
  isInTransaction(): boolean;
  /** Replaces the content with that of the database file `path`. */
  restore(path: string): null | Failure;
  close(): void;
}

/** Each method returns `undefined` if it fails, or after `finish`. */
export interface CryptoStream {
  update(input: Uint8Array): Uint8Array | undefined;
  finish(): Uint8Array | undefined;
}

/** Each method returns `undefined` if its algorithm rejects the input. */
export interface Crypto {
  /** With `key`, it computes an HMAC. */
  createHash(name: string, key: Uint8Array | undefined): CryptoStream | undefined;
  /** AES. ECB has an empty `iv`; it and CBC use PKCS #7 padding. */
  createCipher(mode: string, key: Uint8Array, iv: Uint8Array, isEncrypting: boolean): CryptoStream | undefined;
  /** AES-CBC without padding, or ECB if `iv` is empty. */
  transformBlocks(key: Uint8Array, iv: Uint8Array, data: Uint8Array, isEncrypting: boolean): Uint8Array | undefined;
  computeGcmTag(key: Uint8Array, iv: Uint8Array, aad: Uint8Array, plaintext: Uint8Array): Uint8Array | undefined;
  /** In constant time. */
  areEqual(left: Uint8Array, right: Uint8Array): boolean;
  /** As many bytes as `template` has. */
  generateRandom(template: Uint8Array): Uint8Array | undefined;
}

interface System extends Pick<Native, 'call' | 'send' | 'createUuid'> {
  /** `file:line:column` in the source, for a position in the generated code. */
  formatSourceLocation(file: string, line: number, column: number): string;
  /** Whether the calling function was itself called by the app's code, ignoring native frames. */
  isAppCalling(): boolean;
  /** Without `delayMs`, it cancels the timer. */
  setTimer(id: number, delayMs: number | undefined): void;
  /** Interrupts this turn if it is still running after `delayMs`. */
  setDeadline(delayMs: number): void;
  /** Makes long turns report to the broker that the process is not blocked. */
  enableHeartbeat(): void;
  /** Tells the broker that this process takes no new calls, and that its open ones end within `timeoutMs`. */
  reportDraining(timeoutMs: number): void;
  exit(status: number): never;
  printLine(isError: boolean, line: string): void;
  encodeUtf8(text: string): Uint8Array;
  decodeText(bytes: Uint8Array, label: string, isLast: boolean): [text: string, hadErrors: boolean, encoding: string];
  /** `label` must not name UTF-16. A character that the encoding lacks becomes `substitute`. */
  encodeText(text: string, label: string, substitute: number[]): Uint8Array;
  isProxy(value: unknown): boolean;
  describeErrno(errno: number): string;
  toBase64(bytes: Uint8Array): string;
  fromBase64(text: string): Uint8Array | undefined;
  /** Sixteen bytes. */
  generateRandomBytes(): Uint8Array;
  /** The exports of a module in `lazy/`. */
  loadLazyModule(kit: string): unknown;
  /** The file that `specifier` names in the file `importer`, if any. */
  resolveImport(importer: string, specifier: string): string | undefined;
  /** The directories of `module` and of its transitive dependencies, breadth first. */
  listDependencyDirectories(module: string): string[];
  /** As JSON: the value of the enum or constant `name` of `module`, or the constants of the namespace `name`. */
  findConstants(module: string, name: string): string | undefined;
  /** Whether `name` of `module` is an enum or a constant of OpenHarmony. */
  isConstant(module: string, name: string): boolean;
  /** As JSON. */
  getProcessInfo(): string;
  getVariable(name: string): string | undefined;
  createCrypto(): Crypto;
  createCollator(
    tag: string,
    sensitivity: string,
    ignoresPunctuation: boolean,
  ): (left: string, right: string) => number;
  parseUrl(text: string, base: string | undefined): Record<string, string> | undefined;
  setUrlComponent(href: string, component: string, value: string): string;
  runFileOperation(operation: string, data: Uint8Array | undefined): Uint8Array | string | Failure;
  /** Runs the task `id` once the watcher `fd` has events. Returns false if its thread cannot be started. */
  waitForFileEvents(id: number, fd: number): boolean;
  openDatabase(path: string, isReadOnly: boolean): Database | Failure;
  /** Returns false if the request's thread cannot be started. */
  startHttpRequest(id: number, request: string, body: Uint8Array | undefined): boolean;
}

export const globals = globalThis as unknown as Record<string, unknown>;
export const system = globals['$system'] as System;
delete globals['$system'];
