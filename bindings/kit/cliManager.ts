// Runs shell commands and tools in confined sessions.

import { type AbortSignalLike, runWithSignal } from './abort';
import { BusinessError, call, callNow, convertThrowToRejection, runWithListener, startOperation } from './bridge';
import { decodeBytes, encodeBytes } from './bytes';
import type { ChangeReport } from './changes';
import { readForwardedVariables } from './environment';
import * as check from './expect';
import { BindingEvent, type ExecInput, type ExecTarget, type SessionInfo } from './operations';

export * from './changes';

export enum SessionStatus {
  RUNNING = 'running',
  COMPLETED = 'completed',
  FAILED = 'failed',
}

export enum ToolEventType {
  STDOUT = 'stdout',
  STDERR = 'stderr',
  EXIT = 'exit',
  ERROR = 'error',
}

export interface CliToolEvent {
  toolEventType: ToolEventType;
  /** For `exit`, the exit code; 128+n after signal n. */
  data: string;
  /** With `encoding: 'buffer'`, the output of a `stdout` or `stderr` event, whose `data` is empty. */
  bytes?: Uint8Array;
  /** Bytes that are not UTF-8 became U+FFFD in `data`. */
  hasReplacedBytes?: true;
}

export interface ToolEventCallback {
  onEvent(event: CliToolEvent): void;
}

export interface TerminalSize {
  cols?: number;
  rows?: number;
}

export interface ApprovalRequest {
  kind: 'network';
  /** `host:port`. */
  target: string;
}

export interface ExecOptions {
  /** Resolve as soon as the command has started. */
  background?: boolean;
  /** Resolve after this long, if the command is still running. */
  yieldMs?: number;
  /** In seconds, up to the default of 1800. 0 disables the timeout. */
  timeout?: number;
  /** The working directory, which is writable. The default is `/`, which is not. */
  workDir?: string;
  env?: Record<string, string | undefined>;
  /** JSON text that adds to the default confinement. */
  policy?: string;
  /** Subscribes before the command starts. */
  callback?: ToolEventCallback;
  /** Gives the command a terminal, 80 by 24 unless a size is given. All its output is `stdout`. */
  pty?: boolean | TerminalSize;
  /** Ends the command. A call that is still pending then rejects with the signal's reason. */
  signal?: AbortSignalLike;
  /** How many bytes of each stream the result keeps. The default is 16 MiB, and the maximum 64 MiB. */
  maxOutputBytes?: number;
  /**
   * Called once for each target that the policy does not list, while the connection waits. Any other result than
   * `'allow'`, an exception, or 120 seconds without a result denies it.
   */
  onApprovalRequest?: (request: ApprovalRequest) => 'allow' | 'deny' | Promise<'allow' | 'deny'>;
  /** Lists the files that the command changes in its result, and keeps what `undoChanges` needs. */
  trackChanges?: boolean;
  /** With `'buffer'`, output is not decoded: results have `output` and `error`, and events have `bytes`. */
  encoding?: 'utf8' | 'buffer';
  /** The command's whole stdin, at most 64 MiB. */
  input?: string | Uint8Array;
  /**
   * File descriptors for stdin, stdout and stderr; `null` leaves a stream as it is. They are duplicated. The command
   * gets pipes, which are copied from and to them, so it can only read or write the bytes.
   */
  stdio?: [stdin?: number | null, stdout?: number | null, stderr?: number | null];
}

export interface ExecCmdOptions extends ExecOptions {
  /** Runs `shell -c cmd`. The default is `/bin/sh`. */
  shell?: string;
  /** If false, `cmd` is `tool [subcommand] --key value …` and runs like `execTool`, without `workDir` and `env`. */
  isShellCommand?: boolean;
  /** Used if `isShellCommand` is false. */
  challenge?: string;
}

export interface Denial {
  kind: 'network' | 'socket' | 'write' | 'protectedPath';
  /** A path, a name, or `host:port`. The command chose it. */
  target: string;
  count: number;
  /** The policy that would allow it. Absent if none would. */
  allowWith?: Record<string, unknown>;
}

export interface ExecOutput {
  outputText?: string;
  errorText?: string;
  /** Bytes that are not UTF-8 became U+FFFD in the text. */
  outputHasReplacedBytes?: boolean;
  errorHasReplacedBytes?: boolean;
  /** With `encoding: 'buffer'`, in place of the texts. In Node each is a `Buffer`. */
  output?: Uint8Array;
  error?: Uint8Array;
  /** How many bytes are missing from the middle of each text. */
  outputDropped?: number;
  errorDropped?: number;
  /** What the sandbox refused: at most 64 targets. */
  denials?: Denial[];
}

export interface ExecResult extends ExecOutput, ChangeReport {
  exitCode?: number;
  signalNumber?: number;
  timeOut: boolean;
  /** In milliseconds. */
  executionTime: number;
  /** Descendants outlived the shell and were killed. */
  descendantsKilled?: boolean;
  /**
   * The key of the policy's `limits` that ended the session; `protectedPath` if a protected path appeared or was
   * replaced; `descendantTimeout` if a descendant was killed while it was still working.
   */
  limitExceeded?: 'memoryMb' | 'processes' | 'cpuSeconds' | 'protectedPath' | 'descendantTimeout';
  /** What the policy names but could not be applied, such as a `write` path that does not exist. */
  warnings?: string[];
}

export interface CliSessionInfo {
  sessionId: string;
  toolName: string;
  status: SessionStatus;
  sandbox?: 'full' | 'basic' | 'unconfined';
  result?: ExecResult;
  /** The output so far, while it runs. */
  partial?: ExecOutput;
}

export interface ToolSummary {
  name: string;
  version: string;
  description: string;
}

export interface SubCommandInfo {
  description: string;
  requirePermissions: string[];
  inputSchema: Record<string, unknown>;
  outputSchema: Record<string, unknown>;
  eventTypes: string[];
  eventSchemas: Record<string, unknown>;
}

export interface ToolInfo extends ToolSummary, SubCommandInfo {
  executablePath: string;
  hasSubCommand: boolean;
  isLockScreenExecutionAllowed: boolean;
  subcommands: Record<string, SubCommandInfo>;
}

interface Subscription {
  sessionId?: string;
  callback: ToolEventCallback;
  handle?: number | null;
}

const OPTION_NAMES = [
  'background',
  'yieldMs',
  'timeout',
  'workDir',
  'env',
  'policy',
  'callback',
  'pty',
  'signal',
  'maxOutputBytes',
  'onApprovalRequest',
  'trackChanges',
  'encoding',
  'input',
  'stdio',
  'shell',
  'isShellCommand',
  'challenge',
] satisfies (keyof ExecCmdOptions)[];

/** Remedies by normalized name. Ignoring one of these would run the command with other limits than requested. */
const REJECTED_OPTIONS = new Map([
  ['cwd', 'use workDir'],
  ['timeoutms', 'use timeout, in seconds'],
  ...['deny', 'readonly', 'write', 'network', 'limits', 'preset'].map((key) => [key, 'it is a key of policy'] as const),
]);

const subscriptions = new Set<Subscription>();
const EVENT_TYPES: Partial<Record<BindingEvent, ToolEventType>> = {
  [BindingEvent.Stdout]: ToolEventType.STDOUT,
  [BindingEvent.Stderr]: ToolEventType.STDERR,
  [BindingEvent.Exit]: ToolEventType.EXIT,
  [BindingEvent.Error]: ToolEventType.ERROR,
};

/** The values of an output event's number. */
const REPLACED_BYTES = 1;
const RAW_OUTPUT = 2;

function createEvent(toolEventType: ToolEventType, format: number, data: string): CliToolEvent {
  if (format === RAW_OUTPUT) return { toolEventType, data: '', bytes: decodeBytes(data) };
  return format === REPLACED_BYTES ? { toolEventType, data, hasReplacedBytes: true } : { toolEventType, data };
}

function decodeSessionInfo(info: SessionInfo): CliSessionInfo {
  const streams = info.result ?? info.partial;
  if (typeof streams?.output === 'string')
    Object.assign(streams, { output: decodeBytes(streams.output), error: decodeBytes(streams.error ?? '') });
  return info as CliSessionInfo;
}

/** `start` gets the listener's token, and a function that records the subscription's handle. */
function startSubscription<T>(
  subscription: Subscription,
  start: (listener: number, onStart: (handle: number | null) => void) => Promise<T>,
): Promise<T> {
  const listener = (event: BindingEvent, format: number, data: string): void => {
    const toolEventType = EVENT_TYPES[event];
    // The library splits long output into several events, and does not check for cancellation between them.
    if (!toolEventType) subscriptions.delete(subscription);
    else if (subscriptions.has(subscription)) subscription.callback.onEvent(createEvent(toolEventType, format, data));
  };
  const onStart = (handle: number | null): void => void subscriptions.add(Object.assign(subscription, { handle }));
  return convertThrowToRejection(() => runWithListener(listener, (token) => start(token, onStart)));
}

function readEnv(value: unknown, name: string): Record<string, string> {
  const entries = Object.entries(check.object(value, name)).filter(([, text]) => text !== undefined && text !== null);
  return Object.fromEntries(entries.map(([key, text]) => [key, check.string(text, `env.${key}`)]));
}

function readTerminalSize(value: unknown, name: string): Required<TerminalSize> | undefined {
  if (value === false) return undefined;
  const size = value === true ? {} : check.object(value, name);
  check.optionNames(size, name, ['cols', 'rows']);
  return {
    cols: check.optional(check.integer, size.cols, 'cols') ?? 80,
    rows: check.optional(check.integer, size.rows, 'rows') ?? 24,
  };
}

function readIsRaw(value: unknown, name: string): boolean {
  check.expect(value === 'buffer' || value === 'utf8' || value === 'utf-8', `${name} must be 'utf8' or 'buffer'`);
  return value === 'buffer';
}

function readInput(value: unknown, name: string): ExecInput {
  return typeof value === 'string' ? { text: value } : { bytes: encodeBytes(value, name) };
}

function readStdio(value: unknown, name: string): [number, number, number] {
  check.expect(Array.isArray(value) && value.length <= 3, `${name} must be an array of up to 3 file descriptors`);
  const readDescriptor = (index: number): number => {
    const fd: unknown = value[index] ?? -1;
    check.expect(typeof fd === 'number' && (fd | 0) === fd, `${name}[${index}] must be a file descriptor or null`);
    return fd;
  };
  return [readDescriptor(0), readDescriptor(1), readDescriptor(2)];
}

function checkOptionNames(options: unknown): ExecCmdOptions {
  if (!check.isObject(options)) return {};
  check.optionNames(options, 'options', OPTION_NAMES);
  for (const key in options) {
    const remedy = (options[key] ?? null) !== null && REJECTED_OPTIONS.get(check.normalizeName(key));
    if (remedy) throw new BusinessError(401, `there is no option ${key}; ${remedy}`);
  }
  return options;
}

/** Passes the token of a listener that answers each request for approval to `start`. */
function runWithApprover<T>(
  decide: ExecOptions['onApprovalRequest'],
  start: (approver?: number) => Promise<T>,
): Promise<T> {
  if (!decide) return start();
  const answerRequest = async (json: string): Promise<void> => {
    const { sessionId, kind, target } = JSON.parse(json) as ApprovalRequest & { sessionId: string };
    const decision = await convertThrowToRejection(async () => decide({ kind, target })).catch(() => 'deny');
    // The session may have ended meanwhile.
    await call({ resolveApproval: { id: sessionId, target, allow: decision === 'allow' } }).catch(() => {});
  };
  const listener = (event: BindingEvent, _: number, text: string): void => {
    if (event === BindingEvent.Notice) void answerRequest(text);
  };
  return convertThrowToRejection(() => runWithListener(listener, start));
}

function startSession(target: ExecTarget, source: ExecCmdOptions): Promise<CliSessionInfo> {
  const options = {
    workDir: check.optional(check.string, source.workDir, 'workDir'),
    env: check.optional(readEnv, source.env, 'env'),
    background: check.optional(check.boolean, source.background, 'background'),
    yieldMs: check.optional(check.integer, source.yieldMs, 'yieldMs'),
    timeout: check.optional(check.seconds, source.timeout, 'timeout'),
    policy: check.optional(check.string, source.policy, 'policy'),
    shell: check.optional(check.text, source.shell, 'shell'),
    pty: check.optional(readTerminalSize, source.pty, 'pty'),
    maxOutputBytes: check.optional(check.integer, source.maxOutputBytes, 'maxOutputBytes'),
    trackChanges: check.optional(check.boolean, source.trackChanges, 'trackChanges'),
    rawOutput: check.optional(readIsRaw, source.encoding, 'encoding'),
  };
  const input = check.optional(readInput, source.input, 'input');
  const stdio = check.optional(readStdio, source.stdio, 'stdio');
  const { callback, signal } = source;
  check.optional((value, name) => check.methods(value, name, 'onEvent'), callback, 'callback');
  check.optional((value, name) => check.methods(value, name, 'addEventListener'), signal, 'signal');

  const onApprovalRequest = source.onApprovalRequest ?? undefined;
  if (onApprovalRequest !== undefined && typeof onApprovalRequest !== 'function')
    throw new BusinessError(401, 'onApprovalRequest must be a function');

  const start = (abort?: number): Promise<CliSessionInfo> =>
    runWithApprover(onApprovalRequest, (approver) => sendRequest(abort, approver));
  const sendRequest = (abort?: number, approver?: number): Promise<CliSessionInfo> => {
    const exec = { target, options, environment: readForwardedVariables(), abort, approver, input, stdio };
    if (!callback) return call({ exec }).then(decodeSessionInfo);
    const subscription: Subscription = { callback };
    return startSubscription(subscription, (listener, onStart) =>
      startOperation({ exec: { ...exec, listener } }, onStart),
    ).then((info) => {
      subscription.sessionId = info.sessionId;
      return decodeSessionInfo(info);
    });
  };
  return signal ? runWithSignal(signal, start, (info) => info.status === SessionStatus.RUNNING) : start();
}

/** Runs a shell command in a sandbox. A command that fails resolves, with the status `failed`. */
export function execCmd(cmd: string, execCmdOptions?: ExecCmdOptions): Promise<CliSessionInfo> {
  check.text(cmd, 'cmd');
  const options = checkOptionNames(execCmdOptions);
  if (check.optional(check.boolean, options.isShellCommand, 'isShellCommand') ?? true)
    return startSession({ shell: cmd }, options);
  const challenge = check.optional(check.string, options.challenge, 'challenge') ?? '';
  return startSession({ toolLine: { cmd, challenge } }, options);
}

/** Like `execCmd`, with no shell. `file` is looked up in the command's `PATH`, unless it contains a slash. */
export function execFile(
  file: string,
  args: readonly string[] = [],
  execOptions?: ExecOptions,
): Promise<CliSessionInfo> {
  const argv = [check.text(file, 'file'), ...check.stringArray(args, 'args')];
  return startSession({ argv }, checkOptionNames(execOptions));
}

/** Runs a configured tool, with no shell. `subCommand` is `''` for none. */
export function execTool(
  toolName: string,
  subCommand: string,
  args: Record<string, unknown>,
  challenge: string,
  execOptions?: ExecOptions,
): Promise<CliSessionInfo> {
  const tool = {
    toolName: check.text(toolName, 'toolName'),
    subCommand: check.string(subCommand, 'subCommand'),
    args: check.object(args, 'args'),
    challenge: check.text(challenge, 'challenge'),
  };
  return startSession({ tool }, checkOptionNames(execOptions));
}

function checkSessionId(sessionId: string): string {
  return check.text(sessionId, 'sessionId');
}

/** Replays a session's kept output, and then follows it until the `exit` event. */
export function subscribeSession(sessionId: string, callback: ToolEventCallback): Promise<void> {
  checkSessionId(sessionId);
  check.methods(callback, 'callback', 'onEvent');
  return startSubscription({ sessionId, callback }, (listener, onStart) =>
    startOperation({ subscribeSession: { id: sessionId, listener } }, onStart),
  );
}

/** Stops a callback's events at once, or those of all the session's callbacks. */
export function unsubscribeSession(sessionId: string, callback?: ToolEventCallback): Promise<void> {
  checkSessionId(sessionId);
  for (const subscription of subscriptions) {
    if (subscription.sessionId === sessionId && (callback ?? subscription.callback) === subscription.callback) {
      subscriptions.delete(subscription);
      if (subscription.handle) callNow({ unsubscribe: subscription.handle });
    }
  }
  return Promise.resolve();
}

export function querySession(sessionId: string): Promise<CliSessionInfo> {
  return call({ querySession: checkSessionId(sessionId) }).then(decodeSessionInfo);
}

/** Like `querySession`, once the session has ended or `timeoutMs` has passed. */
export function waitSession(sessionId: string, timeoutMs?: number): Promise<CliSessionInfo> {
  return call({
    waitSession: { id: checkSessionId(sessionId), timeoutMs: check.optional(check.integer, timeoutMs, 'timeoutMs') },
  }).then(decodeSessionInfo);
}

/** Terminates all of a session's processes, with TERM and then KILL, and removes the session. */
export function clearSession(sessionId: string): Promise<void> {
  return call({ clearSession: checkSessionId(sessionId) });
}

/** Writes to a command's stdin, adding no newline. At most 10,240 UTF-16 units, or 4 MiB of bytes. */
export function sendMessage(sessionId: string, message: string | Uint8Array): Promise<void> {
  const id = checkSessionId(sessionId);
  if (typeof message === 'string') return call({ sendMessage: { id, message } });
  return call({ writeStdin: { id, data: encodeBytes(message, 'message') } });
}

export function closeStdin(sessionId: string): Promise<void> {
  return call({ closeStdin: checkSessionId(sessionId) });
}

/** Sends a signal, by number, to the command's process group. */
export function signalSession(sessionId: string, signal: number): Promise<void> {
  return call({ signalSession: { id: checkSessionId(sessionId), signal: check.integer(signal, 'signal') } });
}

export function resizeSession(sessionId: string, cols: number, rows: number): Promise<void> {
  const size = { cols: check.integer(cols, 'cols'), rows: check.integer(rows, 'rows') };
  return call({ resizeSession: { id: checkSessionId(sessionId), size } });
}

/** This process's sessions, oldest first, without their output. */
export function listSessions(): Promise<CliSessionInfo[]> {
  return call('listSessions') as Promise<CliSessionInfo[]>;
}

export function queryToolSummaries(): Promise<ToolSummary[]> {
  return call('queryToolSummaries') as Promise<ToolSummary[]>;
}

export function queryTools(): Promise<ToolInfo[]> {
  return call('queryTools') as Promise<ToolInfo[]>;
}

export function getToolInfoByName(toolName: string): Promise<ToolInfo> {
  return call({ getToolInfo: check.text(toolName, 'toolName') }) as Promise<ToolInfo>;
}
