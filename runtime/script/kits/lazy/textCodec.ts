// `util.TextEncoder`, `util.TextDecoder` and `util.StringDecoder`, for every encoding of the Encoding Standard.

import { system } from '../system';
import { concatBytes, isArrayBuffer, toBytes, toCodeUnits } from './bytes';
import { INVALID_PARAMETER, createError, isAbsent, requireString, requireType } from './kitErrors';

const ASCII_SUBSTITUTE = 0x1a;
/** What a device writes for a character that the encoding lacks, where that is not `ASCII_SUBSTITUTE`. */
const SUBSTITUTES: Record<string, number[]> = {
  ibm866: [0x7f],
  macintosh: [0x3f],
  shift_jis: [0xfc, 0xfc],
  'windows-874': [0x3f],
};

const getCanonicalName = (label: string): string => system.decodeText(new Uint8Array(), label, true)[2];

/** Returns `label` as it is spelt, as a device does. */
function requireEncoding(label: string): string {
  requireString(label);
  try {
    getCanonicalName(label);
  } catch {
    throw createError(INVALID_PARAMETER, `Parameter error. The encoding ${label} is unknown.`);
  }
  return label;
}

function requireBytes(input: unknown): void {
  if (ArrayBuffer.isView(input) || isArrayBuffer(input)) return;
  throw createError(INVALID_PARAMETER, 'Parameter error. The type of Parameter must be Uint8Array.');
}

function swapBytePairs(bytes: Uint8Array): Uint8Array {
  return bytes.map((_, index) => bytes[index ^ 1]!);
}

interface EncodeResult {
  read: number;
  written: number;
}

export class TextEncoder {
  readonly encoding: string;
  readonly #canonicalName: string;

  constructor(encoding?: string | null) {
    this.encoding = requireEncoding(encoding ?? 'utf-8');
    this.#canonicalName = getCanonicalName(this.encoding);
  }

  static create(encoding?: string): TextEncoder {
    return new TextEncoder(encoding);
  }

  /** Without `input`, a device returns undefined. */
  encode(input?: string | null): Uint8Array | undefined {
    if (isAbsent(input)) return undefined;
    requireType(typeof input === 'string', 'Parameter', 'string.');
    return this.#encodeText(input);
  }

  #encodeText(text: string): Uint8Array {
    switch (this.#canonicalName) {
      case 'utf-8':
        return system.encodeUtf8(text);
      case 'utf-16le':
        return toCodeUnits(text, Uint16Array);
      case 'utf-16be':
        return swapBytePairs(toCodeUnits(text, Uint16Array));
      default:
        return system.encodeText(text, this.#canonicalName, SUBSTITUTES[this.#canonicalName] ?? [ASCII_SUBSTITUTE]);
    }
  }

  /** With `destination`, it is the deprecated name of `encodeIntoUint8Array`. */
  encodeInto(input?: string, destination?: Uint8Array): Uint8Array | EncodeResult | undefined {
    return destination ? this.encodeIntoUint8Array(input!, destination) : this.encode(input);
  }

  /** Writes as many whole characters as fit. */
  encodeIntoUint8Array(input: string, destination: Uint8Array): EncodeResult {
    requireString(input);
    requireBytes(destination);
    const encodePrefix = (length: number): Uint8Array => this.#encodeText(input.slice(0, length));
    const alignToCharacter = (length: number): number => length - Number(input.codePointAt(length - 1)! > 0xffff);
    // No code unit takes less than one byte.
    let [low, high] = [0, Math.min(input.length, destination.length)];
    for (let length = high; low < high; length = Math.ceil((low + high) / 2)) {
      if (encodePrefix(alignToCharacter(length)).length <= destination.length) low = length;
      else high = length - 1;
    }
    const read = alignToCharacter(low);
    const bytes = encodePrefix(read);
    destination.set(bytes);
    return { read, written: bytes.length };
  }
}

/** No character of any encoding is longer. */
const MAX_CHARACTER_BYTES = 4;

type BinaryData = ArrayBuffer | ArrayBufferView;

interface StreamOptions {
  stream?: boolean;
}

interface DecoderOptions {
  fatal?: boolean;
  ignoreBOM?: boolean;
}

export class TextDecoder {
  readonly encoding: string;
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  #pendingBytes = new Uint8Array();
  #hasStarted = false;

  constructor(encoding?: string | null, options?: DecoderOptions | null) {
    this.encoding = requireEncoding(encoding ?? 'utf-8');
    requireType(isAbsent(options) || typeof options === 'object', options, 'object');
    this.fatal = options?.fatal ?? false;
    this.ignoreBOM = options?.ignoreBOM ?? false;
  }

  static create(encoding?: string, options?: DecoderOptions): TextDecoder {
    return new TextDecoder(encoding, options);
  }

  protected decodeChunk(dropsBom: boolean, input: BinaryData = new Uint8Array(), options?: StreamOptions): string {
    requireBytes(input);
    const [chunk, isLast] = [toBytes(input), !options?.stream];
    const bytes = concatBytes([this.#pendingBytes, chunk]);
    const [text, hadErrors] = system.decodeText(bytes, this.encoding, isLast);
    if (hadErrors && this.fatal) {
      const message = 'Parameter error. Please check if the decode data matches the encoding format.';
      throw createError(INVALID_PARAMETER, message, `the data is not valid ${this.encoding}`);
    }

    // The trailing bytes that can be removed without changing the text belong to an incomplete character.
    let consumedLength = bytes.length;
    const isUnused = (): boolean =>
      system.decodeText(bytes.subarray(0, consumedLength - 1), this.encoding, false)[0].length === text.length;
    if (!isLast)
      while (consumedLength > Math.max(0, bytes.length - MAX_CHARACTER_BYTES) && isUnused()) consumedLength--;
    this.#pendingBytes = bytes.slice(consumedLength);
    const startsWithBom = !this.#hasStarted && text.startsWith('\ufeff');
    this.#hasStarted = !isLast && (this.#hasStarted || text !== '');
    return dropsBom && startsWithBom ? text.slice(1) : text;
  }

  /** OpenHarmony reads `ignoreBOM` as "drop it", the reverse of the web. */
  decodeToString(input?: BinaryData, options?: StreamOptions): string {
    return this.decodeChunk(this.ignoreBOM, input, options);
  }

  /** Deprecated. A device keeps the BOM here, whatever `ignoreBOM` is. */
  decode(input?: BinaryData, options?: StreamOptions): string {
    return this.decodeChunk(false, input, options);
  }

  decodeWithStream(input: BinaryData, options?: StreamOptions): string {
    return this.decode(input, options);
  }
}

/** Decodes a stream of chunks, and keeps an incomplete character for the next one. */
export class StringDecoder {
  readonly #decoder: TextDecoder;

  constructor(encoding?: string) {
    this.#decoder = new TextDecoder(encoding);
  }

  write(chunk: string | Uint8Array): string {
    return typeof chunk === 'string' ? chunk : this.#decoder.decodeToString(chunk, { stream: true });
  }

  end(chunk?: string | Uint8Array): string {
    return typeof chunk === 'string' ? chunk : this.#decoder.decodeToString(chunk);
  }
}

class WebTextEncoder extends TextEncoder {
  override encode(input: unknown = ''): Uint8Array | undefined {
    return super.encode(String(input));
  }
}

class WebTextDecoder extends TextDecoder {
  override decode(input?: BinaryData, options?: StreamOptions): string {
    return this.decodeChunk(!this.ignoreBOM, input, options);
  }
}

/** The globals follow the web, for the libraries that were written for it. */
export const webCodecs = { TextEncoder: WebTextEncoder, TextDecoder: WebTextDecoder };
