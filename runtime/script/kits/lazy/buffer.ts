// `@ohos.buffer`.

import { Blob } from './blob';
import {
  createTypeError,
  encodePattern,
  findCodec,
  getCodec,
  requireArgument,
  requireBytes,
  requireInRange,
} from './bufferArguments';
import { numberMethods } from './bufferNumbers';
import { isArrayBuffer, toBytes } from './bytes';
import { createError, isAbsent } from './kitErrors';

const INVALID_SIZE = 10200009;
const READ_ONLY_PROPERTY = 10200013;
const MAX_LENGTH = 2 ** 32;
const SOURCE_TYPES = 'Buffer or ArrayBuffer, Array, Array-like';

type Pattern = string | number | Uint8Array;
type Index = number | null | undefined;

function createReadOnlyError(name: string): Error {
  return createError(READ_ONLY_PROPERTY, `${name} cannot be set for the buffer that has only a getter`);
}

class Buffer extends Uint8Array {
  /** On a device a subarray exposes only its own bytes. */
  override get buffer(): ArrayBuffer {
    const combined = super.buffer;
    return combined.byteLength === this.length
      ? combined
      : combined.slice(super.byteOffset, super.byteOffset + this.length);
  }

  override set buffer(_value: ArrayBuffer) {
    throw createReadOnlyError('buffer');
  }

  override get byteOffset(): number {
    return 0;
  }

  override set byteOffset(_value: number) {
    throw createReadOnlyError('byteOffset');
  }

  override get length(): number {
    return super.length;
  }

  override set length(_value: number) {
    throw createReadOnlyError('length');
  }

  override toString(encoding?: string, start?: Index, end?: Index): string {
    return getCodec(encoding).decode(toBytes(this).subarray(Math.max(start ?? 0, 0), Math.max(end ?? Infinity, 0)));
  }

  toJSON(): object {
    return { type: 'Buffer', data: [...this] };
  }

  equals(other: Uint8Array): boolean {
    return compareBytes(this, requireBytes('otherBuffer', other)) === 0;
  }

  compare(target: Uint8Array, targetStart?: Index, targetEnd?: Index, start?: Index, end?: Index): number {
    requireInRange('targetStart', targetStart ?? 0, 0, MAX_LENGTH);
    const targetBytes = getSlice(requireBytes('target', target), 'target', targetStart, targetEnd);
    return compareBytes(getSlice(this, 'source', start, end), targetBytes);
  }

  copy(target: Uint8Array, targetStart?: Index, start?: Index, end?: Index): number {
    const destination = getSlice(requireBytes('target', target), 'target', targetStart);
    const bytes = getSlice(this, 'source', start, end).subarray(0, destination.length);
    destination.set(bytes);
    return bytes.length;
  }

  write(text: string, ...rest: (Index | string)[]): number {
    requireArgument(typeof text === 'string', 'str', 'string', text);
    const [offset = 0, length, encoding] = splitEncoding(rest);
    const codec = getCodec(encoding);
    requireInRange('offset', offset, 0, Math.max(this.length - 1, 0));
    return from(codec.encode(text)).copy(this, offset, 0, requireInRange('length', length ?? this.length, 0));
  }

  override fill(value: Pattern, ...rest: (Index | string)[]): this {
    const [offset, end, encoding] = splitEncoding(rest);
    const pattern = encodePattern(value ?? 0, encoding);
    const region = toBytes(this).subarray(
      requireInRange('offset', offset ?? 0, 0, MAX_LENGTH),
      requireInRange('end', end ?? this.length, 0, MAX_LENGTH),
    );
    if (pattern.length === 0) return (region.fill(0), this);
    region.set(pattern.subarray(0, region.length));
    for (let filled = pattern.length; filled < region.length; filled *= 2) region.copyWithin(filled, 0, filled);
    return this;
  }

  override indexOf(value: Pattern, start?: Index, encoding?: string): number {
    const pattern = encodePattern(value, encoding);
    const firstIndex = (start ??= 0) < 0 ? Math.max(this.length + start, 0) : start;
    const [first] = pattern;
    if (first === undefined) return Math.min(firstIndex, this.length);
    let index = super.indexOf(first, firstIndex);
    while (index >= 0 && !this.#matchesAt(pattern, index)) index = super.indexOf(first, index + 1);
    return index;
  }

  override lastIndexOf(value: Pattern, start: Index = this.length, encoding?: string): number {
    const pattern = encodePattern(value, encoding);
    let index = Math.min((start ??= 0) < 0 ? this.length + start : start, this.length - pattern.length);
    while (index >= 0 && !this.#matchesAt(pattern, index)) index--;
    return Math.max(index, -1);
  }

  override includes(value: Pattern, start?: Index, encoding?: string): boolean {
    return this.indexOf(value, start, encoding) >= 0;
  }

  swap16(): this {
    return this.#reverseWords(2);
  }

  swap32(): this {
    return this.#reverseWords(4);
  }

  swap64(): this {
    return this.#reverseWords(8);
  }

  #matchesAt(pattern: Uint8Array, index: number): boolean {
    return pattern.every((byte, offset) => this[index + offset] === byte);
  }

  #reverseWords(wordSize: number): this {
    const bytes = toBytes(this);
    if (bytes.length % wordSize !== 0) {
      throw createError(INVALID_SIZE, `The buffer size must be a multiple of ${8 * wordSize}-bits`);
    }
    for (let start = 0; start < bytes.length; start += wordSize) bytes.subarray(start, start + wordSize).reverse();
    return this;
  }
}
Object.assign(Buffer.prototype, numberMethods);

/** The encoding may also take the position of either number before it. */
function splitEncoding(args: (Index | string)[]): [number | undefined, number | undefined, string | undefined] {
  const [first, second] = args.map((argument) => (typeof argument === 'number' ? argument : undefined));
  return [first, second, args.find((argument) => typeof argument === 'string')];
}

/** `name` is the prefix of the parameters, such as `targetStart`. */
function getSlice(bytes: Uint8Array, name: string, start: Index, end?: Index): Uint8Array {
  return toBytes(bytes).subarray(
    requireInRange(`${name}Start`, start ?? 0, 0),
    requireInRange(`${name}End`, end ?? bytes.length, 0),
  );
}

function compareBytes(left: Uint8Array, right: Uint8Array): number {
  const index = left.findIndex((byte, position) => byte !== right[position]);
  return Math.sign(index < 0 ? left.length - right.length : left[index]! - (right[index] ?? -1));
}

function wrapBytes({ buffer: memory, byteOffset, length }: Uint8Array): Buffer {
  return new Buffer(memory as ArrayBuffer, byteOffset, length);
}

function from(value: unknown, encodingOrOffset?: string | Index, length?: Index): Buffer {
  if (typeof value === 'string') {
    return wrapBytes(getCodec(typeof encodingOrOffset === 'string' ? encodingOrOffset : undefined).encode(value));
  }
  if (isArrayBuffer(value)) {
    const offset = requireInRange('byteOffset', Number(encodingOrOffset) || 0, 0, value.byteLength);
    const maxLength = value.byteLength - offset;
    return new Buffer(value, offset, requireInRange('length', length ?? maxLength, 0, maxLength));
  }
  // On a device a buffer shares the memory of a plain Uint8Array, and copies another buffer.
  if (value instanceof Uint8Array && !(value instanceof Buffer)) return wrapBytes(value);
  requireArgument(!isAbsent(value), 'value', `${SOURCE_TYPES}, string, object`, value);
  const object = value as { [Symbol.toPrimitive]?: (hint: string) => unknown; length?: number };
  const primitive = object[Symbol.toPrimitive]?.('string') ?? object.valueOf();
  if (!Object.is(primitive, object)) return from(primitive, encodingOrOffset, length);
  requireArgument(typeof object.length === 'number', 'value', SOURCE_TYPES, value);
  return new Buffer(object as ArrayLike<number>);
}

function concat(list: Uint8Array[], totalLength?: Index): Buffer {
  requireArgument(Array.isArray(list), 'list', 'Array', list);
  const length = list.reduce((sum, bytes) => sum + requireBytes('list', bytes).length, 0);
  const combined = new Buffer(requireInRange('totalLength', totalLength ?? length, 0, MAX_LENGTH));
  list.reduce((offset, bytes) => offset + Buffer.prototype.copy.call(bytes, combined, offset), 0);
  return combined;
}

function alloc(size: number, fill?: Pattern, encoding?: string): Buffer {
  if (typeof size !== 'number' || !(size >= 0)) {
    throw createTypeError('size', 'number and the value cannot be negative', String(size));
  }
  return isAbsent(fill) ? new Buffer(size) : new Buffer(size).fill(fill, 0, size, encoding);
}

export const buffer = {
  Blob,
  Buffer,
  from,
  concat,
  alloc,
  allocUninitialized: (size: number): Buffer => alloc(size),
  allocUninitializedFromPool: (size: number): Buffer => alloc(size),
  byteLength(value: string | ArrayBufferView | ArrayBuffer, encoding?: string): number {
    if (typeof value === 'string') return getCodec(encoding).encode(value).length;
    requireArgument(
      ArrayBuffer.isView(value) || isArrayBuffer(value),
      'string',
      'string or Buffer, ArrayBuffer',
      value,
    );
    return value.byteLength;
  },
  compare: (left: Uint8Array, right: Uint8Array): number =>
    compareBytes(requireBytes('buf1', left), requireBytes('buf2', right)),
  isBuffer: (value: unknown): boolean => value instanceof Buffer,
  isEncoding: (encoding: string): boolean => findCodec(encoding) !== undefined,
  transcode(source: Uint8Array, fromEncoding: string, toEncoding: string): Buffer {
    const bytes = toBytes(requireBytes('source', source));
    const text = getCodec(fromEncoding, 'fromEnc').decode(bytes);
    return wrapBytes(getCodec(toEncoding, 'toEnc').encode(text));
  },
};
