// The objects of `fileIo` that own a descriptor: `File`, `Stream` and `RandomAccessFile`. None of them buffers.

import { addAsyncForms, invokeWithCallbackOrPromise } from '../callbacks';
import { sleep } from '../tasks';
import {
  type TransferOptions,
  getTransferRange,
  getWriteRange,
  FILE_CONVENTION,
  requireArgument,
  requireNoMoreArguments,
  requireNonNegative,
  requireOptional,
  requireOptions,
} from './fileArguments';
import {
  IO_ERROR,
  OpenMode,
  TRY_AGAIN,
  WhenceType,
  createFileError,
  getBaseName,
  getParentPath,
  ignoreErrorCode,
  readBytes,
  runFileOperation,
  writeBytes,
} from './fileOperations';
import { type ByteRange, ReadStream, WriteStream } from './fileStreams';

/** What `fd` becomes at a close, because the number will be reused for another file. */
const CLOSED_FD = 0x7fffffff;
const LOCK_POLL_INTERVAL_MS = 5;

const { READ_ONLY, WRITE_ONLY, READ_WRITE, CREATE, TRUNC, APPEND } = OpenMode;
const ACCESS_MODE_MASK = WRITE_ONLY | READ_WRITE;
const STREAM_MODES = new Map([
  ['r', READ_ONLY],
  ['r+', READ_WRITE],
  ['w', WRITE_ONLY | CREATE | TRUNC],
  ['w+', READ_WRITE | CREATE | TRUNC],
  ['a', WRITE_ONLY | CREATE | APPEND],
  ['a+', READ_WRITE | CREATE | APPEND],
]);

export function closeHandle(handle: { fd: number }): void {
  runFileOperation({ close: handle.fd });
  handle.fd = CLOSED_FD;
}

export function readInto(fd: number, destination: Uint8Array, offset?: number): number {
  const bytes = readBytes(fd, offset, destination.length);
  destination.set(bytes);
  return bytes.length;
}

function requireLockKind(exclusive: unknown = false, extraArguments: never[]): boolean {
  requireNoMoreArguments(extraArguments);
  requireArgument(typeof exclusive === 'boolean', 'exclusive must be a boolean');
  return exclusive;
}

export class File {
  readonly name: string;

  constructor(
    public fd: number,
    readonly path: string,
  ) {
    this.name = getBaseName(path);
  }

  getParent(...rest: never[]): string {
    requireNoMoreArguments(rest);
    return getParentPath(this.path);
  }

  lock(...args: unknown[]): Promise<void> | undefined {
    const lock = (exclusive?: boolean, ...rest: never[]): Promise<void> =>
      this.#waitForLock(requireLockKind(exclusive, rest));
    return invokeWithCallbackOrPromise(args, lock, FILE_CONVENTION);
  }

  tryLock(exclusive?: boolean, ...rest: never[]): void {
    runFileOperation({ tryLock: { fd: this.fd, exclusive: requireLockKind(exclusive, rest) } });
  }

  unlock(...rest: never[]): void {
    requireNoMoreArguments(rest);
    runFileOperation({ unlock: this.fd });
  }

  /** Polls, because the lock's holder may run on this thread. */
  async #waitForLock(exclusive: boolean): Promise<void> {
    while (!ignoreErrorCode(TRY_AGAIN, () => (this.tryLock(exclusive), true))) await sleep(LOCK_POLL_INTERVAL_MS);
  }
}

/** The `OpenMode` for a mode of `fopen`, such as `r+`. */
export function parseStreamMode(mode: unknown): number {
  const openMode = STREAM_MODES.get(String(mode).replace('b', ''));
  requireArgument(openMode !== undefined, `mode is ${mode}; it must be one of ${[...STREAM_MODES.keys()].join(', ')}`);
  return openMode;
}

export class Stream {
  readonly #handle: { fd: number };
  readonly #mode: number;

  constructor(fd: number, mode: number) {
    [this.#handle, this.#mode] = [{ fd }, mode];
  }

  /** The stream takes over `fd`, whose file is neither created nor truncated. */
  static fromDescriptor(fd: number, mode: number): Stream {
    const accessMode = runFileOperation<number>({ getAccessMode: fd });
    requireArgument([READ_WRITE, mode & ACCESS_MODE_MASK].includes(accessMode), 'fd is not open for that mode');
    return new Stream(fd, mode);
  }

  readSync(buffer: ArrayBuffer, options?: TransferOptions): number {
    const [destination, offset] = getTransferRange(buffer, options);
    return readInto(this.#prepareTransfer(WRITE_ONLY, offset), destination);
  }

  writeSync(data: ArrayBuffer | string, options?: TransferOptions): number {
    const [bytes, offset] = getWriteRange(data, options);
    const fd = this.#prepareTransfer(READ_ONLY, offset);
    if (this.#mode & APPEND) runFileOperation({ seek: [fd, 0, WhenceType.SEEK_END] });
    return writeBytes(fd, bytes);
  }

  flushSync(...rest: never[]): void {
    requireNoMoreArguments(rest);
    this.#requireOpen();
  }

  closeSync(...rest: never[]): void {
    this.flushSync(...rest);
    closeHandle(this.#handle);
  }

  #requireOpen(): number {
    if (this.#handle.fd === CLOSED_FD) throw createFileError(IO_ERROR, 'the stream is closed');
    return this.#handle.fd;
  }

  /** Returns the descriptor. Unlike elsewhere, `offset` moves the position. */
  #prepareTransfer(unfitAccessMode: number, offset?: number): number {
    const fd = this.#requireOpen();
    if ((this.#mode & ACCESS_MODE_MASK) === unfitAccessMode) {
      throw createFileError(
        IO_ERROR,
        `the stream is only for ${unfitAccessMode === READ_ONLY ? 'reading' : 'writing'}`,
      );
    }
    if (offset !== undefined) runFileOperation({ seek: [fd, offset, WhenceType.SEEK_SET] });
    return fd;
  }
}
addAsyncForms(Stream.prototype, FILE_CONVENTION);

export function requireByteRange(options?: ByteRange): ByteRange {
  const { start, end } = requireOptions(options, ['start', 'end']);
  return { start: requireOptional(start, 'start'), end: requireOptional(end, 'end') };
}

/** The `offset` of a read or write counts from `filePointer`. */
export class RandomAccessFile {
  filePointer = 0;
  readonly #path: string;
  readonly #range: ByteRange;

  constructor(
    public fd: number,
    path: string,
    range: ByteRange,
  ) {
    [this.#path, this.#range] = [path, range];
  }

  setFilePointer(filePointer: number): void {
    this.filePointer = requireNonNegative(filePointer, 'filePointer');
  }

  readSync(buffer: ArrayBuffer, options?: TransferOptions): number {
    return this.#transfer(readInto, ...getTransferRange(buffer, options));
  }

  writeSync(data: ArrayBuffer | string, options?: TransferOptions): number {
    return this.#transfer(writeBytes, ...getWriteRange(data, options));
  }

  getReadStream(...rest: never[]): ReadStream {
    requireNoMoreArguments(rest);
    return new ReadStream(runFileOperation({ duplicate: this.fd }), this.#path, this.#range);
  }

  getWriteStream(...rest: never[]): WriteStream {
    requireNoMoreArguments(rest);
    return new WriteStream(runFileOperation({ duplicate: this.fd }), this.#path, this.#range.start);
  }

  close(...rest: never[]): void {
    requireNoMoreArguments(rest);
    closeHandle(this);
  }

  #transfer(transfer: typeof readInto, bytes: Uint8Array, offset = 0): number {
    const length = transfer(this.fd, bytes, this.filePointer + offset);
    this.filePointer += offset + length;
    return length;
  }
}
addAsyncForms(RandomAccessFile.prototype, FILE_CONVENTION);
