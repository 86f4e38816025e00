import type { Message, Metadata, Task } from './types';

interface RequestFields {
  agentId: string;
  task: Task;
  message?: Message;
  metadata?: Metadata;
  relatedTasks?: Task[];
}

/** The request that an `OnDataCallback` handles. */
export class RequestContext {
  readonly #fields: RequestFields;

  constructor(fields: RequestFields) {
    this.#fields = fields;
  }

  getAgentId(): string {
    return this.#fields.agentId;
  }

  /** The message's text parts, joined by `delimiter`. */
  getUserInput(delimiter = '\n'): string {
    let input: string | undefined;
    for (const { text } of this.#fields.message?.parts ?? [])
      if (typeof text === 'string') input = input === undefined ? text : input + delimiter + text;
    return input ?? '';
  }

  getMessage(): Message | undefined {
    return this.#fields.message;
  }

  /** The tasks in the message's `referenceTaskIds` that the server still has. */
  getRelatedTasks(): Task[] {
    return this.#fields.relatedTasks ?? [];
  }

  getCurrentTask(): Task {
    return this.#fields.task;
  }

  getTaskId(): string {
    return this.#fields.task.id;
  }

  getContextId(): string {
    return this.#fields.task.contextId;
  }

  getMetadata(): Metadata {
    return this.#fields.metadata ?? {};
  }
}
