// `fileIo.AtomicFile`: a file that readers see either whole before a write or whole after it.

import { system } from '../system';
import { requireArgument, requirePath } from './fileArguments';
import { File } from './fileHandles';
import { OpenMode, openFile, readBytes, renameDurably, runFileOperation } from './fileOperations';
import { ReadStream, WriteStream } from './fileStreams';

export class AtomicFile {
  readonly #path: string;
  #pendingWrite: WriteStream | undefined;

  constructor(path: string) {
    this.#path = requirePath(path);
  }

  getBaseFile(): File {
    return new File(openFile(this.#path, OpenMode.READ_ONLY), this.#path);
  }

  openRead(): ReadStream {
    return new ReadStream(this.getBaseFile().fd, this.#path, {});
  }

  readFully(): ArrayBufferLike {
    return readBytes(this.#path).buffer;
  }

  /** Discards a write that was neither finished nor failed. */
  startWrite(): WriteStream {
    if (this.#pendingWrite) this.failWrite();
    const temporaryPath = this.#path && `${this.#path}.${system.generateRandomBytes().toHex().slice(0, 12)}`;
    const fd = openFile(temporaryPath, OpenMode.WRITE_ONLY | OpenMode.CREATE);
    return (this.#pendingWrite = new WriteStream(fd, temporaryPath));
  }

  finishWrite(): void {
    renameDurably(this.#closePendingWrite(), this.#path);
  }

  failWrite(): void {
    runFileOperation({ unlink: this.#closePendingWrite() });
  }

  delete(): void {
    runFileOperation({ unlink: this.#path });
  }

  /** Returns the path of the temporary file. */
  #closePendingWrite(): string {
    const stream = this.#pendingWrite;
    requireArgument(stream, 'startWrite was not called');
    this.#pendingWrite = undefined;
    stream.close();
    return stream.path;
  }
}
