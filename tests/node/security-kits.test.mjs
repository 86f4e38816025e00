// `cryptoFramework`, compared with Node's crypto, and the `asset` store.
import assert from 'node:assert/strict';
import crypto from 'node:crypto';
import fs from 'node:fs';
import { it } from 'node:test';

import { ak, state } from './support/fixture.mjs';
import { callSkill, createScript, writeSkillProject } from './support/apps.mjs';

const IMPORTS = `import { cryptoFramework as framework } from '@kit.CryptoArchitectureKit'; import { asset } from '@kit.AssetStoreKit';
  const toBlob = (hex: string) => ({ data: Uint8Array.fromHex(hex) });
  const toHex = (blob) => blob?.data.toHex() ?? '';
  const convertKey = (name: string, hex: string) => framework.createSymKeyGenerator(name).convertKeySync(toBlob(hex));
  const listCodes = async (...operations) => { const codes = []; for (const operation of operations) codes.push((await failure(operation))?.[0] ?? 0); return codes; };
  const toMap = (fields) => new Map(Object.entries(fields).map(([name, value]) => [asset.Tag[name], typeof value === 'string' ? new TextEncoder().encode(value) : value]));
  const listValues = (name: string, query) => asset.querySync(toMap(query)).map((map) => map.has(asset.Tag[name]) && new TextDecoder().decode(map.get(asset.Tag[name])));`;
let appCount = 0;

function installFunctions(functions) {
  const name = `secure${++appCount}`;
  ak(['install', writeSkillProject(`com.test.${name}`, { [name]: createScript(functions, IMPORTS) })]);
  return Object.assign((functionName) => callSkill(name, functionName), { bundleName: `com.test.${name}` });
}

const evaluate = (body) => installFunctions({ f: body })('f');
const createBytes = (length) => Buffer.from(Array.from({ length }, (_, index) => index * 7 + length));
const toHex = (bytes) => bytes.toString('hex');

it('computes digests and HMACs in parts', async () => {
  const hashes = ['SHA1', 'SHA224', 'SHA256', 'SHA384', 'SHA512'];
  const digests = [...hashes, 'MD5', 'SHA3-256', 'SHA3-384', 'SHA3-512'];
  const [data, key] = [createBytes(300), createBytes(200)];
  const actual = await evaluate(`const data = '${toHex(data)}', results = [];
    for (const name of ${JSON.stringify(digests)}) {
      const md = framework.createMd(name);
      md.updateSync(toBlob(data.slice(0, 10)));
      await md.update(toBlob(data.slice(10)));
      results.push([toHex(await md.digest()), md.getMdLength()]);
    }
    for (const mdName of ${JSON.stringify(hashes)}) {
      const mac = framework.createMac({ algName: 'HMAC', mdName });
      await mac.init(convertKey('HMAC', '${toHex(key)}'));
      await new Promise((resolve) => mac.update(toBlob(data), resolve));
      results.push([toHex(mac.doFinalSync()), mac.getMacLength()]);
    }
    return results;`);
  const expected = [
    ...digests.map((name) => crypto.createHash(name)),
    ...hashes.map((name) => crypto.createHmac(name, key)),
  ];
  assert.deepEqual(
    actual,
    expected.map((hash) => hash.update(data).digest()).map((bytes) => [toHex(bytes), bytes.length]),
  );
});

it('encrypts and decrypts with AES in each mode, giving the same parts as OpenSSL', async () => {
  const modes = [
    'ECB|PKCS7',
    'CBC|PKCS5',
    'ECB|NoPadding',
    'CBC|NoPadding',
    'CTR|NoPadding',
    'OFB|NoPadding',
    'CFB|PKCS7',
    'GCM|PKCS7',
  ];
  const cases = [128, 192, 256].flatMap((bitCount) =>
    modes.map((suffix) => {
      const mode = suffix.slice(0, 3);
      const [key, iv, aad] = [bitCount / 8, { ECB: 0, GCM: 12 }[mode] ?? 16, 5].map(createBytes);
      const plaintext = createBytes(/(ECB|CBC)\|No/.test(suffix) ? 48 : 45);
      const cipher = crypto.createCipheriv(`aes-${bitCount}-${mode}`, key, iv).setAutoPadding(!suffix.includes('No'));
      if (mode === 'GCM') cipher.setAAD(aad);
      const parts = [
        cipher.update(plaintext.subarray(0, 21)),
        Buffer.concat([cipher.update(plaintext.subarray(21)), cipher.final()]),
      ];
      const tag = mode === 'GCM' ? toHex(cipher.getAuthTag()) : '';
      const fields = Object.entries({ key, iv, aad, plaintext, ciphertext: Buffer.concat(parts) });
      const expected = [toHex(parts[0]), toHex(parts[1]) + tag, toHex(plaintext)];
      return {
        name: `AES${bitCount}|${suffix}`,
        tag,
        expected,
        ...Object.fromEntries(fields.map(([name, bytes]) => [name, toHex(bytes)])),
      };
    }),
  );
  const actual = await evaluate(`return ${JSON.stringify(cases)}.map((test) => {
    const [cipher, key] = [framework.createCipher(test.name), convertKey(test.name.slice(0, 6), test.key)];
    const params = test.iv ? { iv: toBlob(test.iv), aad: toBlob(test.aad), authTag: toBlob(test.tag) } : null;
    const transform = (mode: number, hex: string) => {
      cipher.initSync(mode, key, params);
      return [cipher.updateSync(toBlob(hex.slice(0, 42))), cipher.doFinalSync(toBlob(hex.slice(42)))].map(toHex);
    };
    const { ENCRYPT_MODE, DECRYPT_MODE } = framework.CryptoMode;
    return [...transform(ENCRYPT_MODE, test.plaintext), transform(DECRYPT_MODE, test.ciphertext).join('')];
  })`);
  cases.forEach(({ name, expected }, index) => assert.deepEqual(actual[index], expected, name));
});

it('generates random bytes and keys, and rejects bad input with its code', async () => {
  const [randomHex, keyHex, codes] = await evaluate(`const zeros = (length: number) => '00'.repeat(length);
    const decrypt = (name: string, params, hex: string) => {
      const cipher = framework.createCipher(name);
      cipher.initSync(1, convertKey('AES128', zeros(16)), params);
      return cipher.doFinal(toBlob(hex));
    };
    const gcm = (ivLength: number, tagLength: number) => ({ iv: toBlob(zeros(ivLength)), authTag: toBlob(zeros(tagLength)) });
    return [
      [1, 2].map(() => toHex(framework.createRandom().generateRandomSync(33))),
      toHex((await framework.createSymKeyGenerator('AES192').generateSymKey()).getEncoded()),
      await listCodes(
        () => decrypt('AES128|GCM|PKCS7', gcm(12, 16), 'ab'),
        () => decrypt('AES128|GCM|PKCS7', gcm(12, 0), 'ab'),
        () => decrypt('AES128|ECB|PKCS7', null, zeros(16)),
        () => decrypt('AES128|ECB|NoPadding', null, zeros(15)),
        () => framework.createCipher('AES128|ECB|PKCS7').doFinal(toBlob('ab')),
        () => decrypt('AES128|CBC|PKCS7', null, zeros(16)),
        () => convertKey('AES256', zeros(16)),
        () => framework.createMd('SHA257'),
        () => framework.createMd('SHA256').update('text'),
        () => framework.createRandom().generateRandom(0),
        () => decrypt('AES128|GCM|PKCS7', gcm(16, 16), 'ab'),
        () => framework.createMd('SM3'),
        () => framework.createAsyKeyGenerator('RSA2048'),
      ),
    ];`);
  assert.deepEqual([new Set(randomHex).size, randomHex[0].length, keyHex.length], [2, 66, 48]);
  assert.deepEqual(codes, [...Array(5).fill(17630001), ...Array(5).fill(401), ...Array(3).fill(801)]);
});

it('keeps assets across restarts, for one app only, and erases a removed secret', async () => {
  const read =
    "return (await failure(() => listValues('ALIAS', {})))?.[0] ?? listValues('SECRET', { ALIAS: 'token', RETURN_TYPE: 0 })";
  const call = installFunctions({
    add: "await asset.add(toMap({ ALIAS: 'token', SECRET: 'correct horse' }))",
    read,
    remove: "await asset.remove(toMap({ ALIAS: 'token' }))",
  });
  const isOnDisk = () =>
    fs
      .globSync(`${state}/data/${call.bundleName}/*/*/asset.db*`)
      .some((file) => fs.readFileSync(file).includes(btoa('correct horse')));
  await call('add');
  ak(['stop']);
  assert.deepEqual([await call('read'), await evaluate(read), isOnDisk()], [['correct horse'], 24000002, true]);
  await call('remove');
  assert.deepEqual([await call('read'), isOnDisk()], [24000002, false]);
});

it('queries, updates and validates assets', async () => {
  const actual = await evaluate(`
    for (const [ALIAS, label] of [['a', 'z'], ['b', 'y'], ['c', 'y']]) asset.addSync(toMap({ ALIAS, SECRET: '1', DATA_LABEL_NORMAL_1: label }));
    await asset.update(toMap({ ALIAS: 'a' }), toMap({ SECRET: '2' }));
    asset.addSync(toMap({ ALIAS: 'c', SECRET: '3', DATA_LABEL_NORMAL_1: 'x', CONFLICT_RESOLUTION: asset.ConflictResolution.OVERWRITE }));
    const codes = await listCodes(
      () => asset.add(toMap({ ALIAS: 'a', SECRET: '4' })),
      () => asset.update(toMap({ ALIAS: 'absent' }), toMap({ SECRET: '4' })),
      () => asset.query(toMap({ RETURN_TYPE: asset.ReturnType.ALL })),
      () => asset.add(toMap({ ALIAS: 'd' })),
      () => asset.add(toMap({ ALIAS: 'd', SECRET: 'x'.repeat(1025) })),
      () => asset.remove(toMap({ SECRET: '1' })),
      () => asset.add(toMap({ ALIAS: 'd', SECRET: '4', AUTH_TYPE: asset.AuthType.ANY })),
    );
    return {
      secrets: ['a', 'b', 'c'].flatMap((ALIAS) => listValues('SECRET', { ALIAS, RETURN_TYPE: asset.ReturnType.ALL })),
      hidden: listValues('SECRET', { ALIAS: 'a' }),
      labelled: listValues('ALIAS', { DATA_LABEL_NORMAL_1: 'z' }),
      paged: listValues('ALIAS', { RETURN_ORDERED_BY: asset.Tag.DATA_LABEL_NORMAL_1, RETURN_OFFSET: 1, RETURN_LIMIT: 1 }),
      codes,
    };`);
  assert.deepEqual(actual, {
    secrets: ['2', '1', '3'],
    hidden: [false],
    labelled: ['a'],
    paged: ['b'],
    codes: [24000003, 24000002, 24000017, 401, 401, 401, 801],
  });
});
