// Locale selection, and the rejection of unsupported locales and options.

import { BusinessError } from '../../../../bindings/kit/bridge';
import { getContext } from '../../../../bindings/kit/context';

export type Locales = string | string[] | undefined;

export function getLanguageTag(locales: Locales): string {
  const [tag = 'default'] = [locales ?? []].flat();
  return tag === 'default' ? (getContext().config?.language ?? 'en-US') : String(tag);
}

export function throwUnsupported(feature: string): never {
  throw new BusinessError(
    801,
    `${feature} is not available: Intl has only the common date and number formats of zh-CN and en-US`,
  );
}

/** False for en-US. Throws 801 for any other locale. */
export function isChinese(locales: Locales): boolean {
  const tag = getLanguageTag(locales);
  return /^zh(-hans)?(-cn)?$/i.test(tag) || (!/^en((-latn)?-us)?$/i.test(tag) && throwUnsupported(`the locale ${tag}`));
}

/** `supported` has the values that each option may take, or `null` for any. */
export function requireSupportedOptions(options: object, supported: Record<string, unknown[] | null>): void {
  for (const [name, value] of Object.entries(options)) {
    const isSupported =
      value === undefined || name === 'localeMatcher' || supported[name] === null || supported[name]?.includes(value);
    if (!isSupported) throwUnsupported(`the option ${name}: ${String(value)}`);
  }
}
