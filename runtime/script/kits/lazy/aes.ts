// AES as a stream in each mode. Apps use the output of `update` at once, so no mode may hold it back until the end.

import { expect } from '../../../../bindings/kit/expect';
import type { Crypto, CryptoStream } from '../system';
import { throwUnsupported } from '../unsupported';
import { concatBytes } from './bytes';

export const AES_MODES = ['ECB', 'CBC', 'CTR', 'OFB', 'CFB', 'CFB8', 'CFB128', 'GCM'];
const BLOCK_BYTES = 16;
const GCM_IV_BYTES = 12;

export interface AesParameters extends Record<'key' | 'iv' | 'aad' | 'authTag', Uint8Array> {
  mode: string;
  isPadded: boolean;
  isEncrypting: boolean;
}

function createUnpaddedStream(crypto: Crypto, { key, iv, isEncrypting }: AesParameters): CryptoStream {
  let pending: Uint8Array | undefined = new Uint8Array();
  return {
    update(input) {
      if (!pending) return undefined;
      const data = concatBytes([pending, input]);
      const blocks = data.subarray(0, data.length - (data.length % BLOCK_BYTES));
      pending = data.slice(blocks.length);
      if (blocks.length === 0) return blocks;
      const output = crypto.transformBlocks(key, iv, blocks, isEncrypting);
      // CBC continues from the last block of ciphertext.
      if (output && iv.length > 0) iv = (isEncrypting ? output : blocks).slice(-BLOCK_BYTES);
      return output;
    },
    finish() {
      const rest = pending;
      pending = undefined;
      return rest?.length === 0 ? rest : undefined;
    },
  };
}

/** GCM encrypts as CTR does, from a counter of 2. The library computes the tag only over a whole message. */
function createGcmStream(crypto: Crypto, parameters: AesParameters): CryptoStream | undefined {
  const { key, iv, aad, authTag, isEncrypting } = parameters;
  const counterStream = crypto.createCipher('CTR', key, Uint8Array.of(...iv, 0, 0, 0, 2), isEncrypting);
  const plaintextParts: Uint8Array[] = [];
  return (
    counterStream && {
      update(input) {
        const output = counterStream.update(input);
        if (output) plaintextParts.push(new Uint8Array(isEncrypting ? input : output));
        return output;
      },
      finish() {
        const tag = counterStream.finish() && crypto.computeGcmTag(key, iv, aad, concatBytes(plaintextParts.splice(0)));
        if (isEncrypting || !tag) return tag;
        return crypto.areEqual(tag, authTag) ? new Uint8Array() : undefined;
      },
    }
  );
}

/** `undefined` if the key does not have the length of an AES key. */
export function createAesStream(crypto: Crypto, parameters: AesParameters): CryptoStream | undefined {
  const { mode, key, iv, isPadded, isEncrypting } = parameters;
  if (mode === 'GCM') {
    expect(iv.length > 0, 'params.iv is missing');
    if (iv.length === GCM_IV_BYTES) return createGcmStream(crypto, parameters);
    throwUnsupported(`AES-GCM with an iv of ${iv.length} bytes`, `only ${GCM_IV_BYTES} bytes are implemented`);
  }
  expect(
    mode === 'ECB' || iv.length === BLOCK_BYTES,
    `params.iv has ${iv.length} bytes, but ${mode} needs ${BLOCK_BYTES}`,
  );
  const stream = crypto.createCipher(mode, key, iv, isEncrypting);
  return stream && !isPadded && ['ECB', 'CBC'].includes(mode) ? createUnpaddedStream(crypto, parameters) : stream;
}
