// Agent cards, proxies and connection callbacks.

import type { AgentCardType } from './agentConstant';
import type { BusinessError } from './bridge';
import type { ElementName } from './bundleManager';
import type { IRemoteObject } from './rpc';

export interface AgentCard {
  agentId: string;
  name: string;
  description: string;
  /** SemVer 2.0.0. */
  version: string;
  category: string;
  iconUrl: string;
  defaultInputModes: string[];
  defaultOutputModes: string[];
  skills: AgentSkill[];
  appInfo: AgentAppInfo;
  type?: AgentCardType;
  provider?: AgentProvider;
  capabilities?: AgentCapabilities;
  documentationUrl?: string;
  /** JSON text. */
  extension?: string;
}

export interface AgentProvider {
  organization: string;
  url: string;
}

export interface AgentCapabilities {
  streaming?: boolean;
  pushNotifications?: boolean;
  stateTransitionHistory?: boolean;
  extendedAgentCard?: boolean;
  extension?: string;
}

export interface AgentSkill {
  id: string;
  name: string;
  description: string;
  tags: string[];
  examples?: string[];
  inputModes?: string[];
  outputModes?: string[];
  extension?: string;
}

export interface AgentAppInfo {
  bundleName: string;
  abilityName: string;
  moduleName?: string;
  deviceTypes?: string[];
  minAppVersion?: string;
}

/** One side of a connection. Messages arrive whole and in order, up to 16 MiB each. */
export interface AgentProxy {
  /** Throws 35600002 if the message is too large, 64 MiB are queued, or the connection is closed. */
  sendData(data: string): void;
  authorize(handshakeData: string): void;
  /** Resolves when the queue is empty. What was sent then arrives even if this process exits. */
  drain(timeoutMs?: number): Promise<void>;
}

/** An agent's side of a connection. It is the same object in each callback, so it can key the connection's data. */
export interface AgentHostProxy extends AgentProxy {
  /**
   * Closes the connection. The caller gets what was sent before, and then 35600009 with `reason`; its unread messages
   * are discarded. Inside `onConnect`, this fails the caller's connect.
   */
  close(reason?: string): void;
}

export interface AgentExtensionConnectCallback {
  onData(data: string): void;
  onAuth?(handshakeData: string): void;
  /**
   * Runs once, whichever side ended the connection, after everything that was sent. `cause` is absent after the
   * caller's own disconnect; it is 35600009 if the agent closed it, 201 or 202 after a revocation, and 16000050 if the
   * agent's process ended.
   */
  onDisconnect?(cause?: BusinessError): void;
}

export interface ConnectOptions {
  onConnect(elementName: ElementName, remote: IRemoteObject): void;
  /** `cause` is as for an agent. */
  onDisconnect?(elementName: ElementName, cause?: BusinessError): void;
  /** The service did not start. */
  onFailed?(code: number, detail: string): void;
}
