// `agentManager.sendAgentMessage`.

import { type AbortSignalLike, runWithSignal } from '../abort';
import { convertThrowToRejection, runWithListener, startOperation } from '../bridge';
import * as check from '../expect';
import { BindingEvent } from '../operations';
import { type Want, readWant } from '../want';
import { type Artifact, type Message, type Task, type TaskState, type TaskStatus } from './types';
import { type WireMessage, type WireStatus, type WireTask } from './types';
import { decodeMessage, decodeState, decodeStatus, decodeTask } from './types';

/** One change of a task. It has one of `task`, `statusUpdate`, `artifactUpdate` and `message`. */
export interface TaskUpdate {
  taskId: string;
  state: TaskState;
  /** What the change adds to the answer's text. */
  text: string;
  task?: Task;
  statusUpdate?: { taskId: string; contextId: string; status: TaskStatus };
  artifactUpdate?: { taskId: string; contextId: string; artifact: Artifact; append: boolean; lastChunk: boolean };
  message?: Message;
}

export interface SendMessageOptions {
  onUpdate?: (update: TaskUpdate) => void;
  /** Cancels the task, and rejects with the signal's reason. */
  signal?: AbortSignalLike;
  /** In seconds. The default is 300, and 0 disables it. */
  timeout?: number;
}

export interface AnsweredTask extends Task {
  /** The answer: the text of each artifact, and then that of the status, one to a line. */
  text: string;
}

interface WireUpdate extends Pick<TaskUpdate, 'taskId' | 'text'> {
  state: string;
  event: Pick<TaskUpdate, 'artifactUpdate'> & {
    task?: WireTask;
    statusUpdate?: { taskId: string; contextId: string; status: WireStatus };
    message?: WireMessage;
  };
}

function decodeUpdate({ event, state, ...rest }: WireUpdate): TaskUpdate {
  const { task, statusUpdate, artifactUpdate, message } = event;
  return {
    ...rest,
    state: decodeState(state),
    ...(task && { task: decodeTask(task) }),
    ...(statusUpdate && { statusUpdate: { ...statusUpdate, status: decodeStatus(statusUpdate.status) } }),
    ...(artifactUpdate && { artifactUpdate }),
    ...(message && { message: decodeMessage(message) }),
  };
}

/**
 * Sends an A2A message to an agent, and resolves to its task once that has ended or needs input. A task that has
 * failed resolves too: check `status.state`. To continue a task, send a message with its `taskId`.
 */
export function sendAgentMessage(
  want: Want,
  agentId: string,
  message: string | (Partial<Message> & Pick<Message, 'parts'>),
  options: SendMessageOptions = {},
): Promise<AnsweredTask> {
  check.optionNames(check.object(options, 'options'), 'options', ['onUpdate', 'signal', 'timeout']);
  const { onUpdate, signal } = options;
  if (onUpdate) check.methods(options, 'options', 'onUpdate');
  if (signal) check.methods(signal, 'options.signal', 'addEventListener');
  check.expect(typeof message === 'string' || check.isObject(message), 'message must be a string or an object');
  const request = {
    want: readWant(want),
    agentId: check.text(agentId, 'agentId'),
    message,
    timeout: check.optional(check.seconds, options.timeout, 'options.timeout'),
  };

  const handleEvent = (event: BindingEvent, _handle: number, text: string): void => {
    if (event === BindingEvent.Notice && !signal?.aborted) onUpdate?.(decodeUpdate(JSON.parse(text) as WireUpdate));
  };
  const send = (abort?: number): Promise<AnsweredTask> => {
    const start = (listener?: number): Promise<unknown> =>
      startOperation({ sendAgentMessage: { ...request, abort, listener } });
    return convertThrowToRejection(() => (onUpdate ? runWithListener(handleEvent, start) : start())).then(
      (task) => decodeTask(task as WireTask) as AnsweredTask,
      (error: unknown) => Promise.reject(signal?.aborted ? signal.reason : error),
    );
  };
  return signal ? runWithSignal(signal, send, () => false) : send();
}
