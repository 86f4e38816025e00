// Bytes cross the bridge in Base64. The runtime's codec decides their class, which is `Buffer` in Node.

import * as check from './expect';

export interface Base64Codec {
  toBase64(bytes: Uint8Array): string;
  fromBase64(text: string): Uint8Array | undefined;
}

let codec: Base64Codec;

export function setBase64Codec(runtimeCodec: Base64Codec): void {
  codec = runtimeCodec;
}

export function encodeBytes(value: unknown, name: string): string {
  check.expect(ArrayBuffer.isView(value), `${name} must be a string, a Buffer or a typed array`);
  return codec.toBase64(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
}

export function decodeBytes(base64: string): Uint8Array {
  return codec.fromBase64(base64) as Uint8Array;
}
