// `@ohos.net.http`.

import { BusinessError } from '../../../../bindings/kit/bridge';
import * as check from '../../../../bindings/kit/expect';
import { createPartialModule, rejectUnknownMembers } from '../unsupported';
import { invokeWithCallbackOrPromise } from '../callbacks';
import { system } from '../system';
import { addTask, cancelTask } from '../tasks';
import { toBytes } from './bytes';
import { type FormPart, encodeForm } from './multipart';

const DEFAULT_TIMEOUT_MS = 60_000;
const DEFAULT_MAX_BYTES = 5 << 20;
const DEFAULT_MAX_REDIRECTS = 30;
const MAX_BYTES = 100 << 20;
const MAX_CONCURRENT_REQUESTS = 256;
const BAD_CONTENT_ENCODING = 2300061;
const UNKNOWN_ERROR = 2300999;
/** Only gzip is decoded. */
const OTHER_COMPRESSION = /\b(deflate|br|zstd|compress)\b|\*/i;

enum HttpDataType {
  STRING,
  OBJECT,
  ARRAY_BUFFER,
}

interface Options {
  method?: string;
  header?: Record<string, unknown>;
  extraData?: unknown;
  body?: unknown;
  queryParams?: string | object;
  expectDataType?: HttpDataType;
  connectTimeout?: number;
  readTimeout?: number;
  maxLimit?: number;
  multiFormDataList?: FormPart[];
  resumeFrom?: number;
  resumeTo?: number;
  usingProxy?: unknown;
  maxRedirects?: number;
}

/** Each changes the route or the trust of a request. Hints such as `priority` and `usingCache` are ignored. */
const UNSUPPORTED_OPTIONS =
  `caPath caData clientCert clientEncCert certificatePinning dnsOverHttps dnsServers remoteValidation tlsOptions sslType
  serverAuthentication addressFamily sniHostName customMethod pathPreference usingSocks5Proxy`.split(/\s+/);

const OPTION_NAMES = [
  ...UNSUPPORTED_OPTIONS,
  ...`method header extraData body queryParams expectDataType connectTimeout readTimeout maxLimit multiFormDataList
    resumeFrom resumeTo usingProxy maxRedirects`.split(/\s+/),
];

interface HttpResponse {
  responseCode: number;
  header: Record<string, string | string[]>;
  cookies: string;
  result: unknown;
  resultType: HttpDataType;
  performanceTiming?: object;
}

interface ResponseHead {
  status: number;
  headers: [string, string][];
  cookies: string;
}

let activeRequestCount = 0;

function isBinary(data: unknown): boolean {
  return data instanceof ArrayBuffer || ArrayBuffer.isView(data);
}

const isPresent = ([, value]: [string, unknown]): boolean => value !== undefined && value !== null;
const encodePair = (pair: unknown[]): string => pair.map((part) => encodeURIComponent(String(part))).join('=');

function encodeUrlForm(data: unknown): string {
  return typeof data === 'string'
    ? data
    : Object.entries(data as object)
        .filter(isPresent)
        .map(encodePair)
        .join('&');
}

/** An array repeats its key, and null gives a key without a value. */
function encodeQuery(params: string | object): string {
  if (typeof params === 'string') return params;
  const pairs = Object.entries(params).flatMap(([key, values]) =>
    [values].flat().map((value) => (value === null ? [key] : [key, value])),
  );
  return pairs
    .filter((pair) => !pair.includes(undefined))
    .map(encodePair)
    .join('&');
}

function rejectUnsupportedOptions(options: Options): void {
  check.optionNames(options, 'options', OPTION_NAMES);
  const isSet = ([name, value]: [string, unknown]): boolean =>
    name === 'usingProxy' ? value instanceof Object : UNSUPPORTED_OPTIONS.includes(name) && String(value ?? '') !== '';
  const [unsupportedName] = Object.entries(options).find(isSet) ?? [];
  if (unsupportedName) throw new BusinessError(801, `the http option ${unsupportedName} is not available on Linux`);
}

/** Returns the request for the engine, and its body. */
function buildRequest(url: string, options: Options): [string, Uint8Array | undefined] {
  rejectUnsupportedOptions(options);
  const method = options.method ?? 'GET';
  const values = Object.entries(options.header ?? {}).filter(isPresent);
  const headers = Object.fromEntries(values.map(([name, value]) => [name.toLowerCase(), String(value)]));
  const data = options.body ?? options.extraData ?? '';
  const isInQuery = data !== options.body && ['GET', 'HEAD', 'OPTIONS', 'TRACE', 'CONNECT'].includes(method);
  const query = encodeQuery(options.queryParams ?? '') || (isInQuery && !isBinary(data) ? encodeUrlForm(data) : '');
  let [target = ''] = check.text(url, 'url').split('#');
  if (query) target += (target.includes('?') ? '&' : '?') + query.replaceAll('#', '%23');
  let body: Uint8Array | undefined;
  if (OTHER_COMPRESSION.test(headers['accept-encoding'] ?? '')) headers['accept-encoding'] = 'gzip';
  if (options.resumeFrom || options.resumeTo)
    headers['range'] ??= `bytes=${options.resumeFrom ?? 0}-${options.resumeTo || ''}`;
  if (options.multiFormDataList?.length) {
    check.expect(['POST', 'PUT', 'PATCH'].includes(method), `multiFormDataList cannot be sent with ${method}`);
    ({ contentType: headers['content-type'], body } = encodeForm(options.multiFormDataList));
  } else if (!isInQuery) {
    const isForm = (headers['content-type'] ??= 'application/json').includes('x-www-form-urlencoded');
    body = toBytes(
      typeof data === 'string' || isBinary(data) ? data : isForm ? encodeUrlForm(data) : JSON.stringify(data),
    );
  }
  const readLimit = (value: unknown, name: string): number | undefined => check.optional(check.integer, value, name);
  const request = {
    // Existing percent-escapes are preserved.
    url: target.replace(/[^!-~]+|["<>^`{|}]/g, encodeURIComponent),
    method,
    headers,
    connectTimeout: readLimit(options.connectTimeout, 'connectTimeout') ?? DEFAULT_TIMEOUT_MS,
    readTimeout: readLimit(options.readTimeout, 'readTimeout') ?? DEFAULT_TIMEOUT_MS,
    usingProxy: options.usingProxy !== false,
    maxRedirects: readLimit(options.maxRedirects, 'maxRedirects') ?? DEFAULT_MAX_REDIRECTS,
    maxLimit: Math.min(readLimit(options.maxLimit, 'maxLimit') ?? DEFAULT_MAX_BYTES, MAX_BYTES),
  };
  return [JSON.stringify(request), body];
}

function buildResponse(
  { status, headers, cookies }: ResponseHead,
  body: Uint8Array,
  expected?: HttpDataType,
): HttpResponse {
  const header: Record<string, string> = {};
  for (const [name, value] of headers) header[name] = Object.hasOwn(header, name) ? `${header[name]}, ${value}` : value;
  const setCookies = headers.filter(([name]) => name === 'set-cookie').map(([, value]) => value);
  const head = {
    responseCode: status,
    header: setCookies.length > 0 ? { ...header, 'set-cookie': setCookies } : header,
    cookies,
  };
  if (body.length > 0 && OTHER_COMPRESSION.test(header['content-encoding'] ?? '')) {
    throw new BusinessError(
      BAD_CONTENT_ENCODING,
      `The response is in ${header['content-encoding']}, and only gzip was requested.`,
    );
  }
  const isFile = /^(image|audio|video)\/|octet-stream|\/(pdf|zip)/.test(header['content-type'] ?? '');
  const type = expected ?? (isFile ? HttpDataType.ARRAY_BUFFER : HttpDataType.STRING);
  if (type === HttpDataType.ARRAY_BUFFER) return { ...head, result: body.buffer, resultType: type };

  const charset = /charset="?(gb|big5|shift_jis|iso-8859-(?:1[03-6]|[1-9])\b|utf-16(?:[bl]e)?)/i.exec(
    header['content-type'] ?? '',
  )?.[1];
  // GB 18030 is a superset of the older GB encodings, whichever label a server uses.
  const text = system.decodeText(body, charset?.replace(/gb/i, 'gb18030') ?? 'utf-8', true)[0].replace(/^\ufeff/, '');
  try {
    if (type === HttpDataType.OBJECT) return { ...head, result: JSON.parse(text), resultType: type };
  } catch {
    // An error page is still a response, and is returned as text.
  }
  return { ...head, result: text, resultType: HttpDataType.STRING };
}

class HttpRequest {
  readonly #headerObservers = new Set<(header: object) => void>();
  readonly #cancellations = new Set<() => void>();

  request(...args: unknown[]): Promise<HttpResponse> | undefined {
    return invokeWithCallbackOrPromise(args, (url: string, options?: Options) => this.#send(url, options ?? {}));
  }

  #send(url: string, options: Options): Promise<HttpResponse> {
    const [[request, body], started] = [buildRequest(url, options), performance.now()];
    return new Promise((resolve, reject) => {
      const cancel = (): void => reject(new BusinessError(UNKNOWN_ERROR, 'The request was destroyed.'));
      const id = addTask((json: string, content: Uint8Array) => {
        activeRequestCount--;
        if (!this.#cancellations.delete(cancel)) return;
        const head = JSON.parse(json) as ResponseHead | { code: number; detail: string };
        if ('code' in head) return reject(new BusinessError(head.code, head.detail));
        let response: HttpResponse;
        try {
          response = buildResponse(head, content, options.expectDataType);
        } catch (error) {
          return reject(error as Error);
        }
        response.performanceTiming = createPartialModule(
          'performanceTiming',
          { totalTiming: performance.now() - started },
          'only totalTiming is measured',
        );
        resolve(response);
        for (const observer of this.#headerObservers) observer(response.header);
      });
      if (activeRequestCount >= MAX_CONCURRENT_REQUESTS || !system.startHttpRequest(id, request, body)) {
        cancelTask(id);
        return reject(
          new BusinessError(UNKNOWN_ERROR, `${activeRequestCount} requests are in progress, which is the limit.`),
        );
      }
      activeRequestCount++;
      this.#cancellations.add(cancel);
    });
  }

  on(type: string, observer: (header: object) => void): void {
    if (type !== 'headersReceive')
      throw new BusinessError(801, `http has only the "headersReceive" event here, not "${type}"`);
    this.#headerObservers.add(observer);
  }

  once(type: string, observer: (header: object) => void): void {
    const onceObserver = (header: object): void =>
      void (this.#headerObservers.delete(onceObserver) && observer(header));
    this.on(type, onceObserver);
  }

  off(_type: string, observer?: (header: object) => void): void {
    if (observer) this.#headerObservers.delete(observer);
    else this.#headerObservers.clear();
  }

  destroy(): void {
    for (const cancel of this.#cancellations) cancel();
    this.#cancellations.clear();
  }
}

rejectUnknownMembers('HttpRequest', HttpRequest.prototype, 'use request');

/** Assigns consecutive numbers to `names`, starting at `first`. */
function numberNames(first: number, names: string): [string, number][] {
  return names.split(' ').map((name, index) => [name, first + index]);
}

export const http = {
  createHttp: (): HttpRequest => new HttpRequest(),
  HttpDataType,
  HttpProtocol: { HTTP1_1: 0, HTTP2: 1, HTTP3: 2 },
  RequestMethod: Object.fromEntries(
    'OPTIONS GET HEAD POST PUT PATCH DELETE TRACE CONNECT'.split(' ').map((name) => [name, name]),
  ),
  ResponseCode: Object.fromEntries([
    ...numberNames(200, 'OK CREATED ACCEPTED NOT_AUTHORITATIVE NO_CONTENT RESET PARTIAL'),
    ...numberNames(300, 'MULT_CHOICE MOVED_PERM MOVED_TEMP SEE_OTHER NOT_MODIFIED USE_PROXY'),
    ...numberNames(
      400,
      'BAD_REQUEST UNAUTHORIZED PAYMENT_REQUIRED FORBIDDEN NOT_FOUND BAD_METHOD NOT_ACCEPTABLE PROXY_AUTH',
    ),
    ...numberNames(
      408,
      'CLIENT_TIMEOUT CONFLICT GONE LENGTH_REQUIRED PRECON_FAILED ENTITY_TOO_LARGE REQ_TOO_LONG UNSUPPORTED_TYPE RANGE_NOT_SATISFIABLE',
    ),
    ...numberNames(500, 'INTERNAL_ERROR NOT_IMPLEMENTED BAD_GATEWAY UNAVAILABLE GATEWAY_TIMEOUT VERSION'),
  ]),
};
