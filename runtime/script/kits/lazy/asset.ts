// `@ohos.security.asset`: an app's short secrets, in an SQLite file of its private data directory.

import { BusinessError } from '../../../../bindings/kit/bridge';
import { getContext } from '../../../../bindings/kit/context';
import { expect } from '../../../../bindings/kit/expect';
import { addAsyncForms } from '../callbacks';
import { type Cell, type Database, system } from '../system';
import { readConstants, throwUnsupported } from '../unsupported';

const NOT_FOUND = 24000002;
const DUPLICATED = 24000003;
const DATABASE_ERROR = 24000008;
const UNSUPPORTED = 24000017;
const RETURN_ALL = 0;
const OVERWRITE = 0;
const MAX_LABEL_BYTES = 2048;
const MAX_BYTES: Record<string, number> = { SECRET: 1024, ALIAS: 256 };
const SETUP_STATEMENTS = [
  // Overwrites a removed secret in the file.
  'PRAGMA secure_delete = ON',
  'CREATE TABLE IF NOT EXISTS assets (alias TEXT PRIMARY KEY, attributes TEXT NOT NULL)',
];

type Value = boolean | number | Uint8Array;
type AssetMap = Map<number, Value>;
/** By the name of the tag, with bytes in Base64. */
type Attributes = Record<string, boolean | number | string>;

type Enum = Record<string, number>;
const { Tag, TagType } = readConstants('@ohos.security.asset', 'default') as { Tag: Enum; TagType: Enum };
const TAG_TYPE_MASK = 0xf << 28;
const tagNames = new Map(Object.entries(Tag).map(([name, tag]) => [tag, name]));

const DEFAULTS: Attributes = {
  ACCESSIBILITY: 1,
  REQUIRE_PASSWORD_SET: false,
  AUTH_TYPE: 0,
  SYNC_TYPE: 0,
  IS_PERSISTENT: false,
  WRAP_TYPE: 0,
};
const MAX_NUMBERS: Record<string, number> = {
  ACCESSIBILITY: 2,
  SYNC_TYPE: 7,
  WRAP_TYPE: 1,
  RETURN_TYPE: 1,
  CONFLICT_RESOLUTION: 1,
  RETURN_LIMIT: 65_536,
};
/** An asset must not be stored with less protection than it asks for. */
const DEVICE_ONLY_TAGS = ['AUTH_TYPE', 'REQUIRE_PASSWORD_SET', 'IS_PERSISTENT', 'REQUIRE_ATTR_ENCRYPTED', 'GROUP_ID'];
/** The tags that select assets. */
const FILTER_TAGS = `ALIAS|DATA_LABEL_.*|${Object.keys(DEFAULTS).join('|')}|REQUIRE_ATTR_ENCRYPTED|GROUP_ID`;

let database: Database | undefined;

function runSql(sql: string, ...values: unknown[]): Cell[][] {
  const result = getDatabase().runSql(sql, values, true);
  if (Array.isArray(result)) throw new BusinessError(DATABASE_ERROR, `The asset store failed: ${result[1]}`);
  return result.rows;
}

function getDatabase(): Database {
  if (database) return database;
  const { filesDir } = getContext();
  if (!filesDir) throwUnsupported('asset', 'only an installed app has an asset store');
  const opened = system.openDatabase(filesDir.replace(/[^/]+$/, 'asset.db'), false);
  if (Array.isArray(opened)) throw new BusinessError(DATABASE_ERROR, `The asset store cannot be opened: ${opened[1]}`);
  database = opened;
  try {
    for (const statement of SETUP_STATEMENTS) runSql(statement);
  } catch (error) {
    opened.close();
    database = undefined;
    throw error;
  }
  return opened;
}

/** The app's other processes may write at the same time. */
function runTransaction(operation: () => void, { erasesSecrets = true } = {}): void {
  runSql('BEGIN IMMEDIATE');
  try {
    operation();
    runSql('COMMIT');
  } finally {
    if (getDatabase().isInTransaction()) runSql('ROLLBACK');
  }
  // The write-ahead log still has the pages as they were.
  if (erasesSecrets) runSql('PRAGMA wal_checkpoint(TRUNCATE)');
}

function encodeValue(tag: number, name: string, value: Value): Attributes[string] {
  if ((tag & TAG_TYPE_MASK) === TagType['BOOL']) {
    expect(typeof value === 'boolean', `${name} must be a boolean`);
  } else if ((tag & TAG_TYPE_MASK) === TagType['NUMBER']) {
    const maximum = MAX_NUMBERS[name] ?? 2 ** 32 - 1;
    const isValid = typeof value === 'number' && Number.isInteger(value) && value >= 0 && value <= maximum;
    expect(isValid, `${name} must be an integer from 0 to ${maximum}`);
  } else {
    const maximum = MAX_BYTES[name] ?? MAX_LABEL_BYTES;
    const isValid = value instanceof Uint8Array && value.length > 0 && value.length <= maximum;
    expect(isValid, `${name} must be a Uint8Array of 1 to ${maximum} bytes`);
    return system.toBase64(value as Uint8Array);
  }
  return value as boolean | number;
}

/** `allowedTags` is a regular expression for the names of the tags that `map` may have. */
function parseMap(map: AssetMap, parameter: string, allowedTags: string, requiredTags: string[] = []): Attributes {
  expect(map instanceof Map, `${parameter} must be a Map`);
  const [attributes, pattern]: [Attributes, RegExp] = [{}, new RegExp(`^(?:${allowedTags})$`)];
  for (const [tag, value] of map) {
    const name = tagNames.get(tag) ?? String(tag);
    expect(pattern.test(name), `${parameter} cannot have the tag ${name}`);
    attributes[name] = encodeValue(tag, name, value);
    if (DEVICE_ONLY_TAGS.includes(name) && value) throwUnsupported(`asset.Tag.${name}`, 'it needs a HarmonyOS device');
  }
  for (const name of requiredTags) expect(name in attributes, `${parameter} must have the tag ${name}`);
  delete attributes['REQUIRE_ATTR_ENCRYPTED'];
  return attributes;
}

function toAssetMap(attributes: Attributes): AssetMap {
  const decodeValue = (value: Attributes[string]): unknown =>
    typeof value === 'string' ? system.fromBase64(value) : value;
  return new Map(Object.entries(attributes).map(([name, value]) => [Tag[name], decodeValue(value)])) as AssetMap;
}

/** In the order in which they were added. */
function findAssets(filter: Attributes): Attributes[] {
  const rows =
    'ALIAS' in filter
      ? runSql('SELECT attributes FROM assets WHERE alias = ?', filter['ALIAS'])
      : runSql('SELECT attributes FROM assets ORDER BY rowid');
  const assets = rows.map(([json]) => JSON.parse(json as string) as Attributes);
  return assets.filter((stored) => Object.entries(filter).every(([name, value]) => stored[name] === value));
}

function requireAssets(assets: Attributes[]): Attributes[] {
  if (assets.length === 0) throw new BusinessError(NOT_FOUND, 'The asset is not found.');
  return assets;
}

function saveAsset(attributes: Attributes): void {
  const json = JSON.stringify({ ...attributes, UPDATE_TIME: system.toBase64(system.encodeUtf8(String(Date.now()))) });
  const sql = 'INSERT INTO assets VALUES (?, ?) ON CONFLICT (alias) DO UPDATE SET attributes = excluded.attributes';
  runSql(sql, attributes['ALIAS'], json);
}

function sortAssets(assets: Attributes[], tag: number): Attributes[] {
  const name = tagNames.get(tag) ?? String(tag);
  expect(name.startsWith('DATA_LABEL_'), `RETURN_ORDERED_BY is ${name}, but must be a DATA_LABEL tag`);
  // Each byte becomes a character, so that strings compare as the bytes do.
  const getKey = (stored: Attributes): string =>
    String.fromCharCode(...(system.fromBase64(String(stored[name] ?? '')) ?? []));
  const keyed = assets.map((stored) => ({ stored, key: getKey(stored) }));
  return keyed
    .sort((left, right) => Number(left.key > right.key) - Number(left.key < right.key))
    .map(({ stored }) => stored);
}

export const asset = addAsyncForms({
  addSync(map: AssetMap): void {
    const allowedTags = `SECRET|CONFLICT_RESOLUTION|${FILTER_TAGS}`;
    const { CONFLICT_RESOLUTION, ...attributes } = parseMap(map, 'attributes', allowedTags, ['SECRET', 'ALIAS']);
    runTransaction(
      () => {
        if (CONFLICT_RESOLUTION !== OVERWRITE && findAssets({ ALIAS: attributes['ALIAS'] ?? '' }).length > 0)
          throw new BusinessError(DUPLICATED, 'The asset already exists.');
        saveAsset({ ...DEFAULTS, ...attributes });
      },
      { erasesSecrets: CONFLICT_RESOLUTION === OVERWRITE },
    );
  },

  removeSync(query: AssetMap): void {
    const filter = parseMap(query, 'query', FILTER_TAGS);
    runTransaction(() => {
      for (const { ALIAS } of requireAssets(findAssets(filter))) runSql('DELETE FROM assets WHERE alias = ?', ALIAS);
    });
  },

  updateSync(query: AssetMap, attributesToUpdate: AssetMap): void {
    const filter = parseMap(query, 'query', FILTER_TAGS, ['ALIAS']);
    const changes = parseMap(attributesToUpdate, 'attributesToUpdate', 'SECRET|DATA_LABEL_NORMAL_.*');
    expect(attributesToUpdate.size > 0, 'attributesToUpdate is empty');
    runTransaction(() => {
      for (const stored of requireAssets(findAssets(filter))) saveAsset({ ...stored, ...changes });
    });
  },

  querySync(query: AssetMap): AssetMap[] {
    const parsed = parseMap(query, 'query', `RETURN_.*|${FILTER_TAGS}`);
    const { RETURN_TYPE, RETURN_LIMIT = Infinity, RETURN_OFFSET = 0, RETURN_ORDERED_BY, ...filter } = parsed;
    expect(RETURN_LIMIT !== 0, 'RETURN_LIMIT must be at least 1');
    const returnsSecret = RETURN_TYPE === RETURN_ALL;
    if (returnsSecret && !('ALIAS' in filter))
      throw new BusinessError(UNSUPPORTED, 'The capability is not supported. A query for a secret needs its ALIAS.');
    const assets = findAssets(filter);
    const sorted = RETURN_ORDERED_BY === undefined ? assets : sortAssets(assets, Number(RETURN_ORDERED_BY));
    return requireAssets(sorted.slice(Number(RETURN_OFFSET), Number(RETURN_OFFSET) + Number(RETURN_LIMIT))).map(
      (stored) => {
        if (!returnsSecret) delete stored['SECRET'];
        return toAssetMap(stored);
      },
    );
  },
});
