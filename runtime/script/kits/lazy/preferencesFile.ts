// The files behind `preferences` and `PersistentStorage`.
//
// An app's skills and agents run in separate processes, which must behave like one. A process locks the directory
// at its first access in a turn and unlocks it when the turn ends, so each turn is atomic, as on a single thread.
// Changes that are not flushed by then go to `NAME.json.unflushed`, where the other processes read them.

import { BusinessError } from '../../../../bindings/kit/bridge';
import { OpenMode, openFile, removeFileIfExists, runFileOperation } from './fileOperations';
import { system } from '../system';
import { deferToTurnEnd } from '../tasks';
import { decodeUtf8 } from './bytes';

const INNER_ERROR = 15500000;
const UNFLUSHED_SUFFIX = '.unflushed';

/** Serialized, so that a later mutation of the caller's object does not change the store. */
export type StoredValue = [kind: 'json' | 'number' | 'bigint' | 'bytes' | 'map' | 'set' | 'date', text: string];
/** `null` deletes the key. */
type Change = [key: string, value: StoredValue | null];

function readEntries<Value>(path: string): Map<string, Value> {
  try {
    const bytes = runFileOperation<Uint8Array | null>({ readIfExists: path });
    return new Map(bytes ? (JSON.parse(decodeUtf8(bytes)) as [string, Value][]) : []);
  } catch (error) {
    // Starting with an empty store would overwrite the file at the next flush.
    throw new BusinessError(INNER_ERROR, `Inner error. ${path} cannot be read: ${(error as Error).message}`);
  }
}

function writeEntries(path: string, entries: Map<string, unknown>, durable: boolean): void {
  try {
    runFileOperation({ replace: { path, durable } }, system.encodeUtf8(JSON.stringify([...entries])));
  } catch (error) {
    // The app has never seen this path, so the message must name it.
    throw error instanceof BusinessError ? new BusinessError(error.code, `${error.message}: ${path}`) : error;
  }
}

function applyChanges(values: Map<string, StoredValue>, changes: Iterable<Change>): Map<string, StoredValue> {
  for (const [key, value] of changes) {
    if (value) values.set(key, value);
    else values.delete(key);
  }
  return values;
}

class PreferencesDirectory {
  readonly #path: string;
  /** The size of this empty, sparse file counts the writes to the directory; that works on a full disk too. */
  #versionFd: number | undefined;
  #version = -1;
  #isLocked = false;
  /** Increases whenever another process has written. */
  generation = 0;

  constructor(path: string) {
    this.#path = path;
  }

  lockForTurn(): void {
    if (this.#isLocked) return;
    const lockFd = runFileOperation<number>({ lock: this.#path });
    this.#isLocked = true;
    deferToTurnEnd(() => {
      this.#isLocked = false;
      runFileOperation({ close: lockFd });
    });
    if (this.#versionFd === undefined && this.isOnlyProcess()) this.#removeStaleChanges();
    const { size } = runFileOperation<{ size: number }>({ statOpen: this.#getVersionFd() });
    if (size !== this.#version) this.generation++;
    this.#version = size;
  }

  /** Each process holds a shared lock on the version file until it exits. */
  isOnlyProcess(): boolean {
    return runFileOperation({ lockShared: this.#getVersionFd() });
  }

  /** Must precede each write, so that no process keeps a stale cache if this one is killed in between. */
  incrementVersion(): void {
    runFileOperation({ truncate: [this.#getVersionFd(), this.#version + 1] });
    this.#version++;
  }

  #getVersionFd(): number {
    return (this.#versionFd ??= openFile(`${this.#path}/.version`, OpenMode.CREATE | OpenMode.READ_WRITE));
  }

  /** Unflushed changes do not outlive the app's last process. */
  #removeStaleChanges(): void {
    for (const name of runFileOperation<string[]>({ list: this.#path })) {
      if (name.endsWith(UNFLUSHED_SUFFIX)) runFileOperation({ unlink: `${this.#path}/${name}` });
    }
    runFileOperation({ truncate: [this.#getVersionFd(), 0] });
  }
}

const directories = new Map<string, PreferencesDirectory>();

export class PreferencesFile {
  readonly #directory: PreferencesDirectory;
  readonly #path: string;
  #generation = -1;
  #flushed = new Map<string, StoredValue>();
  /** The unflushed changes that all processes see. */
  #shared = new Map<string, StoredValue | null>();
  /** The unflushed changes that only this object has. */
  #local = new Map<string, StoredValue | null>();
  #isPublishScheduled = false;
  #isDetached = false;

  constructor(directory: string, name: string) {
    this.#directory = directories.get(directory) ?? new PreferencesDirectory(directory);
    directories.set(directory, this.#directory);
    this.#path = `${directory}/${name}.json`;
  }

  /** Takes the lock for this turn, and reloads the store if another process has written. */
  synchronize(): void {
    this.#directory.lockForTurn();
    // The successor of a detached object writes the same file without changing the generation.
    if (this.#generation === this.#directory.generation && !this.#isDetached) return;
    this.#flushed = readEntries(this.#path);
    this.#shared = readEntries(this.#path + UNFLUSHED_SUFFIX);
    this.#generation = this.#directory.generation;
  }

  getValue(key: string): StoredValue | undefined {
    this.synchronize();
    const changes = this.#local.has(key) ? this.#local : this.#shared;
    return changes.has(key) ? (changes.get(key) ?? undefined) : this.#flushed.get(key);
  }

  getAllValues(): Map<string, StoredValue> {
    this.synchronize();
    return applyChanges(new Map(this.#flushed), [...this.#shared, ...this.#local]);
  }

  setValue(key: string, value: StoredValue | null): void {
    this.synchronize();
    this.#local.set(key, value);
    if (this.#isPublishScheduled || this.#isDetached) return;
    this.#isPublishScheduled = true;
    // Turn-end callbacks run in reverse order, so this one runs before the unlock.
    deferToTurnEnd(() => {
      this.#isPublishScheduled = false;
      try {
        this.#publishChanges();
      } catch {
        // The changes stay local, and `flush` reports the cause.
      }
    });
  }

  /** Writes all changes to disk, and returns their keys. `extraChanges` are discarded if that fails. */
  flush(extraChanges: Change[] = []): string[] {
    this.synchronize();
    const changes = new Map([...this.#shared, ...this.#local, ...extraChanges]);
    if (changes.size === 0) return [];
    const values = applyChanges(new Map(this.#flushed), changes);
    this.#incrementVersion();
    // A kill before the removal below must not leave older values to be applied over the new file.
    if (this.#shared.size > 0) this.#writeSharedChanges(changes);
    writeEntries(this.#path, values, true);
    if (this.#shared.size > 0) removeFileIfExists(this.#path + UNFLUSHED_SUFFIX);
    [this.#flushed, this.#shared, this.#local] = [values, new Map(), new Map()];
    return [...changes.keys()];
  }

  /** Keeps the unflushed changes for this object alone, unless another process may depend on them. */
  detach(): void {
    this.synchronize();
    this.#isDetached = true;
    if (this.#shared.size === 0 || !this.#directory.isOnlyProcess()) return;
    this.#incrementVersion();
    removeFileIfExists(this.#path + UNFLUSHED_SUFFIX);
    [this.#local, this.#shared] = [new Map([...this.#shared, ...this.#local]), new Map()];
  }

  /** Works on a corrupt file too. */
  deleteFiles(): void {
    this.#directory.lockForTurn();
    this.#directory.incrementVersion();
    this.#directory.generation++;
    this.#local.clear();
    this.#isDetached = true;
    for (const path of [this.#path + UNFLUSHED_SUFFIX, this.#path]) removeFileIfExists(path);
  }

  #incrementVersion(): void {
    this.#directory.incrementVersion();
    // Its successor must reload the file.
    if (this.#isDetached) this.#directory.generation++;
  }

  #publishChanges(): void {
    if (this.#local.size === 0 || this.#isDetached) return;
    this.#incrementVersion();
    this.#writeSharedChanges(new Map([...this.#shared, ...this.#local]));
  }

  #writeSharedChanges(changes: Map<string, StoredValue | null>): void {
    writeEntries(this.#path + UNFLUSHED_SUFFIX, changes, false);
    [this.#shared, this.#local] = [changes, new Map()];
  }
}
