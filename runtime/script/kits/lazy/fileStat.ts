// `fileIo.Stat`.

import { requireNoMoreArguments } from './fileArguments';
import { runFileOperation } from './fileOperations';

export const LocationType = { LOCAL: 1, CLOUD: 2 };

const TYPE_MASK = 0o170000;

interface NativeStat {
  dev: string;
  ino: string;
  mode: number;
  uid: number;
  gid: number;
  size: number;
  atime: number;
  mtime: number;
  ctime: number;
  /** The fractions of `atime`, `mtime` and `ctime`. */
  nanoseconds: number[];
}

export class Stat {
  declare readonly size: number;
  declare readonly mtime: number;
  /** The permission bits. */
  readonly mode: number;
  readonly location = LocationType.LOCAL;
  readonly #native: NativeStat;

  /** `operation` is one of the native operations that return metadata. */
  constructor(operation: object) {
    this.#native = runFileOperation<NativeStat>(operation);
    const { uid, gid, size, atime, mtime, ctime, mode } = this.#native;
    Object.assign(this, { uid, gid, size, atime, mtime, ctime });
    this.mode = mode & 0o7777;
  }

  // The bigints are accessors, so that `JSON.stringify` takes a `Stat`.
  get ino(): bigint {
    return BigInt(this.#native.ino);
  }

  get atimeNs(): bigint {
    return this.#toNanoseconds(this.#native.atime, 0);
  }

  get mtimeNs(): bigint {
    return this.#toNanoseconds(this.#native.mtime, 1);
  }

  get ctimeNs(): bigint {
    return this.#toNanoseconds(this.#native.ctime, 2);
  }

  /** @internal */
  isSameFile(other: Stat): boolean {
    return this.#native.dev === other.#native.dev && this.#native.ino === other.#native.ino;
  }

  isFIFO(...rest: never[]): boolean {
    return this.#hasType(0o10000, rest);
  }

  isCharacterDevice(...rest: never[]): boolean {
    return this.#hasType(0o20000, rest);
  }

  isDirectory(...rest: never[]): boolean {
    return this.#hasType(0o40000, rest);
  }

  isBlockDevice(...rest: never[]): boolean {
    return this.#hasType(0o60000, rest);
  }

  isFile(...rest: never[]): boolean {
    return this.#hasType(0o100000, rest);
  }

  isSymbolicLink(...rest: never[]): boolean {
    return this.#hasType(0o120000, rest);
  }

  isSocket(...rest: never[]): boolean {
    return this.#hasType(0o140000, rest);
  }

  #hasType(type: number, extraArguments: never[]): boolean {
    requireNoMoreArguments(extraArguments);
    return (this.#native.mode & TYPE_MASK) === type;
  }

  #toNanoseconds(seconds: number, fractionIndex: number): bigint {
    return BigInt(seconds) * 1_000_000_000n + BigInt(this.#native.nanoseconds[fractionIndex]!);
  }
}
