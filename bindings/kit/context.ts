// The contexts of abilities and of the application.

import { BusinessError, callNow } from './bridge';
import type { AbilityInfo, ApplicationInfo, ExtensionAbilityInfo, HapModuleInfo } from './bundleManager';
import type { AgentCard } from './agentTypes';
import { EventHub } from './eventHub';
import { expect } from './expect';
import type { Want } from './want';

export interface Context {
  applicationInfo: ApplicationInfo;
  currentHapModuleInfo: HapModuleInfo;
  config: { language: string };
  bundleCodeDir: string;
  resourceDir: string;
  filesDir: string;
  cacheDir: string;
  tempDir: string;
  databaseDir: string;
  preferencesDir: string;
  /** Shared by all contexts of the process. */
  readonly eventHub: EventHub;
  getApplicationContext(): Context;
  /** Does nothing, because there is no UI. */
  setColorMode(mode: number): void;
  /** Rejects with 801, because there is no UI. */
  startAbility(want: Want): Promise<void>;
}

export interface UIAbilityContext extends Context {
  abilityInfo: AbilityInfo;
}

export interface ExtensionContext extends Context {
  extensionAbilityInfo: ExtensionAbilityInfo;
}

export interface AgentExtensionContext extends ExtensionContext {
  /** The card at the time the ability was created. */
  agentCard: AgentCard;
}

/** `null` for the context of the process itself, which never ends. */
const handles = new WeakMap<object, number | null>();
/** The abilities' contexts, oldest first. */
let abilityContexts: Context[] = [];
let application: Context | undefined;

const eventHub = new EventHub();

/** @internal */
export class LiveContext {
  get eventHub(): EventHub {
    return eventHub;
  }

  setColorMode(_mode: number): void {}

  getApplicationContext(): Context {
    return getApplicationContext();
  }

  startAbility(_want: Want, ...rest: unknown[]): Promise<void> | undefined {
    const error = new BusinessError(801, 'startAbility is not available on Linux');
    const callback = rest.at(-1);
    if (typeof callback !== 'function') return Promise.reject(error);
    void Promise.resolve().then(() => callback(error));
    return undefined;
  }
}

function createContext(handle: number | null, fields: object): Context {
  const context = Object.assign(new LiveContext(), fields) as unknown as Context;
  handles.set(context, handle);
  return context;
}

/** The application context outlives every ability. Outside an app it has no fields. */
function getApplicationContext(): Context {
  return (application ??= createContext(null, {}));
}

export function createAbilityContext<T extends Context>(handle: number | null, fields: object): T {
  if (abilityContexts.length === 0) Object.assign(getApplicationContext(), fields);
  const context = createContext(handle, fields);
  abilityContexts.push(context);
  return context as T;
}

export function removeContext(handle: number): void {
  abilityContexts = abilityContexts.filter((context) => handles.get(context) !== handle);
}

/** The context of the newest ability or, with none alive, the application's. */
export function getContext(): Context {
  return abilityContexts.at(-1) ?? getApplicationContext();
}

export function checkContext(context: unknown): void {
  const handle = handles.get(context as object);
  expect(handle !== undefined, "context must be an ability's context, or getContext()");
  if (handle !== null) callNow({ checkContext: handle });
}
