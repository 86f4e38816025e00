// OpenHarmony's asynchronous functions return a promise or, given a last callback, call that.

type Callback = (error: unknown, value?: unknown) => void;

/** How one kit's asynchronous functions differ from another's on a device. */
export interface CallConvention {
  /** Selects the errors that are thrown at once, rather than passed to the callback or the promise. */
  isThrown(error: unknown): boolean;
  /** The callback's first argument after a success. */
  noError: null | undefined;
}

const DEFAULT_CONVENTION: CallConvention = { isThrown: () => false, noError: null };

export function invokeWithCallbackOrPromise<T>(
  args: unknown[],
  operation: (...args: never[]) => T | Promise<T>,
  convention = DEFAULT_CONVENTION,
): Promise<T> | undefined {
  const callback = typeof args.at(-1) === 'function' ? (args.pop() as Callback) : undefined;
  let result: Promise<T>;
  try {
    result = Promise.resolve(operation(...(args as never[])));
  } catch (error) {
    if (convention.isThrown(error)) throw error;
    result = Promise.reject(error);
  }
  if (!callback) return result;
  result.then((value) => callback(convention.noError, value), callback);
  return undefined;
}

/** Adds `name` beside each `nameSync`. */
export function addAsyncForms<T extends object>(target: T, convention?: CallConvention): T {
  const members = target as Record<string, (...args: never[]) => unknown>;
  for (const name of Object.getOwnPropertyNames(target).filter((key) => key.endsWith('Sync'))) {
    members[name.slice(0, -'Sync'.length)] ??= function (
      this: typeof members | undefined,
      ...args: unknown[]
    ): unknown {
      return invokeWithCallbackOrPromise(args, (...values) => members[name]?.apply(this, values), convention);
    };
  }
  return target;
}
