// Serves an installed app's abilities from a process that the broker did not start.

import type { AgentExtensionAbility, ServiceExtensionAbility } from './abilities';
import { type BusinessError, call } from './bridge';
import * as check from './expect';
import { type Platform, serve as runHost } from './host';

export type AbilityClass = new () => Partial<AgentExtensionAbility> | Partial<ServiceExtensionAbility>;

export interface Daemon {
  /** Stops serving. Resolves after the last `onDestroy`. */
  close(): Promise<void>;
  /** Resolves when serving has ended: to the cause, such as a stopped broker, or to `undefined` after `close`. */
  readonly closed: Promise<BusinessError | undefined>;
}

// A global of both Node and the ArkTS engine.
declare function setTimeout(run: () => void): unknown;

/** These codes mean that the broker has detached the daemon already, or has stopped. */
function ignoreIfDetached(error: BusinessError): void {
  if (error.code !== 401 && error.code !== 16000050) throw error;
}

/**
 * Serves the agents and services of `bundleName` that are keys of `abilities`, each with an instance of its class. That
 * takes the broker's own user, or a user whom root has granted the bundle. A thread serves one app at a time.
 */
export function serve(bundleName: string, abilities: Record<string, AbilityClass>): Promise<Daemon> {
  const classes = new Map(Object.entries(check.object(abilities, 'abilities')));
  const attachment = { bundle: check.text(bundleName, 'bundleName'), abilities: [...classes.keys()] };
  check.expect(classes.size > 0, 'abilities is empty');
  for (const [name, type] of classes) check.expect(typeof type === 'function', `abilities.${name} must be a class`);

  const { promise: closed, resolve } = Promise.withResolvers<BusinessError | undefined>();
  const platform: Platform = {
    load: async (name) => ({ default: classes.get(name) }),
    crash: (error) =>
      setTimeout(() => {
        throw error;
      }),
    exit: resolve,
  };
  let closing: Promise<void> | undefined;
  let hasEnded = false;
  void closed.then(() => (hasEnded = true));
  const detach = async (): Promise<void> => {
    if (!hasEnded) await call('detach').catch(ignoreIfDetached);
    await closed;
  };
  return runHost(platform, attachment).then(() => ({ closed, close: () => (closing ??= detach()) }));
}
