// The data types of `@kit.AgentFrameworkKit`, and their conversion to and from A2A 1.0 JSON.

/** These numbers are HarmonyOS's. They differ from those in A2A's protobuf definition. */
export enum TaskState {
  SUBMITTED,
  WORKING,
  INPUT_REQUIRED,
  COMPLETED,
  CANCELED,
  FAILED,
  REJECTED,
  AUTH_REQUIRED,
  UNSPECIFIED,
}

export enum Role {
  AGENT,
  USER,
  UNSPECIFIED,
}

export type Metadata = Record<string, unknown>;

export interface Part {
  text?: string;
  /** A file's content, in Base64. */
  raw?: string;
  url?: string;
  data?: unknown;
  mediaType?: string;
  filename?: string;
  metadata?: Metadata;
}

export interface Message {
  messageId: string;
  role: Role;
  parts: Part[];
  contextId?: string;
  taskId?: string;
  referenceTaskIds?: string[];
  extensions?: string[];
  metadata?: Metadata;
}

export interface Artifact {
  artifactId: string;
  parts: Part[];
  name?: string;
  description?: string;
  extensions?: string[];
  metadata?: Metadata;
}

export interface TaskArtifactParam extends Omit<Artifact, 'artifactId'> {
  /** The default is a new id or, with `append`, that of the task's last artifact. */
  artifactId?: string;
  append?: boolean;
  lastChunk?: boolean;
}

export interface TaskStatus {
  state: TaskState;
  message?: Message;
  /** ISO 8601. */
  timestamp?: string;
}

export interface Task {
  id: string;
  contextId: string;
  status: TaskStatus;
  artifacts: Artifact[];
  history: Message[];
  metadata?: Metadata;
}

/** The JSON forms have names where the kit's have numbers. */
export type WireMessage = Omit<Message, 'role'> & { role: string };
export type WireStatus = Omit<TaskStatus, 'state' | 'message'> & { state: string; message?: WireMessage };
export type WireTask = Omit<Task, 'status' | 'artifacts' | 'history'> & {
  status: WireStatus;
  artifacts?: Artifact[];
  history?: WireMessage[];
};

export function encodeMessage(message: Message): WireMessage {
  return { ...message, role: `ROLE_${Role[message.role] ?? 'AGENT'}` };
}

export function encodeStatus({ state, message, timestamp }: TaskStatus): WireStatus {
  return { state: `TASK_STATE_${TaskState[state]}`, message: message && encodeMessage(message), timestamp };
}

export function encodeTask(task: Task): WireTask {
  return { ...task, status: encodeStatus(task.status), history: task.history.map(encodeMessage) };
}

export function decodeMessage(message: WireMessage): Message {
  return { ...message, role: message.role === 'ROLE_AGENT' ? Role.AGENT : Role.USER };
}

export function decodeState(name: string): TaskState {
  return TaskState[name.slice('TASK_STATE_'.length) as keyof typeof TaskState];
}

export function decodeStatus({ state, message, ...rest }: WireStatus): TaskStatus {
  return { state: decodeState(state), ...(message && { message: decodeMessage(message) }), ...rest };
}

export function decodeTask(task: WireTask): Task {
  const history = task.history?.map(decodeMessage) ?? [];
  return { ...task, status: decodeStatus(task.status), artifacts: task.artifacts ?? [], history };
}
