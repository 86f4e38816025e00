// `@ohos.file.fs`.

import { addAsyncForms, invokeWithCallbackOrPromise } from '../callbacks';
import { system } from '../system';
import { AtomicFile } from './atomicFile';
import { decodeUtf8, toBytes } from './bytes';
import {
  type TransferOptions,
  getTransferRange,
  getWriteRange,
  FILE_CONVENTION,
  requireArgument,
  requireMode,
  requireNoMoreArguments,
  requireNonNegative,
  requireOptional,
  requireOptions,
  requirePath,
  requirePathOrDescriptor,
  requireText,
  requireTransferOptions,
  requireUtf8,
} from './fileArguments';
import { TaskSignal, copy, copyDirSync, copyFileSync, moveDirSync, moveFileSync } from './fileCopying';
import {
  File,
  RandomAccessFile,
  Stream,
  closeHandle,
  parseStreamMode,
  readInto,
  requireByteRange,
} from './fileHandles';
import { listFileExtSync, listFileSync } from './fileListing';
import {
  FILE_EXISTS,
  INVALID_ARGUMENT,
  NO_DATA,
  NO_SUCH_FILE,
  OpenMode,
  WhenceType,
  createFileError,
  ignoreErrorCode,
  openFile,
  readBytes,
  runFileOperation,
  withFile,
  writeBytes,
} from './fileOperations';
import { LocationType, Stat } from './fileStat';
import { type ByteRange, ReadStream, WriteStream } from './fileStreams';
import { Watcher } from './fileWatcher';
import { hasErrorCode } from './kitErrors';

const PERMISSION_DENIED = 13900012;
const READ_ONLY_FILE_SYSTEM = 13900027;
const TEMPLATE_SUFFIX = 'XXXXXX';

const AccessModeType = { EXIST: 0, WRITE: 2, READ: 4, READ_WRITE: 6 };

function accessSync(path: string, mode?: number): boolean {
  try {
    return runFileOperation({ access: [requirePath(path), requireMode(mode, AccessModeType.READ_WRITE)] }) === null;
  } catch (error) {
    if ([NO_SUCH_FILE, PERMISSION_DENIED, READ_ONLY_FILE_SYSTEM].some((code) => hasErrorCode(error, code)))
      return false;
    throw error;
  }
}

function openSync(pathOrUri: string, mode?: number): File {
  const path = requirePath(pathOrUri);
  return new File(openFile(path, requireOptional(mode, 'mode') ?? OpenMode.READ_ONLY), path);
}

function closeSync(target: File | number, ...rest: never[]): void {
  requireNoMoreArguments(rest);
  closeHandle(target instanceof File ? target : { fd: requireNonNegative(target, 'fd') });
}

/** For a value that may be negative. */
function requireInteger(value: unknown, name: string): number {
  requireArgument(typeof value === 'number', `${name} must be a number`);
  return Math.trunc(value);
}

function mkdtempSync(template: string): string {
  if (!requirePath(template).endsWith(TEMPLATE_SUFFIX)) {
    throw createFileError(INVALID_ARGUMENT, `prefix must end with ${TEMPLATE_SUFFIX}`);
  }
  const suffix = system.generateRandomBytes().toBase64().replace(/\W/g, '').slice(0, TEMPLATE_SUFFIX.length);
  const path = requirePath(template).slice(0, -TEMPLATE_SUFFIX.length) + suffix;
  const result = ignoreErrorCode(FILE_EXISTS, () => runFileOperation({ makeDirectory: { path, recursive: false } }));
  return result === undefined ? mkdtempSync(template) : path;
}

function readTextSync(path: string, options?: TransferOptions): string {
  const { offset, length, encoding } = requireTransferOptions(options);
  requireUtf8(encoding);
  requireArgument(
    !offset || offset <= new Stat({ stat: requirePath(path) }).size,
    'offset is past the end of the file',
  );
  return decodeUtf8(readBytes(requirePath(path), offset, length));
}

/** Each line keeps its line feed. */
function readLinesSync(path: string, options?: { encoding?: string }): Iterator<string> {
  const text = readTextSync(path, { encoding: requireOptions(options, ['encoding']).encoding });
  return text.matchAll(/[^\n]*\n|[^\n]+/g).map(([line]) => line);
}

function createRandomAccessFileSync(target: string | File, mode?: number, options?: ByteRange): RandomAccessFile {
  const range = requireByteRange(options);
  const { fd, path } =
    target instanceof File ? { ...target, fd: duplicateDescriptor(target.fd) } : openSync(target, mode);
  return new RandomAccessFile(fd, path, range);
}

function duplicateDescriptor(fd: number): number {
  return runFileOperation({ duplicate: requireNonNegative(fd, 'fd') });
}

function createWriteStream(pathOrUri: string, options?: { mode?: number; start?: number }): WriteStream {
  const { mode, start } = requireOptions(typeof options === 'object' ? options : {}, ['mode', 'start']);
  const position = requireOptional(start, 'start');
  const { fd, path } = openSync(pathOrUri, mode ?? OpenMode.WRITE_ONLY | OpenMode.CREATE | OpenMode.TRUNC);
  return new WriteStream(fd, path, position);
}

export const fileIo = {
  AccessFlagType: { LOCAL: 0 },
  AccessModeType,
  AtomicFile,
  LocationType,
  OpenMode,
  TaskSignal,
  WhenceType,
  accessSync,
  closeSync,
  copyDirSync,
  copyFileSync,
  createRandomAccessFileSync,
  createWriteStream,
  listFileExtSync,
  listFileSync,
  mkdtempSync,
  moveDirSync,
  moveFileSync,
  openSync,
  readLinesSync,
  readTextSync,
  copy: (...args: unknown[]) => invokeWithCallbackOrPromise(args, copy, FILE_CONVENTION),
  createReadStream(pathOrUri: string, options?: ByteRange): ReadStream {
    const [range, { fd, path }] = [requireByteRange(options), openSync(pathOrUri)];
    return new ReadStream(fd, path, range);
  },
  createStreamSync: (path: string, mode: string): Stream =>
    new Stream(openSync(path, parseStreamMode(mode)).fd, parseStreamMode(mode)),
  createWatcher: (...args: ConstructorParameters<typeof Watcher>): Watcher => new Watcher(...args),
  dup(fd: number): File {
    const copiedFd = duplicateDescriptor(fd);
    return new File(copiedFd, runFileOperation({ readSymlink: `/proc/self/fd/${copiedFd}` }));
  },
  fdatasyncSync: (fd: number): void => void runFileOperation({ syncData: requireInteger(fd, 'fd') }),
  fdopenStreamSync: (fd: number, mode: string): Stream =>
    Stream.fromDescriptor(requireNonNegative(fd, 'fd'), parseStreamMode(mode)),
  fsyncSync: (fd: number): void => void runFileOperation({ sync: requireInteger(fd, 'fd') }),
  /** An absent attribute is empty. */
  getxattrSync(path: string, key: string): string {
    const getAttribute = [requirePath(path), requireText(key, 'key')];
    return ignoreErrorCode(NO_DATA, () => decodeUtf8(runFileOperation({ getAttribute }))) ?? '';
  },
  lseek(fd: number, offset: number, whence?: WhenceType): number {
    const origin = requireMode(whence, WhenceType.SEEK_END);
    return runFileOperation({ seek: [requireNonNegative(fd, 'fd'), requireInteger(offset, 'offset'), origin] });
  },
  lstatSync: (path: string): Stat => new Stat({ statLink: requirePath(path) }),
  mkdirSync: (path: string, recursion?: boolean): void =>
    void runFileOperation({ makeDirectory: { path: requirePath(path), recursive: Boolean(recursion) } }),
  readSync: (fd: number, buffer: ArrayBuffer, options?: TransferOptions): number =>
    readInto(requireNonNegative(fd, 'fd'), ...getTransferRange(buffer, options)),
  renameSync: (oldPath: string, newPath: string): void =>
    void runFileOperation({ rename: [requirePath(oldPath), requirePath(newPath)] }),
  rmdirSync(path: string, ...rest: never[]): void {
    requireNoMoreArguments(rest);
    runFileOperation({ removeTree: requirePath(path) });
  },
  setxattrSync: (path: string, key: string, value: string): void =>
    void runFileOperation(
      { setAttribute: [requirePath(path), requireText(key, 'key')] },
      toBytes(requireText(value, 'value')),
    ),
  statSync(file: string | number): Stat {
    const target = requirePathOrDescriptor(file);
    return new Stat(typeof target === 'number' ? { statOpen: target } : { stat: target });
  },
  symlinkSync: (target: string, path: string): void =>
    void runFileOperation({ createSymlink: [requirePath(target), requirePath(path)] }),
  truncateSync(file: string | number, length?: number): void {
    const newLength = requireOptional(length, 'len') ?? 0;
    withFile(requirePathOrDescriptor(file), OpenMode.WRITE_ONLY, (fd) =>
      runFileOperation({ truncate: [fd, newLength] }),
    );
  },
  unlinkSync: (path: string): void => void runFileOperation({ unlink: requirePath(path) }),
  utimes: (path: string, mtimeMs: number): void =>
    void runFileOperation({ setModifiedTime: [requirePath(path), requireNonNegative(mtimeMs, 'mtime')] }),
  writeSync: (fd: number, data: ArrayBuffer | string, options?: TransferOptions): number =>
    writeBytes(requireNonNegative(fd, 'fd'), ...getWriteRange(data, options)),
};
addAsyncForms(fileIo, FILE_CONVENTION);
