import type { AgentHostProxy, AgentProxy } from './agentTypes';
import { type BusinessError, call, callNow, trySend } from './bridge';
import * as check from './expect';

const connectionClosedErrors = new WeakSet<object>();

/** Whether a proxy raised `error` because its connection is closed. A host survives such an uncaught error. */
export function isConnectionClosedError(error: unknown): boolean {
  return connectionClosedErrors.has(error as object);
}

/** The proxy of both callers and agents. */
export class ChannelProxy implements AgentProxy {
  readonly #handle: number;

  constructor(handle: number) {
    this.#handle = handle;
  }

  static getHandle(proxy: unknown): number {
    check.expect(check.isObject(proxy) && #handle in proxy, 'proxy is not an AgentProxy');
    return proxy.#handle;
  }

  sendData(data: string): void {
    const error = trySend(this.#handle, false, check.string(data, 'data'));
    if (error) this.#throwError(error);
  }

  authorize(handshakeData: string): void {
    const error = trySend(this.#handle, true, check.string(handshakeData, 'handshakeData'));
    if (error) this.#throwError(error);
  }

  drain(timeoutMs?: number): Promise<void> {
    const drain = { proxy: this.#handle, timeoutMs: check.optional(check.integer, timeoutMs, 'timeoutMs') };
    return call({ drain }).catch((error: BusinessError) => this.#throwError(error));
  }

  #throwError(error: BusinessError): never {
    if (error.code === 35600002 && !callNow({ isOpen: this.#handle })) connectionClosedErrors.add(error);
    throw error;
  }
}

/** Closes a host's connection, unless it is closed already. */
export function closeConnection(handle: number, reason: unknown): void {
  const request = { connection: handle, reason: check.optional(check.string, reason, 'reason') ?? '' };
  callNow({ closeConnection: request });
}

export class HostProxy extends ChannelProxy implements AgentHostProxy {
  close(reason?: string): void {
    closeConnection(ChannelProxy.getHandle(this), reason);
  }
}
