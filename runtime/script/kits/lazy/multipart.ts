// The body for `multiFormDataList`.

import * as check from '../../../../bindings/kit/expect';
import { readBytes, toPath } from './fileOperations';
import { concatBytes, toBytes } from './bytes';
import { system } from '../system';

export interface FormPart {
  name: string;
  contentType?: string;
  remoteFileName?: string;
  data?: unknown;
  filePath?: string;
}

const quoteParameter = (text: string): string => `"${text.replace(/["\r\n]/g, encodeURIComponent)}"`;

function readContent({ data, filePath }: FormPart): Uint8Array {
  if (filePath && !data) return readBytes(toPath(filePath));
  check.expect(data !== undefined, 'each part of multiFormDataList needs data or a filePath');
  return toBytes(
    typeof data === 'string' || data instanceof ArrayBuffer || ArrayBuffer.isView(data) ? data : JSON.stringify(data),
  );
}

export function encodeForm(parts: FormPart[]): { contentType: string; body: Uint8Array } {
  const boundary = system.generateRandomBytes().toHex();
  const encodePart = (part: FormPart): Uint8Array[] => {
    check.expect(!/[\r\n]/.test(part.contentType ?? ''), 'contentType must be one line');
    const fileName = part.remoteFileName || (part.data ? undefined : part.filePath?.split('/').at(-1));
    const disposition = `form-data; name=${quoteParameter(check.text(part.name, 'name'))}${fileName ? `; filename=${quoteParameter(fileName)}` : ''}`;
    const type = part.contentType ? `Content-Type: ${part.contentType}\r\n` : '';
    return [
      toBytes(`--${boundary}\r\nContent-Disposition: ${disposition}\r\n${type}\r\n`),
      readContent(part),
      toBytes('\r\n'),
    ];
  };
  return {
    contentType: `multipart/form-data; boundary=${boundary}`,
    body: concatBytes([...parts.flatMap(encodePart), toBytes(`--${boundary}--\r\n`)]),
  };
}
