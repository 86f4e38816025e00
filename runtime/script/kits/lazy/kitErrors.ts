// Errors whose `message` is exactly a device's, because apps and their tests compare it.

import { BusinessError } from '../../../../bindings/kit/bridge';
import type { CallConvention } from '../callbacks';

export const INVALID_PARAMETER = 401;
export const OUT_OF_RANGE = 10200001;
export const INVALID_SYNTAX = 10200002;

/** `cause` says what a device's message leaves out. Logs and failed calls show it. */
export function createError(code: number, message: string, cause?: string): BusinessError {
  return Object.assign(new BusinessError(code), { message }, cause !== undefined && { cause });
}

/** In the wording of `util`, `url` and `JSON`, which name the value rather than the parameter. */
export function requireType(isValid: unknown, value: unknown, expectedType: string): asserts isValid {
  if (isValid) return;
  throw createError(INVALID_PARAMETER, `Parameter error. The type of ${String(value)} must be ${expectedType}`);
}

export function requireString(value: unknown): string {
  requireType(typeof value === 'string', value, 'string');
  return value;
}

export function requireNumber(value: unknown): number {
  requireType(typeof value === 'number', value, 'number');
  return value;
}

export function requireFunction<T>(value: T): T {
  requireType(typeof value === 'function', value, 'function');
  return value;
}

export function isAbsent(value: unknown): value is null | undefined {
  return value === undefined || value === null;
}

export function hasErrorCode(error: unknown, code: number): boolean {
  return error instanceof BusinessError && error.code === code;
}

/** For `preferences` and `relationalStore`. */
export const DATA_CONVENTION: CallConvention = {
  isThrown: (error) => hasErrorCode(error, INVALID_PARAMETER),
  noError: undefined,
};
