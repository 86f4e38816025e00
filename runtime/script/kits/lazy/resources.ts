// `$r`, `$rawfile`, and the strings and raw files of `context.resourceManager`.

import { BusinessError } from '../../../../bindings/kit/bridge';
import { type Context, getContext } from '../../../../bindings/kit/context';
import { createPartialModule } from '../unsupported';
import { invokeWithCallbackOrPromise, addAsyncForms } from '../callbacks';
import { NO_SUCH_FILE, isExistingPath, readBytes, runFileOperation } from './fileOperations';
import { hasErrorCode } from './kitErrors';
import { system } from '../system';
import { decodeUtf8 } from './bytes';

const INVALID_ID = 9001001;
const INVALID_NAME = 9001003;
const INVALID_PATH = 9001005;
const CIRCULAR_REFERENCE = 9001006;
const MAX_REFERENCE_DEPTH = 20;
const FIRST_ID = 0x1000000;
const TYPES: Record<string, number> = {
  color: 10001,
  float: 10002,
  string: 10003,
  plural: 10004,
  boolean: 10005,
  intarray: 10006,
  integer: 10007,
  pattern: 10008,
  strarray: 10009,
  media: 20000,
};
const RAW_FILE_TYPE = 30000;

interface Resource {
  bundleName: string;
  moduleName: string;
  id: number;
  type: number | undefined;
  params: unknown[];
}

/** DevEco numbers resources as it builds; here the first use does. */
const resourceNames: string[] = [];

function createResource(id: number, type: number | undefined, params: unknown[]): Resource {
  const { applicationInfo, currentHapModuleInfo } = getContext();
  return { bundleName: applicationInfo?.name ?? '', moduleName: currentHapModuleInfo?.name ?? '', id, type, params };
}

export function $r(name: string, ...values: unknown[]): Resource {
  if (!resourceNames.includes(name)) resourceNames.push(name);
  return createResource(FIRST_ID + resourceNames.indexOf(name), TYPES[name.split('.').at(-2) ?? ''], [name, ...values]);
}

export function $rawfile(path: string): Resource {
  return createResource(0, RAW_FILE_TYPE, [path]);
}

function listIfExists(directory: string): string[] {
  try {
    return runFileOperation({ list: directory });
  } catch (error) {
    if (hasErrorCode(error, NO_SUCH_FILE)) return [];
    throw error;
  }
}

/** Every element under `type/name`. The language takes precedence over `base`, and then an earlier root over a later one. */
function readElements(roots: string[], language: string): Map<string, unknown> {
  const elements = new Map<string, unknown>();
  const qualifiers = ['base', language.split('-')[0], language.replaceAll('-', '_')];
  for (const directory of qualifiers.flatMap((qualifier) =>
    roots.map((root) => `${root}/${qualifier}/element`).reverse(),
  )) {
    for (const name of listIfExists(directory).filter((candidate) => candidate.endsWith('.json'))) {
      const types = JSON.parse(decodeUtf8(readBytes(`${directory}/${name}`)).trim()) as Record<
        string,
        { name: string; value: unknown }[]
      >;
      for (const [type, items] of Object.entries(types))
        for (const item of items) elements.set(`${type}/${item.name}`, item.value);
    }
  }
  return elements;
}

function formatTemplate(template: string, values: unknown[]): string {
  let next = 0;
  const replaceSpecifier = (whole: string, position?: string, kind?: string): string => {
    if (!kind) return '%';
    const value = values[position ? Number(position) - 1 : next++];
    return value === undefined ? whole : String(kind === 'd' ? Math.trunc(Number(value)) : value);
  };
  return values.length === 0 ? template : template.replace(/%%|%(?:(\d+)\$)?([sdf])/g, replaceSpecifier);
}

function getResourceName(reference: number | Resource): string {
  const name = resourceNames[(typeof reference === 'number' ? reference : reference.id) - FIRST_ID];
  if (!name) throw new BusinessError(INVALID_ID, 'Invalid resource ID.');
  if (!name.startsWith('app.'))
    throw new BusinessError(801, `${name} is not available: only the app's own resources are`);
  return name.slice(name.lastIndexOf('.') + 1);
}

function createManager({ resourceDir, bundleCodeDir, config }: Context): object {
  const modules = system.listDependencyDirectories(resourceDir.replace(/\/src\/main\/resources\/resfile$/, ''));
  const roots = [`${bundleCodeDir}/AppScope/resources`, ...modules.map((module) => `${module}/src/main/resources`)];
  let elements: Map<string, unknown> | undefined;

  const getElement = (type: string, name: string): unknown => {
    const value = (elements ??= readElements(roots, config.language)).get(`${type}/${name}`);
    if (value === undefined)
      throw new BusinessError(
        INVALID_NAME,
        `Invalid resource name: no ${type} ${name} exists in AppScope, the module or its dependencies.`,
      );
    return value;
  };
  const resolveReference = (text: string, depth = 0): string => {
    if (depth > MAX_REFERENCE_DEPTH)
      throw new BusinessError(CIRCULAR_REFERENCE, `The resource ${text} is referenced cyclically.`);
    return text.startsWith('$string:')
      ? resolveReference(getElement('string', text.slice('$string:'.length)) as string, depth + 1)
      : text;
  };
  const findRawPaths = (path: string): [string, ...string[]] => {
    const [first, ...others] = path.split('/').includes('..')
      ? []
      : roots.map((root) => `${root}/rawfile/${path}`).filter((candidate) => isExistingPath(candidate));
    if (!first) throw new BusinessError(INVALID_PATH, `Invalid relative path: there is no rawfile/${path}.`);
    return [first, ...others];
  };
  const getStringByNameSync = (name: string, ...values: unknown[]): string =>
    formatTemplate(resolveReference(`$string:${name}`), values);
  const getStringArrayByNameSync = (name: string): string[] =>
    (getElement('strarray', name) as { value: string }[]).map(({ value }) => resolveReference(value));
  const getStringSync = (reference: number | Resource, ...values: unknown[]): string =>
    getStringByNameSync(
      getResourceName(reference),
      ...(values.length > 0 || typeof reference === 'number' ? values : reference.params.slice(1)),
    );

  const members = addAsyncForms({
    getStringSync,
    getStringByNameSync,
    getStringArrayByNameSync,
    getStringValue: (...args: unknown[]) => invokeWithCallbackOrPromise(args, getStringSync),
    getStringArrayValueSync: (reference: number | Resource): string[] =>
      getStringArrayByNameSync(getResourceName(reference)),
    getRawFileContentSync: (path: string): Uint8Array => readBytes(findRawPaths(path)[0]),
    getRawFileListSync: (path: string): string[] => [...new Set(findRawPaths(path).flatMap(listIfExists))].sort(),
  });
  return createPartialModule('resourceManager', members, 'only strings and raw files are implemented');
}

const managers = new Map<string, object>();

export function getResourceManager(context: Context): object {
  if (!context.resourceDir)
    throw new BusinessError(801, 'resourceManager is not available: only an installed app has resources');
  if (!managers.has(context.resourceDir)) managers.set(context.resourceDir, createManager(context));
  return managers.get(context.resourceDir) as object;
}
