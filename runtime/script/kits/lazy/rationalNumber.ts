// `util.RationalNumber`.

import { INVALID_PARAMETER, createError, requireNumber, requireString, requireType } from './kitErrors';

function computeGcd(first: number, second: number): number {
  return second ? computeGcd(second, first % second) : Math.abs(first);
}

/** In lowest terms, with the sign in the numerator. NaN is 0/0, and the infinities are 1/0 and -1/0. */
export class RationalNumber {
  readonly #numerator: number;
  readonly #denominator: number;

  constructor(numerator = 0, denominator = 0) {
    const divisor = (computeGcd(numerator, denominator) || 1) * (denominator < 0 ? -1 : 1);
    // Adding 0 turns -0 into 0.
    [this.#numerator, this.#denominator] = [numerator / divisor + 0, denominator / divisor];
  }

  static parseRationalNumber(numerator: number, denominator: number): RationalNumber {
    return new RationalNumber(requireNumber(numerator), requireNumber(denominator));
  }

  /** `text` is `3/4` or `3:4`. */
  static createRationalFromString(text: string): RationalNumber {
    const terms = requireString(text).split(/[/:]/);
    requireType(terms.length === 2, text, 'effective string');
    const [numerator, denominator] = terms.map((term) => (term.trim() === '' ? NaN : Number(term)));
    requireType(Number.isFinite(numerator) && Number.isFinite(denominator), text, 'character string');
    return new RationalNumber(numerator, denominator);
  }

  static getCommonFactor(first: number, second: number): number {
    if ([first, second].map(requireNumber).includes(0)) {
      throw createError(INVALID_PARAMETER, 'Parameter error. The Parameter cannot be zero');
    }
    return computeGcd(first, second);
  }

  /** NaN equals itself, and is greater than every other value. */
  compare(other: RationalNumber): number {
    requireType(other instanceof RationalNumber, other, 'RationalNumber');
    if (this.isNaN() || other.isNaN()) return Number(this.isNaN()) - Number(other.isNaN());
    if (!this.isFinite() && !other.isFinite()) return Math.sign(this.#numerator - other.#numerator);
    return Math.sign(this.#numerator * other.#denominator - other.#numerator * this.#denominator) + 0;
  }

  equals(other: unknown): boolean {
    return other instanceof RationalNumber && this.compare(other) === 0;
  }

  getNumerator(): number {
    return this.#numerator;
  }

  getDenominator(): number {
    return this.#denominator;
  }

  isZero(): boolean {
    return this.valueOf() === 0;
  }

  isNaN(): boolean {
    return Number.isNaN(this.valueOf());
  }

  isFinite(): boolean {
    return this.#denominator !== 0;
  }

  valueOf(): number {
    return this.#numerator / this.#denominator;
  }

  toString(): string {
    return this.isFinite() ? `${this.#numerator}/${this.#denominator}` : String(this.valueOf());
  }

  /** The deprecated name of `compare`. */
  compareTo(other: RationalNumber): number {
    return this.compare(other);
  }

  /** The deprecated name of `getCommonFactor`. */
  getCommonDivisor(first: number, second: number): number {
    return RationalNumber.getCommonFactor(first, second);
  }
}
