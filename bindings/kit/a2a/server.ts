// `createA2AServer`: turns JSON-RPC requests into calls of the agent, and the agent's updates into responses.

import type { AgentCard } from '../agentTypes';
import { BusinessError, createUuid, encodeJson } from '../bridge';
import { isObject } from '../expect';
import { isConnectionClosedError } from '../proxy';
import type { Want } from '../want';
import { getTimestamp } from './timestamp';
import { RequestContext } from './requestContext';
import { MAX_STORED_CHARACTERS, MAX_TASKS, type Subscriber, type TaskEntry } from './taskStore';
import { TaskStore, isActive, isTerminal } from './taskStore';
import type { Artifact, Message, Metadata, TaskArtifactParam, TaskStatus, WireMessage } from './types';
import { Role, TaskState, decodeMessage, encodeStatus, encodeTask } from './types';

declare const console: { error(...values: unknown[]): void };

/** `method` is `Execute`, `Cancel`, `PerceptionSuggest` or `GetOpening`. An exception fails the task. */
export type OnDataCallback = (method: string, context: RequestContext) => unknown;
export type ProxySender = (data: string) => void;

type Params = Record<string, unknown>;

const INVALID_PARAMETER = 1022400010;
/**
 * A caller that needs only the result sets this in the request's metadata. The updates that `onData` makes before it
 * returns are then merged into the first response, the task, so an agent that answers at once sends one message.
 */
const MERGE_UPDATES_KEY = 'abilitykit.mergeUpdates';
/** Keeps a merged response far below the size limit of a message. */
const MAX_MERGED_CHARACTERS = 1 << 16;

enum RpcCode {
  TaskNotFound = -32001,
  TaskNotCancelable = -32002,
  UnsupportedOperation = -32004,
  InvalidRequest = -32600,
  MethodNotFound = -32601,
  InvalidParams = -32602,
  Internal = -32603,
  Parse = -32700,
}

class RpcError extends Error {
  readonly code: RpcCode;

  constructor(code: RpcCode, message: string) {
    super(message);
    this.code = code;
  }
}

function checkParameter(condition: unknown, detail: string): asserts condition {
  if (!condition) throw new BusinessError(INVALID_PARAMETER, detail);
}

function checkRequest(condition: unknown, code: RpcCode, message: string): asserts condition {
  if (!condition) throw new RpcError(code, message);
}

const hasParts = (owner: unknown): boolean =>
  isObject(owner) && Array.isArray(owner.parts) && owner.parts.every(isObject);

export class Server {
  readonly #agentId: string;
  readonly #onData: OnDataCallback;
  readonly #store = new TaskStore();
  /** Apps call `start` in `onConnect` and `stop` in `onDisconnect`, and one caller's disconnect must not stop another's task. */
  #startCount = 0;

  /** @internal */
  constructor(agentId: string, onData: OnDataCallback) {
    this.#agentId = agentId;
    this.#onData = onData;
  }

  start(): void {
    this.#startCount++;
  }

  /** Once each `start` has had its `stop`, the active tasks are cancelled and requests are refused. */
  stop(): void {
    if (this.#startCount === 0 || --this.#startCount > 0) return;
    for (const entry of this.#store.entries.values())
      if (isActive(entry.task)) this.#endTask(entry, TaskState.CANCELED, 'The server has stopped.');
  }

  /** The broker has authenticated the caller and the connection is private, so no key is exchanged. */
  onAuth(data: string): string {
    checkParameter(typeof data === 'string', 'data must be a string');
    return '{}';
  }

  /** Handles one request. `sender` receives each response to it. */
  onMessage(data: string, sender: ProxySender): void {
    checkParameter(typeof data === 'string', 'data must be a string');
    checkParameter(typeof sender === 'function', 'sender must be a function');
    let id: unknown = null;
    try {
      const request = parseRequest(data);
      id = request.id ?? null;
      checkRequest(typeof request.method === 'string', RpcCode.InvalidRequest, 'method must be a string');
      checkRequest(this.#startCount > 0, RpcCode.Internal, 'the agent has not called start() on its A2A server');
      const params = isObject(request.params) ? request.params : {};
      this.#dispatchRequest(request.method, params, data.length, (result) =>
        sendResponse(sender, { jsonrpc: '2.0', id, result }),
      );
    } catch (error) {
      const code = error instanceof RpcError ? error.code : RpcCode.Internal;
      sendResponse(sender, { jsonrpc: '2.0', id, error: { code, message: (error as Error).message } });
    }
  }

  /** The first state other than `SUBMITTED` and `WORKING` ends the execution. A task that has ended does not change. */
  updateStatus(taskId: string, status: TaskStatus): void {
    const entry = this.#getEntry(taskId);
    checkParameter(isObject(status) && typeof TaskState[status.state] === 'string', 'status.state must be a TaskState');
    checkParameter(!status.message || hasParts(status.message), 'status.message.parts must be an array of objects');
    const message = status.message ? this.#copyData(entry, status.message) : undefined;
    if (isTerminal(entry.task)) return;
    if (message) message.messageId ||= createUuid();
    this.#setStatus(entry, { state: status.state, message, timestamp: status.timestamp });
  }

  /** Adds an artifact, replaces the one with the same id or, with `append`, extends it. */
  addArtifact(taskId: string, artifactParam: TaskArtifactParam): void {
    const entry = this.#getEntry(taskId);
    checkParameter(hasParts(artifactParam), 'artifact.parts must be an array of objects');
    const copy = this.#copyData(entry, artifactParam);
    if (!copy) return;
    if (entry.characterCount > MAX_MERGED_CHARACTERS) this.#sendDeferredResponse(entry);
    const { append = false, lastChunk = false, artifactId, ...fields } = copy;
    const { artifacts, contextId } = entry.task;
    const artifact: Artifact = {
      artifactId: artifactId || (append && artifacts.at(-1)?.artifactId) || createUuid(),
      ...fields,
    };
    const index = entry.artifactIndexes.get(artifact.artifactId) ?? artifacts.length;
    const extended = append ? artifacts[index] : undefined;
    entry.artifactIndexes.set(artifact.artifactId, index);
    if (extended) for (const part of artifact.parts) extended.parts.push(part);
    else artifacts[index] = artifact;
    if (entry.subscribers.size === 0) return;
    const artifactUpdate = { taskId, contextId, artifact, append: extended !== undefined, lastChunk };
    for (const subscriber of entry.subscribers) if (subscriber.isStreaming) subscriber.sendResult({ artifactUpdate });
  }

  #dispatchRequest(method: string, params: Params, requestLength: number, sendResult: Subscriber['sendResult']): void {
    switch (method) {
      case 'SendMessage':
        return this.#executeTask('Execute', params, requestLength, { isStreaming: false, sendResult });
      case 'SendStreamingMessage':
      case 'MessageStream':
        return this.#executeTask('Execute', params, requestLength, { isStreaming: true, sendResult });
      case 'PerceptionSuggest':
      case 'GetOpening':
        return this.#executeTask(method, params, requestLength, { isStreaming: true, sendResult });
      case 'GetTask':
        return sendResult(encodeTask(this.#findEntry(params.id).task));
      case 'SubscribeToTask': {
        const { task, subscribers } = this.#findOpenEntry(params.id, RpcCode.UnsupportedOperation);
        subscribers.add({ isStreaming: true, sendResult });
        return sendResult({ task: encodeTask(task) });
      }
      case 'CancelTask':
        return this.#cancelTask(params, sendResult);
      default:
        throw new RpcError(RpcCode.MethodNotFound, `method ${JSON.stringify(method)} is not supported`);
    }
  }

  #executeTask(operation: string, params: Params, requestLength: number, subscriber: Subscriber): void {
    const isMessageOptional = operation !== 'Execute' && params.message === undefined;
    checkRequest(
      isMessageOptional || hasParts(params.message),
      RpcCode.InvalidParams,
      'params.message.parts must be an array of objects',
    );
    const message = isMessageOptional ? undefined : decodeMessage(params.message as WireMessage);
    const entry = message?.taskId ? this.#resumeTask(message) : this.#createTask(message?.contextId);
    const { task } = entry;
    const isNew = !message?.taskId;
    if (message) {
      message.taskId = task.id;
      message.contextId = task.contextId;
      if (!this.#reserveCharacters(entry, requestLength)) return subscriber.sendResult({ task: encodeTask(task) });
      task.history.push(message);
    }
    const metadata = params.metadata as Metadata | undefined;
    if (subscriber.isStreaming && isNew && metadata?.[MERGE_UPDATES_KEY] === true) {
      entry.deferredSubscriber = subscriber;
    } else {
      const isImmediate =
        !subscriber.isStreaming && isObject(params.configuration) && params.configuration.returnImmediately;
      if (subscriber.isStreaming || isImmediate) subscriber.sendResult({ task: encodeTask(task) });
      if (!isImmediate) entry.subscribers.add(subscriber);
    }
    const relatedTasks = Array.isArray(message?.referenceTaskIds)
      ? message.referenceTaskIds.flatMap((id) => this.#store.entries.get(id)?.task ?? [])
      : undefined;
    const context = new RequestContext({ agentId: this.#agentId, task, message, metadata, relatedTasks });
    void this.#callAgent(operation, entry, context);
    this.#sendDeferredResponse(entry);
  }

  #createTask(contextId: string | undefined): TaskEntry {
    const status = { state: TaskState.SUBMITTED, timestamp: getTimestamp() };
    const entry = this.#store.addTask({
      id: createUuid(),
      contextId: contextId || createUuid(),
      status,
      artifacts: [],
      history: [],
    });
    checkRequest(entry, RpcCode.Internal, `${MAX_TASKS} tasks are active`);
    return entry;
  }

  #resumeTask({ taskId, contextId }: Message): TaskEntry {
    const entry = this.#findOpenEntry(taskId, RpcCode.UnsupportedOperation);
    const { task } = entry;
    checkRequest(
      !isActive(task),
      RpcCode.UnsupportedOperation,
      `task ${task.id} is still executing its previous message`,
    );
    checkRequest(
      !contextId || contextId === task.contextId,
      RpcCode.InvalidParams,
      `task ${task.id} has another contextId`,
    );
    this.#setStatus(entry, { state: TaskState.WORKING });
    return entry;
  }

  #cancelTask(params: Params, sendResult: Subscriber['sendResult']): void {
    const entry = this.#findOpenEntry(params.id, RpcCode.TaskNotCancelable);
    const context = new RequestContext({
      agentId: this.#agentId,
      task: entry.task,
      metadata: params.metadata as Metadata | undefined,
    });
    void this.#callAgent('Cancel', entry, context).then(() => {
      this.#endTask(entry, TaskState.CANCELED);
      sendResult(encodeTask(entry.task));
    });
  }

  async #callAgent(operation: string, entry: TaskEntry, context: RequestContext): Promise<void> {
    try {
      await this.#onData(operation, context);
    } catch (error) {
      // The caller may be on another machine, so the exception goes to the log only.
      console.error(`${operation} of task ${entry.task.id} threw:`, error);
      this.#endTask(entry, TaskState.FAILED, 'The agent threw an exception; its log has the cause.');
    }
  }

  #endTask(entry: TaskEntry, state: TaskState, text?: string): void {
    const message = text === undefined ? undefined : { messageId: createUuid(), role: Role.AGENT, parts: [{ text }] };
    if (!isTerminal(entry.task)) this.#setStatus(entry, { state, message });
  }

  #setStatus(entry: TaskEntry, status: TaskStatus): void {
    const { task, subscribers } = entry;
    if (task.status.message) task.history.push(task.status.message);
    const { state, message, timestamp } = status;
    task.status = { state, message, timestamp: timestamp ?? getTimestamp() };
    if (subscribers.size > 0) this.#publishStatus(entry);
    // The next status would move this message to the history.
    if (message || !isActive(task)) this.#sendDeferredResponse(entry);
  }

  #publishStatus({ task, subscribers }: TaskEntry): void {
    const statusUpdate = { taskId: task.id, contextId: task.contextId, status: encodeStatus(task.status) };
    for (const subscriber of subscribers) {
      if (subscriber.isStreaming) subscriber.sendResult({ statusUpdate });
      else if (!isActive(task)) subscriber.sendResult({ task: encodeTask(task) });
    }
    if (!isActive(task)) subscribers.clear();
  }

  /** It has no history, which is only the caller's own message. */
  #sendDeferredResponse(entry: TaskEntry): void {
    const { task, deferredSubscriber } = entry;
    if (!deferredSubscriber) return;
    entry.deferredSubscriber = undefined;
    if (isActive(task)) entry.subscribers.add(deferredSubscriber);
    const { id, contextId, status, artifacts } = task;
    deferredSubscriber.sendResult({ task: { id, contextId, status: encodeStatus(status), artifacts } });
  }

  /** Copies `data` for storage in `entry`. Returns `undefined` if the task has ended, or fails because the store is full. */
  #copyData<T>(entry: TaskEntry, data: T): T | undefined {
    if (isTerminal(entry.task)) return undefined;
    const json = encodeJson(data);
    return this.#reserveCharacters(entry, json.length) ? (JSON.parse(json) as T) : undefined;
  }

  /** Fails the task if `count` characters do not fit. */
  #reserveCharacters(entry: TaskEntry, count: number): boolean {
    if (this.#store.reserveCharacters(entry, count)) return true;
    this.#endTask(entry, TaskState.FAILED, `The active tasks exceed ${MAX_STORED_CHARACTERS} characters.`);
    return false;
  }

  #getEntry(taskId: string): TaskEntry {
    const entry = this.#store.entries.get(taskId);
    checkParameter(entry, `there is no task with taskId ${JSON.stringify(taskId)}`);
    return entry;
  }

  #findEntry(id: unknown): TaskEntry {
    const entry = this.#store.entries.get(id as string);
    checkRequest(entry, RpcCode.TaskNotFound, `there is no task ${JSON.stringify(id)}`);
    return entry;
  }

  #findOpenEntry(id: unknown, codeIfEnded: RpcCode): TaskEntry {
    const entry = this.#findEntry(id);
    checkRequest(!isTerminal(entry.task), codeIfEnded, `task ${entry.task.id} has ended`);
    return entry;
  }
}

function sendResponse(sender: ProxySender, response: object): void {
  try {
    sender(encodeJson(response));
  } catch (error) {
    if (!isConnectionClosedError(error)) throw error;
  }
}

function parseRequest(data: string): Params {
  let request: unknown;
  try {
    request = JSON.parse(data);
  } catch {
    throw new RpcError(RpcCode.Parse, 'this agent speaks A2A, and the request is not JSON');
  }
  checkRequest(
    isObject(request),
    RpcCode.InvalidRequest,
    'this agent speaks A2A, and the request is not a JSON object',
  );
  return request;
}

/** Creates an agent's A2A server. An invalid parameter throws 1022400010. */
export function createA2AServer(agentCard: AgentCard, onData: OnDataCallback, want?: Want): Server {
  checkParameter(isObject(agentCard) && typeof agentCard.agentId === 'string', 'agentCard must be an AgentCard');
  checkParameter(typeof onData === 'function', 'onData must be a function');
  checkParameter(want === undefined || isObject(want), 'want must be a Want');
  return new Server(agentCard.agentId, onData);
}
