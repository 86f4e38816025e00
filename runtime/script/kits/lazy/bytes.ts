// Conversions between the forms in which the kits take bytes.

import * as check from '../../../../bindings/kit/expect';
import { system } from '../system';

export function isArrayBuffer(value: unknown): value is ArrayBuffer {
  return value instanceof ArrayBuffer || value instanceof SharedArrayBuffer;
}

/** Shares the memory of a buffer or a view, and encodes a string as UTF-8. */
export function toBytes(data: unknown): Uint8Array {
  // `Buffer` overrides `buffer` and `byteOffset`.
  const getIntrinsic = <Key extends keyof Uint8Array>(key: Key): Uint8Array[Key] =>
    Reflect.get(Uint8Array.prototype, key, data) as Uint8Array[Key];
  if (data instanceof Uint8Array)
    return new Uint8Array(getIntrinsic('buffer'), getIntrinsic('byteOffset'), getIntrinsic('length'));
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return isArrayBuffer(data) ? new Uint8Array(data) : system.encodeUtf8(check.string(data, 'the data'));
}

export function concatBytes(chunks: Uint8Array[]): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  chunks.reduce((offset, chunk) => (bytes.set(chunk, offset), offset + chunk.length), 0);
  return bytes;
}

export function decodeUtf8(bytes: Uint8Array): string {
  return system.decodeText(bytes, 'utf-8', true)[0];
}

/** The low bits of each UTF-16 code unit, as many as an element of `ArrayType` has. */
export function toCodeUnits(text: string, ArrayType: typeof Uint8Array | typeof Uint16Array): Uint8Array {
  const units = new ArrayType(text.length);
  for (let index = 0; index < text.length; index++) units[index] = text.charCodeAt(index);
  return new Uint8Array(units.buffer);
}
