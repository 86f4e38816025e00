// The tasks of an A2A server, bounded in number and size.

import { type Task, TaskState } from './types';

export const MAX_TASKS = 1000;
/** The JSON of all messages and artifacts. Tasks that are not active are evicted to stay below it. */
export const MAX_STORED_CHARACTERS = 16 << 20;

/** A request that waits for a task. */
export interface Subscriber {
  isStreaming: boolean;
  sendResult(result: object): void;
}

export interface TaskEntry {
  task: Task;
  subscribers: Set<Subscriber>;
  /** The request that created the task, while its first response is deferred. */
  deferredSubscriber: Subscriber | undefined;
  /** The index of each artifact in `task.artifacts`. */
  artifactIndexes: Map<string, number>;
  characterCount: number;
}

export function isActive({ status }: Task): boolean {
  return status.state === TaskState.SUBMITTED || status.state === TaskState.WORKING;
}

function isInterrupted({ status }: Task): boolean {
  return status.state === TaskState.INPUT_REQUIRED || status.state === TaskState.AUTH_REQUIRED;
}

export function isTerminal(task: Task): boolean {
  return !isActive(task) && !isInterrupted(task);
}

export class TaskStore {
  /** Oldest first. */
  readonly entries = new Map<string, TaskEntry>();
  #characterCount = 0;

  /** Returns `undefined` if `MAX_TASKS` tasks are active. */
  addTask(task: Task): TaskEntry | undefined {
    if (!this.#makeSpace(1, 0)) return undefined;
    const entry: TaskEntry = {
      task,
      subscribers: new Set(),
      deferredSubscriber: undefined,
      artifactIndexes: new Map(),
      characterCount: 0,
    };
    this.entries.set(task.id, entry);
    return entry;
  }

  /** Accounts for data that `entry` stores. Returns false if it does not fit. */
  reserveCharacters(entry: TaskEntry, count: number): boolean {
    if (entry.characterCount + count > MAX_STORED_CHARACTERS) return false;
    if (!this.#makeSpace(0, count, entry)) return false;
    entry.characterCount += count;
    this.#characterCount += count;
    return true;
  }

  #hasSpace(taskCount: number, characterCount: number): boolean {
    return this.entries.size + taskCount <= MAX_TASKS && this.#characterCount + characterCount <= MAX_STORED_CHARACTERS;
  }

  /** Evicts tasks that have ended first, and then those that wait for input. */
  #makeSpace(taskCount: number, characterCount: number, keptEntry?: TaskEntry): boolean {
    if (this.#hasSpace(taskCount, characterCount)) return true;
    for (const isEvictable of [isTerminal, isInterrupted]) {
      for (const entry of this.entries.values()) {
        if (entry === keptEntry || !isEvictable(entry.task)) continue;
        this.entries.delete(entry.task.id);
        this.#characterCount -= entry.characterCount;
        if (this.#hasSpace(taskCount, characterCount)) return true;
      }
    }
    return false;
  }
}
