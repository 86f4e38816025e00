// Dates and times in the CLDR formats for zh-CN and en-US.

import { type Locales, isChinese, throwUnsupported, requireSupportedOptions } from './locale';

type Options = Intl.DateTimeFormatOptions;

const MONTHS = 'January February March April May June July August September October November December'.split(' ');
const CHINESE_MONTHS = '一 二 三 四 五 六 七 八 九 十 十一 十二'.split(' ');
const WEEKDAYS = 'Sunday Monday Tuesday Wednesday Thursday Friday Saturday'.split(' ');
const DIGITS = ['numeric', '2-digit'];
/** China has had no daylight saving time since then. */
const CHINA_FIXED_SINCE = Date.UTC(1992, 0);
const SUPPORTED_OPTIONS = {
  year: DIGITS,
  month: [...DIGITS, 'long', 'short'],
  day: DIGITS,
  weekday: ['long', 'short'],
  hour: DIGITS,
  minute: DIGITS,
  second: DIGITS,
  hour12: [true, false],
  hourCycle: ['h12', 'h23'],
  dateStyle: ['full', 'long', 'medium', 'short'],
  timeStyle: ['medium', 'short'],
  timeZone: ['UTC', 'Asia/Shanghai'],
};

const formatDigits = (value: number, form?: string): string =>
  form === '2-digit' ? String(value % 100).padStart(2, '0') : String(value);
const isNamed = (month?: string): boolean => month === 'long' || month === 'short';
const joinPresent = (parts: (string | undefined)[], separator: string): string => parts.filter(Boolean).join(separator);

function expandStyles(options: Options, chinese: boolean): Options {
  const dates: Record<string, Options> = {
    full: { year: 'numeric', month: 'long', day: 'numeric', weekday: 'long' },
    long: { year: 'numeric', month: 'long', day: 'numeric' },
    medium: { year: 'numeric', month: 'short', day: 'numeric' },
    short: { year: chinese ? 'numeric' : '2-digit', month: 'numeric', day: 'numeric' },
  };
  const time: Options = {
    hour: 'numeric',
    minute: '2-digit',
    second: options.timeStyle === 'medium' ? '2-digit' : undefined,
  };
  return { ...options, ...dates[options.dateStyle ?? ''], ...(options.timeStyle && time) };
}

function applyDefaults(options: Options, part?: 'date' | 'time' | 'all'): Options {
  const hasDate = options.year ?? options.month ?? options.day ?? options.weekday;
  const hasTime = options.hour ?? options.minute ?? options.second;
  if (part === 'date' ? hasDate : part === 'time' ? hasTime : (hasDate ?? hasTime)) return options;
  const date: Options = part === 'time' ? {} : { year: 'numeric', month: 'numeric', day: 'numeric' };
  const time: Options =
    part === 'time' || part === 'all' ? { hour: 'numeric', minute: 'numeric', second: 'numeric' } : {};
  return { ...options, ...date, ...time };
}

/** A date whose UTC fields are what a clock in the zone shows. */
function toWallClock(time: number, zone?: string): Date {
  if (zone === 'Asia/Shanghai' && time < CHINA_FIXED_SINCE) throwUnsupported(`a date before 1992 in ${zone}`);
  const offsetMinutes = zone === 'UTC' ? 0 : zone ? 8 * 60 : -new Date(time).getTimezoneOffset();
  return new Date(time + offsetMinutes * 60_000);
}

function formatDateNumbers(date: Date, { year, month, day }: Options): (string | undefined)[] {
  return [
    year && formatDigits(date.getUTCFullYear(), year),
    month && formatDigits(date.getUTCMonth() + 1, month),
    day && formatDigits(date.getUTCDate(), day),
  ];
}

function formatChineseDate(date: Date, options: Options): string {
  const [year, month, day] = formatDateNumbers(date, options);
  const weekday =
    options.weekday && `${options.weekday === 'long' ? '星期' : '周'}${'日一二三四五六'[date.getUTCDay()]}`;
  if (options.month === 'long' && !year && !day) return `${CHINESE_MONTHS[date.getUTCMonth()]}月`;
  if (options.month === '2-digit' && year && !day) return `${year}年${Number(month)}月`;
  const hasSlashes = month && (year ?? day) && !isNamed(options.month) && !(year && options.weekday === 'long');
  const text = hasSlashes
    ? joinPresent([year, month, day], '/')
    : joinPresent([year && `${year}年`, month && `${month}月`, day && `${day}日`], '');
  return joinPresent([text, weekday], '');
}

function formatEnglishDate(date: Date, options: Options): string {
  const [year, month, day] = formatDateNumbers(date, options);
  const formatName = (full?: string, form?: string): string | undefined =>
    form && full?.slice(0, form === 'short' ? 3 : undefined);
  const named = joinPresent(
    [joinPresent([formatName(MONTHS[date.getUTCMonth()], options.month), day], ' '), year],
    day ? ', ' : ' ',
  );
  return joinPresent(
    [
      formatName(WEEKDAYS[date.getUTCDay()], options.weekday),
      isNamed(options.month) ? named : joinPresent([month, day, year], '/'),
    ],
    ', ',
  );
}

function formatTime(date: Date, options: Options, chinese: boolean): string {
  const has12Hours = options.hour12 ?? (options.hourCycle ? options.hourCycle === 'h12' : !chinese);
  const [hours, isMorning] = [date.getUTCHours(), date.getUTCHours() < 12];
  const rest = [
    options.minute && formatDigits(date.getUTCMinutes(), '2-digit'),
    options.second && formatDigits(date.getUTCSeconds(), '2-digit'),
  ];
  if (!options.hour) return joinPresent(rest, ':');
  // ICU pads a Chinese hour only where a stock pattern fits the options.
  const hasStandardPattern = options.timeStyle || options.minute === 'numeric' || options.second === 'numeric';
  const isPadded = !has12Hours && (!chinese || hasStandardPattern);
  const hour = formatDigits(has12Hours ? hours % 12 || 12 : hours, isPadded ? '2-digit' : options.hour);
  const clock = joinPresent([hour, ...rest], ':') + (chinese && !options.minute ? '时' : '');
  if (!has12Hours) return clock;
  return chinese ? `${isMorning ? '上午' : '下午'}${clock}` : `${clock} ${isMorning ? 'AM' : 'PM'}`;
}

/** CLDR has separate patterns for fields that are not adjacent. */
function requireSupportedFields({ year, month, day, weekday, hour, minute, second }: Options): void {
  const hasDateGap = (year && day && !month) || (weekday && (year ?? month ?? day) && !(month && day));
  const hasTimeGap = (second && !minute) || (minute && !hour && !second);
  const hasTimeWithoutDay = (hour ?? minute) && (year ?? month ?? day ?? weekday) && !(month && day && hour);
  if (hasDateGap || hasTimeGap || hasTimeWithoutDay) throwUnsupported('this choice of date fields');
}

/** `part` selects the default fields of a `toLocale…String` method. */
export function createDateFormatter(
  locales?: Locales,
  requested: Options = {},
  part?: 'date' | 'time' | 'all',
): (date?: Date | number) => string {
  const chinese = isChinese(locales);
  requireSupportedOptions(requested, SUPPORTED_OPTIONS);
  const options = applyDefaults(expandStyles(requested, chinese), part);
  requireSupportedFields(options);
  if (chinese && requested.timeStyle && (requested.hour12 ?? requested.hourCycle === 'h12'))
    throwUnsupported('timeStyle with 12 hours in zh-CN');
  return (time = Date.now()) => {
    if (!Number.isFinite(Number(time))) throw new RangeError('Invalid time value');
    const date = toWallClock(Number(time), options.timeZone);
    const separator = chinese ? ' ' : options.month === 'long' ? ' at ' : ', ';
    return joinPresent(
      [(chinese ? formatChineseDate : formatEnglishDate)(date, options), formatTime(date, options, chinese)],
      separator,
    );
  };
}
