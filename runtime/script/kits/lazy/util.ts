// `@ohos.util`: its small functions, and the classes from their own files.

import { system } from '../system';
import { Aspect } from './aspect';
import { Base64Helper, Type } from './base64';
import {
  INVALID_PARAMETER,
  INVALID_SYNTAX,
  createError,
  isAbsent,
  requireFunction,
  requireNumber,
  requireType,
} from './kitErrors';
import { LRUCache, LruBuffer } from './lruCache';
import { RationalNumber } from './rationalNumber';
import { ScopeHelper } from './scope';
import { StringDecoder, TextDecoder, TextEncoder } from './textCodec';
import { TypeChecks } from './typeChecks';
import { format } from './utilFormat';

type Callback = (error: unknown, value?: unknown) => void;

/** Version 4, variant 1. */
function generateRandomBinaryUUID(entropyCache?: boolean): Uint8Array {
  requireType(isAbsent(entropyCache) || typeof entropyCache === 'boolean', entropyCache, 'boolean');
  return system
    .generateRandomBytes()
    .map((byte, index) => (index === 6 ? (byte & 0x0f) | 0x40 : index === 8 ? (byte & 0x3f) | 0x80 : byte));
}

function generateRandomUUID(entropyCache?: boolean): string {
  return generateRandomBinaryUUID(entropyCache)
    .toHex()
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

function parseUUID(uuid: string): Uint8Array {
  if (!/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(uuid)) {
    throw createError(INVALID_SYNTAX, `Syntax Error.Invalid ${uuid} string`);
  }
  return Uint8Array.fromHex(uuid.replaceAll('-', ''));
}

/** `errno` is negative, as in libuv. */
function errnoToString(errno: number): string {
  const text = requireNumber(errno) < 0 ? system.describeErrno(-errno).replace(/ \(os .*/, '') : 'Unknown error';
  return text.startsWith('Unknown error') ? `Unknown system error ${errno}` : text[0]!.toLowerCase() + text.slice(1);
}

function promisify(original: Function): (...args: unknown[]) => Promise<unknown> {
  requireFunction(original);
  return function (this: unknown, ...args) {
    return new Promise((resolve, reject) => {
      original.call(this, ...args, (error: unknown, value: unknown) => (error ? reject(error) : resolve(value)));
    });
  };
}

function callbackWrapper(original: (...args: unknown[]) => Promise<unknown>): (...args: unknown[]) => void {
  requireFunction(original);
  return function (this: unknown, ...args) {
    const callback = args.pop() as Callback;
    if (typeof callback !== 'function') {
      throw createError(INVALID_PARAMETER, 'maybe is not function', 'the last argument must be a callback');
    }
    original.apply(this, args).then((value) => callback(null, value), callback);
  };
}

const hashes = new WeakMap<object, number>();

/** A random positive number, which stays the same for `value`. */
function getHash(value: object): number {
  requireType(value instanceof Object, 'Parameter', 'object.');
  return hashes.getOrInsertComputed(value, () => 1 + Math.floor(Math.random() * (2 ** 31 - 1)));
}

export const util = {
  Aspect,
  Base64Helper,
  LRUCache,
  RationalNumber,
  ScopeHelper,
  StringDecoder,
  TextDecoder,
  TextEncoder,
  Type,
  types: TypeChecks,
  callbackWrapper,
  errnoToString,
  format,
  generateRandomBinaryUUID,
  generateRandomUUID,
  getHash,
  parseUUID,
  promisify,
  // The deprecated names.
  Base64: Base64Helper,
  LruBuffer,
  Scope: ScopeHelper,
  getErrorString: errnoToString,
  printf: format,
  promiseWrapper: promisify,
  randomBinaryUUID: generateRandomBinaryUUID,
  randomUUID: generateRandomUUID,
};
