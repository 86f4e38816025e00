// Numbers, percentages and money in the CLDR formats for zh-CN and en-US.

import { type Locales, isChinese, requireSupportedOptions } from './locale';

const MAX_FRACTION_DIGITS = 100;
/** The symbol in zh-CN and in en-US, and the number of minor-unit digits. */
const CURRENCIES: Record<string, [string, string, number]> = {
  CNY: ['¥', 'CN¥', 2],
  USD: ['US$', '$', 2],
  EUR: ['€', '€', 2],
  GBP: ['£', '£', 2],
  HKD: ['HK$', 'HK$', 2],
  JPY: ['JP¥', '¥', 0],
};
const SUPPORTED_OPTIONS = {
  style: ['decimal', 'percent', 'currency'],
  currency: Object.keys(CURRENCIES),
  currencyDisplay: ['symbol'],
  notation: ['standard'],
  useGrouping: [true, false],
  minimumIntegerDigits: null,
  minimumFractionDigits: null,
  maximumFractionDigits: null,
};

/** The digits of `magnitude` × 10^`power`, rounded half up in decimal: 1.005 is 1.01, which `toFixed` misses. */
function scaleDecimal(magnitude: number | bigint, power: number): string {
  const [, whole = '', fraction = '', exponent = 0] = /(\d+)\.?(\d*)(?:e(.+))?/.exec(String(magnitude)) ?? [];
  const shift = power + Number(exponent) - fraction.length;
  const [value, unit] = [BigInt(whole + fraction), 10n ** BigInt(Math.abs(shift))];
  return String(shift >= 0 ? value * unit : (value + unit / 2n) / unit);
}

export function createNumberFormatter(
  locales?: Locales,
  options: Intl.NumberFormatOptions = {},
): (value: number | bigint) => string {
  const chinese = isChinese(locales);
  requireSupportedOptions(options, SUPPORTED_OPTIONS);
  const isPercent = options.style === 'percent';
  const currency = options.style === 'currency' ? CURRENCIES[options.currency ?? ''] : undefined;
  if (options.style === 'currency' && !currency) throw new TypeError('Currency code is required with currency style.');
  const minFractionDigits =
    options.minimumFractionDigits ?? Math.min(currency?.[2] ?? 0, options.maximumFractionDigits ?? Infinity);
  const maxFractionDigits =
    options.maximumFractionDigits ?? Math.max(minFractionDigits, currency?.[2] ?? (isPercent ? 0 : 3));
  if (!(minFractionDigits >= 0 && minFractionDigits <= maxFractionDigits && maxFractionDigits <= MAX_FRACTION_DIGITS))
    throw new RangeError('the fraction digits are out of range');

  const formatMagnitude = (magnitude: number | bigint): string => {
    if (typeof magnitude === 'number' && !Number.isFinite(magnitude)) return Number.isNaN(magnitude) ? 'NaN' : '∞';
    const digits = scaleDecimal(magnitude, maxFractionDigits + (isPercent ? 2 : 0)).padStart(
      maxFractionDigits + (options.minimumIntegerDigits ?? 1),
      '0',
    );
    const [whole, fraction] = [
      digits.slice(0, digits.length - maxFractionDigits),
      digits
        .slice(digits.length - maxFractionDigits)
        .replace(/0+$/, '')
        .padEnd(minFractionDigits, '0'),
    ];
    return (
      (options.useGrouping === false ? whole : whole.replace(/\B(?=(\d{3})+$)/g, ',')) + (fraction && `.${fraction}`)
    );
  };
  return (input) => {
    const value = typeof input === 'bigint' ? input : Number(input);
    const isNegative = value < 0 || Object.is(value, -0);
    return `${isNegative ? '-' : ''}${currency?.[chinese ? 0 : 1] ?? ''}${formatMagnitude(isNegative ? -value : value)}${isPercent ? '%' : ''}`;
  };
}
