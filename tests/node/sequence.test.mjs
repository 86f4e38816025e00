// `rpc.MessageSequence` in TypeScript, through the library's parser and a service, on seeded random values.
import assert from 'node:assert/strict';
import { it } from 'node:test';

import { connectService, install } from './support/apps.mjs';
import { createSeededRandom, kit } from './support/fixture.mjs';

const { rpc } = kit;

const CHARACTERS = [
  'a',
  ' ',
  '"',
  '\\',
  '\0',
  '\n',
  '\x7f',
  'é',
  '\u2028',
  '\ufeff',
  '中',
  '\uffff',
  '😀',
  '\u{10ffff}',
];
const DOUBLES = [0, -0, NaN, Infinity, -Infinity, Number.MIN_VALUE, Number.MAX_VALUE, 0.1];

function createGenerators(random) {
  const pickInteger = (limit) => Math.floor(random() * limit);
  const pickOne = (values) => values[pickInteger(values.length)];
  const createArray = (createItem) => Array.from({ length: pickInteger(pickOne([1, 4, 40])) }, createItem);
  const pickInt32 = () => pickOne([0, -(2 ** 31), 2 ** 31 - 1, pickInteger(2 ** 32) | 0]);
  const createText = () => createArray(() => pickOne(CHARACTERS)).join('');
  const scalars = {
    Byte: () => pickInteger(256) - 128,
    Short: () => pickInteger(2 ** 16) - 2 ** 15,
    Char: () => pickInteger(2 ** 16),
    Int: pickInt32,
    Long: () =>
      pickOne([Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER, pickInt32() * 2 ** 21 + pickInteger(2 ** 21)]),
    Double: () => pickOne([pickOne(DOUBLES), new Float64Array(Int32Array.of(pickInt32(), pickInt32()).buffer)[0]]),
    Boolean: () => random() < 0.5,
    String: createText,
  };
  const arrays = Object.entries(scalars).map(([type, createItem]) => [`${type}Array`, () => createArray(createItem)]);
  const types = { ...scalars, ...Object.fromEntries(arrays), InterfaceToken: createText };
  const pickOtherType = (type) => pickOne(Object.keys(types).filter((other) => other !== type));
  return { pickOtherType, createItems: () => createArray(() => pickOtherType()).map((type) => [type, types[type]()]) };
}

for (const runtime of ['node', 'arkts']) {
  it(`reads back what was written, and only as its own type, from a service in ${runtime}`, async () => {
    const connection = await connectService(install(`com.test.${runtime}`, { runtime }).bundleName);
    const generators = createGenerators(createSeededRandom(7));
    for (let round = 0; round < 500; round++) {
      const items = generators.createItems();
      const { reply } = await connection.request(5, (data) => {
        data.writeStringArray(items.map(([type]) => type));
        for (const [type, value] of items) data[`write${type}`](value);
      });
      for (const [type, value] of items) {
        assert.throws(() => reply[`read${generators.pickOtherType(type)}`](), { code: 1900010 });
        assert.deepEqual(reply[`read${type}`](), value, `a ${type} in round ${round}`);
      }
      assert.throws(() => reply.readInt(), { code: 1900010, message: /nothing is left/ });
    }
    await connection.close();
  });
}

it('carries floats, buffers and parcelables as its basic types', () => {
  const createPoint = (x) => ({
    x,
    marshalling: (dataOut) => (dataOut.writeInt(x), x >= 0),
    unmarshalling(dataIn) {
      this.x = dataIn.readInt();
      return true;
    },
  });
  const sequence = rpc.MessageSequence.create();
  sequence.writeFloat(1.2);
  sequence.writeFloatArray([0.1]);
  sequence.writeArrayBuffer(Int16Array.of(-2, 3).buffer, rpc.TypeCode.INT16_ARRAY);
  sequence.writeRawDataBuffer(Uint8Array.of(1, 2, 3).buffer, 2);
  sequence.writeRawData([7, 8], 1);
  assert.throws(() => sequence.writeParcelableArray([1, -1].map(createPoint)), {
    message: /marshalling returned false/,
  });
  sequence.writeParcelableArray([4, 5].map(createPoint));

  assert.deepEqual([sequence.readFloat(), sequence.readDoubleArray()], [1.2, [0.1]]);
  assert.deepEqual(new Int16Array(sequence.readArrayBuffer(rpc.TypeCode.INT16_ARRAY)), Int16Array.of(-2, 3));
  assert.throws(() => sequence.readRawDataBuffer(3), { code: 1900010, message: /item 4: it has 2 bytes, not 3/ });
  assert.deepEqual(sequence.readByteArray(), [1, 2]);
  assert.deepEqual(sequence.readRawData(1), [7]);
  const points = [0, 0].map(createPoint);
  assert.throws(() => sequence.readParcelableArray(points.slice(1)), { message: /has 2 elements, not 1/ });
  sequence.readParcelableArray(points);
  assert.deepEqual(
    points.map(({ x }) => x),
    [4, 5],
  );
});

it('sends a full sequence of numbers', async () => {
  const connection = await connectService(install('com.test.full', { runtime: 'node' }).bundleName);
  const values = new Float64Array((1 << 20) - 8).fill(-Number.MAX_VALUE);
  const { reply } = await connection.request(5, (data) => {
    data.writeStringArray(['DoubleArray']);
    data.writeDoubleArray(values);
    assert.throws(() => data.writeLongArray(Array(8).fill(0)), { code: 1900009, message: /at most 8388608 bytes/ });
  });
  assert.deepEqual(Float64Array.from(reply.readDoubleArray()), values);
  await connection.close();
});
