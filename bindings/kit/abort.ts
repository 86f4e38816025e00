// Connects an AbortSignal to the library's abort handle.

import { callNow } from './bridge';

/** The part of an `AbortSignal` that is used. */
export interface AbortSignalLike {
  readonly aborted: boolean;
  readonly reason?: unknown;
  addEventListener(type: 'abort', listener: () => void): void;
  removeEventListener(type: 'abort', listener: () => void): void;
}

interface AbortRegistration {
  handle: number;
  referenceCount: number;
  listener: () => void;
}

/** One listener for each signal, however many commands share it. */
const registrations = new WeakMap<AbortSignalLike, AbortRegistration>();
/** No event reports the end of a background command, so its registration lasts until the signal is collected. */
const finalizer = new FinalizationRegistry<number>((handle) => callNow({ releaseAbort: handle }));

function registerSignal(signal: AbortSignalLike): AbortRegistration {
  const handle = callNow('newAbort');
  const registration = { handle, referenceCount: 0, listener: (): void => callNow({ fireAbort: handle }) };
  registrations.set(signal, registration);
  finalizer.register(signal, handle, registration);
  signal.addEventListener('abort', registration.listener);
  return registration;
}

export async function runWithSignal<T>(
  signal: AbortSignalLike,
  start: (abortHandle: number) => Promise<T>,
  isStillRunning: (result: T) => boolean,
): Promise<T> {
  if (signal.aborted) throw signal.reason;
  const registration = registrations.get(signal) ?? registerSignal(signal);
  registration.referenceCount++;
  let isStillNeeded = false;
  try {
    const result = await start(registration.handle);
    if (signal.aborted) throw signal.reason;
    isStillNeeded = isStillRunning(result);
    return result;
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    if (!isStillNeeded && --registration.referenceCount === 0) {
      registrations.delete(signal);
      finalizer.unregister(registration);
      signal.removeEventListener('abort', registration.listener);
      callNow({ releaseAbort: registration.handle });
    }
  }
}
