// Turns the library's tokens and events into promises and listeners.

import type { Native } from './native';
import { BindingEvent, type DeferredResult, type ImmediateResult, type Operation } from './operations';

export type Listener = (event: BindingEvent, handle: number, text: string) => void;

type OperationName<O> = O extends string ? O : keyof O;
/** The payload of the variant of `Results` that is named like operation `O`, or `void` if there is none. */
type Payload<Results, O> = [Extract<Results, Record<OperationName<O>, unknown>>] extends [never]
  ? void
  : Extract<Results, Record<OperationName<O>, unknown>>[OperationName<O>];
type Immediate<O> = Payload<ImmediateResult, O>;
type Deferred<O> = Promise<Payload<DeferredResult, O>>;

interface Deadline {
  timeoutMs?: number;
  abort?: number;
}

const NO_TOKEN = 0;
const MAX_TOKEN = 0x7fffffff;

let native: Native;
let lastToken = NO_TOKEN;
let currentDeadline: Deadline | undefined;
const listeners = new Map<number, Listener>();
let errorObserver: ((error: BusinessError<unknown>) => void) | undefined;

/** @internal Calls `observer` with each `BusinessError` that is created. */
export function observeErrors(observer: typeof errorObserver): void {
  errorObserver = observer;
}

/** An error with an OpenHarmony error code. `message` is the code's fixed text followed by the cause. */
export class BusinessError<T = void> extends Error {
  code: number;
  declare data?: T;

  constructor(code: number, detail?: string) {
    const text = callNow({ errorMessage: Math.trunc(code) | 0 });
    super([text, detail].filter(Boolean).join(' '));
    this.code = code;
    errorObserver?.(this);
  }
}
Object.defineProperty(BusinessError.prototype, 'name', { value: 'BusinessError', writable: true, configurable: true });

export function attachRuntime(runtime: Native): void {
  native = runtime;
  native.listen((token, event, handle, text) => {
    const listener = listeners.get(token);
    if (event <= BindingEvent.Release) unregisterListener(token);
    listener?.(event, handle, text);
  });
}

/** Returns a token for `listener`. The event loop stays alive until the library releases it. */
function registerListener(listener: Listener): number {
  do lastToken = (lastToken % MAX_TOKEN) + 1;
  while (listeners.has(lastToken));
  if (listeners.set(lastToken, native.bindListener?.(listener) ?? listener).size === 1) native.hold(true);
  return lastToken;
}

function unregisterListener(token: number): void {
  if (listeners.delete(token) && listeners.size === 0) native.hold(false);
}

export function getListenerCount(): number {
  return listeners.size;
}

/** JSON escapes only lone surrogates. They become U+FFFD, as in Node's own APIs. */
function replaceLoneSurrogates(json: string): string {
  if (!json?.includes('\\ud')) return json;
  return json.replace(/\\(?:\\|ud[89a-f]..)/g, (escape) => (escape.length === 2 ? escape : '\ufffd'));
}

export function encodeJson(value: unknown): string {
  try {
    return replaceLoneSurrogates(JSON.stringify(value));
  } catch (cause) {
    throw new BusinessError(401, `an argument cannot be written as JSON: ${(cause as Error).message}`);
  }
}

/** A result is `null`, or an object whose only key is the operation's name. */
function decodeResult<T>(json: string): T {
  return (json === 'null' ? undefined : Object.values(JSON.parse(json) as object)[0]) as T;
}

/** Runs an operation, and returns its immediate result. */
export function callNow<const O extends Operation>(operation: O, token: number = NO_TOKEN): Immediate<O> {
  const result = native.call(encodeJson(operation), token);
  if (typeof result !== 'string') throw new BusinessError(...result);
  return decodeResult(result);
}

/** Like `callNow`, for an operation that waits. */
export function callWithDeadline<const O extends Operation>(operation: O, token: number = NO_TOKEN): Immediate<O> {
  return callNow(currentDeadline ? ({ withDeadline: { ...currentDeadline, operation } } as never) : operation, token);
}

/** Applies `deadline` to the operations that `action` starts. What it leaves out comes from an enclosing one. */
export function runWithDeadline<T>(deadline: Deadline, action: () => T): T {
  const enclosing = currentDeadline;
  currentDeadline = {
    timeoutMs: deadline.timeoutMs ?? enclosing?.timeoutMs,
    abort: deadline.abort ?? enclosing?.abort,
  };
  try {
    return action();
  } finally {
    currentDeadline = enclosing;
  }
}

/** Starts an operation, and passes its immediate result to `onStart`. An immediate error is thrown. */
export function startOperation<const O extends Operation>(
  operation: O,
  onStart?: (result: Immediate<O>) => void,
): Deferred<O> {
  let token = NO_TOKEN;
  const deferred: Deferred<O> = new Promise((resolve, reject) => {
    token = registerListener((event, code, text) => {
      if (event === BindingEvent.Resolve) resolve(decodeResult(text));
      else reject(new BusinessError(code, text));
    });
  });
  const immediate = releaseTokenOnError(token, () => callWithDeadline(operation, token));
  onStart?.(immediate);
  return deferred;
}

/** Like `startOperation`, but an immediate error rejects the promise. */
export function call<const O extends Operation>(operation: O): Deferred<O> {
  return convertThrowToRejection(() => startOperation(operation));
}

export function convertThrowToRejection<T>(start: () => Promise<T>): Promise<T> {
  try {
    return start();
  } catch (error) {
    return Promise.reject(error);
  }
}

/** Registers `listener`, and passes its token to `start`. */
export function runWithListener<T>(listener: Listener, start: (token: number) => T): T {
  const token = registerListener(listener);
  return releaseTokenOnError(token, () => start(token));
}

function releaseTokenOnError<T>(token: number, action: () => T): T {
  try {
    return action();
  } catch (error) {
    unregisterListener(token);
    throw error;
  }
}

export function createUuid(): string {
  return native.createUuid();
}

/** Returns the error, if the message was not sent. */
export function trySend(proxy: number, isAuth: boolean, text: string): BusinessError | undefined {
  const failure = native.send(proxy, isAuth, text);
  return failure && new BusinessError(...failure);
}
