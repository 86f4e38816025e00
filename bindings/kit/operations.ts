// Generated from src/client/bridge/types.rs by `make bridge-types`. Do not edit.

/**
 * What a daemon serves.
 */
export type Attachment = {
  bundle: string;
  /**
   * Empty for all of the bundle's agents and services.
   */
  abilities: Array<string>;
};

/**
 * The events that a binding receives for a call's token or a listener's token.
 */
export enum BindingEvent {
  Resolve = 0,
  Reject = 1,
  Release = 2,
  Notice = 3,
  Data = 4,
  Auth = 5,
  Request = 6,
  Stdout = 7,
  Stderr = 8,
  Exit = 9,
  Error = 10,
}

export type Block = 'rule' | 'edm';

/**
 * An installed app. It names variables, never their values.
 */
export type BundleSummary = {
  bundleName: string;
  versionCode: number;
  system: boolean;
  linked: boolean;
  root: string;
  permissions: Array<string>;
  /**
   * The value is true for a writable path.
   */
  paths: { [key in string]: boolean };
  /**
   * Present if `INTERNET` is narrowed to these.
   */
  hosts?: Array<string>;
  env: Array<string>;
  blocked: Block | null;
  background: boolean;
  clones: Array<number>;
  /**
   * The users and groups that may serve it, as `uid:N` and `gid:N`.
   */
  servers: Array<string>;
};

export type Change = {
  /**
   * Relative to `workDir`.
   */
  path: string;
  kind: ChangeKind;
};

/**
 * What happened to a path.
 */
export type ChangeKind = 'created' | 'modified' | 'deleted';

/**
 * The changes of a command or of an undo. Every field is absent if they were not tracked.
 */
export type ChangeReport = {
  /**
   * Absent if nothing changed.
   */
  changeSetId?: string;
  /**
   * Sorted by path.
   */
  changes?: Array<Change>;
  /**
   * How many changes are missing from `changes`.
   */
  changesOmitted?: number;
  /**
   * The paths that an undo cannot restore or, in its result, has not restored.
   */
  unsaved?: Array<UnsavedPath>;
  unsavedOmitted?: number;
  /**
   * A few lines that cover all changes, for a person or a model.
   */
  changeSummary?: string;
};

export type ChangeSetInfo = {
  id: string;
  /**
   * The start of the command line, or `undo ID`.
   */
  command: string;
  workDir: string;
  /**
   * The git work tree that contains `workDir`, or else `workDir`.
   */
  projectRoot: string;
  /**
   * In milliseconds since the Unix epoch.
   */
  startTime: number;
  endTime: number;
  changeCount: number;
  unsavedCount: number;
  /**
   * The change set that this one undid.
   */
  undoOf?: string;
};

export type Connected = {
  proxy: number;
  /**
   * The caller already had this connection, so the new listener was dropped.
   */
  shared: boolean;
};

/**
 * The value that the `Operation` of the same name resolves to. The other operations resolve to `null`.
 */
export type DeferredResult =
  | { exec: SessionInfo }
  | { querySession: SessionInfo }
  | { waitSession: SessionInfo }
  | { listSessions: Array<SessionInfo> }
  | { listChangeSets: Array<ChangeSetInfo> }
  | { getChanges: ChangeReport }
  | { getChangeDiff: string }
  | { undoChanges: ChangeReport }
  | { queryToolSummaries: unknown[] }
  | { queryTools: unknown[] }
  | { getToolInfo: unknown }
  | { getAllCards: unknown[] }
  | { getBundleCards: unknown[] }
  | { getCard: unknown }
  | { connectAgent: Connected }
  | { sendAgentMessage: JsonValue }
  | { sendRequest: RpcReply }
  | { querySkills: Array<SkillInfo> }
  | { describeSkill: SkillDoc }
  | { matchSkills: Array<SkillMatch> }
  | { executeSkill: ExecuteResult }
  | { openUri: number }
  | { installApp: InstallReport }
  | { listApps: Array<BundleSummary> }
  | { watch: number };

export type Denial = {
  kind: DenialKind;
  /**
   * A path, a name, or `host:port`. The command chose it.
   */
  target: string;
  count: number;
  /**
   * Absent if no addition to the policy would allow it.
   */
  allowWith?: JsonValue;
};

export type DenialKind = 'network' | 'socket' | 'write' | 'protectedPath';

/**
 * An error or warning in a project, with its source location.
 */
export type Diagnostic = {
  severity: Severity;
  /**
   * Relative to the project.
   */
  file: string;
  line: number;
  column: number;
  message: string;
};

export type ElementName = { deviceId: string; bundleName: string; moduleName: string; abilityName: string };

export type ExecInput = { text: string } | { bytes: string };

/**
 * Unvalidated options. [`ExecOptions::check`] validates them.
 */
export type ExecOptions = {
  workDir: string;
  env: { [key in string]: string };
  background: boolean;
  yieldMs: number;
  /**
   * In seconds; 0 disables the timeout.
   */
  timeout?: number;
  policy: string;
  shell?: string;
  pty?: TerminalSize;
  maxOutputBytes?: number;
  trackChanges: boolean;
  /**
   * Output is not decoded as UTF-8.
   */
  rawOutput: boolean;
};

export type ExecResult = {
  exitCode?: number;
  signalNumber?: number;
  timeOut: boolean;
  /**
   * In milliseconds.
   */
  executionTime: number;
  /**
   * Descendants outlived the shell and were killed.
   */
  descendantsKilled?: boolean;
  /**
   * The key of the policy's `limits` that ended the session, `protectedPath` or `descendantTimeout`.
   */
  limitExceeded?: string;
  /**
   * What the policy names but could not be applied, such as a `write` path that does not exist.
   */
  warnings: Array<string>;
  denials: Array<Denial>;
  /**
   * Absent if nothing changed.
   */
  changeSetId?: string;
  /**
   * Sorted by path.
   */
  changes?: Array<Change>;
  /**
   * How many changes are missing from `changes`.
   */
  changesOmitted?: number;
  /**
   * The paths that an undo cannot restore or, in its result, has not restored.
   */
  unsaved?: Array<UnsavedPath>;
  unsavedOmitted?: number;
  /**
   * A few lines that cover all changes, for a person or a model.
   */
  changeSummary?: string;
  outputText?: string;
  errorText?: string;
  outputDropped?: number;
  errorDropped?: number;
  /**
   * Bytes that are not UTF-8 became U+FFFD in the text.
   */
  outputHasReplacedBytes?: boolean;
  errorHasReplacedBytes?: boolean;
  /**
   * With `raw_output`, in place of the texts.
   */
  output?: string;
  error?: string;
};

export type ExecTarget =
  | { shell: string }
  | { argv: Array<string> }
  | { tool: ToolCall }
  | { toolLine: { cmd: string; challenge: string } };

export type ExecuteResult = {
  code: number;
  result?: { [key in string]: JsonValue };
  uris?: Array<string>;
  flags?: number;
  log?: string;
};

/**
 * The subject of a grant or a revocation.
 */
export type Grantee = { Bundle: string } | { User: number } | { Group: number };

/**
 * The `Notice` events of a host.
 */
export type HostNotification =
  | { type: 'create'; instance: Instance; lastWant: Want }
  | { type: 'connect'; context: number; want: Want; announce: boolean; skill: SkillScripts | null }
  | { type: 'invoked'; agentId: string }
  | { type: 'disconnect'; want: Want }
  | { type: 'destroy' }
  | { type: 'detached'; code: number; detail: string }
  | { type: 'exit' };

/**
 * The return value of the `Operation` of the same name. The other operations return `null`.
 */
export type ImmediateResult =
  | { isVariableForwarded: boolean }
  | { exec: number | null }
  | { subscribeSession: number }
  | { newAbort: number }
  | { connectService: number }
  | { isOpen: boolean }
  | { errorMessage: string | null };

export type InstallArguments = {
  directory: string;
  system: boolean;
  link: boolean;
  /**
   * Seconds since the epoch.
   */
  expires?: number;
  clone?: number;
  /**
   * Overrides the process's environment variables.
   */
  environment?: { [key in string]: string };
};

/**
 * The result of an install.
 */
export type InstallReport = {
  bundleName: string;
  /**
   * Another project that had this name.
   */
  replaced?: string;
  cards: Array<string>;
  /**
   * The package's cards that did not replace the stored ones, each with the reason.
   */
  keptCards: Array<string>;
  skills: Array<string>;
  granted: Array<string>;
  notGranted: Array<string>;
  diagnostics: Array<Diagnostic>;
};

export type Instance = {
  id: number;
  kind: InstanceKind;
  /**
   * Absent for a skill whose host ability has no script.
   */
  entry: string | null;
  want: Want;
  element: ElementName;
  filesDir: string;
  /**
   * The fields of the ability's `context`, as JavaScript sees them.
   */
  context: object;
};

export type InstanceKind = 'agent' | 'service' | 'skill';

export type Item =
  | { Byte: number }
  | { Short: number }
  | { Char: number }
  | { Int: number }
  | { Long: number }
  | { Double: [number, number] }
  | { Boolean: boolean }
  | { String: string }
  | { ByteArray: string }
  | { ShortArray: string }
  | { CharArray: string }
  | { IntArray: string }
  | { LongArray: string }
  | { DoubleArray: string }
  | { BooleanArray: string }
  | { StringArray: Array<string> }
  | { InterfaceToken: string };

export type JsonValue = unknown;

/**
 * How strongly a session is confined.
 */
export type Level = 'unconfined' | 'basic' | 'full';

export type Operation =
  | { withDeadline: { timeoutMs?: number; abort?: number; operation: Operation } }
  | { selectBroker: { [key in string]: string } }
  | { isVariableForwarded: string }
  | {
      exec: {
        target: ExecTarget;
        options: Partial<ExecOptions>;
        environment?: { [key in string]: string };
        listener?: number;
        abort?: number;
        /**
         * Gets each request for approval as a `Notice`.
         */
        approver?: number;
        input?: ExecInput;
        /**
         * Descriptors for stdin, stdout and stderr, or -1.
         */
        stdio?: [number, number, number];
      };
    }
  | { resolveApproval: { id: string; target: string; allow: boolean } }
  | { subscribeSession: { id: string; listener: number } }
  | { unsubscribe: number }
  | { querySession: string }
  | { waitSession: { id: string; timeoutMs?: number } }
  | { clearSession: string }
  | { signalSession: { id: string; signal: number } }
  | { sendMessage: { id: string; message: string } }
  | { writeStdin: { id: string; data: string } }
  | { closeStdin: string }
  | { resizeSession: { id: string; size: TerminalSize } }
  | 'listSessions'
  | { listChangeSets: { workDir?: string } }
  | { getChanges: string }
  | { getChangeDiff: string }
  | { undoChanges: string }
  | 'newAbort'
  | { fireAbort: number }
  | { releaseAbort: number }
  | 'queryToolSummaries'
  | 'queryTools'
  | { getToolInfo: string }
  | 'getAllCards'
  | { getBundleCards: string }
  | { getCard: { bundle: string; agentId: string } }
  | { registerCard: JsonValue }
  | { updateCard: JsonValue }
  | { deleteCard: { bundle: string; agentId: string } }
  | { connectAgent: { want: Want; agentId: string; callback: number; listener: number } }
  | { disconnectAgent: number }
  | {
      sendAgentMessage: {
        want: Want;
        agentId: string;
        message: JsonValue;
        timeout?: number;
        listener?: number;
        abort?: number;
      };
    }
  | { completeLowCode: string }
  | { drain: { proxy: number; timeoutMs?: number } }
  | { checkContext: number }
  | { connectService: { want: Want; listener: number } }
  | { disconnectService: number }
  | { sendRequest: { connection: number; request: RpcRequest; oneWay: boolean } }
  | { isOpen: number }
  | { querySkills: SkillQuery }
  | { describeSkill: SkillName }
  | { matchSkills: { text: string; limit?: number } }
  | { executeSkill: SkillCall }
  | { openUri: string }
  | { installApp: InstallArguments }
  | { uninstallApp: { bundle: string; clone?: number } }
  | 'listApps'
  | { setGrant: { grantee: Grantee; right: Right; held: boolean } }
  | { watch: { topics: Array<WatchTopic>; listener: number } }
  | { unwatch: number }
  | {
      serve: {
        listener: number;
        /**
         * Present for a daemon.
         */
        attachment?: Attachment;
      };
    }
  | 'detach'
  | { closeConnection: { connection: number; reason: string } }
  | { created: { context: number; descriptor: string; error?: string } }
  | { destroyed: number }
  | { respond: { connection: number; id: number; body: unknown } }
  | { fail: { connection: number; id: number; code: number; detail: string } }
  | { shareFile: { connection: number; uri: string; path: string; read: boolean; write: boolean } }
  | { errorMessage: number };

export type PartialResult = {
  /**
   * Their counts are lower bounds.
   */
  denials?: Array<Denial>;
  outputText?: string;
  errorText?: string;
  outputDropped?: number;
  errorDropped?: number;
  /**
   * Bytes that are not UTF-8 became U+FFFD in the text.
   */
  outputHasReplacedBytes?: boolean;
  errorHasReplacedBytes?: boolean;
  /**
   * With `raw_output`, in place of the texts.
   */
  output?: string;
  error?: string;
};

export type Right =
  | { Permission: string }
  | { Path: { path: string; writable: boolean } }
  | { Host: string }
  | 'System'
  | { Serve: string };

export type RpcReply = {
  /**
   * What `onRemoteMessageRequest` returned.
   */
  handled: boolean;
  reply: Array<Item>;
};

/**
 * One `sendMessageRequest`.
 */
export type RpcRequest = { code: number; data: Array<Item> };

/**
 * The `Notice` events of a caller's connection. A binding keeps a handle with `isRevoked`, so that a later
 * disconnect reports the permission error.
 */
export type ServiceNotification =
  | { type: 'connected'; element: ElementName; descriptor: string }
  | { type: 'disconnected'; element: ElementName; code: number; detail: string; isRevoked: boolean }
  | { type: 'failed'; code: number; detail: string; isRevoked: boolean };

export type SessionInfo = {
  sessionId: string;
  toolName: string;
  status: SessionStatus;
  sandbox?: Level;
  result?: ExecResult;
  partial?: PartialResult;
};

export type SessionStatus = 'running' | 'completed' | 'failed';

export type Severity = 'warning' | 'error';

export type SkillCall = {
  functionName: string;
  scriptPath?: string;
  /**
   * As `--args` takes it.
   */
  args?: string;
  /**
   * In seconds.
   */
  timeout?: number;
  /**
   * Requests the lines that the script logs during the call.
   */
  verbose?: boolean;
  skillName: string;
  bundleName?: string;
  moduleName?: string;
};

/**
 * A parsed SKILL.md.
 */
export type SkillDoc = {
  description: string;
  body: string;
  triggers: Array<string>;
  exclusions: Array<string>;
  functions: Array<SkillFunction>;
  /**
   * What the skill needs of its environment.
   */
  compatibility?: string;
  /**
   * The skill is for the user to invoke, so a model must not be offered it.
   */
  disableModelInvocation?: boolean;
};

export type SkillFunction = {
  name: string;
  /**
   * The heading of its section, and the prose under that.
   */
  summary: string;
  /**
   * The documented `ohos-arkTSScript` line, ready for a shell.
   */
  command: string;
  argsSchema?: { [key in string]: JsonValue };
  resultSchema?: { [key in string]: JsonValue };
};

export type SkillInfo = {
  bundleName: string;
  moduleName: string;
  skillName: string;
  /**
   * 0 for an app's skill, 1 for an instruction-only skill.
   */
  skillType: number;
  skillPath: string;
  abilityName: string;
  versionCode: number;
  version: string;
  visibility: Visibility;
  description?: string;
  srcEntries?: Array<string>;
  permissions?: Array<string>;
  requestPermissions?: Array<string>;
  /**
   * The skill is for the user to invoke, so a model must not be offered it.
   */
  disableModelInvocation?: boolean;
};

export type SkillMatch = { bundleName: string; skillName: string; functionName?: string; score: number };

export type SkillName = { skillName: string; bundleName?: string; moduleName?: string };

export type SkillQuery = {
  scope: SkillScope;
  /**
   * A module's name and a skill's, to select one skill.
   */
  only?: [string, string];
  flags: number;
  userId?: number;
};

/**
 * Which skills a query is about.
 */
export type SkillScope = 'Own' | { Bundle: string } | 'All' | 'Usable';

/**
 * The scripts that a skill's connection may run.
 */
export type SkillScripts = { name: string; directory: string; entries: Array<string> };

export type TerminalSize = { cols: number; rows: number };

export type ToolCall = {
  toolName: string;
  subCommand: string;
  args: { [key in string]: JsonValue };
  challenge: string;
};

export type UnsavedPath = { path: string; reason: UnsavedReason };

/**
 * Why the previous content of a path is not in the store.
 */
export type UnsavedReason = 'fileTooLarge' | 'storeFull' | 'diskFull' | 'ioError' | 'tooManyPaths' | 'notSynced';

export type Visibility = 'private' | 'system' | 'public';

export type Want = {
  deviceId?: string;
  bundleName?: string;
  moduleName?: string;
  abilityName?: string;
  action?: string;
  entities?: Array<string>;
  uri?: string;
  type?: string;
  flags?: number;
  parameters?: { [key in string]: JsonValue };
};

export type WatchEvent = {
  type: WatchEventType;
  /**
   * Empty for `reset`.
   */
  bundleName: string;
};

/**
 * What a watch reports.
 */
export type WatchEventType =
  | 'reset'
  | 'appInstalled'
  | 'appUpdated'
  | 'appUninstalled'
  | 'cardsChanged'
  | 'skillsChanged';

/**
 * What to watch; combine with `|`.
 */
export type WatchTopic = 'apps' | 'cards' | 'skills';
