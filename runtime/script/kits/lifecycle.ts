// Starts what a device starts before a skill: the module's AbilityStage, and then the host ability.

import type { Context } from '../../../bindings/kit/context';
import { type InstanceInfo, type Platform, instantiateDefaultExport, describeError } from '../../../bindings/kit/host';
import { writeLogLine } from './log';

interface Component {
  onCreate?(...args: unknown[]): unknown;
  onDestroy?(): unknown;
}

/** These components may need a device, so the skill runs despite their failures; every call's error or log includes them. */
export const startupFailures: string[] = [];
/** A module's state outlives its connections, so each component is created once per process. */
const components = new Map<string, Promise<Component>>();

function startComponentOnce(
  platform: Platform,
  role: string,
  file: string,
  fields: object,
  ...args: unknown[]
): Promise<Component> {
  const reportFailure = (error: unknown): void => {
    const failure = `the ${role} failed, and the skill runs without the rest of its set-up: ${describeError(error)}`;
    startupFailures.push(failure);
    writeLogLine(true, failure);
  };
  const startComponent = async (): Promise<Component> => {
    const component = Object.assign(await instantiateDefaultExport<Component>(platform, file), fields);
    Promise.resolve(component.onCreate?.(...args)).catch(reportFailure);
    return component;
  };
  const started = components.get(file) ?? startComponent().catch((error: unknown) => (reportFailure(error), {}));
  components.set(file, started);
  return started;
}

export async function startModule(platform: Platform, { entry, want }: InstanceInfo, context: Context): Promise<void> {
  const stage = context.currentHapModuleInfo.srcEntry;
  if (stage) await startComponentOnce(platform, 'AbilityStage', `${context.bundleCodeDir}/${stage}`, { context });
  if (entry)
    await startComponentOnce(platform, 'host ability', entry, { context, launchWant: want }, want, {
      launchReason: 2,
      lastExitReason: 0,
    });
}

export async function destroyAbilities(): Promise<void> {
  await Promise.allSettled(
    [...components.values()].reverse().map(async (component) => (await component).onDestroy?.()),
  );
}
