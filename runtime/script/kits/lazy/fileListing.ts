// `fileIo.listFile` and `fileIo.listFileExt`.

import { BusinessError } from '../../../../bindings/kit/bridge';
import { requireArgument, requireOptional, requireOptions, requirePath } from './fileArguments';
import { getBaseName, runFileOperation } from './fileOperations';
import { Stat } from './fileStat';

interface Filter {
  suffix?: string[];
  /** Patterns, with `*` and `?`. */
  displayName?: string[];
  fileSizeOver?: number;
  /** In seconds since the epoch. */
  lastModifiedAfter?: number;
  mimeType?: string[];
  excludeMedia?: boolean;
}

interface ListOptions {
  recursion?: boolean;
  listNum?: number;
}

const FILTER_KEYS = ['suffix', 'displayName', 'fileSizeOver', 'lastModifiedAfter', 'mimeType', 'excludeMedia'];

export function listNames(directory: string): string[] {
  return runFileOperation({ list: directory });
}

/** Everything under `root` but the directories, each as a path that begins with a slash. It follows no link. */
export function* walkFiles(root: string, subpath = ''): Generator<string> {
  for (const name of listNames(root + subpath)) {
    const child = `${subpath}/${name}`;
    if (new Stat({ statLink: root + child }).isDirectory()) yield* walkFiles(root, child);
    else yield child;
  }
}

function listMatches(root: string, { recursion, listNum }: ListOptions, isMatch: (name: string) => boolean): string[] {
  const names = recursion ? walkFiles(root) : listNames(root).values();
  return [...names.filter((name) => isMatch(name)).take(requireOptional(listNum, 'listNum') || Infinity)];
}

function compileGlob(pattern: string): RegExp {
  const translate = (token: string): string => (token === '?' ? '.' : token[0] === '*' ? '.*' : RegExp.escape(token));
  return new RegExp(`^${pattern.replace(/\*+|\?|[^*?]+/g, translate)}$`, 'su');
}

function compileFilter(root: string, filter: Filter): (name: string) => boolean {
  const { suffix, displayName, mimeType, excludeMedia } = filter;
  if (mimeType?.length || excludeMedia) throw new BusinessError(801, 'listFile cannot filter by media type');
  requireArgument(!suffix?.some((text) => /[%*/?]/.test(text)), 'a suffix must be literal, such as .txt');
  const patterns = displayName?.map(compileGlob);
  const minSize = requireOptional(filter.fileSizeOver, 'fileSizeOver');
  const minTime = requireOptional(filter.lastModifiedAfter, 'lastModifiedAfter');
  return (name) => {
    if (suffix?.length && !suffix.some((text) => name.endsWith(text))) return false;
    if (patterns?.length && !patterns.some((pattern) => pattern.test(getBaseName(name)))) return false;
    if (minSize === undefined && minTime === undefined) return true;
    const { size, mtime } = new Stat({ statLink: `${root}/${name}` });
    return size > (minSize ?? -1) && mtime > (minTime ?? -Infinity);
  };
}

/** With `recursion`, OpenHarmony lists only files. */
export function listFileSync(path: string, options?: ListOptions & { filter?: Filter }): string[] {
  const [root, checked] = [requirePath(path), requireOptions(options, ['recursion', 'listNum', 'filter'])];
  return listMatches(root, checked, compileFilter(root, requireOptions(checked.filter, FILTER_KEYS)));
}

export function listFileExtSync(
  path: string,
  options?: ListOptions & { fileFilter?: { filter(name: string): boolean } },
): string[] {
  const checked = requireOptions(options, ['recursion', 'listNum', 'fileFilter']);
  return listMatches(requirePath(path), checked, (name) => checked.fileFilter?.filter(name) ?? true);
}
