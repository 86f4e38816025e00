// Timers and HTTP requests: callbacks that the engine runs later, each in the async context that created it.

import { type AsyncContext, enterContext, getCurrentContext } from './asyncContext';
import { system } from './system';

interface Task {
  context: AsyncContext;
  callback: (...values: never[]) => void;
  intervalMs: number | undefined;
}

const tasks = new Map<number, Task>();
const turnEndCallbacks: (() => void)[] = [];
let lastId = 0;

export function hasTasks(): boolean {
  return tasks.size > 0;
}

export function addTask(callback: Task['callback'], intervalMs?: number, context = getCurrentContext()): number {
  tasks.set(++lastId, { context, callback, intervalMs });
  context.pendingCount++;
  return lastId;
}

function removeTask(id: number): boolean {
  const task = tasks.get(id);
  if (task) task.context.pendingCount--;
  return tasks.delete(id);
}

export function cancelTask(id: number): void {
  if (removeTask(id)) system.setTimer(id, undefined);
}

export function runTask(id: number, ...values: unknown[]): void {
  const task = tasks.get(id);
  if (!task) return;
  if (task.intervalMs === undefined) removeTask(id);
  else system.setTimer(id, task.intervalMs);
  enterContext(task.context);
  task.callback(...(values as never[]));
}

/** For a call that has timed out, whose intervals would otherwise never stop. */
export function cancelContextTasks(context: AsyncContext): void {
  for (const [id, task] of tasks) if (task.context === context) cancelTask(id);
}

export function deferToTurnEnd(callback: () => void): void {
  turnEndCallbacks.push(callback);
}

export function runTurnEndCallbacks(): void {
  while (turnEndCallbacks.length > 0) turnEndCallbacks.pop()?.();
}

function startTimer(isInterval: boolean, handler: (...args: unknown[]) => void, ms: unknown, args: unknown[]): number {
  const delayMs = Math.max(Number(ms) || 0, isInterval ? 1 : 0);
  const id = addTask(() => handler(...args), isInterval ? delayMs : undefined);
  system.setTimer(id, delayMs);
  return id;
}

export const timers = {
  setTimeout: (handler: () => void, ms?: number, ...args: unknown[]): number => startTimer(false, handler, ms, args),
  setInterval: (handler: () => void, ms?: number, ...args: unknown[]): number => startTimer(true, handler, ms, args),
  clearTimeout: cancelTask,
  clearInterval: cancelTask,
};

export function sleep(delayMs: number): Promise<void> {
  return new Promise((resolve) => timers.setTimeout(resolve, delayMs));
}
