// Tracks which skill call or service request the running code belongs to, across every asynchronous boundary.
//
// Timers, HTTP requests and library listeners store the context that created them. For promises, a marker
// reaction that restores the context is registered directly before each real one. Both are queued together when
// the promise settles, so no other job runs between them. The compiler inserts the calls for `await`.

import { globals, system } from './system';

/** What remains to a timed-out call in each turn, for its `catch` and `finally` blocks. */
const CLEANUP_TIMEOUT_MS = 100;

/** Once deadlines are enabled, how long code that belongs to no open call may run in one turn. */
let turnTimeoutMs = 10_000;

export class AsyncContext {
  /** The caller is still waiting for the result. */
  isOpen = false;
  hasTimedOut = false;
  /** Its code was interrupted at a deadline; from then on its `await`s never resume. */
  wasInterrupted = false;
  /** Its timers, HTTP requests and promise reactions that have yet to run. */
  pendingCount = 0;
  /** The lines captured for `--verbose`. */
  log?: string[];
  /** Its latest unhandled rejection, which explains a call that never completes. */
  lastError?: unknown;
  #turnId = -1;
  #turnDeadline = 0;

  /** `deadline` is on the clock of `performance.now()`. */
  constructor(readonly deadline = Infinity) {}

  getRemainingMs(): number {
    const now = performance.now();
    if (this.isOpen) return this.deadline - now;
    if (this.#turnId !== turnId) {
      this.#turnId = turnId;
      this.#turnDeadline = now + (this.hasTimedOut ? CLEANUP_TIMEOUT_MS : turnTimeoutMs);
    }
    return this.#turnDeadline - now;
  }
}

/** The host itself, agents, and scripts that `abilitykit run` runs. */
export const rootContext = new AsyncContext();
export const openCalls = new Set<AsyncContext>();

const NativePromise = Promise;
const nativeThen = Promise.prototype.then;
let currentContext = rootContext;
let isTracking = false;
let hasDeadlines = false;
/** The engine clears its deadline at the end of each turn, and after each uncaught exception. */
let isDeadlineSet = false;
let turnId = 0;

export function getCurrentContext(): AsyncContext {
  return currentContext;
}

export function enterContext(context: AsyncContext): void {
  if (context === currentContext && isDeadlineSet) return;
  currentContext = context;
  if (hasDeadlines) system.setDeadline(context.getRemainingMs());
  isDeadlineSet = true;
}

/** Starts a new time budget; the next `enterContext` sets the engine's deadline again. */
export function resetDeadline(): void {
  isDeadlineSet = false;
  turnId++;
}

/** The result forwards three arguments, because a spread costs more than the rest of the call. */
export function bindToContext<A = void, B = void, C = void>(
  callback: (first: A, second: B, third: C) => void,
  context = currentContext,
): typeof callback {
  return (first, second, third) => {
    enterContext(context);
    callback(first, second, third);
  };
}

function addMarkerReaction(promise: Promise<unknown>): void {
  const context = currentContext;
  const restoreContext = (): void => {
    context.pendingCount--;
    enterContext(context);
  };
  void nativeThen.call(promise, restoreContext, restoreContext);
  context.pendingCount++;
}

/** A cheaper `catch`, for a handler that enters a context itself. */
export function catchUntracked(value: unknown, onRejected: (error: unknown) => void): void {
  void nativeThen.call(NativePromise.resolve(value), undefined, onRejected);
}

function trackAwait(value: unknown): unknown {
  if (!isTracking) return value;
  // The interrupt may have hit a marker and not the loop around this `await`, which must end too.
  if (currentContext.wasInterrupted) return new NativePromise(() => {});
  // The `then` method of a thenable runs in a job of its own.
  if (value instanceof Object && !(value instanceof NativePromise) && 'then' in value) {
    addMarkerReaction(NativePromise.resolve());
  }
  const promise = NativePromise.resolve(value);
  addMarkerReaction(promise);
  return promise;
}

/** For `for await` and `yield*`, which await each result of the iterator. */
function trackIterable(iterable: Partial<AsyncIterable<unknown> & Iterable<unknown>>): unknown {
  if (!isTracking) return iterable;
  const iterator = iterable[Symbol.asyncIterator]?.() ?? toAsyncIterator(iterable as Iterable<unknown>);
  const trackMethod = (method?: (...args: [] | [unknown]) => unknown): unknown =>
    method && ((...args: [] | [unknown]) => trackAwait(method.apply(iterator, args)));
  const tracked = {
    next: trackMethod(iterator.next),
    return: trackMethod(iterator.return),
    throw: trackMethod(iterator.throw),
  };
  return { [Symbol.asyncIterator]: () => tracked };
}

async function* toAsyncIterator(iterable: Iterable<unknown>): AsyncGenerator<unknown> {
  for (const value of iterable) yield value;
}

Object.defineProperties(globals, { $trackAwait: { value: trackAwait }, $trackIterable: { value: trackIterable } });

/** Until this is called, all code runs in `rootContext` and promises have no overhead. */
export function enableTracking(): void {
  if (isTracking) return;
  isTracking = true;
  // `catch`, `finally` and the combinators all call `then`.
  // oxlint-disable-next-line unicorn/no-thenable
  Promise.prototype.then = function then(this: Promise<unknown>, onFulfilled: never, onRejected: never) {
    addMarkerReaction(this);
    return nativeThen.call(this, onFulfilled, onRejected);
  } as typeof nativeThen;
  const queueMicrotask = globals['queueMicrotask'] as (callback: () => void) => void;
  globals['queueMicrotask'] = (callback: () => void): void => {
    addMarkerReaction(NativePromise.resolve());
    queueMicrotask(callback);
  };
}

/** Applies to the rest of this turn too. */
export function setTurnTimeout(timeoutMs: number): void {
  turnTimeoutMs = timeoutMs;
  enableDeadlines();
}

export function enableDeadlines(): void {
  hasDeadlines = true;
  resetDeadline();
  enterContext(currentContext);
}
