// `HashMap`, `HashSet`, `ArrayList` and `List`.

import { INVALID_PARAMETER, OUT_OF_RANGE, createError } from './kitErrors';

const INVALID_RECEIVER = 10200011;
const DEFAULT_CAPACITY = 10;
const GROWTH_FACTOR = 1.5;

type Visitor<Value, Key, Owner> = (value: Value, key: Key, owner: Owner) => void;

function requireArgument(isValid: boolean, name: string, expectedType: string, value: unknown): void {
  if (isValid) return;
  const message = `The type of "${name}" must be ${expectedType}. Received value is: ${String(value)}`;
  throw createError(INVALID_PARAMETER, message);
}

function requireCallback<T>(callback: T, name = 'callbackfn'): T {
  requireArgument(typeof callback === 'function', name, 'callable', callback);
  return callback;
}

function requireInRange(name: string, index: number, lastIndex: number): number {
  if (index >= 0 && index <= lastIndex) return index;
  const range = `It must be >= 0 && <= ${lastIndex}`;
  throw createError(OUT_OF_RANGE, `The value of "${name}" is out of range. ${range}. Received value is: ${index}`);
}

function requireIndex(index: number, lastIndex: number): number {
  requireArgument(Number.isInteger(index), 'index', 'small integer', index);
  if (lastIndex < 0) throw createError(OUT_OF_RANGE, 'Container is empty');
  return requireInRange('index', index, lastIndex);
}

function requireSlice(fromIndex: number, toIndex: number, length: number): void {
  requireArgument(typeof fromIndex === 'number', 'fromIndex', 'number', fromIndex);
  requireArgument(typeof toIndex === 'number', 'toIndex', 'number', toIndex);
  if (length === 0) throw createError(OUT_OF_RANGE, 'Container is empty');
  requireInRange('fromIndex', fromIndex, Math.min(toIndex, length) - 1);
  requireInRange('toIndex', toIndex, length);
}

export class HashMap<Key, Value> extends Map<Key, Value> {
  get length(): number {
    return this.size;
  }

  isEmpty(): boolean {
    return this.size === 0;
  }

  hasKey(key: Key): boolean {
    return this.has(key);
  }

  hasValue(value: Value): boolean {
    return this.values().some((candidate) => candidate === value);
  }

  override set(key: Key, value: Value): this {
    requireArgument(key !== undefined, 'key', 'Key of JS', key);
    return super.set(key, value);
  }

  setAll(other: HashMap<Key, Value>): void {
    requireArgument(other instanceof Map, 'map', 'HashMap', other);
    for (const [key, value] of other) this.set(key, value);
  }

  remove(key: Key): Value | undefined {
    const value = this.get(key);
    this.delete(key);
    return value;
  }

  replace(key: Key, value: Value): boolean {
    if (this.has(key)) this.set(key, value);
    return this.has(key);
  }

  override forEach(visit: Visitor<Value, Key, Map<Key, Value>>, self?: unknown): void {
    super.forEach(requireCallback(visit), self);
  }
}

export class HashSet<Value> extends Set<Value> {
  get length(): number {
    return this.size;
  }

  isEmpty(): boolean {
    return this.size === 0;
  }

  /** Returns whether `value` was added, where a `Set` returns itself. */
  override add(value: Value): never {
    const oldSize = this.size;
    return (super.add(value).size > oldSize) as never;
  }

  remove(value: Value): boolean {
    return this.delete(value);
  }

  override forEach(visit: Visitor<Value, Value, Set<Value>>, self?: unknown): void {
    super.forEach(requireCallback(visit), self);
  }
}

/** What `ArrayList` and `List` have in common. It is an array, so that `list[0]` works. */
class Sequence<Value> extends Array<Value> {
  static override get [Symbol.species](): ArrayConstructor {
    return Array;
  }

  add(value: Value): boolean {
    return this.push(value) > 0;
  }

  insert(value: Value, index: number): void {
    this.splice(requireIndex(index, this.length), 0, value);
  }

  has(value: Value): boolean {
    return this.includes(value);
  }

  getIndexOf(value: Value): number {
    return this.indexOf(value);
  }

  getLastIndexOf(value: Value): number {
    return this.lastIndexOf(value);
  }

  removeByIndex(index: number): Value | undefined {
    return this.splice(requireIndex(index, this.length - 1), 1)[0];
  }

  remove(value: Value): boolean {
    const index = this.indexOf(value);
    if (index >= 0) this.splice(index, 1);
    return index >= 0;
  }

  replaceAllElements(replace: (value: Value, index: number, list: this) => Value, self?: unknown): void {
    requireCallback(replace);
    this.forEach((value, index) => (this[index] = replace.call(self, value, index, this)));
  }

  override forEach(visit: Visitor<Value, number, Value[]>, self?: unknown): void {
    super.forEach(requireCallback(visit), self);
  }

  /** Sorts numbers by value, where an array sorts them as strings. */
  override sort(compare?: (left: Value, right: Value) => number): this {
    const compareValues = (left: Value, right: Value): number => Number(left > right) - Number(left < right);
    return super.sort(requireCallback(compare ?? compareValues, 'comparator'));
  }

  clear(): void {
    this.length = 0;
  }

  convertToArray(): Value[] {
    return this.slice();
  }

  isEmpty(): boolean {
    return this.length === 0;
  }
}

export class ArrayList<Value> extends Sequence<Value> {
  /** What a device would have allocated. The engine manages the real capacity. */
  #capacity = DEFAULT_CAPACITY;

  removeByRange(fromIndex: number, toIndex: number): void {
    requireSlice(fromIndex, toIndex, this.length);
    this.splice(fromIndex, toIndex - fromIndex);
  }

  subArrayList(fromIndex: number, toIndex: number): ArrayList<Value> {
    requireSlice(fromIndex, toIndex, this.length);
    return ArrayList.from(this.slice(fromIndex, toIndex)) as ArrayList<Value>;
  }

  clone(): ArrayList<Value> {
    return ArrayList.from(this) as ArrayList<Value>;
  }

  getCapacity(): number {
    while (this.#capacity < this.length) {
      this.#capacity = Math.max(Math.floor(this.#capacity * GROWTH_FACTOR), this.#capacity + 1);
    }
    return this.#capacity;
  }

  increaseCapacityTo(newCapacity: number): void {
    requireArgument(typeof newCapacity === 'number', 'newCapacity', 'number', newCapacity);
    if (newCapacity > this.length) this.#capacity = Math.trunc(newCapacity);
  }

  trimToCurrentLength(): void {
    this.#capacity = this.length;
  }
}

export class List<Value> extends Sequence<Value> {
  get(index: number): Value | undefined {
    requireArgument(typeof index === 'number', 'index', 'small integer', index);
    return this[index];
  }

  set(index: number, value: Value): Value {
    return (this[requireIndex(index, this.length - 1)] = value);
  }

  getFirst(): Value | undefined {
    return this[0];
  }

  getLast(): Value | undefined {
    return this.at(-1);
  }

  getSubList(fromIndex: number, toIndex: number): List<Value> {
    requireSlice(fromIndex, toIndex, this.length);
    return List.from(this.slice(fromIndex, toIndex)) as List<Value>;
  }

  equal(other: unknown): boolean {
    return (
      other instanceof List && other.length === this.length && this.every((value, index) => value === other[index])
    );
  }
}

/** Makes the methods of `Container`, and its `inheritedNames`, throw 10200011 when `this` is something else. */
function addReceiverChecks(Container: Function, inheritedNames: string[] = []): void {
  const { prototype } = Container;
  const ownNames = Object.entries(Object.getOwnPropertyDescriptors(prototype))
    .filter(([name, { value }]) => name !== 'constructor' && typeof value === 'function')
    .map(([name]) => name);
  for (const name of [...ownNames, ...inheritedNames]) {
    const method = prototype[name] as Function;
    // No method has more than two parameters, and a rest parameter would allocate an array for each call.
    function callChecked(this: unknown, first: unknown, second: unknown): unknown {
      if (this instanceof Container) return method.call(this, first, second);
      throw createError(INVALID_RECEIVER, `The ${name} method cannot be bound`);
    }
    Object.defineProperty(prototype, name, { value: callChecked, writable: true, configurable: true });
  }
}

addReceiverChecks(HashMap, ['get', 'clear', 'keys', 'values', 'entries']);
addReceiverChecks(HashSet, ['has', 'clear', 'values', 'entries']);
for (const Container of [Sequence, ArrayList, List]) addReceiverChecks(Container);
