// `fileIo.ReadStream` and `fileIo.WriteStream`, which report through events.

import { system } from '../system';
import { timers } from '../tasks';
import { getWriteRange, requireArgument, requireMode } from './fileArguments';
import { Stat } from './fileStat';
import { IO_ERROR, WhenceType, createFileError, readBytes, runFileOperation, writeBytes } from './fileOperations';

const CHUNK_BYTES = 64 << 10;

export interface ByteRange {
  start?: number;
  /** Exclusive. */
  end?: number;
}

type Chunk = string | Uint8Array;
type Listener = (event: { data: unknown }) => void;
type WriteCallback = (error?: unknown) => void;

abstract class FileStream {
  protected position: number;
  readonly #listeners = new Map<string, Set<Listener>>();
  #fd: number | undefined;

  constructor(
    fd: number,
    readonly path: string,
    start = 0,
  ) {
    [this.#fd, this.position] = [fd, start];
  }

  get closed(): boolean {
    return this.#fd === undefined;
  }

  on(event: string, listener: Listener): void {
    this.#listeners.getOrInsert(event, new Set()).add(listener);
  }

  off(event: string, listener?: Listener): void {
    if (listener) this.#listeners.get(event)?.delete(listener);
    else this.#listeners.delete(event);
  }

  seek(offset: number, whence?: WhenceType): number {
    requireArgument(typeof offset === 'number', 'offset must be a number');
    const origins = [0, this.position, new Stat({ statOpen: this.requireOpen() }).size];
    const position = origins[requireMode(whence, WhenceType.SEEK_END)]! + Math.trunc(offset);
    requireArgument(position >= 0, `the position would be ${position}`);
    return (this.position = position);
  }

  close(): void {
    if (this.closed) return;
    runFileOperation({ close: this.#fd });
    this.#fd = undefined;
    timers.setTimeout(() => this.emit('close'));
  }

  protected requireOpen(): number {
    if (this.#fd === undefined) throw createFileError(IO_ERROR, 'the stream is closed');
    return this.#fd;
  }

  protected hasListeners(event: string): boolean {
    return Boolean(this.#listeners.get(event)?.size);
  }

  protected emit(event: string, data?: unknown): void {
    for (const listener of Array.from(this.#listeners.get(event) ?? [])) listener({ data });
  }
}

export class ReadStream extends FileStream {
  bytesRead = 0;
  readableEnded = false;
  readonly #end: number;
  readonly #destinations = new Set<WriteStream>();
  #isPaused = false;
  #isScheduled = false;

  constructor(fd: number, path: string, { start, end = Infinity }: ByteRange) {
    super(fd, path, start);
    this.#end = end;
  }

  override on(event: string, listener: Listener): void {
    super.on(event, listener);
    this.#scheduleChunk();
  }

  /** Returns text, as a device does, unless decoding the bytes would corrupt them. Returns null at the end. */
  read(size = CHUNK_BYTES): Chunk | null {
    if (this.readableEnded) return null;
    const bytes = readBytes(this.requireOpen(), this.position, Math.max(Math.min(size, this.#end - this.position), 0));
    this.#scheduleChunk();
    if (bytes.length === 0) return this.#finish();
    // An incomplete last character is left for the next chunk.
    const [text, hadErrors] = system.decodeText(bytes, 'utf-8', false);
    const isText = !hadErrors && text !== '';
    const { length } = isText ? system.encodeUtf8(text) : bytes;
    this.position += length;
    this.bytesRead += length;
    return isText ? text : bytes;
  }

  pause(): this {
    this.#isPaused = true;
    return this;
  }

  resume(): this {
    this.#isPaused = false;
    this.#scheduleChunk();
    return this;
  }

  isPaused(): boolean {
    return this.#isPaused;
  }

  pipe(destination: WriteStream): WriteStream {
    this.#destinations.add(destination);
    this.resume();
    return destination;
  }

  unpipe(destination?: WriteStream): this {
    if (destination) this.#destinations.delete(destination);
    else this.#destinations.clear();
    return this;
  }

  #finish(): null {
    this.readableEnded = true;
    timers.setTimeout(() => {
      for (const destination of this.#destinations) destination.end();
      this.emit('end');
    });
    this.close();
    return null;
  }

  #scheduleChunk(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    timers.setTimeout(() => {
      this.#isScheduled = false;
      if (!this.closed && !this.#isPaused) this.#deliverChunk();
    });
  }

  #deliverChunk(): void {
    if (this.hasListeners('readable')) {
      const { size } = new Stat({ statOpen: this.requireOpen() });
      return this.position < Math.min(size, this.#end) ? this.emit('readable') : void this.#finish();
    }
    if (!this.hasListeners('data') && this.#destinations.size === 0) return;
    let chunk: Chunk | null;
    try {
      chunk = this.read();
    } catch (error) {
      this.close();
      if (!this.hasListeners('error')) throw error;
      return this.emit('error', error);
    }
    if (chunk === null) return;
    for (const destination of this.#destinations) destination.write(chunk);
    this.emit('data', chunk);
  }
}

/** Writes at once, so it never needs draining. */
export class WriteStream extends FileStream {
  bytesWritten = 0;
  writableEnded = false;

  /** A failure goes to `callback` and the `error` listeners. With neither, it is thrown. */
  write(chunk: Chunk, encoding?: string, callback?: WriteCallback): boolean {
    const [bytes] = getWriteRange(chunk, { encoding });
    let failure: unknown;
    try {
      this.position += writeBytes(this.requireOpen(), bytes, this.position);
      this.bytesWritten += bytes.length;
    } catch (error) {
      if (!callback && !this.hasListeners('error')) throw error;
      this.emit('error', (failure = error));
    }
    if (callback) timers.setTimeout(() => callback(failure));
    return failure === undefined;
  }

  end(chunk?: Chunk, encoding?: string, callback?: WriteCallback): this {
    this.write(chunk ?? '', encoding, callback);
    this.writableEnded = true;
    timers.setTimeout(() => this.emit('finish'));
    this.close();
    return this;
  }
}
