// `relationalStore.ResultSet`: a cursor over rows that have all been read.

import { BusinessError } from '../../../../bindings/kit/bridge';
import * as check from '../../../../bindings/kit/expect';
import { rejectUnknownMembers } from '../unsupported';
import { type Cell, type SqlResult, system } from '../system';
import { decodeUtf8 } from './bytes';
import { type Asset, decodeAssets, requireAssets } from './rdbAssets';

const NO_SUCH_ROW = 14800012;
const NO_SUCH_COLUMN = 14800013;
export const ALREADY_CLOSED = 14800014;

export const ColumnType = {
  NULL: 0,
  INTEGER: 1,
  REAL: 2,
  TEXT: 3,
  BLOB: 4,
  ASSET: 5,
  ASSETS: 6,
  FLOAT_VECTOR: 7,
  UNLIMITED_INT: 8,
};

type Value = Cell | Asset | Asset[];
type Row = Record<string, Value>;

export class ResultSet {
  readonly columnNames: string[];
  rowIndex = -1;
  isClosed = false;
  /** Whether the cursor has been at a row. */
  isStarted = false;
  /** Why the query has failed, if it has. */
  readonly #failure: unknown;
  readonly #types: (string | undefined)[];
  #rows: Cell[][];

  constructor({ columns, types, rows }: Pick<SqlResult, 'columns' | 'types' | 'rows'>, failure?: unknown) {
    [this.columnNames, this.#types, this.#rows, this.#failure] = [columns, types, rows, failure];
  }

  get columnCount(): number {
    return this.columnNames.length;
  }

  get rowCount(): number {
    return this.#failure ? -1 : this.#rows.length;
  }

  get isEnded(): boolean {
    return this.rowCount <= 0 || this.rowIndex >= this.rowCount;
  }

  get isAtFirstRow(): boolean {
    return this.rowCount > 0 && this.rowIndex === 0;
  }

  get isAtLastRow(): boolean {
    return this.rowCount > 0 && this.rowIndex === this.rowCount - 1;
  }

  #requireOpen(): void {
    if (this.isClosed) throw new BusinessError(ALREADY_CLOSED, 'the result set is closed');
  }

  goToRow(position: number): boolean {
    this.#requireOpen();
    this.rowIndex = Math.max(-1, Math.min(check.integer(position, 'position'), this.rowCount));
    const isAtRow = this.#rows[this.rowIndex] !== undefined;
    this.isStarted ||= isAtRow;
    return isAtRow;
  }

  goTo = (offset: number): boolean => this.goToRow(this.rowIndex + check.integer(offset, 'offset'));
  goToFirstRow = (): boolean => this.goToRow(0);
  goToLastRow = (): boolean => this.goToRow(this.rowCount - 1);
  /** Only this move does not throw after `close` on a device. */
  goToNextRow = (): boolean => !this.isClosed && this.goTo(1);
  goToPreviousRow = (): boolean => this.goTo(-1);

  /** -1 if no column has `name`. Case and a table prefix are ignored. */
  getColumnIndex(name: string): number {
    const exact = this.columnNames.indexOf(check.text(name, 'columnName'));
    const bare = name.slice(name.lastIndexOf('.') + 1).toLowerCase();
    return exact >= 0 ? exact : this.columnNames.findIndex((column) => column.toLowerCase() === bare);
  }

  /** Empty if `column` is out of range. */
  getColumnName(column: number): string {
    return this.columnNames[check.integer(column, 'columnIndex')] ?? '';
  }

  getColumnNames = (): string[] => [...this.columnNames];

  #getCurrentRow(): Cell[] {
    this.#requireOpen();
    if (this.#failure) throw this.#failure;
    const row = this.#rows[this.rowIndex];
    if (!row) throw new BusinessError(NO_SUCH_ROW, `the cursor is at ${this.rowIndex}, of ${this.rowCount} rows`);
    return row;
  }

  #getCell(column: number): Cell {
    const index = check.integer(column, 'columnIndex');
    const cell = this.#getCurrentRow()[index];
    if (cell === undefined) throw new BusinessError(NO_SUCH_COLUMN, `column index ${column} is out of range`);
    return cell;
  }

  /** As on a device, only an `UNLIMITED INT` column returns a bigint. `getString` has any integer's exact digits. */
  getValue(column: number): Value {
    const cell = this.#getCell(column);
    if (this.#types[column]?.startsWith('ASSET')) return decodeAssets(cell) ?? cell;
    if (this.#types[column] === 'UNLIMITED INT' && /^-?\d+$/.test(this.getString(column)))
      return BigInt(this.getString(column));
    return typeof cell === 'bigint' ? Number(cell) : cell;
  }

  isColumnNull = (column: number): boolean => this.getValue(column) === null;
  getDouble = (column: number): number => parseFloat(this.getString(column)) || 0;
  getLong = (column: number): number => Math.trunc(this.getDouble(column));

  getAsset(column: number): Value {
    return requireAssets(this.#getCell(column), false);
  }

  getAssets(column: number): Value {
    return requireAssets(this.#getCell(column), true);
  }

  getString(column: number): string {
    const cell = this.#getCell(column);
    return cell instanceof Uint8Array ? decodeUtf8(cell) : String(cell ?? '');
  }

  getBlob(column: number): Uint8Array {
    const cell = this.#getCell(column);
    return cell instanceof Uint8Array ? cell : system.encodeUtf8(String(cell ?? ''));
  }

  /** A `ColumnType`. A whole number counts as an integer. */
  getColumnTypeSync(column: number | string): number {
    this.#requireOpen();
    const index = typeof column === 'string' ? this.getColumnIndex(column) : column;
    check.expect(index >= 0 && index < 2 ** 31, `the result set has no column ${column}`);
    const value = this.getValue(index);
    if (value === null) return ColumnType.NULL;
    if (typeof value === 'number') return Number.isInteger(value) ? ColumnType.INTEGER : ColumnType.REAL;
    if (typeof value === 'bigint') return ColumnType.UNLIMITED_INT;
    if (typeof value === 'string') return ColumnType.TEXT;
    if (value instanceof Uint8Array) return ColumnType.BLOB;
    return Array.isArray(value) ? ColumnType.ASSETS : ColumnType.ASSET;
  }

  getColumnType = async (column: number | string): Promise<number> => this.getColumnTypeSync(column);

  getRow(): Row {
    const entries = this.#getCurrentRow().map((_, column): [string, Value] => [
      this.getColumnName(column),
      this.getValue(column),
    ]);
    // Of several columns with one name the first counts, as in `getColumnIndex`.
    return Object.fromEntries(entries.filter(([name], column) => this.columnNames.indexOf(name) === column));
  }

  /** Reads from `position`, or from the cursor, and leaves the cursor after the last row that it returns. */
  async getRows(maxCount: number, position: number = Math.max(this.rowIndex, 0)): Promise<Row[]> {
    const rows: Row[] = [];
    for (let isAtRow = this.goToRow(position); isAtRow && rows.length < maxCount; isAtRow = this.goToNextRow())
      rows.push(this.getRow());
    return rows;
  }

  close(): void {
    [this.isClosed, this.#rows] = [true, []];
  }
}
rejectUnknownMembers('ResultSet', ResultSet.prototype, 'a result set here has only the common methods');
