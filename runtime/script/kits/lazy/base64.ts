// `util.Base64Helper`, and its deprecated name `Base64`.

import { addAsyncForms } from '../callbacks';
import { system } from '../system';
import { decodeUtf8, toBytes } from './bytes';
import { INVALID_PARAMETER, createError } from './kitErrors';

export enum Type {
  BASIC,
  MIME,
  BASIC_URL_SAFE,
  MIME_URL_SAFE,
}

const MIME_LINE_LENGTH = 76;
const MIME_LINE = new RegExp(`.{1,${MIME_LINE_LENGTH}}`, 'g');

function requireEncodingType(type: Type, expected = 'one of the Type enumerations'): void {
  if (typeof type === 'number' && type in Type) return;
  throw createError(INVALID_PARAMETER, `Parameter error. The target encoding type option must be ${expected}.`);
}

/** A device names these `Error`. */
function createDecodingError(message: string): Error {
  return Object.assign(createError(INVALID_PARAMETER, message), { name: 'Error' });
}

export class Base64Helper {
  encodeToStringSync(source: Uint8Array, type = Type.BASIC): string {
    requireEncodingType(type);
    if (!ArrayBuffer.isView(source)) {
      throw createError(INVALID_PARAMETER, 'Parameter error. The type of Parameter must be Uint8Array.');
    }
    const isUrlSafe = type === Type.BASIC_URL_SAFE || type === Type.MIME_URL_SAFE;
    const text = toBytes(source).toBase64({ alphabet: isUrlSafe ? 'base64url' : 'base64', omitPadding: isUrlSafe });
    const isWrapped = (type === Type.MIME || type === Type.MIME_URL_SAFE) && text.length > MIME_LINE_LENGTH;
    return isWrapped ? text.replace(MIME_LINE, '$&\r\n') : text;
  }

  encodeSync(source: Uint8Array, type = Type.BASIC): Uint8Array {
    requireEncodingType(type, 'BASIC or BASIC_URL_SAFE');
    return system.encodeUtf8(this.encodeToStringSync(source, type));
  }

  /** Takes either alphabet, whatever `type` is. */
  decodeSync(source: string | Uint8Array, type = Type.BASIC): Uint8Array {
    requireEncodingType(type);
    if (typeof source !== 'string' && !(source instanceof Uint8Array)) {
      const expected = 'Uint8Array or string and the length greater than 0';
      throw createDecodingError(`Parameter error. The type of Parameter must be ${expected}.`);
    }
    const text = typeof source === 'string' ? source : decodeUtf8(toBytes(source));
    try {
      return Uint8Array.fromBase64(
        text
          .replaceAll('-', '+')
          .replaceAll('_', '/')
          .replace(/=[=\s]*$/, ''),
      );
    } catch {
      throw createDecodingError('The input string contains unsupported characters');
    }
  }
}
addAsyncForms(Base64Helper.prototype);
