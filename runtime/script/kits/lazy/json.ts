// `@ohos.util.json`.

import { INVALID_PARAMETER, createError, isAbsent, requireString, requireType } from './kitErrors';

const BigIntMode = { DEFAULT: 0, PARSE_AS_BIGINT: 1, ALWAYS_PARSE_AS_BIGINT: 2 };
type Reviver = (this: unknown, key: string, value: unknown) => unknown;

function parseJson(text: string, reviver?: Reviver | null, options?: { bigIntMode?: number }): unknown {
  const mode = options?.bigIntMode;
  if (!mode) return JSON.parse(text, reviver ?? undefined);
  function reviveValue(this: unknown, key: string, value: unknown, context?: { source?: string }): unknown {
    const isBig =
      typeof value === 'number' && (mode === BigIntMode.ALWAYS_PARSE_AS_BIGINT || !Number.isSafeInteger(value));
    const exact = isBig && /^-?\d+$/.test(context?.source ?? '') ? BigInt(context?.source ?? '') : value;
    return reviver ? reviver.call(this, key, exact) : exact;
  }
  return JSON.parse(text, reviveValue);
}

/** Writes a BigInt as its digits. A replacer is slow, so one is added only after a first attempt has failed. */
function stringifyJson(value: unknown, replacer?: Reviver | string[] | null, space?: string | number): string {
  const { rawJSON } = JSON as unknown as { rawJSON(text: string): object };
  function replaceValue(this: unknown, key: string, original: unknown): unknown {
    if (Array.isArray(replacer) && key !== '' && !Array.isArray(this) && !replacer.includes(key)) return undefined;
    const result = typeof replacer === 'function' ? replacer.call(this, key, original) : original;
    return typeof result === 'bigint' ? rawJSON(String(result)) : result;
  }
  try {
    return JSON.stringify(value, typeof replacer === 'function' ? replaceValue : (replacer as never), space);
  } catch (error) {
    // A circular reference is a TypeError too, and the second attempt throws it again.
    if (!(error instanceof TypeError)) throw error;
    return JSON.stringify(value, replaceValue, space);
  }
}

/** A device reports invalid text and circular references as 401. */
function convertErrors<T>(operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof TypeError)) throw error;
    throw createError(INVALID_PARAMETER, `Parameter error. ${error.message}`);
  }
}

function requireProperty(owner: object, key: string): void {
  requireType(typeof owner === 'object' && owner !== null, owner, 'object');
  requireType(!Array.isArray(owner), owner, 'json object');
  requireType(typeof key === 'string' && key !== '', key, 'string and not empty');
}

export const json = {
  BigIntMode,
  parse(text: string, reviver?: Reviver | null, options?: { bigIntMode?: number }): unknown {
    requireString(text);
    requireType(isAbsent(reviver) || typeof reviver === 'function', reviver, 'a method');
    return convertErrors(() => parseJson(text, reviver, options));
  },
  stringify(value: unknown, replacer?: Reviver | string[] | null, space?: string | number): string {
    requireType(!replacer || typeof replacer === 'function' || Array.isArray(replacer), replacer, 'a method or array');
    return convertErrors(() => stringifyJson(value, replacer, space));
  },
  has(owner: object, key: string): boolean {
    requireProperty(owner, key);
    return Object.hasOwn(owner, key);
  },
  remove(owner: object, key: string): void {
    requireProperty(owner, key);
    Reflect.deleteProperty(owner, key);
  },
};
