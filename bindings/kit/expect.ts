// Checks of JavaScript types, which throw 401 synchronously. The library checks ranges.

import { BusinessError } from './bridge';

const MAX_UINT32 = 0xffffffff;

export function expect(condition: unknown, detail: string): asserts condition {
  if (!condition) throw new BusinessError(401, detail);
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function string(value: unknown, name: string): string {
  expect(typeof value === 'string', `${name} must be a string`);
  return value;
}

export function text(value: unknown, name: string): string {
  expect(value !== undefined && value !== null && value !== '', `${name} is required`);
  return string(value, name);
}

export function boolean(value: unknown, name: string): boolean {
  expect(typeof value === 'boolean', `${name} must be a boolean`);
  return value;
}

/** Truncates `value`, and clamps it to the safe integers, which JSON encodes without an exponent. */
export function integer(value: unknown, name: string): number {
  expect(typeof value === 'number' && !Number.isNaN(value), `${name} must be a number`);
  return Math.max(Number.MIN_SAFE_INTEGER, Math.min(Number.MAX_SAFE_INTEGER, Math.trunc(value)));
}

/** A timeout in seconds. 0 disables the timeout, so a fraction below 1 becomes 1. */
export function seconds(value: unknown, name: string): number {
  return integer(value, name) || Math.sign(value as number);
}

/** For a value that the library decodes as `u32`. */
export function uint32(value: unknown, name: string): number {
  const number = integer(value, name);
  expect(number >= 0 && number <= MAX_UINT32, `${name} is ${number}; it must be from 0 to ${MAX_UINT32}`);
  return number;
}

export function stringArray(value: unknown, name: string): string[] {
  expect(Array.isArray(value), `${name} must be an array`);
  return Array.from(value, (item, index) => string(item, `${name}[${index}]`));
}

export function object(value: unknown, name: string): Record<string, unknown> {
  expect(isObject(value), `${name} must be an object`);
  return value;
}

export function optional<T>(check: (value: unknown, name: string) => T, value: unknown, name: string): T | undefined {
  return value === undefined || value === null ? undefined : check(value, name);
}

/** Option names that are equal after this differ only in letter case, underscores or hyphens. */
export function normalizeName(name: string): string {
  return name.replaceAll(/[_-]/g, '').toLowerCase();
}

function findMisspelledName(key: string, names: readonly string[]): string | undefined {
  if (names.includes(key)) return undefined;
  const normalizedKey = normalizeName(key);
  return names.find((name) => normalizeName(name) === normalizedKey);
}

/** Rejects a key of `options` that is a misspelling of one of `names`. Other keys are ignored, as on OpenHarmony. */
export function optionNames(options: object, name: string, names: readonly string[]): void {
  for (const key in options) {
    const expected = findMisspelledName(key, names);
    if (expected && (Reflect.get(options, key) ?? null) !== null)
      throw new BusinessError(401, `${name} has no key ${key}; use ${expected}`);
  }
}

/** Rejects a misspelled method where the correct one is absent. A class may have a helper such as `_onData`. */
export function methodNames(callback: object, name: string, names: readonly string[]): void {
  const absentNames = names.filter((method) => !(method in callback));
  for (let owner = callback; owner && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const key of Object.getOwnPropertyNames(owner)) {
      const expected = findMisspelledName(key, absentNames);
      if (expected) throw new BusinessError(401, `${name} has no method ${key}; use ${expected}`);
    }
  }
}

export function methods(value: unknown, name: string, ...required: string[]): void {
  const owner = object(value, name);
  for (const method of required) expect(typeof owner[method] === 'function', `${name}.${method} must be a function`);
}
