// Queries agent cards, and connects to agents and services.

import { BusinessError, call, callWithDeadline, runWithListener, startOperation } from './bridge';
import type { AgentCard, AgentExtensionConnectCallback, AgentProxy, ConnectOptions } from './agentTypes';
import { type Context, checkContext } from './context';
import * as check from './expect';
import { BindingEvent, type ServiceNotification } from './operations';
import { ChannelProxy } from './proxy';
import { RemoteProxy } from './rpc';
import { type Want, readWant } from './want';

export { sendAgentMessage } from './a2a/client';

export function getAllAgentCards(): Promise<AgentCard[]> {
  return call('getAllCards') as Promise<AgentCard[]>;
}

export function getAgentCardsByBundleName(bundleName: string): Promise<AgentCard[]> {
  return call({ getBundleCards: check.string(bundleName, 'bundleName') }) as Promise<AgentCard[]>;
}

function createCardKey(bundleName: string, agentId: string): { bundle: string; agentId: string } {
  return { bundle: check.string(bundleName, 'bundleName'), agentId: check.string(agentId, 'agentId') };
}

export function getAgentCardByAgentId(bundleName: string, agentId: string): Promise<AgentCard> {
  return call({ getCard: createCardKey(bundleName, agentId) }) as Promise<AgentCard>;
}

/** Stores a new card. An invalid card throws 401, naming the field. */
export function registerAgentCard(agentCard: AgentCard): Promise<void> {
  return startOperation({ registerCard: check.object(agentCard, 'agentCard') });
}

/** Replaces a card with one of the same or a later version. */
export function updateAgentCard(agentCard: AgentCard): Promise<void> {
  return startOperation({ updateCard: check.object(agentCard, 'agentCard') });
}

export function deleteAgentCard(bundleName: string, agentId: string): Promise<void> {
  return call({ deleteCard: createCardKey(bundleName, agentId) });
}

function readCloseCause(notification: ServiceNotification): BusinessError | undefined {
  const hasCause = notification.type === 'disconnected' && notification.code !== 0;
  return hasCause ? new BusinessError(notification.code, notification.detail) : undefined;
}

const callbackIds = new WeakMap<object, number>();
let lastCallbackId = 0;
const proxies = new Map<number, ChannelProxy>();

/** Connects to an agent, starting it if necessary. The same `callback` object gets the same proxy again. */
export function connectAgentExtensionAbility(
  want: Want,
  agentId: string,
  callback: AgentExtensionConnectCallback,
): Promise<AgentProxy> {
  const request = { want: readWant(want), agentId: check.text(agentId, 'agentId') };
  check.methods(callback, 'callback', 'onData');
  check.methodNames(callback, 'callback', ['onAuth', 'onDisconnect']);
  const callbackId = callbackIds.get(callback) ?? ++lastCallbackId;
  callbackIds.set(callback, callbackId);

  const listener = (event: BindingEvent, handle: number, text: string): void => {
    if (event === BindingEvent.Data) callback.onData(text);
    else if (event === BindingEvent.Auth) callback.onAuth?.(text);
    else if (event === BindingEvent.Notice) {
      proxies.delete(handle);
      callback.onDisconnect?.(readCloseCause(JSON.parse(text) as ServiceNotification));
    }
  };
  const connected = runWithListener(listener, (token) =>
    startOperation({ connectAgent: { ...request, callback: callbackId, listener: token } }),
  );
  return connected.then(({ proxy: handle }) => {
    const proxy = proxies.get(handle) ?? new ChannelProxy(handle);
    proxies.set(handle, proxy);
    return proxy;
  });
}

/**
 * Resolves once all messages of both sides are delivered and both `onDisconnect` callbacks have run. Rejects with
 * 35600002 if the connection closed with undelivered messages.
 */
export function disconnectAgentExtensionAbility(proxy: AgentProxy): Promise<void> {
  return call({ disconnectAgent: ChannelProxy.getHandle(proxy) });
}

/** Releases a LOW_CODE agent's id. The connection closes when its last id is released. */
export function notifyLowCodeAgentComplete(agentId: string): Promise<void> {
  return call({ completeLowCode: check.string(agentId, 'agentId') });
}

const services = new Map<number, number>();
let lastConnectId = 0;

/** Returns the connection's id. A denied connection throws; a service that fails to start is reported to `onFailed`. */
export function connectServiceExtensionAbility(context: Context, want: Want, callback: ConnectOptions): number {
  checkContext(context);
  const request = readWant(want);
  check.methods(callback, 'callback', 'onConnect');
  check.methodNames(callback, 'callback', ['onDisconnect', 'onFailed']);
  const connectId = lastConnectId + 1;

  const listener = (event: BindingEvent, handle: number, text: string): void => {
    if (event !== BindingEvent.Notice) return;
    const notification = JSON.parse(text) as ServiceNotification;
    if (notification.type === 'connected')
      return callback.onConnect(notification.element, new RemoteProxy(handle, notification.descriptor));
    if (!notification.isRevoked) services.delete(connectId);
    if (notification.type === 'failed') callback.onFailed?.(notification.code, notification.detail);
    else callback.onDisconnect?.(notification.element, readCloseCause(notification));
  };
  services.set(
    connectId,
    runWithListener(listener, (token) => callWithDeadline({ connectService: { want: request, listener: token } })),
  );
  return (lastConnectId = connectId);
}

export function disconnectServiceExtensionAbility(context: Context, connectId: number): Promise<void> {
  checkContext(context);
  return call({ disconnectService: services.get(check.integer(connectId, 'connectId')) ?? 0 });
}
