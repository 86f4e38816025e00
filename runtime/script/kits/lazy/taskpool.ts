// `@ohos.taskpool`, with one thread: each task runs in a later turn on the script's thread.

import * as check from '../../../../bindings/kit/expect';
import { rejectUnknownMembers } from '../unsupported';
import { cloneValue } from './clone';
import { sleep } from '../tasks';

type TaskFunction = (...args: unknown[]) => unknown;

class Task {
  readonly name: string;
  readonly function: TaskFunction;
  arguments: unknown[];

  /** No task is ever canceled here. */
  static isCanceled(): boolean {
    return false;
  }

  /** A name may come first. */
  constructor(...taskArgs: unknown[]) {
    const [name, taskFunction, ...args] = typeof taskArgs[0] === 'string' ? taskArgs : [undefined, ...taskArgs];
    check.expect(typeof taskFunction === 'function', 'a task needs a function');
    [this.function, this.arguments, this.name] = [
      taskFunction as TaskFunction,
      args,
      (name as string | undefined) ?? taskFunction.name,
    ];
  }
}
rejectUnknownMembers('taskpool.Task', Task.prototype, 'tasks here run on the thread of the script');

class TaskGroup {
  readonly tasks: Task[] = [];

  constructor(readonly name = '') {}

  addTask(...taskArgs: unknown[]): void {
    this.tasks.push(toTask(taskArgs));
  }
}

const toTask = (taskArgs: unknown[]): Task => (taskArgs[0] instanceof Task ? taskArgs[0] : new Task(...taskArgs));

async function runTask(task: Task, delayMs = 0): Promise<unknown> {
  const args = cloneValue(task.arguments, true);
  await sleep(delayMs);
  return task.function.apply(undefined, args);
}

export const taskpool = {
  Task,
  TaskGroup,
  Priority: { HIGH: 0, MEDIUM: 1, LOW: 2, IDLE: 3 },
  execute: (...taskArgs: unknown[]): Promise<unknown> =>
    taskArgs[0] instanceof TaskGroup
      ? Promise.all(taskArgs[0].tasks.map((task) => runTask(task)))
      : runTask(toTask(taskArgs)),
  executeDelayed: (delayMs: number, task: Task): Promise<unknown> => runTask(task, delayMs),
};
