// `cryptoFramework`: digests, HMAC, random bytes and symmetric keys. `aes.ts` has the ciphers.

import { BusinessError } from '../../../../bindings/kit/bridge';
import { expect } from '../../../../bindings/kit/expect';
import { addAsyncForms } from '../callbacks';
import { type CryptoStream, system } from '../system';
import { throwUnsupported } from '../unsupported';
import { AES_MODES, type AesParameters, createAesStream } from './aes';
import { concatBytes } from './bytes';

const CRYPTO_OPERATION_ERROR = 17630001;
const MAX_RANDOM_BYTES = 2 ** 31 - 1;
const MAX_HMAC_KEY_BYTES = 4096;
/** The algorithms that a device has. Any other name is a mistake of the caller. */
const DEVICE_ALGORITHM_PATTERN =
  /^(?:MD[245]|SM[234]|SHA3-|SHAKE|RIPEMD|CMAC|RSA|3?DES|RC[24]|ChaCha|Blowfish|CAST|AES\d*(?:-WRAP|\|(?:CCM|XTS|CFB1|CFB64)\b))/;
const HASH_BYTES: Record<string, number> = { SHA1: 20, SHA224: 28, SHA256: 32, SHA384: 48, SHA512: 64 };
const DIGEST_BYTES: Record<string, number> = { ...HASH_BYTES, MD5: 16, 'SHA3-256': 32, 'SHA3-384': 48, 'SHA3-512': 64 };

const crypto = system.createCrypto();

interface DataBlob {
  data: Uint8Array;
}

function getBytes(blob: DataBlob | null | undefined, name: string): Uint8Array {
  expect(blob?.data instanceof Uint8Array, `${name} must be a DataBlob, whose data is a Uint8Array`);
  return (blob as DataBlob).data;
}

function rejectAlgorithm(functionName: string, algorithm: unknown): never {
  if (typeof algorithm === 'string' && DEVICE_ALGORITHM_PATTERN.test(algorithm))
    throwUnsupported(`cryptoFramework.${functionName}('${algorithm}')`, 'abilitykit lacks this algorithm');
  throw new BusinessError(401, `${functionName}: there is no algorithm ${String(algorithm)}`);
}

function requireResult<T>(result: T | undefined, cause: string): T {
  if (result === undefined) throw new BusinessError(CRYPTO_OPERATION_ERROR, cause);
  return result;
}

const generateBytes = (length: number): Uint8Array =>
  requireResult(crypto.generateRandom(new Uint8Array(length)), 'the random generator failed');

class Random {
  readonly algName = 'CTR_DRBG';

  generateRandomSync(length: number): DataBlob {
    const isValid = Number.isInteger(length) && length > 0 && length <= MAX_RANDOM_BYTES;
    expect(isValid, `len is ${length}, but must be 1 to ${MAX_RANDOM_BYTES}`);
    return { data: generateBytes(length) };
  }

  /** A seed only adds entropy, and the generator has the kernel's. */
  setSeed(seed: DataBlob): void {
    getBytes(seed, 'seed');
  }
}

class SymKey {
  readonly format = 'RAW';
  #bytes: Uint8Array;

  constructor(
    readonly algName: string,
    bytes: Uint8Array,
  ) {
    this.#bytes = bytes;
  }

  getEncoded(): DataBlob {
    return { data: this.#bytes.slice() };
  }

  getKeySize(): number {
    return this.#bytes.length * 8;
  }

  clearMem(): void {
    this.#bytes.fill(0);
    this.#bytes = new Uint8Array();
  }
}

function getKeyBytes(key: SymKey): Uint8Array {
  expect(key instanceof SymKey, 'key must be a SymKey');
  const { data } = key.getEncoded();
  return requireResult(data.length > 0 ? data : undefined, 'the key has been cleared');
}

class SymKeyGenerator {
  /** Absent for `HMAC`, which converts a key of any length. */
  readonly #keyLength: number | undefined;

  constructor(readonly algName: string) {
    const [, bitCount, hash] = /^(?:AES(128|192|256)|HMAC\|(\w+))$/.exec(algName) ?? [];
    this.#keyLength = bitCount ? Number(bitCount) / 8 : HASH_BYTES[hash ?? ''];
    if (!this.#keyLength && algName !== 'HMAC') rejectAlgorithm('createSymKeyGenerator', hash ?? algName);
  }

  generateSymKeySync(): SymKey {
    return this.#createKey(generateBytes(requireResult(this.#keyLength, 'name the hash, as in HMAC|SHA256')));
  }

  convertKeySync(key: DataBlob): SymKey {
    const bytes = getBytes(key, 'key');
    const isValid = this.#keyLength
      ? bytes.length === this.#keyLength
      : bytes.length > 0 && bytes.length <= MAX_HMAC_KEY_BYTES;
    const expected = this.#keyLength ?? `1 to ${MAX_HMAC_KEY_BYTES}`;
    expect(isValid, `key has ${bytes.length} bytes, but ${this.algName} needs ${expected}`);
    return this.#createKey(new Uint8Array(bytes));
  }

  #createKey(bytes: Uint8Array): SymKey {
    return new SymKey(`${this.algName.startsWith('AES') ? 'AES' : 'HMAC'}${bytes.length * 8}`, bytes);
  }
}

class Md {
  #stream: CryptoStream | undefined;

  constructor(readonly algName: string) {
    if (!Object.hasOwn(DIGEST_BYTES, algName)) rejectAlgorithm('createMd', algName);
  }

  updateSync(input: DataBlob): void {
    this.#getStream().update(getBytes(input, 'input'));
  }

  digestSync(): DataBlob {
    const data = requireResult(this.#getStream().finish(), 'the digest failed');
    this.#stream = undefined;
    return { data };
  }

  getMdLength(): number | undefined {
    return DIGEST_BYTES[this.algName];
  }

  #getStream(): CryptoStream {
    return (this.#stream ??= requireResult(crypto.createHash(this.algName, undefined), 'the digest failed'));
  }
}

class Mac {
  readonly algName: string;
  #stream: CryptoStream | undefined;

  constructor(spec: string | { algName: string; mdName?: string }) {
    this.algName = typeof spec === 'string' ? spec : spec?.algName === 'HMAC' ? String(spec.mdName) : spec?.algName;
    if (!Object.hasOwn(HASH_BYTES, this.algName)) rejectAlgorithm('createMac', this.algName);
  }

  initSync(key: SymKey): void {
    this.#stream = crypto.createHash(this.algName, getKeyBytes(key));
  }

  updateSync(input: DataBlob): void {
    const bytes = getBytes(input, 'input');
    requireResult(this.#stream?.update(bytes), 'call init first');
  }

  doFinalSync(): DataBlob {
    return { data: requireResult(this.#stream?.finish(), 'call init first') };
  }

  getMacLength(): number | undefined {
    return HASH_BYTES[this.algName];
  }
}

/** As on a device, empty output is `null`. */
const toOutputBlob = (data: Uint8Array): DataBlob | null => (data.length > 0 ? { data } : null);

class Cipher {
  readonly #mode: string;
  readonly #isPadded: boolean;
  #stream: CryptoStream | undefined;

  constructor(readonly algName: string) {
    const [, mode = '', padding] = /^AES(?:128|192|256)?\|(\w+)(?:\|(PKCS[57]|NoPadding))?$/.exec(algName) ?? [];
    if (!AES_MODES.includes(mode)) rejectAlgorithm('createCipher', algName);
    [this.#mode, this.#isPadded] = [mode, padding?.startsWith('PKCS') ?? false];
  }

  initSync(opMode: number, key: SymKey, params?: Partial<Record<'iv' | 'aad' | 'authTag', DataBlob>> | null): void {
    expect(opMode === 0 || opMode === 1, 'opMode must be ENCRYPT_MODE or DECRYPT_MODE');
    const copyParameter = (name: 'iv' | 'aad' | 'authTag'): Uint8Array =>
      new Uint8Array(params?.[name] ? getBytes(params[name], `params.${name}`) : []);
    const parameters: AesParameters = {
      mode: this.#mode,
      isPadded: this.#isPadded,
      isEncrypting: opMode === 0,
      key: getKeyBytes(key),
      iv: this.#mode === 'ECB' ? new Uint8Array() : copyParameter('iv'),
      aad: copyParameter('aad'),
      authTag: copyParameter('authTag'),
    };
    this.#stream = requireResult(createAesStream(crypto, parameters), `a ${key.algName} key is not an AES key`);
  }

  updateSync(data: DataBlob): DataBlob | null {
    return toOutputBlob(this.#update(getBytes(data, 'data')));
  }

  doFinalSync(data: DataBlob | null): DataBlob | null {
    const output = this.#update(data === null ? new Uint8Array() : getBytes(data, 'data'));
    const last = requireResult(this.#stream?.finish(), 'the key, padding, length or authTag does not match the data');
    return toOutputBlob(concatBytes([output, last]));
  }

  #update(input: Uint8Array): Uint8Array {
    return requireResult(this.#stream?.update(input), 'call init first');
  }
}

for (const type of [Random, SymKeyGenerator, Md, Mac, Cipher]) addAsyncForms(type.prototype);

export const cryptoFramework = {
  createRandom: (): Random => new Random(),
  createSymKeyGenerator: (algName: string): SymKeyGenerator => new SymKeyGenerator(algName),
  createMd: (algName: string): Md => new Md(algName),
  createMac: (spec: string): Mac => new Mac(spec),
  createCipher: (transformation: string): Cipher => new Cipher(transformation),
};
