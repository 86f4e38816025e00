// `util.ScopeHelper`: a closed interval of values that compare themselves.

import { INVALID_PARAMETER, createError, requireType } from './kitErrors';

interface Comparable {
  /** Whether this value is at least `other`. */
  compareTo(other: Comparable): boolean;
}

function requireObject<T>(value: T, expectedType: string): T {
  requireType(typeof value === 'object' && value !== null, value, expectedType);
  return value;
}

export class ScopeHelper {
  readonly #lower: Comparable;
  readonly #upper: Comparable;

  constructor(lower: Comparable, upper: Comparable) {
    [this.#lower, this.#upper] = [requireObject(lower, 'object'), requireObject(upper, 'object')];
    if (lower.compareTo(upper) && !upper.compareTo(lower)) {
      throw createError(INVALID_PARAMETER, 'lower limit must be less than or equal to upper limit');
    }
  }

  /** The limits of a scope, of one value, or of a pair of values. */
  static #getLimits(first: ScopeHelper | Comparable, second?: Comparable): [Comparable, Comparable] {
    if (first instanceof ScopeHelper) return [first.#lower, first.#upper];
    requireObject(first, 'ScopeHelper or ScopeType');
    return [first, requireObject(second ?? first, 'ScopeType')];
  }

  getLower(): Comparable {
    return this.#lower;
  }

  getUpper(): Comparable {
    return this.#upper;
  }

  contains(value: ScopeHelper | Comparable): boolean {
    const [lower, upper] = ScopeHelper.#getLimits(requireObject(value, 'object or ScopeHelper'));
    return lower.compareTo(this.#lower) && this.#upper.compareTo(upper);
  }

  clamp(value: Comparable): Comparable {
    if (!requireObject(value, 'object').compareTo(this.#lower)) return this.#lower;
    return value.compareTo(this.#upper) ? this.#upper : value;
  }

  intersect(first: ScopeHelper | Comparable, second?: Comparable): ScopeHelper {
    const [lower, upper] = ScopeHelper.#getLimits(first, second);
    return new ScopeHelper(
      this.#lower.compareTo(lower) ? this.#lower : lower,
      upper.compareTo(this.#upper) ? this.#upper : upper,
    );
  }

  expand(first: ScopeHelper | Comparable, second?: Comparable): ScopeHelper {
    const [lower, upper] = ScopeHelper.#getLimits(first, second);
    return new ScopeHelper(
      lower.compareTo(this.#lower) ? this.#lower : lower,
      this.#upper.compareTo(upper) ? this.#upper : upper,
    );
  }

  toString(): string {
    return `[${this.#lower.toString()}, ${this.#upper.toString()}]`;
  }
}
