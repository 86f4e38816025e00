// `rpc.MessageSequence`. Its items have the form that the library's `Parcel` reads and writes.

import { BusinessError } from './bridge';
import * as check from './expect';
import type { Item } from './operations';

/** The value type for each variant of `Item`. */
type ItemValues = { [Variant in Item as keyof Variant]: Variant[keyof Variant] };

const MAX_STRING_UNITS = 40960;
const MAX_BYTES = 8 << 20;
const bits = new DataView(new ArrayBuffer(8));

function getEncodedSize(value: unknown): number {
  const { length } = check.string(value, 'value');
  check.expect(length < MAX_STRING_UNITS, `a string must be under ${MAX_STRING_UNITS} UTF-16 units`);
  return 4 + 2 * length;
}

function checkArray<T>(values: ArrayLike<T>): ArrayLike<T> {
  check.expect(Array.isArray(values) || ArrayBuffer.isView(values), 'value must be an array');
  return values;
}

function checkLong(value: number): number {
  check.expect(
    typeof value === 'number' && Number.isSafeInteger(Math.trunc(value)),
    'value must be a number of at most 53 bits',
  );
  return check.integer(value, 'value');
}

function checkDouble(value: number): number {
  check.expect(typeof value === 'number', 'value must be a number');
  return value;
}

const checkInteger = (value: number): number => check.integer(value, 'value');

/** The items that hold their elements as little-endian bytes in Base64, and the typed array of each. */
const PACKED_ARRAYS = {
  ByteArray: Int8Array,
  ShortArray: Int16Array,
  CharArray: Uint16Array,
  IntArray: Int32Array,
  LongArray: BigInt64Array,
  DoubleArray: Float64Array,
  BooleanArray: Uint8Array,
};
type PackedKind = keyof typeof PACKED_ARRAYS;

export enum TypeCode {
  INT8_ARRAY,
  UINT8_ARRAY,
  INT16_ARRAY,
  UINT16_ARRAY,
  INT32_ARRAY,
  UINT32_ARRAY,
  FLOAT32_ARRAY,
  FLOAT64_ARRAY,
  BIGINT64_ARRAY,
  BIGUINT64_ARRAY,
}

function checkTypeCode(typeCode: TypeCode): void {
  check.expect(typeof typeCode === 'number' && typeCode in TypeCode, 'typeCode must be a TypeCode');
}

/** An object that writes and reads its own fields. */
export interface Parcelable {
  marshalling(dataOut: MessageSequence): boolean;
  unmarshalling(dataIn: MessageSequence): boolean;
}

/** Typed values, read back in the order written. */
export class MessageSequence {
  #items: Item[] = [];
  #size = 0;
  #next = 0;

  static create(): MessageSequence {
    return new MessageSequence();
  }

  /** @internal */
  static getItems(sequence: unknown, name: string): Item[] {
    check.expect(sequence instanceof MessageSequence, `${name} must be a MessageSequence`);
    return sequence.#items;
  }

  /** @internal */
  static setItems(sequence: MessageSequence, items: Item[]): MessageSequence {
    sequence.reclaim();
    sequence.#items = items;
    return sequence;
  }

  reclaim(): void {
    [this.#items, this.#size, this.#next] = [[], 0, 0];
  }

  #writeItem(item: Item, size: number): void {
    if (this.#size + size > MAX_BYTES) throw new BusinessError(1900009, `a sequence holds at most ${MAX_BYTES} bytes`);
    this.#size += size;
    this.#items.push(item);
  }

  #readItem<K extends keyof ItemValues>(kind: K): ItemValues[K] {
    const item = this.#items[this.#next];
    const value = (item as Partial<ItemValues> | undefined)?.[kind];
    if (value === undefined) {
      const cause = item
        ? `its type is ${Object.keys(item)[0]}, not ${kind}`
        : `nothing is left after ${this.#items.length} items`;
      throw new BusinessError(1900010, `cannot read item ${this.#next + 1}: ${cause}`);
    }
    this.#next++;
    return value as ItemValues[K];
  }

  #writePacked(kind: PackedKind, buffer: ArrayBufferLike): void {
    this.#writeItem({ [kind]: new Uint8Array(buffer).toBase64() } as Item, 4 + buffer.byteLength);
  }

  #writeArray<T>(kind: PackedKind, values: ArrayLike<T>, convert: (value: T) => number | bigint): void {
    const elements = new PACKED_ARRAYS[kind](checkArray(values).length);
    for (let index = 0; index < elements.length; index++) elements[index] = convert(values[index]!);
    this.#writePacked(kind, elements.buffer);
  }

  #readPacked(kind: PackedKind): ArrayBuffer {
    return Uint8Array.fromBase64(this.#readItem(kind)).buffer;
  }

  #readExactly(kind: PackedKind, byteLength: number): ArrayBuffer {
    const buffer = this.#readPacked(kind);
    if (buffer.byteLength === byteLength) return buffer;
    throw new BusinessError(
      1900010,
      `cannot read item ${this.#next--}: it has ${buffer.byteLength} bytes, not ${byteLength}`,
    );
  }

  #readArray<T>(kind: PackedKind, convert: (element: number | bigint) => T, destination: T[] = []): T[] {
    const elements = new PACKED_ARRAYS[kind](this.#readPacked(kind));
    for (let index = 0; index < elements.length; index++) destination[index] = convert(elements[index]!);
    return destination;
  }

  /** Bytes are signed, as on OpenHarmony: 200 reads back as -56. */
  writeByte(value: number): void {
    this.#writeItem({ Byte: (checkInteger(value) << 24) >> 24 }, 4);
  }

  readByte(): number {
    return this.#readItem('Byte');
  }

  writeShort(value: number): void {
    this.#writeItem({ Short: (checkInteger(value) << 16) >> 16 }, 4);
  }

  readShort(): number {
    return this.#readItem('Short');
  }

  /** A UTF-16 code unit. */
  writeChar(value: number): void {
    this.#writeItem({ Char: checkInteger(value) & 0xffff }, 4);
  }

  readChar(): number {
    return this.#readItem('Char');
  }

  writeInt(value: number): void {
    this.#writeItem({ Int: checkInteger(value) | 0 }, 4);
  }

  readInt(): number {
    return this.#readItem('Int');
  }

  writeLong(value: number): void {
    this.#writeItem({ Long: checkLong(value) }, 8);
  }

  readLong(): number {
    return this.#readItem('Long');
  }

  writeDouble(value: number): void {
    bits.setFloat64(0, checkDouble(value));
    this.#writeItem({ Double: [bits.getUint32(0), bits.getUint32(4)] }, 8);
  }

  readDouble(): number {
    this.#readItem('Double').forEach((word, index) => bits.setUint32(4 * index, word));
    return bits.getFloat64(0);
  }

  /** A float is a double, as on OpenHarmony. */
  writeFloat(value: number): void {
    this.writeDouble(value);
  }

  readFloat(): number {
    return this.readDouble();
  }

  writeBoolean(value: boolean): void {
    this.#writeItem({ Boolean: check.boolean(value, 'value') }, 4);
  }

  readBoolean(): boolean {
    return this.#readItem('Boolean');
  }

  writeString(value: string): void {
    this.#writeItem({ String: value }, getEncodedSize(value));
  }

  readString(): string {
    return this.#readItem('String');
  }

  writeByteArray(values: ArrayLike<number>): void {
    this.#writeArray('ByteArray', values, checkInteger);
  }

  readByteArray(dataIn?: number[]): number[] {
    return this.#readArray('ByteArray', Number, dataIn);
  }

  writeShortArray(values: ArrayLike<number>): void {
    this.#writeArray('ShortArray', values, checkInteger);
  }

  readShortArray(dataIn?: number[]): number[] {
    return this.#readArray('ShortArray', Number, dataIn);
  }

  writeCharArray(values: ArrayLike<number>): void {
    this.#writeArray('CharArray', values, checkInteger);
  }

  readCharArray(dataIn?: number[]): number[] {
    return this.#readArray('CharArray', Number, dataIn);
  }

  writeIntArray(values: ArrayLike<number>): void {
    this.#writeArray('IntArray', values, checkInteger);
  }

  readIntArray(dataIn?: number[]): number[] {
    return this.#readArray('IntArray', Number, dataIn);
  }

  writeLongArray(values: ArrayLike<number>): void {
    this.#writeArray('LongArray', values, (value) => BigInt(checkLong(value)));
  }

  readLongArray(dataIn?: number[]): number[] {
    return this.#readArray('LongArray', Number, dataIn);
  }

  writeFloatArray(values: ArrayLike<number>): void {
    this.#writeArray('DoubleArray', values, checkDouble);
  }

  readFloatArray(dataIn?: number[]): number[] {
    return this.#readArray('DoubleArray', Number, dataIn);
  }

  writeDoubleArray(values: ArrayLike<number>): void {
    this.#writeArray('DoubleArray', values, checkDouble);
  }

  readDoubleArray(dataIn?: number[]): number[] {
    return this.#readArray('DoubleArray', Number, dataIn);
  }

  writeBooleanArray(values: ArrayLike<boolean>): void {
    this.#writeArray('BooleanArray', values, (value) => Number(check.boolean(value, 'value')));
  }

  readBooleanArray(dataIn?: boolean[]): boolean[] {
    return this.#readArray('BooleanArray', Boolean, dataIn);
  }

  writeStringArray(values: string[]): void {
    const texts = Array.from(checkArray(values));
    this.#writeItem(
      { StringArray: texts },
      texts.reduce((size, text) => size + getEncodedSize(text), 4),
    );
  }

  readStringArray(destination?: string[]): string[] {
    return Object.assign(destination ?? [], this.#readItem('StringArray'));
  }

  /** The buffer travels as a byte array, whatever `typeCode` is. */
  writeArrayBuffer(buffer: ArrayBuffer, typeCode: TypeCode): void {
    checkTypeCode(typeCode);
    this.writeRawDataBuffer(buffer, buffer?.byteLength);
  }

  readArrayBuffer(typeCode: TypeCode): ArrayBuffer {
    checkTypeCode(typeCode);
    return this.#readPacked('ByteArray');
  }

  /** The first `size` bytes travel as a byte array. */
  writeRawDataBuffer(rawData: ArrayBuffer, size: number): void {
    check.expect(rawData instanceof ArrayBuffer, 'the data must be an ArrayBuffer');
    check.expect(
      check.uint32(size, 'size') <= rawData.byteLength,
      `size is over the ${rawData.byteLength} bytes of rawData`,
    );
    this.#writePacked('ByteArray', rawData.slice(0, size));
  }

  readRawDataBuffer(size: number): ArrayBuffer {
    return this.#readExactly('ByteArray', check.uint32(size, 'size'));
  }

  /** Deprecated. The first `size` numbers travel as an `IntArray`. */
  writeRawData(rawData: number[], size: number): void {
    check.expect(check.uint32(size, 'size') <= checkArray(rawData).length, 'size is over the length of rawData');
    this.writeIntArray(rawData.slice(0, size));
  }

  readRawData(size: number): number[] {
    return [...new Int32Array(this.#readExactly('IntArray', 4 * check.uint32(size, 'size')))];
  }

  getRawDataCapacity(): number {
    return MAX_BYTES - 4;
  }

  /** An `Int` of 1, and then what `value` writes. A failed write leaves the sequence unchanged. */
  writeParcelable(value: Parcelable): void {
    this.#writeAtomically(() => {
      check.methods(value, 'value', 'marshalling');
      this.writeInt(1);
      if (value.marshalling(this) === false) throw new BusinessError(1900009, 'marshalling returned false');
    });
  }

  readParcelable(dataIn: Parcelable): void {
    check.methods(dataIn, 'dataIn', 'unmarshalling');
    if (this.readInt() !== 0 && dataIn.unmarshalling(this) === false) {
      throw new BusinessError(1900010, 'unmarshalling returned false');
    }
  }

  /** An `Int` with the length, and then each element. */
  writeParcelableArray(values: Parcelable[]): void {
    this.#writeAtomically(() => {
      this.writeInt(checkArray(values).length);
      for (const value of values) this.writeParcelable(value);
    });
  }

  readParcelableArray(dataIn: Parcelable[]): void {
    const [{ length }, writtenLength] = [checkArray(dataIn), this.readInt()];
    if (writtenLength !== length) {
      throw new BusinessError(
        1900010,
        `cannot read item ${this.#next--}: the array has ${writtenLength} elements, not ${length}`,
      );
    }
    for (const value of dataIn) this.readParcelable(value);
  }

  #writeAtomically(write: () => void): void {
    const [itemCount, size] = [this.#items.length, this.#size];
    try {
      write();
    } catch (error) {
      [this.#items.length, this.#size] = [itemCount, size];
      throw error;
    }
  }

  writeInterfaceToken(token: string): void {
    this.#writeItem({ InterfaceToken: token }, getEncodedSize(token));
  }

  readInterfaceToken(): string {
    return this.#readItem('InterfaceToken');
  }

  writeNoException(): void {
    this.writeInt(0);
  }

  readException(): void {
    const code = this.readInt();
    if (code !== 0) throw new BusinessError(1900010, `the service reported exception ${code}`);
  }
}
