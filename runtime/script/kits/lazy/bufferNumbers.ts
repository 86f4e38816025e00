// The methods of `Buffer` that read and write numbers, such as `readInt32BE`.

import { requireArgument, requireInRange } from './bufferArguments';
import { toBytes } from './bytes';

/** Each kind of number as `Buffer` names it, as `DataView` does, and its size. */
const NUMBER_KINDS = [
  ['Int8', 'Int8', 1],
  ['UInt8', 'Uint8', 1],
  ['Int16', 'Int16', 2],
  ['UInt16', 'Uint16', 2],
  ['Int32', 'Int32', 4],
  ['UInt32', 'Uint32', 4],
  ['BigInt64', 'BigInt64', 8],
  ['BigUInt64', 'BigUint64', 8],
  ['Float', 'Float32', 4],
  ['Double', 'Float64', 8],
] as const;
/** A number holds any integer of this size exactly. */
const MAX_INTEGER_BYTES = 6;

function requireInteger(value: number | bigint, size: number, isSigned: boolean): void {
  const limit = 1n << BigInt(8 * size - Number(isSigned));
  const [min, max] = [isSigned ? -limit : 0n, limit - 1n];
  if (size > MAX_INTEGER_BYTES) requireInRange('value', value, min, max);
  else requireInRange('value', value, Number(min), Number(max));
}

function getField(bytes: Uint8Array, offset: number, size: number): DataView {
  const { buffer, byteOffset, length } = toBytes(bytes);
  return new DataView(buffer, byteOffset + requireInRange('offset', offset, 0, length - size), size);
}

export const numberMethods: Record<string, (this: Uint8Array, ...args: never[]) => number | bigint> = {};

for (const [name, kind, size] of NUMBER_KINDS) {
  for (const order of size === 1 ? [''] : ['BE', 'LE']) {
    numberMethods[`read${name}${order}`] = function (offset?: number) {
      return getField(this, offset ?? 0, size)[`get${kind}`](0, order === 'LE');
    };
    numberMethods[`write${name}${order}`] = function (value: never, offset?: number) {
      if (name.includes('Int')) requireInteger(value, size, !name.includes('UInt'));
      else requireArgument(typeof value === 'number', 'value', 'number', value);
      getField(this, offset ?? 0, size)[`set${kind}`](0, value, order === 'LE');
      return (offset ?? 0) + size;
    };
  }
}

for (const name of ['IntBE', 'IntLE', 'UIntBE', 'UIntLE']) {
  const isSigned = name.startsWith('Int');
  const getWeight = (index: number, size: number): number => 256 ** (name.endsWith('LE') ? index : size - 1 - index);
  numberMethods[`read${name}`] = function (offset: number, size: number) {
    const field = getField(this, offset, requireInRange('byteLength', size, 1, MAX_INTEGER_BYTES));
    let value = 0;
    for (let index = 0; index < size; index++) value += field.getUint8(index) * getWeight(index, size);
    return isSigned && value >= 256 ** size / 2 ? value - 256 ** size : value;
  };
  numberMethods[`write${name}`] = function (value: number, offset: number, size: number) {
    const field = getField(this, offset, requireInRange('byteLength', size, 1, MAX_INTEGER_BYTES));
    requireInteger(value, size, isSigned);
    for (let index = 0; index < size; index++) field.setUint8(index, Math.floor(value / getWeight(index, size)));
    return offset + size;
  };
}
