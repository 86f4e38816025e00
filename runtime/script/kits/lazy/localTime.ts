// Corrects `Date` for the hours around a daylight saving transition.
//
// To convert a local time to UTC, QuickJS looks up the zone's offset as if that local time were UTC.

import { globals } from '../system';

const DAY_MS = 86_400_000;
/** A bare ISO date is in UTC. */
const HAS_TIME_ZONE =
  /^[+-]?\d+(-\d\d){0,2}$|\dZ|\b(Z|GMT|UTC?|[ECMP][SD]T|[CEW]ES?T)\b|:\d\d(\.\d+)?\s*([AP]M\s*)?[+-]\d/i;

const NativeDate = Date;
const nativeParse = Date.parse;
const getOffset = (time: number): number => new NativeDate(time).getTimezoneOffset() * 60_000;

/** An ambiguous local time resolves to the earlier instant; a skipped one uses the offset before the transition. */
function localToUtc(localTime: number): number {
  const [before, after] = [getOffset(localTime - DAY_MS), getOffset(localTime + DAY_MS)];
  const isValidOffset = (offset: number): boolean => getOffset(localTime + offset) === offset;
  return localTime + (before === after || isValidOffset(before) || !isValidOffset(after) ? before : after);
}

function parse(input: string): number {
  const [text, time] = [String(input), nativeParse(input)];
  if (HAS_TIME_ZONE.test(text)) return time;
  const localTime = nativeParse(/\dT\d/.test(text) ? `${text}Z` : `${text} Z`);
  return time === localTime + getOffset(localTime) ? localToUtc(localTime) : time;
}

function convertConstructorArguments(args: unknown[]): unknown[] {
  if (args.length > 1) return [localToUtc(NativeDate.UTC(...(args as [number, number])))];
  return typeof args[0] === 'string' ? [parse(args[0])] : args;
}

const replaceProperty = (owner: object, name: string, value: unknown): void =>
  void Object.defineProperty(owner, name, { value });

for (const field of ['FullYear', 'Month', 'Date', 'Hours', 'Minutes', 'Seconds', 'Milliseconds'] as const) {
  replaceProperty(Date.prototype, `set${field}`, function (this: Date, ...args: [number]): number {
    return this.setTime(
      localToUtc(new NativeDate(this.getTime() - getOffset(this.getTime()))[`setUTC${field}`](...args)),
    );
  });
}
replaceProperty(Date, 'parse', parse);
globals['Date'] = new Proxy(Date, {
  construct: (type, args, newTarget) => Reflect.construct(type, convertConstructorArguments(args), newTarget) as object,
});
replaceProperty(Date.prototype, 'constructor', Date);
