// The checks of `fileIo`'s arguments. Even an asynchronous function throws these errors synchronously.

import * as check from '../../../../bindings/kit/expect';
import type { CallConvention } from '../callbacks';
import { isArrayBuffer, toBytes, toCodeUnits } from './bytes';
import { INVALID_ARGUMENT, createFileError, toPath } from './fileOperations';
import { INVALID_PARAMETER, hasErrorCode, isAbsent } from './kitErrors';

export interface TransferOptions {
  offset?: number;
  length?: number;
  encoding?: string;
}

const argumentErrors = new WeakSet<object>();

export const FILE_CONVENTION: CallConvention = {
  isThrown: (error) => argumentErrors.has(error as object) || hasErrorCode(error, INVALID_PARAMETER),
  noError: null,
};

export function requireArgument(isValid: unknown, cause: string): asserts isValid {
  if (isValid) return;
  const error = createFileError(INVALID_ARGUMENT, cause);
  argumentErrors.add(error);
  throw error;
}

export function requireNoMoreArguments(extraArguments: unknown[]): void {
  requireArgument(extraArguments.length === 0, 'there are too many arguments');
}

export function requireText(value: unknown, name: string): string {
  requireArgument(typeof value === 'string', `${name} must be a string`);
  return value;
}

export function requirePath(pathOrUri: unknown): string {
  return toPath(requireText(pathOrUri, 'path'));
}

/** Truncates `value`. */
export function requireNonNegative(value: unknown, name: string): number {
  requireArgument(typeof value === 'number' && value >= 0, `${name} must be a number that is not negative`);
  return Math.min(Math.trunc(value), Number.MAX_SAFE_INTEGER);
}

export function requireOptional(value: unknown, name: string): number | undefined {
  return isAbsent(value) ? undefined : requireNonNegative(value, name);
}

export function requirePathOrDescriptor(target: unknown): string | number {
  return typeof target === 'number' ? requireNonNegative(target, 'fd') : requirePath(target);
}

/** For an enumeration from 0, its default, to `maxMode`. */
export function requireMode(mode: unknown, maxMode: number): number {
  const value = requireOptional(mode, 'mode') ?? 0;
  requireArgument(value <= maxMode, `mode must be at most ${maxMode}`);
  return value;
}

export function requireOptions<T extends object>(options: T | null | undefined, names: string[]): Partial<T> {
  requireArgument(typeof (options ?? {}) === 'object', 'options must be an object');
  check.optionNames(options ?? {}, 'options', names);
  return options ?? {};
}

export function requireTransferOptions(options?: TransferOptions): TransferOptions {
  const { offset, length, encoding } = requireOptions(options, ['offset', 'length', 'encoding']);
  return { offset: requireOptional(offset, 'offset'), length: requireOptional(length, 'length'), encoding };
}

export function requireUtf8(encoding?: string): void {
  requireArgument(/^utf-?8$/i.test(encoding ?? 'utf-8'), `encoding is ${encoding}; it must be utf-8`);
}

/** The part of `buffer` to read into or to write, and the offset in the file. */
export function getTransferRange(buffer: unknown, options?: TransferOptions): [Uint8Array, number | undefined] {
  requireArgument(isArrayBuffer(buffer) || ArrayBuffer.isView(buffer), 'buffer must be an ArrayBuffer');
  const [bytes, { offset, length }] = [toBytes(buffer), requireTransferOptions(options)];
  requireArgument((length ?? 0) <= bytes.length, `length is ${length}, but the buffer has ${bytes.length} bytes`);
  return [bytes.subarray(0, length), offset];
}

export function getWriteRange(data: unknown, options?: TransferOptions): [Uint8Array, number | undefined] {
  if (typeof data !== 'string') return getTransferRange(data, options);
  if (options?.encoding === 'utf-16') return getTransferRange(toCodeUnits(data, Uint16Array), options);
  requireUtf8(options?.encoding);
  return getTransferRange(toBytes(data), options);
}
