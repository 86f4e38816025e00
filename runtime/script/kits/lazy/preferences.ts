// `@ohos.data.preferences`. Each store is one JSON file, and `flush` returns once that is on disk.

import { BusinessError } from '../../../../bindings/kit/bridge';
import type { Context } from '../../../../bindings/kit/context';
import * as check from '../../../../bindings/kit/expect';
import { addAsyncForms } from '../callbacks';
import { system } from '../system';
import { DATA_CONVENTION } from './kitErrors';
import { PreferencesFile, type StoredValue } from './preferencesFile';

const MAX_KEY_LENGTH = 1024;
const MAX_VALUE_LENGTH = 16 << 20;

/** `XML` stands for the default: one file, which `flush` writes. */
const StorageType = { XML: 0, GSKV: 1 };
const EVENT_TYPES = ['change', 'multiProcessChange', 'dataChange'];

type NameOrOptions = string | { name: string; storageType?: number };

interface Observer {
  type: string;
  callback: (change: unknown) => void;
  /** The keys that a `dataChange` observer receives. */
  keys?: Set<string>;
}

function requireStorageType(type: number): number {
  check.expect(Object.values(StorageType).includes(type), 'storageType must be a StorageType');
  return type;
}

function requireEventType(type: string): void {
  check.expect(EVENT_TYPES.includes(type), `type must be one of ${EVENT_TYPES.join(', ')}`);
  if (type === 'multiProcessChange') throw new BusinessError(801, 'preferences has no "multiProcessChange" event here');
}

function serializeValue(value: unknown): StoredValue {
  check.expect(value !== undefined && typeof value !== 'function', `a value of type ${typeof value} cannot be stored`);
  if (value instanceof Uint8Array) return ['bytes', system.toBase64(value)];
  check.expect(!(value instanceof ArrayBuffer || ArrayBuffer.isView(value)), 'bytes must be a Uint8Array');
  if (typeof value === 'number') return ['number', String(value)];
  if (typeof value === 'bigint') return ['bigint', String(value)];
  // PersistentStorage accepts these too.
  if (value instanceof Map) return ['map', JSON.stringify([...value])];
  if (value instanceof Set) return ['set', JSON.stringify([...value])];
  if (value instanceof Date) return ['date', String(value.getTime())];
  return ['json', JSON.stringify(value)];
}

export function encodeValue(value: unknown): StoredValue {
  const stored = serializeValue(value);
  check.expect(stored[1].length <= MAX_VALUE_LENGTH, `the value is over ${MAX_VALUE_LENGTH} characters`);
  return stored;
}

export function decodeValue([kind, text]: StoredValue): unknown {
  if (kind === 'map') return new Map(JSON.parse(text));
  if (kind === 'set') return new Set(JSON.parse(text));
  if (kind === 'date') return new Date(Number(text));
  return { json: JSON.parse, number: Number, bigint: BigInt, bytes: system.fromBase64 }[kind](text);
}

function checkKey(key: string): string {
  check.expect(check.text(key, 'key').length <= MAX_KEY_LENGTH, `the key is over ${MAX_KEY_LENGTH} characters`);
  return key;
}

class Preferences {
  readonly #file: PreferencesFile;
  #observers: Observer[] = [];

  constructor(file: PreferencesFile) {
    this.#file = file;
  }

  getSync(key: string, defaultValue?: unknown): unknown {
    const stored = this.#file.getValue(checkKey(key));
    return (stored && decodeValue(stored)) ?? defaultValue;
  }

  getAllSync(): object {
    return Object.fromEntries([...this.#file.getAllValues()].map(([key, stored]) => [key, decodeValue(stored)]));
  }

  hasSync(key: string): boolean {
    return this.#file.getValue(checkKey(key)) !== undefined;
  }

  putSync(key: string, value: unknown): void {
    check.expect(value !== null, 'null cannot be stored');
    this.#file.setValue(checkKey(key), encodeValue(value));
  }

  deleteSync(key: string): void {
    if (this.hasSync(key)) this.#file.setValue(key, null);
  }

  clearSync(): void {
    for (const key of this.#file.getAllValues().keys()) this.#file.setValue(key, null);
  }

  flushSync(): void {
    const changedKeys = this.#file.flush();
    for (const { callback, keys } of this.#observers) {
      const observedKeys = changedKeys.filter((key) => keys?.has(key) ?? true);
      if (!keys) observedKeys.forEach((key) => callback(key));
      else if (observedKeys.length > 0)
        callback(Object.fromEntries(observedKeys.map((key) => [key, this.getSync(key, null)])));
    }
  }

  /** For `dataChange`, the keys come before the callback. */
  on(type: string, ...args: unknown[]): void {
    requireEventType(type);
    const keys = type === 'dataChange' ? check.stringArray(args.shift(), 'keys') : undefined;
    const callback = args[0] as Observer['callback'];
    check.expect(typeof callback === 'function', 'callback must be a function');
    const existing = this.#observers.find((observer) => observer.type === type && observer.callback === callback);
    if (existing) keys?.forEach((key) => existing.keys?.add(key));
    else this.#observers = [...this.#observers, { type, callback, keys: keys && new Set(keys) }];
  }

  /** For `dataChange`, an empty array of keys means all of them. */
  off(type: string, ...args: unknown[]): void {
    requireEventType(type);
    const keys = type === 'dataChange' ? check.stringArray(args.shift(), 'keys') : [];
    this.#observers = this.#observers.filter((observer) => {
      if (observer.type !== type || (args[0] && observer.callback !== args[0])) return true;
      for (const key of keys) observer.keys?.delete(key);
      return keys.length > 0 && observer.keys?.size;
    });
  }
}
addAsyncForms(Preferences.prototype, DATA_CONVENTION);

interface CacheEntry {
  path: string;
  file: PreferencesFile;
  store: Preferences;
}

const cache = new Map<string, CacheEntry>();

function getCacheEntry(context: Context, nameOrOptions: NameOrOptions): CacheEntry {
  const name = check.text(check.isObject(nameOrOptions) ? nameOrOptions['name'] : nameOrOptions, 'name');
  check.expect(typeof context?.preferencesDir === 'string', "context must be an ability's context");
  check.expect(!name.includes('/'), 'name must not contain a slash');
  if (
    typeof nameOrOptions === 'object' &&
    requireStorageType(nameOrOptions.storageType ?? StorageType.XML) === StorageType.GSKV
  ) {
    throw new BusinessError(801, 'preferences has no GSKV storage here');
  }
  const path = `${context.preferencesDir}/${name}`;
  let entry = cache.get(path);
  if (!entry) {
    const file = new PreferencesFile(context.preferencesDir, name);
    cache.set(path, (entry = { path, file, store: new Preferences(file) }));
  }
  return entry;
}

export function openPreferencesFile(context: Context, name: string): PreferencesFile {
  return getCacheEntry(context, name).file;
}

export const preferences = {
  StorageType,
  MAX_KEY_LENGTH,
  MAX_VALUE_LENGTH,
  getPreferencesSync(context: Context, name: NameOrOptions): Preferences {
    const { file, store } = getCacheEntry(context, name);
    file.synchronize();
    return store;
  },
  removePreferencesFromCacheSync(context: Context, name: NameOrOptions): void {
    const { path, file } = getCacheEntry(context, name);
    cache.delete(path);
    file.detach();
  },
  deletePreferencesSync(context: Context, name: NameOrOptions): void {
    const { path, file } = getCacheEntry(context, name);
    cache.delete(path);
    file.deleteFiles();
  },
  isStorageTypeSupported: (type: number): boolean => requireStorageType(type) === StorageType.XML,
};
addAsyncForms(preferences, DATA_CONVENTION);
