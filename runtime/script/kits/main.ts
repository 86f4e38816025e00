// The hooks that the engine calls. `serveHost`, `runFile`, `onEvent`, `onTimer` and `onResponse` each start a turn.

import { attachRuntime, getListenerCount } from '../../../bindings/kit/bridge';
import { setBase64Codec } from '../../../bindings/kit/bytes';
import { type Platform, describeError, isConnectionClosedError, serve } from '../../../bindings/kit/host';
import type { Sink } from '../../../bindings/kit/native';
import {
  AsyncContext,
  bindToContext,
  enableTracking,
  enterContext,
  getCurrentContext,
  openCalls,
  resetDeadline,
  rootContext,
} from './asyncContext';
import { exitProcess } from './exit';
import './globals';
import { loadLazyKit } from './lazyKits';
import { destroyAbilities } from './lifecycle';
import { writeLogLine } from './log';
import { startDraining } from './skillCall';
import { checkOpenCalls, reportError, runSkills } from './skills';
import { saveChangedObjectsIfDue } from './storage';
import { system } from './system';
import { hasTasks, runTask, runTurnEndCallbacks } from './tasks';
import { rollBackAbandonedTransactions, rollBackTransactions } from './transactions';
import { uncaughtErrorHandler } from './uncaughtErrors';

/** No task has these ids, so they only cause an empty turn. */
const DEADLINE_TIMER = 0;
const SAVE_TIMER = 2 ** 32 - 1;
/** `TEST_RUNNER_ENTRY` of the bundle crate. */
const TEST_RUNNER_ENTRY = '/abilitykit/TestRunner.ets';

let sink: Sink;
let isHost = false;
let runsSkills = false;
let hasLoaded = false;
/** By promise. */
const unhandledRejections = new Map<unknown, { reason: unknown; context: AsyncContext }>();
const modules = new Map<string, Promise<unknown>>();

attachRuntime({
  call: system.call,
  send: system.send,
  createUuid: system.createUuid,
  listen: (eventSink) => void (sink = eventSink),
  hold() {},
  bindListener: (listener) => bindToContext<never, never, never>(listener) as typeof listener,
});
setBase64Codec(system);

function crashProcess(error: unknown): never {
  writeLogLine(true, `Uncaught ${describeError(error)}`);
  return exitProcess(1);
}

/** Gives a service request its own context, and with it its own transactions. */
async function runServiceRequest(handler: () => Promise<void>): Promise<void> {
  const context = new AsyncContext();
  context.isOpen = true;
  enableTracking();
  enterContext(context);
  try {
    await handler();
  } catch (error) {
    rollBackTransactions(context);
    throw error;
  } finally {
    context.isOpen = false;
  }
}

const platform: Platform = {
  load(file) {
    if (file === TEST_RUNNER_ENTRY) return Promise.resolve({ default: loadLazyKit('testRunner').TestRunner });
    const module = modules.get(file) ?? import(file);
    modules.set(file, module);
    return module;
  },
  crash: crashProcess,
  exit: () => void destroyAbilities().then(() => exitProcess(0)),
  runSkills(info, context) {
    runsSkills = true;
    return runSkills(platform, info, context);
  },
  runRequest: runServiceRequest,
};

export function serveHost(): void {
  isHost = true;
  serve(platform).catch(crashProcess);
}

export function runFile(file: string): void {
  const checkExports = (exports: unknown): void => {
    hasLoaded = true;
    if (!/\.test\.\w+$/.test(file) || typeof (exports as { default?: unknown }).default !== 'function') return;
    writeLogLine(true, `${file} only declares tests; run them with \`abilitykit test\` in its project`);
    exitProcess(1);
  };
  platform.load(file).then(checkExports, crashProcess);
}

export const onEvent: Sink = (token, event, handle, text) => sink(token, event, handle, text);

export const onTimer = runTask;
export const onResponse = runTask;

export function onRejection(promise: unknown, reason: unknown, isHandled: boolean): void {
  if (isHandled) unhandledRejections.delete(promise);
  else unhandledRejections.set(promise, { reason, context: getCurrentContext() });
}

/** A callback or promise job has thrown `error`, or was interrupted at its deadline. */
export function onException(error: unknown, wasInterrupted: boolean): void {
  const context = getCurrentContext();
  if (uncaughtErrorHandler) uncaughtErrorHandler.handleException(error, wasInterrupted);
  else if (runsSkills) reportError(context, error);
  else return handleUncaughtError(error);
  if (wasInterrupted && runsSkills) {
    context.wasInterrupted = context !== rootContext;
    rollBackTransactions(context);
    startDraining();
  }
  resetDeadline();
  enterContext(context);
}

function handleUncaughtError(error: unknown): void {
  if (!isHost || !isConnectionClosedError(error)) crashProcess(error);
  writeLogLine(true, `Uncaught ${describeError(error)}`);
}

export function onTurnEnd(): void {
  const saveDelayMs = saveChangedObjectsIfDue();
  if (saveDelayMs !== undefined) system.setTimer(SAVE_TIMER, saveDelayMs);
  runTurnEndCallbacks();
  if (unhandledRejections.size > 0) reportUnhandledRejections();
  const deadlineDelayMs = openCalls.size > 0 ? checkOpenCalls(isProcessIdle()) : undefined;
  if (deadlineDelayMs !== undefined) system.setTimer(DEADLINE_TIMER, deadlineDelayMs);
  rollBackAbandonedTransactions(isProcessIdle);
  resetDeadline();
  if (isHost || !isProcessIdle()) return;
  if (hasLoaded) exitProcess(0);
  crashProcess(new Error('the script awaits a promise that can never settle'));
}

function reportUnhandledRejections(): void {
  const rejections = [...unhandledRejections.values()];
  unhandledRejections.clear();
  for (const { reason, context } of rejections) {
    context.lastError = reason;
    if (uncaughtErrorHandler) uncaughtErrorHandler.handleRejection(reason);
    else if (runsSkills) writeLogLine(true, `Unhandled rejection: ${describeError(reason)}`, context);
    else handleUncaughtError(reason);
  }
}

/** A host always has one listener, for the broker's requests. */
function isProcessIdle(): boolean {
  return !hasTasks() && getListenerCount() <= Number(isHost);
}
