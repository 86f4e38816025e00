// `relationalStore.RdbPredicates`. Names are the app's own SQL, as on OpenHarmony; values are always bound.

import { BusinessError } from '../../../../bindings/kit/bridge';
import * as check from '../../../../bindings/kit/expect';
import { rejectUnknownMembers } from '../unsupported';
import type { Asset } from './rdbAssets';

const INVALID_ARGUMENTS = 14800001;

export type ValueType = null | number | bigint | string | boolean | Uint8Array | Asset | Asset[];

/** SQL, and the values for its placeholders. */
export type Statement = [sql: string, values: ValueType[]];

/** A missing pattern would otherwise match the text `undefined`. */
function requirePattern(pattern: string): string {
  check.expect(typeof pattern === 'string' || typeof pattern === 'number', 'value must be a string');
  return pattern;
}

export class RdbPredicates {
  readonly #table: string;
  #conditions: string[] = [];
  #values: ValueType[] = [];
  /** The last token is a condition, so the next one needs an operator. */
  #needsOperator = false;
  #order: string[] = [];
  #groups: string[] = [];
  #having: Statement = ['', []];
  #index = '';
  #isDistinct = false;
  #limit = -1;
  #offset = 0;

  constructor(table: string) {
    this.#table = check.text(table, 'name');
  }

  /** @internal */
  static buildSelect(predicates: unknown, columns?: string[] | null): Statement {
    const source = RdbPredicates.#requirePredicates(predicates);
    const [having, havingValues] = source.#having;
    const clauses = [
      `SELECT ${source.#isDistinct ? 'DISTINCT ' : ''}${columns?.join() || '*'} FROM ${source.#table}`,
      source.#index && `INDEXED BY ${source.#index}`,
      source.#formatWhere(),
      source.#groups.length > 0 && `GROUP BY ${source.#groups.join()}`,
      having && `HAVING ${having}`,
      source.#order.length > 0 && `ORDER BY ${source.#order.join()}`,
      `LIMIT ${source.#limit} OFFSET ${source.#offset}`,
    ];
    return [clauses.filter(Boolean).join(' '), [...source.#values, ...havingValues]];
  }

  /** @internal The table, and the clause that selects the rows to update or delete. */
  static buildTarget(predicates: unknown): [table: string, ...Statement] {
    const source = RdbPredicates.#requirePredicates(predicates);
    if (source.#limit < 0 && source.#offset === 0) return [source.#table, source.#formatWhere(), source.#values];
    // SQLite takes a limit only on a query.
    const [rowQuery, values] = RdbPredicates.buildSelect(source, ['rowid']);
    return [source.#table, `WHERE rowid IN (${rowQuery})`, values];
  }

  static #requirePredicates(predicates: unknown): RdbPredicates {
    check.expect(predicates instanceof RdbPredicates, 'predicates must be an RdbPredicates');
    return predicates;
  }

  #formatWhere(): string {
    return this.#conditions.length > 0 ? `WHERE ${this.#conditions.join(' ')}` : '';
  }

  #addCondition(field: string, test: string, values: ValueType[] = []): this {
    this.#conditions.push(`${this.#needsOperator ? 'AND ' : ''}${check.text(field, 'field')} ${test}`);
    this.#values = this.#values.concat(values);
    this.#needsOperator = true;
    return this;
  }

  equalTo = (field: string, value: ValueType): this => this.#addCondition(field, '= ?', [value]);
  notEqualTo = (field: string, value: ValueType): this => this.#addCondition(field, '<> ?', [value]);
  greaterThan = (field: string, value: ValueType): this => this.#addCondition(field, '> ?', [value]);
  lessThan = (field: string, value: ValueType): this => this.#addCondition(field, '< ?', [value]);
  greaterThanOrEqualTo = (field: string, value: ValueType): this => this.#addCondition(field, '>= ?', [value]);
  lessThanOrEqualTo = (field: string, value: ValueType): this => this.#addCondition(field, '<= ?', [value]);
  between = (field: string, low: ValueType, high: ValueType): this =>
    this.#addCondition(field, 'BETWEEN ? AND ?', [low, high]);
  notBetween = (field: string, low: ValueType, high: ValueType): this =>
    this.#addCondition(field, 'NOT BETWEEN ? AND ?', [low, high]);
  in = (field: string, values: ValueType[]): this =>
    this.#addCondition(field, `IN (${formatPlaceholders(values)})`, values);
  notIn = (field: string, values: ValueType[]): this =>
    this.#addCondition(field, `NOT IN (${formatPlaceholders(values)})`, values);
  isNull = (field: string): this => this.#addCondition(field, 'IS NULL');
  isNotNull = (field: string): this => this.#addCondition(field, 'IS NOT NULL');
  like = (field: string, pattern: string): this => this.#addCondition(field, 'LIKE ?', [requirePattern(pattern)]);
  notLike = (field: string, pattern: string): this =>
    this.#addCondition(field, 'NOT LIKE ?', [requirePattern(pattern)]);
  glob = (field: string, pattern: string): this => this.#addCondition(field, 'GLOB ?', [requirePattern(pattern)]);
  contains = (field: string, text: string): this => this.like(field, `%${requirePattern(text)}%`);
  notContains = (field: string, text: string): this => this.notLike(field, `%${requirePattern(text)}%`);
  beginsWith = (field: string, text: string): this => this.like(field, `${requirePattern(text)}%`);
  endsWith = (field: string, text: string): this => this.like(field, `%${requirePattern(text)}`);

  and(): this {
    return this;
  }

  or(): this {
    if (this.#needsOperator) this.#conditions.push('OR');
    this.#needsOperator = false;
    return this;
  }

  beginWrap(): this {
    this.#conditions.push(this.#needsOperator ? 'AND (' : '(');
    this.#needsOperator = false;
    return this;
  }

  endWrap(): this {
    this.#conditions.push(')');
    return this;
  }

  orderByAsc(field: string): this {
    this.#order.push(`${check.text(field, 'field')} ASC`);
    return this;
  }

  orderByDesc(field: string): this {
    this.#order.push(`${check.text(field, 'field')} DESC`);
    return this;
  }

  groupBy(fields: string[]): this {
    this.#groups.push(...check.stringArray(fields, 'fields'));
    return this;
  }

  having(condition: string, values?: ValueType[] | null): this {
    if (typeof condition !== 'string' || condition === '' || this.#groups.length === 0) {
      throw new BusinessError(INVALID_ARGUMENTS, 'having needs a condition, and groupBy before it');
    }
    this.#having = [condition, values ?? []];
    return this;
  }

  indexedBy(index: string): this {
    this.#index = check.text(index, 'field');
    return this;
  }

  distinct(): this {
    this.#isDistinct = true;
    return this;
  }

  /** 0 or less is no limit. */
  limitAs(count: number): this {
    this.#limit = Math.max(check.integer(count, 'value'), 0) || -1;
    return this;
  }

  offsetAs(count: number): this {
    this.#offset = Math.max(check.integer(count, 'rowOffset'), 0);
    return this;
  }
}

rejectUnknownMembers('RdbPredicates', RdbPredicates.prototype, 'a store here is not distributed');

export function formatPlaceholders(values: unknown[]): string {
  check.expect(Array.isArray(values), 'value must be an array');
  return values.map(() => '?').join();
}
