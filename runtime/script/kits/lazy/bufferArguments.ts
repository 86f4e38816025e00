// The encodings of `@ohos.buffer`, and the checks of its arguments.

import { system } from '../system';
import { decodeUtf8, toBytes, toCodeUnits } from './bytes';
import { INVALID_PARAMETER, OUT_OF_RANGE, createError, isAbsent } from './kitErrors';

/** Below the engine's limit on the number of arguments. */
const UNITS_PER_CALL = 8192;

export function createTypeError(name: string, expectedType: string, received: string): Error {
  const message = `Parameter error. The type of "${name}" must be ${expectedType}. Received value is: ${received}`;
  return createError(INVALID_PARAMETER, message);
}

export function requireArgument(isValid: boolean, name: string, expectedType: string, value: unknown): void {
  if (isValid) return;
  const type = value instanceof Object ? value.constructor.name : typeof value;
  throw createTypeError(name, expectedType, isAbsent(value) ? String(value) : type);
}

export function requireBytes(name: string, value: Uint8Array): Uint8Array {
  requireArgument(value instanceof Uint8Array, name, 'Buffer or Uint8Array', value);
  return value;
}

/** `value` must have the type of `min`. */
export function requireInRange<T extends number | bigint>(name: string, value: T, min: T, max?: T): T {
  requireArgument(typeof value === typeof min, name, typeof min, value);
  if (value >= min && (max === undefined || value <= max)) return value;
  const range = `It must be >= ${min}${max === undefined ? '' : ` and <= ${max}`}`;
  throw createError(OUT_OF_RANGE, `The value of "${name}" is out of range. ${range}. Received value is: ${value}`);
}

interface Codec {
  encode(text: string): Uint8Array;
  decode(bytes: Uint8Array): string;
}

function fromCodeUnits(units: Uint8Array | Uint16Array): string {
  let text = '';
  for (let start = 0; start < units.length; start += UNITS_PER_CALL) {
    text += Reflect.apply(String.fromCharCode, undefined, units.subarray(start, start + UNITS_PER_CALL));
  }
  return text;
}

/** Takes either alphabet, and skips all other characters. */
function fromBase64(text: string): Uint8Array {
  const digits = text
    .replaceAll('-', '+')
    .replaceAll('_', '/')
    .replace(/[^\w+/]/g, '');
  return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
}

const latin1: Codec = { encode: (text) => toCodeUnits(text, Uint8Array), decode: fromCodeUnits };
const utf16le: Codec = {
  encode: (text) => toCodeUnits(text, Uint16Array),
  decode: (bytes) => fromCodeUnits(new Uint16Array(bytes.slice(0, bytes.length & ~1).buffer)),
};
const CODECS = new Map<string, Codec>([
  ['utf8', { encode: system.encodeUtf8, decode: decodeUtf8 }],
  ['base64', { encode: fromBase64, decode: (bytes) => bytes.toBase64() }],
  [
    'base64url',
    { encode: fromBase64, decode: (bytes) => bytes.toBase64({ alphabet: 'base64url', omitPadding: true }) },
  ],
  ['hex', { encode: fromHex, decode: (bytes) => bytes.toHex() }],
  ['ascii', { ...latin1, decode: (bytes) => fromCodeUnits(bytes.map((byte) => byte & 0x7f)) }],
  ['latin1', latin1],
  ['binary', latin1],
  ['utf16le', utf16le],
  ['ucs2', utf16le],
]);

/** Stops at the first character that is not a digit. */
function fromHex(text: string): Uint8Array {
  return Uint8Array.fromHex(text.slice(0, text.search(/[^\da-f]|$/i) & ~1));
}

export function findCodec(encoding: unknown): Codec | undefined {
  return typeof encoding === 'string' ? CODECS.get(encoding.toLowerCase().replace('-', '')) : undefined;
}

export function getCodec(encoding?: string | null, name = 'encoding'): Codec {
  const codec = findCodec(encoding ?? 'utf8');
  if (codec) return codec;
  requireArgument(typeof encoding === 'string', name, 'string', encoding);
  const message = `The type of "${name}" must be BufferEncoding. the encoding ${encoding} is unknown`;
  throw createError(INVALID_PARAMETER, `Parameter error. ${message}`);
}

/** The bytes to search for, or to fill with. */
export function encodePattern(value: string | number | Uint8Array, encoding?: string): Uint8Array {
  if (typeof value === 'string') return getCodec(encoding).encode(value);
  if (typeof value === 'number') return Uint8Array.of(value);
  requireArgument(value instanceof Uint8Array, 'value', 'string or number, Buffer, Uint8Array', value);
  return toBytes(value);
}
