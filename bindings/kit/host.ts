// Runs an app's abilities in this process, at the broker's request.

import type { AgentExtensionAbility, ServiceExtensionAbility } from './abilities';
import { BusinessError, callNow, runWithListener, startOperation } from './bridge';
import { type Context, removeContext, createAbilityContext } from './context';
import {
  type Attachment,
  BindingEvent,
  type HostNotification,
  type Instance,
  type Operation,
  type RpcRequest,
  type SkillScripts,
} from './operations';
import { HostProxy, closeConnection } from './proxy';
import { type CallingInfo, MessageOption, type RemoteObject } from './rpc';
import { MessageSequence } from './sequence';
import type { Want } from './want';

export { isConnectionClosedError } from './proxy';

export type InstanceInfo = Instance;

export interface IncomingConnection {
  handle: number;
  want: Want;
  announce: boolean;
  skill: SkillScripts | null;
}

/** Handles the events of one connection. */
export interface ConnectionHandler {
  data?(text: string): void;
  auth?(text: string): void;
  request?(id: number, body: string): void;
  disconnect?(want: Want): void;
}

/** A live ability. */
export interface AbilityInstance {
  descriptor?: string;
  connect(incoming: IncomingConnection): ConnectionHandler;
  invoked?(agentId: string): void;
  destroy(lastWant: Want): void | Promise<void>;
}

/** The operations that differ between Node and the ArkTS engine. */
export interface Platform {
  load(file: string): Promise<unknown>;
  /** Treats `error` as an uncaught exception. */
  crash(error: unknown): void;
  /** `cause` says why the broker has detached a daemon. */
  exit(cause?: BusinessError): void;
  runSkills?(info: InstanceInfo, context: Context): Promise<AbilityInstance>;
  /** Wraps the handling of one service request. */
  runRequest?(handler: () => Promise<void>): Promise<void>;
}

// Globals of both Node and the ArkTS engine.
declare const console: { error(text: string): void };
declare function setTimeout(run: () => void, ms: number): unknown;
declare function clearTimeout(timer: unknown): void;

const MAX_CAUSE_DEPTH = 4;
/** Shorter than the broker's timeout for loading an ability. */
const DESTROY_TIMEOUT_MS = 3000;

export function describeError(error: unknown, remainingDepth = MAX_CAUSE_DEPTH): string {
  if (!(error instanceof Error)) return describeValue(error);
  const summary = `${error.name}: ${error.message}`;
  const description = error.stack?.includes(error.message) ? error.stack : `${summary}\n${error.stack ?? ''}`.trimEnd();
  return error.cause === undefined || remainingDepth === 0
    ? description
    : `${description}\ncaused by ${describeError(error.cause, remainingDepth - 1)}`;
}

function describeValue(value: unknown): string {
  try {
    return typeof value === 'object' ? JSON.stringify(value) : String(value);
  } catch {
    return 'an object that cannot be serialized';
  }
}

/** Loads the default export of `file`. */
export async function loadClass<T>(platform: Platform, file: string): Promise<new () => T> {
  const { default: exported } = (await platform.load(file)) as { default?: { default?: unknown } };
  // CommonJS compiled from an ES module nests the default export.
  const type = exported?.default ?? exported;
  if (typeof type !== 'function') throw new Error(`${file} must export a class by default`);
  return type as new () => T;
}

/** Instantiates the default export of `file`. */
export async function instantiateDefaultExport<T>(platform: Platform, file: string): Promise<T> {
  return new (await loadClass<T>(platform, file))();
}

/** Sends a response. Error 35600002 is ignored, because it means that the caller has disconnected. */
export function sendResponse(operation: Operation): void {
  try {
    callNow(operation);
  } catch (error) {
    if (!(error instanceof BusinessError && error.code === 35600002)) throw error;
  }
}

function runAgent(agent: Partial<AgentExtensionAbility>): AbilityInstance {
  return {
    connect({ handle, want, announce }) {
      const proxy = new HostProxy(handle);
      if (announce) agent.onConnect?.(want, proxy);
      return {
        data: (text) => agent.onData?.(proxy, text),
        auth: (text) => agent.onAuth?.(proxy, text),
        disconnect: (lastWant) => agent.onDisconnect?.(lastWant, proxy),
      };
    },
    invoked: (agentId) => agent.onAgentInvoked?.(agentId),
    destroy: () => agent.onDestroy?.(),
  };
}

function createCallingInfo({ handle, want }: IncomingConnection): CallingInfo {
  const { parameters = {} } = want;
  const remoteDeviceId = String(parameters['abilitykit.param.callerDeviceId'] ?? '');
  return Object.freeze({
    callerPid: Number(parameters['ohos.aafwk.param.callerPid']),
    callerUid: Number(parameters['ohos.aafwk.param.callerUid']),
    callerBundleName: String(parameters['ohos.aafwk.param.callerBundleName']),
    remoteDeviceId,
    isLocalCalling: remoteDeviceId === '',
    close: (reason?: string) => closeConnection(handle, reason),
  });
}

async function runService(
  platform: Platform,
  service: Partial<ServiceExtensionAbility>,
  want: Want,
): Promise<AbilityInstance> {
  const remote: RemoteObject | undefined = await service.onConnect?.(want);
  if (typeof remote?.onRemoteMessageRequest !== 'function')
    throw new Error('onConnect must return an rpc.RemoteObject');

  const { runRequest = (handler) => handler() } = platform;
  const handleRequest = async (connection: number, caller: CallingInfo, id: number, body: string): Promise<void> => {
    const { code, data } = JSON.parse(body) as RpcRequest;
    const reply = MessageSequence.create();
    const options = new MessageOption(id === 0);
    const handled = await remote.onRemoteMessageRequest(
      code,
      MessageSequence.setItems(new MessageSequence(), data),
      reply,
      options,
      caller,
    );
    sendResponse({
      respond: { connection, id, body: { handled: Boolean(handled), reply: MessageSequence.getItems(reply, 'reply') } },
    });
  };
  // One client's malformed request must not end the service for the others.
  const failRequest = (connection: number, id: number, error: unknown): void => {
    const detail = `the service threw ${describeError(error)}`;
    // A one-way request has no response, so the error is logged.
    if (id === 0) console.error(detail);
    sendResponse({ fail: { connection, id, code: 16000050, detail } });
  };
  return {
    descriptor: remote.getDescriptor(),
    connect(incoming) {
      const [connection, caller] = [incoming.handle, createCallingInfo(incoming)];
      return {
        request: (id, body) =>
          void runRequest(() => handleRequest(connection, caller, id, body)).catch((error: unknown) =>
            failRequest(connection, id, error),
          ),
      };
    },
    async destroy(lastWant) {
      await service.onDisconnect?.(lastWant);
      await service.onDestroy?.();
    },
  };
}

async function createAbility(platform: Platform, info: InstanceInfo, context: Context): Promise<AbilityInstance> {
  if (info.kind === 'skill' && platform.runSkills) return platform.runSkills(info, context);
  const ability = await instantiateDefaultExport<{ onCreate?(want: Want): void }>(platform, info.entry ?? '');
  Object.assign(ability, { context }).onCreate?.(info.want);
  return info.kind === 'agent' ? runAgent(ability) : runService(platform, ability, info.want);
}

/** A previous instance may still be saving data that the next one loads. */
function waitForPreviousInstances(predecessors: Promise<void>[]): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(
      () => resolve(console.error('An earlier onDestroy is still running; starting the next instance.')),
      DESTROY_TIMEOUT_MS,
    );
    void Promise.all(predecessors).then(() => resolve(clearTimeout(timer)));
  });
}

/** With `attachment`, serves as a daemon, and `platform.load` gets an ability's name instead of its entry file. */
export function serve(platform: Platform, attachment?: Attachment): Promise<unknown> {
  let exitCause: BusinessError | undefined;
  const instances = new Map<
    number,
    { entry: string | null; created: Promise<void>; ability?: AbilityInstance; lastWant: Want }
  >();
  const handlers = new Map<number, ConnectionHandler>();
  /** Each with its instance's entry file. */
  const pendingDestructions = new Map<Promise<void>, string | null | undefined>();

  const startInstance = async (context: number, info: InstanceInfo): Promise<void> => {
    const predecessors = [...pendingDestructions].filter(([, entry]) => info.kind !== 'skill' && entry === info.entry);
    if (predecessors.length > 0) await waitForPreviousInstances(predecessors.map(([destruction]) => destruction));
    const outcome = await createAbility(platform, info, createAbilityContext(context, info.context)).then(
      (ability) => ({ ability, error: undefined }),
      (error: unknown) => ({ ability: undefined, error: `${info.entry} did not start: ${describeError(error)}` }),
    );
    if (outcome.error) console.error(outcome.error);
    Object.assign(instances.get(context) ?? {}, { ability: outcome.ability });
    callNow({ created: { context, descriptor: outcome.ability?.descriptor ?? '', error: outcome.error } });
  };
  const destroyInstance = async (context: number): Promise<void> => {
    const instance = instances.get(context);
    if (!instance?.ability) await instance?.created;
    await instance?.ability?.destroy(instance.lastWant);
    instances.delete(context);
    removeContext(context);
    callNow({ destroyed: context });
  };
  const handleNotification = (handle: number, notification: HostNotification): void => {
    switch (notification.type) {
      case 'create':
        if (attachment) notification.instance.entry = notification.instance.element.abilityName;
        return void instances.set(handle, {
          entry: notification.instance.entry,
          lastWant: notification.lastWant,
          created: startInstance(handle, notification.instance),
        });
      case 'connect':
        return void handlers.set(
          handle,
          instances.get(notification.context)?.ability?.connect({ ...notification, handle }) ?? {},
        );
      case 'invoked':
        return instances.get(handle)?.ability?.invoked?.(notification.agentId);
      case 'disconnect':
        handlers.get(handle)?.disconnect?.(notification.want);
        return void handlers.delete(handle);
      case 'destroy': {
        const destruction: Promise<void> = destroyInstance(handle)
          .catch(platform.crash)
          .finally(() => pendingDestructions.delete(destruction));
        return void pendingDestructions.set(destruction, instances.get(handle)?.entry);
      }
      case 'detached':
        return void (exitCause = new BusinessError(notification.code, notification.detail));
      case 'exit':
        return void Promise.all(pendingDestructions.keys()).then(() => platform.exit(exitCause));
    }
  };
  const listener = (event: BindingEvent, handle: number, text: string): void => {
    if (event === BindingEvent.Data) handlers.get(handle)?.data?.(text);
    else if (event === BindingEvent.Auth) handlers.get(handle)?.auth?.(text);
    else if (event === BindingEvent.Notice) handleNotification(handle, JSON.parse(text) as HostNotification);
    else if (event === BindingEvent.Request) {
      const space = text.indexOf(' ');
      handlers.get(handle)?.request?.(Number(text.slice(0, space)), text.slice(space + 1));
    }
  };
  return runWithListener(listener, (token) => startOperation({ serve: { listener: token, attachment } }));
}
