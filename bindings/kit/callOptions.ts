// A timeout and an abort signal for any call.

import { type AbortSignalLike, runWithSignal } from './abort';
import { runWithDeadline } from './bridge';
import * as check from './expect';

export interface CallOptions {
  /** Rejects the call with code 110. It replaces the call's default; `Infinity` disables that. */
  timeoutMs?: number;
  /** Rejects the call with the signal's reason. */
  signal?: AbortSignalLike;
}

/**
 * Applies `options` to each call that `start` makes before it returns or first awaits. A call that they end terminates
 * its command, cancels its skill call or task, or closes its connection. Any other request may still take effect.
 */
export function withCallOptions<T>(options: CallOptions, start: () => T | Promise<T>): Promise<T> {
  check.optionNames(check.object(options, 'options'), 'options', ['timeoutMs', 'signal']);
  check.expect(!('timeout' in options), 'there is no option timeout; use timeoutMs');
  check.expect(typeof start === 'function', 'start must be a function');
  const timeoutMs = check.optional(check.integer, options.timeoutMs, 'timeoutMs');
  check.optional((value, name) => check.methods(value, name, 'addEventListener'), options.signal, 'signal');
  const startCalls = async (abort?: number): Promise<T> => runWithDeadline({ timeoutMs, abort }, start);
  return options.signal ? runWithSignal(options.signal, startCalls, () => false) : startCalls();
}
