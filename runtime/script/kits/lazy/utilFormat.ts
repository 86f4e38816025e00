// `util.format`. Unlike `console`, it prints objects as source text, and `%s` calls their `toString`.

import { requireType } from './kitErrors';

/** `showsLength` is for `%o`. `ancestors` are the objects that contain `value`. */
function inspectValue(value: unknown, showsLength: boolean, ancestors: unknown[] = []): string {
  if (typeof value === 'string') return `'${value}'`;
  if (typeof value === 'function') return value.name ? `[Function: ${value.name}]` : '[Function]';
  if (typeof value !== 'object' || value === null) return String(value);
  if (ancestors.includes(value)) return '[Circular]';
  const inspectChild = (child: unknown): string => inspectValue(child, showsLength, [...ancestors, value]);
  if (Array.isArray(value)) {
    return `[ ${[...value.map(inspectChild), ...(showsLength ? [`[length]: ${value.length}`] : [])].join(', ')} ]`;
  }
  const newline = `\n${'  '.repeat(ancestors.length + 1)}`;
  const properties = Object.entries(value).map(
    ([key, child]) => `${key}:${typeof child === 'object' && child !== null ? newline : ' '}${inspectChild(child)}`,
  );
  return properties.length > 0 ? `{ ${properties.join(`,${newline}`)} }` : String(value);
}

function toNumber(value: unknown): number {
  return typeof value === 'number' || typeof value === 'string' ? Number(value) : NaN;
}

const FORMATTERS: Record<string, (value: unknown) => string> = {
  s: String,
  d: (value) => (typeof value === 'bigint' ? `${value}n` : String(toNumber(value))),
  i: (value) => (typeof value === 'bigint' ? `${value}n` : String(Math.trunc(toNumber(value)))),
  f: (value) => String(typeof value === 'bigint' ? value : toNumber(value)),
  j: (value) => JSON.stringify(value),
  o: (value) => inspectValue(value, true),
  O: (value) => inspectValue(value, false),
  // A CSS style, which has no effect on text.
  c: () => '',
};

export function format(template: string, ...values: unknown[]): string {
  requireType(typeof template === 'string', template, 'string or array');
  const replaceSpecifier = (specifier: string, kind: string): string =>
    kind === '%' ? '%' : values.length > 0 ? FORMATTERS[kind]!(values.shift()) : specifier;
  return [template.replace(/%([sdifjoOc%])/g, replaceSpecifier), ...values.map(String)].join(' ');
}
