// `@kit.ArkTS`: the results and errors that an app gets on a device.
import { it } from 'node:test';

import { assertCases } from './support/kit-cases.mjs';

const IMPORTS = `import { ArrayList, HashMap, HashSet, JSON as json, List, buffer, taskpool, url, util } from '@kit.ArkTS';
  class Counter { value = 0; increment() { return ++this.value; } }
  @Sendable class SharedCounter { value = 0; }`;

it('parses URLs and their parameters', () =>
  assertCases(IMPORTS, {
    "typeof new url.URLParams('a=1').get('b')": 'undefined',
    "new url.URLParams('a=%E5%9F%8E%FF+%41%').get('a')": '城%FF A%',
    "new url.URLParams({ a: '\\ud800' }).toString()": 'a=%EF%BF%BD',
    "url.URL.parseURL('https://a.example/\\udc00').pathname": '/%EF%BF%BD',
    "const keys = new url.URLParams('a=1&b=2').keys(); return [keys[1], keys.next().value, [...keys]]": [
      'b',
      'a',
      ['a', 'b'],
    ],
    '[new url.URL().href, new url.URLParams(null).toString()]': ['', ''],
    "getFailure(() => new url.URLParams().append('a', 1))": '401: Parameter error. The type of 1 must be string',
    "getFailure(() => url.URL.parseURL('no'))": '10200002: Syntax Error. Invalid Url string',
    "try { url.URL.parseURL('no'); } catch (error) { return error.cause; }": 'no is not a valid URL',
  }));

it('converts buffers, and checks each offset', () =>
  assertCases(IMPORTS, {
    "['YR', 'YWJjZ', 'Y W\\nI=', '-_8'].map((text) => buffer.from(text, 'base64').toString('hex'))": [
      '61',
      '616263',
      '6162',
      'fbff',
    ],
    "[buffer.from('a1b', 'hex').toString('hex'), buffer.from('abc').toString('utf16le')]": ['a1', '扡'],
    "buffer.from('\\ud800', 'utf16le').toString('utf16le') === '\\ud800'": true,
    "buffer.alloc(100_000, 'é', 'latin1').toString('latin1') === 'é'.repeat(100_000)": true,
    "[buffer.alloc(5).fill('0102', 'hex'), buffer.alloc(5).fill('ab', 1, 4)].map((bytes) => bytes.toString('hex'))": [
      '0102010201',
      '0061626100',
    ],
    "['swap16', 'swap32', 'swap64'].map((name) => buffer.from('abcdefgh')[name]().toString())": [
      'badcfehg',
      'dcbahgfe',
      'hgfedcba',
    ],
    "[...buffer.transcode(buffer.from('é'), 'utf8', 'latin1')]": [0xe9],
    '[buffer.from(new SharedArrayBuffer(8), 2, 3).length, buffer.alloc(2).copy(new Uint8Array(1), 5)]': [3, 0],
    "buffer.from({ [Symbol.toPrimitive]: () => 'text' }).toString()": 'text',
    "const blob = new buffer.Blob([new buffer.Blob(['中']), Uint8Array.of(97)]); return [blob.size, await blob.slice(3).text()]":
      [4, 'a'],
    'const bytes = buffer.alloc(6); bytes.writeIntLE(-(2 ** 47), 0, 6); return bytes.readIntLE(0, 6)': -(2 ** 47),
    'getFailure(() => buffer.alloc(8).subarray(0, 4).readInt32LE(1))':
      '10200001: The value of "offset" is out of range. It must be >= 0 and <= 0. Received value is: 1',
    "getFailure(() => buffer.alloc(1).writeUInt8('1'))":
      '401: Parameter error. The type of "value" must be number. Received value is: string',
    '[() => buffer.alloc(-1), () => buffer.from(7), () => buffer.alloc(3).swap16(), () => (buffer.alloc(1).length = 2)].map(getCode)':
      ['401', '401', '10200009', '10200013'],
  }));

it('checks the arguments and the receiver of containers', () =>
  assertCases(
    IMPORTS,
    {
      'getFailure(() => list.insert(0, 13))':
        '10200001: The value of "index" is out of range. It must be >= 0 && <= 12. Received value is: 13',
      'getFailure(() => new List().removeByIndex(0))': '10200001: Container is empty',
      'getFailure(() => list.insert(0, 0.5))': '401: The type of "index" must be small integer. Received value is: 0.5',
      '[list.add, new List().get, new HashMap().get, new HashSet().has].map((method) => getCode(() => method.call({}, 0)))':
        Array(4).fill('10200011'),
      '[() => new HashMap().set(undefined, 1), () => list.forEach(1), () => list.sort(1)].map(getCode)':
        Array(3).fill('401'),
      'const grown = list.getCapacity(); list.trimToCurrentLength(); return [new ArrayList().getCapacity(), grown, list.getCapacity()]':
        [10, 15, 12],
      'list.removeByRange(1, 11); return list.convertToArray()': [0, 11],
    },
    'const list = new ArrayList(); for (let value = 0; value < 12; value++) list.add(value);',
  ));

it('reports invalid JSON as 401', () =>
  assertCases(IMPORTS, {
    "[() => json.parse('{'), () => json.parse(1), () => json.has([], '0')].map(getCode)": Array(3).fill('401'),
    'const cycle = {}; cycle.self = cycle; return getCode(() => json.stringify(cycle))': '401',
  }));

it('encodes and decodes text and Base64', () =>
  assertCases(IMPORTS, {
    "['gbk', 'utf-16be', 'iso-8859-2', 'shift_jis'].map((name) => new util.TextEncoder(name).encodeInto('a熠').toHex())":
      ['61ecda', '006171a0', '611a', '61fcfc'],
    "[2, 5, 9].map((size) => new util.TextEncoder().encodeIntoUint8Array('a😀中', new Uint8Array(size)))": [
      { read: 1, written: 1 },
      { read: 3, written: 5 },
      { read: 4, written: 8 },
    ],
    'const decoder = new util.StringDecoder(); return [decoder.write(Uint8Array.of(97, 0xe4)), decoder.end(Uint8Array.of(0xb8, 0xad))]':
      ['a', '中'],
    '[util.TextDecoder.create(), new TextDecoder()].map((decoder) => decoder.decode(Uint8Array.of(0xef, 0xbb, 0xbf, 97)))':
      ['\ufeffa', 'a'],
    "[() => util.TextDecoder.create('utf-8', { fatal: true }).decodeToString(Uint8Array.of(0xff)), () => new util.TextEncoder('none')].map(getCode)":
      ['401', '401'],
    'new util.Base64Helper().encodeToStringSync(new Uint8Array(60), util.Type.MIME)': `${'A'.repeat(76)}\r\nAAAA\r\n`,
    "[...(await new util.Base64Helper().decode('-_8\\r\\n'))]": [0xfb, 0xff],
    "getFailure(() => new util.Base64Helper().decodeSync('a@b'))":
      '401: The input string contains unsupported characters',
  }));

it('has the helpers of util', () =>
  assertCases(
    IMPORTS,
    {
      "util.format('%s %i %O %o %%', {}, 2.9, { a: 'x', b: 1 }, [1], 'rest')":
        "[object Object] 2 { a: 'x',\n  b: 1 } [ 1, [length]: 1 ] % rest",
      '[-2, 2].map(util.errnoToString)': ['no such file or directory', 'Unknown system error 2'],
      'util.promisify((value, callback) => callback(null, value + 1))(1)': 2,
      "new Promise((resolve) => util.callbackWrapper(async () => { throw 'failed'; })(resolve))": 'failed',
      'const key = {}; return util.getHash(key) === util.getHash(key)': true,
      "['6/-8', '0:5', '-3/0', '0/0'].map((text) => String(util.RationalNumber.createRationalFromString(text)))": [
        '-3/4',
        '0/1',
        '-Infinity',
        'NaN',
      ],
      '[[1, 3], [2, 4], [1, 0], [0, 0]].map((terms) => new util.RationalNumber(1, 2).compare(new util.RationalNumber(...terms)))':
        [1, 0, -1, -1],
      '[scope.clamp(toLimit(9)), scope.intersect(toLimit(3), toLimit(8)), scope.expand(toLimit(0)), scope.contains(toLimit(6))].map(String)':
        ['5', '[3, 5]', '[0, 5]', 'false'],
      'const types = new util.types(); return [types.isProxy(new Proxy({}, {})), types.isProxy({}), types.isNumberObject(1), types.isNumberObject(Object(1)), types.isMapIterator(new Map().keys())]':
        [true, false, false, true, true],
      "util.Aspect.addAfter(Counter, 'increment', false, (self, result) => result * 10); return new Counter().increment()": 10,
      '[() => new util.LRUCache(0), () => new util.LRUCache().put(1, null)].map(getCode)': ['401', '401'],
    },
    `const toLimit = (value) => ({ value, compareTo: (other) => value >= other.value, toString: () => String(value) });
    const scope = new util.ScopeHelper(toLimit(1), toLimit(5));`,
  ));

it('passes a task a copy of an instance, unless its class is Sendable', () =>
  assertCases(IMPORTS, {
    'const counter = new Counter(); return [await taskpool.execute((copy) => copy.increment(), counter), counter.value]':
      [1, 0],
    'const counter = new SharedCounter(); await taskpool.execute((shared) => shared.value++, counter); return counter.value': 1,
    'taskpool.execute((context) => context === info.context, info.context)': true,
    'taskpool.execute(() => taskpool.Task.isCanceled())': false,
  }));
