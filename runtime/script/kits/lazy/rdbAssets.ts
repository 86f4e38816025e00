// The values of `ASSET` and `ASSETS` columns: descriptions of attachments, each stored as JSON in a blob.

import { BusinessError } from '../../../../bindings/kit/bridge';
import * as check from '../../../../bindings/kit/expect';
import { type Cell, system } from '../system';
import { decodeUtf8 } from './bytes';

const INNER_ERROR = 14800000;
const TEXT_FIELDS = ['name', 'uri', 'path', 'createTime', 'modifyTime', 'size'];

export const AssetStatus = {
  ASSET_NORMAL: 1,
  ASSET_INSERT: 2,
  ASSET_UPDATE: 3,
  ASSET_DELETE: 4,
  ASSET_ABNORMAL: 5,
  ASSET_DOWNLOADING: 6,
};

export type Asset = Record<string, string | number>;

export function isAsset(value: unknown): value is Asset {
  return check.isObject(value) && TEXT_FIELDS.every((field) => typeof value[field] === 'string');
}

function normalizeAsset(asset: Asset): Asset {
  const status = asset['status'] ?? AssetStatus.ASSET_NORMAL;
  check.expect(typeof status === 'number', "an asset's status must be an AssetStatus");
  return { ...Object.fromEntries(TEXT_FIELDS.map((field) => [field, asset[field]])), status };
}

export function encodeAssets(value: Asset | Asset[]): Uint8Array {
  return system.encodeUtf8(JSON.stringify(Array.isArray(value) ? value.map(normalizeAsset) : normalizeAsset(value)));
}

/** Undefined if `cell` holds anything else. */
export function decodeAssets(cell: Cell): Asset | Asset[] | undefined {
  try {
    const value: unknown = cell instanceof Uint8Array && JSON.parse(decodeUtf8(cell));
    return [value].flat().every(isAsset) ? (value as Asset | Asset[]) : undefined;
  } catch {
    return undefined;
  }
}

export function requireAssets(cell: Cell, isList: boolean): Asset | Asset[] | null {
  if (cell === null) return null;
  const value = decodeAssets(cell);
  if (value && Array.isArray(value) === isList) return value;
  throw new BusinessError(INNER_ERROR, `the column holds no ${isList ? 'Assets' : 'Asset'}`);
}
