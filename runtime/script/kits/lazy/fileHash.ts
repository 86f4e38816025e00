// `@ohos.file.hash`.

import { invokeWithCallbackOrPromise } from '../callbacks';
import { type CryptoStream, system } from '../system';
import { FILE_CONVENTION, getTransferRange, requireArgument, requirePath } from './fileArguments';
import { OpenMode, readBytes, withFile } from './fileOperations';

const ALGORITHMS = ['md5', 'sha1', 'sha256'];
const CHUNK_BYTES = 1 << 20;

class HashStream {
  readonly #stream: CryptoStream;

  constructor(algorithm: string) {
    const stream =
      ALGORITHMS.includes(algorithm) && system.createCrypto().createHash(algorithm.toUpperCase(), undefined);
    requireArgument(stream, `algorithm must be one of ${ALGORITHMS.join(', ')}`);
    this.#stream = stream;
  }

  update(data: ArrayBuffer | Uint8Array): void {
    requireArgument(this.#stream.update(getTransferRange(data)[0]), 'digest was called already');
  }

  /** In upper-case hexadecimal. */
  digest(): string {
    const digest = this.#stream.finish();
    requireArgument(digest, 'digest was called already');
    return digest.toHex().toUpperCase();
  }
}

function hashFile(path: string, algorithm: string): string {
  const stream = new HashStream(algorithm);
  withFile(requirePath(path), OpenMode.READ_ONLY, (fd) => {
    const readChunk = (): Uint8Array => readBytes(fd, undefined, CHUNK_BYTES);
    for (let chunk = readChunk(); chunk.length > 0; chunk = readChunk()) stream.update(chunk);
  });
  return stream.digest();
}

export const hash = {
  createHash: (algorithm: string): HashStream => new HashStream(algorithm),
  hash: (...args: unknown[]) => invokeWithCallbackOrPromise(args, hashFile, FILE_CONVENTION),
};
