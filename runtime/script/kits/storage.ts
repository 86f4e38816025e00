// The globals `AppStorage` and `PersistentStorage`, without the ArkUI components that would observe them.

import { getContext } from '../../../bindings/kit/context';
import { createStore } from './keyValueStore';
import { loadLazyKit } from './lazyKits';
import type { PreferencesFile, StoredValue } from './lazy/preferencesFile';
import { writeLogLine } from './log';

/** A scan that took `t` delays the next one by `t` times this factor. */
const SCAN_BACKOFF_FACTOR = 20;
const MAX_SCAN_DELAY_MS = 1000;

let nextScanAt = 0;
/** Other processes can write when this turn ends, so a change to an object that it has read must be saved first. */
let wasObjectRead = false;
/** For each persisted key, the value that this process last loaded or saved. */
const savedValues = new Map<string, StoredValue | undefined>();

const isSameValue = (left?: StoredValue, right?: StoredValue): boolean =>
  left?.[0] === right?.[0] && left?.[1] === right?.[1];

function openFile(): PreferencesFile {
  return loadLazyKit('preferences').openPreferencesFile(getContext(), 'persistent_storage');
}

function encodeValue(value: unknown): StoredValue | undefined {
  return value === undefined ? undefined : loadLazyKit('preferences').encodeValue(value);
}

function saveValue(key: string, stored: StoredValue | undefined): void {
  openFile().flush([[key, stored ?? null]]);
  savedValues.set(key, stored);
}

/** Reads and writes persisted keys through to the file, which the app's processes share. */
class AppStorageEntries extends Map<string, unknown> {
  override get(key: string): unknown {
    if (!savedValues.has(key) || !this.has(key)) return super.get(key);
    const stored = openFile().getValue(key);
    if (!isSameValue(stored, savedValues.get(key))) this.loadValue(key, stored);
    const value = super.get(key);
    wasObjectRead ||= value instanceof Object;
    return value;
  }

  override set(key: string, value: unknown): this {
    if (savedValues.has(key)) saveValue(key, encodeValue(value));
    return super.set(key, value);
  }

  loadValue(key: string, stored: StoredValue | undefined): void {
    super.set(key, stored && loadLazyKit('preferences').decodeValue(stored));
    savedValues.set(key, stored);
  }

  saveIfMutated(key: string): void {
    const value = super.get(key);
    if (!(value instanceof Object)) return;
    const stored = encodeValue(value);
    if (!isSameValue(stored, savedValues.get(key))) saveValue(key, stored);
  }
}

const entries = new AppStorageEntries();

/** Saves the persisted objects that were mutated in place, as a device does. Throws if one cannot be saved. */
export function saveChangedObjects(): void {
  if (savedValues.size === 0) return;
  const startedAt = performance.now();
  const errors: string[] = [];
  for (const key of savedValues.keys()) {
    try {
      entries.saveIfMutated(key);
    } catch (error) {
      errors.push(`PersistentStorage cannot save ${key}: ${(error as Error).message}`);
    }
  }
  wasObjectRead = false;
  nextScanAt = startedAt + Math.min(SCAN_BACKOFF_FACTOR * (performance.now() - startedAt), MAX_SCAN_DELAY_MS);
  if (errors.length > 0) throw new Error(errors.join('\n'));
}

/** Like `saveChangedObjects`, but logs errors. If the last scan was too recent, returns the time until the next. */
export function saveChangedObjectsIfDue(isForced = false): number | undefined {
  if (savedValues.size === 0) return undefined;
  const delayMs = nextScanAt - performance.now();
  if (delayMs > 0 && !isForced && !wasObjectRead) return delayMs;
  try {
    saveChangedObjects();
  } catch (error) {
    writeLogLine(true, (error as Error).message);
  }
  return undefined;
}

/** The methods' deprecated names start with a capital letter. */
function addDeprecatedNames<T extends object>(members: T): T {
  const capitalized = Object.entries(members).map(([name, member]) => [
    name.replace(/^./, (first) => first.toUpperCase()),
    member,
  ]);
  return { ...Object.fromEntries(capitalized), ...members };
}

export const AppStorage = addDeprecatedNames(createStore(entries));

function persistProp(key: string, defaultValue: unknown): void {
  if (savedValues.has(key) && entries.has(key)) return;
  const stored = openFile().getValue(key);
  if (stored) return entries.loadValue(key, stored);
  const value = entries.has(key) ? entries.get(key) : defaultValue;
  saveValue(key, encodeValue(value));
  Map.prototype.set.call(entries, key, value);
}

export const PersistentStorage = addDeprecatedNames({
  persistProp,
  persistProps: (props: { key: string; defaultValue: unknown }[]): void =>
    props.forEach(({ key, defaultValue }) => persistProp(key, defaultValue)),
  keys: (): string[] => [...savedValues.keys()],
  deleteProp(key: string): void {
    saveValue(key, undefined);
    savedValues.delete(key);
  },
});
