// `Intl`, and the methods that depend on it. QuickJS's own ignore their locale and options.

import { createPartialModule } from './unsupported';
import { defineLazyGlobal, loadLazyKit } from './lazyKits';
import type { Locales } from './lazy/locale';

function createDateMethod(part: 'date' | 'time' | 'all') {
  return function (this: Date, locales?: Locales, options?: Intl.DateTimeFormatOptions): string {
    return Number.isNaN(this.getTime())
      ? 'Invalid Date'
      : loadLazyKit('dateFormat').createDateFormatter(locales, options, part)(this);
  };
}

function formatLocaleNumber(this: number | bigint, locales?: Locales, options?: Intl.NumberFormatOptions): string {
  return loadLazyKit('numberFormat').createNumberFormatter(locales, options)(this.valueOf());
}

function localeCompare(this: string, other: string, locales?: Locales, options?: Intl.CollatorOptions): number {
  return loadLazyKit('collation').getComparator(locales, options)(this, other);
}

const methods: [object, string, unknown][] = [
  [Date.prototype, 'toLocaleDateString', createDateMethod('date')],
  [Date.prototype, 'toLocaleTimeString', createDateMethod('time')],
  [Date.prototype, 'toLocaleString', createDateMethod('all')],
  [Number.prototype, 'toLocaleString', formatLocaleNumber],
  [BigInt.prototype, 'toLocaleString', formatLocaleNumber],
  [String.prototype, 'localeCompare', localeCompare],
];
for (const [prototype, name, value] of methods)
  Object.defineProperty(prototype, name, { value, writable: true, configurable: true });

const REASON = 'Intl has only the format of DateTimeFormat and NumberFormat, and the compare of Collator';

/** These may be called with or without `new`. */
function defineIntlClass<Options>(name: string, createMembers: (locales?: Locales, options?: Options) => object) {
  return function (locales?: Locales, options?: Options): object {
    return createPartialModule(`Intl.${name}`, createMembers(locales, options), REASON);
  };
}

defineLazyGlobal('Intl', () => {
  const members = {
    DateTimeFormat: defineIntlClass<Intl.DateTimeFormatOptions>('DateTimeFormat', (...args) => ({
      format: loadLazyKit('dateFormat').createDateFormatter(...args),
    })),
    NumberFormat: defineIntlClass<Intl.NumberFormatOptions>('NumberFormat', (...args) => ({
      format: loadLazyKit('numberFormat').createNumberFormatter(...args),
    })),
    Collator: defineIntlClass<Intl.CollatorOptions>('Collator', (...args) => ({
      compare: loadLazyKit('collation').getComparator(...args),
    })),
  };
  return createPartialModule('Intl', members, REASON);
});
