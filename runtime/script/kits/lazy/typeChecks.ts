// `util.types`.

import { system } from '../system';
import { isArrayBuffer } from './bytes';

const getTag = (value: unknown): string => Object.prototype.toString.call(value).slice('[object '.length, -1);
const isObject = (value: unknown): boolean => typeof value === 'function' || (typeof value === 'object' && !!value);

const SAME_NAMED_TAGS = `ArrayBuffer AsyncFunction BigInt64Array BigUint64Array DataView Date Float32Array Float64Array
  GeneratorFunction Int8Array Int16Array Int32Array Map Promise RegExp Set SharedArrayBuffer Uint8Array Uint8ClampedArray
  Uint16Array Uint32Array WeakMap WeakSet`;
const BOXED_TAGS = ['BigInt', 'Boolean', 'Number', 'String', 'Symbol'];
/** The tag that each `isNAME` method accepts. */
const TAGS: [name: string, tag: string][] = [
  ...SAME_NAMED_TAGS.split(/\s+/).map((tag): [string, string] => [tag, tag]),
  ...BOXED_TAGS.map((tag): [string, string] => [`${tag}Object`, tag]),
  ['ArgumentsObject', 'Arguments'],
  ['GeneratorObject', 'Generator'],
  ['MapIterator', 'Map Iterator'],
  ['ModuleNamespaceObject', 'Module'],
  ['NativeError', 'Error'],
  ['SetIterator', 'Set Iterator'],
];

export class TypeChecks {
  isAnyArrayBuffer(value: unknown): boolean {
    return isArrayBuffer(value);
  }

  isArrayBufferView(value: unknown): boolean {
    return ArrayBuffer.isView(value);
  }

  isTypedArray(value: unknown): boolean {
    return ArrayBuffer.isView(value) && !(value instanceof DataView);
  }

  isBoxedPrimitive(value: unknown): boolean {
    return isObject(value) && BOXED_TAGS.includes(getTag(value));
  }

  isProxy(value: unknown): boolean {
    return system.isProxy(value);
  }

  /** Only a native library creates an external value, and the engine loads none. */
  isExternal(): boolean {
    return false;
  }
}

for (const [name, tag] of TAGS) {
  Object.assign(TypeChecks.prototype, { [`is${name}`]: (value: unknown) => isObject(value) && getTag(value) === tag });
}
