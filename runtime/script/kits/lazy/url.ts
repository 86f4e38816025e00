// `@ohos.url`.

import { system } from '../system';
import { INVALID_SYNTAX, createError, isAbsent, requireFunction, requireString, requireType } from './kitErrors';

const PARTS = ['protocol', 'username', 'password', 'host', 'hostname', 'port', 'pathname', 'search', 'hash'];

type Pair = [string, string];

/** The escapes of one character, if its first byte announces as many as follow. */
const ESCAPED_CHARACTER =
  /%[0-7][\da-f]|%[cd][\da-f]%[89ab][\da-f]|%e[\da-f](%[89ab][\da-f]){2}|%f[0-4](%[89ab][\da-f]){3}/gi;

/** An escape that is not UTF-8 stays as it is, as on a device. */
function decodeComponent(text: string): string {
  return text.replaceAll('+', ' ').replace(ESCAPED_CHARACTER, (escapes) => {
    try {
      return decodeURIComponent(escapes);
    } catch {
      return escapes;
    }
  });
}

function encodeComponent(text: string): string {
  const escape = (character: string): string => `%${character.charCodeAt(0).toString(16).toUpperCase()}`;
  return encodeURIComponent(text.toWellFormed())
    .replace(/[!'()~]/g, escape)
    .replaceAll('%20', '+');
}

function parseQuery(query: string): Pair[] {
  const fields = query
    .replace(/^\?/, '')
    .split('&')
    .filter(Boolean)
    .map((field) => field.split('='));
  return fields.map(([name = '', ...value]) => [decodeComponent(name), decodeComponent(value.join('='))]);
}

/** A device returns an array where its declarations promise an iterator, and apps use it as either. */
function toIndexedIterator(items: string[]): Iterator<string> {
  const iterator = items.values();
  return Object.defineProperty(items, 'next', { value: () => iterator.next() }) as unknown as Iterator<string>;
}

/** The URL whose query a `URLParams` represents. */
const owners = new WeakMap<URLParams, URL>();

class URLParams {
  #ownPairs: Pair[];

  constructor(initial: string | Iterable<Pair> | Record<string, string> | null = '') {
    initial ??= '';
    requireType(typeof initial === 'string' || typeof initial === 'object', initial, 'string');
    const pairs =
      typeof initial === 'string'
        ? parseQuery(initial)
        : Symbol.iterator in initial
          ? [...(initial as Iterable<Pair>)]
          : Object.entries(initial);
    this.#ownPairs = pairs.map(([name, value]) => [String(name), String(value)]);
  }

  get #pairs(): Pair[] {
    const owner = owners.get(this);
    return owner ? parseQuery(owner.search) : this.#ownPairs;
  }

  set #pairs(pairs: Pair[]) {
    const owner = owners.get(this);
    if (owner) owner.search = new URLParams(pairs).toString();
    else this.#ownPairs = pairs;
  }

  append(name: string, value: string): void {
    const pairs = this.#pairs;
    pairs.push([requireString(name), requireString(value)]);
    this.#pairs = pairs;
  }

  delete(name: string): void {
    requireString(name);
    this.#pairs = this.#pairs.filter(([key]) => key !== name);
  }

  set(name: string, value: string): void {
    const first = this.#pairs.findIndex(([key]) => key === name);
    const others = this.#pairs.filter(([key]) => key !== name);
    others.splice(first < 0 ? others.length : first, 0, [requireString(name), requireString(value)]);
    this.#pairs = others;
  }

  sort(): void {
    this.#pairs = this.#pairs.sort(([left], [right]) => Number(left > right) - Number(left < right));
  }

  getAll(name: string): string[] {
    requireString(name);
    return this.#pairs.filter(([key]) => key === name).map(([, value]) => value);
  }

  /** A device returns undefined for an absent `name`, where the web returns null. */
  get(name: string): string | undefined {
    return this.getAll(name)[0];
  }

  has(name: string): boolean {
    return this.get(name) !== undefined;
  }

  forEach(visit: (value: string, name: string, params: this) => void, self?: unknown): void {
    requireFunction(visit);
    for (const [name, value] of this.#pairs) visit.call(self, value, name, this);
  }

  keys(): Iterator<string> {
    return toIndexedIterator(this.#pairs.map(([name]) => name));
  }

  values(): Iterator<string> {
    return toIndexedIterator(this.#pairs.map(([, value]) => value));
  }

  entries(): Iterator<Pair> {
    return this.#pairs.values();
  }

  [Symbol.iterator](): Iterator<Pair> {
    return this.entries();
  }

  toString(): string {
    return this.#pairs.map((pair) => pair.map(encodeComponent).join('=')).join('&');
  }
}

function parseUrl(text: string, base?: string | URL | null): Record<string, string> {
  requireString(text);
  requireType(isAbsent(base) || typeof base === 'string' || base instanceof URL, base, 'string or URL');
  const parts = system.parseUrl(text.toWellFormed(), base?.toString().toWellFormed());
  if (!parts) throw createError(INVALID_SYNTAX, 'Syntax Error. Invalid Url string', `${text} is not a valid URL`);
  return parts;
}

class URL {
  declare href: string;
  declare search: string;
  readonly params = new URLParams();
  readonly searchParams = this.params;
  #parts: Record<string, string>;

  /** Without arguments, every component is empty. */
  constructor(...args: [] | [text: string, base?: string | URL]) {
    this.#parts = args.length === 0 ? {} : parseUrl(...args);
    owners.set(this.params, this);
  }

  static parseURL(text: string, base?: string | URL): URL {
    return new URL(text, base);
  }

  static {
    for (const name of ['href', 'origin', ...PARTS]) {
      Object.defineProperty(this.prototype, name, {
        get(this: URL) {
          return this.#parts[name] ?? '';
        },
        set(this: URL, value: string) {
          const text = String(value).toWellFormed();
          this.#parts = parseUrl(name === 'href' ? text : system.setUrlComponent(this.href, name, text));
        },
      });
    }
  }

  toString(): string {
    return this.href;
  }

  toJSON(): string {
    return this.href;
  }
}

export const url = { URL, URLParams, URLSearchParams: URLParams };
