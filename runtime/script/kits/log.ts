// `console` and `hilog`. They go to the app's log, and never into a result.

import { describeError } from '../../../bindings/kit/host';
import { getCurrentContext, openCalls } from './asyncContext';
import { system } from './system';

/** The limits of what `--verbose` captures for one call. */
const MAX_CAPTURED_LINES = 1000;
const MAX_CAPTURED_LINE_LENGTH = 4096;

let omittedLineCount = 0;
let printLine = system.printLine;

/** Sends every later line to `sink`, instead of the app's log. */
export function redirectLog(sink: (line: string) => void): void {
  printLine = (_isError, line) => sink(line);
}

/** The number of lines that no call has captured because several calls were open. */
export function getOmittedLineCount(): number {
  return omittedLineCount;
}

export function writeLogLine(isError: boolean, line: string, context = getCurrentContext()): void {
  printLine(isError, line);
  // A shared queue that one call started may process another caller's data, which this caller must not see.
  if (openCalls.size > Number(context.isOpen)) omittedLineCount++;
  else if (context.log && context.log.length < MAX_CAPTURED_LINES)
    context.log.push(line.slice(0, MAX_CAPTURED_LINE_LENGTH));
}

function formatValue(value: unknown): string {
  if (value instanceof Error) return describeError(value);
  try {
    if (value instanceof Map || value instanceof Set) return JSON.stringify([...value]);
    return typeof value === 'object' ? JSON.stringify(value) : String(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

function formatArgument(kind: string, value: unknown): string {
  if (kind === 'd' || kind === 'f') return String(typeof value === 'bigint' ? value : Number(value));
  return kind === 'i' ? String(Math.trunc(Number(value))) : formatValue(value);
}

export function format(template?: unknown, ...values: unknown[]): string {
  if (typeof template !== 'string')
    return (arguments.length === 0 ? [] : [template, ...values]).map(formatValue).join(' ');
  const replaceSpecifier = (specifier: string, kind: string): string =>
    kind === '%' ? '%' : values.length > 0 ? formatArgument(kind, values.shift()) : specifier;
  return [
    values.length > 0 ? template.replace(/%([sdifjoO%])/g, replaceSpecifier) : template,
    ...values.map(formatValue),
  ].join(' ');
}

const writeStdout = (...values: unknown[]): void => writeLogLine(false, format(...values));
const writeStderr = (...values: unknown[]): void => writeLogLine(true, format(...values));
const timerStarts = new Map<string, number>();
const counters = new Map<string, number>();

export const console = {
  log: writeStdout,
  info: writeStdout,
  debug: writeStdout,
  dir: writeStdout,
  table: writeStdout,
  group: writeStdout,
  groupEnd: (): void => {},
  warn: writeStderr,
  error: writeStderr,
  trace: (...values: unknown[]): void => writeStderr(`Trace: ${format(...values)}\n${new Error().stack}`),
  assert: (condition: unknown, ...values: unknown[]): void =>
    void (condition || writeStderr('Assertion failed', ...values)),
  count: (label = 'default'): void =>
    writeStdout(`${label}: ${counters.set(label, (counters.get(label) ?? 0) + 1).get(label)}`),
  countReset: (label = 'default'): void => void counters.delete(label),
  time: (label = 'default'): void => void timerStarts.set(label, performance.now()),
  timeEnd: (label = 'default'): void =>
    writeStdout(`${label}: ${(performance.now() - (timerStarts.get(label) ?? 0)).toFixed(3)}ms`),
};

enum LogLevel {
  DEBUG = 3,
  INFO = 4,
  WARN = 5,
  ERROR = 6,
  FATAL = 7,
}

let minimumLevel = LogLevel.DEBUG;

/** A field is masked unless its format says `{public}`. */
function createLogger(level: LogLevel): (domain: number, tag: string, template: string, ...values: unknown[]) => void {
  return (domain, tag, template, ...values) => {
    const replaceSpecifier = (specifier: string, privacy: string | undefined, kind: string | undefined): string => {
      if (!kind) return '%';
      if (values.length === 0) return specifier;
      const value = values.shift();
      return privacy === 'public' ? formatArgument(kind, value) : '<private>';
    };
    const message = String(template).replace(/%%|%(?:\{(public|private)\})?([sdifoO])/g, replaceSpecifier);
    const head = `${LogLevel[level]?.[0]} ${Number(domain).toString(16).padStart(4, '0')}/${tag}`;
    if (level >= minimumLevel) writeLogLine(level >= LogLevel.WARN, `${head}: ${message}`);
  };
}

export const hilog = {
  LogLevel,
  debug: createLogger(LogLevel.DEBUG),
  info: createLogger(LogLevel.INFO),
  warn: createLogger(LogLevel.WARN),
  error: createLogger(LogLevel.ERROR),
  fatal: createLogger(LogLevel.FATAL),
  isLoggable: (_domain: number, _tag: string, level: LogLevel): boolean => level >= minimumLevel,
  setMinLogLevel: (level: LogLevel): void => void (minimumLevel = level),
};
