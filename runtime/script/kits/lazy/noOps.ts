// Calls that apps make at start-up to configure a system service that Linux lacks. They succeed without effect,
// because no result of the app depends on them. The other members of these modules throw 801.

import { invokeWithCallbackOrPromise } from '../callbacks';
import { createPartialModule } from '../unsupported';

const doNothing = (): void => {};
const createNoOps = (names: string): object => Object.fromEntries(names.split(' ').map((name) => [name, doNothing]));

let lastObserverId = 0;

/** The broker restarts an app that has crashed, and there is no UI state to save. */
export const appRecovery = { ...createNoOps('enableAppRecovery setRestartWant'), saveAppState: (): boolean => false };

/** Uncaught errors go to the app's log, and not to these observers. */
export const errorManager = {
  on: (): number => ++lastObserverId,
  off: (...args: unknown[]) => invokeWithCallbackOrPromise(args, doNothing),
};

export const font = createNoOps('registerFont');

export const hichecker = createNoOps('addCheckRule removeCheckRule');

export const hiTraceMeter = {
  ...createNoOps('startTrace finishTrace traceByValue startAsyncTrace finishAsyncTrace startSyncTrace finishSyncTrace'),
  isTraceEnabled: (): boolean => false,
};

const WebviewController = createPartialModule(
  'webview.WebviewController',
  createNoOps('initializeWebEngine setWebDebuggingAccess prepareForPageLoad'),
  'it is part of ArkUI',
);
export const webview = { WebviewController };
