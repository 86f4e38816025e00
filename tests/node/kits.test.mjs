// The kits that scripts import.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { after, it } from 'node:test';

import { listHosts, readLog, createScript, writeSkillProject, callSkill } from './support/apps.mjs';
import { ak, createTempDirectory, waitUntil, run, writeFiles } from './support/fixture.mjs';

const IMPORTS = `import { hilog } from '@kit.PerformanceAnalysisKit';
  import preferences from '@ohos.data.preferences';
  import { util, JSON as json, url, buffer as bytes, ArrayList, List, HashSet, taskpool } from '@kit.ArkTS';
  import HashMap from '@ohos.util.HashMap';
  import { emitter, systemDateTime } from '@kit.BasicServicesKit';
  import { fileIo as fs } from '@kit.CoreFileKit';
  import http from '@ohos.net.http';`;
let skillCount = 0;

/** Installs the bodies as functions of a new skill, and returns a function that calls one by name. */
function installSkill(bodies, { requests, env } = {}) {
  const name = `kit${++skillCount}`;
  ak(['install', writeSkillProject(`com.test.${name}`, { [name]: createScript(bodies, IMPORTS) }, { requests })], {
    env,
  });
  return Object.assign((functionName, ...args) => callSkill(name, functionName, { args }), {
    bundle: `com.test.${name}`,
  });
}

const evaluate = (body, options) => installSkill({ f: body }, options)('f');

it('has hilog mask what is not public', async () => {
  const call = installSkill({
    f: `hilog.warn(0xff00, 'tag', '%{public}s %{private}s %d %{public}d%%', 'shown', 'secret', 7, 8); console.info('%s!', 'plain', { a: 1 })`,
  });
  await call('f');
  await waitUntil(() => readLog(call.bundle).length === 2);
  assert.deepEqual(readLog(call.bundle), ['W ff00/tag: shown <private> <private> 8%', 'plain! {"a":1}']);
});

it('runs timers in order, and clears them', async () => {
  const body = `const seen = []; clearTimeout(setTimeout(() => seen.push('cleared')));
    await new Promise((resolve) => { const id = setInterval((word) => { if (seen.push(word) === 3) resolve(clearInterval(id)); }, 2, 'tick'); setTimeout(() => seen.push('soon')); });
    return seen`;
  assert.deepEqual(await evaluate(body), ['soon', 'tick', 'tick']);
});

it('keeps flushed preferences through a kill', async () => {
  const call = installSkill({
    save: `const store = await preferences.getPreferences(info.context, 'store');
      for (const [key, value] of Object.entries({ text: '中', number: 0.5, list: [1], bytes: new Uint8Array([1]), big: 2n ** 70n, gone: true })) await store.put(key, value);
      store.deleteSync('gone');
      await new Promise((resolve) => store.flush(resolve));
      store.putSync('unflushed', 1);`,
    load: `const store = preferences.getPreferencesSync(info.context, { name: 'store' });
      return [await store.get('text', ''), store.getSync('number', 0), store.getSync('list', []), store.getSync('bytes') instanceof Uint8Array,
        String(store.getSync('big')), await store.has('gone'), store.getSync('unflushed', 'default'), (await failure(() => store.put('', 1)))[0]]`,
  });
  await call('save');
  process.kill(listHosts(call.bundle)[0].pid, 'SIGKILL');
  await waitUntil(() => listHosts(call.bundle).length === 0);
  assert.deepEqual(await call('load'), ['中', 0.5, [1], true, String(2n ** 70n), false, 'default', 401]);
});

it('encodes and decodes text, and makes UUIDs', async () => {
  const [uuid, ...rest] =
    await evaluate(`const bytes = new util.TextEncoder().encodeInto('a中'), decoder = util.TextDecoder.create('utf-8');
    const base64 = new util.Base64Helper();
    return [util.generateRandomUUID(), [...bytes].map((byte) => decoder.decodeToString(new Uint8Array([byte]), { stream: true })),
      util.TextDecoder.create('gbk').decodeToString(new Uint8Array([0xd6, 0xd0])), base64.encodeToStringSync(bytes), [...base64.decodeSync('AQI=')],
      json.has(json.parse('{"a":1}'), 'a')]`);
  assert.match(uuid, /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
  assert.deepEqual(rest, [['a', '', '', '中'], '中', 'YeS4rQ==', [1, 2], true]);
});

it('reads and writes files, with OpenHarmony codes', async () => {
  const body = `const dir = info.context.filesDir + '/a/b', path = dir + '/note.txt', buffer = new ArrayBuffer(2);
    await fs.mkdir(dir, true);
    const file = fs.openSync(path, fs.OpenMode.CREATE | fs.OpenMode.READ_WRITE);
    const written = await fs.write(file.fd, 'abc中');
    fs.readSync(file.fd, buffer, { offset: 1 });
    fs.closeSync(file);
    fs.copyFileSync(path, dir + '/copy.md');
    const codes = await Promise.all([() => fs.statSync(dir + '/no'), () => fs.mkdir(dir), () => fs.closeSync(file), () => fs.listFile('/home')].map(failure));
    return [written, [...new Uint8Array(buffer)], await fs.readText(path), fs.statSync(path).size, fs.statSync(dir).isDirectory(), fs.listFileSync(dir),
      fs.listFileSync(info.context.filesDir, { recursion: true, filter: { suffix: ['.md'] } }), fs.accessSync(dir + '/no'), codes.map(([code]) => code)]`;
  assert.deepEqual(await evaluate(body), [
    6,
    [98, 99],
    'abc中',
    6,
    true,
    ['copy.md', 'note.txt'],
    ['/a/b/copy.md'],
    false,
    [13900002, 13900015, 13900008, 13900012],
  ]);
});

it('has containers and a cache', async () => {
  const body = `const [map, set, list, cache] = [new HashMap(), new HashSet(), new ArrayList(), new util.LRUCache(2)];
    map.set('a', 1); [10, 9, 8].forEach((value) => list.add(value)); list.remove(8); list.sort();
    cache.put('a', 1); cache.put('b', 2); cache.get('a'); cache.put('c', 3);
    return [map.hasKey('a'), map.remove('a'), map.length, set.add(1), set.add(1), list[0], list.subArrayList(1, 2).convertToArray(),
      (await failure(() => list.removeByIndex(2)))[0], cache.keys()]`;
  assert.deepEqual(await evaluate(body), [true, 1, 0, true, false, 9, [10], 10200001, ['a', 'c']]);
});

it('parses URLs and converts buffers', async () => {
  const body = `const link = url.URL.parseURL('../c?d=1+2', 'https://A.example/a/b/'), data = bytes.concat([bytes.from('中'), bytes.from('0102', 'hex')]);
    link.params.append('城', 'a&b'); link.port = '81';
    return [link.href, link.params.get('d'), (await failure(() => url.URL.parseURL('no')))[0], data.toString('base64'), data.toString('utf-8', 0, 3), data.readUInt16BE(3)]`;
  assert.deepEqual(await evaluate(body), [
    'https://a.example:81/a/c?d=1+2&%E5%9F%8E=a%26b',
    '1 2',
    10200002,
    '5LitAQI=',
    '中',
    258,
  ]);
});

it('delivers eventHub events at once and emitter events later', async () => {
  const body = `const seen = [], hub = info.context.eventHub;
    emitter.once('e', ({ data }) => seen.push(data)); emitter.emit('e', { data: 'emitter' }); emitter.emit('e', { data: 'again' });
    hub.on('e', (word) => seen.push(word)); hub.emit('e', 'hub'); hub.off('e'); hub.emit('e', 'again');
    await new Promise((resolve) => setTimeout(resolve, 5));
    return [seen, Math.abs(systemDateTime.getTime() - Date.now()) < 1000]`;
  assert.deepEqual(await evaluate(body), [['hub', 'emitter'], true]);
});

it('formats and sorts for a locale, or throws 801', async () => {
  const CASES = {
    "day.toLocaleDateString('zh-CN')": '2026/3/5',
    "day.toLocaleString('zh-CN')": '2026/3/5 14:07:00',
    'day.toLocaleString()': '3/5/2026, 2:07:00 PM',
    "day.toLocaleTimeString('zh-CN', { hour: '2-digit', minute: '2-digit', hour12: false })": '14:07',
    "day.toLocaleDateString('zh-CN', { weekday: 'long' })": '星期四',
    "new Intl.DateTimeFormat('en-US', { dateStyle: 'full' }).format(day)": 'Thursday, March 5, 2026',
    "new Date(Date.UTC(2026, 0, 1, 20)).toLocaleString('zh-CN', { timeZone: 'Asia/Shanghai' })": '2026/1/2 04:00:00',
    "(1234567.5).toLocaleString('zh-CN', { minimumFractionDigits: 2 })": '1,234,567.50',
    "(-1.005).toLocaleString('zh-CN', { style: 'currency', currency: 'CNY' })": '-¥1.01',
    "Intl.NumberFormat('en-US', { style: 'percent' }).format(0.256)": '26%',
    "['张三', '李四', '阿宝'].sort((a, b) => a.localeCompare(b, 'zh-CN')).join()": '阿宝,李四,张三',
    "['b', 'A', 'a', 'B'].sort((a, b) => a.localeCompare(b)).join()": 'a,A,b,B',
    "['a10', 'a9'].sort(new Intl.Collator('en', { numeric: true }).compare).join()": 'a9,a10',
    "(await failure(() => day.toLocaleString('de-DE')))[0]": 801,
    "(await failure(() => (1).toLocaleString('en', { notation: 'compact' })))[0]": 801,
    "(await failure(() => new Intl.PluralRules('en')))[0]": 801,
  };
  assert.deepEqual(
    await evaluate(`const day = new Date(2026, 2, 5, 14, 7); return [${Object.keys(CASES)}]`),
    Object.values(CASES),
  );
});

/** Returns the address of a server on loopback. */
async function startServer(handler, tls) {
  const server = tls ? https.createServer(tls, handler) : http.createServer(handler);
  after(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}`;
}

async function echoRequest(request, response) {
  if (request.url === '/slow') return;
  const body = (await request.toArray()).join('');
  response.writeHead(request.url === '/absent' ? 404 : 200, { 'Content-Type': 'application/json' });
  response.end(JSON.stringify([request.method, request.url, request.headers['x-key'] ?? '', body]));
}

const FETCH = `const request = http.createHttp(), options = JSON.parse(argv[1]);
  try { const { responseCode, result } = await request.request(argv[0], options); return [responseCode, result]; }
  catch (error) { return error.code; } finally { request.destroy(); }`;
const DIRECT = Object.fromEntries(
  ['http_proxy', 'https_proxy', 'all_proxy'].flatMap((name) => [name, name.toUpperCase()]).map((name) => [name, '']),
);

it('makes HTTP requests, only with INTERNET', async () => {
  const base = await startServer(echoRequest);
  const [online, offline] = [
    installSkill({ fetch: FETCH }, { requests: ['INTERNET'], env: DIRECT }),
    installSkill({ fetch: FETCH }),
  ];
  assert.equal(await offline('fetch', base, {}), 201);
  assert.deepEqual(
    await online('fetch', `${base}/城市 x`, { extraData: { q: 'a&b' }, header: { 'X-Key': 'k' }, expectDataType: 1 }),
    [200, ['GET', '/%E5%9F%8E%E5%B8%82%20x?q=a%26b', 'k', '']],
  );
  assert.deepEqual(await online('fetch', `${base}/absent`, { method: 'POST', extraData: { a: 1 } }), [
    404,
    JSON.stringify(['POST', '/absent', '', '{"a":1}']),
  ]);
  const form = {
    method: 'POST',
    expectDataType: 1,
    multiFormDataList: [{ name: 'a', contentType: 'text/plain', remoteFileName: 'a.txt', data: '中' }],
  };
  const sent =
    /^--(\S+)\r\nContent-Disposition: form-data; name="a"; filename="a.txt"\r\nContent-Type: text\/plain\r\n\r\n中\r\n--\1--\r\n$/;
  assert.match((await online('fetch', base, form))[1][3], sent);
  for (const option of [{ caPath: '/ca.pem' }, { usingProxy: { host: '127.0.0.1' } }])
    assert.equal(await online('fetch', base, option), 801);
  const failures = [
    [`${base}/slow`, { readTimeout: 100 }],
    [base, { maxLimit: 3 }],
    [base, { header: { a: 'b\r\nInjected: 1' } }],
    ['no url', {}],
  ];
  assert.deepEqual(
    await Promise.all(failures.map((args) => online('fetch', ...args))),
    [2300028, 2300063, 2300003, 2300003],
  );
});

it('verifies TLS certificates', async () => {
  const cwd = createTempDirectory();
  const subject = '-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE';
  run(
    'sh',
    [
      '-c',
      `openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert ${subject}`,
    ],
    { cwd },
  );
  const url = await startServer(echoRequest, {
    key: fs.readFileSync(`${cwd}/key`),
    cert: fs.readFileSync(`${cwd}/cert`),
  });
  const fetchWith = (env) =>
    installSkill({ fetch: FETCH }, { requests: ['INTERNET'], env: { ...DIRECT, ...env } })('fetch', url, {});
  assert.equal(await fetchWith({}), 2300060);
  assert.equal((await fetchWith({ SSL_CERT_FILE: `${cwd}/cert` }))[0], 200);
});

it('follows redirects with the body, and keeps credentials within their origin', async () => {
  const redirect = async (request, response) => {
    const [query, body] = [new URL(request.url, 'http://host').searchParams, (await request.toArray()).join('')];
    response.writeHead(Number(query.get('status') ?? 200), { Location: query.get('to') ?? request.url });
    response.end(
      JSON.stringify([
        request.method,
        body,
        request.headers.authorization ?? '',
        Buffer.from(request.headers['x-city'], 'latin1').toString(),
      ]),
    );
  };
  const [base, other, call] = [
    await startServer(redirect),
    await startServer(redirect),
    installSkill({ fetch: FETCH }, { requests: ['INTERNET'], env: DIRECT }),
  ];
  const post = (query, more) =>
    call('fetch', `${base}/?${query}`, {
      method: 'POST',
      extraData: 'x',
      header: { Authorization: 'key', 'X-City': '北京' },
      expectDataType: 1,
      ...more,
    });
  assert.deepEqual(
    await Promise.all(
      ['status=307&to=/', 'status=302&to=/', `status=308&to=${other}`, 'status=307'].map((query) => post(query)),
    ),
    [[200, ['POST', 'x', 'key', '北京']], [200, ['GET', '', 'key', '北京']], [200, ['POST', 'x', '', '北京']], 2300047],
  );
  assert.equal((await post('status=307&to=/', { maxRedirects: 0 }))[0], 307);
});

it('corrupts no file through a second close, or a copy onto itself', async () => {
  const body = `const open = (name) => fs.openSync(info.context.filesDir + name, fs.OpenMode.CREATE | fs.OpenMode.READ_WRITE);
    const first = open('/a'); fs.closeSync(first); const second = open('/b');
    const closed = await failure(() => fs.closeSync(first)); fs.writeSync(second.fd, 'kept');
    return [closed[0], (await failure(() => fs.copyFileSync(second.path, second.path)))[0], fs.readTextSync(second.path)]`;
  assert.deepEqual(await evaluate(body), [13900008, 13900020, 'kept']);
});

it('persists maps, sets and dates, searches bytes, and parses large integers', async () => {
  const call = installSkill({
    f: `const defaults = { map: new Map([[argv[0], 1]]), set: new Set(argv), date: new Date(argv[0].length) };
    for (const [key, value] of Object.entries(defaults)) PersistentStorage.persistProp(key, value);
    return [AppStorage.get('map').get('first'), AppStorage.get('set').has('first'), AppStorage.setAndProp('date').get().getTime()]`,
  });
  await call('f', 'first');
  ak(['env', call.bundle, 'RESTART=1']);
  assert.deepEqual(await call('f', 'later on'), [1, true, 5]);
  const body = `const text = bytes.from('abcabd');
    return [[text.indexOf('abd'), text.indexOf('b', -2), text.indexOf('x'), text.lastIndexOf('ab'), text.lastIndexOf('ab', 2)],
      json.parse('[12345678901234567890, 1]', undefined, { bigIntMode: json.BigIntMode.PARSE_AS_BIGINT }).map((value) => typeof value + value)]`;
  assert.deepEqual(await evaluate(body), [
    [3, 4, -1, 3, 0],
    ['bigint12345678901234567890', 'number1'],
  ]);
});

it('replaces all of an open file by a copy', async () => {
  const body = `const open = (name, text) => { const file = fs.openSync(info.context.filesDir + name, fs.OpenMode.CREATE | fs.OpenMode.READ_WRITE); fs.writeSync(file.fd, text); return file; };
    const [from, to] = [open('/a', 'short'), open('/b', 'rather longer')];
    fs.copyFileSync(from.fd, to.fd);
    return [fs.readTextSync(to.path), to.getParent() === info.context.filesDir, (await failure(() => fs.mmapSync(to)))[0]]`;
  assert.deepEqual(await evaluate(body), ['short', true, 801]);
});

it('drops a BOM, writes a BigInt and packs odd sizes as OpenHarmony does', async () => {
  const body = `const marked = Uint8Array.of(0xef, 0xbb, 0xbf, 0x61), packed = bytes.alloc(6);
    packed.writeIntBE(-2, 0, 3); packed.writeUIntLE(0x010203, 3, 3);
    return [[true, false].map((ignoreBOM) => util.TextDecoder.create('utf-8', { ignoreBOM }).decodeToString(marked)), new TextDecoder().decode(marked),
      json.stringify({ id: 112233445566778899n, list: [1n] }), json.stringify({ a: 1n, b: 2 }, ['a']),
      packed.toString('hex'), packed.readIntBE(0, 3), packed.readUIntLE(3, 3), packed.compare(bytes.alloc(1))]`;
  assert.deepEqual(await evaluate(body), [
    ['a', '\ufeffa'],
    'a',
    '{"id":112233445566778899,"list":[1]}',
    '{"a":1}',
    'fffffe030201',
    -2,
    0x010203,
    1,
  ]);
});

it('lists cookies, reads a misspelt charset, and never gives compressed bytes as text', async () => {
  const base = await startServer((request, response) => {
    const headers = {
      'Content-Type': 'text/html; charset=gb-2312',
      'Set-Cookie': ['a=1; Expires=Wed, 21 Oct 2030', 'b=2'],
      'X-Accepted': request.headers['accept-encoding'],
    };
    response.writeHead(200, request.url === '/br' ? { 'Content-Encoding': 'br' } : headers).end(Buffer.of(0xd6, 0xd0));
  });
  const body = `const get = (path) => http.createHttp().request('${base}' + path, { header: { 'Accept-Encoding': 'gzip, deflate, br' } });
    const { header, result } = await get('/');
    return [result, header['set-cookie'], header['x-accepted'], (await failure(() => get('/br')))[0]]`;
  assert.deepEqual(await evaluate(body, { requests: ['INTERNET'], env: DIRECT }), [
    '中',
    ['a=1; Expires=Wed, 21 Oct 2030', 'b=2'],
    'gzip',
    2300061,
  ]);
});

it('sends body and queryParams, and leaves absent values out', async () => {
  const body = `const send = async (path, options) => JSON.parse((await http.createHttp().request(argv[0] + path, options)).result).filter(Boolean).join(' ');
    return Promise.all([send('/a', { method: 'POST', body: { a: 1 }, extraData: 'no', queryParams: { id: [7, 8], all: null, no: undefined } }),
      send('/a?b', { method: 'DELETE', queryParams: 'id=7' }), send('/v1/../v2', { extraData: { q: 'x', page: undefined, tag: null } }), send("/.well-known?o'b", { queryParams: {}, extraData: 'c=#f00' }),
      failure(() => send('/', { usingSocks5Proxy: { host: '127.0.0.1' } })).then(([code]) => code), failure(() => http.createHttp().requestSync(argv[0])).then(([code]) => code)])`;
  const sent = await installSkill({ f: body }, { requests: ['INTERNET'], env: DIRECT })(
    'f',
    await startServer(echoRequest),
  );
  assert.deepEqual(sent, [
    'POST /a?id=7&id=8&all {"a":1}',
    'DELETE /a?b&id=7',
    'GET /v2?q=x',
    "GET /.well-known?o'b&c=%23f00",
    801,
    801,
  ]);
});

it("keeps a login's cookie through its redirect, and repeats a GET, but no POST, on a connection that has died", async () => {
  const [used, attempts] = [new WeakSet(), []];
  const base = await startServer((request, response) => {
    if (request.url === '/login') used.add(request.socket);
    if (request.url === '/login')
      return response.writeHead(302, { Location: '/home', 'Set-Cookie': 'sid=1; Path=/; HttpOnly' }).end();
    const wasUsed = used.has(request.socket);
    if (request.url === '/once') attempts.push(`${request.method} on a ${wasUsed ? 'used' : 'new'} connection`);
    if (request.url === '/once' && wasUsed) return request.socket.destroy();
    used.add(request.socket);
    response.end(request.headers.cookie ?? 'none');
  });
  const body = `const send = (path, options) => http.createHttp().request('${base}' + path, options);
    const { result, cookies, performanceTiming } = await send('/login', { header: { Cookie: 'own=2' } });
    // Each request to /once needs a used connection in the pool, and closes it.
    const sendOnUsedConnection = async (options) => (await send('/'), send('/once', options));
    return [result, cookies, performanceTiming.totalTiming > 0, (await sendOnUsedConnection()).result, (await failure(() => sendOnUsedConnection({ method: 'POST' })))[0]]`;
  assert.deepEqual(await evaluate(body, { requests: ['INTERNET'], env: DIRECT }), [
    'sid=1; own=2',
    '#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\t1',
    true,
    'none',
    2300056,
  ]);
  assert.deepEqual(attempts, ['GET on a used connection', 'GET on a new connection', 'POST on a used connection']);
});

function assertSameAsNode(code, env) {
  const file = `${writeFiles(createTempDirectory(), { 'same.js': `console.log(JSON.stringify((() => { ${code} })()));` })}/same.js`;
  assert.deepEqual(
    JSON.parse(ak(['run', file], { env }).stdout),
    JSON.parse(run(process.execPath, [file], { env }).stdout),
  );
}

it('has the legacy static properties of RegExp', () => {
  assertSameAsNode(
    `const seen = [RegExp.$9, /(y+)(x)?/.test('a yyyy-MM') && 'yyyy-MM'.replace(RegExp.$1, '2024')];
    /no/.test('');
    new Date('2024-03-10T05:30Z');
    seen.push(RegExp.$2, RegExp.lastMatch, RegExp.leftContext, RegExp["$'"]);
    /(a)(b)/.exec('ab').shift();
    return [...seen, RegExp.$1, 'a1b2'.replace(/\\w(\\d)/g, '-'), RegExp.$1, 'k=v'.match(/(.)=(.)/) && RegExp.lastParen]`,
    { TZ: 'Asia/Shanghai' },
  );
});

for (const TZ of ['America/New_York', 'Europe/Berlin', 'Australia/Sydney', 'Asia/Shanghai']) {
  it(`reads local times as Node does around daylight saving transitions, in ${TZ}`, () => {
    assertSameAsNode(
      `const times = [new (class extends Date {})(2024, 0) instanceof Date, new Date().constructor === Date, new Date(NaN).setFullYear(2024), Date.parse('no')];
      for (const day of ['2024-03-10', '2024-03-31', '2024-04-07', '2024-10-05', '2024-10-06', '2024-10-27', '2024-11-03', '1988-04-17', '1988-09-11']) {
        const [year, month, date] = day.split('-').map(Number);
        for (let hour = 0; hour < 24; hour++) {
          const clock = String(hour).padStart(2, '0') + ':30';
          const texts = [day, day + 'T' + clock, day + 'T' + clock + 'Z', day + 'T' + clock + ':00-05:00', day.replaceAll('-', '/') + ' ' + clock];
          times.push(+new Date(year, month - 1, date, hour, 30), new Date(year, month - 1, date, 12).setHours(hour), ...texts.map((text) => +new Date(text)));
        }
      }
      return times`,
      { TZ },
    );
  });
}

it('passes events and tasks a copy, and calls no listener that has been removed', async () => {
  const body = `const [seen, data] = [[], { list: [0], map: new Map() }], removed = () => seen.push('removed');
    data.self = data;
    emitter.on('copy', (event) => (seen.push(event.data.self.list[0], event.data.map.size), emitter.off('copy', removed))); emitter.on('copy', removed);
    for (const n of [1, 2]) { data.list[0] = n; data.map.set(n, n); emitter.emit('copy', { data }); }
    const group = new taskpool.TaskGroup(), list = new List();
    group.addTask((a, b) => a + b, 1, 2); group.addTask(new taskpool.Task('named', (array) => array.push(3), data.list));
    list.add('a'); list.add('b');
    return [await taskpool.execute(group), data.list, seen, (await failure(() => taskpool.execute(() => JSON.parse('{')))).length, list.getSubList(1, 2).getFirst()]`;
  assert.deepEqual(await evaluate(body), [[3, 2], [2], [1, 1, 2, 2], 2, 'b']);
});

it('saves a persisted list that is changed in place, and rejects bytes that it would lose', async () => {
  const call = installSkill({
    push: `PersistentStorage.persistProp('list', []); return AppStorage.get('list').push('x')`,
    put: `return (await failure(() => preferences.getPreferencesSync(info.context, 'store').putSync('k', new ArrayBuffer(1))))[0]`,
  });
  assert.deepEqual([await call('push'), await call('push'), await call('put')], [1, 2, 401]);
  ak(['env', call.bundle, 'RESTART=1']);
  assert.equal(await call('push'), 3);
});

it('gives a part of a buffer its own bytes, and still writes through it', async () => {
  const body = `const whole = bytes.from(new String('hello')), part = whole.subarray(1, 3);
    part.writeUInt8(97, 1);
    return [bytes.from(part.buffer).toString(null), bytes.from(part.buffer, part.byteOffset, 1).toString(), whole.toString()]`;
  assert.deepEqual(await evaluate(body), ['ea', 'e', 'healo']);
});

it('saves a change that comes too soon after the last scan of a large persisted object', async () => {
  const call = installSkill({
    f: `PersistentStorage.persistProp('large', Array.from({ length: 50000 }, (_, n) => ({ n })));
    await new Promise((resolve) => setTimeout(resolve));
    AppStorage.get('large').push('the-latest');
    return info.context.preferencesDir`,
  });
  const file = `${await call('f')}/persistent_storage.json`;
  await waitUntil(() => fs.readFileSync(file, 'utf8').includes('the-latest'));
});

it('reports a truncated body by its cause, and rejects a misspelt option', async () => {
  const base = await startServer((request) => request.socket.end('HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nabc'));
  const call = installSkill({ fetch: FETCH }, { requests: ['INTERNET'], env: DIRECT });
  assert.equal(await call('fetch', base, {}), 2300018);
  assert.equal(await call('fetch', base, { extra_data: 'lost' }), 401);
});

it('writes buffers in any encoding, through shared memory, and only within range', async () => {
  const body = `const array = new Uint8Array(2), target = bytes.alloc(3);
    bytes.from(array).fill(1); bytes.from(bytes.from(array)).fill(2);
    target.write('ff', 'hex'); target.write('ee', 1, 'hex');
    const writes = [() => target.writeUInt8(300), () => target.writeInt16BE(32768), () => target.writeUIntLE(-1, 0, 3)];
    return { shared: [...array], codes: (await Promise.all(writes.map(failure))).map((error) => error?.[0]), written: target.toString('hex') }`;
  assert.deepEqual(await evaluate(body), { shared: [1, 1], codes: [10200001, 10200001, 10200001], written: 'ffee00' });
});

it('lets a subclass override the methods of LRUCache, and has file times in nanoseconds', async () => {
  const body = `const cache = new (class extends util.LRUCache { isEmpty() { return 'overridden'; } })(2), stat = fs.statSync(info.context.filesDir);
    cache.put('a', 1); cache.get('a'); cache.get('b');
    return [cache.isEmpty(), String(cache), Number(stat.mtimeNs / 1_000_000_000n) === stat.mtime, stat.isBlockDevice()]`;
  assert.deepEqual(await evaluate(body), [
    'overridden',
    'LRUCache[ maxSize = 2, hits = 1, misses = 1, hitRate = 50% ]',
    true,
    false,
  ]);
});
