// `localeCompare` and `Intl.Collator`, for any locale.

import { system } from '../system';
import { type Locales, getLanguageTag } from './locale';

type Compare = (left: string, right: string) => number;

/** A sort requests the same comparator for every comparison. */
let cached: { key: string; compare: Compare } | undefined;

export function getComparator(locales?: Locales, options: Intl.CollatorOptions = {}): Compare {
  const { collation, caseFirst, numeric, sensitivity = 'variant', ignorePunctuation } = options;
  const keywords = [collation && `-co-${collation}`, caseFirst && `-kf-${caseFirst}`, numeric ? '-kn' : ''].join('');
  const requestedTag = getLanguageTag(locales);
  const tag = requestedTag + (keywords && !requestedTag.includes('-u-') ? '-u' : '') + keywords;
  const key = `${tag} ${sensitivity} ${ignorePunctuation}`;
  if (cached?.key !== key) {
    const compare = system.createCollator(tag, sensitivity, Boolean(ignorePunctuation));
    cached = { key, compare: (left, right) => compare(String(left), String(right)) };
  }
  return cached.compare;
}
