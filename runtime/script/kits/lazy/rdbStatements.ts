// The statement methods that `RdbStore` and `Transaction` have in common.

import { BusinessError } from '../../../../bindings/kit/bridge';
import * as check from '../../../../bindings/kit/expect';
import { invokeWithCallbackOrPromise } from '../callbacks';
import { cloneValue } from './clone';
import { writeLogLine } from '../log';
import type { Cell, SqlResult } from '../system';
import { rejectUnknownMembers } from '../unsupported';
import { DATA_CONVENTION, hasErrorCode } from './kitErrors';
import { encodeAssets, isAsset } from './rdbAssets';
import { RdbPredicates, type ValueType, formatPlaceholders } from './rdbPredicates';
import { ResultSet } from './resultSet';

type ValuesBucket = Record<string, ValueType | undefined>;

const INVALID_SQL = 14800021;
export const CONFLICT_RESOLUTIONS = ['NONE', 'ROLLBACK', 'ABORT', 'FAIL', 'IGNORE', 'REPLACE'];

function formatConflictClause(conflict: number = 0): string {
  check.expect(conflict in CONFLICT_RESOLUTIONS, 'conflict must be a ConflictResolution');
  return conflict === 0 ? '' : `OR ${CONFLICT_RESOLUTIONS[conflict]}`;
}

/** A bucket is often parsed from untrusted input, so its keys are quoted. */
function toColumns(bucket: ValuesBucket): [names: string[], values: ValueType[]] {
  const entries = Object.entries(check.object(bucket, 'values')).filter(([, value]) => value !== undefined);
  check.expect(entries.length > 0, 'values is empty');
  const quoteName = (name: string): string => `\`${name.replace(/^([`"])(.*)\1$/, '$2').replaceAll('`', '``')}\``;
  return [entries.map(([name]) => quoteName(name)), entries.map(([, value]) => value as ValueType)];
}

function toBindValue(value: ValueType, index: number): ValueType {
  if (!(value instanceof Object) || value instanceof Uint8Array) return value;
  if (value instanceof Float32Array) throw new BusinessError(801, 'a store here has no vector columns');
  const types = 'a number, a bigint, a string, a boolean, a Uint8Array, an Asset or null';
  check.expect([value].flat().every(isAsset), `value ${index + 1} must be ${types}`);
  return encodeAssets(value);
}

export abstract class Statements {
  protected abstract sendSql(sql: string, values: ValueType[]): SqlResult;

  /** Calls `execute` now or, if the database is locked, once it is not. */
  protected abstract runAsync<T>(execute: () => T): T | Promise<T>;

  protected runSql(sql: string, values?: ValueType[] | null): SqlResult {
    check.expect(Array.isArray(values ?? []), 'bindArgs must be an array');
    const result = this.sendSql(check.text(sql, 'sql'), values?.map(toBindValue) ?? []);
    if (result.hasTrailingStatements) {
      writeLogLine(
        true,
        'relationalStore runs only the first statement of its SQL, as a device does; the rest was not run.',
      );
    }
    return result;
  }

  executeSql(...args: unknown[]): Promise<void> | undefined {
    return invokeWithCallbackOrPromise(
      args,
      (sql: string, values?: ValueType[]) => {
        const copy = cloneValue(values);
        return this.runAsync(() => void this.runSql(sql, copy));
      },
      DATA_CONVENTION,
    );
  }

  /** The new row's id, or -1 if a conflict was ignored. */
  insertSync(table: string, bucket: ValuesBucket, conflict?: number): number {
    const [names, values] = toColumns(bucket);
    const { changes, lastRowId } = this.runSql(
      `INSERT ${formatConflictClause(conflict)} INTO ${check.text(table, 'table')} (${names.join()}) VALUES (${formatPlaceholders(values)})`,
      values,
    );
    return changes > 0 ? lastRowId : -1;
  }

  /** A row that conflicts with another replaces it, as on OpenHarmony. */
  batchInsertSync(table: string, buckets: ValuesBucket[]): number {
    return this.batchInsertWithConflictResolutionSync(table, buckets, CONFLICT_RESOLUTIONS.indexOf('REPLACE'));
  }

  batchInsertWithConflictResolutionSync(table: string, buckets: ValuesBucket[], conflict: number): number {
    check.text(table, 'table');
    check.expect(Array.isArray(buckets), 'values must be an array');
    check.expect(conflict !== undefined, 'conflict is required');
    this.runSql('SAVEPOINT batch');
    try {
      const count = buckets.filter((bucket) => this.insertSync(table, bucket, conflict) !== -1).length;
      this.runSql('RELEASE batch');
      return count;
    } catch (error) {
      this.#rollBackBatch();
      throw error;
    }
  }

  updateSync(bucket: ValuesBucket, predicates: RdbPredicates, conflict?: number): number {
    const [[names, values], [table, where, whereValues]] = [toColumns(bucket), RdbPredicates.buildTarget(predicates)];
    return this.runSql(
      `UPDATE ${formatConflictClause(conflict)} ${table} SET ${names.map((name) => `${name} = ?`).join()} ${where}`,
      [...values, ...whereValues],
    ).changes;
  }

  deleteSync(predicates: RdbPredicates): number {
    const [table, where, values] = RdbPredicates.buildTarget(predicates);
    return this.runSql(`DELETE FROM ${table} ${where}`, values).changes;
  }

  querySync(predicates: RdbPredicates, columns?: string[] | null): ResultSet {
    return this.querySqlSync(...RdbPredicates.buildSelect(predicates, columns));
  }

  /** A device compiles a query only when its rows are read, so invalid SQL gives a result set whose `rowCount` is -1. */
  querySqlSync(sql: string, values?: ValueType[] | null): ResultSet {
    try {
      return new ResultSet(this.runSql(sql, values));
    } catch (error) {
      if (!hasErrorCode(error, INVALID_SQL)) throw error;
      writeLogLine(true, `A query has failed, and its rowCount is -1. ${(error as Error).message}`);
      return new ResultSet({ columns: [], types: [], rows: [] }, error);
    }
  }

  /** Returns the row id for an insert, the row count for an update or a delete, and otherwise the first value. */
  executeSync(sql: string, values?: ValueType[] | null): Cell {
    const { rows, changes, lastRowId } = this.runSql(sql, values);
    const first = rows[0]?.[0] ?? null;
    if (/^\s*(insert|replace)\b/i.test(sql)) return changes > 0 ? lastRowId : -1;
    return /^\s*(update|delete)\b/i.test(sql) ? changes : typeof first === 'bigint' ? Number(first) : first;
  }

  #rollBackBatch(): void {
    try {
      for (const command of ['ROLLBACK TO', 'RELEASE']) this.runSql(`${command} batch`);
    } catch {
      // The original error has ended the whole transaction, and the savepoint with it.
    }
  }
}

for (const name of Object.getOwnPropertyNames(Statements.prototype).filter((key) => key.endsWith('Sync'))) {
  function runAsyncForm(this: Record<string, (...args: unknown[]) => unknown>, ...args: unknown[]): unknown {
    return invokeWithCallbackOrPromise(
      args,
      (...values: unknown[]) => {
        // The statement may run later, by which time the caller may have reused its bucket.
        const copies = cloneValue(values);
        return this['runAsync']?.(() => this[name]?.(...copies));
      },
      DATA_CONVENTION,
    );
  }
  Object.assign(Statements.prototype, { [name.slice(0, -'Sync'.length)]: runAsyncForm });
}

rejectUnknownMembers('RdbStore', Statements.prototype, 'a store here is one local file, with no observers or sync');
