// `util.LRUCache`, and its deprecated name `LruBuffer`.

import { isAbsent, requireNumber, requireType } from './kitErrors';

const DEFAULT_CAPACITY = 64;
const MAX_CAPACITY = 2 ** 31 - 1;

function requirePresent(value: unknown): void {
  requireType(!isAbsent(value), value, 'Object');
}

export class LRUCache<Key, Value> {
  /** The least recently used comes first. */
  readonly #items = new Map<Key, Value>();
  readonly #counts = { create: 0, miss: 0, removal: 0, match: 0, put: 0 };
  #capacity = DEFAULT_CAPACITY;

  constructor(capacity?: number | null) {
    this.#setCapacity(capacity ?? DEFAULT_CAPACITY);
  }

  get length(): number {
    return this.#items.size;
  }

  updateCapacity(capacity: number): void {
    this.#setCapacity(requireNumber(capacity));
    this.#evict();
  }

  get(key: Key): Value | undefined {
    requirePresent(key);
    if (this.contains(key)) return this.#items.get(key);
    const created = this.createDefault(key);
    if (created === undefined) return undefined;
    this.#counts.create++;
    return this.#markUsed(key, created);
  }

  put(key: Key, value: Value): Value {
    requireType(key !== null && value !== null, 'key and value', 'Object');
    requirePresent(key);
    requirePresent(value);
    const [wasPresent, oldValue] = [this.#items.has(key), this.#items.get(key)];
    this.#counts.put++;
    this.#markUsed(key, value);
    if (wasPresent) this.afterRemoval(false, key, oldValue, value);
    return value;
  }

  contains(key: Key): boolean {
    requireType(key !== undefined, key, 'Object');
    const isPresent = this.#items.has(key);
    this.#counts[isPresent ? 'match' : 'miss']++;
    if (isPresent) this.#markUsed(key, this.#items.get(key) as Value);
    return isPresent;
  }

  remove(key: Key): Value | undefined {
    requirePresent(key);
    const value = this.#items.get(key);
    if (this.#items.delete(key)) this.afterRemoval(false, key, value, null);
    return value;
  }

  clear(): void {
    for (const key of this.keys()) this.remove(key);
  }

  /** For a subclass to override. */
  afterRemoval(_wasEvicted: boolean, _key: Key, _value: Value | undefined, _newValue: Value | null): void {}

  /** For a subclass to override. */
  createDefault(key: Key): Value | undefined {
    requirePresent(key);
    return undefined;
  }

  getCapacity(): number {
    return this.#capacity;
  }

  getCreateCount(): number {
    return this.#counts.create;
  }

  getMissCount(): number {
    return this.#counts.miss;
  }

  getRemovalCount(): number {
    return this.#counts.removal;
  }

  getMatchCount(): number {
    return this.#counts.match;
  }

  getPutCount(): number {
    return this.#counts.put;
  }

  isEmpty(): boolean {
    return this.length === 0;
  }

  keys(): Key[] {
    return [...this.#items.keys()];
  }

  values(): Value[] {
    return [...this.#items.values()];
  }

  entries(): Iterator<[Key, Value]> {
    return this.#items.entries();
  }

  toString(): string {
    const { match, miss } = this.#counts;
    const hitRate = (100 * match) / (match + miss) || 0;
    return `LRUCache[ maxSize = ${this.#capacity}, hits = ${match}, misses = ${miss}, hitRate = ${hitRate}% ]`;
  }

  [Symbol.iterator](): Iterator<[Key, Value]> {
    return this.entries();
  }

  #setCapacity(capacity: number): void {
    requireType(Number.isInteger(capacity) && capacity > 0 && capacity <= MAX_CAPACITY, capacity, 'small integer');
    this.#capacity = capacity;
  }

  #markUsed(key: Key, value: Value): Value {
    this.#items.delete(key);
    this.#items.set(key, value);
    this.#evict();
    return value;
  }

  #evict(): void {
    for (const [key, value] of this.#items) {
      if (this.length <= this.#capacity) return;
      this.#items.delete(key);
      this.#counts.removal++;
      this.afterRemoval(true, key, value, null);
    }
  }
}

export class LruBuffer<Key, Value> extends LRUCache<Key, Value> {
  override toString(): string {
    return super.toString().replace('LRUCache', 'Lrubuffer');
  }
}
