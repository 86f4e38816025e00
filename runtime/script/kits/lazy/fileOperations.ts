// The native file operations, with OpenHarmony's error codes.

import type { BusinessError } from '../../../../bindings/kit/bridge';
import { system } from '../system';
import { createError, hasErrorCode } from './kitErrors';

export const NO_SUCH_FILE = 13900002;
export const IO_ERROR = 13900005;
export const TRY_AGAIN = 13900010;
export const FILE_EXISTS = 13900015;
export const CROSS_DEVICE = 13900016;
export const INVALID_ARGUMENT = 13900020;
export const NO_DATA = 13900037;
const UNKNOWN_ERROR = 13900042;

/** Linux's errno for each of OpenHarmony's codes from 13900001 on. */
const ERRNOS = [
  1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 27, 28, 29, 30, 31, 35, 36, 38,
  39, 40, 11, 53, 60, 61, 75, 77, 85, 122,
];
/** Where a device's wording is not glibc's. */
const MESSAGES: Record<number, string> = {
  [IO_ERROR]: 'I/O error',
  [TRY_AGAIN]: 'Try again',
  [CROSS_DEVICE]: 'Cross-device link',
};

export const OpenMode = {
  READ_ONLY: 0,
  WRITE_ONLY: 0o1,
  READ_WRITE: 0o2,
  CREATE: 0o100,
  TRUNC: 0o1000,
  APPEND: 0o2000,
  NONBLOCK: 0o4000,
  DIR: 0o200000,
  NOFOLLOW: 0o400000,
  SYNC: 0o4010000,
  /** Only a hint, which has no effect here. */
  UNCACHE: 0o10000000000,
};

export enum WhenceType {
  SEEK_SET,
  SEEK_CUR,
  SEEK_END,
}

/** The message is the code's fixed text, as on a device. `cause` names the path or the argument. */
export function createFileError(code: number, cause?: string): BusinessError {
  const message = MESSAGES[code] ?? system.describeErrno(ERRNOS[code - 13900001]!).replace(/ \(os .*/, '');
  return createError(code, message, cause);
}

export function runFileOperation<T>(operation: object, data?: Uint8Array): T {
  const result = system.runFileOperation(JSON.stringify(operation), data);
  if (!Array.isArray(result)) return (typeof result === 'string' ? JSON.parse(result) : result) as T;
  const index = ERRNOS.indexOf(result[0]);
  const path = Object.values(operation)
    .flatMap((operand: unknown) => (operand instanceof Object ? Object.values(operand) : [operand]))
    .find((value) => typeof value === 'string');
  throw index < 0 ? createError(UNKNOWN_ERROR, result[1], path) : createFileError(13900001 + index, path);
}

/** Returns undefined if `operation` fails with `code`. */
export function ignoreErrorCode<T>(code: number, operation: () => T): T | undefined {
  try {
    return operation();
  } catch (error) {
    if (hasErrorCode(error, code)) return undefined;
    throw error;
  }
}

export function removeFileIfExists(path: string): void {
  ignoreErrorCode(NO_SUCH_FILE, () => runFileOperation({ unlink: path }));
}

export function isExistingPath(path: string): boolean {
  return ignoreErrorCode(NO_SUCH_FILE, () => runFileOperation({ statLink: path })) !== undefined;
}

export function openFile(path: string, mode: number): number {
  return runFileOperation({ open: [path, mode] });
}

/** Opens and closes `target`, unless it is a descriptor. */
export function withFile<T>(target: string | number, mode: number, operation: (fd: number) => T): T {
  if (typeof target === 'number') return operation(target);
  const fd = openFile(target, mode);
  try {
    return operation(fd);
  } finally {
    runFileOperation({ close: fd });
  }
}

/** With `offset`, the file position does not move. */
export function readBytes(target: string | number, offset?: number, length = Number.MAX_SAFE_INTEGER): Uint8Array {
  return withFile(target, OpenMode.READ_ONLY, (fd) => runFileOperation({ read: { fd, length, offset } }));
}

/** With `offset`, the file position does not move. */
export function writeBytes(fd: number, bytes: Uint8Array, offset?: number): number {
  return runFileOperation({ write: { fd, offset } }, bytes);
}

/** Renames a file that was just written, so that a crash leaves either the old content or the new. */
export function renameDurably(from: string, to: string): void {
  const syncPath = (path: string): void => withFile(path, OpenMode.READ_ONLY, (fd) => runFileOperation({ sync: fd }));
  syncPath(from);
  runFileOperation({ rename: [from, to] });
  syncPath(getParentPath(to));
}

export function toPath(pathOrUri: string): string {
  const path = /^file:\/\/[^/]*(.*)/s.exec(pathOrUri)?.[1];
  return path === undefined ? pathOrUri : decodeURIComponent(path);
}

export function getBaseName(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

export function getParentPath(path: string): string {
  return path.includes('/') ? path.slice(0, path.lastIndexOf('/')) || '/' : '.';
}
