// `buffer.Blob`.

import { requireArgument } from './bufferArguments';
import { concatBytes, decodeUtf8, toBytes } from './bytes';

export class Blob {
  readonly type: string;
  readonly #bytes: Uint8Array<ArrayBuffer>;

  constructor(sources: Iterable<unknown>, options?: { type?: string } | null) {
    requireArgument(typeof (options ?? {}) === 'object', 'options', 'Object', options);
    requireArgument(sources instanceof Object && Symbol.iterator in sources, 'sources', 'Iterable', sources);
    this.type = options?.type ?? '';
    this.#bytes = concatBytes(Array.from(sources, (part) => (part instanceof Blob ? part.#bytes : toBytes(part))));
  }

  get size(): number {
    return this.#bytes.length;
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return this.#bytes.buffer.slice();
  }

  async text(): Promise<string> {
    return decodeUtf8(this.#bytes);
  }

  slice(start?: number, end?: number, type?: string): Blob {
    return new Blob([this.#bytes.subarray(start ?? 0, end ?? undefined)], { type });
  }
}
