// The classes that an app's entry files extend. Every method is optional.

import type { AgentHostProxy } from './agentTypes';
import type { AgentExtensionContext, ExtensionContext, UIAbilityContext } from './context';
import type { RemoteObject } from './rpc';
import type { Want } from './want';

/** Its methods are not awaited, and one that throws ends the process. */
export class AgentExtensionAbility {
  declare context: AgentExtensionContext;

  onCreate(_want: Want): void {}
  onConnect(_want: Want, _proxy: AgentHostProxy): void {}
  /** Called for each LOW_CODE agent. */
  onAgentInvoked(_agentId: string): void {}
  onAuth(_proxy: AgentHostProxy, _handshakeData: string): void {}
  onData(_proxy: AgentHostProxy, _data: string): void {}
  /** The proxy is already closed. */
  onDisconnect(_want: Want, _proxy: AgentHostProxy): void {}
  /** Called after the last connection has closed. */
  onDestroy(): void {}
}

export class ServiceExtensionAbility {
  declare context: ExtensionContext;

  onCreate(_want: Want): void {}
  /** Called for the first client. Later clients share its result. */
  onConnect(_want: Want): RemoteObject | Promise<RemoteObject> | undefined {
    return undefined;
  }
  /** Called when the last client has disconnected. */
  onDisconnect(_want: Want): void | Promise<void> {}
  onDestroy(): void {}
}

/** A skill's host ability. It never gets a window. */
export class UIAbility {
  declare context: UIAbilityContext;
  declare launchWant: Want;

  onCreate(_want: Want, _launchParam: { launchReason: number; lastExitReason: number }): void {}
  onDestroy(): void | Promise<void> {}
}
